"""A population invades a habitat, at rates that are known only roughly. Writes fisher_front.png.

Fisher's equation, D^0.9 u = D u_xx + g u (1 - u), with made-up rates.
"""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff


def fisher(t, x, u, p):
    return p["D"] * ff.laplacian(u) + p["g"] * u * (1 - u)


def start(x, p):
    return 1 / (1 + np.exp(2 * (x - 4)))


model = ff.FieldSystem(
    fisher,
    order=0.9,
    states=["u"],
    domain={"x": (0, 40)},
    boundary=ff.Slope(0),
    points=161,
    params={"D": ff.triangular(0.7, 1, 1.3), "g": ff.triangular(0.8, 1, 1.2)},
)
times = np.linspace(0, 20, 101)
sol = ff.simulate(model, start, times=times)
taken = ff.propagate(
    lambda u: u.sel(t=10, state="u").integrate("x"), model, start, times=[10], levels=[0]
)
print(f"At t = 10 it holds {taken.lower[0]:.1f} to {taken.upper[0]:.1f} units of the habitat.")

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
for t in (2, 12):
    ff.plot.envelopes(sol.sel(t=t, method="nearest"), ax=axes[0])
axes[0].set(title="the front", xlabel="position $x$", ylabel="density $u$")
ff.plot.envelopes(sol.sel(x=25), ax=axes[1])
axes[1].set(title="its arrival at $x$ = 25", xlabel="time $t$", ylabel="density $u$")
possible = ff.possibility(sol, above=0.5).sel(state="u")
possible.plot(ax=axes[2], cmap="Purples", cbar_kwargs={"label": "possibility that $u$ > 1/2"})
axes[2].set(title="where it may have settled", xlabel="position $x$", ylabel="time $t$")
figure.savefig("fisher_front.png", dpi=130)
