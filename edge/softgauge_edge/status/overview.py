"""What the status server shows. The service writes to it on each tick; readers take no lock."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from softgauge_edge.engine.quality import REASONS
from softgauge_edge.engine.references import VERDICTS
from softgauge_edge.sinks.batch import GRACE, Batch, Channel
from softgauge_edge.sinks.sink import SinkReport
from softgauge_edge.status import remedies
from softgauge_edge.status.listing import some_of
from softgauge_edge.status.past import Past, Review
from softgauge_edge.status.reviews import Reviews
from softgauge_edge.status.snapshot import Fault, PlantReport, ReferenceReport, SensorReport, Snapshot

MOST_FAULTS = 3
"""For each sensor."""


class Overview:
    """`plant`, `outputs` and `past` are called on the server's threads, and only when someone looks."""

    def __init__(
        self, plant: Callable[[], PlantReport], outputs: Callable[[], dict[str, SinkReport]], past: Past
    ) -> None:
        self._plant, self._outputs = plant, outputs
        self.past, self._reviews = past, Reviews(past)
        self._started = time.monotonic()
        self._channels: dict[str, Channel] = {}
        self._latest: dict[tuple[Channel, ...], tuple[Batch, float]] = {}
        self._references: dict[str, tuple[int, float, str]] = {}

    def announce(self, channels: Sequence[Channel]) -> None:
        """These are all the gateway's sensors from now on."""
        self._reviews.forget()
        self._channels = {channel.name: channel for channel in channels}
        self._latest = {
            key: entry for key, entry in self._latest.items() if any(c.name in self._channels for c in key)
        }
        self._references = {name: kept for name, kept in self._references.items() if name in self._channels}

    def record(self, batch: Batch) -> None:
        self._latest[batch.channels] = batch, time.monotonic()

    def reference(self, name: str, time_ns: int, value: float, outcome: str) -> None:
        """The latest is kept, for an analyser, whose readings the record does not list."""
        self._references[name] = time_ns // 1_000_000, float(value), outcome

    def problems(self) -> list[str]:
        return _problems(self._plant(), self._outputs())

    def snapshot(self) -> Snapshot:
        reviews = self._reviews.of(list(self._channels))
        plant, outputs, now = self._plant(), self._outputs(), time.monotonic()
        latest = {
            channel.name: (batch, row, now - arrived)
            for batch, arrived in sorted(self._latest.copy().values(), key=lambda entry: entry[1])
            for row, channel in enumerate(batch.channels)
        }
        faults: dict[str, list[Fault]] = defaultdict(list)
        for tag in sorted((tag for tag in plant.tags if tag.state != "good"), key=lambda tag: tag.state):
            fault = Fault(tag.name, tag.state, tag.detail, remedies.for_tag(tag.detail))
            for name in tag.sensors:
                faults[name].append(fault)
        lost = some_of([tag.name for tag in plant.tags if tag.detail in remedies.NO_SUCH_NODE])
        refused = some_of([tag.name for tag in plant.tags if tag.detail == remedies.NO_ROOM])
        warnings = [
            refused and f"The server has no room for {refused}. {remedies.MAKE_ROOM}",
            lost and f"The server has no node for {lost}. {remedies.FIND_NODE}",
            *plant.warnings,
            *(f"{output.title}: {output.warning}" for output in outputs.values() if output.warning),
            *(output.outbox.problem for output in outputs.values() if output.outbox),
        ]
        return Snapshot(
            version=_version(),
            time=time.time_ns() // 1_000_000,
            uptime_s=now - self._started,
            problems=_problems(plant, outputs),
            warnings=list(filter(None, warnings)),
            sensors=[
                self._sensor(c, latest.get(c.name), reviews.get(c.name, Review()), faults[c.name])
                for c in self._channels.values()
            ],
            plant=plant,
            outputs=outputs,
            broker=next((output for output in outputs.values() if output.outbox), None),
        )

    def _sensor(
        self, channel: Channel, latest: tuple[Batch, int, float] | None, review: Review, faults: list[Fault]
    ) -> SensorReport:
        reference, heard = review.reference, self._references.get(channel.name)
        if heard and (not reference or heard[0] > max(reference.time, reference.received or 0)):
            reference = ReferenceReport(*heard, VERDICTS.get(heard[2], heard[2]))
        report = SensorReport(
            name=channel.name,
            unit=channel.unit,
            model=channel.model,
            period_s=channel.period,
            horizon_s=channel.horizon,
            faults=tuple(faults[:MOST_FAULTS]),
            reference=reference,
            health=review.health,
            retrain=review.retrain,
            candidate=review.candidate,
            verdict=review.verdict,
        )
        if latest is None:
            return replace(report, explanation="No estimate yet: the first comes at the next tick.")
        batch, row, age = latest
        code = batch.reason[row].partition(":")[0]
        if age > channel.period + GRACE:
            return replace(
                report, time=batch.time_ms, quality="stale", explanation="The next estimate is overdue."
            )
        return replace(
            report,
            time=batch.time_ms,
            value=_finite(batch.value[row]),
            lower=_finite(batch.lower[row]),
            upper=_finite(batch.upper[row]),
            quality=batch.quality[row],
            reason=batch.reason[row],
            explanation=REASONS[code].meaning if code else "",
            remedy=remedies.BY_REASON.get(code, ""),
            flags=batch.flags[row],
        )


def _problems(plant: PlantReport, outputs: dict[str, SinkReport]) -> list[str]:
    return [
        *([] if plant.ticking else ["Ticks have stopped."]),
        *(f"{source.title}: {source.problem}" for source in plant.sources if not source.connected),
        *(f"{output.title}: {output.problem}" for output in outputs.values() if output.problem),
    ]


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("softgauge")
