"""All that an agent knows, and the one function that changes it.

Commands look at the state and make events. `apply` alone acts on an event, whether it is new or
was read from the record. So every worker that has seen the same events is in the same state.
"""

from collections.abc import Collection

from lowloss.agent.choice.pipeline import Pipeline
from lowloss.agent.evidence.evidence import Evidence
from lowloss.agent.evidence.lessons import Correction, bears_out
from lowloss.agent.learners import learner_after, new_learner
from lowloss.agent.ledger.clock import Clock
from lowloss.agent.ledger.founding import Founding, new_name
from lowloss.agent.ledger.ledger import Ledger, Record
from lowloss.agent.ledger.requests import Request, Requests
from lowloss.agent.ledger.settings import Settings
from lowloss.agent.ledger.totals import requests_in
from lowloss.agent.load.headroom import Headroom
from lowloss.agent.load.load import Load
from lowloss.base.checks import Option
from lowloss.base.description import described
from lowloss.base.errors import LowlossError
from lowloss.context.features import Context, Features
from lowloss.context.prior import model_of
from lowloss.engine.contexts import Contexts
from lowloss.engine.learner import Learner
from lowloss.store import events
from lowloss.store.events import OPEN, REPORTED, Change, Event

_SHORT_WAIT = 32  # decisions


class AgentState:
    def __init__(
        self, founding: Founding, record: Record, saved: tuple[Ledger, Learner] | None = None
    ) -> None:
        """The agent as it was founded, or as it was `saved`."""
        self.founding, self.record, self.stream = founding, record, founding.key
        # Each copy of the state gives out ids of its own. A number can be given out again, after
        # a fork or a restore from a backup, but then its id differs.
        self.prefix = f"{new_name()}-"
        ledger, learner = saved or (_first_ledger(founding), new_learner(founding))
        self.ledger, self.clock, self.controls = ledger, ledger.clock, ledger.controls
        self.trial = ledger.trial
        self.quotas = ledger.quotas
        self.totals, self.in_turn = ledger.totals, founding.policy._in_turn
        recall = None if record.store is None else lambda n: record.events_of(n, n + 1)
        self.requests = Requests(ledger.open, recall)
        self.evidence = Evidence(ledger, self.requests)
        self.load = Load(ledger, self.evidence, founding.usual)
        self.contexts = Contexts(learner, ledger.features)
        if saved is None:
            self.contexts.attach(learner, model_of(founding.prior, learner.options))
        self._install(learner, ledger.settings)

    def apply(self, event: Event, new: bool = True) -> None:
        """Act on an event, and add it to the record if it is `new`.

        A new event may still be refused, and then changes nothing.
        """
        if type(event) is events.Decided:
            self._decided(event, new)
        elif type(event) is events.Observed:
            self._observed(event, new)
        elif isinstance(event, events.Recorded):
            self._recorded(event, new)
        elif isinstance(event, events.Cancelled | events.Expired):
            self._closed(event)
        elif isinstance(event, Change):
            self._changed(event)
        if new:
            self.record.add(event)
        if self.ledger.marks.held.count and not self.requests.open.count:
            self._learn_due()
        if type(event) is not events.Decided and self.learner.timeline is not None:
            open = self.requests.open
            self.learner.timeline.tidy(open.first() if open.count else None)

    def round_at(self, time: int) -> int:
        """The round of the next decision, if it is made at `time`."""
        return self.clock.round_at(max(time, self.clock.time), self.totals.number)

    def check_unfinished(self, round: int) -> None:
        if round == self.settings.horizon:
            raise LowlossError(f"all {round:,} rounds of the horizon have been played.")

    def retired_after(self, change: Change) -> tuple[Option, ...]:
        retired = self.ledger.retired
        match change:
            case events.ActionsSet():
                return change.retired
            case events.Added():
                return _without(retired, change.options)
            case events.Retired():
                return _without((*retired, *change.options), change.dropped)
        return retired

    def _changed(self, change: Change) -> None:
        learner = learner_after(self.learner, change, self.ledger)
        settings, controls = self.settings, self.controls
        self.ledger.retired = self.retired_after(change)
        match change:
            case events.Imposed():
                controls.impose(change)
                self.load.warm(change.options if isinstance(change, events.Drained) else ())
                if isinstance(change, events.Pinned):
                    self.quotas.end_pauses(change.time, change.options)
            case events.Released():
                controls.release(change.options)
            case events.Retired():
                controls.unpin(change.options)
                self.load.warm(change.options)
                for option in change.dropped:
                    self.totals.tallies[option].recent.clear()
            case events.ActionsSet():
                ends_pin = change.actions is not None and not change.keeps_pin
                controls.unpin(self.learner.options if ends_pin else change.retired)
            case events.Configured():
                settings = settings.changed(change)
                if settings.expired_outcome != self.settings.expired_outcome:
                    self.ledger.marks.same_outcome_from = self.ledger.marks.unpresumed
            case events.Refitted():
                taught = model_of(described("prior", change.prior), learner.options)
                self.contexts.attach(learner, taught)
            case events.ClockSet():
                self._set_back(change.to)
        self._install(learner, settings)

    def _install(self, learner: Learner, settings: Settings) -> None:
        self.learner = learner
        self.settings = self.ledger.settings = settings
        self.totals.include(learner.options)
        self.quotas.follow(settings.limits)
        self.trial.follow(
            learner.options if settings.probabilities else (), self.totals, settings.units
        )
        self.contexts.attach(learner)
        self.evidence.attach(learner)
        self.load.attach(learner.setting.actions)
        self.pipeline = Pipeline(self.ledger, self.contexts, self.evidence, self.load)

    def _decided(self, event: events.Decided, new: bool) -> None:
        learner, chosen = self.learner, event.chosen
        if learner.stateful and (not new or event.mixed is not None):
            # Choosing may change a policy's own state, so every worker's copy chooses once. Where
            # shares decided, it has only been asked for its chances so far.
            self.pipeline.repeat(event, self.stream)
        # A try of an option that had waited long changes the law, before any report comes.
        if learner.timeline is not None and learner.note(event.number, chosen) > _SHORT_WAIT:
            self.pipeline.spend_pool()
        self.clock.tick(event)
        if event.number >= self.trial.next_block:
            self.trial.turn(self.totals, self.requests.open.first(), self.settings.units)
        self.requests.begin(request := Request.made_by(event))
        self.totals.begin(chosen)
        self.evidence.sent(request)
        if self.evidence.timed or self.load.weighing is not None:
            self.load.sent(event, request)
        may_be_due = self.ledger.marks.held.count or self.settings.expired_outcome is not None
        if may_be_due and not event.jump:
            self._learn_due()
        if event.repeat:
            self.totals.repeats += 1
            self.trial.cancel(request)
        if self.quotas.lead is not None:
            self.quotas.tick(self.clock.time)
        if self.settings.limits or self.quotas.pauses:
            self.totals.overflowed += event.overflow
            self.quotas.charge(request, self.settings.limits)

    def _observed(self, event: events.Observed, new: bool) -> None:
        number, outcomes = event.number, dict(event.outcomes)
        request = self.requests.find(number) or Request("", number, 0, 0, False, (), {}, REPORTED)
        # What an option does when overloaded says nothing of how it does otherwise.
        told = outcomes
        if request.load and request.status == OPEN:
            told = self.load.heard(request, outcomes, event.time)
        if not self.evidence.reported(request, outcomes, event.time, may_hold=bool(told)):
            if self.ledger.marks.presumed.count and number in self.ledger.marks.presumed:
                self._correct(request, event)
            elif told and not self._learn(request, event.round, told, event.time) and new:
                raise _impossible(event.round, outcomes)
        if event.dated:
            self.clock.hear(event.time)
        if event.parts:
            request.parts += event.parts
            self.quotas.correct(request, event.parts, self.clock.time)
            self.quotas.obey(event.parts, event.time)
        self.trial.hear(request, outcomes, self.totals.number, self.settings.units)
        if self.totals.report(request, outcomes):
            self._close(request, REPORTED)
        if event.parts or self.load.weighing:
            self.load.counted(event.parts, request)

    def _recorded(self, event: events.Recorded, new: bool) -> None:
        outcomes, counts, totals = dict(event.outcomes), dict(event.counts), self.totals
        self.pipeline.pool = None
        possible = self.contexts.learn(
            event.context, event.round, event.number, (), outcomes, counts
        )
        if not possible and new:
            raise _impossible(event.round, outcomes)
        self.clock.tick(event)
        totals.record(requests_in(event, self.learner.setting.actions._largest))
        for option, outcome in outcomes.items():
            totals.count(option, outcome, counts.get(option, 1))
            totals.note(option, outcome, event.time, counts.get(option, 1))
        self.load.counted(event.parts)
        self.quotas.obey(event.parts, event.time)

    def _closed(self, event: events.Cancelled | events.Expired) -> None:
        request = self.requests.find(event.number)
        assert request is not None
        expired = isinstance(event, events.Expired)
        assumed = dict(event.outcomes) if isinstance(event, events.Expired) else {}
        marks = self.ledger.marks
        if not expired:
            self.evidence.cancelled(request)
        self.load.abandoned(request, event.waited if isinstance(event, events.Cancelled) else None)
        if request.number in marks.held:
            self.evidence.release(request)
            self._learn(request, request.round, request.outcomes, event.time)
        if request.number in marks.presumed:
            if not bears_out(event, marks):
                self._correct(request, event)
        elif assumed:
            self._learn(request, request.round, assumed, event.time)
        if assumed:
            self.trial.hear(request, assumed, self.totals.number, self.settings.units)
            self.totals.report(request, assumed)
        elif type(event) is events.Cancelled and event.waited is None and request.law is not None:
            # A try that was given up stays missing, since the slow ones may be those that fail.
            self.trial.cancel(request)
        self.totals.abandon(request, event.kind)
        self.load.counted((), request)
        for option in request.silent():
            tally = self.totals.tallies[option]
            tried = expired or tally.observations > 0 or tally.open > 0
            self.learner.unnote(option, untried=not tried)
        self._close(request, event.kind)

    def _close(self, request: Request, status: str) -> None:
        marks = self.ledger.marks
        self.requests.close(request, status)
        if marks.presumed.count and request.number in marks.presumed:
            marks.presumed.remove(request.number)
        if not (marks.held.count and request.number in marks.held):
            self.requests.let_go(request)

    def _learn_due(self) -> None:
        for request, outcomes in self.evidence.due(self.clock.time):
            self._learn(request, request.round, outcomes, self.clock.time)
            if request.status != OPEN:
                self.requests.let_go(request)

    def _correct(self, request: Request, event: Event) -> None:
        self.pipeline.pool, correction = None, Correction.of(event, request.silent())
        correction.make(self.learner)
        for option, outcome in correction.outcomes.items():
            if outcome is not None:
                self.totals.note(option, outcome, event.time, 1)

    def _set_back(self, time: int) -> None:
        """Treat whatever was dated after `time` as having happened then."""
        self.controls.set_back(self.clock.time, time)
        self.quotas.set_back(self.clock, time)
        self.clock.set_back(time, fixed_origin=self.founding.origin is not None)
        round = self.round_at(time)
        self.requests.set_back(self.totals.number, time, round)
        self.evidence.forget()
        self.load.headroom = Headroom()
        self.learner.set_back(round)

    def _context_of(self, number: int) -> Context | None:
        """The features of a closed decision, if the record still has them."""
        seen = self.ledger.features.kinds or self.ledger.features.trials
        found = self.record.events_of(number, number + 1) if seen else ()
        return next((event.context for event in found if isinstance(event, events.Decided)), None)

    def _learn(self, request: Request, round: int, told: dict[Option, float], time: int) -> bool:
        """Returns whether the outcomes are possible under the prior. If not, nothing changes."""
        outcomes, context, number = told, request.context, request.number
        if context is None and request.status != OPEN:
            context = self._context_of(number)
        if self.in_turn and request.status == OPEN:
            outcomes = request.outcomes | told  # Such a policy learns once, from the whole action.
        if self.in_turn and request.status == OPEN and not outcomes.keys() >= set(request.chosen):
            possible = True
        elif context is None and self.learner.request is None:
            possible = self.learner.learn(
                round, number, request.chosen, outcomes, None, request.lacking
            )
        else:
            possible = self.contexts.learn(
                context, round, number, request.chosen, outcomes, None, request.lacking
            )
        if possible:
            self.pipeline.pool = None
            for option, outcome in told.items():
                self.totals.note(option, outcome, time, 1)
        return possible


def _first_ledger(founding: Founding) -> Ledger:
    settings = founding.settings
    clock = Clock(settings.round_length, founding.origin)
    return Ledger(settings, clock, features=Features(settings.features))


def _without(options: tuple[Option, ...], gone: Collection[Option]) -> tuple[Option, ...]:
    gone = set(gone)
    return tuple(option for option in options if option not in gone)


def _impossible(round: int, outcomes: dict[Option, float]) -> LowlossError:
    return LowlossError(f"round {round}: the losses {outcomes} are impossible under the prior.")
