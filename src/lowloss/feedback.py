"""Which losses a round reveals."""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.checks import Key, Option, position, positions
from lowloss.base.description import Description
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import state

Neighbours: TypeAlias = Mapping[Key, Iterable[Option]]

# Drawing a graph takes a step for each pair of options.
MAX_RANDOM_OPTIONS = 2000


class Graph(Description):
    """Playing an option also reveals the losses of the options that `reveals` lists for it.

    `reveals` is `{option: [options]}`, or a list of those, one a round. Edges point one way
    unless `directed=False`. An option always reveals itself. Thompson sampling never sees the
    graph, only the losses that it revealed.
    """

    reveals: dict[Option, tuple[Option, ...]] | tuple[dict[Option, tuple[Option, ...]], ...]
    directed: bool

    def __init__(self, reveals: Neighbours | Sequence[Neighbours], *, directed: bool = True):
        if isinstance(reveals, Iterable) and not isinstance(reveals, Mapping | str):
            self._set(reveals=tuple(map(_copied, reveals)))
        else:
            self._set(reveals=_copied(reveals))
        self._set(directed=bool(directed))


class RandomGraph(Description):
    """A fresh graph each round, in which playing i reveals j with chance `chances[i][j]`.

    `chances` is a number, an options × options array, or a function of `(round, losses)` that
    returns either. With `shown=True` the player sees the whole graph before it moves.

    Notes:
        Edges are independent, and come in pairs if `directed=False`. A graph that depends on the
        losses is itself evidence. `Scenarios` weighs it exactly: the whole graph before the move if
        it is shown, and otherwise the played options' edges after it. Other priors take the
        revealed losses as a fair sample, which they are not, and then no bound holds.

        Theorem 15 holds if the graph is independent of the losses, or is shown to `Scenarios`. If
        it is hidden, only the bounds for bandit feedback are claimed. `analyze` and `minimax` take
        only feedback that is fixed before the game.
    """

    chances: Floats | Callable[[int, Floats], ArrayLike]
    directed: bool
    shown: bool

    def __init__(
        self,
        chances: ArrayLike | Callable[[int, Floats], ArrayLike],
        *,
        directed: bool = True,
        shown: bool = False,
    ) -> None:
        chances = chances if callable(chances) else _checked_chances(chances)
        self._set(chances=chances, directed=bool(directed), shown=bool(shown))


def _checked_chances(chances: object) -> Floats:
    try:
        values = np.array(chances, np.float64)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if not ((values >= 0) & (values <= 1)).all():
        raise LowlossError(f"an edge's chance must be in [0, 1], not {reprlib.repr(chances)}.")
    return values


@dataclass(frozen=True)
class EdgeChances:
    """A `RandomGraph` over d options."""

    graph: RandomGraph
    d: int

    @property
    def reads_losses(self) -> bool:
        return callable(self.graph.chances)

    def at(self, round: int, losses: Floats) -> Floats:
        """The d × d chances of a round with these losses."""
        chances = self.graph.chances
        if callable(chances):
            chances = _checked_chances(chances(int(round), losses.copy()))
        if chances.shape not in ((), (self.d, self.d)):
            raise LowlossError(
                f"the edges' chances have shape {chances.shape}. Give one number, or "
                f"{self.d} × {self.d}."
            )
        if not (self.graph.directed or np.array_equal(chances, chances.T)):
            raise LowlossError("the chances of an undirected graph must be symmetric.")
        return constant(np.broadcast_to(chances, (self.d, self.d)))


AnyFeedback: TypeAlias = str | Graph | RandomGraph


def _copied(graph: object) -> dict[Option, tuple[Option, ...]]:
    if not isinstance(graph, Mapping):
        raise LowlossError(f"a feedback graph is {{option: [options]}}, not {graph!r}.")
    for option, shown in graph.items():
        if isinstance(shown, str) or not isinstance(shown, Iterable):
            raise LowlossError(f"option {option!r} must reveal a list of options, not {shown!r}.")
    return {option: tuple(shown) for option, shown in graph.items()}


@dataclass(frozen=True)
class Feedback:
    """Feedback checked against a game. Bandit feedback is semi-bandit feedback with m = 1."""

    kind: Literal["full", "semi-bandit", "graph", "random graph"]
    # The distinct graphs. graphs[g][i] is what option i reveals besides itself.
    graphs: tuple[tuple[tuple[int, ...], ...], ...] = ()
    # Each round's graph, or one entry for all rounds.
    schedule: tuple[int, ...] = ()
    law: EdgeChances | None = None

    @classmethod
    def of(
        cls, feedback: AnyFeedback, options: Sequence[Option], largest: int, horizon: int | None
    ) -> "Feedback":
        """From a user's `feedback=`, for actions of up to `largest` options."""
        if isinstance(feedback, Graph):
            return cls._of_graph(feedback, positions(options), horizon)
        if isinstance(feedback, RandomGraph):
            if len(options) > MAX_RANDOM_OPTIONS:
                raise LowlossError(
                    f"a RandomGraph takes up to {MAX_RANDOM_OPTIONS:,} options, "
                    f"not {len(options):,}."
                )
            return cls("random graph", law=EdgeChances(feedback, len(options)))
        if feedback not in ("full", "semi-bandit", "bandit"):
            raise LowlossError(
                f'feedback must be "full", "semi-bandit", "bandit" or a Graph, not {feedback!r}.'
            )
        if feedback == "bandit" and largest > 1:
            raise LowlossError(
                f'"bandit" feedback is for one option a round, but an action here holds up to '
                f'{largest}. "semi-bandit" reveals the loss of each chosen option.'
            )
        return cls("full" if feedback == "full" else "semi-bandit")

    @classmethod
    def _of_graph(cls, graph: Graph, index: dict[Option, int], horizon: int | None) -> "Feedback":
        rounds = graph.reveals if isinstance(graph.reveals, tuple) else (graph.reveals,)
        if isinstance(graph.reveals, tuple) and len(rounds) != horizon:
            raise LowlossError(
                f"the feedback lists {len(rounds):,} graphs for {horizon} rounds; "
                "give one graph, or one a round."
            )
        distinct: dict[tuple[tuple[int, ...], ...], int] = {}
        schedule = []
        for reveals in rounds:
            shown: list[set[int]] = [set() for _ in index]
            for option, others in reveals.items():
                i = position(option, index, "the feedback graph")
                for j in (position(other, index, "the feedback graph") for other in others):
                    shown[i].add(j)
                    if not graph.directed:
                        shown[j].add(i)
            edges = tuple(tuple(sorted(others - {i})) for i, others in enumerate(shown))
            schedule.append(distinct.setdefault(edges, len(distinct)))
        return cls("graph", tuple(distinct), tuple(schedule))

    def start(self, d: int) -> "Revealer":
        if self.law is not None:
            # One graph, which the game writes anew in each round.
            starts, shown = np.zeros(d + 1, np.int64), np.zeros(d * d, np.int64)
            return Revealer(False, constant([0], np.int64), starts, shown, np.zeros(d, np.bool_))
        lists = [others for graph in self.graphs for others in graph]
        return Revealer(
            self.kind == "full",
            constant(self.schedule, np.int64),
            constant(np.cumsum([0, *map(len, lists)]), np.int64),
            constant([j for others in lists for j in others], np.int64),
            np.zeros(d, np.bool_),
        )


@state()
class Revealer(NamedTuple):
    """The state of any feedback."""

    full: bool
    schedule: Ints  # empty without a graph
    starts: Ints  # in graph g, option i reveals shown[starts[g d + i] : starts[g d + i + 1]]
    shown: Ints
    marked: Mask  # scratch, all False between calls

    def reveal(self, round: int, available: Mask, seen: Ints, size: int) -> int:
        """Extend seen[:size], the action, with the other available options that it reveals."""
        if not self.full and len(self.schedule) == 0:
            return size
        count = size
        for i in seen[:size]:
            self.marked[i] = True
        if self.full:
            for j in range(len(available)):
                if available[j] and not self.marked[j]:
                    seen[count] = j
                    count += 1
        else:
            for i in seen[:size]:
                first, last = self.edges(round, i)
                for j in self.shown[first:last]:
                    if available[j] and not self.marked[j]:
                        self.marked[j] = True
                        seen[count] = j
                        count += 1
        for i in seen[:count]:
            self.marked[i] = False
        return count

    def edges(self, round: int, option: int) -> tuple[int, int]:
        """With a graph: the slice of `shown` that `option` reveals in this round."""
        row = self.schedule[min(round, len(self.schedule) - 1)] * len(self.marked) + option
        return self.starts[row], self.starts[row + 1]
