"""Why an agent chose as it did, in plain words."""

from collections.abc import Iterator

from lowloss.agent.ledger.quotas import RETRY_AFTER, TOO_LARGE
from lowloss.agent.ledger.requests import Request
from lowloss.agent.ledger.times import SECOND
from lowloss.agent.ledger.totals import RECENT_REPORTS, Report
from lowloss.agent.state import AgentState
from lowloss.agent.views.decisions import decision_of, request_of
from lowloss.agent.views.health import has_run_down, of_outage, of_reports
from lowloss.agent.views.scores import about_scores
from lowloss.base.checks import Option
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import Outcome
from lowloss.base.text import counted, fixed, named, printable
from lowloss.context.features import Context
from lowloss.context.findings import local_outages, seems_down
from lowloss.store.events import (
    CANCELLED,
    EXPIRED,
    OPEN,
    Answered,
    Decided,
    datetime_of,
    observation_in,
    outcome_of,
)
from lowloss.store.laws import unpack_law

# The evidence for an older decision is looked for among so many decisions before it.
_LOOK_BACK = 500
_MOST_DOWN, _MOST_FEATURES = 5, 8
_HELD = {
    None: "At a limit",  # Format 2 kept no reason.
    "per_second": "At its rate",
    "in_flight": "At its cap on open decisions",
    "per_minute": "At its quota of requests a minute",
    "per_day": "At its quota of requests a day",
    "units_per_minute": "Short of units for this minute",
    TOO_LARGE: "Too small a quota for this request",
    RETRY_AFTER: "Asked to be left alone by a retry_after",
}


def decided(state: AgentState, decision_id: str) -> tuple[Decided, Request]:
    """The event that made a decision, and how the decision stands."""
    request = request_of(state, decision_id)
    events = state.record.events_of(request.number, request.number + 1)
    event = next((event for event in events if isinstance(event, Decided)), None)
    if event is None:
        raise LowlossError(
            f"decision {decision_id} is too old to explain: the record no longer holds it. An "
            "agent with no store keeps only its latest few events."
        )
    return event, request


def particulars(state: AgentState, decision_id: str) -> dict[str, object]:
    """A decision's own values, which its explanation rounds or leaves out."""
    event, _ = decided(state, decision_id)
    status, outcomes = outcome_of(state.record.events_of(event.number, event.number + 1))
    return {
        "time": event.time / SECOND,
        "options": event.chosen,
        "probabilities": decision_of(state, event).probabilities,
        "context": event.context,
        "status": status,
        "outcomes": outcomes,
    }


def explain(state: AgentState, decision_id: str) -> str:
    event, request = decided(state, decision_id)
    chances, chosen = decision_of(state, event).probabilities or {}, request.chosen
    first = f"At {datetime_of(event.time):%Y-%m-%d %H:%M:%S} UTC the agent chose {named(chosen)}"
    if chances and len(chosen) == 1:
        first += f", with probability {chances[chosen[0]]:.3g}"
    lines = [f"{first}.", *_constraints(state, event)]

    rival = max((o for o in chances if o not in chosen), key=chances.__getitem__, default=None)
    if rival is not None and chances[rival] > min((chances[o] for o in chosen), default=1):
        lines.append(f"{_name(rival)} was likelier, at {chances[rival]:.3g}.")
        if not event.mixed:
            lines[-1] += " The agent also tries others, in case they are better."
    shown = [*chosen[:3], *([] if rival is None else [rival])]
    reports = _reports_before(state, event)
    # Whoever asks is likely to wonder why the option that is usually best was passed over.
    best = min(reports, key=lambda o: state.totals.tallies[o].mean_loss(state.settings.units))
    if best not in (*chosen, rival) and reports[best]:
        shown.append(best)
    units, down = state.settings.units, [o for o in event.down if o not in event.overdue]
    if not state.evidence.active:
        down = [option for option in reports if has_run_down(state, option, reports[option])]
    for option in down[:_MOST_DOWN]:
        why = of_outage(reports[option], units, event.time)
        lines.append(f"{_name(option)} is probably down: {why}.")
    lines += [f"{_name(o)}: {of_reports(reports[o], units)}." for o in shown if o not in down]
    lines += _about_objective(state, event, shown)
    if event.context:
        lines += _about_context(state, event.context, shown)
    if event.costs:
        prices = [f"{_name(o)} {price:.15g}" for o, price in event.costs if o in shown]
        lines.append(f"Its own prices counted: {', '.join(prices) or 'none for these options'}.")
    costs = [f"{_name(o)} {state.settings.costs.get(o, 0):.15g}" for o in shown]
    if not state.settings.costs.keys().isdisjoint(shown):
        lines.append(f"Costs count too. They are now: {', '.join(costs)}.")
    return "\n".join([*lines, *about_scores(state, event, request, shown), _ending(request)])


def _constraints(state: AgentState, event: Decided) -> Iterator[str]:
    options, held, drained = state.record.options_of(event), event.held, event.drained
    if event.pinned:
        yield "An operator had pinned that."
    else:
        reasons = dict(event.limited)
        for reason, words in _HELD.items():
            if these := [option for option in held if reasons.get(option) == reason]:
                yield f"{words}, and so held back: {named(these)}."
        yield from _about_user(event)
    if event.overflow:
        yield "This passed a limit, since nothing within the limits could be played."
    if overdue := event.overdue:
        yield f"Avoided, since recent requests were overdue or had failed: {named(overdue)}."
    if loaded := event.loaded:
        yield f"Already sent as much as it seems to take without failing more: {named(loaded)}."
    if event.warming:
        yield f"Still warming up, and with enough in flight for now: {named(event.warming)}."
    if event.mixed:
        yield "The probabilities were moved to meet the least and greatest shares."
    if drained:
        yield f"Drained by an operator: {named(drained)}."
    _, rare, available = unpack_law(event.law, len(options))
    explained = {*held, *drained}
    if absent := [o for i, o in enumerate(options) if not available[i] and o not in explained]:
        yield f"Not on offer, or retired: {named(absent)}."
    if rare.any():
        yield f"Ruled out by the threshold: {named([o for i, o in enumerate(options) if rare[i]])}."


def _about_user(event: Decided) -> Iterator[str]:
    if event.moved:
        how = "was no longer an action" if event.moved == "changed" else f"was {event.moved}"
        yield f"Its sticky user was moved, since their earlier option {how}."
    if event.kept and event.kept != event.chosen:
        yield f"Its sticky user keeps {named(event.kept)}, which could not take this request."
    if event.repeat:
        yield "This repeats its sticky user's earlier choice, so nothing was drawn."


def _about_context(state: AgentState, context: Context, shown: list[Option]) -> Iterator[str]:
    """The record keeps a request's features but not its forecasts, so those are today's."""
    features = [f"{_name(name)} = {_feature(value)}" for name, value in context.items()]
    more = f", and {len(features) - _MOST_FEATURES} more" * (len(features) > _MOST_FEATURES)
    yield f"Its context was {', '.join(features[:_MOST_FEATURES])}{more}."
    contexts, learner = state.contexts, state.learner
    if contexts.model is None:
        return
    round, units = state.round_at(state.clock.time), state.settings.units
    here, overall = (units.from_loss(contexts.expected(c, round)) for c in (context, None))
    places = {o: learner.index[o] for o in shown if o in learner.index}
    pairs = [f"{_name(o)} {fixed(here[i])} ({fixed(overall[i])})" for o, i in places.items()]
    yield f"For such a request the agent now expects (and for any request): {', '.join(pairs)}."
    yield from (f"{seems_down(*outage)}." for outage in local_outages(contexts.model, context))
    if deciding := contexts.deciding_features(context, round):
        yield f"The features that do most to rank the options for it: {named(deciding)}."
    else:
        yield "Its features make next to no difference to the ranking."


def _feature(value: object) -> str:
    if isinstance(value, list):
        return f"a vector of {len(value):,}"
    return repr(value).removesuffix(".0") if isinstance(value, float) else printable(str(value), 40)


def _reports_before(state: AgentState, made: Decided) -> dict[Option, list[Report]]:
    """Each option's latest reports when a decision was `made`, as far as they are known."""
    tallies, number = state.totals.tallies, made.number
    known = {
        option: [report for report in tallies[option].recent if report[0] <= number]
        for option in state.record.options_of(made)
    }
    if any(len(known[o]) < RECENT_REPORTS <= len(tallies[o].recent) for o in known):
        found: dict[Option, list[Report]] = {option: [] for option in known}
        for event in state.record.events_of(max(number - _LOOK_BACK, 0), number):
            came = event.number + 1 + (event.late if isinstance(event, Answered) else 0)
            if came <= number and (told := observation_in(event)):
                for option, outcome in told.outcomes:
                    count = dict(told.counts).get(option, 1)
                    found.get(option, []).append((came, event.time, outcome, count))
        known = {o: max(known[o], sorted(found[o]), key=len) for o in known}
    return {option: reports[-RECENT_REPORTS:] for option, reports in known.items()}


def _about_objective(state: AgentState, event: Decided, shown: list[Option]) -> Iterator[str]:
    """The record keeps a request's load but not its forecasts, so those are today's."""
    if (objective := state.settings.objective) is None:
        return
    for option, (flying, *_) in list(zip(event.chosen, event.load, strict=False))[:3]:
        others = counted(flying - 1, "other request") if flying > 1 else "nothing else"
        yield f"{_name(option)} had {others} in flight."
    late = f", as is an answer after {objective.deadline:g} s," if objective.deadline else ""
    yield (
        f"A failure{late} is now worth {objective.failure:g}, a second {objective.per_second:g} "
        f"and a unit of cost {objective.per_cost:g}."
    )
    for option in shown:
        seconds, cost = state.load.expected(option)
        parts = [] if seconds is None else [f"take {seconds:.3g} s"]
        if parts := parts + ([] if cost is None else [f"cost {cost:.3g}"]):
            yield f"{_name(option)} is now expected to {' and '.join(parts)}."


def _in_parts(outcome: Outcome, number: float) -> str:
    amounts = {name: x for name, x in outcome._as_json().items() if name != "failed"}
    parts = ["failed"] * outcome.failed + [f"{name} {x:.15g}" for name, x in amounts.items()]
    return f"{number:.15g} ({', '.join(parts)})" if parts else f"{number:.15g}"


def _ending(request: Request) -> str:
    told = {option: f"{x:.15g}" for option, x in request.outcomes.items()}
    told |= {option: _in_parts(x, request.outcomes[option]) for option, x in request.parts}
    outcomes = ", ".join(f"{_name(option)} {x}" for option, x in list(told.items())[:8])
    ended = {OPEN: "It is still open.", CANCELLED: "It was cancelled.", EXPIRED: "It expired."}
    return f"{ended.get(request.status, '')} {outcomes and f'Outcome: {outcomes}.'}".strip()


def _name(option: Option) -> str:
    return printable(option, 40)
