"""Products of traced arrays. A matrix of parameters or constants stays whole for the engine."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from ..checks import real_array
from .traced import Traced, TraceError

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_DERIVED_TERMS = 2**18


def matmul(tracer: Traced, left: object, right: object) -> Traced:
    if hasattr(left, "tocsr"):
        return _sparse_product(tracer, left.tocsr(), right)
    if hasattr(right, "tocsr"):
        return tracer.traced(_sparse_product(tracer, right.tocsr().T, tracer.traced(left).T).T)
    a, b = tracer.lift(left), tracer.lift(right)
    if min(a.ndim, b.ndim) > 0 and max(a.ndim, b.ndim) > 2:  # Stacks of matrices.
        return tracer.traced(np.asarray(tracer.like(a)) @ np.asarray(tracer.like(b)))
    _check_shapes(a.shape, b.shape)
    left_is_values, right_is_values = bool((a < 0).all()), bool((b < 0).all())
    # A product of values is itself values, if it is not too large, and so can be a matrix too.
    is_derived = left_is_values and right_is_values and a.size * b[:1].size <= MOST_DERIVED_TERMS
    if not (a.size and b.size) or is_derived or not (left_is_values or right_is_values):
        terms = tracer.apply("multiply", tracer.like(a if b.ndim == 1 else a[..., None]), right)
        return terms.sum(axis=a.ndim - 1)
    if not left_is_values:
        return tracer.traced(matmul(tracer, tracer.like(b.T), tracer.like(a.T)).T)
    columns = b.reshape(len(b), -1).T.tolist()
    nodes = [tracer.graph.add_product(np.atleast_2d(a), column) for column in columns]
    return tracer.like(np.transpose(nodes).reshape(a.shape[:-1] + b.shape[1:]))


def dot(tracer: Traced, a: object, b: object) -> Traced:
    ndims = [2 if hasattr(x, "tocsr") else tracer.lift(x).ndim for x in (a, b)]
    if max(ndims) > 2:
        return tracer.traced(np.dot(*(np.asarray(tracer.traced(x)) for x in (a, b))))
    return matmul(tracer, a, b) if min(ndims) else tracer.apply("multiply", a, b)


def vecdot(tracer: Traced, a: object, b: object, axis: int = -1, keepdims: bool = False) -> Traced:
    left, right = (np.moveaxis(tracer.lift(x), axis, -1) for x in (a, b))
    _check_shapes(left.shape[-1:], right.shape[-1:])
    total = tracer.apply("multiply", tracer.like(left), tracer.like(right)).sum(-1)
    return tracer.like(np.expand_dims(total.references, axis if keepdims else ()))


def solve(tracer: Traced, a: object, b: object) -> Traced:
    matrix = tracer.lift(a)
    if not tracer.graph.are_constant(matrix).all():
        raise TraceError(
            "it calls np.linalg.solve with a matrix that depends on t, the state or params. Only "
            "a constant one can be inverted: write the solution out, or pass the inverse."
        )
    return matmul(tracer, np.linalg.inv(tracer.graph.numbers(matrix)), b)


def _sparse_product(tracer: Traced, sparse: csr_array, right: object) -> Traced:
    """Each row is a product of its own, over its non-zeros."""
    matrix, b, graph = sparse.tocsr(), tracer.lift(right), tracer.graph
    _check_shapes(matrix.shape, b.shape)
    entries = graph.constant(real_array("a sparse matrix", matrix.data))
    columns = b.reshape(len(b), -1)[matrix.indices].T.tolist()
    nodes = [
        graph.add_product(entries[None, first:stop], x[first:stop])[0]
        if stop > first
        else graph.zero
        for first, stop in itertools.pairwise(matrix.indptr.tolist())
        for x in columns
    ]
    return tracer.like(np.reshape(nodes, matrix.shape[:-1] + b.shape[1:]))


def _check_shapes(a: tuple[int, ...], b: tuple[int, ...]) -> None:
    if not (len(a) in (1, 2) and len(b) in (1, 2) and a[-1] == b[0]):
        raise ValueError(f"the shapes {a} and {b} do not fit a matrix product")
