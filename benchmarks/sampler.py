"""`simulate` and `replay` against a hand-written Numba loop, and two workers against one.

The loop draws `rng.beta` for every option in every round. Times are the least of a few turns.
"""

import time

import numba
import numpy as np
from tables import failures, latencies

import lowloss as ll

ROUNDS = 100_000
TURNS, PAIRS = 3, 21


@numba.njit
def numba_loop(rng, d, m, rounds):
    rates, a, b, draws = rng.random(d), np.ones(d), np.ones(d), np.empty(d)
    total = 0.0
    for _ in range(rounds):
        for i in range(d):
            draws[i] = rng.beta(a[i], b[i])
        for _ in range(m):
            best = 0
            for i in range(d):
                if draws[i] < draws[best]:
                    best = i
            draws[best] = 2.0
            loss = rng.random() < rates[best]
            a[best] += loss
            b[best] += 1 - loss
            total += loss
    return total


def least_seconds(work, *arguments, **keywords):
    """The CPU time of a call, after one that is not timed."""
    times = []
    for _ in range(TURNS + 1):
        started = time.process_time()
        work(*arguments, **keywords)
        times.append(time.process_time() - started)
    return min(times[1:])


def loop_micros(d, m=1):
    return least_seconds(numba_loop, np.random.default_rng(0), d, m, ROUNDS) / ROUNDS * 1e6


def simulate_micros(d, m, target="horizon", runs=10):
    game = ll.Choose(d, m), ll.Bernoulli(), ll.Thompson(target=target)
    seconds = least_seconds(ll.simulate, *game, horizon=ROUNDS, runs=runs, seed=1, workers=1)
    return seconds / (runs * ROUNDS) * 1e6


def speed_up():
    """One worker, then two at once: a shared machine changes speed within seconds."""
    game, times = (ll.Choose(100), ll.Bernoulli(), ll.Thompson()), []
    for workers in (1, 2):
        started = time.perf_counter()
        ll.simulate(*game, horizon=ROUNDS, runs=32, seed=1, workers=workers)
        times.append(time.perf_counter() - started)
    return times[0] / times[1]


def main():
    print(f"simulate, Bernoulli, Thompson, {ROUNDS:,} rounds, one worker; µs a round")
    for d, m, target in ((10, 1, 4), (100, 1, 30), (1000, 1, 110), (1000, 5, 8)):
        loop, whole, rate = loop_micros(d, m), simulate_micros(d, m), simulate_micros(d, m, "rate")
        print(
            f"  {m} of {d:<4}  Numba loop {loop:6.2f}  lowloss {whole:5.2f}  {loop / whole:5.1f} × "
            f'faster (target ≥ {target});  target="rate" {rate:5.2f}  {loop / rate:5.1f} ×'
        )

    print("replay, fitted prior, Tracking, 1 of 100; µs a round")
    loop = loop_micros(100)
    for make in (failures, latencies):
        table = make(25_000, 100)
        prior, future = ll.fit_prior(table[:5000]), table[5000:]
        seconds = least_seconds(ll.replay, future, ll.Choose(100), prior, runs=4, seed=1, workers=1)
        ours = seconds / (4 * len(future)) * 1e6
        print(
            f"  {type(prior).__name__:8}  Numba loop {loop:6.2f}  lowloss {ours:5.2f}  "
            f"{ours / loop:5.2f} × its time (target ≤ 2)"
        )

    low, middle, high = np.percentile([speed_up() for _ in range(PAIRS)], [25, 50, 75])
    print(
        f"two workers against one, 1 of 100: {middle:.2f} × (target ≥ 1.7); "
        f"the middle half of {PAIRS} pairs, {low:.2f} to {high:.2f}"
    )


if __name__ == "__main__":
    main()
