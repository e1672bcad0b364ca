"""Each part of the model, against an exact answer."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import betaln, expit, logit, xlogy

from lowloss.models import bank, filters, flips, outages
from lowloss.models.noise import new_dispersion


@pytest.mark.parametrize(("a", "b"), [(0.4, 3), (2, 200), (50, 50), (3e4, 1e9)])
@pytest.mark.parametrize(("failed", "trials"), [(0, 1), (1, 1), (3, 40), (0, 500)])
def test_the_likelihood_is_the_beta_binomial(a, b, failed, trials):
    loss = failed / trials
    exact = stats.betabinom.logpmf(failed, trials, a, b) - stats.binom.logpmf(failed, trials, loss)
    found, _ = flips.judged(float(a), float(b), loss, float(trials))
    assert np.log(found) == pytest.approx(exact, abs=0.01)


def dense_filter(sizes, d, reports, noise):
    """Kalman's filter on (centre, tide, levels, wanders), with all their covariances."""
    spread, level_time, wander, wander_time, tide, tide_time = sizes
    deviations = np.r_[3, tide, [spread] * d, [wander] * d]
    kept = np.exp(-1 / np.r_[np.inf, tide_time, [level_time] * d, [wander_time] * d])
    rows = np.hstack([np.ones((d, 2)), np.eye(d), np.eye(d)])
    mean, covariance = np.zeros(2 + 2 * d), np.diag(deviations**2)
    for report in reports:
        mean = kept * mean
        covariance = np.outer(kept, kept) * covariance + np.diag(deviations**2 * (1 - kept**2))
        for i, value in report:
            gain = covariance @ rows[i] / (rows[i] @ covariance @ rows[i] + noise)
            mean = mean + gain * (value - rows[i] @ mean)
            covariance = covariance - np.outer(gain, rows[i] @ covariance)
    return rows @ mean, np.sqrt(np.diag(rows @ covariance @ rows.T))


def test_filters_without_a_tide_are_exact_and_those_with_one_are_near():
    # Near one half, the share of many flips is a normal observation of the log-odds.
    rng, d, trials = np.random.default_rng(0), 4, 400.0
    seen = [rng.permutation(d)[: rng.integers(1, d)] for _ in range(40)]
    reports = [[(i, rng.normal(0.03 * i, 0.05)) for i in options] for options in seen]
    found = filters.new_filters(d)
    for report in reports:
        filters.pass_time(found, 0.0, 1.0)
        for i, value in report:
            filters.learn(found, i, 0.0, expit(value), trials, 1.0, filters.Accounts(1.0, 0.0, 0.0))
        for i, _ in report:
            filters.untie(found, i)
    for k, sizes in enumerate(found.bank.T):
        mean, deviation = dense_filter(sizes, d, reports, 4 / trials)
        errors = np.array([found.mean_in(i, k) for i in range(d)]) - mean
        if sizes[bank.TIDE] == 0:
            variances = [found.own_variance(i, k) + found.shared_variance(i, k) for i in range(d)]
            assert np.sqrt(variances) == pytest.approx(deviation, rel=0.02)
        assert np.abs(errors / deviation).max() < (0.75 if sizes[bank.TIDE] else 0.03)


def exact_chances_down(losses, level, hazard):
    """By listing every round in which a total outage may have begun."""
    a, b = flips.as_beta(logit(level + (1 - level) * outages.SEVERITY), flips.FRESH)
    up, runs, chances = 1.0, {}, []
    for t, loss in enumerate(losses):
        lasted = {
            s: p * outages.lasting(t - 1.0 - s, 1.0, outages.YOUNGEST) for s, p in runs.items()
        }
        up = (
            (1 - sum(lasted.values()))
            * (1 - hazard)
            * np.exp(xlogy(loss, level) + xlogy(1 - loss, 1 - level))
        )
        runs = {s: p * (1 - hazard) for s, p in lasted.items()} | {t: hazard}
        for s in runs:
            x, y = a + sum(losses[s:t]), b + t - s - sum(losses[s:t])
            runs[s] *= np.exp(betaln(x + loss, y + 1 - loss) - betaln(x, y))
        total = up + sum(runs.values())
        runs = {s: p / total for s, p in runs.items()}
        chances.append(1 - up / total)
    return chances


@pytest.mark.parametrize("level", [0.01, 0.3])
def test_the_chance_of_an_outage_is_near_the_exact_one(level):
    losses, hazard = [0.0] * 5 + [1.0, 0, 0, 1, 1, 0] + [1.0] * 12 + [0.0] * 4, 1e-3
    layer, found = outages.new_outages(1, hazards=(hazard, 0.0)), []
    for t, loss in enumerate(losses):
        up, going, begun, _ = layer.weigh(0, t - 1.0, float(t), level, loss, 1.0)
        layer.settle(0, 1.0, up * (level if loss else 1 - level) + going + begun, loss - level)
        layer.own[:], layer.pooled[:] = 0, 0  # The exact answer does not learn the hazard.
        found.append(layer.chance.sum())
    exact = exact_chances_down(losses, level, hazard)
    assert max(exact) > 0.95
    assert found == pytest.approx(exact, abs=0.06)


def dispersion_of(losses, count=1.0):
    dispersion = new_dispersion(1)
    for loss in losses:
        dispersion.trials(0, 0.5, float(loss), count)
        dispersion.learn(0, float(loss), count)
    return dispersion.of(0, float(np.mean(losses)))


@pytest.mark.parametrize("rate", [0.003, 0.5, 0.98])
def test_zeros_and_ones_have_a_dispersion_of_exactly_one(rate):
    assert dispersion_of(np.random.default_rng(0).random(2000) < rate) == 1


@pytest.mark.parametrize("count", [1, 50])
def test_the_dispersion_is_that_of_the_noise_however_the_level_moves(count):
    rng = np.random.default_rng(0)
    levels = 0.4 + 0.1 * np.sign(np.sin(np.arange(1500) / 5))
    losses = rng.normal(levels, 0.05 / np.sqrt(count) * (1 + count // 10))
    expected = (0.05 * (1 + count // 10)) ** 2 / 0.23
    assert dispersion_of(losses, float(count)) == pytest.approx(expected, rel=0.4)
    assert np.var(losses) * count / 0.23 > 3 * expected
