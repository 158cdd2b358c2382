"""The fast decoder and encoders give what asyncua's give."""

import math
import struct
from datetime import UTC, datetime

import numpy as np
import pytest
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import struct_from_binary, struct_to_binary
from hypothesis import given, settings
from hypothesis import strategies as st

from softgauge_edge.sources.opcua.internals import request_bytes
from softgauge_edge.sources.opcua.notifications import decode_publish, decode_read, decode_republish
from softgauge_edge.sources.opcua.subscription import acknowledgements
from softgauge_edge.sources.opcua.values import number, status_of

Type = ua.VariantType
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def integers(bits, signed):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else st.integers(0, 2**bits - 1)


STAMP = st.just(datetime(2025, 6, 1, 8, 0, 0, 123456, UTC))
VALUES = {
    Type.Double: st.floats(),
    Type.Float: st.floats(width=32),
    Type.Boolean: st.booleans(),
    Type.SByte: integers(8, signed=True),
    Type.Byte: integers(8, signed=False),
    **{Type[f"Int{bits}"]: integers(bits, signed=True) for bits in (16, 32, 64)},
    **{Type[f"UInt{bits}"]: integers(bits, signed=False) for bits in (16, 32, 64)},
    Type.String: st.text(max_size=9),
    Type.ByteString: st.binary(max_size=9),
    Type.DateTime: STAMP,
    Type.LocalizedText: st.just(ua.LocalizedText("on")),
    Type.ExtensionObject: st.just(ua.Range(0, 1)),
    Type.Null: st.none(),
}
OPTIONAL = {
    "StatusCode": integers(32, signed=False).map(ua.StatusCode),
    "SourceTimestamp": STAMP,
    "ServerTimestamp": STAMP,
    "SourcePicoseconds": st.integers(0, 9999),
    "ServerPicoseconds": st.integers(0, 9999),
}


@st.composite
def records(draw):
    """Runs of one shape, as real servers send, so that both ways of decoding are reached."""
    items = []
    for _ in range(draw(st.sampled_from([1, 1, 1, 0, 2, 4]))):
        kind = draw(st.sampled_from(list(VALUES)))
        array = kind != Type.Null and draw(st.sampled_from([False] * 7 + [True]))
        present = draw(st.sets(st.sampled_from(list(OPTIONAL))))
        for _ in range(draw(st.integers(1, 4))):
            value = draw(st.lists(VALUES[kind], max_size=3) if array else VALUES[kind])
            fields = {name: draw(choice) if name in present else None for name, choice in OPTIONAL.items()}
            data = ua.DataValue(ua.Variant(value, kind, is_array=array), **fields)
            if kind == Type.Null and draw(st.booleans()):
                data.Value = None
            items.append(ua.MonitoredItemNotification(draw(integers(32, signed=False)), data))
    return ua.DataChangeNotification(MonitoredItems=items)


OTHERS = st.sampled_from([ua.StatusChangeNotification(), ua.EventNotificationList()])
MESSAGES = st.builds(
    ua.NotificationMessage,
    SequenceNumber=integers(32, signed=False),
    PublishTime=STAMP,
    NotificationData=st.lists(st.one_of(records(), records(), records(), OTHERS), max_size=2),
)
RESULTS = st.builds(
    ua.PublishResult,
    SubscriptionId=integers(32, signed=False),
    AvailableSequenceNumbers=st.lists(st.integers(1, 99), max_size=3),
    MoreNotifications=st.booleans(),
    NotificationMessage=MESSAGES,
)


def encoded(result):
    return struct_to_binary(
        ua.PublishResponse(ResponseHeader=ua.ResponseHeader(Timestamp=EPOCH), Parameters=result)
    )


EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def comparable(value):
    return "NaN" if math.isnan(value) else value


def ours(message):
    rows = [
        row for part in message.changes for row in zip(*(column.tolist() for column in part), strict=True)
    ]
    changes = [(handle, comparable(value), status) for handle, value, status, _ in rows]
    return message.sequence, message.keep_alive, message.ended, changes


def theirs(message):
    data = message.NotificationData or []
    changes = [
        (item.ClientHandle, comparable(number(item.Value.Value)), status_of(item.Value))
        for part in data
        if isinstance(part, ua.DataChangeNotification)
        for item in part.MonitoredItems or ()
    ]
    ended = any(isinstance(part, ua.StatusChangeNotification) for part in data)
    return message.SequenceNumber, not data, ended, changes


def assert_agreement(decoded, result):
    subscription, more, message = decoded
    assert (subscription, more) == (result.SubscriptionId, result.MoreNotifications)
    assert ours(message) == theirs(result.NotificationMessage)


@SEEDED
@given(RESULTS)
def test_each_number_comes_with_its_source_timestamp(result):
    message = decode_publish(Buffer(encoded(result)))[2]
    parts = result.NotificationMessage.NotificationData or []
    items = [item.Value for part in parts for item in getattr(part, "MonitoredItems", None) or ()]
    for item, stamp in zip(
        items, np.concatenate([[], *(part.stamps for part in message.changes)]), strict=True
    ):
        if item.SourceTimestamp and not math.isnan(number(item.Value)):
            assert stamp == pytest.approx((item.SourceTimestamp - EPOCH).total_seconds(), abs=1e-5)
        else:
            assert stamp <= 0 or item.SourceTimestamp


@SEEDED
@given(RESULTS)
def test_any_publish_or_republish_response_decodes_as_in_asyncua(result):
    data = encoded(result)
    assert_agreement(
        decode_publish(Buffer(data)), struct_from_binary(ua.PublishResponse, Buffer(data)).Parameters
    )
    again = struct_to_binary(ua.RepublishResponse(NotificationMessage=result.NotificationMessage))
    assert ours(decode_republish(Buffer(again))) == theirs(result.NotificationMessage)


def message_of(values):
    items = [ua.MonitoredItemNotification(handle, value) for handle, value in enumerate(values)]
    message = ua.NotificationMessage(7, EPOCH, [ua.DataChangeNotification(MonitoredItems=items)])
    return encoded(ua.PublishResult(3, [7], False, message))


def test_damaged_responses_are_refused_or_decode_as_in_asyncua():
    kinds = [
        (1.5, Type.Double),
        (True, Type.Boolean),
        ("text", Type.String),
        (-3, Type.Int16),
        ([1], Type.Byte),
    ]
    sound = [
        message_of([ua.DataValue(ua.Variant(float(n)), StatusCode=None) for n in range(6)]),
        message_of([ua.DataValue(ua.Variant(n, Type.Float), SourceTimestamp=EPOCH) for n in range(4)]),
        message_of([ua.DataValue(ua.Variant(*kind)) for kind in kinds]),
    ]
    random, compared = np.random.default_rng(0), 0
    for trial in range(6000):
        data = bytearray(sound[trial % len(sound)])
        for _ in range(random.integers(1, 4)):
            at = random.integers(len(data))
            match random.integers(5):
                case 0:
                    del data[at : at + random.integers(1, 9)]
                case 1:
                    data[at:at] = random.bytes(random.integers(1, 9))
                case 2:
                    data[at : at + 4] = struct.pack("<i", random.choice([-1, 0, 1, 2**31 - 1]))
                case _:
                    data[at] ^= 1 << random.integers(8)
        try:
            response = struct_from_binary(ua.PublishResponse, Buffer(bytes(data)))
        except Exception:
            response = None
        try:
            decoded = decode_publish(Buffer(bytes(data)))
        except ua.UaError:
            assert response is None or not response.ResponseHeader.ServiceResult.is_good(), data.hex()
            continue
        if response:
            assert_agreement(decoded, response.Parameters)
            compared += 1
    assert compared > 1000


@settings(SEEDED, max_examples=30)
@given(st.lists(integers(32, False), max_size=5), integers(32, False), st.binary() | integers(32, False))
def test_a_publish_request_is_written_as_asyncua_writes_it(sequences, number, secret):
    kind, token = ua.ObjectIds.PublishRequest_Encoding_DefaultBinary, ua.NodeId(secret, 1)
    ours = request_bytes(kind, token, number, 2.5, acknowledgements([(number, n) for n in sequences]))
    stamp = struct_from_binary(ua.PublishRequest, Buffer(ours)).RequestHeader.Timestamp
    assert abs((datetime.now(UTC) - stamp).total_seconds()) < 60

    theirs = ua.PublishRequest()
    theirs.RequestHeader = ua.RequestHeader(token, stamp, number, TimeoutHint=2500)
    theirs.Parameters.SubscriptionAcknowledgements = [
        ua.SubscriptionAcknowledgement(number, n) for n in sequences
    ]
    assert struct_from_binary(ua.PublishRequest, Buffer(ours)) == theirs
    assert len(ours) == len(struct_to_binary(theirs))


def test_a_read_gives_its_values_and_a_service_fault_its_status():
    values = [
        ua.DataValue(ua.Variant(3, Type.Int32), SourceTimestamp=datetime(2025, 6, 1, tzinfo=UTC)),
        ua.DataValue(),
    ]
    answer = struct_to_binary(ua.ReadResponse(Results=values))
    assert decode_read(Buffer(answer)) == struct_from_binary(ua.ReadResponse, Buffer(answer)).Results

    fault = ua.ServiceFault()
    fault.ResponseHeader.ServiceResult = ua.StatusCode(ua.StatusCodes.BadSessionIdInvalid)
    with pytest.raises(ua.uaerrors.BadSessionIdInvalid):
        decode_read(Buffer(struct_to_binary(fault)))
