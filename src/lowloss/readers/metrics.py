"""Keeping different metrics apart, in an export that lists several in one column of values."""

from collections.abc import Sequence

import polars as pl

from lowloss.base.checks import listed
from lowloss.base.errors import LowlossError
from lowloss.readers.frame import Frame, metric_in, plain, quoted, sql_name, sql_text, words
from lowloss.readers.kinds import sample
from lowloss.readers.layout import Layout
from lowloss.readers.vocabulary import (
    DURATION_WORDS,
    MEASURE_WORDS,
    METRIC_NAMES,
    NGINX_TIMERS,
    UNIT_CELLS,
    UNITS,
)

# A column with more values than this is an id or a remark, not a list of metrics.
_MOST_METRICS = 100


def title_of(frame: Frame, name: str) -> str:
    """What a column measures: its name without labels, or the one metric that its rows name."""
    title = metric_in(name)
    metric = _metric_of(frame) if set(words(title)) & {"value", "mean", "avg"} else None
    return metric or title


def unit_of(titles: Sequence[str]) -> str:
    """The unit that all these names end in, if they do."""

    def unit(title: str) -> str:
        *others, last = words(title) or [""]
        if NGINX_TIMERS.fullmatch(title):
            return "s"
        # east-us is a region, and latency_us a time.
        if last in ("us", "s"):
            return {"us": "µs", "s": "s"}[last] if DURATION_WORDS.intersection(others) else ""
        return UNITS.get(last, "") if others else ""

    units = set(map(unit, titles))
    return units.pop() if len(units) == 1 else ""


def _metric_of(frame: Frame) -> str | None:
    """The name of what every row measures, if the table's columns give just one."""
    columns = [frame.columns[name] for name in _metric_columns(frame)]
    names = [cells[0] for cells in columns if cells.dtype == pl.String and cells.n_unique() == 1]
    return " ".join(name for name in names if name) or None


def check_named_metrics(frame: Frame, layout: Layout) -> None:
    """Refuse a table whose own names say that it holds several metrics."""
    if layout.option is None:
        return
    names = _metric_columns(frame)
    if "value" in words(" ".join(layout.outcomes)):
        names += [name for name, cells in frame.columns.items() if _lists_measures(cells)]
    names += [name for name in frame.matching(["unit", "units"]) if _lists_units(frame, name)]
    for name in names:
        if name not in (layout.option, *layout.outcomes) and frame.columns[name].n_unique() > 1:
            raise LowlossError(f"{frame.source}: {_mixing(frame, name)}")


def check_crossed_metrics(
    frame: Frame, layout: Layout, groups: pl.Series, count: int, averaged: bool
) -> None:
    """Look for a column that lists the same few things for each time and option.

    `groups` numbers those `count` pairs. If the user asked for averages, such a column gets a
    note, since it may as well list places from which one metric was measured.
    """
    each = round(len(frame) / count)
    if count <= 2 or not 1 < each <= _MOST_METRICS:
        return
    for name, column in frame.columns.items():
        if name in (layout.option, *layout.outcomes) or column.dtype.is_nested():
            continue
        if (
            column.head(100 * _MOST_METRICS).n_unique() > 1.05 * each + 1
            or column.n_unique() < 0.95 * each
        ):
            continue
        # Requests that happen to share a second would often share this value as well.
        pairs = pl.DataFrame({"group": groups, "value": column}).n_unique()
        if pairs > 0.95 * max(len(frame), count * column.n_unique()):
            if not averaged:
                raise LowlossError(f"{frame.source}: {_mixing(frame, name)}")
            frame.caution(f"Averaged rows together although {_mixing(frame, name)}")
            return


def _metric_columns(frame: Frame) -> list[str]:
    return [n for n in frame.columns if n == "__name__" or METRIC_NAMES.fullmatch(plain(n))]


def _lists_measures(cells: pl.Series) -> bool:
    """Whether a column's first cells hold several names such as latency and error_rate."""
    distinct = set(sample(cells)) if cells.dtype == pl.String else set()
    return sum(bool(MEASURE_WORDS & {*words(cell)}) for cell in distinct) > max(
        len(distinct) / 2, 1
    )


def _lists_units(frame: Frame, name: str) -> bool:
    cells = frame.columns[name]
    return cells.dtype == pl.String and {cell.lower() for cell in sample(cells)} <= UNIT_CELLS


def _mixing(frame: Frame, name: str) -> str:
    values = frame.columns[name].drop_nulls().unique(maintain_order=True).cast(pl.String).to_list()
    blanks = " and blanks" if frame.columns[name].has_nulls() else ""
    timings = [value for value in values if {"duration", "latency"} & set(words(value))]
    example = f"{sql_name(name)} = {sql_text((timings or values)[0])}"
    return (
        f"column {quoted(name)} lists {listed(values, 5)}{blanks}, which may be different "
        f"metrics. Keep one, as in {frame.narrowed(example)}. If they are all one metric, "
        f"pass {frame.ignoring(name)}."
    )
