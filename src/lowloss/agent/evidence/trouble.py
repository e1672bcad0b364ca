"""Whether an option is in trouble, by the requests that its belief has not yet been told of.

Trouble takes a share q of an option's requests, all or some, and they hang or they fail. Each
request has a likelihood ratio of 1 - q + q / p against an option that is well. For a hang, p is the
chance that it would still be open at its age: it is a censored observation. For a failure that is
held back, p is the share of the option's other requests that failed. A request that the trouble
spared has 1 - q.

Page's CUSUM adds up the logs of these along each option's cohorts, in the order in which they were
sent. That gives the log-odds of the likeliest start of each kind of trouble.

Reports may also begin to get lost for all options alike, which explains one option's open requests
as well as a partial hang does. The other options' requests decide between the two.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.agent.evidence.cohorts import (
    ANSWERED,
    BIN,
    FAILED,
    FIRST,
    HELD,
    LAST,
    OPEN,
    OPTION,
    SENT,
    SIZE,
    UNREPORTED,
    Cohorts,
)
from lowloss.agent.evidence.delays import (
    Delays,
    chance_to_fail,
    dispersion,
    outlast,
    share_later,
    surprise,
)
from lowloss.base.arrays import Floats, Ints
from lowloss.compiled.jit import inlined, kernel, state
from lowloss.models.outages import YOUNGEST, lasting

# The share of requests that partial trouble takes.
_SOME = 0.3
# The chance that each kind begins at any one request. It is below the model's hazard of an outage,
# since requests that are merely slow would otherwise often move traffic for nothing.
_HAZARD = 1e-5
# A loss of reports for all is this likely, beside a partial hang of one. At even odds, traffic
# would stay longer on an option that really hangs.
_SHARED = 0.01
# Smaller odds of trouble than these count as none.
_NEGLIGIBLE = 0.01

_START, _SPARED = math.log(_HAZARD), math.log(1 - _SOME)
# The columns of `found`. First, the log-odds of each kind of trouble.
_ALL_HANG, _SOME_HANG, _ALL_FAIL, _SOME_FAIL = range(4)
_KINDS = 4
# Then the greatest of those so far, the decision and the time at which the trouble began, the
# requests since then that are open or failed, and the latest decision. Last,
# the requests that have not failed, since the latest that has, and all failures that are held.
_PEAK, _BEGAN, _BEGAN_AT, _UNANSWERED, _FAILED, _LATEST, _UNFAILED, _HELD = range(4, 12)


class Trouble(NamedTuple):
    """As of the option's latest request."""

    chance: float
    shown: bool  # whether it was ever likelier than not
    share: float  # of the option's requests that it takes, if it is there
    hangs: bool  # whether they hang, rather than fail
    requests: int  # that hang or have failed
    began: float  # when the first of those was sent
    span: float  # the decisions from that one to the latest
    idle: float  # the decisions since the latest


@state()
class Filter(NamedTuple):
    """Scratch space."""

    cohorts: Cohorts
    found: Floats  # by option
    troubled: Ints
    awaited: Floats  # by option: its open requests that are not yet overdue


def new_filter(cohorts: Cohorts) -> Filter:
    d = len(cohorts.latest)
    return Filter(cohorts, np.zeros((d, _HELD + 1)), np.zeros(d, np.int64), np.zeros(d))


def trouble_of(found: Floats, number: int) -> Trouble:
    """A row of `Filter.found`, before decision `number`."""
    *logs, peak, began, began_at, unanswered, failed, latest, _, _ = found.tolist()
    most = max(logs)
    odds = [math.exp(log - most) for log in logs]
    total = sum(odds)
    hangs = odds[_ALL_HANG] + odds[_SOME_HANG] > total / 2
    return Trouble(
        total / (total + math.exp(-most)),
        peak > 0,
        1 - (1 - _SOME) * (odds[_SOME_HANG] + odds[_SOME_FAIL]) / total,
        hangs,
        int(unanswered if hangs else failed),
        began_at,
        latest - began + 1,
        number - latest - 1,
    )


@kernel
def weigh(self: Filter, now: float) -> int:
    """Fill `found` and `awaited`, and return how many are `troubled`. No cohort changes."""
    rows, size, found = self.cohorts.rows, self.cohorts.counts[SIZE], self.found
    delays, seen = self.cohorts.delays, 0
    for option in range(len(found)):
        self.awaited[option] = 0
    for k in range(size):
        found[int(rows[k, OPTION]), _LATEST], found[int(rows[k, OPTION]), _HELD] = -1, 0
    for k in range(size):
        found[int(rows[k, OPTION]), _HELD] += rows[k, HELD]
    for k in range(size):
        option, row = int(rows[k, OPTION]), rows[k]
        own, overdue = found[option], 0.0
        if own[_LATEST] < 0:
            self.troubled[seen], seen = option, seen + 1
            for kind in range(_KINDS):
                own[kind] = _START
        if row[OPEN]:
            place, chance = outlast(delays.table, option, int(row[BIN]), now - row[SENT], 0.0)
            overdue = surprise(delays.summary, row[UNREPORTED] * chance)
            self.awaited[option] += row[OPEN] * share_later(delays, option, place)
        if overdue or row[HELD] or _likeliest(own) > _START:
            _step(own, row, overdue, delays, option)
        own[_LATEST] = row[LAST]
    count = 0
    for option in self.troubled[:seen]:
        if found[option, _SOME_HANG] > math.log(_NEGLIGIBLE):
            # The odds are against no trouble and a shared loss together.
            shared = math.log(_SHARED) + _lost_elsewhere(self, option, now)
            found[option, _SOME_HANG] = -np.logaddexp(-found[option, _SOME_HANG], shared)
        if _likeliest(found[option]) > math.log(_NEGLIGIBLE):
            self.troubled[count], count = option, count + 1
    return count


@inlined
def _step(own: Floats, row: Floats, overdue: float, delays: Delays, option: int) -> None:
    """Take one cohort into an option's log-odds. Each of its open requests is so `overdue`."""
    before, reported = _likeliest(own), row[ANSWERED] + row[FAILED]
    if before <= _START:
        own[_PEAK], own[_BEGAN], own[_BEGAN_AT] = _START, row[FIRST], row[SENT]
        own[_UNANSWERED], own[_FAILED], own[_UNFAILED] = 0, 0, 0
    ended = 0.0
    if row[ANSWERED] and before > 0:
        # Trouble may have ended before an answer, by the same law as an outage.
        gap = max(row[FIRST] - own[_LATEST], 1.0)
        ended = max(before + math.log(1 - lasting(own[_LATEST] - own[_BEGAN], gap, YOUNGEST)), 0.0)
    for kind in range(_KINDS):
        own[kind] = max(own[kind] - ended, _START)

    weight = 1 / dispersion(delays.options, option)
    own[_ALL_HANG] += -math.inf if reported else weight * row[OPEN] * overdue
    own[_SOME_HANG] += weight * _some_hang(row, overdue)

    # An open request has had time to fail only if a later one has failed.
    own[_UNFAILED] += row[OPEN]
    spared, odd = row[ANSWERED], 0.0
    if row[HELD]:
        odd = -math.log(chance_to_fail(delays, option, own[_HELD]))
        spared, own[_UNFAILED] = spared + own[_UNFAILED], 0
    own[_ALL_FAIL] = (_START if spared else own[_ALL_FAIL]) + row[HELD] * odd * (not row[ANSWERED])
    own[_SOME_FAIL] += spared * _SPARED + row[HELD] * _partly(odd)

    own[_PEAK] = max(own[_PEAK], _likeliest(own))
    own[_UNANSWERED] += row[OPEN]
    own[_FAILED] += row[HELD]


@kernel
def _lost_elsewhere(self: Filter, option: int, now: float) -> float:
    """The log-likelihood ratio that the others too have lost reports since its trouble began.

    An option that was little used would soon take its lost reports for usual. So its open requests
    are judged by the reports that did come. One that hangs altogether tells nothing.
    """
    delays, found, nats = self.cohorts.delays, self.found, 0.0
    for k in range(self.cohorts.counts[SIZE]):
        row = self.cohorts.rows[k]
        other = int(row[OPTION])
        if other != option and row[LAST] > found[option, _BEGAN] and found[other, _ALL_HANG] < 0:
            overdue = surprise(delays.summary, _still_to_come(delays, row, now))
            nats += _some_hang(row, overdue) / dispersion(delays.options, other)
    return nats


@inlined
def _some_hang(row: Floats, overdue: float) -> float:
    """A cohort's log-likelihood ratio of a partial hang."""
    return float(row[OPEN] * _partly(overdue) + (row[ANSWERED] + row[FAILED]) * _SPARED)


@inlined
def _partly(nats: float) -> float:
    """The log-likelihood ratio of partial trouble, from that of total trouble."""
    return math.log(1 - _SOME + _SOME * math.exp(nats)) if nats else 0.0


@inlined
def _likeliest(own: Floats) -> float:
    return float(max(own[_ALL_HANG], own[_SOME_HANG], own[_ALL_FAIL], own[_SOME_FAIL]))


@inlined
def _still_to_come(delays: Delays, row: Floats, now: float) -> float:
    """The share of an option's reports that take longer than this cohort has."""
    place, _ = outlast(delays.table, int(row[OPTION]), int(row[BIN]), now - row[SENT], 0.0)
    return share_later(delays, int(row[OPTION]), place)
