import numpy as np
import pytest
from reference import BOX, STABLE

import fuzzyfrac as ff


@pytest.mark.parametrize(
    ("near", "limit"),
    [
        (np.arange(0.5, 1.01, 0.01)[-1], 1),
        (np.cumsum([0.1] * 10)[-1], 1),
        (np.cumsum(np.full(10, 0.1, np.float32))[-1], 1),
        (np.arange(0.3, -0.01, -0.1)[-1], 0),
        (np.arange(1, -0.01, -0.1)[-1], 0),
    ],
)
def test_an_order_or_level_that_misses_a_limit_by_rounding_is_that_limit(near, limit):
    assert near != limit
    assert ff.Network(0.5, 0, near).order == limit
    assert ff.sweep(STABLE, BOX, 1, {"order": np.array([near])}).order == limit
    assert ff.simulate(STABLE, BOX, 1, levels=np.array([near])).r == limit
    np.testing.assert_allclose(BOX.cut(near), BOX.cut(limit), atol=1e-15)


def test_a_value_that_is_meant_stays():
    for order in (1e-11, 1 - 1e-11):
        assert ff.Network(0.5, 0, order).order == order
    for order in (-1e-11, 1 + 1e-11):
        with pytest.raises(ValueError, match=r"order must lie in \[0, 1\]"):
            ff.Network(0.5, 0, order)

    def spread(r):
        return np.sqrt(-np.log(r)) if r else np.inf

    assert ff.FuzzyNumber(0, spread, spread).cut(np.exp(-100))[1] == pytest.approx(10)
