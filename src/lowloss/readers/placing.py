"""Placing each row's outcome in its cell of rounds × options."""

import math

import numpy as np
import polars as pl

from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.text import counted
from lowloss.readers.cells import first
from lowloss.readers.frame import Frame, flag, quoted
from lowloss.readers.layout import Layout
from lowloss.readers.limits import check_shape
from lowloss.readers.rounds import Rounds, split


def places_of(cells: pl.Series, names: list[str]) -> Ints:
    return cells.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)


def pairs_of(rounds: Rounds, places: Ints | None) -> pl.Series:
    """A number for each row's round and, in a long log, option."""
    keys = rounds.of_row
    return pl.Series(keys if places is None else keys * (int(places.max()) + 1) + places)


def without_repeats(
    frame: Frame,
    layout: Layout,
    rounds: Rounds,
    places: Ints | None,
    firsts: Mask | None,
    shown: int | None,
    has_context: bool,
) -> Rounds:
    """Rounds in which no option has two outcomes. `places` gives a long log's options.

    Requests may share a time, so each is then a round of its own. A repeat is an error in a wide
    table with no context, and in a column that numbers the rounds. `firsts`, if it is known, marks
    the rows that repeat nothing.
    """
    new = pairs_of(rounds, places).is_first_distinct() if firsts is None else pl.Series(firsts)
    repeated = ~new
    if not repeated.any():
        return rounds
    name = rounds.columns[0]
    if name not in layout.rounds and (places is not None or has_context):
        # A full table in long form keeps its other rounds, as when the clocks go back.
        crowded = np.full(rounds.count, shown == 1)
        crowded[rounds.of_row[repeated.to_numpy()]] = True
        apart = crowded[rounds.of_row]
        frame.notes.append(
            f"Rows repeat the same {quoted(name)} for one option, as requests do, so each of "
            f"{counted(int(apart.sum()), 'row')} is a round of its own."
        )
        return split(rounds, None if apart.all() else np.where(apart, np.arange(len(frame)), -1))
    row, keys = first(repeated), pairs_of(rounds, places)
    earlier = first(keys == keys[row])
    whose = (
        "" if layout.option is None else f" for option {quoted(frame.columns[layout.option][row])}"
    )
    advice = "Remove one, or number the rounds apart."
    if rounds.times is not None:
        advice = (
            f"Remove one, or average rows into rounds with {flag('every', '1h')}. If the clocks "
            "went back, export times with their zone."
        )
    value = quoted(frame.columns[name][row])
    raise frame.error(row, name, f"{value} is repeated{whose} from {frame.line(earlier)}. {advice}")


def placed(
    frame: Frame, rounds: Rounds, places: Ints | None, d: int, outcomes: Floats, averaged: bool
) -> tuple[Floats, Ints | None]:
    """Rounds × options outcomes and, if they are `averaged`, how many rows each stands for."""
    if places is None and not averaged:
        return outcomes if rounds.in_order else outcomes[np.argsort(rounds.of_row)], None
    if places is None:
        columns = [_means(rounds.of_row, rounds.count, column) for column in outcomes.T]
        return np.column_stack([c[0] for c in columns]), np.column_stack([c[1] for c in columns])
    shape = rounds.count, d
    advice = f"Keep fewer options with {flag('only')}."
    if rounds.times is not None:
        longer = "1d" if averaged else "1h"
        advice = f"Make longer rounds, as with {flag('every', longer)}. Or k{advice[1:]}"
    check_shape(f"{frame.source}, as rounds × options,", *shape, advice)
    if not averaged:
        values = np.full(shape, np.nan)
        values[rounds.of_row, places] = outcomes[:, 0]
        return values, None
    means, counts = _means(rounds.of_row * d + places, math.prod(shape), outcomes[:, 0])
    return means.reshape(shape), counts.reshape(shape)


def _means(group: Ints, count: int, values: Floats) -> tuple[Floats, Ints]:
    """The mean of the known values in each of `count` groups, or NaN, and how many they are."""
    known = ~np.isnan(values)
    counts = np.bincount(group[known], minlength=count)
    means = np.bincount(group[known], values[known], minlength=count).astype(float, copy=False)
    with np.errstate(invalid="ignore"):
        means /= counts
    return means, counts
