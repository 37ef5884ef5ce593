"""The fractional standard map, ∇^α x = -K sin x, at three orders. Writes standard_map.png.

At order 2 it is Chirikov's map, which preserves area. Below 2 the memory draws orbits together.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

import fuzzyfrac as ff


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


kicked_rotor = ff.System(
    lambda t, x, p: -p["K"] * np.sin(x),
    order=2,
    states=["x"],
    operator="caputo",
    params={"K": 1.0},
    outputs={
        "angle": lambda t, x, p: wrapped(x[0]),
        "momentum": lambda t, x, p: wrapped(x[0] - ff.delayed(x[0], 1)),
    },
)
over = {"order": [2, 1.995, 1.9], "initial_rate_x": np.linspace(-3.1, 3.1, 48)}
orbits = ff.sweep(kicked_rotor, 0.0, 1500, over, keep=slice(1, None)).center

dark = ListedColormap(plt.get_cmap("plasma")(np.linspace(0, 0.68, 256)))  # Yellow is too faint.
figure, axes = plt.subplots(1, 3, sharey=True, figsize=(10.5, 3.5), layout="constrained")
for ax, orbit in zip(axes, orbits, strict=True):
    angle, momentum = orbit.sel(state="angle"), orbit.sel(state="momentum")
    colors = abs(orbit.initial_rate_x).broadcast_like(angle)
    dots = ax.scatter(angle, momentum, c=colors, s=0.5, linewidths=0, cmap=dark, vmin=0)
    ax.set(title=f"order {orbit.order.item():g}", xlabel="angle (rad)")
axes[0].set_ylabel("momentum (rad per step)")
figure.colorbar(dots, ax=axes, label="size of the first momentum", pad=0.01)
figure.savefig("standard_map.png", dpi=130)
