"""What is particular to a segment: all the requests that share one value of a category.

Each segment has its own clock, which counts its reports. So a rare segment forgets as slowly, and
is rechecked as cheaply, as a busy one. By that clock, its outages begin and last as the model's do.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.compiled.jit import kernel, state
from lowloss.context.layout import Layout
from lowloss.context.stack import MEMORY, RECENT, SEGMENT, Terms
from lowloss.context.tallies import (
    CHANCES,
    COUNT,
    TOTAL,
    enter,
    narrow,
    shrunk_variance,
    weigh_strengths,
)
from lowloss.models.outages import HAZARD, YOUNGEST, lasting

# A segment has two tallies, which remember so many of its reports. The short one follows what
# changes for that segment alone, such as one client's route to a server.
_MEMORIES = constant([MEMORY, 5.0])
# An option is tried in a segment once that has so many reports for each option, and again each time
# that they have grown by this factor.
_COMMON = 10.0

# What is kept of an option's run of failures in a segment: the chance that it is an outage, the
# segment's clock at its first and its latest failure, and the latest decision in it.
CHANCE, FIRST, LAST, NUMBER = range(4)


@state()
class Segments(NamedTuple):
    """One row a segment. Row 0 stays empty, and stands for any that was never reported."""

    sources: Ints  # where each category's row lies in a request
    tallies: NDArray[np.float32]  # rows × memories × tally
    runs: Floats  # rows × options × (CHANCE, FIRST, LAST, NUMBER)
    clocks: Floats
    strengths: Floats  # categories × options × the chance of each: see tallies.py
    # Scratch: the rows of the request in hand, and their categories.
    rows: Ints
    categories: Ints
    found: Ints  # one cell: how many those are

    def down(self, row: int, option: int) -> float:
        """The chance that an outage that was seen goes on."""
        run = self.runs[row, option]
        age, idle = run[LAST] - run[FIRST], self.clocks[row] - run[LAST]
        return float(run[CHANCE] * lasting(age, idle, YOUNGEST)) if run[CHANCE] else 0.0


def new_segments(d: int, layout: Layout, rows: int) -> Segments:
    sources = constant([place.start + 1 for place in layout.categories.values()], np.int64)
    return Segments(
        sources=sources,
        tallies=np.zeros((rows, len(_MEMORIES), 2, d), np.float32),
        runs=np.zeros((rows, d, 4)),
        clocks=np.zeros(rows),
        strengths=np.tile(CHANCES, (len(sources), d, 1)),
        rows=np.zeros(len(sources), np.int64),
        categories=np.zeros(len(sources), np.int64),
        found=np.zeros(1, np.int64),
    )


@kernel
def find(segments: Segments, request: Floats, reported: bool) -> None:
    """Write the `rows` of a request. A new segment takes its row only once it is `reported`."""
    count = 0
    for category, source in enumerate(segments.sources):
        if not math.isnan(request[source]):
            row = int(request[source])
            if row < 0 and reported:
                row = -row
                segments.tallies[row], segments.runs[row], segments.clocks[row] = 0, 0, 0
            segments.rows[count], segments.categories[count] = max(row, 0), category
            count += 1
    segments.found[0] = count


@kernel
def forecast(segments: Segments, usual: Floats, estimates: Floats, terms: Terms) -> None:
    """Add up the long-run terms of the request's segments, and average the recent ones."""
    for n, row in enumerate(segments.rows[: segments.found[0]]):
        tally, strengths = segments.tallies[row, 0], segments.strengths[segments.categories[n]]
        reports = min(segments.clocks[row], MEMORY)
        for i in range(len(usual)):
            variance = shrunk_variance(strengths[i], tally[COUNT, i])
            move = (tally[TOTAL, i] - tally[COUNT, i] * usual[i]) * variance
            estimates[i] = usual[i] + move
            terms.values[SEGMENT, i] += move
            # A value that has never come before, such as an id, may never come again.
            terms.doubts[SEGMENT, i] += variance * reports / (reports + 1)
        terms.reach[SEGMENT] = max(terms.reach[SEGMENT], reports)
        narrow(segments.tallies[row, 1], 1 / segments.found[0], estimates, terms, RECENT)


@kernel
def neglect(segments: Segments, option: int) -> float:
    """An option may be the best where it was hardly seen. This is that doubt, in squared gaps."""
    most, d = 0.0, segments.runs.shape[1]
    for row in segments.rows[: segments.found[0]]:
        due = d * _COMMON ** min(1.0 + segments.tallies[row, 0, COUNT, option], 100.0)
        most = max(most, min(segments.clocks[row], MEMORY) / due)
    return most


@kernel
def likeliest_outage(segments: Segments, option: int) -> tuple[float, float, float]:
    """Its `down`, `recovery` and `idle`, as in a `Forecast`."""
    down, recovery, idle = 0.0, 0.0, 0.0
    for row in segments.rows[: segments.found[0]]:
        chance = segments.down(row, option)
        if chance > down:
            run, now = segments.runs[row, option], segments.clocks[row]
            down, recovery, idle = chance, 1 / (now - run[FIRST] + YOUNGEST), now - run[LAST]
    return down, recovery, idle


@kernel
def weigh_failure(segments: Segments, option: int, number: int, otherwise: float) -> float:
    """The chance that a segment's outage made decision `number` fail, by Bayes's rule.

    `otherwise` is the chance of that failure with no such outage. One that has gone on for most of
    its segment's life is left out: that is the option's level there, and must be learned as such.
    """
    rows, up = segments.rows[: segments.found[0]], 1.0
    for row in rows:
        up *= (1 - segments.down(row, option)) * (1 - HAZARD / len(rows))
    failing, level = 1 - up + up * otherwise, 0.0
    for row in rows:
        run, down = segments.runs[row, option], segments.down(row, option)
        begun = (1 - down) * HAZARD / len(rows)
        if begun > down:
            run[FIRST] = segments.clocks[row]
        run[CHANCE], run[LAST] = (down + begun) / failing, segments.clocks[row]
        run[NUMBER] = max(run[NUMBER], number)
        level += run[CHANCE] * (2 * run[FIRST] < run[LAST])
    return max((1 - up) / failing - level, 0.0)


@kernel
def end_outages(segments: Segments, option: int, number: int) -> None:
    """Decision `number` did not fail."""
    for row in segments.rows[: segments.found[0]]:
        # Failures are often reported sooner than the successes that went out before them.
        if number >= segments.runs[row, option, NUMBER]:
            segments.runs[row, option, CHANCE] = 0


@kernel
def learn(segments: Segments, option: int, usual: float, loss: float, flips: float) -> None:
    """`usual` is the option's mean over all requests, and `loss` is worth so many `flips`."""
    for n, row in enumerate(segments.rows[: segments.found[0]]):
        tally = segments.tallies[row, 0]
        strengths = segments.strengths[segments.categories[n], option]
        weigh_strengths(strengths, tally[COUNT, option], tally[TOTAL, option], usual, loss, flips)
        for k in range(len(_MEMORIES)):
            enter(segments.tallies[row, k], option, loss)


@kernel
def advance(segments: Segments) -> None:
    """End a report."""
    for row in segments.rows[: segments.found[0]]:
        segments.clocks[row] += 1
        for k in range(len(_MEMORIES)):
            tally, kept = segments.tallies[row, k], 1 - 1 / _MEMORIES[k]
            for i in range(tally.shape[1]):
                # What is added keeps them above the subnormal numbers, which are slow.
                tally[COUNT, i] = tally[COUNT, i] * kept + 1e-30
                tally[TOTAL, i] = tally[TOTAL, i] * kept + 1e-30
