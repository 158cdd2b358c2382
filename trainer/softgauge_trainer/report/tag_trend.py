"""One tag's trend, with its gaps and suspect stretches, as data for `look.js`."""

import math
from typing import Any

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.history import History, Samples
from softgauge_trainer.history.track import distinct
from softgauge_trainer.preparation.compression import likely_sentinels
from softgauge_trainer.preparation.faults import (
    dead_limits,
    frozen_stretches,
    still_limit,
)
from softgauge_trainer.preparation.filled import QUICKEST_LABORATORY, recover
from softgauge_trainer.preparation.ranges import believable, widened
from softgauge_trainer.report.packing import extremes, pack, pack_times

FEWEST_POINTS = 4000
MOST_SPANS = 500
LEVELS = 5000
"""Values are rounded to no more than one part in this many of the tag's usual range."""
ROUNDING, MOST_EXACT = 0.002, 0.02
"""No value is rounded by more than the first share of itself. The second share may be listed apart for it."""
SELDOM = 2 * 3600


class TagTrend:
    """`found` has further stretches to mark, by their kind. Times are those of `on_axis`."""

    def __init__(self, history: History, tag: str, found: dict[str, Ints] | None = None) -> None:
        results = _results(history, tag)
        points = results is not None
        times, values = history.signal(tag) if results is None else results
        if not len(times) or times[0] > history.start:
            times, values = np.r_[history.start, times], np.r_[np.nan, values]
        if times[-1] < history.end:
            times, values = np.r_[times, history.end], np.r_[values, np.nan if points else values[-1]]
        times, end = on_axis(history, times), on_axis(history, np.array([history.end]))[0]
        known = np.isfinite(values)
        kinds = _suspects(values, points) | ({} if points else {"gap": ~known})
        spans = {kind: _spans(times, marked, end, points) for kind, marked in kinds.items()} | (found or {})
        self._times, self._values = times, values
        self._spans = {kind: own for kind, own in spans.items() if len(own)}
        self._shares = {kind: np.diff(own).sum() / max(end - times[0], 1) for kind, own in spans.items()}
        if points:
            self._shares |= {kind: marked.sum() / max(known.sum(), 1) for kind, marked in kinds.items()}
        self._usual = _usual(values[known])
        self._look: dict[str, Any] = {"points": points, "held": history.timed and history.on_change(tag)}
        # The column stays a line, since a set point that moves on the hour looks the same.
        if history.timed and not points and (filled := _filled(history.samples(tag))):
            x = on_axis(history, filled.times).tolist()
            self._look["results"] = {"x": x, "y": filled.values.tolist()}

    def drawn(self, budget: int, start: float = -math.inf, end: float = math.inf) -> dict[str, Any]:
        """Every sample of that time if they fit the budget. Otherwise the extremes of each `stretch`."""
        first, last = self._times.searchsorted([start, end])
        shown = slice(max(first - 1, 0), last + 1)
        times, values = self._times[shown], self._values[shown]
        stretch = 1 if len(times) <= budget else math.ceil(2 * len(times) / budget)
        marks = {
            kind: {"kind": kind, "share": self._shares[kind]} | _thinned(own, start, end)
            for kind, own in self._spans.items()
        }
        # The rows on either side of a gap keep a thinned line from bridging it.
        gaps = marks["gap"]["spans"] if "gap" in marks else []
        edges = times.searchsorted(gaps).reshape(-1, 1) + np.array([-1, 0])
        rows = distinct(np.append(extremes([values], stretch), edges.clip(0, len(times) - 1)))
        decimals = _decimals(values[rows], self._usual[1] - self._usual[0])
        packed = pack(values[rows], decimals, exact=_spoilt(values[rows], decimals))
        return self._look | {
            "columns": {"time": pack_times(times[rows]), "value": packed},
            "rows": len(rows),
            "stretch": stretch,
            "usual": self._usual,
            "marks": list(marks.values()),
        }


def on_axis(history: History, instants: Ints) -> Ints:
    """Milliseconds, or the row numbers of samples without times."""
    return instants // (10**6 if history.timed else 10**9)


def _results(history: History, tag: str) -> Samples | None:
    """Of a tag like a lab's: far fewer than the rows, or hours apart."""
    samples = history.samples(tag)
    if not history.timed:
        return samples
    count, rows = len(samples.times), max(track.count for track in history.tracks.values())
    if count <= rows / 20 or ((history.spacing(tag) or 0) >= SELDOM and count < FEWEST_POINTS):
        # A state that is written when it changes is as rare.
        return None if len(np.unique(samples.values)) <= 3 < count else samples
    return None


def _filled(samples: Samples) -> Samples | None:
    """The lab results that a column repeats, or joins by lines."""
    # Neither form turns back between results, so noise rules both out at little cost.
    moves = np.diff(samples.values[len(samples.values) // 2 :][:1000])
    if np.sum(moves[1:] * moves[:-1] < 0) > len(moves) / 4:
        return None
    found = recover(samples)
    return (
        found.results
        if found and found.spacing >= QUICKEST_LABORATORY and len(found.results.times) < FEWEST_POINTS
        else None
    )


def _suspects(values: Floats, occasional: bool) -> dict[str, Bools]:
    """By the rules with which training finds an instrument's faults. A row has the first kind that fits."""
    marks, left = {}, np.isfinite(values)

    def mark(kind: str, found: Bools) -> None:
        marks[kind] = np.zeros(len(values), dtype=bool)
        marks[kind][left] = found
        left[marks[kind]] = False

    mark("no-value code", np.isin(values[left], list(likely_sentinels(values[left]))))
    floor, ceiling = dead_limits(values[left])
    own = values[left]
    mark(
        "pinned or off",
        (own <= (-np.inf if floor is None else floor)) | (own >= (np.inf if ceiling is None else ceiling)),
    )
    if not occasional and (limit := still_limit(values[left])) is not None:
        mark("frozen", frozen_stretches(values[left], limit))
    mark("spike", ~believable(values[left]))
    return marks


def _spans(times: Ints, marked: Bools, end: int, occasional: bool) -> Ints:
    """From and to, for each run of marked rows. A value stands until the next, unless it is occasional."""
    rows = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    if occasional:
        return times[rows - np.arange(2)]
    spans = np.append(times, end)[rows].clip(max=end)
    return spans[spans[:, 1] > spans[:, 0]]


def _thinned(spans: Ints, start: float, end: float) -> dict[str, Any]:
    """The longest `spans` of that time as they are, and the times in which the rest are `scattered`."""
    spans = spans[(spans[:, 1] >= start) & (spans[:, 0] <= end)]
    longest = np.argsort(spans[:, 0] - spans[:, 1], kind="stable")[:MOST_SPANS]
    rest = np.delete(spans, longest, axis=0)
    scattered = _joined(rest).tolist() if len(rest) else []
    return {"spans": spans[np.sort(longest)].tolist(), "scattered": scattered}


def _joined(spans: Ints) -> Ints:
    """No more than `MOST_SPANS`, by closing the shortest breaks between them."""
    breaks = np.sort(np.argsort(spans[:-1, 1] - spans[1:, 0])[: MOST_SPANS - 1])
    return np.column_stack([spans[np.r_[0, breaks + 1], 0], spans[np.r_[breaks, -1], 1]])


def _usual(values: Floats) -> tuple[float, float]:
    sample = values[:: len(values) // 100_000 + 1]
    sample = sample[~np.isin(sample, list(likely_sentinels(sample)))]
    low, high = np.quantile(sample, [0.01, 0.99]).tolist() if len(sample) else (0.0, 1.0)
    return widened(low, high, 0.15)


def _decimals(values: Floats, width: float) -> int:
    """Those that the export has, or fewer where the rest could be neither seen nor missed in a readout."""
    most, known = math.ceil(-math.log10(width / LEVELS)), values[np.isfinite(values)]
    if len(known) <= FEWEST_POINTS:
        most += 2
    enough = (more for more in range(most, most + 6) if _spoilt(known, more).sum() <= MOST_EXACT * len(known))
    most = next(enough, most + 6)
    return next((count for count in range(most) if np.array_equal(known.round(count), known)), most)


def _spoilt(values: Floats, decimals: int) -> Bools:
    """The values that are too small to be rounded so."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.abs(values.round(decimals) - values) > ROUNDING * np.abs(values)
