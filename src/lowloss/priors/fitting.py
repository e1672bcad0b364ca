"""Learning a prior from history: picking the family that suits its losses, and fitting that."""

from dataclasses import dataclass

import numpy as np

from lowloss.priors.base import Prior, known_losses
from lowloss.priors.broad import Broad, is_continuous
from lowloss.priors.drift import Drift, fit_drift
from lowloss.priors.outages import Outages, fit_outages
from lowloss.priors.schedules import keeps_a_schedule
from lowloss.table import LossTable

# With fewer losses above 0 than this, what kind they are is still open.
_FEWEST_TELLING = 10


@dataclass(frozen=True)
class Fit:
    """A fitted prior, and in plain words why it is of its family."""

    prior: Prior
    reason: str


def default_prior(history: LossTable | None) -> Prior:
    """The prior of a user who named none."""
    return Broad() if history is None else fit(history).prior


def fit(history: LossTable, earlier: Prior | None = None, news: LossTable | None = None) -> Fit:
    """Fit a prior to `history`, and keep what an `earlier` one has learned.

    `news` is the part of `history` that `earlier` has not seen; by default, all of it.
    """
    news = history if news is None else news
    parts = (earlier.outages, earlier.drift) if isinstance(earlier, Broad) else (earlier,)
    outages = next((part for part in parts if isinstance(part, Outages)), None)
    drift = next((part for part in parts if isinstance(part, Drift)), None)
    losses = known_losses(history)
    telling = int(np.count_nonzero(losses > 0))
    ones = telling if history.binary else int(np.count_nonzero(losses == 1))
    if telling < _FEWEST_TELLING:
        reason = f"With {telling} of the losses above 0, the family is left as it is."
        if isinstance(earlier, Outages | Drift | Broad):
            return Fit(earlier._given(news), reason)
        reason = f"With {telling} of the losses above 0, both families are kept open."
        # Even a few failures show how they cluster. `Drift` has too little to be fitted to.
        arguments = Broad()._given(history)._arguments()
        arguments["outages"] = fit_outages(history)
        return Fit(Broad(**arguments), reason)
    if is_continuous(float(telling - ones), float(ones)):
        return Fit(fit_drift(history, drift, news), "Losses that are continuous call for Drift.")
    if keeps_a_schedule(history):
        reason = "Failures keep to a cycle: on rounds held back, Drift is clearly better."
        return Fit(fit_drift(history, drift, news), reason)
    return Fit(fit_outages(history, outages, news), "Outcomes that are 0 or 1 call for Outages.")
