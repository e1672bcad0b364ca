"""Follow the perturbed leader, with geometric resampling in the place of known chances."""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints
from lowloss.baselines.leader import Scorer, Scores, sampler_for
from lowloss.baselines.support import _Stepping
from lowloss.compiled.jit import State, state
from lowloss.compiled.random import Rng
from lowloss.policies.base import Chooser, Law, Setting, Turn


class PerturbedLeader(_Stepping):
    """Follow the perturbed leader, with geometric resampling.

    Play the cheapest action under η L - Z, with a fresh exponential draw Z for each option.

    L sums estimates K × loss, where K counts further draws of the action until one holds the
    option again, up to M. From Neu and Bartók (2016), "Importance weighting without importance
    weights", whose Theorem 1 gives the default: with D = ln(d/m) + 1, η = √(D / (2 d T)) and
    M = ⌈√(d T / (2 D)) / (e m)⌉. The expected regret is then at most 3 m √(2 d T D). With no
    horizon, round t takes T = t.

    It takes any action set, and calls its minimiser at most d + 1 times a round on average.
    """

    def _start(self, setting: Setting) -> State:
        d, m = len(setting.actions.options), setting.actions._largest
        scorer = Perturbed(
            np.zeros(d),
            np.ones(1, np.int64),
            setting.horizon or 0,
            self.eta or 0.0,
            math.log(d / m) + 1,
            m,
        )
        return Resampler(
            scorer, sampler_for(setting), np.zeros(d), np.zeros(d, np.int64), np.zeros(d)
        )


@state(Scorer)
class Perturbed(NamedTuple):
    totals: Floats  # L
    t: Ints  # one cell, counting from 1
    horizon: int  # or 0
    fixed: float  # η, or 0 to tune it
    radius: float  # D
    m: int

    def update(self, round: int, seen: Ints, losses: Floats) -> None:
        """Add estimates, not the losses themselves."""
        for k in range(len(seen)):
            self.totals[seen[k]] += losses[k]

    def score(self, round: int, rng: Rng, out: Floats) -> None:
        eta = self.fixed or math.sqrt(self.radius / (2 * self.cells()))
        for i in range(len(out)):
            out[i] = eta * self.totals[i] - rng.exponential()

    def most_draws(self) -> int:
        """M."""
        return math.ceil(math.sqrt(self.cells() / (2 * self.radius)) / (math.e * self.m))

    def cells(self) -> float:
        """d T."""
        return float(len(self.totals) * (self.horizon or self.t[0]))


@state(Chooser)
class Resampler(NamedTuple):
    scorer: State  # a Perturbed
    sampler: State
    waiting: Floats  # scratch: the loss of a played option that has not come up again, else 0
    again: Ints  # scratch for an action
    estimates: Floats  # scratch

    def choose(self, turn: Turn, action: Ints) -> int:
        scored = turn.believing(Scores(self.scorer, turn.round))
        return int(self.sampler.choose(scored, action))

    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        scored, start = turn.believing(Scores(self.scorer, turn.round)), turn.rng.word[0]
        size = self.sampler.weigh(scored, action, law)
        # `learn` goes on with this stream, so leave it where `choose` would have.
        turn.rng.word[0] = start
        self.choose(turn, self.again)
        return int(size)

    def learn(self, turn: Turn, seen: Ints, losses: Floats, size: int) -> None:
        if size == 0:
            return
        played, scored = seen[:size], turn.believing(Scores(self.scorer, turn.round))
        # An option that lost nothing is estimated at 0 whatever K is, so it is not waited for.
        self.waiting[:] = 0
        left, lost = 0, 0.0
        for k in range(size):
            self.waiting[played[k]] = self.estimates[k] = losses[k]
            left += losses[k] > 0
            lost += losses[k]
        for _ in range(self.scorer.most_draws() - 1):
            if left == 0:
                break
            drawn = self.sampler.choose(scored, self.again)
            for i in self.again[:drawn]:
                left -= self.waiting[i] > 0
                self.waiting[i] = 0
            for k in range(size):
                self.estimates[k] += self.waiting[played[k]]
        self.scorer.update(turn.round, played, self.estimates)
        for j in range(len(turn.available)):
            if not turn.available[j]:
                self.scorer.totals[j] += lost / size
        self.scorer.t[0] += 1
