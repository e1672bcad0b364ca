"""A state that is converted for compiled code once, and not again at each call.

A belief has some 70 arrays, and converting them takes microseconds, several times a decision. A
state's fields never change, and its arrays never move, so the first conversion stays true.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, register_model, unbox


class Held(list[Any]):
    """A state and, from the first call on, the bytes of its converted form."""

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # The bytes are addresses of this state's arrays, so a copy must not take them along.
        return Held, (self[:1],)


class HeldType(types.Type):  # type: ignore[misc]
    """In compiled code, a pointer to those bytes."""

    def __init__(self, state: Any) -> None:
        self.state = state
        super().__init__(f"Held({state})")

    @property
    def key(self) -> Any:
        return self.state


register_model(HeldType)(models.OpaqueModel)


@unbox(HeldType)  # type: ignore[untyped-decorator]
def _unbox(kind: HeldType, held: Any, c: Any) -> Any:
    builder, python, size = c.builder, c.pyapi, c.pyapi.list_size(held)
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", size, size.type(1))):
        state = c.unbox(kind.state, python.list_getitem(held, 0))
        with builder.if_then(builder.not_(state.is_error)):
            start = builder.bitcast(cgutils.alloca_once_value(builder, state.value), python.cstring)
            length = size.type(c.context.get_abi_sizeof(state.value.type))
            converted = python.bytes_from_string_and_size(start, length)
            with builder.if_then(cgutils.is_not_null(builder, converted)):
                python.list_append(held, converted)
                python.decref(converted)
    pointer = cgutils.alloca_once_value(builder, python.cstring(None))
    ready = builder.icmp_signed("==", python.list_size(held), size.type(2))
    with builder.if_then(ready, likely=True):
        builder.store(python.bytes_as_string(python.list_getitem(held, 1)), pointer)
    return NativeValue(builder.load(pointer), is_error=builder.not_(ready))


@intrinsic  # type: ignore[untyped-decorator]
def state_in(typing: Any, held: HeldType) -> Any:
    def load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        layout = context.get_value_type(held.state).as_pointer()
        return builder.load(builder.bitcast(arguments[0], layout))

    return held.state(held), load
