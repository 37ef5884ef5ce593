"""Which pairs of orders make a network's equilibrium stable? Writes stability_map.png.

Eigenvalues answer that only on the diagonal, where the two orders are equal.
"""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff

network = ff.Network([[0.1, -0.9], [0.7, -0.3]], bias=0, order=[0.9, 0.9], operator="caputo")
(rest,) = ff.equilibria(network, (-3, 3))
orders = np.linspace(0.005, 1, 200)
result = ff.stability(network, rest, over={"order_x2": orders, "order_x1": orders})
print(f"{result.stable.mean():.0%} of the pairs are stable.")

figure, axes = plt.subplots(1, 3, figsize=(11.5, 3.7), layout="constrained")
axes[0].contourf(orders, orders, result.stable, [0.5, 1.5], colors="#0072B2", alpha=0.2)
axes[0].contour(orders, orders, result.stable, [0.5], colors="#0072B2", linewidths=1)
axes[0].text(0.3, 0.4, "stable")
axes[0].text(0.72, 0.945, "unstable")
for panel, pair in {"b": (0.9, 0.9), "c": (0.9, 0.4)}.items():
    axes[0].plot(*pair, "ko", markersize=4)
    axes[0].annotate(f"({panel})", pair, (-18, -6), textcoords="offset points")
axes[0].set(xlabel="order of $x_1$", ylabel="order of $x_2$", title="(a) all pairs", aspect="equal")
ff.plot.stability_region(network, rest, ax=axes[1]).set(title="(b) orders 0.9 and 0.9")

damped = network.replace(order=[0.9, 0.4])
start = ff.triangular([0.9, -0.05], [1, 0], [1.1, 0.05])
sol = ff.simulate(damped, start, 60, method="search")
ff.plot.phase(sol, "x1", "x2", ax=axes[2]).set(title="(c) orders 0.9 and 0.4")
figure.savefig("stability_map.png", dpi=130)
