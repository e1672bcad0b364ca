"""How much more each option can be sent: the limits that it shows, and its warming."""

from collections.abc import Iterable

from msgspec import Struct

from lowloss.agent.ledger.ledger import Ledger
from lowloss.agent.ledger.requests import Request
from lowloss.agent.load.capacity import Capacity
from lowloss.agent.load.warming import Warming
from lowloss.base.checks import Option
from lowloss.store.events import Decided, Sending

# An option was down if a run of its failures had less than this chance, even at a rate that is
# higher than its own by that much.
_UNLIKELY, _MARGIN = 1e-6, 0.01


class Headroom(Struct):
    """A store saves this as it is."""

    capacities: dict[Option, Capacity] = {}
    limited: dict[Option, None] = {}  # those with a ceiling
    warming: dict[Option, Warming] = {}

    def sent(self, request: Request, option: Option, flying: int) -> Sending:
        """Count a request, which makes this many in flight, and return its load."""
        if (capacity := self.capacities.get(option)) is None:
            capacity = self.capacities[option] = Capacity(request.time, request.time)
        if (warming := self.warming.get(option)) is not None:
            warming.sent(request)
            if warming.is_over(request.time):
                del self.warming[option]
        return capacity.sent(flying, request.time)

    def heard(
        self, ledger: Ledger, request: Request, place: int, loss: float, time: int, retry: bool
    ) -> bool:
        """Count the loss of the option in this `place` of an action.

        Returns whether it failed past its limit, which says nothing of how it does otherwise.
        """
        option, load, failed = request.chosen[place], request.load[place], loss >= 1
        if option in self.warming:
            self.warming[option].closed(request, None if failed else loss, load[0])
        if (capacity := self.capacities.get(option)) is None:
            return False
        if retry and not self.limited:  # It cannot show the first limit.
            return False
        tally, units = ledger.totals.tallies[option], ledger.settings.units
        if failed:
            capacity.failed(load, request.time)
        else:
            run = capacity.waiting
            ordinary = run < 2 or _by_chance(tally.mean_loss(units, run), run)
            capacity.succeeded(load, request.time, loss, ordinary)
        if capacity.due >= 1:
            capacity.fit(time, bool(self.limited))
            self.limited.pop(option, None)
            if capacity.ceiling is not None:
                self.limited[option] = None
        if not failed:
            capacity.streak = 0
        elif capacity.is_past(load):
            return True
        else:
            capacity.streak += 1
            # Where successes go unreported, only the capacity's own counts are as pessimistic.
            if not _by_chance(max(tally.mean_loss(units), capacity.usual), capacity.streak):
                self.warm([option], ledger.totals.number)
        return False

    def abandoned(self, request: Request, option: Option) -> None:
        if option in self.warming:
            self.warming[option].closed(request)

    def warm(self, options: Iterable[Option], number: int) -> None:
        """Take these options for cold, from decision `number` on."""
        self.warming |= {option: Warming(number) for option in options}

    def keep(self, options: Iterable[Option]) -> None:
        """Forget all other options."""
        kept = set(options)
        for table in (self.capacities, self.limited, self.warming):
            for option in table.keys() - kept:
                del table[option]

    def in_words(self, option: Option, time: int) -> str | None:
        if option in self.limited and (ceiling := self.capacities[option].ceiling) is not None:
            return f"failing more above about {ceiling.in_words()}"
        warming = self.warming.get(option)
        if warming is not None and warming.answers and not warming.is_over(time):
            return f"warming up, with at most {warming.window:,} in flight"
        return None

    def charges(
        self, ledger: Ledger, time: int, decision: Decided
    ) -> tuple[dict[Option, float], dict[Option, float]]:
        """What load adds to the options' losses at `time`. It notes why in `decision`.

        Also gives the options whose latency is to be overlooked, each with its mean loss.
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
            if charge := warming.charge():
                charges[option] = max(charges.get(option, 0.0), charge)
                decision.warming += (option,)
            elif warming.has_its_turn(decision.number):
                trickled[option] = warming.loss
        return charges, trickled


def _by_chance(usual: float, run: int) -> bool:
    """Whether an option that usually loses so much would fail so often in a row."""
    return min(usual + _MARGIN, 1) ** run >= _UNLIKELY
