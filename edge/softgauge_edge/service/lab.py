"""Lab results from a value node and a sample-time node, which are not written at the same instant."""

import asyncio
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime

from softgauge_edge.config import ReferenceNodes
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.settings.durations import instant
from softgauge_edge.sinks.sink import OnReference
from softgauge_edge.sources.source import NodeValue, TagSource

log = logging.getLogger(__name__)

POLL = 1.0
TYPING = 600.0
"""Seconds that may pass between entering a result and entering its time."""

Result = tuple[int, float]


class Pair:
    """Turns what two nodes show into results. A pair counts once it has been read twice running.

    A new value under the same time is an amendment. If the time then changes too, the value was really the
    next result, entered first, and the amendment is taken back.

    >>> pair = Pair()
    >>> [pair.see(shown, now=0) for shown in [(1, 5.0), (1, 5.0), (1, 7.0), (1, 7.0), (2, 7.0), (2, 7.0)]]
    [[], [(1, 5.0)], [], [(1, 7.0)], [], [(1, 5.0), (2, 7.0)]]
    """

    def __init__(self) -> None:
        self._shown: Result | None = None
        self._taken: Result | None = None
        self._replaced: tuple[Result, float] | None = None

    @property
    def is_new(self) -> bool:
        return self._taken is None

    def see(self, shown: Result | None, now: float) -> list[Result]:
        settled, self._shown = shown == self._shown, shown
        if shown is None or not settled or shown == self._taken:
            return []
        taken, replaced, self._taken, self._replaced = self._taken, self._replaced, shown, None
        if taken and taken[0] == shown[0]:
            self._replaced = taken, now
        elif taken and replaced and taken[1] == shown[1] and now - replaced[1] < TYPING:
            return [replaced[0], shown]
        return [shown]


class LabNodes:
    def __init__(self, offer: OnReference) -> None:
        self.problems: dict[str, str] = {}
        self._offer = offer
        self._watched: dict[str, tuple[ReferenceNodes, Pair]] = {}
        self._wanted = asyncio.Event()

    def watch(self, references: Mapping[str, ReferenceNodes]) -> None:
        kept = {name: entry for name, entry in self._watched.items() if references.get(name) == entry[0]}
        self._watched = {name: kept.get(name, (settings, Pair())) for name, settings in references.items()}
        self.problems = {}
        self._wanted.set() if references else self._wanted.clear()

    async def run(self, live: Callable[[str], TagSource | None]) -> None:
        """`live` gives the source of a name, while it is live."""

        async def poll(name: str) -> None:
            try:
                if source := live(name):
                    await self._poll(name, source)
            except Exception as error:  # Whatever these nodes hold, live estimates go on.
                if live(name):
                    log.warning("Cannot read the nodes of lab results (%r).", error)

        while await self._wanted.wait():
            await asyncio.gather(*map(poll, {settings.source for settings, _ in self._watched.values()}))
            await asyncio.sleep(POLL)

    async def _poll(self, source_name: str, source: TagSource) -> None:
        watched = {name: entry for name, entry in self._watched.items() if entry[0].source == source_name}
        texts = [text for settings, _ in watched.values() for text in (settings.node, settings.time_node)]
        answers = await source.read(texts)
        problems = {name: problem for name, problem in self.problems.items() if name not in watched}
        for (name, (settings, pair)), value, time in zip(
            watched.items(), answers[::2], answers[1::2], strict=True
        ):
            try:
                shown = sample_time(time, settings.time_node), _result(value, settings)
            except ValueError as error:
                shown, problems[name] = None, f"Sensor {name!r} gets no lab results: {error}."
                if problems[name] != self.problems.get(name):
                    log.warning("%s", problems[name])
            first = pair.is_new
            for result in pair.see(shown, steady()):
                self._offer(name, *result, first)
        self.problems = problems


def _result(answer: NodeValue, settings: ReferenceNodes) -> float:
    if not (answer.good and isinstance(answer.content, int | float) and math.isfinite(answer.content)):
        raise ValueError(f"{settings.node} holds no good number (its status is {answer.status})")
    return answer.content * settings.scale + settings.offset


def sample_time(answer: NodeValue, node: str) -> int:
    if not answer.good:
        raise ValueError(f"{node} is {answer.status}")
    shown = answer.content
    with suppress(ValueError, OverflowError):
        if isinstance(shown, str):
            shown = datetime.fromisoformat(shown.strip())
        if isinstance(shown, datetime) and shown.tzinfo:
            shown = instant(shown) // 1000 / 1e6
        if isinstance(shown, int | float) and 10**9 < shown < 9 * 10**9:
            return round(shown * 1000) * 10**6
    raise ValueError(f"{node} should hold a DateTime, ISO 8601 text with an offset, or seconds since 1970")
