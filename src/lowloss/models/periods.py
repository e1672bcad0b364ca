"""Finding a cycle in a table: its period from the autocorrelation, its shape from harmonics."""

import numpy as np
from numpy import fft

from lowloss.base.arrays import Floats

LONGEST_PERIOD = 100_000
MOST_POINTS = 1440

# A cycle's shape is fitted at so many points, with all the harmonics that they can show.
_POINTS = 48
# In the search, this share of the extremes is clipped. Past 2,500 rounds, it is 1 / √rounds.
_RARE = 0.02
# Standard errors by which a period's peaks must stand above the lags around them.
_THRESHOLD = 3.5
# An hour, a day and a week, in rounds of common lengths.
_ROUND_MINUTES = (1, 2, 5, 10, 15, 20, 30, 60, 1440)
_CALENDAR = sorted(
    {span // step for span in (60, 1440, 10080) for step in _ROUND_MINUTES if span > step}
)
# Frequencies on each side of a harmonic that tell how much power it would have by chance.
_NEIGHBOURS = 8
# A cycle multiplies or divides the odds of a loss by at most this.
_DEEPEST = 4.0


def find_cycle(losses: Floats) -> tuple[Floats, int] | None:
    """The offsets of the log-odds, points × d, and their period. NaN is an unseen loss.

    The period is sought among the options that were seen in most rounds. What all options share is
    fitted first, so an option follows that wherever it was not seen.
    """
    (rounds, d), known = losses.shape, ~np.isnan(losses)
    well_seen, seen = 2 * known.sum(axis=0) > rounds, known.any(axis=0)
    if not well_seen.any() or (period := _find_period(_trimmed(losses[:, well_seen]))) is None:
        return None
    losses, known = losses[:, seen], known[:, seen]
    levels = np.nanmean(losses, axis=0)
    errors = np.where(known, losses - levels, 0)
    shared = _fit_cycle((errors.sum(axis=1) / known.sum(axis=1).clip(1))[:, None], period)
    own = _fit_cycle(known * (errors - cycle_over(shared, period, rounds)), period)
    found = as_log_odds(shared + own, levels)
    offsets = np.tile(found.mean(axis=1, keepdims=True), d)
    offsets[:, seen] = found
    return offsets, period


def _trimmed(losses: Floats) -> Floats:
    """Each option's losses in standard deviations, or 0 if unseen, with the extremes clipped.

    A few outages or spikes must neither hide a period, nor make one by lining up.
    """
    rare = min(_RARE, len(losses) ** -0.5)
    low, high = np.nanquantile(losses, [rare, 1 - rare], axis=0)
    above = losses.clip(low, high) - low
    errors: Floats = (above - np.nanmean(above, axis=0)) / (np.nanstd(above, axis=0) + 1e-30)
    return np.nan_to_num(errors)


def _find_period(series: Floats) -> int | None:
    """The period, seen at least twice, of `series` (rounds × d, mean 0); None if it has none."""
    rounds, d = series.shape
    power = np.abs(fft.rfft(series, 2 * rounds, axis=0)) ** 2
    products = fft.irfft(power.sum(axis=1))[:rounds]
    if products[0] <= 0 or rounds < 4:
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
    # Rare events line up more often than a normal law says, so undo Cornish and Fisher's term.
    skew = np.mean(np.mean(series**3, axis=0) ** 2) / np.mean(series**2)
    scores *= 2 / (1 + np.sqrt(1 + 2 / 3 * skew * np.sqrt(variance / weight) * np.abs(scores)))
    best, score = int(periods[scores.argmax()]), scores.max()
    # A period of the calendar is taken if it fits as well, to within a standard error. Any other
    # is the best of many tries, and must stand out by as much more. It must also recur more than
    # once, since any two events are a period apart.
    enough = max(score - 1, _THRESHOLD)
    if near := [p for p in _CALENDAR if p <= periods[-1] and scores[p - 2] >= enough]:
        return min(near, key=lambda p: abs(p - best))
    stands_out = score > np.sqrt(_THRESHOLD**2 + 2 * np.log(len(periods)))
    return best if stands_out and repeats[best - 2] > 1 else None


def _fit_cycle(series: Floats, period: int) -> Floats:
    """The cycle's offsets at evenly spaced points, points × d.

    Each harmonic is shrunk by empirical Bayes: the options' true amplitudes have one power, and
    each has the noise that its neighbouring frequencies show.
    """
    (rounds, d), points = series.shape, min(period, _POINTS)
    powers = np.abs(fft.rfft(series, axis=0)[1:] / rounds) ** 2
    cycle = np.zeros((points, d))
    for harmonic in range(1, points // 2 + 1):
        wave = np.exp(-2j * np.pi * harmonic * np.arange(rounds) / period)
        amplitudes = (wave.real @ series + 1j * (wave.imag @ series)) / rounds
        distance = np.abs(np.arange(1, len(powers) + 1) - harmonic * rounds / period)
        noise = powers[(distance > 1) & (distance <= _NEIGHBOURS)].mean(axis=0)
        power = max(np.mean(np.abs(amplitudes) ** 2 - noise), 0.0)
        amplitudes *= power / (power + noise + 1e-300)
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
