"""Lab results from a value node and a sample-time node, which are not written at the same instant."""

import asyncio
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime

from asyncua import Client, ua

from softgauge_edge.clock import steady
from softgauge_edge.config import ReferenceSettings
from softgauge_edge.opcua import nodes
from softgauge_edge.opcua.values import instant, reading, status_name, status_of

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
    def __init__(self, offer: Callable[[str, int, float], None]) -> None:
        self.problems: dict[str, str] = {}
        self._offer = offer
        self._watched: dict[str, tuple[ReferenceSettings, Pair]] = {}
        self._wanted = asyncio.Event()

    def watch(self, references: Mapping[str, ReferenceSettings]) -> None:
        kept = {name: entry for name, entry in self._watched.items() if references.get(name) == entry[0]}
        self._watched = {name: kept.get(name, (settings, Pair())) for name, settings in references.items()}
        self.problems = {}
        self._wanted.set() if references else self._wanted.clear()

    async def run(self, live_client: Callable[[], Client | None]) -> None:
        while await self._wanted.wait():
            if client := live_client():
                try:
                    await self._poll(client)
                except Exception as error:  # Whatever these nodes hold, live estimates go on.
                    if live_client():
                        log.warning("Cannot read the nodes of lab results (%r).", error)
            await asyncio.sleep(POLL)

    async def _poll(self, client: Client) -> None:
        watched = self._watched
        texts = [text for settings, _ in watched.values() for text in (settings.node, settings.time_node)]
        answers = await nodes.read(client, await nodes.resolve(client, texts), limit=nodes.LARGEST_CALL)
        problems = {}
        for (name, (settings, pair)), value, time in zip(
            watched.items(), answers[::2], answers[1::2], strict=True
        ):
            try:
                shown = sample_time(time, settings.time_node), _result(value, settings)
            except ValueError as error:
                shown, problems[name] = None, f"Sensor {name!r} gets no lab results: {error}."
                if problems[name] != self.problems.get(name):
                    log.warning("%s", problems[name])
            for result in pair.see(shown, steady()):
                self._offer(name, *result)
        self.problems = problems


def _result(answer: ua.DataValue, settings: ReferenceSettings) -> float:
    value, doubtful = reading(answer)
    if doubtful or math.isnan(value):
        raise ValueError(
            f"{settings.node} holds no good number (its status is {status_name(status_of(answer))})"
        )
    return value * settings.scale + settings.offset


def sample_time(answer: ua.DataValue, node: str) -> int:
    if status_of(answer) >> 30:
        raise ValueError(f"{node} is {status_name(status_of(answer))}")
    shown = answer.Value.Value if answer.Value else None
    with suppress(ValueError, OverflowError):
        if isinstance(shown, str):
            shown = datetime.fromisoformat(shown.strip())
        if isinstance(shown, datetime) and shown.tzinfo:
            shown = instant(shown) // 1000 / 1e6
        if isinstance(shown, int | float) and 10**9 < shown < 9 * 10**9:
            return round(shown * 1000) * 10**6
    raise ValueError(f"{node} should hold a DateTime, ISO 8601 text with an offset, or seconds since 1970")
