"""Recover a relaxation's order and rate from one noisy record. Writes relaxation_fit.png."""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff

truth = ff.System(
    lambda t, y, p: -p["rate"] * y,
    order=0.6,
    states=["y"],
    operator="caputo",
    params={"rate": 1.5},
    dt=0.02,
)
rng = np.random.default_rng(0)
record = ff.simulate(truth, 1.0, 400).center[1:] + rng.normal(0, 0.02, (400, 1))
record = record.where(rng.random((400, 1)) < 0.5)  # Half the readings are missing.

guess = truth.replace(order=0.9, rate=0.5)
fit = ff.train(guess, inputs=[[1.0]], targets=[record], steps=400)
order, rate = fit.model.parameters.values()
print(fit)

figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
ax.plot(record.t, record, ".", color="0.6", label="record: order 0.6, rate 1.5")
for model, style, label in (
    (guess, ":", "guess"),
    (fit.model, "-", f"fit: order {order:.3f}, rate {rate:.3f}"),
):
    sol = ff.simulate(model, 1.0, 400)
    ax.plot(sol.t, sol.center, style, color="#0072B2", label=label)
ax.set(xlabel="$t$", ylabel="$y(t)$")
ax.legend(frameon=False)
figure.savefig("relaxation_fit.png", dpi=130)
