"""`Outages` and `Tracking` where outcomes are many: close rates, bad luck, retries and rechecks."""

import numpy as np
import pytest

import lowloss as ll
from lowloss.priors.outages.grid import RATES

T0 = 1.8e9


def taught(rates, trials=20_000, **settings):
    """An agent with rounds of a minute, which has seen exactly these rates in each of five."""
    agent = ll.Agent(ll.Choose(len(rates)), round_length=60, seed=0, **settings)
    for minute in range(5):
        outcomes = {i: (round(rate * trials), trials) for i, rate in enumerate(rates)}
        agent.record(outcomes, at=T0 + 60 * (minute - 5))
    return agent


def send(agent, at, fails=False, available=None):
    decision = agent.choose(available, at=T0 + at)
    agent.observe(decision.id, {decision.options[0]: fails}, at=T0 + at)
    return decision.options[0]


@pytest.mark.parametrize("point", [RATES[9], RATES[14], RATES[30]])
@pytest.mark.parametrize("best", [0, 1])
def test_rates_that_round_to_one_point_of_the_grid_are_told_apart(point, best):
    step = np.diff(RATES)[np.searchsorted(RATES, point) - 1]
    rates = np.roll([point - step / 4, point + step / 4], best)
    agent = taught(rates, trials=1_000_000)
    assert agent.probabilities()[best] > 0.99
    worse, better = (agent.summary()[i].estimate for i in (1 - best, best))
    assert worse - better == pytest.approx(step / 2, rel=0.3)


def test_counts_give_way_when_the_rate_changes():
    agent = taught([0.003, 0.01], trials=1_000_000)
    for minute in range(20):
        agent.record({0: (300, 10_000), 1: (100, 10_000)}, at=T0 + 60 * minute)
    assert agent.probabilities()[1] > 0.99
    assert agent.summary()[0].estimate == pytest.approx(0.03, rel=0.15)


def test_in_heavy_traffic_two_failures_in_a_row_do_not_move_it_but_a_few_more_do():
    agent = taught([0.01, 0.014])
    chosen = [send(agent, n / 100, fails=n % 100 == 50) for n in range(3000)]
    assert chosen[-500:].count(0) > 490
    chosen = [send(agent, 30 + n / 100, fails=n < 2) for n in range(50)]
    assert chosen == [0] * 50
    assert 1 in [send(agent, 31 + n / 100, fails=True) for n in range(5)]


def test_rechecks_do_not_gather_on_retries():
    periods, sent = [50, 25, 10, 5, 3], np.zeros(5, int)
    agent = taught([1 / period for period in periods], policy=ll.Tracking(recheck=0.05))
    firsts, retries = [], []
    for n in range(6000):
        offered = None
        for chosen in (firsts, retries):
            decision = agent.choose(offered, at=T0 + n)
            chosen.append(option := decision.options[0])
            sent[option] += 1
            failed = sent[option] % periods[option] == 2
            agent.observe(decision.id, {option: failed}, at=T0 + n)
            if not failed:
                break
            offered = [i for i in range(5) if i != option]
    rechecks = [sum(option > 1 for option in chosen) for chosen in (firsts, retries)]
    # One decision in 51 is a retry.
    assert rechecks[0] > 20
    assert rechecks[1] <= 0.2 * rechecks[0]


def test_with_more_traffic_rechecks_take_a_smaller_share_of_it_and_come_sooner():
    def rechecks(a_minute, requests=6000):
        agent, count = taught([0.05, 0.2], policy=ll.Tracking(recheck=0.1)), 0
        for n in range(requests):
            decision = agent.choose(at=T0 + 60 * n / a_minute)
            (option,) = decision.options
            count += option
            fails = count % 5 == 0 if option else n % 20 == 0
            agent.observe(decision.id, {option: fails}, at=T0 + 60 * n / a_minute)
        return count

    slow, busy = rechecks(50), rechecks(5000)
    assert slow / 20 < busy < slow / 2


def test_thinner_rechecks_do_not_delay_the_return_of_an_option_that_was_down():
    agent = taught([0.004, 0.03, 0.04])
    chosen = [send(agent, n / 20, fails=n % 250 == 100) for n in range(2400)]
    for n in range(2400, 4200):
        decision = agent.choose(at=T0 + n / 20)
        (option,) = decision.options
        chosen.append(option)
        fails = n < 3600 if option == 0 else n % 30 == 0
        agent.observe(decision.id, {option: fails}, at=T0 + n / 20)
    assert chosen[2400:3600].count(0) < 20
    assert chosen[-100:].count(0) > 90
