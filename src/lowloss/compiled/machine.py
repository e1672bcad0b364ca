"""LLVM's half of compiling: from parts to machine code, and from that to a Python function."""

import ctypes
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast

import llvmlite.binding as llvm
import numba
from numba import _dynfunc
from numba.core.environment import Environment
from numba.core.registry import cpu_target

from lowloss.compiled.fingerprint import digest

# The two symbols by which a program is used.
ENTRY, ENVIRONMENT = "lowloss_entry", "lowloss_environment"

SOURCE = digest(Path(__file__).read_bytes(), numba.config.USING_SVML)

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


class Unit(NamedTuple):
    """One part as machine code."""

    object_file: bytes
    symbols: list[str]  # those that it uses and does not define


class MachineCode(NamedTuple):
    """An entry point, with every unit that it calls."""

    object_files: list[bytes]
    constants: list[object]  # Python objects that it needs, such as the dtype of a result
    symbols: list[str]  # those that the process must supply


def simplify(module: Any, pasted: dict[str, bytes]) -> None:
    """Paste in these functions, each from its bitcode, and clear away what Numba leaves about."""
    module.data_layout = str(_target().target_data)
    for bitcode in pasted.values():
        module.link_in(llvm.parse_bitcode(bitcode))
    for name in pasted:
        module.get_function(name).linkage = "internal"
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_simplify_cfg_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.run(module, _pass_builder(_target(), 0))


def build(bitcode: bytes, cpu: str, level: int) -> Unit:
    """Optimise a part, at a level from 0 to 3. `cpu` need not be this machine's."""
    module, target = llvm.parse_bitcode(bitcode), _target(cpu, level)
    builder = _pass_builder(target, level)
    builder.getModulePassManager().run(module, builder)

    module.verify()
    values = [*module.functions, *module.global_variables]
    symbols = [v.name for v in values if v.is_declaration and not v.name.startswith("llvm.")]
    # Numba's compiled functions have such names. A call to a missing one would crash the process.
    if missing := [name for name in symbols if name.startswith("_ZN5numba")]:
        raise RuntimeError(f"Numba {numba.__version__} left {missing[0]} unlinked.")
    return Unit(target.emit_object(module), symbols)


def load(code: MachineCode, name: str) -> Callable[..., Any]:
    """`code` as a function. It checks nothing about its arguments' types."""
    context = cpu_target.target_context  # which supplies the symbols of Numba's C helpers
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target.__wrapped__())  # its own
    if not all(map(llvm.address_of_symbol, code.symbols)):
        context.refresh()  # slow, and supplies the rest
    for object_file in code.object_files:
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    environment = Environment(globals())
    environment.consts.extend(code.constants)
    slot = ctypes.c_void_p.from_address(engine.get_global_value_address(ENVIRONMENT))
    slot.value = id(environment)
    address = engine.get_function_address(ENTRY)
    home = sys.modules[__name__]
    function = _dynfunc.make_function(home, name, "", address, environment, (engine,))
    return cast(Callable[..., Any], function)


@functools.cache
def _target(cpu: str = "", level: int = 3) -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(cpu, opt=level, reloc=relocation, jit=True)


def _pass_builder(target: Any, level: int) -> Any:
    tuning = llvm.create_pipeline_tuning_options(speed_level=level)
    tuning.loop_vectorization, tuning.slp_vectorization = level > 0, False
    return llvm.create_pass_builder(target, tuning)
