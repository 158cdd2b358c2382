"""A page's time axis: UTC milliseconds, and the plant clock's offsets to label them by."""

from typing import Any

import numpy as np
import polars as pl

from softgauge_edge.arrays import Ints
from softgauge_trainer.history import History

QUARTER_HOUR = 900_000
"""Clocks change on one."""


def wall_clock(history: History, times: Ints) -> Ints:
    """What the plant's clock shows at these times."""
    instants = pl.Series(times).cast(pl.Datetime("ms", "UTC"))
    wall = instants.dt.convert_time_zone(history.zone or "UTC").dt.replace_time_zone(None)
    return wall.dt.epoch("ms").to_numpy()


def timeline(history: History, start: int, end: int) -> dict[str, Any]:
    """What `axis.js` is made from. It reaches past the ends, which may lie in a repeated hour."""
    quarters = np.arange(start // QUARTER_HOUR - 8, end // QUARTER_HOUR + 9) * QUARTER_HOUR
    offsets = wall_clock(history, quarters) - quarters
    changes = np.r_[0, np.flatnonzero(np.diff(offsets)) + 1]
    table = np.column_stack([quarters, offsets])[changes].tolist()
    zone = history.zone if history.timed else None
    return {"start": int(start), "end": int(end), "timed": history.timed, "offsets": table, "zone": zone}
