"""The column of a long log that names each row's option."""

import re

import numpy as np
import polars as pl

from lowloss.base.arrays import Mask
from lowloss.base.checks import listed, position, positions
from lowloss.base.text import counted
from lowloss.readers.cells import first, labels
from lowloss.readers.frame import Frame, flag, quoted, sql_name, words
from lowloss.readers.long_logs import likeliest_option
from lowloss.readers.rounds import Rounds
from lowloss.readers.tries import ADDRESS, BETWEEN_TRIES

# If an option has several rows in more than this share of the moments, the rows are requests.
_CROWDED_SHARE = 0.1


def keep_options(frame: Frame, name: str, kept: list[str]) -> None:
    """Cut a long log down to the rows of these options."""
    if frame.columns[name].null_count() < len(frame):
        frame.drop(frame.columns[name].is_null(), "with no option")
    cells = labels(frame, name)
    index = positions(cells.unique(maintain_order=True))
    for option in kept:
        position(option, index, f"{frame.source}, {flag('only')}")
    frame.drop(~cells.is_in(kept), "of other options")


def check_one_each(frame: Frame, name: str) -> None:
    """Refuse rows that name no option, or several, or hold a whole object."""
    cells, column = frame.columns[name], sql_name(name)
    if cells.dtype != pl.String:
        return
    distinct = cells.drop_nulls().unique(maintain_order=True)
    if len(distinct) and distinct.str.starts_with('{"').all():
        advice = flag("option_column", likeliest_option(frame, [name]) or f"{name}.KEY")
        raise frame.error(0, name, f"it holds objects. Name one of their keys, as in {advice}.")
    known = set(distinct)
    for cell in distinct.filter(distinct.str.contains(BETWEEN_TRIES)):
        if re.match(ADDRESS, cell) or known >= set(re.split(", | : ", cell)):
            problem = "lists several options, as a retry does. Log a row for each try."
            raise frame.error(first(cells == cell), name, f"{quoted(cell)} {problem}")
    if "-" in known or cells.has_nulls():
        odd = cells.fill_null("-") == "-"
        # A comparison drops the empty cells too.
        dropping = frame.narrowed(f"{column} <> '-'" if "-" in known else f"{column} is not null")
        problem = "the cell is empty" if cells[first(odd)] is None else "'-' is no option"
        failed = frame.failures_among(odd)
        hidden = f" That hides {counted(failed, 'failure')}, and flatters the options."
        raise frame.error(
            first(odd),
            name,
            f"{problem}. Drop {counted(int(odd.sum()), 'such row')} with {dropping}."
            + (hidden if failed else ""),
        )


def check_blame(frame: Frame, name: str, failed: pl.Series) -> None:
    """Look for failures that are logged under a group's name, as LiteLLM's are under an alias."""
    if "option" in frame.roles or failed.all():
        return
    cells = labels(frame, name)
    for other, groups in frame.columns.items():
        if other == name or groups.dtype != pl.String or "group" not in words(other):
            continue
        members = (groups != cells).fill_null(False)
        aliased = cells.is_in(groups.filter(members).unique().to_list())
        # A member may have its group's name, so that name's successes do not clear it.
        if (aliased & failed).any() and not (
            (members & failed).any() and (aliased & ~failed).any()
        ):
            row, rows = first(aliased & failed), counted(int((aliased & failed).sum()), "row")
            raise frame.error(
                row,
                name,
                f"{quoted(cells[row])} is a group in {quoted(other)}, so the log does not say "
                f"which option failed in {rows}. If a column names the option in every row, pass "
                f"it as {flag('option_column')}. If these requests reached no option, "
                f"{frame.removal(name, cells[row])}.",
            )
    if dead := set(cells.filter(failed).unique()) - set(cells.filter(~failed).unique()):
        frame.caution(
            f"Every row of {listed(sorted(dead))} failed. If that is the name of a group of "
            "options, they lack their own failures."
        )


def options_at_once(rounds: Rounds, firsts: Mask) -> int:
    """How many options a moment of the log usually shows. Requests that share one count apart.

    `firsts` marks the first row of each pair of a round and an option.
    """
    options = np.bincount(rounds.of_row[firsts])
    crowded = np.bincount(rounds.of_row) > options
    return 1 if crowded.mean() > _CROWDED_SHARE else int(np.median(options))


def option_order(cells: pl.Series, rounds: Rounds) -> list[str]:
    """Options as a wide table would list them: by first row, or by name if rows are shuffled."""
    names: list[str] = cells.unique(maintain_order=True).to_list()
    if rounds.in_order or names == sorted(names) or len(cells.rle()) == len(names):
        return names
    if rounds.newest_first:
        return cells.reverse().unique(maintain_order=True).to_list()
    return sorted(names)
