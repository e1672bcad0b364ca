"""Effects of any shape: trees that say which requests are similar.

They are extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), grown on the latest reports.
A request falls in one *leaf* of each, and in a larger *region* that holds the leaf. Both have a
tally, which every report updates. Every so often the oldest tree is grown anew.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.compiled.jit import kernel, state, vectorised
from lowloss.compiled.random import Rng
from lowloss.context.layout import Layout
from lowloss.context.stack import LEAF, REGION, Terms
from lowloss.context.tallies import enter, narrow

# More would forecast a little better, and cost time in proportion.
TREES = 16
# A tree lasts for as many reports as there have been, and at most for so many windows of them.
_LIFE = 2

# The fields of a node. A request goes to the node NEXT + 1 if LOW < its value in COLUMN <= HIGH,
# and otherwise, as a blank does, to NEXT. In a leaf, COLUMN is negative and NEXT is its region.
_COLUMN, _NEXT, _LOW, _HIGH = range(4)
# The cells of `Forest.counts`: the trees that were grown, the reports until the next is due, and
# how many columns there are up to the last that ever had a value.
_GROWN, _WAIT, KNOWN = range(3)
# What is kept of a node while its tree grows: its part of `order`, and its region.
_START, _STOP, _REGION = range(3)


@state()
class Nursery(NamedTuple):
    """Scratch space for growing a tree."""

    order: Ints  # rows of the window, with those of each node together
    targets: NDArray[np.float32]  # targets × reports, in that order
    mixtures: Floats  # options × targets
    means: Floats  # of the targets, in the node in hand
    values: Floats  # its reports' values in one column
    sides: NDArray[np.float32]  # and 1 for those that would go right
    spans: Ints  # nodes × (_START, _STOP, _REGION)


@state()
class Forest(NamedTuple):
    sources: Ints  # where each column lies in a request
    is_category: Mask
    # The window: the latest reports, in a ring.
    columns: Floats  # columns × reports
    losses: NDArray[np.float32]  # reports × options; NaN where not seen
    entered: Ints  # one cell: how many there have been
    counts: Ints
    nodes: Floats  # trees × nodes × fields
    tallies: NDArray[np.float32]  # trees × nodes × tally
    leaves: Ints  # scratch: the request's, in each tree
    nursery: Nursery

    def size(self) -> int:
        """How many reports the window holds."""
        return int(min(self.entered[0], len(self.losses)))


def new_forest(d: int, layout: Layout, window: int, nodes: int) -> Forest:
    places, sources = layout.places.values(), layout.column_sources()
    # Trees are fitted to random mixtures of the options' losses. About log d of them keep the
    # distances between reports (Johnson and Lindenstrauss).
    targets = min(d, d.bit_length() + 1)
    stumps = np.zeros((TREES, nodes, 4))
    stumps[:, 0, _COLUMN] = -1
    return Forest(
        sources=constant(sources, np.int64),
        is_category=constant([p.is_category for p in places for _ in range(p.columns)], np.bool_),
        columns=np.full((len(sources), window), np.nan),
        losses=np.full((window, d), np.nan, np.float32),
        entered=np.zeros(1, np.int64),
        counts=np.zeros(3, np.int64),
        nodes=stumps,
        tallies=np.zeros((TREES, nodes, 2, d), np.float32),
        leaves=np.zeros(TREES, np.int64),
        nursery=Nursery(
            order=np.zeros(window, np.int64),
            targets=np.zeros((targets, window), np.float32),
            mixtures=np.zeros((d, targets)),
            means=np.zeros(targets),
            values=np.zeros(window),
            sides=np.zeros(window, np.float32),
            spans=np.zeros((nodes, 3), np.int64),
        ),
    )


@kernel
def forecast(
    forest: Forest, request: Floats, usual: Floats, estimates: Floats, terms: Terms
) -> None:
    """Find the request's `leaves`, and add each term's mean over the trees."""
    nodes, leaves, descending = forest.nodes, forest.leaves, True
    leaves[:] = 0
    while descending:  # The trees descend in step, so that their reads of memory overlap.
        descending = False
        for tree in range(TREES):
            node = nodes[tree, leaves[tree]]
            if node[_COLUMN] >= 0:
                value = request[forest.sources[int(node[_COLUMN])]]
                leaves[tree] = int(node[_NEXT]) + _goes_right(value, node[_LOW], node[_HIGH])
                descending = True
    for tree in range(TREES if forest.counts[KNOWN] else 0):
        for i in range(len(usual)):
            estimates[i] = usual[i]
        tallies, leaf = forest.tallies[tree], leaves[tree]
        region = int(nodes[tree, leaf, _NEXT])
        narrow(tallies[region], 1 / TREES, estimates, terms, REGION)
        narrow(tallies[leaf], 1 / TREES, estimates, terms, LEAF)


@kernel
def begin(forest: Forest, request: Floats) -> None:
    """Put a reported request in the window, with no losses yet."""
    row = forest.entered[0] % len(forest.losses)
    forest.entered[0] += 1
    forest.losses[row] = np.nan
    for j, source in enumerate(forest.sources):
        forest.columns[j, row] = request[source]
        if not math.isnan(request[source]):
            forest.counts[KNOWN] = max(forest.counts[KNOWN], j + 1)


@kernel
def learn(forest: Forest, option: int, loss: float) -> None:
    """After `forecast` and `begin`."""
    forest.losses[(forest.entered[0] - 1) % len(forest.losses), option] = loss
    for tree in range(TREES):
        _enter(forest, tree, forest.leaves[tree], option, loss)


@kernel
def grow_if_due(forest: Forest, reports: int, rng: Rng) -> None:
    forest.counts[_WAIT] -= 1
    if forest.counts[_WAIT] <= 0:
        forest.counts[_WAIT] = min(reports, _LIFE * len(forest.losses)) // TREES
        grow(forest, rng)


@kernel
def grow(forest: Forest, rng: Rng) -> None:
    """Replace the oldest tree. It is grown level by level, for as long as it has room."""
    tree, size, d = forest.counts[_GROWN] % TREES, forest.size(), forest.losses.shape[1]
    forest.counts[_GROWN] += 1
    _draw_targets(forest, rng)
    nodes, order, spans = forest.nodes[tree], forest.nursery.order, forest.nursery.spans
    # A region is the least node that holds so many reports. That many suffice to judge a split.
    enough = math.ceil(math.sqrt(size * d))
    spans[0, _START], spans[0, _STOP], spans[0, _REGION] = 0, size, 0
    k, made = 0, 1
    while k < made:
        start, stop, node = spans[k, _START], spans[k, _STOP], nodes[k]
        region = k if stop - start >= enough else spans[k, _REGION]
        node[_COLUMN], node[_NEXT], forest.tallies[tree, k] = -1, region, 0
        # A smaller node is left whole, so that the room lasts for all parts of the tree.
        if made + 2 <= len(nodes) and stop - start > max(2 * size / len(nodes), 1):
            _choose_split(forest, start, min(stop, start + enough), rng, node)
        if node[_COLUMN] >= 0:
            node[_NEXT], middle = made, _partition(forest, start, stop, node)
            spans[made, _START], spans[made, _STOP] = start, middle
            spans[made + 1, _START], spans[made + 1, _STOP] = middle, stop
            spans[made : made + 2, _REGION] = region
            made += 2
        else:
            for row in order[start:stop]:
                for i in range(d):
                    if not math.isnan(forest.losses[row, i]):
                        _enter(forest, tree, k, i, forest.losses[row, i])
        k += 1


@kernel
def _goes_right(value: float, low: float, high: float) -> int:
    return int((value > low) & (value <= high))


@kernel
def _enter(forest: Forest, tree: int, leaf: int, option: int, loss: float) -> None:
    enter(forest.tallies[tree, leaf], option, loss)
    region = int(forest.nodes[tree, leaf, _NEXT])
    if region != leaf:
        enter(forest.tallies[tree, region], option, loss)


@kernel
def _draw_targets(forest: Forest, rng: Rng) -> None:
    """Shuffle the window. Write each loss less the mean of all, and 0 where none was seen.

    An option that is chosen only where it does well has a low mean of its own, against which its
    successes would say nothing.
    """
    order, targets, mixtures = forest.nursery.order, forest.nursery.targets, forest.nursery.mixtures
    size, (window, d), total, count = forest.size(), forest.losses.shape, 0.0, 1e-300
    for k in range(size):
        row, other = (forest.entered[0] - size + k) % window, rng.below(k + 1)
        order[k], order[other] = order[other], row
        for loss in forest.losses[row]:
            total, count = total + (loss if loss == loss else 0.0), count + (loss == loss)
    for i in range(d):
        for t in range(len(targets)):
            mixtures[i, t] = rng.normal() if d > len(targets) else i == t
    targets[:, :size] = 0
    for k in range(size):
        for i in range(d):
            loss = forest.losses[order[k], i]
            if not math.isnan(loss):
                for t in range(len(targets)):
                    targets[t, k] += mixtures[i, t] * (loss - total / count)


@vectorised
def _choose_split(forest: Forest, start: int, stop: int, rng: Rng, node: Floats) -> None:
    """Write the split that most lowers the targets' variance among these reports, if any.

    It tries √columns at random, as usual, and one more for each level of a balanced tree of the
    window. Those follow one report down another tree, so that what one tree finds is passed on.
    """
    nursery, known = forest.nursery, forest.counts[KNOWN]
    order, size, varies = nursery.order[start:stop], stop - start, False
    for t in range(len(nursery.targets)):
        target, total = nursery.targets[t, start:stop], np.float32(0)
        for k in range(size):
            total += target[k]
            varies |= target[k] != target[0]
        nursery.means[t] = total / size
    if not (varies and known):
        return
    guide = forest.nodes[(forest.counts[_GROWN] + rng.below(TREES - 1)) % TREES]
    row, step = order[rng.below(size)], guide[0]
    depth, best, values = int(math.log2(forest.size())), 0.0, nursery.values[:size]
    for tried in range(depth + math.ceil(math.sqrt(known))):
        column, low, high = int(step[_COLUMN]), step[_LOW], step[_HIGH]
        passed_on = column >= 0 and tried < depth
        if passed_on:
            step = guide[int(step[_NEXT]) + _goes_right(forest.columns[column, row], low, high)]
        else:
            column = rng.below(known)
        bounds = _gather(forest.columns[column], order, values, forest.is_category[column], rng)
        if not (passed_on and forest.is_category[column]):
            low, high = bounds
        gain = _gain(nursery, start, size, low, high)
        if gain > best:
            best, node[_COLUMN], node[_LOW], node[_HIGH] = gain, column, low, high


@vectorised
def _gain(nursery: Nursery, start: int, size: int, low: float, high: float) -> float:
    """What a split of `values` explains of the targets. It is 0 only if a side is empty."""
    sides, right, gain = nursery.sides, np.float32(0), 1e-300
    for k in range(size):
        sides[k] = _goes_right(nursery.values[k], low, high)
        right += sides[k]
    if not 0 < right < size:
        return 0.0
    for t in range(len(nursery.targets)):
        target, total = nursery.targets[t, start : start + size], np.float32(0)
        for k in range(size):
            total += target[k] * sides[k]
        gain += (total - right * nursery.means[t]) ** 2 / (right * (size - right))
    return gain


@kernel
def _gather(
    column: Floats, rows: Ints, values: Floats, is_category: bool, rng: Rng
) -> tuple[float, float]:
    """Write the `values` of these rows, and return random bounds for them.

    They set apart the blanks, or one category, or the numbers above a random point of their range.
    """
    drawn = least = most = column[rows[rng.below(len(rows))]]
    for k in range(len(rows)):
        values[k] = value = column[np.uint64(rows[k])]  # Unsigned, it needs no test of its sign.
        least, most = value if value < least else least, value if value > most else most
    if math.isnan(drawn):
        return -math.inf, math.inf
    if is_category:
        return drawn - 0.5, drawn
    share = rng.uniform()
    return share * least + (1 - share) * most, math.inf


@kernel
def _partition(forest: Forest, start: int, stop: int, node: Floats) -> int:
    """Put the reports that go left first. Returns where the others start."""
    order, targets = forest.nursery.order, forest.nursery.targets
    column, middle = forest.columns[int(node[_COLUMN])], start
    for k in range(start, stop):
        if not _goes_right(column[order[k]], node[_LOW], node[_HIGH]):
            order[k], order[middle] = order[middle], order[k]
            for t in range(len(targets)):
                targets[t, k], targets[t, middle] = targets[t, middle], targets[t, k]
            middle += 1
    return middle
