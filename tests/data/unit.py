"""A small made-up unit, and the command run on it."""

import numpy as np
import pandas as pd
from click.testing import CliRunner

from softgauge_trainer.cli import main

QUICK = {"model": "linear", "lags": [0]}
QUICKLY = ["--model", "linear", "--lags", "0"]


def unit(rows=600, start="2026-01-05", period="10min", seed=0, gain=2.0):
    """y is `gain` a + b, with noise of 0.1."""
    random = np.random.default_rng(seed)
    times = pd.date_range(start, periods=rows, freq=period, name="time")
    table = pd.DataFrame(random.normal(50, 5, (rows, 3)), times, ["a", "b", "idle"])
    return table.assign(y=gain * table.a + table.b + random.normal(0, 0.1, rows))


def softgauge(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def error_of(sensor, table, **reading):
    estimates = sensor.predict(table.drop(columns="y"), **reading)
    return float(np.sqrt(np.nanmean((estimates["value"].to_numpy() - table.y.to_numpy()) ** 2)))
