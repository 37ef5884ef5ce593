"""From blood samples after two doses of a drug, to its concentration under a new dosing plan.

The data is synthetic: it comes from the model below, with 5% noise. Writes drug_dosing.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff


def rhs(t, x, p):
    gut, blood = x
    absorbed = p["absorption"] * gut
    return [-absorbed, absorbed - p["elimination"] * blood]


truth = ff.DifferentialSystem(
    rhs,
    order=0.85,
    states=["gut", "blood"],  # In mg. Time is in hours, so the rates are per hour^order.
    params={"absorption": 1.1, "elimination": 0.25, "volume": 32.0},
    outputs={"concentration": lambda t, x, p: x[1] / p["volume"]},
)
rng, hours = np.random.default_rng(0), [0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 18, 24]
experiments = {}
for dose in (100, 250):
    tablet = {"doses": [ff.Dose("gut", dose)]}
    run = ff.simulate(truth.replace(**tablet), [0, 0], times=hours)
    exact = run.center.to_pandas()[["concentration"]]
    samples = exact * rng.normal(1, 0.05, exact.shape)
    experiments[f"{dose} mg"] = ff.Experiment(samples, [0, 0], params=tablet, noise="relative")

guess = truth.replace(order=1, absorption=5, elimination=0.05, volume=10)
fit = ff.fit(guess, experiments, free=["absorption", "elimination", "volume", "order"])
print(fit.summary())

# The new plan: 150 mg to begin with, then 80 mg every eight hours, released over two.
plan = [ff.Dose("gut", 150), ff.Dose("gut", 80, at=np.arange(8, 48, 8), duration=2)]
band = fit.predict(times=np.linspace(0, 48, 481), params={"doses": plan})
peak = band.sel(state="concentration", r=0.05).max("t")
print(f"The peak's 95% band is {peak.lower:.2f} to {peak.upper:.2f} mg/L.")

figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), width_ratios=[2, 3], layout="constrained")
units = {"xlabel": "time (h)", "ylabel": "concentration (mg/L)"}
ff.plot.fit(fit, ax=axes[0]).set(title="synthetic samples, and the fit", **units)
ff.plot.envelopes(band, "concentration", ax=axes[1]).set(title="the new plan", **units)
figure.savefig("drug_dosing.png", dpi=130)
