"""What can be asked of the default model between two steps of a learner."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from lowloss.base.arrays import Floats, Mask, constant
from lowloss.base.checks import Option
from lowloss.compiled.jit import State, bind, bind_to
from lowloss.compiled.random import new_rng
from lowloss.models.belief import forecast_in
from lowloss.models.forecast import (
    EVIDENCE_ROWS,
    SEEMS_DOWN,
    SHIFT,
    Forecast,
    add_evidence,
    new_forecast,
)
from lowloss.policies.explorer import value_looks


class Forecaster:
    """It is `active` if the player's posterior is the default model's. Otherwise nothing is down.

    `refresh(round)` tells that posterior of every report, and returns the prior's own round.
    """

    def __init__(
        self, player: State, options: tuple[Option, ...], refresh: Callable[[int], int]
    ) -> None:
        self._actions, self._options, self._refresh = player.actions, options, refresh
        self.active, d = len(player.evidence) > 0, len(options)
        self.evidence = player.evidence if self.active else np.zeros((EVIDENCE_ROWS, d))
        # Its owner writes these rows of `models.forecast`: those of open requests, and of context.
        self.pending, self.particulars, flags = np.split(self.evidence, [SHIFT, SEEMS_DOWN])
        self._flags = flags[0].data
        if self.active:
            self._view = new_forecast(d)
            self._forecast = bind_to(forecast_in, player.posterior, 0, self._view)
            bind(add_evidence, self._view, self.evidence)  # now, and not in traffic

    def write(self, round: int, out: Forecast) -> None:
        """The model's own forecast, before any evidence."""
        self._forecast(self._refresh(round), out)

    def forecast(self, round: int, particulars: Floats | None = None) -> Forecast:
        """The model's forecast, with what is `pending`."""
        self.write(round, self._view)
        forecast, evidence = Forecast._make(map(np.copy, self._view)), self.evidence.copy()
        evidence[SHIFT:SEEMS_DOWN] = 0 if particulars is None else particulars
        add_evidence(forecast, evidence)
        self.evidence[SEEMS_DOWN] = evidence[SEEMS_DOWN]
        return forecast

    def seeming_down(self) -> tuple[Option, ...]:
        """The options that seemed down in the latest choice or forecast."""
        return tuple(compress(self._options, self._flags)) if any(self._flags) else ()

    def probe(
        self, round: int, available: Mask, count: int, costs: Floats | None = None
    ) -> tuple[Option, ...]:
        """Up to `count` of the `available` options, those most worth a free look first."""
        forecast, d = self.forecast(round), len(self._options)
        prices, values = np.zeros(d) if costs is None else np.array(costs), np.zeros(d)
        scratch = new_rng(), np.zeros(d), np.zeros(d, np.int64)
        offer = constant(available, np.bool_)
        value_looks(forecast, prices, self._actions, offer, *scratch, values)
        order = np.lexsort((-forecast.idle, -values))
        return tuple(self._options[i] for i in order[available[order]][:count])
