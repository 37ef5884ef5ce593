"""The kernel language does what its Python says, or refuses to compile."""

import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzzyfrac.jit import (
    Int,
    Pack,
    Variable,
    Workspace,
    choose,
    kernel,
    loop,
    product,
    repeat_while,
    subroutine,
    switch,
    when,
)
from fuzzyfrac.jit.emitter import KernelError


@kernel
def control_flow(scratch, n, out):
    total, odd = Variable(Int.of(0)), Variable(Int.of(0))
    for i in loop(3, n, 2):
        total += i
    for i in loop(n):
        with when((i % 2 == 1) & ~(i == 5)):
            odd += 1
    halvings, left = Variable(Int.of(0)), Variable(n)
    with repeat_while(lambda: left.value > 1):
        left.value = left.value // 2
        halvings += 1
    out[0], out[1], out[2], out[3] = total.value, odd.value, halvings.value, choose(n > 4, n, 4 - n)
    for case in switch(n % 4, [10, 20, 10]):
        out[4] = case


@given(st.integers(0, 200))
def test_control_flow_is_pythons(n):
    control_flow(Workspace(), n, out := np.zeros(5, np.int64))
    odd = sum(i % 2 == 1 and i != 5 for i in range(n))
    rest = [max(n.bit_length() - 1, 0), n if n > 4 else 4 - n, [10, 20, 10, 0][n % 4]]
    assert out.tolist() == [sum(range(3, n, 2)), odd, *rest]


@kernel
def multiply(scratch, a, b, out):
    product(
        (*a.shape, b.shape[1]),
        lambda i, k: a[i, k],
        lambda k, j: b[k, j],
        lambda i, j, total: out.__setitem__((i, j), total),
    )


@given(st.integers(0, 19), st.integers(0, 9), st.integers(0, 11))
def test_a_product_of_any_shape(height, length, width):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, shape) + 0.0 for shape in ((height, length), (length, width)))
    multiply(Workspace(), a, b, out := np.full((height, width), np.nan))
    np.testing.assert_array_equal(out, a @ b)


@kernel
def move(scratch, x, count, stride, out):
    kept = scratch.packs(count + 1)
    scratch.claim()
    kept[count] = x.read(0, count)
    out.write(0, kept[count], count, stride)
    out[out.size - 1] = kept[count].fold()


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("count", [0, 1, 5, 8])
def test_partial_reads_and_writes_touch_nothing_else(count, stride):
    x, expected = np.arange(1.0, 9), np.full(30, -1.0)
    move(Workspace(), x, count, stride, out := expected.copy())
    expected[: count * stride : stride], expected[-1] = x[:count], x[:count].sum()
    np.testing.assert_array_equal(out, expected)


def test_asking_for_more_scratch_space_keeps_no_argument_alive():
    x, out, workspace = np.ones(8), np.ones(30), Workspace()
    move(workspace, x, 8, 1, out)
    before, workspace.buffer = sys.getrefcount(out), np.empty(0)
    move(workspace, x, 8, 1, out)
    assert sys.getrefcount(out) == before


def accumulates_by_assignment(scratch, x):
    total = x[0]
    for i in loop(x.size):
        total = total + x[i]


def accumulates_on_a_number(scratch, x):
    total = 0.0
    for i in loop(x.size):
        total = total + x[i]


def sets_a_flag(scratch, x):
    found = 0
    with when(x.size > 3):
        found = 1
    x[0] = found


def carries_to_the_next_turn(scratch, x):
    previous = x[0]
    for i in loop(x.size):
        x[i], previous = previous, x[i]


def reads_after_the_block(scratch, x):
    with when(x.size > 3):
        inner = x[1]
    x[0] = inner


def reads_a_view_after_the_loop(scratch, x):
    for i in loop(x.size):
        view = x.part(i, 1)
    view[0] = 1.0


def breaks(scratch, x):
    for i in loop(x.size):
        x[i] = 0.0
        break


def branches_in_python(scratch, x):
    if x.size > 3:
        x[0] = 0.0


def branches_on_lanes(scratch, x):
    with when(x[0] > 3):
        x[0] = 0.0


def indexes_with_a_float(scratch, x):
    x[0.5] = 0.0


def stores_an_integer_as_a_double(scratch, x):
    x[0] = x.size


def has_too_few_indices(scratch, x):
    x.part(0, 2, 2)[0] = 0.0


def counts_down(scratch, x):
    for i in loop(x.size, 0, -1):
        x[i] = 0.0


def skips_the_claim(scratch, x):
    scratch.packs(x.size)[0] = 0.0


def takes_scratch_late(scratch, x):
    scratch.claim()
    scratch.packs(x.size)


def calls_what_is_missing(scratch, x):
    x[0] = np.arcsinh(Pack.of(1))


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        (accumulates_by_assignment, "'total'.*Variable"),
        (accumulates_on_a_number, "'total'.*Variable"),
        (sets_a_flag, "'found'.*Variable"),
        (carries_to_the_next_turn, "'previous'.*Variable"),
        (reads_after_the_block, "outside the block"),
        (reads_a_view_after_the_loop, "outside the block"),
        (breaks, "break"),
        (branches_in_python, "use `when`"),
        (branches_on_lanes, "any"),
        (indexes_with_a_float, "integer"),
        (stores_an_integer_as_a_double, "pack"),
        (has_too_few_indices, "2 indices"),
        (counts_down, "positive"),
        (skips_the_claim, "before `claim`"),
        (takes_scratch_late, "before `claim`"),
        (calls_what_is_missing, "arcsinh"),
    ],
)
def test_what_would_miscompile_is_refused(body, advice):
    with pytest.raises(KernelError, match=advice):
        kernel(body)(Workspace(), np.zeros(4))


@pytest.mark.parametrize("array", [np.zeros(4, np.float32), np.zeros(8)[::2]])
def test_an_array_of_another_layout_is_refused(array):
    with pytest.raises(KernelError, match="cannot take"):
        kernel(lambda scratch, x: None)(Workspace(), array)


class Tally:
    def __init__(self, scratch, out):
        self.calls, self.out, self.total = scratch.integer(), out, Variable(0.0)

    @subroutine
    def add(self, term):
        self.calls.value += 1
        self.total += term

    @subroutine
    def add_lanes(self, count):
        for lane in loop(count):
            self.add(Pack.of_lanes([1, 2, 4, 8, 16, 32, 64, 128]).lane(lane))
        self.out[0] = self.total.value


@kernel
def tally(scratch, n, is_first, out):
    own = Tally(scratch, out)
    scratch.claim()
    with when(is_first > 0):
        own.calls.value = 0
        own.add(Pack.of(1000))
    own.add_lanes(n)
    own.add_lanes(2)
    out[1] = own.calls.value.as_pack()


def test_subroutines_share_the_kernels_values_and_cells_outlast_a_call():
    workspace, out = Workspace(), np.zeros(2)
    tally(workspace, 4, 1, out)
    assert out.tolist() == [1018, 7]
    tally(workspace, 3, 0, out)
    assert out.tolist() == [10, 12]
