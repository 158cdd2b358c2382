"""The running sensors' past, by name, for the status page. Any thread may ask. Times are UTC nanoseconds.

A name that is not running raises KeyError, and a record that cannot be read raises InputError.
"""

import time

from msgspec import Struct

from softgauge_edge.engine.explanation import Explanation
from softgauge_edge.journal.entries import Ruling
from softgauge_edge.record.segments import EARLIEST, LATEST
from softgauge_edge.record.summaries import INTERVAL
from softgauge_edge.record.tables import RecordedModel
from softgauge_edge.record.tallies import HOUR, HOURS, THRIFT, HourlyTotals, Tally, Trial, side_by_side
from softgauge_edge.record.trends import Trend, trend
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.scheduling.turns import short_turns
from softgauge_edge.sensor.batch_means import ErrorSeries
from softgauge_edge.service.deployment import Deployment, candidate_name
from softgauge_edge.service.explaining import explain_change
from softgauge_edge.service.orders import CandidateNow
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.sinks.batch import Batch
from softgauge_edge.status.trial import present


class Contest(Struct, frozen=True, kw_only=True):
    """A sensor's model and its candidate, on the references since they began to run side by side."""

    since: int
    model: Tally
    candidate: Tally
    errors: tuple[ErrorSeries, ErrorSeries]
    """The model's and the candidate's."""


class Lookback:
    def __init__(self, sensors: Sensors) -> None:
        self._sensors, self._journal = sensors, sensors.journal
        self._record, self._results = sensors.journal.record, sensors.journal.results
        self._hourly: dict[float, HourlyTotals] = {}
        self._contests: dict[str, tuple[float, Contest]] = {}

    @property
    def now(self) -> int:
        return self._sensors.now

    def sensor(self, name: str, candidate: bool = False) -> Deployment:
        """Its `file.spec.figures` are those that it was signed off with."""
        name = candidate_name(name) if candidate else name
        return self._sensors.group_of[name].sensors[name]

    @short_turns()
    def trend(self, name: str, start: int, end: int, points: int = 600, candidate: bool = False) -> Trend:
        sensor = self.sensor(name, candidate)
        model = sensor.file.id if candidate else None
        analyser = sensor.file.spec.target if sensor.frequent else ""
        return trend(self._record, sensor.lineage, sensor.period, start, end, points, model, analyser)

    def references(self, name: str, start: int = EARLIEST, end: int = LATEST) -> list[Ruling]:
        """The occasional ones sampled in this span that stand, as last amended, whichever model ran."""
        return [r for r in self._results.heeded(self.sensor(name).lineage) if start <= r.sampled <= end]

    def trials(self, sensor: Deployment) -> list[Ruling]:
        """The occasional results that tell how good its model is on its present nodes."""
        results = self._results.of(sensor.lineage, sensor.file.id)
        return [
            r for r in results if r.trial and r.identity in ("", sensor.identity) and not sensor.remapped(r)
        ]

    def tally(self, name: str, seconds: float, candidate: bool = False) -> Tally:
        """Of the present model on its present nodes, over up to 31 days. It is cheap to ask of each."""
        sensor, now = self.sensor(name, candidate), self._sensors.now
        group = self._sensors.group_of[sensor.name]
        hourly = self._hourly.get(group.period) or self._hourly.setdefault(
            group.period, HourlyTotals(self._record, group.period)
        )
        sums = hourly.over(
            (sensor.lineage, sensor.file.id), round(seconds / 3600), now, group.tape.layout.members
        )
        return Tally.of(sums, self._scored(sensor, now - to_ns(seconds)).values())

    def latest(self, sensor: Deployment) -> Batch | None:
        """The last tick of its period, candidates included."""
        return self._sensors.group_of[sensor.name].latest

    def trial(self, name: str) -> CandidateNow | None:
        """None for a sensor without a candidate."""
        if candidate_name(name) not in self._sensors.group_of:
            return None
        candidate = self.sensor(name, candidate=True)
        _, quality, reason = present(candidate.name, self.latest(candidate))
        return CandidateNow(candidate.file.id, quality, reason)

    def contest(self, name: str) -> Contest | None:
        """None for a sensor without a candidate."""
        if candidate_name(name) not in self._sensors.group_of:
            return None
        rivals, began, now = (
            [self.sensor(name), self.sensor(name, True)],
            time.thread_time(),
            self._sensors.now,
        )
        since = max(run.since for run in self._journal.roles[rivals[0].lineage].runs.values())
        fresh_until, contest = self._contests.get(name, (0, None))
        if contest and contest.since == since and steady() < fresh_until:
            return contest
        start = max(since, now - HOURS * HOUR)
        scored = [self._scored(sensor, start) for sensor in rivals]
        members = [RecordedModel(sensor.lineage, sensor.file.id, mapping=sensor.mapping) for sensor in rivals]
        step = to_ns(max(INTERVAL, *(sensor.period for sensor in rivals)))
        (model, candidate), errors = side_by_side(self._record, members, scored, start, now, step)
        contest = Contest(since=since, model=model, candidate=candidate, errors=(errors[0], errors[1]))
        self._contests[name] = steady() + min(THRIFT * (time.thread_time() - began), 60), contest
        return contest

    @short_turns()
    def explain(self, name: str, at: int, since: int | None = None) -> Explanation:
        """Raises InputError, with the cause, where there is nothing to explain."""
        return explain_change(self._journal, self.sensor(name).lineage, at, since)

    def _scored(self, sensor: Deployment, start: int) -> dict[int, Trial]:
        return {r.sampled: trial for r in self.trials(sensor) if r.sampled >= start and (trial := r.trial)}
