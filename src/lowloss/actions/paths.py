"""Simple paths from a source to a target in a directed graph."""

from collections.abc import Iterator
from difflib import get_close_matches
from graphlib import TopologicalSorter

import numpy as np

from lowloss.actions.acyclic import Acyclic
from lowloss.actions.base import TIE, Actions
from lowloss.actions.cyclic import cyclic
from lowloss.actions.edges import (
    Edges,
    Node,
    adjacency,
    as_edges,
    as_node,
    by_first,
    csgraph,
    numbered,
)
from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.checks import Option, listed
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State


class Paths(Actions):
    """The paths from `source` to `target` that repeat no node. `edges` is {option: (tail, head)}.

    Edges lead one way, and a chosen path lists them in order of travel.

    Notes:
        Cycles and parallel edges are allowed, and an edge that no path can use is never picked.
        Without cycles, a round is one pass over the edges, is exact for all costs, and breaks ties
        uniformly. So leave out edges that you would never use. With cycles it runs Dijkstra's
        algorithm, or Bellman-Ford if a sampled cost is negative, and every tied path has a chance.

        If sampled costs make some cycle's total negative, the problem is NP-hard. The negative
        costs of edges that lie on cycles then count as zero. Self-loops, cycles through the source
        or the target, and cycles off every walk between them are ignored.

        The longest path is NP-hard to find too. So with cycles, the bounds' m assumes that a path
        can visit every node of each strongly connected component that it enters.
    """

    edges: dict[Option, tuple[Node, Node]]
    source: Node
    target: Node
    _index: dict[Node, int]
    _ends: Ints  # options × (tail, head)
    # The edges that a path may use, on nodes renumbered from the source (0) to the target (last)
    # so that only edges on cycles can lead backward. Those from v are _starts[v] : _starts[v + 1].
    _starts: Ints
    _heads: Ints
    _option_of: Ints
    _on_cycle: Mask
    _parts: Ints  # strongly connected component k is the nodes _parts[k] : _parts[k + 1]

    def __init__(self, edges: Edges, source: Node, target: Node) -> None:
        edges = as_edges(edges, "(tail, head)")
        index, ends = numbered(node for pair in edges.values() for node in pair)
        self._set(
            options=tuple(edges),
            edges=edges,
            source=_known(source, index, "source"),
            target=_known(target, index, "target"),
            _index=index,
            _ends=ends.reshape(-1, 2),
        )
        if self.source == self.target:
            raise LowlossError(f"source and target are both {self.source!r}; they must differ.")
        useful = self._useful()
        if not useful.any():
            why = self._why_no_action(np.ones(len(edges), np.bool_))
            raise LowlossError(f"{why}. Edges lead one way, so give a two-way link as two edges.")
        self._lay_out(np.flatnonzero(useful))

    def _hops(self, usable: Mask, *, backward: bool = False) -> Floats:
        """The fewest usable edges from the source to each node, or from each to the target."""
        graph = adjacency(self._ends[usable, 0], self._ends[usable, 1], len(self._index))
        graph, start = (graph.T, self.target) if backward else (graph, self.source)
        return np.asarray(csgraph().dijkstra(graph, indices=self._index[start], unweighted=True))

    def _useful(self) -> Mask:
        """The edges on some walk that leaves the source once and ends on meeting the target."""
        tails, heads = self._ends.T
        usable = (heads != self._index[self.source]) & (tails != self._index[self.target])
        usable &= tails != heads
        hops = self._hops(usable)[tails] + self._hops(usable, backward=True)[heads]
        return np.asarray(usable & np.isfinite(hops))

    def _lay_out(self, useful: Ints) -> None:
        nodes, ends = np.unique(self._ends[useful].ravel(), return_inverse=True)
        tails, heads = ends[::2], ends[1::2]
        graph = adjacency(tails, heads, len(nodes))
        # A part is a strongly connected component. No cycle passes through two.
        count, part = csgraph().connected_components(graph, connection="strong")
        on_cycle = part[tails] == part[heads]
        before: dict[int, list[int]] = {k: [] for k in range(count)}
        for first, second in part[ends].reshape(-1, 2)[~on_cycle].tolist():
            before[second].append(first)
        order = list(TopologicalSorter(before).static_order())

        # A simple path may at most visit every node of each part on its way.
        sizes = np.bincount(part)
        most_nodes = sizes.tolist()
        for k in order:
            most_nodes[k] += max((most_nodes[j] for j in before[k]), default=0)

        # Argsort inverts a permutation, so this is each node's rank when sorted by its part's.
        number = np.argsort(np.argsort(np.argsort(order)[part], kind="stable"))
        starts, by_tail = by_first(number[tails], len(nodes))
        self._set(
            _starts=starts,
            _heads=constant(number[heads[by_tail]], np.int64),
            _option_of=constant(useful[by_tail], np.int64),
            _on_cycle=constant(on_cycle[by_tail], np.bool_),
            _parts=constant(np.cumsum([0, *sizes[order]]), np.int64),
            _smallest=int(self._hops(np.ones(len(self.options), bool))[self._index[self.target]]),
            _largest=most_nodes[order[-1]] - 1,
        )

    def _start(self) -> State:
        # Constant again, because unpickled arrays are writable.
        arrays = self._starts, self._heads, self._option_of, self._parts
        starts, heads, option_of, parts = (constant(array, np.int64) for array in arrays)
        if self._on_cycle.any():
            return cyclic(starts, heads, option_of, constant(self._on_cycle, np.bool_), parts)
        nodes = len(starts) - 1
        singletons = nodes == 2 and len(heads) == len(self.options)
        scratch = (np.zeros(nodes) for _ in range(4))
        return Acyclic(starts, heads, option_of, singletons, np.zeros(nodes, np.int64), *scratch)

    def _enumerate(self) -> Iterator[tuple[int, ...]]:
        leaving: dict[Node, list[tuple[int, Node]]] = {node: [] for node in self._index}
        for i, (tail, head) in enumerate(self.edges.values()):
            leaving[tail].append((i, head))

        def leads_on(node: Node, visited: set[Node]) -> bool:
            seen, frontier = visited | {node}, [node]
            while frontier and self.target not in seen:
                found = {head for _, head in leaving[frontier.pop()]} - seen
                seen |= found
                frontier.extend(found)
            return self.target in seen

        stack: list[tuple[Node, tuple[int, ...], set[Node]]] = [(self.source, (), {self.source})]
        while stack:
            node, path, visited = stack.pop()
            if node == self.target:
                yield tuple(sorted(path))
                continue
            for i, head in reversed(leaving[node]):
                # Looking ahead keeps the time to the next path polynomial, dead ends or not.
                if head not in visited and leads_on(head, visited):
                    stack.append((head, (*path, i), visited | {head}))

    def _as_minimized(self, costs: Floats, available: Mask) -> Floats:
        tails = np.repeat(np.arange(len(self._starts) - 1), np.diff(self._starts))
        # Raised a little, so that rounding cannot make a cycle of total zero look negative.
        lengths = np.where(available, costs + TIE * np.abs(costs), np.inf)[self._option_of]
        distance = np.full(len(self._starts) - 1, np.inf)
        distance[0] = 0
        for _ in distance:
            before = distance.copy()
            np.minimum.at(distance, self._heads, before[tails] + lengths)
            if (distance == before).all():
                return costs
        floored, on_cycle = costs.copy(), self._option_of[self._on_cycle]
        floored[on_cycle] = costs[on_cycle].clip(min=0)
        return floored

    def _why_no_action(self, available: Mask) -> str:
        reached = np.isfinite(self._hops(available))
        tails, heads = self._ends.T
        onward = np.isfinite(self._hops(np.ones_like(available) & ~reached[tails], backward=True))
        blocked = [self.options[i] for i in np.flatnonzero(reached[tails] & onward[heads])]
        why = f"there is no path from {self.source!r} to {self.target!r}"
        if blocked:
            return f"{why}, since each needs one of the unavailable edges {listed(blocked)}"
        others = [node for node, k in self._index.items() if reached[k] and node != self.source]
        if not others:
            return f"{why}, since no edge leaves the source"
        return f"{why}, since the source reaches only {listed(others)}"


def _known(name: object, index: dict[Node, int], role: str) -> Node:
    node = as_node(name, role)
    if node not in index:
        spelled = {str(known): known for known in index}
        close = get_close_matches(str(node), spelled, n=1)
        hint = f"Did you mean {spelled[close[0]]!r}?" if close else f"Nodes: {listed(index)}."
        raise LowlossError(f"there is no path, since no edge touches the {role} {node!r}. {hint}")
    return node
