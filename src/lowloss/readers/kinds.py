"""What a column holds, to judge by its first cells."""

import unicodedata
from collections import Counter
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from lowloss.base.arrays import Floats
from lowloss.readers.cells import ANY_NUMBER, BLANKS, TRUTHS
from lowloss.readers.times import is_clock, is_time

Kind: TypeAlias = Literal["time", "clock", "number", "text", "blank"]

# Cells looked at to tell a column's kind. Every cell is checked later, when it is read.
SAMPLE = 20


def kind(cells: pl.Series) -> Kind:
    """What most of a column's first cells are."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return "time"
    if cells.dtype != pl.String:
        return "number"
    kinds = Counter(cell_kind(cell) for cell in sample(cells) if cell.lower() not in BLANKS)
    return kinds.most_common(1)[0][0] if kinds else "blank"


def cell_kind(cell: str) -> Kind:
    """What one cell of text is, given that it is not blank."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").lower()
    if text in TRUTHS or ANY_NUMBER.match(text):
        return "number"
    return "time" if is_time(cell) else "clock" if is_clock(cell) else "text"


def sample(cells: pl.Series) -> list[str]:
    """The first cells of a column of text that are not empty."""
    return (cells.drop_nulls() if cells.head(SAMPLE).has_nulls() else cells).head(SAMPLE).to_list()


def holds_truths(cells: pl.Series) -> bool:
    """Whether a column's first cells are true and false, or yes and no."""
    if cells.dtype != pl.String:
        return cells.dtype == pl.Boolean
    words = {cell.lower() for cell in sample(cells)} - BLANKS
    return bool(words) and words <= TRUTHS.keys()


def rough_numbers(cells: pl.Series) -> Floats:
    """A quick reading, enough to tell a counter or a code: NaN for all but simple numbers."""
    if cells.dtype == pl.String:
        cells = cells.str.replace(",", ".", literal=True)
    elif not cells.dtype.is_numeric():
        return np.full(len(cells), np.nan)
    values = cells.cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isinf(values), np.nan, values)
