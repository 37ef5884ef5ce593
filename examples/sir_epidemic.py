"""An epidemic with a fuzzy contact rate, through its peak. Writes sir_epidemic.png.

Algorithm 1 overflows on this model before the peak. Zadeh's extension stays tight.
"""

from typing import Any

import fuzzyfrac as ff


def sir(t: Any, x: Any, p: Any) -> list:
    s, i, _ = x
    infections, recoveries = p["contact"] * s * i, p["recovery"] * i
    return [-infections, infections - recoveries, recoveries]


epidemic = ff.System(
    sir,
    order=0.9,
    states=["S", "I", "R"],
    operator="caputo",
    params={"contact": ff.triangular(0.4, 0.5, 0.6), "recovery": 0.1},
    dt=0.1,
)
sol = ff.simulate(epidemic, [0.99, 0.01, 0.0], 400, method="zadeh")
print(f"At most {sol.upper.sel(state='I').max():.1%} are ever infected at once.")

ax = ff.plot.envelopes(sol)
ax.set(xlabel="days", ylabel="fraction of the population")
ax.figure.savefig("sir_epidemic.png", dpi=130)
