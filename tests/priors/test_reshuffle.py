"""Noticing that all the options have changed at once."""

import numpy as np
import pytest
from scipy.stats import norm

import lowloss as ll
from lowloss.priors import reshuffle

ANCHORS, DOUBT, NOISE = np.array([0.2, 0.3, 0.4, 0.5, 0.6]), 1e-4, 0.01


def anchored(updates=1000):
    window = reshuffle.new_reshuffle(len(ANCHORS), rates=False)
    for i, mean in enumerate(ANCHORS):
        window.anchor(i, mean, DOUBT, NOISE)
    window.begin(updates, reshuffle.ODDS_AFTER_HISTORY)
    return window


def chance_after(means):
    """The doubt that is passed on in all, when the first options show these means of 100 losses."""
    window, kept = anchored(), 1.0
    for i, mean in enumerate(means):
        window.see(i, mean, 100.0)
        kept *= 1 - window.review(1)
    return 1 - kept


@pytest.mark.parametrize("means", [[0.55], [0.55, 0.45]])
def test_the_chance_is_that_of_bayes_rule(means):
    variance = DOUBT + NOISE / 100
    wide = np.sqrt(variance + ANCHORS.var(ddof=1))
    stray = reshuffle._STRAY * norm.pdf(0, 0, wide)
    anew = norm.pdf(means, ANCHORS.mean(), wide)
    kept = norm.pdf(means, ANCHORS[: len(means)], np.sqrt(variance))
    factors = (anew + stray) / (kept + reshuffle._OWN * anew + stray)
    odds = reshuffle.ODDS_AFTER_HISTORY * factors.prod()
    assert chance_after(means) == pytest.approx(odds / (1 + odds), rel=1e-3)


def test_two_surprises_settle_it_and_neither_a_calm_nor_a_spell_of_trouble_raises_doubt():
    assert chance_after([0.55]) < 0.75 < 0.95 < chance_after([0.55, 0.45])
    assert chance_after([0.21, 0.29]) == chance_after([3.0]) == 0


def test_a_window_ends_when_it_is_cleared_or_has_lasted_as_long_as_the_game():
    def length(window):
        return next(n for n in range(1, 2000) if not window.review(1) and window.over())

    cleared = anchored()
    cleared.see(0, 0.2, 100.0)
    assert length(cleared) == reshuffle._SHORTEST
    assert length(anchored(updates=300)) == 300


def table_of(family, means, rng):
    failures = (rng.random(means.shape) < means).astype(float)
    latencies = means * rng.lognormal(-0.08, 0.4, means.shape) / 10
    return ll.LossTable(failures if family == "failures" else latencies, range(means.shape[1]))


@pytest.mark.parametrize("family", ["failures", "latencies"])
def test_when_history_proves_wrong_of_the_best_options_its_worst_are_soon_tried(family):
    # Each option in the middle is as good as history said, which used to end the search.
    means, shares = np.tile(np.linspace(0.05, 0.45, 9), (1000, 1)), []
    for seed in range(9):
        rng = np.random.default_rng(seed)
        history, table = (table_of(family, m, rng) for m in (means[:, ::-1], means))
        result = ll.replay(table, ll.Choose(9), history=history, runs=1, seed=seed, checkpoints=2)
        shares.append(result.shares[-1, :2].sum())
    assert np.median(shares) > 0.8


@pytest.mark.parametrize("family", ["failures", "latencies"])
def test_the_window_is_saved_with_the_prior_and_a_damaged_one_is_refused(family, tmp_path):
    means = np.tile([0.1, 0.3, 0.5], (300, 1))
    prior = ll.fit_prior(table_of(family, means, np.random.default_rng(0)))
    prior.save(tmp_path / "prior.json")
    assert ll.Prior.load(tmp_path / "prior.json") == prior
    saved = prior.learned["reshuffle"]
    assert reshuffle.to_data(prior._start((0, 1, 2), None).reshuffle, (0, 1, 2)) == saved
    assert saved["options"][0][0] < saved["options"][1][0] < saved["options"][2][0]
    for damage in (
        "text",
        {**saved, "window": (1, 2)},
        {**saved, "window": (1, 0.1, 2, 0)},
        {**saved, "options": {0: (0.1, -1, 0, 0, 0)}},
        {**saved, "options": {0: (np.nan, 0, 0, 0, 0)}},
    ):
        with pytest.raises(ll.LowlossError, match="`learned`"):
            type(prior)(**prior._arguments() | {"learned": {**prior.learned, "reshuffle": damage}})
