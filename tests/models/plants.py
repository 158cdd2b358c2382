"""Rows in awkward plant units, and the least that a sensor file must say about them."""

import numpy as np

from softgauge_edge.sensor.spec import FORMAT, Feature, Sensor, Tag
from softgauge_export import export_sensor
from tests.sensors import plain_input

LEVELS = np.array([1013.2, 600.0, 0.002, 2.5e6])
SPREADS = np.array([0.05, 80.0, 0.0004, 1e4])


def plant_rows(count, seed=0, noise=0.05):
    """A mildly bent function of four tags. The target's spread is about 1, on a level of 1000."""
    random = np.random.default_rng(seed)
    z = random.normal(size=(count, 4))
    y = 0.7 * z[:, 0] - 0.5 * z[:, 1] + 0.6 * np.tanh(2 * z[:, 2]) + noise * random.normal(size=count)
    return LEVELS + SPREADS * z, 1000 + y


def rmse(estimates, y):
    return float(np.sqrt(np.mean((estimates - y) ** 2)))


def sensor_file(heads, X, target_std=1.0, test_rmse=0.1):
    names = [f"x{column}" for column in range(X.shape[1])]
    spec = Sensor(
        format=FORMAT,
        target="y",
        period=1.0,
        half_width=1.0,
        tags=tuple(Tag(name=name) for name in names),
        inputs=tuple(plain_input(name) for name in names),
        features=tuple(Feature(input=name) for name in names),
    )
    return export_sensor(spec, heads, X, target_std, test_rmse)
