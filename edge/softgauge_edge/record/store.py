"""The writing of segments: appending, sealing and compacting, and keeping the folder within its size."""

import shutil
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np

from softgauge_edge.disk.statedir import append_private, make_folder, write_private
from softgauge_edge.record.segments import Frame, Segment, Stream, frames, list_segments
from softgauge_edge.record.tables import Layout, TickTable, joined
from softgauge_edge.settings.durations import to_ns

MOST_FRAMES, MOST_BYTES, FEWEST_SEGMENTS = 512, 4_000_000, 32
SMALL_FRAME, COMPACTED_CELLS = 16_000, 120_000
"""Frames of fewer bytes pack poorly and read slowly, so sealing merges them into ones of so many cells."""
LASTING_SHARE = 1 / 8
"""Of the size. Within it, summaries outlive the ticks that they came from."""
RESERVE = 64_000_000
"""With fewer bytes free on the disk, the record stops growing and leaves them to the outbox and the state."""
LONGEST_GAP = to_ns(3600)
_BLOCK = 4096


@dataclass
class _Open:
    segment: Segment
    heading: bytes
    last: int = 0
    size: int = 0
    frames: int = 0

    def intact(self) -> bool:
        """Nobody has cut or removed it."""
        return self.segment.path.exists() and self.segment.path.stat().st_size == self.size


class Store:
    """For one thread. A failure raises OSError or InputError, and the next call tries afresh."""

    def __init__(self, folder: Path, size: int) -> None:
        self.size = size
        self._reached: int | None = None
        """The size at which the disk ran short."""
        self._folder = folder
        self._open: dict[Hashable, _Open] = {}
        self._sizes: dict[int, tuple[Segment, int]] | None = None
        self._number = 0
        self.dropped_until = 0
        """The latest time whose ticks have had to make room."""

    def append(self, stream: Stream, layout: Layout, frame: Frame) -> None:
        """The frame is on the disk when this returns."""
        if self._sizes is None:
            self._survey()
        key, heading = (stream, layout.period), layout.heading
        current = self._open.pop(key, None)
        if current and not current.intact():
            current = None
            self._survey()
        if current and not self._continues(current, layout, frame):
            self._seal(current.segment)
            current = None
        data = frame.encode()
        if not current:
            self._number += 1
            current = _Open(Segment.named(self._folder, self._number, stream), heading)
            data = Frame(0, 0, heading).encode() + data
        try:
            size = append_private(current.segment.path, data, sync=True)
        except OSError:
            self._sizes = None
            raise
        self._count(current.segment, size)
        current.last, current.size, current.frames = frame.last, size, current.frames + 1
        self._open[key] = current
        self._trim()

    def _continues(self, current: _Open, layout: Layout, frame: Frame) -> bool:
        """Times rise within a segment, so a step of the clock starts another."""
        if current.frames >= MOST_FRAMES or current.size >= min(MOST_BYTES, self.size / FEWEST_SEGMENTS):
            return False
        gap = frame.first - current.last
        return layout.heading == current.heading and 0 < gap <= LONGEST_GAP + to_ns(layout.period)

    def _survey(self) -> None:
        """Seal what an earlier run has left open, and measure the rest."""
        make_folder(self._folder)
        for partial in self._folder.glob(".*.partial"):
            partial.unlink()
        segments = list_segments(self._folder)
        self._number = max(self._number, segments[-1].number if segments else 0)
        segments = [segment for segment in segments if segment.stream in get_args(Stream)]
        self._open, self._sizes = {}, {}
        for segment in segments:
            with suppress(OSError):
                self._count(segment, segment.path.stat().st_size)
        for segment in segments:
            if not segment.span:
                self._seal(segment)

    def _seal(self, segment: Segment) -> None:
        heading, span = segment.heading(), segment.extent()
        if heading is None or span is None:
            return  # Nothing in it can be read now. It is dropped in its turn.
        sealed = Segment.named(self._folder, segment.number, segment.stream, span)
        data = segment.read()
        parts = list(frames(data))
        loose = segment.stream == "summaries" or len(data) < SMALL_FRAME * len(parts)
        if loose and len(parts) > 1 and not self._short_of_space():
            columns = np.arange(Layout.of(heading).width)
            tables = joined((TickTable.of(part, columns) for part in parts), COMPACTED_CELLS)
            merged = [Frame(0, 0, heading), *(table.frame() for table in tables)]
            write_private(sealed.path, b"".join(frame.encode() for frame in merged))
            segment.path.unlink()
        else:
            segment.path.replace(sealed.path)
        self._count(sealed, sealed.path.stat().st_size)

    def _count(self, segment: Segment, size: int) -> None:
        assert self._sizes is not None
        self._sizes[segment.number] = segment, -(-size // _BLOCK) * _BLOCK

    def _drop(self, segment: Segment) -> None:
        assert self._sizes is not None
        segment.path.unlink(missing_ok=True)
        self._sizes.pop(segment.number, None)

    def _short_of_space(self) -> bool:
        return shutil.disk_usage(self._folder).free < RESERVE

    def _trim(self) -> None:
        """Drop the oldest segments."""
        assert self._sizes is not None
        total = sum(size for _, size in self._sizes.values())
        self._reached = (self._reached or max(total, 2 * MOST_BYTES)) if self._short_of_space() else None
        room = min(self._reached or self.size, self.size)
        if total <= room:
            return
        lasting = sum(size for segment, size in self._sizes.values() if segment.stream != "ticks")
        busy = {current.segment.number for current in self._open.values()}
        for _, (segment, size) in sorted(self._sizes.items()):
            if total <= room:
                break
            if segment.number in busy or (segment.stream != "ticks" and lasting <= LASTING_SHARE * self.size):
                continue
            self._drop(segment)
            if segment.stream == "ticks" and segment.span:
                self.dropped_until = segment.span[1]
            total, lasting = total - size, lasting - size * (segment.stream != "ticks")
