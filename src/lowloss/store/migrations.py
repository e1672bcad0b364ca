"""From each earlier format to today's. Nothing else knows how they differ.

Events are translated as they are read, since a store may be read without being upgraded. An
upgrade changes the tables, and rewrites the checkpoint.

To change the format, raise `FORMAT`, add the step here, and add real files of the new format to
tests/agent/fixtures, as format_3.py there does. Those that are there must never be made again. The
names and arguments of every stored class are part of the format, private priors included, and so
are the fields of the agent's `Ledger`.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, TypeAlias

from lowloss.base.records import to_json
from lowloss.store.database import Database
from lowloss.store.events import REAL, VIRTUAL, Decided, Event, Observed
from lowloss.store.rows import WRITTEN, row_of

FORMAT = 3

STORE, EVENTS = "{schema}lowloss_store", "{schema}lowloss_events"
SNAPSHOTS, CHECKPOINTS = "{schema}lowloss_snapshots", "{schema}lowloss_checkpoints"
IS_CHANGE = "kind IN ('changed', 'refitted')"

Data: TypeAlias = dict[str, Any]


def upgrade(database: Database, present: int) -> None:
    """Take the steps from format `present`, inside a transaction. A new store takes them all."""
    for format in range(present, FORMAT):
        _STEPS[format](database)
    database.execute(f"DELETE FROM {SNAPSHOTS}")
    database.finish_tables()
    database.execute(f"UPDATE {STORE} SET format = ?", (FORMAT,))


def _to_1(database: Database) -> None:
    for statement in (
        f"CREATE TABLE {STORE} (format INTEGER NOT NULL)",
        f"INSERT INTO {STORE} VALUES (1)",
        f"CREATE TABLE {EVENTS} (sequence {{key}} NOT NULL PRIMARY KEY, kind TEXT NOT NULL,"
        " number BIGINT NOT NULL, time BIGINT NOT NULL, facts TEXT NOT NULL, law {bytes},"
        " checksum BIGINT NOT NULL)",
        f"CREATE INDEX lowloss_events_by_number ON {EVENTS} (number)",
        f"CREATE TABLE {SNAPSHOTS} (fingerprint TEXT NOT NULL PRIMARY KEY,"
        " sequence BIGINT NOT NULL, data {bytes} NOT NULL)",
    ):
        database.execute(statement)


def _to_2(database: Database) -> None:
    for statement in (
        f"ALTER TABLE {EVENTS} ADD COLUMN key TEXT",
        f"CREATE INDEX lowloss_events_by_key ON {EVENTS} (key) WHERE key IS NOT NULL",
        f"CREATE INDEX lowloss_changes ON {EVENTS} (sequence) WHERE {IS_CHANGE}",
        f"CREATE TABLE {CHECKPOINTS} (sequence BIGINT NOT NULL, data {{bytes}} NOT NULL)",
    ):
        database.execute(statement)


def _to_3(database: Database) -> None:
    """Format 2 kept open decisions in its checkpoint. Format 3 looks them up in the record."""
    database.execute(f"ALTER TABLE {EVENTS} ADD COLUMN sticky TEXT")
    database.execute(
        f"CREATE INDEX lowloss_events_by_sticky ON {EVENTS} (sticky, sequence)"
        " WHERE sticky IS NOT NULL"
    )
    for (data,) in database.execute(f"SELECT data FROM {CHECKPOINTS}"):
        try:
            old = json.loads(zlib.decompress(data))
        except (ValueError, zlib.error):
            continue  # The agent warns of it, and is rebuilt from the record.
        _restore_pruned(database, old)
        new = zlib.compress(to_json(_checkpoint_3(old)).encode(), 1)
        database.execute(f"UPDATE {CHECKPOINTS} SET data = ?", (new,))


_STEPS = (_to_1, _to_2, _to_3)


def _restore_pruned(database: Database, old: Data) -> None:
    """Write the events of open and held decisions again, into the gap that pruning left."""
    contexts, events, needed = dict(old["decisions"]["contexts"]), list[Event](), {}
    for number, round, time, chosen, outcomes, context in _held(old):
        contexts[number] = context
        needed[number] = "", number, round, time, True, chosen, outcomes
    needed |= {row[1]: row for row in old["decisions"]["open"]}
    for id, number, round, time, dated, chosen, outcomes in needed.values():
        query = f"SELECT kind, facts FROM {EVENTS} WHERE number = ? AND NOT {IS_CHANGE}"
        kept = database.execute(query, (number,))
        if all(kind != Decided.kind for kind, _ in kept):
            made = Decided(number=number, time=time, id=id, round=round, chosen=tuple(chosen))
            made.dated, made.context = VIRTUAL if dated else None, contexts.get(number)
            events.append(made)
        told = {o for _, facts in kept for o, _ in json.loads(facts).get("outcomes", ())}
        if lost := tuple((option, x) for option, x in outcomes if option not in told):
            events.append(Observed(number=number, time=time, round=round, outcomes=lost))
    if events:
        query = f"SELECT sequence FROM {EVENTS} ORDER BY sequence LIMIT ?"
        (changes,) = database.execute(f"SELECT count(*) FROM {EVENTS} WHERE {IS_CHANGE}")[0]
        taken = {row[0] for row in database.execute(query, (len(events) + changes + 1,))}
        free = (sequence for sequence in count() if sequence not in taken)
        database.insert("lowloss_events", WRITTEN, list(map(row_of, free, events)))


def _checkpoint_3(old: Data) -> Data:
    decisions, controls = old["decisions"], old["controls"]
    presuming = old["watch"]["presuming"] if old["watch"] else {"presumed": [], "counts": [0]}
    chosen, (origin, time, dated, before, _) = dict(decisions["chosen"]), old["clock"]
    pin, pin_ends = controls["pin"]
    dated = dated and (REAL if dated == REAL else VIRTUAL)
    plain = "horizon probabilities round_length expire_after expired_outcome features"
    return {
        **{name: old[name] for name in ("name", "position", "actions", "policy", "belief")},
        "tries": old["tries"],
        "context": old["context"].get("model"),
        "ledger": {
            "settings": {
                **{name: old[name] for name in plain.split()},
                "units": {
                    "low": old["range"][0],
                    "high": old["range"][1],
                    "rewards": old["rewards"],
                },
                "limits": dict(old["limits"]),
                "costs": dict(old["costs"]),
            },
            "clock": {
                "length": old["round_length"],
                "origin": origin,
                "time": time,
                "dated": dated,
                "leap": None if before is None else {"start": before, "dated": dated},
            },
            "controls": {
                "pin": {"options": pin, "since": time, "until": pin_ends} if pin else None,
                "drains": {
                    option: {"options": [option], "since": time, "until": until}
                    for option, until in controls["drains"]
                },
            },
            "quotas": {"buckets": dict(controls["buckets"])},
            "totals": {
                **{
                    name: decisions[name] for name in ("number", "recorded", "overflowed", "recent")
                },
                **decisions["closings"],
                "tallies": {
                    o: [o, observations, total, waiting, chosen[o], recent]
                    for o, observations, total, waiting, recent in decisions["tallies"]
                },
            },
            "open": _numbers(row[1] for row in decisions["open"]),
            "marks": {
                "held": _numbers(row[0] for row in _held(old)),
                "presumed": _numbers(presuming["presumed"]),
                "unpresumed": presuming["counts"][0],
                "timed": old["watch"] is not None,
            },
            "retired": old["retired"],
            "features": {"declared": old["features"], "kinds": old["context"]["kinds"]},
        },
    }


def _held(old: Data) -> list[list[Any]]:
    """The reports that a checkpoint of format 2 had yet to learn."""
    if (watch := old["watch"]) is None:
        return []
    overtaking = [row for _, rows in watch["overtaking"]["held"] for row in rows]
    return [*watch["presuming"]["held"], *watch["overtaking"]["aside"], *overtaking]


def _numbers(numbers: Iterable[int]) -> Data:
    pages, distinct = defaultdict[int, int](int), sorted(set(numbers))
    for number in distinct:
        pages[number // 1024] |= 1 << number % 1024
    return {"pages": dict(pages), "count": len(distinct)}


def facts_now(kind: str, number: int, facts: Data, agent: Callable[[], str]) -> Data:
    """The facts of an event of any format, as today's would have them. `agent` gives its name."""
    if kind in ("decided", "recorded") and "id" not in facts:  # format 1
        dated = {"dated": VIRTUAL} if "dated" in facts else {}
        return facts | dated | {"id": f"{agent()}-{number}"}
    if kind == "created" and "stream" not in facts:
        return facts | {"stream": facts["key"], "key": None}
    if kind == "refitted" and "change" not in facts and "previous" in facts:
        previous = facts["previous"]
        for old, new in (("waiting", "held"), ("presumed", "presumed")):
            previous[new] = [*_numbers(row[0] for row in previous.get(old, ()))["pages"].items()]
    if kind == "changed" and "change" not in facts:
        return _typed_change(facts)
    return facts


def _typed_change(facts: Data) -> Data:
    """Until format 3, a change was known by which facts it had."""
    if "retired" in facts or "actions" in facts:
        return facts | {"change": "actionsset", "keeps_pin": "pin" in facts}
    for fact, name in (("pin", "pinned"), ("drain", "drained"), ("release", "released")):
        if fact in facts:
            return facts | {"change": name, "options": facts[fact]}
    if "clock" in facts:
        return facts | {"change": "clockset", "to": facts["clock"]}
    if "pruned" in facts:
        event, decision = facts["pruned"]
        return {"change": "pruned", "first_event": event, "first_decision": decision}
    return facts | {"change": "configured", "whole": True}
