"""The error budget: one sum behind each estimate's interval, quality, reason and flags.

Stages enter each fault and excursion that they find, with the half-width that it adds: its *doubt*. Doubts
add in quadrature to the model's own half-width. Once together they are material, the estimate is uncertain
and its reason is the largest. An entry that is `decisive` sets the quality whatever its size, and one
that has `lapsed` only widens the interval. What makes an estimate bad comes before any doubt. So does riding
through, which controllers accept, unless the estimate would be uncertain with its analyser back too.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.quality import BAD, CODES, GOOD, REASONS, Reasons, code_of, quality_of

_MIXER = np.int64(-0x61C8864680B583EB)
"""2⁶⁴ over the golden ratio, for Fibonacci hashing."""
KEPT_LISTS = 10_000


class Settled(NamedTuple):
    """Ticks x sensors."""

    half_width: Floats
    quality: Ints
    reason: Ints
    flags: NDArray[Any]


class Ledger:
    """The entries of one block. They are few, so only they are stored."""

    def __init__(self, ticks: int, sensors: int) -> None:
        self.bad = np.zeros((ticks, sensors), dtype=bool)
        self._entries: list[tuple[Ints, Ints, Floats, Bools, Bools]] = []

    def enter(
        self,
        code: str | Ints,
        where: Bools,
        owners: Ints,
        tags: Ints | int = 0,
        doubt: Floats | float = 0.0,
        decisive: Bools | bool = True,
        lapsed: Bools | bool = False,
    ) -> None:
        """`where` is ticks x channels, and `owners` has each channel's sensor. The rest broadcast to it."""
        if not np.count_nonzero(where):
            return
        rows, channels = where.nonzero()

        def picked(values: Any) -> Any:
            if not isinstance(values, np.ndarray):
                return np.full(len(rows), values)
            return values[channels] if values.ndim == 1 else values[rows, channels]

        cells = rows * self.bad.shape[1] + owners[channels]
        if isinstance(code, str) and REASONS[code].quality == BAD:
            self.bad.flat[cells] = True
        reasons = picked((CODES[code] if isinstance(code, str) else code) + tags)
        self._entries.append((cells, reasons, picked(doubt), picked(decisive), picked(lapsed)))

    def settle(self, own: Floats, material: Floats, tolerances: Floats, texts: Reasons) -> Settled:
        """`own` is the half-width with nothing in doubt.

        Doubts count once their sum is over `material`, or takes the interval past its tolerance.
        """
        reason, flags = np.zeros(own.shape, dtype=np.int64), np.empty(own.shape, dtype=object)
        flags.fill(())
        if not self._entries:
            return Settled(own, reason + GOOD, reason, flags)
        cells, reasons, doubts, decisive, lapsed = map(np.concatenate, zip(*self._entries, strict=True))
        added = np.sqrt(np.bincount(cells, doubts**2, own.size)).reshape(own.shape)
        pressing = np.sqrt(np.bincount(cells, doubts**2 * ~lapsed, own.size)).reshape(own.shape)
        half_width = np.hypot(own, added)
        too_wide = (half_width > tolerances) & (own <= tolerances)
        counted = (((pressing > material).flat[cells] & ~lapsed) | too_wide.flat[cells]) & (doubts > 0)
        grave = reasons >= CODES["riding_through"]
        if np.count_nonzero(riding := code_of(reasons) == CODES["riding_through"]):
            others = ~_of_the_outage(cells, reasons, riding)
            besides = np.bincount(cells, doubts**2 * (others & ~lapsed), own.size)
            doubted = (besides > material.ravel() ** 2) | (
                np.bincount(cells, others & decisive, own.size) > 0
            )
            grave, decisive = (flag & ~(riding & doubted[cells]) for flag in (grave, decisive))
        order = np.lexsort((reasons, np.where(counted & ~grave, doubts, 0), decisive | counted, grave, cells))
        cells, reasons, named = cells[order], reasons[order], (decisive | counted)[order]
        edges = np.ones(len(cells) + 1, dtype=bool)
        edges[1:-1] = cells[1:] != cells[:-1]
        starts, lasts = edges[:-1].nonzero()[0], edges[1:].nonzero()[0]
        reason.flat[cells[lasts]] = reasons[lasts] * named[lasts]
        flags.flat[cells[lasts]] = _listed(reasons, starts, lasts, texts)
        return Settled(half_width, quality_of(reason), reason, flags)


def _of_the_outage(cells: Ints, reasons: Ints, riding: Bools) -> Bools:
    """The entries that come with an analyser's being out: those on its tag, and those for want of it."""
    codes = code_of(reasons)
    tags = reasons - codes
    places = cells * (tags.max() + 1) + tags
    return np.isin(places, places[riding]) | ((tags == 0) & (codes != CODES["drift"]))


def _listed(reasons: Ints, starts: Ints, lasts: Ints, texts: Reasons) -> NDArray[Any]:
    """The texts of each run of `reasons`, gravest first. Runs that hash alike are spelled out once."""
    mixed = reasons * _MIXER
    hashes = np.add.reduceat((mixed ^ (mixed >> 29)) * _MIXER, starts)
    keys, known = hashes.tolist(), texts.lists
    if len(known) > KEPT_LISTS:
        known.clear()
    for key, at in dict(zip(keys, range(len(keys)), strict=True)).items():
        if key not in known:
            run = sorted(reasons[starts[at] : lasts[at] + 1].tolist(), reverse=True)
            known[key] = tuple(dict.fromkeys(map(texts.__getitem__, run)))
    return np.fromiter(map(known.__getitem__, keys), dtype=object, count=len(keys))
