"""The answers to "how far apart are the options, and how do they move?" Each gets a filter.

An answer gives three parts a size, which is a standard deviation of the log-odds, and a time, in
which the part loses all but 1/e of a deviation. All are rungs of the same two ladders.
"""

import math
from itertools import product

import numpy as np

from lowloss.base.arrays import Floats

SPREAD, LEVEL_TIME, WANDER, WANDER_TIME, TIDE, TIDE_TIME = range(6)
SIZES, TIMES = np.geomspace(0.06, 3.6, 5), np.geomspace(8, 80_000, 5)


def new_bank(spread: float | None = None) -> Floats:
    """A column for each answer. A `spread` replaces that of each."""
    (_, small, large, wide, widest), quick, slow = SIZES, TIMES[:2], TIMES[2:]
    never, none, apart = math.inf, (0, 1), (small, wide)
    still = [(size, never, *none, *none) for size in SIZES[:-1]]
    drifting = [(size, time, *none, *none) for size, time in product(apart, slow)]
    together = [(size, never, *none, large, time) for size, time in product(apart, slow)]
    restless = [
        (max(size, large), slow[1], size, time, small, quick[0])
        for size, time in product(SIZES[1:-1], quick)
    ]
    # Such an option goes between nearly always failing and nearly never, as one that runs out does.
    swinging = [(widest, time, wide, quick[0], small, quick[0]) for time in TIMES[1:3]]
    bank = np.array([*still, *drifting, *together, *restless, *swinging], float).T.copy()
    if spread is not None:
        bank[SPREAD] = spread
    return bank


def moves(bank: Floats) -> Floats:
    """1 for each answer in which something moves, and otherwise 0."""
    return np.asarray(np.isfinite(bank[LEVEL_TIME]) | (bank[TIDE] > 0), float)
