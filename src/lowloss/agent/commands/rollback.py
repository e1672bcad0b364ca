"""Going back to the belief from before the latest change of prior, with all reported since."""

from collections.abc import Iterator
from itertools import chain

from lowloss.agent.evidence.lessons import Correction, Lesson, Moment, lessons
from lowloss.agent.learners import belief_of, learner_with
from lowloss.agent.ledger.numbers import Numbers
from lowloss.agent.state import AgentState
from lowloss.base.description import described
from lowloss.base.errors import LowlossError
from lowloss.context.features import Context, Features
from lowloss.context.model import ContextModel
from lowloss.context.prior import WithContext, model_of, model_to_data
from lowloss.engine.contexts import Contexts
from lowloss.priors.base import Prior
from lowloss.store import events
from lowloss.store.events import Belief, Observation, Refitted
from lowloss.store.record import Store

# A rollback tells the earlier prior of at most so many of the latest events.
_MOST_EVENTS = 1_000_000


def belief_before(state: AgentState, prior: Prior) -> Belief:
    """What the record must keep of the agent, so that a change to `prior` can be rolled back."""
    belief, marks = belief_of(state.learner), state.ledger.marks
    if isinstance(prior, WithContext):  # any other prior leaves context to go on learning
        model = state.contexts.model or ContextModel(state.learner.options)
        belief.prior = WithContext(belief.prior, model_to_data(model))
    belief.held, belief.presumed = [*marks.held.pages.items()], [*marks.presumed.pages.items()]
    return belief


class Rollback:
    def __init__(self, state: AgentState, store: Store) -> None:
        refits = [change for change in store.changes() if isinstance(change, Refitted)]
        if not refits or (previous := refits[-1].previous) is None:
            raise LowlossError("there is no earlier prior to go back to.")
        self._store, self._learner = store, learner_with(state.learner, previous)
        model = model_of(described("prior", previous.prior), self._learner.options)
        self._contexts = Contexts(self._learner, Features(kinds=dict(state.ledger.features.kinds)))
        self._contexts.attach(self._learner, model)
        since = refits[-1].sequence + 1
        first = max(since, store.first_kept()[0], state.record.sequence - _MOST_EVENTS)
        self._moment = Moment(first, Numbers.of(previous.held), Numbers.of(previous.presumed))
        self._pages = self._catch_up(state)

    def read_page(self) -> bool:
        """Learn from more of the record. Returns whether there was any."""
        page = next(self._pages, None)
        for lesson in page or ():
            if isinstance(lesson, Observation):
                self._learn(lesson)
            elif isinstance(lesson, Correction):
                lesson.make(self._learner)
            else:
                self._learner.set_back(lesson.number if lesson.round is None else lesson.round)
        self._tidy(0)  # the window stays whole, since any presumed outcome may yet be corrected
        return page is not None

    def change(self, state: AgentState) -> Refitted:
        self._pages = chain(self._pages, self._catch_up(state))
        while self.read_page():
            pass
        self._tidy(state.requests.open.first())
        belief = belief_of(self._learner)
        if (model := self._contexts.model) is not None:
            belief.prior = WithContext(belief.prior, model_to_data(model))
        return Refitted(prior=belief.prior, round=belief.round, window=belief.window)

    def _catch_up(self, state: AgentState) -> Iterator[list[Lesson]]:
        start, self._moment = self._moment, Moment.of(state.record.sequence, state.ledger.marks)
        return lessons(self._store, start, self._moment, state.ledger)

    def _learn(self, told: Observation) -> None:
        outcomes, counts = dict(told.outcomes), dict(told.counts)
        context = self._context_of(told.number)
        self._contexts.learn(context, told.round, told.number, (), outcomes, counts, told.lacking)

    def _context_of(self, number: int) -> Context | None:
        """A request's features, if what context had learned is being rolled back too."""
        found = () if self._contexts.model is None else self._store.about(number, number + 1)
        return next((event.context for event in found if isinstance(event, events.Begun)), None)

    def _tidy(self, oldest_open: int | None) -> None:
        if self._learner.timeline is not None:
            self._learner.timeline.tidy(oldest_open)
