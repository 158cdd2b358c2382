"""What the status server asks of the gateway's record, and what it is given."""

from typing import TYPE_CHECKING, Protocol

from msgspec import Struct

from softgauge_edge.sensor.verdict import Verdict
from softgauge_edge.status.snapshot import CandidateReport, Health, ReferenceReport

if TYPE_CHECKING:
    from softgauge_edge.engine.explanation import Explanation


class Review(Struct, frozen=True):
    """One sensor's fields of the same names in `SensorReport`."""

    health: dict[str, Health] = {}
    retrain: str = ""
    candidate: CandidateReport | None = None
    reference: ReferenceReport | None = None
    verdict: Verdict | None = None


class TrendView(Struct, frozen=True):
    """Oldest first. A point stands for the ticks in the `step` up to its time. Times are UTC milliseconds."""

    step: int
    columns: dict[str, list[float]]
    """`time`; the means `value`, `lower`, `upper`, `uncorrected` and `measured`; `lowest` and `highest`; and
    the shares `good` and `uncertain`."""
    references: list[ReferenceReport]
    candidate: dict[str, list[float]] | None = None
    """Its `time` and `value`."""


class Past(Protocol):
    """Any thread may ask. An unknown sensor raises KeyError, and what cannot be answered InputError."""

    def review(self, name: str) -> Review: ...

    def trend(self, name: str, seconds: float, points: int, until: int | None = None) -> TrendView:
        """Of so many seconds up to a time in UTC nanoseconds, or up to now."""

    def explain(self, name: str, at: int, since: int | None) -> "Explanation":
        """Between two times in UTC nanoseconds."""
