"""A dosing plan that keeps a drug inside its window for every plausible patient.

The numbers are made up. Writes dosing_window.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff

LOWEST, HIGHEST = 4.0, 8.0  # The window, in mg/L.
HOURS = np.arange(0, 48, 8)


def rhs(t, x, p):
    gut, blood = x
    absorbed = p["absorption"] * gut
    return [-absorbed, absorbed - p["elimination"] * blood]


# A large patient clears a smaller share of the drug each hour.
body = {"elimination": ff.triangular(0.08, 0.1, 0.12), "volume": ff.triangular(28, 32, 36)}
model = ff.DifferentialSystem(
    rhs,
    order=0.9,
    states=["gut", "blood"],  # In mg.
    params={
        "amounts": np.full(len(HOURS), 120.0),
        "absorption": ff.triangular(0.7, 1.0, 1.3),
        **ff.correlated(body, -0.5),
    },
    outputs={"concentration": lambda t, x, p: x[1] / p["volume"]},
    doses=[ff.Dose("gut", lambda p: p["amounts"], at=HOURS)],
)
times = np.linspace(0, 48, 193)


def total(x):
    return sum(x[f"amounts_{i}"] for i in range(len(HOURS)))


def too_high(x):
    return x.sel(state="concentration") - HIGHEST


def too_low(x):
    return LOWEST - x.sel(state="concentration", t=slice(2, None))


free = {"amounts": (0, 500)}
best = ff.optimize(total, model, [0, 0], times=times, free=free, require=[too_high, too_low])
print(f"Feasible: {best.feasible}. Give {best.values['amounts'].round()} mg.")

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), sharey=True, layout="constrained")
amounts = ", ".join(f"{x:.0f}" for x in best.values["amounts"])
plans = {"120 mg every 8 hours": model, f"the least doses: {amounts} mg": best.model}
for ax, (title, plan) in zip(axes, plans.items(), strict=True):
    sol = ff.simulate(plan, [0, 0], times=times, method="search", levels=11)
    window = ax.hlines([LOWEST, HIGHEST], 0, 48, color="#D55E00", linestyle="--")
    ff.plot.envelopes(sol, "concentration", ax=ax).set(title=title, xlabel="time (h)", ylim=(0, 9))
axes[0].set_ylabel("concentration (mg/L)")
axes[0].legend([*axes[0].lines, window], ["centre", "window"], loc="lower right")
figure.savefig("dosing_window.png", dpi=130)
