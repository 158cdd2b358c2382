"""What the status server shows. The service writes to it on each tick; readers take no lock."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from msgspec.structs import replace

from softgauge_edge.batch import GRACE, Batch, Channel
from softgauge_edge.engine.quality import REASONS
from softgauge_edge.sink import SinkReport
from softgauge_edge.status.snapshot import PlantReport, ReferenceReport, SensorReport, Snapshot
from softgauge_edge.status.trends import Trend, Trends

REFERENCES_KEPT = 120


class Overview:
    """`plant` and `outputs` are called on the server's threads, and only when someone looks."""

    def __init__(
        self, plant: Callable[[], PlantReport], outputs: Callable[[], dict[str, SinkReport]]
    ) -> None:
        self._plant, self._outputs = plant, outputs
        self._started = time.monotonic()
        self._channels: dict[str, Channel] = {}
        self._trends = Trends(())
        self._latest: dict[tuple[Channel, ...], tuple[Batch, float]] = {}
        self._references: dict[str, deque[ReferenceReport]] = {}

    def announce(self, channels: Sequence[Channel]) -> None:
        """These are all the gateway's sensors from now on."""
        self._trends = Trends(channels, self._trends)
        self._channels = {channel.name: channel for channel in channels}
        self._latest = {
            key: entry for key, entry in self._latest.items() if not set(key).isdisjoint(channels)
        }
        self._references = {name: kept for name, kept in self._references.items() if name in self._channels}

    def record(self, batch: Batch) -> None:
        self._latest[batch.channels] = batch, time.monotonic()
        self._trends.record(batch)

    def reference(self, name: str, time_ns: int, value: float, outcome: str) -> None:
        kept = self._references.setdefault(name, deque(maxlen=REFERENCES_KEPT))
        kept.append(ReferenceReport(time_ns // 1_000_000, float(value), outcome))

    def trends(self, names: Iterable[str]) -> dict[str, Trend]:
        channels = filter(None, map(self._channels.get, names))
        return {c.name: self._trends.of(c, list(self._references.get(c.name, ()))) for c in channels}

    def snapshot(self) -> Snapshot:
        plant, outputs, now = self._plant(), self._outputs(), time.monotonic()
        latest = {
            channel: (batch, row, now - arrived)
            for batch, arrived in sorted(self._latest.copy().values(), key=lambda entry: entry[1])
            for row, channel in enumerate(batch.channels)
        }
        problems = [
            "" if plant.ticking else "Ticks have stopped.",
            *(f"{source.title}: {source.problem}" for source in plant.sources if not source.connected),
            *(f"{output.title}: {output.problem}" for output in outputs.values() if output.problem),
        ]
        warnings = [
            *plant.warnings,
            *(f"{output.title}: {output.warning}" for output in outputs.values() if output.warning),
            *(output.outbox.problem for output in outputs.values() if output.outbox),
        ]
        return Snapshot(
            version=_version(),
            time=time.time_ns() // 1_000_000,
            uptime_s=now - self._started,
            problems=list(filter(None, problems)),
            warnings=list(filter(None, warnings)),
            sensors=[self._sensor(channel, latest.get(channel)) for channel in self._channels.values()],
            plant=plant,
            outputs=outputs,
            broker=next((output for output in outputs.values() if output.outbox), None),
        )

    def _sensor(self, channel: Channel, latest: tuple[Batch, int, float] | None) -> SensorReport:
        references = self._references.get(channel.name)
        report = SensorReport(
            name=channel.name,
            unit=channel.unit,
            model=channel.model,
            period_s=channel.period,
            horizon_s=channel.horizon,
            reference=references[-1] if references else None,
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
        )


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


@cache
def _version() -> str:
    from importlib.metadata import version

    return version("softgauge")
