"""What context adds to the model's forecast, by the names of options and features."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowloss.base.arrays import Floats, Ints
from lowloss.base.checks import Option, positions
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import bind_to
from lowloss.compiled.random import new_rng
from lowloss.context import step
from lowloss.context.features import MAX_FEATURES, Context, Kind
from lowloss.context.forest import KNOWN, TREES, grow, new_forest
from lowloss.context.layout import Layout
from lowloss.context.linear import new_linear
from lowloss.context.segments import NUMBER, new_segments
from lowloss.context.stack import MEMORY, TERMS, Terms, new_stack
from lowloss.models.forecast import EVIDENCE_ROWS, new_forecast

MAX_OPTIONS = 1000
# Limits on memory: the most reports in the window, nodes in a tree, segments, and entries of the
# regression's covariance. Each shrinks as options grow many, so that it times the options stays
# within the second number.
_WINDOW, _NODES = (MEMORY, 1 << 21), (1024, 1 << 16)
_SEGMENTS, _COUPLINGS = (32_768, 1 << 19), (1 << 12, 1 << 16)

# The arrays that hold what was learned, each with the axis that goes by option, if any.
_BY_SEGMENT = {"segments.tallies": 3, "segments.runs": 1, "segments.clocks": None}
LEARNED = {
    "reports": None,
    "tally": 1,
    **dict.fromkeys(f"stack.{name}" for name in ("weights", "gram", "moments", "squares", "sums")),
    "linear.samples": None,
    "linear.weights": 0,
    "linear.variances": 0,
    "linear.couplings": 0,
    **_BY_SEGMENT,
    "segments.strengths": 1,
    "forest.columns": None,
    "forest.losses": 1,
}
# These can be grown again from the window, though not exactly as they were.
_TREES = ("forest.counts", "forest.nodes", "forest.tallies")


def check_size(d: int) -> None:
    if d > MAX_OPTIONS:
        raise LowlossError(f"context is for up to {MAX_OPTIONS:,} options, not {d:,}.")


class ContextModel:
    """Forecasts each option's loss on a request, given the model's forecast in `state.base`."""

    def __init__(self, options: tuple[Option, ...]) -> None:
        d = len(options)
        check_size(d)
        self._window, self._nodes, segments, self._couplings = (
            min(most, cells // d) for most, cells in (_WINDOW, _NODES, _SEGMENTS, _COUPLINGS)
        )
        self.options, self.layout = options, Layout(max(segments, 2 * MAX_FEATURES))
        self.evidence = np.zeros((EVIDENCE_ROWS, d))  # for a forecast that decides nothing
        self._hold(self._blank(1))

    @property
    def reports(self) -> int:
        """How many requests it has learned from."""
        return int(self.state.reports[0])

    def forecast(self, context: Context, out: Floats) -> None:
        """Write context's rows of the evidence `out`."""
        self.layout.encode(context, self.state.request)
        self.forecast_encoded(out)

    def learn(self, context: Context, number: int, seen: Ints, losses: Floats) -> bool:
        """After its `forecast`: learn a report. Returns whether `work.local` marks any loss."""
        if self.layout.categories:
            self.visit(context, self.state.request)
        return bool(self._learn(number, seen, losses))

    def visit(self, context: Context, encoded: Floats) -> None:
        """`Layout.visit`, with room for the new segments."""
        self.layout.visit(context, encoded)
        if len(self.layout.segments) >= len(self.state.segments.clocks):
            self._enlarge()

    def extend(self, kinds: Mapping[str, Kind]) -> None:
        """Give places to those of these features that have none."""
        if new := kinds.keys() - self.layout.places:
            # The mapping's order is of no account. The regression knows its first inputs best.
            for name in sorted(new, key=lambda name: (isinstance(kinds[name], int), name)):
                self.layout.add(name, kinds[name])
            self._enlarge()

    def over(self, options: tuple[Option, ...]) -> "ContextModel":
        """A model of other options, which knows by name what this one knows."""
        model = ContextModel(options)
        model.load(*self.save(trees=options == self.options))
        return model

    def save(self, *, trees: bool = True) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """JSON data and arrays for `load`. The `trees` serve only the same options."""
        layout, forest, arrays = self.layout, self.state.forest, dict(_arrays(self.state))
        facts: dict[str, Any] = {
            "options": list(self.options),
            "features": [[name, place.kind] for name, place in layout.places.items()],
            "segments": [list(segment) for segment in layout.segments],
        }
        arrays = {name: arrays[name] for name in (*LEARNED, *(_TREES if trees else ()))}
        for name in _BY_SEGMENT:
            arrays[name] = arrays[name][[0, *layout.segments.values()]]
        rows = self.window_rows()
        window: dict[str, NDArray[Any]] = {
            "forest.columns": forest.columns[:, rows],
            "forest.losses": forest.losses[rows],
        }
        return facts, {**arrays, **window}

    def load(self, facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        """Fill a fresh model. Options are matched by name, and the oldest go if room is short."""
        segments = self.lay_out(facts)
        index, targets = positions(facts["options"]), dict(_arrays(self.state))
        mine = [i for i, option in enumerate(self.options) if option in index]
        theirs = [index[self.options[i]] for i in mine]
        latest = slice(-self._window, None)
        for name, axis in LEARNED.items():
            source = arrays[name]
            if name in _BY_SEGMENT:
                source = source[np.r_[0, len(source) - segments : len(source)]]
            elif name.startswith("forest."):
                source = source[:, latest] if axis is None else source[latest]
            corner: list[Any] = _corner(targets[name], source)
            if axis is not None:
                source, corner[axis] = source.take(theirs, axis), slice(None)
            source = source[*corner]
            if axis is not None:
                corner[axis] = mine
            targets[name][*corner] = source
        forest = self.state.forest
        forest.entered[0] = len(arrays["forest.losses"][latest])
        if _TREES[0] in arrays:
            for name in _TREES:
                targets[name][:] = arrays[name]
        else:
            self.state.segments.runs[:, :, NUMBER] = 0  # They may be another agent's decisions.
            self._grow_all()

    def lay_out(self, facts: Mapping[str, Any]) -> int:
        """Give a fresh model these features and segments. Returns how many segments it kept."""
        kept = facts["segments"][1 - self.layout.rows :]
        self.layout.segments.update({(n, value): k for k, (n, value, *_) in enumerate(kept, 1)})
        if len(self.layout.segments) < len(kept):  # The last rows would lie outside the arrays.
            raise ValueError("a segment is listed twice")
        for name, kind in dict(facts["features"]).items():
            self.layout.add(name, kind)
        self._enlarge()
        return len(kept)

    def window_rows(self) -> Ints:
        """The rows of the window that are in use, oldest first."""
        entered = self.state.forest.entered[0]
        return np.arange(max(entered - self._window, 0), entered) % self._window

    def _grow_all(self) -> None:
        forest = self.state.forest
        known = np.flatnonzero(~np.isnan(forest.columns).all(axis=1))
        forest.counts[KNOWN] = known.max(initial=-1) + 1
        for _ in range(TREES):
            self._grow(self.state.rng)

    def _blank(self, rows: int) -> step.Corrector:
        d, layout = len(self.options), self.layout
        usual, estimates, calm = np.zeros((3, d))
        terms = Terms._make([*np.zeros((2, TERMS, d)), np.zeros(TERMS)])
        return step.Corrector(
            request=np.full(layout.width, np.nan),
            base=new_forecast(d),
            reports=np.zeros(1, np.int64),
            tally=np.zeros((2, d)),
            stack=new_stack(),
            linear=new_linear(d, layout, math.isqrt(self._couplings)),
            segments=new_segments(d, layout, rows),
            forest=new_forest(d, layout, self._window, self._nodes),
            rng=new_rng(),
            work=step.Work(
                usual, estimates, terms, calm, np.zeros(d, np.int64), np.zeros(d, np.bool_)
            ),
        )

    def _enlarge(self) -> None:
        """Move to arrays that have room for the layout, and for as many segments again."""
        old = self.state
        new = self._blank(min(2 * len(self.layout.segments) + 1, self.layout.rows))
        for (_, target), (_, source) in zip(_arrays(new), _arrays(old), strict=True):
            if target.flags.writeable:
                target[*_corner(target, source)] = source
        self._hold(new)

    def _hold(self, state: step.Corrector) -> None:
        self.state, d = state, len(self.options)
        self.forecast_encoded = bind_to(step.forecast, state, self.evidence)
        self._grow = bind_to(grow, state.forest, state.rng)
        self._learn = bind_to(step.learn, state, 0, np.zeros(d, np.int64), np.zeros(d))


def _corner(one: NDArray[Any], other: NDArray[Any]) -> list[slice]:
    """The part that two arrays have in common."""
    return [slice(min(sizes)) for sizes in zip(one.shape, other.shape, strict=True)]


def _arrays(state: Any, prefix: str = "") -> Iterator[tuple[str, NDArray[Any]]]:
    for name, field in zip(state._fields, state, strict=True):
        if isinstance(field, tuple):
            yield from _arrays(field, f"{prefix}{name}.")
        else:
            yield prefix + name, field
