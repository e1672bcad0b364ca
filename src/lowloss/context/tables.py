"""Context for a whole table at once, so that a replay or a history runs compiled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, state
from lowloss.compiled.random import Rng
from lowloss.context import step
from lowloss.context.features import Context, Features
from lowloss.context.model import ContextModel
from lowloss.models.forecast import SHIFT, Forecast
from lowloss.priors.base import Posterior


@state(Posterior)
class Corrected(NamedTuple):
    """The model's posterior in a game whose round t is the request `requests[t]`."""

    posterior: State
    corrector: step.Corrector
    requests: Floats
    given: Mask  # whether each round has context
    evidence: Floats  # the player's
    round: Ints  # one cell: the round that `evidence` is for
    # Scratch: what the model is told of a report.
    seen: Ints
    losses: Floats
    counts: Floats

    def advance(self, round: int) -> None:
        self.posterior.advance(round)
        if self.round[0] < round < len(self.given):
            self.round[0] = round
            if self.given[round]:
                for j, value in enumerate(self.requests[round]):
                    self.corrector.request[j] = value
                self.posterior.forecast(self.corrector.base)
                step.forecast(self.corrector, self.evidence)
            else:
                self.evidence[SHIFT:] = 0

    def update_counts(
        self, round: int, seen: Ints, losses: Floats, counts: Floats, lacking: int
    ) -> bool:
        self.advance(round)
        local, size = self.given[round] and step.learn(self.corrector, round, seen, losses), 0
        for k in range(len(seen)):
            if not (local and self.corrector.work.local[k]):
                self.seen[size], self.losses[size], self.counts[size] = (
                    seen[k],
                    losses[k],
                    counts[k],
                )
                size += 1
        told = self.seen[:size], self.losses[:size], self.counts[:size]
        return bool(self.posterior.update_counts(round, told[0], told[1], told[2], lacking))

    def update(self, round: int, seen: Ints, losses: Floats) -> bool:
        self.counts[:] = 1
        return self.update_counts(round, seen, losses, self.counts, 0)

    def forecast(self, out: Forecast) -> None:
        self.posterior.forecast(out)

    def expected(self, out: Floats) -> None:
        self.posterior.expected(out)

    def sample_outlook(self, rng: Rng, out: Floats) -> None:
        self.posterior.sample_outlook(rng, out)

    def sample_rates(self, rng: Rng, out: Floats) -> None:
        self.posterior.sample_rates(rng, out)

    def sample_totals(self, rng: Rng, out: Floats) -> None:
        self.posterior.sample_totals(rng, out)


def corrected(
    posterior: State, model: ContextModel, requests: Floats, given: Mask, evidence: Floats
) -> State:
    d = len(model.options)
    scratch = np.zeros(d, np.int64), np.zeros(d), np.ones(d)
    return Corrected(posterior, model.state, requests, given, evidence, np.full(1, -1), *scratch)


def checked_rows(
    given: Iterable[Mapping[str, Any] | None], features: Features, first: int = 0, where: str = ""
) -> list[Context | None]:
    """The contexts of the rounds from `first` on, as plain data. They settle `features`."""
    contexts: list[Context | None] = []
    for round, each in enumerate(given, first):
        try:
            features.admit(context := features.checked(each or {}))
        except LowlossError as error:
            raise LowlossError(f"round {round}{where}: {error}") from None
        contexts.append(context or None)
    return contexts


def encoded(model: ContextModel, contexts: Sequence[Context | None]) -> tuple[Floats, Mask]:
    """The `requests` and `given` of these rounds, which `model` is then ready to learn in order."""
    requests = np.full((len(contexts), model.layout.width), np.nan)
    for context, request in zip(contexts, requests, strict=True):
        if context is not None:
            model.layout.encode(context, request)
            model.visit(context, request)
    requests.flags.writeable = False
    return requests, constant([context is not None for context in contexts], np.bool_)
