"""The number of growing modes of a linear fractional equation, by the argument principle.

A mode grows like e^(pt), with Re p > 0, where the determinant of this matrix is zero:

    M(p) = diag(s^α_i) - Σ_l J_l e^(-p τ_l)

For a differential equation s is p. For steps, time counts steps, s is (1 - e^(-p))/dt, and an
explicit step adds one to every lag. Along the imaginary axis, the determinant's angle falls by π
for each such zero. The contour is followed in log p, since small orders crowd the zeros at p = 0.

The criterion is that of Deng, Li and Lü, Nonlinear Dynamics 48 (2007).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..checks import Flags, Floats, Integers

Complex = NDArray[np.complex128]

TILT = 1e-10  # A zero within this angle of the axis is on it.
SINGULAR = 1e-12
SLOWEST_MODE = 1e-7  # Beside a zero at p = 0, slower modes than this part of J count as marginal.
FIRST_NODES = 8
MOST_NODES = 2 * 10**7  # For one point.
ENTRIES_AT_ONCE = 2**18
FEW_TURNS = 100  # Of a delay along the contour, in radians. So few are simply followed.
FADING = 0.6  # The length in log p over which a delay that no longer matters is faded out.
MANY_STATES = 8  # From here on, the eigenvalues are quicker than a contour.


class LinearEquations(NamedTuple):
    """A batch of linear equations."""

    jacobian: Floats  # (point, state, column)
    doubt: Floats  # Likewise: how well each entry is known.
    state_of: Integers  # (column,). The first columns are the states themselves.
    lags: Floats  # (point, column), in steps if there are steps.
    orders: Floats  # (point, state)
    dt: float | None  # None for a differential equation.
    integrals: Integers = np.arange(0)  # The states that stand for those, which users do not see.

    def at(self, points: Integers | Flags) -> LinearEquations:
        arrays = ("jacobian", "doubt", "lags", "orders")
        return self._replace(**{name: getattr(self, name)[points] for name in arrays})

    @property
    def onto_states(self) -> Floats:
        return np.eye(self.orders.shape[1])[self.state_of]


def count_modes(system: LinearEquations) -> tuple[Integers, Flags]:
    """For each point: the growing modes, and whether every mode decays."""
    from scipy.sparse.csgraph import connected_components  # Slow to import.

    # The determinant is a product over the groups of states that feed each other.
    links = (system.jacobian != 0).any(axis=0) @ system.onto_states
    count, group_of = connected_components(links, connection="strong")
    growing, stable = np.zeros(len(system.orders), np.int64), np.ones(len(system.orders), bool)
    is_spurious = _is_free_in_integrals(system)
    for group in range(count):
        block = _balanced(_block(system, np.flatnonzero(group_of == group)))
        start, is_singular = _start(block)
        if is_spurious.any():
            start = np.where(is_spurious & is_singular, _above_rounding(block, start), start)
            is_singular &= ~is_spurious
        count_block = _count_by_eigenvalues if _has_one_region(block) else _count_by_contour
        own, is_marginal = count_block(block, start, is_singular)
        growing, stable = growing + own, stable & (own == 0) & ~is_marginal
    return growing, stable


def _null_space(jacobian: Floats) -> tuple[Floats, Flags, Floats]:
    """The left singular vectors as columns, which of them are null, and the right ones as rows."""
    rows = abs(jacobian).max(axis=2, keepdims=True)
    equations, sizes, directions = np.linalg.svd(jacobian / np.where(rows > 0, rows, 1))
    return equations, sizes < 100 * SINGULAR, directions


def moves_only(jacobian: Floats, states: Integers) -> Flags:
    """Whether each square matrix is singular, and its null space holds only these states."""
    _, is_null, directions = _null_space(jacobian)
    others = np.delete(abs(directions), states, axis=2)
    return np.asarray(
        is_null.any(axis=1) & ~(is_null[..., None] & (others > 1e-8)).any(axis=(1, 2))
    )


def _is_free_in_integrals(system: LinearEquations) -> Flags:
    """As where rhs reads only the sum of two integrals. That zero at p = 0 is no mode of x."""
    if not len(system.integrals):
        return np.zeros(len(system.orders), bool)
    equations, is_null, directions = _null_space(at_zero := _at_zero(system))
    # If the null spaces do not pair off, the zero is a double one: some total of x is conserved.
    among = is_null[..., None] & is_null[:, None]
    pairing = np.where(among, directions @ equations, np.eye(is_null.shape[1]))
    is_simple = np.linalg.svd(pairing, compute_uv=False)[:, -1] > 1e-8
    return np.asarray(moves_only(at_zero, system.integrals) & is_simple)


def _above_rounding(system: LinearEquations, start: Floats) -> Floats:
    """A start at which the integrals' powers of p still keep M from being singular."""
    rows = abs(system.jacobian[:, system.integrals]).sum(axis=2)
    least = np.log(SLOWEST_MODE * np.where(rows > 0, rows, 1)) / system.orders[:, system.integrals]
    return np.asarray(np.maximum(start, least.max(axis=1, initial=-np.inf).clip(max=-3)))


def _at_zero(system: LinearEquations) -> Floats:
    """-M(0)."""
    is_map = (system.orders == 0)[..., None] * np.eye(system.orders.shape[1])
    return np.asarray(system.jacobian @ system.onto_states - is_map)


def is_countable(system: LinearEquations) -> Flags:
    """Whether the delays turn few enough times along the contour."""
    stop = _stop(system)
    end = np.minimum(stop, _fading(system, stop))
    return np.asarray(~(np.log(system.lags.max(axis=1)) + end > np.log(MOST_NODES)))


def frequency_range(system: LinearEquations) -> tuple[Floats, Floats]:
    """The log |p| between which any mode but one at p = 0 could lie on the axis."""
    system = _balanced(system)
    start = _start(system)[0]
    return start, np.maximum(_stop(system), start + 1)


def log_determinants(system: LinearEquations, points: Integers, log_p: Complex) -> Complex:
    """Shaped (2, node): log det M, and its derivative by log p."""
    return _nodes(system, points, log_p, np.full(len(system.orders), np.inf))[:, 1:].T


def _count_by_contour(
    system: LinearEquations, start: Floats, is_singular: Flags
) -> tuple[Integers, Flags]:
    """The growing modes, and whether any mode is marginal."""
    growing, is_close = _wind(system, start, TILT)
    # With a zero close to the axis, look again from its other side.
    again, is_marginal = is_close & (growing == 0) & ~is_singular, is_singular.copy()
    is_marginal[again] = _wind(system.at(again), start[again], -TILT)[0] > 0
    return growing, is_marginal


def _has_one_region(system: LinearEquations) -> bool:
    """Whether many states share one order and no delay, so that the eigenvalues decide."""
    orders = system.orders
    is_plain = len(system.state_of) == orders.shape[1] >= MANY_STATES and not len(system.integrals)
    return is_plain and bool(((orders == orders[:, :1]) & (orders > 0)).all())


def _count_by_eigenvalues(
    system: LinearEquations, start: Floats, is_singular: Flags
) -> tuple[Integers, Flags]:
    """Each eigenvalue, with its conjugate, is an equation of two states."""
    count, values = len(start), np.linalg.eigvals(system.jacobian)
    slowest = np.exp(system.orders[:, 0] * (start - np.log(system.dt or 1)))
    points, which = np.nonzero(~is_singular[:, None] | (abs(values) > slowest[:, None]))
    a, b = values[points, which].real, values[points, which].imag
    jacobian = np.moveaxis(np.array([[a, b], [-b, a]]), -1, 0)
    lags, orders = system.lags[points, :2], system.orders[points, :2]
    pairs = LinearEquations(jacobian, 0 * jacobian, np.arange(2), lags, orders, system.dt)
    growing, is_marginal = (
        np.bincount(points, x, count) for x in _count_by_contour(pairs, *_start(pairs))
    )
    return growing.astype(np.int64) // 2, is_singular | (is_marginal > 0)


def _block(system: LinearEquations, states: Integers) -> LinearEquations:
    columns = np.flatnonzero(np.isin(system.state_of, states))
    jacobian, doubt = (x[:, states[:, None], columns] for x in (system.jacobian, system.doubt))
    state_of = np.searchsorted(states, system.state_of[columns])
    lags, orders = system.lags[:, columns], system.orders[:, states]
    integrals = np.flatnonzero(np.isin(states, system.integrals))
    return LinearEquations(jacobian, doubt, state_of, lags, orders, system.dt, integrals)


def _balanced(system: LinearEquations) -> LinearEquations:
    """In units that make each state's row and column alike in size. No zero moves."""
    links = (abs(system.jacobian) @ system.onto_states) * (1 - np.eye(system.orders.shape[1]))
    units = np.ones(system.orders.shape)
    for _ in range(12 if links.shape[1] > 1 else 0):
        rows = np.einsum("pij,pj->pi", links, units) / units
        columns = np.einsum("pij,pi->pj", links, 1 / units) * units
        units *= np.where((rows > 0) & (columns > 0), rows / columns, 1) ** 0.25
    factors = units[:, None, system.state_of] / units[..., None]
    return system._replace(jacobian=system.jacobian * factors, doubt=system.doubt * factors)


def _start(system: LinearEquations) -> tuple[Floats, Flags]:
    """A log |p| below every zero but one at p = 0, and whether there is one there."""
    orders, states = system.orders, system.orders.shape[1]
    rows = abs(system.jacobian).sum(axis=2) + system.doubt.sum(axis=2) + (orders == 0)
    rows[rows == 0] = 1
    doubt = 4 * (system.doubt.sum(axis=2) / rows).sum(axis=1)
    least = np.linalg.svd(_at_zero(system) / rows[..., None], compute_uv=False)[:, -1]
    is_singular = least <= SINGULAR + doubt
    # Up to here, M(p) differs from M(0) by less than this part of each row.
    part = np.where(is_singular, np.maximum(SLOWEST_MODE, 8 * doubt), 0.05 * least / states)
    by_order = np.where(orders > 0, np.log(part[:, None] * rows) / orders, np.inf).min(axis=1)
    by_lag = np.log(part / system.lags.max(axis=1))
    return np.minimum(by_order + np.log(system.dt or 1), by_lag).clip(max=-3), is_singular


def _shift(system: LinearEquations) -> Floats:
    """A state's own damping, where adding it to s^α can only lead away from zero."""
    own = np.einsum("pii->pi", system.jacobian[..., : system.orders.shape[1]])
    return np.where(system.orders <= 1, np.maximum(-own, 0), 0.0)


def _stop(system: LinearEquations) -> Floats:
    """A log |p| past every zero: from there on, M's diagonal outweighs the rest of each row."""
    if system.dt is not None:
        return np.full(len(system.orders), np.log(np.pi))
    shift = _shift(system)
    others, is_map = 1.01 * (abs(system.jacobian).sum(axis=2) - shift), system.orders == 0
    if is_map.any():  # A state of order 0 is measured in a unit that makes its diagonal win always.
        links = 1.01 * abs(system.jacobian) @ system.onto_states
        own = np.eye(is_map.shape[1]) - is_map[..., None] * links
        others = (links @ np.linalg.solve(own, 1.0 - is_map[..., None]))[..., 0] - 1.01 * shift
    needed = np.log(np.maximum(others**2 - shift**2, 0)) / 2 / system.orders
    return np.asarray(needed.max(axis=1, where=~is_map, initial=-np.inf))


def _fading(system: LinearEquations, stop: Floats) -> Floats:
    """A log |p| past which the delayed terms, even scaled down, cannot make M singular; or inf.

    Fading them out from there leaves the count as it is, and spares following their turns.
    """
    states, longest = system.orders.shape[1], system.lags.max(axis=1, initial=0)
    lowest = np.log(FEW_TURNS / longest)
    active = np.flatnonzero((stop > lowest + 1) & (system.dt is None))
    fading, stride = np.full(len(stop), np.inf), np.ones(len(stop))
    if not len(active):
        return fading
    is_delayed = (system.lags > 0)[:, None]
    prompt = (system.jacobian * ~is_delayed) @ system.onto_states
    delayed = abs(system.jacobian * is_delayed) @ system.onto_states
    fading[active] = stop[active]
    while len(active):
        # Over a stride down, the rest of M changes by at most this. Perron's root bounds the gain.
        orders, ends = system.orders[active], (fading[active], fading[active] - stride[active])
        top, bottom = (
            np.exp((orders * end[:, None]).clip(-300, 300) + 0.5j * np.pi * orders)[..., None]
            * np.eye(states)
            for end in ends
        )
        gain = abs(np.linalg.inv(top - prompt[active])) @ (delayed[active] + abs(top - bottom))
        is_small = abs(np.linalg.eigvals(gain)).max(axis=1) < 0.999
        fading[active] -= is_small * stride[active]
        stride[active] *= np.where(is_small, 1.5, 0.25)
        active = active[(stride[active] > 1e-4) & (fading[active] > lowest[active])]
    return np.asarray(np.maximum(fading, lowest))


def _matrices(
    system: LinearEquations, points: Integers, log_p: Complex, fading: Floats
) -> tuple[Complex, Complex, Complex]:
    """s^α, M, and the derivative of M by log p."""
    p = np.exp(log_p.real.clip(-700, 700) + 1j * log_p.imag)
    log_s, stretch = log_p, np.ones(1)
    if system.dt is not None:
        ratio = -np.expm1(-p) / p
        log_s, stretch = log_p + np.log(ratio / system.dt), np.exp(-p) / ratio
    orders = system.orders[points]
    exponents = orders * log_s[:, None]
    powers = np.exp(exponents.real.clip(-300, 300) + 1j * exponents.imag)
    matrix = -system.jacobian[points].astype(complex)
    slope = np.zeros(matrix.shape, complex)
    if (is_delayed := len(system.state_of) > orders.shape[1]) or system.lags.any():
        lags = system.lags[points, None, : None if is_delayed else 1]
        faded = ((log_p.real - fading[points]) / FADING).clip(0)[:, None, None] * (lags > 0)
        turns = -p[:, None, None] * lags
        matrix *= np.exp(np.where(faded > 1, -np.inf, turns - 36 * faded**2))
        slope = np.where(faded > 1, 0, matrix * (turns - 72 * faded / FADING))
        if is_delayed:
            matrix, slope = matrix @ system.onto_states, slope @ system.onto_states
    np.einsum("pii->pi", matrix)[:] += powers
    np.einsum("pii->pi", slope)[:] += orders * powers * stretch[:, None]
    return powers, matrix, slope


def _nodes(system: LinearEquations, points: Integers, log_p: Complex, fading: Floats) -> Complex:
    """Shaped (node, 3): log p, log det M, and the latter's derivative by the former."""
    nodes = np.empty((len(points), 3), complex)
    size = max(1, ENTRIES_AT_ONCE // system.jacobian[:1].size) if len(points) else 1
    for first in range(0, len(points), size):
        part = slice(first, first + size)
        _, matrix, slope = _matrices(system, points[part], log_p[part], fading)
        direction, length, rate = _determinants(matrix, slope)
        nodes[part] = np.transpose([log_p[part], length + 1j * np.angle(direction), rate])
    return nodes


def _determinants(matrix: Complex, slope: Complex) -> tuple[Complex, Floats, Complex]:
    """Each one's direction, the logarithm of its size, and its relative rate of change."""
    if matrix.shape[1] == 2:  # LAPACK takes ten times as long over so few entries.
        (a, b, c, d), (da, db, dc, dd) = matrix.reshape(-1, 4).T, slope.reshape(-1, 4).T
        det = a * d - b * c
        if np.isfinite(length := np.log(abs(det))).all():
            return det, length, (da * d + a * dd - db * c - b * dc) / det
    direction, length = np.linalg.slogdet(matrix)
    return direction, length, np.einsum("pij,pji->p", np.linalg.inv(matrix), slope)


def _wind(system: LinearEquations, start: Floats, tilt: float) -> tuple[Integers, Flags]:
    """The zeros to the right of the axis, once tilted; and whether any is close to it."""
    count, angle = len(start), np.pi / 2 - tilt
    stop = np.maximum(_stop(system), start + 1)
    longest, fading = system.lags.max(axis=1, initial=0), _fading(system, stop)
    if (np.log(longest) + np.minimum(stop, fading) > np.log(MOST_NODES)).any():
        raise ValueError(
            "model's delay is so long beside its rates that its modes cannot be counted"
        )
    # The nodes are closer at the top, where most happens.
    log_p = stop[:, None] + (start - stop)[:, None] * np.linspace(1, 0, FIRST_NODES) ** 2
    points = np.repeat(np.arange(count), FIRST_NODES)
    nodes = _nodes(system, points, log_p.ravel().astype(complex) + 1j * angle, fading)
    nodes = nodes.reshape(count, FIRST_NODES, 3)
    # Around p = 0 the determinant is a power of p, whose exponent is that derivative.
    turned, is_close = angle * nodes[:, 0, 2].real, np.zeros(count, bool)
    if system.dt is None:
        turned -= _angle_from_infinity(system, nodes[:, -1, 0], fading)

    points = np.repeat(np.arange(count), FIRST_NODES - 1)
    a, b = nodes[:, :-1].reshape(-1, 3), nodes[:, 1:].reshape(-1, 3)
    while len(points):
        # A piece is done when the derivatives at its ends agree, and foretell the change.
        length, foretold = (b - a)[:, 0].real, (b - a)[:, 0].real * (a + b)[:, 2] / 2
        miss = (b - a)[:, 1] - foretold
        miss.imag = (miss.imag + np.pi) % (2 * np.pi) - np.pi
        is_done = (abs(miss) < 0.3) & (length * abs((b - a)[:, 2]) < 1.5)
        if longest.any():  # A delay turns at a steady rate, which the nodes must not fall in with.
            low, high = (np.exp(np.minimum(x[:, 0].real, fading[points] + FADING)) for x in (a, b))
            is_done &= ~((high - low) * longest[points] >= 1.5)
        is_close[points[length < 1e3 * TILT]] = True
        is_done |= length < TILT / 100
        turned += np.bincount(points[is_done], (foretold + miss).imag[is_done], count)
        points, a, b = points[~is_done], a[~is_done], b[~is_done]
        if len(points) > count * 1000 + MOST_NODES // 2:
            raise ValueError(
                "model's Jacobian is too close to singular for its modes to be counted"
            )
        middle = _nodes(system, points, (a + b)[:, 0] / 2, fading)
        points, a, b = np.r_[points, points], np.r_[a, middle], np.r_[middle, b]
    return np.round(-turned / np.pi).astype(np.int64), is_close


def _angle_from_infinity(system: LinearEquations, log_p: Complex, fading: Floats) -> Floats:
    """The determinant's angle at the contour's end, followed there from the positive real axis."""
    powers, matrix, _ = _matrices(system, np.arange(len(log_p)), log_p, fading)
    shift = _shift(system)
    own = np.where(shift > 0, np.angle(powers + shift), system.orders * log_p.imag[:, None])
    rest = np.linalg.eigvals(matrix / (powers + shift)[..., None])  # All lie within 1 of 1.
    return np.asarray((own + np.angle(rest)).sum(axis=1))
