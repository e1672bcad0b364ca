"""A belief as a prior: by name, in a file, and from the files of earlier releases."""

import json
from pathlib import Path

import numpy as np
import pytest

import lowloss as ll
from lowloss.base.description import from_data, to_data
from lowloss.models.forecast import add_evidence, new_forecast
from lowloss.priors.base import absorb
from lowloss.testing import check_prior

FIXTURES, NAMES = Path(__file__).parent / "fixtures", ("a", "b", "c")


def forecast(prior, options, belief=None):
    belief = belief or prior._start(tuple(options), None)
    belief.forecast(found := new_forecast(len(options)))
    add_evidence(found, np.zeros((20, len(options))))
    return found


def history(seed=0, rounds=300):
    losses = np.random.default_rng(seed).lognormal(np.log([0.01, 0.02, 0.05]), 0.3, (rounds, 3))
    losses[-20:, 1], losses[::7, 2] = 1, np.nan
    return ll.LossTable(losses, NAMES)


def test_a_belief_that_is_written_down_goes_on_exactly_as_before(tmp_path):
    belief = ll.Levels()._start(NAMES, None)
    absorb(belief, history().values, None)
    ll.Levels()._after(belief, NAMES).save(tmp_path / "prior.json")
    again = ll.Prior.load(tmp_path / "prior.json")._start(NAMES, None)
    for each, round in ((belief, 305), (again, 5)):
        each.update(round, np.array([2, 1]), np.array([0.04, 0.02]))
    assert np.array_equal(
        np.hstack(forecast(None, NAMES, belief)), np.hstack(forecast(None, NAMES, again))
    )


def test_options_are_known_by_name_and_a_newcomer_starts_among_them():
    prior = ll.fit_prior(history())
    found = forecast(prior, ["new", "c", "b"])
    assert found.usual[1] == pytest.approx(0.052, rel=0.1)
    # The first failure of an outage is paid for, and b had one in 300 rounds.
    assert 0.9 * 0.021 < found.usual[2] < 0.021 + 1 / 300
    assert found.down.round().tolist() == [0, 0, 1]
    assert 0.01 < found.usual[0] < 0.05
    assert found.doubt[0] > 5 * found.doubt[1]


def test_an_option_that_is_away_is_remembered_until_it_is_forgotten():
    prior = ll.fit_prior(history())._given(history(1).select(["a", "b"]))
    assert forecast(prior, NAMES).usual[2] == pytest.approx(0.052, rel=0.15)
    assert list(prior._forgetting(["c"]).learned["options"]) == ["a", "b"]


def test_stated_priors_start_where_they_say():
    rates = ll.Outages(failure_rate={"a": 0.002, None: 0.05})
    assert forecast(rates, NAMES).usual == pytest.approx([0.002, 0.05, 0.05])
    drift = ll.Drift(noise=0.02, level=[0.2, 0.3, 0.4], spread=0.01)
    found = forecast(drift, NAMES)
    assert found.usual == pytest.approx([0.2, 0.3, 0.4])
    assert found.noise == pytest.approx([0.02] * 3, rel=0.15)
    cycle = forecast(ll.Drift(level=0.3, cycle=[0.1, -0.1]), NAMES)
    assert cycle.usual == pytest.approx([0.4] * 3, abs=0.03)
    failures = ll.LossTable([[0, 0, 0]] * 50 + [[1, 0, 0]] * 10, NAMES)
    assert forecast(ll.Outages()._given(failures), NAMES).down[0] > 0.8
    assert forecast(ll.Outages(outage_share=0)._given(failures), NAMES).down[0] == 0


@pytest.mark.parametrize("prior", [ll.Outages(failure_rate=0.2), ll.Drift(noise=0.05, level=0.4)])
def test_the_model_is_nearly_calibrated_on_its_own_tables(prior):
    check_prior(prior, runs=1500, tolerance=0.15)


def test_outages_of_format_1_keep_their_rates_and_who_is_down():
    prior = ll.Prior.load(FIXTURES / "outages_format_1.json")
    found = forecast(prior, ["ohio", "oregon", "paris"])
    # The release that wrote it expected 0.743, 0.014 and 0.056, with outages yet to begin.
    assert found.mean == pytest.approx([0.743, 0.014, 0.056], abs=0.02)


def test_drift_of_format_1_keeps_its_levels():
    for case in json.loads((FIXTURES / "drift_format_1.json").read_text()):
        assert forecast(from_data(case["prior"]), NAMES).mean == pytest.approx(
            case["expected"], abs=0.05
        )
    prior = ll.Prior.load(FIXTURES / "broad_format_1.json")
    assert forecast(prior, NAMES).mean == pytest.approx([0.02, 0.05, 0.3], rel=0.1)


def test_a_cycle_of_format_2_keeps_its_phase():
    """The release that wrote it had seen 0.3 + 0.1 sin(2πt / 24) for 1,206 rounds."""
    prior = ll.Prior.load(FIXTURES / "cycle_format_2.json")
    belief = prior._start(NAMES, None)
    for round in (0, 6, 12):
        belief.advance(round)
        expected = 0.3 + 0.1 * np.sin(2 * np.pi * (1206 + round) / 24)
        assert forecast(prior, NAMES, belief).mean[0] == pytest.approx(expected, abs=0.02)


def test_a_real_file_of_format_3():
    found = forecast(ll.Prior.load(FIXTURES / "levels_format_3.json"), NAMES)
    assert found.usual == pytest.approx([0.0105, 0.023, 0.052], rel=0.1)
    assert found.down.round().tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "damage",
    [
        {"format": 4},
        {"shared": "AAAA"},
        {"shared": 3},
        {"options": {"a": "!"}},
        {"points": 2},
        {"period": 0},
    ],
)
def test_damaged_learning_is_refused(damage):
    with pytest.raises(ll.LowlossError, match="damaged"):
        ll.Levels(learned={**ll.fit_prior(history()).learned, **damage})


def test_damaged_learning_of_an_earlier_format_is_refused():
    data = json.loads((FIXTURES / "outages_format_1.json").read_text())["prior"]
    data["learned"]["options"]["ohio"] = "AAAAAA=="
    with pytest.raises(ll.LowlossError, match="damaged"):
        from_data(data)


def test_a_stated_prior_of_an_earlier_format_keeps_what_still_has_a_meaning():
    old = to_data(ll.Outages(failure_rate=0.1)) | {"stability": 500.0, "causes": None}
    assert from_data(old) == ll.Outages(failure_rate=0.1)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (ll.Outages, {"failure_rate": 0}, "failure_rate is 0"),
        (ll.Outages, {"duration": 1}, "duration is 1"),
        (ll.Drift, {"noise": 0}, "noise is 0"),
        (ll.Drift, {"cycle": "daily"}, "must be a list"),
        (ll.Drift, {"period": 24}, "no `cycle`"),
        (ll.Drift, {"cycle": [0, 0.1, 0], "period": 2}, "period must be at least 3"),
    ],
)
def test_bad_arguments_are_refused(kind, arguments, message):
    with pytest.raises(ll.LowlossError, match=message):
        kind(**arguments)
