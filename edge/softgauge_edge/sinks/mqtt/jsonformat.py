"""The `json` and `json-batch` formats."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from softgauge_edge.sinks.batch import Batch
from softgauge_edge.sinks.mqtt.connecting import Will
from softgauge_edge.sinks.mqtt.dialect import Dialect, Message, Rows, split_to_fit, warn_if_refused
from softgauge_edge.sinks.mqtt.echoes import NO_ECHO, Echoes
from softgauge_edge.sinks.mqtt.packets import TOO_LARGE
from softgauge_edge.sinks.mqtt.session import Receipt, Session
from softgauge_edge.sinks.mqtt.suspects import LARGEST_PACKET

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_encode = msgspec.json.Encoder().encode


class EstimatePayload(Struct, omit_defaults=True, gc=False):
    """NaN is written as null."""

    sensor: str
    time: str
    value: float
    lower: float
    upper: float
    unit: str
    quality: str
    reason: str
    model: str
    expires: str
    uncorrected: float
    flags: tuple[str, ...]
    for_time: str | None = None


def iso_time(milliseconds: int) -> str:
    """
    >>> iso_time(1_700_000_000_200)
    '2023-11-14T22:13:20.200Z'
    """
    instant = _EPOCH + timedelta(milliseconds=milliseconds)
    return instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class JsonDialect(Dialect):
    """MQTT 3.1.1 acknowledges even a message that the broker drops for its size. There, an array that is the
    largest so far counts as delivered only by its echo, provided that the status has come back too.
    """

    def __init__(self, prefix: str, batched: bool) -> None:
        self._prefix, self._batched = prefix, batched
        self._status, self._values = f"{prefix}/status", f"{prefix}/values"
        self._echoes, self._confirmed = Echoes(), math.inf
        self._deaf = self._testing = False

    def will(self, rehearsal: bool = False) -> Will:
        return Will(self._status, b'{"online": false}', retain=True)

    def greet(self, session: Session) -> None:
        online, receipt = b'{"online": true}', warn_if_refused(self._status)
        self._echoes, self._confirmed = Echoes(), math.inf
        self._testing = self._batched and not session.modern and not self._deaf
        if self._testing:
            session.subscribe(self._status, lambda _: None, qos=0)
            receipt = self._echoes.expect(self._status, online, partial(self._on_status, session))
        session.publish(self._status, online, 1, receipt, retain=session.retains)

    def admits(self, session: Session, batch: Batch) -> bool:
        return not self._testing

    def messages(self, session: Session, batch: Batch, rows: Rows, live: bool) -> Iterator[Message]:
        estimates = _estimates(batch)
        if live and self._batched:
            limit = min(session.largest_payload(self._values), session.suspects.limit)
            for payload, part in split_to_fit(
                rows, lambda part: _encode([estimates[r] for r in part]), limit
            ):
                yield self._values, payload, part
            return
        folder = f"{self._prefix}/{'value' if live else 'history'}/"
        if session.suspects.wary:
            # A suspect's trial may end the connection, so the others go first.
            rows = sorted(rows, key=lambda row: session.suspects.doubts(folder + estimates[row].sensor))
        for row in rows:
            estimate = estimates[row]
            yield folder + estimate.sensor, _encode(estimate), (row,)

    def publish(
        self, session: Session, topic: str, payload: bytes, receipt: Receipt, divisible: bool
    ) -> None:
        if len(payload) > self._confirmed and topic == self._values:
            if not self._echoes.awaited:
                session.subscribe(topic, lambda _: None, qos=0)
            on_echo = partial(self._on_array, session, len(payload), divisible, receipt)
            receipt = self._echoes.expect(topic, payload, on_echo)
        session.publish(topic, payload, 1, receipt, divisible)

    def hear(self, topic: str, payload: bytes) -> None:
        self._echoes.hear(topic, payload)

    def speak(self, session: Session) -> None:
        self._echoes.expire()

    def _on_status(self, session: Session, refusal: str) -> None:
        session.unsubscribe(self._status)
        self._testing, self._deaf = False, bool(refusal)
        self._confirmed = math.inf if refusal else 0

    def _on_array(self, session: Session, size: int, divisible: bool, receipt: Receipt, refusal: str) -> None:
        if not self._echoes.awaited:
            session.unsubscribe(self._values)
        if not refusal:
            self._confirmed = max(self._confirmed, size)
        elif refusal == NO_ECHO and divisible:
            session.suspects.too_large(size)
            refusal = TOO_LARGE
        elif refusal == NO_ECHO:
            # Not even one estimate comes back, so it is reading this topic that is denied.
            self._deaf, self._confirmed, session.suspects.limit, refusal = True, math.inf, LARGEST_PACKET, ""
        receipt(refusal)


def _estimates(batch: Batch) -> list[EstimatePayload]:
    time, expires = iso_time(batch.time_ms), iso_time(batch.expires_ms)
    horizons = {channel.horizon for channel in batch.channels}
    for_time = {horizon: iso_time(batch.later_ms(horizon)) if horizon else None for horizon in horizons}
    return [
        EstimatePayload(
            c.name, time, value, lower, upper, c.unit, quality, reason, c.model, expires, uncorrected, flags,
            for_time[c.horizon],
        )
        for c, value, lower, upper, quality, reason, uncorrected, flags in zip(
            batch.channels, *astuple(batch)[2:], strict=True
        )
    ]  # fmt: skip
