"""What a result is compared with: the engine's samples at its sampling time, and the sensor's limits."""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.engine.references.bias_filter import ABSURD, Records
from softgauge_edge.engine.references.book import Result
from softgauge_edge.engine.references.filters import Filters
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.sensor.spec import Sensor

WINDOW_COVERAGE = 0.7
"""The share of a composite sample's window that must have estimates."""
_AVERAGED = ("estimate", "noise", "fault", "excursion", "h", "features", "published", "half_width")


class OwnPast:
    """One sensor's part of the ring of samples."""

    def __init__(self, filters: Filters, member: int, sensor: Referenced) -> None:
        self._ring, self._member, self._sensor = filters.past, member, sensor
        self._schedule = filters.schedules[member]

    def remembers(self, tick: int, last: int) -> bool:
        """Whether it reaches back to a result of this tick, when `last` is the latest sample."""
        return bool(tick - self._sensor.reach >= last - self._ring.depths[self._member])

    def match(self, tick: int) -> Records | None:
        """The mean sample over the result's window. Its `reading` is the analyser's, if one was working."""
        window, estimated = self._schedule.window, tick - self._sensor.spec.lead
        samples = self._ring.at(np.arange(estimated - window, estimated) + 1, self._member)
        samples = samples.compress(np.isfinite(samples["estimate"]))
        if len(samples) < WINDOW_COVERAGE * window:
            return None
        match = samples[-1:].copy()
        if window > 1:
            for field in _AVERAGED:
                match[field] = samples[field].mean(axis=0, dtype=np.float64)
        recent = self._ring.at(
            tick - np.arange(self._schedule.every if self._sensor.streamed else 1), self._member
        )
        readings = recent["reading"][np.isfinite(recent["reading"])]
        match["tick"], match["allowed"] = estimated, recent["allowed"][0]
        match["reading"] = readings[0] if len(readings) and self._sensor.streamed else np.nan
        return match

    def latest(self, book: Sequence[Result], tick: int) -> Records:
        """The last sample that had an estimate, or else one of a usual operating point at this tick."""
        booked = [result.sample for result in book[-1:] if result.sample is not None]
        seen = np.concatenate([*booked, self._ring.of(self._member)])
        if (known := np.isfinite(seen["estimate"])).any():
            return seen[known][-1:]
        usual = self._ring.blank.reshape(1).copy()
        usual["tick"], usual["h"][0, 0] = tick, 1
        return usual


def is_possible(spec: Sensor, value: float) -> bool:
    probes = spec.reference.input.probes if spec.reference else ()
    floor, ceiling = (probes[0].floor, probes[0].ceiling) if len(probes) == 1 else (None, None)
    return not (
        not abs(value) < ABSURD
        or (spec.minimum is not None and value < spec.minimum)
        or (spec.maximum is not None and value > spec.maximum)
        or (floor is not None and value <= floor)
        or (ceiling is not None and value >= ceiling)
    )
