"""How compiled code sees a state that Python hands it: as one pointer, to all its fields.

Numba would pass a NamedTuple by value, and a belief has some 70 arrays of seven words each.
Copying those at every call took most of the time spent compiling. A state's fields never change,
and its arrays never move, so they are written out once and read where they are needed.
"""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

from lowloss.compiled.fingerprint import digest

_WORD = ir.IntType(64)
_IS_A_LIST = 1 << 25  # Py_TPFLAGS_LIST_SUBCLASS


class Held(list[Any]):
    """A state and, from its first call on, its fields as written out. It saves doing that again."""

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # The bytes are addresses of this state's arrays, so a copy must not take them along.
        return Held, (self[:1],)


class StateType(types.NamedTuple):  # type: ignore[misc]
    """The states within it lie in the same block, one after another with its other fields."""

    name: str

    def __init__(self, cls: Any, kinds: tuple[Any, ...]) -> None:
        super().__init__(kinds, cls)
        self.words, self.name = _words(self), f"{cls.__name__}#{digest(self.name)[:12]}"

    @property
    def key(self) -> Any:
        return self.instance_class, self.name


def type_of(value: Any) -> Any:
    """The Numba type of an argument from Python."""
    if not isinstance(value, tuple):
        return numba.typeof(value)
    kinds = tuple(map(type_of, value))
    return StateType(type(value), kinds) if hasattr(value, "_fields") else types.Tuple(kinds)


def mark_readable(module: Any) -> None:
    """Tell LLVM that any field may be read early, so that no read stays inside a loop."""
    for argument in (argument for function in module.functions for argument in function.args):
        block = getattr(argument.type, "pointee", None)
        if isinstance(block, ir.ArrayType) and block.element == _WORD:
            argument.attributes.dereferenceable, argument.attributes.align = 8 * block.count, 8


@register_model(StateType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: StateType) -> None:
        super().__init__(manager, kind, ir.ArrayType(_WORD, kind.words).as_pointer())


def _words(kind: Any) -> int:
    if isinstance(kind, types.Array):
        return int(5 + 2 * kind.ndim)
    if isinstance(kind, types.BaseTuple):
        return sum(map(_words, kind))
    return 2 if isinstance(kind, types.Complex) else 1


def _places(kind: Any, start: int) -> Iterator[tuple[Any, int]]:
    """The type of each field, and its first word."""
    return zip(kind.types, accumulate(map(_words, kind.types), initial=start), strict=False)


def _pointer(builder: Any, block: Any, word: int, to: Any) -> Any:
    return builder.bitcast(cgutils.gep_inbounds(builder, block, 0, word), to.as_pointer())


@lower_getattr_generic(StateType)  # type: ignore[untyped-decorator]
def _by_name(context: Any, builder: Any, state: StateType, block: Any, name: str) -> Any:
    return _field(context, builder, state, block, state.fields.index(name))


@lower_builtin("static_getitem", StateType, types.IntegerLiteral)  # type: ignore[untyped-decorator]
def _by_place(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _field(context, builder, signature.args[0], *arguments)


def _field(context: Any, builder: Any, state: StateType, block: Any, place: int) -> Any:
    def load(word: int, of: Any = _WORD) -> Any:
        value = builder.load(_pointer(builder, block, word, of))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    def read(kind: Any, word: int) -> Any:
        if isinstance(kind, StateType):
            return _pointer(builder, block, word, context.get_value_type(kind).pointee)
        if isinstance(kind, types.BaseTuple):
            return context.make_tuple(builder, kind, [read(*at) for at in _places(kind, word)])
        model = context.data_model_manager[kind]
        if not isinstance(kind, types.Array):
            return model.from_data(builder, load(word, model.get_data_type()))
        # An array's words: two owners, its size, its item's size, its data, shape and strides.
        layout, item = model.get_value_type(), context.get_data_type(kind.dtype)
        step = _WORD(context.get_abi_sizeof(item))
        array = layout([None, None, None, step, None, None, [step] * kind.ndim])
        array = builder.insert_value(array, load(word + 2), 2)
        array = builder.insert_value(array, load(word + 4, item.as_pointer()), 4)
        for axis in range(kind.ndim):
            array = builder.insert_value(array, load(word + 5 + axis), [5, axis])
            if kind.layout != "C" or axis < kind.ndim - 1:
                array = builder.insert_value(array, load(word + 5 + kind.ndim + axis), [6, axis])
        return array

    return read(*list(_places(state, 0))[place])


def _write_out(c: Any, kind: Any, value: Any, block: Any, word: int) -> Any:
    """Emit code that copies a Python value into `block`. Returns whether it failed."""
    builder = c.builder
    if isinstance(kind, types.Array):
        place = _pointer(builder, block, word, ir.IntType(8))
        return cgutils.is_not_null(builder, c.pyapi.numba_array_adaptor(value, place))
    if isinstance(kind, types.BaseTuple):
        failed = cgutils.false_bit
        for k, (field, start) in enumerate(_places(kind, word)):
            item = c.pyapi.tuple_getitem(value, k)
            failed = builder.or_(failed, _write_out(c, field, item, block, start))
        return failed
    number, place = c.unbox(kind, value), c.context.get_data_type(kind)
    c.context.pack_value(builder, kind, number.value, _pointer(builder, block, word, place))
    return number.is_error


@unbox(StateType)  # type: ignore[untyped-decorator]
def _unbox(kind: StateType, given: Any, c: Any) -> Any:
    builder, python = c.builder, c.pyapi
    block = cgutils.alloca_once(builder, c.context.get_value_type(kind).pointee)
    state, fields = (cgutils.alloca_once_value(builder, first) for first in (given, block))
    failed = cgutils.alloca_once_value(builder, cgutils.false_bit)

    signature = ir.FunctionType(python.long, [python.pyobj])
    get_flags = cgutils.get_or_insert_function(builder.module, signature, "PyType_GetFlags")
    flags = builder.call(get_flags, [python.get_type(given)])
    held = cgutils.is_not_null(builder, builder.and_(flags, flags.type(_IS_A_LIST)))
    with builder.if_then(held):
        builder.store(python.list_getitem(given, 0), state)
        size = python.list_size(given)
        with builder.if_then(builder.icmp_signed(">", size, size.type(1))):
            kept = python.bytes_as_string(python.list_getitem(given, 1))
            builder.store(builder.bitcast(kept, block.type), fields)

    with builder.if_then(builder.icmp_unsigned("==", builder.load(fields), block)):
        builder.store(_write_out(c, kind, builder.load(state), block, 0), failed)
        with builder.if_else(builder.load(failed)) as (wrong, right):
            with wrong:
                python.err_set_string("PyExc_TypeError", "a state is unlike its example")
            with right, builder.if_then(held):
                start = builder.bitcast(block, python.cstring)
                copy = python.bytes_from_string_and_size(start, python.py_ssize_t(8 * kind.words))
                builder.store(cgutils.is_null(builder, copy), failed)
                with builder.if_then(builder.not_(builder.load(failed))):
                    python.list_append(given, copy)
                    python.decref(copy)
    return NativeValue(builder.load(fields), is_error=builder.load(failed))
