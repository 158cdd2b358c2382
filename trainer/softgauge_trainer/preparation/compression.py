"""Marks that a historian leaves in values: interpolated stretches, and numbers that stand for no value."""

from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_trainer.history import History, Samples

SENTINELS = (-200, -99, -99.9, -999, -999.9, -999.25, -9999, -99999, -32767, -32768, -327.68, -3276.8,
             999, 999.9, 9999, 99999, 999999, 32767, 327.67, 3276.7, 65535, 655.35, 6553.5)  # fmt: skip
_ENOUGH = 60_000


class StraightRuns(NamedTuple):
    """The share of samples inside sloping straight lines, and the seconds between corners if most are."""

    share: float
    resolution: float | None


def straight_runs(samples: Samples) -> StraightRuns:
    """Flat stretches, and slopes within the rounding of the values, are no evidence either way."""
    times, values = _excerpt(samples)
    if len(values) < 10:
        return StraightRuns(0.0, None)
    steps, rises = np.diff(times) / 1e9, np.diff(values)
    weight = steps[:-1] / (steps[:-1] + steps[1:])
    off_line = np.abs(rises[:-1] - weight * (rises[:-1] + rises[1:]))
    rounding = rounding_of(values)
    sloping = np.minimum(np.abs(rises[:-1]), np.abs(rises[1:])) > 4 * rounding
    corners = sloping & (off_line > 1.01 * rounding)
    straight = _on_their_chords(sloping & ~corners, np.cumsum(np.r_[0, steps]), values, rounding)
    share = float(straight.mean())
    # A smooth curve has short runs that are straight within its rounding, but no sharp corners.
    sharp = not corners.any() or np.median(off_line[corners]) > 3 * rounding
    if not sharp:
        return StraightRuns(0.0, None)
    if share < 0.2 or straight.sum() < 0.4 * sloping.sum() or not corners.any():
        return StraightRuns(share, None)
    return StraightRuns(share, float(np.median(steps) * round(sloping.sum() / corners.sum())))


def _on_their_chords(inner: Bools, seconds: Floats, values: Floats, rounding: float) -> Bools:
    """Of the runs marked among the `inner` samples, those that keep to the line between their ends.

    Any three samples of a slow curve lie on a line, and a long run of them does not.
    """
    first, last = np.flatnonzero(np.diff(inner, prepend=False, append=False)).reshape(-1, 2).T
    lengths, last = last - first, last + 1
    straight = np.ones(len(first), dtype=bool)
    for third in (1, 2):
        middle = first + third * (last - first) // 3
        along = (seconds[middle] - seconds[first]) / (seconds[last] - seconds[first])
        chord = values[first] + along * (values[last] - values[first])
        straight &= np.abs(values[middle] - chord) <= 2 * rounding
    kept = inner.copy()
    kept[inner] = np.repeat(straight, lengths)
    return kept


def resolution_of(history: History, tag: str) -> float | None:
    """The time between real points: the spacing, or more where the export interpolated between them."""
    return straight_runs(history.samples(tag)).resolution or history.spacing(tag)


def likely_sentinels(values: Floats) -> dict[float, int]:
    """Customary stand-ins for no value that are the tag's extreme and lie apart from its other values."""
    values = values[~np.isnan(values)]
    found = {}
    for extreme in {float(values.min()), float(values.max())} if len(values) else ():
        if abs(extreme) < 1e30 and not np.isclose(extreme, SENTINELS, rtol=1e-6).any():
            continue
        rest = values[values != extreme]
        count = len(values) - len(rest)
        if not len(rest) or np.abs(rest - extreme).min() > rest.std() or count > max(10, len(values) / 50):
            found[extreme] = count
    return found


def _excerpt(samples: Samples) -> Samples:
    """Valid samples at distinct times; of a long history, twenty stretches spread over it."""
    times, values = samples
    if len(times) > _ENOUGH:
        starts = np.linspace(0, len(times) - _ENOUGH // 20, 20).astype(np.int64)
        picked = (starts[:, None] + np.arange(_ENOUGH // 20)).ravel()
        times, values = times[picked], values[picked]
    usable = ~np.isnan(values) & (np.diff(times, prepend=times[:1] - 1) > 0)
    return Samples(times[usable], values[usable])


def rounding_of(values: Floats) -> float:
    """The coarsest of: single precision, the last decimal place in use, and the step of a converter."""
    single = float(np.quantile(np.abs(values), 0.9)) * 2.5e-7
    levels = np.unique(values)
    if 1 < len(levels) < 0.7 * len(values):
        single = max(single, float(np.median(np.diff(levels))))
        rises = np.abs(np.diff(values))
        sizes, counts = np.unique(rises[rises > 0].round(9), return_counts=True)
        if counts.max() > 0.08 * counts.sum():
            single = max(single, float(sizes[counts.argmax()]))
    for decimals in range(10):
        if np.mean(np.abs(values - np.round(values, decimals)) <= 1e-13 * np.abs(values)) > 0.99:
            return max(10.0**-decimals, single)
    return single
