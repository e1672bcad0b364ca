"""An action set that is known only through the user's own minimiser."""

import math
import reprlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from lowloss.actions.base import NO_ACTION, TIE, Actions, Minimizer
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import Option, listed, option_names, option_places, positions, whole
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, plain_state
from lowloss.compiled.random import Rng

Minimize: TypeAlias = Callable[[dict[Option, float]], Iterable[Option] | None]


class Custom(Actions):
    """The actions that your function `minimize` picks among.

    It is given {option: cost}, and returns the options of the cheapest action. Costs may be
    negative, and are infinite for options that are not available. Give `m` if all actions have that
    size.

    Notes:
        If every action holds an unavailable option, return such an action or None. An answer that
        is empty, has the wrong size, or holds an unknown or repeated option is an error. To break
        ties at random, each cost is raised by up to 1e-12 of the largest. Exact analysis needs a
        list of the actions, so use `Explicit` there. `testing.check_actions` tests your function
        against brute force, on at most 20,000 actions.
    """

    minimize: Minimize
    m: int | None
    _index: dict[Option, int]

    def __init__(
        self, options: Iterable[Option] | int, minimize: Minimize, *, m: int | None = None
    ) -> None:
        names = option_names(options)
        if not callable(minimize):
            raise LowlossError(
                f"minimize must be a function from {{option: cost}} to a list of options, not "
                f"{reprlib.repr(minimize)}."
            )
        m = None if m is None else whole("m", m, 1)
        if m is not None and m > len(names):
            raise LowlossError(f"cannot choose m = {m} of only {len(names)} options.")
        self._set(
            options=names,
            minimize=minimize,
            m=m,
            _index=positions(names),
            _smallest=m or 1,
            _largest=m or len(names),
        )

    def __eq__(self, other: object) -> bool:
        # As data, a function is only its name, which every lambda shares.
        return isinstance(other, Custom) and self._arguments() == other._arguments()

    __hash__ = Actions.__hash__

    def _start(self) -> State:
        return Delegated(self)

    def _enumerate(self) -> Iterator[tuple[int, ...]]:
        raise LowlossError(
            "a Custom action set cannot list its actions. Give them as Explicit(options, actions)."
        )

    def _why_no_action(self, available: Mask) -> str:
        missing = listed(self.options[i] for i in np.flatnonzero(~available))
        return f"{self._name()} found none without the unavailable options {missing}"

    def _name(self) -> str:
        return f"your minimiser {getattr(self.minimize, '__name__', type(self.minimize).__name__)}"

    def _ask(self, costs: Floats) -> list[int] | None:
        """The function's answer as checked indices."""
        named = dict(zip(self.options, costs.tolist(), strict=True))
        try:
            answer = self.minimize(named)
            if isinstance(answer, Iterator):
                # One more than could be right is enough to show a repeat, even if it never ends.
                answer = [name for name, _ in zip(answer, range(len(costs) + 1), strict=False)]
        except Exception as error:
            raise LowlossError(
                f"{self._name()} raised {error!r} on the costs {reprlib.repr(named)}. Costs may be "
                "negative, and are infinite for options that are not available."
            ) from error
        if answer is None:
            if np.isfinite(costs).all():
                raise LowlossError(
                    f"{self._name()} returned None although every option was available. It must "
                    "return a list of options."
                )
            return None
        where = f"the answer of {self._name()}"
        if isinstance(answer, Mapping):
            raise LowlossError(f"{where} must be a list of options, not {reprlib.repr(answer)}.")
        if isinstance(answer, np.ndarray):
            answer = answer.tolist()
        # True and 1.0 equal the option 1, so a mask could otherwise pass for a list of options.
        if isinstance(answer, list | tuple) and any(isinstance(x, bool | float) for x in answer):
            raise LowlossError(f"{where} must name options, but it is {reprlib.repr(answer)}.")
        places = option_places(answer, self._index, where)
        if not places:
            raise LowlossError(f"{where} is empty; an action holds at least one option.")
        if self.m not in (None, len(places)) and np.isfinite(costs[places]).all():
            raise LowlossError(f"{where} has size {len(places)}, but m is {self.m}.")
        # A set of strings changes its order between processes, and with it what a seed gives.
        return sorted(places) if isinstance(answer, set | frozenset) else places


@plain_state(Minimizer)
class Delegated(NamedTuple):
    actions: Custom

    def minimize(self, costs: Floats, available: Mask, rng: Rng, action: Ints) -> int:
        scale = np.abs(costs).max(where=available, initial=0) or 1.0
        # Only upward, so that a cost of zero does not turn negative.
        jitter = TIE * scale * np.random.default_rng(rng.key()).random(len(costs))
        places = self.actions._ask(np.where(available, costs + jitter, math.inf))
        if places is None or not available[places].all():
            return NO_ACTION
        action[: len(places)] = places
        return len(places)
