"""Checking the features that a user gives with a request."""

import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from lowloss.base.checks import listed
from lowloss.base.errors import LowlossError

# Checked features, as JSON data: text, a truth value, a float or a list of floats. Blanks are out.
Context: TypeAlias = dict[str, Any]
# TEXT, TRUTH, NUMBER, or a vector's length.
Kind: TypeAlias = str | int
TEXT, TRUTH, NUMBER = "text", "a truth value", "a number"

# The first three hold over all the requests that an agent ever sees.
MAX_FEATURES, MAX_VECTORS, MAX_COORDINATES, MAX_TEXT = 256, 16, 4096, 1000

# So many reports in a row settle a feature's kind: few enough that its use is hardly put off.
_SETTLED_AFTER = 5

_KINDS: dict[type, Kind] = {str: TEXT, bool: TRUTH, float: NUMBER}


def kind_of(value: Any) -> Kind:
    """The kind of a checked value."""
    return _KINDS.get(type(value)) or len(value)


class Features(Struct):
    """The names and kinds of the features seen so far. If any are `declared`, only those.

    A kind is settled once several reports in a row agree on it. Until then the feature is a blank
    and refuses nothing, so that one odd request cannot get the others refused.
    """

    declared: tuple[str, ...] | None = None
    kinds: dict[str, Kind] = {}  # those that are settled
    trials: dict[str, tuple[Kind, int]] = {}  # the others' latest kind, and its run of reports

    def checked(self, context: object) -> Context:
        """`context` as plain data, if it agrees with the settled kinds. Nothing changes."""
        if type(context) is not dict and not isinstance(context, Mapping):
            raise LowlossError(
                f"context must be a mapping like {{name: value}}, not {reprlib.repr(context)}."
            )
        if len(context) > MAX_FEATURES:
            raise LowlossError(
                f"the context has {len(context):,} features; the limit is {MAX_FEATURES}."
            )
        kinds, plain, new = self.kinds, {}, {}
        for name, value in context.items():
            known = kinds.get(name)
            if (known == NUMBER and type(value) is float and value - value == 0) or (
                known == TEXT and type(value) is str and len(value) <= MAX_TEXT
            ):
                plain[name] = value
                continue
            if known is None:
                self._check_name(name)
            if (value := _plain(name, value)) is None:
                continue
            plain[str(name)], kind = value, kind_of(value)
            if known is None:
                new[name] = kind
            elif kind != known:
                raise LowlossError(
                    f"the feature {name!r} was {_named(known)} before, but is now "
                    f"{_named(kind)}: {reprlib.repr(value)}."
                )
        if new:
            _check_room(kinds | new, list(new))
        return plain

    def admit(self, context: Context) -> None:
        """Settle the kinds in this checked context at once, as for the rows of one table."""
        if not context.keys() <= self.kinds.keys():
            self.kinds |= {name: kind_of(value) for name, value in context.items()}

    def count(self, context: Context) -> None:
        """Count a reported request towards settling the kinds of its features."""
        if context.keys() <= self.kinds.keys():
            return
        for name in [name for name in context if name not in self.kinds]:
            kind = kind_of(context[name])
            latest, run = self.trials.pop(name, (kind, 0))
            if (run := run + 1 if latest == kind else 1) < _SETTLED_AFTER:
                self.trials[name] = kind, run
                if len(self.trials) > MAX_FEATURES:
                    del self.trials[next(iter(self.trials))]
                continue
            with suppress(LowlossError):  # Others took the room while this request was open.
                _check_room(self.kinds | {name: kind}, [name])
                self.kinds[name] = kind

    def _check_name(self, name: object) -> None:
        if not isinstance(name, str) or not 0 < len(name) <= MAX_TEXT:
            raise LowlossError(
                f"a feature's name must be text of 1 to {MAX_TEXT:,} characters, not "
                f"{reprlib.repr(name)}."
            )
        if self.declared is not None and name not in self.declared:
            declared = sorted(self.declared)
            close = get_close_matches(name, declared, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Declared: {listed(declared)}."
            raise LowlossError(f"the feature {name!r} was not declared. {hint}")


def declared_names(features: object) -> tuple[str, ...]:
    """A user's `features=`."""
    if isinstance(features, str) or not isinstance(features, Iterable):
        raise LowlossError(f"features must be a list of names, not {reprlib.repr(features)}.")
    names = tuple(features)
    if len(names) > MAX_FEATURES:
        raise LowlossError(f"{len(names):,} features are declared; the limit is {MAX_FEATURES}.")
    for name in names:
        Features()._check_name(name)
    return tuple(sorted(set(map(str, names))))


def check_kinds(kinds: dict[str, Kind]) -> None:
    """Raise unless these, which come from a file, could have settled."""
    for name, kind in kinds.items():
        if kind not in _KINDS.values() and not (type(kind) is int and kind > 0):
            raise LowlossError(f"the feature {name!r} has the kind {reprlib.repr(kind)}.")
    _check_room(kinds, list(kinds))


def _plain(name: str, value: Any) -> Any:
    """A feature's value as JSON data, or None for a blank."""
    if value is None or type(value).__name__ == "NAType":  # pandas's blank
        return None
    if isinstance(value, str):
        if len(value) > MAX_TEXT:
            raise LowlossError(
                f"the feature {name!r} has {len(value):,} characters; the limit is {MAX_TEXT:,}. "
                "Text is a category, so pass a long text as an embedding."
            )
        return str.__str__(value) if type(value) is not str else value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Real | Decimal):
        try:
            number = float(value)
        except OverflowError:
            number = math.inf
        if math.isinf(number):
            raise LowlossError(f"the feature {name!r} is infinite. Use None for a blank.")
        return None if math.isnan(number) else number
    if isinstance(value, Sequence) or hasattr(value, "__array__"):
        return _vector(name, value)
    raise LowlossError(
        f"the feature {name!r} must be text, a number, a truth value, None or a sequence of "
        f"numbers, not {reprlib.repr(value)}."
    )


def _vector(name: str, value: Any) -> list[float]:
    if isinstance(value, Sequence) and len(value) > MAX_COORDINATES:
        raise _too_long([name], len(value))
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.zeros(0)
    if array.ndim != 1 or array.size == 0 or array.dtype.kind not in "biuf":
        raise LowlossError(
            f"the feature {name!r} must be a flat sequence of numbers, not {reprlib.repr(value)}."
        )
    if not (finite := np.isfinite(array)).all():
        raise LowlossError(
            f"the feature {name!r} holds {array[finite.argmin()]} at index {finite.argmin()}. "
            "A vector's numbers must be finite; use None for a blank vector."
        )
    coordinates: list[float] = array.astype(np.float64).tolist()
    return coordinates


def _named(kind: Kind) -> str:
    return kind if isinstance(kind, str) else f"a vector of length {kind:,}"


def _check_room(kinds: dict[str, Kind], new: list[str]) -> None:
    lengths = [kind for kind in kinds.values() if isinstance(kind, int)]
    for count, limit, what in (
        (len(kinds), MAX_FEATURES, "features"),
        (len(lengths), MAX_VECTORS, "vectors"),
    ):
        if count > limit:
            raise LowlossError(
                f"with {listed(new)} the agent would have {count:,} {what}; the limit is {limit}."
            )
    if sum(lengths) > MAX_COORDINATES:
        raise _too_long([name for name in new if isinstance(kinds[name], int)], sum(lengths))


def _too_long(names: list[str], count: int) -> LowlossError:
    return LowlossError(
        f"with {listed(names)} the context's vectors hold {count:,} numbers; the limit is "
        f"{MAX_COORDINATES:,}."
    )
