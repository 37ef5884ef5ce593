"""The distinct equilibria in a box."""

import warnings

import numpy as np
import xarray as xr

from ..checks import Floats, Integers, brief, real_array
from ..labels import by_state
from ..models.model import Model
from ..threads import Pool, single_threaded_blas
from .counting import moves_only
from .field import RightHandSide
from .isolation import Roots, classify
from .newton import all_finite, newton, residual

FEWEST_STARTS, FIRST_STARTS, MOST_STARTS, STARTS_PER_ROOT = 16, 2500, 500_000, 24
MOST_ROUNDS = 16
WORK = 2**20  # Starts times states squared.
DECADES = 18  # So far below the box's size, starts still crowd around a centre.
SHOWN_OF_A_CONTINUUM = 9


def equilibria(model: Model, within: object, *, workers: int | None = None) -> xr.DataArray:
    """The states at which a model can rest, found by Newton's method from many starts.
    A fuzzy parameter counts as its centre: `stability` with `levels` gives an equilibrium's cuts.

    Args:
        model: One that does not depend on t.
        within: The box to look in: one pair (low, high), or a pair for each state, as a list or
            as a dict by name.
        workers: Threads; by default, the cores that this process may use.

    Returns:
        A DataArray over (equilibrium, state), sorted. Its coordinate `isolated` is False for the
        few points that stand for a continuum of equilibria, of which a warning tells.

    >>> bistable = ff.System(lambda t, x, p: x - x**3, 0.8, states=["x"], operator="caputo")
    >>> ff.equilibria(bistable, (-5, 5)).values.round(12).ravel().tolist()
    [-1.0, 0.0, 1.0]
    """
    field = RightHandSide(model, {}, "equilibria")
    check_orders(field)
    low, high = _read_box(model, within)
    with Pool.create(workers, None, "equilibria") as pool, single_threaded_blas():
        points, continuum = _search(field, low, high, pool)
    if len(continuum):
        continuum = continuum[_sorting(continuum, high - low)]
        shown = np.linspace(0, len(continuum) - 1, SHOWN_OF_A_CONTINUUM).astype(int)
        continuum = continuum[np.unique(shown)]
        warnings.warn(
            "The equilibria form a continuum, as they do when a total is conserved or an epidemic "
            "is over. The result has a few points of it, whose coordinate `isolated` is False.",
            stacklevel=2,
        )
    x = np.r_[points, continuum] + 0.0  # No -0.
    order = _sorting(x, high - low)
    coords = {
        "equilibrium": np.arange(len(x)),
        "state": list(model.states),
        "isolated": ("equilibrium", order < len(points)),
    }
    return xr.DataArray(x[order], coords, ("equilibrium", "state"), "equilibria")


def check_orders(field: RightHandSide) -> None:
    if field.keeps_start and (field.orders(np.zeros(1, np.int64)) == 0).any():
        raise ValueError(
            'model has no equilibrium of its own: under "caputo", a state of order 0 settles where '
            "x = x(0) + rhs(x), which depends on its start."
        )


def _read_box(model: Model, within: object) -> tuple[Floats, Floats]:
    listed = by_state("within", within, model.states) if isinstance(within, dict) else within
    box = real_array("within", listed)
    if box.shape not in ((2,), (len(model.states), 2)) or not (box[..., 0] < box[..., 1]).all():
        raise ValueError(
            "within must be a pair (low, high) with low < high, or one such pair for each state; "
            f"got {brief(within)}"
        )
    low, high = np.broadcast_to(box, (len(model.states), 2)).T
    return low, high


def _search(field: RightHandSide, low: Floats, high: Floats, pool: Pool) -> tuple[Floats, Floats]:
    """The isolated equilibria, and points of continua. Rounds go on until one finds nothing new."""
    rng, side, share = np.random.default_rng(0), high - low, WORK // field.states**2
    first = max(FEWEST_STARTS, min(FIRST_STARTS, share // 2))
    left = max(2 * first, min(MOST_STARTS, 4 * share)) - first
    known, continuum = np.empty((0, 2, field.shown)), np.empty((0, field.shown))
    starts, tried = _starts(rng, first, low, high, np.clip(0, low, high)[None]), 0
    for rounds in range(MOST_ROUNDS):
        x, radius, is_isolated, is_true = _solve(field, starts, side, pool.part(0.5 / 2**rounds))
        margin = np.minimum(radius, 1e-9 * side) + 1e-12 * abs(x)
        is_kept = is_true & ((low - margin <= x) & (x <= high + margin)).all(axis=1)
        continuum = np.unique(np.r_[continuum, x[is_kept & ~is_isolated]], axis=0)
        before = len(known)
        known = _distinct(np.r_[known, np.stack([x, radius], axis=1)[is_kept & is_isolated]])
        if len(known) <= before:
            return known[:, 0], continuum
        count, tried = min(left, max(first // 2, STARTS_PER_ROOT * len(known))), tried + len(starts)
        if not count:
            break
        starts, left = _starts(rng, count, low, high, known[:, 0]), left - count
    warnings.warn(
        f"There may be more equilibria than these {len(known):,}: the last of {tried:,} starts "
        "still found new ones. Search a smaller box, or this one in parts.",
        stacklevel=3,
    )
    return known[:, 0], continuum


def _solve(field: RightHandSide, starts: Floats, side: Floats, pool: Pool) -> Roots:
    """Integrals have no box. They start as the first state does, and only the states are kept."""
    extra = field.states - field.shown
    starts, side = np.c_[starts, starts[:, [0] * extra]], np.r_[side, side[[0] * extra]]
    share = WORK // field.states**2
    size = max(share // 4, min(FEWEST_STARTS, 2 * share))
    parts = np.array_split(starts, -(-len(starts) // size))

    def work(starts: Floats, pool: Pool) -> Roots:
        points = np.zeros(len(starts), np.int64)
        with np.errstate(all="ignore"):
            x = newton(field, starts, points, side)
            x = x[all_finite(x)]
            # Most starts reach a root that others reach too. One of them is enough to examine.
            x = _distinct(np.stack([x, 1e-14 * abs(x)], axis=1))[:, 0]
            roots = classify(field, x, points[: len(x)], side)
            pool.report(1.0)
            return _without_integrals(field, roots, side) if extra else roots

    return Roots._make(map(np.concatenate, zip(*pool.map(work, parts, len(parts)), strict=True)))


def _without_integrals(field: RightHandSide, roots: Roots, side: Floats) -> Roots:
    """A continuum along which only integrals change is one equilibrium."""
    x, shown = roots.states, field.shown
    jacobian = residual(field, x, np.zeros(len(x), np.int64)).jacobian
    is_one = moves_only(jacobian, np.arange(shown, field.states))
    radius = np.where(is_one[:, None], 1e-9 * abs(x) + 1e-13 * side, roots.radius)
    return Roots(x[:, :shown], radius[:, :shown], roots.is_isolated | is_one, roots.is_true)


def _starts(
    rng: np.random.Generator, count: int, low: Floats, high: Floats, centers: Floats
) -> Floats:
    """Half are spread evenly. Half crowd towards the centres, to find what is close beside them."""
    shape, near = (count, len(low)), centers[rng.integers(len(centers), size=count)]
    shrink = np.where(np.arange(count) % 2, 1.0, 10 ** (-DECADES * rng.random(count) ** 2))[:, None]
    # A few states keep a size of their own: the box's, the centre's, or any between.
    own = 10 ** (-DECADES * rng.uniform(-1, 1.5, shape).clip(0)) * (rng.random(shape) < 0.8)
    is_own = (rng.random(shape) < 1 / (1 + len(low))) & (shrink < 1) & (len(low) > 1)
    starts = near + np.where(is_own, own, shrink) * (rng.uniform(low, high, shape) - near)
    starts[0] = near[0]
    return np.asarray(starts)


def _overlaps(x: Floats, radius: Floats) -> Integers:
    """For each state, the intervals x ± radius numbered upwards, alike for those that overlap."""
    order = np.argsort(x - radius, axis=0)
    lows, highs = (np.take_along_axis(end, order, 0) for end in (x - radius, x + radius))
    numbers = np.zeros(x.shape, np.int64)
    is_apart = lows[1:] > np.maximum.accumulate(highs)[:-1]
    np.put_along_axis(numbers, order[1:], is_apart.cumsum(axis=0), 0)
    return numbers


def _distinct(roots: Floats) -> Floats:
    """Of each group that overlaps, a root at 0 or else near its mean. Each is (x, radius)."""
    x, radius = roots.swapaxes(0, 1)
    _, group, sizes = np.unique(
        _overlaps(x, radius), axis=0, return_inverse=True, return_counts=True
    )
    group, means = group.ravel(), np.zeros((len(sizes), x.shape[1]))
    np.add.at(means, group, x / sizes[group, None])
    order = np.lexsort([abs(x - means[group]).sum(axis=1), (x != 0).sum(axis=1), group])
    return np.asarray(roots[order[np.cumsum(sizes) - sizes]])


def _sorting(x: Floats, side: Floats) -> Integers:
    """By the first state, and by the next where those differ only by rounding."""
    return np.lexsort([*x.T[::-1], *_overlaps(x, 1e-9 * abs(x) + 1e-15 * side).T[::-1]])
