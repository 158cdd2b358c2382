"""Thinning measurements to as few as a running sensor would get."""

import numpy as np

from softgauge_edge.arrays import Bools, Ints

SPARSE = 0.75
"""Measurements further apart than this share of the schedule's interval are all references."""


def on_schedule(ticks: Ints, every: int, phase: int = 0) -> Bools:
    """Which of the measured ticks would bring a reference: the first in each `every`, or all if sparse."""
    if len(ticks) < 2 or np.median(np.diff(ticks)) > SPARSE * every:
        return np.ones(len(ticks), dtype=bool)
    # A history shorter than `every` still brings one.
    turns = (ticks - ticks[0] - min(phase, ticks[-1] - ticks[0])) // every
    return np.diff(turns, prepend=-1) > 0
