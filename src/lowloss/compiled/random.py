"""Random numbers whose whole state is one word in an array.

NumPy's Generator costs 11 µs to pass into compiled code, and cannot cheaply start a new stream.
Here every decision has a stream of its own, named by (key, run, number), so results do not
depend on threads, processes or restarts.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, Ints, constant
from lowloss.base.checks import whole
from lowloss.compiled.jit import inlined, kernel, state

# SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's mixer 13.
_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)
# 1,024 steps: more numbers than any one draw will use.
_STRETCH = _STEP << np.uint64(10)

# A ziggurat (Marsaglia and Tsang, 2000): 256 layers of equal area under the normal density.
_LAYERS = 256
_TAIL = 3.6541528853610088
_AREA = 0.004928673233974658

# Below this mean, counting up from zero is faster than rejection, which also needs it.
_FEW_SUCCESSES = 10.0
_LOG_FACTORIALS = constant([math.lgamma(k + 1) for k in range(2048)])
_LOG_ROOT_TAU = math.log(math.tau) / 2


def _layer_widths() -> Floats:
    widths = [_AREA / math.exp(-(_TAIL**2) / 2), _TAIL]
    while len(widths) < _LAYERS:
        height = _AREA / widths[-1] + math.exp(-(widths[-1] ** 2) / 2)
        widths.append(math.sqrt(-2 * math.log(height)))
    return constant([*widths, 0.0])


_WIDTHS = _layer_widths()
# NumPy's exp rounds differently from one CPU to the next, which would change the code's hash.
_HEIGHTS = constant([math.exp(-width * width / 2) for width in _WIDTHS])


def key_of(seed: int | None) -> int:
    """The 63-bit key of a user's seed; a fresh one from the system for None."""
    sequence = np.random.SeedSequence(None if seed is None else whole("seed", seed, 0))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1


def new_rng(key: int = 0) -> "Rng":
    """A generator at the start of `key`'s stream."""
    return Rng(np.array([key], np.uint64))


@inlined
def _mixed(word: np.uint64) -> np.uint64:
    word = (word ^ (word >> np.uint64(30))) * _MIX_1
    word = (word ^ (word >> np.uint64(27))) * _MIX_2
    return word ^ (word >> np.uint64(31))


@inlined
def _next(word: NDArray[np.uint64]) -> np.uint64:
    word[0] += _STEP
    return _mixed(word[0])


@inlined
def _unit(bits: np.uint64) -> float:
    return float((np.int64(bits >> np.uint64(12)) + 0.5) * 2.0**-52)


@inlined
def _uniform(word: NDArray[np.uint64]) -> float:
    return _unit(_next(word))


@inlined
def _in_layer(bits: np.uint64) -> tuple[int, float]:
    """A layer of the ziggurat, and a point across it."""
    layer = int(np.int64(bits) & (_LAYERS - 1))
    return layer, float((np.int64(bits) >> 11) * 2.0**-52 * _WIDTHS[layer])


@inlined
def _normal(word: NDArray[np.uint64]) -> float:
    while True:
        layer, x = _in_layer(_next(word))
        if abs(x) < _WIDTHS[layer + 1]:
            return x
        x = _normal_edge(word, layer, x)
        if not math.isnan(x):
            return x


@kernel
def _normal_edge(word: NDArray[np.uint64], layer: int, x: float) -> float:
    """The rare draw that falls in the tail or in a layer's ragged end; NaN to draw again."""
    if layer == 0:
        while True:
            excess = -math.log(_uniform(word)) / _TAIL
            if -2 * math.log(_uniform(word)) > excess * excess:
                return math.copysign(_TAIL + excess, x)
    height = _HEIGHTS[layer] + _uniform(word) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer])
    return x if height < math.exp(-x * x / 2) else math.nan


@inlined
def _surely_accepted(x: float, root: float, centre: float, u: float) -> bool:
    """A squeeze for `_gamma` that, unlike its authors', tightens as the shape grows.

    Three terms of log(root) leave a log acceptance of at least -x⁴ / (108 centre min(root, 1)).
    """
    return (x * x) * (x * x) < (1 - u) * 108 * centre * min(root, 1.0)


@inlined
def _gamma(word: NDArray[np.uint64], shape: float) -> float:
    """Marsaglia and Tsang's method, for shape ≥ 1."""
    centre = shape - 1 / 3
    spread = 1 / math.sqrt(9 * centre)
    while True:
        x = _normal(word)
        root = 1 + spread * x
        if root > 0:
            cube, square, u = root * root * root, x * x, _uniform(word)
            if _surely_accepted(x, root, centre, u):
                return centre * cube
            if math.log(u) < square / 2 + centre * (1 - cube + math.log(cube)):
                return centre * cube


@inlined
def _first_gamma(start: np.uint64, shape: float) -> tuple[float, bool]:
    """The first try of `_gamma` on the stream at `start`, and whether it is surely accepted."""
    layer, x = _in_layer(_mixed(start + _STEP))
    centre, u = max(shape, 1.0) - 1 / 3, _unit(_mixed(start + _STEP + _STEP))
    root = 1 + x / math.sqrt(9 * centre)
    sure = (abs(x) < _WIDTHS[layer + 1]) & _surely_accepted(x, root, centre, u)
    return centre * root * root * root, bool(sure & (shape >= 1))


@kernel
def _betas(rng: "Rng", a: Floats, b: Floats, out: Floats) -> None:
    """`Rng.beta` of each cell, in two passes like those of `_binomials`."""
    start = rng.word[0]
    for i in range(len(out)):
        own = start + np.uint64(i) * _STRETCH
        x, sure_x = _first_gamma(own, a[i])
        y, sure_y = _first_gamma(own + _STEP + _STEP, b[i])
        out[i] = x / (x + y) if sure_x & sure_y else -1.0
    for i in range(len(out)):
        if out[i] < 0:
            rng.word[0] = start + np.uint64(i) * _STRETCH
            out[i] = rng.beta(a[i], b[i])
    rng.word[0] = start + np.uint64(len(out)) * _STRETCH


@inlined
def _log_factorial(k: int) -> float:
    if k < len(_LOG_FACTORIALS):
        return float(_LOG_FACTORIALS[k])
    # Past the table, Stirling's next term is below rounding.
    return (k + 0.5) * math.log(k) - k + _LOG_ROOT_TAU + 1 / (12 * k)


@inlined
def _least_height(distance: float, variance: float) -> float:
    """A lower bound, with no logarithm in it, on a binomial's mass over that of its mode.

    The bound on its log is Kachitvichyanukul and Schmeiser's (1988), and exp(-x) ≥ (1 - x/64)^64.
    """
    slack = ((distance / 3 + 0.625) * distance + 1 / 6) / variance + 0.5
    height = max(1 - distance / variance * (distance / 2 + slack) / 64, 0.0)
    for _ in range(6):
        height *= height
    return height if distance < variance / 2 - 1 else 0.0


@inlined
def _proposal(n: int, p: float, u: float, v: float) -> tuple[float, bool, float]:
    """One try of Hörmann's transformed rejection (BTRS, 1993), from two uniform numbers.

    Gives the point, whether it is surely accepted, and the height that the law must reach if not.
    """
    variance = n * p * (1 - p)
    spread = math.sqrt(variance)
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    inside = 0.5 - abs(u - 0.5)
    x = (2 * a / inside + b) * (u - 0.5) + n * p + 0.5
    height = v * (2.83 + 5.1 / b) * spread / (a / (inside * inside) + b)
    least = _least_height(abs(np.floor(x) - np.floor((n + 1) * p)), variance)
    return x, ((inside >= 0.07) & (v <= 0.92 - 4.2 / b)) | (height < least), height


@kernel
def _binomial(word: NDArray[np.uint64], n: int, chance: float) -> int:
    p = min(chance, 1 - chance)
    odds = p / (1 - p)
    if n * p < _FEW_SUCCESSES:
        k, mass, u = 0, math.exp(n * math.log1p(-p)), _uniform(word)
        while u > mass > 0 and k < n:
            u -= mass
            k += 1
            mass *= odds * (n - k + 1) / k
    else:
        mode = int((n + 1) * p)
        while True:
            x, sure, height = _proposal(n, p, _uniform(word), _uniform(word))
            if 0 <= x < n + 1:
                k = int(x)
                if sure:
                    break
                peak = _log_factorial(mode) + _log_factorial(n - mode)
                ways = peak - _log_factorial(k) - _log_factorial(n - k)
                if math.log(height) <= ways + (k - mode) * math.log(odds):
                    break
    return k if chance <= 0.5 else n - k


@kernel
def _binomials(word: NDArray[np.uint64], n: Ints, out: Floats) -> None:
    """`_binomial` of each cell, on a stretch of the stream of its own.

    Most first tries succeed. A loop of those alone has no branch, so it runs on vector units;
    it marks its results by their sign, and the other cells are then drawn from the start.
    """
    start = word[0]
    for i in range(len(out)):
        own, p = start + np.uint64(i) * _STRETCH, min(out[i], 1 - out[i])
        u, v = _unit(_mixed(own + _STEP)), _unit(_mixed(own + _STEP + _STEP))
        x, sure, _ = _proposal(n[i], p, u, v)
        k = np.floor(x) if out[i] <= 0.5 else n[i] - np.floor(x)
        out[i] = -1 - k if sure & (n[i] * p >= _FEW_SUCCESSES) else out[i]
    for i in range(len(out)):
        word[0] = start + np.uint64(i) * _STRETCH
        out[i] = -1 - out[i] if out[i] < 0 else _binomial(word, n[i], out[i])
    word[0] = start + np.uint64(len(out)) * _STRETCH


@state()
class Rng(NamedTuple):
    """A stream of random numbers."""

    word: NDArray[np.uint64]

    def restart(self, key: int, run: int, number: int) -> None:
        """Go to the start of the stream with this name."""
        name = _mixed(np.uint64(key) + np.uint64(run) * _STEP)
        self.word[0] = _mixed(name + np.uint64(np.int64(number)) * _STEP)

    def key(self) -> int:
        """63 random bits, to seed another generator."""
        return int(np.int64(_next(self.word) >> np.uint64(1)))

    def uniform(self) -> float:
        """Uniform on (0, 1): never 0 or 1."""
        return _uniform(self.word)

    def below(self, n: int) -> int:
        """Uniform on 0, ..., n - 1."""
        return min(int(_uniform(self.word) * n), n - 1)

    def exponential(self) -> float:
        return -math.log(_uniform(self.word))

    def normal(self) -> float:
        return _normal(self.word)

    def gamma(self, shape: float) -> float:
        if shape >= 1:
            return _gamma(self.word, shape)
        return _gamma(self.word, shape + 1) * math.exp(math.log(_uniform(self.word)) / shape)

    def beta(self, a: float, b: float) -> float:
        x = _gamma(self.word, a if a >= 1 else a + 1)
        y = _gamma(self.word, b if b >= 1 else b + 1)
        if a >= 1 and b >= 1:
            return x / (x + y)
        # Small shapes give Gamma draws that underflow, so take their ratio in logs.
        shrink_x = math.log(_uniform(self.word)) / a if a < 1 else 0.0
        shrink_y = math.log(_uniform(self.word)) / b if b < 1 else 0.0
        return float(1 / (1 + y / x * np.exp(shrink_y - shrink_x)))

    def betas(self, a: Floats, b: Floats, out: Floats) -> None:
        _betas(self, a, b, out)

    def binomial(self, n: int, p: float) -> int:
        return _binomial(self.word, n, p)

    def binomials(self, n: Ints, out: Floats) -> None:
        """Replace each chance out[i] with a draw of Binomial(n[i], out[i])."""
        _binomials(self.word, n, out)

    def weighted(self, weights: Floats) -> int:
        """An index, with chance in proportion to its weight. Never one of weight 0."""
        total = 0.0
        for weight in weights:
            total += weight
        rest, last = total * _uniform(self.word), 0
        for i in range(len(weights)):
            if weights[i] > 0:
                last = i
                rest -= weights[i]
                if rest <= 0:
                    break
        return last
