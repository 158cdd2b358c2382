"""Writes a sensor file, once its graph has been shown to agree with the fitted model."""

from collections.abc import Mapping

import msgspec
import numpy as np
import onnx

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.checksum import CHECKSUM_KEY, UNSEALED, seal
from softgauge_edge.sensor.inference import Model
from softgauge_edge.sensor.sharing import share_session
from softgauge_edge.sensor.spec import METADATA_KEY, SelfTest, Sensor
from softgauge_export.graph import Exportable, Precision, build_graph

PARITY_ROWS = 4000
LIBRARY_PARITY_ROWS = 300
SELF_TEST_ROWS = 5
ATTEMPTS: tuple[tuple[Precision, float], ...] = ((np.float32, 0.5), (np.float64, 1.0))
"""Each precision, and the share of the bound that it may use. Rows not checked may round a little worse."""


def parity_bound(target_std: float, test_rmse: float) -> float:
    """1 % of the target's spread and a tenth of the test error, which may be unknown (NaN).

    A perfect fit would leave no room for rounding, hence the floor.
    """
    return max(float(np.fmin(0.01 * target_std, 0.1 * test_rmse)), 1e-6 * (target_std or 1.0))


def export_sensor(
    spec: Sensor, heads: Mapping[str, Exportable], features: Floats, target_std: float, test_rmse: float
) -> bytes:
    """The sensor file. `heads` has `value`, and may have `fallback` and `basis`.

    Parity is checked on `features` [N, F]: in float32, then if need be in float64.
    """
    bound = parity_bound(target_std, test_rmse)
    complete = np.flatnonzero(np.isfinite(features).all(axis=1))
    if not len(complete):
        raise InputError("No row has all the sensor's inputs, so the exported model cannot be checked.")
    for dtype, share in ATTEMPTS:
        graph = build_graph(heads, len(spec.features), dtype)
        model = graph.model()
        onnx.checker.check_model(model)
        spec = msgspec.structs.replace(spec, library=graph.library)
        count = PARITY_ROWS if graph.library is None else LIBRARY_PARITY_ROWS
        rows = _telling_rows(np.asarray(features[complete], dtype=np.float64), count)
        outputs = Model(share_session(model.SerializeToString()), spec)(rows)
        excess = {
            name: _excess(name, outputs[name], head.predict(rows), bound) for name, head in heads.items()
        }
        if all(ratio <= share for ratio in excess.values()):
            kept = np.unique(np.linspace(0, len(rows) - 1, SELF_TEST_ROWS).astype(int))
            self_test = SelfTest(
                features=tuple(map(tuple, rows[kept].tolist())),
                values=tuple(outputs["value"][kept].tolist()),
                # Another processor rounds differently, and may be as far off to the other side.
                tolerance=2 * bound,
            )
            return _described(model, msgspec.structs.replace(spec, self_test=self_test))
    name, ratio = next((name, ratio) for name, ratio in excess.items() if not ratio <= 1)
    raise InputError(
        f"The exported graph's {name} differs from the fitted model's by {ratio:.3g} times the allowed "
        f"{bound:.3g}, even in float64, so no sensor was written. Lower C, or choose another model."
    )


def redescribe(sensor: bytes, spec: Sensor) -> bytes:
    """The same graph, with another description."""
    return _described(onnx.load_from_string(sensor), spec)


def _described(model: onnx.ModelProto, spec: Sensor) -> bytes:
    described = msgspec.json.encode(spec).decode()
    onnx.helper.set_model_props(model, {METADATA_KEY: described, CHECKSUM_KEY: UNSEALED})
    return seal(model.SerializeToString())


def _telling_rows(features: Floats, count: int) -> Floats:
    """Evenly spaced rows, and each feature's extremes, where rounding does most harm."""
    spaced = np.linspace(0, len(features) - 1, count).astype(int)
    return features[np.unique([*spaced, *features.argmin(axis=0), *features.argmax(axis=0)])]


def _excess(name: str, exported: Floats, fitted: Floats, bound: float) -> float:
    """The largest difference as a multiple of what is allowed. The basis is not in the target's unit."""
    allowed = 1e-3 * (np.abs(fitted).max() or 1.0) if name == "basis" else bound
    return float(np.abs(exported - fitted).max() / allowed)
