"""Kernels and states: code that Numba composes, and that also runs as plain Python.

A *state* is a NamedTuple of arrays, numbers and other states, with methods. A *kernel* is a
function. Called from Python, either runs compiled if all its arguments can be, and otherwise
runs its source, whose own calls get the same treatment. So a user's Python minimiser slows only
the thin layers above it.

Compiled code may not allocate: scratch space lives in the state. That lets Numba drop reference
counting, which would otherwise cost more than the arithmetic of a round.
"""

import functools
import inspect
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np

from lowloss.compiled import cache, calls
from lowloss.compiled.states import Held

State: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

_OPTIONS = {"inlined": False, "fastmath": False}
_NUMBERS = (int, float, bool, np.number, np.bool_)

_states: dict[str, type] = {}
_entries: dict[Hashable, Callable[..., Any]] = {}


def kernel(function: Function) -> Function:
    """Make `function` callable from compiled code, and compiled when called from Python."""
    return _kernel(function, _OPTIONS)


def inlined(function: Function) -> Function:
    """A kernel that is pasted into its callers however long it is, as a short one always is."""
    return _kernel(function, {**_OPTIONS, "inlined": True})


def vectorised(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that its loops can use vector instructions."""
    return _kernel(function, {**_OPTIONS, "fastmath": {"reassoc", "contract", "nsz", "arcp"}})


def state(interface: type | None = None) -> Callable[[Class], Class]:
    """Compile a NamedTuple's methods, and give it the defaults of `interface` that it lacks."""

    def decorate(cls: Class) -> Class:
        # Numba tells NamedTuples apart by name, so a namesake would run the other's code.
        if (other := _states.setdefault(cls.__name__, cls)) is not cls:
            raise TypeError(f"a state named {cls.__name__} is already in {other.__module__}")
        if interface is not None:
            _complete(cls, interface)
        for name, method in _methods(cls).items():
            setattr(cls, name, kernel(method))
            calls.register_method(cls, name)
        return cls

    return decorate


def plain_state(interface: type) -> Callable[[Class], Class]:
    """A state whose methods stay Python, because they call SciPy or the user's code."""
    return lambda cls: _complete(cls, interface)


def is_compiled(value: object) -> bool:
    """Whether compiled code can take `value`."""
    return _shape_of(value) is not None


def bind(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """`function` for arguments typed exactly like `examples`, with no check on later calls."""
    return _entry_point(function, examples) or _source(function)


def bind_to(function: Callable[..., Any], state: State, *examples: Any) -> Callable[..., Any]:
    """`bind` with `state` as the first argument of every call, which makes them faster still."""
    if entry := _entry_point(function, (state, *examples)):
        return functools.partial(entry, Held([state]))
    return functools.partial(_source(function), state)


def _entry_point(
    function: Callable[..., Any], examples: tuple[Any, ...]
) -> Callable[..., Any] | None:
    if not hasattr(function, "_options") or numba.config.DISABLE_JIT:
        return None
    shapes = tuple(map(_shape_of, examples))
    if None in shapes:
        return None
    entry = _entries.get(key := (function, shapes))
    if entry is None:
        entry = _entries[key] = cache.entry_point(function, examples)
    return entry


def _source(function: Any) -> Callable[..., Any]:
    """A kernel's Python, or a plain state's method as it is."""
    source = function.__wrapped__ if hasattr(function, "_options") else function
    return cast(Callable[..., Any], source)


def _kernel(source: Function, options: dict[str, Any]) -> Function:
    @functools.wraps(source)
    def call(*arguments: Any) -> Any:
        return bind(call, *arguments)(*arguments)

    call._options = options  # type: ignore[attr-defined]
    calls.register_function(call)
    return cast(Function, call)


def _methods(cls: type) -> dict[str, FunctionType]:
    inherited = ("_replace", "_asdict")
    return {
        name: member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) and not name.startswith("__") and name not in inherited
    }


def _complete(cls: Class, interface: type) -> Class:
    for name, default in _methods(interface).items():
        if name not in _methods(cls):
            if getattr(default, "__isabstractmethod__", False) or hasattr(cls, name):
                raise TypeError(f"{cls.__name__} needs a method {name}, as {interface.__name__}")
            setattr(cls, name, default)
    return cls


def _shape_of(value: object) -> Hashable | None:
    """What decides `value`'s Numba type, found faster than Numba would; None if it has none."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        layout = flags.c_contiguous, flags.f_contiguous, flags.writeable, flags.aligned
        return None if value.dtype.hasobject else (value.dtype, value.ndim, layout)
    if isinstance(value, _NUMBERS):
        return cast(Hashable, type(value))
    if isinstance(value, tuple) and _states.get(type(value).__name__, tuple) is type(value):
        fields = tuple(map(_shape_of, value))
        return None if None in fields else (type(value), fields)
    return None
