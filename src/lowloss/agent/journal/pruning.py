"""Deleting the old part of a store's record, perhaps after archiving it."""

import csv
import os
import tempfile
from collections.abc import Container
from pathlib import Path

from lowloss.agent.commands import changes
from lowloss.agent.commands.keys import Stamp
from lowloss.agent.journal.replica import Replica
from lowloss.agent.learners import why_not_describable
from lowloss.agent.ledger.numbers import Numbers
from lowloss.agent.state import AgentState
from lowloss.base.errors import LowlossError
from lowloss.base.forked import before_using_polars
from lowloss.base.output import replacing
from lowloss.store.events import Pruned
from lowloss.store.log import COLUMNS, Log

_WHOLE = (
    "failed",
    "sticky_repeat",
    "round",
    "chosen",
    "pool",
    "available",
    "rare",
    "late",
    "count",
    "pinned",
    "overflow",
)
_FRACTIONS = (
    "seconds",
    "cost",
    "units",
    "retry_after",
    "outcome",
    "loss",
    "probability",
    "size",
    "price",
)


def prune(
    replica: Replica,
    stamp: Stamp,
    before: int | None,
    keep: int | None,
    archive: str | os.PathLike[str] | None,
) -> int:
    """Delete the decisions and rounds from before a time, and return their number.

    The archive is written first, then the checkpoint, and the events go last. So an interruption
    loses nothing, and pruning again finishes the work. The events of open decisions stay until a
    later pruning finds them closed.
    """
    store = replica.store

    def find_cut(state: AgentState) -> tuple[int, int, int]:
        if why := why_not_describable(state.learner):
            raise LowlossError(
                f"this agent cannot be pruned: {why}, so a later release could rebuild it only "
                "from its whole record."
            )
        time = state.clock.confirmed() - (keep or 0) if before is None else before
        sequence, first = store.first_kept()
        end = replica.sequence + 1, state.totals.number
        return first, *min(store.first_between(time, state.clock.time, sequence) or end, end)

    def checkpoint(state: AgentState) -> tuple[int, Numbers]:
        replica.save(checkpoint=True)
        return store.first_kept()[0], state.requests.open | state.ledger.marks.held

    def delete_some(state: AgentState, start: int, end: int, spared: Container[int]) -> int:
        return store.delete_some(start, end, spared, state.clock.confirmed())

    if (event := replica.look(changes.earlier, stamp)) is None:
        if archive is not None and os.path.lexists(archive):
            raise LowlossError(f"the archive {archive} already exists. Name a new file.")
        first, sequence, stop = replica.look(find_cut)
        if stop > first and archive is not None:
            with Log(replica.address) as log:
                _write_parquet(log, stop, Path(archive))
        cut = Pruned(first_event=sequence, first_decision=stop, count=stop - first)
        event = replica.run(changes.make, stamp, lambda _: cut if stop > first else None)
    if replica.look(lambda _: store.first_kept()[0]) > 1:
        start, (end, spared) = 0, replica.look(checkpoint)
        while start < end:
            start = replica.look(delete_some, start, end, spared)
        replica.look(lambda _: store.rewrite_refits(end))
    return event.count if isinstance(event, Pruned) else 0


def _write_parquet(log: Log, stop: int, path: Path) -> None:
    """The columns of `lowloss export`. They pass through a file, so memory stays bounded."""
    import polars as pl

    before_using_polars()
    schema: dict[str, pl.DataType] = dict.fromkeys(COLUMNS, pl.String())
    schema |= dict.fromkeys(_WHOLE, pl.Int64()) | dict.fromkeys(_FRACTIONS, pl.Float64())
    schema["time"] = pl.Datetime("us", "UTC")
    with replacing(path) as draft, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        rows = Path(folder, "rows.csv")
        with rows.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(COLUMNS)
            for entry in log.entries(log.first, stop):
                writer.writerows(log.rows(entry))
        pl.scan_csv(rows, schema=schema, glob=False).sink_parquet(draft, sync_on_close="all")
