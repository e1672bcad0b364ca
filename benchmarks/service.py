"""The service's rate under wrk, with 64 connections on loopback.

    python benchmarks/service.py [--seconds N] [--rounds N] [--only sqlite|postgres]

Each round takes every measure in turn. Each measure has new processes, an empty store and one
default agent of 10 options, since an idle replica would still spend time following the record.
A ratio is the median over the rounds. PostgreSQL is a server of the benchmark's own, with fsync on.
"choose" reports nothing, so its decisions stay open; the long one runs four times as long.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import lowloss as ll

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Served, postgres_programs, running_postgres

OPTIONS, CONNECTIONS, BATCH = 10, 64, 100
AGENT = "/v1/agents/bench"

NewPlace = Callable[[], AbstractContextManager[str]]


class Load(NamedTuple):
    calls: int  # requests or, where they are batches, the calls in them
    rate: float  # calls a second
    p50: float = 0  # milliseconds a request
    p99: float = 0


class Measure(NamedTuple):
    take: Callable[[], Load]
    yardstick: str | None = None  # the measure that it is compared with
    target: float | None = None  # the ratio that it should reach
    tail: float | None = None  # the most that its p99 should be, over its p50


def serve_echo(port: int) -> None:
    """Routes that return their body, on the service's framework, server and settings.

    One is an ordinary route of the framework. The other is the least that the server can run.
    """
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    from lowloss.serve.guard import Tokens
    from lowloss.serve.server import listen, run
    from lowloss.serve.service import Service, tune_garbage_collection

    async def echo(request):
        return Response(await request.body(), media_type="application/json")

    framework = Starlette(routes=[Route("/route/choose", echo, methods=["POST"])])

    async def app(scope, receive, send):
        if scope.get("path") != "/raw/choose":
            return await framework(scope, receive, send)
        body = (await receive())["body"]
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})

    with tempfile.TemporaryDirectory() as folder:
        service = Service(folder)
        service.started.set()
        tune_garbage_collection()
        run(service, listen("127.0.0.1", port, Tokens()), app)


def wrk(urls: list[str], seconds: int, mode: str = "choose", batch: int | None = None) -> Load:
    """Share the connections between `urls`. The percentiles are the worse of theirs."""
    script = Path(__file__).with_name("traffic.lua")
    flags = ["-t1", f"-c{CONNECTIONS // len(urls)}", f"-d{seconds}s", "--timeout", "30s"]
    commands = [["wrk", *flags, "-s", script, url, "--", mode, str(batch)] for url in urls]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    results = [json.loads(process.communicate()[0].splitlines()[-1]) for process in running]
    assert not any(result["errors"] for result in results), results
    return Load(
        sum(result["requests"] for result in results) * (batch or 1),
        sum(result["requests"] / result["seconds"] for result in results) * (batch or 1),
        max(result["p50"] for result in results),
        max(result["p99"] for result in results),
    )


def served(
    new_place: NewPlace, seconds: int, mode: str, *, replicas: int = 1, batch: int | None = None
) -> Load:
    with ExitStack() as stack:
        place = stack.enter_context(new_place())
        services = [stack.enter_context(Served(place)) for _ in range(replicas)]
        for service in services:
            service.http.put(AGENT, json={"options": list(range(OPTIONS))}).raise_for_status()
        load = wrk([service.url + AGENT for service in services], seconds, mode, batch)
        status = services[0].http.get(AGENT).json()
    # Every answer that wrk counted must be in the store.
    stored = status["decisions"] + sum(option["observations"] for option in status["options"])
    assert stored >= load.calls, (stored, load)
    return load


def in_memory(seconds: float, reporting: bool) -> Load:
    agent, calls, start = ll.Agent(ll.Choose(OPTIONS)), 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        decision = agent.choose()
        if reporting:
            (option,) = decision.options
            agent.observe(decision.id, {option: decision.round % (50 - 4 * option) == 0})
        calls += 1 + reporting
    return Load(calls, calls / (time.perf_counter() - start))


def measures(new_place: NewPlace, echo: Served, seconds: int, shared: bool) -> dict[str, Measure]:
    """With reports, half of the calls are outcomes. A `shared` place takes two replicas."""
    choose, both = (partial(served, new_place, seconds, mode) for mode in ("choose", "both"))
    every = {
        "echo route": Measure(partial(wrk, [f"{echo.url}/route"], seconds)),
        "echo, no framework": Measure(partial(wrk, [f"{echo.url}/raw"], 2), "echo route"),
        "choose": Measure(choose, "echo route", 1 / 3 if shared else 0.6),
        "choose, long": Measure(partial(served, new_place, 4 * seconds, "choose"), tail=5),
        "choose, 2 replicas": Measure(partial(choose, replicas=2), "choose", 0.8),
        "with reports": Measure(both, "echo route"),
        "with reports, 2 replicas": Measure(partial(both, replicas=2), "with reports"),
        "in memory": Measure(partial(in_memory, 2, False)),
        "batches of 100": Measure(partial(choose, batch=BATCH), "in memory", 0.5),
        "in memory, with reports": Measure(partial(in_memory, 2, True)),
        "batches, with reports": Measure(partial(both, batch=BATCH), "in memory, with reports"),
    }
    return {name: measure for name, measure in every.items() if shared or "replicas" not in name}


def report(title: str, wanted: dict[str, Measure], rounds: int) -> None:
    print(title, flush=True)
    taken = [{name: measure.take() for name, measure in wanted.items()} for _ in range(rounds)]
    for name, (_, yardstick, target, tail) in wanted.items():
        calls, rate, p50, p99 = map(median, zip(*(round[name] for round in taken), strict=True))
        line = f"  {name:26}{rate:8,.0f} calls/s"
        if p50:
            line += f"  p50 {p50:6.1f} ms  p99 {p99:6.1f} ms"
        if yardstick:
            ratios = [round[name].rate / round[yardstick].rate for round in taken]
            line += f"  {median(ratios):.2f} × {yardstick} ({min(ratios):.2f} to {max(ratios):.2f})"
            if target:
                line += f"  target {target:.2f} {'met' if median(ratios) >= target else 'MISSED'}"
        if tail:
            ratios = [round[name].p99 / round[name].p50 for round in taken]
            line += f"  p99 is {median(ratios):.1f} × p50 ({min(ratios):.1f} to {max(ratios):.1f})"
            line += f" with up to {calls:,.0f} open"
            line += f"  target {tail:g} {'met' if median(ratios) <= tail else 'MISSED'}"
        print(line, flush=True)


@contextmanager
def emptied_after(url: str) -> Iterator[str]:
    import psycopg

    yield url
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("DROP SCHEMA lowloss_bench CASCADE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["sqlite", "postgres"])
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    if flags.port is not None:
        return serve_echo(flags.port)
    if shutil.which("wrk") is None:
        return print("Skipped: it needs wrk, as from `apt-get install wrk` or `brew install wrk`.")
    in_memory(0.1, True)  # so that no measure includes loading the code
    with Served(program=[__file__]) as echo:
        if flags.only != "postgres":
            wanted = measures(tempfile.TemporaryDirectory, echo, flags.seconds, shared=False)
            report("SQLite", wanted, flags.rounds)
        if flags.only != "sqlite":
            if (programs := postgres_programs()) is None:
                return print("Skipped: PostgreSQL is not installed.")
            with running_postgres(programs, fsync=True) as server:
                new_place = partial(emptied_after, server.url())
                wanted = measures(new_place, echo, flags.seconds, shared=True)
                report("PostgreSQL", wanted, flags.rounds)
    return None


if __name__ == "__main__":
    main()
