"""The compiled loop around the game step."""

from typing import NamedTuple

from lowloss.actions.base import Minimizer
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.compiled.jit import kernel, state
from lowloss.compiled.random import Rng
from lowloss.engine.graphs import Graphs
from lowloss.engine.player import Player
from lowloss.priors.base import Source

IMPOSSIBLE = -3

# A run's streams: decision t has number t, and the table's lie below 0, where no round is.
_TABLE_STREAM = -1


@state()
class Hindsight(NamedTuple):
    """What finds the best fixed action. It is the same code for every prior and policy."""

    actions: Minimizer
    source: Source
    everything: Mask
    rng: Rng  # its own, so that checkpoints change nothing that the player sees
    totals: Floats  # scratch
    action: Ints  # scratch

    def best_loss(self, key: int, run: int, rounds: int) -> float:
        """The loss of the best fixed action over the rounds played."""
        self.rng.restart(key, run, _TABLE_STREAM - rounds)
        self.source.sum_up(rounds, self.rng, self.totals)
        size = self.actions.minimize(self.totals, self.everything, self.rng, self.action)
        loss = 0.0
        for i in self.action[:size]:
            loss += self.totals[i]
        return loss


@state()
class Game(NamedTuple):
    """One run: a player, and the table that it cannot see."""

    player: Player
    source: Source
    graphs: Graphs
    rng: Rng  # the table's own
    available: Mask  # rounds × options, or one row for all rounds
    hindsight: Hindsight


@state()
class Tally(NamedTuple):
    """What a batch of runs came to, and how far it has got."""

    checkpoints: Ints  # rising counts of rounds; the last is the horizon
    loss: Floats  # runs × checkpoints: the player's loss so far
    best_loss: Floats  # runs × checkpoints
    picks: Ints  # checkpoints × options: times chosen since the last checkpoint, over all runs
    place: Ints  # the row of the current run, its next round, and its next checkpoint

    def add(self, seen: Ints, losses: Floats, size: int) -> None:
        """Count the action of the round at `place`."""
        row, mark = self.place[0], self.place[2]
        for k in range(size):
            self.loss[row, mark] += losses[k]
            self.picks[mark, seen[k]] += 1

    def move_on(self, hindsight: Hindsight, key: int, run: int) -> None:
        """Go to the next round, or after the last to the next run."""
        self.place[1] += 1
        if self.place[1] == self.checkpoints[self.place[2]]:
            _close(self, hindsight.best_loss(key, run, self.place[1]))


@kernel
def _close(tally: Tally, best_loss: float) -> None:
    row, mark = tally.place[0], tally.place[2]
    tally.best_loss[row, mark] = best_loss
    if mark + 1 == len(tally.checkpoints):
        tally.place[0], tally.place[1], tally.place[2] = row + 1, 0, 0
    else:
        tally.loss[row, mark + 1], tally.place[2] = tally.loss[row, mark], mark + 1


@kernel
def _copy(words: Ints, out: Ints) -> None:
    for k in range(len(words)):
        out[k] = words[k]


@kernel
def play(
    game: Game, memory: Ints, fresh: Ints, tally: Tally, key: int, first_run: int, budget: int
) -> int:
    """Play on for at most `budget` rounds. Returns 0, or a negative code with `place` at the fault.

    `memory` is the block that holds `game`, and `fresh` a copy of it from before any round.
    """
    player = game.player
    for _ in range(budget):
        if tally.place[0] == len(tally.loss):
            break
        run, round = first_run + tally.place[0], tally.place[1]
        if round == 0:
            _copy(fresh, memory)
            game.rng.restart(key, run, _TABLE_STREAM)
            game.source.begin(game.rng)

        available = game.available[min(round, len(game.available) - 1)]
        game.graphs.draw(round, player, game.rng)
        size = player.choose(key, run, round, round, available)
        if size < 0:
            return size
        game.graphs.show(round, player, size)
        count = player.feedback.reveal(round, available, player.seen, size)
        game.source.emit(round, player.seen[:count], game.rng, player.losses[:count])
        tally.add(player.seen, player.losses, size)
        if not player.observe(round, available, size, count):
            return IMPOSSIBLE
        tally.move_on(game.hindsight, key, run)
    return 0
