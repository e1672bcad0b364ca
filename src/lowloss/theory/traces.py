"""Estimating an analysis along simulated runs, for a prior with too many tables to list.

It needs one option a round, losses of 0 and 1, and a posterior that knows each option's chance
to be best. Every term below has the mean of the quantity that it is named for.
"""

from dataclasses import fields
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import kernel, state
from lowloss.compiled.memory import pack
from lowloss.engine.job import Job
from lowloss.engine.loop import Game
from lowloss.policies.base import Law, Policy, Setting, new_law
from lowloss.priors.base import TOTALS, as_prior
from lowloss.theory.facts import facts_of
from lowloss.theory.potentials import coordinate_entropy, divergence_terms, entropy
from lowloss.theory.results import Analysis, StandardErrors, Steps

# The most rounds × options in one run's trace, and the most of them in all runs.
MAX_TRACE_CELLS, MAX_TRACED_CELLS = 1_000_000, 100_000_000
# Decisions take the streams from 0 up.
_TABLE_STREAM = -1
# A computed law neglects tails of about this mass, so a smaller chance is only known to be small.
_LEAST_CHANCE = 1e-13


@state()
class Trace(NamedTuple):
    """One run. Each array has a row a round; `best` has one more, for the end."""

    losses: Floats  # the whole table, which the player never sees
    best: Floats  # p(i)
    played: Floats  # the chance that option i is played
    best_if_lost: Floats  # where option i lost: p(i) had that alone been seen
    everyone: Ints  # 0, ..., d - 1


@kernel
def follow(
    game: Game, memory: Ints, saved: Ints, law: Law, trace: Trace, key: int, run: int
) -> bool:
    """Play one run and fill `trace`. `memory` holds `game`. False if some p(i) is not known."""
    player, offered, rounds = game.player, game.hindsight.everything, len(trace.losses)
    game.rng.restart(key, run, _TABLE_STREAM)
    game.source.begin(game.rng)
    for round in range(rounds + 1):
        if not player.posterior.chance_least(TOTALS, offered, trace.best[round]):
            return False
        if round == rounds:
            break
        row = trace.losses[round]
        game.source.emit(round, trace.everyone, game.rng, row)
        for word in range(len(memory)):
            saved[word] = memory[word]
        for i in range(len(row)):
            if row[i] > 0:
                player.posterior.update(round, trace.everyone[i : i + 1], row[i : i + 1])
                if not player.posterior.chance_least(TOTALS, offered, law.chances):
                    return False
                trace.best_if_lost[round, i] = law.chances[i]
                for word in range(len(memory)):
                    memory[word] = saved[word]
        if player.weigh(key, run, round, round, offered, law) < 0:
            return False
        count = player.feedback.reveal(round, offered, player.seen, 1)
        for k in range(count):
            player.losses[k] = row[player.seen[k]]
        for i in range(len(row)):
            trace.played[round, i] = law.chances[i]
        player.observe(round, offered, 1, count)
    return True


def along_runs(setting: Setting, policy: Policy, runs: int, key: int) -> Analysis:
    """The analysis of `policy`, as means over `runs` tables drawn from the prior."""
    actions, prior, rounds = setting.actions, as_prior(setting.prior), setting.horizon or 0
    d = len(actions.options)
    if rounds * d > MAX_TRACE_CELLS or runs * rounds * d > MAX_TRACED_CELLS:
        raise LowlossError(
            f"{runs:,} runs of {rounds:,} rounds × {d:,} options are past the limits of "
            f"{MAX_TRACE_CELLS:,} cells a run and {MAX_TRACED_CELLS:,} in all."
        )
    unknown = LowlossError(
        f"under {prior!r} and {actions!r} the chance of each action to be best is not known "
        "exactly, so its information cannot be measured. Use one option a round, or Scenarios."
    )
    facts = facts_of(prior, actions, rounds)
    if facts is None or not actions._start().picks_one():
        raise unknown

    game, memory = pack(
        Job(setting, policy, prior, None, constant([rounds], np.int64), key).start()
    )
    fresh, saved, law = memory.copy(), memory.copy(), new_law(d)
    losses, played, best_if_lost = np.zeros((3, rounds, d))
    trace = Trace(losses, np.zeros((rounds + 1, d)), played, best_if_lost, np.arange(d))
    names = [field.name for field in fields(Steps)]
    sums, squares = np.zeros((2, len(names), rounds))
    totals, best_losses = np.zeros((runs, len(names))), np.zeros(runs)
    for run in range(runs):
        memory[:] = fresh
        if not follow(game, memory, saved, law, trace, key, run):
            raise unknown
        terms = _terms(trace)
        steps = np.array([getattr(terms, name) for name in names])
        sums += steps
        squares += steps**2
        totals[run], best_losses[run] = steps.sum(axis=1), trace.losses.sum(axis=0).min()

    means = sums / runs
    errors = np.sqrt(np.maximum(squares / runs - means**2, 0) / (runs - 1))
    total_error = dict(
        zip(names, (totals.std(axis=0, ddof=1) / np.sqrt(runs)).tolist(), strict=True)
    )
    by_round, first = Steps(*means), trace.best[0]
    regret, loss = float(by_round.regret.sum()), float(by_round.loss.sum())
    chances = dict(zip(actions.options, first.tolist(), strict=True))
    return Analysis(
        regret=regret,
        loss=loss,
        best_loss=float(best_losses.mean()),
        max_best_loss=facts.cap,
        entropy=float(entropy(first)),
        coordinate_entropy=float(coordinate_entropy(first)),
        best_actions={(option,): p for option, p in chances.items() if p > 0},
        best_options=chances,
        rounds=by_round,
        stderr=StandardErrors(
            total_error["regret"], total_error["loss"], dict(zip(names, errors, strict=True))
        ),
        _nodes=None,
        _game=None,
    )


def _terms(trace: Trace) -> Steps:
    chances = np.clip(trace.best, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    before, after, losses = chances[:-1], chances[1:], trace.losses
    gain = divergence_terms(after, before).sum(axis=1)
    # E[loss of i, and i is best] = E[loss of i × P(i is best | that loss)].
    return Steps(
        loss=(losses * trace.played).sum(axis=1),
        regret=(losses * (trace.played - trace.best_if_lost)).sum(axis=1),
        positive_regret=(losses * np.maximum(before - after, 0)).sum(axis=1),
        option_positive_regret=(losses * np.maximum(before - trace.best_if_lost, 0)).sum(axis=1),
        information_gain=gain,
        coordinate_information_gain=gain + divergence_terms(1 - after, 1 - before).sum(axis=1),
    )
