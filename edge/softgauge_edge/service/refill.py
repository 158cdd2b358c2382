"""Lag buffers refilled from the server's history, so that a slow sensor is not blind after a gap."""

import asyncio
import dataclasses
import logging

import numpy as np

from softgauge_edge.config import TagMapping
from softgauge_edge.engine.grid import Grid
from softgauge_edge.engine.quality import BAD
from softgauge_edge.journal.entries import Refilled
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.rebuild import Rebuild, find_origin
from softgauge_edge.journal.timeline import in_ticks
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.service.sources import Sources
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.sources.source import HistoryPage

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


async def refill(group: Group, sources: Sources, sensors: Sensors) -> None:
    """Refill the group's cold sensors as far as the servers' history allows. The group goes on ticking."""
    cold = refillable(group, sources)
    group.cold -= cold
    reaches = {name: group.sensors[name].reach for name in cold}
    names = sorted(name for name in cold if WORTHWHILE / group.period <= reaches[name] <= MOST_TICKS)
    if not names:
        return
    journal, step, refilled = sensors.journal, to_ns(group.period), []
    skew, end = in_ticks(journal.timeline.skew, group.period), sensors.next_tick(group.period)
    first = end - 2 * max(reaches[name] for name in names)
    group.refilling = set(names)
    try:
        async with asyncio.timeout(PATIENCE):
            history = _History(sources, (first - skew - 1) * step, sensors.now, group.period)
            for name in names:
                sensor = group.sensors[name]
                pages = await history.pages([sensor.tags[tag.name] for tag in sensor.file.spec.tags])
                if not pages or max(page.times[0] for page in pages) > (end - skew - sensor.reach) * step:
                    continue
                rebuild = await asyncio.to_thread(
                    _without_gap, journal, sensor, pages, range(first, end), skew
                )
                if rebuild and sensors.group_of.get(name) is group:
                    _enter(sensors, sensor, rebuild, group)
                    refilled.append(name)
    except Exception as error:  # Whatever a server sends as history, live estimates go on.
        log.warning("Reading the server's history was cut short (%r).", error)
    finally:
        group.refilling = set()
    if refilled:
        log.info("Refilled from the server's history: %s.", _listed(refilled))
    if left := [name for name in names if name not in refilled]:
        log.info("The server has no usable history for %s. Live values will fill the buffers.", _listed(left))


class _History:
    """Tags' recorded values, each read once."""

    def __init__(self, sources: Sources, start: int, now: int, period: float) -> None:
        self._sources, self._span = sources, (start, now, period)
        self._read: dict[TagMapping, HistoryPage | None] = {}

    async def pages(self, mappings: list[TagMapping]) -> list[HistoryPage] | None:
        """None unless every tag has a history."""
        pages = []
        for mapping in mappings:
            if mapping not in self._read:
                self._read[mapping] = await self._sources.history(mapping, *self._span)
            if (page := self._read[mapping]) is None:
                return None
            pages.append(page)
        return pages


def _without_gap(
    journal: Journal, sensor: Deployment, pages: list[HistoryPage], span: range, skew: int
) -> Rebuild | None:
    """The sensor as it was before `span`, run on through the history. None unless that fills its buffers."""
    subject = sensor.subject._replace(references={})
    rebuild = Rebuild(journal, [find_origin(journal, subject, span.start)]).run_to(span.start)
    grid = Grid(sensor.period, len(rebuild.columns), span.start - skew, sensor.file.spec.aggregate == "mean")
    inputs = (subject.inputs[tag.name] for tag in sensor.file.spec.tags)
    for series, page in dict(zip(inputs, pages, strict=True)).items():
        grid.add(np.full(len(page.times), rebuild.columns[series]), *page)
    while grid.tick < span.stop - skew:
        block = grid.advance(min(grid.tick + CHUNK, span.stop - skew) - 1)
        estimates = rebuild.engine.run(dataclasses.replace(block, first=block.first + skew, skew=skew))
    return rebuild if estimates.quality[-1, 0] != BAD else None


def _enter(sensors: Sensors, sensor: Deployment, rebuild: Rebuild, group: Group) -> None:
    group.engine.skip_to(tick := sensors.next_tick(group.period))
    rebuild.run_to(tick).engine.skip_to(tick)
    buffers = rebuild.engine.snapshot(sensor.name).memories["inputs"]
    entry = sensors.stamp(Refilled(lineage=sensor.lineage, identity=sensor.identity, buffers=buffers))
    sensors.enact(sensors.journal.append(entry), [sensor])
    sensors.save([sensor])


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
