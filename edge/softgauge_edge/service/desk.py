"""Results and operators' orders on their way into the journal and the engines, and what becomes of them.

A result goes to a sensor's model and to its candidate. If it is older than an engine's past, a thread recalls
its sampling time from the journal.
"""

import logging
import math
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from softgauge_edge.engine.references import EFFECTIVE, VERDICTS, Corrector, Outcome
from softgauge_edge.engine.references.bias_filter import Records
from softgauge_edge.engine.references.corrector import CLOCK_TOLERANCE
from softgauge_edge.errors import suggest
from softgauge_edge.journal import entries
from softgauge_edge.journal.recall import recall
from softgauge_edge.journal.results import is_repeated
from softgauge_edge.journal.timeline import tick_at
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.orders import Answer, Order, Receipt, Reply, StandingReply
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.service.verdicts import Show, Verdicts
from softgauge_edge.settings.durations import iso, to_ns

log = logging.getLogger(__name__)

MOST_RECALLS = 20_000


class _Recall(NamedTuple):
    match: Future[Records | None]
    inherited: bool


class Desk:
    def __init__(self, sensors: Sensors, show: Show = lambda *_: None) -> None:
        self._sensors, self._journal = sensors, sensors.journal
        self._verdicts, self._recaller = Verdicts(sensors, show), ThreadPoolExecutor(1, "recall")
        self._recalls: dict[tuple[tuple[str, str], int], _Recall] = {}
        """By model and sampling time, in the order in which they will be done."""
        self._answers: dict[tuple[str, int], list[Answer]] = {}
        """By lineage and sampling time."""

    def offer(self, name: str, time: int, value: float, left_over: bool = False) -> None:
        """A result from a pair of nodes or a broker. One that is `left_over` was there on connecting."""
        if not (models := self._sensors.models(name)):
            log.warning("Ignored a reference for %r, which is no sensor of this gateway.", name)
        elif len(self._recalls) >= MOST_RECALLS:
            log.warning("Ignored a reference for %r, since %d are waiting.", name, MOST_RECALLS)
        elif not is_repeated(self._journal.log, models[0].lineage, time, value, left_over):
            self._enter(models, time, value, "")

    def carry_out(self, order: Order, answer: Answer) -> None:
        """An order that changes something is answered once it is on the disk."""
        known = [sensor.name for sensor in self._sensors.deployments if not sensor.candidate]
        if unknown := [name for name in order.sensors if name not in known]:
            answer(Reply(refusal=f"There is no sensor {unknown[0]!r}.{suggest(unknown[0], known)}"))
        elif order.action == "reference":
            self._enter_by_hand(order, answer)
        else:
            names = order.sensors or [name for name in known if self._corrector(name).in_use]
            if order.action in entries.ACTIONS:
                answer = partial(self.acknowledge, answer)
                for name in names:
                    self._obey(self._sensors.models(name), order)
            answer(Reply(tuple(map(self._standing, names))))

    def resume(self) -> None:
        """After a start or a reload: recall what the models are waiting for, and answer what is settled."""
        published, recalls = {}, []
        for sensor in self._sensors.deployments:
            wanted = self._corrector(sensor.name).wanted
            if not sensor.candidate:
                published[sensor.lineage] = {result.time for result in wanted}
            judged = (
                {(v.sampled, v.value) for v in self._journal.results.of(sensor.lineage)} if wanted else ()
            )
            recalls += [((result.time, result.value) in judged, sensor, result.time) for result in wanted]
        for inherited, sensor, time in sorted(recalls, key=lambda each: (each[0], -each[2])):
            self._recall(sensor, time, inherited)
        for lineage, time in [key for key in self._answers if key[1] not in published.get(key[0], ())]:
            for answer in self._answers.pop((lineage, time)):
                answer(Reply(refusal="The sensor was changed meanwhile. Enter the result again."))

    def review(self) -> None:
        """Pass on what the engines have made of references, and what has been recalled."""
        self._take_outcomes()
        while self._recalls and next(iter(self._recalls.values())).match.done():
            key, time = next(iter(self._recalls))
            match, inherited = self._recalls.pop((key, time))
            if sensor := self._sensors.running(key):
                self._verdicts.before_change(sensor)
                self._corrector(sensor.name).supply(time, match.result())
                self._take_outcomes(inherited)
        self._journal.write()

    def finish(self, inherited: bool = False) -> None:
        """Where nothing ticks: wait for the results that are being recalled, or only for the new ones."""
        self.review()
        while matches := [each.match for each in self._recalls.values() if inherited or not each.inherited]:
            wait(matches)
            self.review()

    def close(self) -> None:
        """What has not been recalled yet is asked for again at the next start."""
        self.review()
        self._recaller.shutdown(cancel_futures=True)

    def _corrector(self, name: str) -> Corrector:
        return self._sensors.group_of[name].engine.correctors[name]

    def _enter_by_hand(self, order: Order, answer: Answer) -> None:
        models, now = self._sensors.models(order.sensors[0]), self._sensors.now
        sensor, skew = models[0], self._journal.timeline.skew_at(order.sampled, now)
        ahead = tick_at(order.sampled, skew, sensor.period) >= self._sensors.group_of[sensor.name].engine.tick
        if ahead and order.value is not None and order.sampled < now + to_ns(CLOCK_TOLERANCE):
            answer(Reply(again_at=max(tick_at(order.sampled, 0, sensor.period) * to_ns(sensor.period), now)))
            return
        self._answers.setdefault((sensor.lineage, order.sampled), []).append(answer)
        self._enter(models, order.sampled, order.value, order.user)

    def _enter(self, models: list[Deployment], time: int, value: float | None, user: str) -> None:
        self._take_outcomes()
        skew = self._journal.timeline.skew_at(time, self._sensors.now)
        result = entries.Reported(
            lineage=models[0].lineage, sampled=time, sampled_skew=skew, value=value, user=user
        )
        self._verdicts.before_change(models[0])
        self._journal.recorder.flush()  # A result outlives a power cut, and so must the tick of its sample.
        self._sensors.enact(self._journal.append(self._sensors.stamp(result)), models)
        self.review()

    def _obey(self, models: list[Deployment], order: Order) -> None:
        self._take_outcomes()
        sensor, action = models[0], entries.ACTIONS[order.action]
        before = self._corrector(sensor.name).standing().correction
        given = entries.Ordered(lineage=sensor.lineage, action=action, user=order.user, note=order.note)
        given = self._sensors.stamp(given)
        self._sensors.enact(given, models)
        after = self._corrector(sensor.name).standing().correction
        log.info(
            "Sensor %r: %s ordered %s at a correction of %+.4g.", sensor.name, order.user, action, before
        )
        self._journal.append(
            replace(given, name=sensor.name, model=sensor.file.id, correction=after, step=after - before)
        )
        self._verdicts.before_change(sensor)
        self._take_outcomes()
        self._sensors.save(models)

    def _take_outcomes(self, inherited: bool = False) -> None:
        for group in self._sensors.groups.values():
            streamed, changed = [], {}
            for outcome in group.engine.outcomes():
                sensor = group.sensors[outcome.sensor]
                if outcome.verdict == "waiting":
                    self._recall(sensor, outcome.time, inherited=False)
                elif outcome.user is None and sensor.frequent:
                    streamed.append(outcome)
                else:
                    self._conclude(sensor, outcome, inherited)
                    worth_saving = self._verdicts.is_occasional(sensor, outcome) or not sensor.recorded
                    if worth_saving and outcome.verdict != "duplicate":
                        changed[sensor.name] = sensor
            self._verdicts.add_frequent(group, streamed)
            if changed:
                self._sensors.save(list(changed.values()))

    def _conclude(self, sensor: Deployment, outcome: Outcome, inherited: bool) -> None:
        step = self._verdicts.add(sensor, outcome, inherited)
        if sensor.candidate or not outcome.user:
            return
        value = outcome.value if math.isfinite(outcome.value) else None
        effective = outcome.verdict in EFFECTIVE
        receipt = Receipt(
            outcome.verdict, VERDICTS[outcome.verdict], value, outcome.estimate, step, effective
        )
        for answer in self._answers.pop((sensor.lineage, outcome.time), ()):
            self.acknowledge(answer, Reply((self._standing(sensor.name),), receipt=receipt))

    def acknowledge(self, answer: Answer, reply: Reply) -> None:
        """Answers once the journal so far is on the disk."""

        def give(problem: str) -> None:
            refusal = f"It is in effect, but would be lost in a restart: {problem}"
            answer(Reply(refusal=refusal) if problem and not reply.refusal else reply)

        self._journal.once_written(give)

    def _recall(self, sensor: Deployment, time: int, inherited: bool) -> None:
        wanted = [result for result in self._corrector(sensor.name).wanted if result.time == time]
        if wanted and (sensor.key, time) not in self._recalls:
            match = self._recaller.submit(recall, self._journal, sensor.subject, wanted[0].tick)
            self._recalls[sensor.key, time] = _Recall(match, inherited)
        elif wanted and not inherited:
            self._recalls[sensor.key, time] = self._recalls[sensor.key, time]._replace(inherited=False)

    def _standing(self, name: str) -> StandingReply:
        standing = self._corrector(name).standing()
        return StandingReply(
            sensor=name,
            unit=self._sensors.group_of[name].sensors[name].file.spec.unit,
            correction=standing.correction,
            limit=standing.limit,
            frozen=standing.frozen,
            alarm=standing.alarm,
            applied=standing.applied,
            last_time=None if standing.last_time is None else iso(standing.last_time),
            last_value=standing.last_value,
        )
