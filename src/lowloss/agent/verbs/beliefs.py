"""The verbs that replace what an agent believes, and the one that shortens its record."""

import os
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Annotated, Any, NotRequired, TypeAlias, TypedDict

from lowloss.agent.verbs import parts
from lowloss.agent.verbs.answers import Pair
from lowloss.agent.verbs.arguments import length_form, time_form
from lowloss.agent.verbs.base import Change, Json, Method, Remote
from lowloss.agent.verbs.forms import Form
from lowloss.agent.verbs.lazy import core
from lowloss.base.errors import LowlossError

Belief: TypeAlias = "core.Prior | core.Preview"
DryRun: TypeAlias = Annotated[bool, Form("Show what would change, and change nothing.")]


class NewPrior(TypedDict):
    """After a dry run, each option has its estimate and its probability now, and then."""

    prior: parts.Description
    text: str
    estimates: NotRequired[dict[str, Pair]]
    probabilities: NotRequired[dict[str, Pair]]
    notes: list[str]


class _OfPrior(Change[Belief]):
    Answer, slow = NewPrior, True

    def repeat(self, earlier: "core.Event", editor: "core.Editor") -> Belief:
        return editor.journal.look(core.priors.prior_in_change, earlier)

    def answer(self, result: Belief, journal: "core.Journal") -> Json:
        if isinstance(result, core.Preview):
            pairs = {"estimates": result.estimates, "probabilities": result.probabilities}
            return self.answer(result.prior, journal) | pairs
        return {"prior": core.to_data(result), "text": str(result)}

    def result(self, answer: Json, remote: Remote) -> Belief:
        prior = parts.prior_of(answer["prior"])
        if "estimates" not in answer:
            return prior
        estimates, chances = (
            {option: (now, then) for option, (now, then) in remote.named(answer[name]).items()}
            for name in ("estimates", "probabilities")
        )
        return core.Preview(prior, estimates, chances)

    def text(self, result: Belief, journal: "core.Journal") -> str:
        units = core.units_of(journal)
        if isinstance(result, core.Preview):
            return f"{result.prior._in_words(units)}\n\n{result}\nNothing was changed."
        advice = "The agent now uses this prior. `lowloss rollback` undoes that."
        return f"{result._in_words(units)}\n\n{advice}"


def _go_over(
    editor: "core.Editor", dry_run: bool, command: "core.changes.Command", *arguments: Any
) -> Belief:
    if dry_run:
        return editor.journal.look(core.priors.preview, command, *arguments)
    return editor.journal.look(core.priors.prior_in_change, editor.make(command, *arguments))


class Refit(_OfPrior):
    """Fit a new prior to the store's record, and go on with it.

    It returns that prior. `history` holds further outcomes, from before the record. With
    `dry_run`, nothing changes, and the result shows what would. Open decisions stay open, and
    other threads and workers carry on during the fit.
    """

    _: KW_ONLY
    history: Annotated["core.LossTable | None", parts.HISTORY] = None
    dry_run: DryRun = False

    def __post_init__(self) -> None:
        self.history = None if self.history is None else core.as_table(self.history, "history")

    def change(self, editor: "core.Editor") -> Belief:
        journal, store = editor.journal, core.store_of(editor.journal, "refit from")
        refit = journal.look(core.Refit, store)
        while journal.look(lambda _: refit.read_page()):
            pass
        prior = refit.fit(self.history)
        editor.compile_for(prior)
        return _go_over(editor, self.dry_run, refit.change, store, prior)


class SetPrior(_OfPrior):
    """Replace what the agent believes with a prior.

    The prior's round 0 is the present one. What the agent has learned of context stays, unless
    the prior was fitted with context.
    """

    prior: Annotated["core.Prior", parts.PRIOR]
    _: KW_ONLY
    dry_run: DryRun = False

    def __post_init__(self) -> None:
        self.prior = core.as_prior(self.prior)

    def change(self, editor: "core.Editor") -> Belief:
        editor.check_storable(self.prior)
        editor.compile_for(self.prior)
        return _go_over(editor, self.dry_run, core.priors.set_prior, self.prior)


class Rollback(_OfPrior):
    """Go back to the belief from before the latest change of prior.

    It returns that belief, updated with what was reported since. A second rollback undoes the
    first.
    """

    _: KW_ONLY
    dry_run: DryRun = False

    def change(self, editor: "core.Editor") -> Belief:
        journal = editor.journal
        rollback = journal.look(core.Rollback, core.store_of(journal, "roll back by"))
        while journal.look(lambda _: rollback.read_page()):
            pass
        return _go_over(editor, self.dry_run, rollback.change)


class Pruned(TypedDict):
    pruned: int
    notes: list[str]


class Prune(Change[int]):
    """Delete old decisions from the record. The agent keeps what it learned from them.

    It deletes those older than `keep`, or from `before` a time, and returns their number. Open ones
    still take their reports. `archive` names a new Parquet file, to which they are written first.
    """

    Answer, slow, role = Pruned, True, "admin"

    keep: Annotated[
        "core.Duration | None", length_form("keep", "How much to keep, such as 30d.")
    ] = None
    _: KW_ONLY
    before: Annotated["core.Time | None", time_form("before", "Or the time to keep from.")] = None
    archive: Annotated[
        str | os.PathLike[str] | None,
        Form("A new Parquet file for what goes.", local=True, words=Path, metavar="FILE"),
    ] = None

    def __post_init__(self) -> None:
        if (self.keep is None) == (self.before is None):
            raise LowlossError("say either how much to keep, such as '30d', or the time before.")
        if not isinstance(self.archive, str | os.PathLike | None):
            raise LowlossError(f"archive must be the path of a new file, not {self.archive!r}.")

    def change(self, editor: "core.Editor") -> int:
        core.store_of(editor.journal, "prune")
        assert isinstance(editor.journal, core.Replica)
        time = None if self.before is None else core.time_of(self.before, "before")
        length = None if self.keep is None else core.duration_of("keep", self.keep)
        return core.prune(editor.journal, editor.stamp, time, length, self.archive)

    def repeat(self, earlier: "core.Event", editor: "core.Editor") -> int:
        return self.change(editor)  # which only finishes what was begun

    def answer(self, result: int, journal: "core.Journal") -> Json:
        return {"pruned": result}

    def result(self, answer: Json, remote: Remote) -> int:
        return int(answer["pruned"])


class BeliefMethods:
    refit = Method(Refit)
    set_prior = Method(SetPrior)
    rollback = Method(Rollback)
    prune = Method(Prune)
