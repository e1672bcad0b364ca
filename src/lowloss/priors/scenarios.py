"""Any finite prior: a list of tables and their weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.base.checks import Option
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, state
from lowloss.compiled.random import Rng
from lowloss.priors.base import LOOK_AHEAD, OUTLOOK, RATES, TOTALS, Posterior, Prior, Source

# A reported loss agrees with a table's cell when it is this close.
SAME_LOSS = 1e-9


class Scenarios(Prior):
    """The losses are exactly one of `tables`, with chances in proportion to `weights`.

    `tables[k][round][option]` lists options in the action set's order, and sets the horizon.
    Tables may be correlated in any way over rounds and options. The posterior is exact.

    Notes:
        A report that is further than 1e-9 from every remaining table is impossible. It raises an
        error, and changes nothing.
    """

    tables: Floats
    weights: Floats
    _totals: Floats
    _orderless = True

    def __init__(self, tables: ArrayLike, weights: ArrayLike | None = None) -> None:
        cells = _numbers("tables", tables)
        if cells.size == 0:
            raise LowlossError("Scenarios is empty: it needs a table with a round and an option.")
        if cells.ndim != 3:
            raise LowlossError(f"tables has shape {cells.shape}, not tables × rounds × options.")
        if len(wrong := np.argwhere(~((cells >= 0) & (cells <= 1)))):
            k, round, i = wrong[0]
            raise LowlossError(
                f"table {k}, round {round}, option {i}: {cells[k, round, i]} is not a loss "
                "in [0, 1]."
            )
        chances = np.ones(len(cells)) if weights is None else _numbers("weights", weights)
        if chances.shape != (len(cells),):
            raise LowlossError(f"there are {chances.size} weights for {len(cells)} tables.")
        if len(unfit := np.flatnonzero(~(np.isfinite(chances) & (chances >= 0)))):
            raise LowlossError(f"weight {unfit[0]} is {chances[unfit[0]]}, not a number ≥ 0.")
        if not chances.any():
            raise LowlossError("the weights are all 0.")
        # Weights that already sum to 1 stay as they are, so that a stored prior comes back equal.
        if not (chances.max() <= 1 and abs(chances.sum() - 1) < 1e-12):
            chances = chances / chances.max()
            chances /= chances.sum()
        # Along a contiguous axis NumPy sums pairwise, which keeps long totals within a tie.
        totals = np.ascontiguousarray(cells.transpose(0, 2, 1)).sum(axis=2)
        self._set(tables=cells, weights=constant(chances), _totals=constant(totals))

    @property
    def horizon(self) -> int:
        """The number of rounds."""
        return int(self.tables.shape[1])

    @property
    def _horizon(self) -> int:
        return self.horizon

    @property
    def _tables(self) -> Floats:
        return self.tables

    def __repr__(self) -> str:
        return "<Scenarios: {:,} tables of {:,} rounds × {:,} options>".format(*self.tables.shape)

    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        self._check_width(options)
        return Survivors(self.tables, self._totals, self.weights.copy(), np.zeros(1, np.int64))

    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        self._check_width(options)
        return one_of(self.tables, self.weights)

    def _in_order(self, own: tuple[Option, ...], options: tuple[Option, ...]) -> Prior:
        self._check_width(own)
        return Scenarios(self.tables[..., [own.index(each) for each in options]], self.weights)

    def _check_width(self, options: tuple[Option, ...]) -> None:
        if self.tables.shape[2] != len(options):
            raise LowlossError(
                f"the tables of Scenarios have {self.tables.shape[2]} options, "
                f"but the action set has {len(options)}."
            )


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        return constant(values)
    except (TypeError, ValueError) as error:
        raise LowlossError(f"{name} must be an even array of numbers: {error}") from None


def one_of(tables: Floats, weights: Floats) -> State:
    """A `Source` that plays one of these read-only tables."""
    return KnownTables(tables, weights, np.zeros(2, np.int64), np.zeros((2, tables.shape[2])))


@state(Posterior)
class Survivors(NamedTuple):
    """The weights of the tables that agree with all that was seen."""

    tables: Floats  # tables × rounds × options
    totals: Floats  # tables × options
    weights: Floats
    now: Ints

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        mass = 0.0
        for k in range(len(self.weights)):
            if self.agrees(k, round, seen, losses):
                mass += self.weights[k]
        if mass == 0:
            return False
        for k in range(len(self.weights)):
            self.weights[k] = self.weights[k] / mass if self.agrees(k, round, seen, losses) else 0
        self.advance(round)
        return True

    def agrees(self, k: int, round: int, seen: Ints, losses: Floats) -> bool:
        if self.weights[k] == 0:
            return False
        for j in range(len(seen)):
            if abs(self.tables[k, round, seen[j]] - losses[j]) > SAME_LOSS:
                return False
        return True

    def advance(self, round: int) -> None:
        self.now[0] = max(self.now[0], min(round, self.tables.shape[1] - 1))

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        self.atom(rng.weighted(self.weights), TOTALS, out)

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        self.atom(rng.weighted(self.weights), RATES, out)

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        self.atom(rng.weighted(self.weights), OUTLOOK, out)

    def expected(self, out: Floats) -> None:
        out[:] = 0
        for k in range(len(self.weights)):
            for i in range(len(out)):
                out[i] += self.weights[k] * self.tables[k, self.now[0], i]

    def atoms(self) -> int:
        return len(self.weights)

    def atom(self, k: int, target: int, out: Floats) -> float:
        if self.weights[k] > 0:
            rounds = self.tables.shape[1]
            first, last = self.now[0], min(self.now[0] + LOOK_AHEAD, rounds)
            for i in range(len(out)):
                if target == OUTLOOK:
                    out[i] = 0
                    for round in range(first, last):
                        out[i] += self.tables[k, round, i] / (last - first)
                else:
                    out[i] = self.totals[k, i] / (rounds if target == RATES else 1)
        return float(self.weights[k])


@state(Source)
class KnownTables(NamedTuple):
    tables: Floats
    weights: Floats
    place: Ints  # the table being played, and how many of its rounds are in `sums`
    sums: Floats  # each option's total, and the rounding that Kahan's summation carries

    def begin(self, rng: Rng) -> None:
        self.place[0] = rng.weighted(self.weights)

    def emit(self, round: int, seen: Ints, rng: Rng, losses: Floats) -> None:
        for k in range(len(seen)):
            losses[k] = self.tables[self.place[0], round, seen[k]]

    def sum_up(self, rounds: int, rng: Rng, out: Floats) -> None:
        totals, carried = self.sums[0], self.sums[1]
        for round in range(self.place[1], rounds):
            row = self.tables[self.place[0], round]
            for i in range(len(out)):
                step = row[i] - carried[i]
                total = totals[i] + step
                carried[i] = (total - totals[i]) - step
                totals[i] = total
        self.place[1] = rounds
        for i in range(len(out)):
            out[i] = totals[i]
