"""The regret bounds as plain arithmetic, with explicit constants.

The paper states Theorems 7 to 15 up to O(·). The constants here come from following its steps and
keeping them. Throughout, d counts the options, T the rounds, `mean` is an upper bound on E[L*], and
`cap` (c) bounds L* almost surely. A parameter that only the analysis uses (γ, ε) may be an array:
every entry then gives a valid bound.

Derivations. Write g(i) for how much lower option i's expected loss in a round is, given that i is
in the best action, or 0 if it is not lower. For plain sampling, r ≤ Σ p g. Let h = -Σ p log p.

- √T bounds. Seeing option i with chance q lowers h by at least 2 p q g², by Pinsker's inequality.
  Cauchy–Schwarz leaves the factor Σ p/q, which is at most d, or mas with a graph. For eq. 72,
  options with p < 1/(dT) cost at most 1 in all, and the rest meet its assumption. That inequality
  is quoted by the paper, and is not proved again here.
- A, an option's cost while p ≤ γ. Fix the table, and let N be that cost so far. Then exp(N − (e −
  1) γ × its loss while rare) is a supermartingale, so E[p e^N] ≤ exp((e − 1) γ c). Once N is log T
  past that exponent, the option is expected to be played once more at most.
- B(x), an option's loss while common, weighted by the chance that it holds a rank whose total is at
  most x, given that it is in the best action. Let U be the importance-weighted estimate of that
  loss. For λ > 0, the chance of such a rank times exp(λγU − γ (e^λ − 1) x) lies under a
  supermartingale that starts at 1 or less. Doob's inequality and an integral over U give (e^λ − 1)
  x / λ + k / (λγ) + 1/γ, with k = 2 + log(1/γ). Bernstein's choice of λ gives B.
- Theorems 7, 8, 10 and 11. Rare options cost d A. On the others apply Cauchy–Schwarz: one factor is
  the potential's rise (Proposition 4), and Hölder's inequality splits the other between d B and the
  player's own loss, L + R. The rank blocks share that loss, which gives the powers in C.
- Theorems 9 and 12. Split p g in the shares ε : p. The first parts add up to at most X. The second
  go through Proposition 4 with the potential −log(p + ε). No cap is needed.
- Theorems 13 and 14. Rare options are never played, so d A drops out, and T with it. The others are
  played at most ρ = 1 / (1 − γ d) times too often.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowloss.base.arrays import Floats
from lowloss.theory.rarity import rank_blocks

# Each step of `root` shrinks the error at least twofold, so this reaches the precision of a float.
ROOT_STEPS = 60


@dataclass(frozen=True)
class Shape:
    """A game's dimensions. Actions hold from `smallest` to `largest` of the `d` options."""

    d: int
    smallest: int
    largest: int

    def flattest(self, peak: float) -> float:
        """The chance p that maximises d·g(p), for a concave g that peaks at `peak`.

        By Jensen's inequality no prior has a larger Σ g(p(i)), since Σ p(i) is an action's size.
        """
        return min(max(peak, self.smallest / self.d), self.largest / self.d)

    def most_entropy(self) -> float:
        """The largest -Σ p(i) log p(i), which for equal sizes is m log(d/m)."""
        p = self.flattest(1 / math.e)
        return -self.d * p * math.log(p) if p else 0.0

    def most_tsallis(self) -> float:
        """The largest Σ (√p(i) - p(i)), which for equal sizes is √(md) - m."""
        p = self.flattest(1 / 4)
        return self.d * (math.sqrt(p) - p)

    def most_barrier(self, epsilon: float) -> float:
        """The largest `log_barrier`."""
        slope = math.log1p(1 / epsilon)
        p = self.flattest(1 / slope - epsilon)
        return max(0.0, self.d * (math.log1p(p / epsilon) - p * slope))

    def partitions(self) -> list[list[tuple[int, "Shape"]]]:
        """Two ways to split the best action's ranks: whole, and dyadic (eq. 49).

        A block is its first rank, and the shape of the options that hold its ranks.
        """
        dyadic = []
        for ranks in rank_blocks(self.largest):
            sure = len(range(ranks.start, min(ranks.stop, self.smallest + 1)))
            dyadic.append((ranks.start, Shape(self.d, sure, len(ranks))))
        return [[(1, self)], dyadic]


def first_order(mean: float, information: float) -> float:
    """√(2 L H) + 2 H: Theorem 5 with the Shannon entropy, and eq. 16 with the coordinate one."""
    return math.sqrt(2 * mean * information) + 2 * information


def quadratic_root(x: Any, y: Any, z: Any) -> Any:
    """The largest R with R ≤ x + y √(z + R): Lemma 8, corrected."""
    return x + y**2 / 2 + y * np.sqrt(y**2 / 4 + x + z)


def root(x: Any, c: Any, mean: float, power: float) -> Any:
    """The largest R with R ≤ x + c (mean + R)^power, for a power of at most 1/2, from above."""
    # At this R, mean + R is at least twice x + mean and twice the last term, so R is too large.
    # The right side is increasing, so every iterate stays too large, and so stays a valid bound.
    regret = np.maximum(2 * (x + mean), (2 * c) ** (1 / (1 - power))) - mean
    for _ in range(ROOT_STEPS):
        regret = x + c * (mean + regret) ** power
    return regret


def rare_loss(gamma: Any, horizon: int, cap: float) -> Any:
    """A: what one option is expected to cost while p(i) ≤ γ. Sharpens Theorem 6A."""
    return np.minimum(gamma * horizon, (math.e - 1) * gamma * cap + math.log(horizon) + 2)


def common_loss(gamma: Any, cap: float) -> Any:
    """B: what one option is expected to lose while common. Sharpens Theorem 6B and Lemma 11."""
    k = 2 - np.log(gamma)
    return cap + np.sqrt(2 * cap * k / gamma) + (1 + k / 3) / gamma


def shannon(d: int, horizon: int, cap: float, entropy: float, gamma: Any) -> Any:
    """Theorem 7: d A + √(2 H d B)."""
    return d * rare_loss(gamma, horizon, cap) + np.sqrt(2 * entropy * d * common_loss(gamma, cap))


def tsallis(
    d: int, horizon: int, mean: float, cap: float, entropy: float, alpha: float, gamma: Any
) -> Any:
    """Theorem 8, with `entropy` the Tsallis entropy of order `alpha`."""
    scale = np.sqrt(2 * entropy * (d * common_loss(gamma, cap)) ** alpha)
    return root(d * rare_loss(gamma, horizon, cap), scale, mean, (1 - alpha) / 2)


def barrier(shape: Shape, horizon: int, mean: float, rise: Any, epsilon: Any) -> Any:
    """Theorems 9 and 12: X + D + √(D² + 2 D (L + X)), with D the `log_barrier` of the prior."""
    d, m = shape.d, shape.largest
    unexplained = epsilon * horizon * d * m / (m + epsilon * d)
    return quadratic_root(unexplained, np.sqrt(2 * rise), mean)


def ranked_shannon(shape: Shape, horizon: int, cap: float, gamma: Any) -> Any:
    """Theorem 10: d A + Σ over rank blocks of √(2 n log(d/n) d B(cap/s))."""
    sums = [
        sum(
            np.sqrt(2 * block.most_entropy() * shape.d * common_loss(gamma, cap / first))
            for first, block in blocks
        )
        for blocks in shape.partitions()
    ]
    return shape.d * rare_loss(gamma, horizon, cap) + np.min(sums, axis=0)


def ranked_tsallis(shape: Shape, horizon: int, mean: float, cap: float, gamma: Any) -> Any:
    """Theorem 11: the largest R with R ≤ d A + C (L + R)^(1/4)."""
    rare = shape.d * rare_loss(gamma, horizon, cap)
    return root(rare, _tsallis_scale(shape, cap, gamma), mean, 1 / 4)


def thresholded(shape: Shape, mean: float, cap: float, gamma: Any) -> Any:
    """Theorems 13 and 14, for the threshold γ < 1/d that is played. The horizon does not enter."""
    boost = 1 / (1 - gamma * shape.d)
    scale = boost ** (1 / 4) * _tsallis_scale(shape, cap, gamma)
    return root((boost - 1) * mean, scale, mean, 1 / 4)


def directed_graphs(d: int, entropy: float, independence: Floats, rounds: Floats) -> float:
    """Theorem 15 through eq. 72, where `rounds[k]` rounds have the number `independence[k]`."""
    terms = independence * np.log(4 * d**2 * rounds.sum() / independence)
    return 1 + math.sqrt(2 * entropy * float(rounds @ terms))


def _tsallis_scale(shape: Shape, cap: float, gamma: Any) -> Any:
    """C: Hölder's inequality over the rank blocks, which share the player's loss between them."""
    sums = [
        sum(
            (8 * block.most_tsallis()) ** (2 / 3)
            * (shape.d * common_loss(gamma, cap / first)) ** (1 / 3)
            for first, block in blocks
        )
        for blocks in shape.partitions()
    ]
    return np.min(sums, axis=0) ** (3 / 4)
