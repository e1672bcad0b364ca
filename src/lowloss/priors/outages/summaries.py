"""Summing up a chain's belief in the few numbers of its outlook."""

from typing import TYPE_CHECKING, Final

from lowloss.compiled.jit import kernel
from lowloss.priors.base import HEAD_START
from lowloss.priors.outages.chain import break_even, dot
from lowloss.priors.outages.counts import TRIALS, place, placed
from lowloss.priors.outages.grid import POINTS, RATES
from lowloss.priors.outages.kinds import CAUSE, OPTION
from lowloss.priors.outages.moving import PLANNED, role_of

if TYPE_CHECKING:
    from lowloss.priors.outages.posterior import OutageBelief

# Exploring pays only while the game goes on, and no longer than a rate lasts. `_PATIENCE` turns the
# rounds so far into the argument of `break_even`: it is the proportion in which the game goes on,
# over the nats that it takes to drop an option.
_PATIENCE: Final = 0.13
# A chain this likely to be healthy has the same law of its rate, healthy or not.
_SURELY_UP: Final = 0.98


@kernel
def summarise(self: "OutageBelief", i: int, guess: float) -> None:
    """Write chain i's outlook as of when it was last seen. The law of its rate is in work[0]."""
    outlook, kinds, rates, role = self.outlook, self.kinds, self.work[0], role_of(self, i)
    rate, mean = _rate_of(self, i, guess)
    outlook.now[0, i] = outlook.settled[0, i] = rate
    outlook.doubt[i] = 1 - rate / mean
    for s in range(1, len(self.spare)):
        outlook.now[s, i] = kinds.severity[s] * self.masses[i, 0, s]
        outlook.settled[s, i] = kinds.severity[s] * dot(rates, kinds.down[role, s])


@kernel
def summarise_seen(self: "OutageBelief", i: int, guess: float) -> None:
    """`summarise`, with what only a chain's own outcomes can add."""
    now, up, rates = self.outlook.now, self.masses[i, 0, 0], self.work[0]
    summarise(self, i, guess)
    counts = self.counts[i]
    shift = place(counts, rates, self.kinds.loss[OPTION, 0]) if counts[TRIALS] else 0.0
    # A chain that keeps failing is either down, or up at a far worse rate. Both count as risk.
    if up < _SURELY_UP:
        for g in range(POINTS):
            rates[g] = self.belief[i, 0, g] / up
        worse = _rate_of(self, i, now[0, i])[0] - now[0, i]
        now[-1, i] += up * max(worse, 0.0) / (1 - now[0, i])
    now[0, i] = self.outlook.settled[0, i] = placed(now[0, i], shift)


@kernel
def _rate_of(self: "OutageBelief", i: int, guess: float) -> tuple[float, float]:
    """What chain i's rate counts as, if its law is in work[0]; and the mean of that law."""
    mean = dot(self.work[0], RATES)
    # Nothing is gained by exploring a cause, since it cannot be chosen.
    if role_of(self, i) == CAUSE:
        return mean, mean
    patience = _PATIENCE / (1 / (self.clock[PLANNED] + HEAD_START) + self.kinds.pace[0])
    # Where successes are rare, a better option may bring several times as many: up to twice the
    # patience keeps one that began unluckily from being given up.
    return break_even(self.work[0], patience * (1 + mean**4), guess), mean
