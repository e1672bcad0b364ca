"""Play the default agent in worlds whose traits are mixed at random, beside six simple policies.

    python benchmarks/boards/mixes.py [--count N] [--first SEED] [--only TRAIT]

A world has a kind of outcome, a kind of change, a way of reporting, a clock, a size and a length,
each drawn apart from the others, so no rule for one case can win. The score is regret against a
player who knows the expected outcomes. A ratio is (ours + slack) / (theirs + slack), where slack is
2% of the regret of uniform choice, and "theirs" is the simple policy that is best for that kind of
outcome and of change. A blunder is over half the regret of uniform choice, and over three times
that policy's.
"""

# Only these functions of NumPy's can be seeded inside Numba.
# ruff: noqa: NPY002

import argparse
import warnings
from collections import defaultdict

import numpy as np
from numba import njit

OUTCOMES = ("failures", "coin flips", "conversions", "revenue", "latencies", "scores")
CHANGES = ("steady", "daily cycle", "outages", "a switch", "wander")
REPORTS = ("prompt", "scattered", "batches", "counts")
CLOCKS = ("no clock", "at", "round_length")
STEPS, SLACK, EPOCH = 1000, 0.02, 1_790_000_040


def between(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


class World:
    """`means` has a row for each of STEPS stretches of time, in the outcomes' own direction."""

    def __init__(self, seed):
        rng, self.seed = np.random.default_rng([seed, 7]), seed
        self.outcome, self.change = OUTCOMES[seed % 6], CHANGES[seed // 6 % 5]
        self.reports, self.clock = rng.choice(REPORTS), rng.choice(CLOCKS)
        self.d, self.rewards = (
            int(between(rng, 2, 21)),
            self.outcome in ("conversions", "revenue", "scores"),
        )
        rare = self.outcome in ("conversions", "revenue")
        self.rounds = int(between(rng, 3_000 * (1 + 4 * rare), 100_000)) * (
            5 if self.reports == "counts" else 1
        )
        self.means = self.changed(rng, np.tile(self.levels(rng), (STEPS, 1)))
        self.losses = 1 - self.means if self.rewards else self.means
        self.gaps = self.losses - self.losses.min(axis=1, keepdims=True)
        self.step = np.arange(self.rounds) * STEPS // self.rounds
        self.luck, spread = rng.random(self.rounds), rng.uniform(0.2, 0.8)
        self.size, self.order = (
            rng.lognormal(-(spread**2) / 2, spread, self.rounds),
            between(rng, 0.01, 0.1),
        )
        if self.outcome == "revenue":
            self.gaps = self.gaps * self.order
        self.gap_seconds = between(rng, 0.01, 10)
        # A report of decision t comes just before decision due[t].
        turns, lag = np.arange(self.rounds), int(self.rounds / between(rng, 50, 1000))
        self.due = {
            "prompt": turns + 1,
            "scattered": turns + 1 + rng.exponential(lag, self.rounds).astype(int),
        }.get(self.reports, (turns // lag + 1) * lag)
        self.traits = [
            self.outcome,
            self.change,
            self.reports,
            self.clock,
            "long" if self.rounds > 30_000 else "short",
            "many options" if self.d > 6 else "few options",
        ]

    def levels(self, rng):
        low, high, spread = {
            "failures": (0.003, 0.05, 5),
            "coin flips": (0.2, 0.45, 1.4),
            "conversions": (0.005, 0.05, 2),
            "revenue": (0.01, 0.05, 2),
            "latencies": (0.002, 0.05, 3),
            "scores": (0.3, 0.5, 1.3),
        }[self.outcome]
        return between(rng, low, high) * between(rng, 1, spread, self.d)

    def changed(self, rng, means):
        low, high, (worst, best) = (
            means.min(),
            means.max(),
            means[0].argsort()[[0, -1] if self.rewards else [-1, 0]],
        )
        if self.change == "daily cycle":
            means *= (
                1
                + rng.uniform(0.2, 0.5)
                * np.sin(np.arange(STEPS) / between(rng, 10, 80) + 7 * rng.random())[:, None]
            )
        elif self.change == "outages":
            for option in rng.integers(self.d, size=2 * self.d):
                start = rng.integers(STEPS)
                means[start : start + int(between(rng, 3, 80)), option] = (
                    0 if self.rewards else 0.3 if self.outcome == "latencies" else 1
                )
        elif self.change == "a switch":
            after = means[rng.integers(200, 600) :]
            if rng.random() < 0.5:
                after[:, worst] = (
                    high * rng.uniform(1.1, 1.4) if self.rewards else low * rng.uniform(0.4, 0.8)
                )
            else:
                after[:, best] = low * 0.9 if self.rewards else high * 1.1
        elif self.change == "wander":
            means *= np.exp(
                np.cumsum(
                    rng.normal(0, np.log(high / low) * between(rng, 0.01, 0.04), means.shape),
                    axis=0,
                )
            )
        return np.minimum(means, 0.4 if self.outcome == "latencies" else 1)

    def table(self):
        """Every option's outcome in every round."""
        means, luck, size = self.means[self.step], self.luck[:, None], self.size[:, None]
        if self.outcome == "latencies":
            return np.minimum(means * size, 1)
        if self.outcome == "scores":  # one to five stars
            return (
                sum(
                    coin[:, None] < means
                    for coin in np.random.default_rng(self.seed).random((4, self.rounds))
                )
                / 4
            )
        return (luck < means) * (
            np.minimum(self.order * size, 1) if self.outcome == "revenue" else 1.0
        )

    def regret(self, chosen):
        return self.gaps[self.step, chosen].sum()


@njit
def simple(losses, due, arrivals, explores, memory, seed):
    """Thompson sampling on a normal law, or else the best mean with a share of random choices.

    It forgets over `memory` reports.
    """
    np.random.seed(seed)
    rounds, d = losses.shape
    count, total, chosen, heard = np.zeros(d), np.zeros(d), np.zeros(rounds, np.int64), 0
    mean, square, kept = 0.0, 0.0, 1 - 1 / memory
    for t in range(rounds):
        while heard < rounds and due[arrivals[heard]] <= t:
            option, heard = chosen[arrivals[heard]], heard + 1
            loss = losses[arrivals[heard - 1], option]
            mean += (loss - mean) / heard
            square += ((loss - (total[option] + mean) / (count[option] + 1)) ** 2 - square) / heard
            for other in range(d):
                if explores == 0 or other == option:
                    count[other] *= kept
                    total[other] *= kept
            count[option] += 1
            total[option] += loss
        if heard < 3 * d or square == 0 or np.random.random() < explores:
            chosen[t] = np.random.randint(d)
            continue
        least = np.inf
        for option in range(d):
            score = (total[option] + mean) / (count[option] + 1)
            if explores == 0:
                score += np.random.normal() * np.sqrt(square / (count[option] + 1))
            if score < least:
                least, chosen[t] = score, option
    return chosen


RIVALS = {
    "sampler": (0.0, 1e18),
    "sampler, 30,000": (0.0, 3e4),
    "sampler, 3,000": (0.0, 3e3),
    "mean": (0.03, 1e18),
    "average, 1,000": (0.03, 1e3),
    "average, 30": (0.03, 30.0),
}


def default_agent(world, table):
    """lowloss with no settings but the direction and the clock, through its public API."""
    import lowloss as ll

    settings = {"round_length": "1m"} if world.clock == "round_length" else {}
    agent = ll.Agent(
        ll.Choose(world.d), rewards=world.rewards, seed=world.seed, probabilities=False, **settings
    )
    # Not the stream of the scores' coins, or the number that picks an option would also score it.
    chosen, rng = np.zeros(world.rounds, int), np.random.default_rng([world.seed, 8])

    def at(t):
        return None if world.clock == "no clock" else EPOCH + float(t * world.gap_seconds)

    if world.reports == "counts":
        for turns in np.split(np.arange(world.rounds), np.flatnonzero(np.diff(world.due)) + 1):
            law = agent.probabilities(at=at(turns[0]))
            chances = np.array([law[option] for option in range(world.d)])
            picks = chosen[turns] = rng.choice(world.d, len(turns), p=chances / chances.sum())
            totals, counts = (
                np.bincount(picks, table[turns, picks], world.d),
                np.bincount(picks, minlength=world.d),
            )
            agent.record(
                {k: (float(totals[k]), int(counts[k])) for k in range(world.d)}, at=at(turns[-1])
            )
        return chosen
    waiting, due = defaultdict(list), world.due.tolist()
    for t in range(world.rounds):
        for id, option, outcome in waiting.pop(t, ()):
            agent.observe(id, {option: outcome}, at=at(t))
        decision = agent.choose(at=at(t))
        (option,) = chosen[t : t + 1] = decision.options
        waiting[due[t]].append((decision.id, option, float(table[t, option])))
    return chosen


def play(world, player):
    """Our regret and each rival's, as shares of that of uniform choice."""
    table = world.table()
    losses, arrivals = 1 - table if world.rewards else table, np.argsort(world.due, kind="stable")
    theirs = [
        np.mean(
            [
                world.regret(simple(losses, world.due, arrivals, *how, 3 * world.seed + k))
                for k in range(3)
            ]
        )
        for how in RIVALS.values()
    ]
    return (
        np.array([world.regret(player(world, table)), *theirs])
        / world.gaps.mean(axis=1)[world.step].sum()
    )


def score(count=150, first=0, only="", player=default_agent, make_world=World):
    """Print one line a trait, and return the summary."""
    warnings.simplefilter("ignore")
    cells, traits, blunders = defaultdict(list), defaultdict(list), []
    for world in map(make_world, range(first, first + count)):
        if not only or only in world.traits:
            cells[world.outcome, world.change].append(
                (world.seed, world.traits, play(world, player))
            )
    for games in cells.values():
        best = 1 + np.log([shares[1:] + SLACK for *_, shares in games]).mean(axis=0).argmin()
        for seed, names, shares in games:
            blunders += [seed] * bool(shares[0] > max(0.5, 3 * shares[best]))
            for name in ["all", *names]:
                traits[name].append(np.log((shares[0] + SLACK) / (shares[best] + SLACK)))
    ratios = {name: float(np.exp(np.mean(logs))) for name, logs in traits.items()}
    for name in sorted(ratios, key=ratios.get):
        print(f"{name:14} {ratios[name]:5.2f} x in {len(traits[name])} worlds", flush=True)
    summary = {
        "mean_ratio": ratios["all"],
        "worst_trait": max(ratios.values()),
        "blunder_share": len(blunders) / len(traits["all"]),
    }
    print("blunders:", sorted(blunders), {key: round(value, 3) for key, value in summary.items()})
    return summary


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=150)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", default="")
    score(**vars(parser.parse_args()))
