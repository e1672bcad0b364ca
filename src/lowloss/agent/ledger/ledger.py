"""All that an agent knows besides its belief, and the record that it comes from."""

import threading
from typing import Protocol

from msgspec import Struct, field

from lowloss.agent.ledger.clock import Clock
from lowloss.agent.ledger.controls import Controls
from lowloss.agent.ledger.numbers import Numbers
from lowloss.agent.ledger.parts import Mean, Parts
from lowloss.agent.ledger.quotas import Quotas
from lowloss.agent.ledger.requests import OpenSet
from lowloss.agent.ledger.settings import Settings
from lowloss.agent.ledger.totals import Totals
from lowloss.agent.ledger.trial import Trial
from lowloss.base.checks import Option
from lowloss.context.features import Features
from lowloss.store.events import Decided, Event, Stuck
from lowloss.store.record import Store


class Marks(Struct):
    """Where the belief is behind the record, or ahead of it. See evidence/evidence.py."""

    held: Numbers = field(default_factory=Numbers)  # reported, but not yet learned
    presumed: Numbers = field(default_factory=Numbers)  # open, but learned as if they had expired
    unpresumed: int = 0  # the first decision that may yet be presumed
    same_outcome_from: int = 0  # those before it were presumed under another `expired_outcome`
    timed: bool = False  # whether ages are times


class Ledger(Struct):
    """A store saves this as it is, so a new field needs only a default."""

    settings: Settings
    clock: Clock
    controls: Controls = field(default_factory=Controls)
    quotas: Quotas = field(default_factory=Quotas)
    totals: Totals = field(default_factory=Totals)
    open: OpenSet = field(default_factory=OpenSet)
    trial: Trial = field(default_factory=Trial)
    marks: Marks = field(default_factory=Marks)
    features: Features = field(default_factory=Features)
    retired: tuple[Option, ...] = ()  # those still in the action set, the earliest first
    parts: dict[Option, Parts] = {}
    units: Mean = field(default_factory=Mean)  # of the requests of an agent with an objective


class Record(Protocol):
    """An agent's events so far, as its state and its commands see them."""

    lock: threading.RLock
    reuses_pools: bool  # whether decisions with nothing learned in between may share a law

    @property
    def store(self) -> Store | None: ...

    @property
    def sequence(self) -> int:
        """The sequence number of the last event committed."""

    def add(self, event: Event) -> None:
        """Take a new event, which the state has applied."""

    def events_of(self, first: int, stop: int) -> list[Event]:
        """The events of the decisions numbered first, ..., stop - 1, as far as they are known."""

    def why_forgotten(self) -> str | None:
        """The end of a sentence on why a decision that was made may not be known."""

    def with_key(self, key: str) -> Event | None:
        """The event that was made under an idempotency key."""

    def stuck(self, user: str) -> Decided | Stuck | None:
        """The latest decision for the user with this hash."""

    def options_of(self, event: Decided) -> tuple[Option, ...]:
        """The options that a decision was made among, in the order of its law."""
