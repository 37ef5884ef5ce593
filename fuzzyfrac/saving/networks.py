"""Networks, with their activations and fuzzy parameters, as plain data."""

import math
from typing import TypeAlias, TypedDict

import numpy as np

from ..checks import Floats, brief, real_array, require_memory, whole_number
from ..fuzzy.correlation import Linked
from ..fuzzy.number import FuzzyNumber, from_shape, shape_of
from ..fuzzy.shapes import CHECKED_LEVELS, Applied, Difference, Gathered, Shape, Trapezoid
from ..models.activation import CUSTOM, NAMED, Activation
from ..models.model import definition_of
from ..models.network import Network, activations_of
from ..operations import OPERATIONS

MOST_VALUES = 10**7  # In one step of a fuzzy expression, unless the weights have more.

Nested: TypeAlias = "float | list[Nested]"
ActivationData: TypeAlias = str | list[list[str | int | dict[str, str]]]


class ShapeData(TypedDict, total=False):
    kind: str
    operands: list[int]
    positions: Nested
    center: Nested
    flank: Nested
    core: Nested


NumbersData: TypeAlias = "Nested | dict[str, list[ShapeData]]"


class NetworkData(TypedDict):
    states: list[str]
    operator: str
    dt: float
    activation: list[ActivationData]
    order: NumbersData
    weights: NumbersData
    bias: NumbersData


def encode_network(network: Network) -> NetworkData:
    table = definition_of(network).table
    if table.links is not None and table.links.any():
        raise ValueError(
            "obj has numbers from ff.correlated, whose correlation a saved file cannot hold. Save "
            "the network with independent numbers, and correlate them after loading; or use pickle."
        )
    is_one_input = table.has_one_order and table.fuzzy_orders
    return {
        "states": list(network.states),
        "operator": network.operator,
        "dt": network.dt,
        "activation": [encode_activation(activation) for activation in activations_of(network)],
        "order": _encode_numbers(network.order[0] if is_one_input else network.order),
        "weights": _encode_numbers(network.weights),
        "bias": _encode_numbers(network.bias),
    }


def decode_network(data: NetworkData) -> Network:
    most = max(MOST_VALUES, len(data["states"]) ** 2)
    order, weights, bias = (
        _decode_numbers(x, most) for x in (data["order"], data["weights"], data["bias"])
    )
    # The constructor would broadcast a single number, or make up names, and so hide the damage.
    of_order = bias.shape if isinstance(order, FuzzyNumber) else order.shape
    shapes = [np.shape(data["states"]), of_order, bias.shape]
    if len(shapes[0]) != 1 or len(set(shapes)) > 1:
        raise ValueError(f"states, order and bias must be lists of one length; got shapes {shapes}")
    activations = [decode_activation(activation) for activation in data["activation"]]
    states, operator, dt = data["states"], data["operator"], data["dt"]
    return Network(weights, bias, order, activations, states=states, operator=operator, dt=dt)


def encode_activation(activation: Activation) -> ActivationData:
    """A name, or the steps. A constant goes as {"value": text}, since JSON has no infinity."""
    if activation.name in NAMED:
        return activation.name
    return [
        [{"value": repr(x)} if isinstance(x, float) else x for x in step]
        for step in activation.steps
    ]


def decode_activation(data: ActivationData) -> Activation:
    if isinstance(data, str):
        return NAMED[data]
    steps = []
    for done, (name, *operands) in enumerate(data):
        arity = OPERATIONS[str(name)].arity
        if len(operands) != arity or all(isinstance(x, dict) for x in operands):
            raise ValueError(f"the activation's {name} has the wrong operands: {brief(operands)}")
        steps.append((str(name), *(_decode_operand(x, done) for x in operands)))
    if not steps:
        raise ValueError("the activation has no steps")
    return Activation(CUSTOM, tuple(steps))


def _decode_operand(data: object, done: int) -> int | float:
    if isinstance(data, dict):
        return float(real_array("a constant", float(data["value"]), allow_inf=True))
    return whole_number("an operand", data, 0, done)


def _encode_numbers(value: Floats | FuzzyNumber) -> NumbersData:
    """Nested lists, or for fuzzy numbers the expression that made them, operands first."""
    if not isinstance(value, FuzzyNumber):
        nested: Nested = value.tolist()
        return nested
    nodes = shape_of(value).ancestry()
    number_of = {node: i for i, node in enumerate(nodes)}
    return {"fuzzy": [_encode_shape(node, [number_of[x] for x in node.operands]) for node in nodes]}


def _encode_shape(shape: Shape, operands: list[int]) -> ShapeData:
    match shape:
        case Trapezoid():
            center, flank, core = (x.tolist() for x in (shape.center, shape.flank, shape.core))
            return {"kind": "trapezoid", "center": center, "flank": flank, "core": core}
        case Applied():
            return {"kind": shape.name, "operands": operands}
        case Gathered():
            return {"kind": "gather", "operands": operands, "positions": shape.positions.tolist()}
        case Linked():  # Arithmetic or `replace` has ended its links.
            positions = np.arange(shape.center.size).reshape(shape.center.shape)
            return {"kind": "gather", "operands": operands, "positions": positions.tolist()}
        case Difference():
            return {"kind": "h_difference", "operands": operands}
    raise ValueError(
        "obj has a FuzzyNumber whose spreads are Python functions, which a saved file cannot hold. "
        "Use triangular or trapezoidal numbers, or arithmetic on them."
    )


def _decode_numbers(data: NumbersData, most: int) -> Floats | FuzzyNumber:
    if not isinstance(data, dict):
        return real_array("order, weights or bias", data)
    nodes: list[Shape] = []
    held = 0
    for item in data["fuzzy"]:
        numbers = item.get("operands", [])
        operands = [nodes[whole_number("an operand", i, 0, len(nodes) - 1)] for i in numbers]
        # Broadcasting lets a few numbers in a file stand for any amount of work.
        shapes = [x.center.shape for x in operands]
        is_gather = item["kind"] == "gather"
        size = sum(map(math.prod, shapes)) if is_gather else math.prod(np.broadcast_shapes(*shapes))
        if size > most and not is_gather:
            raise ValueError(f"a fuzzy expression makes {size:,} values, and the limit is {most:,}")
        levels = len(CHECKED_LEVELS) if item["kind"] == "h_difference" else 1
        require_memory(8 * held + 64 * levels * size, "its fuzzy numbers", "It may be damaged.")
        nodes.append(_decode_shape(item, operands))
        held += nodes[-1].center.size
    return from_shape(nodes[-1])


def _decode_shape(data: ShapeData, operands: list[Shape]) -> Shape:
    kind = data["kind"]
    if kind == "trapezoid":
        center, flank, core = (real_array(name, data[name]) for name in ("center", "flank", "core"))
        if not flank.shape == core.shape == (2, *center.shape) or (np.fmin(flank, core) < 0).any():
            raise ValueError("a trapezoid's flank and core must be two spreads for each centre")
        return Trapezoid(center, flank, core)
    if kind == "gather":
        positions = np.array(data["positions"])
        if positions.dtype.kind != "i" or (positions < 0).any():
            raise ValueError(f"positions must be indices; got {brief(data['positions'])}")
        return Gathered(operands, positions)
    if kind == "h_difference":
        minuend, subtrahend = operands
        return Difference(minuend, subtrahend)
    if len(operands) != OPERATIONS[kind].arity:
        raise ValueError(f"{kind} cannot take {len(operands)} operands")
    return Applied(kind, *operands)
