"""How a request went, in parts, and what each part is worth."""

from numbers import Real
from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import force_setattr

from lowloss.base.checks import number
from lowloss.base.errors import LowlossError

# Sums and products of amounts up to this size stay finite.
LARGEST = 1e15


class _Amounts(Struct, frozen=True, forbid_unknown_fields=True):
    def _check(self, name: str, value: object) -> None:
        if type(value) is not float or not 0 <= value <= LARGEST:
            if isinstance(value, Real) and value < 0:
                raise LowlossError(f"{name} cannot be negative, but is {value}.")
            force_setattr(self, name, number(name, value, 0, LARGEST))

    def _as_json(self) -> dict[str, Any]:
        data: dict[str, Any] = to_builtins(self)
        return data


class Outcome(_Amounts, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """How one try went. It goes wherever a number goes in `observe` and `record`.

    `seconds` is how long it took, and `cost` what it was billed. `units` corrects the size that
    was given to `choose`. `retry_after` is how many seconds the provider asked to be left alone.
    An agent with no `Objective` weighs only whether it `failed`.
    """

    failed: bool = False
    seconds: float | None = None
    cost: float | None = None
    units: float | None = None
    retry_after: float | None = None

    def __post_init__(self) -> None:
        if type(self.failed) is not bool:
            if getattr(self.failed, "ndim", 0) or self.failed not in (0, 1):
                raise LowlossError(f"failed must be True or False, not {repr(self.failed)[:80]}.")
            force_setattr(self, "failed", bool(self.failed))
        for name in ("seconds", "cost", "units", "retry_after"):
            if (value := getattr(self, name)) is not None:
                self._check(name, value)


class Objective(_Amounts, frozen=True):
    """What a failed try, a second and a unit of cost are worth, in any one currency.

    The agent minimises the expected worth of all the tries that it takes to serve a request. An
    answer that takes more than `deadline` seconds counts as failed.

    Notes:
        A failed try is never worth less than serving the request elsewhere, so an option that fails
        quickly never looks good. Cost is learned in proportion to the `units` given to `choose`. A
        known price replaces it, and likewise counts `per_cost` times. New weights apply at once,
        and a new deadline applies to later reports.
    """

    failure: float = 1
    per_second: float = 0
    per_cost: float = 0
    deadline: float | None = None

    def __post_init__(self) -> None:
        for name in ("failure", "per_second", "per_cost"):
            self._check(name, getattr(self, name))
        if not (self.failure or self.per_second or self.per_cost):
            raise LowlossError(
                "the objective has no weight: failure, per_second and per_cost are all 0."
            )
        if self.deadline is not None:
            self._check("deadline", self.deadline)
            if not self.deadline:
                raise LowlossError("deadline must be above 0 seconds, or every answer would fail.")

    @property
    def _needs_parts(self) -> bool:
        """Whether a plain number would leave out something that counts."""
        return bool(self.per_second or self.per_cost or self.deadline)


def has_failed(outcome: Outcome, objective: Objective | None) -> bool:
    if objective is None or objective.deadline is None or outcome.seconds is None:
        return outcome.failed
    return outcome.failed or outcome.seconds > objective.deadline


def as_objective(objective: object) -> Objective | None:
    if objective is not None and not isinstance(objective, Objective):
        raise LowlossError(f"objective must be an Objective(...), not {repr(objective)[:80]}.")
    return objective
