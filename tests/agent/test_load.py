"""An objective's latency and cost, what load does to them and to failures, and warming."""

import heapq
import math
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import lowloss as ll
from lowloss.agent.load import curves, worth
from lowloss.agent.load.rises import likeliest_rise
from lowloss.agent.load.warming import Warming

T0 = 1.8e9
TIMED = ll.Objective(failure=0.5, per_second=1)


def new_agent(options="ab", objective=TIMED, **settings):
    usual = {"seed": 0, "probabilities": False, "expire_after": "1m"}
    return ll.Agent(ll.Choose(list(options)), objective=objective, **usual | settings)


def route(agent, serve, seconds, pace, before=lambda agent, t: agent):
    """Rows of (time, option, outcome, in flight). `serve` is told that option's requests open."""
    rng, t, reports, log, flying = random.Random(1), 0.0, [], [], Counter()
    while (t := t + rng.expovariate(pace)) < seconds:
        while reports and reports[0][0] <= t:
            at, id, option, outcome = heapq.heappop(reports)
            agent.observe(id, {option: outcome}, at=T0 + at)
            flying[option] -= 1
        agent = before(agent, t) or agent
        decision = agent.choose(at=T0 + t)
        (option,) = decision.options
        flying[option] += 1
        outcome = serve(option, t, flying[option], rng)
        heapq.heappush(reports, (t + outcome.seconds, decision.id, option, outcome))
        log.append((t, option, outcome, flying[option]))
    return log


def took(mean, rng, **parts):
    return ll.Outcome(seconds=mean * rng.lognormvariate(-0.08, 0.4), **parts)


REFUSED = ll.Outcome(failed=True, seconds=0.001)


def share(log, option, start, end=math.inf):
    return np.mean([row[1] == option for row in log if start <= row[0] < end])


@pytest.mark.parametrize(
    "shape",
    [lambda n: max(1, n / 8), lambda n: 1 + n / 16, lambda n: 1],
    ids=["queue", "batch", "flat"],
)
def test_a_curve_finds_the_mean_at_each_load_though_slow_answers_are_rare(shape):
    rng, curve, forecasts = np.random.default_rng(0), np.zeros(curves.COLUMNS), []
    for now in range(3000):
        flying, noise = float(rng.integers(1, 25)), 6 if rng.random() < 0.05 else 14 / 19
        curves.learn(curve, flying, 0.2 * shape(flying) * noise, False, float(now))
        for flying in (2.0, 12.0, 24.0) * (now > 500 and now % 20 == 0):
            curves.forecast(curve, flying)
            forecasts.append(curve[curves.MEAN] / shape(flying))
    means = np.reshape(forecasts, (-1, 3)).mean(axis=0)
    assert means == pytest.approx([0.2] * 3, rel=0.15)  # The median would be 0.147.


def test_the_costs_rank_first_the_option_that_the_best_order_of_tries_begins_with():
    rng, offer, costs = np.random.default_rng(0), np.ones(3, np.bool_), np.zeros(3)
    for _ in range(200):
        worths, failing = worth.new_worths(3), rng.uniform(0, 0.3, 3)
        worths.weights[:], worths.prices[:] = (1, 0, 1), rng.uniform(0, 0.5, 3)

        def in_order(*places, failing=failing, prices=worths.prices):
            reached = np.cumprod([1, *failing[list(places[:-1])]])
            return reached @ (failing + (1 - failing) * prices)[list(places)]

        orders = [(a, b, 3 - a - b) for a in range(3) for b in range(3) if a != b]
        worth.weigh(worths, offer, failing, 1.0, 0.0, True, costs)
        assert np.argmin(failing + costs) == min(orders, key=lambda order: in_order(*order))[0]


@pytest.mark.parametrize("failure", [0, 0.01, 1])
def test_an_option_that_fails_quickly_never_looks_good(failure):
    def serve(option, t, flying, rng):
        return took(3, rng) if option == "b" else took(0.05, rng) if t < 10 else REFUSED

    log = route(new_agent(objective=ll.Objective(failure, per_second=1)), serve, 100, 10)
    assert share(log, "a", 5, 10) > 0.8
    assert share(log, "a", 20) < 0.1


def test_two_failures_do_not_bench_the_fastest_option():
    failures = [REFUSED] * 2

    def serve(option, t, flying, rng):
        if option == "a" and t > 60 and failures:
            return failures.pop()
        return took(0.1 if option == "a" else 0.4, rng)

    assert share(route(new_agent(), serve, 75, 5), "a", 65) > 0.8


@pytest.mark.parametrize(("unlucky", "seconds"), [(1, 1.0), (300, 30.0)])
def test_one_slow_answer_does_not_bench_the_fastest_option(unlucky, seconds):
    used = Counter()

    def serve(option, t, flying, rng):
        used[option] += 1
        slow = option == "a" and used[option] == unlucky
        return took(seconds if slow else 0.02 if option == "a" else 0.05, rng)

    assert share(route(new_agent(), serve, 150, 20), "a", 100) > 0.8


def test_a_quick_queue_is_filled_and_the_rest_goes_elsewhere():
    free_at = [0.0] * 4

    def serve(option, t, flying, rng):
        if option == "b":
            return took(0.6, rng)
        heapq.heapreplace(free_at, done := max(free_at[0], t) + took(0.2, rng).seconds)
        return ll.Outcome(seconds=done - t)

    log = route(new_agent(), serve, 60, 40)  # "a" can serve half of that
    assert 0.4 < share(log, "a", 20) < 0.52
    assert np.mean([row[2].seconds for row in log if row[0] > 20]) < 0.5


def test_an_option_that_refuses_when_full_is_kept_just_short_of_that():
    def serve(option, t, flying, rng):
        return took(0.8, rng) if option == "b" else REFUSED if flying > 6 else took(0.3, rng)

    log = route(agent := new_agent(), serve, 80, 30)
    assert np.mean([row[2].failed for row in log if row[0] > 30]) < 0.02
    assert share(log, "a", 30) > 0.4
    assert agent.summary()["a"].note == "failing more above about 6 in flight"


def test_a_limit_that_is_too_low_is_left_step_by_step_at_little_cost():
    def serve(option, t, flying, rng):
        full = option == "a" and flying > (4 if t < 10 else 10)
        return REFUSED if full else took(0.3 if option == "a" else 0.8, rng)

    log = route(new_agent(), serve, 100, 50)
    assert np.median([row[3] for row in log if row[1] == "a" and 7 < row[0] < 10]) <= 4
    assert np.median([row[3] for row in log if row[1] == "a" and row[0] > 80]) >= 8
    assert np.mean([row[2].failed for row in log if row[0] > 10]) < 0.01


@pytest.mark.parametrize("objective", [None, TIMED])
def test_ten_seconds_in_which_all_fail_leave_no_limit(objective):
    def serve(option, t, flying, rng):
        failed = 30 <= t < 40 or rng.random() < (0.002 if option == "a" else 0.05)
        return REFUSED if failed else took(0.3 if option == "a" else 0.6, rng)

    log = route(agent := new_agent("abc", objective), serve, 90, 30)
    assert share(log, "a", 70) > 0.8
    assert not any("failing more" in (row.note or "") for row in agent.summary().values())


@pytest.mark.parametrize(
    ("chance", "seconds", "spells"),
    [(1, 8, [(20, 25)]), (0.3, 5, [(20, 50)]), (1, 0.001, [(t, t + 0.8) for t in (15, 31, 52)])],
    ids=["hang", "some time out", "blips"],
)
def test_spells_of_failure_show_no_limit_though_they_move_the_load(chance, seconds, spells):
    def serve(option, t, flying, rng):
        failed = any(start <= t < end for start, end in spells) and rng.random() < chance
        return ll.Outcome(True, seconds) if failed else took(0.5, rng)

    def check(agent, t):
        assert not agent._journal.state.load.headroom.limited

    route(new_agent(objective=None), serve, 70, 15, check)


def test_an_option_is_warmed_after_an_outage():
    def serve(option, t, flying, rng):
        return REFUSED if option == "a" and 10 <= t < 15 else took(1 if option == "a" else 3, rng)

    log = route(new_agent(), serve, 50, 40)
    back = min(row[0] for row in log if row[1] == "a" and row[0] >= 15)
    assert max(row[3] for row in log if row[1] == "a" and back <= row[0] < back + 2) <= 8
    assert share(log, "a", 40) > 0.9


def test_a_rise_is_the_likeliest_step_and_must_double_the_mean():
    loads, counts = np.array([1.0, 2, 5, 9]), np.array([[50.0, 30, 15, 5]])
    rise = likeliest_rise(loads, counts, np.array([[1.0, 1, 7, 3]]))

    def fit(count, lost):
        return lost * math.log(lost / count) + (count - lost) * math.log(1 - lost / count)

    assert rise == pytest.approx((5, 10 / 20 - 2 / 80, fit(80, 2) + fit(20, 10) - fit(100, 12)))
    assert likeliest_rise(loads, 100 * counts, counts * [30, 30, 50, 50]).gain == 0


def adding(agent, t):
    if t > 10 and "new" not in agent._journal.state.learner.index:
        agent.add(["new"])


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_retries_of_hopeless_requests_show_no_limit(seed):
    agent, rng = ll.Agent(ll.Choose(2), seed=seed), np.random.default_rng(seed)
    for step in range(2000):
        hopeless, offer = rng.random() < 0.2, [0, 1]
        while offer:
            made = agent.choose(offer, at=step / 10)
            failed = hopeless or rng.random() < 0.05
            agent.observe(made.id, {made.options[0]: failed})
            offer = [option for option in offer if failed and option not in made.options]
        assert not agent._journal.state.load.headroom.limited


@pytest.mark.parametrize(("rate", "gap"), [(0.45, 0.08), (0.6, 1.3), (0.85, 1.0)])
def test_options_that_often_fail_at_any_load_show_no_limit(rate, gap):
    agent, rng = ll.Agent(ll.Choose(4), seed=0, probabilities=False), np.random.default_rng(0)
    for at in rng.exponential(gap, 2500).cumsum().tolist():
        made = agent.choose(at=at)
        agent.observe(made.id, {made.options[0]: rng.random() < rate}, at=at)
        assert not agent._journal.state.load.headroom.limited


@pytest.mark.parametrize("seed", range(3))
def test_retries_after_an_outage_show_no_quota_and_keep_no_option_out(seed):
    agent = ll.Agent(ll.Choose(2), seed=seed, round_length="1m", probabilities=False)
    rng, firsts = np.random.default_rng(seed), []
    for step in range(4000):
        hopeless, offer = rng.random() < 0.2, [0, 1]
        while offer:
            made = agent.choose(offer, at=step / 10)
            (option,) = made.options
            firsts += [option] * (len(offer) == 2)
            failed = hopeless or (rng.random() < 0.15 if option else 600 <= step < 1200)
            agent.observe(made.id, {option: failed})
            offer = [other for other in offer if failed and other != option]
    assert not agent._journal.state.load.headroom.limited
    assert np.mean(firsts[-1000:]) < 0.3


def test_a_new_option_is_warmed_gradually():
    log = route(
        new_agent(), lambda o, t, n, rng: took(0.5 if o == "new" else 2, rng), 25, 80, adding
    )
    assert max(row[3] for row in log if row[1] == "new" and row[0] < 11) <= 16
    assert share(log, "new", 20) > 0.9


def test_requests_that_hang_do_not_widen_the_window():
    warming, sent = Warming(), [SimpleNamespace(number=k, time=k) for k in range(9)]
    for request in sent[:6]:
        warming.sent(request)
    warming.closed(sent[5], 0.0)
    assert warming.window == 2
    for request in sent[6:]:
        warming.sent(request)
    for request in sent[6:]:
        warming.closed(request, 0.0)
    assert warming.window == 6


def test_a_cold_option_that_times_out_past_a_low_rate_is_not_flooded():
    sent = []

    def serve(option, t, flying, rng):
        sent.extend([t] * (option == "new"))
        if option == "new" and sum(when > t - 1 for when in sent) > 4:
            return ll.Outcome(failed=True, seconds=3)
        return ll.Outcome(failed=option != "new" and rng.random() < 0.05, seconds=0.2)

    log = route(new_agent(objective=ll.Objective(failure=1)), serve, 14, 50, adding)
    assert 1 <= sum(row[2].failed for row in log if row[1] == "new") <= 12


def test_a_lost_report_does_not_stop_the_warming():
    lost = [ll.Outcome(seconds=1000)]

    def serve(option, t, flying, rng):
        return lost.pop() if option == "new" and lost else took(0.2 if option == "new" else 1, rng)

    assert share(route(new_agent(), serve, 30, 20, adding), "new", 20) > 0.9


def test_warming_goes_on_when_reports_come_in_batches():
    agent = new_agent()
    for second in range(12):
        if second == 1:
            agent.add(["new"])
        decisions = [agent.choose(at=T0 + second) for _ in range(40)]
        for decision in decisions:
            (option,) = decision.options
            outcome = ll.Outcome(seconds=0.01 if option == "new" else 0.9)
            agent.observe(decision.id, {option: outcome}, at=T0 + second + 0.9)
    assert sum(decision.options == ("new",) for decision in decisions) > 35


def test_an_option_that_is_slow_until_it_has_been_used_is_found_out():
    used = Counter()

    def serve(option, t, flying, rng):
        used[option] += 1
        return took(0.08 + math.exp(-used[option] / 25) if option == "new" else 0.2, rng)

    assert share(route(new_agent(), serve, 120, 20, adding), "new", 100) > 0.8


def test_costs_are_learned_by_size_and_a_known_price_replaces_them():
    agent, rng = new_agent(objective=ll.Objective(per_cost=10)), random.Random(0)
    chosen = Counter()
    for _ in range(400):
        decision = agent.choose(units=(units := rng.choice([10, 1000])))
        (option,) = decision.options
        agent.observe(
            decision.id, {option: ll.Outcome(cost=units * (1e-4 if option == "a" else 2e-4))}
        )
        chosen[option] += 1
    assert chosen["a"] > 360
    for units, price, best in ((1000, 0.05, "b"), (10, 0.05, "a")):
        decisions = [agent.choose(units=units, costs={"b": price}) for _ in range(3)]
        assert [decision.options for decision in decisions].count((best,)) >= 2
        for decision in decisions:
            agent.cancel(decision.id)


def test_a_try_that_was_given_up_took_at_least_that_long():
    agent = new_agent()
    for _ in range(20):
        agent.record({"a": ll.Outcome(seconds=0.2)})
    for waited, least, most in ((0.05, 0.19, 0.21), (3, 1, 3.1)):
        for _ in range(10):
            agent.cancel(agent.choose(["a"]).id, waited=waited)
        assert least < agent.summary()["a"].expected_seconds < most


@pytest.mark.filterwarnings("error::lowloss.LowlossWarning")
def test_a_restart_changes_no_decision(tmp_path):
    def serve(option, t, flying, rng):
        full = option == "a" and flying > 2
        return REFUSED if full else took(0.3 if option == "a" else 0.5, rng, cost=rng.random())

    objective, restarts, agents = ll.Objective(1, 1, 0.1), [30, 12, 5], []

    def reopen(agent, t):
        adding(agent, t)
        if restarts and t > restarts[-1]:
            restarts.pop()
            agent.close()
            agents.append(agent := ll.Agent.open(tmp_path / "a"))
        return agent

    stored = route(new_agent(objective=objective, store=tmp_path / "a"), serve, 40, 12, reopen)
    agents[-1].close()
    assert stored == route(new_agent(objective=objective), serve, 40, 12, adding)


def test_an_agent_with_no_clock_and_no_objective_notes_no_load():
    agent = ll.Agent(ll.Choose(2), seed=0)
    agent.observe(agent.choose([0]).id, {0: ll.Outcome(seconds=2)})
    assert not agent._journal.state.load.headroom.capacities
    assert agent.summary()[0].expected_seconds is None


def test_the_status_and_explanations_show_the_parts():
    agent = new_agent(objective=ll.Objective(2, 1, 5, deadline=9), probabilities=True)
    agent.record({"a": ll.Outcome(seconds=0.25, cost=0.5)})
    decision = agent.choose(["a"])
    agent.observe(decision.id, {"a": ll.Outcome(True, 0.125)})
    row, text = agent.summary()["a"], agent.explain(decision.id)
    assert (row.expected_seconds, row.expected_cost) == pytest.approx((0.25, 0.5))
    assert (row.total_seconds, row.total_cost) == (0.375, 0.5)
    assert str(agent).splitlines()[0].split()[-2:] == ["seconds", "cost"]
    assert "a is now expected to take 0.25 s and cost 0.5." in text
    assert "Outcome: a 1 (failed, seconds 0.125)." in text


def write_log(path, header):
    rows = [
        f"{1_700_000_000 + k},{'ab'[k % 2]},{500 if k % 50 < 2 else 200},"
        f"{1 if k % 50 < 2 else (900, 200)[k % 2]},{(0.01, 0.03)[k % 2]}"
        for k in range(400)
    ]
    path.write_text("\n".join([header, *rows]))
    return ll.read_table(path, failure="status >= 500")


def test_a_request_log_gives_all_three_parts(tmp_path):
    history = write_log(tmp_path / "log.csv", "time,provider,status,latency_ms,cost_usd")
    assert not any("Left out" in note for note in history.notes)
    new_agent(history=history, store=tmp_path / "a", probabilities=True).close()
    with ll.Agent.open(tmp_path / "a") as agent:
        rows = agent.summary().values()
        assert [row.expected_seconds for row in rows] == pytest.approx([0.9, 0.2])
        assert [row.expected_cost for row in rows] == pytest.approx([0.01, 0.03])
        assert agent.probabilities()["b"] > 0.9
    assert new_agent(history=history[:100]).summary()["a"].expected_seconds is None


def test_a_latency_that_is_no_number_gets_a_note(tmp_path):
    (path := tmp_path / "log.csv").write_text("provider,status,latency_ms\na,200,5 ms\nb,500,7 ms")
    history = ll.read_table(path, failure="status >= 500")
    assert any("no latency was read" in note and "'5 ms'" in note for note in history.notes)


def test_a_latency_with_no_unit_is_not_guessed(tmp_path):
    history = write_log(tmp_path / "log.csv", "time,provider,status,latency,cost")
    assert any("'latency' has no unit" in note for note in history.notes)
    assert new_agent(history=history).summary()["a"].expected_seconds is None


@pytest.mark.parametrize("seed", range(8))
def test_an_outage_of_options_that_often_fail_leaves_no_limit(seed):
    rng = np.random.default_rng(seed)
    d = int(rng.integers(2, 7))
    m, rates, gap = int(rng.choice([1, d - 1])), rng.uniform(0.1, 0.5, d), rng.choice([0.1, 0.02])
    agent, start, now = ll.Agent(ll.Choose(d, m), seed=seed), rng.integers(200, 1000), 1.8e9
    for k in range(start + 800):
        decision, out = agent.choose(at=(now := now + rng.exponential(gap))), 0 < k - start < 400
        outcomes = {option: out or rng.random() < rates[option] for option in decision.options}
        agent.observe(decision.id, outcomes, at=now)
    assert not any("failing more" in (row.note or "") for row in agent.summary().values())
