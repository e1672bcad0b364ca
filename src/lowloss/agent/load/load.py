"""The events that teach the models of load, and which agents have those.

The default policy learns headroom if its requests are timed. An agent with an objective learns
latency and cost, under any policy.
"""

from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from lowloss.actions.base import Actions
from lowloss.agent.evidence.evidence import Evidence
from lowloss.agent.ledger.ledger import Ledger
from lowloss.agent.ledger.parts import Parts
from lowloss.agent.ledger.requests import Request
from lowloss.agent.load.headroom import Headroom
from lowloss.agent.load.weighing import Curves, Expected, Weighing
from lowloss.base.checks import Option
from lowloss.store.events import Decided, Given


class SavedLoad(Struct):
    headroom: Headroom = field(default_factory=Headroom)
    curves: list[Curves] = []


class Load:
    def __init__(self, ledger: Ledger, evidence: Evidence, usual: Given) -> None:
        """`usual` is what the history says of the options' seconds and cost."""
        self._ledger, self._evidence, self._usual = ledger, evidence, usual
        self._options = frozenset[Option]()
        self.headroom = Headroom()
        self.weighing: Weighing | None = None

    def attach(self, actions: Actions) -> None:
        """Go on with `actions`, under the ledger's present settings."""
        self.headroom.keep(actions.options if self._evidence.active else ())
        self.warm(option for option in actions.options if option not in self._options)
        self._actions, self._options = actions, frozenset(actions.options)
        self.restore(self.save())

    def save(self) -> SavedLoad:
        return SavedLoad(self.headroom, self.weighing.saved() if self.weighing else [])

    def restore(self, saved: SavedLoad) -> None:
        self.headroom, self.weighing = saved.headroom, None
        if self._ledger.settings.objective is not None:
            self.weighing = Weighing(self._ledger, self._actions, saved.curves)
            self.weighing.start_from(self._usual)

    def warm(self, options: Iterable[Option]) -> None:
        """Have these options warmed when they are next chosen, unless all are as cold."""
        if self.headroom.capacities:
            self.headroom.warm(options)

    def sent(self, event: Decided, request: Request) -> None:
        """Count a request that has been opened, and note its load on both."""
        weighing, tallies = self.weighing, self._ledger.totals.tallies
        if event.down or event.overdue:
            self.headroom.note_outages(event)
        loads, timed = [], self._evidence.timed
        for option in request.chosen:
            flying = tallies[option].open
            loads.append(
                self.headroom.sent(request, option, flying) if timed else (flying, 0, 0, 0, 0)
            )
        request.load = event.load = tuple(loads)
        if weighing is not None:
            self._ledger.units.add(request.units)
            weighing.follow(request.chosen)

    def heard(
        self, request: Request, outcomes: dict[Option, float], time: int
    ) -> dict[Option, float]:
        """Take in new outcomes of an open request. Returns those that the belief is to be told."""
        to_loss = self._ledger.settings.units.to_loss
        for place, option in enumerate(request.chosen):
            if (outcome := outcomes.get(option)) is not None and self.headroom.heard(
                request, place, to_loss(outcome), time
            ):
                outcomes = {o: x for o, x in outcomes.items() if o != option}
        return outcomes

    def abandoned(self, request: Request, waited: float | None) -> None:
        """The request will have no more outcomes. Its answers took more than `waited` seconds."""
        for option in request.silent():
            if request.load:
                self.headroom.abandoned(request, option)
            if self.weighing is not None and waited is not None:
                self.weighing.learn_seconds(option, waited, True, request)

    def counted(self, parts: Given, request: Request | None = None) -> None:
        """Take in the parts of outcomes, and a request's end, once the totals have counted them."""
        known = self._ledger.parts
        for option, outcome in parts:
            (known.get(option) or known.setdefault(option, Parts.blank())).add(outcome)
            if self.weighing is not None:
                self.weighing.learn(option, outcome, request)
        if self.weighing is not None and request is not None:
            self.weighing.follow(request.chosen)

    def expected(self, option: Option) -> Expected:
        return Expected() if self.weighing is None else self.weighing.expected(option)

    def charges(
        self, time: int, decision: Decided
    ) -> tuple[dict[Option, float], Mapping[Option, float]]:
        """As `Headroom.charges`."""
        if not (self.headroom.limited or self.headroom.warming):
            return {}, {}
        return self.headroom.charges(self._ledger, time, self._evidence.longest_wait, decision)
