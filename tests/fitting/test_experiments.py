"""Tables as users bring them, and what is refused."""

import io

import numpy as np
import pandas as pd
import pytest
from fit_cases import DECAY, DRUG, TIMES, decay_data, measured

import fuzzyfrac as ff

DATA = decay_data().rename_axis("t")
SECONDS = pd.to_timedelta(TIMES, "s")
BY_ROW = DATA.reset_index().to_xarray()
DATES = pd.Timestamp("2020") + SECONDS
SPELLINGS = {
    "frame": DATA.to_frame(),
    "dataset": DATA.to_frame().to_xarray(),
    "array": DATA.to_xarray(),
    "time as a coordinate": BY_ROW.set_coords("t"),
    "array with such a coordinate": BY_ROW.set_coords("t")["x"],
    "unlabelled rows": BY_ROW.set_coords("t").drop_vars("index").rename(t="Time [s]"),
    "numbered steps": BY_ROW.set_coords("t").rename(index="step", t="hours"),
    "padded heading": DATA.rename(" x "),
    "shuffled": DATA.sample(frac=1, random_state=0),
    "timedeltas": DATA.set_axis(SECONDS),
    "milliseconds": DATA.set_axis(SECONDS.round("ms").as_unit("ms")),
    "arrow timedeltas": DATA.set_axis(SECONDS.astype("duration[ns][pyarrow]")),
    "float32 times": DATA.set_axis(TIMES.astype("float32")),
    "text": DATA.map(repr).set_axis(TIMES.astype(str)),
    "nullable": DATA.astype("Float64").set_axis(pd.Index(TIMES, dtype="Float64")),
    "gaps": pd.concat([DATA, pd.Series(np.nan, [0.1, 0.2, 7], name="x")]),
}


def rate(data, **options):
    return ff.fit(DECAY, ff.Experiment(data, 2, **options), "k", restarts=0)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_a_table_agree(spelling):
    assert rate(SPELLINGS[spelling]).values["k"] == pytest.approx(rate(DATA).values["k"], rel=1e-12)


def test_residuals_keep_the_rows_and_times_may_repeat():
    data = pd.concat([DATA, decay_data(1)]).sample(frac=1, random_state=0)
    fit = rate(data)
    expected = data - 2 * (1 - fit.values["k"] / 10) ** (10 * data.index.to_numpy())
    pd.testing.assert_series_equal(fit.residuals["x"], expected)
    assert fit.predict(times=[pd.Timedelta("1min")]).t == 60


def test_later_edits_do_not_reach_an_experiment():
    data, start = DATA.to_frame().copy(), [2.0]
    experiment = ff.Experiment(data, start)
    data.iloc[:], start[0] = 0.0, 9
    assert ff.fit(DECAY, experiment, "k", restarts=0).values.equals(rate(DATA).values)


def test_spellings_of_sigma_agree():
    data = measured(DRUG, [100, 0])[["gut", "c"]]
    each = pd.DataFrame({"c": 1e-4, "gut": 3.0}, data.index)
    sigmas = [[3, 1e-4], [3e5, 10], dict(each.iloc[0]), each.iloc[0], each[::-1], each.to_xarray()]
    fits = [ff.fit(DRUG, ff.Experiment(data, [100, 0], sigma=x), "ka", restarts=0) for x in sigmas]
    np.testing.assert_allclose([x.stderr["ka"] for x in fits], fits[0].stderr["ka"])
    sigma = pd.Series(1 + TIMES, TIMES)
    assert rate(DATA, sigma=sigma[::-1]).values.equals(rate(DATA, sigma=list(sigma)).values)
    assert rate(DATA, sigma=7).stderr["k"] == pytest.approx(rate(DATA).stderr["k"])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.rename("X1"), {}, "column of the experiment cannot be 'X1'.*Choose from 'x'"),
        (DATA.reset_index(), {}, r"set_index\('t'\)"),
        (DATA.rename(None), {}, "needs the name"),
        (DATA.astype(object).mask(TIMES == 0.4, "<LOD"), {}, r"'<LOD' in column 'x', row 0\.4"),
        (DATA.mask(TIMES == 0.4, np.inf), {}, r"inf in column 'x', row 0\.4"),
        (DATA.set_axis(TIMES + 0.03), {}, r"time 0\.23, which is not a multiple .* dt=0\.1"),
        (DATA.set_axis(TIMES - 1), {}, r"time -0\.8, before"),
        (DATA.set_axis(TIMES * 1e12), {}, "over 10,000,000,000 steps"),
        (DATA.set_axis([np.nan, *TIMES[1:]]), {}, "row 0 has .* and no time"),
        (DATA.set_axis(DATES), {}, "has dates.*Subtract the start"),
        (DATA.set_axis(DATES.astype(str)), {}, "has dates.*to_datetime"),
        (DATA.set_axis(DATES.strftime("%d/%m/%Y")), {}, "has dates"),
        (DATA.set_axis(DATES.strftime("%d-%b")), {}, "has dates"),
        (DATA.set_axis(DATES.strftime("%H:%M:%S")), {}, "to_timedelta"),
        (DATA.set_axis(DATES.rename("day")).reset_index(), {}, "dates or times in column 'day'"),
        (DATA.rename({TIMES[-1]: "Total"}), {}, "'Total', which is no time"),
        (BY_ROW.rename(t="age").set_coords("age"), {}, "swap_dims.*'age'"),
        (pd.DataFrame({"x1": DATA, "x2": DATA}).melt(ignore_index=False), {}, r"\.pivot"),
        (pd.DataFrame({"x": DATA, "y": DATA}).stack().rename("x"), {}, r"\.unstack"),
        (DATA.to_frame().assign(subject=TIMES > 3), {}, "Experiment of each"),
        (pd.concat([DATA, DATA], axis=1), {}, "replicates"),
        (pd.DataFrame({"x": DATA, "x.1": DATA}), {}, "replicates"),
        (pd.DataFrame({"x_rep1": DATA, "x_rep2": DATA}), {}, "replicates"),
        (pd.concat({"a": DATA}), {}, "times alone"),
        (DATA * np.nan, {}, "no measurement"),
        (DATA, {"sigma": TIMES - 0.2}, r"sigma has 0\.0 in column 'x', row 0\.2"),
        (DATA, {"sigma": {"y": 1}}, "nothing for 'x'"),
        (DATA, {"sigma": DATA.reset_index(drop=True)}, "indexed by data's times"),
        (DATA, {"params": {"k": 1}}, "k is in free, but the params of the experiment set it"),
        (DATA, {"params": {"kk": 1}}, "Did you mean 'k'"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rate(data, **options)


@pytest.mark.parametrize(
    ("free", "bounds", "message"),
    [
        (["k", "order", "initial_rate_x"], None, "3 values to fit, but .* only 2"),
        ("initial_x", None, r"initial values are \[1\.0, 2\.0\]"),
        ("initial_y", None, "Did you mean 'initial_x'"),
        (["k", "k"], None, "'k' twice"),
        ({"k": (0, 1)}, None, "range of 'k' in bounds"),
        (["order", "order_x"], None, "Drop one"),
        ("k", {"order": (0, 1)}, "a name in bounds cannot be 'order'"),
        ("k", {"k": (1, 2)}, r"holds its first guess, 0\.8"),
        ("k", {"k": (2, 0)}, "between 2 and 0"),
        ("k", {"k": 1}, r"bounds\['k'\] must be a pair"),
        ("k", {"k": (0, np.nan)}, r"bounds\['k'\]"),
    ],
)
def test_bad_names_and_bounds_are_refused(free, bounds, message):
    experiments = [ff.Experiment(DATA.iloc[:1], start) for start in (1, 2)]
    with pytest.raises(ValueError, match=message):
        ff.fit(DECAY, experiments, free, bounds=bounds)


def test_files_from_spreadsheets():
    def read(text):
        return ff.Experiment(pd.read_csv(io.StringIO(text), index_col=0), 1.0)

    found = read("t,x\n1,0.5\n,\n2,0.25\n,\n")
    assert (found.times.tolist(), found.values.ravel().tolist()) == ([1, 2], [0.5, 0.25])
    with pytest.raises(ValueError, match="must be finite"):
        read("t,x\n1,0.5\n,0.4\n")
    for units in (",mg/L", "h,mg/L", "[s],1/s", "-,-"):
        with pytest.raises(ValueError, match=r"row of units.*skiprows=\[1\]"):
            read(f"t,x\n{units}\n1,0.5\n2,0.25\n")
    with pytest.raises(ValueError, match="na_values"):
        read("t,x\n0,BLQ\n1,0.5\n2,0.25\n")
    with pytest.raises(ValueError, match='sep=";"'):
        read("t;x\n1;0.5\n2;0.25\n")


STEPS = pd.Series(np.random.default_rng(0).normal(2 * 0.92 ** (10 * np.arange(6)), 0.01), name="x")


@pytest.mark.parametrize(
    "data",
    [
        STEPS,
        STEPS[1:],
        STEPS.iloc[[1, 0, 2, 3, 5, 4]],
        STEPS.to_xarray(),
        STEPS.to_xarray().drop_vars("index"),
    ],
)
def test_row_numbers_are_not_silently_taken_for_times(data):
    with pytest.warns(ff.FitWarning, match="may be mere row numbers"):
        assert rate(data).values["k"] == pytest.approx(0.8, rel=0.03)


@pytest.mark.parametrize("data", [STEPS.rename_axis("t"), STEPS.set_axis(np.arange(6))])
def test_times_may_be_0_1_2(data):
    assert not rate(data).warnings


def test_years_are_not_silently_taken_for_times():
    with pytest.warns(ff.FitWarning, match="1990 to 1995 may be years"):
        rate(STEPS.set_axis(np.arange(1990, 1996)))


DAYS = pd.date_range("2021-03-20", periods=14)
ZONED = DAYS.tz_localize("Europe/Berlin")  # The clocks change on the 28th.
CALENDARS = {
    "dates": DAYS,
    "zoned": ZONED,
    "periods": DAYS.to_period("D"),
    "date objects": DAYS.date,
    "text": DAYS.astype(str),
    "zoned text": ZONED.astype(str),
    "day first": DAYS.strftime("%d/%m/%Y"),
    "words": DAYS.strftime("%d %B %Y"),
    "codes": DAYS.strftime("%Y%m%d").astype(int),
    "timedeltas": DAYS - DAYS[0],
}


def times_of(index, **options):
    return ff.Experiment(pd.Series(1.0, index, name="x"), 1, **options).times.tolist()


@pytest.mark.parametrize("calendar", CALENDARS)
def test_dates_count_in_the_unit_from_the_first(calendar):
    assert times_of(CALENDARS[calendar][::-1], unit="1D") == list(range(14))[::-1]


def test_a_start_and_spellings_of_a_unit():
    for unit in ("1D", "D", "24h", pd.Timedelta(days=1), np.timedelta64(1, "D")):
        for start in ("2021-03-18", pd.Timestamp("2021-03-18").date(), np.datetime64("2021-03-18")):
            assert times_of(ZONED, unit=unit, start=start) == list(range(2, 16))
    assert times_of(ZONED, unit="1h")[-1] == 13 * 24 - 1
    assert times_of(DAYS - DAYS[0], unit="12h", start="-1D")[:2] == [2, 4]
    assert times_of([1990, 1995], start=1989) == [1, 6]


@pytest.mark.parametrize(
    ("index", "options", "message"),
    [
        (DAYS, {}, 'unit="1D"'),
        (DAYS, {"unit": "1M"}, "unit must be a length of time.*Months"),
        (DAYS, {"unit": 1}, "unit must be a length of time"),
        (DAYS, {"unit": "1D", "start": 0}, "start must be like data's times"),
        (DAYS, {"unit": "1D", "start": "2021-03-21"}, "2021-03-20, before .* at 2021-03-21"),
        (["01/02/2021", "01/03/2021"], {"unit": "1D"}, "day and month could be swapped"),
        (["2021-03-20", "2021-03-21", "Total"], {"unit": "1D"}, "'Total'.*drop the row"),
        ([44260, 44261], {"unit": "1D"}, "may be a spreadsheet's dates"),
        ([1, 2], {"start": "2021-03-21"}, "start must be a number"),
    ],
)
def test_unclear_dates_are_refused(index, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        times_of(index, **options)


def test_a_prediction_takes_and_gives_dates():
    fit = rate(DATA.set_axis(DAYS[0] + pd.to_timedelta(TIMES, "D")), unit="1D", start=DAYS[0])
    expected = rate(DATA).predict(times=[2, 3])
    for times in ([2, 3], DAYS[2:4], ["2021-03-22", "2021-03-23"], DAYS[2:4] - DAYS[0]):
        band = fit.predict(times=times)
        np.testing.assert_allclose(band.upper, expected.upper)
        assert (band.date == DAYS[2:4].values).all()
    assert ff.plot.fit(fit).get_xlabel() == "$t$ (days since 2021-03-20)"


def test_years_that_predict_would_count_from_the_start_are_pointed_out():
    years = np.arange(2001, 2011)
    model = ff.DifferentialSystem(lambda t, x, p: -p["k"] * x, 1, states=["y"], params={"k": 0.2})
    data = pd.Series(10 * np.exp(-0.3 * (years - 2000)) + 0.01 * (-1) ** years, years, name="y")
    fit = ff.fit(model, ff.Experiment(data, 10, start=2000), "k")
    assert fit.predict(times=[15]).center.item() == pytest.approx(10 * np.exp(-4.5), rel=0.02)
    with pytest.warns(ff.FitWarning, match="subtract 2000"):
        fit.predict(times=[2015])


@pytest.mark.parametrize("dosed", [np.float32, float])
@pytest.mark.parametrize("asked", [np.float32, float])
def test_a_result_at_a_doses_time_includes_it_in_any_precision(dosed, asked):
    t = np.arange(1, 10) / 10
    exact, doses = np.cumsum(np.exp(-0.3 * (t - 0.1))), [ff.Dose("y", 1, at=t.astype(dosed))]
    model = ff.DifferentialSystem(
        lambda t, x, p: -p["k"] * x, 1, states=["y"], params={"k": 0.3}, doses=doses
    )
    for times in (t.astype(asked), list(t.astype(asked))):
        found = ff.simulate(model, 0, times=times).center.sel(t=times, state="y")
        np.testing.assert_allclose(found, exact, rtol=1e-6)
    data = ff.Experiment(pd.Series(exact, t.astype(asked), name="y"), 0)
    assert ff.fit(model.replace(k=0.2), data, "k").values["k"] == pytest.approx(0.3, rel=1e-5)
