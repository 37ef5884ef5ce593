"""Recover a relaxation's order and rate from one noisy record. Writes relaxation_fit.png."""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff

truth = ff.DifferentialSystem(
    lambda t, y, p: -p["rate"] * y, order=0.6, states=["y"], params={"rate": 1.5}
)
rng = np.random.default_rng(0)
record = ff.simulate(truth, 1.0, times=np.sort(rng.uniform(0, 8, 200))).center.to_pandas()
record += rng.normal(0, 0.02, record.shape)

guess = truth.replace(order=0.9, rate=0.5)
fit = ff.fit(guess, ff.Experiment(record, 1.0), ["order", "rate"])
order, rate = fit.values
print(fit.summary())

figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
ax.plot(record.index, record.y, ".", color="0.5", label="record: order 0.6, rate 1.5")
for model, style, label in (
    (guess, ":", "guess: order 0.9, rate 0.5"),
    (fit.model, "-", f"fit: order {order:.3f}, rate {rate:.3f}"),
):
    sol = ff.simulate(model, 1.0, times=np.linspace(0, 8, 401))
    ax.plot(sol.t, sol.center, style, color="#0072B2", label=label)
ax.set(xlabel="time $t$", ylabel="response $y(t)$")
ax.legend()
figure.savefig("relaxation_fit.png", dpi=130)
