"""What the model tells the explorer, and what else may bear on one decision."""

import math
from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.compiled.jit import kernel, state

# The rows of a decision's evidence, which has a column for each option. All 0 says nothing.
# From open requests: the chance of an outage that no report has shown, the share of requests that
# it takes, and their loss. Then its `recovery` and `idle`, as below, and how many of the open
# requests may yet be answered in the usual time.
OPEN_DOWN, OPEN_SHARE, OPEN_LOSS, OPEN_RECOVERY, OPEN_IDLE, OPEN_AWAITED = range(6)
# From the request's context: what it adds to the usual loss; the share of the model's doubt that it
# puts down to the mix of requests; the variance of its own doubt, and how long that `lasts`. Then
# an outage in the request's segment, as `down`, `recovery` and `idle` below.
SHIFT, EXPLAINED, VARIANCE, LASTS, LOCAL_DOWN, LOCAL_RECOVERY, LOCAL_IDLE = range(6, 13)
# `add_evidence` writes this one: 1 where an option seems down.
SEEMS_DOWN = 13
EVIDENCE_ROWS = 14

# An option seems down if that was so likely when it was last seen. It is then warmed anew.
_SURE = 0.9


@state()
class Forecast(NamedTuple):
    """One entry an option, in losses. Time is in ticks: a report, or a round with none."""

    mean: Floats  # the expected loss, outages included
    usual: Floats  # the expected loss while it is not down
    doubt: Floats  # the standard deviation of `usual`
    lasts: Floats  # for how many of the coming ticks an error in `usual` would hold
    noise: Floats  # the standard deviation of one outcome around `usual`
    down: Floats  # the chance that it is down
    down_loss: Floats  # the expected loss if so
    recovery: Floats  # the share of that chance that goes with each tick
    onset: Floats  # what total outages that begin in one tick add to its loss, by those seen
    harm: Floats  # likewise for any outage, to each request that it takes after its first
    idle: Floats  # the ticks since it was last seen
    batch: Floats  # one cell: how many decisions a report has lately covered
    youngest: Floats  # one cell: within how many ticks half of the outages end
    toll: Floats  # one cell: how many reports an outage has taken, after its first


def new_forecast(d: int) -> Forecast:
    return Forecast._make([*np.zeros((len(Forecast._fields) - 3, d)), *np.ones((3, 1))])


@kernel
def add_evidence(forecast: Forecast, evidence: Floats) -> None:
    """Allow for what is known of one decision alone, and work out `mean`."""
    for i in range(len(forecast.mean)):
        usual, down = forecast.usual[i], forecast.down[i]
        worse = evidence[OPEN_SHARE, i] * (evidence[OPEN_LOSS, i] - usual)
        if evidence[OPEN_DOWN, i] * worse > max(down * (forecast.down_loss[i] - usual), 0.0):
            down, forecast.down_loss[i] = evidence[OPEN_DOWN, i], usual + worse
            forecast.recovery[i] = evidence[OPEN_RECOVERY, i]
            forecast.idle[i] = evidence[OPEN_IDLE, i]
        if evidence[LOCAL_DOWN, i] > down:
            down, forecast.down_loss[i] = evidence[LOCAL_DOWN, i], 1.0
            forecast.recovery[i], forecast.idle[i] = (
                evidence[LOCAL_RECOVERY, i],
                evidence[LOCAL_IDLE, i],
            )
        usual += evidence[SHIFT, i]
        if evidence[VARIANCE, i]:
            kept = (forecast.doubt[i] * (1 - evidence[EXPLAINED, i])) ** 2
            share = evidence[VARIANCE, i] / (kept + evidence[VARIANCE, i])
            forecast.doubt[i] = math.sqrt(kept + evidence[VARIANCE, i])
            forecast.lasts[i] += share * (evidence[LASTS, i] - forecast.lasts[i])
        forecast.usual[i], forecast.down[i] = usual, down
        forecast.down_loss[i] = max(forecast.down_loss[i], usual)
        forecast.mean[i] = min(max(usual + down * (forecast.down_loss[i] - usual), 0.0), 1.0)
        # The share of that chance which has not faded since it was last seen.
        left = 1 - forecast.idle[i] * forecast.recovery[i]
        severe = 2 * forecast.down_loss[i] > 1 + usual
        evidence[SEEMS_DOWN, i] = severe and down > _SURE * max(left, 1e-3)
