"""The explorer, on forecasts that are written by hand."""

import numpy as np
import pytest

import lowloss as ll
from lowloss.compiled.random import new_rng
from lowloss.models.forecast import EVIDENCE_ROWS, new_forecast
from lowloss.policies import explorer


def forecast_of(usual, **fields):
    forecast = new_forecast(len(usual))
    fields = {"usual": usual, "mean": usual, "noise": 0.1, "doubt": 1e-9, "recovery": 0.2} | fields
    forecast.youngest[0] = 5
    for name, value in fields.items():
        getattr(forecast, name)[:] = value
    return forecast


def scores_of(forecast, awaited=0, recheck=0.0):
    d = len(forecast.usual)
    scores = explorer.exploring(None, 0.0, d, 1).scores._replace(forecast=forecast)
    explorer._prepare(
        scores, recheck / d, np.zeros(d), np.full(d, awaited), np.zeros((EVIDENCE_ROWS, d))
    )
    return scores


@pytest.mark.parametrize(("age", "gain"), [(100, 0.05), (3000, 0.05), (3000, 0.005)])
def test_an_option_that_is_down_is_retried_at_nearly_the_best_interval(age, gain):
    # Each try costs 1 while it is down. Once it is back, each tick of waiting costs `gain`.
    waits = np.arange(1.0, 20_000)
    back = waits / (age + waits)
    best = waits[((1 - back + gain * np.cumsum(back)) / back).argmin()]
    left = age / (age + waits)
    forecast = forecast_of(
        np.zeros(len(waits)),
        noise=1e-6,
        down=left,
        down_loss=1,
        idle=waits,
        recovery=1 / (age + waits),
    )
    first = waits[(scores_of(forecast).centres < gain).argmax()]
    assert best <= first <= 2.2 * best


def test_optimism_grows_with_doubt_and_with_how_long_it_lasts_and_shrinks_with_tries_awaited():
    forecast = forecast_of([0.3] * 3, doubt=[0.02, 0.05, 0.05], lasts=[10, 10, 1000])
    optimism = 0.3 - scores_of(forecast).centres
    assert 0 < optimism[0] < optimism[1] < optimism[2]
    # Twelve tries count as their outcomes will: they halve a doubt that is worth four.
    halved = forecast_of([0.3] * 2, doubt=0.025, lasts=[10, 1000])
    assert scores_of(forecast, 12).centres[1:] == pytest.approx(scores_of(halved).centres)


def test_an_option_that_has_outages_costs_more_the_longer_unseen_and_the_more_in_flight():
    rates = [0, 0.001, 0.001]
    forecast = forecast_of([0.01] * 3, onset=rates, harm=rates, idle=[1000, 1, 1000], toll=50)
    calm, busy = scores_of(forecast).centres, scores_of(forecast, 10).centres
    assert calm[0] < calm[1] < calm[2]
    assert busy[0] == pytest.approx(calm[0])
    odds = 0.001 * np.array([0.5, 0.5 + 3 * 10, 0.5 + 50])
    busiest = scores_of(forecast, 100).centres
    assert [calm[1], busy[1], busiest[1]] == pytest.approx(calm[0] + odds / (1 + odds))


def test_the_decision_that_the_manual_works_through():
    usual = np.array([0.02, 0.035])
    noise = np.sqrt(usual * (1 - usual))
    forecast = forecast_of(usual, doubt=[0.003, 0.018], noise=noise, lasts=2300, idle=[0, 400])
    assert scores_of(forecast, recheck=0.003).centres.round(4).tolist() == [0.0196, 0.0176]


def test_doubt_about_an_option_that_always_fails_does_not_make_it_the_best():
    forecast = forecast_of([0.2, 1 - 1e-6, 1], doubt=0.005, noise=1e-3, lasts=5000)
    assert scores_of(forecast).centres[1:].min() > 0.9


def test_a_poller_gives_a_doubtful_option_the_tries_that_it_would_get_one_by_one():
    forecast = forecast_of([0.3, 0.32], doubt=[1e-9, 0.1], lasts=1e4)
    tries = next(n for n in range(1000) if scores_of(forecast, n).centres.argmin() == 0)
    forecast.batch[0], draws, rng = 500, np.zeros((4000, 2)), new_rng(0)
    scores = scores_of(forecast)
    for draw in draws:
        scores.sample_outlook(rng, draw)
    assert tries > 5
    assert 500 * draws.argmin(axis=1).mean() == pytest.approx(tries, rel=0.35)


def looks(forecast, actions):
    d, values = len(forecast.usual), np.zeros(len(forecast.usual))
    scratch = new_rng(), np.zeros(d), np.zeros(d, np.int64)
    explorer.value_looks(
        forecast, np.zeros(d), actions._start(), np.ones(d, bool), *scratch, values
    )
    return np.argsort(-values, kind="stable").tolist()


def test_the_best_look_is_where_it_could_change_the_choice():
    forecast = forecast_of([0.1, 0.12, 0.12, 0.9, 0.89], doubt=[0.05, 0.001, 0.05, 0.05, 0.05])
    assert looks(forecast, ll.Choose(5))[0] == 2
    assert looks(forecast, ll.Choose(5))[-1] == 0  # which is seen anyway
    assert looks(forecast, ll.Choose(5, 4))[0] == 3
    forecast.usual[3], forecast.down[3] = 0.01, 0.8
    assert looks(forecast, ll.Choose(5))[0] == 3


@pytest.mark.parametrize("m", [1, 2])
def test_a_law_is_certain_only_where_no_draw_could_differ(m):
    agent, rng, certain = ll.Agent(ll.Choose(4, m), seed=0), np.random.default_rng(0), 0
    learner, rates = agent._journal.state.learner, [0.1, 0.12, 0.14, 0.5]
    for _ in range(300):
        made, draw = agent.choose(), np.zeros(4)
        scores = learner._player.policy.scores
        lowest, highest = scores.centres - scores.widths, scores.centres + scores.widths
        chosen = np.isin(range(4), made.options)
        overlap = highest[chosen].max() - lowest[~chosen].min()
        sure = set(made.probabilities.values()) == {0, 1}
        assert sure if overlap < 0 else not sure or overlap < scores.widths.max()
        scores.sample_outlook(new_rng(int(rng.integers(1000))), draw)
        assert (abs(draw - scores.centres) <= scores.widths).all()
        certain += sure
        agent.observe(made.id, {o: rng.random() < rates[o] for o in made.options})
    assert 0 < certain < 300


def test_the_forecast_has_the_stated_duration_of_outages():
    ll.Outages(duration=40)._start((0, 1), None).forecast(forecast := new_forecast(2))
    assert forecast.youngest[0] == 40
