"""Open decisions, however many; options that come and go; keys; and odd requests."""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from agent.helpers import OPTIONS, entries, gist, new_agent, observations, play, sql, standing

import lowloss as ll
from lowloss.agent.commands import timing
from lowloss.agent.journal import replica, saving
from lowloss.agent.learners import belief_of
from lowloss.agent.ledger import requests

START = 1_700_000_000


def test_expire_after_is_honoured_past_any_cap(anywhere, monkeypatch):
    for name in ("MAX_OPEN", "MAX_OPEN_STORED"):
        monkeypatch.setattr(timing, name, 10)
    agent = new_agent(anywhere, expire_after=100)
    first, *_ = (agent.choose(at=at) for at in range(50))
    agent.observe(first.id, {first.options[0]: 1})
    assert standing(agent)[1] == (50, 49, 0, 0, 0)


def test_a_backlog_expires_over_several_decisions():
    agent = new_agent(expire_after=1, expired_outcome=1)
    for _ in range(600):
        agent.choose(at=0)
    expired = []
    for _ in range(3):
        agent.choose(at=5)
        expired.append(agent.summary().expired)
    assert expired == [256, 512, 600]
    assert observations(agent) == 600


def test_a_stored_agent_that_keeps_few_in_memory_acts_as_one_that_keeps_all(store, monkeypatch):
    monkeypatch.setattr(requests, "MAX_CACHED", 3)
    monkeypatch.setattr(replica, "_SNAPSHOT_EVENTS", 16)
    rng, settings = np.random.default_rng(0), {"expire_after": 25, "expired_outcome": 1}
    twin, made = new_agent(None, 2, **settings), []
    workers = [new_agent(store, 2, **settings) for _ in range(2)]
    for at in range(120):
        agents = workers[at // 7 % 2], twin
        made.append([agent.choose(at=at) for agent in agents])
        assert gist(made[-1][:1]) == gist(made[-1][1:])
        k, place = max(at - rng.integers(20), 0), rng.integers(2)
        for agent, decision in zip(agents, made[k], strict=True):
            agent.observe(decision.id, {decision.options[place]: k % 2})
    assert standing(workers[0]) == standing(ll.Agent.open(store)) == standing(twin)
    assert twin.summary().expired > 20
    assert len(workers[0]._journal.state.requests.known) <= 3


def test_a_lone_worker_that_looks_up_what_another_has_pruned_starts_again(file, monkeypatch):
    monkeypatch.setattr(requests, "MAX_CACHED", 3)
    monkeypatch.setattr(replica, "_ALONE", 2)
    alone, other = (new_agent(file, expire_after=100) for _ in range(2))
    waiting = [alone.choose(at=at) for at in range(10)]
    other.cancel(waiting[0].id), other.cancel(waiting[1].id), other.prune(before=9)
    alone.choose(at=105)
    assert standing(alone) == standing(other)
    assert standing(alone)[1] == (11, 6, 2, 3, 0)


def test_saved_state_does_not_grow_with_open_decisions_or_their_contexts(file):
    agent, rng, sizes = ll.Agent(ll.Choose(2), store=file), np.random.default_rng(0), []
    for _ in range(2):
        with agent._batch():
            for _ in range(500):
                agent.choose(context={"prompt": rng.normal(size=32)})
        journal = agent._journal
        sizes.append(len(zlib.decompress(saving.checkpoint(journal.state, journal.position))))
    assert sizes[1] - sizes[0] < 500  # under a byte a decision


@pytest.mark.parametrize("refit", [False, True])
def test_pruning_leaves_no_features_of_a_closed_decision(file, refit):
    def left():
        return set(re.findall(rb'"amount":(\d+)\.25', Path(file).read_bytes()))

    settings = {"expire_after": 500, "expired_outcome": 0, "rewards": True}
    with ll.Agent(ll.Choose(["a", "b"]), store=file, **settings) as agent:
        made = [agent.choose(at=START + k, context={"amount": k + 0.25}) for k in range(80)]
        for decision in made[1:]:
            agent.observe(decision.id, {decision.options[0]: 1})
            agent.observe(decision.id, dict.fromkeys("ab", 1))
        if refit:
            agent.refit()
        agent.prune(before=START + 100)
        unlearned = {0, *agent._journal.state.ledger.marks.held}
    assert set(map(int, left())) == unlearned
    assert b"1" not in left()
    with ll.Agent.open(file) as agent:
        agent.observe(made[0].id, {made[0].options[0]: 1})
        agent.record({"a": 1}, at=START + 101)
        agent.prune(before=START + 200)
    assert left() == set()


def swap(agent, first, stop):
    for k in range(first, stop):
        agent.add(f"pod {k + 3}"), agent.retire(f"pod {k}")
        agent.record({f"pod {k + 1}": (k % 5, 50)})


@pytest.mark.parametrize("prior", [ll.Bernoulli(), ll.Outages(), ll.Drift()], ids=repr)
def test_options_that_came_and_went_are_in_no_belief_and_no_new_event(file, prior):
    agent = new_agent(file, 1, prior, options=[f"pod {k}" for k in range(3)])
    early = agent.choose(key="early")
    swap(agent, 0, 45)
    journal = agent._journal
    assert len(journal.state.learner.options) <= 3 + 16
    belief = saving.to_json(belief_of(journal.state.learner, whole=True))
    assert "pod 40" in belief
    assert '"pod 9"' not in belief
    assert max(sql(file, "SELECT length(facts) FROM lowloss_events WHERE sequence > 1"))[0] < 250
    other = ll.Agent.open(file)
    assert other.choose(key="early").probabilities == early.probabilities
    other.observe(early.id, {early.options[0]: 1})
    assert agent.choose(["pod 0", "pod 46"]).options == ("pod 46",)
    assert standing(other) == standing(agent)
    assert entries(file)[-1].options == journal.state.learner.options


def test_an_option_that_returns_after_long_starts_from_its_totals():
    agent = new_agent(options=[f"pod {k}" for k in range(3)])
    swap(agent, 0, 30)
    assert agent.summary()["pod 4"].estimate is None
    agent.add("pod 4")
    assert agent.summary()["pod 4"].estimate == pytest.approx((1 + 3) / (2 + 50))
    assert agent.summary()["pod 4"].observations == 50


@pytest.mark.parametrize("longer", [None, 100])
def test_a_shorter_drain_never_ends_a_longer_one(anywhere, longer):
    agent = new_agent(anywhere)
    agent.choose(at=0), agent.drain("ohio", duration=longer), agent.drain(["ohio", 7], duration=2)
    assert [o for o, row in agent.summary(at=50).items() if row.drained] == ["ohio"]
    agent.drain(7, duration=200)
    assert agent.summary(at=150)[7].drained


def test_a_key_with_another_request_is_refused(anywhere):
    agent = new_agent(anywhere, 1, ll.Outages())
    first = agent.choose(["ohio", 7], key="a", context={"zone": "x"})
    assert agent.choose(iter([7, "ohio"]), key="a", context={"zone": "x"}) == first
    agent.record({7: 1}, key="b"), agent.drain(7, key="c")
    for call in (
        lambda: agent.choose(["ohio"], key="a", context={"zone": "x"}),
        lambda: agent.choose(key="a", context={"zone": "x"}),
        lambda: agent.choose(["ohio", 7], key="a"),
        lambda: agent.record({7: 1}, key="b", context={"zone": "x"}),
        lambda: agent.drain("ohio", key="c"),
        *(lambda key=key: agent.choose(key=key) for key in "bc"),
        *(lambda key=key: agent.record({7: 1}, key=key) for key in "ac"),
        *(lambda key=key: agent.release(key=key) for key in "abc"),
    ):
        with pytest.raises(ll.LowlossError, match="another request"):
            call()


def test_a_retried_change_does_nothing_even_if_it_did_nothing_at_first(file):
    agent = new_agent(file)
    play(agent, 5)
    agent.release(key="release"), agent.drain(7), agent.release(key="release")
    assert agent.summary()[7].drained
    agent.set_prior(ll.Bernoulli(9, 1))
    assert agent.rollback(key="back") == ll.Agent.open(file).rollback(key="back")
    assert max(row.estimate for row in agent.summary().values()) < 0.85
    assert agent.prune(before="2100-01-01", key="prune") == 5
    play(agent, 2)
    assert agent.prune(before="2100-01-01", key="prune") == 5
    assert len(entries(file)) == 2


@pytest.mark.parametrize(
    ("odd", "good"),
    [
        ({"amount": "n/a"}, {"amount": 1.5}),
        ({"amount": 1.5}, {"amount": "large"}),
        ({"vector": [0.0] * 4000}, {"vector": [1.0] * 100}),
        ({f"junk {k}": 0 for k in range(256)}, {"amount": 1.5}),
    ],
    ids=["text", "number", "length", "names"],
)
def test_one_odd_request_gets_no_good_one_refused(anywhere, odd, good):
    agent = ll.Agent(ll.Choose(OPTIONS), store=anywhere, seed=0)
    waiting = agent.choose(context=odd)
    agent.record({7: 1}, context=odd)
    for _ in range(8):
        agent.observe(agent.choose(context=good).id, {7: 0})
    agent.observe(waiting.id, {7: 1})
    assert list(agent._journal.state.contexts.model.layout.places) == list(good)
    with pytest.raises(ll.LowlossError):
        agent.choose(context=odd)


def test_cancelled_decisions_teach_and_try_nothing():
    agent, twin = (ll.Agent(ll.Choose(OPTIONS), seed=1) for _ in range(2))
    for each in (agent, twin):
        for _ in range(30):
            each.record({"ohio": (10, 100), "london": (11, 100)})
    for offer in (["tokyo"], [7]) * 5:
        agent.cancel(agent.choose(offer).id)
    assert agent.probabilities() == pytest.approx(twin.probabilities(), abs=0.1)


def test_restarts_change_no_choice_where_expiry_teaches_context(tmp_path):
    def choices(store, restarts):
        settings = {"seed": 0, "expire_after": 2, "expired_outcome": 1}
        agent, made = ll.Agent(ll.Choose(2), store=store, **settings), []
        for at, size in enumerate(np.random.default_rng(0).random(70)):
            if restarts and at > 35:
                agent.close()
                agent = ll.Agent.open(store)
            made.append(agent.choose(at=at, context={"size": size}))
            if (size > 0.7) == made[-1].options[0]:
                agent.observe(made[-1].id, {made[-1].options[0]: 0})
        return gist(made)

    assert choices(tmp_path / "a.db", True) == choices(tmp_path / "b.db", False)


def test_a_range_whose_totals_could_overflow_is_refused(file):
    with pytest.raises(ll.LowlossError, match="an end of the range"):
        new_agent(file, range=(0, 1e308))


def test_names_of_any_text_survive_a_snapshot_and_a_checkpoint(file):
    names = ["\ud800", "$keyed", "7", 7, 10**30]
    with new_agent(file, options=names, costs=dict.fromkeys(names, 0.1)) as agent:
        agent.record(dict.fromkeys(names, 1)), agent.choose(), agent.drain("$keyed")
        agent.prune(before="2100-01-01")
        before = standing(agent)
    assert standing(ll.Agent.open(file)) == before
    sql(file, "DELETE FROM lowloss_snapshots")
    assert standing(ll.Agent.open(file)) == before
