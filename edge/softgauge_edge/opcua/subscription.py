"""One subscription: its Publish requests, and the messages that went missing."""

import asyncio
import math
import struct
from collections.abc import Callable
from typing import Any

from asyncua import ua
from asyncua.ua import uaerrors
from asyncua.ua.ua_binary import struct_from_binary

from softgauge_edge.opcua.calls import Client
from softgauge_edge.opcua.connection import SESSION_TIMEOUT
from softgauge_edge.opcua.internals import send, send_encoded
from softgauge_edge.opcua.notifications import Message, decode_publish, decode_republish
from softgauge_edge.tasks import race

KEEP_ALIVE = 1.0
"""Seconds. Keep-alives are what tells a constant tag from a dead link."""
REQUESTS = 4
"""Publish requests kept at the server, so that messages flow while answers cross a slow link."""
LONGEST_GAP = 100
LARGEST_MESSAGE = 16384
"""Values."""

_LAST_SEQUENCE = 2**32 - 1
_PUBLISH = ua.ObjectIds.PublishRequest_Encoding_DefaultBinary


class SubscriptionLost(ua.UaError):
    """The session is sound, but only a new subscription can give current values."""


def acknowledgements(subscription: int, sequences: list[int]) -> bytes:
    """The parameters of a Publish request."""
    pairs = [struct.pack("<II", subscription, sequence) for sequence in sequences]
    return b"".join([struct.pack("<i", len(pairs)), *pairs])


class Subscription:
    def __init__(self, client: Client, deliver: Callable[[Message, bool], None]) -> None:
        """`deliver` gets each message once and in order, and whether the server has more waiting."""
        self.client, self._deliver = client, deliver
        self.id = 0
        self.interval = self.keep_alive = KEEP_ALIVE
        self.lag = 0.0
        """By how much the server has lengthened the interval."""
        self._next = 1
        self._unacknowledged: list[int] = []
        self._in_order = asyncio.Lock()
        self._askers = 0
        self._largest = client.size("publish", LARGEST_MESSAGE)

    async def create(self, interval: float) -> None:
        # Not through `uaclient.create_subscription`, which starts a Publish loop of its own.
        request = ua.CreateSubscriptionRequest()
        request.Parameters = ua.CreateSubscriptionParameters(PublishingEnabled=True, **self._rates(interval))
        response = struct_from_binary(ua.CreateSubscriptionResponse, await send(self.client, request))
        response.ResponseHeader.ServiceResult.check()
        self.id = response.Parameters.SubscriptionId
        await self._settle(interval, response.Parameters)

    async def change_interval(self, interval: float) -> None:
        await self._settle(interval, await self._modify(interval))

    async def delete(self) -> None:
        await self.client.uaclient.delete_subscriptions([self.id])

    async def pump(self) -> None:
        """Deliver messages until the link or the subscription fails."""
        self._askers = REQUESTS
        await race(*(self._ask() for _ in range(REQUESTS)))

    async def _settle(self, asked: float, granted: Any) -> None:
        if granted.RevisedPublishingInterval > 1100 * asked:
            # Keep-alives are counted in intervals, so a longer interval needs a smaller count.
            granted = await self._modify(granted.RevisedPublishingInterval / 1000)
        self.interval = max(granted.RevisedPublishingInterval / 1000, 0.001)
        self.lag = max(self.interval - asked, 0.0)
        self.keep_alive = self.interval * max(granted.RevisedMaxKeepAliveCount, 1)

    async def _modify(self, interval: float) -> ua.ModifySubscriptionResult:
        parameters = ua.ModifySubscriptionParameters(SubscriptionId=self.id, **self._rates(interval))
        return await self.client.uaclient.update_subscription(parameters)

    async def _ask(self) -> None:
        while True:
            parameters, self._unacknowledged = acknowledgements(self.id, self._unacknowledged), []
            try:
                sender, more, message = decode_publish(await send_encoded(self.client, _PUBLISH, parameters))
            except (uaerrors.BadTimeout, uaerrors.BadTooManyPublishRequests) as error:
                if isinstance(error, uaerrors.BadTooManyPublishRequests) and self._askers > 1:
                    self._askers -= 1
                    await asyncio.Event().wait()
                await asyncio.sleep(self.interval)
                continue
            except uaerrors.BadNoSubscription as error:
                raise SubscriptionLost("the server dropped the subscription") from error
            except ua.UaStatusCodeError as error:
                if self.client.shrink("publish", self._largest, error):
                    raise SubscriptionLost("a message was too large") from error
                raise
            if sender == self.id:
                async with self._in_order:
                    await self._accept(message, more)
            else:
                # One of ours whose creation or deletion went unanswered. It would live on these requests.
                await self.client.uaclient.delete_subscriptions([sender])

    async def _accept(self, message: Message, more: bool) -> None:
        if message.ended:
            raise SubscriptionLost("the server ended the subscription")
        gap = (message.sequence - self._next) % _LAST_SEQUENCE
        if gap >= _LAST_SEQUENCE - LONGEST_GAP:
            # Seen before. Some servers number a keep-alive after their last message, so it still counts.
            if message.keep_alive:
                self._deliver(message, more)
            return
        if gap > LONGEST_GAP:
            raise SubscriptionLost("too many messages were lost")
        for _ in range(gap):
            self._take(await self._fetch_again(self._next), more=True)
        if message.keep_alive:
            self._deliver(message, more)
        else:
            self._take(message, more)

    def _take(self, message: Message, more: bool) -> None:
        self._unacknowledged.append(self._next)
        self._next = self._next % _LAST_SEQUENCE + 1
        self._deliver(message, more)

    async def _fetch_again(self, sequence: int) -> Message:
        request = ua.RepublishRequest()
        request.Parameters = ua.RepublishParameters(self.id, sequence)
        try:
            return decode_republish(await send(self.client, request))
        except ua.UaStatusCodeError as error:
            # It may have held the last change of a tag that is now constant.
            raise SubscriptionLost("the server no longer has a lost message") from error

    def _rates(self, interval: float) -> dict[str, Any]:
        return {
            "RequestedPublishingInterval": 1000 * interval,
            "RequestedMaxKeepAliveCount": max(1, math.floor(KEEP_ALIVE / interval + 1e-6)),
            "RequestedLifetimeCount": max(3, math.ceil(SESSION_TIMEOUT / interval)),
            "MaxNotificationsPerPublish": self._largest,
        }
