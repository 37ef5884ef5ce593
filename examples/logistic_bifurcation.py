"""The fractional logistic map of Wu and Baleanu. Writes logistic_bifurcation.png."""

import numpy as np

import fuzzyfrac as ff

logistic = ff.System(
    lambda t, x, p: p["mu"] * x * (1 - x),
    order=0.8,
    states=["x"],
    operator="caputo",
    params={"mu": 2.0},
)
swept = ff.sweep(logistic, 0.3, 5000, {"mu": np.linspace(1.5, 2.7, 2000)}, keep=slice(-300, None))

ax = ff.plot.bifurcation(swept)
ax.axvline(2**0.8, color="0.3", linestyle=":", label=r"period doubling at $\mu = 2^\alpha$")
ax.set(xlabel=r"growth rate $\mu$", title=r"order $\alpha$ = 0.8")
ax.legend()
ax.figure.savefig("logistic_bifurcation.png", dpi=130)
