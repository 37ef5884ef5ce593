"""How the final width of an envelope depends on two orders. Writes sweep_orders.png."""

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.colors import LogNorm

import fuzzyfrac as ff


def final_width(block: xr.Dataset) -> xr.DataArray:
    widest = block.sel(t=35, state="x2", r=0, drop=True)
    return (widest.upper - widest.lower).rename("width")


network = ff.Network([[0.8, 0.1], [-0.1, 0.9]], bias=[0.2, 0.1], order=0.5)
start = ff.triangular([0.4, -0.1], [0.5, 0.0], [0.6, 0.1])
orders = np.linspace(0, 1, 201)
over = {"order_x1": orders, "order_x2": orders}
swept = ff.sweep(network, start, 35, over, levels=[0], keep=[-1], reduce=final_width)

figure, ax = plt.subplots(figsize=(5.6, 4.2), layout="constrained")
swept.width.plot(
    x="order_x1", norm=LogNorm(), cbar_kwargs={"label": "width of $x_2(35)$ at $r = 0$"}, ax=ax
)
ax.set(xlabel="order of $x_1$", ylabel="order of $x_2$")
figure.savefig("sweep_orders.png", dpi=130)
