"""Descriptions as 96c70a1 wrote them: each fault that made an estimate uncertain then still does."""

import json

import numpy as np
import onnx
import pytest

from softgauge_edge.engine.core import Binding
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import file_id, open_sensor
from softgauge_edge.sensor.spec import METADATA_KEY
from tests.engine.driving import COLUMNS, nan, reasons, run
from tests.engine.test_budget import MOVING, with_fault
from tests.sensors import linear_graph

NOISE = np.random.default_rng(0).normal(0, 0.05, 300)
DOUBT = {"wander": [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 8.0], "mean": 0.0, "band": 1.0, "loss": 0.1}
ENVELOPE = {
    "features": [{"input": tag} for tag in "abc"],
    "mean": [0] * 3,
    "scale": [3] * 3,
    "precision": np.linalg.inv(np.full((3, 3), 0.99) + 0.01 * np.eye(3)).tolist(),
    "limit": 20,
}


def old(doubt=(), **keys):
    """The model gives `a` no effect at all, and its average sensitivity says that it has one."""
    model = onnx.load_from_string(linear_graph({"a": 0.0, "b": 1.0, "c": 0.01}))
    description = json.loads(model.metadata_props[0].value)
    description |= {"format": 2, "budget": {"weights": [1.0, 1.0, 0.01], "worthless": 2.0}, **keys}
    for input in description["inputs"]:
        input["doubt"] = DOUBT | dict(doubt if input["name"] == "a" else ())
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(description)})
    data = model.SerializeToString()
    sensor = open_sensor(data, "old")
    assert (sensor.id, sensor.spec.format) == (file_id(data), 2)
    return Binding("s", sensor, COLUMNS)


@pytest.mark.parametrize("other", [1.0, nan, -9.0])
def test_its_envelope_finds_a_bias_whatever_becomes_of_a_minor_tag(other):
    estimates = run(old(envelope=ENVELOPE), a=[1, 6], b=1, c=other)
    assert estimates.quality[:, 0].tolist() == [0, 1]
    assert "outside_envelope:a" in estimates.flags[1, 0]


@pytest.mark.parametrize("stay", [12, 40, 80])
def test_its_band_finds_a_stuck_tag_no_later_than_it_did(stay):
    found = run(old({"stay": stay}), a=with_fault(MOVING, slice(100, None), NOISE[100:]), b=MOVING, c=0)
    assert set(reasons(found)[:100]) == {"ok"}
    assert set(reasons(found)[100 + max(stay, 16) :]) == {"frozen:a"}


def test_its_leap_finds_a_jump():
    found = reasons(run(old({"leap": 1.0}), a=MOVING / 5 + 5 * (np.arange(300) >= 100), b=MOVING, c=0))
    assert (set(found[:100]), set(found[100:165])) == ({"ok"}, {"jumped:a"})


@pytest.mark.parametrize(
    "keys",
    [
        {"envelope": ENVELOPE | {"mean": [0]}},
        {"envelope": ENVELOPE | {"precision": [[0] * 3] * 3}},
        {"budget": {"weights": [1]}},
    ],
)
def test_a_damaged_one_is_refused(keys):
    with pytest.raises(InputError, match="damaged"):
        old(**keys)
