"""JSON: an object on each line, an array of objects, or an API's answer that holds such an array.

Polars parses regular JSON Lines. The standard library's parser reads the other shapes: it gives the
line of an error, shows a repeated key, and takes the NaN that Python writes.
"""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TypeAlias

import msgspec
import numpy as np
import polars as pl

from lowloss.base.errors import LowlossError
from lowloss.base.text import counted
from lowloss.readers import prometheus
from lowloss.readers.formats import NAME_THE_FORMAT
from lowloss.readers.frame import Frame, assemble, quoted, words
from lowloss.readers.limits import check_shape
from lowloss.readers.parsing import AsWritten, Schema, occurrences, schema_of

# An object, and the line or the place in an array at which it stands.
Record: TypeAlias = tuple[int, dict[str, Any]]

# Objects parsed at a time. It bounds the memory held in Python objects.
BLOCK = 500
# So much of a file is read to learn its keys.
HEAD_BYTES = 50_000
_SPACE, _ARRAY = re.compile(r"\s*"), re.compile(r"\s*\[")
# How APIs say how many entries and pages there are, and that another page follows.
_TOTALS = {"total", "count", "total_count", "total_items", "total_results", "total_elements"}
_PAGE_COUNTS = {"total_pages", "page_count", "pages", "last_page"}
_NEXT = re.compile(r"has_more|has_next(_page)?|(odata_)?next(_page)?(_token|_cursor|_link|_url)?")


def read_json(source: str, text: bytes, height: int, as_written: AsWritten) -> Frame:
    """The objects in UTF-8 `text`, which has `height` lines. A key left out is a blank cell."""
    head = None
    with suppress(LowlossError):
        if len(text) > HEAD_BYTES:
            head = _any_shape(source, text[: text.rfind(b"\n", 0, HEAD_BYTES) + 1].decode())
    if head is not None and head.unit == "line" and head.lines[-1] == len(head):
        with suppress(UnicodeError, RecursionError, msgspec.DecodeError, pl.exceptions.PolarsError):
            schema = schema_of(head.columns, head.columns.values(), as_written, point=True)
            if (data := _regular(source, text, height, head, schema)) is not None:
                frame = assemble(source, data.columns, list(data), np.arange(len(data)) + 1)
                frame.marks = {name: "." for name in schema.showing if data[name].dtype.is_float()}
                return frame
    return _any_shape(source, text.decode())


def _regular(
    source: str, text: bytes, height: int, head: Frame, schema: Schema
) -> pl.DataFrame | None:
    """The objects, if each line has one, and Polars has kept all their values."""
    with suppress(pl.exceptions.PolarsError):
        check_shape(source, height, len(schema.types))
        data = pl.read_ndjson(text, schema=dict(zip(head.columns, schema.types, strict=True)))
        if _is_whole(data, text, height):
            return data
    # Polars' own search for keys takes quadratic time, and loses their order.
    decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
    keys = dict.fromkeys(chain.from_iterable(map(decode, filter(bytes.strip, io.BytesIO(text)))))
    check_shape(source, height, len(keys))
    data = pl.read_ndjson(text, schema=dict.fromkeys(keys, pl.String))
    return data if _is_whole(data, text, height) else None


def _is_whole(data: pl.DataFrame, text: bytes, height: int) -> bool:
    """Polars passes over empty lines and keys that are new or repeated, so count both."""
    texts, end = [cells for cells in data if cells.dtype == pl.String], text[-HEAD_BYTES:]
    # It also turns half of a surrogate pair into a NUL, and drops escapes in nested text.
    if b"\\" in text and any(cells.str.contains(r"\x00|^[{\[].*\\").any() for cells in texts):
        return False
    if lost := occurrences(text, b'":') - sum(cells.count() for cells in data):
        lost -= occurrences(text, b'":null') + occurrences(text, b'": null')
        lost -= sum(int(cells.str.count_matches('":|^:').sum()) for cells in texts)
        lost += sum(int(cells.str.count_matches('": ?null').sum()) for cells in texts)
    return not lost and len(data) == height + 1 - (len(end) - len(end.rstrip(b"\n")))


def _any_shape(source: str, text: str) -> Frame:
    records = objects(source, text)
    start = list(islice(records, 2))
    if not start:
        raise LowlossError(f"{source} is empty: its array has no entries.")
    rest, top = chain(start, records), start[0][1]
    if "resourceSpans" in top:
        raise LowlossError(f"{source} holds OpenTelemetry's spans. {NAME_THE_FORMAT}")
    if prometheus.is_answer(top):
        return prometheus.read_answers(source, (record for _, record in rest))
    key = _only_array(top)
    if key is not None and (len(start) == 1 or _paging(top).keys() - _TOTALS):
        return _pages(source, [page for _, page in rest], key)
    return _frame(source, rest, "entry" if _ARRAY.match(text) else "line")


def _pages(source: str, pages: list[dict[str, Any]], key: str) -> Frame:
    """The entries under `key` in one or more replies of an API, which may say that it has more."""
    for number, page in enumerate(pages, start=1):
        if page.get(key) != [] and _only_array(page) != key:
            raise LowlossError(f"{source}: reply {number} has no entries under {quoted(key)}.")
    entries = [entry for page in pages for entry in page[key]]
    frame = _frame(source, enumerate(entries, start=1), "entry")
    frame.notes.append(f"Read the entries under {quoted(key)}.")
    said = _paging(pages[-1])
    counts = {name: int(text) for name, text in said.items() if str(text).isdecimal()}
    total = max((counts[name] for name in _TOTALS & counts.keys()), default=0)
    most = max((counts[name] for name in _PAGE_COUNTS & counts.keys()), default=0)
    has_next = any(said[name] for name in said if _NEXT.fullmatch(name))
    if total > len(entries) or most > len(pages) or has_next:
        of = f" of {total:,}" if total > len(entries) else ""
        frame.caution(
            f"This is only part of a paged reply: {len(entries):,}{of} entries, on "
            f"{counted(len(pages), 'page')}. Save every page, one after another in one file."
        )
    return frame


def _paging(reply: dict[str, Any]) -> dict[str, Any]:
    """What a reply, or an object in it such as "meta", says about its pages."""
    owners = [reply, *(value for value in reply.values() if isinstance(value, dict))]
    said = {"_".join(words(name)): value for owner in owners for name, value in owner.items()}
    return {n: v for n, v in said.items() if n in _TOTALS | _PAGE_COUNTS or _NEXT.fullmatch(n)}


def objects(source: str, text: str) -> Iterator[Record]:
    """The objects one at a time, so that a large array is never held whole."""
    is_array = _ARRAY.match(text) is not None
    # Numbers stay as they were written, so that a column of mixed types loses nothing.
    decode = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_object
    ).raw_decode

    def skip(position: int) -> int:
        return _SPACE.match(text, position).end()  # type: ignore[union-attr]

    def refusal(position: int, problem: str) -> LowlossError:
        position = min(position, len(text.rstrip()))
        line, column = text.count("\n", 0, position) + 1, position - text.rfind("\n", 0, position)
        return LowlossError(
            f"{source}, line {line}: {problem} at character {column}. The file must hold whole "
            "JSON objects, one after another or in one array."
        )

    at = skip(skip(0) + 1) if is_array else skip(0)
    closing, place, counted_to = "]" if is_array else "", 0 if is_array else 1, 0
    while text[at : at + 1] != closing:
        try:
            record, end = decode(text, at)
        except json.JSONDecodeError as error:
            raise refusal(error.pos, error.msg.removesuffix(" at")) from None
        except (ValueError, RecursionError) as error:
            raise refusal(at, f"{error} in the object") from None
        if not isinstance(record, dict):
            raise refusal(at, "there is no object")
        place += 1 if is_array else text.count("\n", counted_to, at)
        yield place, record
        counted_to, at = at, skip(end)
        if is_array and text.startswith(",", at):
            at = skip(at + 1)
    if is_array and (extra := skip(at + 1)) < len(text):
        raise refusal(extra, "more follows the array")


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    record = dict(pairs)
    if len(record) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {quoted(key)} is repeated")
    return record


def _only_array(record: dict[str, Any]) -> str | None:
    """The key of the object's one array of objects, if it has exactly one."""
    keys = [
        key
        for key, value in record.items()
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
    ]
    return keys[0] if len(keys) == 1 else None


def _frame(source: str, records: Iterator[Record], unit: str) -> Frame:
    keys: dict[str, object] = {}
    blocks, numbers, height = [], [], 0
    while batch := list(islice(records, BLOCK)):
        for _, record in batch:
            keys.update(record)
        height += len(batch)
        check_shape(source, height, len(keys))
        cells = zip(*(map(record.get, keys) for _, record in batch), strict=True)
        try:
            "".join(keys).encode()
            blocks.append(pl.DataFrame(dict(zip(keys, map(_column, cells), strict=True))))
        except UnicodeEncodeError as error:
            half = error.object[error.start]
            place = next(n for n, record in batch if half in json.dumps(record, ensure_ascii=False))
            raise LowlossError(
                f"{source}, {unit} {place}: {ascii(half)[1:-1]} is half of a character (a lone "
                "surrogate), as when text is cut inside an emoji. Remove it."
            ) from None
        numbers.append(np.array([number for number, _ in batch]))
    data = pl.concat(blocks, how="diagonal", rechunk=True)
    places = np.concatenate(numbers)
    if data.height != len(places):
        raise LowlossError(f"{source}, {unit} {places[0]}: the objects here have no keys.")
    return assemble(source, list(keys), data.get_columns(), places, unit=unit)


def _column(values: tuple[object, ...]) -> pl.Series:
    if not set(map(type, values)) <= {str, type(None)}:
        values = tuple(v if v is None or isinstance(v, str) else json.dumps(v) for v in values)
    return pl.Series(values, dtype=pl.String)
