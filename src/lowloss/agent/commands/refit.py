"""Fitting a new prior to the outcomes in a store's own record."""

from itertools import chain

import numpy as np

from lowloss.agent.evidence.lessons import Correction, Moment, lessons
from lowloss.agent.learners import belief_of, check_changeable
from lowloss.agent.ledger.numbers import Numbers
from lowloss.agent.state import AgentState
from lowloss.base.errors import LowlossError
from lowloss.engine.setup import history_of
from lowloss.priors.base import Prior, known_losses
from lowloss.store.events import Observation, Refitted
from lowloss.store.record import Store
from lowloss.table import LossTable

# A refit reads at most so many of the latest events, into a table of at most so many cells.
MAX_EVENTS, _MAX_CELLS = 1_000_000, 5_000_000


class Refit:
    """The rounds before the present one become history. Later reports are told to the new prior.

    A cell of that history is the mean of all its outcomes, with their count. The new prior starts
    from the one in use, so it keeps what earlier history taught.
    """

    def __init__(self, state: AgentState, store: Store) -> None:
        learner = state.learner
        self._earlier, self._earlier_start = check_changeable(learner, "be refitted"), learner.start
        self._index, self._units = learner.index, learner.units
        self._start = state.round_at(state.clock.time)
        rounds = min(self._start, max(_MAX_CELLS // len(learner.options), 1))
        self._sums, self._counts = np.zeros((2, rounds, len(learner.options)))
        self._binary = True
        self._moment = Moment.of(state.record.sequence, state.ledger.marks)
        first = max(self._moment.sequence - MAX_EVENTS, store.first_kept()[0])
        # Where the record no longer holds all that was learned, the fit goes on from the belief.
        self._goes_on = learner.forecaster.active and (first > 1 or rounds < self._start)
        if self._goes_on:
            self._earlier, self._earlier_start = belief_of(learner, whole=True).prior, self._start
        self._pages = lessons(
            store, Moment(first, Numbers(), Numbers()), self._moment, state.ledger
        )
        self._later: list[Observation] = []

    def read_page(self) -> bool:
        """Put more of the record into the table. Returns whether there was any."""
        page = next(self._pages, None)
        for lesson in page or ():
            if isinstance(lesson, Observation):
                self._add(lesson)
        return page is not None

    def fit(self, extra: LossTable | None = None) -> Prior:
        """The new prior. `extra` holds rounds that precede the record."""
        from lowloss.models.fitting import fit

        options, known = tuple(self._index), self._counts.sum(axis=1) > 0
        extra = history_of(extra, options, self._units)
        if not known.any() and extra is None:
            raise LowlossError("the record holds no outcome of a finished round to fit a prior to.")
        first = int(known.argmax()) if known.any() else len(known)
        unseen = max(self._earlier_start - self._start + len(known), first)
        history = self._table(extra, first)
        assert history is not None
        # With nothing new, one blank round stands in: a table cannot be empty.
        news = self._table(extra, unseen) or LossTable(np.full((1, len(options)), np.nan), options)
        return fit(history, self._earlier, news)

    def change(self, state: AgentState, store: Store, prior: Prior) -> Refitted:
        """The change to `prior`, with all that was reported while it was being fitted."""
        start, self._moment = self._moment, Moment.of(state.record.sequence, state.ledger.marks)
        for lesson in chain.from_iterable(lessons(store, start, self._moment, state.ledger)):
            if isinstance(lesson, Observation):
                self._later.append(lesson)
            elif isinstance(lesson, Correction) and lesson.reported:
                outcomes = tuple((o, x) for o, x in lesson.outcomes.items() if x is not None)
                self._later.append(Observation(lesson.round, lesson.number, outcomes))
        reports = sorted(self._later, key=lambda report: (report.round, report.number))
        return Refitted(prior=prior, round=self._start, reports=reports)

    def _add(self, report: Observation) -> None:
        round, outcomes, counts = report.round, report.outcomes, report.counts
        if round >= self._start:
            self._later += [report] * (not self._goes_on)
        elif (row := round - self._start + len(self._sums)) >= 0:
            sizes = dict(counts)
            for option, outcome in outcomes:
                if (i := self._index.get(option)) is not None:
                    count = sizes.get(option, 1)
                    total = count * self._units.to_loss(outcome)
                    self._sums[row, i] += total
                    self._counts[row, i] += count
                    self._binary &= abs(total - np.rint(total)) < 1e-9 * count

    def _table(self, extra: LossTable | None, first: int) -> LossTable | None:
        """`extra`, and then the record from row `first` on. None if that is no round at all."""
        counts, binary = self._counts[first:], self._binary
        losses = (self._sums[first:] / np.where(counts > 0, counts, np.nan)).clip(0, 1)
        if extra is not None:
            before = np.ones(extra.values.shape) if extra.counts is None else extra.counts
            losses, counts = np.vstack([known_losses(extra), losses]), np.vstack([before, counts])
            binary &= extra.binary
        if not len(losses):
            return None
        return LossTable(losses, tuple(self._index), counts=counts, binary=bool(binary))
