"""The model's posterior: outages in front, then spikes, then the filters.

Time is counted in *ticks*. A report takes one, or as many as it has outcomes of one option, and so
does a round with no report. So what is learned depends neither on a clock nor on the pace.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.compiled.jit import kernel, state
from lowloss.compiled.random import Rng
from lowloss.models.cycles import Cycle
from lowloss.models.filters import Accounts, Filters, forecast_all, learn, mixed, pass_time, untie
from lowloss.models.flips import FRESH, to_loss
from lowloss.models.forecast import Forecast, new_forecast
from lowloss.models.noise import Dispersion, Spikes, new_spikes
from lowloss.models.offers import KINDS, Offers, new_offers
from lowloss.models.outages import TOTAL, OutageLayer
from lowloss.models.weights import horizon_at, reweigh
from lowloss.priors.base import Posterior

# The weight of the latest report in the usual size of one.
_LATEST_BATCH = 0.3

# Cells of `clock`: the present round, and whether a report took its tick.
ROUND, TAKEN = range(2)


@state(Posterior)
class Belief(NamedTuple):
    filters: Filters
    outages: OutageLayer
    dispersion: Dispersion
    spikes: Spikes
    offers: Offers
    cycle: Cycle
    horizon: int
    clock: Ints
    tick: Floats  # one cell
    batch: Floats  # one cell: as in `Forecast`
    seen_at: Floats  # the tick of each option's last report, or minus infinity
    tally: Floats  # (count, sum) × options: the reports of this game, for totals
    # Scratch.
    ones: Floats
    latest: Forecast

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        return self.update_counts(round, seen, losses, self.ones, 0)

    def update_counts(
        self, round: int, seen: Ints, losses: Floats, counts: Floats, lacking: int
    ) -> bool:
        self.advance(round)
        if len(seen):
            _learn(self, seen, losses, counts, lacking)
        return True

    def advance(self, round: int) -> None:
        rounds = round - self.clock[ROUND]
        if rounds > 0:
            _wait(self, float(rounds - self.clock[TAKEN]))
            self.clock[ROUND], self.clock[TAKEN] = round, 0
            self.cycle.turn(rounds)

    def forecast(self, out: Forecast) -> None:
        """Write all of `out` but its `mean`, which `add_evidence` works out."""
        _forecast(self, out)

    def expected(self, out: Floats) -> None:
        latest = self.latest
        _forecast(self, latest)
        for i in range(len(out)):
            out[i] = latest.usual[i] + latest.down[i] * max(
                latest.down_loss[i] - latest.usual[i], 0.0
            )

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        _draw(self, rng, 0.0, out)

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        _draw(self, rng, horizon_at(self.tick[0]), out)

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        _draw(self, rng, float(max(self.horizon - self.clock[ROUND], 0)), out)
        for i in range(len(out)):
            unseen = max(self.horizon - self.tally[0, i], 0.0)
            scatter = self.latest.noise[i] * math.sqrt(unseen) * rng.normal()
            out[i] = self.tally[1, i] + min(max(unseen * out[i] + scatter, 0.0), unseen)


def new_belief(
    filters: Filters,
    outages: OutageLayer,
    dispersion: Dispersion,
    cycle: Cycle,
    horizon: int | None,
) -> Belief:
    d = len(filters.level)
    return Belief(
        filters=filters,
        outages=outages,
        dispersion=dispersion,
        spikes=new_spikes(d),
        offers=new_offers(d),
        cycle=cycle,
        horizon=horizon or 0,
        clock=np.zeros(2, np.int64),
        tick=np.zeros(1),
        batch=np.ones(1),
        seen_at=np.full(d, -math.inf),
        tally=np.zeros((2, d)),
        ones=constant(np.ones(d)),
        latest=new_forecast(d),
    )


@kernel
def forecast_in(belief: Belief, round: int, out: Forecast) -> None:
    """Advance to `round`, and write the `forecast` for it."""
    belief.advance(round)
    belief.forecast(out)


@kernel
def _wait(self: Belief, ticks: float) -> None:
    if ticks > 0:
        pass_time(self.filters, self.tick[0], ticks)
        self.tick[0] += ticks


@kernel
def _learn(self: Belief, seen: Ints, losses: Floats, counts: Floats, lacking: int) -> None:
    ticks, offer = 1.0, lacking % KINDS
    for n in range(len(seen)):
        ticks = max(ticks, counts[n])
    _wait(self, ticks - 1)
    self.batch[0] += _LATEST_BATCH * (ticks - self.batch[0])
    unusual = self.offers.note(offer, self.tick[0])
    for n, i in enumerate(seen):
        telling = _learn_one(self, i, losses[n], counts[n], offer, unusual)
        # The losses of one report err alike, so they are not worth their number.
        reweigh(self.filters.weights, i, self.filters.fits, telling, math.sqrt(len(seen)))
    for i in seen:
        untie(self.filters, i)
    _wait(self, 1.0)
    self.clock[TAKEN] = 1


@kernel
def _learn_one(self: Belief, i: int, loss: float, count: float, offer: int, unusual: bool) -> float:
    """Learn option i's mean `loss` over `count` outcomes. Returns how far it told of the level."""
    now, seen_at, cycle = self.tick[0], self.seen_at[i], self.cycle.of(i)
    mean, variance = mixed(self.filters, i)
    offset = cycle + self.offers.effect(offer)
    level = to_loss(mean + offset)
    trials, telling = self.dispersion.trials(i, level, loss, count), 1.0
    if unusual:
        telling = self.offers.learn(offer, i, mean + cycle, variance, loss, trials)

    up, ongoing, begun, fresh = self.outages.weigh(i, seen_at, now, level, loss, trials)
    spike = self.spikes.of(i)[0]  # A spike looks like the start of an outage.
    accounts = Accounts(up * (1 - spike), ongoing, ongoing + begun + up * spike * fresh)
    lesson = learn(self.filters, i, offset, loss, trials, telling, accounts)

    self.outages.settle(i, now - seen_at, lesson.evidence, loss - level)
    self.cycle.learn(i, lesson.pull, lesson.curvature)
    outcomes, spiked = lesson.share * count, lesson.share * lesson.cut_share
    self.spikes.learn(i, telling * outcomes, telling * spiked, telling * outcomes * lesson.cut)
    if lesson.share > 1 / 2 and (spiked < 1 / 2 or self.spikes.are_common()):
        self.dispersion.learn(i, loss - lesson.cut, count)
    self.seen_at[i] = now
    self.tally[0, i] += 1
    self.tally[1, i] += loss
    return telling


@kernel
def _forecast(self: Belief, out: Forecast) -> None:
    now, offer = self.tick[0], self.offers.effect(self.offers.usual())
    forecast_all(self.filters, horizon_at(now), out.usual, out.doubt, out.lasts)
    out.batch[0], out.youngest[0] = self.batch[0], self.outages.youngest
    out.toll[0] = self.outages.toll()
    for i in range(len(out.usual)):
        level = to_loss(out.usual[i] + offer + self.cycle.of(i))
        slope, (spike, excess, unsure) = level * (1 - level), self.spikes.of(i)
        out.usual[i] = min(max(level + excess, 0.0), 1.0)
        variance = out.doubt[i] + FRESH * math.isinf(self.seen_at[i])
        out.doubt[i] = math.sqrt(variance * slope**2 + unsure**2)
        out.noise[i] = math.sqrt(self.dispersion.of(i, level) * slope + excess**2 / spike)
        out.down[i], out.down_loss[i], out.recovery[i] = self.outages.forecast(
            i, self.seen_at[i], now
        )
        out.onset[i] = self.outages.onset(i, TOTAL) * (1 - level)
        out.harm[i] = self.outages.harm(i)
        out.idle[i] = now - max(self.seen_at[i], 0.0)


@kernel
def _draw(self: Belief, rng: Rng, ticks: float, out: Floats) -> None:
    """Draw each option's mean loss over so many ticks. What does not last is averaged away."""
    latest = self.latest
    _forecast(self, latest)
    for i in range(len(out)):
        usual = min(max(latest.usual[i], 1e-9), 1 - 1e-9)
        kept = latest.lasts[i] / (latest.lasts[i] + ticks / 2) if ticks > latest.lasts[i] else 1.0
        trials = usual * (1 - usual) / (latest.doubt[i] ** 2 * min(kept, 1.0) + 1e-24)
        out[i] = rng.beta(
            max(usual * trials, 0.1 * usual), max((1 - usual) * trials, 0.1 - 0.1 * usual)
        )
        if rng.uniform() < latest.down[i]:
            out[i] += max(latest.down_loss[i] - out[i], 0.0) / (1 + ticks * latest.recovery[i])
