"""The arguments that several verbs take: each one's type in Python, and its other forms."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Annotated, Any, TypeAlias

from msgspec import Meta
from msgspec.json import schema

from lowloss.agent.verbs import words
from lowloss.agent.verbs.forms import Form
from lowloss.agent.verbs.lazy import core
from lowloss.base.checks import Option
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import Outcome

# Many languages write a thousand as 1000.0.
Whole: TypeAlias = int | Annotated[float, Meta(multiple_of=1)]


def mapping(name: str, value: Mapping[Any, Any]) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise LowlossError(f"{name} must be a mapping, not {repr(value)[:80]}.")
    return dict(value)


def losses_as_json(losses: Mapping[Any, Any]) -> dict[Any, Any]:
    given = mapping("losses", losses).items()
    return {option: x._as_json() if isinstance(x, Outcome) else x for option, x in given}


def by_option(values: Mapping[Option, Any], options: Collection[Option]) -> dict[Option, Any]:
    return words.keyed_by_option(values.items(), options)


def features(context: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no NaN, which as a feature means the same as None."""
    return {
        name: None if isinstance(value, Real) and value != value else value
        for name, value in mapping("context", context).items()
    }


def _offer(available: Iterable[Option]) -> list[Option]:
    if isinstance(available, str) or not isinstance(available, Iterable):
        raise LowlossError(f"available must be a list of options, not {available!r}.")
    return list(available)


def time_form(name: str, help: str) -> Form:
    return _in_seconds(help, "TIME", lambda time: core.time_of(time, name))


def length_form(name: str, help: str) -> Form:
    return _in_seconds(help, "LENGTH", lambda length: core.duration_of(name, length))


def _in_seconds(help: str, metavar: str, microseconds: Callable[[Any], int]) -> Form:
    return Form(
        help,
        json=str | float | None,
        write=lambda value: microseconds(value) / core.SECOND,
        words=str,
        parse=words.number_or_text,
        metavar=metavar,
    )


OPTIONS = Form(
    "Their names.",
    json=list[Option],
    read=words.options_named,
    words=list[str],
    metavar="OPTION...",
)
LOSSES = Form(
    "Outcomes by option, in the agent's units or in parts.",
    json=dict[str, float | bool | Outcome],
    read=by_option,
    write=losses_as_json,
    words=list[str],
    parse=words.outcomes_in,
    metavar="OPTION=OUTCOME...",
    advice="Such as ohio=0 london=1, or ohio:seconds=0.8,cost=0.02 london:failed,retry_after=30.",
)
# The agent checks the features, since its errors name the one at fault.
_FEATURE = {"additionalProperties": schema(str | float | bool | list[float] | None)}

Options: TypeAlias = Annotated[Iterable[Option], OPTIONS]
Available: TypeAlias = Annotated[
    Iterable[Option] | None,
    replace(
        OPTIONS,
        help="The options on offer, if not all are.",
        json=list[Option] | None,
        write=_offer,
        metavar="NAME",
        advice="Repeat for each.",
    ),
]
Control: TypeAlias = Annotated[
    Option | None,
    Form(
        "The option that gains are measured from.",
        read=words.option_named,
        words=str,
        metavar="OPTION",
    ),
]
DecisionId: TypeAlias = Annotated[str, Form("The id that `choose` gave.", name="id", metavar="ID")]
At: TypeAlias = Annotated[
    "core.Time | None", time_form("at", "The time, as ISO 8601 or Unix seconds, if not now.")
]
Key: TypeAlias = Annotated[
    str | None, Form("A repeat with the same key counts once.", metavar="TEXT")
]
Context: TypeAlias = Annotated[
    Mapping[str, Any] | None,
    Form(
        "The request's features, by name.",
        json=Annotated[dict[str, Any], Meta(extra_json_schema=_FEATURE)] | None,
        write=features,
        words=list[str],
        parse=words.context_in,
        metavar="NAME=VALUE",
        advice="Repeat for each. A value is read as JSON if it is that, and otherwise as text. "
        "Or give one JSON object.",
    ),
]
