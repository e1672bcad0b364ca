"""Reading what context had learned in its format 1, which had other terms and other trees.

Its window of reports is learned again. What it knew beyond those is carried over: the segments'
totals and outages, and the effects of long vectors, which no window holds.
"""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowloss.context.layout import SKETCH
from lowloss.context.linear import SAMPLE
from lowloss.context.model import ContextModel
from lowloss.context.stack import LINEAR, MEMORY
from lowloss.context.tables import corrected
from lowloss.models.prior import Levels
from lowloss.priors.base import absorb

# Where its two regressions were among its terms.
_CAUTIOUS, _BOLD = -8, -7


def from_format_1(facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> ContextModel:
    model = ContextModel(tuple(facts["options"]))
    kept, state = model.lay_out(facts), model.state
    old_rows = [0, *(row for *_, row in facts["segments"][len(facts["segments"]) - kept :])]
    linear, stack, new_rows = state.linear, state.stack, slice(len(old_rows))

    long = [p for p in model.layout.places.values() if len(p.inputs) > SKETCH]
    coordinates = np.flatnonzero(np.isin(linear.sources, [j for p in long for j in p.inputs]))
    _, means, variances = arrays["linear.moments"].T
    scores = [NormalDist().inv_cdf((k + 0.5) / SAMPLE) for k in range(SAMPLE)]
    linear.samples[coordinates] = means[:, None] + np.outer(np.sqrt(variances), scores)
    _learn_again(model, arrays["window.columns"], arrays["window.losses"])

    if len(coordinates):
        for name in ("weights", "variances"):
            old = arrays[f"linear.{name}"][1, :-1, -len(coordinates) :]
            getattr(linear, name)[:, 1 + coordinates] = old
        weight = min(arrays["stack.weights"][[_CAUTIOUS, _BOLD]].sum(), 1)
        stack.weights[LINEAR] = max(stack.weights[LINEAR], weight)
        stack.gram[LINEAR, LINEAR] += (evidence := arrays["stack.gram"][_BOLD, _BOLD])
        stack.moments[LINEAR] += weight * evidence
    state.reports[:], state.tally[:] = (
        arrays["window.reports"],
        [arrays["counts"], arrays["totals"]],
    )
    if "segments.counts" in arrays:
        tallies = np.stack(
            [arrays[f"segments.{name}"][old_rows] for name in ("counts", "totals")], 1
        )
        share = MEMORY / np.maximum(tallies[:, 0].sum(axis=1), MEMORY)
        state.segments.tallies[new_rows, 0] = tallies * share[:, None, None]
    runs = [arrays[f"segments.outages.{name}"] for name in ("chances", "first", "last", "numbers")]
    state.segments.runs[new_rows] = np.stack(runs, axis=2)[old_rows]
    state.segments.clocks[new_rows] = arrays["segments.outages.clocks"][old_rows]
    state.segments.tallies[0] = state.segments.runs[0] = 0  # That row was for all requests.
    return model


def _learn_again(model: ContextModel, columns: NDArray[Any], losses: NDArray[Any]) -> None:
    requests = model.layout.from_columns(columns)
    given = np.ones(len(requests), np.bool_)
    requests.flags.writeable = given.flags.writeable = False
    table = losses.astype(np.float64).reshape(len(requests), len(model.options))
    posterior = Levels()._start(model.options, None)
    absorb(corrected(posterior, model, requests, given, model.evidence), table, None)
