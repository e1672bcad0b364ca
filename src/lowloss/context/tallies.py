"""An option's mean loss on similar requests, shrunk towards a broader estimate.

A *tally* is an array (COUNT, TOTAL) × options, of the losses on one set of requests. Tallies are
read from the broadest to the narrowest, and each makes a term: how far it moves the estimate.
"""

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats
from lowloss.compiled.jit import kernel, vectorised

COUNT, TOTAL = range(2)
# The broader estimate counts as this many losses.
BORROWED = 2.0


@kernel
def enter(tally: NDArray[np.float32], option: int, loss: float) -> None:
    tally[COUNT, option] += 1
    tally[TOTAL, option] += loss


@vectorised
def narrow(
    tally: NDArray[np.float32], share: float, estimates: Floats, term: Floats, doubt: Floats
) -> None:
    """Move `estimates` towards a tally. Add the `share` of that move, and of its doubt."""
    for i in range(len(estimates)):
        variance = 1 / (tally[COUNT, i] + BORROWED)
        move = (tally[TOTAL, i] - tally[COUNT, i] * estimates[i]) * variance
        estimates[i] += move
        term[i] += share * move
        doubt[i] += share * variance
