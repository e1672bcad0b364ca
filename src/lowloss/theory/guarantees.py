"""`bounds`: which of the paper's theorems cover a game, and what each promises."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from lowloss.actions.base import Actions, as_actions
from lowloss.base.arrays import Floats
from lowloss.base.checks import MAX_ROUNDS, number
from lowloss.base.errors import LowlossError
from lowloss.engine.setup import horizon_of
from lowloss.feedback import AnyFeedback, Feedback
from lowloss.policies.base import Policy, as_policy
from lowloss.policies.thompson import Thompson
from lowloss.priors.base import RATES, TOTALS, Prior, as_prior
from lowloss.table import LossTable
from lowloss.theory import formulas
from lowloss.theory.facts import Facts, facts_of
from lowloss.theory.formulas import Shape
from lowloss.theory.rarity import checked_threshold
from lowloss.theory.theorems import THEOREMS, Case


@dataclass(frozen=True)
class Bound:
    """An upper bound on the regret, in expectation under the prior that the policy uses."""

    name: str
    value: float
    constants: Literal["paper", "derived"]
    """"paper" if the paper prints this very formula; "derived" if the constants are lowloss's."""
    assumptions: tuple[str, ...]
    parameters: Mapping[str, float] = field(default_factory=dict)
    """The quantities that went into the formula."""

    def __str__(self) -> str:
        whose = "as in the paper" if self.constants == "paper" else "constants derived by lowloss"
        return f"{self.value:,.5g} ({self.name}, {whose})"


@dataclass(frozen=True)
class Bounds:
    """Every bound that covers a game, and why each of the others does not."""

    applicable: Mapping[str, Bound]
    """By name, tightest first."""
    excluded: Mapping[str, str]
    """By name: the assumption that fails."""
    reason: str | None = None
    """Why no bound applies, if none does."""

    @property
    def tightest(self) -> Bound | None:
        return next(iter(self.applicable.values()), None)

    def __str__(self) -> str:
        return "\n".join(map(str, self.applicable.values())) or f"no bound: {self.reason}"


def bounds(
    actions: Actions,
    prior: Prior | None,
    policy: Policy | None = None,
    *,
    horizon: int | None = None,
    feedback: AnyFeedback = "semi-bandit",
    truth: Prior | LossTable | None = None,
    best_loss: float | None = None,
    max_best_loss: float | None = None,
) -> Bounds:
    """The bounds on the expected regret of `policy` (by default `Thompson()`) under `prior`.

    The arguments are those of `simulate`; `truth` may also be a table that is replayed. With
    `prior=None` the bounds cover every prior with E[L*] ≤ `best_loss` and L* ≤ `max_best_loss`.

    Notes:
        E[L*], the cap on L* and the best action's chances are exact for `Scenarios`. For
        `Bernoulli`, E[L*] is bounded from above and the cap is m T. Where the chances are not known
        exactly, or actions differ in size, the worst case is taken.

        A graph's numbers are exact for components of up to 40 options (α) or 16 (mas), on the 100
        commonest graphs. Otherwise they are upper bounds, named `…_at_most` in `parameters`.
    """
    actions = as_actions(actions)
    policy = Thompson() if policy is None else as_policy(policy)
    prior = None if prior is None else as_prior(prior)
    if prior is not None and (best_loss, max_best_loss) != (None, None):
        raise LowlossError("a prior sets best_loss and max_best_loss itself; pass prior=None.")
    if isinstance(truth, LossTable):
        return _none("a replayed table was not drawn from the prior")
    truth = prior if truth is None else as_prior(truth, "truth")
    rounds = horizon_of(horizon, prior, truth)
    seen = Feedback.of(feedback, actions.options, actions._largest, rounds)
    if policy._target not in (TOTALS, RATES):
        return _none(f"the theorems are about Thompson, not {type(policy).__name__}")
    if policy._target != TOTALS or rounds is None:
        return _none("the theorems need a horizon, and Thompson's whole-horizon target")
    if truth is not prior and truth != prior:
        return _none("the tables are not drawn from the prior that the policy uses")
    tables = None if prior is None else prior._tables
    if seen.law is not None and seen.law.reads_losses and tables is None:
        return _none("the graph depends on the losses, and only Scenarios learns what it says")
    gamma = checked_threshold(policy._threshold, len(actions.options))
    if prior is None:
        facts: Facts | None = _stated(actions._largest * rounds, best_loss, max_best_loss)
    else:
        facts = facts_of(prior, actions, rounds)
    if facts is None:
        return _none(
            f"the theorems need losses in [0, 1] and exact draws of the totals, which "
            f"{type(prior).__name__} does not promise"
        )
    if gamma and not facts.exact_law:
        return _none(
            "here the threshold may be applied to a pool of draws, which only approximates the "
            "paper's algorithm"
        )

    case = Case(_shape(actions), rounds, seen, facts, gamma, prior)
    applicable, excluded = [], {}
    for theorem in THEOREMS:
        if failed := [need.text for need in theorem.needs if not need.holds(case)]:
            excluded[theorem.name] = f"it needs {failed[0]}"
            continue
        value, parameters = theorem.evaluate(case)
        assumptions = (*_ALWAYS, *(need.text for need in theorem.needs))
        applicable.append(Bound(theorem.name, value, theorem.constants, assumptions, parameters))
    applicable.sort(key=lambda bound: bound.value)
    return Bounds({bound.name: bound for bound in applicable}, excluded)


def best_threshold(
    actions: Actions, max_best_loss: float, *, rule: Literal["bound", "paper"] = "bound"
) -> float:
    """The threshold for `Thompson` when L* is known never to pass `max_best_loss`.

    By default it minimises the bound of Theorems 13 and 14. `rule="paper"` gives the paper's own
    m log²(L)/L, which must lie in [1/L, 1/(2d)]: with d = 10 and m = 1 that takes L ≥ 937.
    """
    shape = _shape(as_actions(actions))
    cap = number("max_best_loss", max_best_loss, 0, MAX_ROUNDS * shape.largest)
    if rule == "paper":
        gamma = shape.largest * math.log(cap) ** 2 / cap if cap > math.e else math.inf
        if gamma > 1 / (2 * shape.d):
            raise LowlossError(
                f"max_best_loss {cap:g} is too small for the paper's threshold, which must be at "
                f'most 1/(2d) = {1 / (2 * shape.d):.3g}. Use rule="bound".'
            )
        return gamma
    if rule != "bound":
        raise LowlossError(f'rule must be "bound" or "paper", not {rule!r}.')
    return _argmin(lambda gamma: formulas.thresholded(shape, cap, cap, gamma), 1 / shape.d)


_ALWAYS = (
    "tables drawn from the prior that the policy uses",
    "losses in [0, 1]",
    "exact Thompson sampling of the whole-horizon totals",
)


def _argmin(bound: Callable[[Floats], Floats], limit: float) -> float:
    """Where `bound` is least, below `limit`, to about 1%."""
    candidates = limit * np.geomspace(1e-12, 0.99, 3000)
    return float(candidates[bound(candidates).argmin()])


def _none(reason: str) -> Bounds:
    return Bounds({}, {theorem.name: reason for theorem in THEOREMS}, reason)


def _shape(actions: Actions) -> Shape:
    return Shape(len(actions.options), actions._smallest, actions._largest)


def _stated(most: float, best_loss: float | None, max_best_loss: float | None) -> Facts:
    cap = most if max_best_loss is None else min(most, number("max_best_loss", max_best_loss, 0))
    mean = cap if best_loss is None else min(cap, number("best_loss", best_loss, 0))
    return Facts(mean, cap, exact_law=True)
