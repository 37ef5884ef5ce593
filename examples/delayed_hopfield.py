"""A delay sets a Hopfield network with fuzzy weights ringing. Writes delayed_hopfield.png."""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff

weights = np.array([[0.2, -1.6], [1.4, 0.1]])
hopfield = ff.DifferentialSystem(
    lambda t, x, p: -x + p["W"] @ np.tanh(ff.delayed(x, p["tau"])),
    order=[0.9, 0.8],
    states=["x1", "x2"],
    params={"W": ff.triangular(weights - 0.08, weights, weights + 0.08), "tau": 0.5},
)
over, times = {"tau": [0.5, 1.5]}, np.linspace(0, 30, 301)
sol = ff.sweep(hopfield, [0.8, -0.4], over=over, times=times, method="search", levels=11)

figure, axes = plt.subplots(2, sharex=True, sharey=True, figsize=(7, 5.5), layout="constrained")
for ax, tau in zip(axes, sol.tau.values, strict=True):
    ff.plot.envelopes(sol.sel(tau=tau), "x1", ax=ax)
    ax.set_title(rf"a delay of $\tau$ = {tau:g}")
axes[1].set_xlabel("time $t$")
figure.savefig("delayed_hopfield.png", dpi=130)
