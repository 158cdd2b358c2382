"""References that arrive over MQTT, such as lab results."""

import logging
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from softgauge_edge.errors import suggest
from softgauge_edge.sinks.mqtt.connecting import Inbound
from softgauge_edge.sinks.sink import OnReference

log = logging.getLogger(__name__)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXAMPLE = '{"value": 3.2, "time": "2025-06-01T08:00:00+08:00"}'


class _Reference(Struct):
    value: float
    time: Annotated[datetime, Meta(tz=True)]


def read_reference(payload: bytes) -> tuple[int, float]:
    """The sampling time and the value, or ValueError.

    >>> read_reference(b'{"value": 3, "time": "1970-01-01T08:00:01+08:00"}')
    (1000000000, 3.0)
    """
    try:
        reference = msgspec.json.decode(payload, type=_Reference)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from error
    time = (reference.time - _EPOCH) // timedelta(microseconds=1) * 1000
    if not 0 <= time < 2**63:
        raise ValueError(f"the year {reference.time.year} is out of range")
    return time, reference.value


def pass_on(name: str, message: Inbound, known: Collection[str], on_reference: OnReference) -> None:
    """Give a sound reference to the service, and say in the log what is wrong with any other."""
    if not message.payload:
        return  # Someone has cleared a retained message.
    if name not in known:
        log.warning(
            "Ignored a reference for %.80r: there is no such sensor.%s", name, suggest(name[:80], known)
        )
        return
    try:
        time, value = read_reference(message.payload)
    except ValueError as error:
        log.warning("Ignored a reference for %r: %s. Send it like %s.", name, error, _EXAMPLE)
        return
    try:
        on_reference(name, time, value, message.retained)
    except Exception:
        # If this ended the session, the broker would deliver the same message to the next one, for ever.
        log.exception("A reference for %r could not be passed on.", name)
