"""An epidemic with a fuzzy contact rate, recovery rate and order. Writes sir_epidemic.png.

The "hukuhara" solution of this model blows up. The search follows real trajectories.
"""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff


def sir(t, x, p):
    s, i, _ = x
    infections, recoveries = p["contact"] * s * i, p["recovery"] * i
    return [-infections, infections - recoveries, recoveries]


epidemic = ff.DifferentialSystem(
    sir,
    order=ff.triangular(0.85, 0.9, 0.95),
    states=["susceptible", "infected", "recovered"],
    params={"contact": ff.triangular(0.4, 0.5, 0.6), "recovery": ff.triangular(0.08, 0.1, 0.12)},
)
sol = ff.simulate(epidemic, [0.99, 0.01, 0.0], times=np.linspace(0, 80, 161), method="search")
print(f"At most {sol.upper.sel(state='infected').max():.1%} are ever infected at once.")

figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
for ax, state in zip(axes, epidemic.states, strict=True):
    ff.plot.envelopes(sol, state, ax=ax).set(title=state, xlabel="time (days)", ylabel="")
axes[0].set_ylabel("share of the population")
figure.savefig("sir_epidemic.png", dpi=130)
