"""Going over to a prior that is given, and previewing any change of prior."""

from dataclasses import dataclass
from typing import Any

from lowloss.agent.commands import changes
from lowloss.agent.learners import belief_of, check_changeable, learner_after, learner_with
from lowloss.agent.state import AgentState
from lowloss.base.checks import Option
from lowloss.base.description import described
from lowloss.base.errors import LowlossError
from lowloss.base.text import aligned, decimals, fixed, printable
from lowloss.context.prior import WithContext
from lowloss.priors.base import Prior, as_prior
from lowloss.store.events import Belief, Refitted

_MOST_ROWS = 30


@dataclass(frozen=True, repr=False)
class Preview:
    """What going over to `prior` would change. Each option maps to a pair: now, and then.

    The probabilities are the policy's own, before any limit, pin or drain.
    """

    prior: Prior
    estimates: dict[Option, tuple[float, float]]
    probabilities: dict[Option, tuple[float, float]]

    def __repr__(self) -> str:
        chances = self.probabilities
        shown = sorted(chances, key=lambda option: -max(chances[option]))[:_MOST_ROWS]
        places = decimals(max(abs(x) for option in shown for x in self.estimates[option]))
        rows = [("option", "estimate now", "then", "probability now", "then")]
        for option in shown:
            now, then = (fixed(estimate, places) for estimate in self.estimates[option])
            likely, likely_then = (f"{chance:.3f}" for chance in chances[option])
            rows.append((printable(option, 40), now, then, likely, likely_then))
        return "\n".join(aligned(rows))


def preview(state: AgentState, command: changes.Command, *arguments: Any) -> Preview:
    change = changes.rehearse(state, command, *arguments)
    assert isinstance(change, Refitted)
    now, then = state.learner, learner_after(state.learner, change, state.ledger)
    number, round = state.totals.number, state.round_at(state.clock.present())
    state.contexts.present(None, round, state.pipeline.prices)
    then.charge(state.pipeline.prices)
    active = state.pipeline.gates.active

    def pairs(values: list[Any]) -> dict[Option, tuple[float, float]]:
        return {o: (float(x), float(y)) for o, x, y in zip(now.options, *values, strict=True)}

    return Preview(
        prior_in_change(state, change),
        pairs([now.units.from_loss(each.expected(round)) for each in (now, then)]),
        pairs([each.chances(state.stream, number, round, active) for each in (now, then)]),
    )


def prior_in_change(state: AgentState, change: Refitted) -> Prior:
    """The belief that a change goes over to, with its window of the latest losses taken in."""
    prior = as_prior(described("prior", change.prior))
    if change.window is None:
        return prior
    learner = learner_with(state.learner, Belief(prior, change.round, change.window))
    whole = as_prior(belief_of(learner, whole=True).prior)
    return WithContext(whole, prior.learned) if isinstance(prior, WithContext) else whole


def set_prior(state: AgentState, prior: Prior) -> Refitted:
    check_changeable(state.learner, "take another prior")
    if prior._horizon is not None:
        raise LowlossError(f"{prior!r} describes one whole game, so no agent can go over to it.")
    return Refitted(prior=prior, round=state.round_at(state.clock.present()))
