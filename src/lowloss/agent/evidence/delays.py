"""How long reports take: a life table for each option, and one for all that they borrow from.

Ages are cut into bins. A bin counts the requests that reached it and those that were reported in
it, which gives the hazard of a report at that age. A request counts as it ages, so one that is
never reported needs no rule, and an option that is new and slow soon stops being a surprise.

Requests are not always reported independently. In a nightly batch or a slow spell, many open ones
say no more than one would. The *dispersion* is how many count as one. It is learned from reports
that come in a lump, or after a silence that turned out to be harmless.

A *failure* is an outcome at the worst end of the range. Ages are in milliseconds or in decisions.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, constant
from lowloss.compiled.jit import inlined, kernel, state
from lowloss.models.rates import BORROWED, GUESSED
from lowloss.models.weights import SPELL

# Delays that differ by less than a bin are taken to be the same. The last bin begins at 35 days.
_BINS_PER_DOUBLING, BINS = 2, 64
ENDS = constant([*(2 ** (np.arange(1, BINS) / _BINS_PER_DOUBLING) - 1), np.inf])
# A table remembers this many independent reports. With far fewer, a partial hang is soon the norm.
_MEMORY = 2000.0
# It takes this many independent looks to go by: reports, batches, or lengths of the delay itself.
_ENOUGH = 10.0
# One delay or rate is clearly greater than another if it is this many times as great.
_CLEARLY = 2.0
# A report is hardly expected any more at an age that is clearly longer than this quantile.
_MOST = 0.8

# The kinds of report, and then the rows of `table`: reports of either kind, and requests.
ANSWER, FAILURE = range(2)
CAME, REACHED = range(2)
# The columns of `options`.
REPORTS, _FAILURES, _USUAL_LUMP = range(3)
# The cells of `summary`. WAIT is the age by which nearly all reports have come, and SILENT the
# share of requests with none by then, or _NEVER with none at all. SOONER is the kind of report that
# comes clearly sooner than the other, or -1, and TYPICAL is the delay of that other. _LUMP counts
# the latest reports, as far as they came clearly faster than requests were sent.
WAIT, SILENT, _NEVER, SOONER, TYPICAL, _LUMP = range(6)


@state()
class Delays(NamedTuple):
    """`table` and `options` have an entry for each option, and a last one for all together."""

    table: Floats  # options × (CAME, REACHED) × bins
    options: Floats
    logs: Floats  # by kind of report: the mean of log(1 + delay), and how many that rests on
    summary: Floats


def new_delays(d: int) -> Delays:
    options = np.zeros((d + 1, _USUAL_LUMP + 1))
    summary = np.array([0.0, 0.0, 1.0, -1.0, 0.0, 0.0])
    return Delays(np.zeros((d + 1, 2, BINS)), options, np.zeros((2, 2)), summary)


@inlined
def _reach(table: Floats, option: int, k: int, count: float) -> None:
    table[option, REACHED, k] += count
    table[-1, REACHED, k] += count


@inlined
def outlast(table: Floats, option: int, first: int, age: float, count: float) -> tuple[int, float]:
    """Take `count` requests from bin `first` to that of `age`, or with 0 only look.

    Returns that bin, and the chance that a request gets there with no report.
    """
    k, chance = first, 1.0
    while age >= ENDS[k]:
        if table[-1, CAME, k]:
            came = table[option, CAME, k]
            others = max(table[option, REACHED, k] - 1, came)
            chance *= 1 - (came + BORROWED * _pooled_hazard(table, k)) / (others + BORROWED)
        k += 1
        _reach(table, option, k, count)
    return k, chance


@inlined
def surprise(summary: Floats, chance: float) -> float:
    """Of a request that is still open against this chance, in nats.

    Reports get lost on their way, so no option is blamed for the share that all are missing.
    """
    return -math.log(max(chance, summary[_NEVER])) if chance < 1 else 0.0


@inlined
def dispersion(options: Floats, option: int) -> float:
    """How many of the option's open requests count as one."""
    own, pooled = options[option, _USUAL_LUMP], options[-1, _USUAL_LUMP]
    return _counted_as_one(own + (pooled - own) * BORROWED / (BORROWED + options[option, REPORTS]))


@inlined
def chance_to_fail(self: Delays, option: int, held: float) -> float:
    """Apart from the `held` failures, which are to be judged by it.

    Those come early, so it is a share of all requests. Of the reports so far it would be too high.
    """
    failures, requests = self.options[option, _FAILURES], self.table[option, REACHED, 0]
    return float((max(failures - held, 0.0) + GUESSED) / (max(requests - held, 0.0) + 1))


@kernel
def share_later(self: Delays, option: int, first: int) -> float:
    """The share of the option's reports that come in bin `first` or after it."""
    own = pooled = 0.0
    for k in range(first, BINS):
        own, pooled = own + self.table[option, CAME, k], pooled + self.table[-1, CAME, k]
    pooled /= max(self.options[-1, REPORTS], 1.0)
    return float((own + BORROWED * pooled) / (self.options[option, REPORTS] + BORROWED))


@inlined
def is_usual(self: Delays, failed: bool) -> bool:
    """The rarer kind of report, such as a timeout or a conversion, may keep times of its own."""
    return failed == _mostly_fail(self)


@inlined
def _mostly_fail(self: Delays) -> bool:
    return bool(2 * self.options[-1, _FAILURES] > self.options[-1, REPORTS])


@inlined
def count_request(self: Delays, option: int) -> None:
    _reach(self.table, option, 0, 1.0)
    self.summary[_LUMP] = max(self.summary[_LUMP] - _CLEARLY, 0.0)


@kernel
def count_report(
    self: Delays, option: int, first: int, delay: float, lag: float, silence: float, failed: bool
) -> None:
    """Its request was counted up to bin `first`, and `lag` decisions have been made since."""
    table, options = self.table, self.options
    if is_usual(self, failed):
        _count_lump(options[option], self.summary[_LUMP], silence)
        _count_lump(options[-1], self.summary[_LUMP], 0.0)
        self.summary[_LUMP] += 1
    place, _ = outlast(table, option, first, delay, 1.0)
    for i in (option, -1):
        # It also remembers several lengths of the delay, however many requests those hold.
        kept = 1 - 1 / (_MEMORY * _counted_as_one(options[i, _USUAL_LUMP]) + _ENOUGH * lag)
        for k in range(BINS):
            table[i, CAME, k] *= kept
            table[i, REACHED, k] *= kept
        table[i, CAME, place] += 1
        options[i, REPORTS] = kept * options[i, REPORTS] + 1
        options[i, _FAILURES] = kept * options[i, _FAILURES] + failed
    logs = self.logs[FAILURE if failed else ANSWER]
    logs[1] = min(logs[1] + 1, SPELL)
    logs[0] += (math.log1p(max(delay, 0.0)) - logs[0]) / logs[1]
    _summarise(self)


@inlined
def _count_lump(row: Floats, lump: float, silence: float) -> None:
    """Learn from a report that came after so many at once, or after a silence of so many nats."""
    memory = _ENOUGH * _counted_as_one(row[_USUAL_LUMP])
    # A report accounts for one nat, so one answer at the end of a long hang excuses little.
    silence = min(silence, row[_USUAL_LUMP] + memory)
    row[_USUAL_LUMP] += (max(lump, silence) - row[_USUAL_LUMP]) / memory


@inlined
def _counted_as_one(lump: float) -> float:
    # Were reports independent, a silence would be exponential with mean 1, or 2 as seen by the
    # requests that sit through it.
    return max(lump / 2, 1.0)


@inlined
def _pooled_hazard(table: Floats, k: int) -> float:
    came = table[-1, CAME, k]
    return float(came / (max(table[-1, REACHED, k], came) + GUESSED))


@kernel
def _summarise(self: Delays) -> None:
    table, logs, summary = self.table, self.logs, self.summary
    reports = self.options[-1, REPORTS]
    summary[WAIT] = _CLEARLY * _quantile(table[-1, CAME], _MOST * reports)
    summary[WAIT] *= 1 + (_ENOUGH / reports) ** 2  # The first few reports are the quick ones.
    unreported, oldest = 1.0, 0.0
    for k in range(BINS):
        if table[-1, CAME, k]:
            unreported *= 1 - _pooled_hazard(table, k)
        if k == 0 or ENDS[k - 1] < summary[WAIT]:
            summary[SILENT] = unreported
        oldest = ENDS[k] if table[-1, REACHED, k] else oldest
    # Until requests have got clearly older than that, a silent minority may only be slow.
    if summary[SILENT] < 1 / 2 and oldest < _CLEARLY * summary[WAIT]:
        summary[SILENT] = 0
    summary[_NEVER] = max(unreported, GUESSED / (reports + 1))
    quick = FAILURE if logs[FAILURE, 0] < logs[ANSWER, 0] else ANSWER
    summary[TYPICAL] = math.expm1(logs[1 - quick, 0])
    # Timeouts are slower than answers, but too few to make the latest answers an unfair sample.
    fair = not logs[quick, 1] or (quick == ANSWER and not _mostly_fail(self))
    clear = logs[1 - quick, 0] - logs[quick, 0] > math.log(_CLEARLY)
    summary[SOONER] = quick if clear and not fair else -1


@inlined
def _quantile(came: Floats, rank: float) -> float:
    """The age by which so many reports had come."""
    start = 0.0
    for k in range(BINS - 1):
        if came[k] >= rank:
            return float(start + (ENDS[k] - start) * rank / came[k])
        start, rank = ENDS[k], rank - came[k]
    return start
