"""States and kernels behave alike, compiled or not."""

import copy
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from numba.extending import intrinsic

from lowloss.base.arrays import constant
from lowloss.compiled.jit import bind, bind_to, is_compiled, kernel, state
from lowloss.compiled.memory import pack


@state()
class Counter(NamedTuple):
    count: np.ndarray
    step: np.ndarray

    def bump(self):
        self.count[0] += self.step[0]


@kernel
def bump_twice(counter):
    counter.bump()
    counter.bump()


def test_namesakes_are_refused():
    with pytest.raises(TypeError, match="Counter is already in"):
        state()(NamedTuple("Counter", [("count", np.ndarray), ("step", np.ndarray)]))


def test_a_plain_namesake_runs_its_own_code():
    compiled = globals()["Counter"](np.zeros(1), np.ones(1))

    class Counter(NamedTuple):
        count: np.ndarray
        step: np.ndarray

        def bump(self):
            self.count[0] -= self.step[0]

    plain = Counter(np.zeros(1), np.ones(1))
    bump_twice(compiled)
    bump_twice(plain)
    bind_to(bump_twice, plain)()
    assert (is_compiled(compiled), compiled.count[0]) == (True, 2)
    assert (is_compiled(plain), plain.count[0]) == (False, -4)


def test_a_packed_state_is_a_copy_that_its_block_restores():
    original = Counter(np.array([5.0]), constant([2.0]))
    packed, block = pack(original)
    saved = block.copy()
    packed.bump()
    assert (original.count[0], packed.count[0]) == (5, 7)
    assert packed.step is original.step
    block[:] = saved
    assert packed.count[0] == 5


def test_a_bound_state_shares_its_arrays_with_python():
    first, second = Counter(np.zeros(1), np.ones(1)), Counter(np.zeros(1), np.ones(1))
    bump_first, bump_second = bind_to(bump_twice, first), bind_to(bump_twice, second)
    bump_first()
    first.step[0] = 10
    bump_second()
    bump_first()
    bump_twice(second)
    assert (first.count[0], second.count[0]) == (22, 4)


def test_a_bound_state_lives_as_long_as_its_function_and_no_longer():
    counter = Counter(np.zeros(1), np.ones(1))
    bump, count = bind_to(bump_twice, counter), weakref.ref(counter.count)
    bump()
    del counter
    bump()
    assert count()[0] == 4
    del bump
    assert count() is None


def test_a_deep_copy_of_a_bound_state_leaves_the_original_alone():
    counter = Counter(np.zeros(1), np.ones(1))
    bump = bind_to(bump_twice, counter)
    bump()
    twin, bump_twin = copy.deepcopy((counter, bump))
    bump_twin()
    assert (counter.count[0], twin.count[0]) == (2, 4)


@state()
class Assorted(NamedTuple):
    flag: bool
    small: np.float32
    grid: np.ndarray
    pair: tuple
    counter: Counter


@kernel
def _read_all(assorted):
    flag, small, grid, (number, inner), counter = assorted
    inner.bump()
    twin = Counter(counter.count, inner.count)
    twin.bump()
    return flag, small, grid[1, 2], grid[:, 1].sum(), grid.size, number, assorted.counter.count[0]


@pytest.mark.parametrize("view", [np.array, np.asfortranarray, lambda grid: grid[::-1, ::2]])
def test_compiled_code_reads_every_kind_of_field(view):
    grid = view(np.arange(18, dtype=np.int16).reshape(3, 6))
    inner, counter = Counter(np.zeros(1), np.ones(1)), Counter(np.zeros(1), np.ones(1))
    assorted = Assorted(True, np.float32(0.5), grid, (-7, inner), counter)
    fixed = True, 0.5, grid[1, 2], grid[:, 1].sum(), grid.size, -7
    read = bind_to(_read_all, assorted)
    assert [read(), read(), _read_all(assorted)] == [(*fixed, count) for count in (1, 3, 6)]


def test_a_state_unlike_its_example_is_refused():
    bump = bind(bump_twice, Counter(np.zeros(1), np.ones(1)))
    with pytest.raises(TypeError, match="unlike its example"):
        bump(Counter(np.zeros(1), 1.0))


@intrinsic
def _plus_one(typing, x):
    return x(x), lambda context, builder, *call: context.compile_internal(
        builder, lambda x: x + 1, *call
    )


@intrinsic
def _twice_the_next(typing, x):
    return x(x), lambda context, builder, *call: context.compile_internal(
        builder, lambda x: 2 * _plus_one(x), *call
    )


@kernel
def _through_two_helpers(x):
    return _twice_the_next(x)


def test_a_helper_of_numbas_that_calls_another_is_linked_whole():
    """Some releases of Numba implement `array.sum` in this way."""
    assert _through_two_helpers(20) == 42
