"""Calls, keys, counts, explanations, changes of prior, and their commands."""

import asyncio
import re
import threading

import numpy as np
import pytest
from agent.helpers import (
    OPTIONS,
    data,
    entries,
    fit_bernoulli,
    new_agent,
    observations,
    play,
    standing,
    text,
)
from support import fits

import lowloss as ll
from lowloss.models import fitting

RANKED = ll.Bernoulli([1e5, 2e5, 3e5, 4e5], 1e6)


def seen(agent):
    return {
        o: (row.observations, row.loss) for o, row in agent.summary().items() if row.observations
    }


@pytest.fixture(params=["call", "acall"])
def call(request):
    def with_await(agent, send, **given):
        async def sending(option):
            return send(option)

        return asyncio.run(agent.acall(sending, **given))

    return ll.Agent.call if request.param == "call" else with_await


def send_to(*working):
    def send(option):
        if option not in working:
            raise ConnectionError(option)
        return f"from {option}"

    return send


def test_a_call_retries_elsewhere_and_logs_each_try(call, file):
    agent = new_agent(file, 1, RANKED)
    assert call(agent, send_to("london")) == "from london"
    assert seen(agent) == {"ohio": (1, 1), "london": (1, 0)}
    assert [entry.chances.tolist() for entry in entries(file)] == [[1, 0, 0, 0], [0, 1, 0, 0]]
    with pytest.raises(ConnectionError, match="london"):
        call(agent, send_to("tokyo"))
    with pytest.raises(ConnectionError, match="7"):
        call(agent, send_to(), tries=9, available=iter([7, "ohio"]))
    assert call(agent, str, failed=lambda result: True, tries=3) == "tokyo"
    assert (agent.summary().open, observations(agent)) == (0, 9)


def test_an_error_that_is_no_failure_of_the_option_teaches_nothing(call):
    agent = new_agent()
    with pytest.raises(ConnectionError):
        call(agent, send_to(), errors=TimeoutError)
    assert (standing(agent)[1], seen(agent)) == ((1, 0, 1, 0, 0), {})


@pytest.mark.parametrize("wrong", [{"send": "url"}, {"errors": [OSError]}, {"failed": 500}])
def test_a_mistake_in_a_call_is_not_blamed_on_an_option(wrong):
    agent, arguments = new_agent(), {"send": str} | wrong
    for calling in (agent.call, lambda **given: asyncio.run(agent.acall(**given))):
        with pytest.raises(ll.LowlossError, match=f"{next(iter(wrong))} must be"):
            calling(**arguments)
    assert agent.summary().decisions == 0


def test_a_call_that_is_cancelled_while_it_waits_for_the_store_leaves_nothing_open(file):
    agent, choosing, cancelled = new_agent(file), threading.Event(), threading.Event()
    choose = agent.choose

    def slowly(*arguments, **given):
        choosing.set()
        cancelled.wait()
        return choose(*arguments, **given)

    async def main():
        task = asyncio.create_task(agent.acall(asyncio.sleep))
        await asyncio.to_thread(choosing.wait)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()

    agent.choose = slowly
    asyncio.run(main())
    assert standing(agent)[1] == (1, 0, 1, 0, 0)


def test_a_call_is_timed_and_clipped_to_the_range(monkeypatch):
    ticks = iter([0, 0.25, 1, 9, 10, 12, 20, 21])
    monkeypatch.setattr("lowloss.agent.calling.attempt.perf_counter", lambda: next(ticks))
    agent = new_agent(None, 1, RANKED, range=(0, 2000))
    for outcome in ("milliseconds", "milliseconds", lambda result, seconds: len(result) + seconds):
        agent.call(str, outcome=outcome)
    assert seen(agent) == {"ohio": (3, 250 + 2000 + 6)}
    with pytest.raises(ll.LowlossError, match="what a success counts as"):
        agent.call(str)
    with pytest.raises(ll.LowlossError, match="outcome must be a finite number, not None"):
        agent.call(str, outcome=lambda result, seconds: None)
    with pytest.raises(ll.LowlossError, match="one option"):
        new_agent(m=2).call(str)


def test_a_result_is_returned_even_if_it_cannot_be_reported(file):
    agent = new_agent(file)
    with pytest.warns(ll.LowlossWarning, match="not reported"):
        assert agent.call(lambda option: agent.close() or "paid for") == "paid for"


def test_a_key_makes_a_retry_count_once(store):
    for agent, other in ([new_agent()] * 2, (new_agent(store), new_agent(store))):
        decision = agent.choose(key="request 1")
        agent.record({7: 1, "ohio": (3, 1000)}, key="probe 1")
        agent.add("paris")
        assert other.choose(key="request 1") == decision != other.choose(key="request 2")
        other.record({"ohio": [3, 1000], 7: 1, "tokyo": (0, 0)}, key="probe 1")
        assert seen(other) == {"ohio": (1000, 3), 7: (1, 1)}
        for retry, message in [
            (lambda a: a.record({7: 0}, key="probe 1"), "another request"),
            (lambda a: a.choose(key="probe 1"), "another request"),
            (lambda a: a.choose(key="\0"), "printable"),
            (lambda a: a.record({7: (4, 3)}), "total of 3 outcomes of 7"),
            (lambda a: a.record({7: (0, -1)}), "count of 7"),
            (lambda a: a.record({7: (1, 0)}), "total of 0 outcomes of 7"),
            (lambda a: a.record({"rome": (0, 0)}), "unknown option"),
        ]:
            with pytest.raises(ll.LowlossError, match=message):
                retry(other)
        assert standing(agent)[1] == (2, 2, 0, 0, 1)


def test_an_explanation_tells_of_the_time_of_the_decision(anywhere):
    agent = new_agent(anywhere, 1, RANKED)
    for at, loss in enumerate([0] * 30 + [1] * 6):
        agent.record({"london": loss, "ohio": at == 30}, at=at)
    agent.drain("tokyo")
    decision = agent.choose(["ohio", "london", "tokyo"], at=47)
    row = agent.summary()["london"]
    assert (row.down, row.recent_outcome, agent.summary()["ohio"].recent_share) == (True, 0.3, 1)
    agent.observe(decision.id, {"ohio": 0})
    for at in range(50, 100):
        agent.record({"london": 0, "ohio": 0}, at=at)
    assert not agent.summary()["london"].down
    assert agent.explain(decision.id).splitlines() == [
        "At 1970-01-01 00:00:47 UTC the agent chose ohio, with probability 1.",
        "Drained by an operator: tokyo.",
        "Not on offer, or retired: 7.",
        "london is probably down: its last 6 requests failed, the latest 12 s ago.",
        "ohio: 1 of its last 20 requests had failed.",
        "Outcome: ohio 0.",
    ]


def test_status_gives_a_reason_for_an_estimate_far_from_the_mean_and_shows_the_limits():
    limits = {"london": ll.Limit(5, max_share=0.9)}
    agent = new_agent(None, 1, ll.Drift(), range=(0, 1000), limits=limits, costs={"london": 2})
    for at, delay in enumerate([100] * 97 + [400] * 3):
        agent.record({"ohio": delay, "london": 200, "tokyo": 300, 7: 300}, at=at)
    decision = agent.choose(at=104)
    assert "ohio: its last 20 outcomes averaged 145" in agent.explain(decision.id)
    assert str(agent).splitlines()[-2:] == [
        "ohio is expected to do worse than its mean of 109: its last 3 outcomes averaged 400, "
        "up to 5 s ago.",
        "london: at most 5 a second, a share of at most 90%, a cost of 2.",
    ]


def test_a_run_of_losses_is_no_outage_where_losses_are_the_rule():
    agent = new_agent(rewards=True)
    for round in range(300):
        agent.record({"ohio": round % 40 == 0, "london": round % 50 == 0})
    assert not any(row.down for row in agent.summary().values())


def test_a_dry_run_changes_nothing_and_extra_history_counts(file, monkeypatch):
    monkeypatch.setattr(fitting, "fit", fit_bernoulli)
    agent = new_agent(file, 1, RANKED)
    for _ in range(8):
        agent.record({"ohio": 1})
    before, history = standing(agent), ll.LossTable(np.zeros((10, 2)), [7, "ohio"])
    preview = agent.refit(history=history, dry_run=True)
    assert standing(agent) == before
    assert preview.estimates[7] == pytest.approx((2 / 7, 1 / 12))
    assert "probability now" in str(preview)
    assert agent.refit(history=history) == preview.prior
    assert agent.summary()["ohio"].estimate == pytest.approx(9 / 20)
    assert agent.probabilities() == {o: pair[1] for o, pair in preview.probabilities.items()}


@pytest.mark.parametrize("prior", [ll.Bernoulli(), ll.Outages()], ids=repr)
def test_a_rollback_is_as_if_the_prior_had_never_changed(file, prior):
    agent, twin = new_agent(file, 1, prior), new_agent(None, 1, prior)
    with pytest.raises(ll.LowlossError, match="no earlier prior"):
        agent.rollback()

    def estimates(each):
        return [row.estimate for row in each.summary().values()]

    for round in range(40):
        if round == 25:
            agent.set_prior(RANKED)
        for each in (agent, twin):
            each.record({"ohio": round % 3 > 0, 7: 0})
    changed = estimates(agent)
    assert changed != pytest.approx(estimates(twin), abs=0.1)
    with pytest.raises(ll.LowlossError, match="set_prior changes it"):
        ll.Agent.open(file, prior=prior)
    preview, returned = agent.rollback(dry_run=True), ll.Agent.open(file).rollback()
    assert preview.prior == returned
    assert estimates(agent) == pytest.approx(estimates(twin), abs=0.005)
    # As a prior it starts in the round of the last report, which is one round earlier.
    assert estimates(new_agent(None, 1, returned)) == pytest.approx(estimates(twin), abs=0.05)
    agent.rollback()
    assert estimates(agent) == pytest.approx(changed)


def test_an_incident_on_the_command_line(file, tmp_path):
    def rows(*words):
        return {row["option"]: row for row in data(*words)["options"]}

    founding = ("init", file, "a", "b:c", "--limit", "b:c:per_second=5,max-share=0.5")
    assert rows(*founding, "--cost", "a=0.25")["b:c"]["limit"]["per_second"] == 5
    RANKED.save(tmp_path / "wide.json"), ll.Bernoulli().save(tmp_path / "flat.json")
    assert "Nothing was changed" in text("set-prior", file, tmp_path / "flat.json", "--dry-run")
    text("set-prior", file, tmp_path / "flat.json")
    with pytest.raises(ll.LowlossError, match="4 values of a for 2 options"):
        text("set-prior", file, tmp_path / "wide.json")
    for _ in range(2):
        data("record", file, "a=3/1000", "b:c=1", "--key", "probe")
    with pytest.raises(ll.LowlossError, match="name is blank"):
        text("add", file, "")
    assert rows("add", file, "d")["a"]["observations"] == 1000
    assert rows("drain", file, "a", "--duration", "10m")["a"]["drained"]
    assert rows("pin", file, "d")["d"]["probability"] == 1
    decision = data("choose", file, "--key", "k")
    assert (decision["options"], decision["fallbacks"]) == (["d"], ["b:c"])
    assert "pinned" in text("explain", file, decision["id"])
    assert not rows("release", file)["d"]["pinned"]
    changed = rows("configure", file, "--limit", "b:c:none", "--policy", "thompson")
    assert (changed["b:c"]["limit"], changed["a"]["cost"]) == (None, 0.25)
    assert rows("retire", file, "d")["d"]["retired"]
    assert "now uses" in text("rollback", file)
    assert data("prune", file, "--before", "2100-01-01") == {"pruned": 2}
    data("observe", file, decision["id"], "d=0")
    for word in ("a", "a:rate=5", "a:per_second=fast", "a:in_flight=1,in_flight=2"):
        with pytest.raises(ll.LowlossError, match=r"not a limit|per_second must"):
            text("configure", file, "--limit", word)


def test_a_refit_is_described_in_the_agents_units(file):
    with new_agent(file, 1, ll.Drift(), range=(0, 2000)) as agent, agent._batch():
        for delays in np.random.default_rng(0).normal([500, 900], 5, (60, 2)).tolist():
            agent.record(dict(zip(OPTIONS[:2], delays, strict=True)))
    assert re.search(r"lowest 'ohio' (49|50)\d\b", text("refit", file, "--dry-run"))


def test_a_batch_reuses_its_pool_only_while_nothing_is_learned(file):
    agent = new_agent(file, 1, ll.Bernoulli([2, 3, 4, 8], [8, 7, 6, 6]), ll.Tracking(pool=16))
    agent.configure(costs={7: 0.001})  # which leaves the law to a pool of draws
    with agent._batch():
        decisions = [agent.choose(at=0) for _ in range(2000)]
        agent.record({"ohio": (900, 1000)})
        play(agent, 1)
    laws = np.array([[d.probabilities[o] for o in OPTIONS] for d in decisions])
    assert 100 < (np.diff(laws, axis=0) != 0).any(axis=1).sum() < 1000
    chosen = [sum(d.options == (o,) for d in decisions) for o in OPTIONS]
    assert fits(chosen, laws.mean(axis=0))
    assert all(d.probabilities[d.options[0]] > 0 for d in decisions)


def test_a_pool_does_not_hide_an_option_that_hangs():
    agent = ll.Agent(ll.Choose(["good", "fair"]), seed=0)
    agent.record({"good": (1, 1000), "fair": (50, 1000)})
    for _ in range(300):
        decision = agent.choose()
        agent.observe(decision.id, {decision.options[0]: 0})
    with agent._batch():
        assert ("fair",) in [agent.choose().options for _ in range(20)]
