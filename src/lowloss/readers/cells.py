"""A frame's cells as numbers or as names."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from lowloss.base.arrays import Floats
from lowloss.base.errors import LowlossError
from lowloss.readers.frame import Frame, flag, quoted

BLANKS = frozenset(
    {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", "nil", "\\n"}
    | {"undefined", "-", "--", "–", "—"}
)
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def _number_pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '’][0-9]{{3}})+"
    digits = rf"(?:(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    return rf"^[-+]?{digits}(?:[eE][-+]?[0-9]+| ?%)?$"


# By decimal mark. The other mark, a space or an apostrophe may group thousands.
NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
ANY_NUMBER = re.compile("|".join(NUMBER.values()))
# A number that was written for show, with a unit or a currency.
FORMATTED = re.compile(
    r"-?[$€£¥] ?-?[0-9][0-9.,' ]*[KMB]?|-?[0-9][0-9.,' ]*[abcdefghiklmnoprstuyµμBGKM/$€£¥]+"
)
UNFORMAT = 'Export unformatted values, all in one unit. In Grafana, switch off "Formatted data".'


def numbers(frame: Frame, names: Sequence[str], *, decimal: str | None = None) -> Floats:
    """These columns as rows × columns finite numbers, NaN where blank.

    True is 1, false is 0 and 50% is 0.5. All columns share one `decimal` mark, "." or ",". By
    default the cells must show which it is.
    """
    if decimal not in (None, ".", ","):
        raise LowlossError(f"{flag('decimal')} must be '.' or ',', not {decimal!r}.")
    mark = decimal or _decimal_mark(frame, names)
    values = np.empty((len(frame), len(names)), order="F")
    spelled: set[str] = set()
    for i, name in enumerate(names):
        values[:, i] = _column(frame, name, mark, spelled).to_numpy()
        if (infinite := np.isinf(values[:, i])).any():
            row = int(infinite.argmax())
            cell = frame.columns[name][row]
            raise frame.error(
                row,
                name,
                f"{quoted(cell)} is infinite. Write the worst outcome that "
                f"counts, leave the cell empty, or {frame.removal(name, cell)}.",
            )
    if spelled:
        frame.notes.append(f"Read {', '.join(map(quoted, sorted(spelled)))} as blank.")
    return values


def labels(frame: Frame, name: str) -> pl.Series:
    """A column as text that names something in every row. 'NA' is a name like any other."""
    cells = frame.columns[name]
    if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
        raise frame.error(0, name, f"it holds {cells.dtype} values. Put one name in each cell.")
    if cells.null_count():
        row = first(cells.is_null())
        raise frame.error(row, name, f"the cell is empty. Fill it in, or {frame.removal(name)}.")
    if cells.dtype.is_float() and (cells == cells.round()).all():
        # A spreadsheet stores the name 7 as 7.0.
        return cells.cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String)


def check_spellings(frame: Frame, *columns: str, advice: str = "") -> None:
    """Refuse names in these columns that are the same once they are `bare`."""
    cells = pl.concat([labels(frame, name) for name in columns])
    distinct = cells.unique(maintain_order=True)
    keys = bare(distinct)
    if keys.is_duplicated().any():
        later = first(~keys.is_first_distinct())
        name, earlier = distinct[later], distinct[first(keys == keys[later])]
        column, row = divmod(first(cells == name), len(frame))
        raise frame.error(
            row,
            columns[column],
            f"{quoted(name)} may be {quoted(earlier)} of "
            f"{frame.line(first(cells == earlier) % len(frame))}. Spell them alike, or rename "
            f"one.{advice}",
        )


def bare(cells: pl.Series) -> pl.Series:
    """Text without what hardly shows: case, width, control codes and a full stop at the end."""
    unseen = r"\x1b\[[0-9;]*m|[\x00-\x1f\u200b\ufeff]"
    return _normal(cells).str.replace_all(unseen, "").str.strip_suffix(".")


def first(mask: pl.Series) -> int:
    """The first row in which `mask` holds."""
    return int(mask.arg_true()[0])


def _normal(cells: pl.Series) -> pl.Series:
    """Text with full-width digits, no-break spaces and the minus sign in their ASCII forms."""
    return cells.str.normalize("NFKC").str.replace("−", "-", literal=True).str.to_lowercase()


def mark_shown(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that is a number under only one of the two."""
    for cell in (cell for cell in cells if "." in cell or "," in cell):
        if len(marks := [mark for mark, number in NUMBER.items() if re.match(number, cell)]) == 1:
            return marks[0]
    return None


def _decimal_mark(frame: Frame, names: Sequence[str]) -> str:
    """The mark that the first of these columns to show one shows."""
    doubtful = None
    for name in names:
        cells = frame.columns[name]
        if name in frame.marks:
            return frame.marks[name]
        if cells.dtype != pl.String:
            continue
        marked = cells.filter(cells.str.contains("[.,]")).unique(maintain_order=True)
        if marked.is_empty():
            continue
        if shown := mark_shown(_normal(marked)):
            return shown
        point = _normal(marked).str.contains(NUMBER["."])
        either = marked.filter(point & marked.str.contains("," if frame.point else "[.,]"))
        if doubtful is None and len(either):
            doubtful = name, either[0]
    if doubtful is None:
        return "."
    name, cell = doubtful
    mark, other = ".," if "." in cell else ",."
    raise frame.error(
        first(frame.columns[name] == cell),
        name,
        f"{quoted(cell)} is ambiguous. If {mark!r} is the decimal mark, pass "
        f"{flag('decimal', mark)}; if it groups thousands, pass {flag('decimal', other)}.",
    )


def _column(frame: Frame, name: str, mark: str, spelled: set[str]) -> pl.Series:
    """One column as floats. The words that it uses for a blank are added to `spelled`."""
    cells = frame.columns[name]
    if cells.dtype == pl.Float32:
        # By way of its digits, so that 0.1 stays 0.1 and is not 0.10000000149.
        return cells.cast(pl.String).cast(pl.Float64)
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64)
    if cells.dtype != pl.String:
        raise frame.error(0, name, f"it holds {cells.dtype} values. Convert them to numbers.")
    if mark == ".":
        direct = cells.cast(pl.Float64, strict=False)
        if direct.null_count() == cells.null_count():
            return direct

    distinct = cells.drop_nulls().unique(maintain_order=True)
    text = _normal(distinct).replace(TRUTHS)
    blank = text.is_in(list(BLANKS))
    wrong = ~(blank | text.str.contains(NUMBER[mark]))
    if wrong.any():
        cell = distinct[first(wrong)]
        if ANY_NUMBER.match(text[first(wrong)]):
            problem = (
                f"is not a number with {mark!r} as the decimal mark, which holds for the whole "
                f"table. Write all cells alike, or check {flag('decimal')}."
            )
        elif FORMATTED.fullmatch(cell):
            # Only the large values may have a unit, so dropping their rows would flatter an option.
            problem = f"is not a number. {UNFORMAT}"
        else:
            problem = (
                "is not a number. Write a number with no unit, true or false, or leave the cell "
                f"empty; or {frame.removal(name, cell)}."
            )
        raise frame.error(first(cells == cell), name, f"{quoted(cell)} {problem}")
    spelled.update(distinct.filter(blank))
    digits = text.str.replace_all(f"[^-+0-9e%{mark}]", "").str.replace(",", ".", literal=True)
    # Moving the point, unlike dividing by 100, gives 12.3% the very float that 0.123 has.
    parsed = digits.str.replace("%", "e-2", literal=True).cast(pl.Float64, strict=False)
    return cells.replace_strict(distinct, parsed, default=None, return_dtype=pl.Float64)
