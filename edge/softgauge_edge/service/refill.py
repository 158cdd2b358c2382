"""Lag buffers refilled from the server's history, so that a slow sensor is not blind after a gap."""

import asyncio
import dataclasses
import logging
from datetime import datetime

import numpy as np
from asyncua import Client, ua

from softgauge_edge.config import TagMapping
from softgauge_edge.durations import to_ns
from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block, Grid
from softgauge_edge.engine.quality import BAD
from softgauge_edge.opcua import nodes
from softgauge_edge.opcua.history import Page, read_pages
from softgauge_edge.opcua.values import instant, reading
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group

log = logging.getLogger(__name__)

WORTHWHILE = 10.0
"""Seconds. Buffers that fill sooner are not worth a read of history."""
MOST_SAMPLES = 100_000
"""For one tag, and ticks for one sensor. Buffers with more behind them refill from live values."""
PATIENCE = 120.0
CHUNK = 1024

_CLOCK = [ua.ObjectIds.Server_ServerStatus_CurrentTime, ua.ObjectIds.Server_ServerStatus_StartTime]


async def refill(group: Group, client: Client, now: int) -> None:
    """Refill the group's cold sensors as far as the server's history allows. The group goes on ticking."""
    cold, group.cold = group.cold, set()
    reaches = {name: group.sensors[name].reach for name in cold}
    names = sorted(name for name in cold if WORTHWHILE / group.period <= reaches[name] <= MOST_SAMPLES)
    if not names:
        return
    end = group.engine.tick
    first = end - max(reaches[name] for name in names) - 2
    recent: list[Block] = []
    group.recent, refilled = recent, []
    try:
        async with asyncio.timeout(PATIENCE):
            history = await _History.open(client, now, (first - 1) * to_ns(group.period), group.period)
            for name in names:
                sensor = group.sensors[name]
                pages = await history.pages(list(sensor.tags.values()))
                engine = await asyncio.to_thread(_replay, sensor, pages, first, end) if pages else None
                # A step of the clock ends the collection of blocks.
                if engine and group.recent is recent:
                    _catch_up(group, name, engine, recent)
                    refilled.append(name)
    except Exception as error:  # Whatever a server sends as history, live estimates go on.
        log.warning("Reading the server's history was cut short (%r).", error)
    finally:
        group.recent = None
    if refilled:
        log.info("Refilled from the server's history: %s.", _listed(refilled))
    if left := [name for name in names if name not in refilled]:
        log.info("The server has no usable history for %s. Live values will fill the buffers.", _listed(left))


class _History:
    """Tags' recorded values from `start` on, by the gateway's clock and in the training data's units."""

    def __init__(self, client: Client, skew: int, started: int, start: int, now: int, period: float) -> None:
        self._client, self._skew, self._started = client, skew, started
        self._start, self._now, self._period = start, now, to_ns(period)
        self._read: dict[TagMapping, Page | None] = {}

    @classmethod
    async def open(cls, client: Client, now: int, start: int, period: float) -> "_History":
        answers = await nodes.read(client, [ua.NodeId(node) for node in _CLOCK], limit=len(_CLOCK))
        current, started = (answer.Value.Value if answer.Value else None for answer in answers)
        if not isinstance(current, datetime) or not isinstance(started, datetime):
            raise ua.UaError("the server does not tell its time")
        skew = instant(current) - now
        return cls(client, skew, max(instant(started) - skew, 0), start, now, period)

    async def pages(self, mappings: list[TagMapping]) -> list[Page] | None:
        """None unless every tag has a history."""
        pages = []
        for mapping in mappings:
            if mapping not in self._read:
                try:
                    self._read[mapping] = await self._fetch(mapping)
                except ua.UaStatusCodeError:
                    self._read[mapping] = None
            if (page := self._read[mapping]) is None:
                return None
            pages.append(page)
        return pages

    async def _fetch(self, mapping: TagMapping) -> Page | None:
        [node] = await nodes.resolve(self._client, [mapping.node])
        [live] = await nodes.read(self._client, [node], limit=1)
        start, end = self._start + self._skew, self._now + self._skew
        # Values stamped by a clock that runs ahead of the server's would pass for newer than they are.
        if node is None or (
            live.SourceTimestamp and instant(live.SourceTimestamp) > end + to_ns(2 * PATIENCE)
        ):
            return None
        parts = []
        async for page in read_pages(self._client, node, start, end, bounds=True):
            parts.append(page)
            if sum(len(part.times) for part in parts) > MOST_SAMPLES:
                return None
        if not parts:
            return None
        times, values, doubtful = (np.concatenate(column) for column in zip(*parts, strict=True))
        past = times <= end
        value, uncertain = reading(live)
        page = Page(
            np.append(times[past] - self._skew, self._now),
            np.append(values[past], value) * mapping.scale + mapping.offset,
            np.append(doubtful[past], uncertain),
        )
        return self._cut(self._cut(page, self._started), self._now)

    def _cut(self, page: Page, instant: int) -> Page:
        """Hold no value across the server's start, or up to now, if the next record differs from it."""
        at = int(page.times.searchsorted(instant))
        if not 0 < at < len(page.times) or page.values[at] == page.values[at - 1]:
            return page
        spacing = np.median(np.diff(page.times[:at])) if at > 1 else 0
        ends = page.times[at - 1] + max(self._period, round(3 * spacing))
        if ends >= page.times[at]:
            return page
        return Page._make(np.insert(c, at, new) for c, new in zip(page, (ends, np.nan, False), strict=True))


def _replay(sensor: Deployment, pages: list[Page], first: int, end: int) -> Engine | None:
    """An engine that has run the history up to the tick before `end`, if that has filled its buffers."""
    if max(page.times[0] for page in pages) > (end - sensor.reach) * to_ns(sensor.period):
        return None
    grid = Grid(sensor.period, len(pages), first, means=sensor.file.spec.aggregate == "mean")
    for column, page in enumerate(pages):
        grid.add(np.full(len(page.times), column), *page)
    columns = {tag: column for column, tag in enumerate(sensor.tags)}
    engine = Engine([Binding(sensor.name, sensor.file, columns)], first)
    while grid.tick < end:
        estimates = engine.run(grid.advance(min(grid.tick + CHUNK, end) - 1))
    return None if estimates.quality[-1, 0] == BAD else engine


def _catch_up(group: Group, name: str, engine: Engine, recent: list[Block]) -> None:
    binding = next(binding for binding in group.engine.bindings if binding.name == name)
    columns = list(binding.columns.values())
    for block in recent:
        means = None if block.means is None else block.means[:, columns]
        values, doubtful = block.values[:, columns], block.doubtful[:, columns]
        engine.run(dataclasses.replace(block, values=values, doubtful=doubtful, means=means))
    group.engine.take_buffers([name], engine)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
