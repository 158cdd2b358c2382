"""Lab results as a historian exports them: repeated on every row, joined by lines, or with zeros between.

Only the results were measured. They are the steps of the first form, and the corners of the second, which
the Ramer-Douglas-Peucker algorithm finds. An analyser with a coarse display or a deadband also stands
still, but it moves by one step at a time and at no set times, and it is left as it is.
"""

from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.settings.durations import format_duration
from softgauge_trainer.history.track import Samples, cadence_of
from softgauge_trainer.preparation.compression import rounding_of

FEWEST_ROWS = 3
"""From one result to the next."""
FEWEST_RESULTS = 5
QUICKEST_LABORATORY = 1800
"""Seconds. Steps or corners that are closer, and irregular, are a compressed analyser's."""


class Recovered(NamedTuple):
    results: Samples
    spacing: float
    """The usual seconds between them."""
    how: str


def recover(samples: Samples, fewest: int = FEWEST_RESULTS) -> Recovered | None:
    """The results that a column was filled in from, or None if its values are all measurements."""
    times, values = samples
    usable = np.isfinite(values) & (np.diff(times, prepend=times[:1] - 1) > 0)
    times, values = times[usable], values[usable]
    if len(values) < FEWEST_ROWS * fewest or not np.ptp(values):
        return None
    forms = {
        _spikes: "has zeros between results",
        _steps: "repeats each result on every row",
        _corners: "has lines between results",
    }
    for find, form in forms.items():
        rows = find(times, values)
        if len(rows) >= fewest and (cadence := cadence_of(times[rows])):
            rows = _seen(rows, times, cadence.usual)
            how = (
                f"{form}. Its {len(values):,} values come from {len(rows):,} results, about "
                f"{format_duration(cadence.usual / 1e9)} apart"
            )
            return Recovered(Samples(times[rows], values[rows]), cadence.usual / 1e9, how)
    return None


def _apart(rows: Ints) -> bool:
    return len(rows) > 2 and bool(np.quantile(np.diff(rows), 0.2, method="lower") >= FEWEST_ROWS)


def _scheduled(times: Ints) -> bool:
    """A result that equals the last is unseen, so a few whole multiples of the spacing count too."""
    turns = np.diff(times) / np.quantile(np.diff(times), 0.3, method="lower")
    whole = np.abs(turns - turns.round().clip(1)) < 0.1
    return bool(whole.mean() >= 0.8 and np.mean(whole & (turns < 1.5)) >= 0.6)


def _spikes(times: Ints, values: Floats) -> Ints:
    rows = np.flatnonzero(values)
    sound = _apart(rows) and (_slow(times[rows]) or _scheduled(times[rows])) and np.ptp(values[rows]) > 0
    return rows if sound else rows[:0]


def _slow(times: Ints) -> bool:
    return bool(np.median(np.diff(times)) >= QUICKEST_LABORATORY * 1e9)


def _steps(times: Ints, values: Floats) -> Ints:
    rises = np.diff(values, prepend=np.nan, append=np.nan)
    # Some exports hold most results, and draw a line over an outage.
    on_line = (np.abs(np.diff(rises)) <= 0.1 * np.abs(rises[:-1])) & (np.mean(rises == 0) > 0.5)
    # In an export of averages, the row in which a result arrives lies between the old value and the new.
    blended = (rises[:-1] * rises[1:] > 0) & (np.roll(rises, 1)[:-1] == 0) & (np.roll(rises, -2)[:-1] == 0)
    rows = np.flatnonzero((rises[:-1] != 0) & ~on_line & ~blended)
    if _apart(rows):
        sizes = np.abs(np.diff(values[rows]))
        varied = np.median(sizes) > 1.8 * np.quantile(sizes, 0.05)
        if (_slow(times[rows]) and varied) or _scheduled(times[rows[1:]]):
            return rows
    return rows[:0]


def _corners(times: Ints, values: Floats) -> Ints:
    nothing = np.empty(0, np.int64)
    seconds, rounding = (times - times[0]) / 1e9, rounding_of(values)
    tolerance = 1.5 * rounding
    inner = np.arange(1, len(values) - 1)
    if np.mean(_off_line(seconds, values, inner - 1, inner, inner + 1) > tolerance) > 1.1 / FEWEST_ROWS:
        return nothing
    rows = _simplified(seconds, values, tolerance)
    # Steps also pass for lines, with nothing but level pieces between them.
    if not _apart(rows) or np.mean(values[rows[:-1] + 1] == values[rows[1:] - 1]) > 0.5:
        return nothing
    # A smooth curve is straight within its rounding too, but needs half the corners at four times that.
    sharp = len(_simplified(seconds, values, 4 * tolerance)) >= 0.7 * len(rows)
    rows, _ = _sharpened(seconds, values, rows)
    if not sharp:
        # Coarse rounding hides that. Then lines zigzag, and leave only its error of 1/sqrt(12) steps.
        misfit, rising = _sharpened(seconds, values, rows)[1] / rounding, np.diff(values[rows]) > 0
        if len(rows) < 12 or not 0.25 < misfit < 0.3 or np.mean(rising[1:] != rising[:-1]) < 0.45:
            return nothing
    if not _slow(times[rows]) and not _scheduled(times[rows]):
        return nothing
    # The last row is no corner: a historian holds the last result, or is on its way to the next.
    due = times[rows[-1]] - times[rows[-2]] >= 0.999 * np.median(np.diff(times[rows]))
    return rows if due and values[rows[-1]] != values[rows[-2]] else rows[:-1]


def _off_line(x: Floats, y: Floats, left: Ints, rows: Ints, right: Ints) -> Floats:
    share = (x[rows] - x[left]) / (x[right] - x[left])
    return np.abs(y[rows] - y[left] - share * (y[right] - y[left]))


def _simplified(x: Floats, y: Floats, tolerance: float) -> Ints:
    """The rows that lines must join to pass within the tolerance of all the others."""
    # Starting from short pieces keeps the depth of the search from growing with the history.
    rows = np.unique(np.r_[0 : len(x) : 256, len(x) - 1])
    while True:
        gaps = np.abs(y - np.interp(x, x[rows], y[rows]))[:-1]
        widest = np.repeat(np.maximum.reduceat(gaps, rows[:-1]), np.diff(rows))
        new = np.flatnonzero((gaps == widest) & (gaps > tolerance))
        if not len(new):
            break
        rows = np.union1d(rows, new[np.unique(rows.searchsorted(new), return_index=True)[1]])
    while len(rows) > 2:
        # A corner that rounding has blunted is found twice, close together.
        pieces = np.diff(rows)
        twice = np.minimum(pieces[:-1], pieces[1:]) < np.quantile(pieces, 0.75) / 4
        needed = _off_line(x, y, rows[:-2], rows[1:-1], rows[2:]) / np.where(twice, 3, 1)
        least = needed <= np.minimum(np.r_[np.inf, needed[:-1]], np.r_[needed[1:], np.inf]).clip(0, tolerance)
        needless = np.flatnonzero(least) + 1
        if not len(needless):
            break
        # Never two neighbours at once, since each may be needless only for the other.
        alone = ~np.isin(needless - 1, needless) & ~np.isin(needless + 1, needless)
        rows = np.delete(rows, needless[alone | (needless % 2 == 0)])
    # A result whose time lies between two rows bends the line at both.
    single = np.diff(rows) == 1
    second = single & ~np.r_[False, single[:-1]]
    return np.delete(rows, np.flatnonzero(second[:-1]) + 1)


def _sharpened(x: Floats, y: Floats, rows: Ints) -> tuple[Ints, float]:
    """Rounding blunts a corner, so it is put where the least-squares lines on its two sides cross.

    Also gives the lines' median RMS error.
    """
    inner = np.setdiff1d(np.arange(len(x)), rows, assume_unique=True)
    piece = rows.searchsorted(inner) - 1

    def means(values: Floats) -> Floats:
        return np.bincount(piece, values, len(rows) - 1) / (np.diff(rows) - 1)

    with np.errstate(divide="ignore", invalid="ignore"):
        x_mean, y_mean = means(x[inner]), means(y[inner])
        across = x[inner] - x_mean[piece]
        slope = means(across * y[inner]) / means(across**2)
        misfit = np.sqrt(means((y[inner] - y_mean[piece] - slope[piece] * across) ** 2))
        crossing = np.diff(slope * x_mean - y_mean) / np.diff(slope)
    near = (crossing > x_mean[:-1]) & (crossing < x_mean[1:])
    moved = np.interp(np.where(near, crossing, x[rows[1:-1]]), x, np.arange(len(x))).round().astype(np.int64)
    return np.unique(np.r_[rows[0], moved, rows[-1]]), float(np.median(np.nan_to_num(misfit)))


def _seen(rows: Ints, times: Ints, usual: int) -> Ints:
    """Where the column starts or resumes, it shows an older result, unless that lasts the usual time."""
    steps = np.diff(times)
    resumes = np.r_[np.inf, steps][rows] > max(usual / 4, 1.5 * np.median(steps))
    if resumes.mean() > 0.5:  # each result is held for a while, and then the column is blank
        return rows
    lasts = np.diff(times[rows], append=times[rows[-1]])
    return rows[~resumes | (np.abs(lasts - usual) < np.median(steps))]
