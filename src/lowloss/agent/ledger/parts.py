"""The parts of outcomes: the number that the belief is told of each, and means of the rest."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct

from lowloss.agent.ledger.totals import Totals
from lowloss.base.checks import Option, number, position, positions
from lowloss.base.errors import LowlossError
from lowloss.base.outcomes import Objective, Outcome, has_failed
from lowloss.base.units import Units

# A mean follows about the latest so many amounts.
_MEMORY = 100
# Outcomes that need no check but of their range. True is a failure, or a reward earned.
_PLAIN = frozenset({float, int, bool, np.float64, np.int64, np.bool_})


class Mean(Struct, array_like=True):
    count: int = 0
    total: float = 0.0
    recent: float = 0.0

    def add(self, amount: float) -> None:
        self.count += 1
        self.total += amount
        self.recent += (amount - self.recent) / min(self.count, _MEMORY)


class Parts(Struct, array_like=True):
    """What one option's outcomes said besides whether they failed."""

    seconds: Mean  # this and `cost` are of the tries that did not fail
    cost: Mean
    failed_seconds: Mean
    failed_cost: Mean

    @classmethod
    def blank(cls) -> "Parts":
        return cls(Mean(), Mean(), Mean(), Mean())

    def add(self, outcome: Outcome) -> None:
        if outcome.seconds is not None:
            (self.failed_seconds if outcome.failed else self.seconds).add(outcome.seconds)
        if outcome.cost is not None:
            (self.failed_cost if outcome.failed else self.cost).add(outcome.cost)


def checked_report(
    losses: Mapping[Option, Any],
    totals: Totals,
    units: Units,
    objective: Objective | None,
    counted: Mapping[Option, int] | None = None,
) -> tuple[dict[Option, float], dict[Option, Outcome]]:
    """A user's report as a number for each option, and the `Outcome`s among it.

    An `Outcome` is the worst number if it failed, and otherwise the best. Any objective takes the
    numbers that are `counted`, since those can only be shares of failures.
    """
    if type(losses) is not dict and not isinstance(losses, Mapping):
        raise LowlossError(f"losses must be a mapping like {{option: loss}}, not {losses!r}.")
    tallies, numbers, parts = totals.tallies, {}, {}
    for option, value in losses.items():
        if option not in tallies:
            position(option, positions(tallies), "losses")
        name = tallies[option].option  # as plain text or an int
        if type(value) is Outcome:
            parts[name] = value
            value = units.high if has_failed(value, objective) != units.rewards else units.low
        elif objective is not None and objective._needs_parts and option not in (counted or ()):
            raise LowlossError(
                f"{option!r} needs an Outcome, with parts such as failed and seconds, not "
                f"{repr(value)[:80]}: the agent's objective weighs more than failures."
            )
        elif type(value) not in _PLAIN or not units.low <= value <= units.high:
            what = f"the {'reward' if units.rewards else 'loss'} of {option!r}"
            value = number(what, value, units.low, units.high)
        numbers[name] = float(value)
    return numbers, parts
