"""The one walk over a graph. Every interpreter and every rewriter is a rule for its fold."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

from ..checks import Integers
from ..operations import OPERATIONS
from .graph import PRODUCT, Graph, Kind, collector_paused

T = TypeVar("T")
Rule = Callable[[int, Kind, list[T]], T]  # Of a node's number, its kind, and its operands' results.


class Subgraph:
    """The nodes that some references, its roots, need. It can be folded many times.

    It keeps no hold on the graph, so a cache that is keyed by the graph may keep it.
    """

    def __init__(self, graph: Graph, roots: Iterable[int]) -> None:
        self.roots = list(roots)
        self.nodes = {number: graph.nodes[number] for number in graph.reachable(self.roots)}
        self._matrices = {i: graph.matrices[i] for i in graph.matrices.keys() & self.nodes}
        last_reader = {x: i for i, (_, operands) in self.nodes.items() for x in operands if x >= 0}
        self._last_reader = last_reader | dict.fromkeys(self.roots, -1)

    @cached_property
    def _runs(self) -> dict[int, tuple[list[int], list[tuple[int, ...]]]]:
        """By the first: operations in a row that are alike and independent, and their operands."""
        runs, first = defaultdict[int, list[int]](list), -1
        for number, (kind, references) in self.nodes.items():
            is_alike = first >= 0 and kind == self.nodes[first].kind and kind in OPERATIONS
            if not is_alike or max(references) >= first:
                first = number
            runs[first].append(number)
        return {
            first: (own, [*zip(*(self.nodes[i].operands for i in own), strict=True)])
            for first, own in runs.items()
            if len(own) > 2
        }

    def fold(
        self,
        given: Mapping[int, T],
        value: Callable[[int], T],
        node: Rule[T],
        product: Callable[[Integers, list[T]], Iterable[T]],
        run: Callable[[Kind, list[list[T]]], Iterable[T]] | None = None,
    ) -> list[T]:
        """A result for each root, from a result for each node in order.

        Args:
            given: The results of some nodes, such as the states and the time.
            value: The result of a value, from its negative reference.
            node: The result of any other node.
            product: The result of each row of a matrix product, from the matrix's references and
                the operands' results.
            run: The results of several nodes of one kind, from the results in each operand's
                place. If given, it takes over from `node` where an array was traced.
        """
        known, last_reader, runs = dict(given), self._last_reader, self._runs if run else {}
        for number, (kind, references) in self.nodes.items():
            if number in known:
                continue
            if run and number in runs:
                numbers, places = runs[number]
                columns = [[known[x] if x >= 0 else value(x) for x in own] for own in places]
                known.update(zip(numbers, run(kind, columns), strict=True))
                for x in itertools.chain(*places):
                    if number <= last_reader.get(x, -1) <= numbers[-1]:
                        known.pop(x, None)
                continue
            operands = [known[x] if x >= 0 else value(x) for x in references]
            if kind == PRODUCT:
                known.update(enumerate(product(self._matrices[number], operands), number))
            else:
                known[number] = node(number, kind, operands)
            for x in references:  # Dropping what is no longer needed keeps arrays in the cache.
                if last_reader.get(x) == number:
                    known.pop(x, None)
        return [known[x] if x >= 0 else value(x) for x in self.roots]


@collector_paused()
def rewrite(
    source: Graph,
    roots: Sequence[int],
    into: Graph,
    rule: Rule[int],
    given: Mapping[int, int] | None = None,
    shares_values: bool = True,
) -> list[int]:
    """Build the roots again, and give their references in `into`.

    Args:
        source: `into` itself, or a graph that it was copied from.
        rule: What replaces a node, from its new operands. `into.add(kind, *operands)` keeps an
            operation as it is. Matrix products are always kept.
        given: What replaces some nodes, such as the states and the time.
        shares_values: False for any other source, which must read only constants.
    """

    def value(reference: int) -> int:
        return reference if shares_values else int(into.constant(source.numbers(reference)))

    def product(matrix: Integers, operands: list[int]) -> list[int]:
        entries = matrix if shares_values else into.constant(source.numbers(matrix))
        return into.add_product(entries, operands)

    return Subgraph(source, roots).fold(given or {}, value, rule, product)
