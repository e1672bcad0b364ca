"""The answer to `choose`."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from lowloss.base.checks import Option


class _Origin:
    """Slots that are no fields of a `Decision`, so that `asdict` and `==` pass over them."""

    if not TYPE_CHECKING:  # Mypy overlooks the slots that a dataclass inherits.
        __slots__ = ("_fallbacks", "_rank")
    _fallbacks: tuple[Option, ...]
    _rank: Callable[[], tuple[Option, ...]] | None  # the options on offer, best first


@dataclass(slots=True)
class Decision(_Origin):
    """One choice: its `id`, its `round` and the chosen `options`.

    `probabilities` holds each option's chance to have been chosen, or None if the agent keeps none.
    `pool` is the number of draws behind them, or None if they are exact. `overflow` says that a
    limit had to be passed.
    """

    id: str
    round: int
    options: tuple[Option, ...]
    probabilities: dict[Option, float] | None
    pool: int | None
    overflow: bool = False

    @property
    def fallbacks(self) -> tuple[Option, ...]:
        """The other options on offer, best first by what the agent believes when first asked.

        Those that a limit or a pin held back come last. It is empty unless the action set is a
        `Choose`.
        """
        if rank := getattr(self, "_rank", None):
            others = [option for option in rank() if option not in self.options]
            self._fallbacks, self._rank = tuple(others), None
        return getattr(self, "_fallbacks", ())

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return None, {**values, "_fallbacks": self.fallbacks}
