"""A loop before and after it changed over to the sensor, at matched loads."""

import numpy as np
from msgspec import Struct

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_trainer.loop.outcome import Limit, Outcome
from softgauge_trainer.loop.recorded import Recorded

BANDS, FEWEST_TICKS, FEWEST_VISITS, LEAST_SHARED = 10, 10, 4, 0.25
BLOCKS, RESAMPLINGS = 20, 200
ENDS = (0.05, 0.95)


class Changeover(Struct, frozen=True, kw_only=True):
    at: str
    load: str
    """The tag by which the two are matched."""
    shared: float
    """The share of the time that they spend at the same loads."""
    before: Outcome
    after: Outcome
    saving: float
    saving_interval: tuple[float, float]
    """The share of the reagent, and its 90 % interval by a block bootstrap."""
    spread_interval: tuple[float, float]
    """The same for the spread after, over that before."""


def compare(
    sides: tuple[Recorded, Recorded], loads: list[Floats], limit: Limit, name: str, at: str
) -> Changeover:
    """Each band of load counts on both sides for the lesser of its two shares of the time."""
    rows = [np.flatnonzero(side.counted & np.isfinite(load)) for side, load in zip(sides, loads, strict=True)]
    loads = [load[own] for load, own in zip(loads, rows, strict=True)]
    edges = np.quantile(np.concatenate(loads), np.linspace(0, 1, BANDS + 1)[1:-1])
    bands = [edges.searchsorted(load) for load in loads]
    by_block = np.array([_by_block(band) for band in bands])
    counts = by_block.sum(axis=1)
    # One visit to a load is an anecdote, and the bootstrap would not show it as one.
    recurring = ((by_block >= FEWEST_TICKS).sum(axis=1) >= FEWEST_VISITS).all(axis=0)
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(1)).min(axis=0) * recurring
    if shares.sum() < LEAST_SHARED:
        raise InputError(
            f"Before and after {at}, {name} was alike for only {shares.sum():.0%} of the time, so "
            "the two cannot be compared. Give a longer history."
        )
    before, after = (
        limit.outcome(side.process[own], side.setpoint[own], side.moved[own], (shares / count.clip(1))[band])
        for side, own, band, count in zip(sides, rows, bands, counts, strict=True)
    )
    random = np.random.default_rng(0)
    uses, squares = (
        [
            _resampled(values[own], band, random) @ shares
            for values, own, band in zip(quantity, rows, bands, strict=True)
        ]
        for quantity in (
            [side.moved for side in sides],
            [(side.process - side.setpoint) ** 2 for side in sides],
        )
    )
    low, high = np.quantile(1 - uses[1] / uses[0], ENDS).tolist()
    least, most = np.quantile(np.sqrt(squares[1] / squares[0]), ENDS).tolist()
    return Changeover(
        at=at,
        load=name,
        shared=float(shares.sum()),
        before=before,
        after=after,
        saving=1 - after.use / before.use,
        saving_interval=(low, high),
        spread_interval=(least, most),
    )


def _resampled(values: Floats, bands: Ints, random: np.random.Generator) -> Floats:
    """Resamplings x bands: the mean in each band, with blocks of time given random weights."""
    sums, counts = _by_block(bands, values), _by_block(bands)
    weights = random.exponential(size=(RESAMPLINGS, BLOCKS))
    return weights @ sums / (weights @ counts + 1e-300)


def _by_block(bands: Ints, values: Floats | None = None) -> Floats:
    """Blocks of time x bands: the sum of the values, or the count."""
    cells = np.arange(len(bands)) * BLOCKS // max(len(bands), 1) * BANDS + bands
    return np.bincount(cells, values, BLOCKS * BANDS).reshape(BLOCKS, BANDS).astype(float)
