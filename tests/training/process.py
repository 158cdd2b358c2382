"""A small simulated process whose true form is known."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from scipy.signal import lfilter

START = datetime(2026, 3, 1, tzinfo=UTC)
DEAD_TIME, TIME_CONSTANT = 7, 5


def process(rows, seed=0, idle=3):
    """A row a minute. `nox` follows `fuel` after a dead time and a time constant, and curves with `air`."""
    random = np.random.default_rng(seed)
    fuel, air, *others = lfilter([0.6], [1, -0.8], random.normal(size=(2 + idle, rows + 100)))
    keep = np.exp(-1 / TIME_CONSTANT)
    burned = lfilter([*[0] * DEAD_TIME, 1 - keep], [1, -keep], fuel)
    nox = 200 + 30 * burned - 8 * air + 4 * air**2 + random.normal(size=len(air))
    tags = {"fuel": 80 + 5 * fuel, "air": 900 + 40 * air, "nox": nox}
    tags |= {f"idle {number}": values for number, values in enumerate(others)}
    times = pl.Series([START + timedelta(minutes=row) for row in range(rows)])
    return pl.DataFrame({"time": times, **{name: values[100:] for name, values in tags.items()}})


def changed(table, tag, rows, change):
    values = table[tag].to_numpy().copy()
    values[rows] = change(values[rows])
    return table.with_columns(pl.Series(tag, values, nan_to_null=True))


def sampled(table, every):
    """With the target known only on every so many rows."""
    return changed(table, "nox", np.arange(len(table)) % every > 0, lambda values: np.nan)


def error(estimates, table):
    return float(((estimates["value"] - table["nox"]) ** 2).mean() ** 0.5)
