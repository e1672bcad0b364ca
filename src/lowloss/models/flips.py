"""The one likelihood: a report counts as so many coin flips.

A mean `loss` of n outcomes counts as n / dispersion `trials`, of which the share `loss` failed.
That is exact for outcomes of 0 and 1, and for any others it gets the mean and the variance right
(quasi-likelihood; Wedderburn, 1974).

A belief about a mean loss is a `mean` and a `variance` of its log-odds. To meet a report it is read
as the law Beta(a, b) with mean = log(a / b) and variance = 1 / a + 1 / b, which the flips update
exactly (West, Harrison and Migon, 1985).
"""

import math

from lowloss.compiled.jit import inlined, kernel

# Log-odds stay within this, so that no loss is ever impossible.
_FARTHEST = 25.0
# Past so many trials, rounding would swamp the likelihood.
MOST_TRIALS = 1e12
# A likelihood stays above this, so that it can be divided by.
LEAST_LIKELIHOOD = 1e-250
# The variance of log-odds that nothing is known of yet: a new option's, outage's or offer's.
FRESH = 2.0


@inlined
def bounded(log_odds: float) -> float:
    return min(max(log_odds, -_FARTHEST), _FARTHEST)


@inlined
def to_loss(log_odds: float) -> float:
    return 1 / (1 + math.exp(-bounded(log_odds)))


@inlined
def to_log_odds(loss: float) -> float:
    return bounded(math.log((loss + 1e-300) / (1 - loss + 1e-300)))


@inlined
def as_beta(mean: float, variance: float) -> tuple[float, float]:
    odds = math.exp(bounded(mean))
    return (1 + odds) / variance, (1 + 1 / odds) / variance


@inlined
def updated(a: float, b: float, loss: float, trials: float) -> tuple[float, float]:
    """How far a report moves the log-odds of Beta(a, b), and their variance after it."""
    failed, passed = loss * trials, (1 - loss) * trials
    return math.log((1 + failed / a) / (1 + passed / b)), 1 / (a + failed) + 1 / (b + passed)


@kernel
def judged(a: float, b: float, loss: float, trials: float) -> tuple[float, float]:
    """A report's likelihood under Beta(a, b), over that under a rate known to be `loss`.

    Also its surprise: about half the square of its error, in standard deviations. This is the
    Beta-binomial law by Stirling's series, in a form that stays accurate for any counts.
    """
    failed, passed = loss * trials, (1 - loss) * trials
    a_after, b_after, total = a + failed, b + passed, a + b + trials
    moved = (failed * b - passed * a) / total
    surprise = -a * math.log1p(max(moved / a, -1 + 1e-16)) - b * math.log1p(
        max(-moved / b, -1 + 1e-16)
    )
    if failed > 0:
        surprise += failed * math.log(loss * total / a_after)
    if passed > 0:
        surprise += passed * math.log((1 - loss) * total / b_after)
    rest = _stirling(a_after) + _stirling(b_after) - _stirling(total)
    rest -= _stirling(a) + _stirling(b) - _stirling(a + b)
    narrowed = math.sqrt(total / (a_after * b_after) * a * b / (a + b))
    return narrowed * math.exp(rest - surprise) + LEAST_LIKELIHOOD, surprise


@inlined
def likelihood(mean: float, variance: float, loss: float, trials: float) -> float:
    a, b = as_beta(mean, variance)
    return judged(a, b, loss, trials)[0]


@inlined
def _stirling(x: float) -> float:
    """What Stirling's formula lacks of log Γ(x), to within 0.005 from x = 0.3 up."""
    return 1 / (12 * x + 1 / (2.5 * x + 0.7))
