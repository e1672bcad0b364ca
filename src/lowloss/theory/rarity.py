"""The bookkeeping of sections 4 and 6: rare options, loss estimators and rank blocks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lowloss.base.arrays import Floats, Mask
from lowloss.base.checks import MAX_OPTIONS, Option, number, whole
from lowloss.base.errors import LowlossError
from lowloss.policies.threshold import BOUNDARY
from lowloss.theory.potentials import ROUNDING, chances, strictly_between


@dataclass(frozen=True)
class RareSplit:
    """A law of the best action, split by a threshold."""

    rare: frozenset[Option]
    """The options that eq. 38 rules out. Every other option is common."""
    dropped: float
    """η of eq. 60, the chance that the best action holds a rare option: at most d γ."""
    play: Mapping[tuple[Option, ...], float]
    """The law that thresholded sampling plays (eq. 61)."""


@dataclass(frozen=True, eq=False)
class LossEstimates:
    """Table 1. Each field is a running sum, shaped like the losses."""

    rare_loss: Floats
    """Lᴿ: an option's loss while rare."""
    rare_estimate: Floats
    """Uᴿ: the part of it that was paid, over γ₂. Its mean is at most Lᴿ."""
    common_loss: Floats
    """Lᶜ: an option's loss while common."""
    common_estimate: Floats
    """Uᶜ: the part of it that was paid, each over its chance to be played. Its mean is Lᶜ."""


def split_rare(best_actions: Mapping[tuple[Option, ...], float], threshold: float) -> RareSplit:
    """The `rare` options (eq. 38), the chance `dropped`, and the chances to `play` (eq. 61).

    `best_actions` maps each action to its chance, as `Analysis.best_actions` does.
    """
    if not isinstance(best_actions, Mapping) or not all(isinstance(a, tuple) for a in best_actions):
        raise LowlossError(f"best_actions must map tuples of options to chances: {best_actions!r}.")
    law = chances("best_actions", list(best_actions.values()))
    if abs(law.sum() - 1) > ROUNDING:
        raise LowlossError(f"the chances of best_actions sum to {law.sum():g}, not 1.")
    options = list(dict.fromkeys(option for action in best_actions for option in action))
    actions = np.array([[o in action for o in options] for action in best_actions], np.bool_)
    play = without_rare(law, actions, checked_threshold(threshold, len(options)))
    return RareSplit(
        frozenset(o for o, chance in zip(options, play @ actions, strict=True) if chance == 0),
        float(law[play == 0].sum()),
        {action: float(p) for action, p in zip(best_actions, play, strict=True) if p > 0},
    )


def without_rare(law: Floats, actions: Mask, gamma: float) -> Floats:
    """Renormalise each law (… × A) over the actions that hold no rare option (eq. 38 and 61)."""
    members = actions.astype(np.float64)
    # Dropping one option lowers its partners' chances, so repeat until none is left at or below γ.
    while True:
        rare = law @ members <= gamma * BOUNDARY
        kept = np.where(rare @ members.T > 0, 0.0, law)
        if np.array_equal(kept, law):
            return np.asarray(kept / kept.sum(axis=-1, keepdims=True))
        law = kept


def checked_threshold(threshold: object, d: int) -> float:
    """γ, if it is safely below 1/d."""
    gamma = number("threshold", threshold, 0, 1)
    if gamma * d >= 1 - ROUNDING:
        raise LowlossError(
            f"threshold {gamma} is not below 1/d = {1 / d:.4g} for d = {d} options, "
            "so it could rule out every action."
        )
    return gamma


def loss_estimates(
    losses: ArrayLike,
    played: ArrayLike,
    probabilities: ArrayLike,
    rare: ArrayLike,
    *,
    gamma: float,
) -> LossEstimates:
    """The estimators of Table 1 along a run. Each argument is … × rounds × options.

    `played` and `rare` are masks, and `probabilities` holds each option's chance to be played.
    `gamma` is γ₂, the most that a rare option's chance can be.
    """
    gamma = strictly_between("gamma", gamma, 0, np.inf)
    named = {"losses": losses, "played": played, "probabilities": probabilities, "rare": rare}
    arrays = [chances(name, values) for name, values in named.items()]
    if arrays[0].ndim < 2 or len({array.shape for array in arrays}) > 1:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise LowlossError(f"all four arrays must be rounds × options, alike; they are {shapes}.")
    loss, was_played, chance, is_rare = arrays
    if (was_played > 0)[chance == 0].any():
        raise LowlossError("an option was played although its probability is 0.")
    weighted = np.divide(loss * was_played, chance, out=np.zeros_like(loss), where=chance > 0)
    steps = [
        loss * is_rare,
        loss * is_rare * was_played / gamma,
        loss * (1 - is_rare),
        weighted * (1 - is_rare),
    ]
    return LossEstimates(*(step.cumsum(axis=-2) for step in steps))


def rank_blocks(m: int) -> list[range]:
    """The dyadic blocks {1}, {2, 3}, {4, …, 7}, … of the ranks 1 to m (eq. 49).

    Rank j of the best action is its option with the j-th largest total, which is at most L*/j.
    """
    m = whole("m", m, 1, MAX_OPTIONS)
    return [range(2**k, min(2 ** (k + 1), m + 1)) for k in range(m.bit_length())]
