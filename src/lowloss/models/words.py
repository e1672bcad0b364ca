"""What the model has learned, in the user's own terms."""

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.base.checks import Option, listed
from lowloss.base.units import Units
from lowloss.models.bank import LEVEL_TIME, SPREAD, TIDE, TIDE_TIME, WANDER, WANDER_TIME, moves
from lowloss.models.belief import Belief
from lowloss.models.forecast import Forecast, new_forecast
from lowloss.models.noise import COINS

_MOST_NAMES = 4
# Slow change looks like none, so change is spoken of only when it is so likely.
_SURE = 0.95


def in_words(belief: Belief, options: tuple[Option, ...], units: Units) -> str:
    """A heading, then a line each for the levels, noise, change, outages and the cycle."""
    belief.forecast(forecast := new_forecast(len(options)))
    slopes, typical = forecast.usual * (1 - forecast.usual), float(np.median(forecast.usual))
    coins = units.span == 1 and bool((forecast.noise**2).sum() > COINS * slopes.sum())
    lines = [f"What was learned of {len(options):,} option{'s' * (len(options) > 1)}:"]
    lines.append(_levels(forecast, options, units, coins))
    if not coins:
        noise = _amount(units.span * np.median(forecast.noise), coins, 2)
        lines.append(f"Noise: an outcome falls about {noise} from its option's level.")
    lines += _change(belief, typical, units, coins)
    lines.append(_outages(belief, forecast, options))
    if (cycle := belief.cycle).period > 1 and cycle.strength[0] > 1 / 2:
        half = _step(typical, np.median(np.ptp(cycle.offsets, axis=0)) / 2)
        swing = _amount(2 * units.span * half, coins, 2)
        lines.append(
            f"Cycle: outcomes repeat every {cycle.period:,} rounds, with a swing of {swing}."
        )
    return "\n  ".join(lines)


def _levels(forecast: Forecast, options: tuple[Option, ...], units: Units, coins: bool) -> str:
    levels, order = units.from_loss(forecast.usual), np.argsort(forecast.usual)
    title = ("Success rates" if units.rewards else "Failure rates") if coins else "Levels"
    shown = [f"{options[i]!r} {_amount(levels[i], coins, 3)}" for i in order]
    if len(shown) == 1:
        return f"{title}: {shown[0]}."
    best, worst = ("highest", "lowest") if units.rewards else ("lowest", "highest")
    return f"{title}: {best} {', '.join(shown[:-1][:_MOST_NAMES])}; {worst} {shown[-1]}."


def _change(belief: Belief, level: float, units: Units, coins: bool) -> list[str]:
    """The ways in which the filter with the most weight moves, if stillness is ruled out."""
    bank, weights = belief.filters.bank, belief.filters.weights.common
    if weights @ moves(bank) < _SURE:
        return ["Change: none was seen; options keep their levels."]
    sizes: Floats = bank[:, (weights * moves(bank)).argmax()]
    parts = [
        ("Drift: each option's level", SPREAD, LEVEL_TIME),
        ("Wander: each option on its own", WANDER, WANDER_TIME),
        ("Together: every option at once", TIDE, TIDE_TIME),
    ]
    return [
        f"{title} moves by about {_amount(units.span * _step(level, sizes[size]), coins, 1)}, "
        f"over about {sizes[time]:,.0f} reports."
        for title, size, time in parts
        if sizes[size] > 0 and np.isfinite(sizes[time])
    ]


def _step(level: float, size: float) -> float:
    """How far a step of the log-odds takes a loss from `level`, on average over up and down."""
    up, down = level / (level + (1 - level) * np.exp([-size, size]))
    return float(up - down) / 2


def _outages(belief: Belief, forecast: Forecast, options: tuple[Option, ...]) -> str:
    found = np.array([round(belief.outages.found(i)) for i in range(len(options))])
    line = "Outages: none was seen."
    if found.any():
        most = [f"{options[i]!r} {found[i]}" for i in np.argsort(-found)[:_MOST_NAMES] if found[i]]
        line = f"Outages: about {found.sum():,} were seen; by option, {', '.join(most)}."
    if down := [option for option, p in zip(options, forecast.down, strict=True) if p > 0.5]:
        line += f" Down at the end: {listed(down, _MOST_NAMES)}."
    return line


def _amount(value: float, share: bool, digits: int) -> str:
    text = np.format_float_positional(
        100 * value if share else value, digits, fractional=False, trim="-"
    )
    return text + "%" * share
