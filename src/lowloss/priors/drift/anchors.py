"""What `Drift` tells `Reshuffle` of its levels, and how it allows for one."""

from typing import TYPE_CHECKING

from lowloss.compiled.jit import kernel
from lowloss.priors.drift.draws import SEEN_AT
from lowloss.priors.drift.habits import own_scale
from lowloss.priors.drift.kalman import COV, SLOPES
from lowloss.priors.drift.model import FAST, LEVEL, NOISE, PARTS, SLOW
from lowloss.priors.drift.weights import UPDATES, scale, weigh

if TYPE_CHECKING:
    from lowloss.priors.drift.belief import DriftBelief


@kernel
def anchor(belief: "DriftBelief", odds: float) -> None:
    """Begin a window at the levels of the regime that forecasts best."""
    model = belief.model
    g = weigh(model.log_chances, belief.evidence, belief.weights)
    own, variances, pooled = belief.own[g], model.variances[g], scale(model, belief.evidence, g)
    for i in range(own.shape[1]):
        level = own[LEVEL, i] + (model.cycle_shares[g] - 1) * model.cycle_means[i]
        # Wander may last a whole window, so it does not average out as noise does.
        doubt = max(own[COV[LEVEL, LEVEL], i], 0.0) + variances[FAST, i] + variances[SLOW, i]
        for k, rate in enumerate(model.factor_rates[g]):
            loading = model.loadings[g, k, i]
            exposure = own[SLOPES + PARTS * k + LEVEL, i] + loading * (rate == 0)
            level += exposure * belief.shared[g, -1, k]
            doubt += loading * loading * (rate > 0)
        size = own_scale(belief.habits[g], i, pooled) * (belief.tally[SEEN_AT, i] > 0)
        belief.reshuffle.anchor(i, level, size * doubt, size * variances[NOISE, i])
    belief.reshuffle.begin(belief.clock[UPDATES], odds)


@kernel
def doubt_levels(belief: "DriftBelief", chance: float) -> None:
    """Allow, with this `chance`, that all the levels have been drawn afresh."""
    for g in range(len(belief.own)):
        own, size = belief.own[g], scale(belief.model, belief.evidence, g)
        for i in range(own.shape[1]):
            shift, variance = belief.reshuffle.redrawn(i, chance * belief.reshuffle.unchecked(i))
            own[LEVEL, i] += shift
            own[COV[LEVEL, LEVEL], i] += variance / size
