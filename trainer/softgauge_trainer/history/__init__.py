"""Historian exports, in whatever form they come, read into tags with their samples.

Importing this package is cheap: polars is loaded when the first file is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from softgauge_trainer.history.cuts import Cut, Omission
from softgauge_trainer.history.history import History
from softgauge_trainer.history.joining import join
from softgauge_trainer.history.lookup import rename
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.track import Samples

__all__ = ["Cut", "History", "Omission", "Samples", "Source", "declarations", "from_frame", "read_history"]


def read_history(
    sources: Sequence[Source],
    period: float | None = None,
    usual_map: Mapping[str, str] | None = None,
    frame: Any = None,
) -> History:
    """The files joined by time. A table with no time column is one row per `period` seconds.

    `usual_map` renames the tags that it finds. A DataFrame as `frame` stands in for the one source's file.
    """
    from softgauge_trainer.history.loading import load_file, load_frame

    tables = [
        (recording, source.map)
        for source in sources
        for recording in (load_file(source) if frame is None else [load_frame(frame, source)])
    ]
    renamed = rename(tables, usual_map or {}) if usual_map or any(source.map for source in sources) else {}
    return replace(join([recording for recording, _ in tables if recording.tracks], period), renamed=renamed)


def declarations(source: Source) -> tuple[Source, ...]:
    """How a file is read, with all that is worked out filled in: one for each sheet that is used."""
    return read_history([source]).sources


def from_frame(frame: Any, period: float | None = None, timezone: str | None = None) -> History:
    """The same from a pandas or polars DataFrame. In pandas, NaN is a blank cell."""
    return read_history([Source(Path(), timezone)], period, frame=frame)
