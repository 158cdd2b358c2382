"""A session's subscription: its Publish requests, and the messages that went missing.

A server may cap the items of one subscription, so this one can grow further parts. Each is a subscription of
the server's, with an id and a sequence of its own. They share their rates and the session's requests.
"""

import asyncio
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from asyncua import ua
from asyncua.ua import uaerrors
from asyncua.ua.ua_binary import struct_from_binary

from softgauge_edge.scheduling.clock import steady
from softgauge_edge.scheduling.tasks import race
from softgauge_edge.sources.opcua.calls import Client
from softgauge_edge.sources.opcua.connection import SESSION_TIMEOUT
from softgauge_edge.sources.opcua.internals import send, send_encoded
from softgauge_edge.sources.opcua.notifications import Message, decode_publish, decode_republish

KEEP_ALIVE = 1.0
"""Seconds. Keep-alives are what tells a constant tag from a dead link."""
REQUESTS = 4
"""Publish requests kept at the server, so that messages flow while answers cross a slow link."""
MOST_PARTS = 200
LONGEST_GAP = 100
LARGEST_MESSAGE = 16384
"""Values."""

_LAST_SEQUENCE = 2**32 - 1
_PUBLISH = ua.ObjectIds.PublishRequest_Encoding_DefaultBinary


class SubscriptionLost(ua.UaError):
    """The session is sound, but only a new subscription can give current values."""


def acknowledgements(messages: list[tuple[int, int]]) -> bytes:
    """The parameters of a Publish request. A message is its subscription's id and its sequence number."""
    pairs = [struct.pack("<II", *message) for message in messages]
    return b"".join([struct.pack("<i", len(pairs)), *pairs])


@dataclass(eq=False)
class SubscriptionPart:
    id: int
    next: int = 1
    heard: float = field(default_factory=steady)


class Subscription:
    def __init__(self, client: Client, deliver: Callable[[SubscriptionPart, Message, bool], None]) -> None:
        """`deliver` gets each message of a part once and in order, and whether more of them are waiting."""
        self.client, self._deliver = client, deliver
        self.parts: list[SubscriptionPart] = []
        self.interval = self.keep_alive = self._asked = KEEP_ALIVE
        self.lag = 0.0
        """By how much the server has lengthened the interval."""
        self._by_id: dict[int, SubscriptionPart] = {}
        self._unacknowledged: list[tuple[int, int]] = []
        self._in_order, self._growing, self._grown = asyncio.Lock(), asyncio.Lock(), asyncio.Condition()
        self._askers = 0
        self._largest = client.size("publish", LARGEST_MESSAGE)

    @property
    def heard(self) -> float:
        """When the part that has been silent longest was last heard."""
        return min(part.heard for part in self.parts)

    async def create(self, interval: float) -> None:
        self._asked = interval
        await self._add_part()

    async def grow(self) -> SubscriptionPart | None:
        """A further part, if the server allows one."""
        if len(self.parts) >= MOST_PARTS:
            return None
        try:
            return await self._add_part()
        except ua.UaStatusCodeError:  # Whatever it gives as its reason, the other parts go on.
            return None

    async def change_interval(self, interval: float) -> None:
        for part in self.parts:
            await self._settle(part, interval, await self._modify(part, interval))
        self._asked = interval

    async def delete(self) -> None:
        await self.client.uaclient.delete_subscriptions(list(self._by_id))

    async def pump(self) -> None:
        """Deliver messages until the link or the subscription fails."""
        self._askers = 0
        for part in self.parts:
            part.heard = steady()
        await race(*(self._ask() for _ in range(REQUESTS)), self._ask_for_parts_after(1))

    async def _ask_for_parts_after(self, count: int) -> None:
        """Each further part adds two requests, so that none waits for another's answer."""
        async with self._grown:
            await self._grown.wait_for(lambda: len(self.parts) > count)
        await race(self._ask(), self._ask(), self._ask_for_parts_after(count + 1))

    async def _add_part(self) -> SubscriptionPart:
        # Not through `uaclient.create_subscription`, which starts a Publish loop of its own.
        request, rates = ua.CreateSubscriptionRequest(), self._rates(self._asked)
        request.Parameters = ua.CreateSubscriptionParameters(PublishingEnabled=True, **rates)
        async with self._growing:
            response = struct_from_binary(ua.CreateSubscriptionResponse, await send(self.client, request))
            response.ResponseHeader.ServiceResult.check()
            part = SubscriptionPart(response.Parameters.SubscriptionId)
            self.parts.append(part)
            self._by_id[part.id] = part
        async with self._grown:
            self._grown.notify_all()
        await self._settle(part, self._asked, response.Parameters)
        return part

    async def _settle(self, part: SubscriptionPart, asked: float, granted: Any) -> None:
        """The rates are those of the slowest part."""
        if granted.RevisedPublishingInterval > 1100 * asked:
            # Keep-alives are counted in intervals, so a longer interval needs a smaller count.
            granted = await self._modify(part, granted.RevisedPublishingInterval / 1000)
        interval = max(granted.RevisedPublishingInterval / 1000, 0.001)
        keep_alive = interval * max(granted.RevisedMaxKeepAliveCount, 1)
        if part is not self.parts[0]:
            interval, keep_alive = max(interval, self.interval), max(keep_alive, self.keep_alive)
        self.interval, self.keep_alive, self.lag = interval, keep_alive, max(interval - asked, 0.0)

    async def _modify(self, part: SubscriptionPart, interval: float) -> ua.ModifySubscriptionResult:
        parameters = ua.ModifySubscriptionParameters(SubscriptionId=part.id, **self._rates(interval))
        return await self.client.uaclient.update_subscription(parameters)

    async def _ask(self) -> None:
        self._askers += 1
        while True:
            parameters, self._unacknowledged = acknowledgements(self._unacknowledged), []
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
            if part := self._by_id.get(sender) or await self._newcomer(sender):
                async with self._in_order:
                    await self._accept(part, message, more)
            else:
                # One of ours whose creation or deletion went unanswered. It would live on these requests.
                await self.client.uaclient.delete_subscriptions([sender])

    async def _newcomer(self, sender: int) -> SubscriptionPart | None:
        """A part's first message can be read before the answer that gives its id."""
        async with self._growing:
            return self._by_id.get(sender)

    async def _accept(self, part: SubscriptionPart, message: Message, more: bool) -> None:
        if message.ended:
            raise SubscriptionLost("the server ended the subscription")
        gap = (message.sequence - part.next) % _LAST_SEQUENCE
        if gap >= _LAST_SEQUENCE - LONGEST_GAP:
            # Seen before. Some servers number a keep-alive after their last message, so it still counts.
            if message.keep_alive:
                self._hand_on(part, message, more)
            return
        if gap > LONGEST_GAP:
            raise SubscriptionLost("too many messages were lost")
        for _ in range(gap):
            self._take(part, await self._fetch_again(part), more=True)
        if message.keep_alive:
            self._hand_on(part, message, more)
        else:
            self._take(part, message, more)

    def _take(self, part: SubscriptionPart, message: Message, more: bool) -> None:
        self._unacknowledged.append((part.id, part.next))
        part.next = part.next % _LAST_SEQUENCE + 1
        self._hand_on(part, message, more)

    def _hand_on(self, part: SubscriptionPart, message: Message, more: bool) -> None:
        self._deliver(part, message, more)
        part.heard = steady()

    async def _fetch_again(self, part: SubscriptionPart) -> Message:
        request = ua.RepublishRequest()
        request.Parameters = ua.RepublishParameters(part.id, part.next)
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
