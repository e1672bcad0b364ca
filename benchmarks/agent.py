"""The cost of `choose` + `observe` from Python, against a hand-written NumPy loop.

    python benchmarks/agent.py

Each figure is the least CPU time of several batches, taken in turn with the loop's.
"""

import heapq
import time
from collections.abc import Callable

import numpy as np

import lowloss as ll

Loop = Callable[[int], None]

BATCHES = 7
SIZES = (10, 100, 1000)


def coins(d: int) -> Callable[[int], float]:
    """Tosses for options that fail 1% to 30% of the time."""
    rng = np.random.default_rng(0)
    rates, draws = rng.uniform(0.01, 0.3, d).tolist(), rng.random(2**16).tolist()
    place = 0

    def toss(option: int) -> float:
        nonlocal place
        place = (place + 1) & 0xFFFF
        return 1.0 if draws[place] < rates[option] else 0.0

    return toss


def numpy_loop(d: int) -> Loop:
    rng, toss, a, b = np.random.default_rng(1), coins(d), np.ones(d), np.ones(d)

    def play(rounds: int) -> None:
        for _ in range(rounds):
            i = rng.beta(a, b).argmin()
            x = toss(i)
            a[i] += x
            b[i] += 1 - x

    return play


def agent_loop(d: int, *parts: object, **settings: object) -> Loop:
    agent, toss = ll.Agent(ll.Choose(d), *parts, seed=1, **settings), coins(d)

    def play(rounds: int) -> None:
        for _ in range(rounds):
            decision = agent.choose()
            option = decision.options[0]
            agent.observe(decision.id, {option: toss(option)})

    return play


def objective_loop(d: int) -> Loop:
    objective, toss = ll.Objective(failure=1, per_second=1), coins(d)
    agent = ll.Agent(ll.Choose(d), seed=1, objective=objective)
    noise = np.random.default_rng(3).lognormal(-1, 0.5, 2**16).tolist()

    def play(rounds: int) -> None:
        for _ in range(rounds):
            decision = agent.choose()
            option = decision.options[0]
            seconds = (1 + option / d) * noise[decision.round & 0xFFFF]
            agent.observe(decision.id, {option: ll.Outcome(toss(option) > 0, seconds)})

    return play


def late_loop(d: int, mean_delay: float) -> Loop:
    """1,000 requests a second in rounds of a second, reported after exponential delays."""
    agent, toss = ll.Agent(ll.Choose(d), seed=1, round_length=1, probabilities=False), coins(d)
    delays = (mean_delay * np.random.default_rng(2).exponential(size=2**16)).tolist()
    waiting: list[tuple[float, str, int]] = []
    request = 0

    def play(rounds: int) -> None:
        nonlocal request
        for _ in range(rounds):
            request += 1
            now = request / 1000
            decision = agent.choose(at=now)
            heapq.heappush(
                waiting, (now + delays[request & 0xFFFF], decision.id, *decision.options)
            )
            while waiting and waiting[0][0] <= now:
                _, decision_id, option = heapq.heappop(waiting)
                agent.observe(decision_id, {option: toss(option)})

    return play


def microseconds(loops: list[Loop], rounds: int, warm_up: int = 2000) -> list[float]:
    """Each loop's time a round."""
    best = [np.inf] * len(loops)
    for loop in loops:
        loop(warm_up)
    for _ in range(BATCHES):
        for k, loop in enumerate(loops):
            start = time.process_time()
            loop(rounds)
            best[k] = min(best[k], (time.process_time() - start) / rounds * 1e6)
    return best


def show(label: str, ours: float, theirs: float, against: str, target: str) -> None:
    print(f"{label:<52}{ours:8.1f} µs {ours / theirs:6.2f} × {against} ({theirs:.1f} µs) {target}")


def main() -> None:
    for d in SIZES:
        policies = (ll.Thompson(), ll.Tracking())
        agents = [agent_loop(d, ll.Bernoulli(), each, probabilities=False) for each in policies]
        loop, *times = microseconds([numpy_loop(d), *agents], 4000)
        for policy, ours in zip(policies, times, strict=True):
            label = f"d = {d}, Bernoulli, {policy!r}, no probabilities"
            show(label, ours, loop, "the NumPy loop", "target < 1")
    for d, most in ((10, 10), (100, 30)):
        loop, ours = microseconds([numpy_loop(d), agent_loop(d)], 500)
        show(f"d = {d}, the default agent", ours, loop, "the NumPy loop", f"target ≤ {most}")
    loop, ours = microseconds([numpy_loop(10), agent_loop(10, round_length=1)], 500)
    show("d = 10, with a clock", ours, loop, "the NumPy loop", "target ≤ 4.5")
    plain, ours = microseconds([agent_loop(10), objective_loop(10)], 500)
    show("d = 10, with an Objective", ours, plain, "a plain decision", "target ≤ 2")
    prompt, *times = microseconds([late_loop(10, delay) for delay in (0, 0.05, 2)], 2000, 10_000)
    for delay, ours in zip((0.05, 2), times, strict=True):
        show(f"d = 10, 1,000 requests/s, mean delay {delay} s", ours, prompt, "no delay", "")
    old = agent_loop(10)
    old(10**6)
    late, early = np.min([microseconds([old, agent_loop(10)], 100, 700) for _ in range(5)], axis=0)
    show("d = 10, default, round 1e6", late, early, "round 1e3", "target ≈ 1")


if __name__ == "__main__":
    main()
