"""Fitted forecasters, with the record that they forecast from, as plain data.

The keys written here are the schema of format version 2, as docs/formats.md lists it.
"""

from collections.abc import Mapping
from typing import cast

import numpy as np

from ..checks import Floats, brief, one_of, real_array, real_number, unit_interval, whole_number
from ..forecasting.average import Average
from ..forecasting.dynamics import Dynamics
from ..forecasting.equations import Equation
from ..forecasting.fitted import Fitted, Settings, check_enough
from ..forecasting.forecaster import Forecaster, fit_of, with_fit
from ..forecasting.record import Record
from ..forecasting.scaling import Scaling
from ..forecasting.timeline import KINDS, WEEK, Timeline
from ..models.model import state_names
from .fields import Fields
from .networks import ActivationData, decode_activation, encode_activation

LARGEST = 2**62


def encode_forecaster(forecaster: Forecaster) -> dict[str, object]:
    fitted = fit_of(forecaster)
    settings, record, model = fitted.settings, fitted.record, fitted.model
    return {
        "lags": "auto" if settings.lags is None else settings.lags,
        "activation": encode_activation(settings.activation),
        "season": settings.season,
        "log": settings.log,
        "states": record.states,
        "time_columns": record.time,
        "timeline": _encode_timeline(record.timeline),
        "first": record.first,
        "mean": model.scaling.mean.tolist(),
        "scale": model.scaling.scale.tolist(),
        "harmonics": model.scaling.harmonics.tolist(),
        "spike": _with_nulls(model.spike),
        "floor": _with_nulls(model.floor),
        "candidates": [
            {
                "shares": model.shares[i].tolist(),
                "band_shares": model.band_shares[i].tolist(),
                "equations": [_encode_equation(x) for x in each.equations],
            }
            for i, each in enumerate(model.members)
        ],
        "values": _with_nulls(record.values),
    }


def _with_nulls(array: Floats) -> object:
    return np.where(np.isfinite(array), array, np.array(None)).tolist()


def _encode_equation(x: Equation) -> dict[str, object]:
    return {"order": x.order, "bias": x.bias, "weights": x.weights.tolist(), "gain": x.gain}


def _encode_timeline(x: Timeline) -> dict[str, object]:
    own: dict[str, dict[str, object]] = {
        "week": {"slots": x.slots},
        "month": {"day": x.day, "time": x.time},
        "offset": {"freq": x.freq, "time": x.time},
    }
    slack = None if x.slack == np.inf else x.slack
    shared = {"kind": x.kind, "origin": x.origin, "step": x.step, "slack": slack, "zone": x.zone}
    return {**shared, **own.get(x.kind, {})}


def decode_forecaster(document: Mapping[str, object]) -> Forecaster:
    data = Fields(document)
    activation = decode_activation(cast(ActivationData, data["activation"]))
    settings = Settings.read(data["lags"], activation, data["season"], data["log"])
    states = state_names(data.texts("states"))
    record = Record(
        _rows("values", data["values"], len(states), null=np.nan),
        states,
        _decode_timeline(data.part("timeline")),
        whole_number("first", data["first"], -(10**12), 10**12),
        None if data["time_columns"] is None else tuple(data.texts("time_columns")),
    )
    labels = record.labels(np.arange(2))
    if not labels[0] < labels[1]:
        raise ValueError(f"the timeline does not advance: {brief(data['timeline'])}")
    settings.working_values("values", record)
    check_enough("values", record, settings)
    return with_fit(Fitted(settings, record, _decode_model(data, settings, len(states))))


def _rows(name: str, data: object, states: int, null: float | None = None) -> Floats:
    if null is not None:
        cells = np.array(data, dtype=object)
        data = np.where(np.equal(cells, np.array(None)), np.nan, cells).tolist()
    array = np.empty((0, states)) if data == [] else real_array(name, data, allow_nan=bool(null))
    if array.shape[1:] != (states,):
        raise ValueError(f"{name} must be rows of {states} numbers; got shape {array.shape}")
    return np.where(np.isnan(array), null or 0.0, array)


def _decode_timeline(data: Fields) -> Timeline:
    kind = one_of("the timeline's kind", data["kind"], KINDS)
    origin, step = (
        real_number(key, data[key])
        if kind == "number" and isinstance(data[key], float)
        else whole_number(key, data[key], -LARGEST, LARGEST)
        for key in ("origin", "step")
    )
    slots = data.items("slots") if kind == "week" else []
    if kind == "week" and not slots:
        raise ValueError("the timeline has no slots")
    day = data["day"] if kind == "month" else 1
    return Timeline(
        kind=kind,
        origin=origin,
        step=step,
        slack=np.inf if data["slack"] is None else real_number("slack", data["slack"]),
        zone=None if data["zone"] is None else data.text("zone"),
        slots=tuple(whole_number("a slot", x, 0, WEEK - 1) for x in slots),
        day=str(day) if day in ("first", "last") else whole_number("day", day, 1, 31),
        time=whole_number("time", data["time"], -LARGEST, LARGEST)
        if kind in ("month", "offset")
        else 0,
        freq=data.text("freq") if kind == "offset" else "",
    )


def _decode_model(data: Fields, settings: Settings, states: int) -> Average:
    mean, scale = _rows("mean and scale", [data["mean"], data["scale"]], states)
    harmonics, candidates = _rows("harmonics", data["harmonics"], states), data.parts("candidates")
    members = tuple(
        Dynamics(
            tuple(_decode_equation(x, states) for x in each.parts("equations")), settings.activation
        )
        for each in candidates
    )
    shares, band_shares = (
        _rows(key, [each[key] for each in candidates], states) for key in ("shares", "band_shares")
    )
    if (
        any(len(member.equations) != states for member in members)
        or not np.allclose(np.sum([shares, band_shares], axis=1), 1)
        or (scale <= 0).any()
        or len(harmonics) % 2
        or (settings.season is None) == bool(len(harmonics))
    ):
        raise ValueError("the candidates, scale or harmonics do not fit the states and the season")
    (spike,) = _rows("spike", [data["spike"]], states, null=np.inf)
    (floor,) = _rows("floor", [data["floor"]], states, null=-np.inf)
    scaling = Scaling(mean, scale, settings.season, harmonics)
    return Average(scaling, members, shares, band_shares, spike, floor)


def _decode_equation(data: Fields, states: int) -> Equation:
    return Equation(
        order=real_number("order", unit_interval("order", data["order"])),
        bias=real_number("bias", data["bias"]),
        weights=_rows("weights", data["weights"], states),
        gain=real_number("gain", data["gain"]),
    )
