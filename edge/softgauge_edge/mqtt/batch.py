"""One tick's estimates on their way to the broker, and the form in which they are stored."""

import zlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct

GRACE = 5.0
"""Seconds that the next estimate may be overdue before a consumer should call the last one stale."""


class Channel(Struct, frozen=True, array_like=True, cache_hash=True):
    """What every estimate of one sensor has in common. `period` and `horizon` are in seconds."""

    name: str
    unit: str
    model: str
    period: float
    horizon: float = 0.0


class Batch(Struct, frozen=True, array_like=True):
    """The estimates of sensors that share a period, at one tick. Each list has an entry per channel."""

    channels: tuple[Channel, ...]
    time: int
    value: list[float]
    lower: list[float]
    upper: list[float]
    quality: list[str]
    reason: list[str]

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
        columns = (self.value, self.lower, self.upper, self.quality, self.reason)
        channels = tuple(self.channels[row] for row in rows)
        return Batch(channels, self.time, *([column[row] for row in rows] for column in columns))  # type: ignore[arg-type]

    def pack(self) -> bytes:
        # zlib also adds the checksum that SQLite lacks, so a damaged row is never read as a wrong number.
        return zlib.compress(msgspec.msgpack.encode(self), level=1)

    @staticmethod
    def unpack(body: bytes) -> "Batch | None":
        """None for a damaged row."""
        try:
            return msgspec.msgpack.decode(zlib.decompress(body), type=Batch)
        except (zlib.error, msgspec.DecodeError, TypeError):
            return None
