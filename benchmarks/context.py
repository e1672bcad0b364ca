"""A decision with context and its update, against Vowpal Wabbit, and as the record grows.

Times are CPU time, and include the growing of trees. The millionth decision
takes minutes to reach: pass --long for it. Needs the [bench] extra.
"""

import sys
import time

import numpy as np
import vowpalwabbit

import lowloss as ll

OPTIONS, FEATURES, REQUESTS = 10, 20, 20_011
NAMES = [f"f{j}" for j in range(FEATURES)]


def world():
    """Requests of 20 numbers, and losses that depend on them."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(REQUESTS, FEATURES))
    rates = 1 / (1 + np.exp(1 - features @ rng.normal(0, 0.3, (FEATURES, OPTIONS))))
    contexts = [dict(zip(NAMES, row, strict=True)) for row in features.tolist()]
    return contexts, (1.0 * (rng.random(rates.shape) < rates)).tolist()


def lowloss_step():
    agent = ll.Agent(ll.Choose(OPTIONS), seed=0)

    def step(context, losses):
        decision = agent.choose(context=context)
        (option,) = decision.options
        agent.observe(decision.id, {option: losses[option]})
        return losses[option]

    return step


def vowpal_step():
    # Without the interaction, its choice could not depend on the context.
    model, rng = vowpalwabbit.Workspace("--cb_explore_adf -q sa --quiet"), np.random.default_rng(0)
    actions = [f"|a o{i}" for i in range(OPTIONS)]

    def step(context, losses):
        lines = ["shared |s " + " ".join(f"{n}:{x:.6g}" for n, x in context.items()), *actions]
        chances = model.predict(lines)
        ends = np.cumsum(chances)
        i = int(ends.searchsorted(rng.random() * ends[-1]))
        lines[i + 1] = f"0:{losses[i]}:{chances[i]} {actions[i]}"
        model.learn(lines)
        return losses[i]

    return step


def play(step, requests, start, stop):
    """Microseconds a decision, and the mean loss."""
    contexts, losses = requests
    began = time.process_time()
    total = sum(step(contexts[k % REQUESTS], losses[k % REQUESTS]) for k in range(start, stop))
    return (time.process_time() - began) / (stop - start) * 1e6, total / (stop - start)


def in_turns(steps, requests, start):
    """`play` for 10,000 decisions. Taking turns cancels changes in the machine's speed."""
    turns = [
        [play(step, requests, first, first + 2000) for step in steps.values()]
        for first in range(start, start + 10_000, 2000)
    ]
    return dict(zip(steps, np.mean(turns, axis=0), strict=True))


def main():
    requests, last = world(), 1_000_000 if "--long" in sys.argv else 100_000
    steps = {"lowloss": lowloss_step(), "Vowpal Wabbit": vowpal_step()}
    for step in steps.values():
        play(step, requests, 0, 5000)
    early = in_turns(steps, requests, 5000)
    play(steps["lowloss"], requests, 15_000, last - 10_000)
    late = in_turns(steps, requests, last - 10_000)
    for near, figures in ((10_000, early), (last, late)):
        for name, (cost, loss) in figures.items():
            ratio = cost / figures["Vowpal Wabbit"][0]
            print(f"{name:14} near {near:9,} {cost:6.0f} µs {ratio:5.2f} ×  loss {loss:.3f}")


if __name__ == "__main__":
    main()
