"""The answers to "how far apart are the options, and how do they move?" Each gets a filter.

An answer gives three parts a size, which is a standard deviation of the log-odds, and a time, in
which the part loses all but 1/e of a deviation. All are rungs of the same two ladders.
"""

import math
from itertools import product

import numpy as np

from lowloss.base.arrays import Floats

SPREAD, LEVEL_TIME, WANDER, WANDER_TIME, TIDE, TIDE_TIME = range(6)
SIZES, TIMES = np.geomspace(0.06, 1.5, 4), np.geomspace(8, 80_000, 5)
# The first weight of an answer in which something moves, beside one in which nothing does.
_MOVING = 0.03


def new_bank(spread: float | None = None) -> Floats:
    """A column for each answer. A `spread` replaces that of each."""
    (_, small, large, _), (quickest, *_, slow, _) = SIZES, TIMES
    never, none = math.inf, (0, 1)
    still = [(size, never, *none, *none) for size in SIZES]
    drifting = [(*level, *none, *none) for level in product((small, large), TIMES[2:])]
    together = [(small, never, *none, large, time) for time in TIMES]
    wandering = [
        (large, slow, size, time, tide, quickest)
        for size, time, tide in product(SIZES[1:], TIMES[:2], SIZES[::2])
    ]
    swamped = (large, slow, small, quickest, SIZES[-1], quickest)
    bank = np.array([*still, *drifting, *together, *wandering, swamped], float).T.copy()
    if spread is not None:
        bank[SPREAD] = spread
    return bank


def moves(bank: Floats) -> Floats:
    """1 for each answer in which something moves, and otherwise 0."""
    return np.asarray(np.isfinite(bank[LEVEL_TIME]) | (bank[TIDE] > 0), float)


def first_weights(bank: Floats) -> Floats:
    weights = np.where(moves(bank), _MOVING, 1.0)
    return np.asarray(weights / weights.sum())
