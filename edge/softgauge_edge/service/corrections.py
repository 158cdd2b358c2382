"""References and operators' orders on their way to the engines.

A reference goes to a sensor's model and to its candidate. If it is older than the engine's past, a thread
recalls its sampling time from the record, and it is offered again with what that finds.
"""

import logging
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from softgauge_edge.clock import steady
from softgauge_edge.durations import iso, to_ns
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.references import VERDICTS, Corrector, Match, Outcome
from softgauge_edge.engine.references.corrector import CLOCK_TOLERANCE
from softgauge_edge.errors import suggest
from softgauge_edge.record.results import WAITING
from softgauge_edge.service.deployment import Deployment, candidate_name
from softgauge_edge.service.orders import EFFECTIVE, Answer, Order, Receipt, Reply, Standing
from softgauge_edge.service.outcomes import OutcomeLog
from softgauge_edge.service.recalling import recall
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.turns import short_turns

log = logging.getLogger(__name__)

STREAM_INTERVAL = 600.0
"""An online analyser gives a reference on every tick. One of each verdict is logged in so many seconds."""
MOST_PENDING = 20_000

Show = Callable[[str, int, float, str], None]


@dataclass
class _Offer:
    time: int
    value: float | None
    """None withdraws the result of that time."""
    user: str | None = ""
    """Who entered it by hand. None if it was read from the target's tag."""
    answer: Answer | None = None
    before: float | None = None
    """The correction when it went to the engine."""
    recalled: bool = False


class Corrections:
    def __init__(self, sensors: Sensors, show: Show = lambda *_: None) -> None:
        self._sensors, self._stores, self._show = sensors, sensors.stores, show
        self._log, self._recaller = OutcomeLog(sensors.stores), ThreadPoolExecutor(1, "recall")
        self._pending: dict[tuple[tuple[str, str], int], deque[_Offer]] = {}
        """By model and sampling time. The first is in hand, and amendments wait behind it."""
        self._recalls: deque[tuple[Deployment, _Offer, Future[Match | None]]] = deque()
        self._logged: set[tuple[str, str]] = set()
        self._logged_until = -math.inf

    def offer(self, name: str, time: int, value: float) -> None:
        """A result from a pair of nodes, or from a broker."""
        if not (models := self._models(name)):
            log.warning("Ignored a reference for %r, which is no sensor of this gateway.", name)
        elif len(self._pending) >= MOST_PENDING:
            log.warning("Ignored a reference for %r, since %d are waiting.", name, MOST_PENDING)
        elif not self._stores.recorder.results.overruled(models[0].lineage, time, value):
            for sensor in models:
                self._queue(sensor, _Offer(time, value))
            self.review()

    def resume(self, since: int) -> None:
        """After a start or a reload: offer again what was left waiting, or has come since it began."""
        running = {sensor.key for sensor in self._sensors.deployments}
        for key in [key for key in self._pending if key[0] not in running]:
            for offer in self._pending.pop(key):
                if offer.answer:
                    offer.answer(Reply(refusal="The sensor was changed meanwhile. Enter the result again."))
        for sensor in self._sensors.deployments:
            for result in self._stores.recorder.results.of(sensor.lineage):
                missed = result.received >= since and result.verdict in (*EFFECTIVE, "implausible")
                if (result.verdict == WAITING or missed) and (
                    sensor.key,
                    result.sampled,
                ) not in self._pending:
                    value = None if result.verdict == "withdrawn" else result.value
                    self._queue(sensor, _Offer(result.sampled, value, result.user))

    def review(self) -> None:
        """Pass on what has been recalled, and what the engines have made of references."""
        if (now := steady()) > self._logged_until:
            self._logged, self._logged_until = set(), now + STREAM_INTERVAL
        while self._recalls and self._recalls[0][2].done():
            old, offer, match = self._recalls.popleft()
            if (sensor := self._sensors.running(old.key)) and (sensor.key, offer.time) in self._pending:
                self._hand_in(sensor, offer, match.result())
        for group in self._sensors.groups.values():
            while outcomes := group.engine.outcomes():
                streamed = []
                for outcome in outcomes:
                    sensor = group.sensors[outcome.sensor]
                    offers = self._pending.get((sensor.key, outcome.time)) if self._pending else None
                    if offers and (not sensor.streamed or offers[0].value in (None, outcome.value)):
                        self._conclude(sensor, offers, outcome)
                    elif sensor.streamed:
                        streamed.append(outcome)
                        self._stream(sensor, outcome)
                    else:
                        # It was read from a tag, or else waited in the engine through a restart.
                        user = "" if sensor.target_tags.isdisjoint(sensor.reference_tags) else None
                        offers = self._pending[sensor.key, outcome.time] = deque(
                            [_Offer(*outcome[1:3], user)]
                        )
                        self._conclude(sensor, offers, outcome)
                self._stores.recorder.add_outcomes(group.tape, streamed)

    def finish(self) -> None:
        """Where nothing ticks: wait for what is being recalled."""
        self.review()
        while self._recalls:
            wait([match for *_, match in self._recalls])
            self.review()

    def close(self) -> None:
        """What has not been recalled yet stays in the record as waiting."""
        self.review()
        self._recaller.shutdown(wait=False, cancel_futures=True)

    def carry_out(self, order: Order, answer: Answer) -> None:
        known = [sensor.name for sensor in self._sensors.deployments if not sensor.candidate]
        if unknown := [name for name in order.sensors if name not in known]:
            answer(Reply(refusal=f"There is no sensor {unknown[0]!r}.{suggest(unknown[0], known)}"))
        elif order.action == "reference":
            self._enter(order, answer)
        else:
            names = order.sensors or [name for name in known if self._corrector(name).in_use]
            for sensor in (each for name in names if order.action != "show" for each in self._models(name)):
                self._obey(sensor, order)
            answer(Reply(tuple(self._standing(self._models(name)[0]) for name in names)))

    def _models(self, name: str) -> list[Deployment]:
        """The sensor's own, and any candidate."""
        groups = self._sensors.group_of
        return [groups[each].sensors[each] for each in (name, candidate_name(name)) if each in groups]

    def _corrector(self, name: str) -> Corrector:
        return self._sensors.group_of[name].engine.correctors[name]

    def _enter(self, order: Order, answer: Answer) -> None:
        sensor, *candidates = self._models(order.sensors[0])
        tick, step, now = tick_of(order.sampled, sensor.period), to_ns(sensor.period), self._sensors.now
        ahead = tick >= self._sensors.group_of[sensor.name].engine.tick
        if ahead and order.value is not None and order.sampled < now + to_ns(CLOCK_TOLERANCE):
            answer(Reply(again_at=max(tick * step, now)))
            return
        for candidate in candidates:
            self._queue(candidate, _Offer(order.sampled, order.value, order.user))
        self._queue(sensor, _Offer(order.sampled, order.value, order.user, answer))
        self.review()

    def _queue(self, sensor: Deployment, offer: _Offer) -> None:
        offers = self._pending.setdefault((sensor.key, offer.time), deque())
        offers.append(offer)
        if len(offers) == 1:
            self._hand_in(sensor, offer)

    def _hand_in(self, sensor: Deployment, offer: _Offer, match: Match | None = None) -> None:
        corrector = self._corrector(sensor.name)
        offer.before = corrector.standing().correction
        if offer.value is None:
            corrector.withdraw(offer.time)
        else:
            corrector.offer(offer.time, offer.value, match)
        corrector.settle_past()
        if sensor.period > 1 and any(waiting.time == offer.time for waiting in corrector.waiting):
            self._save(sensor)

    def _conclude(self, sensor: Deployment, offers: deque[_Offer], outcome: Outcome) -> None:
        offer = offers[0]
        if outcome.verdict == "unmatched" and not offer.recalled and sensor.recorded:
            self._recall(sensor, offer)
            return
        standing = self._standing(sensor)
        if outcome.verdict != "duplicate":
            self._log.reference(sensor, outcome, offer.before, standing.correction, offer.user)
            self._save(sensor)
            if not sensor.candidate:
                self._show(*outcome[:4])
        if offer.answer:
            step = standing.correction - (offer.before or 0.0)
            value = outcome.value if math.isfinite(outcome.value) else None
            receipt = Receipt(outcome.verdict, VERDICTS[outcome.verdict], value, outcome.estimate, step)
            offer.answer(Reply((standing,), receipt=receipt))
        offers.popleft()
        if offers:
            self._hand_in(sensor, offers[0])
        else:
            del self._pending[sensor.key, offer.time]

    def _recall(self, sensor: Deployment, offer: _Offer) -> None:
        def work() -> Match | None:
            try:
                with short_turns():
                    older = self._stores.saved.format_1(sensor)
                    return recall(self._stores.recorder.record, sensor, offer.time, library, older)
            except Exception as error:  # Whatever is wrong with the record, estimates go on.
                log.warning("Sensor %r: cannot read the record for a reference (%r).", sensor.name, error)
                return None

        engine, offer.recalled = self._sensors.group_of[sensor.name].engine, True
        library = engine.snapshot(sensor.name) if sensor.file.spec.library else None
        if offer.user is not None and offer.value is not None and not sensor.candidate:
            self._log.keep(sensor, offer.time, offer.value, WAITING, offer.user)
        self._recalls.append((sensor, offer, self._recaller.submit(work)))

    def _stream(self, sensor: Deployment, outcome: Outcome) -> None:
        if sensor.candidate or outcome.verdict == "duplicate":
            return
        self._show(*outcome[:4])
        if (kind := (outcome.sensor, outcome.verdict)) not in self._logged:
            self._logged.add(kind)
            self._log.reference(
                sensor, outcome, None, self._corrector(sensor.name).standing().correction, None
            )

    def _obey(self, sensor: Deployment, order: Order) -> None:
        corrector = self._corrector(sensor.name)
        before = corrector.standing().correction
        if order.action in ("freeze", "unfreeze"):
            corrector.freeze(order.action == "freeze")
        elif order.action == "reset":
            corrector.reset()
        else:
            corrector.accept()
        if not sensor.candidate:
            self._log.order(sensor, order.action, order.user, before, corrector.standing().correction)
        self._save(sensor)

    def _save(self, sensor: Deployment) -> None:
        self._stores.saved.save(self._sensors.group_of[sensor.name], sensor.name)

    def _standing(self, sensor: Deployment) -> Standing:
        standing = self._corrector(sensor.name).standing()
        return Standing(
            sensor=sensor.name,
            unit=sensor.file.spec.unit,
            correction=standing.correction,
            limit=standing.limit,
            frozen=standing.frozen,
            alarm=standing.alarm,
            applied=standing.applied,
            last_time=None if standing.last_time is None else iso(standing.last_time),
            last_value=standing.last_value,
        )
