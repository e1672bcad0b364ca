"""Learning a prior from history: look for a cycle, and run the model through the rounds."""

import numpy as np

from lowloss.compiled.jit import State
from lowloss.models.belief import Belief
from lowloss.models.cycles import new_cycle
from lowloss.models.periods import as_log_odds, find_period, fit_cycle
from lowloss.models.prior import Levels
from lowloss.models.weights import start_anew
from lowloss.priors.base import Prior, absorb, known_losses
from lowloss.table import LossTable

# A cycle is sought among the options that were seen in this share of the rounds.
_WELL_SEEN = 0.5
# In that search, this share of the highest and lowest losses is clipped, or so many rounds.
_RARE, _FEWEST_ROUNDS = 0.02, 4


def default_prior(history: LossTable | None) -> Prior:
    """The prior of a user who named none."""
    return Levels() if history is None else fit(history)


def fit(history: LossTable, earlier: Prior | None = None, news: LossTable | None = None) -> Prior:
    """Fit a prior to `history`, and keep what an `earlier` one has learned.

    `news` is the end of `history` that `earlier` has not seen; by default, all of it.
    """
    prior = earlier if isinstance(earlier, Levels) else Levels()
    news = history if news is None or prior is not earlier else news
    belief: State = _with_cycle(prior._start(history.options, None), history, len(news))
    absorb(belief, known_losses(news), news.counts)
    start_anew(belief.filters.weights)  # History comes from other days, or from other traffic.
    return prior._after(belief, history.options)


def _with_cycle(belief: Belief, history: LossTable, rounds: int) -> Belief:
    """`belief`, with the cycle of `history` if it has one, at the start of its last `rounds`."""
    losses = known_losses(history)
    known = ~np.isnan(losses)
    columns = known.mean(axis=0) >= _WELL_SEEN
    if not columns.any() or len(losses) < _FEWEST_ROUNDS:
        return belief
    losses, known = losses[:, columns], known[:, columns]
    # A few outages or spikes must neither hide a period, nor make one by lining up.
    rare = min(max(_RARE, _FEWEST_ROUNDS / len(losses)), 0.5)
    roots = np.cbrt(np.clip(losses, *np.nanquantile(losses, [rare, 1 - rare], axis=0)))
    period = find_period(np.where(known, roots - np.nanmean(roots, axis=0), 0))
    if period is None:
        return belief
    levels = np.nanmean(losses, axis=0)
    found = as_log_odds(fit_cycle(np.where(known, losses - levels, 0), known, period), levels)
    cycle = np.tile(found.mean(axis=1, keepdims=True), len(columns))
    cycle[:, columns] = found
    return belief._replace(cycle=new_cycle(cycle, period, len(history) - rounds))
