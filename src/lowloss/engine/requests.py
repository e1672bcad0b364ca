"""Replaying a table whose rounds have context. Run 0 chooses as an agent with the same seed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import Option
from lowloss.compiled.jit import plain_state
from lowloss.context.features import Context, Features
from lowloss.context.model import ContextModel
from lowloss.context.prior import model_of
from lowloss.context.tables import checked_rows, corrected, encoded
from lowloss.engine.job import Job
from lowloss.engine.loop import Game
from lowloss.policies.base import Chooser, Law, Turn
from lowloss.priors.base import Prior


def checked_contexts(
    given: Iterable[Mapping[str, Any] | None], prior: Prior | None, options: tuple[Option, ...]
) -> tuple[Context | None, ...]:
    """Each round's context as plain data, which agree with each other and with the prior."""
    model = model_of(prior, options)
    return tuple(checked_rows(given, Features(kinds=model.layout.kinds() if model else {})))


@dataclass(frozen=True)
class ContextJob(Job):
    contexts: tuple[Context | None, ...]

    def start(self) -> Game:
        game = super().start()
        if self.policy._reads_context:
            player = game.player._replace(policy=Told(game.player.policy, self.contexts))
        else:
            evidence = game.player.evidence
            posterior = corrected(game.player.posterior, *self._encoded, evidence)
            player = game.player._replace(posterior=posterior)
        return game._replace(player=player)

    @cached_property
    def _encoded(self) -> tuple[ContextModel, Floats, Mask]:
        """A feature is a blank until it has settled, as it is for an agent."""
        options = self.setting.actions.options
        model = model_of(self.setting.prior, options) or ContextModel(options)
        features, settled = Features(kinds=model.layout.kinds()), list(self.contexts)
        for round, context in enumerate(self.contexts):
            if context is not None and not context.keys() <= features.kinds.keys():
                settled[round] = {name: context[name] for name in context.keys() & features.kinds}
                features.count(context)
                model.extend(features.kinds)
        return model, *encoded(model, settled)


@plain_state(Chooser)
class Told(NamedTuple):
    """A policy that reads each round's features itself."""

    policy: Chooser
    contexts: tuple[Context | None, ...]

    def choose(self, turn: Turn, action: Ints) -> int:
        turn.context.features = self.contexts[turn.round]
        return self.policy.choose(turn, action)

    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        turn.context.features = self.contexts[turn.round]
        return self.policy.weigh(turn, action, law)

    def learn(self, turn: Turn, seen: Ints, losses: Floats, size: int) -> None:
        self.policy.learn(turn, seen, losses, size)
