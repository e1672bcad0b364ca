"""The agent's one clock. Rounds, expiry, rates, drains, summaries and pruning all read it.

It follows the latest time that a call has had. Any call may have a wrong one, so a leap forward
stays in doubt until a later decision or round goes on from it, and the clock goes back when later
times contradict it.

A step forward of over `SKEW` is accepted, since the agent may just have been idle. The clock goes
back at once if the next time is nearer to where the step began, unless it already went back within
the hour. It also goes back after three calls in a row that are behind it, and that span a minute or
are decisions over an hour behind. A time that the machine's own clock bears out is taken as right,
so backdated probes change nothing.

Whatever was dated later moves back with the clock, pins and drains included, but what expired stays
expired. After a leap of over 30 days, or ten rounds if that is longer, to a time far from the
machine's, nothing expires until a later decision confirms it. Pruning counts back only from a
confirmed time.
"""

from msgspec import Struct

from lowloss.agent.ledger.times import DAY, EARLIEST, HOUR, MINUTE, SECOND
from lowloss.base.checks import MAX_ROUNDS
from lowloss.base.errors import LowlossError
from lowloss.store.events import REAL, VIRTUAL, Begun, Dating, Decided, datetime_of, now

# Times within this of each other may just come from workers whose clocks differ.
SKEW = 10 * SECOND
# A clock that has stood still is contradicted by so many calls in a row.
_WITNESSES = 3


class Leap(Struct):
    start: int
    dated: Dating  # as the clock was before it


class Clock(Struct):
    length: int | None  # of a round; None if each decision is a round
    origin: int | None  # when round 0 begins
    time: int = EARLIEST
    dated: Dating = None  # of the calls that keep it going; None for the machine's own time
    live: bool = False  # whether any decision or round has had the machine's own time
    leap: Leap | None = None  # the latest step, while it is in doubt
    deciding: bool = False  # whether a decision moved it last
    stalled: int = 0  # how many calls in a row were behind it
    stalled_since: int = 0  # the time of the first of those
    corrected: int = EARLIEST  # when it last went back

    def round_at(self, time: int, number: int) -> int:
        """The round of decision `number`, if it is made at `time`."""
        if self.length is None:
            return number
        round = 0 if self.origin is None else max(time - self.origin, 0) // self.length
        if round > MAX_ROUNDS:
            raise LowlossError(
                f"{datetime_of(time)} lies in round {round:,}, past the limit of {MAX_ROUNDS:,}. "
                "Use a longer round_length."
            )
        return round

    def present(self, at: int | None = None) -> int:
        """The time of a call that gave `at`. If it gave none: now or, in a replay, the latest."""
        if at is not None:
            return max(at, self.time)
        machines = self.dated is None or (self.leap is not None and self.leap.dated is None)
        return _reading(self.time, None if machines else self.dated)

    def confirmed(self) -> int:
        """`present`, but for any leap that may yet prove wrong."""
        time, leap = self.present(), self.leap
        if leap is not None:
            time = min(time, _reading(leap.start, leap.dated))
        return min(time, now()) if self.live else time

    def is_jump(self, time: int) -> bool:
        """Whether `time` is likelier a mistake than the end of an idle spell."""
        far = time - self.time > max(30 * DAY, 10 * (self.length or 0))
        return far and self.time != EARLIEST and abs(time - now()) > DAY

    def doubts(self, time: int) -> bool:
        """Whether nothing may expire by `time` until a later one has confirmed it."""
        suspect = time - self.time > SKEW and self._is_wary() and self.leap is None
        return suspect or self.is_jump(time)

    def has_slipped(self) -> bool:
        """Whether its time rests on one leap, with no sign that two sources of time disagree."""
        return self.leap is not None and not self._is_wary()

    def correction(self, time: int, dated: Dating, deciding: bool) -> int | None:
        """The time to go back to, if a decision or round at `time` shows that it has run ahead."""
        behind, leap = self.time - time, self.leap
        if behind <= SKEW or not self._is_witness(dated, deciding):
            return None
        enough = self.stalled + 1 >= _WITNESSES
        if enough and deciding and behind > HOUR:
            return time
        if self.dated != VIRTUAL and self.time <= now() + SKEW:
            return None  # The machine bears the clock out, so the call is backdated.
        if leap is not None and self.has_slipped() and -SKEW <= time - leap.start < behind:
            return max(time, leap.start)
        return time if enough and time - self.stalled_since >= MINUTE else None

    def tick(self, event: Begun) -> None:
        """Take in the time of a decision or a recorded round."""
        time, dated, deciding = event.time, event.dated, type(event) is Decided
        step, first = time - self.time, self.time == EARLIEST
        if step < -SKEW:
            if self._is_witness(dated, deciding):
                self.stalled_since = self.stalled_since if self.stalled else time
                self.stalled += 1
            return
        if step > 0:
            self.leap = Leap(self.time, self.dated) if step > SKEW and not first else None
            self.time, self.deciding = time, deciding
            if self.origin is None:
                self.origin = time
        self.stalled = 0
        # A probe with a time of its own does not take an agent off the machine's clock.
        if deciding or self.dated or first:
            self.dated = dated
        if dated is None:
            self.live = True

    def hear(self, time: int) -> None:
        """Take in the time that a report gave. It may move the clock on, but confirms nothing."""
        if time - self.time > SKEW:
            self.leap, self.deciding = self.leap or Leap(self.time, self.dated), False
        if time > self.time:
            self.time, self.stalled = time, 0

    def set_back(self, time: int, fixed_origin: bool) -> None:
        if self.leap is not None:
            self.dated = self.leap.dated
        self.time, self.corrected, self.leap, self.stalled = time, time, None, 0
        if self.origin is not None and not fixed_origin:
            self.origin = min(self.origin, time)

    def _is_wary(self) -> bool:
        """Whether it went back lately. Then two sources may disagree, and it must not flap."""
        time = self.time if self.leap is None else self.leap.start
        return self.corrected != EARLIEST and time - self.corrected < HOUR

    def _is_witness(self, dated: Dating, deciding: bool) -> bool:
        """Whether a call's time says what time it is. Beside decisions, rounds may be backdated."""
        return deciding or dated != VIRTUAL or not self.deciding


def dating(time: int) -> Dating:
    """Whether a time that the caller gave follows the machine's clock, or is a replay's own."""
    return REAL if abs(time - now()) < MINUTE else VIRTUAL


def _reading(time: int, dated: Dating) -> int:
    """The present, by a clock that shows `time`. Only a replay's stands still while it is idle."""
    if dated == VIRTUAL:
        return time
    idle = now() - time
    if dated == REAL:
        return time + idle if idle > MINUTE else time
    return time if -SKEW <= idle < 0 else time + idle
