"""Any m of the options."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from lowloss.actions.base import NO_ACTION, TIE, Actions, Minimizer
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import Option, option_names, whole
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, kernel, state
from lowloss.compiled.random import Rng


class Choose(Actions):
    """Any `m` of the `options`. A number d stands for the options 0 to d - 1."""

    m: int
    _uniform_ties = True

    def __init__(self, options: Iterable[Option] | int, m: int = 1) -> None:
        names, m = option_names(options), whole("m", m, 1)
        if m > len(names):
            raise LowlossError(f"cannot choose m = {m} of only {len(names)} options.")
        self._set(options=names, m=m, _smallest=m, _largest=m)

    @property
    def _any_m(self) -> int:
        return self.m

    def _start(self) -> State:
        return Cheapest(np.empty(self.m))

    def _enumerate(self) -> Iterator[tuple[int, ...]]:
        return combinations(range(len(self.options)), self.m)

    def _why_no_action(self, available: Mask) -> str:
        return f"{self.m} must be chosen, but only {int(available.sum())} are available"


@kernel
def _cut(costs: Floats, available: Mask, heap: Floats) -> float:
    """The m-th smallest available cost, for m = len(heap); infinite if there are fewer."""
    m, largest = len(heap), math.inf
    heap[:] = largest
    for i in range(len(costs)):
        if costs[i] < largest and available[i]:
            slot, child = 0, 1
            while child < m:
                if child + 1 < m and heap[child + 1] > heap[child]:
                    child += 1
                if heap[child] <= costs[i]:
                    break
                heap[slot] = heap[child]
                slot, child = child, 2 * child + 1
            heap[slot] = costs[i]
            largest = heap[0]
    return largest


@kernel
def cheapest(costs: Floats, available: Mask, heap: Floats, rng: Rng, action: Ints) -> int:
    """Write the len(heap) cheapest available options in rising order, with ties uniform."""
    cut = _cut(costs, available, heap)
    if cut == math.inf:
        return NO_ACTION
    low, high = cut - TIE * abs(cut), cut + TIE * abs(cut)
    found = 0
    for i in range(len(costs)):
        if costs[i] <= high and available[i]:
            action[found] = i
            found += 1
    if found == len(heap):
        return found
    tied = 0
    for i in action[:found]:
        tied += costs[i] >= low
    # Each tied option stays with chance (places left) / (tied options left).
    size, places = 0, len(heap) - (found - tied)
    for i in action[:found]:
        stays = costs[i] < low
        if not stays:
            stays = rng.below(tied) < places
            tied -= 1
            places -= stays
        if stays:
            action[size] = i
            size += 1
    return size


@state(Minimizer)
class Cheapest(NamedTuple):
    heap: Floats  # m cells of scratch

    def minimize(self, costs: Floats, available: Mask, rng: Rng, action: Ints) -> int:
        return cheapest(costs, available, self.heap, rng, action)

    def share(
        self, costs: Floats, available: Mask, rare: Mask, weight: float, out: Floats
    ) -> float:
        cut = _cut(costs, available, self.heap)
        if cut == math.inf:
            return 0.0
        low, high = cut - TIE * abs(cut), cut + TIE * abs(cut)
        places, tied, common = len(self.heap), 0, 0
        for i in range(len(costs)):
            if available[i] and costs[i] < low:
                if rare[i]:
                    return 0.0
                places -= 1
            elif available[i] and costs[i] <= high:
                tied += 1
                common += not rare[i]
        if common < places:
            return 0.0
        kept = 1.0  # C(common, places) / C(tied, places)
        for k in range(places):
            kept *= (common - k) / (tied - k)
        for i in range(len(costs)):
            if available[i] and costs[i] <= high and not rare[i]:
                out[i] += weight * kept * (1.0 if costs[i] < low else places / common)
        return kept

    def picks_one(self) -> bool:
        return len(self.heap) == 1
