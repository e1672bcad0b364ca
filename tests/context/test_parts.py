"""Each part of the model of context, against an exact answer where there is one."""

import numpy as np
import pytest
from scipy.special import betaln, softmax

import lowloss as ll
from lowloss.context import forest, segments, stack, tallies
from lowloss.context.model import ContextModel
from lowloss.context.stack import LEAF, LINEAR, SEGMENT, TERMS
from lowloss.models.outages import HAZARD, YOUNGEST

NUMBER = "a number"


def teach(model, context, losses, number=0):
    """`losses` maps places to losses. The model's own forecast is taken to be 0.5."""
    model.state.base.usual[:] = model.state.base.noise[:] = 0.5
    model.forecast(context, model.evidence)
    return model.learn(context, number, np.array([*losses]), np.array([*losses.values()], float))


def test_the_regression_is_ridge_regression_and_survives_new_options_and_features():
    rng, model = np.random.default_rng(0), ContextModel(("a", "b"))
    model.extend({"x": NUMBER, "y": NUMBER})
    inputs, losses = [], rng.uniform(0.2, 0.6, 200)
    for loss in losses:
        x = rng.random()
        teach(model, {"x": x, "y": x - rng.uniform(0, 0.1)}, {1: loss})
        inputs.append(model.state.linear.inputs.copy())

    inputs = np.array(inputs)
    covariance = np.linalg.inv(np.eye(3) + inputs.T @ inputs)
    for each, b in ((model, 1), (model.over(("b", "c", "a")), 0)):
        each.extend({"kind": "text", "later": NUMBER})
        each.forecast({"x": 0.1, "y": 0.8}, each.evidence)
        x, work = each.state.linear.inputs[:3], each.state.work
        start = np.array([work.usual[b], 0, 0])
        weights = start + covariance @ inputs.T @ (losses - inputs @ start)
        assert work.terms.values[LINEAR, b] + work.usual[b] == pytest.approx(weights @ x, abs=3e-3)
        assert work.terms.doubts[LINEAR, b] == pytest.approx(x @ covariance @ x, rel=0.05)
        # Without the couplings, the doubt would be far off.
        assert np.diag(covariance) @ x**2 != pytest.approx(x @ covariance @ x, rel=0.2)


def test_a_segments_long_run_term_is_its_shrunk_mean():
    model, losses = ContextModel(("a",)), {"x": [0.2, 0.3, 0.1], "y": [0.6] * 5}
    model.extend({"zone": "text"})
    for zone, values in losses.items():
        for loss in values:
            teach(model, {"zone": zone}, {0: loss})
    model.state.segments.strengths[0] = tallies.STRENGTHS == 2
    model.forecast({"zone": "x"}, model.evidence)
    work, usual = model.state.work, (3.6 + 0.5) / 9
    assert work.usual[0] == pytest.approx(usual)
    assert work.terms.values[SEGMENT, 0] == pytest.approx((0.6 + 2 * usual) / 5 - usual, abs=1e-4)
    model.forecast({"zone": "never seen"}, model.evidence)
    assert work.terms.values[SEGMENT, 0] == work.terms.doubts[SEGMENT, 0] == 0


@pytest.mark.parametrize("rates", [[0.3] * 6, [0.1, 0.5] * 3])
def test_the_posterior_of_a_categorys_strength_is_the_beta_binomial_one(rates):
    chances, flips = tallies.CHANCES.copy(), np.random.default_rng(0).random((20, 6)) < rates
    for segment in flips.T:
        for count, loss in enumerate(segment):
            tallies.weigh_strengths(chances, count, segment[:count].sum(), 0.3, float(loss), 1.0)
    a, b, failed = 0.3 * tallies.STRENGTHS, 0.7 * tallies.STRENGTHS, flips.sum(axis=0)[:, None]
    fits = (betaln(a + failed, b + 20 - failed) - betaln(a, b)).sum(axis=0)
    assert chances == pytest.approx(softmax(fits + np.log(tallies.CHANCES)), abs=0.02)
    assert chances != pytest.approx(tallies.CHANCES, abs=0.02)


def test_each_category_learns_for_itself_whether_it_matters():
    rng, model = np.random.default_rng(0), ContextModel(("a",))
    model.extend({"junk": "text", "zone": "text"})
    for junk, zone in rng.integers(6, size=(1500, 2)):
        context = {"junk": str(junk), "zone": str(zone)} if junk else {"zone": str(zone)}
        teach(model, context, {0: rng.random() < 0.1 + 0.1 * zone})
    strengths = model.over(("b", "a")).state.segments.strengths[:, 1]
    weak = strengths[:, tallies.STRENGTHS < 50].sum(axis=1)
    assert weak[0] < 0.5 < 0.9 < weak[1]


@pytest.mark.parametrize("d", [3, 1000])
def test_each_leaf_of_a_new_tree_holds_the_windows_reports_that_reach_it(d):
    rng, model = np.random.default_rng(0), ContextModel(tuple(range(d)))
    model.extend({"x": NUMBER, "zone": "text"})
    reports = [
        (
            {"zone": "pqr"[k % 3]} | ({"x": rng.normal()} if k % 7 else {}),
            k % 3,
            rng.uniform(0, 0.7),
        )
        for k in range(2200)  # more than the window holds with 1,000 options
    ]
    for context, option, loss in reports:
        teach(model, context, {option: loss})
    model = ContextModel.over(model, tuple(reversed(range(d))))
    trees, totals = model.state.forest, {}
    for context, option, loss in reports[-trees.size() :]:
        model.forecast(context, model.evidence)
        for tree in (0, forest.TREES - 1):
            place = tree, trees.leaves[tree], 1, d - 1 - option
            totals[place] = totals.get(place, 0) + loss
    assert len(totals) > 50
    assert [trees.tallies[place] for place in totals] == pytest.approx([*totals.values()], rel=1e-4)


def weight_after(foretold, reports=2000, rate=0.005):
    """Failures come at `rate`. A term is high at the last so many of them, and at 20 successes."""
    weights, terms = stack.new_stack(), np.zeros((TERMS, 1))
    for k in range(reports):
        failed = k % int(1 / rate) == 0
        terms[LEAF] = 0.05 * (k >= reports - foretold / rate if failed else k % 100 == 50)
        stack.judge(weights, terms, np.array([0]), np.array([failed - rate]), np.sqrt([rate]))
        stack.refit(weights, k + 1)
    return weights.weights[LEAF]


def test_one_rare_failure_that_a_term_foretold_earns_it_almost_no_weight_but_several_do():
    assert weight_after(foretold=1) < 0.05
    assert weight_after(foretold=6) > 0.5


def test_the_weights_approach_least_squares():
    rng, weights = np.random.default_rng(0), stack.new_stack()
    truth = np.array([0.5, 0.8, 0, 0.3, 0, 1.2])
    for k in range(3000):
        terms = rng.normal(0, 0.1, (TERMS, 1)) + rng.normal(0, 0.05)
        stack.judge(
            weights, terms, np.array([0]), truth @ terms + rng.normal(0, 0.05), np.full(1, 0.05)
        )
        stack.refit(weights, k + 1)
    assert weights.weights == pytest.approx(truth, abs=0.05)


def test_requests_that_are_hard_for_every_option_are_not_said_to_help():
    rng = np.random.default_rng(0)
    hardness = rng.random(3000)
    losses = 1.0 * (rng.random((3000, 3)) < 0.6 * hardness[:, None] + [0.1, 0.15, 0.2])
    table = ll.LossTable(losses, ["a", "b", "c"], context=[{"x": x} for x in hardness])
    assert not ll.fit_prior(table).findings().helps


def test_a_segments_outage_follows_bayes_and_ends_at_a_success_that_went_out_after_it():
    model = ContextModel(("a",))
    model.extend({"zone": "text"})
    for _ in range(5):
        teach(model, {"zone": "x"}, {0: 0.0})
    table, chance = model.state.segments, 0.0
    for age, number in enumerate((10, 11, 12)):
        chance += (1 - chance) * HAZARD
        chance /= chance + (1 - chance) * 0.01
        assert segments.weigh_failure(table, 0, number, 0.01) == pytest.approx(chance)
        segments.advance(table)
        chance *= (age + YOUNGEST) / (age + YOUNGEST + 1)
    segments.end_outages(table, 0, 9)
    assert table.down(1, 0) == pytest.approx(chance)
    segments.end_outages(table, 0, 13)
    assert table.down(1, 0) == 0


@pytest.mark.parametrize(("worked", "outage"), [(0, False), (100, True)])
def test_failing_in_a_segment_is_an_outage_only_where_the_option_once_worked(worked, outage):
    model = ContextModel(("a",))
    model.extend({"zone": "text"})
    model.state.base.noise[:] = 0.1
    for zone, loss in [("y", 0.0)] * 100 + [("x", 0.0)] * worked + [("x", 1.0)] * 30:
        model.forecast({"zone": zone}, model.evidence)
        local = model.learn({"zone": zone}, 0, np.array([0]), np.array([loss]))
    learned = model.state.tally[tallies.TOTAL, 0]
    assert (local, learned < 5, learned == 30) == (outage, outage, not outage)
