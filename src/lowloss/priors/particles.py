"""The user's own hidden-state model, filtered with particles."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lowloss.base.arrays import Floats, Ints
from lowloss.base.checks import Option, whole
from lowloss.base.errors import LowlossError, LowlossWarning
from lowloss.compiled.jit import State, plain_state
from lowloss.compiled.random import Rng
from lowloss.priors.base import LOOK_AHEAD, Posterior, Prior, Source

States: TypeAlias = NDArray[Any]
Start: TypeAlias = Callable[[np.random.Generator, int], ArrayLike]
Move: TypeAlias = Callable[[np.random.Generator, States], ArrayLike]
Likelihood: TypeAlias = Callable[[States, Ints, Floats], ArrayLike]

MAX_COUNT = 1_000_000
# Shares of the particles: resample when fewer are effective, and warn when far fewer are.
_RESAMPLE, _COLLAPSE = 0.5, 0.02
# `Tracking` averages a few particles, since the model does not say what in them will last.
_BLEND = 8
# Futures simulated for one draw, to average out the noise of losses; the long run's rounds.
_FUTURES, _LONG_RUN = 256, 100


class Particles(Prior):
    """A hidden-state model of your own, as four NumPy functions on n states at once.

    - `start(rng, n)` draws n states of round 0, as an array with n rows.
    - `step(rng, states)` returns the states of the next round.
    - `emit(rng, states)` draws a round's losses, n × options, in the action set's order.
    - `likelihood(states, seen, losses)` gives, for each state, the chance or density that the
      options at the indices `seen` have these `losses`.

    Losses must be independent given the state. The posterior is approximate: a bootstrap filter
    of `count` particles, which warns when their effective number collapses.

    Notes:
        Put all that couples the losses, such as the hour or a shared shock, in the state. The error
        shrinks as 1/√`count`. Particles are resampled when fewer than half are effective, and the
        warning comes when fewer than 2% are. A parameter that `step` never changes loses its
        variety with each resampling, so let it move a little.

        The functions run as Python, and idle rounds are stepped one by one. For each decision,
        `Thompson` simulates a drawn particle to the horizon, or 100 rounds ahead for
        `target="rate"`. `Tracking` averages 8 drawn particles over 5 rounds, since the model does
        not say which parts of its state will last.
    """

    start: Start
    step: Move
    emit: Move
    likelihood: Likelihood
    count: int
    _costly = True

    def __init__(
        self, start: Start, step: Move, emit: Move, likelihood: Likelihood, *, count: int = 1000
    ) -> None:
        functions = {"start": start, "step": step, "emit": emit, "likelihood": likelihood}
        for name, function in functions.items():
            if not callable(function):
                raise LowlossError(f"Particles: {name} must be a function, not {function!r}.")
        self._set(**functions, count=whole("count", count, 2, MAX_COUNT))

    def __repr__(self) -> str:
        return f"<Particles: {self.count:,} of a model of your own>"

    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        model, rng, n = _Model(self, len(options)), np.random.default_rng(0), self.count
        states = model.start(rng, n)
        losses = model.emit(rng, states)
        # Without a horizon no totals are wanted, so none are kept.
        kept = losses if horizon else losses[:, :0]
        clock = np.zeros(2, np.int64)
        return Cloud(model, horizon or 0, states, np.full(n, 1 / n), kept, 0 * kept, clock)

    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        model = _Model(self, len(options))
        return Trajectory(model, model.start(np.random.default_rng(0), 1), np.zeros(len(options)))

    def _after(self, posterior: State, options: tuple[Option, ...]) -> Prior:
        start = _Resumed(posterior.states.copy(), posterior.weights.copy())
        return Particles(start, self.step, self.emit, self.likelihood, count=self.count)


@dataclass(frozen=True, eq=False)
class _Resumed:
    """A `start` that draws from the particles that some history left."""

    states: States
    weights: Floats

    def __call__(self, rng: np.random.Generator, n: int) -> States:
        return self.states[_systematic(self.weights, rng, n)]


def _systematic(weights: Floats, rng: np.random.Generator, n: int) -> Ints:
    """n indices, each particle within one of its expected number of times."""
    ends = np.cumsum(weights)
    points: Floats = (np.arange(n) + 1 - rng.random()) / n * ends[-1]
    return np.searchsorted(ends, points)


@dataclass(frozen=True)
class _Model:
    """The user's functions, with their answers checked. They get copies, free to change."""

    prior: Particles
    d: int

    def start(self, rng: np.random.Generator, n: int) -> States:
        states = np.array(self.prior.start(rng, n))
        if states.shape[:1] != (n,) or states.dtype.hasobject:
            raise LowlossError(
                f"Particles: start(rng, {n}) must return a numeric array with {n} rows, "
                f"not one of shape {states.shape} and type {states.dtype}."
            )
        return states

    def step(self, rng: np.random.Generator, states: States) -> States:
        moved = np.asarray(self.prior.step(rng, states.copy()))
        if moved.shape != states.shape or not np.can_cast(moved.dtype, states.dtype, "same_kind"):
            raise LowlossError(
                f"Particles: step returned {moved.dtype} of shape {moved.shape}, but the states "
                f"are {states.dtype} of shape {states.shape}."
            )
        return moved.astype(states.dtype, copy=False)

    def emit(self, rng: np.random.Generator, states: States) -> Floats:
        return _checked("emit", self.prior.emit(rng, states.copy()), (len(states), self.d), 1.0)

    def likelihood(self, states: States, seen: Ints, losses: Floats) -> Floats:
        answer = self.prior.likelihood(states.copy(), seen.copy(), losses.copy())
        return _checked("likelihood", answer, (len(states),), float(np.finfo(float).max))

    def future(self, rng: np.random.Generator, states: States, rounds: int) -> Floats:
        """Each option's loss over `rounds` rounds from these states on, averaged over them."""
        total = np.zeros(self.d)
        for round in range(rounds):
            states = self.step(rng, states) if round else states
            total += self.emit(rng, states).mean(axis=0)
        return total


def _checked(name: str, answer: ArrayLike, shape: tuple[int, ...], most: float) -> Floats:
    try:
        values = np.array(answer, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise LowlossError(f"Particles: {name} must return numbers: {error}") from None
    if values.shape != shape:
        raise LowlossError(f"Particles: {name} returned shape {values.shape}, not {shape}.")
    if not (valid := (values >= 0) & (values <= most)).all():
        wanted = "a loss in [0, 1]" if most == 1 else "a finite number ≥ 0 (and not a logarithm)"
        raise LowlossError(f"Particles: {name} returned {values[~valid][0]}, not {wanted}.")
    return values


@plain_state(Posterior)
class Cloud(NamedTuple):
    """Weighted particles. Each carries losses of its own for the cells that were not seen."""

    model: _Model
    horizon: int
    states: States
    weights: Floats
    current: Floats  # particles × options: this round's losses
    past: Floats  # particles × options: the totals of earlier rounds
    clock: Ints  # the current round, and the number of updates

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        self.advance(round)
        weights = self.weights * self.model.likelihood(self.states, seen, losses)
        if not weights.any():
            return False
        weights /= weights.max()
        weights /= weights.sum()
        n, effective = len(weights), 1 / (weights @ weights)
        if effective < _COLLAPSE * n:
            warnings.warn(
                f"Particles: the effective sample size fell below {_COLLAPSE:.0%} of the {n:,} "
                "particles, so the posterior is rough. Raise count, or widen the likelihood.",
                LowlossWarning,
                stacklevel=1,
            )
        self.weights[:] = weights
        self.clock[1] += 1
        if self.horizon:
            self.current[:, seen] = losses
        if effective < _RESAMPLE * n:
            kept = _systematic(weights, np.random.default_rng([1, self.clock[1]]), n)
            for array in (self.states, self.current, self.past):
                array[:] = array[kept]
            self.weights[:] = 1 / n
        return True

    def advance(self, round: int) -> None:
        while self.clock[0] < round:
            # The filter's own noise is named by the round, so equal reports give equal clouds.
            rng = np.random.default_rng([2, self.clock[0]])
            states = self.model.step(rng, self.states)
            if self.horizon:
                losses = self.model.emit(rng, states)
                self.past[:] += self.current
                self.current[:] = losses
            self.states[:] = states
            self.clock[0] += 1

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        k, noise = rng.weighted(self.weights), np.random.default_rng(rng.key())
        following = self.model.step(noise, self.states[k : k + 1])
        rest = self.model.future(noise, following, self.horizon - self.clock[0] - 1)
        out[:] = self.past[k] + self.current[k] + rest

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        out[:] = self.mean_ahead(rng, 1, _LONG_RUN)

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        out[:] = self.mean_ahead(rng, _BLEND, LOOK_AHEAD)

    def mean_ahead(self, rng: Rng, particles: int, rounds: int) -> Floats:
        """The loss per round over the next `rounds`, averaged over a few drawn particles."""
        noise = np.random.default_rng(rng.key())
        drawn = noise.choice(len(self.weights), particles, p=self.weights)
        states = self.states[np.repeat(drawn, _FUTURES // particles)]
        return self.model.future(noise, states, rounds) / rounds

    def expected(self, out: Floats) -> None:
        out[:] = self.weights @ self.model.emit(np.random.default_rng(3), self.states)


@plain_state(Source)
class Trajectory(NamedTuple):
    model: _Model
    state: States
    totals: Floats

    def begin(self, rng: Rng) -> None:
        self.state[:] = self.model.start(np.random.default_rng(rng.key()), 1)

    def emit(self, round: int, seen: Ints, rng: Rng, losses: Floats) -> None:
        noise = np.random.default_rng(rng.key())
        row = self.model.emit(noise, self.state)[0]
        losses[:] = row[seen]
        self.totals[:] += row
        self.state[:] = self.model.step(noise, self.state)

    def sum_up(self, rounds: int, rng: Rng, out: Floats) -> None:
        out[:] = self.totals
