"""What a graph computes, as a short text. Stores hold it, so a change here needs a new format.

Each value and node gets a 64-bit tag from its kind's name and its operands' tags. So the digest
does not depend on the order of tracing, on unused work, or on how the graph is held.
"""

import hashlib
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ..checks import Integers
from .graph import INPUT, PRODUCT, ROW, Graph, Kind, collector_paused
from .subgraph import Subgraph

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


@collector_paused()
def digest_now(graph: Graph) -> str:
    """Not cached, for a graph that is still growing."""
    numbers = graph.numbers(~np.arange(graph.given, graph.size)) + 0.0  # Adding 0 clears -0.0.
    given = np.arange(graph.given, dtype=np.uint64)
    values = np.concatenate([given, _mix("constant", numbers.view(np.uint64))]).astype("<u8")
    for name, place, operands in graph.derived:
        values[place] = _mix(name, *values[operands])

    def node(number: int, kind: Kind, operands: list[bytes]) -> bytes:
        if kind in (INPUT, ROW):
            operands.append(str(number - sum(graph.nodes[number].operands)).encode())
        return _hash(kind if isinstance(kind, str) else f"{kind.__name__}()", *operands)

    def product(matrix: Integers, operands: list[bytes]) -> list[bytes]:
        first = _hash(PRODUCT, *operands, values[~matrix].tobytes())
        return [first] + [_hash(ROW, first, str(row).encode()) for row in range(1, len(matrix))]

    roles = sorted(graph.computed)
    computed = [x for role in roles for x in graph.computed[role]]
    work = Subgraph(graph, [*graph.results, *graph.outputs, *computed])
    roots = work.fold({}, lambda x: values.item(~x).to_bytes(8, "little"), node, product)
    history = graph.history.name if graph.history else ""
    words = [history, *roles, *(f"algebraic {state}" for state in graph.algebraic)]
    return hashlib.sha256(b"".join(roots) + "".join(words).encode()).hexdigest()
