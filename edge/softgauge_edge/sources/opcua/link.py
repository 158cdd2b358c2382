"""The link to one server: keeps a feed fed through every fault, and knows when it is not.

A link of a redundant pair may stand by instead. It then keeps its session and only asks how the server is.
A server in maintenance is left altogether, as OPC 10000-4, 6.6.2.4.2 requires.
"""

import asyncio
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress

from asyncua import ua

from softgauge_edge.errors import InputError
from softgauge_edge.scheduling.clock import pause, steady
from softgauge_edge.scheduling.tasks import race
from softgauge_edge.sources.opcua.calls import Client
from softgauge_edge.sources.opcua.connection import FAULTS, RETRY, Connection, LinkError, renew_channel
from softgauge_edge.sources.opcua.items import Items
from softgauge_edge.sources.opcua.notifications import Malformed, Message
from softgauge_edge.sources.opcua.redundancy import MAINTENANCE, seconds_until_return, service_level
from softgauge_edge.sources.opcua.subscription import Subscription, SubscriptionLost, SubscriptionPart
from softgauge_edge.sources.opcua.timing import OVERDUE, LinkTiming
from softgauge_edge.sources.tags import WAITING, Feed

log = logging.getLogger(__name__)

ROUND = 2.0
"""Seconds between probes of the server, and between rounds of retrying and auditing items."""
PAIR_ROUND = 1.0
"""Seconds between probes of a server that has a twin."""
LEEWAY = 0.1
"""Seconds by which a round may move, to share its waking with a message."""
FIRST_ABSENCE, LONGEST_ABSENCE = 10.0, 300.0
"""Seconds between visits to a server in maintenance that gives no time for its return. They double."""

_START_TIME = ua.NodeId(ua.ObjectIds.Server_ServerStatus_StartTime)


class _InMaintenance(Exception):
    def __init__(self, returns_in: float) -> None:
        self.returns_in = returns_in


class Link:
    def __init__(self, connection: Connection, feed: Feed, on_news: Callable[[], None]) -> None:
        """`on_news` is called when the link learns how its server is."""
        self.connection, self._feed, self._on_news = connection, feed, on_news
        self.endpoint, self._paired = connection.server.endpoint, connection.server.paired
        self.active = not self._paired
        self.problem = f"Connecting to {self.endpoint}."
        """Empty while the link is live, or stands by."""
        self.level: int | None = None
        """The server's ServiceLevel, while it answers."""
        self.failures = self.connections = 0
        self.let_down = -math.inf
        """When its server last refused or lost a subscription."""
        self.failing = False
        """It went dark by a fault while it was active, and has not answered as a standby since."""
        self.was_read = False
        self.timing = LinkTiming()
        self._wanted: Mapping[int, float] = {}
        self._interval = self._asked_interval = 1.0
        self.subscription: Subscription | None = None
        self._items: Items | None = None
        self._server_start: object = None
        self._dark_since = steady()
        self._drained = False
        """A probe sent after the link went dark has come back, so nothing older is still on its way."""
        self._caught_up: set[SubscriptionPart] = set()
        """The parts of the subscription that have sent all they had since then."""
        self._probe_now, self._tend_now, self._new_role = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._absence, self._needed = FIRST_ABSENCE, asyncio.Event()
        self._resting: dict[asyncio.Event, float] = {}

    @property
    def live(self) -> bool:
        return self.active and self._feed.live

    def want(self, sampling: Mapping[int, float], publishing: float) -> None:
        """Monitor just these columns, each at its interval."""
        self._wanted, self._interval = sampling, publishing
        self._tend_now.set()

    def set_active(self, active: bool) -> None:
        self._darken(steady())
        self.active = active
        if active:
            self.problem, self.failing = f"Subscribing at {self.endpoint}.", False
        self._new_role.set()

    def recall(self) -> None:
        """Its twin is in trouble, so a server that was left in maintenance is worth a visit now."""
        self._needed.set()

    def check(self, now: float) -> None:
        """Call before using the feed: it goes dark from the instant that a keep-alive was overdue."""
        if self.live and self.subscription:
            deadline = self.subscription.heard + self.subscription.keep_alive + OVERDUE
            if now > deadline:
                self.timing.miss()
                self._go_dark(f"{self.endpoint} has gone silent.", deadline)

    async def run(self) -> None:
        """Until it is ended. Then call `close`."""
        while True:
            began = steady()
            try:
                await self._serve()
            except _InMaintenance as maintenance:
                await self._stay_away(maintenance.returns_in)
            except Exception as error:
                spacing = self._fail(error)
                await asyncio.sleep(max(0.1, began + spacing - steady()))

    async def close(self) -> None:
        self._darken(steady())
        self.problem = "The link is closed."
        await self._leave()

    async def _serve(self) -> None:
        """Connect, and serve until a fault."""
        resumed = await self.connection.open()
        if self.level != MAINTENANCE:
            self.connections += 1
        client = self.connection.client
        [started] = await client.uaclient.read_attributes([_START_TIME], ua.AttributeIds.Value)
        if not resumed or started.Value != self._server_start:
            self.subscription, self._server_start = None, started.Value
        await race(renew_channel(client), self._play(client))

    async def _stay_away(self, returns_in: float) -> None:
        self._needed.clear()
        await self._leave()
        await asyncio.sleep(PAIR_ROUND)
        await pause(self._needed, returns_in or self._absence)
        self._absence = min(2 * self._absence, LONGEST_ABSENCE)

    async def _leave(self) -> None:
        await race(self.connection.close(), asyncio.sleep(2))
        self.connection.drop()

    def _fail(self, error: Exception) -> float:
        """Returns the least time between the starts of two attempts."""
        if not isinstance(error, (*FAULTS, InputError)):
            log.error("Unexpected error on the OPC UA link.", exc_info=error)
        self.connection.drop()
        self.level = None
        if self.active and isinstance(error, ua.UaError):
            self.let_down = steady()
        self._go_dark(self.connection.explain(error), steady())
        self.failures += 1
        return error.pause if isinstance(error, LinkError) else RETRY

    async def _play(self, client: Client) -> None:
        while True:
            if self._new_role.is_set():
                # The twin has written the feed since, so only a new subscription gives every value again.
                self._new_role.clear()
                await self._unsubscribe()
            role = self._subscribe(client) if self.active else self._stand_by(client)
            await race(self._new_role.wait(), role)

    async def _stand_by(self, client: Client) -> None:
        while True:
            await self._ask_level(client)
            if self.problem and not self.active:
                self.problem, self.failing = "", False
                log.info("%s stands by (ServiceLevel %d).", self.endpoint, self.level)
            if self.level == MAINTENANCE:
                raise _InMaintenance(await seconds_until_return(client))
            self._absence = FIRST_ABSENCE
            await asyncio.sleep(PAIR_ROUND)

    async def _subscribe(self, client: Client) -> None:
        while True:
            if self.subscription is None or self._items is None:
                self._feed.fail(self._feed.columns, WAITING)
                subscription = Subscription(client, self._deliver)
                self._asked_interval = self._interval
                await subscription.create(self._interval)
                self.subscription, self._items = subscription, Items(subscription, self._feed)
            subscription, items = self.subscription, self._items
            self.timing.heard = steady()
            try:
                await race(subscription.pump(), self._probe(subscription), self._tend(subscription, items))
            except (SubscriptionLost, Malformed) as error:
                self.let_down = steady()
                self._go_dark(f"Subscribing again at {self.endpoint}, because {error}.", steady())
            await self._unsubscribe()
            await asyncio.sleep(0.25)

    async def _unsubscribe(self) -> None:
        subscription, self.subscription = self.subscription, None
        if subscription:
            with suppress(ua.UaStatusCodeError):
                await subscription.delete()

    def _deliver(self, part: SubscriptionPart, message: Message, more: bool) -> None:
        if self._new_role.is_set() or not self.subscription:
            return
        now = steady()
        # The whole process may have been stopped, with this message waiting in the socket.
        self.check(now)
        if part is self.subscription.parts[0]:
            self.timing.hear(now, self.subscription.keep_alive, reports=bool(message.changes) and not more)
        for changes in message.changes:
            self._feed.receive(changes, now)
        for wake, soonest in self._resting.items():
            if now > soonest:
                wake.set()
        if self._feed.live or not self._drained or more:
            return
        self._caught_up.add(part)
        if self._caught_up.issuperset(self.subscription.parts):
            self._feed.set_live(True, now)
            self.problem, self.failing, self.was_read = "", False, True
            log.info("Receiving from %s (security: %s).", self.endpoint, self.connection.security)

    def _go_dark(self, problem: str, since: float) -> None:
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem
        self.failing = self.active
        self._darken(since)
        self._on_news()

    def _darken(self, since: float) -> None:
        self._drained, self._dark_since = False, steady()
        self._caught_up.clear()
        if self.live:
            self._feed.set_live(False, since)
        self._probe_now.set()

    async def _ask_level(self, client: Client) -> None:
        with self.timing.probing():
            self.level = await service_level(client, self.connection.server)
        self._on_news()

    async def _rest(self, wake: asyncio.Event, seconds: float) -> None:
        self._resting[wake] = steady() + seconds - LEEWAY
        try:
            await pause(wake, seconds + LEEWAY)
        finally:
            del self._resting[wake]

    async def _probe(self, subscription: Subscription) -> None:
        """Measure the round trip, and tell a dead subscription from a dead link."""
        while True:
            self._probe_now.clear()
            sent = steady()
            await self._ask_level(subscription.client)
            if max(subscription.heard, self._dark_since) < sent - subscription.keep_alive - OVERDUE:
                raise SubscriptionLost("the server answers but publishes nothing")
            self._drained = sent >= self._dark_since
            await self._rest(self._probe_now, PAIR_ROUND if self._paired else ROUND)

    async def _tend(self, subscription: Subscription, items: Items) -> None:
        while True:
            self._tend_now.clear()
            if self._interval != self._asked_interval:
                interval = self._interval
                await subscription.change_interval(interval)
                self._asked_interval = interval
            if self.live:
                # A slow device behind the server must not cost the other tags their link.
                with suppress(TimeoutError, ua.UaStatusCodeError):
                    await items.audit()
            try:
                await items.sync(self._wanted)
            except (ua.uaerrors.BadSubscriptionIdInvalid, TimeoutError) as error:
                # After a timeout there may be items whose ids we never learnt.
                raise SubscriptionLost("the server did not take the monitored items") from error
            await self._rest(self._tend_now, min(ROUND + items.failing / 250, 10))
