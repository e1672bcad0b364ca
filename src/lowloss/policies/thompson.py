"""The two policies that sample from a posterior."""

import math
from typing import Literal

from lowloss.base.checks import number, whole
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, is_compiled
from lowloss.policies.base import Policy, Setting
from lowloss.policies.explorer import exploring
from lowloss.policies.sampling import MAX_POOL_CELLS, sampler
from lowloss.policies.skipping import skipping
from lowloss.priors.base import OUTLOOK, RATES, TOTALS

# Without a threshold a pool's size changes no choice, only how finely probabilities are given.
# It shrinks from the most to the fewest draws so as to sample at most _POOL_COSTS costs.
_MOST_DRAWS, _FEWEST_DRAWS, _POOL_COSTS = 128, 16, 12_800
_BRIEF_DRAWS = 32
# With one, an option at the threshold is drawn this often, so its chance is known to about 18%.
_DRAWS_AT_THRESHOLD = 32
# Nearer to 1/d than this, rounding could make every option rare.
_MARGIN = 1 - 1e-9


class _Sampling(Policy):
    threshold: float | None
    pool: int | None

    def __init__(self, threshold: float | None = None, *, pool: int | None = None) -> None:
        self._set(
            threshold=None if threshold is None else number("threshold", threshold, 0, 1),
            pool=None if pool is None else whole("pool", pool, 1, MAX_POOL_CELLS),
        )
        if self.pool and self.threshold and self.pool * self.threshold < 1:
            raise LowlossError(
                f"a pool of {pool} draws cannot tell which options are under the threshold "
                f"{threshold}; it should be far larger than {1 / self.threshold:.0f}."
            )

    @property
    def _takes_offsets(self) -> bool:
        return True

    @property
    def _threshold(self) -> float:
        return self.threshold or 0.0

    def _sampler(self, target: int, setting: Setting) -> State:
        d, gamma = len(setting.actions.options), self._threshold
        if gamma * d >= _MARGIN:
            raise LowlossError(
                f"threshold {gamma} is not below 1/d = {1 / d:.4g} for d = {d} options, "
                "so it could rule out every action."
            )
        if self.pool:
            draws = self.pool
        elif gamma:
            draws = math.ceil(min(_DRAWS_AT_THRESHOLD / gamma, MAX_POOL_CELLS + 1))
        elif (setting.prior and setting.prior._costly) or not is_compiled(setting.actions._start()):
            draws = _FEWEST_DRAWS
        else:
            most = _BRIEF_DRAWS if setting.brief else _MOST_DRAWS
            draws = min(max(_POOL_COSTS // d, _FEWEST_DRAWS), most)
        rounds = (setting.horizon or 1) if target == TOTALS else 1
        chooser = sampler(target, rounds, gamma, draws, d, setting.actions._largest)
        return chooser if gamma else skipping(chooser, setting)


class Thompson(_Sampling):
    """The paper's algorithm: play each action with its chance to be best over the whole horizon.

    With `target="rate"`, or with no horizon, it is the textbook sampler. `threshold` is γ of
    section 7: options whose chance is at most γ are never played. Where the chances cannot be
    computed, `pool` draws stand in for them.

    Notes:
        Removing a rare option can make its partners rare, so removal repeats until none is left
        (eq. 38), and the other actions' chances are scaled to sum to 1 (eq. 61). A threshold of 1/d
        or more could remove everything, and is refused.

        Probabilities are exact under `Scenarios`, if the action set can count its ties or each
        table has one best action. They are exact to about 1e-9 under `Bernoulli` with one option a
        round, until options × the width of their totals passes 2,000,000 or a count passes 1e9.

        A pool has 128 draws by default, fewer past 100 options, and 16 at least or with your own
        Python. An option with chance p is missing from it with chance (1 - p)^pool, and is then
        logged with probability 0. The log tells such a zero from one that was imposed. With a
        threshold the pool has 32/γ draws, so a chance near γ is known to about 18%. It may hold
        4,000,000 options in all.

        `agent.probabilities()` averages several pools, so it is finer than a decision's. With
        `probabilities=False`, an agent chooses as the first run of `replay` does from that seed.
    """

    target: Literal["horizon", "rate"]

    def __init__(
        self,
        threshold: float | None = None,
        *,
        target: Literal["horizon", "rate"] = "horizon",
        pool: int | None = None,
    ) -> None:
        if target not in ("horizon", "rate"):
            raise LowlossError(f'target must be "horizon" or "rate", not {target!r}.')
        super().__init__(threshold, pool=pool)
        self._set(target=target)

    @property
    def _target(self) -> int:
        return TOTALS if self.target == "horizon" else RATES

    def _start(self, setting: Setting) -> State:
        return self._sampler(RATES if setting.horizon is None else self._target, setting)


class Tracking(_Sampling):
    """For live traffic: play the action with the least expected loss over the next few rounds.

    Under the default prior it plays the model's forecast, and explores where a try is worth its
    cost. It also rechecks every option for ever, which adds at most the share `recheck` to the
    expected loss. Under any other prior it samples what lasts, and averages over what passes.

    It is not the paper's, and has no regret bound. `threshold` and `pool` are as in `Thompson`.
    """

    recheck: float

    def __init__(
        self, threshold: float | None = None, *, pool: int | None = None, recheck: float = 0.003
    ) -> None:
        super().__init__(threshold, pool=pool)
        self._set(recheck=number("recheck", recheck, 0, 1))

    @property
    def _target(self) -> int:
        return OUTLOOK

    def _start(self, setting: Setting) -> State:
        chooser, actions = self._sampler(OUTLOOK, setting), setting.actions
        if setting.prior is None or not setting.prior._changes:
            return chooser
        return exploring(chooser, self.recheck, len(actions.options), actions._smallest)


def outlook_sampler(setting: Setting) -> State:
    """The `Chooser` that only minimises draws of `sample_outlook`, for baselines to build on."""
    return Thompson()._sampler(OUTLOOK, setting)
