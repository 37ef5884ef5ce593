"""Print the table of docs/forecasting.md: backtests on the series bundled with statsmodels."""

from statsmodels import datasets

import fuzzyfrac as ff

TIE = 0.01

macro = datasets.macrodata.load_pandas().data
CASES = {
    "sunspots": (datasets.sunspots.load_pandas().data, {}),
    "co2, `season=52.18`": (datasets.co2.load_pandas().data, {"season": 52.18}),
    "nile": (datasets.nile.load_pandas().data, {}),
    "macrodata realgdp, `log=True`": (macro["realgdp"], {"log": True}),
    **{f"macrodata {name}": (macro[name], {}) for name in ("infl", "unemp", "tbilrate")},
}

print(
    "| series | horizon | RMSE ÷ AR's | | RMSE ÷ persistence's | 90% cut covers "
    "|\n|---|--:|--:|---|--:|--:|"
)
for name, (series, options) in CASES.items():
    scores = ff.backtest(ff.Forecaster(**options), series).isel(state=0).sel(r=0.1)
    for horizon in scores.horizon.values:
        row = scores.sel(horizon=horizon)
        ratio = float(row.rmse / row.rmse_ar)
        verdict = "tie" if abs(ratio - 1) <= TIE else "win" if ratio < 1 else "loss"
        print(
            f"| {name} | {horizon} | {ratio:.3f} | {verdict} | "
            f"{row.rmse / row.rmse_persistence:.2f} | {row.coverage:.0%} |"
        )
