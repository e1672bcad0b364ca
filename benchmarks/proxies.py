"""The failures that users see behind the real HAProxy and nginx, with and without `lowloss steer`.

    python benchmarks/proxies.py [haproxy|nginx] [--seeds N] [--first SEED]

A host's setups run at the same time and get the same requests, each with three mock upstreams of
its own. Half are GETs, which the host retries, and half are POSTs, which it must not. Each incident
strikes one upstream, and over any three seeds in a row it strikes each. A seed takes a minute.
"""

import argparse
import asyncio
import random
import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from integrations.hosts import haproxy_with, nginx, recipe, short_folder, steering
from integrations.upstreams import BrokenStream, Brownout, Hang, Outage, Quota, running

RATE, LATENCIES, SPREAD = 100, {"a": 0.04, "b": 0.05, "c": 0.06}, 0.3
INCIDENT_SECONDS, CALM_SECONDS = 6, 5
INCIDENTS = {
    "outage": Outage(),
    "brownout": Brownout(0.3),
    "hang": Hang(),
    "quota": Quota(10, seconds=1),
    "broken": BrokenStream(0.5),
}

HAPROXY = """
    retries 2
    option redispatch 1
    retry-on all-retryable-errors
    http-request disable-l7-retry if METH_POST
    option httpchk GET /health
    timeout check 500ms
"""
CHECKS = "check inter 500ms fall 2 rise 3 observe layer7 on-error mark-down"
NGINX = """
    proxy_read_timeout 1s;
    proxy_next_upstream error timeout http_500 http_503 http_429;
"""


def start_haproxy(stack, folder, upstreams, balance="roundrobin", limit=1, steered=False):
    settings, servers = f"{HAPROXY}balance {balance}", f"{CHECKS} error-limit {limit}"
    stack.enter_context(haproxy_with(folder, upstreams, settings, servers, timeout="1s"))
    if steered:
        stack.enter_context(steering(*recipe("haproxy", folder, upstreams)[1]))


def start_nginx(stack, folder, upstreams, balance="", fails=1, steered=False):
    if steered:
        config, words = recipe("nginx", folder, upstreams)
        ready = stack.enter_context(steering(*words, "--port", 0)).ready
        config = config.replace("127.0.0.1:8751", ready.split()[-1])
    else:
        servers = "".join(f"server {u.address} max_fails={fails};" for u in upstreams.values())
        config = f"""
            upstream shop {{ {balance} {servers} }}
            server {{ listen unix:{folder}/front; location / {{ proxy_pass http://shop; }} }}"""
    stack.enter_context(nginx(folder, NGINX + config))


HOSTS = {
    "haproxy": (
        start_haproxy,
        {
            "roundrobin, error-limit 1": {},
            "roundrobin, error-limit 3": {"limit": 3},
            "leastconn, error-limit 1": {"balance": "leastconn"},
            "lowloss": {"steered": True},
        },
    ),
    "nginx": (
        start_nginx,
        {
            "round robin, max_fails 1": {},
            "round robin, max_fails 3": {"fails": 3},
            "least_conn, max_fails 1": {"balance": "least_conn;"},
            "lowloss": {"steered": True},
        },
    ),
}


async def request(front, method):
    """Whether it failed, and its seconds."""
    began = time.perf_counter()
    reader, writer = await asyncio.open_unix_connection(front)
    head = f"{method} / HTTP/1.1\r\nHost: shop\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    writer.write(head.encode())
    try:
        answer = await reader.read()
    except ConnectionError:
        answer = b""
    writer.close()
    whole = answer.startswith(b"HTTP/1.1 200") and answer[-2:] in (b"a\n", b"b\n", b"c\n")
    return not whole, time.perf_counter() - began


async def play(rigs, seed, late):
    """Each request's setup, phase, failure and seconds. `late` gets how late each was sent."""
    rng, sent, names = random.Random(seed), [], list(LATENCIES)
    phases = [("calm", None)]
    for place, phase in rng.sample(list(enumerate(INCIDENTS)), len(INCIDENTS)):
        phases += [(phase, names[(seed + place) % len(names)]), ("calm", None)]
    due = time.perf_counter()
    for phase, victim in phases:
        for _, upstreams in rigs.values():
            for name, upstream in upstreams.items():
                upstream.incident = INCIDENTS[phase] if name == victim else None
        ends = due + (INCIDENT_SECONDS if victim else CALM_SECONDS)
        while (due := due + rng.expovariate(RATE)) < ends:
            await asyncio.sleep(due - time.perf_counter())
            late.append(time.perf_counter() - due)
            method = rng.choice(["GET", "POST"])
            for setup in rng.sample(list(rigs), len(rigs)):
                sent.append((setup, phase, asyncio.create_task(request(rigs[setup][0], method))))
    return [(setup, phase, *await task) for setup, phase, task in sent]


def compare(host, seeds):
    start, setups = HOSTS[host]
    failures = {setup: defaultdict(int) for setup in setups}
    seconds, late = {setup: [] for setup in setups}, []
    for seed in seeds:
        with ExitStack() as stack:
            rigs = {}
            for setup, settings in setups.items():
                folder = stack.enter_context(short_folder())
                upstreams = stack.enter_context(running(seed, **LATENCIES))
                for upstream in upstreams.values():
                    upstream.spread = SPREAD
                start(stack, folder, upstreams, **settings)
                rigs[setup] = folder / "front", upstreams
            for setup, phase, failed, taken in asyncio.run(play(rigs, seed, late)):
                for key in (phase, seed, "all"):
                    failures[setup][key] += failed
                seconds[setup] += [] if failed else [taken]

    columns = [*INCIDENTS, "calm", "all"]
    count = len(seconds["lowloss"]) + failures["lowloss"]["all"]
    print(f"\n{host}: failures in {count:,} requests, and the milliseconds of the rest")
    print(f"{'':26}", *(f"{title:>8}" for title in [*columns, "p50", "p99"]), " by seed")
    cuts = {setup: quantiles(seconds[setup], n=100) for setup in setups}
    for setup, counts in failures.items():
        times = (f"{1000 * cuts[setup][percent - 1]:8.1f}" for percent in (50, 99))
        by_seed = [counts[seed] for seed in seeds]
        print(f"{setup:26}", *(f"{counts[key]:8}" for key in columns), *times, "", by_seed)
    own = [setup for setup in setups if setup != "lowloss"]
    fewest, fastest = min(failures[s]["all"] for s in own), min(cuts[s][49] for s in own)
    print(
        f"lowloss: {failures['lowloss']['all'] / fewest:.2f} times the fewest failures, "
        f"{cuts['lowloss'][49] / fastest:.2f} times the lowest p50"
    )
    # A busy machine costs lowloss most, since nginx waits for it on each request.
    print(f"Requests were sent {1000 * sum(late) / len(late):.1f} ms late on average.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("host", nargs="?", choices=HOSTS)
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    for name in [arguments.host] if arguments.host else HOSTS:
        compare(name, range(arguments.first, arguments.first + arguments.seeds))
