"""Finding a cycle in a table: its period from the autocorrelation, its shape from harmonics."""

from typing import Any

import numpy as np
from numpy import fft

from lowloss.base.arrays import Floats, Mask

LONGEST_PERIOD = 100_000
MOST_POINTS = 1440

_FITTED_POINTS, _HARMONICS = 48, 8
# Standard errors by which a period's peaks must stand above the lags around them.
_THRESHOLD = 4.0
# An hour, a day and a week, in rounds of common lengths. A period found near one is taken for it.
_ROUND_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 1440)
_CALENDAR = sorted(
    {span // step for span in (60, 1440, 10080) for step in _ROUND_MINUTES if span > step}
)
# How near, as a share of the best period's score.
_NEARLY = 0.9
# Frequencies on each side of a harmonic that tell how much power it would have by chance.
_NEIGHBOURS = 8
# A cycle multiplies or divides the odds of a loss by at most this.
_DEEPEST = 4.0


def find_period(series: Floats) -> int | None:
    """The period, seen at least twice, of `series` (rounds × d, mean 0); None if it has none."""
    rounds, d = series.shape
    power = np.abs(fft.rfft(series, 2 * rounds, axis=0)) ** 2
    products = fft.irfft(power.sum(axis=1))[:rounds]
    if products[0] <= 0:
        return None
    pairs = rounds - np.arange(rounds)
    correlation = products / pairs / (products[0] / rounds)

    # Bartlett's variance of a correlation, times its pairs. Options that move together count once.
    memory = 2 * (correlation[: np.argmax(correlation <= 0)] ** 2).sum() - 1
    sample = series[:: max(1, rounds // 1000), :: max(1, d // 200)]
    gram = sample.T @ sample
    variance = max(memory, 1) * max((gram**2).sum() / (np.trace(gram) ** 2 + 1e-300), 1 / d)

    running = np.append(0, np.cumsum(correlation))
    periods = np.arange(2, min(rounds // 2, LONGEST_PERIOD) + 1)
    repeats = (rounds - 1 - periods // 2) // periods
    which = np.repeat(periods, repeats)
    lags = which * (np.arange(len(which)) - np.repeat(np.cumsum(repeats) - repeats, repeats) + 1)
    first = lags - which // 2
    peaks = correlation[lags] - (running[first + which] - running[first]) / which
    weight = np.bincount(which, pairs[lags])[2:]
    scores = np.bincount(which, pairs[lags] * peaks)[2:] / np.sqrt(variance * weight)
    if scores.max() < _THRESHOLD:
        return None
    best = int(periods[scores.argmax()])
    near = [p for p in _CALENDAR if p <= periods[-1] and scores[p - 2] >= _NEARLY * scores.max()]
    return min(near, key=lambda p: abs(p - best), default=best)


def fit_cycle(series: Floats, known: Mask, period: int) -> Floats:
    """The cycle's offsets at evenly spaced points, points × d. `series` is 0 where not `known`.

    Each harmonic is split into what all options share and the rest, and each of the two is shrunk
    by the share of its power that the neighbouring frequencies have too.
    """
    rounds, d = series.shape
    points = min(period, _FITTED_POINTS)
    counts = np.maximum(known.sum(axis=0), 1)
    spectrum = fft.rfft(series, axis=0) / counts
    cycle = np.zeros((points, d))
    for harmonic in range(1, min(_HARMONICS, period // 2) + 1):
        wave = np.exp(-2j * np.pi * harmonic * np.arange(rounds) / period)
        amplitudes = (wave.real @ series + 1j * (wave.imag @ series)) / counts
        distance = np.abs(np.arange(len(spectrum)) - harmonic * rounds / period)
        around = spectrum[1:][(distance[1:] > 1) & (distance[1:] <= _NEIGHBOURS)]
        common, by_chance = amplitudes.mean(), around.mean(axis=1, keepdims=True)
        amplitudes = _shrunk(common, by_chance) + _shrunk(amplitudes - common, around - by_chance)
        turns = np.exp(2j * np.pi * harmonic * np.arange(points) / points)
        cycle += (1 if 2 * harmonic == period else 2) * np.outer(turns, amplitudes).real
    return cycle


def cycle_over(cycle: Floats, period: int, rounds: int) -> Floats:
    """The offsets of the first `rounds` rounds, rounds × d."""
    before, rest = np.divmod(np.arange(rounds) % period * len(cycle), period)
    share = (rest / period)[:, None]
    offsets: Floats = (1 - share) * cycle[before] + share * cycle[(before + 1) % len(cycle)]
    return offsets


def as_log_odds(cycle: Floats, levels: Floats) -> Floats:
    """Offsets of the loss around these `levels`, as offsets of its log-odds that average 0."""
    levels = levels.clip(1e-9, 1 - 1e-9)
    losses, odds = np.clip(levels + cycle, 1e-12, 1 - 1e-12), levels / (1 - levels)
    log_odds: Floats = np.log(np.clip(losses / (1 - losses), odds / _DEEPEST, odds * _DEEPEST))
    log_odds -= log_odds.mean(axis=0)
    return log_odds


def _shrunk(amplitudes: Any, by_chance: Any) -> Any:
    power, chance = np.mean(np.abs(amplitudes) ** 2), np.mean(np.abs(by_chance) ** 2)
    return amplitudes * (1 - chance / power if power > chance else 0.0)
