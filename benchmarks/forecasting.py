"""`Forecaster.fit` against statsmodels, and how it and `backtest` grow."""

from functools import partial

import numpy as np
from harness import agree, best_seconds, print_row, race
from statsmodels.tsa.ar_model import AutoReg, AutoRegResultsWrapper, ar_select_order

import fuzzyfrac as ff


def main() -> None:
    x = ff.nabla_sum(np.random.default_rng(0).normal(size=10**6), 0.3)
    short = x[:10_000]
    ours = partial(ff.Forecaster().fit, short)

    def theirs() -> AutoRegResultsWrapper:
        return AutoReg(short, ar_select_order(short, maxlag=40).ar_lags).fit()

    # The two models differ, so their forecasts agree only to within the noise.
    agree(1 + ours().predict(1).center.item() - theirs().forecast(1), 1, tolerance=0.3)
    race("Forecaster.fit, 10,000 points", ours, {"statsmodels": theirs}, "5×")
    few, many = best_seconds(*(partial(ff.backtest, ff.Forecaster(), part) for part in (short, x)))
    print_row(
        "backtest, 1,000,000 points", many, "100 × 10,000 points", 100 * few, "0.67× (n log n)"
    )
