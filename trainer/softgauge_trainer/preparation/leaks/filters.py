"""Tags that are a weighted sum of the target's recent readings, such as its rate of change."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.numerics.noise import noise_floor
from softgauge_trainer.preparation.leaks.fitting import (
    COARSEST,
    EXACT,
    FITTED_ROWS,
    resolution,
    trimmed_fit,
)
from softgauge_trainer.preparation.leaks.means import means_of

MOST_READINGS = 64
ROWS_PER_READING = 8


def filters_of(target: Floats, values: Floats, columns: Bools) -> Iterator[int]:
    """Those of `columns` whose steps the target's last readings give, to within rounding.

    So they do for the only cause of a target without noise. But a cause moves it for good, and a rate or a
    deviation is 0 at any steady level.
    """
    count = min(MOST_READINGS, len(target) // ROWS_PER_READING)
    windows = sliding_window_view(target - np.nanmean(target), count)[-2 * FITTED_ROWS :, ::-1]
    changes = np.diff(values, axis=0)[-len(windows) :]
    whole = np.isfinite(windows).all(axis=1)
    if whole.sum() < ROWS_PER_READING * count / 2:
        return
    X, changes = np.column_stack([windows[whole], np.ones(whole.sum())]), changes[whole]
    filled = np.nan_to_num(changes)
    filled = filled.clip(*np.quantile(filled, [0.002, 0.998], axis=0))
    left = filled - X @ np.linalg.lstsq(X, filled)[0]
    sizes = np.quantile(np.abs(filled - np.median(filled, axis=0)), 0.68, axis=0)
    noisy = noise_floor(target) > resolution(target[np.isfinite(target)])
    for column in np.flatnonzero(columns & (np.median(np.abs(left), axis=0) < sizes / 3)).tolist():
        tag, known = values[:, column], np.isfinite(changes[:, column])
        weights, error = trimmed_fit(X[known], changes[known, column])
        grains = [resolution(series[np.isfinite(series)]) for series in (tag, target)]
        rounding = np.hypot(2**0.5 * grains[0], np.linalg.norm(weights[:-1]) * grains[1]) / 12**0.5
        response = weights[:-1].cumsum()
        steady = abs(response.sum()) > COARSEST * np.abs(response).sum()
        exact = error < min(max(1.3 * rounding, EXACT * sizes[column]), COARSEST * sizes[column])
        if exact and (noisy or not steady):
            yield column


def deviations_of(target: Floats, values: Floats, columns: Bools) -> Iterator[int]:
    """Those of `columns` that are the target less its own mean, over a window of any length."""
    for column in np.flatnonzero(columns).tolist():
        tag = values[:, column]
        if abs(np.nanmean(tag)) < np.nanstd(tag) / 4:
            rests = np.column_stack([target - tag, target + tag])
            if list(means_of(target, rests, np.ones(2, dtype=bool))):
                yield column
