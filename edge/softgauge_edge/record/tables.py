"""The rows of the record, and what their columns mean."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import msgspec
import numpy as np
from msgspec import Struct

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.record.packing import Stripe, pack, unpack
from softgauge_edge.record.segments import Frame

NUMBERS = ("value", "lower", "upper", "uncorrected")
TEXTS = ("quality", "reason", "flags")
FIELDS = NUMBERS + TEXTS


class Series(Struct, frozen=True, array_like=True):
    origin: str
    """The source, the node, and the scale and offset."""
    averaged: bool = False
    """The mean over each period, and not the value at its end."""


class RecordedModel(Struct, frozen=True, array_like=True):
    """A sensor with one model."""

    lineage: str
    """The sensor, through any change of its name."""
    model: str
    candidate: bool = False
    tags: dict[str, int] = {}
    """The series that it read for each tag."""
    mapping: str = ""
    """A hash of where its inputs and its references were read. An older record has none."""


class Layout(Struct, frozen=True, dict=True):
    """A segment's heading. The columns are the series, and then the fields of each member in turn."""

    period: float
    series: tuple[Series, ...]
    members: tuple[RecordedModel, ...]
    fields: tuple[str, ...]
    skew: int = 0
    """As `Block.skew`. The rows have their times by the clock."""

    @property
    def width(self) -> int:
        return len(self.series) + len(self.members) * len(self.fields)

    @cached_property
    def heading(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self))

    @staticmethod
    @lru_cache(16)
    def of(heading: bytes) -> "Layout":
        return msgspec.msgpack.decode(zlib.decompress(heading), type=Layout)

    @cached_property
    def _column_of(self) -> dict[Series, int]:
        return {series: column for column, series in enumerate(self.series)}

    @cached_property
    def published(self) -> dict[str, int]:
        """The member of each lineage whose estimates went out."""
        return {member.lineage: at for at, member in enumerate(self.members) if not member.candidate}

    @cached_property
    def models(self) -> dict[tuple[str, str], int]:
        """The member of each lineage and model."""
        return {(member.lineage, member.model): at for at, member in enumerate(self.members)}

    def find(self, series: Series) -> int:
        """Its column, or failing that one of the same node, or -1."""
        other = Series(series.origin, not series.averaged)
        return self._column_of.get(series, self._column_of.get(other, -1))

    def columns(self, member: int) -> list[int]:
        start = len(self.series) + member * len(self.fields)
        return list(range(start, start + len(self.fields)))


def code_of(text: str) -> int:
    """The number that stands for a text in a column."""
    return zlib.crc32(text.encode())


class _Body(Struct, array_like=True):
    steps: bytes
    texts: list[str]
    stripes: list[Stripe]


_decode_body = msgspec.msgpack.Decoder(_Body).decode


@dataclass(frozen=True)
class TickTable:
    times: Ints
    values: Floats
    """Columns x rows."""
    doubtful: Bools
    texts: dict[int, str] = field(default_factory=dict)
    """By their codes."""

    def __len__(self) -> int:
        return len(self.times)

    def between(self, start: int, end: int) -> "TickTable":
        rows = slice(self.times.searchsorted(start), self.times.searchsorted(end, "right"))
        return TickTable(self.times[rows], self.values[:, rows], self.doubtful[:, rows], self.texts)

    def select(self, columns: Ints) -> "TickTable":
        """A negative column is all missing."""
        present = columns[:, None] >= 0
        values = np.where(present, self.values[columns], np.nan)
        return TickTable(self.times, values, self.doubtful[columns] & present, self.texts)

    def words(self, column: int) -> list[str]:
        return [self.texts.get(code, "") for code in self.values[column].tolist()]

    def frame(self) -> Frame:
        steps = zlib.compress(np.diff(self.times).astype("<i8").tobytes())
        body = _Body(steps, list(self.texts.values()), pack(self.values, self.doubtful))
        return Frame(int(self.times[0]), int(self.times[-1]), msgspec.msgpack.encode(body))

    @staticmethod
    def of(frame: Frame, columns: Ints) -> "TickTable":
        body = _decode_body(frame.body)
        times = np.append(frame.first, np.frombuffer(zlib.decompress(body.steps), "<i8")).cumsum()
        return TickTable(
            times, *unpack(body.stripes, len(times), columns), {code_of(t): t for t in body.texts}
        )

    @staticmethod
    def join(tables: Sequence["TickTable"]) -> "TickTable":
        return TickTable(
            np.concatenate([table.times for table in tables]),
            np.hstack([table.values for table in tables]),
            np.hstack([table.doubtful for table in tables]),
            {code: text for table in tables for code, text in table.texts.items()},
        )


def joined(tables: Iterable[TickTable], cells: int) -> Iterable[TickTable]:
    """The same rows, in tables of about this size."""
    waiting: list[TickTable] = []
    size = 0
    for table in tables:
        waiting.append(table)
        if (size := size + table.values.size) >= cells:
            yield TickTable.join(waiting)
            waiting, size = [], 0
    if waiting:
        yield TickTable.join(waiting)
