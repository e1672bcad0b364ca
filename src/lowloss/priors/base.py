"""The interface of priors, of their posteriors, and of the tables that they generate."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.checks import Option
from lowloss.base.description import Description
from lowloss.base.errors import LowlossError
from lowloss.base.units import Units
from lowloss.compiled.jit import State, kernel, state
from lowloss.compiled.random import Rng
from lowloss.priors import files
from lowloss.table import LossTable

# What a policy samples, one number an option.
TOTALS = 0  # the loss over the whole horizon: rounds seen, past rounds not seen, and the future
RATES = 1  # the long-run loss per round
OUTLOOK = 2  # the loss per round over the next few: what lasts is sampled, what passes averaged
LOOK_AHEAD = 5  # those few, for a prior that has no reason to differ


class Posterior(Protocol):
    """The state of a belief. Rounds count from 0, and it starts at round 0.

    Unless its prior is `_orderless`, it is told of rounds in rising order. Sampling may use
    scratch space, but must not change the belief.
    """

    @abstractmethod
    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        """Advance to `round`, and learn that the distinct options `seen` had these `losses` in it.

        A further call for the same round is a further observation. Returns False if the prior
        calls the observation impossible; an `_orderless` posterior must then be unchanged.
        """

    def update_counts(
        self, round: int, seen: Ints, losses: Floats, counts: Floats, lacking: int
    ) -> bool:
        """As `update`, where each loss is the mean of `counts` outcomes.

        The request's offer was `lacking` so many of the options. A prior that has one loss for
        each cell takes the mean for that loss.
        """
        return self.update(round, seen, losses)

    def advance(self, round: int) -> None:
        """Move on to `round` with nothing seen. An earlier round changes nothing."""
        return

    @abstractmethod
    def sample_totals(self, rng: Rng, out: Floats) -> None:
        """Draw TOTALS. Called only when there is a horizon."""

    @abstractmethod
    def sample_rates(self, rng: Rng, out: Floats) -> None:
        """Draw RATES."""

    @abstractmethod
    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        """Draw OUTLOOK, from the current round on."""

    @abstractmethod
    def expected(self, out: Floats) -> None:
        """Write each option's expected loss in the current round."""

    def chance_least(self, target: int, available: Mask, out: Floats) -> bool:
        """If it can, write each option's exact chance to have the least `target` of the available.

        Ties are shared equally. At least one option is available.
        """
        return False

    def worst_case(self, action: Ints, out: Floats) -> bool:
        """If it can, write bounds on any OUTLOOK: upper for these options, lower for the others."""
        return False

    def atoms(self) -> int:
        """The number of points in the support, if they can be listed; otherwise 0."""
        return 0

    def atom(self, k: int, target: int, out: Floats) -> float:
        """Return the probability of point k, and write its `target` unless that is 0."""
        return 0.0


@state(Posterior)
class NoBelief(NamedTuple):
    """The posterior of a policy that uses no prior."""

    unknown: float

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        return True

    def expected(self, out: Floats) -> None:
        out[:] = self.unknown

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        self.expected(out)

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        self.expected(out)

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        self.expected(out)


class Source(Protocol):
    """The state of one table, which may be drawn only as far as it is looked at."""

    @abstractmethod
    def begin(self, rng: Rng) -> None:
        """Draw what lasts for the whole table. Called once, on a fresh state."""

    @abstractmethod
    def emit(self, round: int, seen: Ints, rng: Rng, losses: Floats) -> None:
        """Write the loss of each option in `seen`. Called once for each round, in order."""

    @abstractmethod
    def sum_up(self, rounds: int, rng: Rng, out: Floats) -> None:
        """Write every option's total over the `rounds` emitted so far, unseen cells included."""


class Prior(Description, ABC):
    """A distribution over whole tables of losses: the base of `Bernoulli` and the rest."""

    # Whether the order in which observations arrive is of no account to the posterior.
    _orderless: ClassVar[bool] = False
    # Whether options may change under it. Its posterior then has a `forecast`, for the explorer.
    _changes: ClassVar[bool] = False
    # Whether a draw runs the user's Python, so that pools of draws had better be small.
    _costly: ClassVar[bool] = False
    # Whether its posterior is `BetaCounts`, from which most draws can be skipped.
    _beta_counts: ClassVar[bool] = False
    # About how many microseconds it takes for an update, for a draw, and for each option drawn.
    _work: ClassVar[tuple[float, float, float]] = (12, 5, 1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this prior as versioned JSON, as `lowloss fit` does."""
        files.save_prior(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Prior":
        """Read a prior that `save` or `lowloss fit` wrote."""
        return files.load_prior(path, Prior)  # type: ignore[type-abstract]

    def _in_words(self, units: Units) -> str:
        """What it believes, for people, with outcomes in `units`."""
        return str(self)

    @property
    def _horizon(self) -> int | None:
        """The number of rounds, for a prior that fixes it."""
        return None

    @property
    def _takes_context(self) -> bool:
        """Whether it is a belief about live traffic, which a request's features may correct."""
        return self._changes

    @property
    def _without_context(self) -> "Prior":
        """This prior, less what it has learned of context."""
        return self

    @property
    def _tables(self) -> Floats | None:
        """For a finite prior: all its tables. Its posterior then has their `weights`."""
        return None

    @abstractmethod
    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        """A fresh `Posterior` over these options."""

    @abstractmethod
    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        """A fresh `Source` of tables from this prior."""

    def _after(self, posterior: State, options: tuple[Option, ...]) -> "Prior":
        """The prior, by option name, of a game whose round 0 is `posterior`'s current round.

        It must serve any list of options: those it does not name get what all options share.
        """
        raise LowlossError(
            f"{type(self).__name__} describes one whole game: it takes no history or new options."
        )

    def _forgetting(self, options: Collection[Option]) -> "Prior":
        """This prior from `_after`, less what it has learned of these options by name."""
        return self

    def _in_order(self, own: tuple[Option, ...], options: tuple[Option, ...]) -> "Prior":
        """This prior, which was written for the options `own`, for the same in another order."""
        prior = self
        for order in (own, options):
            prior = prior._after(prior._start(order, None), order)
        return prior

    def _given(self, history: LossTable) -> "Prior":
        """The prior of the rounds that follow `history`."""
        posterior = self._start(history.options, None)
        round = absorb(posterior, known_losses(history), history.counts)
        if round < len(history):
            raise LowlossError(f"round {round} of the history is impossible under {self!r}.")
        return self._after(posterior, history.options)


@kernel
def expected_in(posterior: Posterior, round: int, out: Floats) -> None:
    """Advance to `round`, and write each option's expected loss in it."""
    posterior.advance(round)
    posterior.expected(out)


def absorb(posterior: Posterior, table: Floats, counts: Ints | None) -> int:
    """Show `posterior` the cells of `table` that are not NaN; return how many rounds it took."""
    d = table.shape[1]
    sizes = constant(np.ones((1, d)) if counts is None else counts)
    return _absorb(posterior, constant(table), sizes, np.empty(d, np.int64), *np.empty((2, d)))


@kernel
def _absorb(
    posterior: Posterior, table: Floats, sizes: Floats, seen: Ints, losses: Floats, counts: Floats
) -> int:
    for round in range(len(table)):
        count = 0
        for i in range(table.shape[1]):
            if not math.isnan(table[round, i]):
                seen[count], losses[count] = i, table[round, i]
                counts[count] = sizes[min(round, len(sizes) - 1), i]
                count += 1
        if count and not posterior.update_counts(
            round, seen[:count], losses[:count], counts[:count], 0
        ):
            return round
    posterior.advance(len(table))
    return len(table)


def known_losses(history: LossTable) -> Floats:
    """The values of `history`, NaN also where an option was not on offer."""
    if history.available is None:
        return history.values
    return constant(np.where(history.available, history.values, np.nan))


def prior_in(document: object) -> Prior:
    """The prior in the JSON data of a saved file."""
    return files.prior_in(document, Prior)  # type: ignore[type-abstract]


def as_prior(prior: object, name: str = "prior") -> Prior:
    """`prior` itself, if it is a prior."""
    if not isinstance(prior, Prior):
        raise LowlossError(f"{name} must be a prior such as Bernoulli(), not {prior!r}.")
    return prior
