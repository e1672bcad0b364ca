"""The sets of options that meet linear constraints."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from lowloss.actions.base import NO_ACTION, Actions, Minimizer
from lowloss.actions.program import Program
from lowloss.base.arrays import Floats, Ints, Mask
from lowloss.base.checks import (
    Key,
    Option,
    listed,
    number,
    option_names,
    position,
    positions,
    whole,
)
from lowloss.base.errors import LowlossError
from lowloss.compiled.jit import State, plain_state
from lowloss.compiled.random import Rng

Constraint: TypeAlias = tuple[Mapping[Key, float], Literal["<=", ">=", "=="], float]

_SHAPE = '({option: weight}, "<=" or ">=" or "==", bound)'
# Finding which constraints conflict takes one solve for each, so it is left out past this many.
_MOST_TO_EXPLAIN = 50


class Constrained(Actions):
    """The sets of `options` that meet every one of `constraints`, and have size `m` if it is given.

    A constraint is (weights, sense, bound), such as `({"a": 3, "b": 5}, "<=", 6)`. The sense is
    "<=", ">=" or "==". A solve takes milliseconds, where the other sets take microseconds.

    Notes:
        Options that a constraint does not name weigh 0. Picking nothing never loses, so constraints
        that allow it are refused. HiGHS finds the cheapest action, in 60 s at most, unless the `m`
        cheapest options will do. Its answer is checked to 12 digits. Costs closer than about 1e-10
        of the largest tie, and every tied action has a chance.

        Probabilities and thresholds need many solves a decision, so pass `probabilities=False` to
        an agent that does not log them. Some releases of HiGHS print a harmless line that begins
        `HighsMipSolverData::`.
    """

    constraints: tuple[Constraint, ...]
    m: int | None
    _program: Program  # a row for each constraint, and then one for m

    def __init__(
        self,
        options: Iterable[Option] | int,
        constraints: Iterable[Constraint],
        *,
        m: int | None = None,
    ) -> None:
        names = option_names(options)
        m = None if m is None else whole("m", m, 1)
        if m is not None and m > len(names):
            raise LowlossError(f"cannot choose m = {m} of only {len(names)} options.")
        if isinstance(constraints, str | Mapping) or not isinstance(constraints, Iterable):
            raise LowlossError(
                f"constraints must be a list of {_SHAPE}, not {reprlib.repr(constraints)}."
            )
        index = positions(names)
        rules = [
            _checked(rule, names, index, f"constraint {k}") for k, rule in enumerate(constraints)
        ]
        sized: list[Constraint] = [] if m is None else [(dict.fromkeys(names, 1.0), "==", m)]
        program = _program_of(rules + sized, index, m)
        self._set(options=names, constraints=tuple(rules), m=m, _program=program)

        everything, ones = np.ones(len(names), np.bool_), np.ones(len(names))
        if program.allows(~everything):
            raise LowlossError(
                "the constraints allow the empty action, which never loses and so would always be "
                'chosen. Give m, or a ">=" constraint on what must be covered.'
            )
        smallest = program.solve(ones, everything)
        if smallest is None:
            raise LowlossError(f"{self._why_no_action(everything)}.")
        largest = smallest if m else program.solve(-ones, everything)
        assert largest is not None
        self._set(_smallest=int(smallest.sum()), _largest=int(largest.sum()))

    def _start(self) -> State:
        return Solved(self._program)

    def _enumerate(self) -> Iterator[tuple[int, ...]]:
        return self._program.every_set()

    def _why_no_action(self, available: Mask) -> str:
        why = "the constraints cannot be met"
        if not available.all():
            missing = listed(self.options[i] for i in np.flatnonzero(~available))
            why += f" without the unavailable options {missing}"
        conflict, free = list(range(len(self._program.lower))), np.zeros(len(available))
        if len(conflict) > _MOST_TO_EXPLAIN:
            return why
        # Drop each constraint that the conflict survives without.
        for k in reversed(conflict.copy()):
            rest = [other for other in conflict if other != k]
            if rest and self._program.only(rest).solve(free, available) is None:
                conflict = rest
        return f"{why}: no action meets " + " together with ".join(map(self._quote, conflict))

    def _quote(self, k: int) -> str:
        if k == len(self.constraints):
            return f"m = {self.m}"
        _, sense, bound = self.constraints[k]
        return f"constraint {k} ({sense} {bound:.15g})"


def _checked(
    rule: Constraint, names: tuple[Option, ...], index: Mapping[Option, int], where: str
) -> Constraint:
    if not isinstance(rule, tuple | list) or len(rule) != 3:
        raise LowlossError(f"{where} must be {_SHAPE}, not {reprlib.repr(rule)}.")
    weights, sense, bound = rule
    if not hasattr(weights, "items"):
        raise LowlossError(
            f"{where}: the weights must be a dict {{option: weight}}, not {reprlib.repr(weights)}. "
            "To count some options, use dict.fromkeys(options, 1)."
        )
    if not isinstance(sense, str) or sense not in ("<=", ">=", "=="):
        raise LowlossError(f'{where}: the sense must be "<=", ">=" or "==", not {sense!r}.')
    checked = {
        names[position(name, index, where)]: number(f"{where}: the weight of {name!r}", weight)
        for name, weight in weights.items()
    }
    return checked, sense, number(f"{where}: the bound", bound)


def _program_of(rules: list[Constraint], index: Mapping[Option, int], m: int | None) -> Program:
    from scipy.sparse import csr_array

    values: list[float] = []
    lower, upper = np.full(len(rules), -math.inf), np.full(len(rules), math.inf)
    for k, (weights, sense, bound) in enumerate(rules):
        # HiGHS's tolerances are absolute, so bring the weights near 1, by an exact power of 2.
        largest = max(map(abs, weights.values()), default=0.0) or abs(bound)
        shift = 1 - math.frexp(largest)[1]
        values += [math.ldexp(weight, shift) for weight in weights.values()]
        # Past this a bound is met by all or by none, and HiGHS would read a huge one as infinite.
        reach = largest * (len(weights) + 1)
        bound = math.ldexp(min(max(bound, -reach), reach), shift)
        if sense != "<=":
            lower[k] = bound
        if sense != ">=":
            upper[k] = bound
    columns = np.array([index[name] for weights, _, _ in rules for name in weights], np.int32)
    starts = np.cumsum([0, *(len(weights) for weights, _, _ in rules)], dtype=np.int32)
    rows = csr_array((np.array(values), columns, starts), shape=(len(rules), len(index)))
    rows.sort_indices()
    return Program(rows, lower, upper, m)


@plain_state(Minimizer)
class Solved(NamedTuple):
    program: Program

    def minimize(self, costs: Floats, available: Mask, rng: Rng, action: Ints) -> int:
        chosen = self.program.cheapest(costs, available, np.random.default_rng(rng.key()))
        if chosen is None:
            return NO_ACTION
        size = int(chosen.sum())
        action[:size] = np.flatnonzero(chosen)
        return size
