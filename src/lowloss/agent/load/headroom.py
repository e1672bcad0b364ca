"""How much more each option can be sent: the limits that it shows, and its warming."""

from collections.abc import Iterable

from msgspec import Struct

from lowloss.agent.ledger.ledger import Ledger
from lowloss.agent.ledger.requests import Request
from lowloss.agent.ledger.times import MINUTE
from lowloss.agent.load.capacity import Capacity, Failure
from lowloss.agent.load.warming import Warming
from lowloss.base.checks import Option
from lowloss.models.weights import SPELL
from lowloss.store.events import Decided, Sending


class Headroom(Struct):
    """A store saves this as it is."""

    capacities: dict[Option, Capacity] = {}
    limited: dict[Option, None] = {}  # those that show a limit or a quota
    reviewed: int = 0  # when those were last fitted all together, so that old limits lapse
    warming: dict[Option, Warming] = {}
    lacking: float = 0.0  # how many options an offer has lately lacked

    def note_outages(self, event: Decided) -> None:
        """An option that seems down is taken for cold, once for each new failure."""
        for option in event.down + event.overdue:
            if (capacity := self.capacities.get(option)) is not None:
                capacity.down = event.number
                # With context it may be down for one segment only, while others keep it warm.
                anew = capacity.failed >= (capacity.latest if event.context else 0)
                if anew and option in event.down:
                    capacity.failed = -1
                    self.warm([option])

    def sent(self, request: Request, option: Option, flying: int) -> Sending:
        """Count a request, which makes this many in flight, and return its load."""
        time = request.time
        if (capacity := self.capacities.get(option)) is None:
            capacity = self.capacities[option] = Capacity(time, time)
        if time >= capacity.faded + MINUTE:
            capacity.fade(time)
        if time >= self.reviewed + MINUTE:
            self.reviewed = time
            for each in list(self.limited):
                self._fit(each, time)
        if (warming := self.warming.get(option)) is not None:
            warming.sent(request)
            if warming.is_over(time):
                del self.warming[option]
        return capacity.send(request.number, flying, time)

    def heard(self, request: Request, place: int, loss: float, time: int) -> bool:
        """Count the loss of the option in this `place` of an action.

        Returns whether it failed past its limit, which says nothing of how it does otherwise.
        """
        option, load, failed = request.chosen[place], request.load[place], loss >= 1
        if option in self.warming:
            self.warming[option].closed(request, None if failed else loss)
        if (capacity := self.capacities.get(option)) is None:
            return False
        # An offer that is narrower than usual is taken for a retry. Retries come in bursts and fail
        # more at any load, so they add to the load, but are no evidence of a limit or a quota.
        self.lacking += (request.lacking - self.lacking) / SPELL
        retry = request.lacking > self.lacking + 1 / 2
        if failed:
            capacity.fail(Failure(request.number, request.time, time, load, retry))
            if option in self.limited and capacity.is_past(load, request.time):
                return True
            capacity.failed = max(capacity.failed, request.number)
        else:
            capacity.succeed(request.number, load, loss, retry, time)
            if capacity.losses >= capacity.due:
                self._fit(option, time)
        return False

    def abandoned(self, request: Request, option: Option) -> None:
        if option in self.warming:
            self.warming[option].closed(request)

    def warm(self, options: Iterable[Option]) -> None:
        """Take these options for cold, from their next request on."""
        self.warming |= {option: Warming() for option in options}

    def keep(self, options: Iterable[Option]) -> None:
        """Forget all other options."""
        kept = set(options)
        for table in (self.capacities, self.limited, self.warming):
            for option in table.keys() - kept:
                del table[option]

    def quota(self, option: Option) -> int | None:
        """The requests a minute that the option seems to be allowed."""
        return (option in self.limited and self.capacities[option].minutes.quota) or None

    def in_words(self, option: Option, time: int) -> str | None:
        if option in self.limited:
            return self.capacities[option].in_words()
        warming = self.warming.get(option)
        if warming is not None and warming.answers and not warming.is_over(time):
            return f"warming up, with at most {warming.window:,} in flight"
        return None

    def charges(
        self, ledger: Ledger, time: int, wait: float, decision: Decided
    ) -> tuple[dict[Option, float], dict[Option, float]]:
        """What load adds to the options' losses at `time`. It notes why in `decision`.

        Also gives the options whose latency is to be overlooked, each with its mean loss. Nearly
        all reports come within `wait`.
        """
        charges, trickled, tallies = {}, {}, ledger.totals.tallies
        for option in self.limited:
            if charge := self.capacities[option].charge(tallies[option].open + 1, time):
                charges[option] = charge
        if charges:
            decision.loaded = tuple(sorted(charges, key=str))
        for option, warming in self.warming.items():
            if warming.since is None or warming.is_over(time):
                continue
            if charge := warming.charge(time, wait):
                charges[option] = max(charges.get(option, 0.0), charge)
                decision.warming += (option,)
            elif warming.has_its_turn(decision.number):
                trickled[option] = warming.loss
        return charges, trickled

    def _fit(self, option: Option, time: int) -> None:
        capacity = self.capacities[option]
        capacity.fit(time, any(self.capacities[each].rises for each in self.limited))
        if capacity.rises or capacity.minutes.quota:
            self.limited[option] = None
        else:
            self.limited.pop(option, None)
