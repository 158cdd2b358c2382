"""Calls that fit the server. It may limit their operations or their bytes, and need not say so.

A call that is refused as too large is halved, and the size that was learnt is kept for later calls.
"""

from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import TypeVar

import asyncua
from asyncua import ua

from softgauge_edge.sources.opcua import internals

Item = TypeVar("Item")
Result = TypeVar("Result")

LARGEST_CALL = 500
"""Also where the server states no limit, so that no one answer holds up a tick."""

_TOO_LARGE = {
    ua.StatusCodes.BadTooManyOperations,
    ua.StatusCodes.BadRequestTooLarge,
    ua.StatusCodes.BadResponseTooLarge,
    ua.StatusCodes.BadTcpMessageTooLarge,
    ua.StatusCodes.BadEncodingLimitsExceeded,
}


class Client(asyncua.Client):
    """One session's client."""

    def __init__(self, url: str, timeout: float, sizes: dict[Hashable, int]) -> None:
        super().__init__(url, timeout=timeout)
        self.sizes = sizes
        """For each kind of call that was once too large. Sessions with one server share it."""
        self.stated: dict[int, int] = {}
        """The server's OperationLimits, as far as they have been read."""
        self.reconnect: Callable[[], Awaitable[bool]] | None = None
        """Takes up the session again, where no one else would. Some servers hang up on too large a call."""

    def size(self, kind: Hashable, most: int) -> int:
        return min(self.sizes.get(kind, most), most)

    def shrink(self, kind: Hashable, size: int, error: ua.UaStatusCodeError) -> bool:
        """Whether the error says that a call of this size was too large, and a smaller one can be tried."""
        if shrinks := error.code in _TOO_LARGE and size > 1:
            self.sizes[kind] = size // 2
        return shrinks


async def fitting(
    client: Client, kind: Hashable, most: int, call: Callable[[int], Awaitable[Result]]
) -> Result:
    """The result of the call, with the largest size up to `most` that the server takes."""
    while True:
        size = client.size(kind, most)
        try:
            return await call(size)
        except ua.UaStatusCodeError as error:
            if not client.shrink(kind, size, error):
                raise
            if not internals.is_open(client) and not (client.reconnect and await client.reconnect()):
                raise


async def in_chunks(
    client: Client,
    limit: int,
    call: Callable[[list[Item]], Awaitable[list[Result]]],
    items: Sequence[Item],
    kind: Hashable = None,
) -> list[Result]:
    """A result for each item. `limit` is the id of one of the server's OperationLimits.

    `kind` tells apart calls under one limit whose items differ in size.
    """
    results: list[Result] = []

    async def call_next(size: int) -> list[Result]:
        answers = await call(list(items[len(results) : len(results) + size]))
        if len(answers or ()) != size:
            raise ua.UaError("it gave the wrong number of results")
        return answers

    while left := len(items) - len(results):
        results += await fitting(client, (limit, kind), min(left, await _stated(client, limit)), call_next)
    return results


async def _stated(client: Client, limit: int) -> int:
    if limit not in client.stated:
        [answer] = await client.uaclient.read_attributes([ua.NodeId(limit)], ua.AttributeIds.Value)
        value = answer.Value.Value if answer.Value else None
        client.stated[limit] = (
            min(value, LARGEST_CALL) if isinstance(value, int) and value > 0 else LARGEST_CALL
        )
    return client.stated[limit]
