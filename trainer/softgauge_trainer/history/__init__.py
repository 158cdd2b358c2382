"""Historian exports, in whatever form they come, read into tags with their samples.

Importing this package is cheap: polars is loaded when the first file is read.
"""

from collections.abc import Sequence
from typing import Any

from softgauge_trainer.history.history import History
from softgauge_trainer.history.joining import join
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.track import Samples

__all__ = ["History", "Samples", "Source", "from_frame", "read_history"]


def read_history(sources: Sequence[Source], period: float | None = None) -> History:
    """The files joined by time. A table with no time column is one row per `period` seconds."""
    from softgauge_trainer.history.loading import load_file

    return join([recording for source in sources for recording in load_file(source)], period)


def from_frame(frame: Any, period: float | None = None, timezone: str | None = None) -> History:
    """The same from a pandas or polars DataFrame. In pandas, NaN is a blank cell."""
    from softgauge_trainer.history.loading import load_frame

    return join([load_frame(frame, timezone)], period)
