"""What `lowloss warm` compiles is enough, and traffic never waits for the compiler."""

import io
import sys

import numpy as np
import pytest
from commands import lowloss

import lowloss as ll
from lowloss.cli import rehearsal
from lowloss.compiled import cache, cpus, disk, jit, notice, parts

OPTIONS = [f"region {i}" for i in range(7)]


def unlike_the_rehearsal(kind):
    rng = np.random.default_rng(5)
    if kind == "none":
        return None
    if kind == "failures":
        return ll.LossTable(np.asfortranarray(rng.random((90, 7)) < 0.3), OPTIONS)
    times = np.datetime64("2024-03-01") + np.arange(300) * np.timedelta64(1, "m")
    return ll.LossTable(rng.gamma(2, 40, (300, 7)), OPTIONS, times=times, range=(0, 2000))


def traffic(agent, top):
    rng, waiting = np.random.default_rng(6), []
    for number in range(300):
        offer = OPTIONS[number % 3 :] if number % 2 else None
        waiting.append(agent.choose(offer, at=1_710_000_000 + number**2))
        if number % 5:
            decision = waiting.pop(rng.integers(max(len(waiting) - 3, 0), len(waiting)))
            outcome = top * (rng.random() if number > 150 else rng.integers(2))
            agent.observe(decision.id, dict.fromkeys(decision.options, outcome))
    agent.cancel(waiting[-1].id)
    agent.record({OPTIONS[0]: 0}, at=1_710_100_000)
    agent.probabilities(at=1_710_100_000)
    agent.summary(at=1_710_100_000)
    agent.retire(OPTIONS[:1])
    agent.add(["another"])
    agent.choose(at=1_710_100_000)


@pytest.fixture
def loaded(monkeypatch):
    """Forget what this process has loaded. Each call gives what it has loaded since the last."""

    def loaded():
        keys = {entry.key: entry.kernel.__qualname__ for entry in cache.entries_used()}
        monkeypatch.setattr(jit, "_entries", {})
        monkeypatch.setattr(cache, "_used", [])
        return keys

    loaded()
    return loaded


@pytest.mark.parametrize("probabilities", [True, False])
@pytest.mark.parametrize("kind", ["none", "failures", "latencies"])
def test_an_agent_has_all_its_code_before_its_first_decision(kind, probabilities, loaded):
    history = unlike_the_rehearsal(kind)
    settings = {"round_length": "1m", "expire_after": "1h", "expired_outcome": 1}
    actions = ll.Choose(OPTIONS)
    agent = ll.Agent(actions, history=history, probabilities=probabilities, seed=1, **settings)
    at_the_start = loaded()
    traffic(agent, 2000 if kind == "latencies" else 1)
    assert at_the_start
    assert [name for key, name in loaded().items() if key not in at_the_start] == []


def test_the_rehearsal_covers_agents_of_other_sizes_and_settings(loaded, tmp_path):
    for step in rehearsal.agent_steps().values():
        step()
    rehearsed = loaded()
    for kind in ("none", "failures", "latencies"):
        history, store = unlike_the_rehearsal(kind), tmp_path / f"{kind}.db"
        with ll.Agent(ll.Choose(OPTIONS, 3), history=history, store=store, seed=2) as agent:
            for _ in range(50):
                decision = agent.choose()
                agent.observe(decision.id, dict.fromkeys(decision.options, 1))
            agent.refit()
            for size in range(3):
                decision = agent.choose(context={"size": size})
                agent.observe(decision.id, dict.fromkeys(decision.options, 1))
            agent.context_findings()
    ll.Agent(ll.Choose(ll.demo_table().options), history=ll.demo_table()).choose()
    assert [name for key, name in loaded().items() if key not in rehearsed] == []


def test_declared_features_are_compiled_for_at_the_start(loaded):
    agent = ll.Agent(ll.Choose(OPTIONS), features=["size"], seed=1)
    at_the_start = loaded()
    for size in range(60):
        decision = agent.choose(context={"size": size})
        agent.observe(decision.id, {decision.options[0]: size % 2})
    assert [name for key, name in loaded().items() if key not in at_the_start] == []


@jit.kernel
def double(x):
    return 2 * x


@pytest.fixture
def tiny_warm(loaded, monkeypatch, tmp_path):
    """`lowloss warm` has one small function to compile, and an empty folder, which this gives."""
    monkeypatch.setattr(rehearsal, "agent_steps", lambda: {"Doubling": lambda: double(1)})
    monkeypatch.setattr(rehearsal, "replay_steps", dict)
    monkeypatch.setattr(disk, "folders", lambda: [tmp_path / "cache", tmp_path / "fallback"])
    monkeypatch.setattr(parts, "_parts", {})
    return tmp_path / "cache"


def test_warm_leaves_code_for_this_cpu_or_for_all(tiny_warm, loaded, monkeypatch):
    assert str(tiny_warm) in lowloss("warm").prose
    assert len(list(tiny_warm.glob("*-*.nbc"))) == 1
    lowloss("warm", "--all-cpus")
    before = cache.compilations()
    runnable = cpus.usable()
    assert len(list(tiny_warm.glob("*-*.nbc"))) == len(cpus.family())
    for cpu in runnable:
        loaded()
        monkeypatch.setattr(cpus, "usable", lambda cpu=cpu: [cpu])
        assert (double(21), cache.compilations()) == (42, before)


def test_warm_does_not_settle_for_another_folder(tiny_warm):
    tiny_warm.touch()
    assert f"cannot write to {tiny_warm}" in lowloss("warm").refusal


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_is_told_of_compiling_and_the_line_is_erased(
    tiny_warm, monkeypatch, terminal
):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    first = notice._functions + 1
    double(1)
    lines = [line.strip() for line in screen.getvalue().split("\r") if line]
    told = [f"lowloss: compiling (first use only), function {n}" for n in (first, first + 1)]
    assert lines == ([*told, ""] if terminal else [])
