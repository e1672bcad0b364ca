"""How long each option must wait before it takes another request, and why.

The reasons are a stated rate or quota, and a provider's `retry_after`.

Workers' times may disagree, and set the clock back again and again. Were quotas to follow, each
step forward would fill them anew. So they keep to the latest time until it has been given up.
"""

from collections.abc import Container, Mapping

from msgspec import Struct

from lowloss.agent.ledger.clock import SKEW, Clock
from lowloss.agent.ledger.limits import Limit
from lowloss.agent.ledger.requests import Request
from lowloss.agent.ledger.times import DAY, MINUTE, SECOND
from lowloss.agent.ledger.windows import Window
from lowloss.base.checks import Option
from lowloss.store.events import Given

# The other reasons are the names of `Limit`'s arguments.
RETRY_AFTER, TOO_LARGE = "retry_after", "too_large"
_UNITS = "units_per_minute"
_SPANS = {"per_minute": MINUTE, "per_day": DAY, _UNITS: MINUTE}
# No quota lasts longer, so a longer `retry_after` is likelier a date, or in milliseconds.
_LONGEST_PAUSE = DAY
# A time that the clock has left is given up after this long. An idle spell counts for a minute.
_PATIENCE = 5 * MINUTE


class Lead(Struct):
    """A time that quotas keep to, though the clock has gone back from it."""

    time: int
    clock: int
    waited: int = 0


class Quotas(Struct):
    # For each option with a rate, a token bucket: what it held, and when. None yet is full.
    buckets: dict[Option, tuple[float, int]] = {}
    windows: dict[Option, dict[str, Window]] = {}  # by the name of the quota
    pauses: dict[Option, tuple[int, int]] = {}  # when each began, and when it ends
    lead: Lead | None = None

    def wait(
        self, option: Option, limit: Limit | None, units: float, time: int
    ) -> tuple[float, str]:
        """The seconds until the option has room for a request, and the reason if that is not 0."""
        time = self._kept(time)
        longest = self.pause(option, time) / SECOND, RETRY_AFTER
        if limit is None:
            return longest
        if limit.per_second:
            longest = max(longest, (self._rate_wait(option, limit.per_second, time), "per_second"))
        for name, window in self.windows[option].items():
            wait = window.wait(units if name == _UNITS else 1, getattr(limit, name), time)
            longest = max(longest, (wait / SECOND, name))
        return longest

    def used(self, option: Option, limit: Limit | None, time: int) -> float | None:
        """The greatest share of any of its stated quotas that is spent."""
        windows, time = self.windows.get(option, {}).items(), self._kept(time)
        return max((w.spent(time) / getattr(limit, name) for name, w in windows), default=None)

    def pause(self, option: Option, time: int) -> int:
        """How much longer the option has asked to be left alone."""
        return max(self.pauses[option][1] - self._kept(time), 0) if option in self.pauses else 0

    def charge(self, request: Request, limits: Mapping[Option, Limit]) -> None:
        """An overflow is not charged: under steady overload the debt would never be paid."""
        time = self._kept(request.time)
        for option in request.chosen:
            if option in limits and option not in request.passed:
                if rate := limits[option].per_second:
                    self.buckets[option] = self._tokens(option, rate, time) - 1, time
                for name, window in self.windows[option].items():
                    window.spend(request.units if name == _UNITS else 1, time)
        if self.pauses:
            self.end_pauses(time)

    def correct(self, request: Request, parts: Given, time: int) -> None:
        """Charge the units that a request really took, in place of its estimate."""
        for option, outcome in parts:
            window = self.windows.get(option, {}).get(_UNITS)
            if window is not None and outcome.units is not None:
                paid = option in request.chosen and option not in request.passed
                if (extra := outcome.units - paid * request.units) > 0:
                    window.spend(extra, self._kept(time))
                else:
                    window.refund(-extra, request.time)

    def obey(self, parts: Given, time: int) -> None:
        """Pause the options that gave a `retry_after`. A shorter one never ends a longer one."""
        time = self._kept(time)
        for option, outcome in parts:
            if outcome.retry_after:
                length = min(round(outcome.retry_after * SECOND), _LONGEST_PAUSE)
                if length > self.pause(option, time):
                    self.pauses[option] = time, time + length

    def end_pauses(self, time: int, of: Container[Option] = ()) -> None:
        """End those `of` some options, and forget those that are over."""
        self.pauses = {o: p for o, p in self.pauses.items() if p[1] > time and o not in of}

    def follow(self, limits: Mapping[Option, Limit]) -> None:
        """Keep what was spent of the quotas in `limits`."""
        rated = {option for option, limit in limits.items() if limit.per_second}
        self.buckets = {option: held for option, held in self.buckets.items() if option in rated}
        self.windows = {
            option: {
                name: self.windows.get(option, {}).get(name, Window(span))
                for name, span in _SPANS.items()
                if getattr(limit, name)
            }
            for option, limit in limits.items()
        }

    def set_back(self, clock: Clock, time: int) -> None:
        """The `clock` is about to go back to `time`."""
        if self.lead is not None and clock.time < self.lead.time:
            self.lead.clock = time
        elif clock.has_slipped():
            self._redate(time)
        else:
            self.lead = Lead(clock.time, time)

    def tick(self, time: int) -> None:
        """Take in the clock's time at a decision."""
        if (lead := self.lead) is not None:
            lead.waited += min(max(time - lead.clock, 0), MINUTE)
            lead.clock = time
            if time >= lead.time:
                self.lead = None
            elif lead.waited >= _PATIENCE:
                self._redate(time)

    def _kept(self, time: int) -> int:
        return time if self.lead is None else max(time, self.lead.time)

    def _redate(self, time: int) -> None:
        """Treat whatever happened after `time` as having happened then."""
        self.lead = None
        self.buckets = {o: (tokens, min(at, time)) for o, (tokens, at) in self.buckets.items()}
        for option, (start, end) in self.pauses.items():
            if start > time + SKEW:
                self.pauses[option] = time, time + end - start
        for windows in self.windows.values():
            for window in windows.values():
                window.set_back(time)

    def _rate_wait(self, option: Option, rate: float, time: int) -> float:
        seconds = (1 - self._tokens(option, rate, time)) / rate
        # Times are rounded to microseconds, which must not cost a request its turn.
        return seconds if seconds > 1 / SECOND else 0.0

    def _tokens(self, option: Option, rate: float, time: int) -> float:
        burst = max(rate, 1.0)
        tokens, filled = self.buckets.get(option, (burst, time))
        return min(tokens + max(time - filled, 0) * rate / SECOND, burst)
