"""Cuts from a model's own past errors: the r-cut holds a new value with probability 1 - r."""

import numpy as np

from ..checks import Flags, Floats, Integers
from .fitted import Fitted
from .record import Record

RECENT_ERRORS = 250
FEWEST_ERRORS = 19  # With fewer, even the largest falls short of the ends of a 90% band.
# Errors overlap, so a horizon is measured only on this many times as many rows.
ROWS_PER_HORIZON, MOST_MEASURED_HORIZONS = 6, 100
# The variance that each fitted weight adds, and each step by which errors overlap, and the square
# of that overlap as a share of the record. All are times the number of rows, and were calibrated
# on simulated series.
PER_WEIGHT, PER_OVERLAP, PER_SQUARED_OVERLAP = 4.0, 4.5, 10.0
ROUNDING = 1e-9  # A value that ties with the end of a cut must not fall outside it.
CLEAR_SLOPE = 3.0  # In standard errors.
SPIKY = 0.02  # The share of extreme levels that must not decide how errors grow.
BASES = 1 - 0.5 ** np.arange(7)  # As shares of the least value.
SAMPLED_ORIGINS = 2000


class Bands:
    """The cuts at these horizons, from any origin of `record` from `first_origin` on."""

    def __init__(self, fitted: Fitted, record: Record, first_origin: int, horizons: Integers):
        self._fitted, self._first = fitted, record.first
        own = fitted.record
        is_earlier = record.first + len(record.values) < own.first + len(own.values)
        seen = ~np.isnan((record if is_earlier else own).values)
        self._last = np.array([_last_measured(column) for column in seen.T])
        self._measured = np.unique(np.minimum(horizons[:, None], self._last))

        # Where a history starts late, the fitted record supplies the errors before it.
        parts = [_errors(fitted, record, first_origin, self._measured)]
        if not is_earlier and record.first > own.first:
            head = own.head(record.first - own.first + fitted.model.lags)
            parts.insert(0, _errors(fitted, head, len(head.values) - 1, self._measured))
        positions, is_own, errors, centers = map(np.concatenate, zip(*parts, strict=True))
        shocks, self._power, self._base = _one_step_errors(fitted)
        steady = fitted.model.growth_shares
        # A band stops shrinking at the lower quartile, since a series near zero can still jump.
        # It goes lower by as much as the forecast is one of a steady percentage.
        usual = np.nanquantile(own.values, [SPIKY, 0.25], axis=0)
        usual *= np.where(self._base == 0, np.maximum(1 - steady, ROUNDING), 1)
        self._least, self._quartile = np.where(self._power > 0, usual, 1)
        with np.errstate(all="ignore"):
            errors /= self._sizes(centers)
        self._by_state = [(positions[x], errors[x, :, i]) for i, x in enumerate(is_own.T)]
        self._variance, self._overlap = _error_growth(fitted, shocks, int(horizons.max()))
        # By state, about how many one-step errors there are.
        self.counts = np.maximum(seen.sum(axis=0), (~np.isnan(record.values)).sum(axis=0)) - 1
        # Where errors grow with the level, the fit rests mainly on the rows where it is high.
        sizes = np.where(np.isnan(own.values), 0, self._sizes(own.values))
        squares = np.minimum(sizes / np.maximum(np.quantile(sizes, 1 - SPIKY, axis=0), 1), 1) ** 2
        self._rows = squares.sum(axis=0) * (1 - steady) + (sizes > 0).sum(axis=0) * steady
        values = fitted.settings.working_values("history", record)
        self._floors = fitted.model.floors(values, np.arange(len(values)))
        self._weights = fitted.model.parameter_counts

    def _sizes(self, centers: Floats, state: int | slice = slice(None)) -> Floats:
        """How large errors are around these forecasts, up to a factor."""
        least, base = self._least[state], self._base[state]
        ratio = (np.maximum(centers, least) - base) / (least - base)
        return np.asarray(ratio ** self._power[state])

    def cuts(
        self, origins: Integers, horizons: Integers, state: int, centers: Floats, levels: Floats
    ) -> tuple[Floats, Floats]:
        """Their ends after any log, shaped (origin, horizon, level), around (origin, horizon)."""
        with np.errstate(all="ignore"):
            f, g = self._spreads(origins, horizons, state, levels)
            center = centers[..., None]
            size = self._sizes(np.maximum(center, self._quartile[state]), state)
            f, g = (np.where(x > 0, size * x, 0) for x in (f, g))
            return np.maximum(center - f, self._floors[origins, state, None, None]), center + g

    def _spreads(
        self, origins: Integers, horizons: Integers, state: int, levels: Floats
    ) -> tuple[Floats, Floats]:
        measured = np.minimum(horizons, self._last[state])
        f, g = np.empty((2, len(origins), len(horizons), len(levels)))
        (positions, errors), own = self._by_state[state], self._fitted.record
        for horizon in np.unique(measured):
            size, ahead = _window(horizon), horizons[measured == horizon]
            # An error is known only once its horizon has passed.
            ends = np.searchsorted(positions, self._first + origins - horizon, "right")
            start = max(ends[0] - size, 0)
            known = errors[start : ends[-1], np.searchsorted(self._measured, horizon)]
            padded = np.r_[np.full(size, np.nan), known]
            recent = np.lib.stride_tricks.sliding_window_view(padded, size)[ends - start]
            counts = np.maximum(np.minimum(ends, size), 1)[:, None]
            unseen = ends - np.searchsorted(positions, own.first + len(own.values) - horizon)
            factor = self._widening(horizon, ahead, state, unseen[:, None] / counts)
            for side, spread in zip((f, g), quantiles(recent, levels), strict=True):
                widened = spread[:, None] * factor[..., None]
                side[:, measured == horizon] = np.where(spread[:, None] > 0, widened, 0)
        return f, g

    def _widening(self, measured: int, ahead: Integers, state: int, unseen: Floats) -> Floats:
        """From past errors at one horizon to future ones at others: (origin, horizon).

        Errors on the fitted rows are too small, by as much as the parameters' own error makes
        later ones larger. `unseen` is the share of the errors that come from later rows.
        """
        variance, rows = self._variance[:, state], self._rows[state]
        overlap = self._overlap[:, state] - 1
        fitting = PER_WEIGHT * self._weights[state]
        fitting += overlap * (PER_OVERLAP + PER_SQUARED_OVERLAP * overlap / rows)
        missed = fitting[ahead - 1] - np.clip(unseen, 0, 1) * fitting[measured - 1]
        growth = variance[ahead - 1] / variance[measured - 1]
        squared = growth * (1 + np.maximum(missed, 0) / rows)
        return np.where(np.isnan(squared), np.inf, np.sqrt(squared) + ROUNDING)


def quantiles(errors: Floats, levels: Floats) -> tuple[Floats, Floats]:
    """(f, g), shaped (…, level), from errors along the last axis, with NaN for none.

    Each side takes the 1 - r quantile of its own errors. So together they cover 1 - r, skewed
    errors give a skewed band, and the cuts close on the forecast at r = 1.
    """
    ranked, sides = np.sort(errors, axis=-1), []  # NaN comes last.
    under, over = ((x >= 0).sum(axis=-1, keepdims=True) for x in (-ranked, ranked))
    negative = (ranked < 0).sum(axis=-1, keepdims=True)
    # On each side, the k-th smallest size is k places from `start`, going outward.
    for sign, count, start in ((-1, under, under), (1, over, negative - 1)):
        # A new error is as likely to fall in each of the count + 1 gaps between the old ones.
        rank = np.minimum((1 - levels) * (count + 1), count)
        below, above = (
            np.where(k > 0, abs(np.take_along_axis(ranked, (start + sign * k) * (k > 0), -1)), 0)
            for k in (np.floor(rank).astype(int), np.ceil(rank).astype(int))
        )
        spread = np.minimum(below + rank % 1 * (above - below), above)
        sides.append(np.where(count > 0, spread, np.where(levels < 1, np.inf, 0.0)))
    # That no error has yet fallen on one side does not make it certain. It mirrors the other.
    f, g = sides
    return np.where(f == np.inf, g, f), np.where(g == np.inf, f, g)


def observed(values: Floats, origins: Integers, horizons: Integers) -> Floats:
    """What came after each origin, shaped (origin, horizon, state); NaN where it is not scored."""
    rows = np.minimum(origins[:, None] + horizons, len(values))
    following = np.concatenate([values, np.full_like(values[:1], np.nan)])[rows]
    return np.where(np.isnan(values[origins, None]), np.nan, following)


def _window(horizon: int) -> int:
    return max(RECENT_ERRORS, ROWS_PER_HORIZON * int(horizon))


def _last_measured(seen: Flags) -> int:
    most = min(max(int(seen.sum()) // ROWS_PER_HORIZON, 1), MOST_MEASURED_HORIZONS)
    # Under regular gaps, some horizons never join two observed rows.
    for horizon in range(2, most + 1) if not seen.all() else ():
        if (seen[horizon:] & seen[:-horizon]).sum() < 0.2 * seen.sum():
            return horizon - 1
    return most


def _errors(
    fitted: Fitted, record: Record, first_origin: int, horizons: Integers
) -> tuple[Integers, Flags, Floats, Floats]:
    """The origins' positions, the states that count there, the errors, and the forecasts."""
    values = fitted.settings.working_values("history", record)
    seen, longest = ~np.isnan(values), int(horizons.max())
    total = np.cumsum(seen, axis=0)
    is_needed = seen & (total >= total[first_origin] - _window(longest) - longest)
    # Each column's first forecasts have too little past to be typical.
    is_needed &= total >= np.minimum(fitted.model.lags, total[first_origin] // 2)
    origins = np.flatnonzero(is_needed[:-1].any(axis=1))
    forecasts = fitted.model.forecasts(values, record.first, origins, horizons)
    errors = observed(values, origins, horizons) - forecasts
    return record.first + origins, is_needed[origins], errors, forecasts


def _one_step_errors(fitted: Fitted) -> tuple[Floats, Floats, Floats]:
    """By state: their mean size, and the power and base for which they go as (level - base)^power.

    The power is 0 unless a positive series clearly errs more where it is larger, as rivers do,
    or grows by a steady percentage and its errors do not say otherwise.
    """
    values = fitted.settings.working_values("series", fitted.record)
    first = max(len(values) - SAMPLED_ORIGINS, len(values) // 10)
    _, is_own, errors, centers = _errors(fitted, fitted.record, first, np.ones(1, np.int64))
    least, (shocks, power, base) = np.nanmin(values, axis=0), np.zeros((3, values.shape[1]))
    for i, (sizes, levels) in enumerate(zip(abs(errors[:, 0].T), centers[:, 0].T, strict=True)):
        known = is_own[:, i] & np.isfinite(sizes) & (sizes > 0)
        if known.sum() < 3:
            continue
        shocks[i] = sizes[known].mean()
        if least[i] > 0 and not fitted.settings.log:
            levels = np.clip(levels[known], *np.quantile(levels[known], [SPIKY, 1 - SPIKY]))
            expected = min(2 * fitted.model.growth_shares[i], 1)
            levels = np.maximum(levels, least[i])
            power[i], base[i] = _power_law(levels, sizes[known], least[i], expected)
    return shocks, power, base


def _power_law(levels: Floats, sizes: Floats, least: float, expected: float) -> tuple[float, float]:
    """Errors that outgrow the level follow its height above some base, and no higher power."""
    y = np.log(sizes) - np.log(sizes).mean()
    for base in least * BASES:
        x = np.log(levels - base)
        x -= x.mean()
        slope, reach = x @ y / (x @ x + ROUNDING), np.sqrt(x @ x)
        error = (y - slope * x).std()
        is_clear = slope * reach > CLEAR_SLOPE * error
        if not is_clear or (slope - 1) * reach <= error:
            break
    is_as_expected = (expected - slope) * reach < CLEAR_SLOPE * error
    return max(min(slope, 1) * is_clear, expected * is_as_expected), base * is_clear


def _error_growth(fitted: Fitted, shocks: Floats, steps: int) -> tuple[Floats, Floats]:
    """By horizon and state, if shocks are independent: the errors' variance, and their overlap.

    The overlap is how many errors in a row count as one. It is the horizon itself for a random
    walk, and near 1 for a series that soon forgets.
    """
    with np.errstate(all="ignore"):
        # A tenth keeps a nonlinear activation near its line.
        responses = fitted.model.responses(
            0.1 * shocks / fitted.model.scaling.scale + ROUNDING, steps
        )
        variance = np.cumsum(responses**2, axis=1).sum(axis=0)
        lasting = (np.cumsum(responses, axis=1) ** 2).sum(axis=0)
        return variance, np.maximum(lasting / variance, 1)
