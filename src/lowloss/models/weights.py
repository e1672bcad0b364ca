"""How far each filter is believed: by all options together, and by each option for itself.

The common weights follow Bayes's rule on every report. But an option may be unlike the others, as
when it has jumped or is restless. So each has a chance of being `alike`, and the rest of its weight
is on filters of its own. Only its own reports bear on those, so rare rechecks add up.

Any of this may change, about once in as long again as the game has lasted. So nothing is ever
ruled out, and yet a world in which nothing changes is explored less and less.
"""

from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.compiled.jit import inlined, kernel, state, vectorised

# The shortest time, in ticks, for which things are expected to stay as they are.
SPELL = 300.0
# The chance that a change is to other ways: an option's own, or for all options new common ones.
_UNLIKE = 1 / 3


@inlined
def horizon_at(tick: float) -> float:
    """How long the game, and anything learned in it, is expected to go on."""
    return tick + SPELL


@state()
class Weights(NamedTuple):
    common: Floats
    alike: Floats  # by option
    own: Floats  # options × filters: with `alike`, each row adds up to 1

    def of(self, i: int, k: int) -> float:
        return float(self.alike[i] * self.common[k] + self.own[i, k])


def new_weights(d: int, size: int) -> Weights:
    common = np.full(size, 1 / size)
    return Weights(common, np.full(d, 1 - _UNLIKE), np.tile(_UNLIKE * common, (d, 1)))


@vectorised
def fade(self: Weights, ticks: float, horizon: float) -> None:
    changed, even = ticks / (ticks + horizon), 1 / len(self.common)
    for k in range(len(self.common)):
        self.common[k] += changed * _UNLIKE * (even - self.common[k])
    for i in range(len(self.alike)):
        self.alike[i] += changed * (1 - _UNLIKE - self.alike[i])
        for k in range(len(self.common)):
            self.own[i, k] += changed * (_UNLIKE * even - self.own[i, k])


@kernel
def reweigh(self: Weights, i: int, fits: Floats, telling: float, among: float) -> None:
    """Bayes's rule, by each filter's chance of option i's report, of which `telling` counts.

    For the common weights it is one `among` so many.
    """
    best, if_alike, unlike, total = 0.0, 0.0, 0.0, 0.0
    for fit in fits:
        best = max(best, fit)
    for k in range(len(fits)):
        ratio = fits[k] / best + 1e-12
        ratio = ratio if telling == 1 else ratio**telling
        self.own[i, k] *= ratio
        if_alike, unlike = if_alike + self.common[k] * ratio, unlike + self.own[i, k]
        self.common[k] *= ratio if among == 1 else ratio ** (1 / among)
        total += self.common[k]
    evidence = self.alike[i] * if_alike + unlike
    self.alike[i] *= if_alike / evidence
    for k in range(len(fits)):
        self.own[i, k] /= evidence
        self.common[k] /= total
