"""The contextual method whose regret shrinks with the best policy's loss."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lowloss.actions.base import NO_ACTION
from lowloss.base.arrays import Floats, Ints
from lowloss.base.checks import number
from lowloss.baselines.regression import Regression, _Regressing
from lowloss.baselines.support import require_one
from lowloss.compiled.jit import State, plain_state
from lowloss.policies.base import Chooser, Law, Setting, Turn, new_law

# A forecast of exactly 0 would make the chances 0 / 0.
_LEAST_FORECAST = 1e-12


class FastCB(_Regressing):
    """Logistic regression on context, with chances that fall as the gap to the best grows.

    Play option i with chance y_b / (A y_b + γ (y_i - y_b)), and b with what is left.

    y holds the forecast losses of the A options on offer, and b is the least. From Foster and
    Krishnamurthy (2021), "Efficient first-order contextual bandits". If the true means are among
    the forecaster's models, and its regret in log loss is R, then γ ≈ √(A L* / R) gives an expected
    regret of O(√(A L* R) + A R), where L* is the loss of the best map from contexts to options.

    The forecaster here is online logistic regression by Laplace's approximation, whose R is not
    proved. The default γ is ours: A (2 + √(the loss so far)). It takes one option a round.
    """

    gamma: float | None
    _logistic = True

    def __init__(
        self,
        gamma: float | None = None,
        *,
        ridge: float = 0.5,
        width: int = 96,
        learned: Mapping[str, Any] | None = None,
    ) -> None:
        self._set(gamma=None if gamma is None else number("gamma", gamma, 0, 1e12))
        self._set_model(ridge, width, learned)

    def _start(self, setting: Setting) -> State:
        require_one(self, setting)
        options = setting.actions.options
        return GapChooser(self._regression(options), self.gamma, np.zeros(1), new_law(len(options)))


def gap_chances(forecasts: Floats, gamma: float) -> Floats:
    """Reweighted inverse gap weighting."""
    best = forecasts.argmin()
    least = forecasts[best]
    chances: Floats = least / (len(forecasts) * least + gamma * (forecasts - least))
    chances[best] += 1 - chances.sum()
    return chances


@plain_state(Chooser)
class GapChooser(NamedTuple):
    model: Regression
    gamma: float | None
    lost: Floats  # one cell
    law: Law  # scratch

    def choose(self, turn: Turn, action: Ints) -> int:
        self.law.chances[:] = 0
        return self.weigh(turn, action, self.law)

    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        if not (count := int(turn.available.sum())):
            return NO_ACTION
        logits, _ = self.model.forecast(self.model.inputs(turn.context.features, False))
        forecasts = np.maximum((1 + np.tanh(logits[turn.available] / 2)) / 2, _LEAST_FORECAST)
        gamma = count * (2 + math.sqrt(self.lost[0])) if self.gamma is None else self.gamma
        law.chances[turn.available] = gap_chances(forecasts, gamma)
        action[0] = turn.rng.weighted(law.chances)
        return 1

    def learn(self, turn: Turn, seen: Ints, losses: Floats, size: int) -> None:
        x = self.model.inputs(turn.context.features, True)
        for i, loss in zip(seen.tolist(), losses.tolist(), strict=True):
            self.model.learn(x, i, loss, True)
        # In a log that others made, no loss is its own, so it counts the least that was seen.
        self.lost[0] += losses[0] if size else losses.min()
