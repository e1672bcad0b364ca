"""Theorem 18: a contextual bandit with L* = 0 on which the regret is of order √T."""

from typing import NamedTuple

import numpy as np

from lowloss.actions.base import Actions
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import Option, whole
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, state
from lowloss.compiled.random import Rng
from lowloss.priors.base import OUTLOOK, TOTALS, Posterior, Prior, Source
from lowloss.theory.facts import Facts, facts_of, fewest_options, picks_one

# Past this, 2^-blocks underflows.
MAX_BLOCKS = 1000
_UNKNOWN = 0.5


class HiddenBits(Prior):
    """Theorem 18's prior: L* is 0, yet the regret is of order √T.

    S = `blocks` blocks of S rounds, and 2S options. In block j, option j loses a fair bit b_j.

    Every other loss is 0, so L* = 0. In the paper, playing any option but j also reveals all the
    others but j. Those losses are known already, so bandit feedback gives the very same game.
    Breaking ties uniformly does the job of the paper's last round. The posterior is exact.

    There may be 1,000 blocks. The regret of plain sampling is about 0.1417 √T.
    """

    blocks: int
    _orderless = True

    def __init__(self, blocks: int) -> None:
        self._set(blocks=whole("blocks", blocks, 1, MAX_BLOCKS))

    def regret_law(self) -> Floats:
        """Entry k is the exact chance that plain `Thompson`, with m = 1, has regret k."""
        size = self.blocks
        counts = np.arange(size + 1)
        halves = np.zeros((size + 1, size + 1))  # halves[n, k] = P(Binomial(n, 1/2) = k)
        halves[0, 0] = 1
        for n in range(size):
            halves[n + 1] = np.convolve(halves[n], [0.5, 0.5])[:-1]
        # With z bits known to be 0 and n + 1 unknown, an unknown option is best with share[n, z].
        share = halves @ (0.5 / (size + 1 + counts[:, None] + counts))
        zeros, ones = counts[:, None], counts
        tried = 1 - (1 - share[np.maximum(size - zeros - ones - 1, 0), zeros]) ** size
        known = np.zeros((size + 1, size + 1))  # the law of (zeros, ones); each one seen cost 1
        known[0, 0] = 1
        for _ in range(size):
            moved = known * tried / 2
            known -= 2 * moved
            known[1:] += moved[:-1]
            known[:, 1:] += moved[:, :-1]
        return np.asarray(known.sum(axis=0))

    @property
    def _horizon(self) -> int:
        return self.blocks**2

    def _start(self, options: tuple[Option, ...], horizon: int | None) -> State:
        self._check_width(options)
        return BitBeliefs(np.full(self.blocks, _UNKNOWN), np.zeros(1, np.int64))

    def _source(self, options: tuple[Option, ...], horizon: int) -> State:
        self._check_width(options)
        return BitTable(np.zeros(self.blocks))

    def _check_width(self, options: tuple[Option, ...]) -> None:
        if len(options) != 2 * self.blocks:
            raise LowlossError(
                f"{self!r} has {2 * self.blocks} options, but the action set has {len(options)}."
            )


@facts_of.register
def _(prior: HiddenBits, actions: Actions, horizon: int) -> Facts:
    prior._check_width(actions.options)
    if not picks_one(actions):
        most = fewest_options(actions) * prior.blocks
        return Facts(most, most)
    d = len(actions.options)
    chances = np.zeros(d)
    prior._start(actions.options, horizon).chance_least(TOTALS, np.ones(d, np.bool_), chances)
    return Facts(0.0, 0.0, chances=chances, exact_law=True)


@state(Posterior)
class BitBeliefs(NamedTuple):
    bits: Floats  # each bit's mean: 0, 1 or _UNKNOWN
    block: Ints  # one cell: the current block

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        block, bit = round // len(self.bits), _UNKNOWN
        for k in range(len(seen)):
            if seen[k] == block:
                bit = losses[k]
                if bit not in (0.0, 1.0) or self.bits[block] == 1 - bit:
                    return False
            elif losses[k] != 0:
                return False
        if bit != _UNKNOWN:
            self.bits[block] = bit
        self.advance(round)
        return True

    def advance(self, round: int) -> None:
        self.block[0] = max(self.block[0], min(round // len(self.bits), len(self.bits) - 1))

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        out[:] = 0
        for j in range(len(self.bits)):
            out[j] = len(self.bits) * (rng.uniform() < self.bits[j])

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        self.sample_totals(rng, out)
        for j in range(len(self.bits)):
            out[j] /= len(self.bits) ** 2

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        out[:] = 0
        out[self.block[0]] = rng.uniform() < self.bits[self.block[0]]

    def expected(self, out: Floats) -> None:
        out[:] = 0
        out[self.block[0]] = self.bits[self.block[0]]

    def chance_least(self, target: int, available: Mask, out: Floats) -> bool:
        sure = unknown = 0
        for i in range(len(out)):
            out[i] = self.mean_bit(i) if available[i] else 1.0
            sure += out[i] == 0
            unknown += out[i] == _UNKNOWN
        if target == OUTLOOK or sure == 0:
            return False
        # An option that surely loses nothing ties with sure - 1 + Binomial(unknown, 1/2) others.
        share, mass = 0.0, 0.5**unknown
        for k in range(unknown + 1):
            share += mass / (sure + k)
            mass *= (unknown - k) / (k + 1)
        for i in range(len(out)):
            if out[i] == _UNKNOWN:
                out[i] = (1 - sure * share) / unknown
            else:
                out[i] = share if out[i] == 0 else 0.0
        return True

    def mean_bit(self, option: int) -> float:
        return float(self.bits[option]) if option < len(self.bits) else 0.0


@state(Source)
class BitTable(NamedTuple):
    bits: Floats

    def begin(self, rng: Rng) -> None:
        for j in range(len(self.bits)):
            self.bits[j] = rng.below(2)

    def emit(self, round: int, seen: Ints, rng: Rng, losses: Floats) -> None:
        block = round // len(self.bits)
        for k in range(len(seen)):
            losses[k] = self.bits[block] if seen[k] == block else 0.0

    def sum_up(self, rounds: int, rng: Rng, out: Floats) -> None:
        size = len(self.bits)
        out[:] = 0
        for j in range(size):
            out[j] = self.bits[j] * min(max(rounds - j * size, 0), size)
