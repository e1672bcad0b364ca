"""The regularised leader that is near the best on both random and hostile losses."""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.baselines.marginals import Rule, by_marginals
from lowloss.baselines.simplex import TSALLIS, Simplex, new_simplex
from lowloss.baselines.support import require_one
from lowloss.compiled.jit import State, state
from lowloss.policies.base import Law, Policy, Setting, Turn


class TsallisINF(Policy):
    """Follow the leader, regularised by Tsallis's entropy.

    Play option i with chance 4 / (η (L_i - x))², where x makes the chances sum to 1.

    L sums the losses divided by their chances, and η = 2 / √t in round t, with or without a
    horizon. From Zimmert and Seldin (2021), "Tsallis-INF", whose Theorem 1 bounds the expected
    regret by 4 √(d T) + 1. It takes one option a round.
    """

    _uses_prior = False
    _in_turn = True

    def _start(self, setting: Setting) -> State:
        require_one(self, setting)
        simplex = new_simplex(len(setting.actions.options), 1, TSALLIS)
        return by_marginals(TsallisRule(simplex, np.ones(1, np.int64)))


@state(Rule)
class TsallisRule(NamedTuple):
    simplex: Simplex
    t: Ints  # one cell, counting from 1

    def fill(self, available: Mask, law: Law) -> None:
        self.simplex.fill(2 / math.sqrt(self.t[0]), available, law.chances)

    def step(self, turn: Turn, chances: Floats, seen: Ints, losses: Floats) -> None:
        self.simplex.totals[seen[0]] += losses[0] / chances[seen[0]]
        self.simplex.charge_absent(turn.available, losses[0])
        self.t[0] += 1
