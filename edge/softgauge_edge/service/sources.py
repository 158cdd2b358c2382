"""Where values come from: each configured source, with a liveness and a delay of its own."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from softgauge_edge.adapters import open_source
from softgauge_edge.arrays import Floats
from softgauge_edge.config import Config, TagMapping
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.rates import SAMPLES_PER_PERIOD
from softgauge_edge.sources.source import HistoryPage, SourceReport, SourceSettings, TagSource, source_table
from softgauge_edge.sources.tags import TagTable

Rates = Callable[[str, SourceSettings], tuple[Mapping[int, float], float]]


class _Input(NamedTuple):
    source: TagSource
    settings: SourceSettings


Inputs = dict[str, _Input]
"""By the name of each source."""


def prepare(config: Config) -> Inputs:
    """Raises InputError for a bad secret, and contacts nothing. It may run on another thread."""
    return {
        name: _Input(open_source(each, name, config.state_dir), each) for name, each in config.inputs.items()
    }


class Sources:
    def __init__(self, config: Config, table: TagTable) -> None:
        self._table, self._inputs = table, prepare(config)
        self._overdue: dict[str, tuple[float, float]] = {}
        """How late a source's message once came, and until when that counts."""

    def __getitem__(self, name: str) -> TagSource:
        return self._inputs[name].source

    def start(self, rates: Rates) -> None:
        for name, each in self._inputs.items():
            self._start(name, each, rates)

    def live(self, name: str) -> TagSource | None:
        return self[name] if name in self._inputs and self._table.feed(name).live else None

    @property
    def problem(self) -> str:
        return " ".join(self[name].report().problem for name in self._inputs if not self.live(name))

    @property
    def settled(self) -> bool:
        """Each source has given a first value of every tag, or has failed."""
        return all(self[name].failed or self._table.feed(name).has_values for name in self._inputs)

    async def stale_below(self, late: float, sensors: Callable[[], Iterable[Deployment]]) -> Floats | None:
        """For each column, the period below which its value is too old for a good estimate, if any is.

        While the loop is held up nothing is read, so its being `late` is a delay like a link's.
        """
        measured = [(name, each, await each.source.delay()) for name, each in self._inputs.items()]
        limits, width = None, len(self._table.rows)
        for name, (_, settings), (transit, unread, overdue, behind) in measured:
            if overdue > settings.max_delay:
                self._remember(name, overdue, sensors())
            overdue, until = self._overdue.get(name, (0.0, 0.0))
            feed, delay = self._table.feed(name), max(transit, late, overdue if steady() < until else 0.0)
            if unread or behind is not None or delay + feed.longest_lag > settings.max_delay:
                delays = np.full(width, delay)
                delays[feed.lagging] += feed.lags
                if behind is not None:
                    delays = np.maximum(delays, behind)
                delays = np.maximum(delays * (delays > settings.max_delay), SAMPLES_PER_PERIOD * unread)
                limits, own = np.zeros(width) if limits is None else limits, feed.columns
                limits[own] = delays[own]
        return limits

    @property
    def with_history(self) -> set[str]:
        """Those that are live, and may be asked for history."""
        ready = (name for name in self._inputs if self.live(name) and self._table.feed(name).clocks.known)
        return {name for name in ready if self._inputs[name].settings.history}

    async def history(self, tag: TagMapping, start: int, end: int, period: float) -> HistoryPage | None:
        """In the training data's unit."""
        page = await self[tag.source].history(tag.node, start, end, period)
        return page and page._replace(values=page.values * tag.scale + tag.offset)

    async def switch(self, inputs: Inputs, rates: Rates) -> None:
        """A source that is as it was stays, unless it is down: then its successor tries again at once."""

        async def replace(name: str) -> None:
            old, new = self._inputs.get(name), inputs.get(name)
            if old and new and self.live(name) and old.source.same_as(new.source):
                old.source.want(*rates(name, old.settings))
                return
            if old:
                await old.source.close()
            if new:
                self._start(name, new, rates)
            # A new dict, since other threads read this one.
            self._inputs = {key: each for key, each in (self._inputs | {name: new}).items() if each}

        await asyncio.gather(*map(replace, inputs | self._inputs))

    async def close(self) -> None:
        await asyncio.gather(*(each.source.close() for each in self._inputs.values()))

    def status_name(self, source: str, status: int) -> str:
        each = self._inputs.get(source)
        return each.source.status_name(status) if each else ""

    def reports(self) -> list[SourceReport]:
        return [each.source.report() for each in self._inputs.values()]

    def delay_warnings(self, reports: Iterable[SourceReport], shortest_period: float) -> list[str]:
        return [
            f"Values from {report.endpoint} are up to {report.delay_s:.1f} s late, so faster sensors are "
            f"uncertain. Mend the link, the server's rates or the clocks, or raise max_delay in "
            f"{source_table(name)}."
            for report in reports
            if (each := self._inputs.get(name := report.name))
            and report.delay_s > max(each.settings.max_delay, shortest_period)
        ]

    def _remember(self, name: str, overdue: float, sensors: Iterable[Deployment]) -> None:
        """Ticks before a late message took stale values as good, so it counts while lags hold them."""
        last, until = self._overdue.get(name, (0.0, 0.0))
        overdue = max(overdue, last if steady() < until else 0.0)
        spans = (s.reach * s.period for s in sensors if name in s.sources and s.period < overdue)
        self._overdue[name] = overdue, steady() + max(spans, default=0.0)

    def _start(self, name: str, new: _Input, rates: Rates) -> None:
        new.source.start(self._table.feed(name))
        new.source.want(*rates(name, new.settings))
