"""From a table with gaps, spikes and dead tags to the rows and columns that a method works on."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_trainer.numerics.information import spread_rows
from softgauge_trainer.selection.forward import ForwardSearch
from softgauge_trainer.selection.screening import screen
from softgauge_trainer.settings.selection import Selection, SelectionSettings

FEWEST_ROWS = 12
_SCREENING_ROWS = 20_000


def most_rows(settings: SelectionSettings) -> int:
    return _SCREENING_ROWS if settings.method == "mi" else settings.rows


def run_selection(
    X: Floats, y: Floats, names: Sequence[str], settings: SelectionSettings, seed: int
) -> Selection:
    X, y = np.asarray(X, dtype=float), np.asarray(y, dtype=float)
    if y.ndim != 1 or X.shape != (len(y), len(names)):
        raise InputError(
            f"Selection needs a row for each of the {len(y)} target values and a column for each of the "
            f"{len(names)} names, but the table's shape is {X.shape}."
        )
    rows = np.flatnonzero(np.isfinite(y))
    if len(rows) < FEWEST_ROWS:
        raise InputError(f"The target has {len(rows)} valid values. Selection needs at least {FEWEST_ROWS}.")
    rows = spread_rows(rows, most_rows(settings))
    if np.ptp(y[rows]) == 0:
        raise InputError("The target does not vary, so nothing can explain it. Use data in which it moves.")
    columns: dict[str, Floats] = {}
    skipped: dict[str, str] = {}
    seen: dict[bytes, str] = {}
    for name, values in zip(names, X[rows].T, strict=True):
        known = values[np.isfinite(values)]
        if len(known) < max(FEWEST_ROWS, len(rows) // 5):
            skipped[name] = "mostly missing"
        elif np.ptp(known) == 0:
            skipped[name] = "constant"
        elif (twin := seen.setdefault(values.tobytes(), name)) != name:
            skipped[name] = f"the same as {twin}"
        else:
            values = _without_spikes(values)
            columns[name] = (values - np.nanmean(values)) / np.nanstd(values)
    if not columns:
        return Selection((), (), skipped)
    table, target = np.column_stack(list(columns.values())), _without_spikes(y[rows])
    # The matrices are small, and more threads only wait for each other.
    with threadpool_limits(1):
        if settings.method == "mi":
            selected, trace = screen(table, target, list(columns), settings, seed)
        else:
            selected, trace = ForwardSearch(table, target, list(columns), settings).run()
    return Selection(tuple(selected), tuple(trace), skipped)


def _without_spikes(values: Floats) -> Floats:
    """Values far beyond the bulk are pulled in, or a few of them would decide every variance."""
    values = np.where(np.isfinite(values), values, np.nan)
    low, high = np.nanquantile(values, [0.02, 0.98])
    return np.clip(values, 2 * low - high, 2 * high - low) if high > low else values
