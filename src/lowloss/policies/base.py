"""The interface of policies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from lowloss.actions.base import Actions, Minimizer
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.description import Description
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, state
from lowloss.compiled.random import Rng
from lowloss.feedback import Feedback, Revealer
from lowloss.priors.base import Posterior, Prior
from lowloss.table import LossTable

# Returned, like NO_ACTION, in place of an action's size.
NO_POOL = -2


@dataclass(frozen=True)
class Setting:
    """What a policy may know before the game starts."""

    actions: Actions
    prior: Prior | None  # None exactly for a policy that uses none
    feedback: Feedback
    horizon: int | None
    # Whether an Agent plays it: reports may then be late, partial, missing, or of other options.
    live: bool = False
    # Whether `weigh` will be called in place of `choose`.
    weighs: bool = False
    # Whether each law serves one request alone, so that a smaller pool may stand in for it.
    brief: bool = False


@state()
class Law(NamedTuple):
    """The law that an action was drawn from."""

    chances: Floats  # each option's chance to be in the action
    rare: Mask  # the options that a threshold ruled out
    pool: Ints  # one cell: the number of draws that make up the law, or 0 if it is exact

    def clear(self) -> None:
        self.chances[:] = 0
        self.rare[:] = False
        self.pool[0] = 0


def new_law(d: int) -> Law:
    return Law(np.zeros(d), np.zeros(d, np.bool_), np.zeros(1, np.int64))


@dataclass
class Request:
    """The features of the request in hand. Whoever owns the player sets them between steps."""

    features: Mapping[str, Any] | None = None


# The rows of `Turn.tries`, which has a column for each option and a last one for all. LATEST is how
# many decisions had been made when it was last chosen, or 0. AWAITED is how often it was chosen
# since its last outcome was learned.
LATEST, AWAITED = range(2)


@state()
class Turn(NamedTuple):
    """All that a policy is given for one decision, and again when it learns from it."""

    round: int
    posterior: Posterior
    actions: Minimizer
    feedback: Revealer
    available: Mask
    # One an option, in losses a round, such as a known price. A policy that `_takes_offsets` adds
    # them to its costs before it minimises; for any other they are all 0.
    offsets: Floats
    context: State  # a `Request` for a policy that `_reads_context`; otherwise 0
    rng: Rng
    # For late reports; see LATEST. All 0 where each report comes before the next choice.
    tries: Ints
    evidence: Floats  # what bears on this decision alone: see `models.forecast`

    def believing(self, posterior: State) -> "Turn":
        """This turn with another posterior."""
        return Turn(
            self.round,
            posterior,
            self.actions,
            self.feedback,
            self.available,
            self.offsets,
            self.context,
            self.rng,
            self.tries,
            self.evidence,
        )

    def has_offsets(self) -> bool:
        found = False
        for offset in self.offsets:
            found |= offset != 0
        return found


class Chooser(Protocol):
    """The state of a policy. `action` has room for every option.

    A state that holds only scratch space says so with a property `stateless`.
    """

    @abstractmethod
    def choose(self, turn: Turn, action: Ints) -> int:
        """Write an action and return its size, or a negative code if there is none."""

    @abstractmethod
    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        """Like `choose`, and also fill the cleared `law`. It must not change what was learned."""

    def learn(self, turn: Turn, seen: Ints, losses: Floats, size: int) -> None:
        """Called after the posterior's update. The first `size` of `seen` were played."""
        return


def is_stateless(chooser: State) -> bool:
    """Whether neither choosing nor learning changes what `chooser` will do."""
    return bool(getattr(chooser, "stateless", False))


class Policy(Description, ABC):
    """A way to choose: the base of `Thompson`, `Tracking` and the baselines."""

    _uses_prior: bool = True
    # Whether each round's losses must all be reported before the next choice.
    _in_turn: ClassVar[bool] = False
    # Whether it reads the request's features itself, from `Turn.context`.
    _reads_context: ClassVar[bool] = False

    @property
    def _takes_offsets(self) -> bool:
        """Whether it counts `Turn.offsets` against the options."""
        return False

    @property
    def _target(self) -> int | None:
        """For a policy that plays the best action for a draw from the posterior: what it draws."""
        return None

    @property
    def _threshold(self) -> float:
        """The chance at or below which such a policy never plays an option."""
        return 0.0

    @abstractmethod
    def _start(self, setting: Setting) -> State:
        """A fresh `Chooser`, or a LowlossError if the policy does not support the setting."""

    def _given(self, history: LossTable) -> "Policy":
        """The policy for the rounds that follow `history`. Most leave history to the prior."""
        return self


def as_policy(policy: object) -> Policy:
    """`policy` itself, if it is a policy."""
    if not isinstance(policy, Policy):
        raise LowlossError(f"policy must be a policy such as Thompson(), not {policy!r}.")
    return policy
