"""Publish, Republish and Read responses, decoded without building an object for each value.

Only numeric and Boolean scalars are read here. asyncua reads every other value, and unusual headers. The
layout is that of OPC 10000-6, 5.2.2.
"""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import nodeid_from_binary, struct_from_binary, variant_from_binary

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sources.opcua.values import number
from softgauge_edge.sources.tags import Changes

# The `struct` code of each built-in type id from Boolean (1) to Double (11).
_SCALARS = dict(enumerate("?bBhHiIqQfd", start=1))
_BOOLEAN = ua.VariantType.Boolean.value
_HAS_VALUE, _HAS_STATUS, _HAS_SOURCE_TIME = 0x01, 0x02, 0x04
_TICKS_PER_SECOND, _SECONDS_TO_1970 = 1e7, 11_644_473_600
_STAMP_SIZES = {0x04: 8, 0x08: 8, 0x10: 2, 0x20: 2}
_DATA_CHANGE = ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary
_STATUS_CHANGE = ua.ObjectIds.StatusChangeNotification_Encoding_DefaultBinary
# A type id, a time and a handle; then Good, with no diagnostics, no strings and no additional header.
_PLAIN_HEADER = re.compile(rb"\x01.{15}\0{5}(?:\0{4}|\xff{4})\0{3}", re.DOTALL)
_PLAIN_SIZE = 28
_INT, _UINT = struct.Struct("<i"), struct.Struct("<I")


class Message(NamedTuple):
    sequence: int
    """A keep-alive carries the number that the next message will have."""
    keep_alive: bool
    changes: list[Changes]
    """A monitored item's handle is its column. Stamps are source timestamps."""
    ended: bool
    """The server says that the subscription timed out or was moved."""


class Malformed(ua.UaError):
    pass


def decode_publish(data: Buffer) -> tuple[int, bool, Message]:
    """The subscription's id, whether the server has more waiting, and the message. Raises UaError."""
    with _decoding():
        _check_header(data)
        subscription, available = struct.unpack("<Ii", data.read(8))
        data.skip(4 * max(available, 0))
        more = data.read(1) != b"\0"
        return subscription, more, _message(data)


def decode_republish(data: Buffer) -> Message:
    with _decoding():
        _check_header(data)
        return _message(data)


def decode_read(data: Buffer) -> list[ua.DataValue]:
    """Raises UaError."""
    with _decoding("an answer"):
        _check_header(data)
        return [struct_from_binary(ua.DataValue, data) for _ in range(_INT.unpack(data.read(4))[0])]


@contextmanager
def _decoding(what: str = "a notification") -> Iterator[None]:
    """On damaged bytes asyncua's decoders raise errors of many kinds."""
    try:
        yield
    except ua.UaStatusCodeError:
        raise
    except Exception as error:
        raise Malformed(f"it sent {what} that cannot be decoded") from error


def _check_header(data: Buffer) -> None:
    if _PLAIN_HEADER.match(data.copy().read(min(len(data), _PLAIN_SIZE))):
        data.skip(_PLAIN_SIZE)
    else:
        nodeid_from_binary(data)
        struct_from_binary(ua.ResponseHeader, data).ServiceResult.check()


def _message(data: Buffer) -> Message:
    sequence, count = struct.unpack("<I8xi", data.read(16))
    changes, ended = [], False
    for _ in range(count):
        kind = _kind(data)
        if not data.read(1)[0] & 1:
            continue
        [length] = _INT.unpack(data.read(4))
        # Some old servers leave the length at -1.
        body = data.read(len(data) if length == -1 else max(length, 0))
        if kind == _DATA_CHANGE:
            changes.append(_changes(body))
        ended |= kind == _STATUS_CHANGE
    return Message(sequence, count <= 0, changes, ended)


def _kind(data: Buffer) -> int | None:
    """The number of a notification's type, if it is a standard one."""
    if data.copy().read(2) == b"\1\0":
        return int.from_bytes(data.read(4)[2:], "little")
    node = nodeid_from_binary(data)
    return node.Identifier if isinstance(node.Identifier, int) and not node.NamespaceIndex else None


class _Layout(NamedTuple):
    """A record: the handle, the mask, the type id, the value, perhaps a status, and timestamps."""

    record: struct.Struct
    dtype: np.dtype[Any]
    has_status: bool
    has_stamp: bool


def _stamps(mask: int) -> int:
    return sum(size for bit, size in _STAMP_SIZES.items() if mask & bit)


def _layout(mask: int, code: str) -> _Layout:
    status = "I" if mask & _HAS_STATUS else ""
    stamp = "q" if mask & _HAS_SOURCE_TIME else ""
    record = struct.Struct(f"<I2x{code}{status}{stamp}{_stamps(mask & ~_HAS_SOURCE_TIME)}x")
    fields = {"handle": ("<u4", 0), "value": (f"<{code}", 6)}
    if status:
        fields["status"] = ("<u4", 6 + struct.calcsize(f"<{code}"))
    if stamp:
        fields["stamp"] = ("<i8", 6 + struct.calcsize(f"<{code}{status}"))
    formats, offsets = zip(*fields.values(), strict=True)
    dtype = np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": record.size})
    return _Layout(record, dtype, bool(status), bool(stamp))


_LAYOUTS = {
    bytes([mask, kind]): _layout(mask, code)
    for mask in range(_HAS_VALUE, 0x40, 2)
    for kind, code in _SCALARS.items()
}


def _changes(body: bytes) -> Changes:
    count = max(_INT.unpack_from(body)[0], 0)
    layout = _LAYOUTS.get(body[8:10])
    if layout and body[9] != _BOOLEAN and _uniform(body, count, layout.record.size):
        records = np.frombuffer(body, layout.dtype, count, offset=4)
        statuses = records["status"].astype(np.int64) if layout.has_status else np.zeros(count, np.int64)
        stamps = _unix_time(records["stamp"]) if layout.has_stamp else np.zeros(count)
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN.
            values = records["value"].astype(np.float64)
        return Changes(records["handle"].astype(np.int64), values, statuses, stamps)
    return _one_by_one(body, count)


def _unix_time(ticks: Ints) -> Floats:
    return ticks / _TICKS_PER_SECOND - _SECONDS_TO_1970


def _uniform(body: bytes, count: int, size: int) -> bool:
    """If each record starts as the first does, each has its size, so the next starts where it was assumed."""
    end = 4 + count * size
    return end <= len(body) and all(body[at:end:size].count(body[at]) == count for at in (8, 9))


def _one_by_one(body: bytes, count: int) -> Changes:
    handles, values, statuses, stamps, at = [], [], [], [], 4
    for _ in range(count):
        if layout := _LAYOUTS.get(body[at + 4 : at + 6]):
            record, _, has_status, has_stamp = layout
            fields = record.unpack_from(body, at)
            at += record.size
        else:
            fields, at = _unusual(body, at)
            has_status, has_stamp = True, False
        handles.append(fields[0])
        values.append(fields[1])
        statuses.append(fields[2] if has_status else 0)
        stamps.append(fields[-1] if has_stamp else 0)
    return Changes(
        np.array(handles, np.int64),
        np.array(values, np.float64),
        np.array(statuses, np.int64),
        _unix_time(np.array(stamps, np.int64)),
    )


def _unusual(body: bytes, at: int) -> tuple[tuple[int, float, int], int]:
    """The handle, value and status of any record, and where it ends."""
    data = Buffer(body, at)
    handle, mask = struct.unpack("<IB", data.read(5))
    value = number(variant_from_binary(data) if mask & _HAS_VALUE else None)
    [status] = _UINT.unpack(data.read(4)) if mask & _HAS_STATUS else [0]
    data.skip(_stamps(mask))
    return (handle, value, status), data.cur_pos
