"""Draw Figures 3, 4 and 6 of Shiri et al. (IJOCTA 15(4), 2025), and train as in its section 5.2.

Some values are the paper's and some are stand-ins: parameters.py holds them all, and says which.
"""

import argparse
from pathlib import Path

import numpy as np
import parameters as paper
from matplotlib.figure import Figure

import fuzzyfrac as ff


def new_figure(width: float = 5.6, height: float = 3.8) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def write(figure: Figure, path: Path) -> None:
    figure.savefig(path.with_suffix(".png"), dpi=150)
    figure.savefig(path.with_suffix(".pdf"))
    print(f"Wrote {path}.png and .pdf")


def figures_3_and_4(out: Path) -> None:
    sol = ff.simulate(paper.NETWORK, paper.START, paper.STEPS, levels=paper.LEVELS)
    sol.to_netcdf(out / "envelopes.nc")
    for number, (state, limits) in enumerate(paper.AXES.items(), start=3):
        figure = new_figure()
        ax = ff.plot.envelopes(sol, state, style="lines", ax=figure.subplots())
        ax.set(xlim=(0, paper.STEPS), ylim=limits, xlabel="step $t$")
        ax.set_title(f"Figure {number} (stand-in parameters)")
        write(figure, out / f"figure_{number}")


def train() -> dict[str, ff.Training]:
    """Both optimisers, from the published weights, on a random split of the pairs."""
    pairs = np.stack([paper.SERIES[:-1], paper.SERIES[1:]])
    shuffled = np.random.default_rng(paper.SEED).permutation(pairs.shape[1])
    test, training = (
        pairs[:, rows] for rows in np.split(shuffled, [round(paper.TEST_FRACTION * len(shuffled))])
    )
    fits = {
        name: ff.train(paper.PUBLISHED, *training, steps=paper.TRAINING_STEPS, optimizer=optimizer)
        for name, optimizer in (("Adam", "adam"), ("least squares", "least-squares"))
    }
    persistence = ff.Network(np.zeros((2, 2)), 0, order=1)  # x(t) = x(t-1)
    models = {"published weights": paper.PUBLISHED, "persistence": persistence}
    print(f"\n{'energy':18} {'train':>10} {'test':>10}")
    for name, model in (models | {name: fit.model for name, fit in fits.items()}).items():
        energies = (
            ff.energy(model, *part, steps=paper.TRAINING_STEPS) for part in (training, test)
        )
        print(f"{name:18}", *(f"{energy:10.7f}" for energy in energies))
    print()
    return fits


def training_figure(out: Path, fits: dict[str, ff.Training]) -> None:
    figure = new_figure(9, 6.4)
    panels = figure.subplot_mosaic(
        [["x1", "x1"], ["x2", "x2"], list(fits)], height_ratios=[2, 2, 3]
    )
    t, rows = paper.TIMES[1:], [panels["x1"], panels["x2"]]
    models = {"published weights": paper.PUBLISHED, "least squares": fits["least squares"].model}
    for i, ax in enumerate(rows):
        ax.plot(t, paper.SERIES[1:, i], color="0.75", linewidth=5, label="series")
        ax.set(ylabel=f"$x_{i + 1}$", xlim=(0, t[-1]))
    for (name, model), style in zip(models.items(), ("--", "-"), strict=True):
        outputs = ff.simulate(model, paper.SERIES[:-1], paper.TRAINING_STEPS).center.isel(t=-1)
        color = "#D55E00" if model is paper.PUBLISHED else "#0072B2"
        for ax, output in zip(rows, outputs.values.T, strict=True):
            ax.plot(t, output, style, color=color, linewidth=1.2, label=name)
    rows[0].tick_params(labelbottom=False)
    rows[0].set_title("The fit (stand-in series)", loc="left")
    rows[0].legend(
        ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, frameon=False
    )
    rows[1].set_xlabel("sample $s + 1$")
    for name, fit in fits.items():
        ff.plot.training(fit, label=name, ax=panels[name])
    write(figure, out / "training")


def figure_6(out: Path, network: ff.Network) -> None:
    peak, target = paper.SERIES[paper.SAMPLE : paper.SAMPLE + 2]
    start = ff.triangular(peak - paper.INPUT_SPREAD, peak, peak + paper.INPUT_SPREAD)
    sol = ff.simulate(network, start, paper.TRAINING_STEPS)
    figure = new_figure(8, 3.4)
    figure.suptitle(
        f"Figure 6: the trained network's output at $s = {paper.SAMPLE}$ (stand-in series)"
    )
    for ax, state, value in zip(figure.subplots(1, 2), network.states, target, strict=True):
        ff.plot.cuts(sol, state, ax=ax)
        ax.axhline(value, color="black", linestyle="--", linewidth=1)
    ax.legend(ax.lines[1:], ["ends of the cut", "target"], fontsize="small")
    write(figure, out / "figure_6")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path(__file__).parent,
        metavar="DIR",
        help="where to write; by default, beside this script",
    )
    out = parser.parse_args().out
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out must be a folder: {error}")
    figures_3_and_4(out)
    fits = train()
    training_figure(out, fits)
    figure_6(out, fits["least squares"].model)


if __name__ == "__main__":
    main()
