"""A table's rows, columns and headings, from pandas, xarray or an array."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from ..checks import brief, require_memory
from .cells import as_text
from .times import holds_times, is_named_time

BYTES_PER_CELL = 400.0
ROW_DIMENSIONS = ("t", "time", "date", "datetime", "year")
SEPARATORS = {";": '";"', "\t": r'"\t"', "|": '"|"', ",": '","'}


def as_frame(name: str, table: object, time: Sequence[str] | None = None) -> pd.DataFrame:
    """Rows and columns, without the empty columns that trailing separators leave.

    `time` names the coordinates that label an xarray object's rows, if the user has said which.
    """
    if isinstance(table, xr.Dataset) and len(table.sizes) == 1:
        index = _row_labels(name, table, next(iter(table.sizes)), time)
        table = table.reset_coords(drop=True).to_dataframe()[list(table)].set_axis(index)
    elif isinstance(table, xr.DataArray) and table.ndim in (1, 2):
        is_rows = [
            (_is_time_axis(table[dim]), any(map(_tells_time, _coordinates_along(table, dim))))
            for dim in table.dims
        ]
        rows = table.dims[is_rows.index(max(is_rows))]
        index = _row_labels(name, table, rows, time)
        table = pd.DataFrame(table.transpose(rows, ...).to_pandas()).set_axis(index)
    if not isinstance(table, pd.Series | pd.DataFrame):
        table = _as_array(name, table)
    frame = pd.DataFrame(table)
    _check_header(name, frame)
    _check_for_units(name, frame)
    is_kept = [
        not (is_unnamed(label) and frame.iloc[:, i].isna().all())
        for i, label in enumerate(frame.columns)
    ]
    return frame.copy() if all(is_kept) else frame.loc[:, is_kept]


def _is_time_axis(axis: xr.DataArray) -> bool:
    return axis.name in ROW_DIMENSIONS or axis.dtype.kind in "Mm"


def _tells_time(coordinate: xr.DataArray) -> bool:
    return is_named_time(str(coordinate.name)) or holds_times(pd.Series(coordinate.values))


def _coordinates_along(table: xr.Dataset | xr.DataArray, dim: Hashable) -> list[xr.DataArray]:
    """Those that are no part of an index."""
    return [x for key, x in table.coords.items() if x.dims == (dim,) and key not in table.indexes]


def _row_labels(
    name: str, table: xr.Dataset | xr.DataArray, rows: Hashable, time: Sequence[str] | None
) -> pd.Index:
    """The dimension's own labels, unless another coordinate along it has the times."""
    own = table.get_index(rows)
    others, is_numbered = _coordinates_along(table, rows), own.equals(pd.RangeIndex(len(own)))
    if time is not None:
        chosen = [x for x in others if str(x.name) in time]
    elif rows in table.indexes and (
        _is_time_axis(table[rows]) or (_tells_time(table[rows]) and not is_numbered)
    ):
        chosen = []
    else:
        chosen = [x for x in others if _tells_time(x)]
        is_numbered |= own.equals(pd.RangeIndex(1, 1 + len(own)))
        for x in others if is_numbered and not chosen else ():
            labels = pd.Index(x.values)
            if labels.is_monotonic_increasing and labels.nunique() > max(2, len(own) / 10):
                raise ValueError(
                    f"{name} has row numbers along {rows!r}, and also the coordinate {x.name!r}. "
                    f"If that holds the times, use .swap_dims({{{rows!r}: {x.name!r}}}). If not, "
                    "drop it."
                )
    if not chosen:
        return own
    levels = [pd.Index(x.values, name=x.name) for x in chosen]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)


def _as_array(name: str, table: object) -> object:
    try:
        array = np.asanyarray(table)
    except (ValueError, TypeError):
        array = np.asarray(None)
    if array.ndim not in (1, 2):
        raise TypeError(
            f"{name} must be a pandas Series or DataFrame, a DataArray or Dataset, or an array, "
            f"with rows along the first of one or two axes; got {brief(table)}"
        )
    require_memory(BYTES_PER_CELL * array.size, name, "Use a part of it.")
    return array


def is_unnamed(label: object) -> bool:
    """Whether this is what read_csv calls a column with no heading."""
    return bool(re.fullmatch(r"Unnamed: \d+", str(label)))


def _check_header(name: str, frame: pd.DataFrame) -> None:
    """Refuse a file that was split in the wrong places, whose cells would only mislead."""
    if not len(frame):
        return
    # With index_col, a single column has become the index.
    first = str([*frame.columns[:1], frame.index.name][0])
    if frame.shape[1] <= 1 and any(separator in first for separator in SEPARATORS):
        row = " ".join(map(str, [frame.index[-1], *frame.iloc[-1]]))
        for separator, spelling in SEPARATORS.items():
            if separator in first and separator in row:
                raise ValueError(
                    f"{name} has the single column {first!r}. Read the file with "
                    f"pd.read_csv(…, sep={spelling})."
                )
    if frame.empty:
        return
    is_titled = frame.shape[1] == 1 and frame.index.inferred_type in ("string", "mixed")
    if is_titled or (frame.shape[1] > 1 and all(map(is_unnamed, frame.columns[1:]))):
        top = frame.iloc[:5, -1].dropna()
        if len(top) and re.fullmatch(r"[^\W\d].*", str(top.iloc[0])) and top.index.name is None:
            raise ValueError(
                f"{name} has {first!r} as a heading, and {top.iloc[0]!r} under it. If the file has "
                "a title above its headings, skip it with pd.read_csv(…, skiprows=…)."
            )


def _check_for_units(name: str, frame: pd.DataFrame) -> None:
    """Refuse a first row that has neither a time nor a number, but words above the numbers."""
    kinds = {x.kind for x in frame.dtypes}
    if len(frame) < 2 or kinds <= {"f"} or kinds & set("iuMm"):
        return
    top, below = as_text(frame.iloc[0]), as_text(frame.iloc[1])
    is_word = (top != "") & pd.to_numeric(top, errors="coerce").isna()
    labels = top
    if not isinstance(frame.index, pd.RangeIndex):
        labels = pd.concat([top, as_text(pd.Series([frame.index[0]]))])
    is_datum = labels.str.contains(
        r"^[-+]?[.,\d]*\d\.?(?:[eE][-+]?\d+)?$|\d{4}|\d[-/.:]\w+[-/.:]\d|\d:\d\d"
    )
    is_above_number = is_word & below.str.fullmatch(r"[-+]?[.,\d]+([eE][-+]?\d+)?")
    if len(labels) > 1 and is_above_number.any() and not is_datum.any():
        raise ValueError(
            f"{name} has {brief(top[is_word].tolist())} in its first row, and no time or number. "
            "If that is a row of units under the headings, skip it: pd.read_csv(…, skiprows=[1])."
        )


def column_names(name: str, frame: pd.DataFrame) -> tuple[str, ...]:
    """x1, x2, … if the columns are only numbered."""
    is_numbered = list(frame.columns) == list(range(frame.shape[1]))
    names = tuple(f"x{i + 1}" if is_numbered else str(x) for i, x in enumerate(frame.columns))
    if len(set(names)) < len(names):
        raise ValueError(
            f"{name} has two columns with the same name: {brief(names)}. Rename one, or if they "
            "are replicates, stack them into one column with pd.concat."
        )
    return names
