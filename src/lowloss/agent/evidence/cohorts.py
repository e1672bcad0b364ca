"""The requests that the belief has not yet been told of, counted by option and by when they left.

A *cohort* holds requests that went to one option at about one time. Neighbours whose ages lie in
one bin are joined, so the table stays small however many requests are open.
"""

from typing import NamedTuple

import numpy as np

from lowloss.agent.evidence.delays import (
    ENDS,
    Delays,
    count_report,
    count_request,
    is_usual,
    new_delays,
    outlast,
    surprise,
)
from lowloss.base.arrays import Floats, Ints
from lowloss.compiled.jit import inlined, kernel, state

# Limits on memory and time: cohorts are joined once there are this many, and the oldest are dropped
# beyond so many more for each option, or so many in all.
_ROOM, _ROOM_PER_OPTION, _MOST_ROOM = 64, 16, 2048

# The columns of `rows`: the first and last decision, and when the open requests were sent. The bin
# that those have reached, and the chance of that with no report. Then how many are open, were
# answered or failed, and how many of the failures are still held back from the belief.
OPTION, FIRST, LAST, SENT, BIN, UNREPORTED, OPEN, ANSWERED, FAILED, HELD = range(10)
# Last, the surprise of the silence that they sat through, or -1 until a report has ended it.
_SILENCE = 10
# The cells of `counts`: the rows in use, the size at which to join some, and the open requests.
SIZE, _TIDY_AT, _IN_FLIGHT = range(3)


@state()
class Cohorts(NamedTuple):
    rows: Floats  # in the order of FIRST
    counts: Ints
    delays: Delays
    # Scratch, by option: the latest cohort that is kept, and the latest that has a report.
    latest: Ints
    heard: Ints


def new_cohorts(d: int) -> Cohorts:
    rows = np.zeros((2 * min(_ROOM + _ROOM_PER_OPTION * d, _MOST_ROOM), _SILENCE + 1))
    return Cohorts(rows, np.array([0, _ROOM, 0]), new_delays(d), *np.zeros((2, d), np.int64))


def carry_over(old: Cohorts, new: Cohorts, places: Ints) -> None:
    """Copy what is known of the options that remain. `places` has their new numbers, or -1."""
    rows = old.rows[: old.counts[SIZE]].copy()
    rows[:, OPTION] = places[rows[:, OPTION].astype(np.int64)]
    rows = rows[rows[:, OPTION] >= 0][-len(new.rows) :]
    new.rows[: len(rows)], new.counts[:] = rows, (len(rows), _ROOM, rows[:, OPEN].sum())
    here, there = [*places[places >= 0], -1], [*np.flatnonzero(places >= 0), -1]
    to, of = new.delays, old.delays
    to.table[here], to.options[here] = of.table[there], of.options[there]
    to.logs[:], to.summary[:] = of.logs, of.summary


@kernel
def sent(self: Cohorts, option: int, number: int, now: float) -> None:
    _age(self, now)
    if self.counts[SIZE] >= self.counts[_TIDY_AT]:
        _tidy(self)
    row = self.rows[self.counts[SIZE]]
    row[OPTION], row[FIRST], row[LAST], row[SENT] = option, number, number, now
    row[BIN], row[UNREPORTED], row[_SILENCE] = 0, 1, -1
    row[OPEN], row[ANSWERED], row[FAILED], row[HELD] = 1, 0, 0, 0
    count_request(self.delays, option)
    self.counts[SIZE] += 1
    self.counts[_IN_FLIGHT] += 1


@kernel
def reported(
    self: Cohorts, option: int, number: int, then: float, now: float, failed: bool, held: bool
) -> None:
    _age(self, now)
    k, counted, lag, silence = _find(self, option, number, OPEN), 0, 0.0, 0.0
    if k >= 0:
        row = self.rows[k]
        if row[_SILENCE] < 0 and is_usual(self.delays, failed):
            _end_silence(self, option)
        counted, silence = int(row[BIN]), row[_SILENCE]
        lag = max(self.rows[self.counts[SIZE] - 1, FIRST] - number, 0.0)
        row[FAILED if failed else ANSWERED] += 1
        row[HELD] += failed and held
        _close(self, k)
    count_report(self.delays, option, counted, now - then, lag, silence, failed)


@kernel
def withdrawn(self: Cohorts, option: int, number: int, column: int) -> None:
    """Take out a request that was OPEN and is cancelled, or was HELD and is now learned."""
    k = _find(self, option, number, column)
    if k >= 0 and column == OPEN:
        _close(self, k)
    elif k >= 0:
        self.rows[k, column] -= 1


@inlined
def _close(self: Cohorts, k: int) -> None:
    self.rows[k, OPEN] -= 1
    self.counts[_IN_FLIGHT] -= 1
    if not self.counts[_IN_FLIGHT]:
        self.counts[SIZE], self.counts[_TIDY_AT] = 0, _ROOM


@kernel
def _find(self: Cohorts, option: int, number: int, column: int) -> int:
    """The cohort that counts this request in `column`, or -1."""
    for k in range(self.counts[SIZE] - 1, -1, -1):
        if self.rows[k, OPTION] == option and self.rows[k, FIRST] <= number:
            return k if number <= self.rows[k, LAST] and self.rows[k, column] > 0 else -1
    return -1


@kernel
def _age(self: Cohorts, now: float) -> None:
    """Each cohort is judged by the life table as it stands, and then becomes part of it."""
    rows, table = self.rows, self.delays.table
    for k in range(self.counts[SIZE]):
        age, first = now - rows[k, SENT], int(rows[k, BIN])
        if age >= ENDS[first]:
            rows[k, BIN], chance = outlast(table, int(rows[k, OPTION]), first, age, rows[k, OPEN])
            rows[k, UNREPORTED] *= chance


@kernel
def _end_silence(self: Cohorts, option: int) -> None:
    """The first report has come on the option's requests since its last silence."""
    rows, nats = self.rows, 0.0
    for k in range(self.counts[SIZE]):
        if rows[k, OPTION] == option and rows[k, _SILENCE] < 0:
            nats += rows[k, OPEN] * surprise(self.delays.summary, rows[k, UNREPORTED])
    for k in range(self.counts[SIZE]):
        if rows[k, OPTION] == option and rows[k, _SILENCE] < 0:
            rows[k, _SILENCE] = nats


@kernel
def _tidy(self: Cohorts) -> None:
    """Join each option's neighbours that are alike, and keep half the room free.

    The requests since its last reported one stay apart from those before, as a hang begins there.
    """
    rows, latest, heard, size, kept = self.rows, self.latest, self.heard, self.counts[SIZE], 0
    for k in range(size):
        latest[int(rows[k, OPTION])] = heard[int(rows[k, OPTION])] = -1
    for k in range(size):
        if _is_heard(rows[k]):
            heard[int(rows[k, OPTION])] = k
    for k in range(size):
        option, closed = int(rows[k, OPTION]), not rows[k, OPEN] + rows[k, HELD]
        into = rows[latest[option]]
        if latest[option] < 0 and closed:
            continue  # It matters only as the end of earlier trouble.
        alike = into[BIN] == rows[k, BIN] or (closed and not into[OPEN] + into[HELD])
        if latest[option] >= 0 and alike and not (k > heard[option] and _is_heard(into)):
            _join(into, rows[k])
        else:
            _move(rows, k, kept)
            latest[option], kept = kept, kept + 1
    excess = max(kept - len(rows) // 2, 0)
    for k in range(kept):
        if k < excess:
            self.counts[_IN_FLIGHT] -= int(rows[k, OPEN])
        else:
            _move(rows, k, k - excess)
    self.counts[SIZE], self.counts[_TIDY_AT] = kept - excess, max(_ROOM, 2 * (kept - excess))


@inlined
def _is_heard(row: Floats) -> bool:
    return bool(row[ANSWERED] + row[FAILED] > 0)


@inlined
def _join(into: Floats, row: Floats) -> None:
    share = row[OPEN] / max(into[OPEN] + row[OPEN], 1.0)
    into[LAST], into[_SILENCE] = row[LAST], max(into[_SILENCE], row[_SILENCE])
    for column in (SENT, UNREPORTED):
        into[column] += share * (row[column] - into[column])
    for column in (OPEN, ANSWERED, FAILED, HELD):
        into[column] += row[column]


@inlined
def _move(rows: Floats, source: int, target: int) -> None:
    for column in range(rows.shape[1]):
        rows[target, column] = rows[source, column]
