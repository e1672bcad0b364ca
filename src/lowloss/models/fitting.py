"""Learning a prior from history: look for a cycle, and run the model through the rounds."""

from lowloss.models.belief import Belief
from lowloss.models.cycles import new_cycle
from lowloss.models.periods import find_cycle
from lowloss.models.prior import Levels
from lowloss.priors.base import Prior, known_losses
from lowloss.table import LossTable


def default_prior(history: LossTable | None) -> Prior:
    """The prior of a user who named none."""
    return Levels() if history is None else fit(history)


def fit(history: LossTable, earlier: Prior | None = None, news: LossTable | None = None) -> Prior:
    """Fit a prior to `history`, and keep what an `earlier` one has learned.

    `news` is the end of `history` that `earlier` has not seen; by default, all of it.
    """
    prior = earlier if isinstance(earlier, Levels) else Levels()
    news = history if news is None or prior is not earlier else news
    return prior._shown(_with_cycle(prior._start(history.options, None), history, len(news)), news)


def _with_cycle(belief: Belief, history: LossTable, rounds: int) -> Belief:
    """`belief`, with the cycle of `history` if it has one, at the start of its last `rounds`."""
    if (found := find_cycle(known_losses(history))) is None:
        return belief
    return belief._replace(cycle=new_cycle(*found, len(history) - rounds))
