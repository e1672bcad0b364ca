"""The posterior of Outages against dense computations made from the model's definition."""

import numpy as np
import pytest
from scipy.linalg import expm
from support import fits

import lowloss as ll
from lowloss.compiled.random import new_rng
from lowloss.priors.base import absorb
from lowloss.priors.outages.chain import break_even
from lowloss.priors.outages.grid import POINTS, RATES
from lowloss.priors.outages.kinds import CAUSE, OPTION
from lowloss.priors.outages.posterior import revise
from lowloss.testing import check_prior

_ = np.nan
GIVEN = ll.Outages(failure_rate=0.1, spread=3, outage_share=0.5, stability=40)
SHARED = ll.Outages(
    failure_rate=0.02,
    spread=1,
    outage_share=0.6,
    duration=6,
    stability=1e12,
    causes=[{0: 0.9, 1: 0.7}],
)


def after(prior, rows, horizon=None):
    table = ll.arrays.constant(np.array(rows, float).reshape(len(rows), -1))
    d = table.shape[1]
    posterior = prior._start(tuple(range(d)), horizon)
    absorb(posterior, table, None)
    return posterior


def expected(posterior):
    out = np.empty(len(posterior.cause))
    posterior.expected(out)
    return out


def draws(method, d, count):
    rng, out = new_rng(1), np.empty((count, d))
    for row in out:
        method(rng, row)
    return out


def dense_chain(prior, role=OPTION):
    """The first law, the matrix of one round and the chances to fail, over (state, rate)."""
    start = prior._start((0, 1), None)
    law, pace = start.law[0 if role == OPTION else 2].astype(float), start.kinds.pace
    down, states = start.kinds.down[role], len(pace)

    def redrawn(kind):
        """The law of the state, by rate, once outages 1 to `kind` are drawn afresh."""
        result = np.zeros((states, POINTS))
        result[0] = 1
        for s in range(1, kind + 1):
            result *= 1 - down[s]
            result[s] = down[s]
        return result

    first = (redrawn(states - 1) * law).ravel()
    generator = pace[0] * np.tile(first, (len(first), 1))
    for kind, ticks in enumerate(-np.diff([*pace[1:], pace[0]]), 1):
        to = np.hstack([np.diag(row) for row in redrawn(kind)])
        generator[: (kind + 1) * POINTS] += ticks * np.tile(to, (kind + 1, 1))
    generator -= np.diag(generator.sum(axis=1))
    return first, expm(generator), start.kinds.loss[role].ravel()


def dense_totals(prior, losses, horizon):
    """The law of one option's total, summed over every path of the chain and unseen losses."""
    first, step, fails = dense_chain(prior)
    joint = np.outer(np.arange(horizon + 1) == 0, first)
    for loss in [*losses, *[_] * (horizon - len(losses))]:
        failed = np.roll(joint * fails, 1, axis=0)
        joint = (joint * (1 - fails) * (loss != 1) + failed * (loss != 0)) @ step
    return joint.sum(axis=1) / joint.sum()


@pytest.mark.parametrize(
    "losses",
    [[_], [0, 0, 1], [1, 1, 1, _, _, 1, _], [0, 1, *[_] * 30, 0, 1, 1], [0.25, 1, _, 0.5, 0.9]],
)
def test_one_option_is_filtered_exactly(losses):
    belief, step, fails = dense_chain(GIVEN)
    for x in losses:
        belief = (belief if np.isnan(x) else belief * fails**x * (1 - fails) ** (1 - x)) @ step
    assert expected(after(GIVEN, losses))[0] == pytest.approx(belief @ fails / belief.sum(), 1e-5)


def test_every_observation_of_a_round_counts():
    belief, _step, fails = dense_chain(GIVEN)
    posterior = GIVEN._start((0,), None)
    for x in [1.0, 0.0, 1.0, 1.0]:
        posterior.update(3, np.array([0]), np.array([x]))
        belief = belief * (fails if x else 1 - fails)
    assert expected(posterior)[0] == pytest.approx(belief @ fails / belief.sum(), 1e-5)


def test_the_arguments_mean_what_they_say():
    prior = ll.Outages(failure_rate=0.002, spread=1, outage_share=0.4, duration=20, severity=0.8)
    first, step, fails = dense_chain(prior)
    healthy = np.arange(len(first)) < POINTS
    following = (first * healthy) @ step / first[healthy].sum()
    assert following @ fails == pytest.approx(0.002, 0.05)
    assert following[~healthy].sum() == pytest.approx(0.4 * 0.002, 0.05)
    ending = (first * ~healthy) @ step @ healthy / first[~healthy].sum()
    assert 1 / ending == pytest.approx(20, 0.05)
    assert np.average(fails, weights=first * ~healthy) == pytest.approx(0.8, 0.01)


def test_a_revision_of_the_pool_is_exact_for_rates_that_last():
    prior = ll.Outages(outage_share=0, stability=1e12)
    table = np.random.default_rng(0).random((40, 4)) < [0.1, 0.3, 0.5, 0.2]
    table = np.where(np.arange(40)[:, None] < [40, 25, 3, 0], table, np.nan)
    posterior = after(prior, table)
    revise(posterior)
    failures, successes = np.nansum(table, axis=0)[:, None], np.nansum(1 - table, axis=0)[:, None]
    likelihood, laws = RATES**failures * (1 - RATES) ** successes, posterior.pool.laws
    evidence = likelihood @ laws.T
    pools = np.exp(posterior.pool.log_prior) * evidence.prod(axis=0)
    exact = ((likelihood * RATES) @ laws.T / evidence) @ pools / pools.sum()
    assert expected(posterior) == pytest.approx(exact, 1e-4)
    assert expected(after(prior, [[_] * 4]))[3] != pytest.approx(exact[3], 0.1)


@pytest.mark.parametrize(
    "rows",
    [
        [[0, 0], [1, 1]],
        [[0, 0], [1, 0]],
        [[0, 0], [1, _], [1, _], [1, _]],
        [[0, 0], [1, 1], [1, _], [_, 1], [1, 0]],
        [[1, 1], [1, 1], [0, _], [_, _]],
        [[0, 1], [0, 1], [_, 1], [1, 1]],
    ],
)
def test_a_shared_cause_is_within_a_tenth_of_the_joint_filter(rows):
    first, step, fails = dense_chain(SHARED)
    kept = np.tile(first.reshape(2, -1).sum(axis=0) > 1e-6, 2)
    first, step, fails = first[kept], step[np.ix_(kept, kept)], fails[kept]
    cause_first, cause_step, strikes = dense_chain(SHARED, CAUSE)
    joint = np.einsum("a,b,c->abc", first, first, cause_first)
    chances = [np.array([fails, fails + (1 - fails) * x]) for x in SHARED.causes[0].values()]
    struck = np.array([1 - strikes, strikes])

    def likelihood(row):
        a, b = (p * (x != 0) + (1 - p) * (x != 1) for p, x in zip(chances, row, strict=True))
        return np.einsum("za,zb,zc->abc", a, b, struck)

    for row in rows:
        joint *= likelihood(row)
        joint = np.einsum("abc,ax,by,cz->xyz", joint, step, step, cause_step, optimize=True)
    exact = [(joint * likelihood(row)).sum() / joint.sum() for row in ([1, _], [_, 1])]
    assert expected(after(SHARED, rows)) == pytest.approx(exact, abs=0.1)


def test_failures_warn_of_partners_and_excuse_each_other():
    prior = ll.Outages(causes=[{0: 0.9, 1: 0.9}])
    calm = [[0, 0, 0]] * 200
    warned = expected(after(prior, [*calm, [1, _, _], [1, _, _], [1, _, _]]))
    assert warned[1] > 10 * warned[2]
    rates = after(prior, [*calm, [1, 1, 1], *calm] * 5).belief.sum(axis=1) @ RATES
    assert rates[2] > 2 * rates[0]


@pytest.mark.parametrize("losses", [[_], [0, 1, 1], [1, 0, 0, _, _]])
def test_totals_are_exact_when_no_gap_lies_before_the_last_loss_seen(losses):
    totals = draws(after(GIVEN, losses, 12).sample_totals, 1, 6000).astype(int)
    counts = np.bincount(totals[:, 0], minlength=13)
    assert fits(counts, dense_totals(GIVEN, losses, 12))
    assert not fits(counts, dense_totals(GIVEN, [*losses, 0], 12))


@pytest.mark.parametrize(
    "losses", [[_, _, 0, _, _, _, 0], [1, _, _, _, 1, _, _, 1], [0, _, _, _, _, 1, 1, _, _, 0]]
)
def test_totals_over_gaps_are_close_in_kolmogorov_distance(losses):
    totals = draws(after(GIVEN, losses, 12).sample_totals, 1, 6000).astype(int)
    law = np.bincount(totals[:, 0], minlength=13) / len(totals)
    assert np.abs(np.cumsum(law - dense_totals(GIVEN, losses, 12))).max() < 0.15


def test_totals_of_a_vast_horizon_come_at_once_and_near_the_mean():
    first, _step, fails = dense_chain(GIVEN)
    totals = draws(after(GIVEN, [1, 1], 10**12).sample_totals, 1, 3)
    assert totals / 10**12 == pytest.approx(first @ fails, 1e-3)


def test_sampled_rates_average_to_the_long_run_loss():
    first, _step, fails = dense_chain(GIVEN)
    rates = draws(GIVEN._start((0,), None).sample_rates, 1, 4000)
    assert rates.mean() == pytest.approx(first @ fails, abs=5 * rates.std() / 4000**0.5)


@pytest.mark.parametrize(
    ("prior", "tolerance"),
    [
        (GIVEN, 0),
        (SHARED, 0.02),
        (ll.Outages(), 0),
        (ll.Outages(causes=[{0: 0.9, 2: 0.5}])._given(ll.LossTable(np.tri(9, 3, -6), 3)), 0.02),
    ],
    ids=["given", "shared", "default", "after history"],
)
def test_it_is_calibrated_on_its_own_tables(prior, tolerance):
    check_prior(prior, runs=3000, tolerance=tolerance)


@pytest.mark.parametrize("silence", [10**4, 10**12])
def test_after_a_long_silence_belief_returns_to_the_prior(silence):
    posterior = after(GIVEN, [[1, 0]] * 2000)
    assert expected(posterior)[0] > 0.8
    posterior.advance(silence)
    fresh = GIVEN._start((0, 1), None)
    assert expected(posterior) == pytest.approx(expected(fresh), 1e-5)
    outlooks = draws(posterior.sample_outlook, 2, 500).mean(axis=0)
    assert outlooks[0] == pytest.approx(outlooks[1], abs=0.02)
    for belief in (posterior, fresh):
        belief.update(silence, np.array([0]), np.array([1.0]))
    assert expected(posterior) == pytest.approx(expected(fresh), 1e-5)


def test_silence_ends_an_outage_long_before_it_erases_a_rate():
    prior = ll.Outages(spread=5, outage_share=0.2, duration=10, stability=1e9)
    posterior = after(prior, [[0, 0]] * 3000 + [[1, 0]] * 5)
    assert expected(posterior)[0] > 0.8
    posterior.advance(4000)
    assert expected(posterior)[0] < 0.01


def test_advancing_in_steps_and_sampling_change_nothing():
    rows = [[0, 1], [1, 1], [1, _]]
    at_once, in_steps = after(SHARED, rows, 50), after(SHARED, rows, 50)
    for round in (4, 9, 7, 12):
        in_steps.advance(round)
        for method in (in_steps.sample_outlook, in_steps.sample_rates, in_steps.sample_totals):
            draws(method, 2, 1)
    at_once.advance(12)
    for name in ("sample_outlook", "sample_rates", "sample_totals"):
        assert draws(getattr(in_steps, name), 2, 5) == pytest.approx(
            draws(getattr(at_once, name), 2, 5)
        )


@pytest.mark.parametrize(
    "prior",
    [
        ll.Outages(),
        ll.Outages(outage_share=1, severity=1, duration=1e12, stability=1e12),
        ll.Outages(failure_rate=1e-5, spread=1, outage_share=0, causes=[{0: 1, 1: 1, 2: 0}]),
        ll.Outages(failure_rate=0.999, spread=1000, severity=0, duration=1.5, stability=1),
        ll.Outages(outage_share=1, severity=1, stability=1e12, causes=[{0: 1, 1: 1, 2: 1}]),
    ],
)
def test_what_the_prior_finds_absurd_leaves_it_finite(prior):
    rows = [[1, 1, 0]] * 400 + [[0, 1, 1], [1, 0, 0.5], [1e-300, _, 1]] * 20 + [[0, 0, 0]] * 400
    posterior = after(prior, rows, 1000)
    values = [expected(posterior), *draws(posterior.sample_totals, 3, 20) / 1000]
    values += [*draws(posterior.sample_outlook, 3, 20), *draws(posterior.sample_rates, 3, 20)]
    assert np.min(values) >= 0
    assert np.max(values) <= 1
    assert "nan" not in str(prior._after(posterior, (0, 1, 2)))


def test_the_break_even_rate_rewards_doubt_and_patience():
    known, unsure = np.eye(POINTS)[20], np.isin(np.arange(POINTS), [12, 24]) / 2
    assert break_even(known, 1000.0, 0.9) == pytest.approx(RATES[20])
    impatient, patient = (break_even(unsure, patience, 0.0) for patience in (0.0, 1000.0))
    assert impatient == pytest.approx(unsure @ RATES)
    assert RATES[12] < patient < impatient / 2
