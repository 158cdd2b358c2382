"""Append-only files of checksummed frames. A torn or damaged frame costs that frame alone.

A segment's first frame is its heading, which says how to read the others. Segments are numbered in the order
of writing, whatever the clock said. A finished one is sealed: it gains its span of time in its name.
"""

import os
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

Stream = Literal["ticks", "summaries"]

EARLIEST, LATEST = -(2**63), 2**63 - 2
_MAGIC = b"\xf5sg1"
_HEAD = struct.Struct("<4sIqqI")
"""The magic, the CRC-32 of all that follows it, the first and the last time, and the body's length."""
_UNCHECKED = 8
_NAME = re.compile(r"(\d+)(?:_(-?\d+)_(-?\d+))?\.([a-z]+)")


class Frame(NamedTuple):
    first: int
    last: int
    body: bytes | memoryview

    def encode(self) -> bytes:
        checked = _HEAD.pack(_MAGIC, 0, self.first, self.last, len(self.body))[_UNCHECKED:] + self.body
        return _MAGIC + struct.pack("<I", zlib.crc32(checked)) + checked


def frames(data: bytes, start: int = EARLIEST, end: int = LATEST) -> Iterator[Frame]:
    """The sound frames after the heading that reach into this span. Others are skipped unchecked."""
    view, at = memoryview(data), 0
    while 0 <= at <= len(data) - _HEAD.size:
        magic, checksum, first, last, length = _HEAD.unpack_from(data, at)
        stop = at + _HEAD.size + length
        if magic == _MAGIC and stop <= len(data):
            if (not at or last < start or first > end) and _MAGIC.startswith(data[stop : stop + 4]):
                at = stop
                continue
            if at and zlib.crc32(view[at + _UNCHECKED : stop]) == checksum:
                if start <= last and first <= end:
                    yield Frame(first, last, view[at + _HEAD.size : stop])
                at = stop
                continue
        at = data.find(_MAGIC, at + 1)


class Segment(NamedTuple):
    number: int
    stream: str
    path: Path
    span: tuple[int, int] | None = None
    """None until it is sealed."""

    @classmethod
    def named(cls, folder: Path, number: int, stream: str, span: tuple[int, int] | None = None) -> "Segment":
        name = "_".join([f"{number:08d}", *map(str, span or ())])
        return cls(number, stream, folder / f"{name}.{stream}", span)

    def read(self, size: int = -1) -> bytes:
        """Nothing if it has been dropped meanwhile, or cannot be read."""
        with suppress(OSError):
            try:
                file = self.path.open("rb")
            except FileNotFoundError:
                if not (sealed := next(self.path.parent.glob(f"{self.number:08d}_*"), None)):
                    raise
                file = sealed.open("rb")
            with file:
                return file.read(size if size < os.fstat(file.fileno()).st_size else -1)
        return b""

    def heading(self) -> bytes | None:
        if len(head := self.read(_HEAD.size)) < _HEAD.size:
            return None
        _, checksum, _, _, length = _HEAD.unpack(head)
        data = self.read(_HEAD.size + length)
        return data[_HEAD.size :] if zlib.crc32(data[_UNCHECKED:]) == checksum else None

    def extent(self) -> tuple[int, int] | None:
        """Its first and last time, if it holds any."""
        if self.span:
            return self.span
        spans = [frame[:2] for frame in frames(self.read())]
        return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None


def list_segments(folder: Path, stream: str | None = None) -> list[Segment]:
    """Oldest first. Raises OSError, unless there is just no record yet."""
    names = []
    with suppress(FileNotFoundError):
        names = sorted(os.listdir(folder), reverse=True)  # noqa: PTH208
    # A kill in the midst of sealing leaves both forms. The open one stands, and is sealed again.
    found = {int(match[1]): match for match in map(_NAME.fullmatch, names) if match}
    return [
        Segment(number, match[4], folder / match[0], (int(match[2]), int(match[3])) if match[2] else None)
        for number, match in sorted(found.items())
        if stream in (None, match[4])
    ]
