"""All that the verbs use of the rest of lowloss, and the one place where changes are made."""

from contextlib import suppress
from typing import Any

from lowloss.actions import Choose, Groups, Paths
from lowloss.actions.base import Actions, as_actions
from lowloss.agent.choice.decision import Decision
from lowloss.agent.commands import changes, priors, traffic
from lowloss.agent.commands.keys import Stamp
from lowloss.agent.commands.priors import Preview
from lowloss.agent.commands.refit import Refit
from lowloss.agent.commands.requests import Terms
from lowloss.agent.commands.rollback import Rollback
from lowloss.agent.journal.memory import Journal
from lowloss.agent.journal.pruning import prune
from lowloss.agent.journal.replica import Replica
from lowloss.agent.learners import learner_with
from lowloss.agent.ledger.limits import Limit, as_limit
from lowloss.agent.ledger.times import SECOND, Duration, Time, duration_of, time_of
from lowloss.agent.state import AgentState
from lowloss.agent.views import results
from lowloss.agent.views.explain import explain, particulars
from lowloss.agent.views.results import Results
from lowloss.agent.views.summary import Summary, as_json, from_json, summarize, table
from lowloss.base.checks import Option
from lowloss.base.description import from_data, holds_code, to_data
from lowloss.base.errors import LowlossError
from lowloss.base.units import Units
from lowloss.context.findings import ContextFindings, Winner, findings_of
from lowloss.policies import Thompson, Tracking
from lowloss.policies.base import Policy, as_policy
from lowloss.priors.base import Prior, as_prior, prior_in
from lowloss.store.events import Belief, Event
from lowloss.store.record import Store
from lowloss.table import LossTable, as_table

__all__ = [
    "SECOND",
    "Actions",
    "AgentState",
    "Choose",
    "ContextFindings",
    "Decision",
    "Duration",
    "Editor",
    "Event",
    "Groups",
    "Journal",
    "Limit",
    "LossTable",
    "Paths",
    "Policy",
    "Preview",
    "Prior",
    "Refit",
    "Replica",
    "Results",
    "Rollback",
    "Stamp",
    "Summary",
    "Terms",
    "Thompson",
    "Time",
    "Tracking",
    "Units",
    "Winner",
    "as_actions",
    "as_json",
    "as_limit",
    "as_policy",
    "as_prior",
    "as_table",
    "changes",
    "duration_of",
    "explain",
    "findings_of",
    "from_data",
    "from_json",
    "options_of",
    "particulars",
    "prior_in",
    "priors",
    "prune",
    "results",
    "standing",
    "store_of",
    "summarize",
    "table",
    "time_of",
    "to_data",
    "traffic",
    "units_of",
]


def options_of(journal: Journal) -> dict[Option, Any]:
    """The options that a request may name."""
    return journal.known(lambda state: state.totals.tallies)


def units_of(journal: Journal) -> Units:
    return journal.known(lambda state: state.settings.units)


def store_of(journal: Journal, purpose: str) -> Store:
    if journal.store is None:
        raise LowlossError(f"an agent with no store keeps no record to {purpose}.")
    return journal.store


def standing(state: AgentState, time: int | None) -> tuple[Summary, dict[Option, float]]:
    """The summary and the probabilities of one moment; none of the latter past the horizon."""
    finished = state.totals.number == state.settings.horizon
    chances = {} if finished else traffic.probabilities(state, None, time)
    return summarize(state, time), chances


class Editor:
    """Changes an agent for one request, and only once if its `stamp` has a key."""

    def __init__(self, journal: Journal, stamp: Stamp) -> None:
        self.journal, self.stamp = journal, stamp

    def earlier(self) -> Event | None:
        """The event that this request has made already, if any."""
        return None if self.stamp.key is None else self.journal.look(changes.earlier, self.stamp)

    def make(self, command: changes.Command, *arguments: Any) -> Event | None:
        if self.journal.store is not None:
            # Whatever has to be compiled is compiled now, while no other worker waits.
            self.journal.look(changes.rehearse, command, *arguments)
        return self.journal.run(changes.make, self.stamp, command, *arguments)

    def check_storable(self, part: Actions | Policy | Prior) -> None:
        if self.journal.store is not None:
            if holds_code(data := to_data(part)):
                raise LowlossError(
                    f"a stored agent cannot change to {part!r}: other workers lack your code."
                )
            from_data(data)  # A subclass of the user's could not be read back.

    def compile_for(self, prior: Prior) -> None:
        """Get the code that `prior` needs while other threads can still use the agent."""
        learner = self.journal.known(lambda state: state.learner)
        with suppress(LowlossError):  # The change itself gives the better message.
            learner_with(learner, Belief(prior, 0))
