"""All that the client needs of asyncua beyond its documented calls. Check these when its version moves."""

import asyncio
import struct
import time
from datetime import UTC, datetime
from typing import Any

from asyncua import Client, ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import nodeid_to_binary, struct_from_binary

LARGEST_RESPONSE = 2**27
_TICKS_TO_1970 = 116_444_736 * 10**9
"""Of 100 ns, since 1601."""


async def send(client: Client, request: Any) -> Buffer:
    """The response, undecoded."""
    if client.uaclient.protocol is None:
        raise ConnectionError("the connection is closed")
    return await client.uaclient.protocol.send_request(request)


def request_bytes(kind: int, token: ua.NodeId, handle: int, timeout: float, parameters: bytes) -> bytes:
    """`kind` is the request's encoding id. Its header asks for no diagnostics."""
    header = struct.pack(
        "<qIIiI3x", time.time_ns() // 100 + _TICKS_TO_1970, handle, 0, -1, int(1000 * timeout)
    )
    return struct.pack("<HH", 1, kind) + nodeid_to_binary(token) + header + parameters


async def send_encoded(client: Client, kind: int, parameters: bytes, timeout: float = 0) -> Buffer:
    """As `send`, for the requests that go on day and night. The decoder must raise a ServiceFault."""
    protocol = client.uaclient.protocol
    if protocol is None or protocol.transport is None:
        raise ConnectionError("the connection is closed")
    protocol._request_handle += 1
    body = request_bytes(kind, protocol.authentication_token, protocol._request_handle, timeout, parameters)
    protocol.revolve_security_token()
    message = protocol._connection.message_to_binary(body, request_id=protocol._request_id + 1)
    protocol._request_id += 1
    answer: asyncio.Future[Buffer] = asyncio.get_running_loop().create_future()
    protocol._callbackmap[protocol._request_id] = answer
    protocol.transport.write(message)
    try:
        if not timeout:
            return await answer
        async with asyncio.timeout(timeout):
            return await answer
    except (ua.UaError, TimeoutError):
        raise
    except Exception as error:  # Whatever ended the connection.
        raise ConnectionError("Connection is closed") from error


def is_open(client: Client) -> bool:
    protocol = client.uaclient.protocol
    return bool(protocol and protocol.transport and not protocol.transport.is_closing())


def heed_size_limits(client: Client) -> None:
    """Have a call that is too large raise its status, on a channel that stays open.

    The limit that a server states is for requests, but asyncua applies it to responses alone. And it ignores
    a response that the server has aborted, so that the call would time out.
    """
    protocol = client.uaclient.protocol
    channel = protocol._connection
    limits, encode, receive = channel._limits, channel.message_to_binary, channel._receive
    stated = [limits.max_message_size, limits.max_chunk_count * limits.max_send_buffer]
    largest = min(filter(None, stated), default=0)
    limits.max_message_size, limits.max_chunk_count = LARGEST_RESPONSE, 0

    def encode_if_it_fits(body: bytes, **options: Any) -> bytes:
        # Some servers count each chunk's headers and signature too.
        if largest and len(body) > 0.95 * largest:
            raise ua.UaStatusCodeError(ua.StatusCodes.BadRequestTooLarge)
        return encode(body, **options)

    def receive_or_fail(chunk: Any) -> Any:
        message = receive(chunk)
        if chunk.MessageHeader.ChunkType == ua.ChunkType.Abort:
            waiting = protocol._callbackmap.pop(chunk.SequenceHeader.RequestId, None)
            if waiting and not waiting.done():
                cause = struct_from_binary(ua.ErrorMessage, Buffer(chunk.Body)).Error
                waiting.set_exception(ua.UaStatusCodeError(cause.value))
        return message

    channel.message_to_binary, channel._receive = encode_if_it_fits, receive_or_fail


def abort(client: Client) -> None:
    """Drop the socket at once, with whatever it has yet to send."""
    protocol = client.uaclient.protocol
    if protocol and protocol.transport:
        protocol.transport.abort()
    client.disconnect_socket()


async def change_keys(client: Client) -> None:
    # Answers under the old keys are still on their way. asyncua would judge the keys' age by comparing
    # the server's clock with ours, and hang up if the server's is behind.
    client.uaclient.protocol._connection.security_token.CreatedAt = datetime.now(UTC)
    await client.open_secure_channel(renew=True)
    client.uaclient.revolve_security_token()
