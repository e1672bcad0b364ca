"""Events as the rows of a table."""

import json
import zlib
from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from lowloss.base.description import to_data
from lowloss.store.events import Answered, Begun, Decided, Event

COLUMNS = "sequence, kind, number, time, facts, law, checksum"
WRITTEN = f"{COLUMNS}, key, sticky"  # these two repeat facts, for their indexes
Row: TypeAlias = tuple[Any, ...]

_TRAFFIC = Begun, Answered
_quickly = msgspec.json.Encoder(enc_hook=to_data).encode
_strictly = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode
_types: dict[str, type[Event]] = {}


def row_of(sequence: int, event: Event) -> Row:
    """The values of `WRITTEN`."""
    # Some fields have columns of their own, or are not stored. A default value is not written.
    facts, law = replace(event, number=0, time=0, sequence=0), None
    if isinstance(facts, Decided):
        law, facts.law, facts.among = facts.law, None, ()
    values = sequence, event.kind, event.number, event.time, _text(facts), law
    return *values, checksum(*values), event.key, event.sticky


def event_of(row: Row, facts: dict[str, Any]) -> Event:
    """The event of a row, given its `facts` as today's format has them."""
    sequence, kind, number, time, _, law = row[:6]
    if (name := str(facts.get("change", kind))) not in _types:
        _types.update({_name(each): each for each in _kinds_of(Event)})
    event = msgspec.convert(facts, _types[name])
    event.sequence, event.number, event.time = sequence, number, time
    if isinstance(event, Decided):
        event.law = law
    return event


def checksum(
    sequence: int, kind: str, number: int, time: int, facts: str, law: bytes | None
) -> int:
    return zlib.crc32(f"{sequence} {kind} {number} {time} {facts}".encode() + (law or b""))


def _text(event: Event) -> str:
    """JSON in ASCII, which a database of any encoding keeps as it is."""
    # msgspec is several times as fast. But it escapes no letter, refuses a lone surrogate, and
    # writes NaN as null, so it gets only traffic, whose numbers have been checked.
    if isinstance(event, _TRAFFIC):
        try:
            return _quickly(event).decode("ascii")
        except UnicodeError:
            pass
    return _strictly(msgspec.to_builtins(event, enc_hook=to_data, builtin_types=(bytes,)))


def _name(kind: type[Event]) -> str:
    return str(kind.__struct_config__.tag or getattr(kind, "kind", ""))


def _kinds_of(base: type[Event]) -> Iterator[type[Event]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _kinds_of(kind)
