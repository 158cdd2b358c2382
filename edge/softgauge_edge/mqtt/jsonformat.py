"""The `json` and `json-batch` formats."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import msgspec
from msgspec import Struct

from softgauge_edge.batch import Batch
from softgauge_edge.mqtt.dialect import Dialect, Message, split_to_fit, warn_if_refused
from softgauge_edge.mqtt.session import Session, Will

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_encode = msgspec.json.Encoder().encode


class Estimate(Struct, omit_defaults=True, gc=False):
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
    for_time: str | None = None


def iso_time(milliseconds: int) -> str:
    """
    >>> iso_time(1_700_000_000_200)
    '2023-11-14T22:13:20.200Z'
    """
    instant = _EPOCH + timedelta(milliseconds=milliseconds)
    return instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class JsonDialect(Dialect):
    def __init__(self, prefix: str, batched: bool) -> None:
        self._prefix, self._batched = prefix, batched

    def will(self) -> Will:
        return Will(f"{self._prefix}/status", b'{"online": false}', retain=True)

    def greet(self, session: Session) -> None:
        topic = self.will().topic
        session.publish(topic, b'{"online": true}', 1, warn_if_refused(topic), retain=True)

    def messages(self, session: Session, batch: Batch, live: bool) -> Iterator[Message]:
        estimates = _estimates(batch)
        if live and self._batched:
            topic = f"{self._prefix}/values"
            for payload, rows in split_to_fit(
                range(len(batch)),
                lambda rows: _encode(estimates[rows.start : rows.stop]),
                session.largest_payload(topic),
            ):
                yield topic, payload, rows
        else:
            folder = f"{self._prefix}/{'value' if live else 'history'}/"
            for row, estimate in enumerate(estimates):
                yield folder + estimate.sensor, _encode(estimate), (row,)


def _estimates(batch: Batch) -> list[Estimate]:
    time, expires = iso_time(batch.time_ms), iso_time(batch.expires_ms)
    horizons = {channel.horizon for channel in batch.channels}
    for_time = {horizon: iso_time(batch.later_ms(horizon)) if horizon else None for horizon in horizons}
    columns = batch.channels, batch.value, batch.lower, batch.upper, batch.quality, batch.reason
    return [
        Estimate(
            c.name, time, value, lower, upper, c.unit, quality, reason, c.model, expires, for_time[c.horizon]
        )
        for c, value, lower, upper, quality, reason in zip(*columns, strict=True)
    ]
