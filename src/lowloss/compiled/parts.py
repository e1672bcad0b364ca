"""Numba's half of compiling: from one kernel's Python to LLVM code that suits any CPU.

Each kernel, for each list of argument types, becomes a *part*, which is kept on disk. So a new
combination of states, or an edit, only translates the functions that are new. A short part is
pasted into its callers. A long one is called, so that it becomes machine code only once.
"""

import functools
import sys
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numba
import numpy as np
from numba.core import cgutils, codegen, compiler, cpu_options, funcdesc
from numba.core.registry import cpu_target

from lowloss.compiled import disk, machine, notice, states, translator
from lowloss.compiled.fingerprint import digest, fingerprint

_TOOLS = digest(
    sys.implementation.cache_tag,
    sysconfig.get_config_var("SOABI"),
    llvm.get_process_triple(),
    numba.__version__,
    llvmlite.__version__,
    np.__version__.partition(".")[0],
    numba.config.BOUNDSCHECK,
    machine.SOURCE,
    *(
        Path(__file__).with_name(f"{name}.py").read_bytes()
        for name in ("parts", "calls", "states", "translator")
    ),
)

# A part with no more lines than this, in LLVM's language, is pasted into its callers.
_SHORT = 400


class Part(NamedTuple):
    """A kernel in LLVM's language. It defines one symbol, its key, and calls other parts'."""

    key: str
    returns: Any  # a Numba type
    bitcode: bytes
    callees: tuple[str, ...]  # the keys of the long parts that it calls, directly or not
    pasted: bool
    reusable: bool  # False if it, or a callee, holds an address in this process


_parts: dict[str, Part] = {}


@functools.cache
def key_of(kernel: Any, arguments: tuple[Any, ...]) -> str:
    return digest(_TOOLS, fingerprint(kernel, arguments))


def part_of(kernel: Any, arguments: tuple[Any, ...]) -> Part:
    """`kernel` for arguments of these Numba types, from memory or the disk if it is there."""
    key = key_of(kernel, arguments)
    if not _load(key):
        flags = _flags(kernel._options["fastmath"])
        # Only a part that is to be pasted is ever linked with its callers.
        flags.no_cpython_wrapper = flags.forceinline = True
        result = _translate(kernel.__wrapped__, arguments, flags)
        part = result.library.as_part(key, result, result.fndesc.llvm_func_name)
        part = _parts[key] = part._replace(pasted=part.pasted or kernel._options["inlined"])
        if part.reusable:
            disk.write(key, part)
        notice.advance()
    return _parts[key]


def call(kernel: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit a call to `kernel` in the function that Numba is translating."""
    part = part_of(kernel, signature.args)
    context.add_linking_libs([part])
    callee = funcdesc.ExternalFunctionDescriptor(part.key, part.returns, signature.args)
    return context.call_internal(builder, callee, signature, arguments)


def wrapper_of(kernel: Any, arguments: tuple[Any, ...]) -> tuple[Part, list[object]]:
    """What lets Python call `kernel`, without the GIL, and the Python objects that it needs."""
    names = ", ".join(f"argument_{i}" for i in range(len(arguments)))
    caller = eval(f"lambda {names}: kernel({names})", {"kernel": kernel, "__name__": __name__})
    flags = _flags(fastmath=False)
    flags.release_gil = True
    result = _translate(caller, arguments, flags)
    names_in_numba = result.fndesc.llvm_cpython_wrapper_name, result.fndesc.env_name
    part = result.library.as_part(machine.ENTRY, result, *names_in_numba)
    return part, list(result.environment.consts)


def callees_of(part: Part) -> list[Part]:
    return [_parts[key] for key in part.callees]


def _load(key: str) -> bool:
    """Bring a part into memory, and say whether it and all that it needs were found."""
    if key not in _parts:
        part = disk.read(key)
        if part is not None and all(map(_load, part.callees)):
            _parts[key] = part
    return key in _parts


def _flags(fastmath: bool | set[str]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"
    flags.fastmath = cpu_options.FastMathOptions(fastmath)
    return flags


def _translate(source: Any, arguments: tuple[Any, ...], flags: Any) -> Any:
    library = _Library(cpu_target.target_context.codegen(), source.__qualname__)
    return translator.translate(source, arguments, flags, library)


class _Library(codegen.CodeLibrary):  # type: ignore[misc]
    """Collects what Numba emits for one function, and leaves the rest of compiling to us."""

    def __init__(self, generator: Any, name: str) -> None:
        super().__init__(generator, name)
        self.modules: list[Any] = []
        self.helpers: dict[Any, None] = {}  # Numba's own libraries, such as that of `max`
        self.called: dict[str, Part] = {}

    def add_ir_module(self, module: Any) -> None:
        states.mark_readable(module)
        self.modules.append(llvm.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, Part):
            self.called[library.key] = library
        else:
            library._ensure_finalized()  # which links in the helpers that it calls in turn
            self.helpers[library] = None

    def finalize(self) -> None:
        pass

    def get_function(self, name: str) -> Any:
        return self.modules[0].get_function(name)

    def get_llvm_str(self) -> str:
        return "\n".join(map(str, self.modules))

    def get_asm_str(self) -> str:
        raise NotImplementedError("a part has no machine code of its own")

    def as_part(self, key: str, result: Any, function: str, environment: str = "") -> Part:
        """The code with `function` renamed to `key`, and Numba's other names hidden.

        Those hold a counter, so two processes can give the same name to different code.
        """
        module, *others = self.modules
        for other in others:
            module.link_in(other)
        for helper in self.helpers:
            module.link_in(_helper_module(helper), preserve=True)
        called = self.called.values()
        reusable = all(part.reusable for part in called)
        for value in [*module.functions, *module.global_variables]:
            reusable &= not value.name.startswith("numba.dynamic.globals")
            if value.name in (function, environment):
                value.name = key if value.name == function else machine.ENVIRONMENT
                value.linkage = "external"
            elif not value.is_declaration and not value.name.startswith("NRT_"):
                value.linkage = "internal"
        machine.simplify(module, {part.key: part.bitcode for part in called if part.pasted})
        callees = [part.key for part in called if not part.pasted]
        callees += [callee for part in called for callee in part.callees]
        short = str(module.get_function(key)).count("\n") <= _SHORT
        returns, bitcode = result.signature.return_type, module.as_bitcode()
        return Part(key, returns, bitcode, tuple(dict.fromkeys(callees)), short, reusable)


@functools.cache
def _helper_module(library: Any) -> Any:
    """One of Numba's libraries, in a form from which the linker takes only what is called."""
    module = llvm.parse_assembly(library.get_llvm_str())
    for function in module.functions:
        if not function.is_declaration and function.linkage == llvm.Linkage.external:
            function.linkage = "linkonce_odr"
    return module
