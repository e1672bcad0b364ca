"""LiteLLM's strategies and lowloss, side by side through five incidents, in real time.

    python benchmarks/litellm_routing.py [SEED ...] [--only PLAYER ...]

Each player is a real Router in a process of its own, with three mock deployments. All get the same
streaming requests, each player a second after the last, lest they wait for each other's CPU time.
Each incident hits the deployment that is otherwise best, and a calm follows. A request costs what
the default objective says: 1 for each failed try, 0.1 for each second until its first token, and 10
for each dollar. The last column tells of a busy machine: how late the requests were sent.

Latency-based routing needs a dozen seeds. On some it leaves the best deployment for good, after one
slow answer, and so misses every incident.
"""

import argparse
import asyncio
import logging
import multiprocessing
import os
import random
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from integrations import litellm_setup, upstreams
from integrations.upstreams import BrokenStream, Brownout, Hang, Outage, Quota

# Each one's usual seconds, and its price for a request. By the objective a is best, and then b.
DEPLOYMENTS = {"a": (0.4, 0.002), "b": (0.6, 0.004), "c": (1.2, 0.001)}
INCIDENTS = {
    "outage": Outage(),
    "brownout": Brownout(0.3, slower=3),
    "hang": Hang(),
    "quota": Quota(15, seconds=10),
    "broken stream": BrokenStream(0.5),
}
PER_SECOND, INCIDENT, CALM, TIMEOUT = 5, 20, 15, 5

# A deployment is cooled down at its first failure. By default it takes a majority of failures.
WARY = {"allowed_fails": 0, "cooldown_time": 10}
STRATEGIES = (
    "simple-shuffle least-busy usage-based-routing-v2 latency-based-routing cost-based-routing"
)
PLAYERS = {
    **{name: {"routing_strategy": name, **WARY} for name in STRATEGIES.split()},
    # With no retries, a failure goes straight to the next in the list.
    "priority list": {"num_retries": 0, **WARY},
    "priority list, default cooldown": {"num_retries": 0},
    "lowloss": {},
}


def phases_of(seed):
    phases = [("calm", CALM)]
    for name in random.Random(seed).sample(list(INCIDENTS), len(INCIDENTS)):
        phases += [(name, INCIDENT), ("calm", CALM)]
    return phases


async def play(player, seed, ups, together):
    import litellm

    from lowloss.integrations.litellm import Steering
    from lowloss.integrations.litellm.steering import OBJECTIVE

    models = []
    for order, (name, (_, price)) in enumerate(DEPLOYMENTS.items(), 1):
        each = price / (upstreams.PROMPT_TOKENS + upstreams.COMPLETION_TOKENS)
        settings = {"input_cost_per_token": each, "output_cost_per_token": each, "timeout": TIMEOUT}
        settings |= {"order": order} if player.startswith("priority") else {}
        models.append(litellm_setup.deployment(ups[name], **settings))
        ups[name].spread = 0.3
    litellm.logging_callback_manager._reset_all_callbacks()
    router = litellm.Router(model_list=models, **PLAYERS[player])
    if player == "lowloss":
        Steering(router)

    async def request(tally):
        began, waited = time.perf_counter(), None
        try:
            ask = [{"role": "user", "content": "Say where this answer comes from, please."}]
            usage = {"include_usage": True}
            async for _ in await router.acompletion("chat", ask, stream=True, stream_options=usage):
                waited = waited or time.perf_counter() - began
        except Exception:
            tally["lost"] += 1
        tally.update(requests=1, seconds=waited or time.perf_counter() - began)

    def spent():
        """What the deployments have seen so far."""
        return Counter(
            failed=sum(up.seen["tries"] - up.seen["ok"] for up in ups.values()),
            dollars=sum(up.seen["ok"] * DEPLOYMENTS[name][1] for name, up in ups.items()),
        )

    await request(Counter())  # LiteLLM loads much at its first request.
    await asyncio.to_thread(together.wait)
    start = time.time() + list(PLAYERS).index(player)
    tallies = {name: Counter() for name in ("calm", *INCIDENTS)}
    arrivals, sending, due = random.Random(seed), [], start
    for name, seconds in phases_of(seed):
        ups["a"].incident, before, start = INCIDENTS.get(name), spent(), start + seconds
        while due < start:
            await asyncio.sleep(due - time.time())
            tallies[name]["late"] += time.time() - due
            sending.append(asyncio.create_task(request(tallies[name])))
            due += arrivals.expovariate(PER_SECOND)
        await asyncio.sleep(start - time.time())
        tallies[name].update(spent() - before)
    await asyncio.gather(*sending)
    for tally in tallies.values():
        tally["cost"] = (
            OBJECTIVE.failure * tally["failed"]
            + OBJECTIVE.per_second * tally["seconds"]
            + OBJECTIVE.per_cost * tally["dollars"]
        )
    return tallies


def process(player, seeds, together):
    runs, runner = [], asyncio.Runner()
    for seed in seeds:
        random.seed(seed)
        with upstreams.running(seed, **{name: x[0] for name, x in DEPLOYMENTS.items()}) as ups:
            runs.append(runner.run(play(player, seed, ups, together)))
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3])
    parser.add_argument("--only", nargs="+", choices=PLAYERS, default=PLAYERS, metavar="PLAYER")
    arguments = parser.parse_args()
    if Path(sys.executable) != litellm_setup.PYTHON.absolute():
        python = litellm_setup.PYTHON.absolute()
        os.execve(python, [python, "-u", __file__, *sys.argv[1:]], litellm_setup.environment())
    litellm_setup.import_litellm()
    import lowloss as ll
    from lowloss.integrations.litellm.steering import OBJECTIVE

    agent = ll.Agent(ll.Choose(3, 1), objective=OBJECTIVE)  # compiled once, for all to inherit
    for _ in range(20):
        decision = agent.choose()
        agent.observe(decision.id, {decision.options[0]: ll.Outcome(seconds=1)})
    for name in ("LiteLLM", "LiteLLM Router", "asyncio"):
        logging.getLogger(name).disabled = True

    players, forking = arguments.only, multiprocessing.get_context("fork")
    with forking.Manager() as manager, forking.Pool(len(players)) as pool:
        together = manager.Barrier(len(players), timeout=600)
        runs = pool.starmap(process, [(player, arguments.seeds, together) for player in players], 1)
    show(dict(zip(players, runs, strict=True)))


def show(runs):
    def mean(tallies, name):
        return sum(tally[name] for tally in tallies) / sum(tally["requests"] for tally in tallies)

    columns = "calm", *INCIDENTS, "all", "by seed", "failed tries", "lost", "first token", "late"
    print("| Cost of a request |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for player, seeds in runs.items():
        whole = [tally for run in seeds for tally in run.values()]
        cells = [f"{mean([run[name] for run in seeds], 'cost'):.3f}" for name in seeds[0]]
        cells.append(f"{mean(whole, 'cost'):.3f}")
        cells.append(", ".join(f"{mean(run.values(), 'cost'):.3f}" for run in seeds))
        cells += [f"{mean(whole, name):.1%}" for name in ("failed", "lost")]
        cells += [f"{mean(whole, 'seconds'):.2f} s", f"{1000 * mean(whole, 'late'):.0f} ms"]
        print(f"| {player} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
