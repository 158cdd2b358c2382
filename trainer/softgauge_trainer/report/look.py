"""The page of `inspect`: a trend of every tag, with its gaps and suspect stretches."""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.history import History, Samples
from softgauge_trainer.history.track import distinct
from softgauge_trainer.preparation.compression import likely_sentinels
from softgauge_trainer.preparation.faults import (
    SHORTEST_FREEZE_TICKS,
    dead_limits,
    frozen_stretches,
    still_limit,
)
from softgauge_trainer.preparation.filled import QUICKEST_LABORATORY, recover
from softgauge_trainer.preparation.ranges import believable, widened
from softgauge_trainer.report.packing import extremes, pack, pack_times
from softgauge_trainer.report.templates import fill
from softgauge_trainer.report.timeline import timeline

if TYPE_CHECKING:
    from softgauge_trainer.preparation.dataset import Dataset

POINTS, MOST_POINTS, FEWEST_POINTS = 4_000_000, 400_000, 4000
"""Shared among the tags, within these limits for each."""
MOST_SPANS = 1000
LEVELS = 5000
"""Values are rounded to no more than one part in this many of the tag's usual range."""
THREADS = 4
SELDOM = 2 * 3600


def look(
    history: History, name: str, overview: str, summary: dict[str, Any], dataset: "Dataset | None"
) -> str:
    """`dataset` is what training would make of the history, where a target was named."""
    budget = min(max(POINTS // len(history.tags), FEWEST_POINTS), MOST_POINTS)
    first = dataset.recipe.target if dataset else None
    names = sorted(history.tags, key=lambda tag: tag != first)
    with ThreadPoolExecutor(THREADS) as pool:
        tags = list(pool.map(lambda tag: _tag(history, tag, budget, dataset), names))
    return fill(
        "look.html",
        history=history,
        name=name,
        overview=overview,
        summary=summary,
        timeline=timeline(history, *_on_axis(history, np.array([history.start, history.end]))),
        tags=tags,
        target=first,
        leaks=dataset.leaks if dataset else {},
    )


def _tag(history: History, tag: str, budget: int, dataset: "Dataset | None") -> dict[str, Any]:
    results = _results(history, tag)
    points = results is not None
    times, values = history.signal(tag) if results is None else results
    if not len(times) or times[0] > history.start:
        times, values = np.r_[history.start, times], np.r_[np.nan, values]
    if times[-1] < history.end:
        times, values = np.r_[times, history.end], np.r_[values, np.nan if points else values[-1]]
    times, end = _on_axis(history, times), _on_axis(history, np.array([history.end]))[0]
    known = np.isfinite(values)
    kinds = _suspects(values, points) | ({} if points else {"gap": ~known})
    stretch = 1 if len(times) <= budget else math.ceil(2 * len(times) / budget)
    spans = {kind: _spans(times, marked, end, points) for kind, marked in kinds.items()}
    shares = {kind: marked.sum() / max(known.sum(), 1) for kind, marked in kinds.items()} if points else {}
    spans |= _differing(dataset, tag) if dataset else {}
    shown = {kind: _joined(own) for kind, own in spans.items() if len(own)}
    # The rows on either side of a gap keep a thinned line from bridging it.
    edges = times.searchsorted(shown.get("gap", [])).reshape(-1, 1) + np.array([-1, 0])
    rows = distinct(np.append(extremes([values], stretch), edges.clip(0, len(times) - 1)))
    usual = _usual(values[known])
    whole = max(end - times[0], 1)
    marks = [
        {"kind": kind, "spans": own.tolist(), "share": shares.get(kind, np.diff(spans[kind]).sum() / whole)}
        for kind, own in shown.items()
    ]
    decimals = _decimals(values[rows], usual[1] - usual[0])
    drawn = {
        "columns": {"time": pack_times(times[rows]), "value": pack(values[rows], decimals)},
        "rows": len(rows),
        "points": points,
        "held": history.timed and history.on_change(tag),
        "usual": usual,
        "marks": marks,
    }
    # The column stays a line, since a set point that moves on the hour looks the same.
    if history.timed and not points and (filled := _filled(history.samples(tag))):
        drawn["results"] = {"x": _on_axis(history, filled.times).tolist(), "y": filled.values.tolist()}
    return {"name": tag, "unit": history.unit(tag) or "", "stretch": stretch, "drawn": drawn}


def _on_axis(history: History, instants: Ints) -> Ints:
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
        mark("frozen", frozen_stretches(values[left], max(limit, SHORTEST_FREEZE_TICKS)))
    mark("spike", ~believable(values[left]))
    return marks


def _differing(dataset: "Dataset", tag: str) -> dict[str, Ints]:
    """Where the target follows the inputs differently: marked on it, and on the tag that leaps there."""
    found: dict[str, list[tuple[int, int]]] = {}
    for stretch in dataset.stretches:
        if tag in (dataset.recipe.target, stretch.culprit):
            kind = "new state" if stretch.lasting else "relation differs"
            found.setdefault(kind, []).append(dataset.ends(stretch))
    return {kind: _on_axis(dataset.history, np.array(ends)) for kind, ends in found.items()}


def _spans(times: Ints, marked: Bools, end: int, occasional: bool) -> Ints:
    """From and to, for each run of marked rows. A value stands until the next, unless it is occasional."""
    rows = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
    if occasional:
        return times[rows - np.arange(2)]
    spans = np.append(times, end)[rows].clip(max=end)
    return spans[spans[:, 1] > spans[:, 0]]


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
    """Those that the export has, or fewer where the rest could not be seen."""
    most, known = math.ceil(-math.log10(width / LEVELS)), values[np.isfinite(values)]
    if len(known) <= FEWEST_POINTS:
        most += 2
    return next((count for count in range(most) if np.array_equal(known.round(count), known)), most)
