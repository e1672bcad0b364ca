"""A cycle that was stated or found in history, and how strongly outcomes follow it now."""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.compiled.jit import state

# The strength is 1, with this variance. It wanders, so a cycle that stops or slips is dropped.
_VARIANCE = 0.25


@state()
class Cycle(NamedTuple):
    offsets: Floats  # points × options: of the log-odds, evenly spaced over a period
    period: int
    phase: Ints  # one cell: the round of the cycle
    strength: Floats  # its mean and its variance

    def shape(self, i: int, phase: int) -> float:
        points = len(self.offsets)
        before, rest = divmod(phase * points, self.period)
        step = self.offsets[(before + 1) % points, i] - self.offsets[before, i]
        return float(self.offsets[before, i] + step * rest / self.period)

    def of(self, i: int) -> float:
        """What it adds to option i's log-odds in this round."""
        return float(self.strength[0] * self.shape(i, self.phase[0])) if self.period > 1 else 0.0

    def turn(self, rounds: int) -> None:
        if self.period > 1:
            self.phase[0] = (self.phase[0] + rounds) % self.period
            kept = math.exp(-rounds / self.period)
            self.strength[0] = 1 + (self.strength[0] - 1) * math.sqrt(kept)
            self.strength[1] = _VARIANCE + (self.strength[1] - _VARIANCE) * kept

    def learn(self, i: int, pull: float, curvature: float) -> None:
        """Kalman's update, from the slope and curvature of a report's log-likelihood."""
        if self.period > 1:
            shape = self.shape(i, self.phase[0])
            self.strength[1] /= 1 + self.strength[1] * shape * shape * curvature
            self.strength[0] += self.strength[1] * shape * pull


def new_cycle(offsets: Floats, period: int, phase: int = 0) -> Cycle:
    return Cycle(constant(offsets), period, np.array([phase % period]), np.array([1, _VARIANCE]))
