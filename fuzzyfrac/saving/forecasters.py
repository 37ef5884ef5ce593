"""Fitted forecasters, with the record that they forecast from, as plain data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from ..checks import (
    Floats,
    brief,
    instance_of,
    one_of,
    positive_number,
    real_array,
    real_number,
    unit_interval,
    whole_number,
)
from ..forecasting.dynamics import Dynamics
from ..forecasting.equations import Equation
from ..forecasting.fitted import Fitted, Settings, check_enough
from ..forecasting.forecaster import Forecaster
from ..forecasting.record import Record
from ..forecasting.scaling import Scaling
from ..forecasting.timeline import Timeline
from ..models.model import state_names
from .networks import decode_activation, encode_activation


def encode_forecaster(forecaster: Forecaster) -> dict[str, Any]:
    fitted = forecaster._fitted
    settings, record = fitted.settings, fitted.record
    return {
        "lags": "auto" if settings.lags is None else settings.lags,
        "activation": encode_activation(settings.activation),
        "season": settings.season,
        "log": settings.log,
        "states": record.states,
        "timeline": asdict(record.timeline),
        "dynamics": _encode_dynamics(fitted.dynamics),
        "rehearsal": _encode_dynamics(fitted.rehearsal),
        "split": fitted.split,
        "values": np.where(np.isnan(record.values), None, record.values).tolist(),  # type: ignore[call-overload]
    }


def _encode_dynamics(dynamics: Dynamics) -> dict[str, Any]:
    scaling = dynamics.scaling
    return {
        "mean": scaling.mean.tolist(),
        "scale": scaling.scale.tolist(),
        "harmonics": scaling.harmonics.tolist(),
        "equations": [asdict(x) | {"weights": x.weights.tolist()} for x in dynamics.equations],
    }


def decode_forecaster(data: dict[str, Any]) -> Forecaster:
    forecaster = Forecaster(
        data["lags"], decode_activation(data["activation"]), data["season"], data["log"]
    )
    settings, states = forecaster._settings, state_names(list(data["states"]))
    numbers = [[np.nan if x is None else x for x in row] for row in data["values"]]
    record = Record(
        _rows("values", numbers, len(states), allow_nan=True),
        states,
        _decode_timeline(data["timeline"]),
    )
    settings.working_values("values", record)
    check_enough("values", record, settings)
    dynamics = [
        _decode_dynamics(data[name], settings, len(states)) for name in ("dynamics", "rehearsal")
    ]
    split = whole_number("split", data["split"], 1, len(record.values) - 1)
    forecaster._fit = Fitted(settings, record, dynamics[0], dynamics[1], split)
    return forecaster


def _rows(name: str, data: Any, states: int, allow_nan: bool = False) -> Floats:
    array = np.empty((0, states)) if data == [] else real_array(name, data, allow_nan=allow_nan)
    if array.shape[1:] != (states,):
        raise ValueError(f"{name} must be rows of {states} numbers; got shape {array.shape}")
    return array


def _decode_timeline(data: dict[str, Any]) -> Timeline:
    timeline = Timeline(*(data[name] for name in Timeline.__dataclass_fields__))
    one_of("the timeline's kind", timeline.kind, ("number", "clock", "business", "month", "offset"))
    instance_of("the timeline's zone", timeline.zone, str | None, "a name")
    real_number("the timeline's origin", timeline.origin)
    positive_number("the timeline's step", timeline.step)
    labels = timeline.labels(np.arange(2))
    if not labels[0] < labels[1]:
        raise ValueError(f"the timeline does not advance: {brief(data)}")
    return timeline


def _decode_dynamics(data: dict[str, Any], settings: Settings, states: int) -> Dynamics:
    mean, scale = _rows("mean and scale", [data["mean"], data["scale"]], states)
    harmonics = _rows("harmonics", data["harmonics"], states)
    equations = tuple(
        Equation(
            real_number("order", unit_interval("order", item["order"])),
            real_number("bias", item["bias"]),
            _rows("weights", item["weights"], states),
            real_number("gain", item["gain"]),
        )
        for item in data["equations"]
    )
    has_season = settings.season is not None
    if (
        len(equations) != states
        or (scale <= 0).any()
        or len(harmonics) % 2
        or has_season != bool(len(harmonics))
    ):
        raise ValueError("the equations, scale or harmonics do not fit the states and the season")
    return Dynamics(
        Scaling(mean, scale, settings.season, harmonics), equations, settings.activation
    )
