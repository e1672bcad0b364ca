"""`Bernoulli` against brute force."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import law_of_least, rate_cdfs, total_cdfs
from scipy.special import betaln
from support import agrees, fits

import lowloss as ll
from lowloss.priors.base import RATES, TOTALS

A, B, HORIZON = [1, 2, 0.5], [1, 3, 0.8], 4
SEEN = [{0: 1, 1: 0}, {0: 0, 2: 1}]


def every_table(a, b, horizon):
    """All 0/1 tables, with their chances under the prior."""
    tables = np.array(list(product([0, 1], repeat=horizon * len(a)))).reshape(-1, horizon, len(a))
    losses = tables.sum(axis=1)
    chances = betaln(np.add(a, losses), np.add(b, horizon - losses)) - betaln(a, b)
    return tables, np.exp(chances.sum(axis=1))


def law_by_enumeration(m):
    """The law of the option picked (m = 1), or of the one left out (m = 2)."""
    tables, weights = every_table(A, B, HORIZON)
    for round, losses in enumerate(SEEN):
        for option, loss in losses.items():
            weights = weights * (tables[:, round, option] == loss)
    totals = tables.sum(axis=1) * (1 if m == 1 else -1)
    best = totals == totals.min(axis=1, keepdims=True)
    return weights @ (best / best.sum(axis=1, keepdims=True)) / weights.sum()


def tally(make_agent, m):
    counts = np.zeros(3)
    for seed in range(2500):
        counts[list(make_agent(seed).choose().options)] += 1
    return counts if m == 1 else 2500 - counts


def agent_after_seen(m, policy, seed=0, probabilities=False):
    game = ll.Choose(3, m), ll.Bernoulli(A, B), policy
    agent = ll.Agent(*game, horizon=HORIZON, seed=seed, probabilities=probabilities)
    for losses in SEEN:
        agent.record(losses)
    return agent


@pytest.mark.parametrize("m", [1, 2])
def test_whole_horizon_sampling_matches_enumeration_and_its_impostors_do_not(m):
    def forgetful(seed):
        # The right posterior and the right number of unseen rounds, but not the losses seen.
        agent = agent_after_seen(m, ll.Thompson(), seed)
        posterior_of(agent).seen_loss[:] = 0
        return agent

    exact = law_by_enumeration(m)
    assert fits(tally(lambda seed: agent_after_seen(m, ll.Thompson(), seed), m), exact)
    textbook = ll.Thompson(target="rate")
    assert not fits(tally(lambda seed: agent_after_seen(m, textbook, seed), m), exact)
    assert not fits(tally(forgetful, m), exact)


def posterior_of(agent):
    return agent._journal.state.learner.posterior


def test_reported_probabilities_are_exact_for_one_option():
    decision = agent_after_seen(1, ll.Thompson(), probabilities=True).choose()
    assert decision.pool is None
    assert list(decision.probabilities.values()) == pytest.approx(law_by_enumeration(1), abs=1e-9)


@pytest.mark.parametrize("feedback", ["full", "bandit"])
@pytest.mark.parametrize("threshold", [None, 0.25])
def test_regret_is_that_of_the_same_prior_written_out_table_by_table(feedback, threshold):
    actions, policy = ll.Choose(3), ll.Thompson(threshold)
    game = {"horizon": 3, "feedback": feedback, "runs": 40_000}
    listed = ll.simulate(actions, ll.Scenarios(*every_table(A, B, 3)), policy, **game, seed=1)
    coins = ll.simulate(actions, ll.Bernoulli(A, B), policy, **game, seed=2)
    assert agrees(coins.regret - listed.regret, 0)
    assert agrees(coins.best_loss - listed.best_loss, 0)


def chance_least(target, a, b, seen=0, unseen=0):
    d = len(a)
    posterior, out = ll.Bernoulli(a, b)._start(tuple(range(d)), 1), np.zeros(d)
    posterior.seen_loss[:], posterior.unseen[:] = seen, unseen
    assert posterior.chance_least(target, np.ones(d, bool), out)
    assert out.sum() == pytest.approx(1, abs=1e-8)
    return out / out.sum()


shapes = st.sampled_from([0.3, 0.5, 1, 1.7, 4, 30, 500, 20_000])
options = st.tuples(
    shapes, shapes, st.sampled_from([0, 0.1 + 0.2, 0.3, 1, 2.5]), st.integers(0, 40)
)


@given(st.lists(options, min_size=1, max_size=5))
def test_the_law_of_totals_is_exact(drawn):
    a, b, seen, unseen = zip(*drawn, strict=True)
    exact = law_of_least(total_cdfs(a, b, seen, unseen))
    assert chance_least(TOTALS, a, b, seen, unseen) == pytest.approx([*exact.values()], abs=2e-5)


@pytest.mark.parametrize("seed", range(6))
def test_the_law_of_rates_is_exact(seed):
    a, b = np.random.default_rng(seed).choice([0.5, 1, 1.7, 4, 30, 500, 20_000], (2, 4))
    exact = law_of_least(rate_cdfs(a, b))
    assert chance_least(RATES, a, b) == pytest.approx([*exact.values()], abs=1e-6)


@pytest.mark.parametrize("b", [[1, 2], [0.01, 0.05], [1e-5, 3, 7e5], np.arange(1, 1001)])
def test_the_law_of_rates_matches_a_closed_form(b):
    # With a = 1, -log(1 - rate) is exponential, so the least is in proportion to b.
    assert chance_least(RATES, np.ones(len(b)), b) == pytest.approx(b / np.sum(b), abs=1e-9)


@pytest.mark.parametrize(("d", "rounds"), [(2, 100_000), (50, 2000), (3000, 1), (400, 30)])
def test_identical_options_share_the_law_equally(d, rounds):
    law = chance_least(TOTALS, np.full(d, 2.0), np.full(d, 5.0), 1, rounds)
    assert law == pytest.approx(np.full(d, 1 / d), abs=1e-9)


def test_a_law_too_wide_to_sum_comes_from_a_pool_and_says_so():
    decision = ll.Agent(ll.Choose(5), ll.Bernoulli(), ll.Thompson(), horizon=10**8).choose()
    assert decision.pool > 1
    assert sum(decision.probabilities.values()) == pytest.approx(1)


def test_a_fractional_loss_is_part_loss_and_part_success():
    history = ll.LossTable([[0.25, np.nan], [1, 0]], ["x", "y"])
    after = ll.Bernoulli(1, 2)._given(history)
    assert after == ll.Bernoulli({None: 1, "x": 2.25, "y": 1}, {None: 2, "x": 2.75, "y": 3})


def test_parameters_by_name_follow_the_name():
    prior = ll.Bernoulli(a=1, b={"good": 3, None: 1})
    for names in (["good", "other"], ["other", "good"]):
        assert ll.Agent(ll.Choose(names), prior).probabilities()["good"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"a": 0}, "a is 0, outside"),
        ({"b": float("nan")}, "b must be a finite number, not nan"),
        ({"a": [1, -2]}, r"a\[1\] is -2"),
        ({"a": "1"}, "a must be a finite number"),
        ({"a": [1, 2, 3]}, "3 values of a for 2 options"),
        ({"a": {"x": 1, "z": 2}}, "no a for 'y'"),
    ],
)
def test_bad_parameters_are_named(arguments, message):
    with pytest.raises(ll.LowlossError, match=message):
        ll.Agent(ll.Choose(["x", "y"]), ll.Bernoulli(**arguments))
