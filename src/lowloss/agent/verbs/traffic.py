"""The verbs of traffic: decisions, and reports on them."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, replace
from typing import Annotated, Any, NotRequired, TypedDict

from lowloss.agent.verbs import parts, words
from lowloss.agent.verbs.answers import ByOption
from lowloss.agent.verbs.arguments import (
    LOSSES,
    At,
    Available,
    Context,
    DecisionId,
    Key,
    Whole,
    length_form,
    losses_as_json,
)
from lowloss.agent.verbs.base import Json, Method, Verb
from lowloss.agent.verbs.forms import Form
from lowloss.agent.verbs.lazy import core
from lowloss.base import checks
from lowloss.base.checks import Option
from lowloss.base.outcomes import Outcome


class Decision(TypedDict):
    id: str
    round: int
    options: list[Option]
    probabilities: ByOption | None
    pool: int | None
    overflow: bool
    fallbacks: list[Option]


class Acknowledged(TypedDict):
    id: NotRequired[str]
    outcomes: NotRequired[dict[str, Any]]


_PRICES = replace(parts.COSTS, help="Its price on each option.", json=dict[str, float] | None)
_STICKY = Form("A user or conversation that should keep its option.", words=str, metavar="ID")
_STICKY_FOR = length_form("sticky_for", "For how long after its latest request; a day if unset.")


class Choose(Verb["core.Decision"]):
    """Make a decision.

    It chooses among the `available` options, by default all, at the time `at`, by default now.
    Without `round_length`, each call is one round. A call that repeats an earlier one's `key`
    gets the same decision, so it is safe to retry. `context` holds the request's features:
    text, numbers, truth values, None or sequences of numbers, by name.

    `units` is the request's size, such as its tokens, and `costs` its price on each option. A
    `sticky` user or conversation keeps its action until that is drained, retired or down, or the
    user has been away for `sticky_for`, by default a day. Only a hash of it is kept.
    """

    effect, Answer, batched = "decides", Decision, True

    available: Available = None
    _: KW_ONLY
    at: At = None
    key: Key = None
    context: Context = None
    units: Annotated[float, Form("Its size, such as tokens; 1 if unset.", metavar="N")] = 1
    costs: Annotated[Mapping[checks.Key, float] | None, _PRICES] = None
    sticky: Annotated[str | int | None, _STICKY] = None
    sticky_for: Annotated["core.Duration | None", _STICKY_FOR] = None

    def run(self, journal: "core.Journal") -> "core.Decision":
        terms = None
        if self.units != 1 or not (self.costs is None and self.sticky is self.sticky_for is None):
            terms = core.Terms(self.units, self.costs, self.sticky, self.sticky_for)
        offer, time = self.available, None if self.at is None else core.time_of(self.at)
        if (state := journal.own_state) is not None:
            journal.lock.acquire()
            try:
                return core.traffic.choose(state, offer, time, self.key, self.context, terms)
            finally:
                journal.lock.release()
        if isinstance(offer, Iterator):
            offer = list(offer)  # A command may have to be run twice.
        return journal.run(core.traffic.choose, offer, time, self.key, self.context, terms)

    def answer(self, result: "core.Decision", journal: "core.Journal") -> Json:
        return {
            "id": result.id,
            "round": result.round,
            "options": result.options,
            "probabilities": result.probabilities,
            "pool": result.pool,
            "overflow": result.overflow,
            "fallbacks": result.fallbacks,
        }


class Observe(Verb[None]):
    """Report outcomes of a decision. The same report twice counts once.

    `losses` maps options to numbers or `Outcome`s. `at` is when the report came. By default that is
    now or, if the decision was given its time, the latest time seen.
    """

    effect, Answer, batched = "reports", Acknowledged, True

    decision_id: DecisionId
    losses: Annotated[Mapping[checks.Key, float | Outcome], LOSSES]
    _: KW_ONLY
    at: At = None

    def run(self, journal: "core.Journal") -> None:
        time = None if self.at is None else core.time_of(self.at)
        if (state := journal.own_state) is not None:
            journal.lock.acquire()
            try:
                return core.traffic.observe(state, self.decision_id, self.losses, time)
            finally:
                journal.lock.release()
        return journal.run(core.traffic.observe, self.decision_id, self.losses, time)

    def answer(self, result: None, journal: "core.Journal") -> Json:
        return {"id": self.decision_id, "outcomes": losses_as_json(self.losses)}


_COUNTS = replace(
    LOSSES,
    help='Outcomes by option: numbers, parts, or pairs. [3, 1000] is "3 of 1,000 failed".',
    json=dict[str, float | bool | Outcome | tuple[float, Whole]],
    parse=words.counts_in,
    advice="Such as ohio=0 london=3/1000 tokyo:seconds=0.8.",
)


class Record(Verb[None]):
    """Report outcomes, or counts of them, that were decided elsewhere.

    They make one round or, with a clock, were seen at the time `at`. A pair (total, count) stands
    for many outcomes: (3, 1000) is "3 of 1,000 failed". A call that repeats an earlier one's `key`
    counts once.
    """

    effect, Answer, batched = "reports", Acknowledged, True

    losses: Annotated[Mapping[checks.Key, float | Outcome | tuple[float, int]], _COUNTS]
    _: KW_ONLY
    at: At = None
    key: Key = None
    context: Context = None

    def run(self, journal: "core.Journal") -> None:
        time = None if self.at is None else core.time_of(self.at)
        journal.run(core.traffic.record, self.losses, time, self.key, self.context)

    def answer(self, result: None, journal: "core.Journal") -> Json:
        return {"outcomes": losses_as_json(self.losses)}


class Cancel(Verb[None]):
    """Close a decision that will have no outcome.

    If its request was sent and then given up, `waited` is the seconds for which no answer came.
    That tells of the option's latency, and is no failure.
    """

    effect, Answer = "reports", Acknowledged

    decision_id: DecisionId
    _: KW_ONLY
    waited: Annotated[float | None, Form("The seconds waited in vain.", metavar="SECONDS")] = None

    def run(self, journal: "core.Journal") -> None:
        journal.run(core.traffic.cancel, self.decision_id, self.waited)

    def answer(self, result: None, journal: "core.Journal") -> Json:
        return {"id": self.decision_id}


class TrafficMethods:
    choose = Method(Choose)
    observe = Method(Observe)
    record = Method(Record)
    cancel = Method(Cancel)
