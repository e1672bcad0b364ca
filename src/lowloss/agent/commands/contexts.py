"""Keeping an agent's model of context in step with its changes."""

from lowloss.agent.ledger.totals import RECENT_DECISIONS
from lowloss.agent.state import AgentState
from lowloss.base.errors import LowlossError
from lowloss.context.model import check_size
from lowloss.context.prior import model_of
from lowloss.engine.contexts import uses_context
from lowloss.engine.learner import Learner
from lowloss.priors.base import Prior
from lowloss.store.events import Begun


def check_change(state: AgentState, learner: Learner, prior: Prior | None) -> None:
    """Raise unless the agent's contexts can go on with `learner`, and a new `prior` if any."""
    kinds, taught = state.contexts.features.kinds, model_of(prior, learner.options)
    if state.contexts.model is not None:
        check_size(len(learner.options))
    for name, place in taught.layout.places.items() if taught else ():
        if kinds.get(name, place.kind) != place.kind:
            raise LowlossError(
                f"the feature {name!r} has another type or length in that prior's history than in "
                "this agent's requests."
            )
    if not uses_context(learner.setting.prior, learner.policy):
        number = state.totals.number
        events = state.record.events_of(max(number - RECENT_DECISIONS, 0), number)
        if any(isinstance(event, Begun) and event.context for event in events):
            raise LowlossError(
                f"{learner.policy!r} under {learner.setting.prior!r} cannot use context, so it "
                f"would refuse the requests that have one. Make this change once "
                f"{RECENT_DECISIONS} decisions in a row have had none."
            )
