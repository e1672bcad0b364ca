"""Smooth effects: for each option, a Bayesian regression on the ranks of numbers.

Its prior is that all the inputs together matter as much as the noise of one loss, and that their
effects may change within MEMORY reports. Variances are in units of that noise's, so nothing here
depends on the size of the losses.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.compiled.jit import kernel, state, vectorised
from lowloss.compiled.random import Rng
from lowloss.context.layout import Layout
from lowloss.context.stack import MEMORY

# A number is ranked among this many earlier values, which places it to within about a tenth.
SAMPLE = 32


@state()
class Linear(NamedTuple):
    """Input 0 is the constant 1, and the others are ranks."""

    sources: Ints  # where each number lies in a request
    gains: Floats  # how much it counts
    samples: Floats  # numbers × SAMPLE; NaN where there is none yet
    weights: Floats  # options × inputs
    variances: Floats  # likewise
    couplings: Floats  # options × first inputs × first inputs: the covariance, off its diagonal
    # Scratch, for the request in hand.
    inputs: Floats
    products: Floats  # options × inputs: the covariance times the inputs


def new_linear(d: int, layout: Layout, most_coupled: int) -> Linear:
    places = layout.places.values()
    sources = constant([at for place in places for at in place.inputs], np.int64)
    gains = [math.sqrt(p.columns / len(p.inputs)) for p in places for _ in p.inputs]
    size = 1 + len(sources)
    coupled = min(size, most_coupled)
    return Linear(
        sources=sources,
        gains=constant(gains),
        samples=np.full((len(sources), SAMPLE), np.nan),
        weights=np.zeros((d, size)),
        variances=np.ones((d, size)),
        couplings=np.zeros((d, coupled, coupled)),
        inputs=np.ones(size),
        products=np.zeros((d, size)),
    )


@vectorised
def forecast(linear: Linear, request: Floats, usual: Floats, term: Floats, doubt: Floats) -> None:
    """Write how far each option's loss lies above its `usual` one, and the variance of that."""
    inputs, couplings = linear.inputs, linear.couplings
    if not _rank(linear, request):
        linear.products[:] = 0
        return
    for i in range(len(usual)):
        weights, products, mean, variance = linear.weights[i], linear.products[i], 0.0, 0.0
        for j in range(len(inputs)):
            products[j] = linear.variances[i, j] * inputs[j]
        for j in range(couplings.shape[1]):
            total = 0.0
            for k in range(couplings.shape[1]):
                total += couplings[i, j, k] * inputs[k]
            products[j] += total
        for j in range(len(inputs)):
            mean += weights[j] * inputs[j]
            variance += products[j] * inputs[j]
        # The weights are as if the intercept had started from 0. This starts it from `usual`.
        term[i], doubt[i] = mean + usual[i] * (products[0] - 1), max(variance, 0.0)


@vectorised
def learn(linear: Linear, option: int, loss: float) -> None:
    """After `forecast`: Kalman's update for what `option` lost."""
    weights, variances = linear.weights[option], linear.variances[option]
    products, couplings, spread = linear.products[option], linear.couplings[option], 1.0
    for j in range(len(weights)):
        loss -= weights[j] * linear.inputs[j]
        spread += products[j] * linear.inputs[j]
    for j in range(len(weights)):
        weights[j] += products[j] * loss / spread
        variances[j] = min(
            variances[j] - products[j] ** 2 / spread + (j > 0) * variances[j] / MEMORY, 1.0
        )
    for j in range(len(couplings)):
        gain = products[j] / spread
        for k in range(len(couplings)):
            couplings[j, k] -= gain * products[k]
        couplings[j, j] = 0


@kernel
def sample(linear: Linear, request: Floats, reports: int, rng: Rng) -> None:
    """Keep `samples` an even sample of the numbers in recent reports (a reservoir)."""
    slot, replaces = reports % SAMPLE, rng.below(min(reports, MEMORY)) < SAMPLE
    for j, source in enumerate(linear.sources):
        if not math.isnan(request[source]) and (replaces or math.isnan(linear.samples[j, slot])):
            linear.samples[j, slot] = request[source]


@vectorised
def _rank(linear: Linear, request: Floats) -> bool:
    """Write `inputs`, of mean 0 and total variance 1. A blank is 0. False if none is known."""
    ranks, total = linear.inputs[1:], 0.0
    for j, source in enumerate(linear.sources):
        value, balance, count = request[source], 0, 0
        for k in range(SAMPLE):
            other = linear.samples[j, k]
            balance += (other < value) - (other > value)
            count += other == other
        ranks[j] = linear.gains[j] * balance / (count + 1)
        total += linear.gains[j] ** 2 * (count > 0)
    scale = math.sqrt(3 / total) if total else 0.0  # an even spread over ±1 has the variance 1/3
    for j in range(len(ranks)):
        ranks[j] *= scale
    return total > 0
