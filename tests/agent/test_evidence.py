"""Open requests as censored evidence, against exact answers and whatever the clock."""

import heapq
import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lowloss as ll
from lowloss.agent.evidence import cohorts, delays, trouble
from lowloss.agent.ledger.numbers import Numbers
from lowloss.compiled.jit import bind_to


def follow(delay, requests=3000, options=1):
    """A table that has followed 20 requests a second, and in how many it saw trouble, by option.

    `delay` takes the option, the second and a generator. It gives seconds, or None for no report.
    """
    table, rng, due = cohorts.new_cohorts(options), random.Random(0), []
    weigher = trouble.new_filter(table)
    sent = bind_to(cohorts.sent, table, 0, 0, 0.0)
    reported = bind_to(cohorts.reported, table, 0, 0, 0.0, 0.0, False, False)
    weigh, troubled = bind_to(trouble.weigh, weigher, 0.0), np.zeros((requests, options), bool)
    for number in range(requests):
        now, option = 50.0 * number, number % options
        while due and due[0][0] <= now:
            at, earlier = heapq.heappop(due)
            reported(earlier % options, earlier, 50.0 * earlier, at, False, False)
        troubled[number, weigher.troubled[: weigh(now)]] = True
        sent(option, number, now)
        if (seconds := delay(option, now / 1000, rng)) is not None:
            heapq.heappush(due, (now + 1000 * seconds, number))
    return table, troubled


@pytest.mark.parametrize("lost", [0, 0.3])
def test_each_options_share_unreported_at_each_age_is_learned(lost):
    def delay(option, t, rng):
        return None if rng.random() < lost else rng.expovariate(1 / (1 + 4 * option))

    learned = follow(delay, options=2)[0].delays
    for option, seconds in itertools.product((0, 1), (0.2, 1, 2, 4, 20)):
        place, share = delays.outlast(learned.table, option, 0, 1000.0 * seconds, 0.0)
        exact = math.exp(-delays.ENDS[place - 1] / 1000 / (1 + 4 * option))
        assert share == pytest.approx(lost + (1 - lost) * exact, abs=0.07)


def test_the_odds_of_trouble_are_those_of_its_likeliest_start():
    table, well = follow(lambda *_: 0, 100)[0], 0.02
    table.counts[cohorts.SIZE], weigher = 0, trouble.new_filter(table)
    for number in range(100, 105):
        cohorts.sent(table, 0, number, 1e4)
        # The first is as young as can be, and so tells nothing.
        table.rows[number - 100, cohorts.UNREPORTED] = well if number > 100 else 1
        count = trouble.weigh(weigher, 1e4)
        hung, some = (1e-5 * ratio ** (number - 100) for ratio in (1 / well, 0.7 + 0.3 / well))
        some /= 1 + 0.01 * some * (some > 0.01)  # All options' reports may be getting lost.
        assert count == (hung > 0.01)
        if count:
            found, odds = trouble.trouble_of(weigher.found[0], number + 1), hung + some + 2e-5
            assert found.chance == pytest.approx(odds / (1 + odds))
            assert (found.hangs, found.requests) == (True, number - 100)


def test_the_table_stays_small_and_loses_no_request():
    table = cohorts.new_cohorts(3)
    for number in range(20_000):
        cohorts.sent(table, number % 3, number, float(number))
    assert table.counts[cohorts.SIZE] <= len(table.rows) < 250
    assert table.rows[: table.counts[cohorts.SIZE], cohorts.OPEN].sum() == 20_000
    for number in random.Random(0).sample(range(20_000), 20_000):
        cohorts.withdrawn(table, number % 3, number, cohorts.OPEN)
    assert table.counts[cohorts.SIZE] == 0


HARMLESS = {
    "batches": lambda o, t, rng: 10 - t % 10,
    "newest first": lambda o, t, rng: (10 - t % 10) * 1.000001,
    "batches that trickle in": lambda o, t, rng: 10 - t % 10 + 2 * rng.random(),
    "batches of old requests": lambda o, t, rng: 17 - (t + 7) % 10,
    "some before their batch": lambda o, t, rng: 0 if rng.random() < 0.1 else 10 - t % 10,
    "one option in batches": lambda o, t, rng: 10 - t % 10 if o else rng.random(),
    "slow from the start": lambda o, t, rng: rng.expovariate(1 / 10),
    "one option slow": lambda o, t, rng: rng.lognormvariate(2 * o - 1, 0.5),
    "often lost": lambda o, t, rng: None if rng.random() < 0.3 else rng.random(),
    "slow spells": lambda o, t, rng: rng.lognormvariate(math.sin(t / 8), 0.3),
}


@pytest.mark.parametrize("way", HARMLESS)
def test_no_way_of_reporting_is_taken_for_trouble_or_hides_a_hang(way):
    def delay(option, t, rng):
        return None if option == 0 and t >= 250 else HARMLESS[way](option, t, rng)

    troubled = follow(delay, 6200, options=2)[1]
    assert troubled[:5000].mean() < 0.005
    assert troubled[5000:, 1].mean() < 0.02
    assert troubled[6000:, 0].all()  # three times the longest wait for a batch


def test_an_options_own_pause_does_not_hide_its_later_hang():
    def delay(option, t, rng):
        return None if t >= 100 else rng.random() + (55 - t if 50 <= t < 55 else 0)

    assert follow(delay, 2100)[1][2040:].all()


def swallowed(hangs, at=lambda k: None, lag=0, pause=()):
    """How many of the last 500 requests go to "a". Each report comes `lag` decisions late."""
    agent = ll.Agent(ll.Choose(["a", "b", "c"]), seed=0, probabilities=False)
    agent.record({"a": (1, 1000), "b": (50, 1000), "c": (100, 1000)}, at=at(0))
    due, count = [], 0
    for k in range(1500):
        while due and due[0][0] <= k:
            _, id, option = heapq.heappop(due)
            agent.observe(id, {option: option != "a" and k % 13 == 0}, at=at(k))
        decision = agent.choose(["c"] if k % 10 == 0 else None, at=at(k))
        (option,) = decision.options
        count += option == "a" and k >= 1000
        if not (hangs and option == "a" and k >= 1000):
            paused = option == "c" and k in pause
            heapq.heappush(due, (pause[-1] if paused else k + 1 + lag, decision.id, option))
    return count


@pytest.mark.parametrize("lag", [0, 8])
@pytest.mark.parametrize("gap", [None, 0.001, 100])
def test_a_hang_is_left_with_no_setting_and_with_any_clock_or_none(gap, lag):
    def at(k):
        return gap and 1.7e9 + k * gap

    assert swallowed(True, at, lag) < 40
    assert swallowed(False, at, lag) > 400


def test_one_options_pause_hides_no_others_hang():
    assert swallowed(True, lag=4, pause=range(400, 700)) < 40


@given(st.sets(st.integers(0, 5000)), st.sets(st.integers(0, 5000)), st.integers(0, 6000))
def test_numbers_are_a_set(first, second, start):
    ours, theirs = Numbers(), Numbers()
    for numbers, members in ((ours, first | second), (theirs, second)):
        for number in np.random.default_rng(start).permutation(list(members)).tolist():
            numbers.add(int(number))
    assert list(ours - theirs) == sorted(first - second)
    for number in second - first:
        ours.remove(number)
    assert (list(ours), ours.count, start in ours) == (sorted(first), len(first), start in first)
    assert list(ours | theirs) == sorted(first | second)
    assert ours.first(start) == min((number for number in first if number >= start), default=None)


def test_a_probe_goes_where_it_could_change_the_choice():
    agent = ll.Agent(ll.Choose(["best", "known", "unsure", "bad", "gone"]), seed=0)
    for _ in range(20):
        agent.record({"best": (50, 1000), "known": (100, 1000), "bad": (500, 1000)})
    agent.record({"unsure": (1, 10)}), agent.retire("gone")
    before = agent.probabilities()
    assert agent.probe() == ("unsure",)
    assert agent.probe(9)[::3] == ("unsure", "best")
    assert agent.probe(2, ["bad", "gone"]) == ("bad",)
    assert agent.probabilities() == before
    with pytest.raises(ll.LowlossError, match="count must be at least 1"):
        agent.probe(0)


@pytest.mark.parametrize("seed", range(4))
def test_only_a_variant_that_stops_converting_is_shown_as_down(seed):
    agent, rng = ll.Agent(ll.Choose(["a", "b"]), rewards=True, seed=seed), random.Random(seed)
    for k in range(3600):
        decision = agent.choose(["a", "b"][k % 2 :][:1])
        (option,) = decision.options
        agent.observe(
            decision.id, {option: rng.random() < (0.1 if option == "a" or k < 3000 else 0)}
        )
        if k % 50 == 0 and k < 3000:
            assert not any(row.down for row in agent.summary().values())
    rows = agent.summary()
    assert (rows["a"].down, rows["b"].down) == (False, True)
    assert "earned nothing" in rows["b"].note
    assert "failed" not in agent.explain(agent.choose().id)


@pytest.mark.parametrize("also", ["nothing", "health checks", "a change", "scatter", "quick ones"])
@pytest.mark.parametrize("lag", [200, 1000])
def test_a_dead_option_is_left_however_many_requests_are_in_flight(lag, also):
    agent, rng = ll.Agent(ll.Choose(["a", "b"]), seed=0, probabilities=False), random.Random(0)
    reports, tries = [], 0
    for k in range(10_000):
        rates, decision = {"a": 0.02 if k < 4000 else 1, "b": 0.2}, agent.choose()
        (option,) = decision.options
        delay = lag * {"scatter": rng.uniform(0.5, 1), "quick ones": k % 100 > 0}.get(also, 1)
        heapq.heappush(reports, (k + delay, decision.id, {option: rng.random() < rates[option]}))
        tries += option == "a" and k > 4000 + lag
        while reports and reports[0][0] <= k:
            agent.observe(*heapq.heappop(reports)[1:])
        if also == "a change" and k == 2500:
            agent.configure(policy=ll.Tracking(recheck=0.002))
        if also == "health checks" and k % 500 == 0:
            agent.record({name: rng.random() < rate for name, rate in rates.items()})
    assert tries < 300  # With prompt reports it is about 60.


def test_variants_that_all_convert_far_less_than_before_are_not_down():
    agent, rng = ll.Agent(ll.Choose(["a", "b"]), rewards=True, seed=0), random.Random(0)
    for k in range(6000):
        decision = agent.choose(["ab"[k % 2]])
        agent.observe(decision.id, {"ab"[k % 2]: rng.random() < (0.2 if k < 3000 else 0.01)})
        if k > 4000 and k % 100 == 0:
            assert not all(row.down for row in agent.summary().values())
