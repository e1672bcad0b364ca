"""The generator's draws against SciPy's laws."""

import numpy as np
import pytest
from scipy import stats
from support import fits

from lowloss.compiled import random
from lowloss.compiled.jit import kernel
from lowloss.compiled.random import _least_height, key_of, new_rng

KINDS = ["uniform", "exponential", "normal", "gamma", "beta", "binomial", "first of a stream"]


@kernel
def fill(rng, kind, x, y, out):
    for k in range(len(out)):
        if kind == 0:
            out[k] = rng.uniform()
        elif kind == 1:
            out[k] = rng.exponential()
        elif kind == 2:
            out[k] = rng.normal()
        elif kind == 3:
            out[k] = rng.gamma(x)
        elif kind == 4:
            out[k] = rng.beta(x, y)
        elif kind == 5:
            out[k] = rng.binomial(int(x), y)
        else:
            rng.restart(3, k // 1000, k % 1000)
            out[k] = rng.uniform()


def draws(kind, x=0.0, y=0.0):
    out = np.zeros(2_000_000)
    fill(new_rng(key_of(1)), KINDS.index(kind), float(x), float(y), out)
    return out


def follows(sample, law):
    tail = np.logspace(-5, -2, 7)
    edges = np.unique(law.ppf([*tail, *np.linspace(0.02, 0.98, 49), *(1 - tail)]))
    counts = np.bincount(np.searchsorted(edges, sample), minlength=len(edges) + 1)
    return fits(counts, np.diff(law.cdf(edges), prepend=0, append=1))


@pytest.mark.parametrize(
    ("kind", "parameters", "law"),
    [
        ("uniform", (), stats.uniform),
        ("first of a stream", (), stats.uniform),
        ("exponential", (), stats.expon),
        ("normal", (), stats.norm),
        *[("gamma", (shape,), stats.gamma) for shape in (0.2, 1, 40)],
        *[("beta", ab, stats.beta) for ab in [(1, 1), (0.05, 3), (0.5, 0.5), (4, 0.7), (30, 9e3)]],
        *[
            ("binomial", np_, stats.binom)
            for np_ in [(1, 0.3), (19, 0.5), (20, 0.5), (50, 0.9), (900, 0.7), (10**9, 2e-8)]
        ],
        ("binomial", (10**7, 0.2), stats.binom),
    ],
)
def test_draws_follow_their_law(kind, parameters, law):
    assert follows(draws(kind, *parameters), law(*parameters))


@pytest.mark.parametrize(("n", "p"), [(0, 0.5), (19, 0.5), (20, 0.5), (900, 0.7), (10**6, 1e-3)])
def test_binomials_drawn_together_are_right_and_unrelated(n, p):
    rng, batches = new_rng(key_of(1)), np.full((2, 1_000_000), p)
    for batch in batches:
        rng.binomials(np.full(len(batch), n), batch)
    assert follows(batches.ravel(), stats.binom(n, p))
    assert follows(batches.sum(axis=0), stats.binom(2 * n, p))
    assert follows(batches.reshape(-1, 2).sum(axis=1), stats.binom(2 * n, p))


@pytest.mark.parametrize(("a", "b"), [(1, 1), (2.5, 40), (0.5, 3), (1e6, 1e4)])
def test_betas_drawn_together_are_right_and_unrelated(a, b):
    rng, batches, law = new_rng(key_of(1)), np.zeros((2, 1_000_000)), stats.beta(a, b)
    for batch in batches:
        rng.betas(np.full(len(batch), a, float), np.full(len(batch), b, float), batch)
    assert follows(batches.ravel(), law)
    for one, other in batches, batches.reshape(-1, 2).T:
        assert abs(np.corrcoef(one, other)[0, 1]) < 5 / np.sqrt(len(one))


def test_the_quick_test_never_accepts_what_the_binomial_law_would_not():
    rng = np.random.default_rng(0)
    for _ in range(300):
        n = int(10 ** rng.uniform(1.4, 7))
        p = 10 ** rng.uniform(np.log10(10 / n), np.log10(0.5))
        mode, variance = int((n + 1) * p), n * p * (1 - p)
        points = np.unique(mode + np.rint(np.linspace(-6, 6, 49) * variance**0.5))
        heights = stats.binom.pmf(points, n, p) / stats.binom.pmf(mode, n, p)
        bounds = np.array([_least_height(abs(k - mode), variance) for k in points])
        assert (bounds <= heights * (1 + 1e-9)).all()
        assert bounds.sum() > heights.sum() / 2


def test_a_law_that_is_one_percent_off_is_rejected():
    assert not follows(draws("normal") * 1.01, stats.norm())


def test_certain_binomials():
    assert not draws("binomial", 7, 0).any()
    assert (draws("binomial", 7, 1) == 7).all()
    assert not draws("binomial", 0, 0.4).any()


def test_neighbouring_streams_are_unrelated():
    firsts = draws("first of a stream")
    for lag in (1, 1000):
        assert abs(np.corrcoef(firsts[lag:], firsts[:-lag])[0, 1]) < 5 / np.sqrt(len(firsts))


def test_the_gamma_squeeze_accepts_only_what_the_exact_test_would():
    x, centre = np.meshgrid(np.linspace(-8, 8, 160), np.geomspace(2 / 3, 1e4, 25))
    root = 1 + x / np.sqrt(9 * centre)
    with np.errstate(invalid="ignore"):
        exact = np.nan_to_num(np.exp(x * x / 2 + centre * (1 - root**3 + 3 * np.log(root))))
    accepted = np.vectorize(random._surely_accepted)
    assert not accepted(x, root, centre, exact + 1e-9).any()
    assert accepted(x, root, centre, exact - 0.01)[centre > 1e3].all()
