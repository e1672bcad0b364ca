"""The verbs that only read an agent."""

from dataclasses import KW_ONLY, asdict
from typing import Annotated, Any, TypeAlias, TypedDict

from lowloss.agent.verbs import answers
from lowloss.agent.verbs.answers import ByOption
from lowloss.agent.verbs.arguments import At, Available, Context, Control, DecisionId
from lowloss.agent.verbs.base import Json, Method, Question, Remote
from lowloss.agent.verbs.forms import Form
from lowloss.agent.verbs.lazy import core
from lowloss.base.checks import Option, whole

Standing: TypeAlias = tuple["core.Summary", dict[Option, float]]


class Status(Question[Standing]):
    """Show each option's estimate, probability and recent traffic, and which seem down."""

    Answer, get = answers.Status, ""

    _: KW_ONLY
    at: At = None

    def run(self, journal: "core.Journal") -> Standing:
        return journal.look(core.standing, None if self.at is None else core.time_of(self.at))

    def answer(self, result: Standing, journal: "core.Journal") -> Json:
        return core.as_json(*result)

    def result(self, answer: Json, remote: Remote) -> Standing:
        rows = [row for row in answer["options"] if row["probability"] is not None]
        return core.from_json(answer, remote.rewards), {r["option"]: r["probability"] for r in rows}

    def text(self, result: Standing, journal: "core.Journal") -> str:
        return core.table(*result)


class Summary(Question["core.Summary"]):
    """Each option's outcomes, estimate and state, and the counts of decisions."""

    Answer = answers.Status

    _: KW_ONLY
    at: At = None
    context: Context = None

    def run(self, journal: "core.Journal") -> "core.Summary":
        time = None if self.at is None else core.time_of(self.at)
        return journal.look(core.summarize, time, self.context)

    def answer(self, result: "core.Summary", journal: "core.Journal") -> Json:
        return core.as_json(result, {})

    def result(self, answer: Json, remote: Remote) -> "core.Summary":
        return core.from_json(answer, remote.rewards)


class Chances(TypedDict):
    probabilities: answers.ByOption


class Probabilities(Question[dict[Option, float]]):
    """Each option's chance to be chosen next, given these arguments. Asking changes nothing."""

    Answer = Chances

    available: Available = None
    _: KW_ONLY
    at: At = None
    context: Context = None

    def run(self, journal: "core.Journal") -> dict[Option, float]:
        time = None if self.at is None else core.time_of(self.at)
        return journal.look(core.traffic.probabilities, self.available, time, self.context)

    def answer(self, result: dict[Option, float], journal: "core.Journal") -> Json:
        return {"probabilities": result}

    def result(self, answer: Json, remote: Remote) -> dict[Option, float]:
        return remote.named(answer["probabilities"])


class OptionResult(TypedDict):
    option: Option
    count: int
    mean: float | None
    low: float
    high: float
    gain: float | None
    gain_low: float | None
    gain_high: float | None


class Verdict(TypedDict):
    best: Option | None
    leader: Option | None
    confidence: float
    control: Option | None
    waiting: int
    missing: int
    min_share: float | None
    needed: int | None
    verdict: str
    options: list[OptionResult]
    text: str


class Results(Question["core.Results"]):
    """Each option's mean, which is best and how sure that is, and the gain over a control.

    It stays valid however often you look, and uses only decisions that have had time to report.
    """

    Answer = Verdict

    control: Control = None

    def run(self, journal: "core.Journal") -> "core.Results":
        return journal.look(core.results.results, self.control)

    def answer(self, result: "core.Results", journal: "core.Journal") -> Json:
        return core.results.as_json(result)

    def result(self, answer: Json, remote: Remote) -> "core.Results":
        return core.results.from_json(answer)

    def text(self, result: "core.Results", journal: "core.Journal") -> str:
        return str(result)


class Probes(TypedDict):
    options: list[Option]


class Probe(Question[tuple[Option, ...]]):
    """Name the `count` options that are most worth a health check, the best first.

    A mirrored request will do as well. Report what it shows with `record`.
    """

    Answer = Probes

    count: Annotated[int, Form("How many options to name.")] = 1
    available: Available = None
    _: KW_ONLY
    at: At = None

    def __post_init__(self) -> None:
        self.count = whole("count", self.count, 1)

    def run(self, journal: "core.Journal") -> tuple[Option, ...]:
        time = None if self.at is None else core.time_of(self.at)
        return journal.look(core.traffic.probe, self.count, self.available, time)

    def answer(self, result: tuple[Option, ...], journal: "core.Journal") -> Json:
        return {"options": result}

    def result(self, answer: Json, remote: Remote) -> tuple[Option, ...]:
        return tuple(answer["options"])


class Explanation(TypedDict):
    id: str
    explanation: str
    time: float
    options: list[Option]
    probabilities: ByOption | None
    context: dict[str, Any] | None
    status: str
    outcomes: ByOption


class Explain(Question[str]):
    """Say why a decision was made as it was, and how it ended, in a few plain sentences."""

    Answer, get = Explanation, "/decisions/{id}"

    decision_id: DecisionId

    def run(self, journal: "core.Journal") -> str:
        return journal.look(core.explain, self.decision_id)

    def answer(self, result: str, journal: "core.Journal") -> Json:
        values = journal.look(core.particulars, self.decision_id)
        return {"id": self.decision_id, "explanation": result, **values}

    def result(self, answer: Json, remote: Remote) -> str:
        return str(answer["explanation"])

    def text(self, result: str, journal: "core.Journal") -> str:
        return result


class Findings(TypedDict):
    findings: dict[str, Any] | None
    text: str | None


class ContextFindings(Question["core.ContextFindings | None"]):
    """Whether context helps, which features matter and who wins where.

    It is None if the agent saw no context.
    """

    Answer, get, slow = Findings, "/context-findings", True

    def run(self, journal: "core.Journal") -> "core.ContextFindings | None":
        # On a copy, so that no request waits while it is looked over.
        model = journal.look(lambda state: state.contexts.copy_of_model())
        return None if model is None else core.findings_of(model)

    def answer(self, result: "core.ContextFindings | None", journal: "core.Journal") -> Json:
        return {"findings": result and asdict(result), "text": result and str(result)}

    def result(self, answer: Json, remote: Remote) -> "core.ContextFindings | None":
        if (found := answer["findings"]) is None:
            return None
        found["winners"] = tuple(core.Winner(**winner) for winner in found["winners"])
        found["outages"] = tuple((option, tuple(where)) for option, where in found["outages"])
        return core.ContextFindings(**found)

    def text(self, result: "core.ContextFindings | None", journal: "core.Journal") -> str:
        return "The agent has seen no context." if result is None else str(result)


class QuestionMethods:
    _status = Method(Status)  # in Python, print the agent
    summary = Method(Summary)
    probabilities = Method(Probabilities)
    results = Method(Results)
    probe = Method(Probe)
    explain = Method(Explain)
    context_findings = Method(ContextFindings)
