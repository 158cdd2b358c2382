"""A small simulated process whose gains, dead time and noise are known."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

NOISE = 0.5
SETTINGS = {
    "model": "pls",
    "inputs": ["Load", "Ammonia"],
    "lags": [0, 1, 2, 3],
    "tolerance": 2,
    "unit": "mg/m³",
}


def readings(rows=4800, start="2026-01-05", seed=0):
    """One row a minute. NOx = 40 + 0.1 × load - 0.5 × the ammonia of two minutes ago."""
    random = np.random.default_rng(seed)
    load, ammonia = lfilter([1], [1, -0.9], random.normal(size=(2, rows + 2)))
    load, ammonia = 600 + 30 * load[2:], 100 + 4 * ammonia
    return pl.DataFrame(
        {
            "time": np.datetime64(start, "ms") + 60_000 * np.arange(rows),
            "Load": load,
            "Ammonia": ammonia[2:],
            "NOx": 40 + 0.1 * load - 0.5 * ammonia[:-2] + random.normal(0, NOISE, rows),
        }
    )
