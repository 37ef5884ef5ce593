"""The fuzzy fractional heat equation, beside its exact solution. Writes fuzzy_heat.png.

D^(1/2) u = u_xx on (0, π), with u = 0 at both ends, from k sin x with a fuzzy k. The solution is
k E(-√t) sin x, and the Mittag-Leffler function of order 1/2 is erfcx.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import erfcx

import fuzzyfrac as ff

k = ff.triangular(0.6, 1.0, 1.3)
model = ff.FieldSystem(
    lambda t, x, u, p: ff.laplacian(u),
    order=0.5,
    states=["u"],
    domain={"x": (0, np.pi)},
    boundary=ff.Value(0),
    params={"k": k},
)
sol = ff.simulate(model, lambda x, p: p["k"] * np.sin(x), times=np.linspace(0, 1, 31) ** 2)

lower, upper = (end * erfcx(np.sqrt(sol.t)) * np.sin(sol.x) for end in k.cut(0))
widest = sol.sel(r=0, state="u")
error = max(abs(widest.lower - lower).max(), abs(widest.upper - upper).max())
print(f"The widest cut is within {error:.1e} of the exact one.")

figure = plt.figure(figsize=(11, 4.2), layout="constrained")
ff.plot.surface(sol, ax=figure.add_subplot(1, 2, 1, projection="3d")).set(
    xlabel="position $x$", ylabel="time $t$", zlabel="temperature $u$"
)
ax = ff.plot.envelopes(sol.sel(t=1), ax=figure.add_subplot(1, 2, 2))
for end in (lower, upper):
    (dots,) = ax.plot(sol.x[::4], end.sel(t=1)[::4], "o", color="black", markersize=4)
dots.set_label("exact, $r$ = 0")
ax.legend()
ax.set(title="at $t$ = 1", xlabel="position $x$", ylabel="temperature $u$")
figure.savefig("fuzzy_heat.png", dpi=130)
