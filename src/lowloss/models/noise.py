"""How outcomes scatter around their level: their dispersion, and their spikes.

Each option's figures start from those of all options, and become its own as it is seen.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.compiled.jit import state
from lowloss.models.flips import MOST_TRIALS
from lowloss.models.outages import HAZARD
from lowloss.models.rates import BORROWED, GUESSED, borrowed_exposure
from lowloss.models.weights import SPELL

# Sums over triples of an option's reports in a row: the middle one's products of differences from
# its neighbours, its squared differences, what either would be for coin flips, and 1.
_PRODUCTS, _SQUARES, _FLIPS, _TRIPLES = range(4)
# It takes about this many triples to go by. An option borrows as many from the others, and while
# there are so few in all, the figure is doubled, since too low a guess does more harm.
_ENOUGH = 10.0
# At least this share of the differences is noise, however smoothly losses move.
_LEAST_SHARE = 0.1
# An outcome is taken to vary by at least this share of its level, or by more where that level is
# far below the others. Otherwise outcomes of exactly 0 would drive the log-odds down without end.
_LEAST_NOISE = 0.01

# Past this dispersion, outcomes are spoken of, and drawn, as successes and failures. No choice
# depends on it.
COINS = 0.9

# Spikes matter past this share. Of the outcomes, it shows that the dispersion is too low, which
# then learns from them too. Of a history's losses, it shows that its cells were single outcomes.
_COMMON = 0.05

# Sums over reports: of outcomes, of spikes among them, and of what the spikes lost.
_OUTCOMES, _SPIKES, _EXCESS = range(3)


@state()
class Dispersion(NamedTuple):
    """An outcome's variance over that of a coin flip with the same mean.

    For three outcomes x, y, z in a row, (y - x)(y - z) averages their variance, whatever trend or
    jump lies between them. y(1 - x)(1 - z) + (1 - y)xz averages that of a coin flip. For outcomes
    of 0 and 1 the two are equal, so these get exactly 1 with no test of what kind they are.
    """

    own: Floats  # options × sums
    pooled: Floats
    latest: Floats  # options × 2 × (loss, count): the last two reports, the older first
    previous: Floats  # (loss, count) of the last report of any option
    varied: Floats  # one cell: 1 once two reports have differed, those of history aside

    def known(self) -> bool:
        return bool(self.pooled[_TRIPLES] > 0)

    def of(self, i: int, level: float) -> float:
        own, pooled, triples = self.own[i], self.pooled, self.pooled[_TRIPLES]
        if triples == 0:
            return 1.0
        borrowed = _ENOUGH / triples
        # Products are too erratic to go by until there are some dozens.
        least = _LEAST_SHARE + (1 - _LEAST_SHARE) / (1 + own[_TRIPLES] / _ENOUGH)
        noise = max(
            own[_PRODUCTS] + borrowed * pooled[_PRODUCTS],
            least * (own[_SQUARES] + borrowed * pooled[_SQUARES]),
        )
        found = noise / (own[_FLIPS] + borrowed * pooled[_FLIPS]) * (1 + _ENOUGH / triples)
        scale = max(level * (1 - level), pooled[_FLIPS] / triples)
        return float(min(max(found, _LEAST_NOISE**2 * scale), 1.0))

    def trials(self, i: int, level: float, loss: float, count: float) -> float:
        """How many flips a new report is worth: one an outcome, until outcomes are seen to vary.

        The first two reports that differ, of whichever options, give a first figure.
        """
        other, weight = self.previous[0], self.previous[1]
        if not self.varied[0] and weight > 0 and loss != other:
            square = (loss - other) ** 2 / (1 / count + 1 / weight)
            flips = (loss * (1 - other) + other * (1 - loss)) / 2
            for k, term in enumerate((square, square, flips, 1.0)):
                self.pooled[k] += term
            self.varied[0] = 1
        self.previous[0], self.previous[1] = loss, count
        return min(count / self.of(i, level) if self.varied[0] else count, MOST_TRIALS)

    def learn(self, i: int, z: float, count: float) -> None:
        x, before, y, middle = (
            self.latest[i, 0, 0],
            self.latest[i, 0, 1],
            self.latest[i, 1, 0],
            self.latest[i, 1, 1],
        )
        flips = y * (1 - x) * (1 - z) + (1 - y) * x * z
        if before > 0 and flips > 0:
            # The middle report is measured against its neighbours, so small ones tell little.
            weight = min(3 / (middle / before + 1 + middle / count), 1.0)
            square = (y - x) ** 2 / (1 / before + 1 / middle) + (y - z) ** 2 / (
                1 / count + 1 / middle
            )
            for k, term in enumerate(((y - x) * (y - z) * middle, square / 2, flips, 1.0)):
                self.own[i, k] += weight * term - self.own[i, k] / SPELL
                self.pooled[k] += weight * term - self.pooled[k] / SPELL
        self.latest[i, 0, 0], self.latest[i, 0, 1] = y, middle
        self.latest[i, 1, 0], self.latest[i, 1, 1] = z, count


def new_dispersion(d: int, guess: float | None = None) -> Dispersion:
    pooled = np.zeros(4)
    if guess is not None:
        # It weighs as the triples that an option borrows, were their losses near 1%.
        unbiased = guess / 2
        pooled[:] = _ENOUGH * np.array([unbiased / 100, unbiased / 100, 1 / 100, 1])
    return Dispersion(np.zeros((d, 4)), pooled, np.zeros((d, 2, 2)), np.zeros(2), np.zeros(1))


@state()
class Spikes(NamedTuple):
    """Outcomes far above their level, such as timeouts.

    The filters learn a spike as if it were milder. What they leave out is still paid for, so it is
    counted here, and its mean is part of the option's expected loss.
    """

    own: Floats  # options × sums
    pooled: Floats

    def of(self, i: int) -> tuple[float, float, float]:
        """The chance of a spike, what spikes add to the mean loss, and the doubt about that."""
        own, pooled = self.own[i], self.pooled
        size, spikes = pooled[_EXCESS] / (pooled[_SPIKES] + GUESSED), own[_SPIKES] + BORROWED
        outcomes = own[_OUTCOMES] + borrowed_exposure(pooled[_SPIKES], pooled[_OUTCOMES], HAZARD)
        excess = (own[_EXCESS] + BORROWED * size) / outcomes
        return spikes / outcomes, excess, abs(size) * math.sqrt(spikes) / outcomes

    def are_common(self) -> bool:
        return bool(self.pooled[_SPIKES] > _COMMON * self.pooled[_OUTCOMES])

    def learn(self, i: int, outcomes: float, spikes: float, excess: float) -> None:
        for k, term in enumerate((outcomes, spikes, excess)):
            self.own[i, k] += term
            self.pooled[k] += term


def new_spikes(d: int) -> Spikes:
    return Spikes(np.zeros((d, 3)), np.zeros(3))


def doubt_noise(dispersion: Dispersion, spikes: Spikes, mean_loss: float) -> None:
    """Keep what history showed of the noise as a mere guess, which new reports soon overrule.

    Its cells may be averages, which scatter far less than single outcomes do, and hide any spikes.
    So its count of spikes weighs in full only if they made up a fair share of its `mean_loss`.
    """
    for sums in (dispersion.own, dispersion.pooled):
        sums *= _ENOUGH / np.maximum(sums[..., _TRIPLES, None], _ENOUGH)
    dispersion.latest[:] = dispersion.previous[:] = dispersion.varied[:] = 0
    if (lost := mean_loss * spikes.pooled[_OUTCOMES]) > 0:
        share = np.clip(spikes.pooled[_EXCESS] / (_COMMON * lost), 0, 1)
        spikes.own[:] *= share
        spikes.pooled[:] *= share
