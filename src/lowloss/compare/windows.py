"""A log of choices, cut into windows so short that it shows every option at about the same time.

A policy makes one choice a window. It is shown the latest real outcome of what it chose, and is
charged the mean of that option's real outcomes in the window. It has seen none of those when it
chooses, so it cannot gain from an outcome that is used twice. The method is ours.

The windows are the shortest in which every option usually has a fair part of its traffic. A window
with no outcome is charged the option's next one, and shows an earlier one. After a few such windows
the router is taken to have avoided the option, which is then charged the worse of its outcomes
before and after.
"""

import math
from dataclasses import dataclass

import numpy as np

from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.errors import LowlossError
from lowloss.base.text import counted, named
from lowloss.compare.choices import outcome_counts
from lowloss.table import LossTable

# Under random routing, that many windows take about `_ENOUGH` outcomes of the rarest option.
_FEWEST_WINDOWS, _ENOUGH = 50, 150
# Every option must have `_USUAL_SHARE` of its usual traffic in `_COVERED` of the windows.
_USUAL_SHARE, _COVERED = 0.25, 0.85
# The lengths that are tried, in mean gaps between the outcomes of the rarest option. Random
# routing needs about 2. An option that needs more than 5 is used in bursts, as a fallback is.
_LENGTHS = (1, 1.5, 2, 2.5, 3, 4, 5)
# So many windows in a row without an option are seldom chance: the router was avoiding it.
_AVOIDED = 3
# A window that has no outcome shows the one this far before the last.
_EARLIER = 5
# The router reacted to outcomes if they predict its gaps by this many standard errors.
_REACTS = 3
_MOST_CELLS = 1_000_000


class CannotReplay(LowlossError):
    """The log is sound, but does not show its options at about the same times."""


@dataclass(frozen=True)
class Windows:
    """The arrays are windows × options, and losses are on the scale [0, 1]."""

    edges: Ints  # the rounds at which the windows begin, and then the number of rounds
    counts: Ints  # of real outcomes
    sums: Floats
    shown: Floats  # to a policy that chose the option: its last loss in the window, or an earlier
    charged: Floats  # what choosing the option costs in a round of the window

    @classmethod
    def of(cls, log: LossTable) -> "Windows":
        """The shortest windows that hold every option, or else `CannotReplay`."""
        counts = outcome_counts(log)
        edges = _edges(log, counts)
        inside = np.add.reduceat(counts, edges[:-1])
        sums = np.add.reduceat(np.nan_to_num(log.values) * counts, edges[:-1])
        shown, charged = np.empty((2, *sums.shape))
        for i, column in enumerate(log.values.T):
            shown[:, i], charged[:, i] = _of_option(column, edges, inside[:, i], sums[:, i])
        return cls(edges, inside, sums, shown, charged)

    def __len__(self) -> int:
        return len(self.counts)


def _edges(log: LossTable, counts: Ints) -> Ints:
    rounds_with = np.count_nonzero(counts, axis=0)
    gap, shortest = len(log) / max(rounds_with.min(), 1), math.ceil(counts.size / _MOST_CELLS)
    patchy = rounds_with == 0
    for length in sorted({max(round(gap * times), shortest) for times in _LENGTHS}):
        if (number := len(log) // length) < _FEWEST_WINDOWS:
            break
        edges = np.arange(number + 1) * len(log) // number
        inside = np.add.reduceat(counts, edges[:-1])
        usual = np.outer(inside.sum(axis=1), inside.sum(axis=0) / inside.sum())
        patchy = np.mean(inside > _USUAL_SHARE * usual, axis=0) < _COVERED
        if not patchy.any():
            return edges
    if log.counts is not None and len(log) < _ENOUGH:
        rounds = counted(len(log), "round")
        raise CannotReplay(f"Its rows were averaged into only {rounds}. Leave out --every.")
    if (rare := rounds_with < _ENOUGH).any():
        raise CannotReplay(
            f"It has too few outcomes of {_names(log, rare)}: a replay needs about {_ENOUGH} of "
            "each option, spread over the whole log."
        )
    raise CannotReplay(
        f"It shows {_names(log, patchy)} only at some times, as it would a fallback, so it cannot "
        "say what another choice would have got at the other times."
    )


def _of_option(column: Floats, edges: Ints, counts: Ints, sums: Floats) -> tuple[Floats, Floats]:
    """One option's `shown` and `charged`, from its `column` of the log."""
    rounds = np.flatnonzero(~np.isnan(column))
    losses, last = column[rounds], len(rounds) - 1
    before = np.searchsorted(rounds, edges[1:]) - 1
    latest = losses[before.clip(0)]
    # Charging each round the option's next outcome is fair under any routing. The plain mean is
    # less noisy, but is fair only if an outcome had no say in when the option was used again.
    upcoming = losses[np.searchsorted(rounds, np.arange(len(column))).clip(max=last)]
    charged = np.add.reduceat(upcoming, edges[:-1]) / np.diff(edges)
    gaps = np.diff(rounds)
    if abs(_correlation(losses[:-1], np.log(gaps))) * math.sqrt(len(gaps)) < _REACTS:
        np.divide(sums, counts, out=charged, where=counts > 0)
    # While the router avoids an option, its next outcome may come only after it has recovered.
    unseen = np.diff(rounds, prepend=0, append=len(column))[before + 1]
    avoided = (counts == 0) & (unseen > _AVOIDED * edges[1])
    # If chance left a window empty, to repeat the last failure would feign an outage.
    shown = np.where((counts > 0) | avoided, latest, losses[(before - _EARLIER).clip(0)])
    return shown, np.where(avoided, np.maximum(charged, latest), charged)


def persistence(log: LossTable) -> Floats:
    """For each option, the correlation between outcomes that follow each other closely.

    The closest pairs stand in for consecutive rounds, which a log may seldom or never show.
    """
    found = np.zeros(len(log.options))
    for i, column in enumerate(log.values.T):
        rounds = np.flatnonzero(~np.isnan(column))
        gaps, losses = np.diff(rounds), column[rounds]
        close = gaps <= np.quantile(gaps, 0.25)
        found[i] = max(_correlation(losses[:-1][close], losses[1:][close]), 0)
    return found


def _correlation(one: Floats, other: Floats) -> float:
    if not (np.ptp(one) and np.ptp(other)):
        return 0.0
    return float(np.corrcoef(one, other)[0, 1])


def _names(log: LossTable, which: Mask) -> str:
    return named([log.options[i] for i in np.flatnonzero(which)])
