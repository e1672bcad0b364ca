"""Three estimates of a policy's total loss over the logged decisions, each with a 95% interval.

All have the form Σ π b + Σ w (ℓ − b): a baseline b for every option that the policy may play,
and a weighted correction for those that the log did play. The interval is ours; see `margin`.

Here π is the policy's chance to play an option, p the log's, and w = π / p. The baseline is an
outcome of 0, or the nearest end of the range, for inverse propensity; the weighted mean loss for
the self-normalised estimate; and the option's moving average for the doubly robust one. With
nothing unsupported or missing, the first and the last are unbiased however the log adapted and the
losses drifted, until they are clipped to the range.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.offline.starvation import Play
from lowloss.offline.weighing import CEILINGS, Weighing

Z = 1.959963984540054


class Interval(NamedTuple):
    value: float
    low: float
    high: float


class _Baseline(NamedTuple):
    played: Floats | float  # b for each option played
    by_decision: Floats  # Σ π b
    by_bin: Floats  # Σ π b
    scale: float = 1.0  # of the weights


Method: TypeAlias = Callable[[Weighing, Floats], _Baseline]


def inverse_propensity(log: Weighing, losses: Floats) -> _Baseline:
    """b stands for an outcome of 0, so that the estimate is the weighted sum of the outcomes."""
    return _Baseline(log.zero, log.zero * log.covered, log.zero * log.mass)


def self_normalized(log: Weighing, losses: Floats) -> _Baseline:
    """b is the weighted mean loss, so the corrections sum to 0 and only give the spread."""
    total = float(log.weight.sum())
    mean = float(log.weight @ losses) / total if total else 0.5
    scale = max(float(log.covered.sum()) / total, 1) if total else 1
    return _Baseline(mean, mean * log.covered, mean * log.mass, scale)


def doubly_robust(log: Weighing, losses: Floats) -> _Baseline:
    """b is the guess from earlier losses."""
    return _Baseline(log.guess, log.guessed, log.guessed_mass)


def estimate(log: Weighing, method: Method) -> Interval:
    """A loss never reported is guessed for the value, and 0 or 1 for the interval's two ends."""
    unknown = np.isnan(log.loss)
    fillings = [np.where(unknown, filling, log.loss) for filling in (log.guess, 0.0, 1.0)]
    found = [_interval(log, method, losses) for losses in fillings[: 3 if unknown.any() else 1]]
    value, low, high = found[0].value, min(i.low for i in found), max(i.high for i in found)
    return Interval(*np.clip([value, low, high], 0, log.size).tolist())


def margin(variance: float, jump: Floats | float) -> Floats:
    """How far a sum may lie from its mean, if its terms may be off by as much as `jump`.

    A log can easily miss the few large terms that would make up a difference δ, and then it
    misses their variance, at most `jump` × δ, too. So δ solves δ² = Z² (variance + jump × δ). For
    a count of rare failures this is the score interval, and it does not vanish when none is seen.
    """
    half = Z * np.asarray(jump, np.float64) / 2
    return Z * (half + np.sqrt(variance + half**2))


def effective_size(log: Weighing) -> float:
    """(Σ w)² / Σ w²: how many of the policy's own decisions would say as much."""
    n, squares = len(log.covered), float(log.weight @ log.weight)
    return min(n, float(log.weight.sum()) ** 2 / squares * n / log.size) if squares else 0.0


def imbalance(log: Weighing, strictness: float = 1) -> float:
    """Σ w less its expected value, if that is over `strictness` margins; else 0.

    A shortfall is play that the log had little or no chance to copy.
    """
    totals = np.bincount(log.decision, log.weight, len(log.covered)) - log.covered
    gap = float(totals.sum())
    chance = margin(_spread(totals), max(log.weight.max(), 1))
    return gap if abs(gap) > strictness * chance else 0.0


def unseen(log: Weighing) -> Play:
    """The play that had next to no chance, where only the chosen probabilities are known."""
    if (short := -imbalance(log)) <= log.starved.mass:
        return log.starved
    typical = float(log.guessed.sum() / log.covered.sum())
    return Play(short, log.starved.guessed + typical * (short - log.starved.mass))


def _interval(log: Weighing, method: Method, losses: Floats) -> Interval:
    base, n = method(log, losses), len(log.covered)
    corrections = np.bincount(log.decision, log.weight * (losses - base.played), n)
    value = float((base.by_decision + corrections + log.filled).sum())
    variance = _spread(base.by_decision + base.scale * corrections)
    # Even with no weights, a decision's loss can differ from the mean by this much.
    share, size = min(max(value / log.size, 0), 1), log.size / n
    least = share * size, (1 - share) * size
    if not log.whole_law:
        # Only the weights that occurred are known.
        typical, heaviest = float(base.by_decision.sum()) / log.size, float(log.weight.max())
        lacking, below_it = unseen(log)
        if not isinstance(base.played, np.ndarray):
            below_it = base.played * lacking
        rooms = (typical, base.played), (1 - typical, 1 - base.played)
        jumps = (max(heaviest * usual, float(np.max(log.weight * own))) for usual, own in rooms)
        down, up = (float(margin(variance, max(pair))) for pair in zip(jumps, least, strict=True))
        down += below_it + log.guessed_mass[-1]
        up += lacking - below_it + log.mass[-1] - log.guessed_mass[-1]
        return Interval(value, value - down, value + up)
    below = np.append(base.by_bin[:-1], log.guessed_mass[-1])
    down, up = (
        _least_margin(variance, log.mass, room, jump)
        for room, jump in zip((below, log.mass - below), least, strict=True)
    )
    return Interval(value, value - down, value + up)


def _least_margin(variance: float, mass: Floats, room: Floats, least_jump: float) -> float:
    """The margin on one side, where each bin's losses could differ from b by `room` in all.

    Bins past some weight are given up as unknown, at the cost of all their room, and the rest
    set the jump. Any cut is valid, so take the best. A chance of zero is always past it.
    """
    jumps = CEILINGS[:-1] * np.divide(room, mass, out=np.zeros(len(mass)), where=mass > 0)[:-1]
    jumps = np.maximum.accumulate(np.append(least_jump, jumps))
    given_up = np.cumsum(room[::-1])[::-1]
    return float((given_up + margin(variance, jumps)).min())


def _spread(terms: Floats) -> float:
    return float(np.square(terms - terms.mean()).sum())
