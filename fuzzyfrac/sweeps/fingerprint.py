"""What makes two calls the same sweep. Stores hold these, so a change here needs a new format."""

import hashlib
from typing import Any

import numpy as np
import xarray as xr

from .job import Job


def fingerprint(job: Job) -> dict[str, str]:
    """A digest for each argument, so that a refusal can name the one that differs."""
    model, options, labels = job.model, job.options, job.grid.labels
    fuzzy = () if model._fuzzy is None else model._fuzzy.cut(options.levels)
    tolerances = (options.rtol, options.max_boxes) if options.method == "zadeh" else ()
    coordinates = [
        (name, labels[name].dims, labels[name].values) for name in sorted(map(str, labels.coords))
    ]
    return {
        "model": _digest(
            model._graph.digest, model.states, model.operator, model.dt, model._values
        ),
        "levels": _digest(options.levels),
        "model's spreads": _digest(model._fuzzy_indices, *fuzzy),
        "initial": _digest(job.start.center, *job.start.cut(options.levels)),
        "steps": _digest(options.steps),
        "keep": _digest(options.kept, options.arrangement),
        "method, rtol or max_boxes": _digest(options.method, tolerances),
        "over": _digest(list(job.grid.sizes.items()), *(x for item in coordinates for x in item)),
        "reduce": _digest(job.reduce is None),
    }


def _digest(*parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray) and part.dtype.kind in "if":
            digest.update(f"{part.shape}".encode() + (part + 0).tobytes())  # Adding 0 clears -0.0.
        else:
            digest.update(repr(part.tolist() if isinstance(part, np.ndarray) else part).encode())
    return digest.hexdigest()[:32]


def witness(sample: xr.Dataset) -> dict[str, Any]:
    """A function has no digest. So `reduce` is known by what it gives on a lattice of points."""
    described: dict[str, Any] = {}
    for name, variable in sample.variables.items():
        values, numbers = variable.values.ravel(), []
        if values.dtype.kind in "biuf":
            squashed = np.nan_to_num(
                np.arcsinh(values.astype(float)), nan=711, posinf=712, neginf=-713
            )
            weights = 2 + np.sin(np.arange(len(values)))
            numbers = [float(part @ weights) for part in (squashed.clip(0), squashed.clip(None, 0))]
        else:
            described[f"{name} labels"] = [_digest(values), []]
        described[str(name)] = [f"{dict(variable.sizes)} {values.dtype.kind}", numbers]
    return described


def is_same_witness(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Equal, up to the rounding of another machine."""
    return first.keys() == second.keys() and all(
        layout == second[name][0] and np.allclose(numbers, second[name][1], rtol=1e-11, atol=0)
        for name, (layout, numbers) in first.items()
    )
