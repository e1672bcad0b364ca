"""A table of losses: rounds × options."""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.checks import Option, option_names, position, positions
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import Outcome
from lowloss.base.text import counted
from lowloss.base.units import Units

Contexts: TypeAlias = tuple[Mapping[str, Any], ...]

# Converting between units may put an outcome this far outside the range, as a share of its width.
_ROUNDING = 1e-9
_BLOCK_CELLS = 30_000


@dataclass(frozen=True)
class Dropped:
    """Rows of a file that gave the table no outcome. It prints as a sentence."""

    rows: int
    why: str  # completes "Dropped 3 rows ..."
    failed: int = 0  # how many of them were failures, as far as the reader could tell

    def __str__(self) -> str:
        failed = f"; {self.failed:,} of those dropped had failed" if self.failed else ""
        return f"Dropped {counted(self.rows, 'row')} {self.why}{failed}."


@dataclass(frozen=True)
class Origin:
    """What a table's file called its outcomes, so that a report can speak in the same terms."""

    titles: tuple[str, ...] = ()  # of the columns of outcomes; none if `failure` is the outcome
    failure: str | None = None  # the condition that marked a row as failed
    long: bool = False  # whether each row held one option's outcome
    shown: int | None = None  # in a long log, how many options a moment usually shows
    cautions: tuple[str, ...] = ()  # the reader's notes that put the outcomes in doubt
    dropped: tuple[Dropped, ...] = ()  # each is also among the table's notes
    unit: str = ""  # of the outcomes, such as "ms", if the file says
    charged: int = 0  # how many failures were given the worst amount of the range
    # If failure is the outcome: the mean seconds and cost of each option's latest successes.
    usual: tuple[tuple[Option, Outcome], ...] = ()


@dataclass(frozen=True, eq=False, init=False, repr=False)
class LossTable:
    """What each option cost in each round. Slice it by rounds.

    `values` is rounds × options, NaN where unknown. Give it in your own units with `range` and
    `rewards`; the attribute holds losses in [0, 1], and `units` has `low`, `high` and `rewards`.
    `available` masks what was on offer, and `counts` says how many outcomes each cell averages.
    `context` has each round's features.

    Notes:
        `times` has one rising time a round, and those with a zone become UTC. `binary` says whether
        every outcome behind the cells was at an end of the range, as successes and failures are. By
        default it is True if the cells and counts allow that. `context` may be a list of mappings
        or a frame.
    """

    values: Floats
    options: tuple[Option, ...]
    times: NDArray[np.datetime64] | None
    available: Mask | None
    counts: Ints | None
    """0 where a cell is blank. None when every cell is one outcome."""
    binary: bool
    context: Contexts | None
    """One mapping a round, from a feature's name to its value as it was given."""
    units: Units
    """The range and direction of the outcomes that the losses stand for."""
    notes: tuple[str, ...]
    """What `read_table` decided, in sentences."""
    origin: Origin

    def __init__(
        self,
        values: ArrayLike,
        options: Iterable[Option],
        *,
        times: ArrayLike | None = None,
        available: ArrayLike | None = None,
        range: tuple[float, float] | None = None,
        rewards: bool = False,
        counts: ArrayLike | None = None,
        binary: bool | None = None,
        context: Any = None,
    ) -> None:
        names, units = option_names(options), Units.of(range, rewards)
        try:
            if np.asarray(values).dtype.kind in "cmM":
                raise TypeError(f"these are {np.asarray(values).dtype}.")
            outcomes = np.asarray(values, dtype=np.float64)
        except (TypeError, ValueError, OverflowError) as error:
            raise LowlossError(f"a table must be rounds × options numbers: {error}") from None
        if isinstance(values, np.ma.MaskedArray):
            outcomes = np.where(values.mask, np.nan, outcomes)
        if outcomes.size == 0:
            raise LowlossError("the table is empty: it has no rounds.")
        if outcomes.ndim != 2 or outcomes.shape[1] != len(names):
            raise LowlossError(
                f"the table has shape {outcomes.shape}, not rounds × {len(names)} options."
            )
        outside = (outcomes < units.low) | (outcomes > units.high)
        if outside.any():
            round, i = np.unravel_index(outside.argmax(), outside.shape)
            raise LowlossError(
                f"round {round}, option {names[i]!r}: {outcomes[round, i]} is outside "
                f"[{units.low:g}, {units.high:g}]. For other units, pass range=(low, high)."
            )
        # In blocks, so that a large table is copied only once.
        losses, step = np.empty(outcomes.shape), _BLOCK_CELLS // len(names) + 1
        for start in builtins.range(0, len(losses), step):
            losses[start : start + step] = units.to_loss(outcomes[start : start + step])
        losses.flags.writeable = False
        tally = None if counts is None else _counts(counts, losses)
        if binary and not _could_be_binary(losses, tally):
            raise LowlossError("binary=True, but some cell is no mean of its count of 0s and 1s.")
        vars(self).update(
            values=losses,
            options=names,
            times=None if times is None else _rising_times(times, len(outcomes)),
            available=None if available is None else _offer_mask(available, outcomes.shape),
            counts=tally,
            binary=_could_be_binary(losses, tally) if binary is None else bool(binary),
            context=None if context is None else _contexts(context, len(losses)),
            units=units,
            notes=(),
            origin=Origin(),
        )

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<LossTable: {len(self):,} rounds × {len(self.options):,} options>"

    def __getitem__(self, rounds: slice) -> "LossTable":
        """The table over a slice of its rounds."""
        if not isinstance(rounds, slice):
            raise LowlossError(
                f"a table takes a slice of rounds, such as table[:100], not {rounds!r}. "
                "Use table.select for options and table.values for cells."
            )
        try:
            kept = range(len(self))[rounds]
        except (TypeError, ValueError):
            raise LowlossError(f"{rounds} is not a slice of whole rounds.") from None
        if kept.step < 0 and self.times is not None:
            raise LowlossError("a table with times cannot be reversed: its times must rise.")
        if not kept:
            raise LowlossError(f"{rounds} leaves none of the table's {len(self):,} rounds.")
        return self._part(rounds, slice(None), self.options)

    def select(self, options: Sequence[Option]) -> "LossTable":
        """The table of these options alone, in this order."""
        names = option_names(options)
        if names == self.options:
            return self
        index = positions(self.options)
        columns = [position(name, index, "the table has no such column") for name in names]
        return self._part(slice(None), columns, names)

    def filter(self, rounds: ArrayLike) -> "LossTable":
        """The table of the rounds at which a mask, with one truth value a round, is True."""
        mask = np.asarray(rounds)
        if mask.dtype != np.bool_ or mask.shape != (len(self),):
            raise LowlossError(f"filter takes True or False for each of {len(self):,} rounds.")
        if not mask.any():
            raise LowlossError(f"the mask leaves none of the table's {len(self):,} rounds.")
        return self._part(mask, slice(None), self.options)

    def without_context(self) -> "LossTable":
        """The same losses, with no features."""
        table = copy(self)
        vars(table).update(context=None)
        return table

    def to_units(self, units: Units) -> "LossTable":
        """The same outcomes as losses over another range, which must hold them all."""
        if units == self.units:
            return self
        if units.rewards != self.units.rewards:
            ours, theirs = ("higher", "lower") if self.units.rewards else ("lower", "higher")
            raise LowlossError(
                f"the table was read with {ours} outcomes as better, but here {theirs} ones are. "
                f"Read it with rewards={units.rewards}."
            )
        outcomes = self.units.from_loss(self.values)
        losses = units.to_loss(outcomes)
        if (outside := (losses < -_ROUNDING) | (losses > 1 + _ROUNDING)).any():
            round, i = np.unravel_index(outside.argmax(), outside.shape)
            raise LowlossError(
                f"the table's round {round}, option {self.options[i]!r}: {outcomes[round, i]:g} is "
                f"outside [{units.low:g}, {units.high:g}]. Use a range that holds every outcome, "
                f"such as the table's own, range=({self.units.low:g}, {self.units.high:g})."
            )
        losses = constant(losses.clip(0, 1))
        binary = self.counts is None and _could_be_binary(losses, None)
        return self._with(values=losses, units=units, binary=binary)

    def _part(
        self, rounds: slice | Mask, columns: slice | list[int], options: tuple[Option, ...]
    ) -> "LossTable":
        def cells(array: NDArray[Any] | None) -> NDArray[Any] | None:
            return None if array is None else constant(array[rounds][:, columns], array.dtype)

        context = self.context
        if context is not None:
            context = (
                context[rounds] if isinstance(rounds, slice) else tuple(compress(context, rounds))
            )
        part = self._with(
            values=cells(self.values),
            options=options,
            times=None if self.times is None else constant(self.times[rounds], self.times.dtype),
            available=cells(self.available),
            counts=cells(self.counts),
            context=context,
        )
        if len(part) < len(self):  # Those means may be of rounds that were left out.
            part = part._with(origin=replace(self.origin, usual=()))
        if part.counts is None and not part.binary:
            return part._with(binary=_could_be_binary(part.values, None))
        return part

    def _with(self, **fields: object) -> "LossTable":
        """A copy with these fields, which are already checked, in place of its own."""
        table = copy(self)
        vars(table).update(fields)
        return table


def _counts(counts: ArrayLike, losses: Floats) -> Ints | None:
    try:
        given = np.asarray(counts, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise LowlossError("counts must be rounds × options whole numbers.") from None
    if given.shape != losses.shape:
        raise LowlossError(f"counts has shape {given.shape}, but the table has {losses.shape}.")
    known = ~np.isnan(losses)
    if (wrong := known & ~((given >= 1) & (given < 2**53) & (given == np.floor(given)))).any():
        round, i = np.unravel_index(wrong.argmax(), wrong.shape)
        raise LowlossError(
            f"counts[{round}, {i}] is {given[round, i]:g}. A cell that is not blank averages a "
            "whole number of outcomes, and at least one."
        )
    tally = np.where(known, given, 0)
    return constant(tally, np.int64) if (tally > 1).any() else None


def _could_be_binary(losses: Floats, counts: Ints | None) -> bool:
    """Whether each cell is the mean of its count of 0s and 1s."""
    if counts is None:
        return not ((losses > 0) & (losses < 1)).any()
    ones = losses * counts
    return not (np.abs(ones - np.rint(ones)) > _ROUNDING * counts).any()


def _contexts(context: Any, rounds: int) -> Contexts:
    if hasattr(context, "to_dicts"):
        context = context.to_dicts()
    elif hasattr(context, "isna"):
        # pandas has several marks for a blank, and None is the one that features know.
        context = context.astype(object).where(context.notna(), None).to_dict("records")
    if isinstance(context, str | bytes | Mapping) or not isinstance(context, Iterable):
        raise LowlossError(
            "context must be a list with one mapping of features a round, or a frame, "
            f"not a {type(context).__name__}."
        )
    entries = list(context)
    if len(entries) != rounds:
        raise LowlossError(
            f"context has {len(entries):,} entries; give one for each of {rounds:,} rounds."
        )
    for i, entry in enumerate(entries):
        if entry is not None and not isinstance(entry, Mapping):
            raise LowlossError(f"context[{i}] is {entry!r}, not a mapping from names to values.")
    # Rounds that were given one same mapping share its copy.
    copies = {key: dict(entry or {}) for key, entry in {id(e): e for e in entries}.items()}
    return tuple(copies[id(entry)] for entry in entries)


def _rising_times(times: ArrayLike, rounds: int) -> NDArray[np.datetime64]:
    given = np.asarray(times, dtype=None if hasattr(times, "dtype") else object)
    if given.shape != (rounds,):
        raise LowlossError(f"times has shape {given.shape}; give one for each of {rounds} rounds.")
    if given.dtype.kind != "M":
        moments = [_moment(i, time) for i, time in enumerate(given.tolist())]
        zoned = [moment.tzinfo is not None for moment in moments]
        if any(zoned) and not all(zoned):
            raise LowlossError(
                f"only one of times[0] and times[{zoned.index(not zoned[0])}] has a time zone. "
                "Give all times a zone, or none."
            )
        given = np.array(
            [m.astimezone(UTC).replace(tzinfo=None) if m.tzinfo else m for m in moments]
        )
    stamps = constant(given, "datetime64[us]")
    if np.isnat(stamps).any():
        raise LowlossError(f"times[{np.isnat(stamps).argmax()}] is missing; each round needs one.")
    if (stalled := stamps[1:] <= stamps[:-1]).any():
        i = int(stalled.argmax())
        raise LowlossError(
            f"times must rise, but times[{i + 1}] is {stamps[i + 1].item()} and times[{i}] is "
            f"{stamps[i].item()}. Sort the rounds, and merge those that share a time."
        )
    return stamps


def _moment(i: int, time: object) -> datetime:
    # A date, a datetime, a pandas Timestamp and a NumPy time all print as ISO 8601.
    if isinstance(time, str | date | np.datetime64):
        with suppress(ValueError):
            return datetime.fromisoformat(str(time))
    raise LowlossError(f"times[{i}] is {time!r}, not a datetime or text like '2024-01-31 13:00'.")


def _offer_mask(available: ArrayLike, shape: tuple[int, ...]) -> Mask:
    try:
        mask = np.asarray(available)
    except ValueError:
        raise LowlossError("available has rows of different lengths.") from None
    if mask.shape != shape:
        raise LowlossError(f"available has shape {mask.shape}, but the table has {shape}.")
    if mask.dtype != np.bool_ and (mask.dtype.kind not in "iuf" or not np.isin(mask, (0, 1)).all()):
        raise LowlossError("available must hold only True and False, or 1 and 0.")
    return constant(mask, np.bool_)


def as_table(table: object, name: str) -> LossTable:
    """`table` itself, if it is a table."""
    if not isinstance(table, LossTable):
        raise LowlossError(
            f"{name} must be a LossTable, not a {type(table).__name__}. "
            "read_table() makes one from a file or a frame."
        )
    return table
