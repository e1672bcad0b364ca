"""The terms that add up to a forecast, and their weights.

The weights are a least-squares fit to forecasts that were made before each loss was seen (stacking;
Breiman, 1996). A weight is 0 until it stands out from noise, so useless features change little.
"""

from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.compiled.jit import kernel, state

# How many reports context remembers: in the trees, the weights, the regression and each segment.
MEMORY = 8192

# The option's long-run mean, less the model's forecast. Weight on it discounts the model's ups and
# downs, which it may have read into what was really the mix of requests.
STEADY = 0
# How this request differs from that mean: by the regression; by its segments in the long run,
# lately and just now; and by its regions and its leaves in the trees.
LINEAR, SEGMENT, REGION, LEAF, TERMS = 1, 2, 5, 6, 7

# A weight is 0 until it is this many standard errors from 0 (the non-negative garrote).
_SIGNIFICANT = 1.0
# A term earns weight only from tries. So where tries would settle its doubt, that doubt counts as
# if the weight were at least this. So does a good record in a segment.
_UNPROVEN = 1 / 3
_LEAST = constant([_UNPROVEN * (k in (LINEAR, SEGMENT, REGION)) for k in range(TERMS)])
# The doubt of a regression or a tree is spread over many kinds of request, and one try settles
# little of it. So only this share is explored.
_EXPLORED = 1 / 3
_DOUBTED = constant([1.0 if SEGMENT <= k < REGION else _EXPLORED for k in range(TERMS)])

# Cells of `Stack.sums`: the number of losses; their squared errors with context and without; and
# the variance that the model expected of them.
_COUNT, _ERROR, _BASE_ERROR, _BASE_NOISE = range(4)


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

    def shift(self, terms: Floats, option: int) -> float:
        """What context adds to an option's forecast."""
        total = 0.0
        for k in range(TERMS):
            # Tries use up an option's doubt. What they show in its favour must count meanwhile.
            least = _UNPROVEN if k == SEGMENT and terms[k, option] < 0 else 0.0
            total += max(self.weights[k], least) * terms[k, option]
        return total

    def variance(self, terms: Floats, doubts: Floats, option: int) -> float:
        """The doubt about that. `doubts` are the terms' variances, over that of one loss."""
        total = 0.0
        for k in range(TERMS):
            share = _DOUBTED[k] * min(max(self.weights[k], _LEAST[k]), 1.0)
            total += share**2 * doubts[k, option]
        # A good record in a segment is in doubt, as far as it is not yet believed.
        unbelieved = min(terms[SEGMENT, option], 0.0) * max(1 - self.weights[SEGMENT], 0.0)
        return float(total * self.noise() + unbelieved**2)

    def noise(self) -> float:
        """The variance of one loss around its forecast."""
        return float(self.sums[_ERROR] / (self.sums[_COUNT] + 1e-300))

    def explained(self) -> float:
        """The share of the model's squared error that context removes."""
        removed = self.sums[_BASE_ERROR] - self.sums[_ERROR]
        return float(max(removed, 0.0) / (self.sums[_BASE_ERROR] + 1e-300))


def new_stack() -> Stack:
    weights, moments, squares = np.zeros((3, TERMS))
    return Stack(
        weights,
        np.zeros((TERMS, TERMS)),
        moments,
        squares,
        np.zeros(4),
        np.zeros(TERMS + 1),
        np.zeros(TERMS),
    )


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
    noise = stack.sums[_BASE_NOISE] / (stack.sums[_COUNT] + 1e-300)
    for k in range(TERMS):
        pull = stack.moments[k]
        for j in range(TERMS):
            pull -= gram[k, j] * weights[j] * (j != k)
        # Where failures are rare, one that a term foretold by luck would pass for strong evidence.
        # The second variance (White, 1980) sees that it is only one.
        evident = pull * pull - _SIGNIFICANT**2 * max(noise * gram[k, k], stack.squares[k])
        weights[k] = evident / pull / (gram[k, k] + noise) if min(evident, pull) > 1e-200 else 0.0
        if k == STEADY:
            weights[k] = min(weights[k], 1.0)
    for k in range(TERMS):
        stack.moments[k] *= kept
        stack.squares[k] *= kept
        for j in range(TERMS):
            gram[k, j] *= kept
    for cell in range(len(stack.sums)):
        stack.sums[cell] *= kept
