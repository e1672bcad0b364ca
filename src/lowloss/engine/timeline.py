"""Late and out-of-order reports, for posteriors that must be told of rounds in order.

The latest losses are kept in their true order. A late one is put in its place, and the posterior
is worked out again from a save before that place. Replays are paid for from a budget that each
report adds to, so the work per report is bounded however late reports come: while the budget is
short, a late report waits for the next replay if there is newer word of its options. If there is
none it is applied as if it were the newest, and that replay puts it in its place.

The result is exactly that of reports in order whenever no decision is open. A report from before
the window counts as if it were made at the window's start. `Bernoulli` and `Scenarios` need none of
this, since order never matters to them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, Ints
from lowloss.compiled.jit import State, bind_to, kernel, state
from lowloss.compiled.memory import pack
from lowloss.priors.base import Posterior

# The least number of losses kept, and the most, which are kept only for a decision still open.
LEAST_WINDOW, WINDOW = 1024, 16_384
# Each loss reported pays for replaying this many, and this much can be saved up.
REPLAY_RATE, REPLAY_BUDGET = 16, 65_536
# Losses leave the window so many at a time.
_CHUNK = 256
# A replay saves the posterior this many losses from the end, and at each doubling of that.
_NEAREST_SAVE = 4
_IN_ORDER = -1


@state()
class Cells(NamedTuple):
    """One loss a cell, sorted by round, decision and rank. A decision's cells make one update."""

    rounds: Ints
    numbers: Ints
    ranks: Ints
    seen: Ints
    losses: Floats
    counts: Floats  # how many outcomes each loss averages
    lacking: Ints  # how many options its request's offer lacked


def new_cells(room: int) -> Cells:
    rounds, numbers, ranks, seen, lacking = np.zeros((5, room), np.int64)
    return Cells(rounds, numbers, ranks, seen, np.zeros(room), np.ones(room), lacking)


@kernel
def _merge(
    cells: Cells,
    size: int,
    round: int,
    number: int,
    ranks: Ints,
    seen: Ints,
    losses: Floats,
    counts: Floats,
    lacking: int,
) -> int:
    """Insert a report whose ranks rise, and return the place of its decision's first cell."""
    old = size - 1
    for k in range(len(seen) - 1, -1, -1):
        while old >= 0 and (
            (cells.rounds[old], cells.numbers[old], cells.ranks[old]) > (round, number, ranks[k])
        ):
            new = old + k + 1
            cells.rounds[new], cells.numbers[new] = cells.rounds[old], cells.numbers[old]
            cells.ranks[new], cells.seen[new] = cells.ranks[old], cells.seen[old]
            cells.losses[new], cells.counts[new] = cells.losses[old], cells.counts[old]
            cells.lacking[new] = cells.lacking[old]
            old -= 1
        new = old + k + 1
        cells.rounds[new], cells.numbers[new], cells.ranks[new] = round, number, ranks[k]
        cells.seen[new], cells.losses[new], cells.counts[new] = seen[k], losses[k], counts[k]
        cells.lacking[new] = lacking
    while old >= 0 and cells.numbers[old] == number:
        old -= 1
    return old + 1


@kernel
def _overtaken(cells: Cells, place: int, size: int, seen: Ints) -> bool:
    """Whether each option in `seen` has a cell from a later decision than cell `place`'s."""
    for option in seen:
        k = place
        while k < size and (cells.seen[k] != option or cells.numbers[k] == cells.numbers[place]):
            k += 1
        if k == size:
            return False
    return True


@state()
class Reading(NamedTuple):
    posterior: Posterior
    cells: Cells


@kernel
def _apply(reading: Reading, start: int, stop: int) -> int:
    """Update on cells[start:stop]. Returns `stop`, or the place of an impossible update."""
    posterior, cells = reading.posterior, reading.cells
    while start < stop:
        end = start + 1
        while end < stop and cells.numbers[end] == cells.numbers[start]:
            end += 1
        seen, losses, counts = (
            cells.seen[start:end],
            cells.losses[start:end],
            cells.counts[start:end],
        )
        if not posterior.update_counts(
            cells.rounds[start], seen, losses, counts, cells.lacking[start]
        ):
            break
        start = end
    return start


class Timeline:
    """Keeps `posterior`, which lies in `memory`, equal to what the reports give in order."""

    def __init__(self, posterior: State) -> None:
        self.posterior, self.memory = pack(posterior)
        self._size = 0
        self._hold(new_cells(2 * LEAST_WINDOW))
        # The posterior before cell k, for a few k. All but the one for 0 are only a cache.
        self._saves: dict[int, Ints] = {0: self.memory.copy()}
        self._floor = 0  # the round of the last loss to leave the window
        self._owed = _IN_ORDER  # the first cell that was applied out of its place
        self._budget = REPLAY_BUDGET
        self.version = 0  # rises whenever the posterior may have changed
        self._backup = self.memory.copy()  # scratch

    def add(
        self,
        round: int,
        number: int,
        ranks: Ints,
        seen: Ints,
        losses: Floats,
        counts: Floats,
        lacking: int = 0,
    ) -> bool:
        """Take in a report; if the prior calls it impossible, change nothing and return False."""
        before, count, marks = self._size, len(seen), (self._owed, self._budget)
        self.version += 1
        self._reserve(before + 2 * count)  # A report out of its place is applied from the end.
        round = round if round > self._floor else self._floor
        place = self._merge(before, round, number, ranks, seen, losses, counts, lacking)
        self._size = size = before + count
        if self._budget < REPLAY_BUDGET:
            self._budget = min(self._budget + REPLAY_RATE * count, REPLAY_BUDGET)
        # A refusal goes back to the posterior as it was before cell `start`, and on from there.
        if in_order := place == before and self._owed == _IN_ORDER:
            saved = self._saves[start := max(self._saves)]
        else:
            self._backup[:], saved, start = self.memory, self._backup, before
        possible = False
        try:
            if in_order:
                possible = self._apply(place, size) == size
            else:
                possible = self._learn_late(place, ranks, seen, losses, counts, lacking)
        finally:
            if not possible:
                self._remove(place, number, ranks)
                self.memory[:], (self._owed, self._budget) = saved, marks
                self._advance(saved, start, before)
        # With a save for each chunk, letting it leave the window takes no second update.
        if start + _CHUNK <= size < LEAST_WINDOW + 2 * _CHUNK and in_order and possible:
            self._saves[size] = self.memory.copy()
        return possible

    def amend(self, number: int, option: int, loss: float | None) -> bool:
        """Change a loss, or with None take it out, and say whether it was still in the window.

        The next replay shows the change.
        """
        numbers, seen = self._cells.numbers[: self._size], self._cells.seen[: self._size]
        found = (numbers == number) & (seen == option)
        if not found.any():
            return False
        place = int((numbers == number).argmax())
        self._forget_saves(place)
        self._owed = place if self._owed == _IN_ORDER else min(self._owed, place)
        if loss is None:
            self._size -= int(found.sum())
            for column in self._cells:
                column[: self._size] = column[: len(found)][~found]
        else:
            self._cells.losses[: self._size][found] = loss
        return True

    def tidy(self, oldest_open: int | None) -> None:
        """Let old losses leave the window, and settle up if no decision is open."""
        if oldest_open is None and self._owed != _IN_ORDER:
            self._replay(self._owed)
        while self._size >= LEAST_WINDOW + _CHUNK:
            cut = self._end_of(_CHUNK - 1)
            awaited = oldest_open is not None and self._cells.numbers[cut - 1] >= oldest_open
            if self._size - cut < (WINDOW if awaited else LEAST_WINDOW):
                break
            self._drop(cut)

    def rewind(self, whole: bool) -> tuple[State, int, Cells]:
        """A copy of the posterior, its round, and the cells that it has yet to be told.

        With `whole` it has been told them all; otherwise it is from before the window.
        """
        head = self.memory.copy()
        cut = self._size if whole else 0
        round = int(self._cells.rounds[cut - 1]) if cut else self._floor
        self.memory[:] = self._saves[0]
        self._advance(self._saves[0], 0, cut)
        posterior, _ = pack(self.posterior)
        posterior.advance(round)
        self.memory[:] = head
        return posterior, round, Cells._make(column[cut : self._size] for column in self._cells)

    def resume(self, cells: Cells) -> None:
        """Make `cells` the window of a fresh timeline."""
        self._fill(cells)
        self._replay(0)

    def set_back(self, round: int) -> int:
        """Move the losses of later rounds to `round`, or as near as can be. Returns that round."""
        round, rounds = max(round, self._floor), self._cells.rounds[: self._size]
        if (place := int(rounds.searchsorted(round, "right"))) < self._size:
            rounds[place:] = round
            self._replay(place if self._owed == _IN_ORDER else min(place, self._owed))
        return round

    def save(self) -> dict[str, NDArray[Any]]:
        """All that `load` needs."""
        return {
            **{name: cells[: self._size] for name, cells in self._cells._asdict().items()},
            "base": self._saves[0],
            "head": self.memory.copy(),
            "marks": np.array([self._floor, self._owed, self._budget]),
        }

    def load(self, saved: dict[str, NDArray[Any]]) -> None:
        self._fill(Cells(*(saved[name] for name in Cells._fields)))
        self._saves[0][:], self.memory[:] = saved["base"], saved["head"]
        self._floor, self._owed, self._budget = saved["marks"].tolist()

    def _remove(self, place: int, number: int, ranks: Ints) -> None:
        """Take a report's cells out again. Its decision's begin at `place`."""
        tail = slice(place, self._size)
        kept = (self._cells.numbers[tail] != number) | ~np.isin(self._cells.ranks[tail], ranks)
        self._size -= len(ranks)
        for column in self._cells:
            column[place : self._size] = column[tail][kept]
        self._forget_saves(place)

    def _learn_late(
        self, place: int, ranks: Ints, seen: Ints, losses: Floats, counts: Floats, lacking: int
    ) -> bool:
        self._forget_saves(place)
        settled = self._owed == _IN_ORDER
        self._owed = place if settled else min(self._owed, place)
        cost = self._size - self._owed
        if cost > self._budget:
            if self._overtaken(place, self._size, seen):
                return True
            start, stop = self._size, self._size + len(seen)
            round = self._cells.rounds[start - 1]
            report: tuple[Any, ...] = round, 0, ranks, seen, losses, counts, lacking
            for column, values in zip(self._cells, report, strict=True):
                column[start:stop] = values
            if self._apply(start, stop) == stop:
                return True
        self._budget = max(self._budget - cost, 0)
        impossible = self._replay(self._owed)
        # After a shortcut, a report that was already accepted may be the one at fault.
        return not any(k == place or (settled and k > place) for k in impossible)

    def _replay(self, place: int) -> list[int]:
        """Work out the posterior again from `place` on. Returns the updates that were left out."""
        self._forget_saves(place)
        self.version += 1
        start, impossible = max(self._saves), []
        self.memory[:] = self._saves[start]
        distance = 1 << (self._size - start).bit_length()
        while (distance := distance // 2) >= _NEAREST_SAVE:
            stop = self._end_of(self._size - distance)
            if start < stop < self._size:
                impossible += self._advance(self._saves[start], start, stop)
                self._saves[stop], start = self.memory.copy(), stop
        impossible += self._advance(self._saves[start], start, self._size)
        # Of the saves within a doubling of distance from the end, only the oldest stays.
        oldest = {(self._size - k).bit_length(): k for k in sorted(self._saves, reverse=True)}
        self._saves = {k: self._saves[k] for k in oldest.values()}
        self._owed = _IN_ORDER
        return impossible

    def _advance(self, saved: Ints, start: int, stop: int) -> list[int]:
        """Apply cells[start:stop] to the posterior, which equals `saved`, bar impossible ones."""
        impossible = []
        while (place := self._apply(start, stop)) < stop:
            # A failed update may leave anything behind.
            self.memory[:] = saved
            self._apply(start, place)
            saved, start = self.memory.copy(), self._end_of(place)
            impossible.append(place)
        return impossible

    def _drop(self, cut: int) -> None:
        self._backup[:] = self.memory
        start = max(k for k in self._saves if k <= cut)
        self.memory[:] = self._saves[start]
        self._advance(self._saves[start], start, cut)
        self._saves = {k - cut: save for k, save in self._saves.items() if k > cut}
        self._saves[0] = self.memory.copy()
        self.memory[:] = self._backup
        self._floor = int(self._cells.rounds[cut - 1])
        self._size -= cut
        for column in self._cells:
            column[: self._size] = column[cut : cut + self._size]
        if self._owed != _IN_ORDER:
            self._owed = max(self._owed - cut, 0)

    def _end_of(self, place: int) -> int:
        """The place after the last cell of the decision that cell `place` belongs to."""
        numbers, end = self._cells.numbers, place + 1
        while end < self._size and numbers[end] == numbers[place]:
            end += 1
        return end

    def _forget_saves(self, place: int) -> None:
        self._saves = {k: save for k, save in self._saves.items() if k <= place}

    def _hold(self, cells: Cells) -> None:
        self._cells, seen, losses = cells, cells.seen, cells.losses
        self._merge = bind_to(_merge, cells, 0, 0, 0, seen, seen, losses, losses, 0)
        self._overtaken = bind_to(_overtaken, cells, 0, 0, seen)
        self._apply = bind_to(_apply, Reading(self.posterior, cells), 0, 0)

    def _reserve(self, room: int) -> None:
        if room > len(self._cells.seen):
            old = self._cells
            self._hold(new_cells(2 * room))
            for column, values in zip(self._cells, old, strict=True):
                column[: self._size] = values[: self._size]

    def _fill(self, cells: Cells) -> None:
        self._reserve(len(cells.seen))
        self._size = len(cells.seen)
        for column, values in zip(self._cells, cells, strict=True):
            column[: self._size] = values
