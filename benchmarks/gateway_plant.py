"""The speed benchmarks' simulated tags and their sensors, and what those sensors ought to estimate.

A sensor has 8 tags, a median of 5, 3 lags and an RBF SVR of about 1,000 support vectors. The trainer makes
the first. All tags are alike, so its ranges and envelope suit the others, which get vectors and weights of
their own.
"""

import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from skl2onnx import to_onnx
from sklearn import svm
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import softgauge_trainer
from benchmarks.gateway_script import LAGS, MEDIAN
from softgauge_edge.arrays import Floats, Ints
from softgauge_export import export_sensor
from softgauge_trainer.models import SVR, Scaled

INPUTS = [f"x{number}" for number in range(8)]
WARM_UP = MEDIAN + LAGS - 2
"""Ticks before the first whole row of features."""
LEVEL, SWING = 100.0, 5.0
STRETCHES = 40
ROWS, NOISE = 1100, 0.2
C, WIDTH, EPSILON = 1.0, 5.0, 0.02


def _speeds(tags: Ints) -> Floats:
    """Radians a second of each tag's two waves, with periods of one to five minutes."""
    return 2 * np.pi / (60 + 240 * (np.outer([2**0.5, 3**0.5], tags + 1) % 1))


def formulas(tags: int) -> dict[str, str]:
    """Each tag's value at the time `t`, for the server."""
    return {
        f"t{tag}": f"{LEVEL} + {SWING} * (Math.sin({one!r} * t) + Math.sin({other!r} * t))"
        for tag, (one, other) in enumerate(_speeds(np.arange(tags)).T.tolist())
    }


def signals(tags: Ints, times: Floats) -> Floats:
    """The same values, as times x tags."""
    return LEVEL + SWING * np.sin(times[:, None, None] * _speeds(tags)).sum(axis=1)


def features(readings: Floats) -> Floats:
    """A row for each tick after the warm-up, worked out without the engine."""
    medians = np.median(sliding_window_view(readings, MEDIAN, axis=0), axis=2)
    return sliding_window_view(medians, LAGS, axis=0)[..., ::-1].reshape(len(readings) - WARM_UP, -1)


def _target(readings: Floats, random: np.random.Generator) -> Floats:
    z = (readings - LEVEL) / SWING
    return 50 + 10 * (np.tanh(z.mean(axis=1)) + 0.3 * z[:, 0] * z[:, 1] + random.normal(0, NOISE, len(z)))


@dataclass(frozen=True)
class Sensor:
    name: str
    ours: Path
    theirs: Path
    """Written by skl2onnx."""
    pipeline: Pipeline
    spread: float
    """The target's standard deviation."""

    def tags(self, of: int) -> Ints:
        """Eight of so many tags. Sensors share tags only once all are in use."""
        return (len(INPUTS) * int(self.name[1:]) + np.arange(len(INPUTS))) % of


def write_sensors(folder: Path, count: int, for_script: int) -> list[Sensor]:
    """The first `for_script` of them are also written for the baseline."""
    random = np.random.default_rng(0)
    # The history has tags of every speed, so that no sensor finds its own too slow or too quick.
    groups = np.arange(STRETCHES * len(INPUTS)).reshape(STRETCHES, -1)
    readings = np.concatenate([signals(tags, np.arange(20_000 / STRETCHES)) for tags in groups])
    target = _target(readings, random)
    spec = softgauge_trainer.train(
        pl.DataFrame({**dict(zip(INPUTS, readings.T, strict=True)), "y": target}),
        "y",
        period="1s",
        inputs=INPUTS,
        median=MEDIAN,
        lags=list(range(LAGS)),
        model={"kind": "svr", "rows": ROWS, "C": C, "width": WIDTH, "epsilon": EPSILON},
    ).spec

    rows = random.choice(len(readings) - WARM_UP, ROWS, replace=False)
    X, y = features(readings)[rows], target[WARM_UP:][rows]
    svr = svm.SVR(C=C * y.std(), gamma=0.5 / WIDTH**2, epsilon=EPSILON * y.std())
    first = make_pipeline(StandardScaler(), svr).fit(X, y)
    ours = Scaled(SVR(C, WIDTH, EPSILON)).fit(X, y)
    kernel, scaler, sensors = ours.model_, ours.scaler_, []
    for number in range(count):
        pipeline = copy.deepcopy(first)
        svr = pipeline[-1]
        svr.support_vectors_ += random.normal(0, 0.05, svr.support_vectors_.shape)
        svr.dual_coef_ = svr._dual_coef_ = svr.dual_coef_ * random.uniform(0.9, 1.1, svr.dual_coef_.shape)
        kernel.centres_, kernel.weights_ = svr.support_vectors_, svr.dual_coef_[0] / scaler.target_spread
        kernel.intercept_ = (svr.intercept_[0] - scaler.target_mean) / scaler.target_spread
        sensor = Sensor(
            f"s{number}", folder / f"s{number}.onnx", folder / f"s{number}-script.onnx", pipeline, y.std()
        )
        sensor.ours.write_bytes(export_sensor(spec, {"value": ours}, X[:20], y.std(), 10 * NOISE))
        if number < for_script:
            sensor.theirs.write_bytes(to_onnx(pipeline, X[:1].astype(np.float32)).SerializeToString())
        sensors.append(sensor)
    return sensors
