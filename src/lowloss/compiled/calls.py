"""Teaching Numba to call kernels, as functions and as methods of states.

Numba's `overload` would do, but it optimises each function again at every level of nesting, with
all that it calls, and that multiplies the wait on first use.
"""

from typing import Any

from numba import types
from numba.core import typing
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

from lowloss.compiled import parts

_methods: dict[tuple[type, str], type] = {}


def register_function(kernel: Any) -> None:
    """Let compiled code call `kernel`."""

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = kernel

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            return None if keywords else _signature(kernel, arguments)

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return parts.call(kernel, context, builder, signature, arguments)

    infer_global(kernel, types.Function(Call))
    lower_builtin(kernel, types.VarArg(types.Any))(lower)


def register_method(cls: type, name: str) -> None:
    """Let compiled code call the kernel `cls.name` as `state.name(...)`."""
    kernel = getattr(cls, name)

    class Call(AbstractTemplate):  # type: ignore[misc]
        key = kernel

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            whole = _signature(kernel, (self.this, *arguments))
            return None if keywords else whole.replace(args=whole.args[1:], recvr=self.this)

    _methods[cls, name] = Call


class _Methods(AttributeTemplate):  # type: ignore[misc]
    key = types.BaseNamedTuple

    def generic_resolve(self, state: Any, name: str) -> Any:
        call = _methods.get((state.instance_class, name))
        return None if call is None else types.BoundFunction(call, state)


infer_getattr(_Methods)


def _signature(kernel: Any, arguments: tuple[Any, ...]) -> Any:
    arguments = tuple(map(types.unliteral, arguments))
    return typing.signature(parts.part_of(kernel, arguments).returns, *arguments)
