"""From a file or a DataFrame to recordings."""

from typing import Any

import numpy as np
import polars as pl

from softgauge_trainer.history.source import Source
from softgauge_trainer.history.track import Recording, Track


def load_file(source: Source) -> list[Recording]:
    read = pl.read_parquet if source.path.suffix == ".parquet" else None
    frame = (
        read(source.path)
        if read
        else pl.read_csv(source.path, try_parse_dates=True, infer_schema_length=None)
    )
    return [load_frame(frame, source.timezone)]


def load_frame(frame: Any, timezone: str | None) -> Recording:
    if not isinstance(frame, pl.DataFrame):
        frame = frame.reset_index() if frame.index.dtype.kind == "M" else frame
        frame = pl.DataFrame({str(name): frame[name].values for name in frame}).fill_nan(None)
    clock = next((column for column in frame if column.dtype == pl.Datetime), None)
    times = np.arange(1, len(frame) + 1) if clock is None else clock.dt.epoch("ns").to_numpy()
    tracks = [
        Track(
            column.name, times, column.cast(pl.Float64, strict=False).to_numpy(), column.is_null().to_numpy()
        )
        for column in frame
        if column.dtype != pl.Datetime
    ]
    return Recording("data", tracks, times, timed=clock is not None, zone=timezone)
