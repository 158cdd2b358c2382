"""All that the client needs of asyncua beyond its documented calls. Check these when its version moves."""

from datetime import UTC, datetime
from typing import Any

from asyncua import Client
from asyncua.common.utils import Buffer


async def send(client: Client, request: Any, timeout: float | None = None) -> Buffer:
    """The response, undecoded. A timeout of 0 waits for ever."""
    if client.uaclient.protocol is None:
        raise ConnectionError("the connection is closed")
    return await client.uaclient.protocol.send_request(request, timeout)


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
