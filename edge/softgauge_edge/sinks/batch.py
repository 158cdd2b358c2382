"""One tick's estimates as every output gets them."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

GRACE = 5.0
"""Seconds that the next estimate may be overdue before a consumer should call the last one stale."""
LONGEST_NAME = 200


class Channel(Struct, frozen=True, array_like=True, omit_defaults=True, cache_hash=True):
    """What every estimate of one sensor has in common. `period` and `horizon` are in seconds."""

    name: str
    unit: str
    model: str
    period: float
    horizon: float = 0.0
    register: int | None = None
    """Where an output that numbers its values starts this sensor's."""


class Batch(Struct, frozen=True, array_like=True):
    """The estimates of sensors that share a period, at one tick. Each list has an entry per channel."""

    channels: tuple[Channel, ...]
    time: int
    value: list[float]
    lower: list[float]
    upper: list[float]
    quality: list[str]
    reason: list[str]
    uncorrected: list[float]
    """The model's value before references."""
    flags: list[tuple[str, ...]]
    """Every `code` or `code:tag` that applies, whether it matters or not."""

    def __len__(self) -> int:
        return len(self.channels)

    @property
    def period(self) -> float:
        return self.channels[0].period

    @property
    def time_ms(self) -> int:
        return self.time // 1_000_000

    @property
    def expires_ms(self) -> int:
        return self.later_ms(self.period + GRACE)

    def later_ms(self, seconds: float) -> int:
        return self.time_ms + round(seconds * 1000)

    def select(self, rows: Sequence[int]) -> "Batch":
        if len(rows) == len(self):
            return self
        columns = astuple(self)[2:]
        channels = tuple(self.channels[row] for row in rows)
        return Batch(channels, self.time, *([column[row] for row in rows] for column in columns))


def check_name(name: str, what: str = "a sensor's name") -> None:
    """Raise ValueError unless the name can stand as one level of a topic."""
    if not 0 < len(name) <= LONGEST_NAME or not name.isprintable() or set(name) & set("/+#"):
        raise ValueError(
            f"{what} must be 1 to {LONGEST_NAME} printable characters without /, + or #, "
            f"as it goes into MQTT topics; got {name[:LONGEST_NAME]!r}"
        )
