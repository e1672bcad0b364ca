"""Numba's compiler, with less to do: kernels do not allocate, and mostly read and write cells."""

import functools
from typing import Any

from numba import types
from numba.core import cgutils, compiler, lowering, typed_passes, typing, untyped_passes
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target

# These make and free arrays.
_NEEDLESS = (
    untyped_passes.InlineClosureLikes,
    typed_passes.NopythonRewrites,
    typed_passes.IRLegalization,
)
_ITEMS = {types.boolean, *types.number_domain}


def translate(source: Any, arguments: tuple[Any, ...], flags: Any, library: Any) -> Any:
    """Put the code of `source`, for arguments of these Numba types, in `library`."""
    contexts = _typing(), cpu_target.target_context
    return compiler.compile_extra(*contexts, source, arguments, None, flags, {}, library, _Compiler)


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, about)
            for step, about in pipeline.passes
            if step not in _NEEDLESS
        ]
        pipeline.finalize()
        return [pipeline]


class _Typing(typing.Context):  # type: ignore[misc]
    """Remembers the type of a sum or the like, for which Numba tries many rules each time."""

    def init(self) -> None:
        self._known: dict[Any, Any] = {}

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        # A kernel's type may change with a global that it reads.
        fixed = type(function) is types.Function and not hasattr(function.typing_key, "_options")
        if keywords or not fixed:
            return super().resolve_function_type(function, arguments, keywords)
        if (key := (function, *arguments)) not in self._known:
            self._known[key] = super().resolve_function_type(function, arguments, keywords)
        return self._known[key]


_typing = functools.cache(_Typing)


class _Lower(lowering.Lower):  # type: ignore[misc]
    """Finds an array's cell in a third of the instructions that Numba's general indexing takes."""

    def lower_getitem(self, kind: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        if (cell := self._cell(array, index, signature)) is None:
            return super().lower_getitem(kind, expr, array, index, signature)
        item = signature.args[0].dtype
        value = self.context.unpack_value(self.builder, item, cell)
        return self.context.cast(self.builder, value, item, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if (cell := self._cell(array, index, signature)) is None:
            return super().lower_setitem(array, index, value, signature)
        item = signature.args[0].dtype
        return self.context.pack_value(self.builder, item, self._read(value, item), cell)

    def _cell(self, array: Any, index: Any, signature: Any) -> Any:
        """The address, if the array is of numbers in C's order and each axis has an integer."""
        kind, places = signature.args[:2]
        axes = list(places) if isinstance(places, types.BaseTuple) else [places]
        plain = type(kind) is types.Array and kind.layout == "C" and kind.aligned
        if not (plain and kind.dtype in _ITEMS and axes == [types.intp] * kind.ndim and axes):
            return None
        builder, fields, given = self.builder, self._read(array, kind), self._read(index, places)
        shape = [builder.extract_value(fields, [5, axis]) for axis in range(kind.ndim)]
        indices = [given] if places == types.intp else cgutils.unpack_tuple(builder, given)
        data, checked = builder.extract_value(fields, 4), self.context.enable_boundscheck
        return cgutils.get_item_pointer2(
            self.context, builder, data, shape, None, "C", indices, True, checked
        )

    def _read(self, variable: Any, kind: Any) -> Any:
        value, own = self.loadvar(variable.name), self.typeof(variable.name)
        return self.context.cast(self.builder, value, own, kind)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "lowloss_lowering", _Lower
