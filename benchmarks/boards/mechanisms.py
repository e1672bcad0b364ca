"""What the boards lose without each mechanism of the default agent.

    python benchmarks/boards/mechanisms.py [FOLDER] [--count N] [--first SEED] [--only NAME ...]

A figure is the regret without the mechanism over the regret with it, on the same worlds, with the
boards' own slack. FOLDER holds real tables, as for scoreboard.py; those of one choice are played
warm and cold. Games run in a compiled loop, in which a late report is learned when it arrives.
A mechanism is switched off by changing its constants, in a process of its own.
"""

import argparse
import importlib
import multiprocessing
from pathlib import Path

import mixes
import numpy as np
import scoreboard
import traffic
import worlds

import lowloss as ll
from lowloss.compiled.jit import kernel
from lowloss.engine.player import new_player
from lowloss.feedback import Feedback
from lowloss.models import bank
from lowloss.models.outages import new_outages
from lowloss.policies.base import AWAITED, Setting

LONGEST = 200_000


def bank_with(column, value):
    """The same filters, with one size or time changed where it is in use."""
    whole = bank.new_bank()
    changed = whole.copy()
    changed[column] = np.where(whole[column] > 0, value, 0)
    return {"models.filters.new_bank": lambda _: changed}


def only_moving(_):
    whole = bank.new_bank()
    return whole[:, bank.moves(whole) > 0].copy()


WITHOUT = {
    "nothing": {},
    "dispersion": {"models.noise._LEAST_NOISE": 1e6},
    "centre": {"models.filters._VAGUE": 1e-9},
    "still filters": {"models.filters.new_bank": only_moving},
    "drift": bank_with(bank.LEVEL_TIME, np.inf),
    "wander": bank_with(bank.WANDER, 1e-6),
    "tide": bank_with(bank.TIDE, 1e-6),
    "own weights": {"models.weights._UNLIKE": 1e-9},
    "spikes": {"models.filters._MOST_SURPRISE": 1e300},
    "outages": {"models.prior.new_outages": lambda d: new_outages(d, hazards=(0.0, 0.0))},
    "cycle": {"models.periods._THRESHOLD": np.inf},
    "optimism": {"policies.explorer._OPTIMISM": 1e-6},
    "return from an outage": {"policies.explorer._CONFIRMING": 1e9},
    "unseen outages": {"models.outages.GUESSED": 1e300},
    "rechecks": {},
    "awaited tries": {"models.belief._LATEST_BATCH": 0.0},
    "offers": {"models.belief.KINDS": 1},
    "open requests": {"agent.evidence.trouble._NEGLIGIBLE": np.inf},
    "load": {"agent.load.capacity.ALONE": np.inf},
}
# These act only in a live agent, and with the others here they also play traffic.py's incidents.
LIVE = "offers", "open requests", "load"
ON_TRAFFIC = "nothing", "outages", "return from an outage", "unseen outages", *LIVE


@kernel
def play(player, losses, due, arrivals, as_counts, awaits, key, everything, chosen, sums):
    heard, (rounds, d) = 0, losses.shape
    for t in range(rounds):
        while heard < rounds and due[arrivals[heard]] <= t:
            sent, heard = arrivals[heard], heard + 1
            sums[0, chosen[sent]] += losses[sent, chosen[sent]]
            sums[1, chosen[sent]] += 1
            if not as_counts or heard == t:
                size = 0
                for i in range(d):
                    if sums[1, i]:
                        player.seen[size], player.counts[size] = i, sums[1, i]
                        player.losses[size] = min(sums[0, i] / sums[1, i], 1.0)
                        player.tries[AWAITED, i] = max(player.tries[AWAITED, i] - 1, 0)
                        sums[0, i], sums[1, i], size = 0, 0, size + 1
                player.observe(0 if as_counts else heard - 1, everything, size, size)
        player.choose(key, 0, t, 0 if as_counts else heard, everything)
        chosen[t] = player.seen[0]
        player.tries[AWAITED, chosen[t]] += awaits and not as_counts


def choices(name, losses, seed, history=None, due=None, as_counts=False):
    rounds, d = losses.shape
    prior = ll.Levels() if history is None else ll.fit_prior(ll.LossTable(history, range(d)))
    policy = ll.Tracking(recheck=0) if name == "rechecks" else ll.Tracking()
    feedback = Feedback.of("semi-bandit", tuple(range(d)), 1, None)
    player = new_player(policy, Setting(ll.Choose(d), prior, feedback, None))
    due, chosen = np.arange(1, rounds + 1) if due is None else due, np.zeros(rounds, np.int64)
    reports = due, due.argsort(kind="stable"), bool(as_counts), name != "awaited tries"
    scratch = np.ones(d, bool), chosen, np.zeros((2, d))
    play(player, np.array(losses, float, order="C"), *reports, seed, *scratch)
    return chosen


def on_mixes(name, count, first):
    for world in map(mixes.World, range(first, first + count)):
        if world.rounds <= LONGEST:
            losses = 1 - world.table() if world.rewards else world.table()
            chosen = choices(name, losses, world.seed, None, world.due, world.reports == "counts")
            yield world.regret(chosen) / world.gaps.mean(axis=1)[world.step].sum() + mixes.SLACK


def on_worlds(name, count, first):
    kinds, past = list(worlds.KINDS.values()), worlds.PAST
    for seed in range(first, first + 2 * count):
        rng = np.random.default_rng(seed)
        means, losses = kinds[seed // 2 % len(kinds)](rng, int(worlds.between(rng, 2, 13)))
        chosen = choices(name, losses[past:], seed, losses[:past] if seed % 2 else None)
        gaps = means[past:] - means[past:].min(axis=1, keepdims=True)
        yield gaps[np.arange(len(chosen)), chosen].sum() / gaps.mean(axis=1).sum() + worlds.SLACK


def on_tables(name, folder, first):
    for task in scoreboard.load_tasks(folder) if folder else ():
        for history in (task.history, None) if task.m == 1 else ():
            chosen = choices(name, task.future, first, history)
            yield task.future[np.arange(len(chosen)), chosen].sum() - task.floor + 1


def on_traffic(first):
    """At the two slower paces, and with no context."""
    for incident in [name for name in traffic.INCIDENTS if "countr" not in name]:
        for seed in [seed for seed in range(first, first + 3) if seed % 3 < 2]:
            yield max(traffic.excess_failures(incident, seed, traffic.DefaultAgent), 0) + 5


def log_scores(name, folder, count, first, live):
    for path, value in WITHOUT[name].items():
        module, _, constant = path.rpartition(".")
        names = vars(importlib.import_module(f"lowloss.{module}"))
        assert constant in names, path
        names[constant] = value
    boards = on_mixes(name, count, first), on_worlds(name, count, first)
    boards = [()] * 3 if name in LIVE else [*boards, on_tables(name, folder, first)]
    boards.append(on_traffic(first) if live and name in ON_TRAFFIC else ())
    return [np.log(list(board)) for board in boards]


def compared(part, whole):
    if not len(part):
        return " " * 12
    gaps = part - whole
    return f"{np.exp(gaps.mean()):.2f} ± {gaps.std() / len(gaps) ** 0.5:.2f} "


def main(folder, count, first, only):
    print(
        f"{'without':22} {'mixes':12} {'worlds':12} {'tables':12} traffic   (± one standard error)"
    )
    live = not set(only).isdisjoint(ON_TRAFFIC)
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        whole = pool.apply(log_scores, ("nothing", folder, count, first, live))
        for name in [name for name in WITHOUT if name in only and name != "nothing"]:
            found = pool.apply(log_scores, (name, folder, count, first, live))
            print(f"{name:22}", *map(compared, found, whole), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", nargs="+", choices=WITHOUT, default=WITHOUT, metavar="NAME")
    main(**vars(parser.parse_args()))
