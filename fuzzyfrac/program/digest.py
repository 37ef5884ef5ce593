"""What a graph computes, as a short text. Stores hold it, so a change here needs a new format.

Each value and node gets a 64-bit tag from its kind's name and its operands' tags. So the digest
does not depend on the order of tracing, on unused work, or on how the graph is held.
"""

import hashlib
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from .graph import INPUT, PRODUCT, ROW, Graph

Tags = NDArray[np.uint64]
_KNOWN: WeakKeyDictionary[Graph, str] = WeakKeyDictionary()


def digest(graph: Graph) -> str:
    if graph not in _KNOWN:
        _KNOWN[graph] = digest_now(graph)
    return _KNOWN[graph]


def _hash(name: str, *parts: bytes) -> bytes:
    return hashlib.blake2b(b"".join([name.encode(), *parts]), digest_size=8).digest()


def _mix(name: str, *operands: Tags) -> Tags:
    """Elementwise, with the constants of SplitMix64."""
    tags = np.frombuffer(_hash(name), "<u8")
    for operand in operands:
        tags = (tags ^ operand) * np.uint64(0xBF58476D1CE4E5B9)
        tags = (tags ^ tags >> np.uint64(31)) * np.uint64(0x94D049BB133111EB)
        tags = tags ^ tags >> np.uint64(29)
    return tags


def digest_now(graph: Graph) -> str:
    """Not cached, for a graph that is still growing."""
    numbers = graph.numbers(~np.arange(graph.given, graph.size)) + 0.0  # Adding 0 clears -0.0.
    given = np.arange(graph.given, dtype=np.uint64)
    values = np.concatenate([given, _mix("constant", numbers.view(np.uint64))]).astype("<u8")
    for name, place, operands in graph.derived:
        values[place] = _mix(name, *values[operands])
    nodes: dict[int, bytes] = {}

    def tag(reference: int) -> bytes:
        return nodes[reference] if reference >= 0 else bytes(values[~reference, None])

    for number in graph.reachable([*graph.results, *graph.outputs]):
        kind, references = graph.nodes[number]
        parts = [tag(reference) for reference in references]
        if kind == PRODUCT:
            parts.append(values[~graph.matrices[number]].tobytes())
        elif kind in (INPUT, ROW):
            parts.append(str(number - sum(references)).encode())
        nodes[number] = _hash(kind if isinstance(kind, str) else f"{kind.__name__}()", *parts)
    roots = map(tag, [*graph.results, *graph.outputs])
    history = graph.history.name if graph.history else ""
    return hashlib.sha256(b"".join(roots) + history.encode()).hexdigest()
