"""A new or returning option is warmed gradually, as TCP's slow start does for a connection.

It may have at most twice as many in flight as it has answered during one request. And since it may
be slow only because it is cold, it gets a trickle of requests whatever its first answers took.

A report may be lost, so a full window does not hold for ever. As with TCP's timer, one more request
may go once a report is hardly expected any more, and each further one waits twice as long. An
answer to such a request widens the window by one.
"""

from msgspec import Struct

from lowloss.agent.ledger.requests import Request
from lowloss.agent.ledger.times import SECOND

# Warming lasts this long from the first request: about what caches and compilers take.
_LENGTH = 60 * SECOND
# The window is so many times the answers that came during one request, its own included.
_GROWTH = 2
# A request past that counts as this likely to fail: worse than a sound option, but not a dead one.
_PAST_WINDOW = 0.5
# Its latency is overlooked in √(this × n) of its first n decisions: about 80 of 1,200. That is
# enough to fill a cache, and a small share of heavy traffic.
_TRICKLE = 5


class Warming(Struct):
    since: int | None = None  # when its first request was sent
    first: int = 0  # that request's number
    flying: dict[int, int] = {}  # the open requests since then, each with the answers before it
    window: int = 1  # how many may be in flight
    answers: int = 0
    loss: float = 0.0  # their mean
    latest: int = 0  # when the first request was sent, or the last one past the window

    def sent(self, request: Request) -> None:
        if self.since is None:
            self.since, self.first, self.latest = request.time, request.number, request.time
        if len(self.flying) >= self.window:
            self.latest = request.time
        self.flying[request.number] = self.answers

    def closed(self, request: Request, loss: float | None = None) -> None:
        """If it succeeded, its `loss` is given."""
        before = self.flying.pop(request.number, None)
        if before is not None and loss is not None:
            self.answers += 1
            self.window += request.time == self.latest
            self.window = max(self.window, _GROWTH * (self.answers - before))
            self.loss += (loss - self.loss) / self.answers

    def is_over(self, time: int) -> bool:
        return self.since is not None and time - self.since > _LENGTH

    def charge(self, time: int, wait: float) -> float:
        """Nearly all reports come within `wait`."""
        past = len(self.flying) - self.window
        return _PAST_WINDOW if past >= 0 and (time - self.latest) * 0.5**past <= wait else 0.0

    def has_its_turn(self, number: int) -> bool:
        return (self.answers + len(self.flying)) ** 2 < _TRICKLE * (number - self.first)
