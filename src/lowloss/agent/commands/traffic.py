"""The commands of traffic. Each checks its arguments against the state, and makes events.

A command that is refused changes nothing, except that it may have expired overdue decisions or
set the clock back. `at` is a time that the caller gave, or None.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from lowloss.agent.choice.decision import Decision
from lowloss.agent.commands import keys
from lowloss.agent.commands.requests import Terms, describe, familiar
from lowloss.agent.commands.timing import date, expire, heed
from lowloss.agent.ledger.parts import checked_report
from lowloss.agent.state import AgentState
from lowloss.agent.views.decisions import decision_of, request_of
from lowloss.base.checks import Option, number, whole
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import Outcome
from lowloss.store.events import (
    CANCELLED,
    OPEN,
    REPORTED,
    Cancelled,
    Decided,
    Observed,
    Recorded,
    now,
)

MAX_COUNT = 10**9
_LONGEST_WAIT = 1e9  # seconds


def choose(
    state: AgentState,
    available: Iterable[Option] | None,
    at: int | None,
    key: str | None,
    context: object = None,
    terms: Terms | None = None,
) -> Decision:
    place = state.totals.number
    event = Decided(number=place, id=state.prefix + str(place), round=0)
    if context is not None:
        event.context = state.contexts.checked(context)
    if terms is not None:
        describe(state, terms, event)
    if key is not None and isinstance(available, Iterable) and not isinstance(available, str):
        available = list(available)
    offer = (gates := state.pipeline.gates).active
    if available is not None:
        event.lacking = gates.lacking(offer := gates.offered(available))
    if key is not None:
        event.key, event.request = key, keys.digest(available and sorted(map(str, available)))
        if earlier := keys.made_with(state, key, event.request):
            if not isinstance(earlier, Decided) or _asked(earlier) != _asked(event):
                raise keys.reused(key)
            return decision_of(state, earlier)
    time = date(state, event, at)
    if state.requests.open.count:
        expire(state, time)
    actions = None
    if terms is not None and event.sticky is not None:
        actions = familiar(state, event, time, terms.lasting())
    may_pool = state.record.reuses_pools
    chances = state.pipeline.decide(event, offer, time, state.stream, may_pool, actions)
    state.apply(event)
    return decision_of(state, event, chances)


def observe(
    state: AgentState, decision_id: str, losses: Mapping[Option, Any], at: int | None
) -> None:
    # A prompt report is of the latest decision, which is quicker to try than to parse an id.
    totals, settings = state.totals, state.settings
    request = state.requests.known.get(latest := totals.number - 1)
    if request is None or request.id != decision_id:
        request = request_of(state, decision_id)
    new, parts = checked_report(losses, totals, settings.units, settings.objective)
    if request.outcomes:
        new = request.unreported(new, parts)
        parts = {option: parts[option] for option in new if option in parts}
    if not new:
        return
    if request.status not in (OPEN, REPORTED):
        how = "was cancelled" if request.status == CANCELLED else "has expired"
        raise LowlossError(f"decision {request.id} {how}, so it takes no more reports.")
    if at is not None:
        heed(state, at)
    event = Observed(
        number=request.number,
        time=at if at is not None else state.clock.time if request.dated else now(),
        dated=at is not None,
        round=request.round,
        outcomes=tuple(new.items()),
        late=latest - request.number,
        lacking=request.lacking,
        parts=tuple(parts.items()) if parts else (),
    )
    state.apply(event)


def record(
    state: AgentState,
    losses: Mapping[Option, Any],
    at: int | None,
    key: str | None,
    context: object = None,
) -> None:
    (outcomes, counts, parts), place = _counted(state, losses), state.totals.number
    event = Recorded(
        number=place,
        id=f"{state.prefix}{place}",
        round=0,
        outcomes=tuple(outcomes.items()),
        counts=tuple(counts.items()),
        parts=tuple(parts.items()),
        context=state.contexts.checked(context),
        key=key,
    )
    if key is not None and (earlier := keys.made_with(state, key, None)):
        if not isinstance(earlier, Recorded) or _gist(earlier) != _gist(event):
            raise keys.reused(key)
        return
    date(state, event, at)
    state.apply(event)


def cancel(state: AgentState, decision_id: str, waited: float | None = None) -> None:
    waited = None if waited is None else number("waited", waited, 0, _LONGEST_WAIT)
    request = request_of(state, decision_id)
    if request.status == REPORTED:
        raise LowlossError(f"decision {decision_id} was already reported in full.")
    if request.status == OPEN:
        state.apply(Cancelled(number=request.number, time=state.clock.present(), waited=waited))


def probabilities(
    state: AgentState, available: Iterable[Option] | None, at: int | None, context: object = None
) -> dict[Option, float]:
    offer, time = state.pipeline.gates.offered(available), state.clock.present(at)
    asked = Decided(number=state.totals.number, id="", round=state.round_at(time))
    asked.context = state.contexts.checked(context)
    state.check_unfinished(asked.round)
    chances = state.pipeline.chances(asked, offer, time, state.stream)
    return dict(zip(state.learner.options, chances.tolist(), strict=True))


def _asked(event: Decided) -> object:
    return event.context, event.units, dict(event.costs), event.sticky


def probe(
    state: AgentState, count: int, available: Iterable[Option] | None, at: int | None
) -> tuple[Option, ...]:
    offer, time = state.pipeline.gates.offered(available), state.clock.present(at)
    asked = Decided(number=state.totals.number, id="", round=state.round_at(time))
    return state.pipeline.probes(asked, offer, time, count)


def _gist(event: Recorded) -> object:
    return dict(event.outcomes), dict(event.counts), dict(event.parts), event.context


def _counted(
    state: AgentState, losses: Mapping[Option, Any]
) -> tuple[dict[Option, float], dict[Option, int], dict[Option, Outcome]]:
    """Each option's mean outcome; its count, where a pair gives one above 1; and any parts.

    An option whose pair is (0, 0) is left out: counters include the options that got nothing.
    """
    units, counts = state.settings.units, {}
    if isinstance(losses, Mapping):
        means = dict(losses)
        for option, value in losses.items():
            if isinstance(value, tuple | list) and len(value) == 2:
                count = whole(f"the count of {option!r}", value[1], 0, MAX_COUNT)
                name = f"the total of {count:,} outcomes of {option!r}"
                total = number(name, value[0], units.low * count, units.high * count)
                means[option] = min(max(total / max(count, 1), units.low), units.high)
                counts[option] = count
        losses = means
    given, parts = checked_report(losses, state.totals, units, state.settings.objective, counts)
    outcomes = {option: x for option, x in given.items() if counts.get(option, 1)}
    return outcomes, {o: counts[o] for o in outcomes if counts.get(o, 1) > 1}, parts
