"""A policy that the user writes as a class."""

import random
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lowloss.actions.base import NO_ACTION
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import Option, whole
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, kernel, plain_state
from lowloss.compiled.random import Rng, new_rng
from lowloss.extend.keeper import Keeper, Start, checked_start, name_of
from lowloss.models.forecast import Forecast, add_evidence, new_forecast
from lowloss.policies.base import Chooser, Law, Policy, Setting, Turn, new_law
from lowloss.priors.base import NoBelief, Posterior, known_losses
from lowloss.table import LossTable

MAX_POOL = 100_000


class CustomPolicy(Policy):
    """A policy of your own. `start(options)` returns a fresh object for each run or agent.

    - `costs(turn)` returns one number an option, and the action set's cheapest action is played.
    - Or else `probabilities(turn)` returns each option's chance, where one option is chosen.
    - `learn(turn, seen, losses)` gets an array of option indices, and one of their losses.

    `turn` has `round`, `available` (a mask), `rng` (NumPy's), `context` (a mapping or None) and,
    in `learn`, `chosen`: the indices in `seen` that this policy played. With `costs`, a decision's
    probabilities are the shares among `pool` calls, each on a copy of the object as it was.

    With `uses_prior`, the game's prior learns for it, and `learn` may be left out. To choose, it
    can then read `turn.draws(count)` from the posterior, and the default model's `turn.forecast`.

    Notes:
        Costs may be infinite, and those of options not on offer are ignored. An agent's own `costs`
        are added to them, scaled to [0, 1]. Probabilities are scaled to sum to 1 over the options
        on offer, and are logged exactly. Neither method is called for a pinned decision or a sticky
        repeat.

        History comes first, through `learn`, as the rounds up to -1. `turn.chosen` is empty for
        history, `record` and `evaluate`. In an agent's `learn`, `turn.available` is the latest
        offer.

        `turn.draws(count)` is count × options draws of the present mean losses. `turn.forecast` has
        these arrays by option: `mean`; `usual`, the mean while it is up; `doubt` and `noise`, the
        standard deviations of that and of one outcome; and `down`, a chance. Neither allows for
        context.
    """

    start: Start
    pool: int
    uses_prior: bool
    _reads_context = _holds_objects = True

    def __init__(self, start: Start, *, pool: int = 32, uses_prior: bool = False) -> None:
        self._set(start=checked_start("CustomPolicy", start), pool=whole("pool", pool, 1, MAX_POOL))
        self._set(uses_prior=bool(uses_prior), _uses_prior=bool(uses_prior))

    def __repr__(self) -> str:
        return f"CustomPolicy({name_of(self.start)})"

    def __eq__(self, other: object) -> bool:
        # As data, a class is only its name, which it keeps when a notebook defines it again.
        return isinstance(other, CustomPolicy) and self._arguments() == other._arguments()

    __hash__ = Policy.__hash__

    @property
    def _takes_offsets(self) -> bool:
        return True

    def _start(self, setting: Setting) -> State:
        keeper, version = Keeper(self.start, setting.actions.options, ()), np.zeros(1, np.int64)
        weighs = keeper.has("probabilities")
        keeper.require(("probabilities" if weighs else "costs", "learn")[: 2 - self.uses_prior])
        if not weighs:
            return OwnChooser(keeper, version, self.pool)
        if setting.actions._any_m != 1:
            raise LowlossError(
                f"{keeper.name}.probabilities is for choosing one option, as in Choose(options). "
                f"For {setting.actions!r}, write costs(turn) in its place."
            )
        return OwnWeigher(keeper, version)

    def _given(self, history: LossTable) -> Policy:
        taught = _Taught(self.start, history)
        return CustomPolicy(taught, pool=self.pool, uses_prior=self.uses_prior)


class _Taught:
    """A `start` whose objects have learned from `history`, as the rounds up to -1."""

    def __init__(self, start: Start, history: LossTable) -> None:
        self.__name__ = self.__qualname__ = name_of(start)
        self.start, self.history = start, history

    def __call__(self, options: tuple[Option, ...]) -> Any:
        thing, history = self.start(options), self.history
        for round, row in enumerate(known_losses(history) if hasattr(thing, "learn") else ()):
            if len(seen := np.flatnonzero(~np.isnan(row))):
                offered = np.ones(len(row), np.bool_)
                context = None if history.context is None else history.context[round]
                turn = UserTurn(round - len(history), offered, context, round, seen[:0])
                thing.learn(turn, seen, row[seen])
        return thing


class UserTurn:
    """What the user's policy is told of a turn."""

    def __init__(
        self,
        round: int,
        available: Mask,
        context: Mapping[str, Any] | None,
        key: int,
        chosen: Ints | None = None,
        choosing: Turn | None = None,
    ) -> None:
        self.round, self.available, self.context = int(round), np.array(available), context
        self.chosen, self._key, self._choosing = chosen, key, choosing

    @classmethod
    def of(cls, turn: Turn, rng: Rng, chosen: Ints | None = None) -> "UserTurn":
        believes = chosen is None and not isinstance(turn.posterior, NoBelief)
        context = turn.context.features
        return cls(
            turn.round, turn.available, context, rng.key(), chosen, turn if believes else None
        )

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self._key)

    @cached_property
    def forecast(self) -> Forecast:
        turn = self._believing("forecast")
        if not len(turn.evidence):
            raise LowlossError("only the default prior has a forecast; read turn.draws(count).")
        model: State = turn.posterior
        model.forecast(forecast := new_forecast(len(self.available)))
        add_evidence(forecast, turn.evidence)
        return forecast

    def draws(self, count: int) -> Floats:
        """`count` × options: draws from the posterior of each option's mean loss at present."""
        out = np.zeros((whole("count", count, 1, MAX_POOL), len(self.available)))
        _draw(self._believing("draws").posterior, new_rng(int(self.rng.integers(2**63))), out)
        return out

    def _believing(self, name: str) -> Turn:
        if self._choosing is None:
            raise LowlossError(
                f"turn.{name} is there while choosing, with CustomPolicy(..., uses_prior=True)."
            )
        return self._choosing


@kernel
def _draw(posterior: Posterior, rng: Rng, out: Floats) -> None:
    for k in range(len(out)):
        posterior.sample_outlook(rng, out[k])


def _learn(
    keeper: Keeper, version: Ints, turn: Turn, seen: Ints, losses: Floats, size: int
) -> None:
    if keeper.has("learn"):
        told = UserTurn.of(turn, turn.rng, seen[:size].copy())
        keeper.change(version, "learn", told, seen.copy(), losses.copy())


@plain_state(Chooser)
class OwnWeigher(NamedTuple):
    """Plays the probabilities that the user's object gives, which are so logged exactly."""

    keeper: Keeper
    version: Ints  # one cell

    def choose(self, turn: Turn, action: Ints) -> int:
        return self.weigh(turn, action, new_law(len(action)))

    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        keeper = self.keeper
        if not turn.available.any():
            return NO_ACTION
        if turn.offsets.any():
            raise LowlossError(f"{keeper.name} gives probabilities, so it cannot take costs.")
        answer = keeper.change(self.version, "probabilities", UserTurn.of(turn, turn.rng))
        chances = np.where(turn.available, keeper.numbers("probabilities", answer), 0)
        if not (chances.min() >= 0 and 0 < chances.sum() < np.inf):
            raise LowlossError(
                f"round {turn.round}: {keeper.name}.probabilities must be finite, none below 0, "
                "and above 0 for some option on offer."
            )
        law.chances[:] = chances / chances.sum()
        action[0] = turn.rng.weighted(law.chances)
        return 1

    def learn(self, turn: Turn, seen: Ints, losses: Floats, size: int) -> None:
        _learn(self.keeper, self.version, turn, seen, losses, size)


@plain_state(Chooser)
class OwnChooser(NamedTuple):
    keeper: Keeper
    version: Ints  # one cell
    draws: int

    def choose(self, turn: Turn, action: Ints) -> int:
        answer = self.keeper.change(self.version, "costs", UserTurn.of(turn, turn.rng))
        return self.minimize(turn, answer, turn.rng, action)

    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        keeper = self.keeper
        before = keeper.copy(keeper.current(self.version))
        size = self.choose(turn, action)
        if size < 0:
            return size
        # The other draws have a stream of their own, so that `learn` finds the turn's unchanged.
        rng, other = new_rng(new_rng(int(turn.rng.word[0])).key()), np.empty_like(action)
        shared = UserTurn.of(turn, rng)
        law.chances[action[:size]] = 1
        for _ in range(self.draws - 1):
            twin = keeper.copy(before, _reseeded(before, rng))
            shared.available = np.array(turn.available)
            drawn = self.minimize(turn, keeper.call(twin, "costs", shared), rng, other)
            law.chances[other[: max(drawn, 0)]] += 1
        law.chances[:] /= self.draws
        law.pool[0] = self.draws
        return size

    def learn(self, turn: Turn, seen: Ints, losses: Floats, size: int) -> None:
        _learn(self.keeper, self.version, turn, seen, losses, size)

    def minimize(self, turn: Turn, answer: object, rng: Rng, action: Ints) -> int:
        costs = np.where(turn.available, self.keeper.numbers("costs", answer), 0) + turn.offsets
        if not (finite := np.isfinite(costs)).all():
            if np.isnan(costs).any():
                option = self.keeper.options[np.isnan(costs).argmax()]
                raise LowlossError(
                    f"round {turn.round}: {self.keeper.name}.costs gave NaN for {option!r}."
                )
            # Minimisers need finite costs. One infinite cost outweighs all the finite ones.
            huge = 2 * np.abs(costs[finite]).sum() + 1
            costs = np.clip(costs, -huge, huge)
        return int(turn.actions.minimize(costs, turn.available, rng, action))


def _reseeded(thing: object, rng: Rng) -> dict[int, Any]:
    """New generators for those that `thing` keeps: a plain copy would repeat the same draw."""
    makers: dict[type, Any] = {
        np.random.Generator: np.random.default_rng,
        np.random.RandomState: lambda key: np.random.RandomState(key >> 32),
        random.Random: random.Random,
    }
    parts = getattr(thing, "__dict__", {}).values()
    return {id(part): makers[type(part)](rng.key()) for part in parts if type(part) in makers}
