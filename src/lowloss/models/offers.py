"""How much harder a request is when some options are not on offer, as in a retry.

Otherwise the option that gets those requests would be blamed for them. Offers are told apart by how
many options they lack. Each but the commonest may have an effect on the log-odds, which changes
with time. If it has, its reports tell of an option's level only by comparison: so far as other
options have lately had such requests too.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.compiled.jit import state
from lowloss.models.flips import FRESH, as_beta, judged, likelihood, updated
from lowloss.models.weights import SPELL

# The number of options that an offer lacks is counted modulo this.
KINDS = 8
# The columns of `kinds`: how often the offer has lately been made, and the tick when it last was;
# the chance that it has an effect; and if so, that effect's mean and variance.
USES, MADE_AT, MATTERS, EFFECT, VARIANCE = range(5)


@state()
class Offers(NamedTuple):
    kinds: Floats
    uses: Floats  # options × kinds: how many of an offer's `USES` went to each

    def usual(self) -> int:
        """The commonest offer, which forecasts are for."""
        most = 0
        for kind in range(1, KINDS):
            if self.kinds[kind, USES] > self.kinds[most, USES]:
                most = kind
        return most

    def effect(self, kind: int) -> float:
        return float(self.kinds[kind, MATTERS] * self.kinds[kind, EFFECT])

    def note(self, kind: int, now: float) -> bool:
        """Count a report's offer. Returns whether it is another than the usual one."""
        row = self.kinds[kind]
        for other in range(KINDS):
            self.kinds[other, USES] *= 1 - 1 / SPELL
        row[USES] += 1
        if kind == self.usual():
            return False
        kept = math.exp((row[MADE_AT] - now) / SPELL)
        row[MATTERS] += (1 - kept) * (1 / 2 - row[MATTERS])
        row[VARIANCE] += (1 - kept) * (FRESH - row[VARIANCE])
        row[MADE_AT] = now
        for i in range(len(self.uses)):
            self.uses[i, kind] *= kept
        return True

    def learn(
        self, kind: int, i: int, mean: float, variance: float, loss: float, trials: float
    ) -> float:
        """Learn from a report on an unusual offer. Returns the share of it that tells of option i.

        The option's log-odds have this `mean` and `variance` without the offer's effect.
        """
        row, both = self.kinds[kind], variance + self.kinds[kind, VARIANCE]
        a, b = as_beta(mean + row[EFFECT], both)
        matters = row[MATTERS] * judged(a, b, loss, trials)[0]
        plain = (1 - row[MATTERS]) * likelihood(mean, variance, loss, trials)
        shift, narrowed = updated(a, b, loss, trials)
        part = row[VARIANCE] / both
        row[MATTERS] = matters / (matters + plain)
        row[EFFECT] += part * shift
        row[VARIANCE] -= part * part * (both - narrowed)
        self.uses[i, kind] += 1
        total = 0.0
        for option in range(len(self.uses)):
            total += self.uses[option, kind]
        others = 1 - self.uses[i, kind] / total
        return float(1 - row[MATTERS] * (1 - others * others))


def new_offers(d: int) -> Offers:
    kinds = np.zeros((KINDS, VARIANCE + 1))
    kinds[:, MATTERS], kinds[:, VARIANCE] = 1 / 2, FRESH
    return Offers(kinds, np.zeros((d, KINDS)))
