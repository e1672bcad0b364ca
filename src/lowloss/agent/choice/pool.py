"""A law that serves several decisions of one option each, while nothing is learned between them."""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate

from lowloss.agent.ledger.times import SECOND
from lowloss.base.arrays import Floats, Mask
from lowloss.base.checks import Option

# A pool is drawn from again for at most this long, since a belief also changes with time alone.
_LIFE = SECOND // 20


@dataclass(slots=True)
class Pool:
    offer: bytes
    costs: Floats
    end: int
    draws: int  # behind the law; it serves as many decisions
    packed: bytes  # the law as an event holds it
    chances: dict[Option, float]
    used: int
    options: list[Option]  # those that have a chance
    ends: list[float]  # the running sum of their chances
    ranking: tuple[Option, ...] | None = None  # for fallbacks, once they are asked for

    @classmethod
    def of(
        cls,
        offer: Mask,
        costs: Floats,
        time: int,
        draws: int,
        packed: bytes,
        chances: dict[Option, float],
    ) -> "Pool":
        options = [option for option, chance in chances.items() if chance > 0]
        ends = list(accumulate(chances[option] for option in options))
        return cls(offer.tobytes(), costs, time + _LIFE, draws, packed, chances, 0, options, ends)

    def serves(self, offer: Mask, time: int) -> bool:
        return self.used < self.draws and time < self.end and offer.tobytes() == self.offer

    def draw(self, uniform: float) -> Option:
        self.used += 1
        return self.options[min(bisect_right(self.ends, uniform), len(self.options) - 1)]
