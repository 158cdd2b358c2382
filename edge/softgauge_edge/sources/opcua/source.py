"""An OPC UA server, or a redundant pair, as a source.

A pair is kept in warm failover: there is a session with both servers, and a subscription at one.
"""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from softgauge_edge.errors import InputError
from softgauge_edge.scheduling.clock import pause, steady
from softgauge_edge.scheduling.tasks import end
from softgauge_edge.sources.late_tags import LateTags
from softgauge_edge.sources.opcua import nodes
from softgauge_edge.sources.opcua.calls import Client
from softgauge_edge.sources.opcua.certificates import expiry_warnings
from softgauge_edge.sources.opcua.connection import Connection
from softgauge_edge.sources.opcua.history import recent_history
from softgauge_edge.sources.opcua.link import Link
from softgauge_edge.sources.opcua.redundancy import HEALTHY, NO_DATA, Grade, ServerRank, describe_level
from softgauge_edge.sources.opcua.settings import Server
from softgauge_edge.sources.opcua.timing import OVERDUE
from softgauge_edge.sources.opcua.values import as_reading, status_name
from softgauge_edge.sources.source import (
    DEFAULT_SOURCE,
    Delay,
    HistoryPage,
    NodeValue,
    ServerReport,
    SourceReport,
    TagSource,
)
from softgauge_edge.sources.tags import Feed

log = logging.getLogger(__name__)

HEAD_START, LONG_HEAD_START = 1.0, 3.0
"""Seconds that a start waits for the second server once the first has answered as healthy, or otherwise."""
PROBATION = 30.0
"""Seconds for which a server that could not keep up a subscription ranks below a twin that works."""
LOOK = 0.5
DAY = 86400.0


class OpcuaSource:
    def __init__(self, servers: Sequence[Server], state_dir: Path) -> None:
        self._servers, self._state_dir = servers, state_dir
        self._connections = [Connection(server, state_dir) for server in servers]
        self._links: list[Link] = []
        self._tasks: list[asyncio.Task[None]] = []
        self._failovers = 0
        self._expiring: list[str] = []

    @property
    def failed(self) -> bool:
        return all(link.failures for link in self._links)

    def start(self, feed: Feed) -> None:
        self._feed, self._news, self._reloaded = feed, asyncio.Event(), asyncio.Event()
        self._links = [Link(connection, feed, self._news.set) for connection in self._connections]
        self._link = self._links[0]
        """The one that is active, or last was."""
        self._late = LateTags(self._state_dir / "late" / f"{self._servers[0].source}.json", feed.clocks)
        jobs = [*(link.run() for link in self._links), self._watch_certificates(), self._late.keep()]
        if len(self._links) > 1:
            jobs.append(self._keep_the_best())
        self._tasks = [asyncio.create_task(job) for job in jobs]

    def want(self, sampling: Mapping[int, float], publishing: float) -> None:
        for link in self._links:
            link.want(sampling, publishing)
        self._reloaded.set()

    async def delay(self) -> Delay:
        link = self._link
        unread = await link.timing.unread(link.subscription.interval) if link.subscription else 0.0
        link.check(steady())
        behind = self._feed.behind(link.endpoint, steady()) if link.live else None
        # After a failover, lags still hold what was read while the twin was going silent.
        overdue = max(each.timing.take_overdue() for each in self._links)
        return Delay(self._transit(), unread, overdue, behind)

    async def read(self, texts: Sequence[str], /) -> list[NodeValue]:
        client = self._client()
        return [as_reading(value) for value in await nodes.read(client, await nodes.resolve(client, texts))]

    async def history(self, node: str, start: int, end: int, period: float) -> HistoryPage | None:
        return await recent_history(
            self._client(), node, start, end, period, self._feed.clocks.least_age(node)
        )

    def status_name(self, status: int) -> str:
        return status_name(status)

    def report(self) -> SourceReport:
        name, live = self._servers[0].source, self._link.live
        # Some servers stand by at a low level by design, so that is no trouble while the other is read.
        troubles = [link.problem if live and not link.active else _trouble(link) for link in self._links]
        troubles = list(filter(None, troubles))
        delay = max(self._transit() + self._feed.longest_lag, self._feed.clocks.furthest_behind)
        return SourceReport(
            name=name,
            title="OPC UA" if name == DEFAULT_SOURCE else f"OPC UA {name}",
            endpoint=self._link.endpoint,
            connected=live,
            problem="" if live else " ".join(troubles) or "Choosing a server.",
            warnings=[*([f"In a redundant pair: {t}" for t in troubles] if live else []), *self._expiring],
            security=self._link.connection.security,
            reconnects=sum(max(link.connections - 1, 0) for link in self._links),
            failovers=self._failovers,
            samples=self._feed.count,
            delay_s=delay if live else 0.0,
            servers=[_server_report(link) for link in self._links],
        )

    def same_as(self, other: TagSource) -> bool:
        return isinstance(other, OpcuaSource) and self._made_from() == other._made_from()

    async def close(self) -> None:
        await end(self._tasks)
        await asyncio.gather(*(link.close() for link in self._links), self._late.save())

    def _made_from(self) -> list[object]:
        return [connection.made_from for connection in self._connections]

    def _client(self) -> Client:
        if not self._link.live:
            raise ConnectionError("the link is down")
        return self._link.connection.client

    def _transit(self) -> float:
        link, subscription = self._link, self._link.subscription
        if not (link.live and subscription):
            return 0.0
        return link.timing.round_trip / 2 + subscription.lag

    async def _watch_certificates(self) -> None:
        while True:
            self._reloaded.clear()
            with suppress(InputError):  # The link reports a certificate that cannot be read.
                self._expiring = await asyncio.to_thread(expiry_warnings, self._servers, self._state_dir)
            for warning in self._expiring:
                log.warning("%s", warning)
            await pause(self._reloaded, DAY)

    async def _hear_both(self) -> None:
        unanswered_at = steady()
        while any(link.level is None and not link.failures for link in self._links):
            levels = [link.level for link in self._links if link.level is not None]
            if not levels:
                unanswered_at = steady()
            elif steady() - unanswered_at > (HEAD_START if max(levels) >= HEALTHY else LONG_HEAD_START):
                return
            await asyncio.sleep(0.02)

    async def _keep_the_best(self) -> None:
        await self._hear_both()
        while True:
            self._news.clear()
            used = self._link
            used.check(steady())
            if used.active and used.level is not None and used.level <= NO_DATA:
                log.warning("%s", _trouble(used))
                used.set_active(False)
            if not used.active or _rank(used).grade <= Grade.FAILING:
                for link in self._links:
                    link.recall()
            best = max(self._links, key=_rank)
            if _rank(best).displaces(_rank(used) if used.active else ServerRank(Grade.UNUSABLE, 0)):
                if best is not used and any(link.was_read for link in self._links):
                    self._failovers += 1
                    cause = _trouble(used) or f"{used.endpoint} is slow to answer."
                    log.warning("Failing over to %s. %s", best.endpoint, cause)
                if used.active:
                    used.set_active(False)
                best.set_active(True)
                self._link = best
            await pause(self._news, LOOK)


def _rank(link: Link) -> ServerRank:
    if link.failing or link.timing.round_trip > OVERDUE:
        return ServerRank.of(link.level, Grade.FAILING)
    on_probation = not link.live and steady() - link.let_down < PROBATION
    return ServerRank.of(link.level, Grade.ON_PROBATION if on_probation else Grade.HEALTHY)


def _trouble(link: Link) -> str:
    if link.level is not None and link.level < HEALTHY and not link.problem:
        return describe_level(link.connection.server, link.level)
    return link.problem


def _server_report(link: Link) -> ServerReport:
    return ServerReport(
        endpoint=link.endpoint,
        state="down" if link.problem else "active" if link.active else "standby",
        problem=link.problem,
        service_level=link.level if link.connection.server.paired else None,
    )
