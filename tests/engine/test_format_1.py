"""Sensors and snapshots that version 0.1.0 wrote.

The files in `format-1` came from that version: sensors trained on `history(0)`, each one's snapshot after
half of `history(1)`, and its values for all of that. The data is simulated.
"""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.migration.snapshots import completed, convert
from softgauge_edge.sensor.file import load_sensor

FOLDER = Path(__file__).parent / "format-1"
COLUMNS = {"a": 0, "b": 1, "y": 2}
EVERY = {"blind": 1, "lab": 3, "analyser": 1}
TICKS = 240


def history(drift, ticks=TICKS, every=1):
    now = np.arange(ticks)
    a, b = 50 + 5 * np.sin(now / 7), 20 + 3 * np.sin(now / 11 + 1)
    y = 2 * np.roll(a, 1) + b + np.sin(now / 40) + 0.3 * np.sin(now**2) + drift * now / 100
    values = np.column_stack([a, b, np.where(now % every, np.nan, y)])
    return Block(0, values, np.zeros(values.shape, dtype=bool))


def engine(name, first):
    return Engine([Binding(name, load_sensor(FOLDER / f"{name}.onnx"), COLUMNS, COLUMNS, False)], first)


@pytest.mark.parametrize("name", EVERY)
def test_a_sensor_gives_its_values_and_intervals_from_the_start_and_from_its_snapshot(name):
    expected, whole = json.loads((FOLDER / "estimates.json").read_text())[name], history(1, every=EVERY[name])
    restored = engine(name, TICKS // 2)
    old = convert(msgspec.msgpack.decode((FOLDER / f"{name}.snapshot").read_bytes()), 60.0, 0)
    restored.restore(name, completed(old, restored.bindings[0].sensor))
    for running in (engine(name, 0), restored):
        start = running.tick
        estimates = running.run(whole.part(start, TICKS))
        np.testing.assert_allclose(estimates.value[:, 0], expected["value"][start:], atol=2e-4)
        # The first reference meets unfilled lags, and the doubt that it raises takes a while to clear.
        settled = max(start, 40)
        estimates = estimates.part(settled - start)
        np.testing.assert_allclose(estimates.upper[:, 0], expected["upper"][settled:], atol=2e-4)
        assert not estimates.quality.any()
