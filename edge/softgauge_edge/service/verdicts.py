"""What became of references, for the journal and the logs."""

import logging
import math
from collections.abc import Callable, Sequence

from softgauge_edge.engine.references import EFFECTIVE, HEEDED, VERDICTS, Outcome
from softgauge_edge.engine.references.corrector import Corrector
from softgauge_edge.engine.references.saving import fields_of
from softgauge_edge.journal.entries import Note, Ruling
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.settings.durations import iso

log = logging.getLogger(__name__)

SAMPLED = 600.0
"""An online analyser gives a reference on every tick. One of each verdict is logged in so many seconds."""
FOLLOWING = 3600.0
"""Seconds between the audit log's notes of a correction that follows frequent references."""

Show = Callable[[str, int, float, str], None]


class Verdicts:
    def __init__(self, sensors: Sensors, show: Show) -> None:
        self._sensors, self._journal, self._show = sensors, sensors.journal, show
        self._before: dict[str, float] = {}
        self._followed: dict[str, tuple[float, float | None]] = {}
        """By lineage: the correction before its latest change, and when and as what it was last audited."""
        self._logged: set[tuple[str, str]] = set()
        self._logged_until = -math.inf

    def before_change(self, sensor: Deployment) -> None:
        if not sensor.candidate:
            self._before[sensor.lineage] = self._correction(sensor)

    def add(self, sensor: Deployment, outcome: Outcome, inherited: bool) -> float:
        """Of an occasional result. Returns the step that it has made in the correction."""
        correction, before = self._correction(sensor), self._before.get(sensor.lineage)
        step = None if before is None or sensor.candidate else correction - before
        if outcome.verdict != "duplicate":
            entry = self._entry(sensor, outcome, inherited, step)
            self._journal.append(entry, audited=self.is_occasional(sensor, outcome))
            if not sensor.candidate and not inherited:
                self._log(sensor, outcome, by_hand=bool(outcome.user))
        return step or 0.0

    def is_occasional(self, sensor: Deployment, outcome: Outcome) -> bool:
        """An analyser's readings are not. They come by its tag, or else as messages that name no user."""
        if outcome.user or not sensor.frequent:
            return True
        return outcome.user is not None and self._corrector(sensor).sensor.streamed

    def add_frequent(self, group: Group, outcomes: Sequence[Outcome]) -> None:
        """Readings of a tag. They are in the ticks already, so they are only scored, and a few are logged."""
        self._journal.recorder.add_outcomes(group.tape, outcomes)
        if (now := steady()) > self._logged_until:
            self._logged, self._logged_until = set(), now + SAMPLED
        for outcome in outcomes:
            if outcome.verdict in HEEDED:
                self._show(*outcome[:4])
            if (kind := (outcome.sensor, outcome.verdict)) not in self._logged:
                self._logged.add(kind)
                if not (sensor := group.sensors[outcome.sensor]).candidate:
                    self._journal.audit.add(self._entry(sensor, outcome, False, None), audited=False)
                    self._log(sensor, outcome, by_hand=False)

    def _entry(self, sensor: Deployment, outcome: Outcome, inherited: bool, step: float | None) -> Ruling:
        role, published = self._journal.roles.get(sensor.lineage), None
        run = role.runs.get(sensor.identity) if role else None
        # What a model would have given before it ran is no trial of it.
        if (
            outcome.published is not None
            and outcome.half_width is not None
            and run
            and run.since <= outcome.time
        ):
            value, half_width = outcome.published, outcome.half_width
            published = value, value - half_width, value + half_width
        verdict = Ruling(
            lineage=sensor.lineage,
            name=sensor.name,
            model=sensor.file.id,
            identity=sensor.identity,
            candidate=sensor.candidate,
            inherited=inherited,
            sampled=outcome.time,
            value=outcome.value,
            verdict=outcome.verdict,
            user=outcome.user,
            origin=sensor.origin_of_results(outcome.user),
            match=None if outcome.match is None else fields_of(outcome.match),
            estimate=outcome.estimate,
            published=published,
            correction=self._correction(sensor),
            step=step,
        )
        return self._sensors.stamp(verdict)

    def _log(self, sensor: Deployment, outcome: Outcome, by_hand: bool) -> None:
        correction = self._before[sensor.lineage] = self._correction(sensor)
        log.log(
            logging.INFO if outcome.verdict in EFFECTIVE else logging.WARNING,
            "Sensor %r: reference %.6g of %s: %s. The correction is %+.4g.",
            *(sensor.name, outcome.value, iso(outcome.time), VERDICTS[outcome.verdict], correction),
        )
        noted, was = self._followed.get(sensor.lineage, (-math.inf, None))
        if sensor.frequent and not by_hand and outcome.verdict in HEEDED and steady() - noted >= FOLLOWING:
            self._followed[sensor.lineage] = steady(), correction
            step = None if was is None else correction - was
            facts = {"sensor": sensor.name, "model": sensor.file.id, "correction": correction, "step": step}
            self._journal.audit.add(self._sensors.stamp(Note(event="following", facts=facts)))

    def _correction(self, sensor: Deployment) -> float:
        return self._corrector(sensor).standing().correction

    def _corrector(self, sensor: Deployment) -> Corrector:
        return self._sensors.group_of[sensor.name].engine.correctors[sensor.name]
