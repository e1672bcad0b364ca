"""The load above which an option fails: a limit that nobody stated.

Providers limit different things, so load has four measures: the requests in flight, those sent in
about the last second, and those that were not refused in about the last second and the last ten.
Losses are counted by the load at which each request was sent, on a scale of steps. The limit is the
least load at which their mean clearly rises, on the measure that shows it best.

An outage fails requests whatever the load is. So failures are put back in the order in which they
were sent, and a long run in which the option seemed down counts as one. A brief outage may still
meet a high load by chance, and slow failures raise the load themselves. So the first limit must
also show in the *onsets* alone: the failures that begin a run, with no other in flight.

A limit is often found in one flood, which cannot tell the measures apart: 100 requests in two
seconds may be too many for one second, or for ten. Only requests past the limit can show that it is
too low. So each step past it is put on *trial*, and successes on the step below pay for that.
"""

import math
from collections import Counter

import numpy as np
from msgspec import Struct, field

from lowloss.agent.ledger.times import SECOND
from lowloss.agent.load.minutes import Minutes
from lowloss.agent.load.rises import ALONE, EXPECTED, Rise, likeliest_rise
from lowloss.store.events import Sending

# The spans of the rates: one finds token buckets, and the other larger bursts and windows.
_SHORT, _LONG = SECOND, 10 * SECOND
# Steps of 19% waste little of a limit, and each soon has enough outcomes.
_STEPS_A_DOUBLING = 4
# Little is ever sent past a rise, so each further step is taken to multiply it by this.
_STEEPER = 2.0
# A step past a limit may cost √(n / this) failures, after n successes on the step below: 10 after
# 10,000. So a wrong limit is soon left, and a right one costs an ever smaller share of the traffic.
_PATIENCE = 100
# Counts halve in this time, so a limit that was raised is found again.
_HALF_LIFE = 300 * SECOND
# The limit is fitted again when the losses have grown by this share: fewer could change little.
_REFIT = 0.05
# At most so many failures, and so many successes, wait to be counted. That only bounds memory.
_MOST_WAITING, _MOST_CLEAN = 4096, 256
# Each success pays for sorting at most so many waiting failures. That only bounds time.
_MOST_SORTED = 64

# For each step of one measure: the outcomes, the sum of their losses, the failures that ensued from
# an onset, and the losses of requests that were sent when a limit was known.
Counts = dict[int, list[float]]
_EMPTY = (0.0, 0.0, 0.0, 0.0)


class Failure(Struct, array_like=True, gc=False):
    number: int
    sent: int
    heard: int
    load: Sending
    retry: bool


class Capacity(Struct):
    """One option's."""

    time: int
    faded: int
    # The three rates as of `time`, in which a request counts exp(-its age / the span).
    rates: tuple[float, float, float] = (0.0, 0.0, 0.0)
    # The numbers of the last decisions: that chose it; that succeeded; that failed within its
    # limits; and in which it seemed down.
    latest: int = -1
    succeeded: int = -1
    failed: int = -1
    down: int = -1
    waiting: list[Failure] = []  # to be counted
    put_off: int = 0  # for how many more successes those are left alone
    calm_since: int = 0  # when the last failure that is counted was heard
    clean: list[Sending] = []  # the loads of outcomes with no loss, which are counted in bulk
    counts: dict[int, Counts] = field(default_factory=lambda: {0: {}, 1: {}, 2: {}, 3: {}})
    losses: float = 0.0  # in all, those of outages too
    due: float = 1.0  # the next fit is, at these losses
    measure: int = 0  # the limit's, by its place in a `Sending`
    rises: list[Rise] = []  # the highest first
    found: int = 0  # since when there have been any
    usual: float = 0.0  # the mean loss below them all
    minutes: Minutes = field(default_factory=Minutes)

    def send(self, number: int, flying: int, time: int) -> Sending:
        """Count a request, which makes this many in flight, and return its load."""
        self.rates = sent, short, long = self._rates(time)
        self.minutes.send(number, time // SECOND)
        before, self.latest, self.time = self.latest, number, time
        step = _step_of(sent)
        return flying, step, step if short == sent else _step_of(short), _step_of(long), before

    def charge(self, flying: int, time: int) -> float:
        """What the load would add to the expected loss of such a request."""
        charge = float(self.minutes.refuses(time // SECOND))
        reached = _step_of((flying, *self._rates(time))[self.measure])
        if not self.rises or reached < self.rises[-1].load or self._is_on_trial(reached):
            return charge
        for step, size, _ in self.rises:
            if reached >= step:
                charge = max(charge, size * _STEEPER ** (reached - step))
        return min(charge, 1.0)

    def succeed(self, number: int, load: Sending, loss: float, retry: bool, time: int) -> None:
        if number > self.succeeded:
            self.succeeded = number
        if (loss or self.rises) and not retry:
            self._count(load, loss, 0.0, time)
            self.losses += loss
        elif not retry:
            self.clean.append(load)
            if len(self.clean) >= _MOST_CLEAN:
                self.fade(time)
        if self.waiting:
            self.put_off -= 1
            if self.put_off <= 0:
                self._settle(time)

    def fail(self, failure: Failure) -> None:
        (sent, short, long), age = self.rates, min(failure.sent - self.time, 0)
        short, long = short - math.exp(age / _SHORT), long - math.exp(age / _LONG)
        self.rates = sent, max(short, 0.0), max(long, 0.0)
        if len(self.waiting) < _MOST_WAITING:
            self.waiting.append(failure)
        self.minutes.fail(failure.number, failure.sent // SECOND, failure.retry)

    def is_past(self, load: Sending, sent: int) -> bool:
        if self.rises and (_step_of(load[0]), *load[1:])[self.measure] >= self.rises[-1].load:
            return True
        return self.minutes.refuses(sent // SECOND)

    def fade(self, time: int) -> None:
        kept = 0.5 ** (max(time - self.faded, 0) / _HALF_LIFE)
        for measure, loads in zip(self.counts, zip(*self.clean, strict=True), strict=False):
            for load, count in Counter(loads).items():
                self._cell(measure, load)[0] += count
        self.clean = []
        for counts in self.counts.values():
            for step, cell in counts.items():
                counts[step] = [kept * count for count in cell]
        self.losses, self.due, self.faded = kept * self.losses, kept * (self.due - 1) + 1, time
        self.waiting = [failure for failure in self.waiting if time < failure.heard + _HALF_LIFE]
        self.minutes.forget(time // SECOND)

    def fit(self, time: int, expected: bool) -> None:
        """A limit is `expected` if some option shows one."""
        self.fade(time)
        if not self.rises:
            self.found = time
        found = [_rises(counts, expected) for counts in self.counts.values()]
        self.rises = max(found, key=lambda rises: sum(rise.gain for rise in rises))
        self.measure, self.due = found.index(self.rises), (1 + _REFIT) * self.losses + 1
        if self.rises:
            cells, limit = self.counts[self.measure], self.rises[-1].load
            outcomes, losses = np.sum([cells[step][:2] for step in cells if step < limit], axis=0)
            self.usual = float(losses / outcomes)
        self.minutes.fit(time // SECOND)

    def in_words(self) -> str | None:
        if self.minutes.quota:
            return f"refusing requests past about {self.minutes.quota:,} a minute"
        if not self.rises:
            return None
        load = 2 ** (self.rises[-1].load / _STEPS_A_DOUBLING)
        if self.measure == 0:
            return f"failing more above about {math.ceil(load) - 1:,} in flight"
        # A steady rate r makes a load of 1 / (1 - exp(-1 / (r × span))).
        rate = -SECOND / (_SHORT, _SHORT, _LONG)[self.measure - 1] / math.log(1 - 1 / load)
        count, unit = (rate, "second") if rate >= 2 else (60 * rate, "minute")
        return f"failing more above about {count:,.0f} requests a {unit}"

    def _is_on_trial(self, reached: int) -> bool:
        """Whether each step from the limit up to this one can afford another failure."""
        cells, successes = self.counts[self.measure], 0.0
        for step in sorted({reached, *cells}):
            outcomes, losses, _, tried = cells.get(step, _EMPTY)
            excess = max(tried - self.usual * outcomes, 0.0)
            if step >= self.rises[-1].load and excess + 1 > math.sqrt(successes / _PATIENCE):
                return False
            if step == reached:
                break
            successes = max(outcomes - losses, 0.0)
        return True

    def _settle(self, time: int) -> None:
        """Count each run of failures once a later request has succeeded.

        Slow failures are heard in any order, so a run also waits as long again as its last took.
        """
        runs: list[list[Failure]] = []
        for failure in sorted(self.waiting, key=lambda failure: failure.number):
            if not runs or failure.load[-1] != runs[-1][-1].number:
                runs.append([])
            runs[-1].append(failure)
        self.waiting = []
        for run in runs:
            first, last = run[0], run[-1]
            if last.number > self.succeeded or time - last.heard < last.heard - last.sent:
                self.waiting += run
                continue
            # A rate limit makes room again within its span.
            outage = last.sent - first.sent > _SHORT and self._was_down(run)
            for failure in run[:1] if outage else run:
                if not failure.retry:
                    onset = failure is first and first.sent >= self.calm_since
                    self._count(failure.load, 1.0, 1.0 - onset, failure.sent)
            self.calm_since, self.losses = max(self.calm_since, last.heard), self.losses + len(run)
        self.put_off = len(self.waiting) // _MOST_SORTED

    def _was_down(self, run: list[Failure]) -> bool:
        """The model may take an outage for a change of level, so an unlikely run counts too."""
        if self.down > run[0].number:
            return True
        if self.rises:  # The limit may explain it.
            return False
        outcomes, losses, *_ = map(sum, zip(_EMPTY, *self.counts[0].values(), strict=True))
        return len(run) * math.log((outcomes + len(self.clean) + 2) / (losses + 1)) > ALONE

    def _rates(self, time: int) -> tuple[float, float, float]:
        """`rates`, with one more request at `time`."""
        (sent, short, long), age = self.rates, self.time - time if time > self.time else 0
        kept = math.exp(age / _SHORT)
        return kept * sent + 1, kept * short + 1, math.exp(age / _LONG) * long + 1

    def _count(self, load: Sending, loss: float, ensuing: float, time: int) -> None:
        tried = loss if self.rises and time >= self.found else 0.0
        for measure in self.counts:
            cell = self._cell(measure, load[measure])
            cell[:] = cell[0] + 1, cell[1] + loss, cell[2] + ensuing, cell[3] + tried

    def _cell(self, measure: int, load: int) -> list[float]:
        step = load if measure else _step_of(load)
        return self.counts[measure].setdefault(step, list(_EMPTY))


def _step_of(load: float) -> int:
    return int(_STEPS_A_DOUBLING * math.log2(load))


def _rises(cells: Counts, expected: bool) -> list[Rise]:
    """By binary segmentation: find the likeliest rise, and then look again below it."""
    table = np.array([(step, *cells[step][:3]) for step in sorted(cells)]).reshape(-1, 4).T
    rises: list[Rise] = []
    while True:
        steps, counts, losses, ensuing = table[0], *table[1:, None]
        rise = likeliest_rise(steps, counts, losses)
        if rise.gain < (EXPECTED if expected else ALONE) or not (
            expected or likeliest_rise(steps, counts - ensuing, losses - ensuing).gain >= EXPECTED
        ):
            return rises
        rises.append(rise)
        table, expected = table[:, steps < rise.load], True
