"""How high can an epidemic's peak get, when, and could it fill the hospitals?

The rates and the capacity are made up. Writes hospital_capacity.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff

CAPACITY = 600  # Beds for each 100,000 people.


def seir(t, x, p):
    s, e, i = x
    infected = p["contact"] * s * i
    return [-infected, infected - p["onset"] * e, p["onset"] * e - p["recovery"] * i]


model = ff.DifferentialSystem(
    seir,
    order=0.9,
    states=["s", "e", "i"],
    params={
        "contact": ff.triangular(0.4, 0.5, 0.6),
        "onset": ff.triangular(0.15, 0.2, 0.25),
        "recovery": ff.triangular(0.08, 0.1, 0.12),
    },
    outputs={"beds": lambda t, x, p: 1e5 * 0.017 * x[2]},
)
start, days = [0.99, 0.0, ff.triangular(0.005, 0.01, 0.02)], np.linspace(0, 150, 601)

sol = ff.simulate(model, start, times=days, method="search")
peak = ff.propagate(lambda x: x.sel(state="beds").max("t"), model, start, times=days)
date = ff.propagate(lambda x: x.sel(state="beds").idxmax("t"), model, start, times=days)

widest = peak.sel(r=0)
print(f"The peak needs {widest.lower:.0f} to {widest.upper:.0f} beds.")
print(f"It comes between days {date.lower.sel(r=0):.0f} and {date.upper.sel(r=0):.0f}.")
print("The highest peak comes from", widest.upper_at.to_pandas().round(3).to_dict())
possible = ff.possibility(peak, above=CAPACITY).item()
print(f"That it passes the capacity has a possibility of {possible:.2f}.")

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), width_ratios=[1, 1, 2], layout="constrained")
axes[1].sharey(axes[0])
axes[1].tick_params(labelleft=False)
ff.plot.membership(date, ax=axes[0]).set(xlabel="time of the peak (days)")
ff.plot.membership(peak, ax=axes[1]).set(xlabel="beds per 100,000 at the peak")
capacity = {"color": "#D55E00", "linestyle": "--"}
axes[1].axvline(CAPACITY, **capacity)
axes[1].plot(CAPACITY, possible, "o", color="#D55E00")
axes[1].set_title(f"possibility of overflow: {possible:.2f}", fontsize="medium")
axes[2].axhline(CAPACITY, label="capacity", **capacity)
ff.plot.envelopes(sol, "beds", ax=axes[2]).set(
    xlabel="time (days)", ylabel="beds in use per 100,000"
)
figure.savefig("hospital_capacity.png", dpi=130)
