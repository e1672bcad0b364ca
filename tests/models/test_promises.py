"""What the default agent promises, on random worlds: docs/default.md lists the promises."""

import random
from collections import deque

import numpy as np
import polars as pl
import pytest

import lowloss as ll
from lowloss.models.belief import forecast_in
from lowloss.models.forecast import new_forecast

T0 = 1.8e9


def world(seed, kind, d, rounds):
    """Levels, rising from the first option to the last, and a function that draws losses."""
    rng = np.random.default_rng(seed)
    steps = np.r_[1, rng.uniform(2, 4, d - 1)]
    levels, draw = {
        "rare failures": (0.02 * steps, lambda m: rng.random(m.shape) < m),
        "coin flips": (0.2 + 0.15 * steps, lambda m: rng.random(m.shape) < m),
        "conversions": (1 - 0.15 / steps, lambda m: rng.random(m.shape) < m),
        "latencies": (0.004 * steps, lambda m: m * rng.lognormal(-0.125, 0.5, m.shape)),
        "noiseless": (0.1 * steps, lambda m: m),
        "timeouts": (0.03 * steps, lambda m: np.where(rng.random(m.shape) < m / 2, 1, m / 2)),
        "shares": (0.02 * steps, lambda m: rng.binomial(12, m) / 12),
    }[kind]
    return np.tile(levels, (rounds, 1)), lambda means: np.clip(draw(means), 0, 1).astype(float)


def play(losses, history=None, seed=0, **settings):
    d = losses.shape[1]
    history = None if history is None else ll.LossTable(history, range(d))
    agent = ll.Agent(ll.Choose(d), history=history, seed=seed, probabilities=False, **settings)
    chosen = []
    for row in losses.tolist():
        decision = agent.choose()
        chosen += decision.options
        agent.observe(decision.id, {chosen[-1]: row[chosen[-1]]})
    return np.array(chosen)


def regret_share(means, chosen):
    """Regret as a share of that of choosing at random."""
    gaps = means - means.min(axis=1, keepdims=True)
    return gaps[np.arange(len(chosen)), chosen].sum() / gaps.mean(axis=1).sum()


KINDS = "rare failures", "coin flips", "conversions", "latencies", "noiseless", "timeouts", "shares"


@pytest.mark.parametrize("kind", KINDS)
def test_it_settles_at_every_level_of_loss(kind):
    shares = []
    for seed in range(9):
        means, draw = world(seed, kind, 5, 2500)
        chosen = play(draw(means), seed=seed)
        shares.append(regret_share(means, chosen))
    # A game this short holds only some dozens of rare failures to tell the options apart by.
    assert np.median(shares) < (0.5 if kind == "rare failures" else 0.3)


@pytest.mark.parametrize("rewards", [False, True])
def test_a_generous_range_changes_next_to_nothing(rewards):
    rng = np.random.default_rng(0)
    outcomes = rng.lognormal(np.log([30, 40, 60]), 0.5, (1500, 3))
    outcomes *= rng.random(outcomes.shape) < (0.2 if rewards else 1)
    estimates = []
    for top in (2e3, 2e6):
        history = ll.LossTable(outcomes, range(3), range=(0, top), rewards=rewards)
        summary = ll.Agent(ll.Choose(3), history=history).summary()
        estimates.append([row.estimate for row in summary.values()])
    assert estimates[0] == pytest.approx(outcomes.mean(axis=0), rel=0.1)
    assert estimates[1] == pytest.approx(estimates[0], rel=0.03)


def test_how_reports_fall_into_rounds_changes_no_forecast():
    means, draw = world(0, "coin flips", 4, 600)
    found = np.zeros((2, 4))
    for per_round, out in zip((1, 60), found, strict=True):
        belief = ll.Levels()._start(tuple(range(4)), None)
        for t, row in enumerate(np.where(np.arange(600)[:, None] < 590, draw(means), 1)):
            belief.update(t // per_round, np.array([t % 3]), row[[t % 3]])
        belief.expected(out)
        means, draw = world(0, "coin flips", 4, 600)
    assert found[0].tolist() == found[1].tolist()


def test_close_rates_are_told_apart_and_the_model_learns_that_nothing_changes():
    losses = np.random.default_rng(0).random((60_000, 4)) < [0.5, 0.5, 0.47, 0.5]
    table = ll.LossTable(losses, range(4))
    assert ll.replay(table, ll.Choose(4), runs=3, seed=0, checkpoints=2).shares[1, 2] > 0.6
    assert "Change: none" in str(ll.fit_prior(table[:10_000]))


def test_a_lone_timeout_is_paid_for_but_is_no_outage():
    losses = np.random.default_rng(0).normal([0.01, 0.02], 0.001, (3000, 2))
    losses[np.random.default_rng(1).choice(2990, 60, replace=False), 0] = 1
    summary = ll.Agent(ll.Choose(2), history=ll.LossTable(losses, range(2))).summary()
    assert [row.estimate for row in summary.values()] == pytest.approx([0.03, 0.02], rel=0.12)


@pytest.mark.parametrize("prior", [None, ll.Levels()], ids=["fitted", "given"])
@pytest.mark.parametrize("kind", ["rare failures", "conversions", "timeouts"])
def test_a_history_of_averages_is_a_good_start_for_single_outcomes(kind, prior):
    shares = []
    for seed in range(3):
        means, draw = world(seed, kind, 3, 2000)
        averages = np.mean([draw(means) for _ in range(300)], axis=0)
        shares.append(regret_share(means, play(draw(means), averages, seed, prior=prior)))
    assert np.median(shares) < 0.1


def test_after_a_history_of_averages_single_failures_give_the_right_rate():
    rng = np.random.default_rng(0)
    history = ll.LossTable(0.02 * rng.lognormal(0, 0.1, (5000, 2)), range(2))
    agent = ll.Agent(ll.Choose(2), history=history)
    for t in range(2000):
        agent.record({0: t % 50 == 49, 1: t % 50 == 24})
    for _ in range(10):
        agent.record({0: 0, 1: 0})
    assert [row.estimate for row in agent.summary().values()] == pytest.approx([0.02] * 2, rel=0.2)


def test_the_noise_of_a_forecast_includes_the_spikes():
    rng = np.random.default_rng(0)
    losses = np.where(rng.random((20_000, 2)) < 0.005, 1, rng.normal(0.01, 0.001, (20_000, 2)))
    forecast, prior = new_forecast(2), ll.fit_prior(ll.LossTable(losses, range(2)))
    forecast_in(prior._start((0, 1), None), 0, forecast)
    assert forecast.noise == pytest.approx(losses.std(axis=0), rel=0.15)


@pytest.mark.parametrize("length", [6, 40])
def test_a_clear_outage_counts_in_full_where_failures_are_common(length):
    rng = np.random.default_rng(0)
    losses = 1.0 * (rng.random((6000, 2)) < 0.1)
    for start in 500 * np.arange(12) + rng.integers(50, 400, 12):
        losses[start : start + length, 0] = 1
    belief = ll.fit_prior(ll.LossTable(losses, range(2)))._start((0, 1), None)
    assert 11.5 < belief.outages.found(0) < 16  # Runs of ordinary failures add a little.


def test_a_thousand_options_work():
    rates = np.random.default_rng(0).uniform(0.1, 0.9, 1000)
    table = ll.LossTable(np.random.default_rng(1).random((3000, 1000)) < rates, range(1000))
    assert ll.replay(table, ll.Choose(1000), runs=1, seed=0, checkpoints=2).shares[1] @ rates < 0.25


@pytest.mark.parametrize("kind", ["coin flips", "latencies", "noiseless"])
def test_an_option_that_improves_is_found(kind):
    found = 0
    for seed in range(3):
        means, draw = world(seed, kind, 3, 6000)
        means[500:, 2] = means[0, 0] / 4
        found += np.mean(play(draw(means), seed=seed)[-500:] == 2) > 0.8
    assert found >= 2


def test_what_rare_rechecks_show_adds_up():
    # Once in 1,000 reports, an option that had failed half of the time fails one time in ten.
    belief, expected = ll.Levels()._start((0, 1), None), np.zeros(2)
    for t in range(40_000):
        option = int(t % 2 if t < 400 else t % 1000 == 0)
        every = 3 if option == 0 else 4 if t < 400 else 10_000
        belief.update(t, np.array([option]), np.array([float(t % every == option * (t < 400))]))
    belief.expected(expected)
    assert expected[1] < expected[0]


@pytest.mark.parametrize("budget", [0.01, 0.05])
def test_rechecks_go_on_and_keep_to_their_budget(budget):
    losses = np.tile([0.1, 0.3, 0.5], (4000, 1))
    late = losses[0, play(losses, policy=ll.Tracking(recheck=budget))[1000:]]
    assert {0.3, 0.5} <= set(late)
    # Credit from before these rounds pays for at most one more recheck of each option.
    assert budget / 2 < late.mean() / 0.1 - 1 <= budget + (2 + 4) / len(late)


def test_with_no_budget_nothing_is_rechecked():
    losses = np.tile([0.1, 0.3, 0.5], (3000, 1))
    assert not play(losses, losses[:200], policy=ll.Tracking(recheck=0)).any()


def test_a_recheck_is_sent_once_however_late_its_report_and_is_logged_as_it_is_played():
    history = ll.LossTable(np.tile([0.1, 0.3], (200, 1)), ["near", "far"])
    agent = ll.Agent(ll.Choose(history.options), policy=ll.Tracking(recheck=0.2), history=history)
    decisions = []
    for _ in range(200):
        decisions.append(decision := agent.choose())
        if decision.options == ("near",):
            agent.observe(decision.id, {"near": 0.1})
    far = np.flatnonzero([decision.options == ("far",) for decision in decisions])
    assert len(far) > 3
    assert np.diff(far).min() > 10
    assert sum(d.probabilities["far"] for d in decisions) == pytest.approx(len(far), abs=2)


def test_an_option_that_flaps_is_left_for_a_steadier_one():
    agent, rng = ll.Agent(ll.Choose(2), seed=0, probabilities=False), np.random.default_rng(0)
    chosen, served, back_at = [], 0, 0
    for t in range(8000):
        decision = agent.choose()
        chosen.append(option := decision.options[0])
        agent.observe(decision.id, {option: rng.random() < 0.02 if option else t < back_at})
        if option == 0 and t >= back_at and (served := served + 1) % 10 == 0:
            back_at = t + 100  # It never fails while it is up, but crashes after ten answers.
    assert served >= 10
    assert chosen[4000:].count(0) < 150


@pytest.mark.parametrize("kind", ["failures", "latencies"])
def test_outages_that_end_before_their_reports_come_are_paid_for_in_full(kind):
    shares = []
    for seed in range(3):
        agent, rng = ll.Agent(ll.Choose(2), seed=seed, probabilities=False), random.Random(seed)
        chosen, waiting, back_at = [], deque(), 0
        for t in range(12_000):
            back_at = t + 60 if rng.random() < 1 / 600 else back_at  # a tenth of the time
            decision = agent.choose()
            chosen.append(option := decision.options[0])
            if kind == "failures":
                loss = rng.random() < 0.03 if option else t < back_at
            else:
                loss = (0.015 if option else 0.25 if t < back_at else 0.01) * rng.uniform(0.5, 1.5)
            waiting.append((decision.id, {option: loss}))
            if len(waiting) > 60:
                agent.observe(*waiting.popleft())
        shares.append(chosen[6000:].count(0) / 6000)
    assert np.mean(shares) < 0.15


@pytest.mark.parametrize("success", [0.05, 0.7])
def test_an_option_that_never_succeeds_is_not_preferred(success):
    losses = np.ones((2000, 2))
    losses[:, 1] = np.random.default_rng(0).random(2000) > success
    assert np.mean(play(losses) == 0) < 0.15


@pytest.mark.parametrize("kind", ["coin flips", "latencies"])
def test_history_that_ranks_the_options_backwards_is_overruled(kind):
    shares = []
    for seed in range(3):
        means, draw = world(seed, kind, 3, 4000)
        shares.append(regret_share(means, play(draw(means), draw(means[:800, ::-1]), seed)))
    assert np.median(shares) < 0.3


def test_a_fitted_model_gives_way_when_the_losses_go_quiet():
    rng = np.random.default_rng(0)
    restless = 0.4 + 0.2 * np.sin(np.arange(1000)[:, None] / [7, 11, 13, 17])
    means = np.tile([0.3, 0.4, 0.4, 0.45], (2000, 1))
    prior = ll.fit_prior(ll.LossTable(restless + rng.normal(0, 0.02, (1000, 4)), range(4)))
    calm = means + rng.normal(0, 0.02, means.shape)
    assert np.mean(play(calm, prior=prior)[500:] == 0) > 0.95
    later = str(prior._given(ll.LossTable(calm, range(4))))
    assert all(word in str(prior) and word not in later for word in ("Wander", "Cycle"))


@pytest.mark.parametrize("bad", [1.0, 0.6])
@pytest.mark.parametrize("idle", [1e4, 1e6, 1e8])
def test_a_long_silence_never_turns_the_order_round(bad, idle):
    agent = ll.Agent(ll.Choose(["good", "bad"]), round_length=1, seed=0)
    for t in range(300):
        agent.record({"good": 0, "bad": bad}, at=T0 + t)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *_, **__: None)
        summary, chances = agent.summary(at=T0 + idle), agent.probabilities(at=T0 + idle)
    assert summary["good"].estimate <= summary["bad"].estimate + 1e-6
    assert chances["good"] > 0.4


def test_a_log_read_in_minutes_is_fitted_as_failures_with_all_its_outcomes():
    rng, names = np.random.default_rng(0), np.array(["a", "b", "c"])
    used = rng.integers(3, size=30_000)
    failed = rng.random(len(used)) < np.array([0.01, 0.02, 0.2])[used]
    times = int(T0) + np.sort(rng.integers(6000, size=len(used)))
    log = pl.DataFrame({"time": times, "option": names[used], "loss": failed.astype(int)})
    prior = ll.fit_prior(ll.read_table(log, every="1m"))
    agent = ll.Agent(ll.Choose(names), prior)
    # An estimate also allows for an outage or a change since the log ended.
    assert [row.estimate for row in agent.summary().values()] == pytest.approx(
        [0.01, 0.02, 0.2], rel=0.1, abs=0.008
    )
    assert agent.probabilities()["a"] > 0.9


@pytest.mark.parametrize("prior", [None, ll.Bernoulli()])
def test_a_count_weighs_as_its_outcomes(prior):
    agent = ll.Agent(ll.Choose(["a", "b"]), prior, seed=0)
    agent.record({"a": (30, 1000), "b": (300, 1000)})
    assert agent.summary()["b"].estimate == pytest.approx(0.3, abs=0.05)
    assert agent.probabilities()["a"] > 0.99


@pytest.mark.parametrize("kind", ["coin flips", "latencies"])
def test_a_refit_uses_every_outcome_and_keeps_what_history_taught(kind, tmp_path):
    means, draw = world(0, kind, 3, 1500)
    history = ll.LossTable(draw(means), range(3))
    with ll.Agent(ll.Choose(3), history=history, round_length="1h", store=tmp_path / "a") as agent:
        for t, row in enumerate(draw(means[:400]).tolist()):
            agent.record({0: row[0], 1: row[1]}, at=T0 + 40 * t)
        agent.refit()
        estimates = [row.estimate for row in agent.summary(at=T0 + 16_000).values()]
    assert estimates == pytest.approx(means[0], rel=0.2)


def test_history_in_other_units_is_converted_or_refused():
    milliseconds = np.random.default_rng(0).normal([100, 300], 10, (300, 2))
    history = ll.LossTable(milliseconds, ["a", "b"], range=(0, 400))
    agent = ll.Agent(ll.Choose(["a", "b", "new"]), history=history, range=(0, 2000))
    assert [agent.summary()[o].estimate for o in "ab"] == pytest.approx([100, 300], abs=5)
    for units in ({"range": (0, 200)}, {"rewards": True}):
        with pytest.raises(ll.LowlossError, match="history is in other units"):
            ll.Agent(ll.Choose(["a", "b"]), history=history, **units)


def test_a_restless_option_is_followed_while_the_noise_of_steady_ones_is_not():
    rng, levels = np.random.default_rng(0), np.full((1500, 4), 0.3)
    levels[:, 0] += 0.12 * np.sin(np.cumsum(rng.exponential(0.05, 1500)))
    belief, errors = ll.Levels()._start(tuple(range(4)), None), np.zeros(levels.shape)
    for t, losses in enumerate(rng.normal(levels, 0.03)):
        belief.update(t, np.arange(4), losses)
        belief.expected(errors[t])
    errors = np.sqrt(np.mean((errors - levels)[500:] ** 2, axis=0))
    assert errors[0] < 0.035
    assert errors[1:].max() < 0.0075


def test_an_option_that_is_offered_only_hard_requests_is_not_blamed_for_them():
    rng, belief = np.random.default_rng(0), ll.Levels()._start((0, 1, 2), None)
    for t in range(12_000):
        hard = t % 3 == 0
        option = rng.integers(3) if hard else rng.integers(1, 3)
        odds = [0.05, 0.1, 0.1][option] * (10 if hard else 1)
        loss = np.array([float(rng.random() < odds / (1 + odds))])
        belief.update_counts(t, np.array([option]), loss, np.ones(1), int(not hard))
    forecast_in(belief, 12_000, found := new_forecast(3))
    assert found.usual == pytest.approx([0.048, 0.091, 0.091], abs=0.025)
    assert found.usual.argmin() == 0


def test_a_cycle_of_the_others_gives_no_wild_swing_to_an_option_that_never_fails():
    rates = 0.3 + 0.25 * np.sin(np.arange(480) * np.pi / 12)[:, None] * np.ones(5)
    losses = (np.random.default_rng(0).random(rates.shape) < rates) * [0, 1, 1, 1, 1]
    belief = ll.fit_prior(ll.LossTable(losses, range(5)))._start(tuple(range(5)), None)
    assert belief.cycle.period == 24
    for round in range(24):
        forecast_in(belief, round, found := new_forecast(5))
        assert found.usual.argmin() == 0


@pytest.mark.parametrize("failures", [0, 1, 1000, 5 * 10**8])
def test_the_same_huge_count_again_and_again_gives_its_rate(failures):
    agent = ll.Agent(ll.Choose(2), seed=0)
    for _ in range(200):
        agent.record({0: (failures, 10**9)})
    assert agent.summary()[0].estimate == pytest.approx(failures / 1e9, rel=0.05, abs=1e-9)


def test_an_option_that_loses_exactly_nothing_does_not_drag_the_others_down():
    agent = ll.Agent(ll.Choose(["some", "none"]), seed=0)
    for t in range(1000):
        agent.record({"some": 0.3} if t < 3 or t % 50 == 0 else {"none": 0})
    assert agent.summary()["some"].estimate > 0.1
    assert agent.summary()["none"].estimate < 0.001


def test_failures_that_follow_a_history_of_smooth_averages_become_the_usual_noise():
    rates, rng = np.array([0.02, 0.2, 0.5]), np.random.default_rng(0)
    smooth = (rates + rng.normal(0, 0.02, (100, 3))).clip(0, 1)
    history = ll.LossTable(np.vstack([smooth, rng.random((1000, 3)) < rates]), range(3))
    ll.fit_prior(history)._start((0, 1, 2), None).forecast(found := new_forecast(3))
    assert found.noise[2] == pytest.approx(0.5, abs=0.1)
