"""`simulate` and `replay`."""

import math
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from fractions import Fraction

import numpy as np

from lowloss.actions.base import Actions, as_actions
from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.checks import MAX_RUNS, number, whole
from lowloss.base.errors import LowlossError
from lowloss.base.units import Units
from lowloss.compiled.random import key_of
from lowloss.engine.contexts import check_takes_context, uses_context
from lowloss.engine.job import Job
from lowloss.engine.loop import Tally
from lowloss.engine.requests import ContextJob, checked_contexts
from lowloss.engine.result import Result
from lowloss.engine.setup import history_of, horizon_of, policy_of, prior_of
from lowloss.engine.workers import Progress, Scheduler, play_jobs
from lowloss.feedback import AnyFeedback, Feedback
from lowloss.policies.base import Policy, Setting
from lowloss.priors.base import Prior, as_prior
from lowloss.table import LossTable, as_table

# Curves have this many points, or fewer where runs or options would make them large.
_CHECKPOINTS, _FEWEST_CHECKPOINTS, _CURVE_CELLS = 100, 10, 1_000_000
MAX_CURVE_CELLS = 50_000_000


def simulate(
    actions: Actions,
    prior: Prior | None,
    policy: Policy | None,
    *,
    horizon: int | None = None,
    truth: Prior | None = None,
    feedback: AnyFeedback = "semi-bandit",
    runs: int = 100,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
    checkpoints: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Play `policy` on `runs` tables, each drawn from `truth`, or else from `prior`.

    One `seed` gives one result, whatever the number of `workers` (by default a thread a core),
    and on a Dask cluster too, given its `scheduler` as an address or a client. `checkpoints` is
    the number of points in the curves. `progress` is called now and then with the rounds done and
    the rounds in all.

    Notes:
        Run r depends only on the seed and on r, so more runs extend fewer. A game that calls your
        own Python uses one thread unless you ask for more. A cluster's workers need the same
        release, and runs that a lost worker held are played again. Ctrl-C stops a run within a
        second or so.

        There are 100 checkpoints by default, and fewer past 10,000 runs or options. Memory never
        grows with runs × rounds × options. The limits are 1,000,000 options, 1,000,000 runs, 1e12
        rounds and 5e7 cells in a curve.

        A `Bernoulli` table tosses a coin only when it is seen. So two policies with one seed meet
        the same loss rates, but not the same coins.
    """
    job = simulation(
        actions,
        prior,
        policy,
        horizon=horizon,
        truth=truth,
        feedback=feedback,
        runs=runs,
        seed=seed,
        checkpoints=checkpoints,
    )
    return _played(job, runs, workers, scheduler, progress)


def simulation(
    actions: Actions,
    prior: Prior | None,
    policy: Policy | None,
    *,
    horizon: int | None,
    truth: Prior | None,
    feedback: AnyFeedback,
    runs: int,
    seed: int | None,
    checkpoints: int | None,
) -> Job:
    """The job that `simulate` plays."""
    actions, policy = as_actions(actions), policy_of(policy)
    if truth is None and prior is None:
        raise LowlossError("simulate needs a prior or a truth to draw its tables from.")
    truth = as_prior(prior) if truth is None else as_prior(truth, "truth")
    prior = prior_of(prior, policy, None, actions)
    rounds = horizon_of(horizon, prior, truth)
    if rounds is None:
        raise LowlossError(f"simulate needs a horizon, since {truth!r} does not set one.")
    marks = _checkpoints(checkpoints, rounds, runs, actions)
    return Job(_setting(actions, prior, feedback, rounds), policy, truth, None, marks, key_of(seed))


def replay(
    table: LossTable,
    actions: Actions,
    prior: Prior | None = None,
    policy: Policy | None = None,
    *,
    history: LossTable | float | None = None,
    feedback: AnyFeedback = "semi-bandit",
    runs: int = 100,
    seed: int | None = None,
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
    checkpoints: int | None = None,
    progress: Progress | None = None,
) -> Result:
    """Play `policy` over `table`, showing it only what `feedback` reveals.

    `history` informs the prior and is not played: a table, or the share of `table` to set aside
    from its start. With no prior and no policy, they are chosen as `Agent` chooses them. A blank
    cell is an option not on offer; a fixed action is charged the round's mean for it. The other
    arguments are as in `simulate`.

    Notes:
        A table's `available` mask, if it has one, decides what is on offer. A round that offers no
        action is an error. Columns that the action set does not name are left out.
    """
    actions, policy = as_actions(actions), policy_of(policy)
    table = as_table(table, "table").select(actions.options)
    if isinstance(history, int | float):
        history, table = split(table, history)
    marks = _checkpoints(checkpoints, len(table), runs, actions)
    values, available = charged(table)
    history = history_of(history, actions.options, table.units)
    prior = prior_of(prior, policy, history, actions)
    policy = policy if history is None else policy._given(history)
    setting = _setting(actions, prior, feedback, horizon_of(len(table), prior))
    game = setting, policy, values, available, marks, key_of(seed)
    if table.context is not None:
        check_takes_context(prior, policy)
    if table.context is not None and uses_context(prior, policy):
        job: Job = ContextJob(*game, checked_contexts(table.context, prior, actions.options))
    else:
        job = Job(*game)
    return replace(_played(job, runs, workers, scheduler, progress), _units=table.units)


def split(table: LossTable, share: float) -> tuple[LossTable | None, LossTable]:
    """The first `share` of the rounds, rounded down, and the rest."""
    # As a decimal, so that 0.29 of 100 rounds is 29 although 0.29 * 100 is just under that.
    cut = math.floor(Fraction(str(number("the share of history", share, 0, 1))) * len(table))
    if cut == len(table):
        raise LowlossError(f"a history of {share} leaves no round to replay; use a share below 1.")
    return (table[:cut], table[cut:]) if cut else (None, table)


def charged(table: LossTable) -> tuple[Floats, Mask | None]:
    """The losses that a fixed action is charged, and what was on offer (None for everything)."""
    known = ~np.isnan(table.values)
    available = known if table.available is None else table.available
    if available.all() and known.all():
        return table.values, None
    if (available & ~known).any():
        round, i = np.argwhere(available & ~known)[0]
        raise LowlossError(
            f"round {round}, option {table.options[i]!r}: the loss is NaN although the option is "
            "available, so the table cannot be replayed."
        )
    means = table.values.sum(axis=1, where=available) / np.maximum(available.sum(axis=1), 1)
    return np.where(available, table.values, means[:, None]), available


def _setting(
    actions: Actions, prior: Prior | None, feedback: AnyFeedback, horizon: int | None
) -> Setting:
    return Setting(
        actions, prior, Feedback.of(feedback, actions.options, actions._largest, horizon), horizon
    )


def _checkpoints(count: int | None, horizon: int, runs: int, actions: Actions) -> Ints:
    width = max(whole("runs", runs, 1, MAX_RUNS), len(actions.options))
    if count is None:
        count = min(max(_CURVE_CELLS // width, _FEWEST_CHECKPOINTS), _CHECKPOINTS)
    count = min(whole("checkpoints", count, 1), horizon)
    if count * width > MAX_CURVE_CELLS:
        raise LowlossError(
            f"{count:,} checkpoints × {width:,} runs or options is past the limit of "
            f"{MAX_CURVE_CELLS:,} cells in a curve."
        )
    return constant([horizon * (k + 1) // count for k in range(count)], np.int64)


def _played(
    job: Job,
    runs: int,
    workers: int | None,
    scheduler: "Scheduler | None",
    progress: Progress | None,
) -> Result:
    with closing(play_jobs([job], int(runs), workers, scheduler, progress)) as played:
        return result_of(job, next(played))


def result_of(job: Job, tallies: Iterable[Tally]) -> Result:
    """The result of all of a job's tallies, given in order."""
    d = len(job.setting.actions.options)
    losses, bests, picks = [], [], np.zeros((len(job.checkpoints), d))
    for tally in tallies:
        losses.append(tally.loss)
        bests.append(tally.best_loss)
        picks += tally.picks
    loss, best = np.concatenate(losses), np.concatenate(bests)
    picks /= len(loss) * np.diff(job.checkpoints, prepend=0)[:, None]
    return Result(job.checkpoints, loss, loss - best, picks, best[:, -1].copy(), job, Units())
