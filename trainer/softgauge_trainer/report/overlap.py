"""Which measurements a sensor was trained on, whatever the file is called and however its times are read."""

from collections import Counter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial import KDTree

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history import History
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.compression import rounding_of

LANDMARKS, RUN = 48, 12
KEPT_ROWS, KEPT_TAGS = 1000, 3


def landmarks(ticks: Ints, values: Floats) -> tuple[tuple[int, int], ...]:
    """Of runs of the target's values that are too varied to come again by chance."""
    if len(values) < RUN:
        return ()
    varied = np.flatnonzero(sliding_window_view(np.diff(values) != 0, RUN - 1).mean(axis=1) > 0.5)
    starts = varied[evenly(len(varied), LANDMARKS)]
    return tuple(zip(ticks[starts].tolist(), _hashes(values)[starts].tolist(), strict=True))


def seen_before(spec: Sensor, ticks: Ints, values: Floats, dated: bool) -> Bools:
    """The measurements of the training's time, or of that time as shifted to where its landmarks are."""
    start, end = spec.figures.get("trained_from"), spec.figures.get("trained_until")
    seen = np.zeros(len(ticks), dtype=bool)
    if start is None or end is None:
        return seen
    shifts = _shifts(spec, ticks, values)
    for shift in shifts or ([0] if spec.timed and dated else []):
        seen |= ((ticks - shift) * spec.period >= start) & ((ticks - shift) * spec.period <= end)
    return seen


def key_values(spec: Sensor, history: History, ticks: Ints, values: Floats) -> Floats:
    """Rows of the target and the first few tags, by which a sample is known in any order."""
    columns = [values]
    for tag in spec.tags[:KEPT_TAGS]:
        times, held = history.signal(tag.name)
        columns.append(np.r_[np.nan, held][times.searchsorted(ticks * to_ns(spec.period), "right")])
    return np.nan_to_num(np.column_stack(columns))


def landmark_rows(table: Floats) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, table[evenly(len(table), KEPT_ROWS)].tolist()))


def seen_in_any_order(spec: Sensor, table: Floats) -> Bools:
    """The rows of `key_values` that equal a landmark row, to within the coarser rounding of the two."""
    kept = np.array(spec.landmark_rows)
    grains = [max(map(rounding_of, pair)) or 1.0 for pair in zip(kept.T, table.T, strict=True)]
    tree, step = KDTree(kept / grains), np.eye(len(grains))[0]
    seen, *beside = (tree.query(table / grains + off * step, p=np.inf)[0] < 0.51 for off in (0, -2, 2))
    # Coarse readings agree by chance, and then as often with a target that is two digits off.
    if seen.sum() <= 1 + 2 * max(map(np.sum, beside)):
        return np.zeros(len(table), dtype=bool)
    # Of a long table only some rows are kept, and each stands for several.
    trained = ((spec.figures["trained_until"] or 0) - (spec.figures["trained_from"] or 0)) / spec.period
    return seen | (len(kept) == KEPT_ROWS and seen.mean() * trained / KEPT_ROWS > 0.25)


def _shifts(spec: Sensor, ticks: Ints, values: Floats) -> list[int]:
    """Those that two landmarks agree on. A change of the clocks gives more than one."""
    if len(values) < RUN:
        return []
    hashes = _hashes(values)
    votes = Counter(
        shift for tick, own in spec.landmarks for shift in ticks[: len(hashes)][hashes == own] - tick
    )
    return [int(shift) for shift, count in votes.items() if count > 1]


def _hashes(values: Floats) -> Ints:
    """A polynomial hash of each run, short enough for any reader of JSON."""
    bits = values.astype(np.float32).view(np.uint32).astype(np.uint64)
    powers = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, RUN + 1, dtype=np.uint64)
    return (sliding_window_view(bits, RUN) @ powers >> np.uint64(16)).astype(np.int64)
