"""Exact Thompson sampling for `Bernoulli` and `Choose` that does not draw every option.

Only the m least draws matter, and they nearly always fall below a *cut* placed just above recent
winners. *Likely* options are drawn every round. Any other falls below the cut with a chance of
at most w, the mass of an envelope over its lower tail, so it is looked at with chance w, and then
accepted or rejected. If fewer than m fall below the cut, the rest are drawn given that they lie
above it. The cut decides the speed, and has no bearing on the law of the action.

A likely option's draw is first taken only far enough to tell its side of the cut. Usually just m
are below it, and that settles the round.

The sampler is ours, not the paper's. It serves semi-bandit feedback with m up to 64 and up to d/4,
no threshold and no reported probabilities. The plain one serves the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from lowloss.actions.base import TIE
from lowloss.actions.choose import cheapest
from lowloss.base.arrays import Floats, Ints, Mask, constant
from lowloss.compiled.jit import State, kernel, state
from lowloss.compiled.random import Rng
from lowloss.policies.base import Chooser, Law, Setting, Turn
from lowloss.policies.envelope import RATE, draw_under, envelope, log_scale
from lowloss.policies.sampling import Sampler
from lowloss.priors.base import TOTALS
from lowloss.priors.bernoulli import BetaCounts
from lowloss.priors.beta_laws import MAX_COUNT

# Past this mass, trying an envelope costs more than a plain draw.
_LIKELY = 0.4
# With more chosen than this, or than a quarter of the options, there is little to skip.
_MOST_CHOSEN = 64

# Columns of `tails`.
_SCALE, _TOP, _HEIGHT, _SLOPE = range(4)
# Cells of `counts`.
_LIKELY_COUNT, _STALE_COUNT = range(2)
# Cells of `tuning`. From _ROUNDS on they cover the time since the cut last moved.
_CUT, _MARGIN, _ALL_DRAWS, _ROUNDS, _DRAWS, _MISSED_DRAWS, _MEAN, _SQUARES = range(8)
# Moving the cut costs a few draws an option, so it waits for this many, or for this share of all.
_PATIENCE, _PATIENCE_SHARE = 24, 1 / 40
# Of the draws beyond the m that win, the share best spent where too few fall below the cut.
_FEW_MISSES, _MANY_MISSES = 0.25, 0.5


def skipping(plain: Sampler, setting: Setting) -> State:
    """The skipping twin of `plain` where it applies and pays; otherwise `plain`."""
    d, m = len(setting.actions.options), setting.actions._any_m
    if not (
        setting.prior is not None
        and setting.prior._beta_counts
        and 0 < m <= min(_MOST_CHOSEN, d // 4)
        and setting.feedback.kind == "semi-bandit"
        and not setting.weighs
    ):
        return plain
    tuning = np.zeros(8)
    tuning[_CUT], tuning[_MARGIN] = math.inf, 1 + math.log(d) / 2
    return Skipper(
        plain,
        np.full((d, 4), math.nan),
        np.zeros(2 << (d - 1).bit_length()),
        np.arange(d),
        np.ones(d, np.bool_),
        np.zeros(d, np.int64),
        np.zeros(d, np.bool_),
        np.array([d, 0]),
        tuning,
        np.zeros(d, np.int64),
        np.zeros(d, np.bool_),
        np.zeros(d, np.int64),
        np.zeros(d),
        np.zeros(m),
        constant(np.ones(d), np.bool_),
        setting.live,
    )


@kernel
def _direct(a: float, b: float, n: int, rng: Rng) -> float:
    rate = rng.beta(a, b)
    return rate if n == RATE else float(rng.binomial(n, rate))


@kernel
def _begun(rate: float, n: int, cut: float, rng: Rng) -> tuple[float, int, float]:
    """A draw at this rate, as a least value plus Binomial(trials, chance) on one side of `cut`.

    Of n uniform numbers, fewer than k lie under the rate just if the k-th least does not. That one
    has a Beta law, and the others are uniform on each side of it.
    """
    if n == RATE:
        return rate, 0, 0.0
    if not 0 <= cut < n:
        return 0.0, n, rate
    k = int(cut) + 1
    kth = rng.beta(float(k), float(n + 1 - k))
    if rate <= kth:
        return 0.0, k - 1, rate / kth
    return float(k), n - k, (rate - kth) / (1 - kth)


@kernel
def _set_rate(tree: Floats, option: int, rate: float) -> None:
    node = len(tree) // 2 + option
    tree[node] = rate
    while node > 1:
        node //= 2
        tree[node] = tree[2 * node] + tree[2 * node + 1]


@kernel
def _locate(tree: Floats, point: float) -> tuple[int, float]:
    """With the rates laid end to end: the option whose stretch holds `point`, and where it ends."""
    node, start = 1, 0.0
    while node < len(tree) // 2:
        right = point - start >= tree[2 * node]
        start += tree[2 * node] * right
        node = 2 * node + right
    return node - len(tree) // 2, start + tree[node]


@state(Chooser)
class Skipper(NamedTuple):
    plain: Sampler
    tails: Floats  # options × 4: each unlikely option's envelope; _SCALE is NaN until needed
    tree: Floats  # sums over a binary tree whose leaves are -log(1 - w), and 0 for likely options
    likely: Ints
    is_likely: Mask
    stale: Ints  # unlikely options that were seen after their envelope was made
    is_stale: Mask
    counts: Ints
    tuning: Floats
    drawn: Ints  # scratch: the options whose draws are in plain.costs
    is_drawn: Mask  # scratch, all False between calls
    trials: Ints  # scratch: an unfinished draw is its cost so far plus Binomial(trials, chance)
    chances: Floats
    heap: Floats  # scratch, m cells
    everything: Mask
    live: bool  # only an agent has offsets, and looking for them reads every option

    def choose(self, turn: Turn, action: Ints) -> int:
        if self.live and turn.has_offsets():
            return self.plain.choose(turn, action)
        posterior: State = turn.posterior
        available, rng = turn.available, turn.rng
        if self.counts[_STALE_COUNT]:
            self.refresh(posterior)
        costs, cut, count = self.plain.costs, self.tuning[_CUT], 0
        for i in self.likely[: self.counts[_LIKELY_COUNT]]:
            if available[i]:
                seen, n = self.shape(posterior, i)
                rate = rng.beta(posterior.a[i], posterior.b[i])
                least, self.trials[count], self.chances[count] = _begun(rate, n, cut - seen, rng)
                costs[count], self.drawn[count] = seen + least, i
                count += 1

        # A Poisson process of rate 1 hits a stretch of length -log(1 - w) with chance w.
        u, previous, draws = rng.uniform(), -1, count
        point = -math.log(u) if 1 - u < self.tree[1] else math.inf  # since -log(u) ≥ 1 - u
        while point < self.tree[1]:
            i, end = _locate(self.tree, point)
            point = max(point, end) + rng.exponential()
            # Rounding can land on a stretch twice, or on an empty one.
            if i > previous and self.tree[len(self.tree) // 2 + i] > 0 and available[i]:
                seen, n = self.shape(posterior, i)
                top, height, slope = (
                    self.tails[i, _TOP],
                    self.tails[i, _HEIGHT],
                    self.tails[i, _SLOPE],
                )
                x = draw_under(posterior.a[i], posterior.b[i], n, top, height, slope, rng)
                if x < math.inf:
                    costs[count], self.drawn[count], self.trials[count] = seen + x, i, 0
                    count += 1
                draws += 1
            previous = max(previous, i)

        m, below, maybe_below = len(self.heap), 0, 0
        for k in range(count):
            # A draw that is within a tie of the cut might tie with one above it.
            below += (costs[k] + self.trials[k]) * (1 + 2 * TIE) <= cut
            maybe_below += costs[k] <= cut
        for k in range(count):
            if self.trials[k] and (below < m or (maybe_below > m and costs[k] <= cut)):
                costs[k] += rng.binomial(self.trials[k], self.chances[k])
            else:
                costs[k] += self.trials[k] * self.chances[k]  # its mean, for `tune`
        missed = 0
        if below < m:
            missed = self.draw_rest(posterior, available, rng, count) - count
        count += missed

        size = cheapest(costs[:count], self.everything[:count], self.heap, rng, action)
        for k in range(size):
            option, slot = self.drawn[action[k]], k
            while slot and action[slot - 1] > option:
                action[slot] = action[slot - 1]
                slot -= 1
            action[slot] = option
        if size > 0:
            self.tune(self.heap[0], draws, missed)
        return size

    def weigh(self, turn: Turn, action: Ints, law: Law) -> int:
        return self.plain.weigh(turn, action, law)

    def learn(self, turn: Turn, seen: Ints, losses: Floats, size: int) -> None:
        for i in seen:
            self.tails[i, _SCALE] = math.nan
            if not (self.is_likely[i] or self.is_stale[i]):
                self.is_stale[i] = True
                self.stale[self.counts[_STALE_COUNT]] = i
                self.counts[_STALE_COUNT] += 1

    def shape(self, posterior: BetaCounts, i: int) -> tuple[float, int]:
        """What option i's draw starts from, and how many rounds it covers (or RATE)."""
        if self.plain.target == TOTALS:
            return posterior.seen_loss[i], posterior.unseen[i]
        return 0.0, RATE

    def draw_rest(self, posterior: BetaCounts, available: Mask, rng: Rng, count: int) -> int:
        """Draw each option not yet drawn, given that it lies above the cut."""
        for i in self.drawn[:count]:
            self.is_drawn[i] = True
        first_tries = self.chances  # all at once, which is the quicker way
        if self.plain.target == TOTALS:
            posterior.sample_totals(rng, first_tries)
        else:
            posterior.sample_rates(rng, first_tries)
        for j in range(len(available)):
            if available[j] and not self.is_drawn[j]:
                (seen, n), x = self.shape(posterior, j), first_tries[j]
                while x <= seen + self.tails[j, _TOP]:
                    x = seen + _direct(posterior.a[j], posterior.b[j], n, rng)
                self.plain.costs[count], self.drawn[count] = x, j
                count += 1
            self.is_drawn[j] = False
        return count

    def refresh(self, posterior: BetaCounts) -> None:
        """Make the envelopes of stale options, or move them among the likely."""
        cut, stale = self.tuning[_CUT], self.counts[_STALE_COUNT]
        for i in self.stale[:stale]:
            a, b = posterior.a[i], posterior.b[i]
            seen, n = self.shape(posterior, i)
            top = cut if n == RATE else np.floor(cut - seen)
            self.tails[i, _TOP], mass = top, 0.0 if top < 0 else 1.0
            if (0 < top < 1 if n == RATE else 0 <= top < n) and max(a + b, n) <= MAX_COUNT:
                if math.isnan(self.tails[i, _SCALE]):
                    self.tails[i, _SCALE] = log_scale(a, b, n)
                mass, height, slope = envelope(a, b, n, self.tails[i, _SCALE], top)
                self.tails[i, _HEIGHT], self.tails[i, _SLOPE] = height, slope
            self.is_stale[i], self.is_likely[i] = False, not mass < _LIKELY
            if self.is_likely[i]:
                self.likely[self.counts[_LIKELY_COUNT]] = i
                self.counts[_LIKELY_COUNT] += 1
            _set_rate(self.tree, i, 0.0 if self.is_likely[i] else -math.log1p(-mass))
        self.counts[_STALE_COUNT] = 0

    def tune(self, winner: float, draws: int, missed: int) -> None:
        """Note the m-th least draw. Now and then, put the cut a margin of deviations above it."""
        tuning, d = self.tuning, len(self.likely)
        tuning[_ROUNDS] += 1
        tuning[_DRAWS] += draws + missed + 1
        tuning[_MISSED_DRAWS] += missed
        step = winner - tuning[_MEAN]
        tuning[_MEAN] += step / tuning[_ROUNDS]
        tuning[_SQUARES] += step * (winner - tuning[_MEAN])

        patience = max(_PATIENCE * d, _PATIENCE_SHARE * tuning[_ALL_DRAWS])
        if tuning[_DRAWS] < patience:
            return
        wasted = tuning[_DRAWS] - (len(self.heap) + 1) * tuning[_ROUNDS]
        if tuning[_MISSED_DRAWS] > _MANY_MISSES * wasted:
            tuning[_MARGIN] += 0.5
        elif tuning[_MISSED_DRAWS] < _FEW_MISSES * wasted:
            tuning[_MARGIN] = max(tuning[_MARGIN] - 0.25, 0.5)
        deviation = math.sqrt(tuning[_SQUARES] / tuning[_ROUNDS])
        tuning[_CUT] = (tuning[_MEAN] + tuning[_MARGIN] * deviation) * (1 + 4 * TIE)
        tuning[_ALL_DRAWS] += tuning[_DRAWS]
        tuning[_ROUNDS:] = 0
        for i in range(d):
            self.stale[i], self.is_stale[i], self.is_likely[i] = i, True, False
        self.counts[_LIKELY_COUNT], self.counts[_STALE_COUNT] = 0, d
