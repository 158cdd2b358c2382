"""Lag buffers refilled from the server's history, so that a slow sensor is not blind after a gap."""

import asyncio
import dataclasses
import logging

import numpy as np

from softgauge_edge.config import TagMapping
from softgauge_edge.durations import to_ns
from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block, Grid
from softgauge_edge.engine.quality import BAD
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group
from softgauge_edge.service.sources import Sources
from softgauge_edge.source import Page

log = logging.getLogger(__name__)

WORTHWHILE = 10.0
"""Seconds. Buffers that fill sooner are not worth a read of history."""
MOST_TICKS = 100_000
"""For one sensor. Buffers with more behind them refill from live values."""
PATIENCE = 120.0
CHUNK = 1024


def refillable(group: Group, sources: Sources) -> set[str]:
    """The group's cold sensors whose sources can all be asked now."""
    usable = sources.with_history if group.cold else set()
    return {name for name in group.cold if group.sensors[name].sources <= usable} if usable else set()


async def refill(group: Group, sources: Sources, now: int) -> None:
    """Refill the group's cold sensors as far as the servers' history allows. The group goes on ticking."""
    cold = refillable(group, sources)
    group.cold -= cold
    reaches = {name: group.sensors[name].reach for name in cold}
    names = sorted(name for name in cold if WORTHWHILE / group.period <= reaches[name] <= MOST_TICKS)
    if not names:
        return
    end = group.engine.tick
    first = end - 2 * max(reaches[name] for name in names)
    recent: list[Block] = []
    group.recent, refilled = recent, []
    try:
        async with asyncio.timeout(PATIENCE):
            history = _History(sources, (first - 1) * to_ns(group.period), now, group.period)
            for name in names:
                sensor = group.sensors[name]
                pages = await history.pages(list(sensor.tags.values()))
                if not pages or max(p.times[0] for p in pages) > (end - sensor.reach) * to_ns(group.period):
                    continue
                engine = _wound_back(group, sensor, first)
                # A step of the clock ends the collection of blocks.
                if await asyncio.to_thread(_replay, engine, sensor, pages, end) and group.recent is recent:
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
    """Tags' recorded values, each read once."""

    def __init__(self, sources: Sources, start: int, now: int, period: float) -> None:
        self._sources, self._span = sources, (start, now, period)
        self._read: dict[TagMapping, Page | None] = {}

    async def pages(self, mappings: list[TagMapping]) -> list[Page] | None:
        """None unless every tag has a history."""
        pages = []
        for mapping in mappings:
            if mapping not in self._read:
                self._read[mapping] = await self._sources.history(mapping, *self._span)
            if (page := self._read[mapping]) is None:
                return None
            pages.append(page)
        return pages


def _wound_back(group: Group, sensor: Deployment, first: int) -> Engine:
    """It starts from the live buffers: the history is too short to show a frozen input or an alarm anew."""
    columns = {tag: column for column, tag in enumerate(sensor.tags)}
    engine = Engine([Binding(sensor.name, sensor.file, columns, recorded=True)], group.engine.tick)
    engine.take_buffers([sensor.name], group.engine)
    engine.shift(first - engine.tick)
    return engine


def _replay(engine: Engine, sensor: Deployment, pages: list[Page], end: int) -> bool:
    """Runs the history up to the tick before `end`. True if that has filled the buffers."""
    grid = Grid(sensor.period, len(pages), engine.tick, means=sensor.file.spec.aggregate == "mean")
    for column, page in enumerate(pages):
        grid.add(np.full(len(page.times), column), *page)
    while grid.tick < end:
        estimates = engine.run(grid.advance(min(grid.tick + CHUNK, end) - 1))
    return bool(estimates.quality[-1, 0] != BAD)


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
