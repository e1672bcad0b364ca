"""The policy to be judged, as its chance to play each option at each entry of a log."""

import heapq
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy as np

from lowloss.actions.base import Actions
from lowloss.actions.choose import Choose
from lowloss.base.arrays import Floats
from lowloss.base.checks import Option, listed, number, positions
from lowloss.base.errors import LowlossError
from lowloss.base.text import counted
from lowloss.base.units import Units
from lowloss.baselines import Fixed, Uniform
from lowloss.compiled.random import key_of
from lowloss.context.features import Context
from lowloss.context.prior import model_of
from lowloss.engine.contexts import Contexts, uses_context
from lowloss.engine.learner import Learner
from lowloss.engine.requests import checked_contexts
from lowloss.engine.setup import horizon_of, prior_of
from lowloss.feedback import Feedback
from lowloss.offline.logbook import CannotAnswer, Logbook
from lowloss.policies.base import Policy, Setting
from lowloss.priors.base import Prior

# Gives entries × options chances for one stretch of the log after another.
Target: TypeAlias = Callable[[slice], Floats]


def target_of(
    book: Logbook,
    policy: Policy | Mapping[Option, float],
    actions: Actions | None,
    prior: Prior | None,
    seed: int | None,
) -> Target:
    # A store's Choose may have had other options before, so only other sets are taken from it.
    if actions is None and not isinstance(book.actions, Choose):
        actions = book.actions
    sizes = np.bincount(book.cells.entry[book.played], minlength=len(book))[book.counts]
    least, most = int(sizes.min()), int(sizes.max())
    if actions is not None:
        _check_shown(book, actions.options)
        least, most = actions._smallest, actions._largest
    if isinstance(policy, Fixed):
        if actions is not None:
            policy._start(Setting(actions, None, Feedback("semi-bandit"), None))
            if not actions._any_m and fallbacks(book, policy):
                return _Follower(book, policy, actions, None, seed)
        policy = dict.fromkeys(policy.options, 1.0)
    if isinstance(policy, Mapping):
        fixed = _constant(book, policy, least, most)
        free = actions._any_m if actions is not None else least == most
        return _within_offer(book, fixed, actions) if free else fixed
    if actions is None and least < most:
        raise LowlossError(
            f"the log's decisions hold from {least} to {most} options, so say what may be "
            "chosen, with --choose, --edges or --groups (actions=)."
        )
    actions = actions or Choose(book.options, most)
    if isinstance(policy, Uniform) and isinstance(actions, Choose):
        return _uniform(book, actions)
    return _Follower(book, policy, actions, prior, seed)


def fallbacks(book: Logbook, policy: Policy | Mapping[Option, float]) -> list[str]:
    """A note, if a policy that names its options was sometimes not offered one of them."""
    if book.laws is None or not isinstance(policy, Fixed | Mapping):
        return []
    named = set(policy.options if isinstance(policy, Fixed) else filter(policy.get, policy))
    offered = book.laws.available[:, [option in named for option in book.options]]
    if not (count := int((book.counts & ~offered.all(axis=1)).sum())):
        return []
    return [
        f"In {count:,} of {counted(int(book.counts.sum()), 'decision')} an option of this policy "
        "was not on offer, so it fell back on those that were."
    ]


def _check_shown(book: Logbook, options: Iterable[Option]) -> None:
    shown = set(book.options)
    if unknown := [option for option in options if option not in shown]:
        raise CannotAnswer(f"it never shows {listed(unknown)}, only {listed(book.options)}.")


def _constant(book: Logbook, chances: Mapping[Option, float], least: int, most: int) -> Target:
    played = [o for o, chance in chances.items() if number(f"the chance of {o!r}", chance, 0, 1)]
    _check_shown(book, played)
    row = np.array([chances.get(option, 0) for option in book.options], np.float64)
    if not least - 1e-6 <= row.sum() <= most + 1e-6:
        size = least if least == most else f"{least} to {most}"
        raise LowlossError(
            f"the policy plays {row.sum():g} options in all, but an action holds {size}."
        )
    return lambda rows: np.tile(row, (rows.stop - rows.start, 1))


def _within_offer(book: Logbook, target: Target, actions: Actions | None) -> Target:
    """`target`, with the chances of options that were not on offer moved to those that were.

    They go to the options that it plays, as far as those have room, and then evenly to the rest.
    """
    own = set((actions or book).options)
    allowed = np.array([option in own for option in book.options])

    def chances(rows: slice) -> Floats:
        wanted, offered = target(rows), book.offered(rows) & allowed
        kept = wanted * offered
        missing = (wanted - kept).sum(axis=1, keepdims=True)
        if not missing.any():
            return wanted
        for takers in (kept > 0, offered):
            room = (1 - kept) * takers
            moved = np.minimum(missing, total := room.sum(axis=1, keepdims=True))
            kept += room * moved / np.where(total > 0, total, 1)
            missing -= moved
        # Where too few were on offer it stays as it was, which the log cannot support.
        return np.where(missing > 1e-9, wanted, kept)

    return chances


def _uniform(book: Logbook, actions: Choose) -> Target:
    own = set(actions.options)
    allowed = np.array([option in own for option in book.options])

    def chances(rows: slice) -> Floats:
        offered = book.offered(rows) & allowed
        counts = offered.sum(axis=1, keepdims=True)
        if (short := book.counts[rows] & (counts[:, 0] < actions.m)).any():
            raise CannotAnswer(
                f"round {book.rounds[rows][short.argmax()]} offered fewer than {actions.m} of "
                "the policy's options."
            )
        shares: Floats = offered * actions.m / np.maximum(counts, 1)
        return shares

    return chances


class _Follower:
    """A policy that learns what the log shows, no sooner than the logging agent did."""

    def __init__(
        self, book: Logbook, policy: Policy, actions: Actions, prior: Prior | None, seed: int | None
    ) -> None:
        if policy._in_turn:
            raise CannotAnswer(f"{policy!r} learns only from choices that it made itself.")
        prior = prior_of(book.prior if prior is None else prior, policy, None, actions)
        horizon = horizon_of(book.horizon, prior)
        if horizon is not None and book.rounds[-1] >= horizon:
            raise LowlossError(f"the log goes past the prior's horizon of {horizon:,} rounds.")
        setting = Setting(actions, prior, Feedback("semi-bandit"), horizon, live=True, weighs=True)
        self.book, self.learner, self.key = book, Learner(policy, setting, Units()), key_of(seed)
        self.contexts = Contexts(self.learner)
        self.contexts.attach(self.learner, model_of(prior, actions.options))
        self.features: tuple[Context | None, ...] = (None,) * len(book)
        if book.contexts is not None and uses_context(prior, policy):
            self.features = checked_contexts(book.contexts, prior, actions.options)
        index = positions(book.options)
        self.places = np.array([index[option] for option in actions.options])
        # Reports that are on their way: the entry that they follow, their own, and the losses.
        self.pending: list[tuple[int, int, dict[Option, float]]] = []

    def __call__(self, rows: slice) -> Floats:
        book, learner = self.book, self.learner
        offered = book.offered(rows)[:, self.places]
        chances = np.zeros((len(offered), len(book.options)))
        reports: dict[tuple[int, int], dict[Option, float]] = {}
        cells = book.cells.where(book.span(rows))
        cells = cells.where(~np.isnan(cells.loss))
        columns = cells.entry, cells.option, cells.loss, cells.late
        for entry, i, loss, late in zip(*(column.tolist() for column in columns), strict=True):
            reports.setdefault((entry + late, entry), {})[book.options[i]] = loss
        self.pending += [(*when, losses) for when, losses in reports.items()]
        heapq.heapify(self.pending)
        for row, entry in enumerate(range(rows.start, rows.stop)):
            self._learn_before(entry)
            if book.counts[entry]:
                learner.restrict(offered[row])
                self.contexts.present(self.features[entry], int(book.rounds[entry]))
                learner.choose(self.key, entry, int(book.rounds[entry]))
                chances[row, self.places] = learner.law.chances
        return chances

    def _learn_before(self, entry: int) -> None:
        learner, pending = self.learner, self.pending
        while pending and pending[0][0] < entry:
            _, origin, losses = heapq.heappop(pending)
            round = int(self.book.rounds[origin])
            if not self.contexts.learn(self.features[origin], round, origin, (), losses):
                raise LowlossError(f"round {round}: {losses} is impossible under the prior.")
        if learner.timeline is not None:
            learner.timeline.tidy(None)
