"""Tags that are made of the target's recent readings, such as its rate of change or its median."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.numerics.noise import noise_floor, resolution
from softgauge_trainer.preparation.leaks.fitting import (
    COARSEST,
    EXACT,
    FEWEST_ROWS,
    FITTED_ROWS,
    trimmed_fit,
)
from softgauge_trainer.preparation.leaks.means import means_of

MOST_READINGS = 64
ROWS_PER_READING = 8
STRAY = 0.005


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


def followers_of(target: Floats, values: Floats, columns: Bools) -> Iterator[int]:
    """Those of `columns` whose every step is toward a multiple of the reading, and never past it.

    So move a rolling median, a mean since the hour began and a rate limiter. An instrument's noise does not.
    """
    for column, shift in product(np.flatnonzero(columns).tolist(), (0, 1)):
        tag, reading = values[1:, column], target[1 - shift : len(target) - shift]
        moves = np.diff(values[:, column])
        moved = (np.abs(moves) > 0) & (reading > 0)
        tag, reading, rose = tag[moved], reading[moved], moves[moved] > 0
        if (
            np.count_nonzero(np.diff(rose)) < 2 * FEWEST_ROWS
            or np.std(tag / reading) > tag.std() / reading.mean()
        ):
            continue
        ratios = tag / reading
        below, above = np.quantile(ratios[rose], 1 - STRAY), np.quantile(ratios[~rose], STRAY)
        rounding = (resolution(tag) + abs(below) * resolution(reading)) / reading.mean()
        if below - above <= rounding < COARSEST * ratios.std():
            yield column
