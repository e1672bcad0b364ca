"""Theorem 17: a prior with L* capped, on which plain sampling keeps paying as T grows."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from lowloss.actions.base import Actions
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import Option, whole
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, kernel, state
from lowloss.compiled.random import Rng
from lowloss.priors.base import Posterior, Prior, Source
from lowloss.theory.facts import Facts, facts_of, fewest_options, picks_one

MAX_CAP = 10_000
# The most options × cap that a posterior may hold: 80 MB.
_MAX_CELLS = 10_000_000
# How far in total variation a run may be from one that samples the best option, not the good one.
_NEGLIGIBLE = 1e-9


class Decoys(Prior):
    """One option is good; by a fair coin, each of the others is bad or terrible. L* is `cap`.

    In round 0 the good option loses 0 and the rest lose 1. After that, good and bad options lose
    with chance 1/2 until they have lost `cap` more, and terrible ones with chance 1/2 for ever.
    The horizon must be long enough for the good option to be best all but surely.

    `slow=True` is not in the paper; it shows the effect at horizons that can be simulated. Terrible
    options always lose, and the others lose in the t-th round with chance min(1/2, 2/t), or surely
    once no more rounds are left than losses. The good option is then always the best.

    The posterior is exact, but calls a history impossible if its chance underflows a float.

    `cap` is at most 10,000. A horizon is refused if a run could differ from true Thompson sampling
    with a chance above 1e-9. Plain sampling's regret grows too slowly for a simulation to come near
    the paper's order d × cap.
    """

    cap: int
    slow: bool

    def __init__(self, cap: int, *, slow: bool = False) -> None:
        if not isinstance(slow, bool | np.bool_):
            raise LowlossError(f"slow must be True or False, not {slow!r}.")
        self._set(cap=whole("cap", cap, 1, MAX_CAP), slow=bool(slow))

    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        d, rules = len(options), self._rules(len(options), horizon)
        counts = np.zeros((d, self.cap + 1))
        counts[:, 0] = 1
        return DecoyBeliefs(
            rules,
            counts,
            log_odds=np.zeros(d),
            capped=np.full(d, 0.5),
            claim=np.full(d, 0.5),
            suspect=np.ones(d, np.bool_),
            clock=np.zeros(d, np.int64),
            last_loss=np.zeros(d),
            seen_loss=np.zeros(d),
            unseen=np.full(d, rules.horizon - 1, np.int64),
            now=np.zeros(1, np.int64),
        )

    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        d = len(options)
        rules = self._rules(d, horizon)
        return DecoyTable(rules, np.zeros(1, np.int64), np.zeros(d, np.bool_), *np.zeros((2, d)))

    def _rules(self, d: int, horizon: int | None) -> "DecoyRules":
        if horizon is None:
            raise LowlossError(f"{self!r} describes one whole game: it needs a horizon.")
        if d * self.cap > _MAX_CELLS:
            raise LowlossError(f"{d:,} options × cap {self.cap:,} is past {_MAX_CELLS:,}.")
        if horizon <= self.cap or (
            not self.slow and horizon * d * bdtr(self.cap - 1, horizon - 1, 0.5) > _NEGLIGIBLE
        ):
            raise LowlossError(
                f"in {horizon:,} rounds the good option of {self!r} may not be the best. "
                "Use a longer horizon or a lower cap."
            )
        return DecoyRules(self.cap, horizon, self.slow)


@facts_of.register
def _(prior: Decoys, actions: Actions, horizon: int) -> Facts:
    prior._rules(len(actions.options), horizon)
    if picks_one(actions):
        return Facts(prior.cap, prior.cap, prior.cap, exact_law=True)
    most = fewest_options(actions) * horizon
    return Facts(most, most)


@state()
class DecoyRules(NamedTuple):
    """The chances of a loss after round 0."""

    cap: int
    horizon: int
    slow: bool

    def if_capped(self, round: int, lost: int) -> float:
        """For a good or bad option that has `lost` so many since round 0."""
        if lost == self.cap:
            return 0.0
        if not self.slow:
            return 0.5
        return 1.0 if self.cap - lost >= self.horizon - round else min(0.5, 2 / (round + 1))

    def if_terrible(self) -> float:
        return 1.0 if self.slow else 0.5


@kernel
def _step(rules: DecoyRules, round: int, counts: Floats, lost: float, kept: float) -> float:
    """Move the law of a capped option's count past `round`, and return the mass that is left.

    A loss has the likelihood `lost`, and no loss the likelihood `kept`; both are 1 if unseen.
    """
    carried = mass = 0.0
    for count in range(len(counts)):
        before, chance = counts[count], rules.if_capped(round, count)
        counts[count] = carried + before * (1 - chance) * kept
        carried = before * chance * lost
        mass += counts[count]
    return mass


@state(Posterior)
class DecoyBeliefs(NamedTuple):
    """Good and bad options look alike after round 0, so each option is filtered on its own.

    Option i is then the good one with a chance in proportion to `capped[i]`, unless round 0 says
    otherwise. An option's filter catches up only when it is needed.
    """

    rules: DecoyRules
    counts: Floats  # options × (cap + 1): the law of the count of losses, given capped
    log_odds: Floats  # of capped against terrible
    capped: Floats  # the same, as a chance
    claim: Floats  # `capped`, or 0 for an option that is no suspect
    suspect: Mask  # whether round 0 leaves it possible that the option is the good one
    clock: Ints  # the first round that the option's filter has not passed
    last_loss: Floats  # what was seen in the round before that
    seen_loss: Floats  # since round 0
    unseen: Ints  # since round 0
    now: Ints

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        self.advance(round)
        for k in range(len(seen)):
            i, loss = seen[k], losses[k]
            if loss not in (0.0, 1.0) or (self.clock[i] > round and loss != self.last_loss[i]):
                return False
            if round == 0:
                for j in range(len(self.suspect)):
                    self.suspect[j] &= (j == i) == (loss == 0)
            elif self.clock[i] <= round and not self.weigh_loss(i, round, loss):
                return False
            self.clock[i], self.last_loss[i] = round + 1, loss
        total = 0.0
        for j in range(len(self.claim)):
            self.claim[j] = self.capped[j] * self.suspect[j]
            total += self.claim[j]
        return total > 0

    def weigh_loss(self, i: int, round: int, loss: float) -> bool:
        self.catch_up(i, round)
        self.seen_loss[i] += loss
        self.unseen[i] -= 1
        if_capped = _step(self.rules, round, self.counts[i], loss, 1 - loss)
        if_terrible = self.rules.if_terrible() if loss else 1 - self.rules.if_terrible()
        if if_capped > 0:
            for count in range(self.counts.shape[1]):
                self.counts[i, count] /= if_capped
        # A likelihood of 0 makes the odds infinite, and NaN once both kinds are ruled out.
        self.log_odds[i] += np.log(if_capped) - np.log(if_terrible)
        self.capped[i] = 1 / (1 + np.exp(-self.log_odds[i]))
        return not math.isnan(self.log_odds[i])

    def catch_up(self, i: int, round: int) -> None:
        for missed in range(max(self.clock[i], 1), round):
            _step(self.rules, missed, self.counts[i], 1.0, 1.0)
        self.clock[i] = max(self.clock[i], round)

    def advance(self, round: int) -> None:
        self.now[0] = max(self.now[0], min(round, self.rules.horizon - 1))

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        for i in range(len(out)):
            if rng.uniform() < self.capped[i]:
                out[i] = 1 + self.rules.cap
            elif self.rules.slow:
                out[i] = self.rules.horizon
            else:
                out[i] = 1 + self.seen_loss[i] + rng.binomial(self.unseen[i], 0.5)
        out[rng.weighted(self.claim)] = self.rules.cap

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        self.sample_totals(rng, out)
        for i in range(len(out)):
            out[i] /= self.rules.horizon

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        self.sample_rates(rng, out)

    def expected(self, out: Floats) -> None:
        round, total = self.now[0], self.claim.sum()
        for i in range(len(out)):
            self.catch_up(i, round)
            good, if_capped = self.claim[i] / total, 0.0
            capped = good + (1 - good) * self.capped[i]
            for count in range(self.counts.shape[1]):
                if_capped += self.counts[i, count] * self.rules.if_capped(round, count)
            if self.clock[i] > round:
                out[i] = self.last_loss[i]
            elif round == 0:
                out[i] = 1 - good
            else:
                out[i] = capped * if_capped + (1 - capped) * self.rules.if_terrible()

    def chance_least(self, target: int, available: Mask, out: Floats) -> bool:
        total = self.claim.sum()
        for i in range(len(out)):
            if not available[i]:
                return False
            out[i] = self.claim[i] / total
        return True


@state(Source)
class DecoyTable(NamedTuple):
    rules: DecoyRules
    good: Ints  # one cell
    capped: Mask
    row: Floats
    totals: Floats

    def begin(self, rng: Rng) -> None:
        self.good[0] = rng.below(len(self.capped))
        for i in range(len(self.capped)):
            self.capped[i] = i == self.good[0] or rng.uniform() < 0.5

    def emit(self, round: int, seen: Ints, rng: Rng, losses: Floats) -> None:
        for i in range(len(self.row)):
            first = i != self.good[0]
            if round == 0:
                chance = 1.0 if first else 0.0
            elif self.capped[i]:
                chance = self.rules.if_capped(round, int(self.totals[i]) - first)
            else:
                chance = self.rules.if_terrible()
            self.row[i] = rng.uniform() < chance
            self.totals[i] += self.row[i]
        for k in range(len(seen)):
            losses[k] = self.row[seen[k]]

    def sum_up(self, rounds: int, rng: Rng, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = self.totals[i]
