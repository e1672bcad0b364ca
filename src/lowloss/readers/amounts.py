"""The latency and cost of a request log whose outcome is failure, for an agent's objective."""

import numpy as np
import polars as pl

from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import listed
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import LARGEST
from lowloss.readers.cells import numbers
from lowloss.readers.frame import Frame, flag, quoted, words
from lowloss.readers.kinds import kind
from lowloss.readers.metrics import unit_of
from lowloss.readers.vocabulary import DURATION_WORDS, TIME_NAMES_TOO

_SECONDS_IN = {"µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0}
_COST_WORDS = frozenset({"cost", "spend", "price"})
# An option's amount is the mean of its latest so many requests that succeeded.
_LATEST = 300


def read_amounts(
    frame: Frame, places: Ints, order: Ints, served: Mask, used: list[str], decimal: str | None
) -> tuple[dict[int, float], dict[int, float], list[str]]:
    """The mean seconds and the mean cost, by option's place, of the rows that were `served`.

    Each comes from the one column that is named so, and is not `used` for something else. `order`
    gives each row's round. Also returns the columns that were read.
    """
    names = [name for name in frame.columns if name not in used]
    timers = _likeliest(frame, [name for name in names if _is_timer(name)])
    timers = [frame.roles["outcome"]] if frame.roles.get("outcome") in timers else timers
    timers = [name for name in timers if name == "upstream_response_time"] or timers
    costs = _likeliest(frame, [name for name in names if _COST_WORDS.intersection(words(name))])
    found, taken = list[dict[int, float]](), list[str]()
    for part, columns in (("latency", timers), ("cost", costs)):
        scale = 1.0 if part == "cost" else _SECONDS_IN.get(unit_of(columns))
        means, skipped = {}, f"For an objective, no {part} was read"
        if len(columns) > 1:
            frame.notes.append(f"{skipped}: {flag('ignore')} all but one of {listed(columns)}.")
        elif columns and scale is None:
            frame.notes.append(f"{skipped}: {quoted(columns[0])} has no unit, as latency_ms has.")
        elif columns and scale is not None:
            try:
                amounts = scale * numbers(frame, columns, decimal=decimal)[:, 0]
            except LowlossError as error:  # The table itself does not need this column.
                frame.notes.append(f"{skipped}: {error}")
            else:
                means = _latest_means(
                    amounts, places, order, served & (amounts >= 0) & (amounts < LARGEST)
                )
                taken += columns
                frame.notes.append(f"For an objective, took the {part} from {quoted(columns[0])}.")
        found.append(means)
    return found[0], found[1], taken


def _likeliest(frame: Frame, names: list[str]) -> list[str]:
    """The columns of numbers; or else those of text, which will get a note on what is wrong."""
    kinds = {name: kind(frame.columns[name]) for name in names}
    return [n for n in names if kinds[n] == "number"] or [n for n in names if kinds[n] == "text"]


def _is_timer(name: str) -> bool:
    said = words(name)
    if TIME_NAMES_TOO.fullmatch("_".join(said)) or {"start", "end"}.intersection(said):
        return False
    return unit_of([name]) in _SECONDS_IN or bool((DURATION_WORDS - {"time"}).intersection(said))


def _latest_means(amounts: Floats, places: Ints, order: Ints, kept: Mask) -> dict[int, float]:
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(order[rows], kind="stable")]
    table = pl.DataFrame({"place": places[rows], "amount": amounts[rows]})
    return dict(table.group_by("place").agg(pl.col("amount").tail(_LATEST).mean()).iter_rows())
