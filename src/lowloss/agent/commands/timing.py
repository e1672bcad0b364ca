"""Before a call itself, its time may correct the clock and expire decisions."""

from lowloss.agent.ledger.clock import SKEW, dating
from lowloss.agent.state import AgentState
from lowloss.base.errors import LowlossError, warn
from lowloss.store.events import Begun, ClockSet, Decided, Expired, datetime_of, now

# With no `expire_after`, one more open decision than this expires the oldest: in memory, stored.
MAX_OPEN, MAX_OPEN_STORED = 100_000, 2**20
# One decision expires at most so many, lest the first after an idle spell take long.
_EXPIRED_AT_ONCE = 256


def date(state: AgentState, event: Begun, at: int | None) -> int:
    """Give a new decision or round its time and its round. Returns the present, by the clock."""
    clock = state.clock
    event.time = time = now() if at is None else at
    if at is not None:
        event.dated = dating(at)
    present = time if time > clock.time else clock.time
    if abs(time - clock.time) > SKEW:
        if (right := clock.correction(time, event.dated, type(event) is Decided)) is not None:
            _warn(state, "later times contradict the agent's clock, so it goes back {} UTC.", time)
            round = None if clock.length is None else clock.round_at(right, 0)
            state.apply(ClockSet(number=event.number, time=time, to=right, round=round))
        heed(state, time)
        event.jump = clock.doubts(time)
        present = clock.time if event.jump else max(time, clock.time)
        if at is None and clock.dated is None:
            present = min(present, time)  # A wrong `at` does not move the machine's clock.
    if time < clock.time:
        event.behind = clock.time - time
    event.round = event.number if clock.length is None else state.round_at(time)
    state.check_unfinished(event.round)
    return present


def heed(state: AgentState, time: int) -> None:
    """Refuse a time past the last round, and warn of one that jumps."""
    if time - state.clock.time > SKEW:
        state.round_at(time)
        if state.clock.is_jump(time):
            advice = "If that is a mistake, later times will undo it."
            _warn(state, f"the time jumps {{}} UTC. {advice}", time)


def expire(state: AgentState, time: int) -> None:
    """Expire what is overdue at `time`, before another decision is made."""
    requests, patience = state.requests, state.settings.expire_after
    most = MAX_OPEN if state.record.store is None else MAX_OPEN_STORED
    for _ in range(_EXPIRED_AT_ONCE):
        if patience is None and requests.open.count < most:
            break
        request = requests.if_open(requests.open.first())
        if request is None or (patience is not None and time - request.time <= patience):
            break
        outcome = state.settings.expired_outcome
        assumed = () if outcome is None else tuple((o, outcome) for o in request.silent())
        number, late = request.number, state.totals.number - request.number - 1
        state.apply(
            Expired(
                number=number,
                time=time,
                round=request.round,
                outcomes=assumed,
                late=late,
                lacking=request.lacking,
            )
        )
    if state.in_turn and (request := requests.if_open(requests.open.first())):
        raise LowlossError(
            f"{state.learner.policy!r} needs each decision reported or cancelled before the next, "
            f"and {request.id!r} is still open."
        )


def _warn(state: AgentState, message: str, time: int) -> None:
    # Without rounds that follow time, or expiry, a wrong time does little harm.
    if state.settings.round_length is not None or state.settings.expire_after is not None:
        old, new = datetime_of(state.clock.time), datetime_of(time)
        warn(message.format(f"from {old:%Y-%m-%d %H:%M:%S} to {new:%Y-%m-%d %H:%M:%S}"))
