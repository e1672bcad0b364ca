"""HTTP as real clients speak it, and as broken ones do."""

import http.client
import json
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from serve.helpers import Agent, tool
from servers import TOOLS, Served, until

from lowloss.serve import limits

CLIENTS = Path(__file__).parent / "clients"
H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


def request(path, body, headers=""):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n{headers}"
    return f"{head}\r\n{body}".encode()


def connected(served):
    return socket.create_connection(("127.0.0.1", served.port), timeout=120)


def answer_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def test_javas_default_client_is_understood(served):
    agent = Agent(served)
    command = [tool("java"), "-XX:TieredStopAtLevel=1", CLIENTS / "Gateway.java", agent.url]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line[:3] for line in lines] == ["201", *["200"] * 5]
    assert agent.column("loss") == {"a": 0, "b": 1, "c": 0}
    assert agent.column("drained") == {"a": False, "b": True, "c": False}


def test_a_generated_typescript_client_passes_tsc_and_wipes_nothing(served, tmp_path):
    agent, generate, tsc = Agent(served), tool("openapi-typescript"), tool("tsc")
    (tmp_path / "node_modules").symlink_to(TOOLS / "node_modules")
    (tmp_path / "openapi.json").write_bytes(served.http.get("/openapi.json").content)
    (tmp_path / "gateway.mts").write_bytes((CLIENTS / "gateway.mts").read_bytes())
    strict = "--strict --skipLibCheck --module nodenext --target es2022".split()  # noqa: SIM905
    for command in (
        [generate, "openapi.json", "--output", "schema.ts"],
        [tsc, *strict, "gateway.mts"],
        [tool("node"), "gateway.mjs", served.url, agent.name],
    ):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout) == [422, [False, True]]
    assert agent.column("limit")["a"]["per_second"] == 5
    assert (agent.column("cost")["b"], agent.column("loss")) == (0.1, {"a": 3, "b": 1})


def test_the_specification_gives_no_default_that_a_client_could_send(served):
    assert '"default"' not in served.http.get("/openapi.json").text


@pytest.mark.parametrize("offer", [H2C, "Connection: upgrade, close\r\nUpgrade: websocket\r\n"])
@pytest.mark.parametrize("piece", [7, 10_000])
def test_an_offer_to_upgrade_is_declined_and_the_body_is_kept(served, agent, offer, piece):
    data = request(f"{agent.path}/choose", '{"available": ["c"]}', offer)
    with connected(served) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for _ in range(1 if "close" in offer else 3):
            for start in range(0, len(data), piece):
                connection.sendall(data[start : start + piece])
            assert json.loads(answer_on(connection)[1])["probabilities"]["c"] == 1


def test_arguments_that_did_not_arrive_or_are_misplaced_never_count_as_none(served, agent):
    agent.post("drain", options=["a", "b"])
    with connected(served) as connection:
        connection.sendall(request(f"{agent.path}/release", '{"options": ["a"]}')[:-18])
        connection.shutdown(socket.SHUT_WR)
        assert is_closed(connection)
    assert served.http.post(f"{agent.path}/release?options=a").status_code == 422
    offer = {"available": ["c"]}
    assert served.http.request("GET", f"{agent.path}/probabilities", json=offer).status_code == 422
    assert agent.column("drained") == {"a": True, "b": True, "c": False}


def test_head_quoted_keys_and_endless_headers(served, agent):
    head = served.http.head(agent.path)
    assert (head.status_code, head.content) == (200, b"")
    quoted = served.http.post(f"{agent.path}/choose", headers={"Idempotency-Key": r'"k\"1"'})
    assert quoted.json()["id"] == agent.post("choose", key='k"1')["id"]
    with connected(served) as connection, pytest.raises(ConnectionError):  # noqa: PT012
        connection.sendall(b"GET /livez HTTP/1.1\r\nCookie: ")
        for _ in range(1000):
            connection.sendall(b"x" * limits.MAX_HEAD)


FEW_FILES = """
import resource, lowloss.cli, lowloss.serve.limits
resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
lowloss.serve.limits.STALL_SECONDS = 1
lowloss.cli.main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on open files")
def test_stalled_and_idle_connections_lock_nobody_out(tmp_path):
    program = "-c", FEW_FILES, "serve"
    with Served(tmp_path, "--timeout", 300, program=program) as served, ExitStack() as stack:
        agent = Agent(served).create(options=["a", "b"])
        data = request(f"{agent.path}/choose", "{}")
        for k in range(150):
            connection = stack.enter_context(connected(served))
            connection.sendall(data)
            assert answer_on(connection)[0] == 200
            if k % 3:
                connection.sendall(data[: -1 if k % 3 == 1 else 20])
        idle, silent = (stack.enter_context(connected(served)) for _ in range(2))
        silent.sendall(data[:-1])
        assert is_closed(connection)
        assert is_closed(silent)
        idle.sendall(data)
        assert answer_on(idle)[0] == 200


def test_an_idle_connection_is_kept_for_as_long_as_the_flag_says(served, tmp_path):
    data = b"GET /livez HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with Served(tmp_path, "--keep-alive", 1) as hasty, connected(served) as kept:
        kept.sendall(data)
        assert answer_on(kept)[0] == 200
        with connected(hasty) as used, connected(hasty) as unused:
            used.sendall(data)
            assert answer_on(used)[0] == 200
            assert is_closed(used)
            assert is_closed(unused)
        kept.sendall(data)
        assert answer_on(kept)[0] == 200
    assert limits.DEFAULT_KEEP_ALIVE > 600  # Google Cloud's load balancers keep one so long


def test_a_body_that_is_small_as_text_and_vast_in_memory_is_refused(served, agent):
    values = {"history": {"options": ["a"], "values": [[]] * limits.MAX_VALUES}}
    assert "values" in agent.post("refit", 413, **values)["error"]
    for text in ("a\n" + "\n" * limits.MAX_VALUES, json.dumps([{"a": [[]] * limits.MAX_VALUES}])):
        assert "lines or records" in agent.post("refit", 413, history=text)["error"]
    rows = "".join(f"{k},u{k},0\n" for k in range(3000))
    log = {"history": f"time,provider,failed\n{rows}", "option_column": "provider"}
    assert "cells" in Agent(served).create(413, **log, outcome_column="failed").created["error"]


def test_arrays_in_a_prior_unpack_only_so_far(monkeypatch):
    import numpy as np

    from lowloss.context import prior

    data = prior.arrays_to_data({"one": np.zeros(100), "two": np.zeros(100)})
    monkeypatch.setattr(prior, "_MOST_BYTES", 1600)
    assert len(prior.arrays_from_data(data)) == 2
    monkeypatch.setattr(prior, "_MOST_BYTES", 1599)
    with pytest.raises(ValueError, match="unpacks"):
        prior.arrays_from_data(data)


def test_large_bodies_share_a_budget_that_small_ones_do_not_need(served, agent):
    body = " " * (limits.MAX_BODY - 2) + "{}"

    def status():
        return served.http.post(f"{agent.path}/summary", content=body).status_code

    with ExitStack() as stack:
        held = 0
        while status() == 200:
            assert (held := held + 1) < 4 * limits.MAX_BODIES // limits.MAX_BODY
            connection = stack.enter_context(connected(served))
            connection.sendall(request(f"{agent.path}/summary", body)[:-1])
        assert held >= limits.MAX_BODIES // limits.MAX_BODY
        agent.post("choose")
    until(lambda: status() == 200)
    assert httpx.get(f"{served.url}/livez", trust_env=False).json() == {"alive": True}
