"""The rate of vaccination that best trades illness against effort, in a fractional epidemic.

No adjoint is needed: the rate is an array of values at knots. Writes optimal_vaccination.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import fuzzyfrac as ff

DAYS, KNOTS = np.linspace(0, 60, 121), np.linspace(0, 60, 21)


def rhs(t, x, p):
    s, i, _ = x
    rate, infections = np.interp(t, KNOTS, p["rate"]), p["contact"] * s * i
    return [-infections - rate * s, infections - 0.1 * i, i + 60 * rate**2]


def burden(x):
    return x.sel(state="burden").isel(t=-1)


figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
start, params = [0.99, 0.01, 0], {"contact": 0.5, "rate": 0 * KNOTS}
for order, color, marker in ((1, "#0072B2", "o"), (0.9, "#D55E00", "s"), (0.8, "#009E73", "^")):
    # The burden has order 1, so it is a plain integral over time.
    model = ff.DifferentialSystem(
        rhs, [order, order, 1], states=["s", "i", "burden"], params=params
    )
    best = ff.optimize(burden, model, start, times=DAYS[-1:], free={"rate": (0, 0.08)})
    print(f"At order {order}, the least burden is {best.cost:.3f}.")
    look = {"color": color, "marker": marker, "markersize": 4}
    left.plot(KNOTS, best.values["rate"], label=f"order {order}", **look)
    for plan, style in ((best.model, "-"), (model, ":")):
        infected = ff.simulate(plan, start, times=DAYS).center.sel(state="i")
        right.plot(DAYS, infected, linestyle=style, markevery=12, **look)
left.set(xlabel="time (days)", ylabel="best rate of vaccination (per day)")
right.set(xlabel="time (days)", ylabel="infected share of the population")
left.legend()
styles = [plt.Line2D([], [], color="black", linestyle=style) for style in ":-"]
right.legend(styles, ["no vaccination", "the best rate"])
figure.savefig("optimal_vaccination.png", dpi=130)
