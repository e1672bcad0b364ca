"""Outages: spells in which an option loses far more than its level, and then returns to it.

This layer sits in front of the filters, which learn a report only as far as it is no outage's.
There are two kinds, total and partial. Each keeps, for each option, the chance that one is going
on, when it began, and a belief about its mean loss. Those that began at different times are merged.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, constant
from lowloss.compiled.jit import inlined, state
from lowloss.models.flips import FRESH, as_beta, judged, to_log_odds, to_loss, updated
from lowloss.models.rates import BORROWED, GUESSED, borrowed_exposure
from lowloss.models.weights import SPELL

TOTAL, PARTIAL = range(2)
KINDS = 2
# A total outage takes the loss this share of the way to 1, and a partial one adds this much to its
# log-odds, until its own reports tell more.
SEVERITY, _PARTIAL = 0.98, 2.0
# The chance in a tick that one of either kind begins, or that a spike comes, before any was seen.
HAZARD = 1e-3
# An outage of age a lasts n more ticks with the chance (a + YOUNGEST) / (a + YOUNGEST + n): the
# longer it has lasted, the longer it will.
YOUNGEST = 5.0
# An outage counts towards the hazard as its chance to this power. A lone spike that is never
# followed up would otherwise confirm whatever the hazard is.
_SURE = 3

_OUTAGES, _EXPOSURE = range(2)
_GOING, _BEGUN = range(2)
_REPORTS, _LOST = range(2)


@inlined
def lasting(age: float, ticks: float, youngest: float) -> float:
    """The chance that an outage of this age goes on for so many more ticks."""
    return (age + youngest) / (age + youngest + ticks)


@inlined
def span_of(gap: float, youngest: float) -> float:
    """In how many of the last `gap` ticks an outage could begin and still be going on."""
    return 1 + youngest * math.log(1 + max(gap - 1, 0.0) / youngest)


@inlined
def _mean_age(gap: float, youngest: float) -> float:
    """Of an outage that began in the last `gap` ticks, and is still going on."""
    return (gap - 1) / math.log1p((gap - 1) / youngest) - youngest if gap > 1 else 0.0


@inlined
def _counted(chance: float) -> float:
    """How far an outage that is this likely counts: in full, once it is all but sure."""
    return 1.0 if chance**_SURE >= 0.5 else chance**_SURE


@state()
class OutageLayer(NamedTuple):
    severity: float  # of a total one
    guesses: Floats  # by kind: the hazard before any was seen, or 0 if there are no such outages
    youngest: float
    # Options × kinds, as of when each option was last seen.
    chance: Floats
    began: Floats  # the tick
    mean: Floats  # of the log-odds of its loss
    variance: Floats
    own: Floats  # options × kinds × (outages, ticks in which one could have begun)
    pooled: Floats  # kinds × likewise
    taken: Floats  # kinds × (the reports that outages took after their first, and what those lost)
    # Scratch, from `weigh` for `settle`: kinds × (going on, just begun).
    before: Floats
    joint: Floats

    def hazard(self, i: int, kind: int) -> float:
        if self.guesses[kind] == 0:
            return 0.0
        pooled, own = self.pooled[kind], self.own[i, kind]
        borrowed = borrowed_exposure(pooled[_OUTAGES], pooled[_EXPOSURE], self.guesses[kind])
        return float((max(own[_OUTAGES], 0.0) + BORROWED) / (own[_EXPOSURE] + borrowed))

    def start(self, kind: int, level: float) -> float:
        """The log-odds of the loss that is expected of a new outage."""
        if kind == PARTIAL:
            return to_log_odds(level) + _PARTIAL
        return to_log_odds(level + (1 - level) * self.severity)

    def weigh(
        self, i: int, seen_at: float, now: float, level: float, loss: float, trials: float
    ) -> tuple[float, float, float, float]:
        """Begin to learn a report of option i. `seen_at` is infinite if it is the first.

        Returns the chance, before it, that the option is up; the joint chance of the report and an
        outage that goes on, and one that has just begun; and its likelihood in a fresh outage.
        """
        gap = SPELL if math.isinf(seen_at) else max(now - seen_at, 1.0)
        span, up, calm = span_of(gap, self.youngest), 1.0, 1.0
        ongoing = new = fresh = 0.0
        for kind in range(KINDS):
            going, odds = 0.0, self.hazard(i, kind) * span
            begun = odds / (1 + KINDS * odds)
            # A spell that is no worse than the level is no outage, and is left to the filters.
            if self.chance[i, kind] > 0 and to_loss(self.mean[i, kind]) > level:
                age = seen_at - self.began[i, kind]
                going = self.chance[i, kind] * lasting(age, gap, self.youngest)
            self.before[kind, _GOING], self.before[kind, _BEGUN] = going, begun
            up, calm = up - going, calm - begun
        for kind in range(KINDS):
            start = self.start(kind, level)
            a, b = as_beta(start, FRESH)
            if_begun = judged(a, b, loss, trials)[0]
            shift, variance = updated(a, b, loss, trials)
            mean, began = start + shift, now - _mean_age(gap, self.youngest)
            going, begun = self.before[kind, _GOING] * calm, self.before[kind, _BEGUN] * if_begun
            if going > 0:
                a, b = as_beta(self.mean[i, kind], self.variance[i, kind])
                going *= judged(a, b, loss, trials)[0]
                shift, narrowed = updated(a, b, loss, trials)
                older, apart = going / (going + begun + 1e-300), self.mean[i, kind] + shift - mean
                merged = variance + older * (narrowed - variance) + older * (1 - older) * apart**2
                variance = min(merged, FRESH)
                mean, began = mean + older * apart, began + older * (self.began[i, kind] - began)
            self.mean[i, kind], self.variance[i, kind], self.began[i, kind] = mean, variance, began
            self.joint[kind, _GOING], self.joint[kind, _BEGUN] = going, begun
            ongoing, new, fresh = ongoing + going, new + begun, fresh + if_begun / KINDS
        return max(up, 1e-12) * calm, ongoing, new, fresh

    def settle(self, i: int, gap: float, evidence: float, excess: float) -> None:
        """End it, by Bayes's rule. `evidence` is the chance of the report on all accounts.

        `excess` is how far its loss lay above the level.
        """
        up = max(1 - self.before[TOTAL, _GOING] - self.before[PARTIAL, _GOING], 0.0)
        for kind in range(KINDS):
            chance = (self.joint[kind, _GOING] + self.joint[kind, _BEGUN]) / evidence
            # Within an outage that is all but sure, a fall of its chance is its end.
            if math.isfinite(gap) and _counted(self.chance[i, kind]) < 1:
                found = _counted(chance) - _counted(self.before[kind, _GOING])
                for k, term in enumerate((found, span_of(gap, self.youngest) * up)):
                    self.own[i, kind, k] += term
                    self.pooled[kind, k] += term
            if chance > 0:
                taken = _counted(chance) * self.joint[kind, _GOING] / evidence / chance
                self.taken[kind, _REPORTS] += taken
                self.taken[kind, _LOST] += taken * excess
            self.chance[i, kind] = chance

    def forecast(self, i: int, seen_at: float, now: float) -> tuple[float, float, float]:
        """The chance that an outage that was seen goes on, its loss, and its rate of ending."""
        down, loss, ending = 0.0, 0.0, 0.0
        for kind in range(KINDS):
            if self.chance[i, kind] > 0:
                age, idle = seen_at - self.began[i, kind], now - seen_at
                chance = self.chance[i, kind] * lasting(age, idle, self.youngest)
                down, loss = down + chance, loss + chance * to_loss(self.mean[i, kind])
                ending += chance / (age + self.youngest + idle)
        if down == 0:
            return 0.0, 1.0, 1 / self.youngest
        return min(down, 1.0), loss / down, ending / down

    def onset(self, i: int, kind: int) -> float:
        """The hazard, as far as it rests on outages seen and not on the guess."""
        seen = max(self.pooled[kind, _OUTAGES], 0.0)
        return float(self.hazard(i, kind) * seen / (seen + GUESSED))

    def harm(self, i: int) -> float:
        """What outages of either kind that begin in one tick add to a later request's loss."""
        added = 0.0
        for kind in range(KINDS):
            reports, lost = self.taken[kind, _REPORTS], self.taken[kind, _LOST]
            added += self.onset(i, kind) * max(lost, 0.0) / (reports + GUESSED)
        return added

    def toll(self) -> float:
        """How many more reports an outage takes. One long outage alone tells little."""
        taken, seen = 0.0, BORROWED
        for kind in range(KINDS):
            taken, seen = taken + self.taken[kind, _REPORTS], seen + self.pooled[kind, _OUTAGES]
        return taken / max(seen, BORROWED)

    def found(self, i: int) -> float:
        """How many outages option i was seen to have."""
        return max(float(self.own[i, :, _OUTAGES].sum()), 0.0)


def new_outages(
    d: int,
    severity: float = SEVERITY,
    hazards: tuple[float, float] = (HAZARD, HAZARD),
    youngest: float = YOUNGEST,
) -> OutageLayer:
    chance, began, mean = np.zeros((3, d, KINDS))
    pooled, before, joint = np.zeros((3, KINDS, 2))
    return OutageLayer(
        float(severity),
        constant(hazards),
        float(youngest),
        chance,
        began,
        mean,
        np.ones((d, KINDS)),
        np.zeros((d, KINDS, 2)),
        pooled,
        np.zeros((KINDS, 2)),
        before,
        joint,
    )
