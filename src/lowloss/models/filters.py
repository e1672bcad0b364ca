"""Kalman filters over the options' levels, which run side by side.

In each filter, the log-odds of option i's mean loss are

    level[i] + wander[i] + tide.

Levels scatter around a `centre` that all options share, and slowly return to it. `wander` is an
option's own quick ups and downs, and the `tide` moves all options at once. Each is a Gaussian AR(1)
process. Filters differ in those parts' sizes and speeds: see bank.py.

Given the centre, options are independent, so a report touches only its own. An option's `level` and
`wander` are stored as their means if the centre were 0, with their slopes on the centre. They have
slopes on the tide only while a report is learned: that tie is dropped afterwards.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Mask, constant
from lowloss.compiled.jit import inlined, kernel, state, vectorised
from lowloss.models.bank import LEVEL_TIME, SPREAD, TIDE, TIDE_TIME, WANDER, WANDER_TIME, new_bank
from lowloss.models.flips import as_beta, bounded, judged, updated
from lowloss.models.weights import Weights, fade, horizon_at, new_weights

# The variance of the centre before anything is seen: from 0.25% to 99.75% is two deviations.
_VAGUE = 9.0
# A report is learned as if its surprise were at most this: about three standard deviations.
_MOST_SURPRISE = 4.5
# Added to what decays, which would otherwise end among the subnormal floats: those are slow.
_TINY = 1e-30


@state()
class Accounts(NamedTuple):
    """The ways in which one report may have come about."""

    plain: float  # the chance, before it, that the option is at its level and this is no spike
    ongoing: float  # the joint chance of the report and an outage that had begun before
    other: float  # likewise, and any outage or spike


@state()
class Lesson(NamedTuple):
    """What the filters made of one report, on average."""

    evidence: float  # its chance on all accounts
    share: float  # the chance that it is no ongoing outage's
    cut: float  # if so, what was cut off its loss as a spike,
    cut_share: float  # and the share of its error that this is
    pull: float  # the slope and the curvature of its log-likelihood, in the log-odds
    curvature: float


@state()
class Filters(NamedTuple):
    bank: Floats
    weights: Weights
    # One entry a filter.
    centre: Floats
    centre_variance: Floats
    tide: Floats
    tide_variance: Floats
    # Options × filters. Variances are given the centre.
    level: Floats
    wander: Floats
    level_slope: Floats
    wander_slope: Floats
    level_variance: Floats
    wander_variance: Floats
    covariance: Floats
    # Scratch.
    level_on_tide: Floats
    wander_on_tide: Floats
    fits: Floats  # each filter's chance of the report in hand
    kept: Floats  # (level, wander, tide) × filters: what `step` ticks leave of a deviation
    step: Floats  # one cell

    def mean_in(self, i: int, k: int) -> float:
        slope = self.level_slope[i, k] + self.wander_slope[i, k]
        return float(self.level[i, k] + self.wander[i, k] + slope * self.centre[k] + self.tide[k])

    def own_variance(self, i: int, k: int) -> float:
        both = self.level_variance[i, k] + self.wander_variance[i, k]
        return float(both + 2 * self.covariance[i, k])

    def shared_variance(self, i: int, k: int) -> float:
        slope = self.level_slope[i, k] + self.wander_slope[i, k]
        return float(slope * slope * self.centre_variance[k] + self.tide_variance[k])


# The fields that hold what was learned of each option.
BY_OPTION = Filters._fields[Filters._fields.index("level") : Filters._fields.index("level_on_tide")]


def new_filters(d: int, spread: float | None = None) -> Filters:
    """The filters before anything is seen. A `spread` replaces that of each."""
    bank = new_bank(spread)
    size = bank.shape[1]

    def each(value: Floats | float) -> Floats:
        return np.full((d, size), value, float)

    return Filters(
        bank=constant(bank),
        weights=new_weights(d, size),
        centre=np.zeros(size),
        centre_variance=np.full(size, _VAGUE),
        tide=np.zeros(size),
        tide_variance=bank[TIDE] ** 2,
        level=each(0),
        wander=each(0),
        level_slope=each(1),
        wander_slope=each(0),
        level_variance=each(bank[SPREAD] ** 2),
        wander_variance=each(bank[WANDER] ** 2),
        covariance=each(0),
        level_on_tide=each(0),
        wander_on_tide=each(0),
        fits=np.zeros(size),
        kept=np.ones((3, size)),
        step=np.zeros(1),
    )


def place(filters: Filters, known: Mask, log_odds: Floats, variances: Floats | float) -> None:
    """Start the options that are `known` at these levels, and the centre among them."""
    filters.level[known], filters.level_slope[known] = log_odds[:, None], 0
    filters.level_variance[known] = np.reshape(variances, (-1, 1))
    filters.centre[:] = log_odds.mean()
    filters.centre_variance[:] = filters.bank[SPREAD] ** 2 / len(log_odds)


@vectorised
def pass_time(self: Filters, tick: float, ticks: float) -> None:
    """Move on by so many `ticks` from that one."""
    fade(self.weights, ticks, horizon_at(tick))
    bank, size = self.bank, len(self.tide)
    levels, wanders, tides = self.kept[0], self.kept[1], self.kept[2]
    if ticks != self.step[0]:
        self.step[0] = ticks
        for k in range(size):
            levels[k] = math.exp(-ticks / bank[LEVEL_TIME, k])
            wanders[k] = math.exp(-ticks / bank[WANDER_TIME, k])
            tides[k] = math.exp(-ticks / bank[TIDE_TIME, k])
    for k in range(size):
        self.tide[k] = self.tide[k] * tides[k] + _TINY
        self.tide_variance[k] += (bank[TIDE, k] ** 2 - self.tide_variance[k]) * (1 - tides[k] ** 2)
    for i in range(len(self.level)):
        for k in range(size):
            self.level[i, k] = self.level[i, k] * levels[k] + _TINY
            self.level_slope[i, k] = 1 - (1 - self.level_slope[i, k]) * levels[k]
        for k in range(size):
            missing = bank[SPREAD, k] ** 2 - self.level_variance[i, k]
            self.level_variance[i, k] += missing * (1 - levels[k] ** 2)
            self.covariance[i, k] = self.covariance[i, k] * levels[k] * wanders[k] + _TINY
        for k in range(size):
            self.wander[i, k] = self.wander[i, k] * wanders[k] + _TINY
            self.wander_slope[i, k] = self.wander_slope[i, k] * wanders[k] + _TINY
        for k in range(size):
            missing = bank[WANDER, k] ** 2 - self.wander_variance[i, k]
            self.wander_variance[i, k] += missing * (1 - wanders[k] ** 2)


@vectorised
def mixed(self: Filters, i: int) -> tuple[float, float]:
    """The mean and the variance of option i's log-odds, over all the filters."""
    mean, square = 0.0, 0.0
    for k in range(len(self.tide)):
        weight, x = self.weights.of(i, k), self.mean_in(i, k)
        mean += weight * x
        square += weight * (x * x + self.own_variance(i, k) + self.shared_variance(i, k))
    return mean, max(square - mean * mean, 1e-12)


@vectorised
def forecast_all(
    self: Filters, horizon: float, means: Floats, variances: Floats, lasts: Floats
) -> None:
    """Write each option's log-odds, the variance of its own part of them, and how long that lasts.

    Doubt that all options share changes no choice, so it is left out. What is averaged over the
    filters is the standard deviation, or one that is wide and unlikely would outweigh the rest.
    """
    level_lasts, wander_times = self.fits, self.bank[WANDER_TIME]
    for k in range(len(level_lasts)):
        level_lasts[k] = horizon / (1 + horizon / self.bank[LEVEL_TIME, k])
    for i in range(len(means)):
        mean, deviation, variance, lasting = 0.0, 0.0, 1e-14, 0.0
        for k in range(len(self.tide)):
            weight, tie = self.weights.of(i, k), self.covariance[i, k]
            level, wander = self.level_variance[i, k] + tie, self.wander_variance[i, k] + tie
            mean += weight * self.mean_in(i, k)
            deviation += weight * math.sqrt(max(level + wander, 1e-14))
            variance += weight * (level + wander)
            lasting += weight * (level * level_lasts[k] + wander * wander_times[k])
        means[i], lasts[i] = mean, min(max(lasting / variance, 0.0), horizon)
        variances[i] = deviation * deviation


@kernel
def learn(
    self: Filters,
    i: int,
    offset: float,
    loss: float,
    trials: float,
    telling: float,
    accounts: Accounts,
) -> Lesson:
    """Show every filter a report of option i, and write their `fits`.

    A cycle and an offer add `offset` to its log-odds, and the share `telling` of it is learned.
    """
    evidence, learned, cut, cut_share, pulls, curvatures = 0.0, 1e-300, 0.0, 0.0, 0.0, 0.0
    for k in range(len(self.tide)):
        variance = max(self.own_variance(i, k), 1e-12) + self.shared_variance(i, k)
        mean = bounded(self.mean_in(i, k) + offset)
        a, b = as_beta(mean, variance)
        chance, surprise = judged(a, b, loss, trials)
        fit = self.fits[k] = accounts.plain * chance + accounts.other
        share, error = max(1 - accounts.ongoing / fit, 0.0), loss - a / (a + b)
        doubted = 0.0
        if surprise > _MOST_SURPRISE and error > 0:
            doubted = 1 - math.sqrt(_MOST_SURPRISE / surprise)
        shift, narrowed = updated(a, b, loss - doubted * error, trials * telling * share)
        pull = (bounded(mean + shift) - mean) / variance
        curvature = (variance - narrowed) / (variance * variance)
        _move(self, i, k, pull, curvature)
        weight = self.weights.of(i, k) * fit
        evidence, learned = evidence + weight, learned + weight * share
        spiked = weight * share * doubted
        cut, cut_share = cut + spiked * error, cut_share + spiked
        pulls, curvatures = pulls + weight * pull, curvatures + weight * curvature
    share = min(learned / evidence, 1.0)
    return Lesson(
        evidence, share, cut / learned, cut_share / learned, pulls / evidence, curvatures / evidence
    )


@inlined
def _move(self: Filters, i: int, k: int, pull: float, curvature: float) -> None:
    """Kalman's update: each part moves by its covariance with the report times `pull`."""
    slope = self.level_slope[i, k] + self.wander_slope[i, k]
    level = self.level_variance[i, k] + self.covariance[i, k]
    wander = self.wander_variance[i, k] + self.covariance[i, k]
    own = curvature / max(1 - curvature * self.shared_variance(i, k), 1e-15)
    centre, tide = slope * self.centre_variance[k], self.tide_variance[k]
    self.centre[k] += centre * pull
    self.tide[k] += tide * pull
    self.centre_variance[k] = max(self.centre_variance[k] - centre * centre * curvature, 0.0)
    self.tide_variance[k] = max(tide - tide * tide * curvature, 0.0)
    at_zero = pull + own * (slope * self.centre[k] + self.tide[k])
    self.level[i, k] += level * at_zero
    self.wander[i, k] += wander * at_zero
    self.level_slope[i, k] -= level * own * slope
    self.wander_slope[i, k] -= wander * own * slope
    self.level_on_tide[i, k], self.wander_on_tide[i, k] = -level * own, -wander * own
    self.level_variance[i, k] -= level * level * own
    self.wander_variance[i, k] -= wander * wander * own
    self.covariance[i, k] -= level * wander * own


@vectorised
def untie(self: Filters, i: int) -> None:
    """Once all of a report is learned: average option i over what is now known of the tide."""
    for k in range(len(self.tide)):
        level, wander = self.level_on_tide[i, k], self.wander_on_tide[i, k]
        self.level[i, k] += level * self.tide[k]
        self.wander[i, k] += wander * self.tide[k]
        self.level_variance[i, k] += level * level * self.tide_variance[k]
        self.wander_variance[i, k] += wander * wander * self.tide_variance[k]
        self.covariance[i, k] += level * wander * self.tide_variance[k]
