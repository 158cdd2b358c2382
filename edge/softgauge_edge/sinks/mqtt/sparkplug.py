"""The gateway as a Sparkplug B 3.0 edge node: births, death, sequence numbers, and the primary host."""

import contextlib
import logging
import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from softgauge_edge.disk.files import replacing
from softgauge_edge.errors import InputError
from softgauge_edge.sinks.batch import GRACE, Batch, Channel
from softgauge_edge.sinks.mqtt import sparkplug_payload as payloads
from softgauge_edge.sinks.mqtt.backoff import Backoff
from softgauge_edge.sinks.mqtt.births import Births
from softgauge_edge.sinks.mqtt.connecting import Will
from softgauge_edge.sinks.mqtt.dialect import Dialect, Dismissed, Message, Rows, split_to_fit, warn_if_refused
from softgauge_edge.sinks.mqtt.echoes import same_topic
from softgauge_edge.sinks.mqtt.session import Receipt, Session
from softgauge_edge.sinks.mqtt.settings import MqttSettings

log = logging.getLogger(__name__)

ENVELOPE = 16
"""The most that a payload's timestamp and `seq` take, in bytes."""
FIRST_RETRY, LAST_RETRY = 2.0, 30.0


class _HostState(Struct):
    online: bool
    timestamp: float


class SparkplugDialect(Dialect):
    """No estimate follows a birth until the broker has confirmed it: a host ignores data without one."""

    leaves_with_will = True

    def __init__(self, settings: MqttSettings, state_dir: Path) -> None:
        self._topics = {
            kind: f"spBv1.0/{settings.group}/{kind}/{settings.node}"
            for kind in ("NBIRTH", "NDATA", "NDEATH", "NCMD")
        }
        self._host = settings.primary_host
        self._host_online, self._host_time = False, -math.inf
        self._counter = state_dir / "sparkplug-bdseq"
        self._bd_seq: int | None = None
        self._seq = 0
        self._born = self._birth_due = self._confirming = False
        self._births = Births(self._topics["NBIRTH"], self._topics["NCMD"])
        self._birth_size, self._retries, self._refusal = 0, Backoff(FIRST_RETRY, LAST_RETRY), ""
        self._room_for_retired = True
        self._channels: dict[str, Channel] = {}
        self._retired: dict[str, Channel] = {}
        self._latest: dict[tuple[Channel, ...], tuple[Batch, float]] = {}

    def will(self, rehearsal: bool = False) -> Will:
        if rehearsal:
            # Hosts ignore a death whose number is not that of the birth.
            death = payloads.death((self._last_bd_seq() + 128) % 256, _now_ms())
            return Will(self._topics["NDEATH"], death, retain=False)
        self._bd_seq = (self._last_bd_seq() + 1) % 256
        # Kept across restarts, so that a host can tell the last run's will from this run's.
        with contextlib.suppress(InputError), replacing(self._counter) as partial_file:
            partial_file.write_text(str(self._bd_seq))
        return Will(self._topics["NDEATH"], payloads.death(self._bd_seq, _now_ms()), retain=False)

    def greet(self, session: Session) -> None:
        self._born, self._birth_due, self._confirming = False, True, False
        self._host_online, self._host_time = self._host is None, -math.inf
        self.waiting_for = (
            self._refusal or "Waiting for the broker to confirm the birth."
            if self._host_online
            else f"Waiting for the primary host {self._host!r} to be online."
        )
        for topic in [self._topics["NCMD"], *([f"spBv1.0/STATE/{self._host}"] if self._host else [])]:
            session.subscribe(topic, warn_if_refused(f"the subscription to {topic}"))
        self._births.listen(session)

    def announce(self, channels: Sequence[Channel]) -> None:
        announced = {channel.name: channel for channel in channels}
        self._retries.until, self._room_for_retired = 0.0, True
        if announced != self._channels:
            self._channels, self._retired, self._birth_due = announced, {}, True

    def observe(self, batch: Batch) -> None:
        now = time.monotonic()
        if self._latest.pop(batch.channels, None) is None:
            self._latest = {key: entry for key, entry in self._latest.items() if entry[1] > now}
        self._latest[batch.channels] = batch, now + batch.period + GRACE

    def hear(self, topic: str, payload: bytes) -> None:
        self._births.echoes.hear(topic, payload)
        if same_topic(topic, self._topics["NBIRTH"]):
            self._note_rewriting(topic)
        if same_topic(topic, self._topics["NCMD"]):
            self._birth_due |= payloads.asks_for_rebirth(payload)
        if not same_topic(topic, f"spBv1.0/STATE/{self._host}"):
            return
        try:
            state = msgspec.json.decode(payload, type=_HostState)
        except (ValueError, RecursionError):
            log.warning("Ignored a message on %s that is no Sparkplug 3.0 host state.", topic)
            return
        if state.timestamp < self._host_time:
            return  # The will of one of the host's earlier sessions.
        self._host_online = state.online
        if state.online:
            self._host_time = state.timestamp
        elif self._born or self._confirming:
            raise Dismissed(f"The primary host {self._host!r} went offline.")

    def speak(self, session: Session) -> None:
        self._births.echoes.expire()
        ready = self._host_online and not self._confirming and time.monotonic() >= self._retries.until
        if self._birth_due and ready:
            birth = self._birth()
            self._seq, self._birth_due, self._confirming = 0, False, True
            self._births.publish(session, birth, partial(self._on_birth, len(birth)))

    def admits(self, session: Session, batch: Batch) -> bool:
        # The outbox may hold estimates of a sensor since removed, and a host drops metrics never born.
        channels = self._as_born(batch).channels
        if strangers := [c for c in channels if c.name not in self._channels and c.name not in self._retired]:
            if not self._room_for_retired:
                return False
            self._retired |= {channel.name: channel for channel in strangers}
            self._birth_due = True
            self.speak(session)
        return not (self._birth_due or self._confirming)

    def obstacle(self, session: Session) -> str:
        size, limit = len(self._birth()), session.largest_payload(self._topics["NBIRTH"])
        over = f"NBIRTH takes {size} bytes, and cannot be split. Raise the broker's maximum packet size."
        return over if size > limit else ""

    def messages(self, session: Session, batch: Batch, rows: Rows, live: bool) -> Iterator[Message]:
        topic, batch = self._topics["NDATA"], self._as_born(batch)
        # No later tick would replace a live value of a sensor that has been removed.
        outdated = self._retired and any(channel.name in self._retired for channel in batch.channels)
        encode = partial(payloads.sensor_metrics, batch, historical=not live or bool(outdated))
        # Nothing would tell of a message that is dropped for its size, and the birth is known to fit.
        limit = min(session.largest_payload(topic), session.suspects.limit, self._birth_size) - ENVELOPE
        return ((topic, metrics, part) for metrics, part in split_to_fit(rows, encode, limit))

    def publish(
        self, session: Session, topic: str, payload: bytes, receipt: Receipt, divisible: bool
    ) -> None:
        self._seq = (self._seq + 1) % 256
        session.publish(topic, payload + payloads.envelope(_now_ms(), self._seq), 0, receipt, divisible)

    def _as_born(self, batch: Batch) -> Batch:
        """A birth gives each name one unit, so an earlier sensor of that name gets its own unit added."""
        if batch.channels == tuple(self._channels.values()):
            return batch
        channels = []
        for channel in batch.channels:
            born = self._channels.get(channel.name) or self._retired.get(channel.name) or channel
            if born.unit == channel.unit:
                channels.append(channel)
            else:
                channels.append(
                    replace(channel, name=f"{channel.name} [{channel.unit.replace('/', ' per ')}]")
                )
        return replace(batch, channels=tuple(channels))

    def _note_rewriting(self, heard: str) -> None:
        warning = ""
        if heard != (birth := self._topics["NBIRTH"]):
            warning = (
                f"The broker passes {birth} on as {heard}, which a Sparkplug host will not recognise. "
                "In rabbitmq.conf set mqtt.sparkplug = true, and use no dot in group or node."
            )
            if warning != self.warning:
                log.warning("%s", warning)
        self.warning = warning

    def _on_birth(self, size: int, problem: str) -> None:
        self._confirming = False
        if not problem:
            self._born, self._birth_size, self._refusal, self.waiting_for = True, size, "", ""
            self._retries.reset()
            return
        self._birth_due = True
        if self._retired:
            log.warning("%s The history of removed sensors holds up the outbox until a reload.", problem)
            self._retired, self._room_for_retired = {}, False
            return
        if problem != self._refusal:
            log.warning("%s Estimates wait in the outbox.", problem)
        self._refusal = self.waiting_for = problem
        self._retries.fail(time.monotonic())
        if self._born:
            raise Dismissed(problem)  # The host must not go on showing the last values.

    def _birth(self) -> bytes:
        now = _now_ms()
        current = {
            channel: (batch, row)
            for batch, expires in self._latest.values()
            if expires > time.monotonic()
            for row, channel in enumerate(batch.channels)
            if channel.name in self._channels
        }
        parts = [payloads.node_metrics(self._bd_seq or 0, now)]
        for channel in (self._retired | self._channels).values():
            batch, row = current.get(channel) or (_without_estimate(channel, now), 0)
            parts.append(payloads.sensor_metrics(batch, [row], birth=True))
        return b"".join(parts) + payloads.envelope(now, 0)

    def _last_bd_seq(self) -> int:
        if self._bd_seq is not None:
            return self._bd_seq
        try:
            return int(self._counter.read_text())
        except (OSError, ValueError):
            return -1


def _without_estimate(channel: Channel, now_ms: int) -> Batch:
    none = [math.nan]
    return Batch((channel,), now_ms * 1_000_000, none, none, none, ["bad"], ["unavailable"], none, [()])


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
