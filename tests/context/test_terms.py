import numpy as np

import lowloss as ll
from lowloss.context.terms import COARSE, COARSE_SHARED, FINE, FINE_SHARED, TERMS, new_stack


def weight_after(foretold, reports=2000, rate=0.005):
    """Failures come at `rate`. A term is high at the last so many of them, and at 20 successes."""
    stack, terms = new_stack(), np.zeros((TERMS, 1))
    for k in range(reports):
        failed = k % int(1 / rate) == 0
        high = k >= reports - foretold / rate if failed else k % 100 == 50
        terms[FINE] = 0.05 * high
        stack.age()
        stack.add(terms, 0, failed - rate, 1.0)
        stack.solve()
    return stack.weights[FINE]


def test_one_rare_failure_that_a_term_foretold_earns_it_almost_no_weight():
    assert weight_after(foretold=1) < 0.05


def test_several_do():
    assert weight_after(foretold=6) > 0.5


def test_hard_requests_earn_weight_for_the_shared_terms_and_not_for_an_options_own():
    rng = np.random.default_rng(0)
    hardness = rng.random(3000)
    losses = 0.8 * hardness[:, None] ** 4 + 0.1 * rng.random((3000, 4))
    table = ll.LossTable(losses, range(4), context=[{"size": x} for x in hardness])
    weights = ll.fit_prior(table).model(table.options).state.stack.weights
    assert weights[COARSE_SHARED] > 0.5
    assert weights[[COARSE, FINE]].sum() < 0.5 * weights[[COARSE_SHARED, FINE_SHARED]].sum()
