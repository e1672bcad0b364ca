"""What Polars is asked to parse a text file's columns as, and how its work is checked."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from lowloss.readers.cells import mark_shown
from lowloss.readers.frame import plain
from lowloss.readers.kinds import kind
from lowloss.readers.vocabulary import OPTION_NAMES, THING_NAMES

# Says by a column's name whether the caller needs it as it was written.
AsWritten: TypeAlias = Callable[[str], bool]

# Bytes compared at a time, which fit the processor's cache.
_PIECE = 1 << 18


class Schema(NamedTuple):
    types: list[type[pl.DataType]]
    mark: str  # the decimal mark of its floats
    showing: list[str]  # the columns of floats whose first cells prove that

    @classmethod
    def of_text(cls, width: int) -> "Schema":
        return cls([pl.String] * width, ".", [])


def schema_of(
    names: Collection[str], head: Iterable[pl.Series], as_written: AsWritten, point: bool
) -> Schema:
    """The schema for columns with these first cells. `point` is as in a `Frame`.

    Text loses nothing, but floats are quicker and smaller. They are used for fractions, and for
    whole numbers in a wide table. In a long log those may be names, and 07 differs from 7.
    """
    columns = dict(enumerate(zip(names, head, strict=True)))
    free = {
        place: [*filter(None, cells.to_list())]
        for place, (name, cells) in columns.items()
        if not as_written(name) and plain(name) not in OPTION_NAMES + THING_NAMES
    }
    if not (numeric := [place for place, cells in free.items() if _are_plain(cells, ".,")]):
        return Schema.of_text(len(columns))
    shown = {place: mark_shown(free[place]) for place in numeric}
    mark = "." if point else next(filter(None, shown.values()), None)
    numeric = [place for place in numeric if mark and _are_plain(free[place], mark)]
    showing = [place for place in numeric if shown[place] == mark]
    others = (columns[place][1] for place in columns.keys() - numeric)
    wide = len(free) == len(columns) and all(kind(cells) in ("time", "blank") for cells in others)
    floats = set(numeric if wide else showing)
    return Schema(
        [pl.Float64 if place in floats else pl.String for place in columns],
        mark or ".",
        [columns[place][0].strip() for place in showing],
    )


def occurrences(text: bytes, sought: bytes, start: int = 0) -> int:
    """`text.count`, several times as fast, for bytes that cannot overlap themselves."""
    found, codes = 0, np.frombuffer(text, np.uint8)
    for first in range(start, len(text) - len(sought) + 1, _PIECE):
        stop = min(first + _PIECE, len(text) - len(sought) + 1)
        hits = codes[first:stop] == sought[0]
        for k in range(1, len(sought)):
            hits &= codes[first + k : stop + k] == sought[k]
        found += int(np.count_nonzero(hits))
    return found


def _are_plain(cells: list[str], marks: str) -> bool:
    """Whether there are cells, and all are numbers with at most one of these decimal marks."""
    number = re.compile(rf"[-+]?([0-9]*[{marks}])?[0-9]+([eE][-+]?[0-9]+)?|NaN|nan")
    return bool(cells) and all(map(number.fullmatch, cells))
