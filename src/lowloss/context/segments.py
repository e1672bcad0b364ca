"""What is particular to a segment: all the requests that share one value of a category.

Each segment has its own clock, which counts its reports. So a rare segment forgets as slowly, and
is rechecked as cheaply, as a busy one.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.compiled.jit import state
from lowloss.context.layout import EVERYONE, UNSEEN
from lowloss.context.terms import SEGMENT, SEGMENT_SHARED
from lowloss.models.outages import HAZARD, SEVERITY, YOUNGEST, lasting

# Two Kalman filters, each with a level and an AR(1) wander. For each of the four: the variance
# that is an option's own and that all share, in units of the noise's; and what a report leaves.
_VARIANCES = constant([[0.1, 0.1], [0.1, 0.1], [0.3, 0.0], [0.5, 0.0]])
_PERSISTENCE = constant([1.0, 0.98, 1.0, 0.8])

# A forecast counts as at least this: no failure is quite unheard of.
_RAREST = 0.002
# A segment is common once it has had this many reports for each option.
_COMMON = 10
# Outages here follow the model's law for total ones, with a segment's reports for ticks.
_DOWN, _HAZARD = SEVERITY, HAZARD


@state()
class Effects(NamedTuple):
    """Levels and wanders, which add up over a request's segments."""

    means: NDArray[np.float32]  # rows × 4 × (options, then what they share)
    variances: NDArray[np.float32]

    def forecast(self, rows: Ints, terms: Floats, doubts: Floats) -> None:
        d, share = terms.shape[1], 1 / max(len(rows) - 1, 1)
        for row in rows[1:]:
            if row != UNSEEN:
                shared = (self.means[row, 0, d] + self.means[row, 1, d]) * math.sqrt(share)
                for i in range(d):
                    terms[SEGMENT_SHARED, i] += shared
                    for k in range(len(_PERSISTENCE)):
                        terms[SEGMENT + k, i] += self.means[row, k, i] * math.sqrt(share)
                        doubts[SEGMENT + k, i] += self.variances[row, k, i] * share

    def learn(self, rows: Ints, option: int, excess: float, noise: float) -> None:
        """Learn that `option` lost `excess` more than usual. Every category weighs the same."""
        shared, loading = self.means.shape[2] - 1, 1 / math.sqrt(max(len(rows) - 1, 1))
        for level in (0, 2):
            error, spread = excess, noise
            for row in rows[1:]:
                for k in range(level, level + 2 * (row != UNSEEN)):
                    for owner in (option, shared):
                        error -= loading * self.means[row, k, owner]
                        spread += loading**2 * self.variances[row, k, owner]
            for row in rows[1:]:
                for k in range(level, level + 2 * (row != UNSEEN)):
                    for owner in (option, shared):
                        gain = loading * self.variances[row, k, owner]
                        self.means[row, k, owner] += gain * error / spread
                        self.variances[row, k, owner] -= gain * gain / spread

    def advance(self, row: int) -> None:
        shared = self.means.shape[2] - 1
        for k in (1, 3):
            kept = _PERSISTENCE[k]
            for owner in range(shared + 1):
                prior = _VARIANCES[k, int(owner == shared)]
                # Arithmetic on subnormal numbers is slow, so a mean stops fading before them.
                faded = self.means[row, k, owner] * kept
                self.means[row, k, owner] = faded if abs(faded) > 1e-30 else 0
                self.variances[row, k, owner] += (prior - self.variances[row, k, owner]) * (
                    1 - kept * kept
                )


@state()
class LocalOutages(NamedTuple):
    """The chance that each option is down in each segment, or for EVERYONE.

    These explanations compete. Failures that come from one segment, between successes from
    others, go to that segment; failures from all over go to everyone.
    """

    chances: NDArray[np.float32]  # rows × options, as of the option's last report there
    first: Ints  # rows × options: the segment's clock at the start of the present run of failures
    last: Ints  # and at the last report
    numbers: Ints  # the latest decision in that run
    tries: Ints  # the option's reports there
    clocks: Ints  # one a row

    def chance(self, row: int, option: int) -> float:
        """The chance that an outage is going on now."""
        chance, last = float(self.chances[row, option]), self.last[row, option]
        if chance < _HAZARD:
            return 0.0
        return chance * lasting(last - self.first[row, option], self.clocks[row] - last, YOUNGEST)

    def likeliest(self, rows: Ints, option: int, everyone: float) -> tuple[float, float, float]:
        """The likeliest outage on such a request: its `down`, `recovery` and `idle`.

        One for all requests counts with the weight `everyone`.
        """
        down, recovery, idle = 0.0, 0.0, 0.0
        for row in rows:
            chance = 0.0 if row == UNSEEN else self.chance(row, option)
            chance *= everyone if row == EVERYONE else 1.0
            if chance > down:
                down, idle = chance, float(self.clocks[row] - self.last[row, option])
                recovery = 1 / (self.clocks[row] - self.first[row, option] + YOUNGEST)
                if row == EVERYONE:
                    # Options share the requests, so only some ticks would gain by its return.
                    idle, recovery = idle / self.last.shape[1], recovery * self.last.shape[1]
        return down, recovery, idle

    def novelty(self, rows: Ints, option: int) -> float:
        """From 1 down to 0: how little `option` was seen in any common one of these segments."""
        most = 0.0
        for row in rows[1:]:
            if row != UNSEEN and self.clocks[row] > _COMMON * self.last.shape[1]:
                most = max(most, 1 / (1.0 + self.tries[row, option]) ** 2)
        return most

    def before(self, row: int, option: int, hazard: float) -> float:
        lasted = self.chance(row, option)
        return lasted + hazard * (1 - lasted)

    def learn(
        self, rows: Ints, number: int, option: int, loss: float, usual: float
    ) -> tuple[float, float]:
        """Bayes's rule. Returns the chances of an outage for everyone, and in the segments."""
        usual = min(max(usual, _RAREST), _DOWN)
        ratio = (_DOWN / usual) ** loss * ((1 - _DOWN) / (1 - usual)) ** (1 - loss)
        hazard, calm = _HAZARD / max(len(rows) - 1, 1), 1.0
        for row in rows:
            if row != UNSEEN:
                calm *= 1 - self.before(row, option, _HAZARD if row == EVERYONE else hazard)
        factor, local = ratio / (calm + (1 - calm) * ratio), 0.0
        for row in rows:
            if row != UNSEEN:
                self.tries[row, option] += 1
            # Failures are often reported sooner than the successes that went out before them.
            if row != UNSEEN and (ratio >= 1 or number >= self.numbers[row, option]):
                chance = self.before(row, option, _HAZARD if row == EVERYONE else hazard) * factor
                if ratio < 1 or self.chances[row, option] < _HAZARD:
                    self.first[row, option] = self.clocks[row]
                if ratio >= 1:
                    self.numbers[row, option] = max(number, self.numbers[row, option])
                self.chances[row, option], self.last[row, option] = chance, self.clocks[row]
                if row != EVERYONE:
                    local += chance * (1 - local)
        return float(self.chances[EVERYONE, option]), local


@state()
class Segments(NamedTuple):
    effects: Effects
    outages: LocalOutages

    def advance(self, rows: Ints) -> None:
        """End a report."""
        for row in rows:
            if row != UNSEEN:
                self.outages.clocks[row] += 1
                self.effects.advance(row)


def new_segments(rows: int, d: int) -> Segments:
    variances = np.empty((rows, len(_VARIANCES), d + 1), np.float32)
    variances[:, :, :d], variances[:, :, d] = _VARIANCES[:, :1], _VARIANCES[:, 1]
    first, last, numbers, tries = (np.zeros((rows, d), np.int64) for _ in range(4))
    chances, clocks = np.zeros((rows, d), np.float32), np.zeros(rows, np.int64)
    outages = LocalOutages(chances, first, last, numbers, tries, clocks)
    return Segments(Effects(0 * variances, variances), outages)
