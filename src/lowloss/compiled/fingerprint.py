"""A hash of all that decides a kernel's compiled code, and of nothing else.

That is the argument types, the bytecode of every function that the kernel can reach, and the
values of the globals that they read, which Numba freezes into the code. Paths, line numbers,
docstrings and the other functions in a file do not count.
"""

import dis
import enum
import functools
import hashlib
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import is_jitted

# Numba has its own code for these libraries' functions, so their names say all there is to say.
_LIBRARIES = {"numba", "numpy", *sys.stdlib_module_names}


def digest(*parts: object) -> str:
    """A short hash of values whose `repr` is the same in every process."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def fingerprint(kernel: Any, arguments: tuple[Any, ...]) -> str:
    """The hash of `kernel` when it is called on arguments of these Numba types."""
    reach = _Reach()
    call = reach.describe(kernel), [reach.describe_type(argument) for argument in arguments]
    return digest(call, reach.functions())


class _Code(NamedTuple):
    """What a function's bytecode says."""

    digest: str
    globals: list[list[str]]  # each global that it reads, with the attributes that follow it
    attributes: set[str]


@functools.cache
def _read(code: CodeType) -> _Code:
    steps: list[object] = []
    chains: list[list[str]] = []
    attributes: set[str] = set()
    chain: list[str] = []
    for step in dis.get_instructions(code):
        value = step.argval
        if isinstance(value, CodeType):
            inner = _read(value)
            chains += inner.globals
            attributes |= inner.attributes
            value = inner.digest
        elif isinstance(value, frozenset):
            value = sorted(map(repr, value))
        elif value is dis.UNKNOWN and step.arg is not None:  # type: ignore[attr-defined]
            value = code.co_consts[step.arg]  # Python 3.11 does not look up keywords' names
        steps.append((step.opname, value))
        if step.opname == "LOAD_GLOBAL":
            chains.append(chain := [value])
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            chain.append(value)
            attributes.add(value)
        elif step.opname != "EXTENDED_ARG":
            chain = []
    parameters = code.co_argcount, code.co_varnames, code.co_freevars
    return _Code(digest(parameters, steps, code.co_exceptiontable), chains, attributes)


class _Reach:
    """Describes values, and collects the functions and states that they lead to."""

    def __init__(self) -> None:
        self._functions: list[FunctionType] = []
        self._states: list[type] = []

    def describe_type(self, kind: Any) -> object:
        if not isinstance(kind, types.BaseTuple):
            return str(kind)
        cls = getattr(kind, "instance_class", tuple)
        return (
            type(kind).__name__,
            self.describe(cls),
            [self.describe_type(field) for field in kind],
        )

    def describe(self, value: Any) -> object:
        if isinstance(value, np.ndarray):
            content = hashlib.sha256(value.tobytes()).hexdigest()
            return str(value.dtype), value.shape, value.strides, content
        if isinstance(value, np.generic):
            return str(value.dtype), value.tobytes()
        if isinstance(value, tuple):
            return self.describe(type(value)), [self.describe(field) for field in value]
        if isinstance(value, enum.EnumMeta):
            return repr(value.__members__)
        if isinstance(value, type) and hasattr(value, "_fields"):
            _number(value, self._states)
            defaults = self.describe(tuple(getattr(value, "_field_defaults", {}).items()))
            return value.__module__, value.__qualname__, value._fields, defaults
        if hasattr(value, "_options"):
            return _sorted(value._options), self.describe(value.__wrapped__)
        if is_jitted(value):
            return _sorted(value.targetoptions), self.describe(value.py_func)
        if isinstance(value, FunctionType) and not _in_library(value):
            return _number(value, self._functions)
        return getattr(value, "__name__", None) or repr(value)

    def functions(self) -> list[object]:
        """Describe every function that can be reached from the values described so far.

        Which method a call means is only known once types are inferred. So each attribute that
        the code reads counts as a call to the method of that name in every state met.
        """
        described: list[object] = []
        methods: dict[tuple[int, str], object] = {}
        attributes: set[str] = set()
        while len(described) < len(self._functions):
            for function in self._functions[len(described) :]:
                described.append(self._describe_function(function))
                attributes |= _read(function.__code__).attributes
            for number, cls in enumerate(self._states):
                for name in sorted(attributes.intersection(vars(cls))):
                    if (number, name) not in methods and hasattr(vars(cls)[name], "_options"):
                        methods[number, name] = self.describe(vars(cls)[name])
        return [*described, methods]

    def _describe_function(self, function: FunctionType) -> object:
        code = _read(function.__code__)
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        values = [_global(function, chain) for chain in code.globals]
        return code.digest, self.describe((function.__defaults__, *cells, *values))


def _global(function: FunctionType, chain: list[str]) -> object:
    value = function.__globals__.get(chain[0], chain[0])  # a built-in goes by its name
    for name in chain[1:]:
        if isinstance(value, ModuleType):
            value = getattr(value, name, None)
    return value


def _in_library(function: FunctionType) -> bool:
    return str(function.__module__).partition(".")[0] in _LIBRARIES


def _number(value: Any, met: list[Any]) -> int:
    """The place of `value` in `met`, to which it is added if it is new."""
    if value not in met:
        met.append(value)
    return met.index(value)


def _sorted(options: dict[str, Any]) -> list[object]:
    return [(k, sorted(v) if isinstance(v, set) else v) for k, v in sorted(options.items())]
