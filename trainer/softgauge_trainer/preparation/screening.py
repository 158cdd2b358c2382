"""Tags that cannot serve as inputs: dead, gappy, counting, duplicate, or twins of the target."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.history.names import begins_with, fold

TWIN = "it looks like a twin of the target. Name it in --inputs to use it all the same"
OWN_FLAG = (
    "it looks like a flag or alarm of the target's own instrument. "
    "If it marks readings that are not valid, name it in the target's `valid_when`"
)
OF_THE_TARGET = (TWIN, OWN_FLAG)
AVAILABLE = 0.97
"""The share of the time that an input should be there, since the sensor is bad whenever it is not."""
MOST_MISSING = 0.2


def gaps(values: Floats, names: Sequence[str]) -> dict[str, float]:
    """For the columns of `values` [rows, tags] that are missing more than is usual, how much of the time.

    That is over all the rows or over the last quarter, whichever is worse.
    """
    present = np.isfinite(values)
    recent = present[len(values) * 3 // 4 :]
    # Rows in which nearly everything is missing are an outage, and no one tag's fault.
    shares = np.minimum(*(p[p.mean(axis=1) >= p.mean() / 2].mean(axis=0) for p in (present, recent)))
    usual = min(AVAILABLE, float(np.quantile(shares, 0.7)) - 0.02)
    return {name: float(1 - share) for name, share in zip(names, shares, strict=True) if share < usual}


def screen(values: Floats, target: Floats, names: Sequence[str], target_name: str) -> dict[str, str]:
    """Why each column of `values` [rows, tags] that is unfit is so. `target` is measured at the same rows."""
    unfit: dict[str, str] = {}
    missing = gaps(values, names)
    seen: dict[bytes, str] = {}
    for name, column in zip(names, values.T, strict=True):
        valid = np.isfinite(column)
        known = column[valid]
        steps = np.diff(known)
        if len(known) < 3:
            unfit[name] = f"it has no values at the times of {target_name}"
        elif np.mean(known != np.median(known)) < 0.002:
            unfit[name] = "it is constant"
        elif missing.get(name, 0) > MOST_MISSING:
            unfit[name] = f"it is missing {missing[name]:.0%} of the time"
        elif len(known) > 20 and (steps > 0).mean() > 0.5 and (steps >= 0).all() and not _rising(target):
            unfit[name] = "it only counts up"
        elif (original := seen.setdefault(_shape(column), name)) != name:
            unfit[name] = f"it duplicates {original}"
        elif begins_with(name, fold(target_name)) and len(np.unique(known)) == 2:
            unfit[name] = OWN_FLAG
        elif is_twin(known, target[valid], name, target_name):
            unfit[name] = TWIN
    return unfit


def likeness(values: Floats, target: Floats) -> tuple[float, bool]:
    """The correlation without the worst twentieth of rows, and whether the two read about the same."""
    if len(values) < 10 or not values.std() or not target.std():
        return 0.0, False
    gap = np.abs(values - target - np.median(values - target))
    close = gap <= np.quantile(gap, 0.95)
    alike = abs(np.median(values - target)) < target.std() and np.quantile(gap, 0.9) < 0.75 * target.std()
    values, target = (values[close], target[close]) if alike else (values, target)
    return (float(np.corrcoef(values, target)[0, 1]) if values.std() and target.std() else 0.0), bool(alike)


def is_twin(values: Floats, target: Floats, name: str, target_name: str) -> bool:
    """A second instrument on the target: it fails, purges and drifts with the one being replaced."""
    correlation, alike = likeness(values, target)
    named_alike = (
        len(name) > 3 and SequenceMatcher(None, name.casefold(), target_name.casefold()).ratio() >= 0.8
    )
    return alike and correlation > (0.9 if named_alike else 0.998)


def resembles(values: Floats, target: Floats) -> bool:
    correlation, alike = likeness(values, target)
    return abs(correlation) > (0.95 if alike else 0.99)


def _rising(values: Floats) -> bool:
    return bool((np.diff(values) >= 0).all())


def _shape(column: Floats) -> bytes:
    """The same for a tag and its copy in another unit."""
    scores = (column - np.nanmean(column)) / np.nanstd(column)
    return (np.nan_to_num(scores[:: len(scores) // 200 + 1], nan=99).round(3) + 0.0).tobytes()
