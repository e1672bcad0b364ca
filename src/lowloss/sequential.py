"""Comparing options under adaptive traffic, in a way that stays valid however often one looks.

Raw means mislead when traffic shifts and all options share a cycle, since each option is then seen
at other hours. So two options are compared only within decisions that could have gone to either.
With p their logged chances, ℓ the loss and b a baseline from earlier losses, a decision adds

    Z = (ℓ − b) w_ij if it chose i,   −(ℓ − b) w_ji if it chose j,   where w_ij = min(1, p_j / p_i).

Its mean is min(p_i, p_j) (μ_i − μ_j), whatever the hour and the baseline, and |Z| ≤ 1. So if i is
no worse than j, exp(λ ΣZ − ψ(λ) ΣZ²), with ψ(λ) = −log(1 − λ) − λ, is a supermartingale. This is
the empirical Bernstein bound of confidence sequences. By Ville's inequality, a mixture over λ
ever reaches 1 / α with a chance of at most α.

The test for the best option is exact if no outcome is missing. The intervals are approximate, and
take the gaps between options to be steady. Losses are on the scale [0, 1].

The error rate is shared among the options. An option's mean is that of all outcomes, plus its gaps
to the options that got the traffic.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lowloss.base.arrays import Floats, Ints, Mask

ERROR = 0.05

# The layers of a block of decisions, each options × options: Σw, Σwℓ, Σw², Σw²ℓ and Σw²ℓ², over
# the outcomes of the row's option. On the diagonal w is 1.
BLOCK_LAYERS = 5
# The layers of the evidence: Σw, Σwℓ, Σw(ℓ − b), Σw²(ℓ − b)², the first two over the latest
# outcomes, and how much higher and lower the third might be, for outcomes that never came.
EVIDENCE_LAYERS = 8
_WEIGHT, _LOSS, _EXCESS, _SQUARES, _LATE_WEIGHT, _LATE_LOSS, _HIGHER, _LOWER = range(8)

# The mixture. For two rates, the best λ is about half of their relative gap.
_BETS = 0.95 / np.sqrt(2) ** np.arange(24)
_PSI = -np.log1p(-_BETS) - _BETS
_SHARES = (np.arange(24) + 6) ** -1.5
_LOG_SHARES = np.log(_SHARES / _SHARES.sum())
# How many outcomes count as the latest.
_MEMORY = 300
# A gap's estimate leans on the raw means until about so many outcomes overlap.
_FEW = 5


def block_sums(
    count: int, blocks: Ints, chosen: Ints, losses: Floats, chances: Floats, several: Mask
) -> Floats:
    """The layers of `count` blocks, from a row for each outcome.

    A row has its block, its option, its loss, every option's chance in its decision, and whether
    that decision chose several options.
    """
    d = chances.shape[1]
    rows, others = np.nonzero(chances)
    own, loss = chosen[rows], losses[rows]
    w = np.minimum(chances[rows, others] / chances[rows, own], 1)
    # Where both of a pair can be chosen at once, (x − y)² ≤ 2x² + 2y².
    squared = w * w * (1 + several[rows])
    cells = (blocks[rows] * d + own) * d + others
    layers = w, w * loss, squared, squared * loss, squared * loss * loss
    sums = np.array([np.bincount(cells, layer, count * d * d) for layer in layers], float)
    return sums.reshape(BLOCK_LAYERS, count, d, d).swapaxes(0, 1)


def add_block(evidence: Floats, block: Floats, due: Floats) -> None:
    """Add the next block of decisions to `evidence`. `due` counts each option's choices in it."""
    weight, loss, squared, once, twice = block
    counts, latest = weight.diagonal(), evidence[_LATE_WEIGHT : _LATE_LOSS + 1]
    b = (latest[1].trace() + 0.5) / (latest[0].trace() + 1)
    evidence[_WEIGHT : _LOSS + 1] += block[:2]
    evidence[_EXCESS] += loss - b * weight
    evidence[_SQUARES] += np.maximum(twice - 2 * b * once + b * b * squared, 0)
    latest *= math.exp(-counts.sum() / _MEMORY)
    latest += block[:2]
    if (missing := np.maximum(due - counts, 0)).any():
        # Their weights were not kept, so take those of the option's other outcomes.
        lost = missing[:, None] * _ratio(weight, counts[:, None], 1)
        evidence[_HIGHER] += (1 - b) * lost
        evidence[_LOWER] += b * lost


def log_evidence(total: ArrayLike, squares: ArrayLike) -> Floats:
    """The log of the mixture, for terms with this `total` and this sum of `squares`."""
    terms = _LOG_SHARES + np.multiply.outer(total, _BETS) - np.multiply.outer(squares, _PSI)
    return np.asarray(np.logaddexp.reduce(terms, axis=-1))


def boundary(squares: ArrayLike, error: float) -> Floats:
    """The total at which the mixture reaches 1 / `error`."""
    goal, base = -math.log(error), _LOG_SHARES - np.multiply.outer(squares, _PSI)
    # Newton's method, from the best single λ. The function is convex, so it stays on the safe side.
    total = ((goal - base) / _BETS).min(axis=-1)
    for _ in range(4):
        terms = np.exp(base + total[..., None] * _BETS - goal)
        total = total - np.log(terms.sum(axis=-1)) * terms.sum(axis=-1) / (terms @ _BETS)
    return np.asarray(total)


@dataclass(frozen=True)
class Analysis:
    """What `evidence` says. In a matrix, cell (i, j) is about how much more i loses than j."""

    evidence: Floats

    @property
    def counts(self) -> Floats:
        return np.asarray(self.evidence[_WEIGHT].diagonal())

    @property
    def missing(self) -> Floats:
        return np.asarray((self.evidence[_HIGHER] + self.evidence[_LOWER]).diagonal())

    @cached_property
    def gaps(self) -> Floats:
        weight = self.evidence[_WEIGHT]
        excess, overlap = _ratio(self.evidence[_EXCESS], weight, 0), np.minimum(weight, weight.T)
        raw = _ratio(self.evidence[_LOSS].diagonal(), self.counts, 0.5)
        gaps = (overlap * (excess - excess.T) + _FEW * (raw[:, None] - raw)) / (overlap + _FEW)
        return np.asarray(gaps.clip(-1, 1))

    @cached_property
    def least_gaps(self) -> Floats:
        """The low ends of the gaps' intervals. The high ends are minus their transpose."""
        weight = self.evidence[_WEIGHT] + self.evidence[_HIGHER] + self.evidence[_LOWER]
        total, squares = self._tests
        least = _ratio(total - boundary(squares, self._error), (weight + weight.T) / 2, -1)
        np.fill_diagonal(least, 0)
        return np.asarray(np.minimum(least.clip(-1), self.gaps))

    @cached_property
    def means(self) -> tuple[Floats, Floats, Floats]:
        """What each option would have lost had it got all the traffic, with the interval's ends.

        That is the mean of all outcomes, plus the option's gaps to those that got the traffic.
        """
        due, outcomes = self.counts + self.missing, max(self.counts.sum(), 1)
        shares, total = due / max(due.sum(), 1), max(due.sum(), 1)
        overall = self.evidence[_LOSS].trace() / outcomes
        noise = boundary(self.evidence[_SQUARES].trace(), self._error / 2) / outcomes
        lost = self.missing.sum() / total
        means = overall + self.gaps @ shares
        down = np.hypot(noise, (self.gaps - self.least_gaps) @ shares) + lost * overall
        up = np.hypot(noise, (-self.least_gaps.T - self.gaps) @ shares) + lost * (1 - overall)
        return means.clip(0, 1), (means - down).clip(0, 1), (means + up).clip(0, 1)

    @cached_property
    def doubts(self) -> Floats:
        """For "i loses more than j", a p-value that allows for every look and every option."""
        log = math.log(len(self.counts)) - log_evidence(*self._tests)
        return np.asarray(np.exp(log.clip(max=0)))

    def overlap(self, i: int, j: int) -> float:
        """The lesser of two options' chances, in the latest decisions, as a share of all play."""
        latest = self.evidence[_LATE_WEIGHT]
        return float((latest[i, j] + latest[j, i]) / 2 / max(latest.trace(), 1))

    def outcomes_needed(self, gap: float, share: float) -> float:
        """About how many outcomes show a `gap`, if the rarer of two options has this `share`."""
        variance = _ratio(self.evidence[_SQUARES].trace(), self.counts.sum(), 0.25)
        squares = (1 + min(share * len(self.counts), 1)) * (variance + gap**2 / 4)
        each = np.geomspace(1, 1e12, 400)
        enough = each * gap >= boundary(each * squares, self._error)
        return float(each[enough.argmax()] / share) if enough.any() else math.inf

    @property
    def _error(self) -> float:
        """Any of d options may be wrongly called best, each by beating one that is no worse."""
        return ERROR / len(self.counts)

    @cached_property
    def _tests(self) -> tuple[Floats, Floats]:
        """ΣZ and ΣZ², if each missing outcome was the one that makes i look least bad."""
        excess, squares = self.evidence[_EXCESS], self.evidence[_SQUARES]
        slack = self.evidence[_LOWER] + self.evidence[_HIGHER].T
        return excess - excess.T - slack, squares + squares.T + slack


def _ratio(above: Floats, below: Floats, otherwise: float) -> Floats:
    return np.asarray(
        np.divide(above, below, out=np.full(np.shape(above), float(otherwise)), where=below > 0)
    )
