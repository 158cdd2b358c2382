"""Tags that are further results of the sample that gave the target.

They follow it closely, and share its time stamp. But a gateway has them no sooner than it has the target.
"""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history import History
from softgauge_trainer.preparation.filled import QUICKEST_LABORATORY, recover

SAME_SAMPLE = "it has a new value only when the target has, as another result of the same sample does"
FEWEST = 10
OUTAGE = 5
"""Usual spacings of the target. Longer gaps tell nothing, since live tags may be missing then too."""
FEWEST_BETWEEN = 0.2
"""The share of the rows that must lie between the target's values, for it to be sampled at all."""


def of_the_same_sample(history: History, target: str, tags: Sequence[str]) -> list[str]:
    """Those of `tags` that take a new value with the target, and hardly ever in the rows between."""
    sampled, values = history.samples(target)
    sampled = np.unique(sampled[np.isfinite(values)])
    if not history.timed or len(sampled) < FEWEST:
        return []
    gaps = np.diff(sampled)
    spacing = float(np.median(gaps))
    near = min(1.5 * to_ns(history.period or 0), spacing / 4)

    def share_between(times: Ints) -> float:
        times = times[(times >= sampled[0]) & (times < sampled[-1])]
        last = sampled.searchsorted(times, "right") - 1
        between = np.minimum(times - sampled[last], sampled[last + 1] - times) > near
        telling = ~between | (gaps[last] <= OUTAGE * spacing)
        return float(between[telling].mean()) if telling.sum() >= FEWEST else np.nan

    densest = max(history.tags, key=lambda tag: history.tracks[tag].count)
    if not (rows_between := share_between(history.samples(densest).times)) >= FEWEST_BETWEEN:
        return []
    filled = target in history.recovered
    found = [tag for tag in tags if share_between(_updates(history, tag, filled)) < rows_between / 4]
    # Where most tags keep step with a quick target, they were merely logged together, and a few faster.
    logged_together = spacing < to_ns(QUICKEST_LABORATORY) and 2 * len(found) > len(history.tags) - 1
    return [] if logged_together else found


def _updates(history: History, tag: str, filled: bool) -> Ints:
    """An export that fills in the target between its results does so for the other results too."""
    samples = history.samples(tag)
    if filled and (recovered := recover(samples)):
        return recovered.results.times
    times, values = (part[np.isfinite(samples.values)] for part in samples)
    return times[np.diff(values, prepend=np.nan) != 0]
