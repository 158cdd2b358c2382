"""A plant whose right answers are known exactly: y = 50 + 3a - 2b, with a row every 10 s."""

import numpy as np
import polars as pl
import tomli_w
from scipy.signal import lfilter

from softgauge_edge.sensor.file import load_sensor
from softgauge_trainer.plant.unit import START, table
from tests.plant.examples import predict, softgauge

PERIOD = 10
NOISE = 0.05


def wander(random, rows, memory=30):
    keep = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=rows))


def history(rows=1500, seed=0, memory=30):
    """The columns, and the true y."""
    random = np.random.default_rng(seed)
    a, b = (np.tanh(wander(random, rows, memory)) for _ in "ab")
    truth = 50 + 3 * a - 2 * b
    return {"a": a, "b": b, "y": truth + random.normal(0, NOISE, rows)}, truth


def future(rows=400, **options):
    return history(rows, seed=1, **options)


def during(rows, *spans):
    """1 within the spans of rows, and 0 elsewhere."""
    flag = np.zeros(rows)
    for start, stop in spans:
        flag[start:stop] = 1
    return flag


def held(values, flag):
    return values[np.maximum.accumulate(np.where(flag, 0, np.arange(len(values))))]


def times(rows):
    return START + np.asarray(rows) * PERIOD * 10**9


def write(path, columns):
    rows = len(next(iter(columns.values())))
    frame = table(times(range(rows)), columns).with_columns(pl.exclude("time").fill_nan(None))
    frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")
    return path


class Sensor:
    """Trained by `softgauge train`: from a recipe with these keys, or else from these options."""

    def __init__(self, folder, columns, *options, **keys):
        self.folder, self.path = folder, folder / "y.onnx"
        data = write(folder / "history.csv", columns)
        if options:
            self.output = softgauge("train", data, "--target", "y", "-o", self.path, *options)
        else:
            recipe = {
                "target": "y",
                "lags": [0],
                "refit": False,
                "model": {"kind": "linear"},
                "data": [{"path": data.name}],
            }
            (folder / "y.toml").write_text(tomli_w.dumps(recipe | keys))
            self.output = softgauge("train", folder / "y.toml")
        self.spec = load_sensor(self.path).spec
        self.tags = {tag.name for tag in self.spec.tags}

    def __call__(self, columns, *files):
        """Each column of `softgauge predict` as an array, and `width`."""
        frame = predict(self.path, write(self.folder / "new.csv", columns), *files)
        estimates = {name: frame[name].to_numpy() for name in frame.columns}
        return estimates | {"width": estimates["upper"] - estimates["lower"]}
