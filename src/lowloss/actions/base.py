"""The interface of action sets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import islice
from typing import ClassVar, Protocol

from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import Option
from lowloss.base.description import Description
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State
from lowloss.compiled.random import Rng

# Totals tie when they differ by at most this share of their size: 0.1 + 0.2 ties with 0.3.
TIE = 1e-12

NO_ACTION = -1
CANNOT_COUNT = -1.0


class Minimizer(Protocol):
    """The state of an action set. An action is a list of distinct option indices."""

    @abstractmethod
    def minimize(self, costs: Floats, available: Mask, rng: Rng, action: Ints) -> int:
        """Write the cheapest action among available options; return its size, or NO_ACTION.

        `costs` has one finite entry an option, of any sign, and is left as it is. `action` has
        room for every option. Ties are broken at random, by a rule that favours no option.
        """

    def share(
        self, costs: Floats, available: Mask, rare: Mask, weight: float, out: Floats
    ) -> float:
        """With A* uniform over the cheapest actions, return P(A* holds no rare option).

        Adds weight × P(i ∈ A*, and A* holds no rare option) to out[i]. Sets that cannot count
        their ties return CANNOT_COUNT.
        """
        return CANNOT_COUNT

    def picks_one(self) -> bool:
        """Whether the actions are exactly the single options."""
        return False


class Actions(Description, ABC):
    """A set of actions over `options`: the base of `Choose`, `Paths` and the rest.

    Notes:
        Each round the policy gives every option a cost, and the set finds the cheapest action. So
        only `Explicit` holds a list of actions. `options` gives the options in order. Nodes and
        groups may also be named by floats or tuples. A set may have 1,000,000 options. One with no
        action is refused when it is built, and so is an `available` that leaves none.

        Ties are broken at random, by a rule that favours no option. Totals tie when they differ by
        at most 1e-12 of their size. `Choose`, `Groups`, `Explicit` and `Paths` without cycles are
        uniform over the tied actions, and under `Scenarios` always give exact probabilities.

        The paper gives every action exactly m options. Where sizes run from k to m, add m - k
        options that never lose, and pad each action with them. No loss changes, and Thompson
        sampling without a threshold chooses as before. So the paper's bounds hold with d + m - k
        options. You do not add the padding yourself.
    """

    options: tuple[Option, ...]
    # Bounds on the size of an action. They are equal only if every action has that size.
    _smallest: int
    _largest: int
    # Whether equal costs give every cheapest action exactly the same chance.
    _uniform_ties: ClassVar[bool] = False
    # Whether the user listed the actions, so that `_enumerate` needs no limit.
    _listed: ClassVar[bool] = False

    @property
    def _any_m(self) -> int:
        """m, if the actions are all the sets of m options; otherwise 0."""
        return 0

    def __eq__(self, other: object) -> bool:
        # Equal dicts of edges or groups may still put the options in different orders.
        return (
            isinstance(other, Actions) and self.options == other.options and super().__eq__(other)
        )

    __hash__ = Description.__hash__

    @abstractmethod
    def _start(self) -> State:
        """A fresh `Minimizer`."""

    @abstractmethod
    def _enumerate(self) -> Iterator[tuple[int, ...]]:
        """Each action once, as sorted indices. Only exact analysis of small games uses this."""

    def _every_action(self, limit: int) -> list[tuple[int, ...]]:
        actions = list(islice(self._enumerate(), limit + 1))
        if len(actions) > limit:
            raise LowlossError(f"{self!r} has more than {limit:,} actions, too many to list.")
        return actions

    def _as_minimized(self, costs: Floats, available: Mask) -> Floats:
        """The costs for which the minimiser's answer is exact. Only `check_actions` uses this."""
        return costs

    def _why_no_action(self, available: Mask) -> str:
        """For a message: why the options on offer make no action."""
        return f"the {int(available.sum())} available options make up no allowed action"


def as_actions(actions: object) -> Actions:
    """`actions` itself, if it is an action set."""
    if not isinstance(actions, Actions):
        raise LowlossError(
            f"actions must be an action set such as Choose(options, m), not {actions!r}."
        )
    return actions
