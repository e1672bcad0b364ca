"""The one test for a limit that nobody stated: does the mean loss step up at some load?"""

from typing import NamedTuple

import numpy as np

from lowloss.base.arrays import Floats

# The log-likelihood that a step must gain to be believed alone, and where there is other reason to
# expect it. Chance gives the first about once in 60,000 tries, and the second once in 20.
ALONE, EXPECTED = 11.0, 3.0


class Rise(NamedTuple):
    load: int  # the least at which the mean loss is higher
    size: float  # by how much
    gain: float  # in log-likelihood


def likeliest_rise(loads: Floats, counts: Floats, losses: Floats, least: float = 0) -> Rise:
    """The step that best fits so many outcomes, with these sums of losses, at rising `loads`.

    `counts` and `losses` have a row for each kind of outcome that has a mean of its own. Past the
    step, a loss must be likelier than not the load's doing, and the first row's mean above `least`.
    """
    if len(loads) < 2:
        return Rise(0, 0.0, 0.0)
    sums = np.array([counts, losses]).cumsum(axis=2)
    sides = np.array([sums, sums[..., -1:] - sums]).swapaxes(0, 1)  # up to each load, and past it
    (count, loss), means = sides, _mean(*sides)
    # This is the likelihood of 0/1 losses. For others it understates the evidence.
    fits = (loss * np.log(means) + (count - loss) * np.log1p(-means)).sum(axis=0)
    gains = ((fits - fits[:, -1:]) * np.sign(means[1] - means[0])).sum(axis=0)
    low, high = _mean(*sides.sum(axis=2))
    gains *= (high > 2 * low) & (means[1, 0] > least)
    k = gains[:-1].argmax()
    return Rise(int(loads[k + 1]), float(high[k] - low[k]), float(gains[k]))


def _mean(count: Floats, loss: Floats) -> Floats:
    return np.minimum(np.maximum(loss / np.maximum(count, 1e-9), 1e-12), 1 - 1e-12)
