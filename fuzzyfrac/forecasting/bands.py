"""Cuts from past errors: the r-cut holds a new error with probability 1 - r."""

import numpy as np

from ..checks import Floats

RECENT_ERRORS = 250
FEWEST_ERRORS = 19  # With fewer, even the largest falls short of the ends of a 90% band.


def spreads(errors: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """(f, g), shaped (…, level), from errors along the last axis, with NaN for none.

    Each side takes the 1 - r quantile of its own errors. So together they cover 1 - r, skewed
    errors give a skewed band, and the cuts close on the forecast at r = 1.
    """
    sides = []
    for sizes in (-errors, errors):
        is_own = sizes >= 0
        count = is_own.sum(axis=-1, keepdims=True)
        ranked = np.sort(np.where(is_own, sizes, np.inf), axis=-1)
        ranked = np.concatenate([np.zeros(count.shape), ranked], axis=-1)
        # A new error is as likely to fall in each of the count + 1 gaps between the old ones.
        rank = np.minimum((1 - levels) * (count + 1), count)
        below, above = (
            np.take_along_axis(ranked, x(rank).astype(int), -1) for x in (np.floor, np.ceil)
        )
        spread = np.minimum(below + rank % 1 * (above - below), above)
        sides.append(np.where(count > 0, spread, np.where(levels < 1, np.inf, 0.0)))
    # That no error has yet fallen on one side does not make it certain. It mirrors the other.
    f, g = sides
    return np.where(f == np.inf, g, f), np.where(g == np.inf, f, g)


def windows(errors: Floats) -> Floats:
    """Row i holds the latest errors among the first i known ones, padded with NaN. It is a view."""
    padded = np.r_[np.full(RECENT_ERRORS, np.nan), errors[np.isfinite(errors)]]
    return np.lib.stride_tricks.sliding_window_view(padded, RECENT_ERRORS)
