"""Running totals of an agent's decisions, and of each option's outcomes."""

from collections import Counter
from collections.abc import Iterable, Iterator
from heapq import merge
from operator import itemgetter
from typing import TypeAlias

from msgspec import Struct

from lowloss.agent.ledger.requests import Request
from lowloss.base.checks import Option
from lowloss.base.units import Units
from lowloss.store.events import CANCELLED, EXPIRED, OPEN, Counts, Recorded

# "Recent" means the latest so many decisions, and an option's latest so many reports.
RECENT_DECISIONS, RECENT_REPORTS = 200, 20
# One recorded round may tell of thousands of requests, so recent shares take at least so many.
_RECENT_ROUNDS = 20

# The number of the next decision when a report came; its time; its mean outcome; its count.
Report: TypeAlias = tuple[int, int, float, int]


def requests_in(round: Recorded, size: int) -> Counts:
    """The requests that a recorded round tells of, where one goes to `size` options at most.

    Single outcomes of more options than that are probes, and no traffic.
    """
    if not round.counts and len(round.outcomes) > size:
        return ()
    counts = dict(round.counts)
    return tuple([(option, counts.get(option, 1)) for option, _ in round.outcomes])


class Tally(Struct, array_like=True):
    """What is known of one option."""

    option: Option
    observations: int = 0
    total: float = 0.0
    open: int = 0  # open decisions that chose it, and have no outcome for it yet
    chosen: int = 0  # all the decisions that chose it
    recent: list[Report] = []  # at least the latest RECENT_REPORTS

    def losses(self, units: Units) -> float:
        """The sum of its outcomes, as losses."""
        return self.observations * units.to_loss(self.total / max(self.observations, 1))

    def mean_loss(self, units: Units, run: int = 0) -> float:
        """Its mean loss before its latest `run` of failures, drawn a little towards one half."""
        return (max(self.losses(units) - run, 0) + 0.5) / (max(self.observations - run, 0) + 1)


class Totals(Struct):
    number: int = 0  # of the next decision or recorded round
    recorded: int = 0
    overflowed: int = 0
    repeats: int = 0
    cancelled: int = 0
    expired: int = 0
    tallies: dict[Option, Tally] = {}  # of every option that the agent has ever had
    recent: list[tuple[Option, ...]] = []  # at least the latest RECENT_DECISIONS actions
    # The recent recorded rounds: how many decisions came before each, and its requests.
    recent_rounds: list[tuple[int, Counts]] = []

    def include(self, options: Iterable[Option]) -> None:
        self.tallies |= {option: Tally(option) for option in options if option not in self.tallies}

    def begin(self, chosen: tuple[Option, ...]) -> None:
        self.number += 1
        self.recent.append(chosen)
        if len(self.recent) == 2 * RECENT_DECISIONS:
            del self.recent[:RECENT_DECISIONS]
        for option in chosen:
            tally = self.tallies[option]
            tally.open += 1
            tally.chosen += 1

    def record(self, requests: Counts) -> None:
        """Count a round that was decided elsewhere."""
        self.number += 1
        self.recorded += 1
        if requests:
            self.recent_rounds.append((self.number - self.recorded, requests))
            if len(self.recent_rounds) % _RECENT_ROUNDS == 0:
                del self.recent_rounds[: -sum(1 for _ in self._recent_requests())]

    def recent_shares(self, size: int) -> dict[Option, float]:
        """Each option's share of the recent requests, where one goes to `size` options at most."""
        used, total = Counter[Option](), 0.0
        for requests in self._recent_requests():
            for option, count in requests:
                used[option] += count
                total += count / min(size, len(requests))
        return {option: min(count / round(total, 6), 1.0) for option, count in used.items()}

    def _recent_requests(self) -> Iterator[Counts]:
        """Those of each recent decision or recorded round, newest first."""
        decided, seen = self.number - self.recorded, 0
        decisions = (
            (decided - age - 0.5, tuple((option, 1) for option in action))
            for age, action in enumerate(reversed(self.recent))
        )
        both = merge(decisions, reversed(self.recent_rounds), key=itemgetter(0), reverse=True)
        for age, (_, requests) in enumerate(both):
            if seen >= RECENT_DECISIONS and age >= _RECENT_ROUNDS:
                return
            seen += max((count for _, count in requests), default=1)
            yield requests

    def count(self, option: Option, outcome: float, count: int) -> None:
        """Add `count` outcomes, whose mean is `outcome`, to an option's tally."""
        tally = self.tallies[option]
        tally.observations += count
        tally.total += outcome * count

    def note(self, option: Option, outcome: float, time: int, count: int) -> None:
        """Add outcomes to the option's recent ones as they are learned, which is a fair order."""
        recent = self.tallies[option].recent
        recent.append((self.number, time, outcome, count))
        if len(recent) == 2 * RECENT_REPORTS:
            del recent[:RECENT_REPORTS]

    def report(self, request: Request, new: dict[Option, float]) -> bool:
        """Count new outcomes of a decision. Returns whether they complete an open one."""
        for option in new:
            self.count(option, new[option], 1)
        request.outcomes = request.outcomes | new if request.outcomes else new
        complete = request.status == OPEN
        if complete:
            for option in request.chosen:
                if option in new:
                    self.tallies[option].open -= 1
                elif option not in request.outcomes:
                    complete = False
        return complete

    def abandon(self, request: Request, status: str) -> None:
        """Count a decision that was cancelled, or has expired."""
        self.cancelled += status == CANCELLED
        self.expired += status == EXPIRED
        for option in request.silent():
            self.tallies[option].open -= 1
