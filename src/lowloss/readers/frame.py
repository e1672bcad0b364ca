"""Named columns that remember where each row came from, so that a message can point at a cell."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np
import polars as pl

from lowloss.base.arrays import Ints, Mask
from lowloss.base.checks import listed
from lowloss.base.errors import LowlossError
from lowloss.readers.limits import check_shape
from lowloss.table import Dropped

LONGEST_QUOTE = 60
# A column of objects is opened by at most so many keys of its first.
_MOST_KEYS, _KEY = 30, re.compile(r'"([\w@ -]+)": ?[^\s{[]')
# Names that SQL would take for its own words.
_SQL_WORDS = re.findall(
    r"\w+",
    "all and any array as between case cast date distinct else end exists false from in interval "
    "is like not null or select some struct table then time timestamp true user values when with",
)


def flag(name: str, value: object = None) -> str:
    """A setting as the command line and as Python spell it: `--every 1h (every='1h')`."""
    return f"{typed_flag(name, value)} ({name}={'' if value is None else repr(value)})"


def typed_flag(name: str, value: object = None) -> str:
    """A setting as the command line spells it."""
    option = "--" + name.replace("_", "-")
    if value is None or isinstance(value, bool):
        return f"--no-{option[2:]}" if value is False else option
    if isinstance(value, list):
        return " ".join(f"{option} {shell_word(item)}" for item in value)
    return " ".join([option, *map(shell_word, value if isinstance(value, tuple) else [value])])


def written(value: object) -> str:
    """A value as a person would type it: 800.0 is 800."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def shell_word(value: object) -> str:
    """`value` as one word for a shell."""
    text = written(value)
    if not text.isprintable():
        return repr(text)
    # SQL is full of single quotes, which shlex would make hard to read.
    return f'"{text}"' if "'" in text and not re.search(r'["$`!\\]', text) else shlex.quote(text)


def sql_name(name: str) -> str:
    """A column's name in a SQL condition."""
    simple = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in _SQL_WORDS
    return name if simple else '"{}"'.format(name.replace('"', '""'))


def sql_text(text: object) -> str:
    """Text in a SQL condition."""
    return "'{}'".format(str(text).replace("'", "''"))


def quoted(value: object) -> str:
    """A cell or a name for a message: on one line, and short."""
    text = written(value)
    return repr(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "…")


def plain(name: str) -> str:
    """A column's name with case, punctuation and a unit set aside: 'Time (UTC)' gives 'time'."""
    words = re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", name).casefold())
    return "_".join(words) or name


def metric_in(name: str) -> str:
    """A column's name without Prometheus' labels. up{job="a"} and {__name__="up"} give 'up'."""
    labelled = re.search(r'[{,]\s*__name__="([^"]*)"', name)
    return labelled[1] if labelled else name.partition("{")[0]


def words(name: str) -> list[str]:
    """The words of a name, in lower case: 'isSuccess' and 'is_success' give 'is' and 'success'."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


@dataclass
class Frame:
    """Columns of equal length. Text is stripped of spaces, and an empty cell is null.

    Row i stood at `unit` `lines[i]` of `source`. `index` names the columns that the source itself
    set apart: a pandas index, or a column with no name. `point` says that the source's format
    makes 1.234 a fraction. `notes` collects, for people, whatever a reader decided.
    """

    source: str
    columns: dict[str, pl.Series]
    lines: Ints
    unit: str = "line"
    index: set[str] = field(default_factory=set)
    point: bool = True
    marks: dict[str, str] = field(default_factory=dict)
    """The decimal marks that columns showed, before they were parsed as floats."""
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    """Those of the notes that put the result itself in doubt."""
    dropped: list[Dropped] = field(default_factory=list)
    failed: int = 0
    """How many outcomes met the condition for a failure."""
    roles: dict[str, str] = field(default_factory=dict)
    """The columns that the format sets apart, such as the time, the option and the outcome."""
    failure: str | None = None
    """The format's own condition for a failure."""
    failures: Callable[["Frame"], pl.Series] | None = None
    """Which rows of a frame failed, once the condition is known."""
    requests: bool = False
    """Whether each row is known to be one try of a request."""
    followed: Mask | None = None
    """Whether another try of the same request came after each row."""
    of_tries: set[str] = field(default_factory=set)
    """The columns that describe each try. The others repeat what is known of the request."""
    spare: dict[str, pl.Series] = field(default_factory=dict)
    """Columns that were set aside. A condition or a feature may still name them."""
    filterable: bool = False
    """Whether the caller takes `where`, so that a message may advise it."""
    where: str | None = None
    ignored: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.lines)

    def line(self, row: int) -> str:
        """'line 14'."""
        return f"{self.unit} {self.lines[row]}"

    def error(self, row: int, name: str, problem: str) -> LowlossError:
        """An error about one cell."""
        return LowlossError(f"{self.source}, {self.line(row)}, column {quoted(name)}: {problem}")

    def caution(self, note: str) -> None:
        """Add a note that summaries and reports must show too."""
        self.notes.append(note)
        self.cautions.append(note)

    @property
    def retried(self) -> pl.Series:
        """`followed`, for any frame."""
        return pl.Series(np.zeros(len(self), np.bool_) if self.followed is None else self.followed)

    def drop(self, rows: pl.Series, why: str) -> None:
        """Drop the rows at which a mask is true, and record how many, why, and how many failed."""
        if not rows.any():
            return
        if rows.all():
            raise LowlossError(f"{self.source}: nothing is left but rows {why}.")
        self.dropped.append(Dropped(int(rows.sum()), why, self.failures_among(rows)))
        self.notes.append(str(self.dropped[-1]))
        self.keep(~rows)

    def failures_among(self, rows: pl.Series) -> int:
        """How many of these rows failed, or 0 if the condition cannot read them."""
        if self.failures is not None:
            part = replace(self, notes=[])
            part.keep(rows)
            with suppress(LowlossError):
                return int(self.failures(part).sum())
        return 0

    def keep(self, rows: pl.Series) -> None:
        """Keep the rows at which a mask is true."""
        self._take(lambda cells: cells.filter(rows), rows.to_numpy())

    def repeat(self, tries: Ints) -> Ints:
        """Give each request a row for each of its `tries`. Returns the tries' numbers, from 0."""
        check_shape(self.source, int(tries.sum()), len(self.columns))
        rows = np.repeat(np.arange(len(self)), tries)
        self._take(lambda cells: cells.gather(rows), rows)
        self.followed = np.diff(rows, append=-1) == 0
        return np.arange(len(rows)) - np.searchsorted(rows, rows)

    def _take(self, part: Callable[[pl.Series], pl.Series], rows: Mask | Ints) -> None:
        self.columns = {name: part(cells) for name, cells in self.columns.items()}
        self.spare = {name: part(cells) for name, cells in self.spare.items()}
        self.lines = self.lines[rows]
        self.followed = None if self.followed is None else self.followed[rows]

    def narrowed(self, condition: str) -> str:
        """The `where` that keeps only those of today's rows in which `condition` holds too."""
        return flag("where", f"({self.where}) and {condition}" if self.where else condition)

    def ignoring(self, name: str) -> str:
        """The `ignore` that leaves out this column too."""
        return flag("ignore", [*self.ignored, name])

    def removal(self, name: str, cell: object = None) -> str:
        """How to be rid of the rows in which a column holds `cell`, for the end of a message."""
        if not self.filterable:
            return "remove the row"
        column = sql_name(name)
        condition = f"{column} is not null"
        if cell is not None:
            condition = f"{column} <> {sql_text(cell)}"
            if self.columns[name].has_nulls():
                condition = f"{column} is distinct from {sql_text(cell)}"
        return f"drop such rows with {self.narrowed(condition)}"

    def matching(self, spellings: Iterable[str]) -> list[str]:
        """The columns that go by one of these `plain` names, in the order of the spellings."""
        names = [(plain(name), name) for name in self.columns]
        return [name for spelling in spellings for key, name in names if key == spelling]

    def find(self, spellings: Sequence[str]) -> str | None:
        """The column with the first of these `plain` names that occurs, if any does."""
        found = self.matching(spellings)
        if len(found) > 1 and plain(found[0]) == plain(found[1]):
            raise LowlossError(
                f"{self.source}: both {quoted(found[0])} and {quoted(found[1])} could be the "
                f"{spellings[0]} column. Rename one."
            )
        return found[0] if found else None

    def require(self, spellings: Sequence[str]) -> str:
        """As `find`, for a column that must be there."""
        name = self.find(spellings)
        if name is None:
            raise LowlossError(
                f"{self.source} needs a column named {spellings[0]!r}. "
                f"Its columns are {listed(self.columns)}."
            )
        return name

    def named(self, name: object, setting: str) -> str:
        """The column that the user named in `setting`, whatever its case.

        A name such as request.host reaches into a column of objects, and makes a spare column.
        """
        wanted, known = str(name).strip(), [*self.columns, *self.spare]
        if wanted in self.columns or wanted in self.spare:
            return wanted
        alike = [column for column in known if column.casefold() == wanted.casefold()]
        if len(alike) == 1:
            return alike[0]
        if (cells := self._nested(wanted)) is not None:
            self.spare[wanted] = cells
            return wanted
        close = get_close_matches(wanted, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It has {listed(known)}."
        raise LowlossError(
            f"{self.source} has no column {quoted(wanted)}, which {flag(setting)} names. {hint}"
        )

    def column(self, name: object, setting: str) -> pl.Series:
        """The cells of the column that the user named in `setting`."""
        found = self.named(name, setting)
        return self.columns[found] if found in self.columns else self.spare[found]

    def opened(self, names: Iterable[str]) -> list[str]:
        """`names`, with a column for each key in place of a column of objects."""
        found: list[str] = []
        for name in names:
            cells = self.columns[name].drop_nulls().head(1)
            top = (cells.struct.json_encode() if cells.dtype == pl.Struct else cells).first()
            keys = _KEY.findall(top) if isinstance(top, str) and top.startswith('{"') else []
            paths = [f"{name}.{key}" for key in keys[:_MOST_KEYS]]
            inner = {path: part for path in paths if (part := self._nested(path)) is not None}
            self.columns |= inner
            found += inner or [name]
        return found

    def _nested(self, path: str) -> pl.Series | None:
        outer, _, inner = path.partition(".")
        cells = self.columns.get(outer, self.spare.get(outer))
        if cells is None or not re.fullmatch(r"[\w@ -]+(\.[\w@ -]+)*", inner):
            return None
        if cells.dtype == pl.Struct:
            cells = cells.struct.json_encode()
        if cells.dtype != pl.String:
            return None
        found = cells.str.json_path_match("$" + "".join(f"['{key}']" for key in inner.split(".")))
        return tidy(found) if found.null_count() < len(found) else None


def assemble(
    source: str,
    header: Sequence[str],
    data: Sequence[pl.Series],
    lines: Ints,
    *,
    unit: str = "line",
    header_line: int | None = None,
    is_tidy: bool = False,
) -> Frame:
    """A frame of these columns. One with neither a name nor a value is a stray separator's."""
    if len(lines) == 0:
        raise LowlossError(f"{source} is empty: it has no rows of data.")
    frame = Frame(source, {}, lines, unit)
    places: dict[str, int] = {}
    for place, (title, cells) in enumerate(zip(header, data, strict=True), start=1):
        name, cells = title.strip(), cells if is_tidy else tidy(cells)
        if not name:
            if cells.null_count() == len(cells):
                continue
            name = f"column {place}"
            frame.index.add(name)
        if name in places:
            where = source if header_line is None else f"{source}, {unit} {header_line}"
            raise LowlossError(
                f"{where}: the name {quoted(name)} is repeated, in columns {places[name]} and "
                f"{place}. Rename or remove one."
            )
        places[name], frame.columns[name] = place, cells
    if not frame.columns:
        raise LowlossError(f"{source} is empty: it has no columns.")
    return frame


def tidy(cells: pl.Series) -> pl.Series:
    """Cells with no spaces round them, and null for whatever is empty."""
    if cells.dtype in (pl.Categorical, pl.Enum, pl.Null, pl.Time):
        cells = cells.cast(pl.String)
    if cells.dtype.is_float():
        return cells.fill_nan(None) if cells.is_nan().any() else cells
    if cells.dtype == pl.String:
        # Stripping copies all the text, so first look whether any cell may have a space at an end.
        ends = (cells.cast(pl.Binary).bin.get(end, null_on_oob=True) for end in (0, -1))
        if not all(codes.is_between(ord("!"), ord("~")).all() for codes in ends):
            cells = cells.str.strip_chars()
        return cells.replace("", None) if (cells == "").any() else cells
    return cells
