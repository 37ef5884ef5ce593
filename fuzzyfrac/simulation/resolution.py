"""Whether a field's grid is fine enough, from runs of its centre on coarser grids.

The error and its order are estimated as by Richardson: see Roache, "Quantification of uncertainty
in computational fluid dynamics" (1997).
"""

import dataclasses
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..checks import Floats
from ..engine.spans import Span
from ..failures import IllPosedError, ToleranceWarning
from ..layout import Layout
from ..models.definition import UNVARIED, Definition
from ..models.fields.axes import MOST_VALUES
from ..models.functions import functions_in, plain_start
from ..program.inputs import Variations
from ..threads import Pool
from .options import centers_of, read_initial

LIMIT = 0.01  # Of a state's size.
SURE = LIMIT / 10  # A larger gap needs a second grid, since two grids may err alike by chance.
JUMP = 0.2  # A start that loses this share of its size on half the points has one.
SAFETY = 4.0  # On an error that rests on an estimate of its order.
MOST_FACTOR = 2.0  # Of the error over the gap, where it falls slowly with the spacing.
TINY = 1e-290
MOST_STARTS, MOST_VARIATIONS = 4, 8


class GridError(NamedTuple):
    share: float  # Of a state's size. It is inf if a run diverged.
    order: float = 2.0  # The power of the spacing with which it falls.
    state: str = ""


def check_grid(
    model: Definition,
    initial: object,
    span: Span,
    pool: Pool,
    *,
    center: Floats | None = None,
    variations: Variations = UNVARIED,
) -> bool:
    """Warn if the error in space may pass `LIMIT`, and say whether it did.

    `center` has the runs on the model's own grid, shaped (sample, time, result), if they are known.
    """
    if model.unchecked:
        message = (
            "The error in space is unknown, since the model could not be traced on a coarser grid. "
            "Compute what varies in space from x, or pass its values at the points in params. "
            f"On that grid, {model.unchecked}"
        )
    elif model.coarser:
        quiet = pool.part(0.0)
        worst = max(_error(x, initial, span, quiet, center) for x in _varied(model, variations))
        message = _advice(model, worst) if worst.share > LIMIT else ""
    else:
        return False
    if message:
        warnings.warn(message, ToleranceWarning, stacklevel=3)
    return bool(message)


def _varied(model: Definition, variations: Variations) -> Iterator[Definition]:
    if not variations.values:
        yield model
        return
    points = np.column_stack(list(variations.values.values()))
    if len(points) > MOST_VARIATIONS:
        ends = np.r_[0, len(points) - 1, points.argmin(axis=0), points.argmax(axis=0)]
        points = points[np.unique(ends[:MOST_VARIATIONS])]
    for point in points:
        centers = model.table.centers.copy()
        centers[list(variations.values)] = point
        yield dataclasses.replace(model, table=model.table.moved_to(centers))


def _error(
    model: Definition, initial: object, span: Span, pool: Pool, center: Floats | None
) -> GridError:
    layout, is_later = model.layout, span.times > model.engine.nearest(np.array(-np.inf))
    is_function = bool(functions_in(initial))
    given = plain_start(model, "initial", initial) if is_function else initial
    starts = centers_of(read_initial(model, given))
    chosen = _roughest(model, starts)
    starts = starts[chosen]
    runs = _run(model, starts, span, pool) if center is None else center[chosen]
    if not np.isfinite(fine := runs[..., : layout.count]).all():
        return GridError(np.inf)
    # What is left of a state that has all but gone may be rounding.
    sizes = np.maximum(_largest(layout, fine), 1e-6 * _largest(layout, starts[:, None]))
    sizes = np.maximum(sizes, 1e-12 * sizes.max(axis=1, keepdims=True)) + TINY

    def gaps(coarse: Definition) -> Floats:
        """By state. At the start itself, each grid is exact."""
        grid, own = coarse.layout, None
        with suppress(TypeError, ValueError):  # It may hold an array on the model's own points.
            own = plain_start(coarse, "initial", initial).reshape(1, -1) if is_function else None
        runs = _run(coarse, grid.moved(starts, layout) if own is None else own, span, pool)
        differences = runs[:, is_later, : grid.count] - grid.moved(fine[:, is_later], layout)
        shares = (_largest(grid, differences) / sizes).max(axis=0)
        return np.asarray(np.where(np.isnan(shares), np.inf, shares))

    apart, half, *quarter = model.coarser_copies()
    errors, orders = gaps(apart), np.full(len(layout.states), 2.0)
    has_jump = errors.max() > SURE / 100 and _roughness(model, starts).max() > JUMP
    if has_jump or errors.max() > SURE:
        errors = np.maximum(errors, gaps(half))
    if has_jump:  # Each grid moves a jump, by up to half a cell.
        errors, orders = MOST_FACTOR * errors, orders / 2
    elif quarter and LIMIT < MOST_FACTOR * errors.max() < np.inf:
        # At order p, half and a quarter of the points are 2^p - 1 and 4^p - 1 errors away.
        ratios = np.nan_to_num(gaps(quarter[0]) / (errors + TINY), posinf=0).clip(3, 17) - 1
        errors, orders = errors * np.minimum(SAFETY / (ratios - 1), MOST_FACTOR), np.log2(ratios)
    worst = int(errors.argmax())
    return GridError(float(errors[worst]), float(orders[worst]), layout.states[worst])


def _largest(layout: Layout, values: Floats) -> Floats:
    """From (sample, time, flat state) to (sample, state)."""
    by_state = abs(values).reshape(*values.shape[:2], len(layout.states), layout.points)
    return np.asarray(by_state.max(axis=(1, 3), initial=0.0))


def _roughness(model: Definition, starts: Floats) -> Floats:
    """For each start, the share of a state's size that it loses on half the points."""
    own, half = model.layout, model.coarser[1].layout
    lost = own.moved(half.moved(starts, own), half) - starts
    sizes = _largest(own, starts[:, None]) + TINY
    return np.asarray((_largest(own, lost[:, None]) / sizes).max(axis=1))


def _roughest(model: Definition, starts: Floats) -> list[int]:
    """A few of many starts: the roughest, and the largest."""
    if len(starts) <= MOST_STARTS:
        return list(range(len(starts)))
    roughest = np.argsort(_roughness(model, starts))[1 - MOST_STARTS :]
    return [*roughest.tolist(), int(abs(starts).max(axis=1).argmax())]


def _run(model: Definition, starts: Floats, span: Span, pool: Pool) -> Floats:
    try:
        return model.engine.trajectories(model.batch(starts, span, is_strict=False), pool).center
    except IllPosedError:  # Its boundary's equations may have no one solution on so few points.
        return np.full((len(starts), len(span.kept), model.layout.size), np.nan)


def _advice(model: Definition, error: GridError) -> str:
    layout, is_lost = model.layout, error.share == np.inf
    # An error that is still large does not yet fall at its full order.
    order = min(max(error.order, 1.5), 3.0)
    factor = 4 if is_lost else 2 ** min(4, math.ceil(math.log2(2 * error.share / LIMIT) / order))
    is_periodic = np.isin(list(layout.sizes), layout.periodic)
    wanted = factor * (np.array(layout.grid) - ~is_periodic) + ~is_periodic
    excess = (len(layout.states) * wanted.prod() / MOST_VALUES) ** (1 / len(wanted))
    counts = np.maximum(np.floor(wanted / max(excess, 1)), layout.grid).astype(int).tolist()

    def shown(counts: list[int] | tuple[int, ...]) -> str:
        return f"points={counts[0] if len(set(counts)) == 1 else tuple(counts)}"

    problem = (
        f"The solution diverges on the grid of {shown(layout.grid)}, or on a coarser one. A grid "
        "that is too coarse can cause that, since its stencils undershoot on a steep front."
        if is_lost
        else f"The grid of {shown(layout.grid)} may be too coarse: by coarser grids, the error in "
        f"space may reach {min(error.share, 1):.1%} of the size of {error.state!r}."
    )
    limit = ", which is the most that a field takes, or a smaller domain" * bool(excess > 1)
    return f"{problem} Try model.replace({shown(counts)}){limit}."
