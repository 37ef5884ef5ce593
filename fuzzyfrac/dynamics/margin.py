"""How near a stable equilibrium is to losing its stability, as a continuous number.

A mode stops decaying where the characteristic determinant is zero on the imaginary axis. So the
margin is its least size there, over the size that it has for the centre's model. That is Nyquist's
distance to the critical point. It has no unit, and slow modes that do not change cancel.
"""

import numpy as np

from ..checks import Floats, Integers
from .counting import LinearEquations, frequency_range, log_determinants

NODES, BANDS = 36, 12
AT_REST = -700.0  # The logarithm of a frequency of 0.


class Margin:
    """It is 1 at the centre, and 0 at the loss. Each row has a centre of its own."""

    def __init__(self, centers: LinearEquations, others: LinearEquations, rows: Integers) -> None:
        """The `others`, of these rows, show which frequencies matter away from the centres."""
        (start, stop), (starts, stops) = frequency_range(centers), frequency_range(others)
        np.fmin.at(start, rows, starts)
        np.fmax.at(stop, rows, stops)
        stop += centers.dt is None  # Steps have a highest frequency.
        frequencies = np.linspace(start, stop, NODES, axis=1)
        self._spacing: Floats = (stop - start) / (NODES - 1)
        self._nodes = np.insert(frequencies, 0, AT_REST, axis=1).astype(complex) + 0.5j * np.pi
        own = np.arange(len(start))
        logs = log_determinants(centers, own.repeat(NODES + 1), self._nodes.ravel())[0]
        self._sizes = logs.real.reshape(self._nodes.shape)
        trend = np.gradient(self._sizes[:, 1:], axis=1) / self._spacing[:, None]
        self._trend = np.insert(trend, 0, 0, axis=1)
        self._least = np.maximum(abs(self._between_nodes(centers, own)), 1e-3)

    def __call__(self, system: LinearEquations, rows: Integers) -> Floats:
        """Shaped (equation, 1 + band): at frequency 0, and in each band, so that none hides one."""
        ratios = self._between_nodes(system, rows) / self._least[rows]
        bands = ratios[:, 1:].reshape(len(ratios), BANDS, -1).min(axis=2)
        return np.hstack([ratios[:, :1], bands])

    def _between_nodes(self, system: LinearEquations, rows: Integers) -> Floats:
        """The least size near each node, where the determinant is taken to be a straight line."""
        points, nodes = np.arange(len(rows)).repeat(NODES + 1), self._nodes[rows].ravel()
        spacing = self._spacing[rows][points]
        logs, slopes = log_determinants(system, points, nodes)
        zero = -1 / (slopes - self._trend[rows].ravel() + 1e-300)  # From the node, in log p.
        length = abs(zero)
        # A mode that is close to the axis is pinned down by Newton's method.
        near = np.flatnonzero((abs(zero.real) < spacing) & (abs(zero.imag) < spacing / 4))
        for _ in range(2):
            step = 1 / log_determinants(system, points[near], nodes[near] + zero[near])[1]
            zero[near] -= np.where(abs(step) < spacing[near] / 2, step, 0)
        least = np.hypot((abs(zero.real) - 0.6 * spacing).clip(0), zero.imag) / length
        return np.reshape(np.exp(logs.real - self._sizes[rows].ravel()) * least, (len(rows), -1))
