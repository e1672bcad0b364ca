"""A quota by the minute that nobody stated, learned from the requests that it refused.

An outage begins at any time. A quota's refusals begin when the option has taken a certain number of
requests in its minute, and end with that minute. When failures recur, the two are compared on the
latest quarter of an hour. A quota that was found is tested now and then, by sending ever more above
it until that is refused again. So one that was raised, or was never there, lapses in minutes.
"""

import math

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from lowloss.agent.ledger.times import MINUTE, SECOND
from lowloss.agent.ledger.windows import Window

# Seconds of traffic that are kept while failures recur, and otherwise.
_LONG_MEMORY, _SHORT_MEMORY = 900, 90
_REFIT_AFTER = 5  # seconds
# A second is refused if at least this share of its requests failed.
_REFUSED = 1 / 4
# The log-likelihood by which a quota must beat outages. Of that, 4 pays for trying every phase.
_EVIDENCE = 12.0
# In a sliding window or a bucket, refusals come at counts that differ by up to these factors.
_BLUR = np.array([1, 0.97, 0.93, 0.87])
# A failure is put down to a quota if this share of it had been taken.
_NEARLY = 0.97
# A quota is first tested after this long. Each test that it passes doubles that, up to the second.
_FIRST_HOLD, _LONGEST_HOLD = 3 * MINUTE, 24 * MINUTE
# A test begins with this share more, or one request, and doubles the extra each minute.
_FIRST_EXTRA = 0.02


class Unstated(Struct, omit_defaults=True):
    """One option's recent traffic, and any quota that it shows."""

    sent: dict[int, int] = {}  # by the second
    failed: dict[int, int] = {}  # by the second in which they were sent
    fitted: int = 0  # the second of the latest fit
    quota: int = 0  # 0 for none
    window: Window = field(default_factory=lambda: Window(MINUTE))
    hold: int = 0
    tested: int = 0  # when the next test begins

    def allowance(self, time: int) -> int | None:
        """The requests a minute that it may be sent, or None for any number."""
        if time < self.tested:
            return self.quota
        step = math.ceil(_FIRST_EXTRA * self.quota)
        extra = step << min((time - self.tested) // MINUTE, 8)
        return self.quota + extra if 0 < extra <= 2 * self.quota else None

    def send(self, time: int) -> None:
        second, sent = time // SECOND, self.sent
        if second in sent:
            sent[second] += 1
        else:
            sent[second] = 1
            self._forget(second)
        if self.quota:
            self.window.spend(1, time)
            if self.allowance(time) is None:
                self.quota, self.window = 0, Window(MINUTE)

    def withdraw(self, sent: int) -> bool:
        """As `fail`, but count the request neither as taken nor as refused."""
        if (count := self.sent.get(second := sent // SECOND, 0)) > 1:
            self.sent[second] = count - 1
        else:
            self.sent.pop(second, None)
        return self._was_full(second)

    def fail(self, sent: int, time: int) -> bool:
        """Take in that a request, `sent` then, has failed. Returns whether a quota explains it."""
        second = sent // SECOND
        if second not in self.sent:
            return False
        self.failed[second] = self.failed.get(second, 0) + 1
        recurs = len(self.failed) > 1 and self.failed[second] >= _REFUSED * self.sent[second]
        if recurs and abs(second - self.fitted) >= _REFIT_AFTER:
            self.fitted = second
            if quota := self._fit(second):
                self._adopt(quota, time)
        if not self.quota:
            return False
        count, failures = self._minute_to(second)
        if time >= self.tested and (extra := count - self.quota) > 0:
            before, failed_before = self._minute_to(self.tested // SECOND - 1)
            usual = count * failed_before / max(before, 1)
            if failures >= extra / 2 + usual + 2 * math.sqrt(usual):
                self._adopt(self.quota, time)
        return self._was_full(second)

    def _was_full(self, second: int) -> bool:
        count, failures = self._minute_to(second) if self.quota else (0, 0)
        return count - failures >= _NEARLY * self.quota > 0

    def _adopt(self, quota: int, time: int) -> None:
        if not self.quota:
            self.hold = _FIRST_HOLD
            for second, count in sorted(self.sent.items()):
                self.window.spend(count - self.failed.get(second, 0), second * SECOND)
        elif time >= self.tested:
            self.hold = min(2 * self.hold, _LONGEST_HOLD)
        self.quota, self.tested = quota, time + self.hold

    def _minute_to(self, last: int) -> tuple[int, int]:
        """The requests of the minute that ends with this second, and their failures."""
        seconds = range(last - 59, last + 1)
        sent, failed = self.sent, self.failed
        return sum(sent.get(s, 0) for s in seconds), sum(failed.get(s, 0) for s in seconds)

    def _forget(self, second: int) -> None:
        memory = _LONG_MEMORY if second - self.fitted < _LONG_MEMORY else _SHORT_MEMORY
        while (oldest := next(iter(self.sent))) < second - memory:
            del self.sent[oldest]
            self.failed.pop(oldest, None)

    def _fit(self, latest: int) -> int:
        """The quota that would have refused the second `latest`, if the evidence is clear."""
        # Too few seconds could not give that evidence, and nothing is unusual where most fail.
        if len(self.sent) < _EVIDENCE or 2 * sum(self.failed.values()) > sum(self.sent.values()):
            return 0
        seconds = np.array(sorted(self.sent))
        sent = np.array([self.sent[second] for second in seconds.tolist()])
        failed = np.array([self.failed.get(second, 0) for second in seconds.tolist()])
        # A row for each second at which fixed windows may begin, and then rows for a sliding one.
        ages = (seconds - np.arange(60)[:, None]) % 60
        starts = seconds - np.vstack([ages, np.full((len(_BLUR), len(seconds)), 60)])
        taken = np.append(0, (sent - failed).cumsum())
        counts = taken[1:] - taken[seconds.searchsorted(starts)]
        quotas = counts[:, seconds.searchsorted(latest)]
        bounds = (quotas * np.append(np.ones(60), _BLUR))[:, None]
        refused = failed >= _REFUSED * sent
        full = np.where(refused, counts >= bounds, counts > bounds)

        # Failures come in runs in any case, so a second is judged given the one before it.
        after, evidence = np.append(False, refused[:-1]), np.zeros(len(full))
        for alike in (after, ~after):
            inside, bad = full[:, alike], refused[alike]
            n, k = inside.sum(1), (inside & bad).sum(1)
            split = _log_likelihood(k, n) + _log_likelihood(bad.sum() - k, len(bad) - n)
            gain = split - _log_likelihood(bad.sum(), len(bad))
            evidence += np.where(k * len(bad) > bad.sum() * n, gain, -gain)
        # A fixed window that is full takes nothing. A sliding one keeps making room.
        needed = np.append(np.full(60, 0.9), np.full(len(_BLUR), 0.5))
        explained = (full & refused).sum(1)
        evidence[(explained < needed * full.sum(1)) | (quotas == 0)] = 0
        # Where most failures have another cause, a few may line up by chance, or by its rhythm.
        evidence[2 * explained <= refused.sum()] = 0
        return int(quotas[evidence.argmax()]) if evidence.max() >= _EVIDENCE else 0


def _log_likelihood(hits: NDArray[np.int64], count: NDArray[np.int64] | int) -> NDArray[np.float64]:
    """Of so many hits in `count` trials, at their own rate."""
    parts = np.array([hits, count - hits])
    logs = parts * np.log(np.maximum(parts, 1) / np.maximum(count, 1))
    return np.asarray(logs.sum(axis=0))
