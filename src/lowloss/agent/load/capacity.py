"""The load above which an option fails: a limit that nobody stated.

Providers limit different things, so load has four measures: the requests in flight, those sent in
about the last second, and those that were not refused in about the last second and the last ten.
Losses are counted by the load at which each request was sent, on a scale of steps. The limit is the
least load at which their mean clearly rises, on the measure that shows it best.

An outage fails requests whatever the load is. So failures wait until a request that was sent after
them has succeeded, and if they have gone on for long by then, and are more than chance would give,
they count as one.
"""

import math
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct, field

from lowloss.agent.ledger.times import SECOND
from lowloss.store.events import Sending

_SHORT, _LONG = SECOND, 10 * SECOND
_STEPS_A_DOUBLING = 4
# Failures that go on for longer than this are an outage.
_OUTAGE = 2 * SECOND
# Counts halve in this time, so a limit that was raised is found again.
_HALF_LIFE = 300 * SECOND
# The log-likelihood that a rise must gain: the first that any option shows, and each further one.
_FIRST_RISE, _FURTHER_RISE = 11.0, 3.0
# The limit is fitted again after this many reports, or when the losses have grown by that share.
_REFIT_AFTER, _REFIT_GROWTH = 256, 0.05

# For one step of one measure: the outcomes, the sum of their losses, and the failures that wait.
Cell = list[float]


class Ceiling(NamedTuple):
    measure: int  # its place in a `Sending`
    rises: list[tuple[int, float]]  # each step at which the mean loss rises, and by how much

    @property
    def step(self) -> int:
        return self.rises[-1][0]

    def in_words(self) -> str:
        load = 2 ** (self.step / _STEPS_A_DOUBLING)
        if self.measure == 0:
            return f"{math.ceil(load) - 1:,} in flight"
        # A steady rate r makes a load of 1 / (1 - exp(-1 / (r × span))).
        rate = -SECOND / (_SHORT, _SHORT, _LONG)[self.measure - 1] / math.log(1 - 1 / load)
        count, unit = (rate, "second") if rate >= 2 else (60 * rate, "minute")
        return f"{count:,.0f} requests a {unit}"


class Capacity(Struct):
    """One option's."""

    time: int
    fitted: int
    # The three rates as of `time`, in which a request counts exp(-its age / the span).
    rates: tuple[float, float, float] = (0.0, 0.0, 0.0)
    counts: list[list[Cell]] = field(default_factory=lambda: [[], [], [], []])
    streak: int = 0  # failures in a row that no limit explains
    waiting: int = 0
    first_failed: int = 0  # when the first and the last of those that wait were sent
    last_failed: int = 0
    losses: float = 0.0  # in `counts`, at the last fit
    usual: float = 1.0  # their mean
    due: float = 0.0  # the next fit is, at 1
    ceiling: Ceiling | None = None

    def sent(self, flying: int, time: int) -> Sending:
        """Count a request, which makes this many in flight, and return its load."""
        self.rates = sent, short, long = self._rates(time)
        self.time = time
        return flying, _step_of(sent), _step_of(short), _step_of(long)

    def charge(self, flying: int, time: int) -> float:
        """What the load would add to the expected loss of such a request.

        Little is ever sent past a rise, so it is taken to double with each further step.
        """
        if self.ceiling is None:
            return 0.0
        measure, rises = self.ceiling
        reached = _step_of(self._rates(time)[measure - 1] if measure else flying)
        passed = [rise * 2.0 ** (reached - step) for step, rise in rises if reached >= step]
        return min(max(passed, default=0.0), 1.0)

    def succeeded(self, load: Sending, sent: int, loss: float, ordinary: bool) -> None:
        """`ordinary` says that chance would explain the failures that wait."""
        for cell in self._cells(load):
            cell[0] += 1
            cell[1] += loss
        self.due += 1 / _REFIT_AFTER
        if self.waiting and sent >= self.first_failed:
            if self.waiting > 1:
                brief = self.last_failed - self.first_failed < _OUTAGE
                self._count_waiting(in_full=brief or ordinary)
            self.waiting = 0

    def failed(self, load: Sending, sent: int) -> None:
        (all_sent, short, long), age = self.rates, min(sent - self.time, 0)
        short, long = short - math.exp(age / _SHORT), long - math.exp(age / _LONG)
        self.rates = all_sent, max(short, 0.0), max(long, 0.0)
        if self.waiting:
            for cell in self._cells(load):
                cell[2] += 1
        else:
            for cell in self._cells(load):
                cell[0] += 1
                cell[1] += 1
            self.first_failed = self.last_failed = sent
            self.due += 1 / (1 + _REFIT_GROWTH * self.losses)
        self.waiting, self.last_failed = self.waiting + 1, max(self.last_failed, sent)

    def is_past(self, load: Sending) -> bool:
        steps = _step_of(load[0]), *load[1:]
        return self.ceiling is not None and steps[self.ceiling.measure] >= self.ceiling.step

    def fit(self, time: int, any_limit: bool) -> None:
        """`any_limit` says that some option shows a limit, which makes others likelier to."""
        kept, most, self.ceiling = 0.5 ** (max(time - self.fitted, 0) / _HALF_LIFE), 0.0, None
        for measure, cells in enumerate(self.counts):
            for cell in cells:
                cell[0] *= kept
                cell[1] *= kept
            gain, rises = _rises(cells, _FURTHER_RISE if any_limit else _FIRST_RISE)
            if gain > most:
                most, self.ceiling = gain, Ceiling(measure, rises)
        self.fitted, self.due, self.losses = time, 0.0, sum(cell[1] for cell in self.counts[0])
        self.usual = self.losses / (sum(cell[0] for cell in self.counts[0]) or 1)

    def _rates(self, time: int) -> tuple[float, float, float]:
        """`rates`, with one more request at `time`."""
        (sent, short, long), age = self.rates, min(self.time - time, 0)
        kept = math.exp(age / _SHORT)
        return kept * sent + 1, kept * short + 1, math.exp(age / _LONG) * long + 1

    def _cells(self, load: Sending) -> tuple[Cell, ...]:
        (flying, sent, short, long), first = self.counts, _step_of(load[0])
        try:
            return flying[first], sent[load[1]], short[load[2]], long[load[3]]
        except IndexError:
            for cells, step in zip(self.counts, (first, *load[1:]), strict=True):
                cells += [[0.0, 0.0, 0.0] for _ in range(len(cells), step + 1)]
            return self._cells(load)

    def _count_waiting(self, in_full: bool) -> None:
        for cells in self.counts:
            for cell in cells:
                if waited := cell[2]:
                    cell[:] = cell[0] + waited * in_full, cell[1] + waited * in_full, 0.0
        self.due += in_full * (self.waiting - 1) / (1 + _REFIT_GROWTH * self.losses)


def _step_of(load: float) -> int:
    return int(_STEPS_A_DOUBLING * math.log2(load))


def _rises(cells: list[Cell], needed: float) -> tuple[float, list[tuple[int, float]]]:
    """The log-likelihood that steps in the mean loss gain, and those steps, the highest first.

    This is binary segmentation: find the likeliest step at which the mean more than doubles, and
    then look again below it.
    """
    counts = list(accumulate([cell[0] for cell in cells], initial=0.0))
    losses = list(accumulate([cell[1] for cell in cells], initial=0.0))
    gained, rises, stop = 0.0, list[tuple[int, float]](), len(cells)
    while True:
        count, loss, best = counts[stop], losses[stop], None
        whole = _log_likelihood(count, loss)
        for step in range(1, stop):
            below, lost = counts[step], losses[step]
            if 0 < below < count and (loss - lost) * below > 2 * lost * (count - below):
                gain = _log_likelihood(below, lost) + _log_likelihood(count - below, loss - lost)
                if gain - whole >= needed:  # Of steps that were never tried, this takes the last.
                    needed = gain - whole
                    best = step, (loss - lost) / (count - below) - lost / below
        if best is None:
            return gained, rises
        rises.append(best)
        gained, stop, needed = gained + needed, best[0], _FURTHER_RISE


def _log_likelihood(count: float, loss: float) -> float:
    """Of 0/1 losses at their own mean. For other losses this understates the evidence."""
    rest = count - loss
    failures = loss * math.log(loss / count) if loss > 1e-9 else 0.0
    return failures + (rest * math.log(rest / count) if rest > 1e-9 else 0.0)
