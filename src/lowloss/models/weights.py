"""How far each filter is believed: by all options together, and by each option for itself.

The common weights follow Bayes's rule on every report. But an option may be unlike the others, as
when it has jumped or is in a restless spell. So each also has weights of its own, from its own
recent reports, and a chance that those are the right ones. Whether options are ever unlike is
learned too, so that a world in which nothing changes is not explored for ever.
"""

from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, constant
from lowloss.compiled.jit import kernel, state, vectorised

# An option changes its ways about once in so many ticks, and is then this likely to be unlike the
# others. That holds while it goes unseen too, so doubt grows.
SPELL, _UNLIKE = 300.0, 0.25
# The chance at the start that options are ever unlike.
_EVER = 0.8
# Each report gives this share of the weight back, so that any answer can take over.
_GIVEN_BACK = 1e-5


@state()
class Weights(NamedTuple):
    first: Floats
    common: Floats
    own: Floats  # options × filters
    unlike: Floats  # by option, if options ever are
    ever: Floats  # one cell: the chance of that

    def of(self, i: int, k: int) -> float:
        unlike = self.ever[0] * self.unlike[i]
        return float(self.common[k] + unlike * (self.own[i, k] - self.common[k]))


def new_weights(d: int, first: Floats) -> Weights:
    own = np.empty((d, len(first)))
    weights = Weights(constant(first), first.copy(), own, np.empty(d), np.zeros(1))
    start_anew(weights)
    return weights


def start_anew(weights: Weights) -> None:
    """Take it that every option may have changed its ways."""
    weights.own[:], weights.unlike[:] = 1 / len(weights.first), _UNLIKE
    weights.ever[0] = max(weights.ever[0], _EVER)


@vectorised
def fade(self: Weights, ticks: float) -> None:
    changed, even = ticks / (ticks + SPELL), 1 / len(self.first)
    for i in range(len(self.unlike)):
        self.unlike[i] += changed * (_UNLIKE - self.unlike[i])
        for k in range(len(self.first)):
            self.own[i, k] += changed * (even - self.own[i, k])


@kernel
def reweigh(self: Weights, i: int, fits: Floats, telling: float, among: float) -> None:
    """Bayes's rule, by each filter's chance of option i's report, of which `telling` counts.

    For the common weights it is one `among` so many.
    """
    best, if_alike, if_unlike, total = 0.0, 0.0, 0.0, 0.0
    for fit in fits:
        best = max(best, fit)
    for k in range(len(fits)):
        ratio = fits[k] / best + 1e-12
        ratio = ratio if telling == 1 else ratio**telling
        self.own[i, k] *= ratio
        if_alike, if_unlike = if_alike + self.common[k] * ratio, if_unlike + self.own[i, k]
        self.common[k] *= ratio if among == 1 else ratio ** (1 / among)
        total += self.common[k]
    unlike = self.unlike[i] * if_unlike
    if_ever = unlike + (1 - self.unlike[i]) * if_alike
    ever = self.ever[0] * if_ever / (self.ever[0] * if_ever + (1 - self.ever[0]) * if_alike)
    self.unlike[i], self.ever[0] = unlike / if_ever, ever + _GIVEN_BACK * (1 / 2 - ever)
    for k in range(len(fits)):
        self.own[i, k] /= if_unlike
        self.common[k] = self.common[k] * (1 - _GIVEN_BACK) / total + _GIVEN_BACK * self.first[k]
