"""Tables drawn from the model, for `simulate`: one filter is true of all, with no spikes."""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints
from lowloss.compiled.jit import inlined, kernel, state
from lowloss.compiled.random import Rng
from lowloss.models.bank import LEVEL_TIME, SPREAD, TIDE, TIDE_TIME, WANDER, WANDER_TIME
from lowloss.models.belief import Belief
from lowloss.models.flips import to_loss
from lowloss.models.noise import COINS
from lowloss.models.outages import KINDS, lasting
from lowloss.priors.base import Source

_UP = -1


@state(Source)
class ModelTable(NamedTuple):
    belief: Belief  # never updated
    dispersion: float  # that of a belief that has none yet
    filter: Ints  # one cell: the one that is true
    shared: Floats  # the centre, and the tide
    level: Floats  # less the centre
    wander: Floats
    outage: Ints  # its kind, or _UP
    age: Floats
    row: Floats
    totals: Floats

    def begin(self, rng: Rng) -> None:
        _begin(self, rng)

    def emit(self, round: int, seen: Ints, rng: Rng, losses: Floats) -> None:
        _draw_row(self, round, rng)
        for n in range(len(seen)):
            losses[n] = self.row[seen[n]]

    def sum_up(self, rounds: int, rng: Rng, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = self.totals[i]


def new_source(belief: Belief, dispersion: float) -> ModelTable:
    d = len(belief.seen_at)
    level, wander, age, row, totals = np.zeros((5, d))
    first, outage = np.zeros(1, np.int64), np.full(d, _UP)
    return ModelTable(
        belief, dispersion, first, np.zeros(2), level, wander, outage, age, row, totals
    )


@kernel
def _begin(self: ModelTable, rng: Rng) -> None:
    filters, outages = self.belief.filters, self.belief.outages
    k = self.filter[0] = rng.weighted(filters.weights.common)
    centre = filters.centre[k] + math.sqrt(filters.centre_variance[k]) * rng.normal()
    self.shared[0] = centre
    self.shared[1] = filters.tide[k] + math.sqrt(filters.tide_variance[k]) * rng.normal()
    for i in range(len(self.level)):
        variance = max(filters.level_variance[i, k], 1e-18)
        error, slope = math.sqrt(variance) * rng.normal(), filters.covariance[i, k] / variance
        rest = math.sqrt(max(filters.wander_variance[i, k] - slope**2 * variance, 0.0))
        self.level[i] = filters.level[i, k] + (filters.level_slope[i, k] - 1) * centre + error
        self.wander[i] = filters.wander[i, k] + filters.wander_slope[i, k] * centre
        self.wander[i] += slope * error + rest * rng.normal()
        if rng.uniform() < outages.forecast(i, self.belief.seen_at[i], self.belief.tick[0])[0]:
            self.outage[i] = outages.chance[i].argmax()
            self.age[i] = self.belief.tick[0] - outages.began[i, self.outage[i]]


@kernel
def _draw_row(self: ModelTable, round: int, rng: Rng) -> None:
    """Draw this round's losses, and move on to the next."""
    belief, outages, cycle = self.belief, self.belief.outages, self.belief.cycle
    sizes, phase = belief.filters.bank[:, self.filter[0]], (cycle.phase[0] + round) % cycle.period
    for i in range(len(self.row)):
        mean = to_loss(self.shared.sum() + self.level[i] + self.wander[i] + cycle.shape(i, phase))
        dispersion = belief.dispersion.of(i, mean) if belief.dispersion.known() else self.dispersion
        for kind in range(KINDS):
            if self.outage[i] == _UP and rng.uniform() < outages.hazard(i, kind):
                self.outage[i], self.age[i] = kind, 0
        if self.outage[i] != _UP:
            mean = to_loss(outages.start(self.outage[i], mean))
            if rng.uniform() > lasting(self.age[i], 1.0, outages.youngest):
                self.outage[i] = _UP
            self.age[i] += 1
        if dispersion > COINS or mean >= 1:
            self.row[i] = rng.uniform() < mean
        else:
            self.row[i] = rng.beta(mean * (1 / dispersion - 1), (1 - mean) * (1 / dispersion - 1))
        self.totals[i] += self.row[i]
        self.level[i] = _stepped(self.level[i], sizes[SPREAD], sizes[LEVEL_TIME], rng)
        self.wander[i] = _stepped(self.wander[i], sizes[WANDER], sizes[WANDER_TIME], rng)
    self.shared[1] = _stepped(self.shared[1], sizes[TIDE], sizes[TIDE_TIME], rng)


@inlined
def _stepped(x: float, size: float, time: float, rng: Rng) -> float:
    if size == 0 or math.isinf(time):
        return x
    return x * math.exp(-1 / time) + size * math.sqrt(-math.expm1(-2 / time)) * rng.normal()
