"""Entry points, which are kernels that Python calls: loaded from the disk, or compiled and kept.

Numba's own cache will not do. It checks only the entry point's file, by path and time; it ignores
a folder that it cannot write; and it ties code to one model of CPU.
"""

import contextlib
import gc
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
from numba.core.compiler_lock import global_compiler_lock

from lowloss.compiled import cpus, disk, machine, notice, parts


class Entry(NamedTuple):
    kernel: Any
    arguments: tuple[Any, ...]  # Numba's types
    holds: bool  # whether the first is passed as a `Held`
    key: str
    level: int  # of optimisation

    def key_for(self, cpu: str) -> str:
        return f"{self.key}{'-held' * self.holds}-{cpu}-O{self.level}"

    def program(self) -> machine.Program:
        return parts.program_of(self.kernel, self.arguments, self.holds)


_LEVEL = int(numba.config.OPT)

_used: list[Entry] = []
_compiled: list[Entry] = []


def entry_point(kernel: Any, examples: tuple[Any, ...], holds: bool) -> Callable[..., Any]:
    """Machine code for `kernel` on arguments like `examples`."""
    arguments = tuple(map(numba.typeof, examples))
    with global_compiler_lock:
        parts.key_of.cache_clear()  # a global may have changed since the last entry point
        entry = Entry(kernel, arguments, holds, parts.key_of(kernel, arguments), _LEVEL)
        _used.append(entry)
        return machine.load(_find(entry) or _compile(entry), kernel.__name__)


def compilations() -> int:
    """How many entry points this process compiled rather than loaded."""
    return len(_compiled)


def entries_used() -> list[Entry]:
    """The entry points that this process has compiled or loaded, in order."""
    return list(_used)


def keep_for_family(entry: Entry) -> bool:
    """Put `entry` in the writable folder for every level of CPU, and say whether that worked."""
    folder, program = disk.writable_folder(), None
    if folder is None:
        return False
    for cpu in cpus.family():
        key = entry.key_for(cpu)
        if disk.read(key, [folder]) is None:
            code = disk.read(key)
            if code is None:
                with global_compiler_lock, _compiling():
                    program = program or entry.program()
                    code = machine.build(program, cpu, entry.level)
                if not program.reusable:
                    return False
            if not disk.write(key, code):
                return False
    return True


def _find(entry: Entry) -> machine.MachineCode | None:
    return next(filter(None, (disk.read(entry.key_for(cpu)) for cpu in cpus.usable())), None)


def _compile(entry: Entry) -> machine.MachineCode:
    cpu = cpus.usable()[0]
    with _compiling(), disk.turn_to_write(entry.key_for(cpu)):
        if (code := _find(entry)) is None:
            program = entry.program()
            code = machine.build(program, cpu, entry.level)
            _compiled.append(entry)
            if program.reusable:
                disk.write(entry.key_for(cpu), code)
        return code


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    # Numba makes millions of objects, and collecting as often as usual adds a tenth to the wait.
    usual = gc.get_threshold()
    gc.set_threshold(usual[0] and max(usual[0], 100_000))
    try:
        with notice.compiling():
            yield
    finally:
        gc.set_threshold(*usual)
