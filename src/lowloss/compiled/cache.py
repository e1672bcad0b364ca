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

from lowloss.compiled import cpus, disk, machine, notice, parts, states


class Entry(NamedTuple):
    kernel: Any
    arguments: tuple[Any, ...]  # Numba's types
    key: str
    level: int  # of optimisation

    def key_for(self, cpu: str) -> str:
        return f"{self.key}-entry-{cpu}-O{self.level}"


_LEVEL = int(numba.config.OPT)

_used: list[Entry] = []
_compiled: list[Entry] = []


def entry_point(kernel: Any, examples: tuple[Any, ...]) -> Callable[..., Any]:
    """Machine code for `kernel` on arguments like `examples`."""
    arguments = tuple(map(states.type_of, examples))
    with global_compiler_lock:
        parts.key_of.cache_clear()  # a global may have changed since the last entry point
        entry = Entry(kernel, arguments, parts.key_of(kernel, arguments), _LEVEL)
        _used.append(entry)
        return machine.load(_find(entry) or _compile(entry), kernel.__name__)


def compilations() -> int:
    """How many entry points this process compiled rather than loaded."""
    return len(_compiled)


def entries_used() -> list[Entry]:
    """The entry points that this process has compiled or loaded, in order."""
    return list(_used)


def keep(entry: Entry, cpu: str) -> bool:
    """Put `entry` in the writable folder for this level of CPU, and say whether that worked."""
    folder, key = disk.writable_folder(), entry.key_for(cpu)
    if folder is None or disk.read(key, [folder]) is not None:
        return folder is not None
    if (code := disk.read(key)) is not None:
        return disk.write(key, code)
    with global_compiler_lock, _compiling():
        _build(entry, cpu)
    return disk.read(key, [folder]) is not None


def _find(entry: Entry) -> machine.MachineCode | None:
    return next(filter(None, (disk.read(entry.key_for(cpu)) for cpu in cpus.usable())), None)


def _compile(entry: Entry) -> machine.MachineCode:
    cpu = cpus.usable()[0]
    with _compiling(), disk.turn_to_write(entry.key_for(cpu)):
        if (code := _find(entry)) is None:
            code = _build(entry, cpu)
            _compiled.append(entry)
        return code


def _build(entry: Entry, cpu: str) -> machine.MachineCode:
    """The entry point and all that it calls. Each long kernel is optimised once, and kept."""
    wrapper, constants = parts.wrapper_of(entry.kernel, entry.arguments)
    units = [machine.build(wrapper.bitcode, cpu, entry.level)]
    for part in parts.callees_of(wrapper):
        if (unit := disk.read(key := f"{part.key}-{cpu}-O{entry.level}")) is None:
            unit = machine.build(part.bitcode, cpu, entry.level)
            if part.reusable:
                disk.write(key, unit)
        units.append(unit)
    needed = {symbol for unit in units for symbol in unit.symbols}.difference(wrapper.callees)
    code = machine.MachineCode([unit.object_file for unit in units], constants, sorted(needed))
    if wrapper.reusable:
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
