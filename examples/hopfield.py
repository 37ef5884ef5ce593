"""A Hopfield network with unequal orders and a fuzzy start. Writes hopfield.png."""

import numpy as np

import fuzzyfrac as ff

hopfield = ff.DifferentialSystem(
    lambda t, x, p: -x + p["A"] @ np.tanh(x) + p["current"],
    order=[0.95, 0.8, 0.6],
    states=["x1", "x2", "x3"],
    params={"A": [[1.1, -1.4, 0.0], [1.6, 0.9, 0.3], [0.5, 0.0, 0.4]], "current": [0.3, 0.2, -1.0]},
)
peaks = np.array([1.0, -0.5, -0.6])
start = ff.triangular(peaks - 0.15, peaks, peaks + 0.15)
sol = ff.simulate(hopfield, start, times=np.linspace(0, 15, 151), method="search")

ax = ff.plot.envelopes(sol)
ax.set(xlabel="time $t$", ylabel="state of each neuron")
ax.figure.savefig("hopfield.png", dpi=130)
