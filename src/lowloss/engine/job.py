"""A game, ready to be played any number of times by any worker."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import bind, is_compiled
from lowloss.compiled.memory import pack
from lowloss.compiled.random import new_rng
from lowloss.engine.graphs import graphs_of
from lowloss.engine.loop import IMPOSSIBLE, Game, Hindsight, Tally, play
from lowloss.engine.player import new_player, no_choice
from lowloss.policies.base import Policy, Setting
from lowloss.priors.base import Prior
from lowloss.priors.scenarios import one_of

# Hears how many more rounds are done, and may raise to stop the work.
Tick: TypeAlias = Callable[[int], None]

# Compiled code cannot be interrupted, so it is run in slices of about this many seconds.
_SLICE = 0.05


@dataclass(frozen=True)
class Job:
    """Run r of a job depends only on the job and on r."""

    setting: Setting
    policy: Policy
    truth: Prior | Floats  # what draws each run's table, or the one table of all runs
    available: Mask | None  # rounds × options
    checkpoints: Ints
    key: int

    @property
    def horizon(self) -> int:
        return int(self.checkpoints[-1])

    def start(self) -> Game:
        """The state before any round."""
        options = self.setting.actions.options
        if isinstance(self.truth, Prior):
            source = self.truth._source(options, self.horizon)
        else:
            source = one_of(_frozen(self.truth)[None], constant([1.0]))
        graphs, source = graphs_of(self.setting, source)
        everything = constant(np.ones(len(options)), np.bool_)
        player, scratch = new_player(self.policy, self.setting), np.zeros(len(options))
        return Game(
            player,
            source,
            graphs,
            new_rng(),
            everything[None] if self.available is None else _frozen(self.available),
            Hindsight(player.actions, source, everything, new_rng(), scratch, player.seen),
        )

    def prepare(self) -> bool:
        """Check the game and compile it. Returns whether its whole loop runs without Python."""
        self.play(range(0), lambda rounds: None)
        return is_compiled(self.start())

    def play(self, runs: range, tick: Tick) -> Tally:
        """Play these runs."""
        game, memory = pack(self.start())
        marks, d = len(self.checkpoints), len(game.player.seen)
        tally = Tally(
            constant(self.checkpoints, np.int64),
            np.zeros((len(runs), marks)),
            np.zeros((len(runs), marks)),
            np.zeros((marks, d), np.int64),
            np.zeros(3, np.int64),
        )
        arguments = (game, memory, memory.copy(), tally, self.key, runs.start)
        budget, done = 1, 0
        play_on = bind(play, *arguments, budget)
        while done < len(runs) * self.horizon:
            started = time.perf_counter()
            if code := play_on(*arguments, budget):
                raise self._fault(code, game, int(tally.place[1]))
            took = time.perf_counter() - started
            budget = max(1, int(budget * min(4.0, _SLICE / (took + 1e-9))))
            before, done = done, int(tally.place[0]) * self.horizon + int(tally.place[1])
            tick(done - before)
        return tally

    def _fault(self, code: int, game: Game, round: int) -> LowlossError:
        available = game.available[min(round, len(game.available) - 1)]
        if code != IMPOSSIBLE:
            return no_choice(code, self.setting, round, available)
        option = self.setting.actions.options[game.player.seen[0]]
        return LowlossError(
            f"round {round}: the losses seen, among them {game.player.losses[0]:g} for "
            f"{option!r}, are impossible under the prior {self.setting.prior!r}."
        )


def _frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that workers share a large table rather than copy it."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
