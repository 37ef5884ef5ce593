"""The fold over a graph, and the rewriting that is built on it."""

import numpy as np

from fuzzyfrac.program.graph import Graph, compute
from fuzzyfrac.program.subgraph import Subgraph, rewrite
from fuzzyfrac.program.tracing import graph_of

MATRIX = np.array([[1.0, 2.0], [3.0, -4.0]])


def rhs(t, x, p):
    return np.sin(MATRIX @ x) * t + 2


def evaluate(graph, roots, inputs, run=None):
    values = graph.values(np.empty(0))
    return Subgraph(graph, roots).fold(
        dict(enumerate(inputs)),
        lambda reference: values[~reference],
        lambda number, kind, operands: compute(kind, operands),
        lambda matrix, operands: values[~matrix] @ operands,
        run,
    )


def test_a_fold_gives_what_the_traced_function_does():
    graph, x = graph_of("rhs", rhs, 2, np.empty(0)), np.array([0.3, 0.7])
    np.testing.assert_allclose(evaluate(graph, graph.results, [*x, 1.5]), rhs(1.5, x, ()))


def test_a_rewrite_moves_work_and_its_constants_to_another_graph():
    source, into = graph_of("rhs", rhs, 2, np.empty(0)), Graph(2, 0)
    into.constant(np.arange(5.0))

    def rule(number, kind, operands):
        return into.add("cos" if kind == "sin" else kind, *operands)

    roots = rewrite(source, source.results, into, rule, {0: 1, 1: 0, 2: 2}, shares_values=False)
    expected = np.cos(MATRIX @ [0.7, 0.3]) * 1.5 + 2
    np.testing.assert_allclose(evaluate(into, roots, [0.3, 0.7, 1.5]), expected)


def test_a_fold_in_runs_joins_only_nodes_that_do_not_read_each_other():
    def chained(t, x, p):
        waves = np.sin(np.sin(x))
        return waves * (np.ones((4, 4)) @ waves) + np.cumsum(x)

    graph, x, lengths = graph_of("rhs", chained, 4, np.empty(0)), np.arange(4.0), []

    def run(kind, operands):
        lengths.append(len(operands[0]))
        return compute(kind, np.array(operands))

    found = evaluate(graph, graph.results, [*x, 0], run)
    np.testing.assert_allclose(found, chained(0, x, ()))
    assert lengths[:3] == [4, 4, 4]
