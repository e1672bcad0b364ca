"""`read_table`: from the file or frame that a user has to a `LossTable`."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from lowloss.base.arrays import Floats
from lowloss.base.checks import Option, listed, option_names
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import Outcome
from lowloss.base.units import Units
from lowloss.readers.amounts import read_amounts
from lowloss.readers.cells import check_spellings, labels
from lowloss.readers.context import read_context
from lowloss.readers.frame import Frame, flag, quoted
from lowloss.readers.layout import CELL, Layout, Named, find_layout
from lowloss.readers.memory import is_pandas
from lowloss.readers.metrics import check_crossed_metrics, check_named_metrics, title_of, unit_of
from lowloss.readers.options import check_one_each, keep_options, option_order, options_at_once
from lowloss.readers.outcomes import read_outcomes
from lowloss.readers.placing import pairs_of, placed, places_of, without_repeats
from lowloss.readers.rounds import Rounds, binned, find_rounds, split
from lowloss.readers.selection import condition, select, several
from lowloss.readers.sources import read_frame
from lowloss.readers.tallies import check_running_totals
from lowloss.readers.times import duration
from lowloss.readers.tries import keep_routed, split_tries
from lowloss.table import LossTable, Origin

logger = logging.getLogger("lowloss")


def read_table(
    source: Any,
    *,
    format: str | None = None,
    pattern: str | None = None,
    range: tuple[float, float] | None = None,
    rewards: bool | None = None,
    where: str | None = None,
    failure: str | None = None,
    every: str | timedelta | None = None,
    time_column: str | None = None,
    option_column: str | None = None,
    outcome_column: str | None = None,
    context: Sequence[str] | None = None,
    only: Sequence[Option] | None = None,
    ignore: Sequence[Option] | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> LossTable:
    """Read a wide table (a column per option) or a long log (time, option, outcome).

    `source` is a path, "-" for standard input, an open file, a pandas or Polars frame, or a
    rounds × options array. A file is CSV, TSV, JSON, a Prometheus range query, Parquet or xlsx,
    gzipped or not. Blank cells become NaN. What the reader decided, such as which column is the
    time, is in the table's `notes`, and is logged to the "lowloss" logger at level INFO.

    Args:
        format: For a log with no header: "haproxy", "alb", "traefik", "envoy", "ltsv" or "otlp".
            All but "ltsv" know their own time, option, failure and latency.
        pattern: For any other such log, a regular expression whose named groups are the columns.
        range: The least and the greatest outcome possible, if not 0 and 1.
        rewards: Whether higher outcomes are better. A long log needs it unless its outcome is
            named as a loss, as "latency" and "error" are. In a wide table, lower is the default.
        where: A SQL condition. Only the rows in which it holds are read.
        failure: A SQL condition that holds in the rows that failed. Alone, it is the outcome.
            The table then also keeps each option's usual latency and cost, for an `Objective`.
            With a `range` and a column of outcomes, a failed row gets the worst of the range.
        every: The length of a round, such as "1h". Outcomes within a round are averaged.
        time_column: The column of times or round numbers.
        option_column: In a long log, the column that names the option.
        outcome_column: In a long log, the column of outcomes.
        context: The columns that are features of the request.
        only: The options to keep, in this order.
        ignore: Columns to leave out.
        date_order: "dmy", "mdy" or "ymd", for dates such as 03/04/2024.
        decimal: "." or ",", for numbers such as 1,234.
        encoding: The encoding of a text file.
        sheet: The sheet of a workbook that has several.

    Notes:
        Text: cells are separated by commas, semicolons, tabs or bars, or as a first line `sep=;`
        says. A byte-order mark, any line ends, spaces round cells, empty rows, a trailing
        separator, a title above the header, repeats of the header and lines that start with `#`
        make no difference. Names keep their case and script, and accents are composed (NFC).

        JSON: objects, one after another or in an array, which may be the only such array of an
        outer object. A missing key is a blank. A page of an API's reply gets a warning if its
        `total`, `total_pages`, `has_more` or `next` says that there is more.

        Frames and arrays: a `DatetimeIndex` is the time, and no pandas index is ever an option. An
        array's options are 0, 1 and so on; for other names, use `LossTable`.

        Cells:
        - Numbers: 0.5, 0,5, 5e-1, 1,234.5, 1.234,5 or 1 234,5, with one decimal mark in a table.
          1,234 is read only if another cell shows the mark. Between commas and in JSON, 1.234 is a
          fraction. 50% is 0.5. "true" and "yes" are 1, and "false" and "no" are 0.
        - Blanks: nothing, NA, N/A, #N/A, NaN, null, None, undefined, a dash, or SQL's backslash-N.
        - Dates: 2024-03-13, 2024/03/13, 13.03.2024, 3/13/24, 13 Mar 2024, March 13, 2024 or
          20240313. 03/04/2024 is read only if other dates settle the order. With dots, the day
          comes first. Month names are English.
        - Times, after the date or in their own column: 13:00, 13:00:05.25 or 1:00 PM. Zones are
          converted to UTC. Unix times run from seconds to nanoseconds, from 1979 on.
        - A spreadsheet's day numbers, such as 46094.5, for 2010 to 2049. Whole ones count only in a
          column called "date". Other numbers in a time column just put the rounds in order.

        Columns:
        - The time has dates in it, or a name such as "timestamp".
        - An index has a name such as "round", "step" or "id"; or is a first column with no name; or
          counts up by one outside the range. Text under a name such as "notes" is left out.
        - A long log's option has a name such as "provider" or "upstream_addr", or is the one column
          of text beside one of numbers. It is never constant, unless it is called "option".
        - A long log's outcome has a name such as "loss" or "latency", or is the one column left,
          ids aside. A "round" column groups its rows, unless you pass `every`.
        - In a wide table every other column is an option, and so are "t", "n", "no" and "id" when
          they hold losses.

        Rounds: rows are sorted by time. Those of `every` start at midnight UTC, and weeks on
        Monday; a period with no row gives no round. Requests that share a time are put a
        microsecond apart. Rows share a round only if their features are equal. A feature is read as
        numbers, truth values or JSON arrays if all its cells are such, and codes with a leading
        zero stay text.

        Conditions: names may be in any case, and "reply.code" reaches into a column of JSON
        objects. Numbers and times may be used as text too. Times with no zone are UTC. A blank cell
        makes a comparison NULL: `where` then drops the row, and `failure` leaves its outcome blank,
        or asks for `is true` or `is not false` if that would leave little but failures. A cell that
        misses the condition's text only by case, width or a last full stop is refused. So are
        subqueries, comments and more than 10,000 characters.

        Refused, with the fix:
        - a repeated time in a wide table, an option twice in a numbered round, a repeated column
          name, names that differ only by case, and a row too short or too long;
        - in a wide table, a column of text, of ids, or that could be an index; or columns of
          several metrics, such as "ohio latency" and "ohio errors";
        - formatted cells such as "12 ms", "1.2 K" and "$3", a totals row, and "#DIV/0!";
        - a wide table of which a fifth of the names suggest success, until you give `rewards`;
        - status words or codes as outcomes, and -1, which proxies log for no answer;
        - a column such as "metric_name" with several values, or any that lists the same few values
          for each time and option. With `every`, the latter is only a warning;
        - `failure` alone beside a column such as "count", since a row counts as one request.

        Warnings: over three quarters of the outcomes are failures; no row meets `failure`, or every
        row of an option does; latencies stand beside statuses, so quick failures count as good; the
        values hardly ever fall, like a counter's; errors are counted beside requests.
    """
    units = Units.of(range, bool(rewards))
    length = None if every is None else duration(every)
    kept = None if only is None else [str(name) for name in option_names(several(only, "only"))]
    keeping = condition(where, "where", decimal, date_order)
    failing = condition(failure, "failure", decimal, date_order)
    asked = [option_column, *several(context, "context")]
    asked += [name for each in (keeping, failing) if each for name in each.names]
    written = {str(name).strip().casefold() for name in asked if name is not None}
    every_column = decimal is not None or CELL in written
    frame = read_frame(
        source,
        encoding=encoding,
        sheet=sheet,
        format=format,
        pattern=pattern,
        as_written=lambda name: every_column or name.strip().casefold() in written,
    )
    failing = failing or condition(frame.failure, "failure", None, None)
    split_tries(frame, option_column, several(ignore, "ignore"))
    select(frame, keeping, ignore, context, failing)
    features = frame.features

    named = Named.of(frame, time_column, option_column, outcome_column, failing, range is not None)
    if kept is None and named.option is None and named.outcome is None and _is_matrix(source):
        kept = [name for name in frame.columns if name != named.time]
    layout = find_layout(frame, units, named, only=kept)
    check_named_metrics(frame, layout)
    if layout.option is not None and frame.requests:
        keep_routed(frame, layout.option)
    if layout.option is not None and kept is not None:
        keep_options(frame, layout.option, kept)
    elif layout.option is not None:
        check_one_each(frame, layout.option)
        advice = f" To keep both, list the options with {flag('only')}."
        check_spellings(frame, layout.option, advice=advice)

    rounds = find_rounds(frame, layout, timed=length is not None, order=date_order, decimal=decimal)
    if features:
        distinct, of_row = read_context(frame, features, decimal)
    names, places, shown, firsts = layout.outcomes, None, None, None
    if layout.option is not None:
        names = kept or option_order(labels(frame, layout.option), rounds)
        places, shown = places_of(labels(frame, layout.option), names), 1
        if not frame.requests:
            moments = split(rounds, of_row) if features else rounds
            firsts = pairs_of(moments, places).is_first_distinct().to_numpy()
            count, averaged = int(firsts.sum()), length is not None
            check_crossed_metrics(frame, layout, pairs_of(moments, places), count, averaged)
            shown = options_at_once(moments, firsts)
    if length is not None:
        rounds = binned(frame, rounds, length)
    outcomes = read_outcomes(
        frame, layout, units, directed=rewards is not None, failure=failing, decimal=decimal
    )
    charged = frame.failed if layout.measured else 0
    _note_layout(frame, layout, rounds)
    seconds, costs, taken = dict[int, float](), dict[int, float](), list[str]()
    if places is not None and not layout.measured and not units.rewards:
        used, served = [str(layout.option), *rounds.columns], outcomes[:, 0] == units.low
        seconds, costs, taken = read_amounts(frame, places, rounds.of_row, served, used, decimal)
    if not frame.roles and (kept is None or layout.option is not None):
        _note_unused(frame, layout, [*rounds.columns, *features, *taken])

    contexts = None
    if features:
        rounds = split(rounds, of_row)
    if length is None and frame.requests and not layout.rounds:
        rounds = split(rounds)
    elif length is None:
        rounds = without_repeats(frame, layout, rounds, places, firsts, shown, bool(features))
    if features:
        of_round = np.empty(rounds.count, np.int64)
        of_round[rounds.of_row] = of_row
        contexts = [distinct[i] for i in of_round.tolist()]

    values, counts = placed(frame, rounds, places, len(names), outcomes, length is not None)
    if length is not None:
        # Rounding can put a mean just past the ends of the range.
        values = values.clip(units.low, units.high)
    _check_blanks(frame, names, values)
    check_running_totals(frame, values)
    options = _typed(source, frame, layout, names)
    titles = tuple(dict.fromkeys(title_of(frame, name) for name in layout.outcomes))
    titles, is_long = titles if layout.measured else (), layout.option is not None
    origin = Origin(
        titles,
        failing.text if failing else None,
        is_long,
        shown,
        tuple(frame.cautions),
        tuple(frame.dropped),
        unit_of(titles),
        charged,
        tuple(
            (options[i], Outcome(seconds=seconds.get(i), cost=costs.get(i)))
            for i in sorted(seconds | costs)
        ),
    )
    frame.columns, frame.spare = {}, {}

    table = LossTable(
        values,
        options,
        times=rounds.times,
        range=range,
        rewards=units.rewards,
        counts=counts,
        binary=not ((outcomes > units.low) & (outcomes < units.high)).any(),
        context=contexts,
    )
    vars(table).update(notes=tuple(frame.notes), origin=origin)
    for note in frame.notes:
        logger.info("%s: %s", frame.source, note)
    return table


def _is_matrix(source: Any) -> bool:
    """Whether the source is bare numbers, all of whose columns are options."""
    return isinstance(source, list | tuple) or (
        isinstance(source, np.ndarray) and source.dtype.names is None
    )


def _typed(source: Any, frame: Frame, layout: Layout, names: list[str]) -> Sequence[Option]:
    """Options that a frame or an array names by integers keep them. A file's are all text."""
    if not (
        is_pandas(source)
        or isinstance(source, pl.DataFrame | pl.LazyFrame | np.ndarray | list | tuple)
    ):
        return names
    if layout.option is not None:
        integers = names if frame.columns[layout.option].dtype.is_integer() else []
    elif is_pandas(source):
        integers = [str(name) for name in source.columns if isinstance(name, Integral)]
    else:
        integers = names if _is_matrix(source) else []
    numbered = {name: int(name) for name in integers if name.lstrip("-").isdigit()}
    return [numbered.get(name, name) for name in names]


def _note_layout(frame: Frame, layout: Layout, rounds: Rounds) -> None:
    if layout.option is not None:
        outcomes = f" and outcomes in {quoted(layout.outcomes[0])}" if layout.outcomes else ""
        frame.notes.append(
            f"Read a long log, with options in column {quoted(layout.option)}{outcomes}."
        )
    if rounds.columns:
        what = "order of rounds" if rounds.times is None else "time"
        frame.notes.append(f"Took the {what} from {' and '.join(map(quoted, rounds.columns))}.")
    elif layout.option is not None:
        frame.notes.append(f"Each row is a round, since there is no {flag('time_column')}.")
    if rounds.newest_first:
        frame.notes.append("The newest row came first, so the rows were reversed.")
    elif not rounds.in_order and layout.option is None:
        frame.notes.append("The rows were out of order, so they were sorted.")


def _note_unused(frame: Frame, layout: Layout, others: list[str]) -> None:
    used = {*layout.outcomes, layout.option, *layout.tested, *others}
    if unused := [name for name in frame.columns if name not in used]:
        why = "" if layout.option else ": not options, but times, counters or remarks"
        frame.notes.append(f"Left out {listed(unused)}{why}.")


def _check_blanks(frame: Frame, names: list[str], values: Floats) -> None:
    blank = np.array(np.isnan(values[:1000]).all(axis=0))  # which clears most options at once
    blank[blank] = np.isnan(values[:, blank]).all(axis=0)
    if blank.all():
        raise LowlossError(f"{frame.source} is empty: every outcome in it is blank.")
    if blank.any():
        frame.notes.append(f"No outcome is given for {listed(np.array(names)[blank].tolist())}.")
