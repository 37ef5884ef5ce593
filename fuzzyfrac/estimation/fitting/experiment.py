"""One table of measurements, with the conditions under which it was taken."""

import copy
from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from ...checks import Floats, brief, instance_of, one_of, real_array
from ...fuzzy.number import as_fuzzy
from ...models.functions import functions_in
from ...tables.cells import cell_error, numbers_of
from ...tables.frames import as_frame, column_names, is_unnamed
from ...tables.times import holds_times
from .noise import KINDS
from .positions import FieldData
from .timescale import GIVE_UNIT, Timescale

ROW_NUMBERS = ("index", "level_0", "dim_0", "row", "id", "obs")  # Names that no time has.


class Experiment:
    """Measurements of one run of a model, for `ff.fit`.

    Args:
        data: A DataFrame, a named Series or a Dataset, indexed by time. The columns name the
            states or outputs that were measured. NaN is "not observed". Rows may come in any
            order, and a time may repeat. For a `FieldSystem`, it is a Dataset over t and its axes,
            at any positions.
        initial: The states at t = 0, or a function that computes them from the parameters `p`.
            For a free start, it is the first guess.
        params: What differs from the model in this experiment, such as a dose, by the names that
            `model.replace` takes.
        sigma: The relative sizes of the measurements' errors: a number, one for each column, or
            one for each value. By default the fit estimates a size for each column.
        noise: "normal"; "relative", for errors of a fixed percentage; or "counts", whose variance
            grows in proportion to the fitted value. It is one word, or one for each column.
        start: The time in the index at which the model starts. For dates it is by default the
            first, and otherwise 0.
        unit: The model's unit of time, such as "1D", if the index holds dates or timedeltas.
            Without it, timedeltas count in seconds.

    >>> import pandas as pd
    >>> ff.Experiment(pd.Series([0.8, 0.5], index=[1.0, 2.5], name="x"), initial=1.0)
    Experiment(2 values of x, from t=1 to 2.5)
    """

    def __init__(
        self,
        data: object,
        initial: object,
        *,
        params: Mapping[str, object] | None = None,
        sigma: object = None,
        noise: object = "normal",
        start: object = None,
        unit: object = None,
    ) -> None:
        instance_of("params", params, Mapping | None, "a dict of names and values")
        for name in params or ():
            instance_of("each name in params", name, str, "a string")
        field = FieldData.of(data)
        if not (functions_in(initial) or field):
            # Only the model can say whether the states' names and number are right.
            given = list(initial.values()) if isinstance(initial, dict | xr.Dataset) else initial
            shape = as_fuzzy("initial", given).shape
            if len(shape) > 1 or 0 in shape:
                raise ValueError(f"initial must have one value for each state; got shape {shape}")
        frame = _read_frame(field.frame if field else data)
        self.columns = column_names("data", frame.rename(columns=_stripped))
        self.timescale = Timescale.of(frame.index, start, unit)
        self.times = self.timescale.since_start("data's index", frame.index, is_index=True)
        for name, (_, column) in zip(self.columns, frame.items(), strict=True):
            if holds_times(column):
                raise ValueError(
                    f"data has dates or times in column {name!r}. Make them its index, with "
                    f"set_index({name!r}); {GIVE_UNIT}"
                )
        self.values = np.column_stack(
            [numbers_of("data", name, frame.iloc[:, i]) for i, name in enumerate(self.columns)]
        )
        if np.isnan(self.values).all():
            raise ValueError("data holds no measurement: every cell is missing")
        self.index, self.initial, self.params = frame.index, copy.copy(initial), dict(params or {})
        self.positions = field.positions if field else {}
        self.labels = field.index if field else frame.index  # Of the rows, for people to read.
        sigma = field.by_row(sigma) if field else sigma
        self.sigma = None if sigma is None else self._read_sigma(sigma)
        self.noise = self._read_noise(noise)

    @property
    def data(self) -> pd.DataFrame:
        """A copy of the measurements, as numbers."""
        return pd.DataFrame(self.values, self.labels, list(self.columns), copy=True)

    def _read_noise(self, noise: object) -> tuple[str, ...]:
        words = [noise] * len(self.columns)
        if isinstance(noise, Mapping | pd.Series):
            given = {str(_stripped(name)): word for name, word in noise.items()}
            for name in given:
                one_of("a column in noise", name, self.columns)
            words = [given.get(name, "normal") for name in self.columns]
        elif isinstance(noise, list | tuple) or (isinstance(noise, np.ndarray) and noise.ndim):
            words = list(noise)
        if len(words) != len(self.columns):
            raise ValueError(
                f"noise must be one word, or one for each of the columns {brief(self.columns)}; "
                f"got {brief(noise)}"
            )
        kinds = tuple(one_of("noise", word, KINDS) for word in words)
        for name, kind, values in zip(self.columns, kinds, self.values.T, strict=True):
            if (is_bad := KINDS[kind].refuses(values)).any():
                row = is_bad.argmax()
                raise cell_error("data", name, self.index[row], values[row], KINDS[kind].demand)
        return kinds

    def _read_sigma(self, sigma: object) -> Floats:
        rows, columns = self.values.shape
        array = real_array("sigma", self._aligned(sigma), allow_nan=True, allow_inf=True)
        if array.shape == (rows,) and array.shape != (columns,):
            array = array[:, None]
        if array.shape not in ((), (columns,), (rows, 1), (rows, columns)):
            raise ValueError(
                f"sigma must be a number, one for each of {columns} columns, or one for each "
                f"value, shaped {(rows, columns)}; got shape {array.shape}"
            )
        array = np.broadcast_to(array, (rows, columns))
        is_bad = ~((array > 0) & (array < np.inf) | np.isnan(self.values))
        if is_bad.any():
            row, column = np.argwhere(is_bad)[0]
            reason = "it must be finite and above 0 wherever there is a measurement."
            raise cell_error(
                "sigma", self.columns[column], self.index[row], array[row, column], reason
            )
        return array

    def _aligned(self, sigma: object) -> object:
        """Labelled sizes, put in the order of the data's columns and rows."""
        if isinstance(sigma, xr.Dataset | xr.DataArray) and sigma.sizes:
            is_series = isinstance(sigma, xr.DataArray) and sigma.ndim == 1
            table = as_frame("sigma", sigma)
            sigma = table.iloc[:, 0] if is_series else table
        if isinstance(sigma, pd.DataFrame) or (
            isinstance(sigma, pd.Series) and sigma.index.inferred_type == "string"
        ):
            sigma = {_stripped(name): size for name, size in sigma.items()}
        if isinstance(sigma, Mapping):
            if missing := [name for name in self.columns if name not in sigma]:
                raise ValueError(f"sigma has {brief(list(sigma))}, but nothing for {missing[0]!r}")
            each = [self._aligned(sigma[name]) for name in self.columns]
            sizes = [real_array("sigma", x, allow_nan=True, allow_inf=True) for x in each]
            if all(x.shape in ((), self.times.shape) for x in sizes):
                return np.column_stack([np.broadcast_to(x, self.times.shape) for x in sizes])
        elif isinstance(sigma, pd.Series) and not sigma.index.equals(self.index):
            if not (sigma.index.is_unique and self.index.isin(sigma.index).all()):
                raise ValueError("sigma must be indexed by data's times, or be a plain array")
            return sigma.reindex(self.index)
        return sigma

    def __repr__(self) -> str:
        count = np.isfinite(self.values).sum()
        span = f"{self.times.min():g} to {self.times.max():g}"
        return f"Experiment({count} values of {', '.join(self.columns)}, from t={span})"


def _stripped(heading: object) -> object:
    return heading.strip() if isinstance(heading, str) else heading


def _read_frame(data: object) -> pd.DataFrame:
    if isinstance(data, xr.DataArray) and data.ndim == 1:
        data = data.rename(data["state"].item()) if "state" in data.coords else data
    kinds = pd.DataFrame | pd.Series | xr.Dataset | xr.DataArray
    instance_of("data", data, kinds, "a DataFrame, a named Series or a Dataset, indexed by time")
    if isinstance(data, pd.Series | xr.DataArray) and data.ndim == 1 and data.name is None:
        raise ValueError('data needs the name of what was measured: series.rename("x")')
    if isinstance(data, xr.Dataset) and len(data.sizes) != 1:
        raise ValueError(
            f"data must have time as its only dimension; got {list(data.sizes)}. "
            "From a result, pass its center. A field's data needs the coordinates t and x."
        )
    frame = as_frame("data", data)
    if (
        isinstance(data, xr.Dataset | xr.DataArray)
        and frame.index.name in data.dims
        and frame.index.name not in data.coords
    ):
        frame = frame.reset_index(drop=True)  # A dimension without labels has only row numbers.
    if frame.index.nlevels == 1 and frame.index.hasnans:  # Spreadsheets leave empty rows.
        frame = frame[frame.index.notna() | frame.notna().any(axis=1).to_numpy()]
        if frame.index.hasnans:
            row = int(frame.index.isna().argmax())
            raise ValueError(
                f"data's index must be finite, but row {row} has {brief(frame.iloc[row].tolist())} "
                "and no time. Give it its time, or drop the row if it is a note or a total."
            )
    if frame.empty:
        raise ValueError(f"data holds no measurement: its shape is {frame.shape}")
    return frame


def beginning(experiment: Experiment, share: float) -> Experiment:
    """With only this share of the times that have a measurement."""
    part, is_measured = copy.copy(experiment), ~np.isnan(experiment.values).all(axis=1)
    last = np.quantile(experiment.times[is_measured], share, method="higher")
    rows = experiment.times <= last
    part.times, part.values, part.index = part.times[rows], part.values[rows], part.index[rows]
    part.positions, part.labels = {x: y[rows] for x, y in part.positions.items()}, part.labels[rows]
    part.sigma = None if part.sigma is None else part.sigma[rows]
    return part


def doubt_about_times(experiment: Experiment) -> str | None:
    """A sentence, if the index may hold something other than the time since the start."""
    index, t = experiment.index, experiment.times
    if experiment.timescale.start:
        return None
    is_default = index.name is None and isinstance(index, pd.RangeIndex) and index.step == 1
    if index.name is None and index.dtype.kind == "i" and not index.is_monotonic_increasing:
        is_default |= np.array_equal(np.sort(t), np.arange(len(t)))  # The rows were sorted.
    is_count = str(index.name).lower() in ROW_NUMBERS or is_unnamed(index.name)
    if is_default or (is_count and index.dtype.kind in "iu"):
        return (
            f"The times {t.min():g} to {t.max():g} may be mere row numbers. Index the data by "
            "time, with set_index, or swap_dims in xarray. If they are the times, say so with "
            'rename_axis("t"), or with a coordinate t in xarray.'
        )
    if t.min() > 1000 and t.min() > 10 * np.ptp(t) and len(np.unique(t)) > 2 and index.name != "t":
        return (
            f"The times {t.min():.12g} to {t.max():.12g} may be years or coded dates, but the "
            "model starts at 0. Give the Experiment a start. If they do count from it, say so with "
            'rename_axis("t").'
        )
    return None
