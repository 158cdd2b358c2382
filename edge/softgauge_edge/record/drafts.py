"""The readings of the ticks that wait for their batch, written as they come, so that a kill loses none.

A draft is never synced, and is removed once its batch is on the disk. Most of it never reaches the flash.
"""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from softgauge_edge.disk.statedir import append_private, make_folder
from softgauge_edge.record.segments import Frame, Segment, frames
from softgauge_edge.record.tables import Layout, TickTable


def begin(folder: Path, layout: Layout) -> None:
    make_folder(folder)
    remove(folder, layout)
    append_private(_path(folder, layout), Frame(0, 0, replace(layout, members=()).heading).encode())


def extend(folder: Path, layout: Layout, readings: TickTable) -> None:
    """Packing a single tick would take many times as long."""
    rows = np.empty(len(readings), _row_type(layout))
    rows["time"], rows["values"], rows["doubtful"] = readings.times, readings.values.T, readings.doubtful.T
    body = zlib.compress(rows.tobytes(), 1)
    append_private(_path(folder, layout), Frame(rows["time"][0], rows["time"][-1], body).encode())


def remove(folder: Path, layout: Layout) -> None:
    _path(folder, layout).unlink(missing_ok=True)


def left_in(folder: Path) -> Iterator[tuple[Layout, TickTable]]:
    for path in sorted(folder.glob("draft-*")):
        draft = Segment(0, "draft", path)
        if (heading := draft.heading()) and (parts := list(frames(draft.read()))):
            layout = Layout.of(heading)
            rows = np.frombuffer(b"".join(zlib.decompress(part.body) for part in parts), _row_type(layout))
            yield layout, TickTable(rows["time"], rows["values"].T.copy(), rows["doubtful"].T.copy())


def _path(folder: Path, layout: Layout) -> Path:
    return folder / f"draft-{layout.period:g}s"


def _row_type(layout: Layout) -> np.dtype[Any]:
    tags = (len(layout.series),)
    return np.dtype([("time", "<i8"), ("values", "<f8", tags), ("doubtful", "?", tags)])
