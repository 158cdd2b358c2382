"""Opening a sensor file. It is untrusted until it has passed inspection and its self-test."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.checksum import check_seal
from softgauge_edge.sensor.consistency import check_consistency
from softgauge_edge.sensor.inference import GraphRunner, Model
from softgauge_edge.sensor.inspection import inspect_graph
from softgauge_edge.sensor.migration import read_description
from softgauge_edge.sensor.schedule import schedule_of
from softgauge_edge.sensor.sharing import share_session
from softgauge_edge.sensor.spec import FORMAT, METADATA_KEY, Sensor

MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class SensorFile:
    spec: Sensor
    id: str
    """Identifies the file's content: the start of its SHA-256."""
    session: GraphRunner


class _Version(msgspec.Struct):
    format: int


def load_sensor(path: Path) -> SensorFile:
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size, MAX_BYTES) + 1)
    except OSError as error:
        raise InputError(f"Cannot read the sensor file {path}: {error.strerror}.") from error
    return open_sensor(data, str(path))


def open_sensor(data: bytes, name: str) -> SensorFile:
    try:
        if len(data) > MAX_BYTES:
            raise InputError(f"it is larger than {MAX_BYTES >> 20} MB")
        metadata = inspect_graph(data)
        spec = _read_spec(metadata)
        check_consistency(spec)
        try:
            session = share_session(data)
            _self_test(Model(session, spec), spec)
        except InputError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(f"its graph does not run ({error})") from error
        check_seal(data, metadata)
    except InputError as error:
        raise InputError(f"{name} is not a usable sensor file: {str(error).rstrip('.')}.") from error
    return SensorFile(spec, file_id(data), session)


def file_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]


def _read_spec(metadata: dict[str, str]) -> Sensor:
    if METADATA_KEY not in metadata:
        raise InputError("it has no softgauge metadata. Make one with `softgauge train`")
    try:
        version = msgspec.json.decode(metadata[METADATA_KEY], type=_Version).format
        if not 1 <= version <= FORMAT:
            raise InputError(
                f"it has format {version} and this program reads up to {FORMAT}. Upgrade softgauge"
            )
        return read_description(msgspec.json.decode(metadata[METADATA_KEY]))
    except (msgspec.MsgspecError, RecursionError) as error:
        raise InputError(f"its metadata is damaged ({error})") from error


def _self_test(model: Model, spec: Sensor) -> None:
    test = spec.self_test
    if not test or not test.values or {len(row) for row in test.features} != {len(spec.features)}:
        raise InputError("it has no self-test")
    results, rows = model(np.array(test.features)), len(test.values)
    if results["value"].shape != (rows,) or not (abs(results["value"] - test.values) <= test.tolerance).all():
        raise InputError("it failed its self-test. Copy the file again, or train it again")
    if spec.fallback and np.shape(results.get("fallback", ())) != (rows,):
        raise InputError("its graph has no fallback")
    if np.shape(results.get("spread", results["value"])) != (rows,):
        raise InputError("its graph's spread does not fit its value")
    if "basis" in results:
        basis = results["basis"]
        if basis.ndim != 2 or basis.shape[1] >= len(schedule_of(spec).ageing.correction.variances):
            raise InputError("its correction does not fit its graph")
