"""A belief as JSON data, by option name: the `learned` argument of the model's priors.

It is {"format": 3, "period": rounds, "points": count, "shared": text, "options": {name: text}}. A
text is Base64 of little-endian doubles, in the order of `_shared` and `_own`. An option's text
begins with the tick at which it was written, and ends with the `points` offsets of its cycle.
"""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, constant
from lowloss.base.checks import MAX_ROUNDS, Option, option_names, whole
from lowloss.base.errors import LowlossError
from lowloss.models.belief import Belief
from lowloss.models.filters import BY_OPTION, Filters, pass_time
from lowloss.models.offers import MADE_AT, MATTERS, USES, VARIANCE
from lowloss.models.periods import LONGEST_PERIOD, MOST_POINTS
from lowloss.models.weights import Weights

FORMAT = 3
Learned = Mapping[str, Any]

# Far beyond what a filter reaches, and small enough that products of a few stay finite.
_LARGEST = 1e30
# How far rounding may take a variance below 0.
_ROUNDING = 1e-6
# So many options are checked at a time, which bounds the memory that a bad file can ask for.
_AT_ONCE = 256


def _shared(belief: Belief) -> list[NDArray[Any]]:
    filters, cycle = belief.filters, belief.cycle
    return [
        *(belief.tick, belief.batch, cycle.phase, cycle.strength),
        *(filters.weights.common, filters.centre, filters.centre_variance),
        *(filters.tide, filters.tide_variance, belief.offers.kinds),
        *(belief.outages.pooled, belief.dispersion.pooled, belief.dispersion.previous),
        *(belief.dispersion.varied, belief.spikes.pooled, belief.outages.taken),
    ]


def _own(belief: Belief) -> list[Floats]:
    outages, weights = belief.outages, belief.filters.weights
    return [
        *(belief.seen_at, weights.own, weights.alike, belief.offers.uses),
        *(getattr(belief.filters, name) for name in BY_OPTION),
        *(outages.chance, outages.began, outages.mean, outages.variance, outages.own),
        *(belief.dispersion.own, belief.dispersion.latest, belief.spikes.own),
    ]


def written(belief: Belief, options: tuple[Option, ...], earlier: Learned | None) -> Learned:
    """What `belief` knows, and what was learned `earlier` of options that it does not hold."""
    d, period, points = len(options), belief.cycle.period, len(belief.cycle.offsets)
    parts = [np.full(d, belief.tick[0]), *_own(belief), belief.cycle.offsets.T]
    rows = np.hstack([part.reshape(d, -1) for part in parts])
    seen = {
        option: _text(rows[i]) for i, option in enumerate(options) if belief.seen_at[i] > -np.inf
    }
    others = dict(earlier["options"]) if earlier else {}
    if earlier and (earlier["period"], earlier["points"]) != (period, points):
        flat = np.zeros(points)
        others = {
            o: _text(np.r_[_numbers(x)[: -earlier["points"]], flat]) for o, x in others.items()
        }
    return {
        "format": FORMAT,
        "period": period,
        "points": points,
        "shared": _text(np.concatenate([part.ravel() for part in _shared(belief)])),
        "options": others | seen,
    }


def restored(learned: Learned, belief: Belief, options: tuple[Option, ...]) -> Belief:
    """A new `belief` with `learned` put in. Options that it does not name start from the centre."""
    offsets = np.zeros((learned["points"], len(options)))
    if (belief.cycle.period, len(belief.cycle.offsets)) == (learned["period"], len(offsets)):
        offsets[:] = belief.cycle.offsets
    _fill_shared(belief, learned["shared"])
    named = [i for i, option in enumerate(options) if option in learned["options"]]
    away = np.zeros(len(options))
    texts = [learned["options"][options[i]] for i in named]
    _fill([away, *_own(belief), offsets.T], named, texts)
    away[named] = belief.tick[0] - away[named]
    for i in np.flatnonzero(away > 0).tolist():
        pass_time(_alone(belief.filters, i), belief.tick[0] - away[i], away[i])
    cycle = belief.cycle._replace(offsets=constant(offsets), period=learned["period"])
    return belief._replace(cycle=cycle)


def _alone(filters: Filters, i: int) -> Filters:
    """A view of option i, with a tide and common weights of its own."""
    own, weights = {name: getattr(filters, name)[i : i + 1] for name in BY_OPTION}, filters.weights
    return filters._replace(
        **own,
        weights=Weights(weights.common.copy(), weights.alike[i : i + 1], weights.own[i : i + 1]),
        tide=np.zeros_like(filters.tide),
        tide_variance=np.zeros_like(filters.tide),
    )


def checked(learned: Any, new_blank: Callable[[int], Belief]) -> Learned:
    """`learned`, if it is sound. `new_blank` makes a belief about so many options."""
    try:
        if whole("its format", learned["format"], 1) != FORMAT:
            raise LowlossError(f"this release reads format {FORMAT}, not {learned['format']}.")
        sound = {
            "format": FORMAT,
            "period": whole("its period", learned["period"], 1, LONGEST_PERIOD),
            "points": whole("its points", learned["points"], 1, MOST_POINTS),
            "shared": learned["shared"],
            "options": dict(learned["options"]),
        }
        if sound["options"]:
            option_names(sound["options"])
        texts = list(sound["options"].values())
        blank = new_blank(room := min(max(len(texts), 1), _AT_ONCE))
        _fill_shared(blank, sound["shared"])
        _check_shared(blank, sound["period"])
        parts = [np.zeros(room), *_own(blank), np.zeros((room, sound["points"]))]
        for first in range(0, len(texts), room):
            some = texts[first : first + room]
            _fill(parts, list(range(len(some))), some)
            _check_own(blank)
    except (KeyError, TypeError, ValueError, OverflowError, LowlossError) as error:
        raise damaged(error) from None
    return sound


def damaged(error: Exception) -> LowlossError:
    return LowlossError(
        f"what the prior has learned is damaged ({str(error).rstrip('.')}). "
        "Leave out `learned`, or fit the prior again."
    )


def _check_shared(belief: Belief, period: int) -> None:
    filters, pooled = belief.filters, belief.dispersion.pooled
    sizes = [belief.tick, filters.weights.common, filters.centre_variance, filters.tide_variance]
    sizes += [belief.cycle.strength[1:], belief.offers.kinds[:, [USES, MATTERS, VARIANCE]]]
    sizes += [1 - belief.offers.kinds[:, MATTERS], belief.tick - belief.offers.kinds[:, MADE_AT]]
    sizes += [belief.outages.pooled[:, 1], belief.outages.taken[:, 0], belief.spikes.pooled[:2]]
    if not (
        min(size.min() for size in sizes) >= -_ROUNDING
        and abs(filters.weights.common.sum() - 1) < _ROUNDING
        and 0 <= belief.cycle.phase[0] < period
        and 1 <= belief.batch[0] <= MAX_ROUNDS
        and (pooled[1:] >= 0).all()
        and (pooled[2] > 0 or pooled[3] == 0)
        and belief.dispersion.varied[0] in (0, 1)
    ):
        raise ValueError("it holds numbers that cannot be")


def _check_own(belief: Belief) -> None:
    filters, outages, weights = belief.filters, belief.outages, belief.filters.weights
    sizes = [filters.level_variance, filters.wander_variance, outages.chance, outages.own[..., 1]]
    sizes += [weights.own, weights.alike, -abs(weights.alike + weights.own.sum(axis=1) - 1)]
    sizes += [belief.offers.uses, belief.dispersion.own[:, 1:], belief.spikes.own[:, :2]]
    sizes += [
        belief.tick - belief.seen_at,
        belief.seen_at[:, None] - outages.began,
        belief.dispersion.latest,
    ]
    if min(size.min() for size in sizes) < -_ROUNDING or outages.variance.min() <= 0:
        raise ValueError("an option has numbers that cannot be")


def _fill_shared(belief: Belief, text: str) -> None:
    _fill([part[None] for part in _shared(belief)], [0], [text])


def _fill(parts: list[NDArray[Any]], rows: list[int], texts: list[str]) -> None:
    """Put each text into its row of all the `parts`."""
    ends, numbers = np.cumsum([part[0].size for part in parts]), list(map(_numbers, texts))
    if any(len(row) != ends[-1] for row in numbers):
        raise ValueError("a list of numbers has the wrong length")
    table = np.reshape(numbers, (len(rows), ends[-1]))
    if not (np.abs(table) < _LARGEST).all():
        raise ValueError("a number is out of range")
    for part, columns in zip(parts, np.hsplit(table, ends[:-1]), strict=True):
        part[rows] = columns.reshape(len(rows), *part.shape[1:])


def _text(numbers: Floats) -> str:
    return base64.b64encode(numbers.astype("<f8").tobytes()).decode()


def _numbers(text: str) -> Floats:
    return np.frombuffer(base64.b64decode(text, validate=True), "<f8")
