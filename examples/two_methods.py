"""Algorithm 1 and Zadeh's extension on the same stable network. Writes two_methods.png."""

import matplotlib.pyplot as plt

import fuzzyfrac as ff

network = ff.Network([[0.3, -0.4], [0.5, -0.2]], bias=[0.1, -0.05], order=[0.6, 0.35])
start = ff.triangular([0.3, -0.5], [0.5, -0.3], [0.8, 0.0])
titles = {"hukuhara": "Algorithm 1", "search": "what trajectories can reach"}

figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
for ax, (method, title) in zip(axes, titles.items(), strict=True):
    sol = ff.simulate(network, start, 35, method=method)
    ff.plot.envelopes(sol, "x1", ax=ax)
    ax.set_xlabel("step $t$")
    ax.set_title(f'method="{method}": {title}', fontsize="medium")
    width = (sol.upper - sol.lower).sel(t=35, state="x1", r=0)
    print(f"{method}: the widest cut of x1(35) is {width:.4f} wide")
figure.savefig("two_methods.png", dpi=130)
