"""What the default agent's belief is told of its requests, and when.

Reports are usually learned as they come. But the belief takes the latest reports for a fair sample,
and they are not one if some outcome comes sooner than the others: a refusal before a real answer,
or a conversion before the expiry that stands for none. Then the early outcomes are *held* until
their requests are as old as the others' would be. If many requests are never reported, those
still open when nearly all reports have come are *presumed* to have the expired outcome, which a
later report corrects. Until the belief is told of a request, it is censored evidence: see
trouble.py.

Ages are times if the agent has a clock or an objective, or is given times, and otherwise counts of
decisions.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lowloss.agent.evidence import cohorts, delays, trouble
from lowloss.agent.evidence.trouble import Trouble
from lowloss.agent.ledger.ledger import Ledger
from lowloss.agent.ledger.requests import Outdated, Request, Requests
from lowloss.agent.ledger.times import SECOND
from lowloss.base.checks import Option
from lowloss.compiled.jit import bind_to
from lowloss.context.prior import arrays_from_data, arrays_to_data
from lowloss.engine.learner import Learner
from lowloss.models.forecast import OPEN_AWAITED
from lowloss.priors.base import OUTLOOK
from lowloss.store.events import OPEN

# Outcomes are presumed while more than this share of requests is never reported.
_OFTEN_SILENT = 0.2
# One call teaches at most so many requests that have waited.
_AT_ONCE = 256
_MILLISECOND = SECOND / 1000


class Evidence:
    def __init__(self, ledger: Ledger, requests: Requests) -> None:
        self._ledger, self._requests, self._marks = ledger, requests, ledger.marks
        self._index: dict[Option, int] = {}
        self._table: cohorts.Cohorts | None = None  # None for a policy that takes no such evidence
        self.timed = False  # whether it follows the requests, and their ages are times

    def attach(self, learner: Learner) -> None:
        """Go on with `learner`, under the ledger's present settings."""
        prior, settings = learner.setting.prior, self._ledger.settings
        self._options, self._outcome = learner.options, settings.expired_outcome
        self._pending, self._presented = learner.forecaster.pending, True  # rows `OPEN_DOWN` on
        self._worst = settings.units.from_loss(1.0)
        self._clocked = any((settings.round_length, settings.expire_after, settings.objective))
        if prior is None or not prior._changes or learner.policy._target != OUTLOOK:
            self._table, self._index = None, {}
        elif self._table is None or self._index != learner.index:
            old, index = self._table, self._index
            self._start(learner.index)
            if old is not None:
                places = np.array([self._index.get(option, -1) for option in index])
                cohorts.carry_over(old, self._filter.cohorts, places)
        self.timed = self._table is not None and self._marks.timed

    @property
    def active(self) -> bool:
        """Whether the policy takes this evidence, as the default one does."""
        return self._table is not None

    @property
    def longest_wait(self) -> float:
        """The time within which nearly all reports come, or infinity if that is not known."""
        return (self.timed and self._summary[delays.WAIT] * _MILLISECOND) or np.inf

    def sent(self, request: Request) -> None:
        if self._table is None:
            return
        if (timed := self._clocked or self._ledger.clock.dated is not None) != self._marks.timed:
            self.timed = self._marks.timed = timed
            self.forget()
        for option in request.chosen:
            self._sent(self._index[option], request.number, self._sent_at(request))

    def reported(
        self, request: Request, outcomes: dict[Option, float], time: int, may_hold: bool
    ) -> bool:
        """Take in a report that `request` does not have yet. Returns whether it is held."""
        marks, number = self._marks, request.number
        held = marks.held.count > 0 and number in marks.held
        if self._table is None:
            return held
        then, now = self._sent_at(request), self._now(time)
        if (
            may_hold
            and request.status == OPEN
            and not request.outcomes
            and (self._outcome is not None or self._summary[delays.SOONER] >= 0)
            and now - then < self._wait()
        ):
            held = self._comes_early(outcomes) and number not in marks.presumed
            if held:
                marks.held.add(number)
        for option in request.chosen:
            if option in outcomes and option in self._index:
                failed = outcomes[option] == self._worst
                self._reported(self._index[option], number, then, now, failed, held)
        return held

    def cancelled(self, request: Request) -> None:
        for option in request.silent():
            if option in self._index:
                self._withdrawn(self._index[option], request.number, cohorts.OPEN)

    def release(self, request: Request) -> None:
        """Stop holding a request's outcomes."""
        self._marks.held.remove(request.number)
        for option in request.chosen:
            if option in self._index and request.outcomes.get(option) == self._worst:
                self._withdrawn(self._index[option], request.number, cohorts.HELD)

    def due(self, time: int) -> list[tuple[Request, dict[Option, float]]]:
        """The requests that are now old enough, oldest first, each with what is to be learned."""
        marks, requests = self._marks, self._requests
        outcome = self._outcome if self._presumes() else None
        if outcome is None and not marks.held.count:
            return []
        due: dict[int, tuple[Request, dict[Option, float]]] = {}
        patient = self._table is not None and requests.open.count > 0
        latest = self._now(time) - self._wait() if patient else np.inf
        while (number := marks.held.first()) is not None and len(due) < _AT_ONCE:
            if (request := requests.find(number)) is None:
                raise Outdated(f"decision {number:,} was pruned since the last snapshot")
            if self._sent_at(request) >= latest:
                break
            self.release(request)
            due[number] = request, request.outcomes
        while outcome is not None and len(due) < 2 * _AT_ONCE:
            request = requests.if_open(requests.open.first(marks.unpresumed))
            if request is None or self._sent_at(request) >= latest or request.number in marks.held:
                break
            marks.presumed.add(number := request.number)
            marks.unpresumed, told = number + 1, due[number][1] if number in due else {}
            due[number] = request, told | dict.fromkeys(request.silent(), outcome)
        return [due[number] for number in sorted(due)]

    def present(self, time: int) -> dict[Option, Trouble]:
        """Tell the learner's next forecasts which options may be in trouble at `time`."""
        pending, troubles = self._pending, {}
        if self._presented:
            pending[:], self._presented = 0, False
        if self._table is None or not self._counts[cohorts.SIZE]:
            return {}
        units, outcome = self._ledger.settings.units, self._outcome
        troubled = self._filter.troubled[: self._weigh(self._now(time))]
        pending[OPEN_AWAITED], self._presented = self._filter.awaited, True
        for i in troubled:
            found = trouble.trouble_of(self._filter.found[i], self._ledger.totals.number)
            troubles[self._options[i]] = found
            loss = units.to_loss(outcome) if found.hangs and outcome is not None else 1.0
            # Trouble is expected to go on for about as long as it has lasted.
            recovery = 1 / (found.span + found.idle)
            down = found.chance * found.span * recovery
            pending[:OPEN_AWAITED, i] = down, found.share, loss, recovery, found.idle
        return troubles

    def overlook(self, options: Iterable[Option]) -> None:
        """Until the next `present`, await one request fewer of each of these."""
        for i in [self._index[option] for option in options if option in self._index]:
            self._pending[OPEN_AWAITED, i] = max(self._pending[OPEN_AWAITED, i] - 1, 0)

    def age(self, found: Trouble, time: int) -> int | None:
        """How long ago a trouble began, if ages are times."""
        return round(time - found.began * _MILLISECOND) if self._marks.timed else None

    def forget(self) -> None:
        """Start again, since ages so far were wrong or in another unit."""
        if self._table is not None:
            self._start(self._index)

    def save(self) -> dict[str, Any] | None:
        if (table := self._table) is None:
            return None
        rows = table.rows[: table.counts[cohorts.SIZE]]
        return arrays_to_data({"rows": rows, "counts": table.counts, **table.delays._asdict()})

    def load(self, saved: dict[str, Any] | None) -> None:
        if saved is not None and (table := self._table) is not None:
            arrays = arrays_from_data(saved)
            rows, table.counts[:] = arrays.pop("rows"), arrays.pop("counts")
            table.rows[: len(rows)] = rows
            for name, array in arrays.items():
                getattr(table.delays, name)[:] = array

    def _start(self, index: dict[Option, int]) -> None:
        self._index, self._table = index, cohorts.new_cohorts(len(index))
        table, self._filter = self._table, trouble.new_filter(self._table)
        # Single cells are read faster through these than through NumPy.
        self._summary: Any = table.delays.summary.data
        self._counts = table.counts.data
        self._sent = bind_to(cohorts.sent, table, 0, 0, 0.0)
        self._reported = bind_to(cohorts.reported, table, 0, 0, 0.0, 0.0, False, False)
        self._withdrawn = bind_to(cohorts.withdrawn, table, 0, 0, 0)
        self._weigh = bind_to(trouble.weigh, self._filter, 0.0)

    def _comes_early(self, outcomes: dict[Option, float]) -> bool:
        if self._presumes():
            return True
        if (sooner := self._summary[delays.SOONER]) < 0:
            return False
        # An option with nothing else in flight has no slower outcomes to wait for.
        early = (o for o, x in outcomes.items() if (x == self._worst) == (sooner == delays.FAILURE))
        return any(self._ledger.totals.tallies[option].open > 1 for option in early)

    def _presumes(self) -> bool:
        followed = self._table is not None and self._outcome is not None
        return followed and self._summary[delays.SILENT] > _OFTEN_SILENT

    def _wait(self) -> float:
        """The age up to which an outcome that comes early is held."""
        wait: float = self._summary[delays.WAIT if self._presumes() else delays.TYPICAL]
        return min(wait, (self._ledger.settings.expire_after or np.inf) / _MILLISECOND)

    def _sent_at(self, request: Request) -> float:
        return request.time / _MILLISECOND if self._marks.timed else request.number + 1.0

    def _now(self, time: int) -> float:
        return time / _MILLISECOND if self._marks.timed else float(self._ledger.totals.number)
