import operator
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fuzzyfrac as ff

corners = st.lists(st.floats(-50, 50), min_size=4, max_size=4).map(sorted)


def test_cuts_of_each_kind():
    assert ff.triangular(0, 1, 3).cut(0.5) == (0.5, 2)
    assert ff.trapezoidal(0, 1, 3, 7).cut(0.5) == (0.5, 5)
    assert ff.trapezoidal(0, 1, 3, 7).center == 2
    assert ff.FuzzyNumber(1, lambda r: 1 - r * r, lambda r: 2.0 if r < 0.6 else 0.0).cut(0.5) == (
        0.25,
        3,
    )


def test_arrays_broadcast_and_index():
    x = ff.triangular(0, [[1], [2]], [3, 4, 5])
    assert x.shape == (2, 3)
    assert x.cut([[0, 0.5]])[0].shape == (2, 3, 1, 2)
    assert x[1, 2].cut(0.5) == (1, 3.5)
    assert np.tanh(x)[1, 2].cut(0.5) == pytest.approx(np.tanh([1, 3.5]))
    assert [part.shape for part in x] == [(3,), (3,)]


def test_membership():
    np.testing.assert_array_equal(
        ff.trapezoidal(0, 1, 3, 7).membership([-1, 0, 0.5, 2, 6, 9]), [0, 0, 0.5, 1, 0.25, 0]
    )
    assert ff.triangular(1, 1, 1).membership([1, 1.1]).tolist() == [1, 0]
    curved = np.exp(ff.triangular([0, 0], 1, [2, 3]))
    np.testing.assert_allclose(
        curved.membership(np.exp([[0.25], [1.5], [9]])),
        [[0.25, 0.25], [0.5, 0.75], [0, 0]],
        atol=1e-13,
    )


@given(
    corners, corners, st.sampled_from([operator.add, operator.sub, operator.mul]), st.floats(0, 1)
)
def test_arithmetic_is_interval_arithmetic_on_the_cuts(first, second, combine, r):
    a, b = ff.trapezoidal(*first), ff.trapezoidal(*second)
    ends = [combine(x, y) for x in a.cut(r) for y in b.cut(r)]
    assert combine(a, b).cut(r) == pytest.approx((min(ends), max(ends)), abs=1e-11)


def test_a_negative_multiple_swaps_the_spreads():
    x = np.float64(-2) * ff.triangular(0, 1, 3)
    assert (x.center, x.left_spread(0), x.right_spread(0)) == (-2, 4, 2)


def test_a_matrix_product():
    y = np.array([[1, -1], [0, 2]]) @ ff.triangular([0, 0], [1, 1], [2, 3])
    np.testing.assert_array_equal(y.cut(0), [[-3, 0], [2, 6]])


@given(corners, corners)
def test_the_h_difference_undoes_a_sum(first, second):
    a, b = ff.trapezoidal(*first), ff.trapezoidal(*second)
    np.testing.assert_allclose(
        (a + b).h_difference(b).cut([0, 0.3, 1]), a.cut([0, 0.3, 1]), atol=1e-12
    )


@pytest.mark.parametrize(
    "other", [ff.triangular(-2, 0, 0), ff.FuzzyNumber(0, lambda r: 0.9 * (r < 0.05), lambda r: 0)]
)
def test_a_missing_h_difference_says_so(other):
    with pytest.raises(ValueError, match="H-difference does not exist"):
        ff.triangular(-1, 0, 1).h_difference(other)


def test_the_h_difference_of_flat_cores_keeps_its_center_inside():
    lopsided = ff.FuzzyNumber(0, lambda r: 0, lambda r: 2)
    difference = lopsided.h_difference(ff.trapezoidal(-0.5, -0.5, 0.5, 0.5))
    assert difference.cut(1) == (0.5, 1.5)
    assert 0.5 <= difference.center <= 1.5


def test_a_long_iteration_is_neither_exponential_nor_too_deep():
    x = ff.triangular(0, 1, 2)
    for _ in range(2000):
        x = 0.5 * x + 0.5 * x
    assert x.cut(0) == (0, 2)


def test_numbers_are_immutable_and_pickle():
    peaks = np.array([1.0, 2.0])
    x = y = ff.triangular(0, peaks, 3)
    peaks[0] = 9
    y += 1
    with pytest.raises(ValueError, match="read-only"):
        x.center[0] = 5
    assert x.center.tolist() == [1, 2]
    assert pickle.loads(pickle.dumps(y)).center.tolist() == [2, 3]


def test_a_matrix_product_in_place_makes_a_new_number():
    x = y = ff.triangular([0, 1], [1, 2], [2, 4])
    y @= np.array([[1, 0], [-1, 2]])
    assert np.array(y.cut(0)).tolist() == [[-4, 2], [1, 8]]
    assert x.center.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ff.triangular(1, 0, 2), "left <= peak <= right"),
        (lambda: ff.triangular(0, np.nan, 2), "peak must be finite"),
        (lambda: ff.triangular(0, 1j, 2), "peak must be real"),
        (lambda: ff.triangular([0, 0], [1, 1, 1], 2), "broadcast"),
        (lambda: ff.triangular(0, 1, 2).cut(1.5), r"r must lie in \[0, 1\]"),
        (lambda: ff.FuzzyNumber(0, 1.0, lambda r: 0), "left_spread must be a function"),
        (lambda: ff.FuzzyNumber(0, lambda r: r, lambda r: 0), "left_spread must not grow"),
        (lambda: ff.FuzzyNumber(0, lambda r: 0, lambda r: -r), "right_spread must not be negative"),
        (lambda: np.log(ff.triangular(-2, -1, 0)), "log overflows, or is not defined"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_operands_whose_labels_disagree_are_refused():
    first, second = pd.Series({"a": 1, "b": 2}), pd.Series({"b": 2, "a": 1})
    x = ff.triangular(first - 1, first, first + 1)
    assert (x + first).labels == x.labels
    for other in (second, ff.triangular(second, second, second)):
        with pytest.raises(ValueError, match="labels, in their order"):
            x + other
