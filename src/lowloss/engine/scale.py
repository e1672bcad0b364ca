"""Total losses in the user's units.

With costs, a total is the sum of the chosen outcomes. With rewards, it is the sum of their
shortfalls from the top of the range. On paths of different lengths, a replay widens a range that
starts above 0 to 0, which keeps paths comparable. With a given prior, or a range that starts below
0, the total is then the sum of the outcomes' excess over the range's low end.
"""

from dataclasses import dataclass

from lowloss.actions.base import Actions
from lowloss.base.units import Units, Values


@dataclass(frozen=True)
class Scale:
    """A loss here is always better lower, and differences of it are in the outcomes' units.

    It is the sum of the outcomes if that is what was minimised. With rewards, or with a range
    that leaves out 0 and actions that differ in size, it sums their distances from the best end.
    """

    units: Units
    size: int | None  # the number of options in every action, if that is one number

    @classmethod
    def of(cls, units: Units, actions: Actions) -> "Scale":
        return cls(units, actions._largest if actions._smallest == actions._largest else None)

    def loss(self, loss: Values, rounds: Values | float) -> Values:
        """From the engine's total `loss` over so many `rounds`."""
        if self.units.rewards or self.size is None:
            return loss * self.units.span
        return self.units.from_loss(loss, rounds * self.size)

    def reward(self, loss: float, rounds: int) -> float | None:
        """The sum of the rewards behind a `loss` on this scale, where that is known."""
        if not self.units.rewards or self.size is None:
            return None
        return self.units.high * self.size * rounds - loss

    @property
    def converts(self) -> bool:
        """Whether the user's outcomes are other than losses in [0, 1]."""
        return self.units != Units()

    @property
    def meaning(self) -> str:
        """What a loss is, in a sentence."""
        low, high = self.units.low, self.units.high
        if self.units.rewards:
            return f"Loss is the reward missed: the chosen outcomes' shortfalls from {high:g}."
        if low != 0 and self.size is None:
            return f"Loss is each chosen outcome's excess over {low:g}, summed."
        return f"Loss is the sum of the chosen options' outcomes, each from {low:g} to {high:g}."

    @property
    def unit(self) -> str:
        """For the label of an axis."""
        if self.units.rewards:
            return "reward missed"
        return "in the table's units" if self.converts else "total loss"
