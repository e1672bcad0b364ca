"""Any source as a `Frame`. A file's format is told from its content, so a pipe works too."""

import gzip
import io
import os
import re
import sys
import zlib
from pathlib import Path
from typing import Any
from unicodedata import normalize

import polars as pl

from lowloss.base.databases import refuse_database
from lowloss.base.errors import LowlossError
from lowloss.base.forked import before_using_polars
from lowloss.readers.delimited import read_delimited
from lowloss.readers.formats import FORMATS, read_log
from lowloss.readers.frame import Frame, flag, quoted
from lowloss.readers.json_text import objects, read_json
from lowloss.readers.limits import check_bytes, check_shape
from lowloss.readers.memory import from_memory, from_polars
from lowloss.readers.otlp import read_spans
from lowloss.readers.parsing import AsWritten, occurrences
from lowloss.readers.workbook import read_workbook

GZIP, PARQUET, ZIP, OLD_EXCEL = b"\x1f\x8b", b"PAR1\x15", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
JSON_LINE = re.compile(rb'^[ \t[]*\{\s*["}]|\A\s*\[\s*\]\s*\Z', re.MULTILINE)
SNIFF_BYTES = 1000
CHUNK_BYTES = 1 << 24


def read_frame(
    source: Any,
    *,
    encoding: str = "utf-8",
    sheet: str | None = None,
    takes_sheet: bool = True,
    format: str | None = None,
    pattern: str | None = None,
    as_written: AsWritten = lambda name: True,
) -> Frame:
    """The named columns of a path, "-" for standard input, an open file, a frame or an array.

    A text file's cells are text, but numbers may be floats in a column not needed `as_written`.
    """
    before_using_polars()
    if format is not None and (format not in FORMATS or pattern is not None):
        raise LowlossError(
            f"{flag('format')} takes one of {', '.join(FORMATS)}, and no {flag('pattern')}. Leave "
            "it out for CSV, JSON, Parquet and xlsx."
        )
    is_log = format is not None or pattern is not None
    if (frame := from_memory(source)) is not None:
        if is_log:
            raise LowlossError(f"{flag('format')} and {flag('pattern')} are for files of text.")
        return frame

    name, data = _load(source)
    if isinstance(source, io.TextIOBase):
        encoding = "utf-8"
    if data.startswith(GZIP):
        data = _unzip(name, data)
    if data.startswith(ZIP) and not is_log:
        return read_workbook(name, data, sheet, takes_sheet)
    if data.startswith(OLD_EXCEL):
        raise LowlossError(f"{name} is an xls or a locked workbook. Save it as xlsx or CSV.")
    if sheet is not None:
        raise LowlossError(f"{name} is not a workbook, so leave out {flag('sheet')}.")
    if data.startswith(PARQUET) and not is_log:
        return _parquet(name, data)
    data = _text(name, data, encoding)
    lines = occurrences(data, b"\n")
    check_shape(name, lines - 1, 1)
    if format == "otlp":
        return read_spans(name, (export for _, export in objects(name, data.decode())))
    if is_log:
        return read_log(name, data, format, pattern)
    read = read_json if JSON_LINE.search(data, 0, SNIFF_BYTES) else read_delimited
    return read(name, data, lines, as_written)


def _load(source: Any) -> tuple[str, bytes]:
    """The source's name in messages, and its bytes."""
    if isinstance(source, str) and source == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise LowlossError("nothing is piped to standard input. Pipe a table, or name a file.")
        return "standard input", _drain("standard input", getattr(sys.stdin, "buffer", sys.stdin))
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "read"):
        raise LowlossError(
            f"cannot read a table of type {type(source).__name__}. Pass a path, an open file, "
            "a pandas or Polars frame, or a NumPy array."
        )
    is_path = isinstance(source, str | os.PathLike)
    name = os.fsdecode(source) if is_path else str(getattr(source, "name", "the file"))
    shown = name if name.isprintable() and name else quoted(name)
    try:
        if not is_path:
            return shown, _drain(shown, source)
        path = Path(os.path.expanduser(name))
        refuse_database(path)
        check_bytes(shown, path.stat().st_size)
        with path.open("rb") as file:
            return shown, file.read() if path.is_file() else _drain(shown, file)
    except LowlossError:
        raise
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise LowlossError(f"cannot read {shown}: {reason}.") from None


def _drain(name: str, stream: Any) -> bytes:
    data = io.BytesIO()
    while chunk := stream.read(CHUNK_BYTES):
        data.write(chunk.encode() if isinstance(chunk, str) else chunk)
        check_bytes(name, data.tell())
    return data.getvalue()


def _unzip(name: str, data: bytes) -> bytes:
    try:
        # A small file can unpack to any size, so measure it before keeping any of it.
        size, lines, stream = 0, 0, gzip.GzipFile(fileobj=io.BytesIO(data))
        is_text = not stream.peek(len(PARQUET)).startswith((PARQUET, ZIP))
        while chunk := stream.read(CHUNK_BYTES):
            check_bytes(name, size := size + len(chunk))
            if is_text:
                lines += occurrences(chunk, b"\n")
                check_shape(f"{name}, in its first {size:,} bytes,", lines - 1, 1)
        stream.seek(0)
        return stream.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise LowlossError(f"{name} is a damaged gzip file ({error}). Copy it again.") from None


def _text(name: str, data: bytes, encoding: str) -> bytes:
    """The text in UTF-8, with no byte-order mark and with a line feed after every line."""
    advice = (
        f"If it is a table, name its encoding, such as {flag('encoding', 'cp1252')} or "
        f"{flag('encoding', 'utf-16')}."
    )
    try:
        if encoding != "utf-8" or not data.isascii():
            # One name can be typed with its accents joined or apart; NFC makes the two the same.
            data = normalize("NFC", data.decode(encoding).removeprefix("\ufeff")).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LowlossError(f"{name}, line {line}: this is not {encoding} text. {advice}") from None
    except (LookupError, TypeError, ValueError):
        raise LowlossError(f"{encoding!r} is not a text encoding. {advice}") from None
    # Binary data, and UTF-16 read as anything else, show a NUL at once. A later one is in a cell.
    if b"\0" in data[:SNIFF_BYTES].partition(b"\n")[0]:
        raise LowlossError(
            f"{name}, line 1: it holds a NUL, so this may not be {encoding} text. {advice} If "
            "the NUL is in a column's name, remove it."
        )
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    return data if data.endswith(b"\n") else data + b"\n"


def _parquet(name: str, data: bytes) -> Frame:
    try:
        scan = pl.scan_parquet(io.BytesIO(data))
        check_shape(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return from_polars(scan.collect(), name, first_row=1)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = str(error).splitlines()[0]
        raise LowlossError(f"{name} is a damaged Parquet file ({reason}). Copy it again.") from None
