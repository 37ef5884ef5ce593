"""Reasons not to trust a fit's errors."""

import numpy as np

from ..checks import Flags, Floats
from ..threads import Pool
from .misfit import Misfit, Point

AUTOCORRELATED = 0.3  # From here on, the true errors are over a third larger.


def on_bounds(misfit: Misfit, point: Point, errors: Floats) -> Flags:
    """The trust region stays inside the bounds, so a value only comes near one."""
    u = misfit.unknowns
    gap = np.minimum(point.theta - u.lowest, u.highest - point.theta)
    size = np.minimum(u.size(point.theta), u.highest - u.lowest)
    return gap <= np.clip(1e-2 * errors, 1e-7 * size, 1e-3 * size)


def barely_determined(misfit: Misfit, point: Point, errors: Floats, pool: Pool) -> Flags:
    """Those with errors above their values, except one that is simply near 0, as an offset can be.

    Across its error, such a one acts linearly. A rate too fast to be seen does not.
    """
    u = misfit.unknowns
    is_weak = (errors > abs(point.theta)) & (errors < np.inf)
    for i in np.flatnonzero(is_weak & ((errors < abs(u.guess)) | ~u.is_scale)):
        thetas = np.tile(point.theta, (3, 1))
        low, high = np.clip(thetas[:2, i] + [-errors[i], errors[i]], u.lowest[i], u.highest[i])
        thetas[:, i] = low, (low + high) / 2, high
        below, middle, above = misfit.residuals(thetas, pool)
        bend, change = np.linalg.norm([above - 2 * middle + below, above - below], axis=1)
        is_weak[i] = not bend < change / 4
    return is_weak


def autocorrelations(misfit: Misfit, point: Point) -> dict[str, float]:
    """Between neighbours in time, for each column in which it is strong and is no accident."""
    found = {}
    for name in dict.fromkeys(series.name for series in misfit.series):
        parts = [point.residuals[x.span] for x in misfit.series if x.name == name]
        residuals, products = np.concatenate(parts), np.concatenate([r[1:] * r[:-1] for r in parts])
        total, squares = products.sum(), residuals @ residuals
        # Where the fit is exact, what is left is the solver's own error, which is smooth.
        is_noise = squares > len(residuals) * max(1e-8, 1e3 * misfit.error) ** 2
        if is_noise and total > max(AUTOCORRELATED * squares, 3 * np.linalg.norm(products)):
            found[name] = float(total / squares)
    return found
