"""A log of what was chosen: how to tell one from a full table, and what it supports.

A file is such a log if most rounds show no more options than an action holds. Averages from `every`
are a full table if every option had at least half the rows of the commonest in 90% of the rounds,
as with probes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from lowloss.base.arrays import Floats, Ints
from lowloss.table import LossTable

LEVEL = 0.95
# Few and long, so that an outage or a season mostly falls within one.
STRETCHES = 10
# Options were tried evenly if, in this share of rounds, each has half the rows of the commonest.
_EVEN_ROUNDS = 0.9


def shows_only_choices(table: LossTable, most_chosen: int) -> bool:
    """Whether the table seems to hold outcomes only where someone chose the option.

    Averaging such a log into rounds fills the cells, but whoever chose still decided what each
    cell is a mean of. It does no harm only if all options were tried about evenly throughout.
    """
    most = min(most_chosen, len(table.options) - 1)
    if np.mean((~np.isnan(table.values)).sum(axis=1) <= most) > 1 / 2:
        return True
    if table.origin.shown is None or table.origin.shown > most:
        return False
    counts = outcome_counts(table)
    return bool(np.mean(2 * counts.min(axis=1) >= counts.max(axis=1)) < _EVEN_ROUNDS)


def outcome_counts(table: LossTable) -> Ints:
    """Rounds × options: how many outcomes each cell stands for."""
    return (~np.isnan(table.values)).astype(np.int64) if table.counts is None else table.counts


@dataclass(frozen=True)
class Observed:
    """What a log shows of each option. Losses are on the scale [0, 1], and NaN if unknown."""

    edges: Ints  # the rounds at which its periods begin, and then their number
    period_counts: Ints  # periods × options
    period_sums: Floats

    @classmethod
    def of(cls, table: LossTable, periods: int = 10 * STRETCHES) -> "Observed":
        periods = min(periods, len(table))
        edges = np.arange(periods + 1) * len(table) // periods
        counts = outcome_counts(table)
        sums = np.add.reduceat(np.nan_to_num(table.values) * counts, edges[:-1])
        return cls(edges, np.add.reduceat(counts, edges[:-1]), sums)

    @property
    def counts(self) -> Ints:
        return np.asarray(self.period_counts.sum(axis=0))

    @property
    def means(self) -> Floats:
        return np.asarray(self.period_sums.sum(axis=0) / np.where(self.counts, self.counts, np.nan))

    @property
    def overall(self) -> float:
        """What the log's own choices got."""
        return float(self.period_sums.sum() / self.counts.sum())

    def intervals(self, binary: bool) -> tuple[Floats, Floats]:
        """The low and high ends for each option's mean, at the times when it was chosen.

        Failures come in bursts, so the variance is taken from how stretches of the log differ
        (a ratio estimator over batches). For counts of failures it is at least Wilson's interval,
        which does not vanish when none was seen. An amount seen in one stretch alone gets [0, 1].
        """
        starts = np.unique(np.arange(STRETCHES) * len(self.period_counts) // STRETCHES)
        counts, sums = (np.add.reduceat(a, starts) for a in (self.period_counts, self.period_sums))
        n, mean, batches = np.maximum(self.counts, 1), self.means, (counts > 0).sum(axis=0)
        freedom = np.maximum(batches - 1, 1)
        error = np.sqrt(np.square(sums - mean * counts).sum(axis=0) * batches / freedom) / n
        margin = np.where(
            batches > 1, stdtrit(freedom, (1 + LEVEL) / 2) * error, 0 if binary else 1
        )
        low, high = mean - margin, mean + margin
        if binary:
            z = ndtri((1 + LEVEL) / 2)
            centre = (n * mean + z**2 / 2) / (n + z**2)
            half = z * np.sqrt(n * mean * (1 - mean) + z**2 / 4) / (n + z**2)
            low, high = np.minimum(low, centre - half), np.maximum(high, centre + half)
        return low.clip(0, 1), high.clip(0, 1)
