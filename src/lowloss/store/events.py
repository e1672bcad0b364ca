"""The events of an agent's record. Their names and fields are part of the store's format.

A value for each option is a list of pairs, since JSON would turn the key 7 into "7". An action set,
a prior or a policy is itself in a new event, and its JSON data in one that was read from a store.
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from time import time_ns
from typing import Any, ClassVar, Final, Literal, TypeAlias

from msgspec import UNSET, Struct, UnsetType

from lowloss.base.checks import Option
from lowloss.base.outcomes import Objective, Outcome

# What a decision, or a recorded round, has come to.
OPEN, REPORTED, CANCELLED, EXPIRED, RECORDED = "open reported cancelled expired recorded".split()  # noqa: SIM905

# A time that the caller gave is near the machine's own, or else belongs to a replay.
Dating: TypeAlias = Literal["real", "virtual"] | None
REAL: Final = "real"
VIRTUAL: Final = "virtual"

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Outcomes: TypeAlias = tuple[tuple[Option, float], ...]  # in the user's units
Counts: TypeAlias = tuple[tuple[Option, int], ...]  # of the outcomes that are means of several
# An option's load as a request was sent: its requests in flight, that one included; the steps
# that three rates had reached; and the number of its request before. See agent/load/capacity.py.
Sending: TypeAlias = tuple[int, int, int, int, int]
Given: TypeAlias = tuple[tuple[Option, Outcome], ...]  # of the outcomes that came in parts


def now() -> int:
    return time_ns() // 1000


def datetime_of(time: int) -> datetime:
    return EPOCH + timedelta(microseconds=time)


class Event(Struct, kw_only=True, omit_defaults=True):
    kind: ClassVar[str]

    number: int = 0  # the decision that it concerns; for a change, the next to be made
    time: int = 0  # microseconds since 1970, in UTC
    sequence: int = 0  # its place in the record, if it was read from one
    key: str | None = None  # the caller's idempotency key
    request: str | None = None  # a digest of what was asked for under that key
    sticky: str | None = None  # a hash of the user who is to keep an action


class Created(Event, kw_only=True):
    """Event 0: all that fixes an agent before its first decision. Durations are microseconds."""

    kind = "created"

    name: str
    stream: str  # the key of its random numbers, in hexadecimal
    seeded: bool = False
    options: tuple[Option, ...]
    actions: Any
    prior: Any
    policy: Any
    given: dict[str, Any]  # the caller's prior and policy, where history made them something else
    origin: int | None  # when round 0 begins, if the history says
    horizon: int | None
    probabilities: bool
    range: tuple[float, float]
    rewards: bool
    round_length: int | None
    expire_after: int | None
    expired_outcome: float | None
    limits: tuple[tuple[Option, Any], ...] = ()
    costs: tuple[tuple[Option, float], ...] = ()
    features: tuple[str, ...] | None = None
    objective: Objective | None = None
    usual: Given = ()  # each option's mean seconds and cost, by the history


# Traffic


class Begun(Event, kw_only=True):
    """The first event with its number: a decision, or a round that was decided elsewhere."""

    id: str
    round: int
    dated: Dating = None
    behind: int = 0  # by how much its time was behind the agent's clock
    jump: bool = False  # whether its time was in doubt
    context: dict[str, Any] | None = None


class Decided(Begun, kw_only=True):
    kind = "decided"

    chosen: tuple[Option, ...] = ()
    law: bytes | None = None  # each option's chance: see laws.py
    among: tuple[Option, ...] = ()  # the options of that law. Never stored: the changes give them
    pool: int | None = None  # the draws behind the chances: 0 if they are exact, None if not kept
    pinned: bool = False
    overflow: bool = False
    mixed: bool | None = None  # whether shares moved the chances; None if there were no shares
    drained: tuple[Option, ...] = ()
    held: tuple[Option, ...] = ()  # by a limit or a pin
    lacking: int = 0  # how many options the caller's offer lacked
    down: tuple[Option, ...] = ()  # as it seemed
    overdue: tuple[Option, ...] = ()  # in trouble, by requests that the belief was not yet told of
    loaded: tuple[Option, ...] = ()
    warming: tuple[Option, ...] = ()
    load: tuple[Sending, ...] = ()  # of each chosen option
    limited: tuple[tuple[Option, str], ...] = ()  # those that had no room for it, and why
    units: float = 1
    costs: Outcomes = ()  # its own prices
    sticky_until: int = 0
    kept: tuple[Option, ...] = ()  # the user's action, if there is one from before
    moved: str | None = None  # why the user has lost an earlier one
    repeat: bool = False  # whether it was the user's action, and so no draw


class Stuck(Event, kw_only=True):
    """What pruning leaves of a user's latest decision, while the user is to keep its action."""

    kind = "stuck"

    chosen: tuple[Option, ...]
    kept: tuple[Option, ...] = ()
    sticky_until: int

    @classmethod
    def of(cls, event: "Decided | Stuck") -> "Stuck":
        until, kept = event.sticky_until, event.kept
        return cls(
            number=-1, sticky=event.sticky, chosen=event.chosen, kept=kept, sticky_until=until
        )


class Recorded(Begun, kw_only=True):
    kind = "recorded"

    outcomes: Outcomes
    counts: Counts = ()
    parts: Given = ()


class Answered(Event, kw_only=True):
    """Outcomes of an earlier decision."""

    round: int
    outcomes: Outcomes
    late: int = 0  # how many later decisions and rounds came first
    lacking: int = 0  # as in the decision
    parts: Given = ()


class Observed(Answered, kw_only=True):
    kind = "observed"

    dated: bool = False


class Expired(Answered, kw_only=True):
    """Its outcomes are those that the agent's settings give to silence, if any."""

    kind = "expired"


class Cancelled(Event):
    kind = "cancelled"

    waited: float | None = None  # its answer would have taken at least so many seconds


class Fitted(Event, kw_only=True):
    """Trees for context, in a record of format 2. They are now grown from the reports."""

    kind = "fitted"

    trees: Any


class Unchanged(Event):
    """A change that had nothing to do. Its key is kept, so that a retry does nothing either."""

    kind = "unchanged"


# Changes to the agent, which pruning spares


class Change(Event, kw_only=True, tag_field="change", tag=str.lower):
    kind = "changed"

    by: str | None = None  # who asked for it, if that is known


class Added(Change, kw_only=True):
    """Retired options are back, and those that a `Choose` lacked join it at its end."""

    options: tuple[Option, ...]


class Retired(Change, kw_only=True):
    options: tuple[Option, ...]
    dropped: tuple[Option, ...] = ()  # the longest retired, which leave the action set


class ActionsSet(Change, kw_only=True):
    """The agent goes over to `actions`, unless that is None, with just these options retired."""

    actions: Any = None
    options: tuple[Option, ...] = ()
    retired: tuple[Option, ...] = ()
    keeps_pin: bool = False


class Imposed(Change, kw_only=True):
    options: tuple[Option, ...]
    until: int | None  # None for "until released"
    doubt: int = 0  # how far its time may be ahead of the right one


class Pinned(Imposed):
    pass


class Drained(Imposed):
    pass


class Released(Change, kw_only=True):
    options: tuple[Option, ...]


class Configured(Change, kw_only=True):
    """The settings that changed. None removes an option's limit or cost."""

    limits: tuple[tuple[Option, Any], ...] | UnsetType = UNSET
    costs: tuple[tuple[Option, float | None], ...] | UnsetType = UNSET
    whole: bool = False  # whether those two lists also remove what they do not name
    expire_after: int | UnsetType | None = UNSET
    expired_outcome: float | UnsetType | None = UNSET
    policy: Any = None
    objective: Objective | UnsetType | None = UNSET


class ClockSet(Change, kw_only=True):
    """The clock goes back, since later times contradicted it."""

    to: int
    round: int | None = None  # if rounds follow the clock


class Pruned(Change, kw_only=True):
    first_event: int  # the record has no gap from this sequence number on
    first_decision: int
    count: int = 0


class Observation(Struct, array_like=True):
    """Outcomes as a belief is told of them."""

    round: int
    number: int
    outcomes: Outcomes
    counts: Counts = ()
    lacking: int = 0


class Belief(Struct, omit_defaults=True):
    """A prior from `round` on, with the latest losses, which late reports may yet go among."""

    prior: Any
    round: int
    window: dict[str, Any] | None = None
    # Decisions that it has not learned, though they were reported, and the other way round. Each
    # pair is a number's quotient by 1,024, and a bit for each remainder.
    held: list[tuple[int, int]] = []
    presumed: list[tuple[int, int]] = []


class Refitted(Change, kw_only=True):
    """The agent goes over to another belief, and tells it of `reports`."""

    kind = "refitted"

    prior: Any
    round: int
    window: dict[str, Any] | None = None
    reports: list[Observation] = []
    previous: Belief | None = None  # for a rollback


def observation_in(event: Event) -> Observation | None:
    """The outcomes that an event tells of. Whatever learns from the record reads it so."""
    if not isinstance(event, Answered | Recorded) or not event.outcomes:
        return None
    if isinstance(event, Recorded):
        return Observation(event.round, event.number, event.outcomes, event.counts)
    return Observation(event.round, event.number, event.outcomes, (), event.lacking)


def outcome_of(events: Iterable[Event]) -> tuple[str, dict[Option, float]]:
    """The status and the outcomes of the decision or recorded round that `events` tell of."""
    status, outcomes = OPEN, dict[Option, float]()
    chosen: tuple[Option, ...] = ()
    for event in events:
        if isinstance(event, Answered | Recorded):
            outcomes.update(event.outcomes)
        if isinstance(event, Decided):
            chosen = event.chosen
        elif isinstance(event, Recorded | Cancelled | Expired):
            status = event.kind
    return REPORTED if status == OPEN and outcomes.keys() >= set(chosen) else status, outcomes


def parts_in(events: Iterable[Event]) -> Given:
    """Those of their outcomes that came in parts."""
    return tuple(pair for e in events if isinstance(e, Answered | Recorded) for pair in e.parts)


def options_after(options: tuple[Option, ...], change: Change) -> tuple[Option, ...]:
    """The action set's options once `change` is made; the same tuple if it leaves them alone."""
    if isinstance(change, ActionsSet) and change.actions is not None:
        return change.options
    if isinstance(change, Added) and (new := set(change.options).difference(options)):
        return (*options, *(option for option in change.options if option in new))
    if isinstance(change, Retired) and (dropped := set(change.dropped)):
        return tuple(option for option in options if option not in dropped)
    return options
