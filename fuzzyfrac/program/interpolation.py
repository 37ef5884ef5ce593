"""np.interp and np.gradient on traced arrays: functions that are known at the points of a grid."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..checks import Flags, Floats
from .forcing import Measured
from .traced import Axes, Traced, TraceError

MOST_SEGMENTS = 100_000  # Times the points that are looked up. Each is about eight operations.


def interp(
    tracer: Traced,
    x: object,
    xp: object,
    fp: object,
    left: object = None,
    right: object = None,
    period: float | None = None,
) -> Traced:
    knots, values, point = map(tracer.traced, (xp, fp, x))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"np.interp needs one value for each point; got shapes {values.shape} and {knots.shape}"
        )
    has_plain_ends = not any(isinstance(end, Traced) for end in (left, right))
    if tracer.is_forcing(x) and has_plain_ends and not tracer.depends(knots, values):
        table = (tracer.graph.numbers(y.references) for y in (knots, values))
        return tracer.apply(Measured(*table, left, right, period), x)
    if knots.size * point.size > MOST_SEGMENTS:
        raise TraceError(
            f"it looks {point.size:,} values up in a table of {knots.size:,} points, and np.interp "
            f"of states or params takes at most {MOST_SEGMENTS:,} pairs. Use a coarser table."
        )
    if period is not None:
        period, left, right = abs(period), None, None
        wrapped = _numbers(knots, "np.interp's points, with a period,") % period
        order = np.argsort(wrapped)[np.r_[-1 : len(knots), 0]]
        shifts = np.r_[-period, np.zeros(len(knots)), period]
        knots, values, point = tracer.traced(wrapped[order] + shifts), values[order], point % period
    is_repeated = _repeats(knots)
    if tracer.is_forcing(point, knots):
        result = _weighted(point, knots, values, is_repeated)
    else:
        result = _by_bisection(point, knots, values, is_repeated)
    for end, is_beyond, knot in ((left, np.less, knots[0]), (right, np.greater, knots[-1])):
        if isinstance(end, float):  # It may be NaN, which no other constant may.
            end = tracer.like(tracer.graph.constant(np.array(end)))
        if end is not None:
            result = tracer.traced(np.where(is_beyond(point, knot), tracer.traced(end), result))
    return result


def _numbers(x: Traced, name: str) -> Floats:
    if x.depends(x):
        raise TraceError(f"{name} must be plain numbers, not from t, the state or params.")
    return x.graph.numbers(x.references)


def _repeats(knots: Traced) -> Flags:
    """For each segment, whether it has no length, and so is a jump."""
    if knots.depends(knots):
        return np.asarray(np.diff(knots.references) == 0)
    lengths = np.diff(knots.graph.numbers(knots.references))
    if (lengths < 0).any():
        raise ValueError("np.interp's points must ascend")
    return np.asarray(lengths == 0)


def _share(x: Traced, start: Traced, stop: Traced) -> Traced:
    """How far x has come through a segment. At either end it has the segment's slope."""
    share = (x - start) / (stop - start)
    return x.apply("minimum", 1.0, x.apply("maximum", 0.0, share))


def _weighted(t: Traced, knots: Traced, values: Traced, is_repeated: Flags) -> Traced:
    """A sum of the values, each times its own function of t. So it is linear in them."""
    shares = [
        t >= knots[i] if is_jump else _share(t, knots[i], knots[i + 1])
        for i, is_jump in enumerate(is_repeated)
    ]
    passed = t.traced([np.ones(t.shape), *shares, np.zeros(t.shape)])
    weights = np.moveaxis((passed[:-1] - passed[1:]).references, 0, -1)
    return (t.like(weights) * values).sum(-1)


def _by_bisection(x: Traced, knots: Traced, values: Traced, is_repeated: Flags) -> Traced:
    """Each segment sees only its own part of a cut, so the range is exact."""
    ends, heights = (y.reshape(-1, *[1] * x.ndim) for y in (knots, values))
    lines = heights[:-1] + _share(x, ends[:-1], ends[1:]) * (heights[1:] - heights[:-1])

    def between(first: int, last: int) -> Traced:
        """Segment i ends at knot i. The first and the last are flat, and have no other end."""
        if first < last:
            i = (first + last) // 2
            sides = between(first, i), between(i + 1, last)
            if is_repeated[max(i - 1, 0) : i + 1].any():
                return x.apply("select", x.apply("above", knots[i] - x), *sides)
            return x.apply("join", x - knots[i], *sides)
        if first in (0, len(knots)) or is_repeated[first - 1]:
            return values[min(first, len(knots) - 1)]
        return lines[first - 1]

    return between(0, len(knots))


def gradient(
    tracer: Traced, f: object, *spacings: object, axis: Axes = None, edge_order: int = 1
) -> Traced | tuple[Traced, ...]:
    values = tracer.traced(f)
    axes = normalize_axis_tuple(tuple(range(values.ndim)) if axis is None else axis, values.ndim)
    each = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    slopes = [
        _slopes(values.moveaxis(axis, -1), tracer.traced(spacing), edge_order).moveaxis(-1, axis)
        for axis, spacing in zip(axes, each, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(values: Traced, spacing: Traced, edge_order: int) -> Traced:
    """Along the last axis. A stencil spans three points, so three probes give NumPy's weights."""
    places = np.arange(values.shape[-1])
    grid = _numbers(spacing, "np.gradient's coordinates") if spacing.ndim else 1.0
    first = np.clip(places - 1, 0, max(len(places) - 3, 0))
    total = values.traced(np.zeros(values.shape))
    for k in range(3):
        weights = np.gradient(1.0 * (places % 3 == k), grid, edge_order=2 if edge_order == 2 else 1)
        used = np.flatnonzero(weights)
        total[..., used] += weights[used] * values[..., (first + (k - first) % 3)[used]]
    return total if spacing.ndim else total / spacing
