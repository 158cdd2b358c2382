"""How each sensor has done over the last day, week or month, from summaries that are read once."""

import math
import threading
import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec import Struct

from softgauge_edge.arrays import Floats
from softgauge_edge.record.reader import Choice, Record
from softgauge_edge.record.summaries import SCORES, Summary, score
from softgauge_edge.record.tables import Layout, RecordedModel
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.scheduling.turns import short_turns
from softgauge_edge.sensor.batch_means import ErrorSeries
from softgauge_edge.settings.durations import to_ns

HOUR = to_ns(3600)
HOURS = 31 * 24 + 1
SETTLED = to_ns(1200)
"""No summary is still being added to after this long."""
THRIFT = 200
"""The latest hours are read again after a second, or so many times as long as the reading took."""

_SUMMED = ("ticks", "good", "idle", *Summary._fields[SCORES])
_ROWS = [Summary._fields.index(name) for name in _SUMMED]

Key = tuple[str, str]
"""A lineage and a model."""
Trial = tuple[float, float, float, float, float]
"""An occasional result and the estimate for its time, as `score` takes them."""


class Tally(Struct, frozen=True):
    """A figure is None where there is nothing to work it out from."""

    ticks: int = 0
    good: float | None = None
    """The share of the ticks at which the unit was running."""
    references: int = 0
    rmse_before: float | None = None
    rmse_after: float | None = None
    """Against the references: the model's own value, and the one that was published for the sampling time."""
    inside: float | None = None
    """The share of the references that lay inside the interval."""

    @staticmethod
    def of(sums: Floats, results: Iterable[Trial] = ()) -> "Tally":
        """Occasional results are not among the `sums`, since they can be amended."""
        scores = sums[-5:] + _scores(results).sum(axis=1)
        (ticks, good, idle), (references, _, before, after, inside) = sums[:3].tolist(), scores.tolist()
        share = good / (ticks - idle) if ticks > idle else None
        if not references:
            return Tally(round(ticks), share)
        errors = math.sqrt(before / references), math.sqrt(after / references)
        return Tally(round(ticks), share, round(references), *errors, inside / references)


@short_turns()
def side_by_side(
    record: Record,
    members: Sequence[RecordedModel],
    results: Sequence[Mapping[int, Trial]],
    start: int,
    end: int,
    step: int,
) -> tuple[list[Tally], list[ErrorSeries]]:
    """Models on the references that they all estimated. `results` are each one's, by sampling time.

    Frequent references are kept only as sums, so those of each `step` make one error, which is their RMS.
    """
    sums = [_in_steps(record, member, start, end, step) for member in members]
    steps = np.flatnonzero(np.all([own[-5] > 0 for own in sums], axis=0))
    sampled = sorted(set(results[0]).intersection(*results))
    in_time = np.argsort(np.array([*(start + step * steps), *sampled], dtype=np.int64))
    tallies, errors = [], []
    for own, occasional in zip(sums, results, strict=True):
        scores = np.hstack([own[-5:, steps], _scores([occasional[time] for time in sampled])])[:, in_time]
        tallies.append(Tally.of(np.r_[own[:3].sum(axis=1), scores.sum(axis=1)]))
        references, _, before, after, _ = scores
        errors.append(ErrorSeries(*np.sqrt(np.array([after, before]) / np.maximum(references, 1))))
    return tallies, errors


def _in_steps(record: Record, member: RecordedModel, start: int, end: int, step: int) -> Floats:
    sums = np.zeros((max(end - start, 0) // step + 1, len(_ROWS)))
    for layout, table in record.of_sensor("summaries", member.lineage, start, end, member.model):
        if _counts(layout.members[layout.models[member.lineage, member.model]], member.mapping):
            np.add.at(sums, ((table.times - start) // step).clip(0, len(sums) - 1), table.values[_ROWS].T)
    return sums.T


def _counts(then: RecordedModel, mapping: str) -> bool:
    """What a model gave on other nodes says nothing of how it does on the present ones."""
    return then.mapping in ("", mapping)


def _scores(results: Iterable[Trial]) -> Floats:
    return score(*np.array(list(results), float).reshape(-1, 5).T)


class HourlyTotals:
    """Of every sensor of one period, for any thread."""

    def __init__(self, record: Record, period: float) -> None:
        self._record, self._period, self._lock = record, period, threading.Lock()
        self._rings: dict[Key, np.ndarray] = {}
        self._running: Sequence[RecordedModel] = ()
        self._settled = self._hour = 0
        self._fresh_until = -math.inf

    def over(self, key: Key, hours: int, now: int, running: Sequence[RecordedModel]) -> Floats:
        """The totals of the present hour and so many before it."""
        with self._lock:
            if steady() > self._fresh_until or running is not self._running:
                self._refresh(now, running)
            slots = (self._hour - np.arange(min(hours + 1, HOURS))) % HOURS
            return self._rings[key][slots].sum(axis=0, dtype=float)

    @short_turns()
    def _refresh(self, now: int, running: Sequence[RecordedModel]) -> None:
        began, hour = time.thread_time(), now // HOUR
        mappings = {(member.lineage, member.model): member.mapping for member in running}
        whole = running != self._running or not hour - HOURS < self._settled <= hour
        first = hour - HOURS + 1 if whole else self._settled
        if whole:
            self._rings = {key: np.zeros((HOURS, len(_ROWS)), np.float32) for key in mappings}
        for ring in self._rings.values():
            ring[np.arange(first, hour + 1) % HOURS] = 0
        for layout, table in self._record.tables("summaries", self._choose, first * HOUR, now):
            starts = np.flatnonzero(np.diff(table.times // HOUR, prepend=-1))
            sums = np.add.reduceat(table.values, starts, axis=1).reshape(-1, len(_ROWS), len(starts))
            slots = table.times[starts] // HOUR % HOURS
            for key, at in layout.models.items():
                if key in mappings and _counts(layout.members[at], mappings[key]):
                    self._rings[key][slots] += sums[at].T
        self._running, self._hour, self._settled = running, hour, (now - SETTLED) // HOUR
        self._fresh_until = steady() + max(1, 0 if whole else THRIFT * (time.thread_time() - began))

    def _choose(self, layout: Layout) -> Choice:
        if layout.period != self._period:
            return None
        return 0, [layout.columns(member)[row] for member in range(len(layout.members)) for row in _ROWS]
