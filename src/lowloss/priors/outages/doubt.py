"""Doubting what is known of the options' rates.

The worse options are seen so seldom that a recheck must come to them with an open mind. And if the
options in play suggest a `Reshuffle`, what was learned of the others is out of date too.
"""

import math
from typing import TYPE_CHECKING, Final

from lowloss.compiled.jit import kernel
from lowloss.priors.outages.chain import Singles, marginal
from lowloss.priors.outages.grid import POINTS
from lowloss.priors.outages.kinds import OPTION
from lowloss.priors.outages.moving import DUE, UPDATES

if TYPE_CHECKING:
    from lowloss.priors.outages.posterior import OutageBelief

# One of the options that go unseen is suspected of having changed this often, in rounds.
_SUSPICION: Final = 2000.0


@kernel
def while_unseen(rounds: int, rate: float, d: int) -> float:
    """The chance to allow that one of d options has changed, beyond that of the model."""
    # A new rate promises far more where nearly all is lost, so there less doubt does as much.
    return -math.expm1(-rounds * (1 - rate) ** 3 / (d * _SUSPICION))


@kernel
def unsettle(belief: Singles, fresh: Singles, chance: float) -> None:
    """Allow, with this `chance`, that the rate of a chain that is healthy has been drawn afresh."""
    healthy = 0.0
    for g in range(POINTS):
        healthy += belief[0, g]
    for g in range(POINTS):
        belief[0, g] += chance * (healthy * fresh[g] - belief[0, g])


@kernel
def anchor(self: "OutageBelief", odds: float) -> None:
    """Begin a window at each option's chance to fail while it is healthy."""
    rates, angles, noise = self.work[0], self.work[1], self.kinds.loss[OPTION, 0]
    for g in range(POINTS):
        angles[g] = math.asin(math.sqrt(noise[g]))
    for i in range(len(self.cause)):
        marginal(self.belief[i], rates)
        mean, squares = 0.0, 0.0
        for g in range(POINTS):
            # The rate is anywhere between this point and the next.
            step = angles[max(g, 1)] - angles[max(g, 1) - 1]
            mean += rates[g] * angles[g]
            squares += rates[g] * (angles[g] ** 2 + step * step / 12)
        self.reshuffle.anchor(i, mean, max(squares - mean * mean, 0.0), self.seen[i] / 4)
    self.reshuffle.begin(self.clock[UPDATES], odds)


@kernel
def doubt_rates(self: "OutageBelief", chance: float) -> None:
    """Allow, with this `chance`, that all the rates have been drawn afresh."""
    for i in range(len(self.cause)):
        unsettle(self.belief[i], self.fresh[i], chance * self.reshuffle.unchecked(i))
    self.clock[DUE] = 0
