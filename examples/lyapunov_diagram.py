"""A fractional logistic map: bifurcations, and Lyapunov exponent. Writes lyapunov_diagram.png."""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff

logistic = ff.System(
    lambda t, x, p: p["K"] * x * (1 - x) - x, 0.5, states=["x"], operator="caputo", params={"K": 3}
)
over = {"K": np.linspace(2.2, 3.35, 1200)}
orbits = ff.sweep(logistic, 0.3, 5000, over, keep=slice(-200, None))
exponents = ff.lyapunov(logistic, 0.3, 5000, over=over)
print(f"Chaos begins near K = {exponents.K[exponents[:, 0] > 0.02][0]:.3f}.")

figure, (top, bottom) = plt.subplots(2, figsize=(7, 5.5), sharex=True, layout="constrained")
ff.plot.bifurcation(orbits, ax=top).set(xlabel="", title="order 0.5")
bottom.axhline(0, color="0.7", linewidth=0.8)
bottom.plot(exponents.K, exponents, color="#0072B2", linewidth=1)
bottom.set(xlabel="growth rate $K$", ylabel="largest Lyapunov exponent\n(per step)")
figure.savefig("lyapunov_diagram.png", dpi=130)
