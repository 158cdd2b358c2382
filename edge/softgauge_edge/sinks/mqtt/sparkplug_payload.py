"""Estimates as Sparkplug B metrics, in protobuf. Every metric carries its name, time and datatype."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from softgauge_edge.sensor.protoschema import message_classes
from softgauge_edge.sinks.batch import Batch, Channel

# The fields in use, with the numbers that the Sparkplug 3.0 specification gives them.
_Payload = message_classes(
    "sparkplug",
    {
        "Property": {"type": (1, "uint32"), "int_value": (3, "uint32"), "string_value": (8, "string")},
        "Properties": {"keys": (1, "string[]"), "values": (2, "Property[]")},
        "Metric": {
            "name": (1, "string"),
            "timestamp": (3, "uint64"),
            "datatype": (4, "uint32"),
            "is_historical": (5, "bool"),
            "is_null": (7, "bool"),
            "properties": (9, "Properties"),
            "long_value": (11, "uint64"),
            "double_value": (13, "double"),
            "boolean_value": (14, "bool"),
            "string_value": (15, "string"),
        },
        "Payload": {
            "timestamp": (1, "uint64"),
            "metrics": (2, "Metric[]"),
            "seq": (3, "uint64"),
            "uuid": (4, "string"),
        },
    },
)["Payload"]

INT32, INT64, DOUBLE, BOOLEAN, STRING, DATETIME = 3, 4, 10, 11, 12, 13
# Sparkplug has no "uncertain". Its "stale" is the one code that keeps the value and is not good.
QUALITY = {"good": 192, "uncertain": 500, "bad": 0}
REBIRTH = "Node Control/Rebirth"

# Two serialised messages, joined, read as one that has the fields of both. So a payload is built in parts.


def envelope(now_ms: int, seq: int) -> bytes:
    return _Payload(timestamp=now_ms, seq=seq).SerializeToString()


def death(bd_seq: int, now_ms: int) -> bytes:
    return _Payload(timestamp=now_ms, metrics=[_bd_seq(bd_seq, now_ms)]).SerializeToString()


def node_metrics(bd_seq: int, now_ms: int) -> bytes:
    rebirth = {"name": REBIRTH, "timestamp": now_ms, "datatype": BOOLEAN, "boolean_value": False}
    return _Payload(metrics=[_bd_seq(bd_seq, now_ms), rebirth]).SerializeToString()


def empty_command(size: int) -> bytes:
    """A command of at least that size which holds no metric, and so asks for nothing."""
    return _Payload(uuid="softgauge size check".ljust(size)).SerializeToString()


def asks_for_rebirth(command: bytes) -> bool:
    try:
        metrics = _Payload.FromString(command).metrics
    except DecodeError:
        return False
    return any(metric.name == REBIRTH and metric.boolean_value for metric in metrics)


def sensor_metrics(
    batch: Batch, rows: Iterable[int], *, birth: bool = False, historical: bool = False
) -> bytes:
    rows = list(rows)
    forms = (
        _form(batch.channels[row], batch.quality[row], batch.reason[row], batch.flags[row], birth, historical)
        for row in rows
    )
    payload = _Payload.FromString(b"".join(forms))
    metrics, time, expires = list(payload.metrics), batch.time_ms, batch.expires_ms
    for metric in metrics:
        metric.timestamp = time
    at = 0
    for row in rows:
        for number in (batch.value[row], batch.lower[row], batch.upper[row], batch.uncorrected[row]):
            if math.isfinite(number):
                metrics[at].double_value = number
            else:
                metrics[at].is_null = True
            at += 1
        metrics[at].long_value = expires
        if horizon := batch.channels[row].horizon:
            at += 1
            metrics[at].long_value = batch.later_ms(horizon)
        at += 5 if birth else 4
    return payload.SerializeToString()


@lru_cache(maxsize=8192)
def _form(
    channel: Channel, quality: str, reason: str, flags: tuple[str, ...], birth: bool, historical: bool
) -> bytes:
    """A sensor's metrics with the times and numbers left blank, in the order in which they are filled in."""
    marks: dict[str, int | str] = {"Quality": QUALITY[quality]}
    if birth:
        marks["engUnit"] = channel.unit
    fields: dict[str, dict[str, Any]] = {
        "value": {"datatype": DOUBLE, "properties": _properties({**marks, "Reason": reason})},
        "lower": {"datatype": DOUBLE, "properties": _properties(marks)},
        "upper": {"datatype": DOUBLE, "properties": _properties(marks)},
        "uncorrected": {"datatype": DOUBLE, "properties": _properties(marks)},
        "expires": {"datatype": DATETIME},
        **({"for_time": {"datatype": DATETIME}} if channel.horizon else {}),
        "quality": {"datatype": STRING, "string_value": quality},
        "reason": {"datatype": STRING, "string_value": reason},
        "flags": {"datatype": STRING, "string_value": ";".join(flags)},
        **({"model": {"datatype": STRING, "string_value": channel.model}} if birth else {}),
    }
    age = {"is_historical": True} if historical else {}
    metrics = [{"name": f"{channel.name}/{name}", **age, **rest} for name, rest in fields.items()]
    return _Payload(metrics=metrics).SerializeToString()


def _properties(marks: dict[str, int | str]) -> dict[str, Any]:
    values = [
        {"type": STRING, "string_value": mark}
        if isinstance(mark, str)
        else {"type": INT32, "int_value": mark}
        for mark in marks.values()
    ]
    return {"keys": list(marks), "values": values}


def _bd_seq(number: int, now_ms: int) -> dict[str, Any]:
    return {"name": "bdSeq", "timestamp": now_ms, "datatype": INT64, "long_value": number}
