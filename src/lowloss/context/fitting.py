"""Fitting a prior to a history that may have context."""

from lowloss.context.prior import taught
from lowloss.models import fitting
from lowloss.priors.base import Prior
from lowloss.table import LossTable, as_table


def fit_prior(history: LossTable) -> Prior:
    """The prior of the rounds that follow `history`. Print it to read what it has learned.

    It holds all that `history` tells, so do not pass that history again. If the history has
    context, the prior holds what that teaches, and has `findings()`.

    Notes:
        History may be mostly blank, and takes time linear in its size. An agent matches its columns
        by name. Options that it lacks get what the others have in common, and extra ones are
        ignored. Both at once is taken for a misspelling, and refused.

        A cycle is sought among the options that were seen in at least half of the rounds. Its
        period is where the autocorrelation peaks at every multiple, by four standard errors. One
        near an hour, a day or a week of common round lengths is taken for that.
    """
    history = as_table(history, "history")
    return taught(fitting.default_prior(history), history)
