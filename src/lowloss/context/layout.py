"""A request as one array of numbers, and where each feature lies in it.

A new feature only lengthens the array, and a blank is NaN. So a layout that has room for features
which are still to come gives the same forecasts as one that has not.
"""

import hashlib
import math
from collections import OrderedDict
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lowloss.base.arrays import Floats, Ints
from lowloss.context.features import NUMBER, Context, Kind, kind_of

# A feature's name, and one of its values.
Segment: TypeAlias = tuple[str, str | bool]

# The trees see a longer vector through this many random sums of its coordinates. In the regression
# it counts as much as this many single numbers.
SKETCH = 32
# Larger coordinates are cut to this, so that their sums stay finite.
_LARGEST = 1e300


class Place(NamedTuple):
    """A category has a code and its segment's row. A long vector has a sketch and coordinates.

    The row is 0 for a segment that has none, and negative if it must first be cleared.
    """

    kind: Kind
    start: int

    @property
    def is_category(self) -> bool:
        return isinstance(self.kind, str) and self.kind != NUMBER

    @property
    def stop(self) -> int:
        return self.start + 2 if self.is_category else self.inputs.stop

    @property
    def columns(self) -> int:
        """How many of its first numbers the trees see."""
        return 1 if isinstance(self.kind, str) else min(self.kind, SKETCH)

    @property
    def inputs(self) -> range:
        """Where the numbers lie that the regression sees."""
        if isinstance(self.kind, str):
            return range(self.start, self.start + (self.kind == NUMBER))
        first = self.start + SKETCH * (self.kind > SKETCH)
        return range(first, first + self.kind)


@lru_cache(maxsize=4096)
def code_of(value: str | bool) -> float:
    """A number that stands for a category in any process."""
    text = str(value).encode(errors="surrogatepass")
    return float(int.from_bytes(hashlib.blake2b(text, digest_size=6).digest(), "big"))


class Layout:
    """The features that have settled, and the rows of the segments that were seen most recently."""

    def __init__(self, rows: int) -> None:
        self.rows, self.width = rows, 0
        self.places: dict[str, Place] = {}
        self.categories: dict[str, Place] = {}
        self.segments: OrderedDict[Segment, int] = OrderedDict()  # least recently seen first
        self._numbers: dict[str, int] = {}  # the start of each feature that is one number

    def add(self, name: str, kind: Kind) -> None:
        place = self.places[name] = Place(kind, self.width)
        if place.is_category:
            self.categories[name] = place
        elif kind == NUMBER:
            self._numbers[name] = place.start
        self.width = place.stop

    def kinds(self) -> dict[str, Kind]:
        return {name: place.kind for name, place in self.places.items()}

    def encode(self, context: Context, out: Floats) -> None:
        """Write `context` into `out`. A feature with no place, or of another kind, is a blank."""
        out.fill(math.nan)
        cells: Any = out.data  # Single cells are written faster through this than through NumPy.
        numbers = self._numbers
        for name, value in context.items():
            if type(value) is float and name in numbers:
                cells[numbers[name]] = value
            elif (place := self.places.get(name)) is None or place.kind != kind_of(value):
                continue
            elif isinstance(place.kind, str):
                cells[place.start] = code_of(value)
                cells[place.start + 1] = self.segments.get((name, value), 0)
            else:
                inputs = place.inputs
                out[inputs.start : inputs.stop] = value
                if place.kind > SKETCH:
                    out[place.start : inputs.start] = _sketch(out[inputs.start : inputs.stop])

    def column_sources(self) -> list[int]:
        """Where the numbers lie that the trees see."""
        return [place.start + j for place in self.places.values() for j in range(place.columns)]

    def from_columns(self, columns: Floats) -> Floats:
        """Requests, from a row for each of what the trees saw. Long vectors are blank."""
        requests = np.full((len(columns), self.width), np.nan)
        requests[:, self.column_sources()] = columns
        rows = {(name, code_of(value)): row for (name, value), row in self.segments.items()}
        for name, (_, start) in self.categories.items():
            requests[:, start + 1] = [rows.get((name, code), np.nan) for code in requests[:, start]]
        return requests

    def visit(self, context: Context, encoded: Floats) -> None:
        """Note that a request was reported, and give rows to its segments that have none."""
        segments = self.segments
        for name, (_, start) in self.categories.items():
            if math.isnan(encoded[start]):
                continue
            if (segment := (name, context[name])) in segments:
                segments.move_to_end(segment)
            else:
                full = len(segments) + 1 == self.rows
                segments[segment] = segments.popitem(last=False)[1] if full else len(segments) + 1
                encoded[start + 1] = -segments[segment]


def _sketch(vector: Floats) -> Floats:
    """Coordinate j is added to sum j mod SKETCH, with a fixed random sign (a count sketch)."""
    sums, signs = _pattern(len(vector))
    terms = vector.clip(-_LARGEST, _LARGEST) * signs
    return np.bincount(sums, terms, SKETCH).astype(np.float64, copy=False)


@lru_cache(maxsize=64)
def _pattern(length: int) -> tuple[Ints, Floats]:
    bits = np.frombuffer(hashlib.shake_128(b"sketch").digest(length), np.uint8) & 1
    return np.arange(length) % SKETCH, 2.0 * bits - 1
