"""A loop before and after it changed over to the sensor, at matched loads."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.loop.outcome import Limit, LoopOutcome
from softgauge_trainer.loop.recorded import Recorded

BANDS, FEWEST_TICKS, FEWEST_VISITS, LEAST_SHARED = 12, 10, 4, 0.25
BLOCKS, RARE = 20, 0.001
STUDENT_90 = 2.13
"""For four degrees of freedom, which is about what the halves and quarters of two sides give."""


class Changeover(Struct, frozen=True, kw_only=True):
    at: str
    load: str
    """The tag by which the two are matched."""
    shared: float
    """The share of the time that they spend at the same loads."""
    before: LoopOutcome
    after: LoopOutcome
    saving: float
    saving_interval: tuple[float, float]
    """The share of the reagent, and its 90 % interval."""
    spread_interval: tuple[float, float]
    """The same for the spread after, over that before."""
    explained: float | None
    """The share that the set point's move saves by the gain, if that is identified and settled."""


class _Matched(NamedTuple):
    """For each side: its rows, their bands of load, and their weights."""

    rows: list[Ints]
    bands: list[Ints]
    weights: list[Floats]
    shared: float


def compare(
    sides: tuple[Recorded, Recorded], loads: list[Floats], limit: Limit, gain: Gain, name: str, at: str
) -> Changeover:
    """The use is matched on its own, since the moved input may be unknown while the target is measured."""
    measured = _match([side.counted for side in sides], loads, name, at)
    metered = _match([side.metered for side in sides], loads, name, at)
    uses = [side.moved[own] for side, own in zip(sides, metered.rows, strict=True)]
    before, after = (
        limit.outcome(side.process[own], side.setpoint[own], float(np.average(use, weights=share)), weight)
        for side, own, weight, use, share in zip(
            sides, measured.rows, measured.weights, uses, metered.weights, strict=True
        )
    )
    squares = [
        (side.process - side.setpoint)[own] ** 2 for side, own in zip(sides, measured.rows, strict=True)
    ]
    high, low = (1 - ratio for ratio in _ratio_interval(uses, metered))
    least, most = map(math.sqrt, _ratio_interval(squares, measured))
    explained = None
    if gain.identified and not gain.doubt:
        per_unit = np.average(1 / (gain.value * sides[1].factor[metered.rows[1]]), weights=metered.weights[1])
        explained = round(float((before.setpoint - after.setpoint) * per_unit / before.use), 5) + 0.0
    return Changeover(
        at=at,
        load=name,
        shared=measured.shared,
        before=before,
        after=after,
        saving=1 - after.use / before.use,
        saving_interval=(low, high),
        spread_interval=(least, most),
        explained=explained,
    )


def _match(usable: list[Bools], loads: list[Floats], name: str, at: str) -> _Matched:
    """Each band of load counts on both sides for the lesser of its two shares of the time."""
    rows = [np.flatnonzero(own & np.isfinite(load)) for own, load in zip(usable, loads, strict=True)]
    if not all(map(len, rows)):
        raise InputError(f"{name} has no values on one side of {at}. Say with --load by which tag to match.")
    bands = _bands([load[own] for load, own in zip(loads, rows, strict=True)])
    by_block = np.array([_by_block(band) for band in bands])
    counts = by_block.sum(axis=1)
    # One visit to a load is an anecdote, and the interval would not show it as one.
    recurring = ((by_block >= FEWEST_TICKS).sum(axis=1) >= FEWEST_VISITS).all(axis=0)
    recurring[[0, -1]] = False
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(1)).min(axis=0) * recurring
    if shares.sum() < LEAST_SHARED:
        raise InputError(
            f"Before and after {at}, {name} was alike for only {shares.sum():.0%} of the time, so "
            "the two cannot be compared. Give a longer history."
        )
    weights = [(shares / count.clip(1))[band] for band, count in zip(bands, counts, strict=True)]
    return _Matched(rows, bands, weights, float(shares.sum()))


def _bands(loads: list[Floats]) -> list[Ints]:
    """The first band and the last are the loads that only one side has reached."""
    lows, highs = np.array([np.quantile(load, [RARE, 1 - RARE]) for load in loads]).T
    low, high = lows.max(), max(lows.max(), highs.min())
    inner = np.quantile(np.concatenate(loads), np.linspace(0, 1, BANDS - 1)[1:-1]).clip(low, high)
    edges = np.r_[np.nextafter(low, -np.inf), inner, high]
    return [edges.searchsorted(load) for load in loads]


def _ratio_interval(values: list[Floats], matched: _Matched) -> tuple[float, float]:
    """Of the weighted mean after, over that before. Each list has the rows of the two sides."""
    _, bands, weights, _ = matched
    means = [np.average(own, weights=weight) for own, weight in zip(values, weights, strict=True)]
    shares = [own / mean for own, mean in zip(values, means, strict=True)]
    every = np.concatenate(bands)
    usual = np.bincount(every, np.concatenate(shares)) / np.bincount(every).clip(1)
    errors = [
        (own - usual[band]) * weight / weight.mean()
        for own, band, weight in zip(shares, bands, weights, strict=True)
    ]
    ratio, factor = float(means[1] / means[0]), math.exp(STUDENT_90 * _chance_difference(errors))
    return ratio / factor, ratio * factor


def _chance_difference(sides: list[Floats]) -> float:
    """The standard deviation of the difference of the sides' means, from how their own parts differ.

    The Allan variance of errors that average out is inverse to the length, and that of a drift, as in the
    fuel, grows with it. The two are told apart on halves and eighths, and extended to the whole length.
    """
    half, quarter, eighth = (sum(_allan(own, len(own) // parts) for own in sides) for parts in (2, 4, 8))
    drift = (4 * half - eighth) / (4 - 1 / 4)
    return math.sqrt(max((half - drift) / 2 + 2 * drift, quarter / 4))


def _allan(values: Floats, length: int) -> float:
    """Half the mean square of the difference between neighbouring means of this length."""
    sums = np.r_[0.0, values.cumsum()]
    means = (sums[length:] - sums[:-length]) / length
    return float(np.mean((means[length:] - means[:-length]) ** 2) / 2)


def _by_block(bands: Ints) -> Ints:
    """Blocks of time x bands: the count of rows."""
    cells = np.arange(len(bands)) * BLOCKS // max(len(bands), 1) * BANDS + bands
    return np.bincount(cells, minlength=BLOCKS * BANDS).reshape(BLOCKS, BANDS)
