"""What was spent in the latest span of time.

Providers count a quota in fixed windows, in a sliding one, or with a token bucket. Traffic that
keeps to a sliding window keeps to all three, whatever the provider's clock says.
"""

from msgspec import Struct

# Spending is kept in so many slots a span, so it may be held for 1/120 of a span too long.
_SLOTS = 120
# Sums of fractional units are rounded, which must not cost a request its turn.
_ROUNDING = 1 + 1e-9


class Window(Struct, array_like=True):
    span: int
    slots: list[tuple[int, float]] = []  # the latest time in each, and what was spent in it
    total: float = 0.0

    def wait(self, amount: float, quota: float, time: int) -> int:
        """How long after `time` the quota has room for `amount`."""
        left, room, free = self.total + amount, quota * _ROUNDING, time
        for latest, spent in self.slots:
            if left <= room:
                break
            left, free = left - spent, latest + self.span
        return max(free - time, 0)

    def spent(self, time: int) -> float:
        return sum(spent for latest, spent in self.slots if latest + self.span > time)

    def spend(self, amount: float, time: int) -> None:
        slots = self.slots
        if slots and self._slot(time) <= self._slot(slots[-1][0]):
            slots[-1] = max(time, slots[-1][0]), slots[-1][1] + amount
            self.total += amount
        else:
            # This time may yet prove wrong, so only the one before it says what is too old.
            recent = [slot for slot in slots if slot[0] + self.span > slots[-1][0]]
            self._keep([*recent, (time, amount)])

    def refund(self, amount: float, time: int) -> None:
        """Take back part of what was spent at `time`, if that still counts."""
        for k, (latest, spent) in enumerate(self.slots):
            if self._slot(latest) == self._slot(time):
                self.slots[k] = latest, max(spent - amount, 0.0)
                self.total -= min(amount, spent)
                return

    def set_back(self, time: int) -> None:
        """Treat whatever was spent after `time` as spent then."""
        later = sum(spent for latest, spent in self.slots if latest > time)
        self._keep([slot for slot in self.slots if slot[0] <= time])
        self.spend(later, time)

    def _slot(self, time: int) -> int:
        return time * _SLOTS // self.span

    def _keep(self, slots: list[tuple[int, float]]) -> None:
        self.slots, self.total = slots, sum(spent for _, spent in slots)
