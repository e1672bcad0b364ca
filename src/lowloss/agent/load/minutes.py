"""A quota by the minute: a rise in failures with the requests that an option's minute has taken.

That minute may slide, or begin at any of 60 seconds, so traffic is kept by the second and the load
is worked out afterwards. A second is refused if its last request failed.

Nothing is sent past a quota, so its evidence grows old and is dropped. That tests it: the next
refusal brings it back, or none comes.
"""

import math

import numpy as np
from msgspec import Struct

from lowloss.agent.load.rises import ALONE, likeliest_rise
from lowloss.base.arrays import Floats, Mask

_MINUTE = 60
# The seconds of traffic that are judged: enough for several minutes with refusals.
_KEPT = 900


class Minutes(Struct):
    """One option's traffic, by the second in which it was sent, and the quota that it shows."""

    taken: dict[int, int] = {}  # how many requests are not known to have failed
    last: dict[int, int] = {}  # the number of the last, unless that was a retry that failed
    refused: dict[int, None] = {}
    quota: int = 0  # 0 for none
    holds: bool = False  # it does not while it is being tested
    held: int = 0  # the last second in which it did
    fitted: int = 0

    def send(self, number: int, second: int) -> None:
        self.taken[second], self.last[second] = self.taken.get(second, 0) + 1, number
        if second in self.refused:
            del self.refused[second]

    def fail(self, number: int, second: int, retry: bool) -> None:
        """A refusal may end a test at once."""
        if second in self.taken:
            self.taken[second] -= 1
            if number == self.last.get(second) and retry:
                del self.last[second]
            elif number == self.last.get(second):
                self.refused[second] = None
                if not self.holds and second > self.fitted and self._is_full(second):
                    self.fit(second)

    def refuses(self, second: int) -> bool:
        """Whether a quota that holds is used up in this second."""
        return self.holds and self._is_full(second)

    def _is_full(self, second: int) -> bool:
        """Traffic that keeps to a sliding minute keeps to fixed ones too."""
        counts = map(self.taken.get, range(second - _MINUTE, second + 1))
        return self.quota > 0 and sum(filter(None, counts)) >= self.quota

    def forget(self, now: int) -> None:
        while self.taken and (oldest := next(iter(self.taken))) < now - _KEPT - _MINUTE:
            del self.taken[oldest]
            self.last.pop(oldest, None)
            self.refused.pop(oldest, None)

    def fit(self, now: int) -> None:
        if self.holds:
            self.held = now
        self.holds, self.fitted = False, now
        if max(self.refused, default=-math.inf) >= now - _KEPT:
            loads, refused = self._loads(now - _KEPT)
            quota = _new_quota(loads, refused)
            self.quota, self.holds = quota or self.quota, quota > 0
            if self.quota and not self.holds:  # A known one needs less: any row may bear it out.
                self.holds = bool(_borne_out(loads > self.quota, refused).max() > 0)
        # Any two minutes hold a whole one of the provider's, so a test takes no longer.
        if not self.holds and now > self.held + 2 * _MINUTE:
            self.quota = 0

    def _loads(self, since: int) -> tuple[Floats, Mask]:
        """What each second would have brought its minute to, and whether it was refused.

        A row is for fixed minutes that begin at one of the 60 seconds, or, the last, sliding ones.
        """
        seconds, taken = np.array([list(self.taken), list(self.taken.values())])
        refused = np.array([second in self.refused for second in self.taken])
        ages = (seconds - np.arange(_MINUTE + 1)[:, None]) % _MINUTE
        ages[-1] = _MINUTE
        sums = np.append(0.0, taken.cumsum())
        loads = sums[1:] + refused - sums[seconds.searchsorted(seconds - ages)]
        judged = np.array([second >= since and second in self.last for second in self.taken])
        return loads[:, judged], refused[judged]


def _borne_out(past: Mask, refused: Mask) -> Floats:
    """For each row, by how much the seconds `past` a quota were more often refused than not."""
    return past @ (refused - 1 / 2)


def _new_quota(loads: Floats, refused: Mask) -> int:
    """The one that the likeliest fixed minute or the sliding one clearly shows, or 0."""
    typical = np.sort(loads[:-1, refused])[:, refused.sum() // 2, None]
    quota, needed = 0, ALONE + math.log(len(loads))  # which pays for trying every row
    for row in loads[[int(_borne_out(loads[:-1] >= typical, refused).argmax()), -1]]:
        # An outage too fails second after second, so each is judged given the one before it.
        levels, places = np.unique(row, return_inverse=True)
        cells = np.append(0, refused[:-1]), places
        counts, losses = np.zeros((2, 2, len(levels)))
        np.add.at(counts, cells, 1)
        np.add.at(losses, cells, refused)
        rise = likeliest_rise(levels, counts, losses, least=1 / 2)
        # Where most refusals have another cause, a few may line up by chance, or by its rhythm.
        if rise.gain > needed and (row[refused] >= rise.load).mean() > 1 / 2:
            quota, needed = rise.load - 1, rise.gain
    return quota
