"""Forecast weekly CO₂ at Mauna Loa. Writes forecast_co2.png.

The record is Keeling and Whorf's (Scripps Institution of Oceanography), as bundled with
statsmodels, which this example needs.
"""

import matplotlib.pyplot as plt
from statsmodels.datasets import co2

import fuzzyfrac as ff

series = co2.load_pandas().data["co2"].rename("CO₂ (ppm)")  # Some weeks are missing.
forecaster = ff.Forecaster(season=365.25 / 7).fit(series)
print(forecaster.summary())

scores = ff.backtest(forecaster, series).sel(r=0.1)
print(scores[["rmse", "rmse_ar", "rmse_persistence", "coverage"]].to_dataframe().round(3))

ff.plot.forecast(forecaster.predict(78))
plt.savefig("forecast_co2.png", dpi=130)
