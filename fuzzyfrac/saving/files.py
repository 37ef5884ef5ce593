"""The saved file: a header, and one object."""

import json
from os import PathLike
from typing import Any

from ..checks import brief
from ..files import as_path, write_atomically
from ..forecasting.forecaster import Forecaster
from ..models.network import Network
from .forecasters import decode_forecaster, encode_forecaster
from .networks import decode_network, encode_network

FORMAT, FORMAT_VERSION = "fuzzyfrac", 1
KINDS: dict[str, Any] = {
    "Network": (Network, encode_network, decode_network),
    "Forecaster": (Forecaster, encode_forecaster, decode_forecaster),
}


def save(obj: Network | Forecaster, path: str | PathLike[str]) -> None:
    """Write a Network or a fitted Forecaster as JSON. A failure leaves any old file as it was."""
    target = as_path("path", path)
    for kind, (cls, encode, _) in KINDS.items():
        if isinstance(obj, cls):
            document = {
                "format": FORMAT,
                "format_version": FORMAT_VERSION,
                "kind": kind,
                **encode(obj),
            }
            lines = (
                f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}"
                for key, value in document.items()
            )
            return write_atomically(target, "{\n" + ",\n".join(lines) + "\n}\n")
    raise TypeError(
        f"obj must be a Network or a Forecaster; got {brief(obj)}. Save result.model from train, a "
        "System's `params`, or a result with its to_netcdf."
    )


def load(path: str | PathLike[str]) -> Any:
    """Read what `save` wrote, exactly. A damaged file raises a ValueError."""
    data = as_path("path", path).read_bytes()
    try:
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("it was not written by ff.save")
        version = document["format_version"]
        if version != FORMAT_VERSION or isinstance(version, bool):
            raise ValueError(
                f"its format version is {brief(version)}, and this release reads "
                f"{FORMAT_VERSION}. Upgrade fuzzyfrac."
            )
        return KINDS[document["kind"]][2](document)
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        reason = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"path {str(path)!r} cannot be loaded: {reason}") from error
