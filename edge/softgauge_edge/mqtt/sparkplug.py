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

from softgauge_edge.batch import GRACE, Batch, Channel
from softgauge_edge.errors import InputError
from softgauge_edge.files import replacing
from softgauge_edge.mqtt import sparkplug_payload as payloads
from softgauge_edge.mqtt.dialect import Dialect, Dismissed, Message, split_to_fit, warn_if_refused
from softgauge_edge.mqtt.session import Session, Will
from softgauge_edge.mqtt.settings import MqttSettings

log = logging.getLogger(__name__)

ENVELOPE = 16
"""The most that a payload's timestamp and `seq` take, in bytes."""


class _HostState(Struct):
    online: bool
    timestamp: float


class SparkplugDialect(Dialect):
    qos = 0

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
        self._born = self._birth_due = False
        self._channels: dict[str, Channel] = {}
        self._retired: dict[str, Channel] = {}
        self._latest: dict[tuple[Channel, ...], tuple[Batch, float]] = {}

    def will(self) -> Will:
        self._bd_seq = (self._last_bd_seq() + 1) % 256
        # Kept across restarts, so that a host can tell the last run's will from this run's.
        with contextlib.suppress(InputError), replacing(self._counter) as partial_file:
            partial_file.write_text(str(self._bd_seq))
        return Will(self._topics["NDEATH"], payloads.death(self._bd_seq, _now_ms()), retain=False)

    def greet(self, session: Session) -> None:
        self._born, self._birth_due = False, True
        self._host_online, self._host_time = self._host is None, -math.inf
        self.waiting_for = (
            "" if self._host_online else f"Waiting for the primary host {self._host!r} to be online."
        )
        for topic in [self._topics["NCMD"], *([f"spBv1.0/STATE/{self._host}"] if self._host else [])]:
            session.subscribe(topic, warn_if_refused(f"the subscription to {topic}"))

    def announce(self, channels: Sequence[Channel]) -> None:
        announced = {channel.name: channel for channel in channels}
        if announced != self._channels:
            self._channels, self._retired, self._birth_due = announced, {}, True

    def observe(self, batch: Batch) -> None:
        now = time.monotonic()
        if self._latest.pop(batch.channels, None) is None:
            self._latest = {key: entry for key, entry in self._latest.items() if entry[1] > now}
        self._latest[batch.channels] = batch, now + batch.period + GRACE

    def hear(self, topic: str, payload: bytes) -> None:
        if topic == self._topics["NCMD"]:
            self._birth_due |= payloads.asks_for_rebirth(payload)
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
        elif self._born:
            raise Dismissed(f"The primary host {self._host!r} went offline.")

    def speak(self, session: Session) -> None:
        if self._birth_due and self._host_online:
            self._give_birth(session)

    def messages(self, session: Session, batch: Batch, live: bool) -> Iterator[Message]:
        topic = self._topics["NDATA"]
        encode = partial(payloads.sensor_metrics, batch, historical=not live)
        for metrics, rows in split_to_fit(
            range(len(batch)), encode, session.largest_payload(topic) - ENVELOPE
        ):
            # The outbox may hold estimates of a sensor since removed, and a host drops metrics never born.
            known = self._retired | self._channels
            if strangers := {c.name: c for c in batch.channels if c.name not in known}:
                self._retired |= strangers
                self._give_birth(session)
            self._seq = (self._seq + 1) % 256
            yield topic, metrics + payloads.envelope(_now_ms(), self._seq), rows

    def _give_birth(self, session: Session) -> None:
        now, topic = _now_ms(), self._topics["NBIRTH"]
        current = {
            channel: (batch, row)
            for batch, expires in self._latest.values()
            if expires > time.monotonic()
            for row, channel in enumerate(batch.channels)
        }
        parts = [payloads.node_metrics(self._bd_seq or 0, now)]
        for channel in (self._retired | self._channels).values():
            batch, row = current.get(channel) or (_without_estimate(channel, now), 0)
            parts.append(payloads.sensor_metrics(batch, [row], birth=True))
        birth = b"".join(parts) + payloads.envelope(now, 0)
        if len(birth) > session.largest_payload(topic):
            raise Dismissed(f"NBIRTH takes {len(birth)} bytes, so raise the broker's maximum packet size.")
        session.publish(topic, birth, 0, warn_if_refused(topic))
        self._seq, self._born, self._birth_due, self.waiting_for = 0, True, False, ""

    def _last_bd_seq(self) -> int:
        if self._bd_seq is not None:
            return self._bd_seq
        try:
            return int(self._counter.read_text())
        except (OSError, ValueError):
            return -1


def _without_estimate(channel: Channel, now_ms: int) -> Batch:
    return Batch((channel,), now_ms * 1_000_000, [math.nan], [math.nan], [math.nan], ["bad"], ["unavailable"])


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
