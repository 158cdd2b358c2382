"""The page of `inspect`: a trend of every tag, with its gaps and suspect stretches."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_trainer.history import History
from softgauge_trainer.report.tag_trend import FEWEST_POINTS, TagTrend, on_axis
from softgauge_trainer.report.templates import fill
from softgauge_trainer.report.timeline import timeline

if TYPE_CHECKING:
    from softgauge_trainer.preparation.dataset import Dataset

POINTS, MOST_POINTS = 4_000_000, 400_000
"""Shared among the tags, with no more than the second for each."""
THREADS = 4


def look(
    history: History, name: str, overview: str, summary: dict[str, Any], dataset: "Dataset | None"
) -> str:
    """`dataset` is what training would make of the history, where a target was named."""
    budget = min(max(POINTS // len(history.tags), FEWEST_POINTS), MOST_POINTS)
    target, leaks = (dataset.recipe.target, dataset.leaks) if dataset else (None, {})
    found = {tag: _differing(dataset, tag) if dataset else {} for tag in history.tags}
    names = sorted(history.tags, key=lambda tag: (tag != target, not (found[tag] or tag in leaks)))

    def entry(tag: str) -> dict[str, Any]:
        return {"name": tag, "drawn": TagTrend(history, tag, found[tag]).drawn(budget)}

    with ThreadPoolExecutor(THREADS) as pool:
        tags = list(pool.map(entry, names))
    return fill(
        "look.html",
        history=history,
        name=name,
        overview=overview,
        summary=summary,
        timeline=whole_timeline(history),
        tags=tags,
        target=target,
        leaks=leaks,
        differing=[tag for tag in names if found[tag]],
    )


def whole_timeline(history: History) -> dict[str, Any]:
    return timeline(history, *on_axis(history, np.array([history.start, history.end])))


def _differing(dataset: "Dataset", tag: str) -> dict[str, Ints]:
    """Where the target follows the inputs differently: marked on it, and on the tag that leaps there."""
    found: dict[str, list[tuple[int, int]]] = {}
    for stretch in dataset.stretches:
        if tag in (dataset.recipe.target, stretch.culprit):
            kind = "new state" if stretch.lasting else "relation differs"
            found.setdefault(kind, []).append(dataset.ends(stretch))
    return {kind: on_axis(dataset.history, np.array(ends)) for kind, ends in found.items()}
