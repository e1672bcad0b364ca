"""Optimism and Thompson sampling on one linear model an option."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints
from lowloss.base.checks import number
from lowloss.baselines.leader import Scorer, leader
from lowloss.baselines.regression import Regression, _Regressing
from lowloss.compiled.jit import State, plain_state, state
from lowloss.compiled.random import Rng
from lowloss.policies.base import Chooser, Law, Setting, Turn


class _Linear(_Regressing):
    @property
    def _takes_offsets(self) -> bool:
        return True

    def _chooser(self, setting: Setting, optimism: float, spread: float) -> State:
        d = len(setting.actions.options)
        player = leader(Normals(np.zeros(d), np.zeros(d), spread > 0), setting)
        return LinearChooser(self._regression(setting.actions.options), player, optimism, spread)


class LinUCB(_Linear):
    """Ridge regression on context, with a bonus for uncertainty.

    Play the action with the greatest θ·x + `alpha` √(xᵀ A⁻¹ x), summed over its options.

    Each option has a ridge regression of its reward, 1 - loss, on the request's features x, with
    A = `ridge` I + Σ x xᵀ: Algorithm 1 of Li, Chu, Langford and Schapire (2010), "A
    contextual-bandit approach to personalized news article recommendation". It takes any action
    set, and learns from every loss shown.
    """

    alpha: float

    def __init__(
        self,
        alpha: float = 0.3,
        *,
        ridge: float = 1,
        width: int = 96,
        learned: Mapping[str, Any] | None = None,
    ) -> None:
        self._set(alpha=number("alpha", alpha, 0, 1e6))
        self._set_model(ridge, width, learned)

    def _start(self, setting: Setting) -> State:
        return self._chooser(setting, self.alpha, 0.0)


class LinearThompson(_Linear):
    """Thompson sampling from a ridge regression on context.

    Play the best action for weights drawn from N(θ, `scale`² A⁻¹), with θ and A as in `LinUCB`.

    From Agrawal and Goyal (2013), "Thompson sampling for contextual bandits with linear payoffs",
    with one block of weights an option. Their bound needs a far larger scale than works well.
    """

    scale: float

    def __init__(
        self,
        scale: float = 0.1,
        *,
        ridge: float = 1,
        width: int = 96,
        learned: Mapping[str, Any] | None = None,
    ) -> None:
        self._set(scale=number("scale", scale, 0, 1e6))
        self._set_model(ridge, width, learned)

    def _start(self, setting: Setting) -> State:
        return self._chooser(setting, 0.0, self.scale)


@state(Scorer)
class Normals(NamedTuple):
    """Independent normal scores, which their owner writes before each choice."""

    means: Floats
    deviations: Floats
    random: bool

    def update(self, round: int, seen: Ints, losses: Floats) -> None:
        return

    def score(self, round: int, rng: Rng, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = self.means[i] + self.deviations[i] * rng.normal()

    def atoms(self) -> int:
        return 0 if self.random else 1

    def atom(self, round: int, k: int, out: Floats) -> float:
        for i in range(len(out)):
            out[i] = self.means[i]
        return 1.0


@plain_state(Chooser)
class LinearChooser(NamedTuple):
    model: Regression
    leader: State
    optimism: float
    spread: float

    def choose(self, turn: Turn, action: Ints) -> int:
        return int(self.leader.choose(self.scored(turn), action))

    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        return int(self.leader.weigh(self.scored(turn), action, law))

    def learn(self, turn: Turn, seen: Ints, losses: Floats, size: int) -> None:
        x = self.model.inputs(turn.context.features, True)
        for i, loss in zip(seen.tolist(), losses.tolist(), strict=True):
            self.model.learn(x, i, loss, False)

    def scored(self, turn: Turn) -> Turn:
        """Write the scores, and return the turn without what compiled code cannot take."""
        rewards, deviations = self.model.forecast(self.model.inputs(turn.context.features, False))
        self.leader.scorer.means[:] = 1 - rewards - self.optimism * deviations
        self.leader.scorer.deviations[:] = self.spread * deviations
        return turn._replace(context=0)
