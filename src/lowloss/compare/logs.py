"""The comparison behind `lowloss replay` for a log of choices, on the log's real outcomes.

A policy's interval is widened in two ways. One outcome stands for many requests, so it allows for
failures that the log happened to miss. And a live agent chooses at every request, so its hopeful
end reaches to what one would get by knowing each option's previous outcome. The figure thus errs
against lowloss, and a gain is claimed only if the other end shows one.
"""

from dataclasses import replace

import numpy as np

from lowloss.actions.base import Actions
from lowloss.base.arrays import Floats, Ints
from lowloss.baselines import Uniform
from lowloss.compare.comparison import (
    Comparison,
    Doubt,
    Entry,
    Replayed,
    Unanswered,
    Watcher,
)
from lowloss.compare.hindsight import cheapest, least_costs, only_cheapest
from lowloss.compare.lineup import LOGGED, Contender, Lineup
from lowloss.compare.replaying import line_up, used_columns
from lowloss.compare.windows import CannotReplay, Windows, persistence
from lowloss.context.findings import ContextFindings
from lowloss.context.fitting import fit_prior
from lowloss.context.prior import WithContext
from lowloss.engine.result import Result
from lowloss.engine.run import replay, split
from lowloss.engine.scale import Scale
from lowloss.priors.base import Prior
from lowloss.table import LossTable

# Each run is a call of its own, and the log's noise swamps that of more runs.
_MOST_RUNS = 8
_CHECKPOINTS, _SAMPLED_WINDOWS = 100, 5000
_NEVER_REACT = ("stay", "uniform")


def compare_on_log(
    log: LossTable,
    actions: Actions,
    prior: Prior | None,
    share: float,
    lineup: Lineup,
    watcher: Watcher,
) -> Comparison | Unanswered:
    """Replay every policy over the windows of `log`, after a `share` of history, if it can be."""
    log, notes = used_columns(log, actions)
    watcher.stage("Reading the log")
    findings = _findings(log)
    try:
        windows = Windows.of(log)
    except CannotReplay as refusal:
        return Unanswered(log, actions, str(refusal), tuple(notes), findings)
    shown = log._with(values=windows.shown, times=None, counts=None, context=None, available=None)
    if log.counts is not None:
        shown = shown._with(binary=False)
    history, played = split(shown, share)
    cut = len(shown) - len(played)
    past = None
    if history is not None:
        counts = windows.counts[:cut]
        history = history._with(values=np.where(counts > 0, history.values, np.nan))
        known = counts.sum(axis=0)
        past = np.divide(
            windows.sums[:cut].sum(axis=0), known, out=np.ones(len(known)), where=known > 0
        )
    field = line_up(played, history, past, actions, prior, lineup, watcher)
    scorer = _Scorer(log, windows, cut, actions)

    entries = []
    for number, (entrant, runs) in enumerate(field.queue, 1):
        watcher.stage(f"{number}/{len(field.queue)} {entrant.label}")
        runs, choices = lineup.runs or min(runs, _MOST_RUNS), np.zeros(played.values.shape)
        losses = []
        for run in range(runs):
            keywords = replace(lineup, seed=lineup.seed * runs + run).keywords
            game = played, actions, entrant.prior, entrant.policy
            result = replay(*game, runs=1, checkpoints=len(played), **keywords)
            losses.append((result.shares * scorer.charged).sum(axis=1))
            choices += result.shares / runs
            watcher(run + 1, runs)
        entry = scorer.entry(entrant, result, np.array(losses), choices)
        entries.append(replace(entry, doubt=scorer.doubt(entry, choices)))
    entries.insert(1, scorer.own_entry(result))

    start = int(windows.edges[cut])
    replayed = Replayed(
        log[start:],
        start,
        cheapest(actions, scorer.lengths @ scorer.charged),
        None if past is None else only_cheapest(actions, past),
        window=round(len(log) / len(windows)),
    )
    if log.context is not None:
        notes.append("The policies were shown no features, so any gain from those is left out.")
    return replace(field, findings=findings).comparison(log, replayed, entries, notes)


def _findings(log: LossTable) -> ContextFindings | None:
    prior = None if log.context is None else fit_prior(log)
    return prior.findings() if isinstance(prior, WithContext) else None


class _Scorer:
    """Turns choices in the windows after `cut` into results over the log's own rounds."""

    def __init__(self, log: LossTable, windows: Windows, cut: int, actions: Actions) -> None:
        self.scale = Scale.of(log.units, actions)
        self.counts, self.sums = windows.counts[cut:], windows.sums[cut:]
        self.charged, self.lengths = windows.charged[cut:], np.diff(windows.edges[cut:])
        marks = min(_CHECKPOINTS, len(self.lengths))
        self.starts: Ints = np.arange(marks) * len(self.lengths) // marks
        self.checkpoints = self._so_far(np.ones(len(self.lengths), np.int64))
        self.best = least_costs(actions, self._so_far(self.charged))
        # What a policy would lose if each round it knew every option's previous outcome.
        means = np.average(self.charged, axis=0, weights=self.lengths)
        latest = windows.shown[cut :: max(len(self.lengths) // _SAMPLED_WINDOWS, 1)]
        forecasts = means + persistence(log) * (latest - latest.mean(axis=0))
        self.quickest = least_costs(actions, forecasts.clip(0, 1)).mean() * self.checkpoints[-1]

    def entry(self, who: Contender, like: Result, losses: Floats, choices: Floats) -> Entry:
        """`losses` is runs × windows, for one round of each. `choices` is windows × options."""
        curves = self._so_far(losses.T).T
        shares = np.diff(self._so_far(choices), axis=0, prepend=0)
        result = replace(
            like,
            checkpoints=self.checkpoints,
            loss_curve=curves,
            regret_curve=curves - self.best,
            shares=shares / np.diff(self.checkpoints, prepend=0)[:, None],
            _best_loss=np.full(len(curves), self.best[-1]),
        )
        return Entry(who, result, self.scale)

    def own_entry(self, like: Result) -> Entry:
        """What the log's own choices got."""
        rounds = self.lengths
        if self.scale.size is not None:
            rounds = self.counts.sum(axis=1) / self.scale.size
        about = "What the log's own choices got, over the same period."
        who = Contender(LOGGED, "Your own choices", "your own choices", about, Uniform())
        losses = self.sums.sum(axis=1) / rounds
        return self.entry(who, like, losses[None], self.counts / rounds[:, None])

    def doubt(self, entry: Entry, choices: Floats) -> Doubt:
        rounds = choices * self.lengths[:, None]
        weight = float((rounds * rounds / np.maximum(self.counts, 1)).sum() / rounds.sum())
        if entry.contender.name in _NEVER_REACT:
            return Doubt(weight, 0.0)
        return Doubt(weight, max(float(entry.result.loss.mean() - self.quickest), 0.0))

    def _so_far(self, each_round: np.ndarray) -> np.ndarray:
        """The totals at the checkpoints, of an amount that every round of a window has."""
        totals = (each_round.T * self.lengths).T
        return np.asarray(np.add.reduceat(totals, self.starts).cumsum(axis=0))
