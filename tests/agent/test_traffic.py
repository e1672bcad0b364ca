"""What the default agent learns from the timing of traffic: silence, load and expiry."""

import heapq
import random
from collections import Counter, deque

import numpy as np
import pytest

import lowloss as ll
from lowloss.agent.learners import belief_of

T0 = 1.8e9
RATES = {"a": 0.002, "b": 0.02, "c": 0.04}
NEVER = None, None


@pytest.fixture(scope="module")
def prior():
    probes = np.random.default_rng(0).random((3000, 3)) < list(RATES.values())
    return ll.fit_prior(ll.LossTable(probes, list(RATES)))


def new_agent(prior, **settings):
    usual = {"round_length": "1m", "expire_after": "10m", "expired_outcome": 1, "seed": 0}
    return ll.Agent(ll.Choose(list(RATES)), prior, **usual | {"probabilities": False} | settings)


def route(agent, serve, seconds, pace, reopen=lambda agent, t: agent, seed=1):
    """Rows of (time, option, outcome, decision). `serve` gives an outcome and its delay."""
    rng, t, reports, log = random.Random(seed), 0.0, [], []
    while (t := t + rng.expovariate(pace)) < seconds:
        while reports and reports[0][0] <= t:
            at, id, outcomes = heapq.heappop(reports)
            agent.observe(id, outcomes, at=T0 + at)
        agent = reopen(agent, t)
        decision = agent.choose(at=T0 + t)
        (option,) = decision.options
        outcome, delay = serve(option, t, rng)
        if outcome is not None:
            heapq.heappush(reports, (t + delay, decision.id, {option: outcome}))
        log.append((t, option, outcome, decision))
    return log


def well(option, t, rng):
    return int(rng.random() < RATES[option]), rng.lognormvariate(-1, 0.6)


def share(log, option, start, end=np.inf):
    return np.mean([row[1] == option for row in log if start <= row[0] < end])


def hanging(option, t, rng):
    return NEVER if option == "a" and 40 <= t < 100 else well(option, t, rng)


def test_a_hung_option_is_left_in_seconds_and_taken_back_before_anything_expires(prior):
    agent = new_agent(prior)
    log = route(agent, hanging, 170, 20)
    assert share(log, "a", 0, 40) > 0.95
    assert sum(row[2] is None for row in log) < 50
    assert share(log, "a", 135) > 0.9
    assert agent.summary().expired == 0


def test_the_end_of_a_short_hang_is_found_within_seconds(prior):
    def serve(option, t, rng):
        return NEVER if option == "a" and 40 <= t < 50 else well(option, t, rng)

    assert share(route(new_agent(prior), serve, 75, 30), "a", 65) > 0.9


def test_a_long_hang_is_tried_ever_more_seldom_and_its_end_is_still_found():
    agent = ll.Agent(ll.Choose(2), round_length="1m", expire_after="1h", expired_outcome=1, seed=0)
    agent.record({0: (2, 1000), 1: (50, 1000)}, at=T0)
    chosen, end = [], np.inf
    for second in range(3000):
        decision = agent.choose(at=T0 + second)
        chosen.append(option := decision.options[0])
        if option == 1 or not 300 <= second < end:
            agent.observe(decision.id, {option: option == 1 and second % 20 == 0})
        elif second >= 1800:
            end = second  # just after a try, which is the worst moment
    # A try every 30 seconds would make 60.
    assert 8 < chosen[300:2100].count(0) < 45
    back = end + (end - 300) // 4
    assert chosen[back : back + 60].count(0) > 50


def test_thousands_of_requests_in_flight_do_not_hide_a_hang(prior):
    def serve(option, t, rng):
        return NEVER if option == "a" and t > 6 else (0, rng.lognormvariate(-1, 0.3))

    assert share(route(new_agent(prior), serve, 7.5, 3000), "a", 6.8) < 0.05


def refusing(delay):
    def serve(option, t, rng):
        if option == "a" and 10 <= t < 20:
            return 1, delay(rng)
        return int(rng.random() < RATES[option]), rng.lognormvariate(0, 0.8)

    return serve


@pytest.mark.parametrize("delay", [lambda rng: 0.02, lambda rng: rng.uniform(0, 0.04)])
def test_slow_successes_from_before_an_outage_do_not_bring_the_traffic_back(prior, delay):
    agent = new_agent(prior)
    log = route(agent, refusing(delay), 40, 200)
    assert sum(row[1] == "a" for row in log if 10 <= row[0] < 20) < 40
    assert share(log, "a", 35) > 0.9
    assert sum(row.observations for row in agent.summary().values()) > len(log) - 400


def flaky(success):
    def serve(option, t, rng):
        took = rng.lognormvariate(0, 0.5)
        failed = rng.random() < {"a": 0.1, "b": 0.3, "c": 0.4}[option]
        return (1, 0.02) if failed else (min(success * took, 1), 2 * took)

    return serve


@pytest.mark.parametrize("success", [0, 0.05], ids=["failures", "latencies"])
def test_quick_failures_among_slow_successes_are_not_taken_for_outages(success):
    assert share(route(new_agent(None), flaky(success), 100, 50), "a", 20) > 0.9


def test_once_no_decision_is_open_it_does_not_matter_which_reports_overtook_which():
    def estimates(delay):
        agent, events = new_agent(ll.Outages()), []
        for k in range(400):
            failed = k % 50 == 7 or k >= 390
            events += [(k / 20, k, None), (k / 20 + (delay if failed else 1.01), k, failed)]
        ids = {}
        for t, k, failed in sorted(events, key=lambda event: event[0]):
            if failed is None:
                ids[k] = agent.choose(["a"], at=T0 + t).id
            else:
                agent.observe(ids[k], {"a": failed}, at=T0 + t)
        return agent.summary(at=T0 + 25)["a"].estimate

    assert estimates(0.01) == estimates(1.01) > 0.5


def test_a_failure_that_waits_is_learned_once_no_report_is_to_come():
    early, late = (new_agent(ll.Outages(), round_length=None) for _ in range(2))
    for agent in (early, late):
        for k in range(100):
            made = agent.choose(["a"], at=T0 + k)
            agent.observe(made.id, {"a": k % 4 == 0}, at=T0 + k + (1 if k % 4 else 0.01))
        ids = [agent.choose(["a"], at=T0 + 100).id for _ in range(2)]
        before = agent.summary(at=T0 + 100)["a"].estimate
        agent.observe(ids[1], {"a": 1}, at=T0 + (100 if agent is early else 110))
        assert (agent.summary(at=T0 + 100)["a"].estimate == before) == (agent is early)
        agent.cancel(ids[0])
    assert early.summary()["a"].estimate == late.summary()["a"].estimate


def stalling(option, t, rng):
    hangs = option == "a" and t >= 40 and rng.random() < 0.3
    return (1, 20) if hangs else well(option, t, rng)


def test_an_option_that_leaves_some_requests_hanging_is_left_before_they_time_out(prior):
    agent = new_agent(prior)
    assert share(log := route(agent, stalling, 50, 30), "a", 0, 40) > 0.95
    assert "of its recent requests have no report" in agent.summary(at=T0 + 50)["a"].note
    assert "overdue" in str(agent.explain(log[-1][3].id))
    assert share(route(new_agent(prior), stalling, 150, 30), "a", 45) < 0.15


def test_reports_that_are_often_lost_set_nothing_off(prior):
    def serve(option, t, rng):
        return NEVER if rng.random() < 0.3 else well(option, t, rng)

    assert share(route(new_agent(prior, expired_outcome=None), serve, 100, 30), "a", 0) > 0.9


@pytest.mark.parametrize("slower", [1, 10])
def test_the_other_options_tell_a_loss_of_reports_from_a_partial_hang(prior, slower):
    def kept(losing):
        def serve(option, t, rng):
            outcome, delay = well(option, t, rng)
            lost = option in losing and t >= 40 and rng.random() < 0.3
            return NEVER if lost else (outcome, delay * (1 if option == "a" else slower))

        agents = [new_agent(prior, expired_outcome=None) for _ in range(8)]
        logs = [route(agent, serve, 80, 30, seed=seed) for seed, agent in enumerate(agents)]
        return np.mean([share(log, "a", 40) for log in logs])

    assert kept("abc") > 0.7
    assert kept("a") < 0.35


def test_status_and_explain_say_that_it_has_hung(prior):
    agent = new_agent(prior)
    log = route(agent, hanging, 50, 20)
    row = agent.summary()["a"]
    assert row.down
    assert "requests have no report" in row.note
    assert "overdue" in agent.explain(log[-1][3].id)
    assert agent.probabilities()["a"] == 0


def test_the_papers_policy_ignores_silence():
    agent = new_agent(ll.Bernoulli(), policy=ll.Thompson())
    agent.record({"a": (2, 1000), "b": (100, 1000), "c": (100, 1000)}, at=T0)
    assert share(route(agent, hanging, 60, 20), "a", 40) == 1


def test_reports_that_come_in_batches_set_nothing_off(prior):
    def batched(option, t, rng):
        return well(option, t, rng)[0], 30 - t % 30 + rng.random() / 100

    assert share(route(new_agent(prior), batched, 300, 10), "a", 0) > 0.9


def test_a_hang_that_begins_within_a_batch_costs_about_two_batches(prior):
    def serve(option, t, rng):
        outcome, delay = well(option, t, rng)
        return NEVER if option == "a" and t >= 41 else (outcome, delay + 5 - (t + delay) % 5)

    assert sum(row[2] is None for row in route(new_agent(prior), serve, 75, 60)) < 2.5 * 5 * 60


def test_reports_that_are_always_slow_set_nothing_off(prior):
    def slow(option, t, rng):
        return well(option, t, rng)[0], rng.expovariate(1 / 60)

    assert share(route(new_agent(prior, expire_after="1h"), slow, 600, 5), "a", 0) > 0.9


def converting(delay):
    def serve(option, t, rng):
        converts = rng.random() < (0.15 if option == "b" else 0.05)
        return (1, min(rng.expovariate(1 / delay), 3500)) if converts else NEVER

    return serve


@pytest.mark.parametrize("delay", [1, 600])
def test_conversions_are_learned_when_their_zeros_come_only_by_expiry(delay):
    agent = new_agent(None, rewards=True, expire_after="1h", expired_outcome=0)
    log = route(agent, converting(delay), 30_000, 1 / 6)
    # Slow reports take an hour to judge an option, so the first hours are spent finding it.
    assert share(log, "b", 10_000) > (0.9 if delay == 1 else 0.6)
    assert agent.summary()["b"].estimate == pytest.approx(0.15, abs=0.04)
    assert not any(row.down for row in agent.summary().values())


def test_no_variant_seems_down_while_its_zeros_are_only_presumed():
    def look(agent, t):
        assert int(t) % 100 or not any(row.down for row in agent.summary(at=T0 + t).values())
        return agent

    agent = new_agent(None, rewards=True, expire_after="2d", expired_outcome=0)
    route(agent, converting(60), 3000, 1, look)
    assert agent.summary().expired == 0


def test_the_first_slow_conversion_does_not_win_the_first_hour():
    def serve(option, t, rng):
        if option == "a" and not lucky:
            lucky.append(t)
            return 1, 20
        return converting(600)(option, t, rng)

    agent, lucky = new_agent(None, rewards=True, expire_after="1h", expired_outcome=0), []
    assert share(route(agent, serve, 3500, 1), "b", 1800) > 0.8
    assert agent.summary(at=T0 + 3500)["b"].estimate == pytest.approx(0.15, abs=0.05)


@pytest.mark.parametrize(
    ("known", "few"),
    [([0, 0, 0, 1] + [0] * 6, [0, 1, 0, 0, 0, 0]), ([0.05, 0.1, 0.07, 0.18, 0.1], [0.08, 0.13])],
    ids=["failures", "latencies"],
)
def test_an_option_that_is_explored_does_not_take_all_traffic_until_its_reports_come(known, few):
    agent = ll.Agent(ll.Choose(["known", "new"]), seed=0, probabilities=False)
    for option, losses in (("known", known * 60), ("new", few)):
        for loss in losses:
            agent.record({option: loss})
    assert agent.summary()["new"].estimate > agent.summary()["known"].estimate
    tries = [agent.choose().options == ("new",) for _ in range(600)]
    assert 0 < sum(tries) < 150
    assert sum(tries[:300]) > sum(tries[300:])


def test_a_refit_is_not_misled_by_the_zeros_that_are_still_to_come(tmp_path):
    settings = {"rewards": True, "expire_after": "1h", "expired_outcome": 0}
    with new_agent(None, store=tmp_path / "a", **settings) as agent:
        route(agent, converting(1), 5000, 1 / 4)
        agent.refit()
        assert agent.summary(at=T0 + 5000)["b"].estimate == pytest.approx(0.15, abs=0.05)


def presuming(reported):
    """An agent and its silent decisions, when each five begin with the `reported` outcomes."""
    agent, silent = new_agent(None, rewards=True, expire_after="1h", expired_outcome=0), []
    for t in range(400):
        id = agent.choose(["a"], at=T0 + t).id
        if t % 5 < len(reported):
            agent.observe(id, {"a": reported[t % 5]})
        else:
            silent.append(id)
    return agent, silent


def test_a_report_that_comes_after_all_corrects_what_was_presumed():
    agent, silent = presuming([1])
    late = silent[::4]
    assert agent.summary(at=T0 + 400)["a"].estimate == pytest.approx(0.2, abs=0.04)
    for id in late:
        agent.observe(id, {"a": 1})
    agent.record({"a": 1}, at=T0 + 400)
    assert agent.summary(at=T0 + 400)["a"].estimate == pytest.approx(0.4, abs=0.04)


@pytest.mark.parametrize("ending", ["cancelled", "expired with no outcome", "expired with another"])
def test_what_was_presumed_gives_way_to_how_the_decision_ends(ending):
    agent, silent = presuming([1, 0])
    assert agent.summary(at=T0 + 400)["a"].estimate == pytest.approx(0.2, abs=0.04)
    if ending == "cancelled":
        for id in silent:
            agent.cancel(id)
    else:
        agent.configure(expire_after=0.5, expired_outcome=1 if "another" in ending else None)
        agent.cancel(agent.choose(["b"], at=T0 + 400).id)
    row = agent.summary(at=T0 + 400)["a"]
    assert row.loss / row.observations == (0.8 if "another" in ending else 0.5)
    assert row.estimate == pytest.approx(row.loss / row.observations, abs=0.05)


def test_where_only_failures_are_reported_an_outage_is_still_left_at_once(prior):
    def serve(option, t, rng):
        fails = (option == "a" and t > 200) or rng.random() < RATES[option] * 5
        return (1, 0.05) if fails else NEVER

    log = route(new_agent(prior, expired_outcome=0), serve, 230, 20)
    assert share(log, "a", 100, 200) > 0.8
    assert share(log, "a", 202) < 0.05


def throttled(most, seconds):
    """Each option refuses what passes `most` requests in any window of so many `seconds`."""
    taken = {option: deque([-np.inf] * most, most) for option in RATES}

    def serve(option, t, rng):
        if t - taken[option][0] < seconds:
            return 1, 0.02
        taken[option].append(t)
        return well(option, t, rng)

    return serve


@pytest.mark.parametrize(("most", "seconds"), [(10, 1), (5, 0.5)])
def test_load_is_spread_under_limits_that_nobody_stated(prior, most, seconds):
    agent = new_agent(prior)
    log = route(agent, throttled(most, seconds), 200, 16)
    assert np.mean([row[2] for row in log if row[0] > 60]) < 0.08
    # It does not hop as a herd: in each few seconds, the best option has its part.
    assert all(0.2 < share(log, "a", t, t + 10) < 0.7 for t in range(100, 200, 10))
    assert "failing more above about" in agent.summary()["a"].note


def test_limits_that_refuse_many_requests_in_a_row_are_not_taken_for_outages(prior):
    log = route(new_agent(prior), throttled(30, 1), 100, 60)
    assert np.mean([row[2] for row in log]) < 0.1


def test_a_flood_of_quick_refusals_does_not_pass_for_an_options_usual_share(prior):
    def refused(seed):
        def serve(option, t, rng):
            refuses = option == "a" and t > 0.7 and own.random() < 0.6
            return (1, 0.02) if refuses or option == "c" else (0, own.lognormvariate(0, 0.8))

        own, agent = random.Random(seed), new_agent(prior)
        # This refusal shows that failures come early, so later ones are held.
        agent.observe(agent.choose(["c"], at=T0).id, {"c": 1}, at=T0 + 0.001)
        return sum(row[2] for row in route(agent, serve, 2, 150))

    assert np.mean([refused(seed) for seed in range(8)]) < 15


def rationed(most, seconds):
    """Each option refuses what passes `most` requests in each fixed window of so many `seconds`."""
    taken = Counter()

    def serve(option, t, rng):
        taken[option, t // seconds] += 1
        return (1, 0.02) if taken[option, t // seconds] > most else well(option, t, rng)

    return serve


def test_a_quota_in_fixed_windows_is_kept_to(prior):
    agent = new_agent(prior)
    log = route(agent, rationed(30, 10), 600, 5)
    windows = Counter((row[1], row[0] // 10) for row in log if row[0] >= 200)
    assert sum(max(sent - 30, 0) for sent in windows.values()) < 100
    assert any("failing more above" in (row.note or "") for row in agent.summary().values())


def test_a_rate_limit_met_at_the_start_is_not_taken_for_a_small_quota(prior):
    assert 0.25 < share(route(new_agent(prior), throttled(60, 1), 30, 150), "a", 15) < 0.75


def test_an_outage_is_not_taken_for_a_limit(prior):
    def down(option, t, rng):
        return (1, 0.03) if option == "a" and 60 <= t < 120 else well(option, t, rng)

    log = route(new_agent(prior), down, 200, 20)
    assert sum(row[1] == "a" and 60 <= row[0] < 120 for row in log) < 20
    assert share(log, "a", 150) > 0.95


def test_logged_probabilities_stay_true_under_silence_and_load():
    limited = throttled(10, 1)

    def serve(option, t, rng):
        return NEVER if option == "b" and 50 < t < 70 else limited(option, t, rng)

    log = route(new_agent(None, probabilities=True), serve, 100, 16)
    for option in RATES:
        chances = np.array([row[3].probabilities[option] for row in log])
        deviation = np.sqrt(np.sum(chances * (1 - chances)))
        assert abs(sum(row[1] == option for row in log) - chances.sum()) <= 4 * deviation + 1e-9


@pytest.mark.parametrize("world", ["hang", "limits", "quota", "conversions", "refusals", "stall"])
def test_a_restart_changes_no_decision(prior, world, tmp_path):
    def play(**more):
        worlds = {"hang": hanging, "limits": throttled(3, 1), "conversions": converting(1)}
        worlds |= {"refusals": flaky(0), "stall": stalling, "quota": rationed(20, 10)}
        serve = worlds[world]
        rewards = {"rewards": True, "expired_outcome": 0, "expire_after": 60}
        settings = rewards if world == "conversions" else {}
        store = {"store": tmp_path / "a"} if more else {}
        agent = new_agent(None if settings else prior, **settings, **store)
        return [row[1] for row in route(agent, serve, 110, 5, **more)]

    restarts, agents = [100, 70, 45, 20], []

    def reopen(agent, t):
        if restarts and t > restarts[-1]:
            restarts.pop()
            agent.close()
            agents.append(agent := ll.Agent.open(tmp_path / "a"))
        return agent

    assert play(reopen=reopen) == play()
    agents[-1].close()


@pytest.mark.parametrize("change", ["refit", "rollback"])
def test_each_decision_is_learned_once_though_the_prior_changes_while_some_wait(
    change, tmp_path, monkeypatch
):
    agent = new_agent(ll.Outages(), round_length="1s", store=tmp_path / "a")
    made, state = [], lambda: agent._journal.state

    def traffic(decisions):
        for _ in range(decisions):
            made.append(agent.choose(at=T0 + len(made) / 10))
            if len(made) > 10 and len(made) % 3 == 0:
                agent.observe(made[-10].id, {made[-10].options[0]: 0}, at=T0 + len(made) / 10)
        return ll.Outages()

    if change == "refit":
        traffic(300)
        monkeypatch.setattr("lowloss.agent.commands.refit.Refit.fit", lambda *_: traffic(100))
        agent.refit()
    else:
        agent.set_prior(traffic(100))
        traffic(300)
        agent.rollback()
    traffic(200)
    assert state().ledger.marks.presumed.count
    learned = Counter(belief_of(state().learner).window["numbers"])
    assert {learned[number] for number in range(300, 500)} == {1}
    agent.close()
