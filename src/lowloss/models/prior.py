"""The model as a prior: `Levels`, and `Outages` and `Drift`, which state where it starts."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.base.checks import MAX_ROUNDS, Option, number, whole
from lowloss.base.errors import LowlossError
from lowloss.base.units import Units
from lowloss.compiled.jit import State
from lowloss.models import migration, saved
from lowloss.models.belief import Belief, new_belief
from lowloss.models.cycles import new_cycle
from lowloss.models.filters import Filters, new_filters, place
from lowloss.models.noise import doubt_noise, new_dispersion
from lowloss.models.outages import HAZARD, SEVERITY, YOUNGEST, new_outages
from lowloss.models.periods import LONGEST_PERIOD, MOST_POINTS, as_log_odds
from lowloss.models.saved import Learned
from lowloss.models.tables import new_source
from lowloss.models.words import in_words
from lowloss.priors import parameters
from lowloss.priors.base import Prior, absorb, known_losses
from lowloss.priors.parameters import PerOption, per_option
from lowloss.table import LossTable

# What is assumed of an argument that is left out, where another that is given needs it.
_TYPICAL_RATE, _TYPICAL_FACTOR, _TYPICAL_LEVEL, _TYPICAL_SPREAD = 0.02, 3.7, 0.5, 0.1
_NEAREST = 1e-6


class Levels(Prior):
    """The default prior, for outcomes of any kind: each option has a level, and may go down.

    It learns how far apart the levels are, how noisy outcomes are, and whether and how fast
    anything changes. `learned` is what history has taught, as `fit_prior` writes it.
    """

    _changes = True
    _former_names = ("Broad",)
    # The dispersion of the tables that it draws, until it has one of its own.
    _drawn_dispersion: ClassVar[float] = 1.0

    learned: Learned | None

    def __init__(self, *, learned: Learned | None = None) -> None:
        self._learn(learned)

    def __str__(self) -> str:
        return self._in_words(Units())

    def _in_words(self, units: Units) -> str:
        options = tuple(self.learned["options"]) if self.learned else ()
        if not options:
            return f"{self!r} has seen nothing yet. It will learn the options' levels as it goes."
        return in_words(self._start(options, None), options, units)

    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        belief = self._blank(options, horizon)
        return saved.restored(self.learned, belief, options) if self.learned else belief

    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        return new_source(self._start(options, None), self._drawn_dispersion)

    def _after(self, posterior: State, options: tuple[Option, ...]) -> Self:
        learned = saved.written(posterior, options, self.learned)
        return type(self)(**self._arguments() | self._by_name(options) | {"learned": learned})

    def _given(self, history: LossTable) -> Self:
        return self._shown(self._start(history.options, None), history)

    def _shown(self, belief: State, history: LossTable) -> Self:
        """The prior that holds `belief`, once that has learned `history`."""
        absorb(belief, known_losses(history), history.counts)
        reports, lost = belief.tally.sum(axis=1)
        if reports:
            doubt_noise(belief.dispersion, belief.spikes, lost / reports)
        return self._after(belief, history.options)

    def _by_name(self, options: tuple[Option, ...]) -> dict[str, Any]:
        """The arguments that go by option, in a form that serves any list of options."""
        return {}

    def _forgetting(self, options: Collection[Option]) -> Self:
        if self.learned is None or not options:
            return self
        kept = {**self.learned, "options": parameters.without(self.learned["options"], options)}
        return type(self)(**self._arguments() | {"learned": kept})

    def _blank(self, options: tuple[Option, ...], horizon: int | None) -> Belief:
        """The belief that the arguments state, less `learned`."""
        d = len(options)
        cycle = new_cycle(np.zeros((1, d)), 1)
        return new_belief(new_filters(d), new_outages(d), new_dispersion(d), cycle, horizon)

    def _learn(self, learned: Learned | None) -> None:
        if learned is not None:
            learned = saved.checked(learned, lambda d: Levels()._blank(tuple(range(d)), None))
        self._set(learned=learned)

    @classmethod
    def _rebuilt(cls, arguments: dict[str, Any]) -> "Levels":
        if "ones" not in arguments:
            return cls(**arguments)
        part = arguments["drift" if migration.from_broad(arguments) else "outages"]
        return Levels(learned=part.learned)


class Outages(Levels):
    """`Levels`, starting from what you know of failures. Whatever is left as None is learned.

    - `failure_rate`: the chance that an option fails while it is up. A number, a list in the action
      set's order, or a mapping by option, in which the key None stands for all others.
    - `spread`: the factor by which an option's own odds of failing typically differ from that.
    - `outage_share`: how many outages begin for each such failure. With 0 there are none.
    - `duration`: the rounds within which half of the outages end.
    - `severity`: the chance to fail during an outage.
    """

    failure_rate: PerOption | None
    spread: float | None
    outage_share: float | None
    duration: float | None
    severity: float | None

    def __init__(
        self,
        *,
        failure_rate: PerOption | None = None,
        spread: float | None = None,
        outage_share: float | None = None,
        duration: float | None = None,
        severity: float | None = None,
        learned: Learned | None = None,
    ) -> None:
        if failure_rate is not None:
            failure_rate = per_option("failure_rate", failure_rate, 1e-5, 0.999)
        self._set(
            failure_rate=failure_rate,
            spread=_optional("spread", spread, 1, 1000),
            outage_share=_optional("outage_share", outage_share, 0, 1),
            duration=_optional("duration", duration, 1.5, MAX_ROUNDS),
            severity=_optional("severity", severity, 0, 1),
        )
        self._learn(learned)

    def _by_name(self, options: tuple[Option, ...]) -> dict[str, Any]:
        return {"failure_rate": _named(self.failure_rate, options)}

    def _blank(self, options: tuple[Option, ...], horizon: int | None) -> Belief:
        d, rate, severity, hazards = len(options), _TYPICAL_RATE, SEVERITY, (HAZARD, HAZARD)
        filters = new_filters(d, None if self.spread is None else math.log(self.spread) + _NEAREST)
        if self.failure_rate is not None:
            deviation = math.log(self.spread or _TYPICAL_FACTOR) + _NEAREST
            rate = _state_levels(filters, "failure_rate", self.failure_rate, options, deviation)
        if self.outage_share is not None:
            hazards = self.outage_share * rate, 0.0
        if self.severity is not None:
            severity, hazards = self.severity, (hazards[0], 0.0)
        outages = new_outages(d, severity, hazards, self.duration or YOUNGEST)
        cycle = new_cycle(np.zeros((1, d)), 1)
        return new_belief(filters, outages, new_dispersion(d), cycle, horizon)

    @classmethod
    def _rebuilt(cls, arguments: dict[str, Any]) -> Levels:
        if "stability" not in arguments:
            return cls(**arguments)
        kept = {name: arguments[name] for name in cls()._arguments() if name != "learned"}
        return _migrated(cls(**kept), migration.from_outages, arguments)


class Drift(Levels):
    """`Levels`, starting from what you know of continuous losses. Sizes are standard deviations.

    - `noise`: how far an outcome falls from its mean.
    - `level`, `spread`: the options' mean losses, and how far off those may be. `level` is a
      number, a list in the action set's order, or a mapping by option, with None for all others.
    - `cycle`, `period`: offsets of the loss, each given like `level`, at evenly spaced points of a
      cycle of `period` rounds that starts at round 0. By default each point takes one round.
    """

    _drawn_dispersion = 0.01

    noise: float | None
    level: PerOption | None
    spread: float | None
    cycle: tuple[PerOption, ...] | None
    period: int | None

    def __init__(
        self,
        *,
        noise: float | None = None,
        level: PerOption | None = None,
        spread: float | None = None,
        cycle: Sequence[PerOption] | None = None,
        period: int | None = None,
        learned: Learned | None = None,
    ) -> None:
        if cycle is not None:
            if (
                not isinstance(cycle, list | tuple | np.ndarray)
                or not 0 < len(cycle) <= MOST_POINTS
            ):
                raise LowlossError(f"cycle must be a list of 1 to {MOST_POINTS:,} offsets.")
            cycle = tuple(per_option(f"cycle[{k}]", x, -1, 1) for k, x in enumerate(cycle))
            period = whole(
                "period", len(cycle) if period is None else period, len(cycle), LONGEST_PERIOD
            )
        elif period is not None:
            raise LowlossError("Drift has a `period` but no `cycle` of offsets to repeat.")
        self._set(
            noise=_optional("noise", noise, _NEAREST, 1),
            level=None if level is None else per_option("level", level, 0, 1),
            spread=_optional("spread", spread, 0, 1),
            cycle=cycle,
            period=period,
        )
        self._learn(learned)

    def _by_name(self, options: tuple[Option, ...]) -> dict[str, Any]:
        cycle = self.cycle and [_named(point, options) for point in self.cycle]
        return {"level": _named(self.level, options), "cycle": cycle}

    def _blank(self, options: tuple[Option, ...], horizon: int | None) -> Belief:
        belief, d = super()._blank(options, horizon), len(options)
        if all(x is None for x in (self.noise, self.level, self.spread, self.cycle)):
            return belief
        level = _TYPICAL_LEVEL if self.level is None else self.level
        typical = min(max(_typical(level), _NEAREST), 1 - _NEAREST)
        slope = typical * (1 - typical)
        deviation = (
            min((_TYPICAL_SPREAD if self.spread is None else self.spread) / slope, 2) + _NEAREST
        )
        filters = new_filters(d, None if self.spread is None else deviation)
        if self.level is not None or self.spread is not None:
            _state_levels(filters, "level", level, options, deviation)
        dispersion = new_dispersion(
            d, None if self.noise is None else min(self.noise**2 / slope, 1)
        )
        offsets = np.array([parameters.spread("cycle", x, options) for x in self.cycle or [0.0]])
        cycle = new_cycle(as_log_odds(offsets, np.full(d, typical)), self.period or 1)
        return belief._replace(filters=filters, dispersion=dispersion, cycle=cycle)

    @classmethod
    def _rebuilt(cls, arguments: dict[str, Any]) -> Levels:
        if "adapt" not in arguments:
            return cls(**arguments)
        if arguments["learned"] is not None:
            return _migrated(Levels(), migration.from_drift, arguments)
        if arguments["noise"] is None:
            return cls()
        noise, spread, level = (
            _typical(arguments["noise"]),
            _typical(arguments["spread"]),
            arguments["level"],
        )
        if arguments.get("root") == 3:
            steep = 3 * _typical(level) ** 2
            return cls(
                noise=max(noise * steep, _NEAREST),
                level=_cubed(level),
                spread=min(spread * steep, 1),
            )
        return cls(
            noise=noise,
            level=level,
            spread=spread,
            cycle=arguments["cycle"],
            period=arguments["period"],
        )


def _migrated(prior: Levels, read: Any, arguments: Mapping[str, Any]) -> Levels:
    """`prior` with what the `arguments` of an earlier format had learned."""
    try:
        if arguments["learned"] is None or not (known := read(arguments)).options:
            return prior
        belief = migration.seeded(Levels()._blank(known.options, None), known)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise saved.damaged(error) from None
    return prior._after(belief, known.options)


def _state_levels(
    filters: Filters, name: str, levels: PerOption, options: tuple[Option, ...], deviation: float
) -> float:
    """Start the options at these `levels`, give or take `deviation`. Returns the typical one."""
    if isinstance(levels, Mapping):
        named = np.array([option in levels for option in options])
        values = np.array([levels[option] for option in options if option in levels])
        rest = levels.get(None)
    else:
        named, values = np.ones(len(options), np.bool_), parameters.spread(name, levels, options)
        rest = levels if isinstance(levels, float) else None
    if named.any() and not isinstance(levels, float):
        place(filters, named, _log_odds(values), deviation**2)
    if rest is not None:
        filters.centre[:], filters.centre_variance[:] = _log_odds(np.array(rest)), 0
    return _typical(levels)


def _log_odds(losses: Floats) -> Floats:
    losses = losses.clip(_NEAREST, 1 - _NEAREST)
    return np.log(losses / (1 - losses))


def _typical(value: PerOption) -> float:
    return float(np.mean(list(value.values()) if isinstance(value, Mapping) else value))


def _cubed(value: PerOption) -> PerOption:
    if isinstance(value, Mapping):
        return {option: x**3 for option, x in value.items()}
    cubes: PerOption = np.power(value, 3).tolist()
    return cubes


def _named(value: PerOption | None, options: tuple[Option, ...]) -> PerOption | None:
    if value is None or isinstance(value, float):
        return value
    named = value if isinstance(value, Mapping) else dict(zip(options, value, strict=True))
    return {None: _typical(value), **named}


def _optional(name: str, value: float | None, least: float, most: float) -> float | None:
    return None if value is None else number(name, value, least, most)
