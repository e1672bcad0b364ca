"""The terms that add up to a forecast, and their weights.

The weights are a least-squares fit to forecasts that were made before each loss was seen (stacking;
Breiman, 1996). Each is averaged with its starting value, by the chance that it differs from that (a
spike-and-slab prior). So useless features change little, and add little doubt.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints
from lowloss.compiled.jit import kernel, state

# How many reports context remembers: in the trees, the weights, the regression and each segment.
MEMORY = 8192

# The option's long-run mean, less the model's forecast. Weight on it discounts the model's ups and
# downs, which it may have read into what was really the mix of requests.
STEADY = 0
# How this request differs from that mean: by the regression; by its segments, in the long run and
# just now; and by its regions and its leaves in the trees.
LINEAR, SEGMENT, RECENT, REGION, LEAF, TERMS = range(1, 7)

# Cells of `Stack.sums`: the number of losses; their squared errors with context and without; and
# the variance that the model expected of them.
_COUNT, _ERROR, _BASE_ERROR, _BASE_NOISE = range(4)


@state()
class Terms(NamedTuple):
    """Those of the request in hand."""

    values: Floats  # terms × options
    doubts: Floats  # likewise: their variances, over that of one loss
    # How many past reports share each, since a lesson will serve about as many to come. Once all
    # terms are in, it is replaced by its logarithm.
    reach: Floats


@state()
class Stack(NamedTuple):
    weights: Floats
    gram: Floats  # TERMS × TERMS: the sums of products of terms
    moments: Floats  # the sums of each term times the model's error
    squares: Floats  # the sums of the square of each term times the forecast's error
    sums: Floats
    # Scratch.
    common: Floats
    gaps: Floats

    def noise(self) -> float:
        """The variance of one loss around its forecast."""
        return float(self.sums[_ERROR] / (self.sums[_COUNT] + 1e-300))

    def explained(self) -> float:
        """The share of the model's squared error that context removes."""
        removed = self.sums[_BASE_ERROR] - self.sums[_ERROR]
        return float(max(removed, 0.0) / (self.sums[_BASE_ERROR] + 1e-300))


def new_stack() -> Stack:
    weights, moments, squares, gaps = np.zeros((4, TERMS))
    weights[SEGMENT], gram = 1, np.zeros((TERMS, TERMS))
    return Stack(weights, gram, moments, squares, np.zeros(4), np.zeros(TERMS + 1), gaps)


@kernel
def judge(stack: Stack, terms: Floats, options: Ints, base_errors: Floats, noises: Floats) -> None:
    """Judge the terms by a report whose losses lay `base_errors` above the model's forecasts.

    What several losses of one request have in common changes no choice, so it is left out.
    """
    size, common, gaps = len(options), stack.common, stack.gaps
    share = (size > 1) / max(size, 1)
    common[:] = 0
    for n, i in enumerate(options):
        for k in range(TERMS):
            common[k] += share * terms[k, i]
        common[TERMS] += share * base_errors[n]
    for n, i in enumerate(options):
        error = base_error = base_errors[n] - common[TERMS]
        for k in range(TERMS):
            gaps[k] = terms[k, i] - common[k]
            error -= stack.weights[k] * gaps[k]
        for k in range(TERMS):
            stack.moments[k] += gaps[k] * base_error
            stack.squares[k] += (gaps[k] * error) ** 2
            for j in range(TERMS):
                stack.gram[k, j] += gaps[k] * gaps[j]
        stack.sums[_COUNT] += 1 - share
        stack.sums[_BASE_NOISE] += (1 - share) * noises[i] ** 2
        stack.sums[_ERROR] += error**2
        stack.sums[_BASE_ERROR] += base_error**2


@kernel
def refit(stack: Stack, reports: int) -> None:
    """End report number `reports`: forget a little, and make one sweep of coordinate descent."""
    # The terms improve as they learn, so early reports are forgotten sooner.
    weights, gram, kept = stack.weights, stack.gram, 1 - 1 / min(reports + 1, MEMORY)
    # Before a first failure the errors are tiny, and would make anything look significant.
    noise = stack.sums[_BASE_NOISE] / (stack.sums[_COUNT] + 1e-300) + 1e-100
    for k in range(TERMS):
        start = 1.0 * (k == SEGMENT)  # That term has learned its own scale.
        pull = stack.moments[k]
        for j in range(TERMS):
            pull -= gram[k, j] * (weights[j] if j != k else start)
        # Where failures are rare, one that a term foretold by luck would pass for strong evidence.
        # The second variance (White, 1980) sees that it is only one. This is the z-score, squared.
        squared = pull * pull / max(noise * gram[k, k], stack.squares[k], 1e-300)
        # The least-squares move, less its noise (the garrote), and the odds that it is none (BIC).
        move = pull / (gram[k, k] + noise) * (1 - 1 / squared) if squared > 1 else 0.0
        against = math.sqrt(1 + gram[k, k] / noise) * math.exp(-squared / 2)
        weights[k] = max(start + move / (1 + against), 0.0)
        if k == STEADY:
            weights[k] = min(weights[k], 1.0)
    for k in range(TERMS):
        stack.moments[k] *= kept
        stack.squares[k] *= kept
        for j in range(TERMS):
            gram[k, j] *= kept
    for cell in range(len(stack.sums)):
        stack.sums[cell] *= kept
