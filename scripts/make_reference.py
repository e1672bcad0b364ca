"""Write docs/reference.md from the docstrings, and from the commands' and routes' definitions.

A docstring is shown down to its "Notes:", which are left to `help()`. Names outside the main
package get their first paragraph alone.
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

from typer.main import get_command

import lowloss as ll
from lowloss.cli import app
from lowloss.serve.routes import AGENT, ROUTES

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
WIDTH = 100

INTRODUCTION = """\
# Reference

`scripts/make_reference.py` writes this page from the source. `help(NAME)` and `--help` give the
finer points. These names, and the fields that the manual lists, keep working in later releases.
All else is private, including the interface for subclasses. The recipe for
[an LLM gateway](gateway.md) covers `lowloss.integrations`.

| Word | Meaning | In the paper |
|---|---|---|
| option | one of the d things to pick from, named by a string or an integer | arm, coordinate |
| action | the m options picked together | a, A |
| outcome | what an option cost in a round, in your units | |
| loss | the same, scaled to [0, 1]; lower is better | ℓ_t(i) |
| table | rounds × options losses | loss sequence |
| prior, posterior | a distribution over whole tables | ν, P_t |
| policy | how a posterior becomes an action | strategy |
"""

# Every name of the main package, in the order of the page.
SECTIONS = {
    "The agent": "Agent Decision Outcome Objective Limit connect",
    "Action sets": "Actions Choose Groups Explicit Paths Matchings SpanningTrees "
    "Constrained Custom",
    "Tables and logs": "read_table LossTable demo_table evaluate",
    "Priors": "Prior fit_prior Levels Outages Drift Bernoulli Scenarios Particles CustomPrior",
    "Policies and feedback": "Policy Tracking Thompson CustomPolicy Graph RandomGraph",
    "Many runs": "simulate replay Result sweep analyze minimax",
    "Errors": "LowlossError LimitError LowlossWarning",
}
# Users never build these, so their arguments are no part of the interface.
NOT_BUILT = {"Actions", "Prior", "Policy", "Decision", "Result"}
NOT_BUILT |= {"Analysis", "Bound", "Bounds", "Minimax"}


class Spelled(str):
    """A default that a signature shows without quotes."""

    __repr__ = str.__str__


def plain(parameter: inspect.Parameter) -> inspect.Parameter:
    default = parameter.default
    if default is ...:
        default = Spelled("...")
    elif isinstance(default, type) and default is not parameter.empty:
        default = Spelled(default.__name__)
    return parameter.replace(annotation=parameter.empty, default=default)


def signature(name: str, thing: Any) -> str:
    is_error = isinstance(thing, type) and issubclass(thing, Exception)
    if name in NOT_BUILT or is_error or not callable(thing):
        return name
    parameters = inspect.signature(thing).parameters.values()
    return f"{name}{inspect.Signature([plain(p) for p in parameters if p.name != 'self'])}"


def paragraphs(thing: Any) -> list[str]:
    """A docstring as Markdown: its paragraphs, and an item for each of its "Args:"."""
    text, _, arguments = inspect.cleandoc(thing.__doc__).split("\n\nNotes:")[0].partition("Args:")
    text += re.sub(r"^    (\S+):", r"- `\1`:", arguments, flags=re.M)
    return re.split(r"\n\n+|\n(?=- )", text.strip())


def filled(text: str, first: str = "", rest: str = "") -> str:
    """Wrapped, but not inside a short piece of code."""
    parts = " ".join(text.split()).split("`")
    parts[1::2] = [part.replace(" ", "\0") if len(part) < 40 else part for part in parts[1::2]]
    parts[::2] = [part.replace("L*", r"L\*") for part in parts[::2]]
    return textwrap.fill(
        "`".join(parts),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    ).replace("\0", " ")


def item(name: str, texts: list[str]) -> str:
    """An item of a list: the name and the first text, and the other texts indented below."""
    lines = [filled(f"`{name}`: {texts[0]}", "- ", "  ")]
    for before, text in pairwise(texts):
        gap = "" if before.startswith("- ") and text.startswith("- ") else "\n"
        lines.append(gap + filled(text, "  ", "    " if text.startswith("- ") else "  "))
    return "\n".join(lines)


def members(kind: type) -> dict[str, Any]:
    """The public methods and properties of a class, but for those of a public base."""
    bases = [kind, *(base for base in kind.__mro__ if base.__name__ not in ll.__all__)]
    ours = [base for base in bases if base.__module__.startswith("lowloss")]
    found = {name: getattr(kind, name) for base in ours for name in vars(base) if name[0] != "_"}
    return {k: v for k, v in found.items() if inspect.isroutine(v) or isinstance(v, property)}


def section(title: str, names: str) -> Iterator[str]:
    yield f"## {title}"
    for name in names.split():
        thing = getattr(ll, name)
        yield f"### {name}"
        if (call := signature(name, thing)) != name:
            yield filled(f"`{call}`")
        texts = [filled(text, "", "  " * text.startswith("- ")) for text in paragraphs(thing)]
        yield re.sub(r"(?m)(^(?:- |  ).*)\n\n(?=- )", r"\1\n", "\n\n".join(texts))
        if isinstance(thing, type):
            for each in members(thing).items():
                yield item(f"{name}.{signature(*each)}", paragraphs(each[1]))


def package(module: ModuleType) -> Iterator[str]:
    yield f"## {module.__name__}"
    things = {name: getattr(module, name) for name in module.__all__ if name not in ll.__all__}
    yield "\n".join(item(signature(*each), paragraphs(each[1])[:1]) for each in things.items())


def commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def command_line() -> Iterator[str]:
    yield "## Commands"
    reading = list(inspect.signature(ll.read_table).parameters)[1:]
    shared = {
        "INPUT": [f"--{name.replace('_', '-')}" for name in reading],
        "GAME": ["--choose", "--edges", "--source", "--target", "--groups", "--prior"],
    }
    yield filled(
        "A command that is named like a method of `Agent` runs that method on a store. Bad input "
        "ends in one line on standard error and exit code 1, or 2 for a malformed command. INPUT "
        "is the arguments of [`read_table`](#read_table). GAME is the action set and the prior."
    )
    lines = [filled(f"{label}: {' '.join(group)}", "", "    ") for label, group in shared.items()]
    lines.append("")
    for name, command in commands(get_command(app), "lowloss"):
        places = [p for p in command.params if p.param_type_name == "argument"]
        flags = [p.opts[0] for p in command.params if p not in places]
        for label, group in shared.items():
            if len({*group} & {*flags}) > len(group) / 2:
                flags = [*(flag for flag in flags if flag not in group), label]
        usage = " ".join([name, *((p.metavar or p.name).upper() for p in places), *flags])
        is_method = hasattr(ll.Agent, command.name.replace("-", "_"))
        lines.append(filled(usage, "", "    "))
        if not is_method:
            lines.append(filled(command.help.split("\n\n")[0], "    # ", "    # "))
    yield "\n".join(["```text", *lines, "```"])


def routes() -> Iterator[str]:
    yield "## Routes"
    yield filled(
        f"A path follows `{AGENT}` unless it starts with `/v1`. `/openapi.json` specifies every "
        "field. A route that is named like a method of `Agent` takes that method's arguments as "
        "JSON, with `id` for `decision_id`. These are the routes that each "
        "[role](service.md#security) adds."
    )
    for role in dict.fromkeys(["read", *(route.role for route in ROUTES)]):
        methods, others = [], []
        for route in (route for route in ROUTES if route.role == role):
            request = f"{route.method} {route.path.removeprefix(AGENT)}".strip()
            if hasattr(ll.Agent, route.name.removesuffix("-batch").replace("-", "_")):
                methods.append(f"`{request}`")
            else:
                others.append(item(request, route.text.split("\n\n")[:1]))
        yield filled(f"**{role}:** {', '.join(methods)}")
        if others:
            yield "\n".join(others)


def page() -> str:
    blocks = [block for each in SECTIONS.items() for block in section(*each)]
    for module in (ll.baselines, ll.theory, ll.testing):
        blocks += package(module)
    return "\n\n".join([INTRODUCTION.strip(), *blocks, *command_line(), *routes()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
