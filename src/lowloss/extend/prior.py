"""A prior that the user writes as its posterior, in plain NumPy."""

import copy
from typing import Any, NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.base.checks import Option
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, plain_state
from lowloss.compiled.random import Rng
from lowloss.extend.keeper import Keeper, Start, checked_start, name_of
from lowloss.priors.base import Posterior, Prior, Source

# An object with no `expected` is asked for this many draws in its place.
_DRAWS_FOR_A_MEAN = 256
_METHODS = ("update", "sample")


class CustomPrior(Prior):
    """A belief of your own. `start(options)` returns a fresh object for each run or agent.

    - `update(round, seen, losses)` gets an array of option indices, and one of their losses.
    - `sample(round, rng)` draws each option's mean loss from the belief, and changes nothing.

    Three more methods are optional. `expected(round)` gives the means of those draws.
    `sample_totals(horizon, rng)` draws each option's total over all rounds, for `Thompson` with a
    horizon, which otherwise uses `sample`. `table(horizon, rng)` draws rounds × options losses
    from the prior, so that `simulate` needs no `truth`.

    Notes:
        `update` is called as reports arrive, so in an agent `round` may go back. History counts as
        the first rounds. Without `expected`, 256 draws are averaged. `check_prior` needs `table`.
    """

    start: Start
    _orderless = _costly = _holds_objects = True

    def __init__(self, start: Start) -> None:
        self._set(start=checked_start("CustomPrior", start))

    def __repr__(self) -> str:
        return f"CustomPrior({name_of(self.start)})"

    def __eq__(self, other: object) -> bool:
        # As data, a class is only its name, which it keeps when a notebook defines it again.
        return isinstance(other, CustomPrior) and self.start == other.start

    __hash__ = Prior.__hash__

    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        keeper, first = Keeper(self.start, options, _METHODS), getattr(self.start, "_first", 0)
        return OwnPosterior(keeper, np.zeros(1, np.int64), np.zeros(1, np.int64), first, horizon)

    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        keeper = Keeper(self.start, options, _METHODS)
        if not hasattr(keeper.current(np.zeros(1, np.int64)), "table"):
            raise LowlossError(
                f"{keeper.name} has no method table(horizon, rng), so no losses can be drawn from "
                "it. Add one, or pass truth= to simulate."
            )
        return OwnTable(keeper, np.zeros((horizon, len(options))))

    def _after(self, posterior: State, options: tuple[Option, ...]) -> Prior:
        learned = posterior.keeper.copy(posterior.keeper.current(posterior.version))
        return CustomPrior(_Resumed(name_of(self.start), learned, options, posterior.round))


class _Resumed:
    """A `start` that copies an object which has learned from `_first` rounds of history."""

    def __init__(self, name: str, learned: Any, options: tuple[Option, ...], first: int) -> None:
        self.__name__ = self.__qualname__ = name
        self.learned, self.options, self._first = learned, options, first

    def __call__(self, options: tuple[Option, ...]) -> Any:
        if options != self.options:
            raise LowlossError("it goes by the options' places, so they cannot change")
        return copy.deepcopy(self.learned)


@plain_state(Posterior)
class OwnPosterior(NamedTuple):
    keeper: Keeper
    version: Ints  # one cell
    now: Ints  # one cell
    first: int  # the rounds of history, which the user's object counts too
    horizon: int | None

    @property
    def round(self) -> int:
        return self.first + int(self.now[0])

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        told = self.first + int(round), seen.copy(), losses.copy()
        self.keeper.change(self.version, "update", *told)
        self.advance(round)
        return True

    def advance(self, round: int) -> None:
        self.now[0] = max(self.now[0], round)

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        out[:] = self.ask("sample", self.round, np.random.default_rng(rng.key()))

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        self.sample_outlook(rng, out)

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        noise, horizon = np.random.default_rng(rng.key()), self.horizon or 1
        if self.has("sample_totals"):
            out[:] = self.ask("sample_totals", self.first + horizon, noise)
        else:
            out[:] = horizon * self.ask("sample", self.round, noise)

    def expected(self, out: Floats) -> None:
        if self.has("expected"):
            out[:] = self.ask("expected", self.round)
        else:
            noise = np.random.default_rng(0)
            draws = [self.ask("sample", self.round, noise) for _ in range(_DRAWS_FOR_A_MEAN)]
            out[:] = np.mean(draws, axis=0)

    def has(self, method: str) -> bool:
        return hasattr(self.keeper.current(self.version), method)

    def ask(self, method: str, *arguments: object) -> Floats:
        keeper = self.keeper
        values = keeper.numbers(
            method, keeper.call(keeper.current(self.version), method, *arguments)
        )
        if not (finite := np.isfinite(values)).all():
            i = finite.argmin()
            raise LowlossError(
                f"{keeper.name}.{method} gave {values[i]} for {keeper.options[i]!r}, not a finite "
                "number."
            )
        return values


@plain_state(Source)
class OwnTable(NamedTuple):
    keeper: Keeper
    table: Floats

    def begin(self, rng: Rng) -> None:
        keeper, shape = self.keeper, self.table.shape
        fresh = keeper.current(constant([0], np.int64))
        drawn = np.asarray(keeper.call(fresh, "table", shape[0], np.random.default_rng(rng.key())))
        numeric = drawn.dtype.kind in "biuf"
        if not (numeric and drawn.shape == shape and ((drawn >= 0) & (drawn <= 1)).all()):
            raise LowlossError(
                f"{keeper.name}.table must return {shape[0]} rounds × {shape[1]} options of losses "
                f"in [0, 1]. It returned shape {drawn.shape}."
            )
        self.table[:] = drawn

    def emit(self, round: int, seen: Ints, rng: Rng, losses: Floats) -> None:
        losses[:] = self.table[round, seen]

    def sum_up(self, rounds: int, rng: Rng, out: Floats) -> None:
        out[:] = self.table[:rounds].sum(axis=0)
