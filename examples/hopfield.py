"""A Hopfield network with unequal orders and a fuzzy start. Writes hopfield.png."""

import numpy as np

import fuzzyfrac as ff

hopfield = ff.System(
    lambda t, x, p: -x + p["A"] @ np.tanh(x) + p["current"],
    order=[0.95, 0.8, 0.6],
    states=["x1", "x2", "x3"],
    operator="caputo",
    params={"A": [[1.1, -1.4, 0.0], [1.6, 0.9, 0.3], [0.5, 0.0, 0.4]], "current": [0.3, 0.2, -1.0]},
    dt=0.1,
)
peaks = np.array([1.0, -0.5, -0.6])
sol = ff.simulate(hopfield, ff.triangular(peaks - 0.15, peaks, peaks + 0.15), 150, method="zadeh")

ff.plot.envelopes(sol).figure.savefig("hopfield.png", dpi=130)
