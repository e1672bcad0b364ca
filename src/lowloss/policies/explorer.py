"""The explorer: it turns a forecast into scores, and says which options are worth a free look.

    score = usual - optimism - recheck credit + outage penalty + risk of an unseen outage

The action with the least total score is played. Scores serve any action set, and the probabilities
that are logged are those of what is really played. docs/default.md works through an example.

Optimism and credit shrink with the option's tries whose reports are still to come. A caller who
polls the probabilities, and reports whole batches, is served by the same rule: a draw stands for a
random place in the next batch, with that many tries already made.
"""

import inspect
import math
from typing import NamedTuple

import numpy as np

from lowloss.actions.base import Minimizer
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.compiled.jit import State, inlined, kernel, state
from lowloss.compiled.random import Rng
from lowloss.models.forecast import (
    OPEN_AWAITED,
    OPEN_DOWN,
    Forecast,
    add_evidence,
    new_forecast,
)
from lowloss.models.outages import span_of
from lowloss.policies.base import AWAITED, Chooser, Law, Turn
from lowloss.priors.base import Posterior

# Optimism is this many standard deviations, times log(1 + what a try is worth).
_OPTIMISM = 0.17
# Each draw moves it up or down by at most this share, so that close calls are shared.
_JITTER = 0.1
# Doubt about spikes or context does not vanish near a loss of 1, as that about a level does. So
# reading doubt as log-odds may enlarge optimism by at most this factor.
_STEEPEST = 3.0
# Real outages come back, so a return is put off as if it took this many tries to confirm.
_CONFIRMING = 2.5
# An outage that began unseen would be found by one try, so only this share of that risk counts.
_WARY = 0.5


def exploring(sampler: State, recheck: float, d: int, m: int) -> State:
    """A `Chooser` whose rechecks cost at most `recheck` times what is at stake in m choices."""
    scores = ScoreDraws._make([new_forecast(d), *np.zeros((5, d)), np.zeros(1)])
    return Explorer(sampler, scores, recheck * m / d)


class Score(NamedTuple):
    """One option's, in losses, before the jitter."""

    usual: float
    doubt: float
    # What is added to `usual`. The first two are at most 0.
    optimism: float
    credit: float
    outages: float  # the penalty, and those unseen
    price: float

    @property
    def total(self) -> float:
        return self.usual + self.optimism + self.credit + self.outages + self.price


@state(Posterior)
class ScoreDraws(NamedTuple):
    """Random scores, in the form of a posterior, so that `Sampler` can play and count them."""

    forecast: Forecast
    awaited: Floats
    base: Floats  # `usual`, and what an outage that nobody has seen yet may cost
    gain: Floats  # what one try tells of `usual`, over what is known
    centres: Floats  # each score lies evenly within its width of its centre
    widths: Floats
    credit: Floats  # one cell: what an option earns in each tick that it goes unseen

    def terms(self, i: int, awaited: float) -> tuple[float, float]:
        """Option i's score and its optimism, with so many tries awaited."""
        forecast, known = self.forecast, 1 + awaited * self.gain[i]
        # How far one more outcome would move all later forecasts, per unit of surprise (Lai, 1987).
        worth = forecast.lasts[i] * self.gain[i] / (known + self.gain[i])
        lower = _OPTIMISM * math.log1p(worth) * forecast.doubt[i] / math.sqrt(known)
        optimism = min(_lowered(forecast.usual[i], lower), _STEEPEST * lower)
        bonus = optimism + self.earned(i, awaited)
        return self.base[i] - bonus + _penalty(forecast, i, awaited, optimism), optimism

    def earned(self, i: int, awaited: float) -> float:
        return float(self.credit[0] * self.forecast.idle[i] / (1 + awaited))

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        later = self.forecast.batch[0] - 1
        if later < 1:
            for i in range(len(out)):
                out[i] = self.centres[i] + self.widths[i] * (2 * rng.uniform() - 1)
        else:
            for i in range(len(out)):
                score, optimism = self.terms(i, self.awaited[i] + later * rng.uniform())
                out[i] = score + _JITTER * optimism * (2 * rng.uniform() - 1)

    def worst_case(self, action: Ints, out: Floats) -> bool:
        for i in range(len(out)):
            out[i] = self.centres[i] - self.widths[i] - 1e-9  # so that a tie counts as a change
        for i in action:
            out[i] = self.centres[i] + self.widths[i] + 1e-9
        return bool(self.forecast.batch[0] < 2)

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        self.expected(out)

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        self.expected(out)

    def expected(self, out: Floats) -> None:
        out[:] = np.nan

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        return True


@state(Chooser)
class Explorer(NamedTuple):
    sampler: Chooser
    scores: ScoreDraws
    recheck: float  # each option's credit a tick, over what is at stake

    @property
    def stateless(self) -> bool:
        return True

    def choose(self, turn: Turn, action: Ints) -> int:
        self.prepare(turn)
        return self.sampler.choose(turn.believing(self.scores), action)

    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        self.prepare(turn)
        return self.sampler.weigh(turn.believing(self.scores), action, law)

    def prepare(self, turn: Turn) -> None:
        turn.posterior.forecast(self.scores.forecast)  # type: ignore[attr-defined]
        add_evidence(self.scores.forecast, turn.evidence)
        _prepare(self.scores, self.recheck, turn.offsets, turn.tries[AWAITED], turn.evidence)


def latest_score(explorer: Explorer, i: int, price: float) -> Score:
    """Option i's score in the explorer's latest choice. This compiles nothing."""
    scores = explorer.scores
    usual, optimism = scores.forecast.usual[i], scores.widths[i] / _JITTER
    credit = inspect.unwrap(ScoreDraws.earned)(scores, i, scores.awaited[i])
    outages = scores.centres[i] - usual + optimism + credit
    terms = usual, scores.forecast.doubt[i], -optimism, -credit, outages, price
    return Score._make(map(float, terms))


@kernel
def _prepare(
    scores: ScoreDraws, recheck: float, prices: Floats, awaited: Ints, evidence: Floats
) -> None:
    forecast, d = scores.forecast, len(prices)
    scores.credit[0] = recheck * _at_stake(forecast, prices)
    flying = 0.0
    for i in range(d):
        # The tries since its last outcome count even before any delay is known, unless they hang.
        latest = 0 if evidence[OPEN_DOWN, i] else awaited[i]
        scores.awaited[i] = max(evidence[OPEN_AWAITED, i], latest)
        flying += scores.awaited[i]
    # Before its first report is back, an outage takes those in flight too, if it lasts so long.
    in_flight = min(flying, forecast.toll[0])
    for i in range(d):
        scores.gain[i] = forecast.doubt[i] ** 2 / (forecast.noise[i] ** 2 + 1e-300)
        odds = forecast.harm[i] * in_flight
        if forecast.onset[i]:
            odds += forecast.onset[i] * _WARY * span_of(forecast.idle[i], forecast.youngest[0])
        scores.base[i] = forecast.usual[i] + odds / (1 + odds)
        scores.centres[i], optimism = scores.terms(i, scores.awaited[i])
        scores.widths[i] = _JITTER * optimism


@inlined
def _lowered(loss: float, amount: float) -> float:
    """A step of this `amount` below `loss`, on the scale of log-odds: less near 0, more near 1."""
    loss = min(max(loss, 1e-11), 1 - 1e-11)
    kept = math.exp(-amount / (loss * (1 - loss)))
    return loss - loss * kept / (1 - loss + loss * kept)


@inlined
def _at_stake(forecast: Forecast, prices: Floats) -> float:
    """The least of the best option's loss, its gain, and twice the cost of choosing at random."""
    best, cheapest, total = 1.0, math.inf, 0.0
    for i in range(len(prices)):
        best, cheapest = min(best, forecast.mean[i]), min(cheapest, forecast.mean[i] + prices[i])
        total += forecast.usual[i] + prices[i]
    return max(min(best, 1 - best, 2 * (total / len(prices) - cheapest)), 0.0)


@inlined
def _penalty(forecast: Forecast, i: int, awaited: float, optimism: float) -> float:
    """What an outage that may be going on counts against option i.

    One try can end a long wait. So what counts is not the risk, but how fast waiting would lower
    it: this is Whittle's index (Liu and Zhao, 2010). An option that stays down is tried at growing
    intervals. The more tries it would take to find out, the nearer this comes to the whole risk.

    A try in an outage tells nothing of the level, so the option's `optimism` is at risk too.
    """
    down, worse = forecast.down[i], forecast.down_loss[i] - forecast.usual[i] + optimism
    if down * worse <= 0:
        return 0.0
    noise = max(forecast.noise[i] ** 2, _variance_if_down(forecast, i))
    tries = _CONFIRMING * (1 + noise / worse**2) * (1 + awaited)
    # A try may find it up because it was never down, or because of the wait. The awaited tries
    # share that wait, so they are spaced as they would be if reports came at once.
    faded = min(forecast.idle[i] * forecast.recovery[i], 1 - 1e-9)
    never = max(1 - down / (1 - faded), 0.0)
    recovered = never + max(1 - down - faded * down - never, 0.0) / (1 + awaited)
    return float(worse * down * tries / (recovered / forecast.recovery[i] + tries))


@inlined
def _variance_if_down(forecast: Forecast, i: int) -> float:
    usual, down = min(max(forecast.usual[i], 1e-11), 1 - 1e-11), min(forecast.down_loss[i], 1.0)
    return float(min(forecast.noise[i] ** 2 / (usual * (1 - usual)), 1.0) * down * (1 - down))


@kernel
def value_looks(
    forecast: Forecast,
    prices: Floats,
    actions: Minimizer,
    available: Mask,
    rng: Rng,
    costs: Floats,
    action: Ints,
    out: Floats,
) -> None:
    """Write what one free look at each option is worth.

    That is how far it would move the option's forecast, beside how far that must move to change the
    best action: about what it tells of the best action, the paper's measure of information. It
    grows with the time unseen, in which the model may have gone wrong. Options in that action will
    be seen anyway, and get minus infinity. `costs` and `action` are scratch.
    """
    for i in range(len(out)):
        costs[i], out[i] = forecast.mean[i] + prices[i], 0.0
    size, least = actions.minimize(costs, available, rng, action), 0.0
    for i in action[: max(size, 0)]:
        least, out[i] = least + costs[i], -math.inf
    forced = 1.0
    for cost in costs:
        forced += abs(cost)
    for i in range(len(out)):
        if out[i] == -math.inf or not available[i] or size < 0:
            out[i] = -math.inf
            continue
        # The gap to the best action that holds option i, were the option up.
        own, costs[i] = costs[i], -forced
        gap, holds = forecast.usual[i] + prices[i] - least, False
        for j in action[: actions.minimize(costs, available, rng, action)]:
            gap, holds = gap + (costs[j] if j != i else 0.0), holds or j == i
        costs[i] = own
        out[i] = _worth_a_look(forecast, i, gap) if holds else -math.inf


@inlined
def _worth_a_look(forecast: Forecast, i: int, gap: float) -> float:
    down, worse = forecast.down[i], forecast.down_loss[i] - forecast.usual[i]
    variance = forecast.doubt[i] ** 2 + down * (1 - down) * worse * worse + 1e-100
    moved = variance * variance / (variance + forecast.noise[i] ** 2)
    needed = math.sqrt(variance) + max(gap, 0.0)
    return float(moved / (needed * needed) * (1 + forecast.idle[i]))
