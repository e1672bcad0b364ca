"""Route simulated requests with lowloss's default Agent, and with what gateways use today.

    python benchmarks/boards/traffic.py [--count N] [--first SEED] [--only INCIDENT]

Time is virtual. Six providers serve ten minutes of requests at 3, 30 or 150 a second. Answers take
about a second, so many requests are in flight. A request times out after 10 s, and a failed one is
retried once elsewhere. Every router gets three days of probes, one a minute, as history. The score
is expected failed attempts, beyond those of a best provider that is never in trouble. A ratio is
(ours + 5) / (theirs + 5), where "theirs" is the rival that is best for that incident.
"""

import argparse
import heapq
import inspect
import math
import random
from collections import deque

import numpy as np

PROVIDERS, SECONDS, TIMEOUT, EPOCH = list("abcdef"), 600, 10.0, 1_790_000_040
COUNTRIES = [f"country_{k}" for k in range(12)]
INCIDENTS = (
    "calm",
    "errors",
    "brownout",
    "creep",
    "hang",
    "flapping",
    "stated limits",
    "hidden limits",
    "one country",
    "all countries",
)


class World:
    def __init__(self, incident, seed):
        rng = np.random.default_rng(seed)
        self.incident, self.pace = incident, (3, 30, 150)[seed % 3]
        rates = rng.uniform(0.002, 0.006) * np.cumprod([1, *rng.uniform(1.3, 2, 5)])
        self.rate = dict(zip(rng.permutation(PROVIDERS).tolist(), rates, strict=True))
        self.best = min(self.rate, key=self.rate.get)
        self.delay = dict(zip(PROVIDERS, rng.uniform(0.3, 1.3, 6), strict=True))
        self.start, self.length = rng.uniform(100, 200), rng.uniform(40, 120)
        self.capacity = (
            dict(zip(PROVIDERS, self.pace * rng.uniform(0.25, 0.5, 6), strict=True))
            if "limits" in incident
            else {}
        )
        self.tokens, self.filled = (
            dict.fromkeys(self.capacity, 1.0),
            dict.fromkeys(self.capacity, 0.0),
        )
        self.probes = (rng.random((4320, 6)) < [self.rate[p] for p in PROVIDERS]).astype(float)
        for option in range(6):
            for start in rng.integers(4300, size=3):
                self.probes[start : start + rng.integers(1, 8), option] = 1

    def attempt(self, provider, country, t):
        """The chance to fail, and the seconds that a failure takes (None: as long as a success)."""
        if self.capacity:
            per_second = self.capacity[
                provider
            ]  # a bucket that holds one second's worth, and at least one
            tokens = min(
                max(per_second, 1), self.tokens[provider] + (t - self.filled[provider]) * per_second
            )
            self.tokens[provider], self.filled[provider] = tokens - (tokens >= 1), t
            if tokens < 1:
                return 1.0, 0.02
        since, incident = t - self.start, self.incident
        if provider == self.best and since >= 0:
            if incident == "creep":
                return 0.06, None
            if incident == "flapping" and since < 300 and since % 30 < 10:
                return 1.0, 0.03
            if incident == "one country" and country == COUNTRIES[1]:
                return 1.0, 0.03
            if since < self.length and incident in ("errors", "all countries", "brownout", "hang"):
                return (
                    0.2 if incident == "brownout" else 1.0,
                    TIMEOUT if incident == "hang" else 0.03,
                )
        return self.rate[provider], None


class Breaker:
    """Opens on 5 failures among the last 10, then lets one request through every 5 s.

    Among closed providers it takes the best of the history ("priority"), draws by capacity or rank
    ("weighted"), or takes the better of two by requests in flight ("least busy").
    """

    def __init__(self, world, seed, rule):
        self.rule, self.rng = rule, random.Random(seed)
        self.order = sorted(PROVIDERS, key=world.rate.get)
        stated = world.capacity if world.incident == "stated limits" else {}
        self.weight = stated or {p: 0.6**k for k, p in enumerate(self.order)}
        self.recent, self.retry_at = {p: deque(maxlen=10) for p in PROVIDERS}, {}
        self.busy = dict.fromkeys(PROVIDERS, 0)

    def choose(self, offered, country, t):
        due = [p for p in offered if self.retry_at.get(p, math.inf) <= t]
        closed = [p for p in self.order if p in offered and p not in self.retry_at] or offered
        if due:
            provider, self.retry_at[due[0]] = due[0], t + 5
        elif self.rule == "priority":
            provider = closed[0]
        else:
            drawn = self.rng.choices(
                closed, [self.weight[p] for p in closed], k=1 + (self.rule == "least busy")
            )
            provider = min(drawn, key=lambda p: self.busy[p] / self.weight[p])
        self.busy[provider] += 1
        return provider, bool(due)

    def observe(self, trial, provider, failed):
        self.busy[provider] -= 1
        if trial and not failed:
            self.retry_at.pop(provider, None)
            self.recent[provider].clear()
        elif provider not in self.retry_at:
            self.recent[provider].append(failed)
            if sum(self.recent[provider]) >= 5:
                self.retry_at[provider] = self.now + 5


class MovingAverage:
    def __init__(self, world, seed):
        self.rng, self.mean = random.Random(seed), dict(world.rate)

    def choose(self, offered, country, t):
        return self.rng.choice(offered) if self.rng.random() < 0.02 else min(
            offered, key=self.mean.get
        ), None

    def observe(self, key, provider, failed):
        self.mean[provider] += 0.02 * (failed - self.mean[provider])


class DefaultAgent:
    """Set up as the manual advises. Limits and context are passed once the package takes them."""

    def __init__(self, world, seed):
        import lowloss as ll

        times = np.datetime64(EPOCH, "s") + np.arange(-len(world.probes), 0) * 60
        settings = {"round_length": "auto", "expire_after": TIMEOUT + 1, "expired_outcome": 1}
        if world.incident == "stated limits" and hasattr(ll, "Limit"):
            settings["limits"] = {
                p: ll.Limit(per_second=float(n)) for p, n in world.capacity.items()
            }
        history = ll.LossTable(world.probes, PROVIDERS, times=times)
        self.agent = ll.Agent(
            ll.Choose(PROVIDERS), history=history, seed=seed, probabilities=False, **settings
        )
        self.tells = (
            "countr" in world.incident
            and "context" in inspect.signature(self.agent.choose).parameters
        )
        self.timed = "at" in inspect.signature(self.agent.observe).parameters

    def choose(self, offered, country, t):
        told = {"context": {"country": country}} if self.tells else {}
        decision = self.agent.choose(
            None if offered is PROVIDERS else offered, at=EPOCH + t, **told
        )
        return decision.options[0], decision.id

    def observe(self, key, provider, failed):
        self.agent.observe(
            key, {provider: failed}, **({"at": EPOCH + self.now} if self.timed else {})
        )


RIVALS = {
    "priority + breaker": lambda world, seed: Breaker(world, seed, "priority"),
    "weighted + breaker": lambda world, seed: Breaker(world, seed, "weighted"),
    "least busy + breaker": lambda world, seed: Breaker(world, seed, "least busy"),
    "moving average": MovingAverage,
}


def excess_failures(incident, seed, make_router):
    world, rng = World(incident, seed), random.Random(seed)
    router, t, events = make_router(world, seed), 0.0, []
    while (t := t + rng.expovariate(world.pace)) < SECONDS:
        events.append(
            (t, len(events), rng.choices(COUNTRIES, [1 / (k + 1) for k in range(12)])[0], None)
        )
    number = len(events)
    total = -number * world.rate[world.best]
    while events:
        t, _, country, answer = heapq.heappop(events)
        router.now, offered = t, PROVIDERS
        if answer:
            key, provider, failed, is_retry = answer
            router.observe(key, provider, failed)
            if is_retry or not failed:
                continue
            offered = [p for p in PROVIDERS if p != provider]
        provider, key = router.choose(offered, country, t)
        chance, seconds = world.attempt(provider, country, t)
        failed, usual = (
            int(rng.random() < chance),
            min(world.delay[provider] * rng.lognormvariate(0, 0.8), TIMEOUT),
        )
        total, number = total + chance, number + 1
        done = t + (seconds if failed and seconds else usual)
        heapq.heappush(events, (done, number, country, (key, provider, failed, answer is not None)))
    return total


def score(count=6, first=0, only="", make_router=DefaultAgent):
    """Print one line an incident, and return the summary."""
    routers, typical = [make_router, *RIVALS.values()], {}
    for incident in [incident for incident in INCIDENTS if only in incident]:
        table = [
            [excess_failures(incident, seed, make) for make in routers]
            for seed in range(first, first + count)
        ]
        ours, *theirs = typical[incident] = np.exp(np.log(np.maximum(table, 0) + 5).mean(axis=0))
        shown = "  ".join(
            f"{name} {value - 5:.0f}" for name, value in zip(RIVALS, theirs, strict=True)
        )
        print(
            f"{incident:14} {ours / min(theirs):5.2f} x   ours {ours - 5:.0f}  {shown}", flush=True
        )
    table = np.array(list(typical.values()))
    ratios = table[:, 0] / table[:, 1:].min(axis=1)
    summary = {
        "vs_best_single_rival": float(
            np.exp(np.log(table[:, :1] / table[:, 1:]).mean(axis=0)).max()
        ),
        "vs_best_rival_per_incident": float(np.exp(np.log(ratios).mean())),
        "worst_incident": float(ratios.max()),
    }
    print({key: round(value, 2) for key, value in summary.items()})
    return summary


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=6)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", default="")
    score(**vars(parser.parse_args()))
