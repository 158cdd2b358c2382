"""The error budget: one sum behind each estimate's interval, quality, reason and flags.

Stages enter each fault and excursion that they find, with the half-width that it adds: its *doubt*. Doubts
add in quadrature to the model's own half-width. Once together they are material, the estimate is uncertain
and its reason is the largest. An entry that is `decisive` sets the quality whatever its size, and one
that has `lapsed` only widens the interval. What makes an estimate bad comes before any doubt. So does riding
through, which controllers accept, unless the estimate would be uncertain with its analyser back too.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.buffers import Hysteresis
from softgauge_edge.engine.quality import BAD, CODES, GOOD, REASONS, Reasons, code_of, quality_of

_MIXER = np.int64(-0x61C8864680B583EB)
"""2⁶⁴ over the golden ratio, for Fibonacci hashing."""
KEPT_LISTS = 10_000
WAVERS, SUBSIDED = "outside_envelope", 2 / 3
"""This doubt's size is a noisy residual. Once material, it stays so until it is under this share of that."""


class Settled(NamedTuple):
    """Ticks x sensors."""

    half_width: Floats
    quality: Ints
    reason: Ints
    flags: NDArray[Any]


class _Entries(NamedTuple):
    cells: Ints
    """Places in ticks x sensors, flattened."""
    reasons: Ints
    doubts: Floats
    decisive: Bools
    lapsed: Bools

    def total(self, shape: tuple[int, ...], among: Bools | bool) -> Floats:
        """Ticks x sensors: these entries' doubts in quadrature."""
        return np.sqrt(np.bincount(self.cells, self.doubts**2 * among, math.prod(shape))).reshape(shape)


class Ledger:
    """The entries of one block. They are few, so only they are stored."""

    def __init__(self, ticks: int, sensors: int) -> None:
        self.bad = np.zeros((ticks, sensors), dtype=bool)
        self._entries: list[_Entries] = []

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
        self._entries.append(_Entries(cells, reasons, picked(doubt), picked(decisive), picked(lapsed)))

    def settle(
        self, own: Floats, material: Floats, tolerances: Floats, latch: Hysteresis, texts: Reasons
    ) -> Settled:
        """`own` is the half-width with nothing in doubt.

        Doubts count while their sum is over `material`, or takes the interval past its tolerance. The `latch`
        keeps the quality from flickering.
        """
        reason, flags = np.zeros(own.shape, dtype=np.int64), np.empty(own.shape, dtype=object)
        flags.fill(())
        if not self._entries:
            latch.value[:] = 0
            return Settled(own, reason + GOOD, reason, flags)
        entries = _Entries(*map(np.concatenate, zip(*self._entries, strict=True)))
        half_width = np.hypot(own, entries.total(own.shape, True))
        standing = entries.total(own.shape, ~entries.lapsed)
        wavering = entries.total(own.shape, ~entries.lapsed & (code_of(entries.reasons) == CODES[WAVERS]))
        is_material = latch(standing > material, ~(wavering > SUBSIDED * material))
        too_wide = (half_width > tolerances) & (own <= tolerances)
        counted = (is_material.flat[entries.cells] & ~entries.lapsed) | too_wide.flat[entries.cells]
        counted &= entries.doubts > 0

        # Within each cell the entry that gives the reason comes last: the gravest, or else the largest.
        yielding = _riding_beside_a_fault(entries, material)
        grave = (entries.reasons >= CODES["riding_through"]) & ~yielding
        named = (entries.decisive & ~yielding) | counted
        sizes = np.where(counted & ~grave, entries.doubts, 0)
        order = np.lexsort((entries.reasons, sizes, named, grave, entries.cells))
        cells, reasons, named = entries.cells[order], entries.reasons[order], named[order]
        starts, lasts = _runs(cells)
        reason.flat[cells[lasts]] = np.where(named[lasts], reasons[lasts], 0)
        flags.flat[cells[lasts]] = _listed(reasons, starts, lasts, texts)
        return Settled(half_width, quality_of(reason), reason, flags)


def _riding_beside_a_fault(entries: _Entries, material: Floats) -> Bools:
    """The entries of riding through that give way, since something besides the analyser's outage is wrong."""
    codes = code_of(entries.reasons)
    riding = codes == CODES["riding_through"]
    if not np.count_nonzero(riding):
        return riding
    tags = entries.reasons - codes
    places = entries.cells * (tags.max() + 1) + tags
    on_the_analyser = np.isin(places, places[riding])
    for_want_of_it = tags == 0
    # What an analyser has taught the correction stays there while it is out.
    others = (~on_the_analyser & ~for_want_of_it) | (codes == CODES["drift"])
    faulty = entries.total(material.shape, others & ~entries.lapsed) > material
    faulty.flat[entries.cells[others & entries.decisive]] = True
    return riding & faulty.flat[entries.cells]


def _runs(values: Ints) -> tuple[Ints, Ints]:
    """The first and the last place of each run of equal values."""
    edges = np.ones(len(values) + 1, dtype=bool)
    edges[1:-1] = values[1:] != values[:-1]
    return edges[:-1].nonzero()[0], edges[1:].nonzero()[0]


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
