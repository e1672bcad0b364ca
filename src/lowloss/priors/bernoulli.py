"""Independent options, each with an unknown and unchanging loss rate."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.checks import Option
from lowloss.base.units import Units
from lowloss.compiled.jit import State, state
from lowloss.compiled.random import Rng
from lowloss.priors.base import TOTALS, Posterior, Prior, Source
from lowloss.priors.beta_laws import NODES_SHAPE, SCRATCH_COLUMNS, least_rate, least_total
from lowloss.priors.parameters import PerOption, by_name, per_option, spread, without

# Outside these, Beta draws round to 0 or 1, or an observation is lost in rounding.
_SHAPES = (1e-6, 1e15)


class Bernoulli(Prior):
    """Each option loses 1 at a rate of its own, drawn once from Beta(a, b), and otherwise 0.

    `a` counts losses and `b` successes. Each is a number, a list in the action set's order, or a
    mapping by option, in which the key None stands for every other option.

    Notes:
        Both lie between 1e-6 and 1e15. The posterior is exact for losses of 0 and 1. A loss x
        between them counts as x of a loss and 1 - x of a success, which is a rule and not Bayes'
        theorem.
    """

    a: PerOption
    b: PerOption
    _orderless = _beta_counts = True
    _work = (0.2, 0, 0.07)

    def __init__(self, a: PerOption = 1, b: PerOption = 1) -> None:
        self._set(a=per_option("a", a, *_SHAPES), b=per_option("b", b, *_SHAPES))

    def _in_words(self, units: Units) -> str:
        shared = isinstance(self.a, float) and isinstance(self.b, float)
        law = f"Beta({self.a:g}, {self.b:g})" if shared else "a Beta law"
        return f"Each option loses at a fixed rate of its own, which is drawn from {law}."

    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        d = len(options)
        return BetaCounts(
            spread("a", self.a, options),
            spread("b", self.b, options),
            np.zeros(d),
            np.full(d, horizon or 0, np.int64),
            np.zeros((d, SCRATCH_COLUMNS)),
            np.zeros(NODES_SHAPE),
        )

    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        d = len(options)
        return CoinTable(
            constant(spread("a", self.a, options)),
            constant(spread("b", self.b, options)),
            np.zeros(d),
            np.zeros(d),
            np.zeros(d, np.int64),
        )

    def _after(self, posterior: State, options: tuple[Option, ...]) -> Prior:
        return Bernoulli(
            by_name(self.a, options, posterior.a), by_name(self.b, options, posterior.b)
        )

    def _forgetting(self, options: Collection[Option]) -> Prior:
        return Bernoulli(without(self.a, options), without(self.b, options))


@state(Posterior)
class BetaCounts(NamedTuple):
    """Option i's total is seen_loss[i] + BetaBinomial(unseen[i], a[i], b[i])."""

    a: Floats
    b: Floats
    seen_loss: Floats
    unseen: Ints  # rounds of the horizon, past or future, in which the option was not seen
    work: Floats  # scratch
    nodes: Floats  # scratch

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        for k in range(len(seen)):
            i = seen[k]
            self.a[i] += losses[k]
            self.b[i] += 1 - losses[k]
            self.seen_loss[i] += losses[k]
            self.unseen[i] -= 1
        return True

    def update_counts(
        self, round: int, seen: Ints, losses: Floats, counts: Floats, lacking: int
    ) -> bool:
        for k in range(len(seen)):
            self.a[seen[k]] += (counts[k] - 1) * losses[k]
            self.b[seen[k]] += (counts[k] - 1) * (1 - losses[k])
        return self.update(round, seen, losses)

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        self.sample_rates(rng, out)
        rng.binomials(self.unseen, out)
        for i in range(len(out)):
            out[i] += self.seen_loss[i]

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        rng.betas(self.a, self.b, out)

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        # Nothing passes under this prior: the rate is all there is.
        self.sample_rates(rng, out)

    def expected(self, out: Floats) -> None:
        for i in range(len(out)):
            out[i] = self.a[i] / (self.a[i] + self.b[i])

    def chance_least(self, target: int, available: Mask, out: Floats) -> bool:
        a, b = self.a, self.b
        if target == TOTALS:
            return least_total(a, b, self.seen_loss, self.unseen, available, self.work, out)
        return least_rate(a, b, available, self.work, self.nodes, out)


@state(Source)
class CoinTable(NamedTuple):
    """Tosses a coin only when it is seen, and all the unseen ones of an option at once."""

    a: Floats
    b: Floats
    rates: Floats
    totals: Floats
    tossed: Ints

    def begin(self, rng: Rng) -> None:
        for i in range(len(self.rates)):
            self.rates[i] = rng.beta(self.a[i], self.b[i])

    def emit(self, round: int, seen: Ints, rng: Rng, losses: Floats) -> None:
        for k in range(len(seen)):
            i = seen[k]
            losses[k] = rng.uniform() < self.rates[i]
            self.totals[i] += losses[k]
            self.tossed[i] += 1

    def sum_up(self, rounds: int, rng: Rng, out: Floats) -> None:
        for i in range(len(out)):
            self.totals[i] += rng.binomial(rounds - self.tossed[i], self.rates[i])
            self.tossed[i] = rounds
            out[i] = self.totals[i]
