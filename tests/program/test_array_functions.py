"""NumPy's array functions in rhs give what they do on numbers, with their usual arguments."""

import numpy as np
import pytest
from reference import assert_close

import fuzzyfrac as ff
from fuzzyfrac.program.digest import digest
from fuzzyfrac.program.tracing import graph_of

START = np.array([0.3, -1.2, 0.8, 2.1, -0.4, 1.5])
GRID = np.array([0, 0.1, 0.4, 0.5, 1.1, 1.2])
MASS = np.eye(6) + np.outer(GRID, GRID)
# Of the state x, the same as a matrix m, and a parameter k.
CALLS = """
np.cumsum(m, axis=1); m.cumsum(0); np.cumsum(m); np.cumprod(m, axis=-1); np.maximum.accumulate(x)
np.diag(x[:2], 1); np.diag(m, k=1); np.diagonal(m); np.diagflat(x[:2]); np.trace(m, offset=1)
np.tril(m); np.triu(m, 1); m.trace(); m.transpose(1, 0); m.reshape(3, 2, order="F"); m.flatten("F")
np.vecdot(m, m, axis=0); np.vecdot(m, x[:3], keepdims=True); np.dot(m[None], m.T); m[None] @ m.T
np.sum(m, 0, float); m.sum(axis=1, keepdims=True); np.sum(x, initial=k); np.sum(x, where=x > 0)
np.sum(a=x); np.prod(m, axis=(0, 1)); np.max(x, initial=5); m.min(0, keepdims=True); np.ptp(m, 1)
np.max(x, where=x < 1, initial=-9); np.mean(m, axis=0, keepdims=True); x.mean(dtype=float)
np.mean(x, where=GRID > 0.2); np.average(m, 1, [1, 2, 3]); np.average(GRID, weights=x * x)
np.var(x); np.std(m, axis=1, ddof=1); m.std(0, keepdims=True); np.std(np.array([x[0], x[1]]))
np.linalg.norm(m); np.linalg.norm(m, axis=1, keepdims=True); np.linalg.norm(x, 1)
np.linalg.norm(x, np.inf); np.linalg.norm(x, 3); np.linalg.norm(m, 1); np.linalg.norm(m, -np.inf)
np.linalg.norm(x[1:2]); np.linalg.norm([x[0], x[1]]); np.linalg.norm(x, 0); np.linalg.norm(m, "fro")
np.linalg.solve(MASS, x); np.linalg.matrix_power(m[:, :2], 3)
np.sort(x); np.sort(x[:5]); np.sort(m, axis=0); np.sort(m); np.sort(m, None); np.median(x)
np.median(m, axis=1, keepdims=True); np.any(m > 1, axis=0); (x > -2).all(); np.count_nonzero(x > 0)
np.pad(x, 1); np.pad(x, (2, 0), "edge"); np.pad(x, 2, mode="wrap"); np.pad(m, 1, mode="reflect")
np.pad(x, 1, constant_values=(k, 2)); np.pad(x, 1, constant_values=k); np.pad(x, 2, "symmetric")
np.pad(x, 1, "reflect", reflect_type="odd"); np.pad(x, 1, "mean")
np.gradient(x); np.gradient(x, k); np.gradient(x, GRID); np.gradient(x, 0.1, edge_order=2)
np.gradient(m, 0.5, 2)[0]; np.gradient(m)[1]; np.gradient(m, axis=1); np.gradient(x[:2])
np.diff(x, 2); np.diff(m, axis=0, prepend=k); np.diff(x, append=[k, 1]); np.ediff1d(x, to_end=k)
np.trapezoid(x, GRID); np.trapezoid(m, dx=k, axis=0)
np.convolve(x, [1, -2, 1], "same"); np.convolve(GRID, x[:3], mode="valid"); np.correlate(x, x[:4])
np.cross(m[0], m[1]); np.cross([0, 0, 1], m); np.inner(m, m); np.vdot(x, x); np.kron([1, 2], x)
np.tensordot(m, m, 2); np.einsum("ij,j->i", m, x[:3]); np.subtract.outer(x[:2], x); np.outer(x, k)
np.polyval([1, -2, k], x); np.polyval(x, 0.5); np.polyval([k], x); np.poly1d([1, 2, 3])(x)
np.polynomial.polynomial.polyval(x, [1, 2, 3])
np.select([x < 0, x < 1], [-x, x * x], default=k); np.select([k > 0], [x])
np.piecewise(x, [x < 0, x > 1], [np.sin, 2, lambda v: k * v])
np.divide(1, x, out=np.zeros_like(x), where=x > 0); np.exp(x, dtype=float)
np.append(m, m, axis=0); np.append(x, k); np.insert(x, 1, k); np.delete(x, [0, 2])
np.split(x, 3)[1]; np.block([[m], [m]]); np.stack([x, x], axis=1, dtype=float); np.meshgrid(x, x)[1]
np.roll(m, 1, axis=1); np.roll(a=x, shift=2); np.clip(x, min=0); x.clip(0, k); np.swapaxes(m, 0, 1)
round(x[0], 1); np.round(100 * x, -1); np.modf(x)[0]; x.tolist(); x[:1].item(); x.real
np.log10(np.array([x[0], x[2]])); np.hypot(np.array([x[0], x[1]]), 2)
np.interp(x, GRID, x); np.interp(k, GRID, x); np.interp(x, GRID + k, GRID**2)
np.interp(x, [0], [k]); np.interp(x, [-2, 3], [0, k], np.nan, np.nan); np.isclose(x, 0.8, atol=0.6)
np.linspace(0, k, 4); np.linspace(x[:2], 1, 3, False); np.resize(x, 8); np.stack(arrays=[x, x])
np.linalg.vector_norm(m, ord=1, keepdims=True); np.linalg.vector_norm(m, axis=1)
np.interp(m, GRID, GRID**2, period=1.5); np.interp(GRID / 2, GRID, x); np.interp(x, [0, 1], [k, 2])
"""


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS.strip().replace("\n", "; ").split("; "))
def test_like_numpy(call):
    if "clip(x, min=" in call:
        pytest.importorskip("numpy", "2.1")
    # An eval's globals have no __name__.
    function = eval(f"lambda x, m, k: {call}", {"np": np, "GRID": GRID, "MASS": MASS})
    expected = np.array(function(START, START.reshape(2, 3), 0.7), float)

    def rhs(t, x, p):
        result = function(x[:6], x[:6].reshape(2, 3), p["k"])
        assert np.shape(result) == expected.shape
        return np.concatenate([0 * x[:6], np.ravel(result)])

    size = 6 + expected.size
    model = ff.System(rhs, 0, states=size, operator="riemann-liouville", params={"k": 0.7})
    result = ff.simulate(model, np.resize(START, size), 1).center[1, 6:]
    assert_close(result, expected.ravel(), 1e-14)


@pytest.mark.parametrize("count", range(1, 20))
def test_sorting_any_number_of_states(count):
    model = ff.System(lambda t, x, p: np.sort(x), 0, states=count, operator="riemann-liouville")
    starts = np.random.default_rng(count).normal(size=(200, count))
    assert (ff.simulate(model, starts, 1).center[:, 1] == np.sort(starts)).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.linalg.solve(np.diag(x), x), "constant one"),
        (lambda x: np.interp(x, [1, 0], [0, 1]), "ascend"),
        (lambda x: np.interp(x, [0, 1], [0, 1, 2]), "one value for each point"),
        (lambda x: np.interp(x, np.arange(10**5), np.arange(10**5)), "coarser table"),
        (lambda x: np.linalg.norm(np.diag(x), 2) * x, "ord=2"),
        (lambda x: np.gradient(x, x), "plain numbers"),
        (lambda x: np.fft.fft(x), "numpy.fft.fft"),
        (lambda x: x.sort(), "sort"),
        (lambda x: np.sum(x, dtype=int) * x, "dtype"),
        (lambda x: ff.delayed(x, ff.triangular(1, 2, 3)), "params"),
    ],
)
def test_refusals_name_the_cause(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ff.System(lambda t, x, p: function(x), 1, states=2, operator="caputo")


def test_digests_are_those_that_stores_already_hold():
    def rhs(t, x, p):
        of_t = np.log10(t + 1) + t // 2 + np.exp2(t) + np.logaddexp(t, 1) + np.logaddexp(0, t)
        arrays = np.cumsum(x) + np.diff(x, prepend=0) + x.mean() + np.diag(x) @ x + np.vecdot(x, x)
        return of_t + arrays + np.interp(t, [0, 1], [2, 3]) * np.ceil(x) ** 5 + MASS[:3, :3] @ x

    assert digest(graph_of("rhs", rhs, 3, np.empty(0)))[:16] == "e65d2a16dc9ac1f3"
