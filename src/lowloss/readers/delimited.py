"""Text with a separator between cells: CSV, TSV and their relatives.

Polars parses a regular file. The standard library's parser finds the header, and goes through a
file that is not regular: it gives each row's line, and allows a space before a quote.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from lowloss.base.arrays import Ints
from lowloss.base.errors import LowlossError
from lowloss.base.text import counted
from lowloss.readers.frame import Frame, assemble, quoted, tidy
from lowloss.readers.header import HEAD_ROWS, Row, find_header
from lowloss.readers.kinds import kind
from lowloss.readers.limits import MAX_BYTES, check_shape
from lowloss.readers.parsing import AsWritten, Schema, occurrences, schema_of

# In order of preference: a comma is the likeliest of them to stand inside a cell.
SEPARATORS = "\t;|,"
SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\s]*', re.IGNORECASE)
W3C_FIELDS = "#Fields:"
# What a spreadsheet shows in a cell that has no value, such as #N/A or #DIV/0!.
SHEET_ERROR = r"^#(N/A|[A-Z0-9/]+[!?]|#+)$"
# A line added after the last, which no UTF-8 text can hold. An open quote would swallow it.
END = "\ud800"

# Rows parsed at a time. With more, Python's garbage collector takes as long as the parsing.
BLOCK = 500
# Fewer rows are taken if they would hold more cells than this, which bounds the memory.
BLOCK_CELLS = 1_000_000


def read_delimited(source: str, text: bytes, height: int, as_written: AsWritten) -> Frame:
    """The table in UTF-8 `text`, which has `height` lines, each ending in a line feed."""
    stream = io.TextIOWrapper(io.BytesIO(text), encoding="utf-8")
    top = list(islice(stream, HEAD_ROWS))
    declared = SEPARATOR_LINE.fullmatch(top[0])
    top = top[1:] if declared else top
    separator = declared[1] if declared else _separator(top)
    if fields := next((line for line in top if line.startswith(W3C_FIELDS)), None):
        separator = "\t" if any("\t" in line for line in top) else " "
        top = _under_fields(source, text, top, fields, separator)
    check_shape(source, 1, 1 + max((line.count(separator) for line in top), default=0))

    # The parser's limit is one setting for the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    rows = _rows(source, chain(top, stream), separator, 2 if declared else 1)
    head = _head(rows)
    filled = [row for row in head if _filled(row[1])]
    place, notes = find_header(source, filled, "line")
    header_line, header = filled[place]
    check_shape(source, height - header_line, len(header))

    below = [row for row in head if row[0] > header_line]
    data, lines = _body(source, iter(below), header)
    marks = {}
    if (more := next(rows, None)) is not None:
        skipped = (below or [more])[0][0] - 1
        best = schema_of(header, data, as_written, point=separator == ",")
        for schema in [best, Schema.of_text(len(header))][: 1 + (pl.Float64 in best.types)]:
            if (whole := _regular(text, separator, skipped, height, schema)) is not None:
                data, lines = whole, np.arange(skipped, height) + 1
                marks = dict.fromkeys(schema.showing, schema.mark)
                break
        else:
            data, lines = _body(source, chain(below, [more], rows), header)
    data = pl.DataFrame([tidy(cells) for cells in data])
    kept = _data_rows(data, header, notes)
    if not kept.all():
        data, lines = data.filter(kept), lines[kept.to_numpy()]
    frame = assemble(source, header, list(data), lines, header_line=header_line, is_tidy=True)
    frame.point, frame.marks = separator == ",", marks
    frame.notes += notes
    return frame


def _separator(lines: list[str]) -> str:
    """The separator that splits the most lines into one same number of cells."""
    lines = [line for line in lines if not line.startswith("#")] or lines

    def agreement(separator: str) -> int:
        unquoted = (re.sub(r'"[^"]*"', "", line) for line in lines)
        counts = Counter(line.count(separator) for line in unquoted if separator in line)
        return max(counts.values(), default=0)

    best = max(SEPARATORS, key=agreement)
    return best if agreement(best) else ","


def _under_fields(source: str, text: bytes, top: list[str], fields: str, mark: str) -> list[str]:
    """The `top` lines of a log in the W3C's extended format, with its `fields` as the header."""
    names, place = fields.removeprefix(W3C_FIELDS).split(), top.index(fields)
    for later in re.finditer(b"\n" + W3C_FIELDS.encode() + b"(.*)", text):
        if later[1].decode().split() != names:
            line = text.count(b"\n", 0, later.end()) + 1
            raise LowlossError(f"{source}, line {line}: the fields change. Split the file there.")
    above = ["\n" if line.startswith("#") else line for line in top[:place]]
    below = ["#\n" if line.startswith("#") else line for line in top[place + 1 :]]
    return [*above, mark.join(names) + "\n", *below]


def _rows(source: str, lines: Iterable[str], separator: str, first: int) -> Iterator[Row]:
    """Each row with the number of the line on which it starts."""
    reader = csv.reader(chain(lines, [END]), delimiter=separator, skipinitialspace=True)
    line = first
    for cells in reader:
        if cells and cells[-1].endswith(END):
            if cells == [END]:
                return
            raise LowlossError(
                f'{source}, line {line}: a cell does not end. Look for a quote (") that is never '
                "closed."
            )
        yield line, cells
        line = first + reader.line_num


def _head(rows: Iterator[Row]) -> list[Row]:
    """The first rows, as far as it takes to hold `HEAD_ROWS` that are not empty."""
    head, filled = [], 0
    for row in rows:
        head.append(row)
        filled += _filled(row[1])
        if filled == HEAD_ROWS:
            break
    return head


def _regular(
    text: bytes, separator: str, skipped: int, height: int, schema: Schema
) -> pl.DataFrame | None:
    """The rows, if they fit the `schema` and each is one line with all its cells."""
    if not separator.isascii() or (b'"' in text and occurrences(text, b' "')):
        return None
    try:
        data = pl.read_csv(
            text,
            has_header=False,
            separator=separator,
            skip_lines=skipped,
            schema={str(i): each for i, each in enumerate(schema.types)},
            decimal_comma=schema.mark == ",",
        )
    except pl.exceptions.PolarsError:
        return None
    start = sum(map(len, islice(io.BytesIO(text), skipped)))

    def outside_text(sign: str) -> int:
        inner = (
            c.str.count_matches(sign, literal=True).sum() for c in data if c.dtype == pl.String
        )
        return occurrences(text, sign.encode(), start) - int(sum(inner))

    # Beside decimal commas Polars takes a point for one too, though it groups thousands.
    if len(data) != height - skipped or (schema.mark == "," and outside_text(".")):
        return None
    if data[:, -1].has_nulls():
        # It also pads a short row in silence, so count the separators.
        rows = len(data) - text.count(b"\n\n", start - 1)
        if outside_text(separator) != rows * (data.width - 1):
            return None
    return data


def _body(source: str, rows: Iterator[Row], header: list[str]) -> tuple[pl.DataFrame, Ints]:
    """The rows at the header's width, and their line numbers."""
    width, names = len(header), [str(i) for i in range(len(header))]
    blocks = [pl.DataFrame(schema=dict.fromkeys(names, pl.String))]
    lines = [np.empty(0, np.int64)]
    while batch := list(islice(rows, min(BLOCK, BLOCK_CELLS // width))):
        fitted = [
            cells if len(cells) == width else _fitted(source, line, cells, header)
            for line, cells in batch
        ]
        columns = zip(names, zip(*fitted, strict=True), strict=True)
        blocks.append(pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns]))
        lines.append(np.array([line for line, _ in batch]))
    return pl.concat(blocks, rechunk=True), np.concatenate(lines)


def _data_rows(data: pl.DataFrame, header: list[str], notes: list[str]) -> pl.Series:
    """Which rows are data: not empty, not comments, and not the header of a further export."""
    empty = data.select(pl.all_horizontal(pl.all().is_null())).to_series()
    leading = data.to_series()
    marked = again = pl.repeat(False, len(data), eager=True)
    if leading.dtype == pl.String and (hashed := leading.str.starts_with("#")).any():
        marked = (hashed & ~leading.str.contains(SHEET_ERROR)).fill_null(False)
    if marked.any() and ((marked | empty).all() or kind(leading.filter(~marked)) == "text"):
        # In a column of names, "#1" is a name.
        marked = marked & leading.str.contains(r"^#(\s|$)")
    # Options may be named 0 and 1, and then a row of losses can equal the header.
    if any(map(str.isalpha, "".join(header))) and set(data.dtypes) == {pl.String}:
        names = (pl.nth(i).eq_missing(name.strip() or None) for i, name in enumerate(header))
        again = data.select(pl.all_horizontal(names)).to_series()
    kept = ~(empty | marked | again)
    inner = empty.head(len(kept) - (kept.reverse().arg_max() or 0))
    for rows, what in ((inner, "empty row"), (marked, "comment line"), (again, "repeated header")):
        if count := int(rows.sum()):
            notes.append(f"Skipped {counted(count, what)}.")
    return kept


def _filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _fitted(source: str, line: int, cells: list[str], header: list[str]) -> list[str]:
    """The row at the header's width. Only what a trailing separator adds may differ."""
    width = len(header)
    if not _filled(cells):
        return [""] * width
    if _filled(cells[width:]):
        extra = next(cell for cell in cells[width:] if cell.strip())
        advice = f"{quoted(extra)} has no column. Put quotes round a cell that holds the separator."
    elif _filled(header[len(cells) :]):
        advice = (
            f"It starts with {quoted(cells[0])} and stops before column "
            f"{quoted(header[len(cells)])}. Complete it, if only with empty cells, or remove it."
        )
    else:
        return (cells + [""] * width)[:width]
    if cells[0].startswith("#") and not re.match(SHEET_ERROR, cells[0]):
        return ["#"] + [""] * (width - 1)
    raise LowlossError(
        f"{source}, line {line}: the row has {counted(len(cells), 'cell')} and the header has "
        f"{width}. {advice}"
    )
