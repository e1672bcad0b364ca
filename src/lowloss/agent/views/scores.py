"""The default explorer's scores, term by term, in the user's units."""

from collections.abc import Iterable, Iterator
from itertools import compress

from lowloss.agent.ledger.requests import Request
from lowloss.agent.state import AgentState
from lowloss.base.checks import Option
from lowloss.base.text import decimals, fixed, printable
from lowloss.base.units import Units
from lowloss.policies.explorer import Score
from lowloss.store.events import OPEN, Decided
from lowloss.store.laws import unpack_law


def about_scores(
    state: AgentState, event: Decided, request: Request, shown: Iterable[Option]
) -> Iterator[str]:
    """The record keeps no forecasts, so these are for the same request, were it made now."""
    if not state.evidence.active:
        return
    time, units, number = state.clock.time, state.settings.units, state.totals.number
    awaited = list(request.silent()) if request.status == OPEN else []
    # A request that is still open must not count against itself, as a try or as a round gone by.
    round = event.round if awaited and event.number == number - 1 else state.round_at(time)
    again = Decided(number=number, id="", round=round)
    again.context, again.costs, again.units = event.context, event.costs, event.units
    then, index = state.record.options_of(event), state.learner.index
    offered = {o for o in compress(then, unpack_law(event.law, len(then))[2]) if o in index}
    if not offered:
        return
    scores = state.pipeline.scores(again, state.learner.mask(offered), time, awaited)
    if scored := {o: scores[o] for o in shown if o in scores and o in offered}:
        better = "more" if units.rewards else "less"
        yield f"Scores for such a request now, where {better} is better:"
        for option, score in sorted(scored.items(), key=lambda pair: pair[1].total):
            yield f"  {printable(option, 40)} {_as_sum(score, units)}"


def _as_sum(score: Score, units: Units) -> str:
    usual, doubt = units.from_loss(score.usual), score.doubt * units.span
    # Enough places to show the doubt, unless it is next to nothing.
    places = max(decimals(max(doubt, abs(usual) / 1000)) - 1, decimals(usual))
    text = f"{fixed(units.from_loss(score.total), places)} = {fixed(usual, places)} expected"
    text += f" (± {fixed(doubt, places)})"
    for loss, reason in (
        (score.optimism, "optimism"),
        (score.credit, "time unseen"),
        (score.outages, "outages"),
        (score.price, "price and load"),
    ):
        if amount := round(units.from_loss(loss, 0), places):
            text += f" {'+' if amount > 0 else '-'} {fixed(abs(amount), places)} for {reason}"
    return text
