"""What `fit_prior` learns from history, and says of it."""

import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import lowloss as ll
from lowloss.cli import app
from lowloss.models.periods import find_cycle

NAMES = ["a", "b", "c", "d"]


def failures(rounds=2000):
    rng = np.random.default_rng(0)
    values = (rng.random((rounds, 4)) < [0.08, 0.005, 0.05, 0.1]).astype(float)
    values[rounds // 2 : rounds // 2 + 40, 0] = 1
    return values


def latencies(rounds=2000):
    rng = np.random.default_rng(0)
    weather = 0.05 * np.sin(np.arange(rounds) / 30)[:, None]
    return np.clip(weather + rng.normal([0.3, 0.2, 0.35, 0.4], 0.03, (rounds, 4)), 0, 1)


@pytest.mark.parametrize("losses", [failures, latencies])
@pytest.mark.parametrize("blank", [0, 0.7])
def test_after_history_the_agent_starts_on_the_best_option(losses, blank):
    values = losses()
    values[np.random.default_rng(1).random(values.shape) < blank] = np.nan
    agent = ll.Agent(ll.Choose(NAMES), history=ll.LossTable(values, NAMES))
    assert agent.probabilities()["b"] > 0.9


@pytest.mark.parametrize(
    "values",
    [np.zeros((500, 4)), np.ones((500, 4)), np.full((3, 4), np.nan), [[0, 1, 0.5, np.nan]]],
)
def test_any_history_can_be_fitted(values):
    prior = ll.fit_prior(ll.LossTable(values, NAMES))
    assert "nan" not in str(prior)
    assert sum(ll.Agent(ll.Choose(NAMES, 2), prior).probabilities().values()) == pytest.approx(2)


def test_a_cycle_is_found_and_followed_in_phase():
    means = 0.3 + 0.1 * np.sin(2 * np.pi * (np.arange(1230)[:, None] / 24 + [0, 0.25, 0.5, 0.75]))
    losses = np.random.default_rng(0).normal(means, 0.03)
    table = ll.LossTable(losses[:1206], NAMES)
    assert "every 24 rounds" in str(ll.fit_prior(table))
    agent = ll.Agent(ll.Choose(NAMES), history=table, seed=0)
    chosen = [NAMES.index(agent.choose().options[0]) for _ in range(24)]
    assert (means[np.arange(1206, 1230), chosen] - means[1206:].min(axis=1)).mean() < 0.005


def test_outages_that_happen_to_line_up_are_no_cycle():
    losses = (np.random.default_rng(0).random((4000, 4)) < 0.005).astype(float)
    losses[500:510, 0], losses[2000:2010, 0], losses[3500:3510, 0] = 1, 1, 1
    assert "Cycle" not in str(ll.fit_prior(ll.LossTable(losses, NAMES)))


def test_two_long_outages_are_no_cycle():
    losses = np.zeros((4000, 4))
    losses[300:500, 0], losses[2000:2200, 0] = 1, 1
    assert "Cycle" not in str(ll.fit_prior(ll.LossTable(losses, NAMES)))


def test_a_cycle_in_rare_failures_is_found_in_a_long_history():
    rates = 0.01 * (1 + np.sin(np.arange(30_000) * np.pi / 12))[:, None] * np.ones(4)
    losses = np.random.default_rng(0).random(rates.shape) < rates
    assert "every 24 rounds" in str(ll.fit_prior(ll.LossTable(losses, NAMES)))


def test_a_short_nightly_event_is_found_in_a_week_of_history():
    losses = np.random.default_rng(0).normal(0.1, 0.02, (168, 2))
    losses[3::24, 0] += 0.5
    assert "every 24 rounds" in str(ll.fit_prior(ll.LossTable(losses, NAMES[:2])))


def test_the_schedule_on_which_options_were_logged_is_not_taken_for_their_cycle():
    hours = np.arange(336)[:, None]
    means = np.array([0.3, 0.33, 0.33, 0.33]) + 0.1 * np.sin(hours * np.pi / 12)
    losses = np.random.default_rng(0).normal(means, 0.01)
    losses[:, 1:][hours % 3 != np.arange(3)] = np.nan
    offsets, period = find_cycle(losses)
    assert period == 24
    assert np.ptp(offsets, axis=1).max() < 0.15 * np.ptp(offsets)


def test_a_few_stray_readings_make_no_cycle():
    for rng in map(np.random.default_rng, range(20)):
        losses = np.where(rng.random((400, 3)) < 0.01, rng.random((400, 3)), np.nan)
        losses[:, 0] = 0.1
        assert find_cycle(losses) is None


def test_a_fit_speaks_in_the_users_terms():
    rng = np.random.default_rng(0)
    sales = ll.LossTable(rng.random((4000, 4)) < [0.02, 0.08, 0.04, 0.04], NAMES, rewards=True)
    words = ll.fit_prior(sales)._in_words(sales.units)
    assert "Success rates: highest 'b' 7." in words or "Success rates: highest 'b' 8." in words
    assert "Outages: none" in words
    assert "fail" not in words.lower()
    slow = rng.normal([200, 100, 300, 400], 10, (600, 4))
    slow[-30:, 0] = 5000
    table = ll.LossTable(slow, NAMES, range=(0, 5000))
    words = ll.fit_prior(table)._in_words(table.units)
    assert float(re.search(r"Levels: lowest 'b' ([\d.]+)", words)[1]) == pytest.approx(100, abs=2)
    assert "Change: none was seen" in words
    assert "Down at the end: 'a'" in words


@pytest.mark.parametrize("losses", [failures, latencies])
def test_with_no_history_the_agent_learns_either_kind_of_loss(losses):
    agent, chosen = ll.Agent(ll.Choose(NAMES), seed=1), []
    for row in losses(1500):
        decision = agent.choose()
        chosen += decision.options
        agent.observe(decision.id, {chosen[-1]: row[NAMES.index(chosen[-1])]})
    assert chosen[-500:].count("b") > 400


@pytest.mark.parametrize("values", [failures(), latencies(), np.zeros((9, 4))])
def test_the_command_saves_what_fit_prior_gives(values, tmp_path):
    file, out = tmp_path / "history.csv", tmp_path / "prior.json"
    np.savetxt(file, values, "%.4f", ",", header=",".join(NAMES), comments="")
    result = CliRunner().invoke(app, ["fit", str(file), "--out", str(out)])
    prior = ll.fit_prior(ll.read_table(file))
    assert str(prior) in result.stdout
    assert ll.Prior.load(out) == prior
    assert json.loads(out.read_text())["version"] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n0,1\n", "not a prior"),
        ("[1]", "not a prior"),
        ('{"format": "lowloss-prior", "version": 4}', "version 4.*upgrade"),
        ('{"format": "lowloss-prior", "version": 1, "prior": {"$type": "Thompson"}}', "no prior"),
        ('{"format": "lowloss-prior", "version": 1, "prior": {"$type": "os"}}', "names 'os'"),
        ('{"format": "lowloss-prior", "version": 1, "prior": {"$pairs": 1}}', "must be a list"),
        (
            '{"format": "lowloss-prior", "version": 1, "prior": {"$type": "Bernoulli", "a": -1}}',
            "a is -1",
        ),
    ],
)
def test_a_bad_prior_file_is_refused_with_the_reason(text, message, tmp_path):
    (tmp_path / "prior.json").write_text(text)
    with pytest.raises(ll.LowlossError, match=f"prior.json.*{message}"):
        ll.Prior.load(tmp_path / "prior.json")


def test_a_prior_of_your_own_code_cannot_be_saved_over_a_good_file(tmp_path):
    ll.Bernoulli({1: 2.5, "1": 3}).save(tmp_path / "prior.json")
    with pytest.raises(ll.LowlossError, match="your own code"):
        ll.Particles(len, len, len, len).save(tmp_path / "prior.json")
    assert ll.Prior.load(tmp_path / "prior.json").a == {1: 2.5, "1": 3}
