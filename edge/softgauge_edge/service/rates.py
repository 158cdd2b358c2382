"""How often a source is asked to sample each tag, and to send what it has sampled."""

from collections.abc import Iterable

from softgauge_edge.config import TagMapping
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.sources.source import SourceSettings

SAMPLES_PER_PERIOD = 10


def sampling_interval(period: float, settings: SourceSettings) -> float:
    return float(settings.sampling or min(max(period / SAMPLES_PER_PERIOD, 0.01), max(period / 60, 1), 10))


def rates(
    sensors: Iterable[Deployment], source: str, settings: SourceSettings
) -> tuple[dict[TagMapping, float], float]:
    """The sampling interval of each tag that they read from the source, and the publishing interval."""
    sampling: dict[TagMapping, float] = {}
    publishing = 0.5
    for sensor in sorted(sensors, key=lambda sensor: -sensor.period):
        if tags := [tag for tag in sensor.mappings if tag.source == source]:
            interval = sampling_interval(sensor.period, settings)
            sampling |= dict.fromkeys(tags, interval)
            # Samples count from their arrival, so a mean needs each to arrive on its own.
            means = sensor.file.spec.aggregate == "mean"
            publishing = min(publishing, sensor.period / 5, interval if means else sensor.period)
    return sampling, float(settings.publishing or max(publishing, 0.02))
