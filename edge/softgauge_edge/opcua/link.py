"""The link to the plant: keeps the tag table fed through every fault, and knows when it is not."""

import asyncio
import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress

from asyncua import Client, ua

from softgauge_edge.clock import pause, steady
from softgauge_edge.errors import InputError
from softgauge_edge.opcua.connection import FAULTS, RETRY, Connection, LinkError, renew_channel
from softgauge_edge.opcua.items import Items
from softgauge_edge.opcua.notifications import Malformed, Message
from softgauge_edge.opcua.subscription import Subscription, SubscriptionLost
from softgauge_edge.opcua.table import WAITING, TagTable

log = logging.getLogger(__name__)

OVERDUE = 1.5
"""Seconds that a keep-alive may be late before every tag is unavailable."""
ROUND = 2.0
"""Seconds between probes of the server, and between rounds of retrying and auditing items."""

TOGETHER = 0.01
"""Seconds. Messages this close were read in one go."""

_STATE = ua.NodeId(ua.ObjectIds.Server_ServerStatus_State)
_START_TIME = ua.NodeId(ua.ObjectIds.Server_ServerStatus_StartTime)
_OUT_OF_SERVICE = (
    ua.ServerState.Failed,
    ua.ServerState.Suspended,
    ua.ServerState.Shutdown,
    ua.ServerState.CommunicationFault,
)


class Link:
    def __init__(self, connection: Connection, table: TagTable) -> None:
        self.connection, self._table = connection, table
        self.problem = f"Connecting to {connection.settings.endpoint}."
        """Empty while the link is live."""
        self.failures = self.connections = 0
        self._wanted: Mapping[int, float] = {}
        self._interval = self._asked_interval = 1.0
        self._subscription: Subscription | None = None
        self._items: Items | None = None
        self._server_start: object = None
        self._heard = self._dark_since = steady()
        self._bunch, self._before_bunch = 0, self._heard
        """How many reports were last read in one go, and when the link was heard before that."""
        self._drained = False
        """A probe sent after the link went dark has come back, so nothing older is still on its way."""
        self._round_trip, self._probe_sent = 0.0, 0.0
        self._late, self._late_until = 0.0, 0.0
        """How overdue a recent message was. Ticks before it read stale values, which lags still hold."""
        self._probe_now, self._tend_now = asyncio.Event(), asyncio.Event()

    @property
    def client(self) -> Client | None:
        """For other reads, while the link is live."""
        return None if self.problem else self.connection.client

    @property
    def delay(self) -> float:
        """The seconds that a value takes to get here: half of a round trip, or as long as one just took."""
        now = steady()
        round_trip = max(self._round_trip, now - self._probe_sent if self._probe_sent else 0.0)
        return max(round_trip / 2, self._late if now < self._late_until else 0.0)

    async def backlog(self) -> float:
        """For how long reports had lain unread until now, as they do when the process is stopped."""
        if not self._subscription:
            return 0.0
        usual = 2 * self._subscription.interval
        if steady() - self._heard > usual:
            # What is in the socket takes three turns of the loop to be delivered.
            for _ in range(3):
                await asyncio.sleep(0)
        unread = self._heard - self._before_bunch
        return unread if self._bunch > 1 and unread > usual and steady() - self._heard < TOGETHER else 0.0

    def want(self, sampling: Mapping[int, float], publishing: float) -> None:
        """Monitor just these columns, each at its interval."""
        self._wanted, self._interval = sampling, publishing
        self._tend_now.set()

    def check(self, now: float) -> None:
        """Call before using the table: it goes dark from the instant that a keep-alive was overdue."""
        if self._table.live and self._subscription:
            deadline = self._heard + self._subscription.keep_alive + OVERDUE
            if now > deadline:
                self._go_dark(f"{self.connection.settings.endpoint} has gone silent.", deadline)

    async def run(self) -> None:
        """Until cancelled, which closes the session."""
        try:
            while True:
                began = steady()
                try:
                    await self._serve()
                except Exception as group:
                    spacing = self._fail(next(_leaves(group)))
                    await asyncio.sleep(max(0.1, began + spacing - steady()))
        finally:
            self._go_dark("The link is closed.", steady(), quietly=True)
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await self.connection.close()
            self.connection.drop()

    async def _serve(self) -> None:
        """Connect, and serve until a fault."""
        resumed = await self.connection.open()
        self.connections += 1
        client = self.connection.client
        [started] = await client.uaclient.read_attributes([_START_TIME], ua.AttributeIds.Value)
        if not resumed or started.Value != self._server_start:
            self._subscription, self._server_start = None, started.Value
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(renew_channel(client))
            tasks.create_task(self._subscribe(client))

    def _fail(self, error: BaseException) -> float:
        """Returns the least time between the starts of two attempts."""
        if not isinstance(error, (*FAULTS, InputError)):
            log.error("Unexpected error on the OPC UA link.", exc_info=error)
        self.connection.drop()
        self._go_dark(self.connection.explain(error), steady())
        self.failures += 1
        return error.pause if isinstance(error, LinkError) else RETRY

    async def _subscribe(self, client: Client) -> None:
        while True:
            if self._subscription is None or self._items is None:
                self._table.fail(range(len(self._table.rows)), WAITING)
                subscription = Subscription(client, self._deliver)
                self._asked_interval = self._interval
                await subscription.create(self._interval)
                self._subscription, self._items = subscription, Items(subscription, self._table)
            subscription, lost = self._subscription, None
            self._heard = steady()
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(subscription.pump())
                    tasks.create_task(self._probe(subscription))
                    tasks.create_task(self._tend(subscription, self._items))
            except* (SubscriptionLost, Malformed) as group:
                lost = next(_leaves(group))
            self._go_dark(f"Subscribing again, because {lost}.", steady())
            self._subscription = None
            with suppress(ua.UaStatusCodeError):
                await subscription.delete()
            await asyncio.sleep(0.25)

    def _deliver(self, message: Message, more: bool) -> None:
        now = steady()
        # The whole process may have been stopped, with this message waiting in the socket.
        self.check(now)
        late = min(now - self._heard - self._subscription.keep_alive, OVERDUE) if self._subscription else 0.0
        if now + late > self._late_until:
            self._late, self._late_until = late, now + late
        if now - self._heard > TOGETHER:
            self._bunch, self._before_bunch = 0, self._heard
        self._bunch += bool(message.changes) and not more
        self._heard = now
        for changes in message.changes:
            self._table.receive(changes, now)
        if not self._table.live and self._drained and not more:
            self._table.set_live(True, now)
            self.problem = ""
            endpoint, security = self.connection.settings.endpoint, self.connection.security
            log.info("Receiving from %s (security: %s).", endpoint, security)

    def _go_dark(self, problem: str, since: float, quietly: bool = False) -> None:
        if problem != self.problem and not quietly:
            log.warning("%s", problem)
        self.problem, self._drained, self._dark_since = problem, False, steady()
        if self._table.live:
            self._table.set_live(False, since)
        self._probe_now.set()

    async def _probe(self, subscription: Subscription) -> None:
        """Measure the round trip, and tell a dead subscription from a dead link."""
        while True:
            self._probe_now.clear()
            self._probe_sent = sent = steady()
            [state] = await subscription.client.uaclient.read_attributes([_STATE], ua.AttributeIds.Value)
            self._round_trip, self._probe_sent = steady() - sent, 0.0
            if state.Value and state.Value.Value in _OUT_OF_SERVICE:
                name = ua.ServerState(state.Value.Value).name
                raise LinkError(f"{self.connection.settings.endpoint} reports its state as {name}.")
            if max(self._heard, self._dark_since) < sent - subscription.keep_alive - OVERDUE:
                raise SubscriptionLost("the server answers but publishes nothing")
            self._drained = sent >= self._dark_since
            await pause(self._probe_now, ROUND)

    async def _tend(self, subscription: Subscription, items: Items) -> None:
        while True:
            self._tend_now.clear()
            if self._interval != self._asked_interval:
                interval = self._interval
                await subscription.change_interval(interval)
                self._asked_interval = interval
            if self._table.live:
                # A slow device behind the server must not cost the other tags their link.
                with suppress(TimeoutError, ua.UaStatusCodeError):
                    await items.audit()
            try:
                await items.sync(self._wanted)
            except (ua.uaerrors.BadSubscriptionIdInvalid, TimeoutError) as error:
                # After a timeout there may be items whose ids we never learnt.
                raise SubscriptionLost("the server did not take the monitored items") from error
            except ua.uaerrors.BadTooManyMonitoredItems:
                log.warning("The server allows no more monitored items. Raise its limit, or use fewer tags.")
            await pause(self._tend_now, min(ROUND + items.failing / 250, 10))


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from _leaves(member)
    else:
        yield error
