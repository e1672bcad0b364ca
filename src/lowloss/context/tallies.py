"""An option's mean loss on similar requests, shrunk towards a broader estimate.

A *tally* is an array (COUNT, TOTAL) × options, of the losses on one set of requests. Tallies are
read from the broadest to the narrowest, and each makes a term: how far it moves the estimate.

The broader estimate counts as so many losses: its *strength*. That is 1 where the term's weight can
make up for it. But a category may matter greatly to one option and not at all to the next. So each
such pair has a posterior over the strength, from how well each would have forecast.
"""

import math

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, constant
from lowloss.compiled.jit import kernel, vectorised
from lowloss.context.stack import MEMORY, Terms

COUNT, TOTAL = range(2)
# Every power of two up to as many losses as a segment remembers. The last stands for a category
# that does not matter, which is at first as likely as not.
STRENGTHS = constant(2.0 ** np.arange(MEMORY.bit_length()))
CHANCES = constant(np.r_[np.full(len(STRENGTHS) - 1, 0.5 / (len(STRENGTHS) - 1)), 0.5])


@kernel
def enter(tally: NDArray[np.float32], option: int, loss: float) -> None:
    tally[COUNT, option] += 1
    tally[TOTAL, option] += loss


@vectorised
def narrow(
    tally: NDArray[np.float32], share: float, estimates: Floats, terms: Terms, k: int
) -> None:
    """Move `estimates` towards a tally. Add the `share` of that move to term k."""
    term, doubt, count = terms.values[k], terms.doubts[k], 0.0
    for i in range(len(estimates)):
        variance = 1 / (tally[COUNT, i] + 1.0)
        move = (tally[TOTAL, i] - tally[COUNT, i] * estimates[i]) * variance
        estimates[i] += move
        term[i] += share * move
        doubt[i] += share * variance
        count += tally[COUNT, i]
    terms.reach[k] += share * count


@vectorised
def shrunk_variance(chances: Floats, count: float) -> float:
    """That of a mean of `count` losses once it is shrunk, over that of one loss."""
    total = 0.0
    for k in range(len(STRENGTHS)):
        total += chances[k] / (count + STRENGTHS[k])
    return total


@kernel
def weigh_strengths(
    chances: Floats, count: float, total: float, usual: float, loss: float, flips: float
) -> None:
    """Bayes's rule, for a `loss` that is worth so many `flips` and follows `count` others."""
    whole, neutral = 1e-300, _fit(usual, loss)
    for k, strength in enumerate(STRENGTHS):
        gain = flips * (_fit((total + strength * usual) / (count + strength), loss) - neutral)
        chances[k] *= math.exp(min(max(gain, -300.0), 300.0))
        whole += chances[k]
    for k in range(len(STRENGTHS)):
        # A category may come to matter, or cease to.
        chances[k] = chances[k] / whole * (1 - 1 / MEMORY) + CHANCES[k] / MEMORY


@kernel
def _fit(mean: float, loss: float) -> float:
    """The log-likelihood of one flip."""
    mean = min(max(mean, 1e-12), 1 - 1e-12)
    fit = loss * math.log(mean) if loss else 0.0
    return fit + (1 - loss) * math.log(1 - mean) if loss != 1 else fit
