"""Quotas that are stated, asked for with `retry_after`, or learned; and a request's own prices."""

import random
from collections import Counter, deque

import numpy as np
import pytest
from agent.helpers import OPTIONS, data, entries, in_children, new_agent, standing
from agent.test_limits import CLOSE, RANKED, picks
from support import fits

import lowloss as ll
from lowloss import Limit, Outcome
from lowloss.agent.load.minutes import Minutes


def most_in_a_span(times, amounts, span):
    ages = np.subtract.outer(times, times)
    return (((ages >= 0) & (ages < span - 1e-6)) @ np.asarray(amounts, float)).max()


@pytest.mark.parametrize(
    ("name", "span"), [("per_minute", 60), ("per_day", 86_400), ("units_per_minute", 60)]
)
def test_a_quota_is_never_passed_in_any_window_and_little_is_wasted(name, span):
    rng, sized = np.random.default_rng(0), name == "units_per_minute"
    quota = 1000 if sized else 50
    agent = new_agent(None, 1, RANKED, limits={"ohio": Limit(**{name: quota})})
    times, sizes = np.sort(rng.uniform(0, 8 * span, 1600)), rng.integers(1, 40, 1600)
    made = [agent.choose(at=float(t), units=int(n)) for t, n in zip(times, sizes, strict=True)]
    sent = np.array([decision.options == ("ohio",) for decision in made])
    amounts = sizes[sent] if sized else np.ones(sent.sum())
    assert sent[:40].all()  # a burst
    assert most_in_a_span(times[sent], amounts, span) <= quota
    assert amounts.sum() >= 0.93 * 8 * quota
    assert not any(decision.overflow for decision in made)


def test_reported_units_correct_the_estimate_either_way(anywhere):
    agent = new_agent(anywhere, 1, RANKED, limits={"ohio": Limit(units_per_minute=1000)})
    first = agent.choose(at=0, units=900)
    held = agent.choose(at=1, units=200)
    assert "Short of units for this minute, and so held back: ohio." in agent.explain(held.id)
    for _ in range(2):
        agent.observe(first.id, {"ohio": Outcome(units=100)}, at=2)
    second = agent.choose(at=3, units=200)
    agent.observe(second.id, {"ohio": Outcome(units=850)}, at=4)
    assert agent.summary()["ohio"].quota_used == pytest.approx(0.95)
    assert picks(agent, [5, 60, 60], units=100) == ["london", "ohio", "london"]
    agent.configure(limits={"ohio": Limit(units_per_minute=1100)})
    assert picks(agent, [61, 61, 64], units=100) == ["ohio", "london", "ohio"]


def test_a_request_never_goes_where_it_could_never_fit(anywhere):
    limits = {"ohio": Limit(units_per_minute=100), "london": Limit(units_per_minute=500)}
    agent = new_agent(anywhere, 1, ll.Bernoulli(), options=["ohio", "london"], limits=limits)
    agent.pin("ohio")
    made = [agent.choose(at=0, units=400) for _ in range(2)]
    assert [(d.options, d.overflow) for d in made] == [(("london",), False), (("london",), True)]
    before = standing(agent)
    with pytest.raises(ll.LowlossError, match=r"501 units is larger than.* is 500"):
        agent.choose(at=0, units=501)
    assert standing(agent) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: Limit(per_minute=0), "per_minute must be at least 1"),
        (lambda a: Limit(per_day=1.5), "per_day must be a whole"),
        (lambda a: Limit(units_per_minute=-1), "units_per_minute must be positive"),
        (lambda a: a.choose(units=-1), "units is -1"),
        (lambda a: a.choose(units="many"), "units must be a finite"),
        (lambda a: a.choose(costs={"ohio": -1}), "cost of 'ohio' is -1"),
        (lambda a: a.choose(costs={"rome": 1}), "unknown option"),
        (lambda a: a.choose(costs=[1]), "costs must be a mapping"),
        (lambda a: a.choose(sticky=""), "it is empty"),
        (lambda a: a.choose(sticky=["ann"]), "it is a list"),
        (lambda a: a.choose(sticky="ann", sticky_for=-1), "sticky_for must be"),
        (lambda a: a.choose(key="used", units=2), "already used"),
        (lambda a: a.choose(key="used", sticky="ann"), "already used"),
        (lambda a: a.cancel(a.choose(key="used").id, waited=-1), "waited is -1"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    agent = new_agent()
    agent.choose(key="used")
    before = standing(agent)
    with pytest.raises(ll.LowlossError, match=message):
        call(agent)
    assert standing(agent) == before


def test_a_requests_prices_replace_the_usual_ones_for_it_alone(file):
    agent = new_agent(file, 1, RANKED, costs={"ohio": 0.5})
    decision = agent.choose(costs={"ohio": 0.1, "london": 0.5})
    assert (decision.options, decision.fallbacks) == (("ohio",), ("tokyo", 7, "london"))
    assert agent.choose().options == ("london",)
    assert data("choose", file, "--cost", "london=0.9", "--units", 30)["options"] == ["tokyo"]
    assert (entries(file)[-1].prices, entries(file)[-1].size) == ({"london": 0.9}, 30)


def test_retry_after_is_obeyed_apart_from_drains_and_always_leaves_an_action(anywhere):
    agent = new_agent(anywhere, 1, RANKED)
    first, second = agent.choose(at=0), agent.choose(at=0)
    agent.observe(first.id, {"ohio": Outcome(failed=True, retry_after=30)}, at=1)
    agent.observe(second.id, {"ohio": Outcome(failed=True, retry_after=5)}, at=2)
    agent.record({"london": Outcome(failed=True, retry_after=10)}, at=2)
    agent.drain("ohio", duration=1)
    agent.release()
    row = agent.summary()["ohio"]
    assert (row.retry_after, row.drained) == (29, False)
    assert "retry_after, and so held back: ohio" in agent.explain(agent.choose(at=3).id)
    forced = agent.choose(["ohio", "london"], at=3)
    assert (forced.options, forced.overflow, agent.summary().overflowed) == (("london",), True, 1)
    assert picks(agent, [11, 12, 30, 31]) == ["tokyo", "london", "london", "ohio"]
    agent.record({"ohio": Outcome(retry_after=1e9)}, at=40)
    assert agent.summary()["ohio"].retry_after == 86_400
    agent.pin("ohio", duration=1)
    assert picks(agent, [50]) == ["ohio"]


@pytest.mark.filterwarnings("ignore:.*(the time jumps|contradict)")
def test_a_wrong_time_neither_lengthens_nor_refills_a_quota_or_a_pause():
    agent = new_agent(None, 1, RANKED, limits={"ohio": Limit(per_minute=2)})
    agent.choose(at=0)
    wrong = agent.choose(at=1e9)
    agent.observe(wrong.id, {"london": Outcome(retry_after=30)}, at=1e9)
    assert picks(agent, range(1, 62)) == [*["tokyo"] * 30, *["london"] * 29, "ohio", "ohio"]


@pytest.mark.filterwarnings("ignore:.*(the time jumps|contradict)")
@pytest.mark.parametrize("limit", [Limit(per_minute=12), Limit(per_second=0.2), Limit(per_day=250)])
@pytest.mark.parametrize("offsets", [(0, 90), (0, 7200), (0, 7200, 18_000), (0, 1e8)])
def test_a_quota_holds_in_real_time_while_workers_clocks_disagree(limit, offsets):
    agent, rng = new_agent(None, 1, RANKED, limits={"ohio": limit}), np.random.default_rng(0)
    workers = np.r_[-1, rng.integers(len(offsets), size=299)].repeat(4)  # four calls a turn
    seconds = np.arange(len(workers))
    sent = seconds[np.array(picks(agent, (seconds + np.take(offsets, workers)).tolist())) == "ohio"]
    if limit.per_day:
        assert len(sent) == 250
    else:
        # Time passes only at the calls of the worker that is ahead.
        assert 240 / len(offsets) <= len(sent) <= 240 + 1
        assert most_in_a_span(sent, np.ones(len(sent)), 30) <= 12


@pytest.mark.filterwarnings("ignore:.*(the time jumps|contradict)")
def test_a_quota_gives_up_a_wrong_clock_that_was_mended():
    agent = new_agent(None, 1, RANKED, limits={"ohio": Limit(per_minute=2)})
    assert picks(agent, [1e9, 1e9 + 1, 1e9 + 2]) == ["ohio", "ohio", "london"]
    later = picks(agent, range(600))
    assert later.index("ohio") == pytest.approx(360, abs=5)
    assert later.count("ohio") == 8


def test_four_processes_keep_a_quota_of_tokens_a_retry_after_and_sticky_users(store):
    agent = new_agent(store, 1, CLOSE, limits={"ohio": Limit(units_per_minute=2000)})
    agent.record({"london": Outcome(retry_after=50)}, at=0)

    def work():
        for k in range(150):
            agent.choose(at=k, units=100)
            agent.choose([7, "tokyo"], at=k, units=0, sticky=k % 5)
        return [agent.choose(at=150, units=0, sticky=user).options for user in range(5)]

    kept = in_children(work, 4)
    assert kept == kept[:1] * 4
    log = entries(store)[1:]
    # The workers take turns in any order, so a worker's time may be behind the latest.
    times = np.maximum.accumulate([entry.time.timestamp() for entry in log])
    chosen = np.array([[o in entry.chosen for o in OPTIONS] for entry in log])
    assert most_in_a_span(times[chosen[:, 0]], [100] * chosen[:, 0].sum(), 60) == 2000
    assert times[chosen[:, 1]].min() >= 50
    assert Counter(e.repeat for e in log if e.size == 0) == {False: 5, True: 615}
    chances = np.array([entry.chances for entry in log])
    assert (chances[chosen] > 0).all()
    fresh = np.array([not entry.repeat for entry in log])
    assert fits(chosen[fresh].sum(axis=0), chances[fresh].mean(axis=0))
    unlimited = list(new_agent(None, 1, CLOSE).probabilities().values())
    assert not fits(chosen[fresh].sum(axis=0), unlimited)


def fixed_windows(quota, phase):
    used = Counter()

    def refuses(time):
        used[window := (time + phase) // 60] += 1
        return used[window] > quota

    return refuses


def sliding_window(quota, phase):
    taken = deque([-np.inf] * quota, maxlen=quota)

    def refuses(time):
        if not (full := time - taken[0] < 60):
            taken.append(time)
        return full

    return refuses


@pytest.mark.parametrize("provider", [fixed_windows, sliding_window])
def test_a_quota_that_nobody_stated_is_learned_and_used(provider):
    rng, refuses, tally, time = random.Random(0), provider(20, 17), Counter(), 0
    agent = ll.Agent(ll.Choose(["alpha", "bravo"]), seed=0, round_length="1m")
    agent.record({"alpha": (2, 1000), "bravo": (50, 1000)}, at=0)
    while (time := time + rng.expovariate(45 / 60)) < 3600:
        decision = agent.choose(at=time)
        (option,) = decision.options
        refused = option == "alpha" and refuses(time)
        tally[option, refused] += time > 1200
        agent.observe(decision.id, {option: refused or (option == "bravo" and rng.random() < 0.05)})
    assert tally["alpha", False] > 0.8 * 20 * 40
    assert tally["alpha", True] < 40
    assert agent.summary()["alpha"].learned_per_minute == pytest.approx(20, abs=1)


def held_back(fails, seconds, rate=1.0):
    """The times at which a learner of quotas holds requests back from one option."""
    rng, minutes, time, number, held = random.Random(0), Minutes(), 0, 0, []
    while (time := time + rng.expovariate(rate)) < seconds:
        if (second := int(time)) >= minutes.fitted + 60:
            minutes.forget(second)
            minutes.fit(second)
        if minutes.refuses(second):
            held.append(time)
            continue
        minutes.send(number := number + 1, second)
        if fails(time):
            minutes.fail(number, second, retry=False)
    return held


def test_outages_and_random_failures_are_not_taken_for_a_quota():
    rng = random.Random(0)
    outages = [(start := rng.uniform(0, 3600), start + rng.uniform(3, 60)) for _ in range(15)]
    assert len(held_back(lambda t: any(a < t < b for a, b in outages), 3600)) < 36
    assert len(held_back(lambda t: rng.random() < 0.1, 3600)) < 36
    assert not held_back(lambda t: t % 20 < 3, 3600, rate=5)


def test_a_learned_quota_is_tested_for_a_refusal_or_two():
    refuses, refusals = fixed_windows(20, 0), []
    held_back(lambda time: refuses(time) and not refusals.append(time), 3600)
    assert 2 <= sum(time > 600 for time in refusals) <= 6


def test_a_learned_quota_lapses_once_it_is_lifted():
    refuses = fixed_windows(20, 0)
    held = held_back(lambda time: time < 600 and refuses(time), 2400)
    assert min(held) < 300 < 600 < max(held) < 1800
