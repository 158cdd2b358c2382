"""How instruments lie, found from their readings: frozen, pinned at a range limit, or zero in an outage."""

import math

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints

SHORTEST_FREEZE_SECONDS, SHORTEST_FREEZE_TICKS = 60, 6
FEWEST_READINGS = 100
"""Fewer, such as lab results, say nothing about how often a value may repeat."""
FEW_STOPS = 3
FEWEST_LEVELS = 20
MOST_PINNED = 0.4
"""A value that a tag has for more of the time than this is a state, and not a fault."""


def runs(values: Floats) -> tuple[Ints, Ints]:
    """The starts and lengths of the runs of equal values."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    return starts, np.diff(starts, append=len(values))


def natural_repeats(readings: Floats) -> int | None:
    """The most times that a working analyser repeats a reading.

    Natural runs are about geometric in length, so four times the 95th centile is all but never reached. Runs
    are counted and not timed, which keeps the long frozen ones from hiding themselves.
    """
    _, lengths = runs(readings)
    if len(lengths) < FEWEST_READINGS:
        return None
    return int(4 * np.quantile(lengths, 0.95)) - 2


def frozen_stretches(readings: Floats, repeats: int) -> Bools:
    """Whole runs that are too long. A gateway can only know once the limit has passed."""
    _, lengths = runs(readings)
    return np.repeat(lengths > repeats + 1, lengths)


def still_limit(readings: Floats, period: float | None = None) -> int | None:
    """The most times that a working input repeats. `period` is the time between readings, if that is known.

    A set point or a shut valve stands still for long, and often, or at a value that it returns to. A tag that
    has done so only a few times, each at a value of its own, has stuck, and those runs set no limit.
    """
    starts, lengths = runs(readings)
    if (usual := natural_repeats(readings)) is None:
        return None
    long = np.flatnonzero(lengths > usual + 1)
    _, stops, visits = np.unique(readings[starts[long]], return_inverse=True, return_counts=True)
    lone = long[visits[stops] == 1]
    if len(lone) <= FEW_STOPS or (usual <= 2 and len(lone) > 0.9 * len(long)):
        lengths = np.delete(lengths, lone)
    ranked = np.sort(lengths)
    rests = int(ranked[np.searchsorted(ranked.cumsum(), 0.995 * ranked.sum())])
    shortest = math.ceil(SHORTEST_FREEZE_SECONDS / period) if period else 0
    return max(usual, 2 * rests, SHORTEST_FREEZE_TICKS, shortest)


def dead_limits(readings: Floats) -> tuple[float | None, float | None]:
    """A floor and a ceiling, at or beyond which the instrument is pinned or off."""
    values, counts = np.unique(readings, return_counts=True)
    if len(values) < FEWEST_LEVELS:
        return None, None

    def pinned(own: int, beside: Ints) -> bool:
        return len(readings) >= FEWEST_READINGS and max(5, 5 * beside.max()) <= own <= MOST_PINNED * len(
            readings
        )

    floor = float(values[0]) if pinned(counts[0], counts[1:11]) else None
    ceiling = float(values[-1]) if pinned(counts[-1], counts[-11:-1]) else None
    # An analyser that is off reads about zero, well apart from everything that it reads when it works.
    # One that never came near zero gets the floor too, for its first outage.
    level = np.quantile(readings, 1 - MOST_PINNED / 2)
    off, near = (readings <= 0.02 * level).sum(), (readings <= 0.2 * level).sum()
    if (
        level > 0
        and values[0] > -0.2 * level
        and off <= 2 * MOST_PINNED * len(readings)
        and near <= 1.2 * off
    ):
        floor = max(floor or 0.0, float(0.02 * level))
    return floor, ceiling
