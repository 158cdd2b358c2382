"""Sensors of one form share an ONNX Runtime session, and nothing else."""

import numpy as np
import onnxruntime

from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.sensor.file import open_sensor
from softgauge_trainer.models import SVR, Scaled
from softgauge_trainer.models.composites import Columns
from tests.engine.driving import in_chunks
from tests.models.plants import plant_rows, sensor_file


def test_models_of_any_size_share_a_session_and_agree_with_plain_onnx_runtime():
    files = []
    for seed, (rows, width, columns) in enumerate([(150, 4, [0, 1, 2]), (300, 4, [2, 0]), (200, 3, [1, 2])]):
        X, y = plant_rows(rows, seed)
        model = Columns(Scaled(SVR(epsilon=0.01)), columns).fit(X[:, :width], y)
        files.append(sensor_file({"value": model}, X[:, :width]))
    sensors = [open_sensor(data, "s") for data in files]
    assert len({sensor.session._runtime for sensor in sensors}) == 1

    X, _ = plant_rows(30, seed=9)
    columns = {f"x{column}": column for column in range(4)}
    engine = Engine([Binding(f"s{at}", sensor, columns) for at, sensor in enumerate(sensors)], 0)
    estimates = in_chunks(engine, Block(0, X, np.zeros(X.shape, bool)), [1, 2, 3, 20, 21, 22])
    for at, (data, sensor) in enumerate(zip(files, sensors, strict=True)):
        features = X[:, : len(sensor.spec.features)].copy()
        [plain] = onnxruntime.InferenceSession(data).run(None, {"features": features})
        np.testing.assert_allclose(estimates.value[:, at], plain, rtol=0, atol=1e-4)
