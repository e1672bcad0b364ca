"""The compiled work of one request: a forecast, and learning from its report."""

import math
from typing import NamedTuple

from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.compiled.jit import kernel, state
from lowloss.compiled.random import Rng
from lowloss.context import forest, linear, segments
from lowloss.context.stack import LINEAR, MEMORY, SEGMENT, STEADY, TERMS, Stack, Terms, judge, refit
from lowloss.context.tallies import COUNT, TOTAL
from lowloss.models.forecast import (
    EXPLAINED,
    LASTS,
    LOCAL_DOWN,
    LOCAL_IDLE,
    LOCAL_RECOVERY,
    SHIFT,
    VARIANCE,
    Forecast,
)


@state()
class Work(NamedTuple):
    """Scratch space. Arrays have one entry, or one column, an option."""

    usual: Floats  # the long-run mean loss
    estimates: Floats
    terms: Terms
    calm: Floats  # the forecast if there is no outage
    judged: Ints  # the options of a report by which the terms are judged
    local: Mask  # for each loss of a report: whether it was that of an outage in a segment


@state()
class Corrector(NamedTuple):
    request: Floats  # written by the caller: see `Layout`
    base: Forecast  # likewise: the model's, before any evidence
    reports: Ints  # one cell
    tally: Floats  # of all of them
    stack: Stack
    linear: linear.Linear
    segments: segments.Segments
    forest: forest.Forest
    rng: Rng
    work: Work


@kernel
def forecast(self: Corrector, out: Floats) -> None:
    """Fill `work`, and write context's rows of the evidence `out`."""
    work, tally, stack = self.work, self.tally, self.stack
    usual, terms, calm, base = work.usual, work.terms, work.calm, self.base.usual
    terms.values[:], terms.doubts[:], terms.reach[:] = 0, 0, 0
    for i in range(len(usual)):
        usual[i] = (tally[TOTAL, i] + base[i]) / (tally[COUNT, i] + 1)
        terms.values[STEADY, i] = usual[i] - base[i]
    linear.forecast(self.linear, self.request, usual, terms.values[LINEAR], terms.doubts[LINEAR])
    terms.reach[LINEAR] = min(self.reports[0], MEMORY) / len(self.linear.inputs)
    segments.find(self.segments, self.request, False)
    segments.forecast(self.segments, usual, work.estimates, terms)
    forest.forecast(self.forest, self.request, usual, work.estimates, terms)
    best = 1.0
    for i in range(len(usual)):
        calm[i] = base[i]
        for k in range(TERMS):
            calm[i] += stack.weights[k] * terms.values[k, i]
        # No loss is above 1, so where the favourite is sure to fail, a try costs nothing.
        calm[i] = min(calm[i], 1.0)
        best = min(best, calm[i])
    explained, noise = math.sqrt(stack.explained()), stack.noise()
    for k in range(TERMS):
        terms.reach[k] = math.log1p(terms.reach[k])
    for i in range(len(usual)):
        out[SHIFT, i], out[EXPLAINED, i] = calm[i] - base[i], explained
        variance = segments.neglect(self.segments, i) * (calm[i] - best) ** 2
        logs = variance * terms.reach[SEGMENT]
        for k in range(TERMS):
            part = min(stack.weights[k], 1.0) ** 2 * terms.doubts[k, i] * noise
            variance += part
            logs += part * terms.reach[k]
        # The explorer goes by the logarithm of how long a doubt lasts, so that is what is averaged.
        out[VARIANCE, i], out[LASTS, i] = variance, math.expm1(logs / (variance + 1e-300))
        down, recovery, idle = segments.likeliest_outage(self.segments, i)
        out[LOCAL_DOWN, i], out[LOCAL_IDLE, i] = down, idle
        out[LOCAL_RECOVERY, i] = recovery


@kernel
def learn(self: Corrector, number: int, seen: Ints, losses: Floats) -> bool:
    """After `forecast`: learn decision `number`'s losses. Returns whether any is `local`."""
    work, base, local, size = self.work, self.base, False, 0
    self.reports[0] += 1
    best = 1.0
    for calm in work.calm:
        best = min(best, calm)
    segments.find(self.segments, self.request, True)
    forest.begin(self.forest, self.request)
    for k, i in enumerate(seen):
        # A forecast may be 0, but no failure is rarer than the errors and the reports so far allow.
        rarest = max(self.stack.noise(), 1 / (self.tally[COUNT, i] + 1))
        loss, calm = losses[k], max(work.calm[i], rarest)
        here = everywhere = 0.0  # the chances that it is an outage's
        if 2 * loss >= 1 + calm:  # It is nearer to a total failure than to the forecast.
            down = base.down[i] * base.down_loss[i]
            otherwise = down + (1 - base.down[i]) * calm
            here = segments.weigh_failure(self.segments, i, number, otherwise)
            # Where the option mostly fails anyway, the model cannot tell an outage from its level.
            # If context waited for that outage to end, it would stay in doubt for ever.
            if 2 * calm < 1 + best:
                everywhere = (1 - here) * down / otherwise
        else:
            segments.end_outages(self.segments, i, number)
        work.local[k] = here > 0.5
        local |= work.local[k]
        if here + everywhere < 0.5:
            work.judged[size], work.estimates[size] = i, loss - base.usual[i]
            size += 1
            linear.learn(self.linear, i, loss)
            flips = base.usual[i] * (1 - base.usual[i]) / (base.noise[i] ** 2 + 1e-300)
            segments.learn(self.segments, i, work.usual[i], loss, flips)
            forest.learn(self.forest, i, loss)
            self.tally[COUNT, i] += 1
            self.tally[TOTAL, i] += loss
    self.rng.restart(0, 0, self.reports[0])
    judge(self.stack, work.terms.values, work.judged[:size], work.estimates[:size], base.noise)
    refit(self.stack, self.reports[0])
    linear.sample(self.linear, self.request, self.reports[0], self.rng)
    segments.advance(self.segments)
    forest.grow_if_due(self.forest, self.reports[0], self.rng)
    return local
