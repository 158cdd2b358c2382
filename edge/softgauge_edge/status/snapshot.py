"""The gateway's state at one instant, as `/status.json` gives it. Instants here are UTC milliseconds."""

from typing import Any

from msgspec import Struct

from softgauge_edge.sensor.verdict import Verdict
from softgauge_edge.sinks.sink import SinkReport
from softgauge_edge.sources.source import DEFAULT_SOURCE, SourceReport


class TagReport(Struct, frozen=True):
    name: str
    node: str
    value: float | None
    state: str
    """`good`, `uncertain` or `bad`."""
    detail: str = ""
    age_s: float | None = None
    """Since the value last changed. A constant tag on a live link is old and good. None with no sample."""
    sensors: tuple[str, ...] = ()
    source: str = DEFAULT_SOURCE


class CorrectionReport(Struct, frozen=True):
    value: float
    frozen: bool = False


class PlantReport(Struct, frozen=True):
    """The service's part: the sources, their tags, and the ticks. The first six fields sum up the sources."""

    endpoint: str
    connected: bool
    problem: str = ""
    security: str = ""
    reconnects: int = 0
    samples: int = 0
    tags: list[TagReport] = []
    ticks: int = 0
    missed_ticks: int = 0
    tick_seconds: float = 0.0
    """How long the last tick took."""
    ticking: bool = True
    corrections: dict[str, CorrectionReport] = {}
    warnings: list[str] = []
    sources: list[SourceReport] = []

    @classmethod
    def of(cls, sources: list[SourceReport], **rest: Any) -> "PlantReport":
        return cls(
            endpoint=sources[0].endpoint if sources else "",
            connected=all(source.connected for source in sources),
            problem=" ".join(source.problem for source in sources if source.problem),
            security=sources[0].security if sources else "",
            reconnects=sum(source.reconnects for source in sources),
            samples=sum(source.samples for source in sources),
            sources=sources,
            **rest,
        )


class ReferenceReport(Struct, frozen=True):
    time: int
    """When it was sampled."""
    value: float
    outcome: str
    meaning: str = ""
    received: int | None = None
    uncorrected: float | None = None
    corrected: float | None = None
    """These two are of the estimate for its sampling time."""


class Health(Struct, frozen=True, kw_only=True):
    """How a model did over some time. A figure is None where there is nothing to work it out from."""

    ticks: int = 0
    references: int = 0
    rmse_before: float | None = None
    rmse_after: float | None = None
    """Against references, before and after correction."""
    inside: float | None = None
    good: float | None = None
    """The shares of references inside the interval, and of good estimates while the unit ran."""


class CandidateReport(Struct, frozen=True):
    model: str
    since: int
    ahead: str
    """`candidate`, `model`, or empty. A candidate with no value or a failed verdict is never ahead."""
    model_health: Health
    health: Health
    """These two are on the same references."""
    summary: str = ""
    """How the trial stands, with the figures that decided it."""
    value: float | None = None
    quality: str = "waiting"
    reason: str = ""
    """These three are of the candidate's latest estimate."""


class Fault(Struct, frozen=True):
    """A tag that is not good now, which a slow sensor's estimate shows only at its next tick."""

    tag: str
    state: str
    detail: str
    remedy: str


class SensorReport(Struct, frozen=True, kw_only=True):
    """A sensor and its latest estimate. `quality` is `waiting` before the first, and `stale` once overdue."""

    name: str
    unit: str
    model: str
    period_s: float
    horizon_s: float
    time: int | None = None
    value: float | None = None
    lower: float | None = None
    upper: float | None = None
    quality: str = "waiting"
    reason: str = ""
    explanation: str = ""
    remedy: str = ""
    flags: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()
    reference: ReferenceReport | None = None
    health: dict[str, Health] = {}
    """Of the present model: over the last `day`, `week` and `month`, and as it was `signed_off`."""
    retrain: str = ""
    """Why it should be trained again, if it should."""
    candidate: CandidateReport | None = None
    verdict: Verdict | None = None
    """The outcome and headline that the present model had at training."""


class Snapshot(Struct, frozen=True, kw_only=True):
    version: str
    time: int
    uptime_s: float
    problems: list[str]
    """Why estimates are not going out. Empty for a healthy gateway."""
    warnings: list[str]
    """The service's and the outputs'."""
    sensors: list[SensorReport]
    plant: PlantReport
    outputs: dict[str, SinkReport]
    """By the name of each one's table in the configuration."""
    broker: SinkReport | None
    """The output that has an outbox, if there is one."""
