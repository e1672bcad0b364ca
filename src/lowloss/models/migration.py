"""Reading what the priors of formats 1 and 2 had learned.

They were other models: a grid of failure rates for `Outages`, Kalman filters on the loss or its
cube root for `Drift`, and both at once in `Broad`. Each option keeps its level, the doubt about it,
its noise, its cycle, and its chance of being down. How fast things change is learned anew, but an
option whose level was known closely is not expected to be restless.
"""

import base64
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.base.checks import Option, option_names
from lowloss.models.bank import WANDER
from lowloss.models.belief import Belief
from lowloss.models.cycles import new_cycle
from lowloss.models.filters import Filters, place
from lowloss.models.noise import new_dispersion
from lowloss.models.outages import TOTAL
from lowloss.models.periods import MOST_POINTS, as_log_odds, cycle_over
from lowloss.priors import parameters

_POINTS, _MARKS = 56, 3
# The mean rounds of the kinds of outage, after the healthy state, unless a duration was stated.
_DURATIONS = np.array([3.0, 10.0, 60.0, 100.0, 500.0, 8000.0])
# `Drift` had a centre with this loading, and for each option these many habits in each regime.
_CENTRE, _HABITS = 1e3, 6
_NEAREST = 1e-9


class Known(NamedTuple):
    """What an earlier format knew of each option, in losses."""

    options: tuple[Option, ...]
    level: Floats
    doubt: Floats  # a variance, as is `noise`
    noise: Floats
    updates: float
    down: Floats | float = 0.0
    age: Floats | float = 0.0  # of that outage
    cycle: Floats | None = None  # period × options
    phase: int = 0


def from_outages(arguments: Mapping[str, Any]) -> Known:
    """A chain held the rounds since it was seen, its prior, its belief by state, and some marks."""
    learned, rates = arguments["learned"], _grid()
    durations = _DURATIONS if arguments["duration"] is None else np.array([arguments["duration"]])
    end, rows = 1 + _POINTS * (2 + len(durations)), []
    for text in learned["options"].values():
        numbers = np.frombuffer(base64.b64decode(text, validate=True), "<f4").astype(float)
        belief = numbers[1 + _POINTS : end].reshape(1 + len(durations), _POINTS)
        level = belief.sum(axis=0) @ rates
        doubt = belief.sum(axis=0) @ (rates - level) ** 2
        _, trials, failures = numbers[end:] if len(numbers) == end + _MARKS else np.zeros(_MARKS)
        if trials * max(doubt, (level / 10) ** 2) > level * (1 - level):  # sharper than the grid
            level = (failures + level) / (trials + 1)
            doubt = level * (1 - level) / trials
        down = belief[1:].sum(axis=1) * np.exp(-max(numbers[0], 0) / durations)
        rows.append((level, doubt, down.sum(), down @ durations / (down.sum() + 1e-300)))
    level, doubt, down, age = np.reshape(rows, (-1, 4)).T
    updates = np.frombuffer(base64.b64decode(learned["shared"], validate=True), "<f8")[0]
    return Known(tuple(learned["options"]), level, doubt, level * (1 - level), updates, down, age)


def _grid() -> Floats:
    fine = np.linspace(-11.5, 7.5, 10_000)
    scale = fine + 14 * np.arcsin(np.sqrt(1 / (1 + np.exp(-fine))))
    log_odds = np.interp(np.linspace(scale[0], scale[-1], _POINTS), scale, fine)
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def from_drift(arguments: Mapping[str, Any]) -> Known:
    """The regime that forecast best. Its rows were three means, six covariances, then slopes."""
    learned, stated = arguments["learned"], arguments["noise"] is not None
    adapts, old = arguments["adapt"], learned["format"] == 1
    factors = len(arguments["shared"] or ())
    if old:
        regimes, factors = (1 + adapts, factors) if stated else (8, 2)
    else:
        regimes, factors = stated + 7 * adapts, max(factors, 2 * adapts)
    columns = np.array(list(learned["options"].values()), float).reshape(
        len(learned["options"]), -1
    )
    seen = (columns[:, -1] > 0) | (not adapts)
    options = tuple(option for option, kept in zip(learned["options"], seen, strict=True) if kept)
    evidence, rows = np.reshape(learned["evidence"], (regimes, -1)), 9 + 3 * factors
    g = int(evidence[:, -1].argmin()) if not (stated and old) else 0
    own = columns[seen, g * rows : (g + 1) * rows].T
    means = np.reshape(learned["factors"], (regimes, factors + 1, factors))[g, -1]
    # The level and the slow wander are what lasts.
    level = own[0] + own[2] + means @ (own[9::3] + own[11::3])
    doubt = np.maximum(own[3] + 2 * own[5] + own[8], 0)
    cycle = None
    if stated and g == 0:
        noise = parameters.spread("noise", arguments["noise"], options) ** 2
        if arguments["cycle"]:
            points = [parameters.spread("cycle", point, options) for point in arguments["cycle"]]
            cycle = cycle_over(np.array(points), arguments["period"], arguments["period"])
            level, cycle = level + cycle.mean(axis=0), cycle - cycle.mean(axis=0)
    else:
        size = evidence[g, 2 if old else 1] / max(evidence[g, 0], 1)
        level, doubt, noise = level + _CENTRE * means[0], doubt * size, np.full(len(options), size)
    if not old and (arguments["root"] or (1 if stated else 3)) == 3:
        level = np.maximum(level, 0)
        slope = 3 * (level**2 + noise)
        level, doubt, noise = level * (level**2 + 3 * noise), doubt * slope**2, noise * slope**2
        cycle = None if cycle is None else cycle * slope
    if not old:
        habits = columns[seen, regimes * rows + g * _HABITS :].T
        level = level + habits[4] / (habits[3] + 1)  # what spikes added
    return Known(
        options, level, doubt, noise, learned["updates"], cycle=cycle, phase=learned["phase"]
    )


def from_broad(arguments: Mapping[str, Any]) -> bool:
    """Whether `Broad` was playing by its `Drift`, and not by its `Outages`."""
    return bool(arguments["fractions"] > 0.1 * (arguments["fractions"] + arguments["ones"]))


def seeded(belief: Belief, known: Known) -> Belief:
    """A new `belief` about `known.options`, which starts from what was `known`."""
    option_names(known.options)
    level = known.level.clip(_NEAREST, 1 - _NEAREST)
    slope, tick = level * (1 - level), max(float(known.updates), 1.0)
    variances = np.clip(known.doubt / slope**2, _NEAREST, 2)
    place(belief.filters, np.ones(len(level), np.bool_), np.log(level / (1 - level)), variances)
    _favour_calm(belief.filters, variances)
    belief.tick[0], belief.seen_at[:] = tick, tick - 1
    outages = belief.outages
    outages.chance[:, TOTAL], outages.began[:, TOTAL] = known.down, tick - 1 - known.age
    outages.mean[:, TOTAL] = 4 + np.log(1 / (1 - level))
    dispersion = new_dispersion(len(level), min(known.noise.sum() / slope.sum(), 1.0))
    belief = belief._replace(dispersion=dispersion)
    if known.cycle is None:
        return belief
    period = len(known.cycle)
    points = known.cycle[np.arange(min(period, MOST_POINTS)) * period // min(period, MOST_POINTS)]
    return belief._replace(cycle=new_cycle(as_log_odds(points, level), period, known.phase))


def _favour_calm(filters: Filters, variances: Floats) -> None:
    """Weigh each filter by how little its wander would add to what was known of the levels."""
    fits = 1 / (1 + filters.bank[WANDER] ** 2 / variances[:, None])
    fits /= fits.sum(axis=1, keepdims=True)
    weights = filters.weights
    weights.common[:], weights.own[:] = fits.mean(axis=0), (1 - weights.alike[:, None]) * fits
