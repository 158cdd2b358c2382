"""Tags that are further results of the sample that gave the target.

They follow it closely, and share its time stamp. But a gateway has them no sooner than it has the target.
"""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history import History
from softgauge_trainer.history.dates import DAY
from softgauge_trainer.history.zones import write_instant
from softgauge_trainer.preparation.filled import QUICKEST_LABORATORY, recover

SAME_SAMPLE = "its new values come with the target's, as those of another result of the same sample do"
FEWEST = 10
OUTAGE = 5
"""Usual spacings of the target. Longer gaps tell nothing, since live tags may be missing then too."""
FEWEST_BETWEEN = 0.2
"""The share of the rows that must lie between the target's values, for it to be sampled at all."""
STAMPING = 3600
"""Seconds by which the stamps of one sample's results may differ."""
SLOWEST_SCAN = 3 * QUICKEST_LABORATORY
"""A tag whose values are further apart than this is not measured online."""


def of_the_same_sample(history: History, target: str, tags: Sequence[str]) -> list[str]:
    """Those of `tags` that take new values with the target, and hardly ever in the rows between.

    A result that is run on more of the samples has values between, but is slow and has one with each.
    """
    sampled, values = history.samples(target)
    sampled = np.unique(sampled[np.isfinite(values)])
    if not history.timed or len(sampled) < FEWEST:
        return []
    gaps = np.diff(sampled)
    spacing = float(np.median(gaps))
    near = min(max(1.5 * to_ns(history.period or 0), min(spacing / 8, to_ns(STAMPING))), spacing / 4)

    def share_between(times: Ints) -> float:
        times = times[(times >= sampled[0]) & (times < sampled[-1])]
        last = sampled.searchsorted(times, "right") - 1
        between = np.minimum(times - sampled[last], sampled[last + 1] - times) > near
        telling = ~between | (gaps[last] <= OUTAGE * spacing)
        return float(between[telling].mean()) if telling.sum() >= FEWEST else np.nan

    densest = max(history.tags, key=lambda tag: history.tracks[tag].count)
    if not (rows_between := share_between(history.samples(densest).times)) >= FEWEST_BETWEEN:
        return []
    updates = {tag: _updates(history, tag) for tag in tags}
    found = [tag for tag in tags if share_between(updates[tag]) < rows_between / 4]
    found += [tag for tag in tags if tag not in found and _of_their_days(updates[tag], sampled, history.zone)]
    oftener = [tag for tag in tags if tag not in found and _accompanies(updates[tag], sampled, near)]
    # Where most tags keep step with a quick target, they were merely logged together, and a few faster.
    half = (len(history.tags) - 1) / 2
    if spacing < to_ns(QUICKEST_LABORATORY) and len(found) > half:
        return []
    return found if len(oftener) > half else found + oftener


def _accompanies(times: Ints, sampled: Ints, near: float) -> bool:
    """Whether these times are far apart, and yet one is at nearly every sample."""
    if len(times) < FEWEST or (spacing := np.median(np.diff(times))) < to_ns(SLOWEST_SCAN):
        return False
    sampled = sampled[(sampled > times[0]) & (sampled <= times[-1])]
    after = times.searchsorted(sampled)
    apart = np.minimum(times[after] - sampled, sampled - times[after - 1])
    return len(sampled) >= FEWEST and bool(np.quantile(apart, 0.8) <= min(near, spacing / 8))


def _of_their_days(times: Ints, sampled: Ints, zone: str | None) -> bool:
    """Whether these are bare dates of days with a sample. They stand at midnight, before it was taken."""
    times = times[(times > sampled[0] - DAY) & (times <= sampled[-1])]
    if len(times) < FEWEST or not all(
        write_instant(int(time), zone).endswith(" 00:00") for time in times[-FEWEST:]
    ):
        return False
    return bool(np.median(sampled[sampled.searchsorted(times)] - times) < DAY)


def _updates(history: History, tag: str) -> Ints:
    """An export may repeat a result, or draw lines between results."""
    samples = history.samples(tag)
    if recovered := recover(samples):
        return recovered.results.times
    times, values = (part[np.isfinite(samples.values)] for part in samples)
    return times[np.diff(values, prepend=np.nan) != 0]
