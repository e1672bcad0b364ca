"""Real stores and priors of every format open whole. The scripts in fixtures/ made them."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from agent.helpers import OPTIONS, entries, observations, sql

import lowloss as ll
from lowloss.agent.journal import saving

FIXTURES, START = Path(__file__).parent / "fixtures", 1_700_000_000
FORMAT_2, FORMAT_3 = FIXTURES / "format_2", FIXTURES / "format_3"


@pytest.mark.parametrize("name", ["default", "fitted", "clocked", "refitted"])
def test_real_stores_of_format_1_open_whole_and_take_their_late_reports(name, file):
    """fixtures/format_1_agents.py made them, with the first release."""
    shown = json.loads((FIXTURES / "format_1_agents.json").read_text())[name]
    shutil.copy(FIXTURES / f"format_1_{name}.db", file)
    assert len(entries(file)) == 40
    assert sql(file, "SELECT format FROM lowloss_store") == [(1,)]  # Reading upgrades nothing.
    with ll.Agent.open(file) as agent:
        summary = agent.summary(at=START + 1600)
        for option, count, loss, estimate in shown["options"]:
            row = summary[option]
            assert (row.observations, row.loss) == (count, loss)
            # What to make of a single outcome is up to the model, which has changed.
            assert count == 1 or row.estimate == pytest.approx(estimate, abs=0.05)
        for decision_id, option, loss in shown["open"]:
            agent.observe(decision_id, {option: loss})
        assert agent.prune(before=START + 1600) == 40
    agent = ll.Agent.open(file)
    assert (observations(agent), agent.summary().open) == (40, 0)
    assert agent.probabilities(at=START + 1600)[OPTIONS[0]] > 0.5


def shown_in_format_2(kind, name):
    return json.loads((FORMAT_2 / "shown.json").read_text())[kind][name]


def check_shows(agent, rows):
    """Totals and settings are exact. A later release may believe a little otherwise."""
    summary = agent.summary(at=START + 1200)
    assert list(summary) == [option for option, *_ in rows]
    for option, *exact, estimate in rows:
        row = summary[option]
        assert [row.observations, row.loss, row.drained, repr(row.limit)] == exact
        if option != "paris":  # It was never seen, so its estimate is only a guess.
            # Two models read a few outcomes differently, but by under half their standard error.
            apart = max(0.25 / max(exact[0], 4) ** 0.5, 0.05)
            assert row.estimate == pytest.approx(estimate, abs=apart)


@pytest.mark.parametrize(("name", "kept"), [("whole", 122), ("drift", 15), ("context", 15)])
def test_real_stores_of_format_2_open_in_a_later_release(name, kept, file, monkeypatch):
    monkeypatch.setattr(saving, "fingerprint", lambda: "a later release")
    Path(file).write_bytes(gzip.decompress((FORMAT_2 / f"{name}.db.gz").read_bytes()))
    shown = shown_in_format_2("stores", name)
    assert len(entries(file)) == kept
    with ll.Agent.open(file) as agent:
        check_shows(agent, shown["options"])
        assert (agent.context_findings() is None) == (name == "drift")
        for decision_id, option, loss in shown["open"]:
            agent.observe(decision_id, {option: loss})
        summary = agent.summary()
        assert (summary.open, summary.cancelled, summary.expired) == (0, 1, 1)
        assert agent.choose(at=START + 1200).probabilities["london"] >= 0.1
        agent.rollback()


@pytest.mark.parametrize("name", ["outages", "drift", "broad", "context"])
def test_real_priors_of_format_2(name):
    path = FORMAT_2 / f"{name}.json"
    assert json.loads(path.read_text())["version"] == 2
    agent = ll.Agent(ll.Choose(["ohio", "london", 7]), ll.Prior.load(path))
    check_shows(agent, shown_in_format_2("priors", name))
    assert (agent.context_findings() is not None) == (name == "context")


def test_a_real_store_of_format_2_with_presumed_outcomes_and_pruned_open_decisions(file):
    """fixtures/format_2_conversions.py made it."""
    Path(file).write_bytes(gzip.decompress((FORMAT_2 / "conversions.db.gz").read_bytes()))
    shown = json.loads((FORMAT_2 / "conversions.json").read_text())
    assert b'"amount":44' in Path(file).read_bytes()  # in a change of prior, though it was pruned
    with ll.Agent.open(file) as agent:
        summary = agent.summary()
        assert [summary.decisions, summary.open, summary.expired] == shown["counts"]
        for option, (*totals, estimate) in shown["options"].items():
            row = summary[option]
            assert [row.observations, row.loss, row.open] == totals
            assert row.estimate == pytest.approx(estimate, abs=0.07)
        decision_id, option = shown["pruned and open"]
        agent.observe(decision_id, {option: 1})
        agent.rollback(), agent.rollback()
        for second in range(1001, 1004):
            agent.cancel(agent.choose(at=START + second).id)
        summary = agent.summary()
        assert (summary.open, observations(agent)) == (0, 600)
        assert summary["b"].estimate == pytest.approx(0.4, abs=0.12)
        agent.prune(before=START + 2000)
    assert b'"amount":44' not in Path(file).read_bytes()


@pytest.mark.parametrize("name", ["operated", "requests", "conversions"])
def test_real_stores_of_format_3_open_in_a_later_release(name, file, monkeypatch):
    monkeypatch.setattr(saving, "fingerprint", lambda: "a later release")
    Path(file).write_bytes(gzip.decompress((FORMAT_3 / f"{name}.db.gz").read_bytes()))
    shown = json.loads((FORMAT_3 / "shown.json").read_text())[name]
    with ll.Agent.open(file) as agent:
        check_shows(agent, shown["options"])
        now = agent.summary(at=START + 1200)
        assert [now.decisions, now.open, now.cancelled, now.expired] == shown["counts"]
        decision_id, option = shown["open"]
        agent.observe(decision_id, {option: ll.Outcome(seconds=1, cost=0)})
        assert agent.summary().open == now.open - 1
        if name == "requests":
            seconds = [row.expected_seconds for row in now.values()]
            assert seconds == pytest.approx(shown["seconds"], rel=0.2)
            assert "repeat" in str(agent.explain(agent.choose(at=START + 1800, sticky="user 3").id))
