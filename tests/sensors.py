"""Small sensor files whose right answers are easy to work out."""

import msgspec
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from softgauge_edge.engine.inputs import running_input
from softgauge_edge.engine.readings import tags_of
from softgauge_edge.sensor.spec import (
    FORMAT,
    METADATA_KEY,
    Correction,
    Feature,
    Input,
    Probe,
    Reference,
    SelfTest,
    Sensor,
    Tag,
)


def plain_input(name, median=1, ride_through=None, low=None, high=None, **probe):
    probes = (Probe(source=name, **probe),)
    return Input(name=name, probes=probes, median=median, ride_through=ride_through, low=low, high=high)


def bias_reference(every=10, delay=0, ride_through=None, input=None, **fields):
    """References of the tag `y` that correct one slow bias almost fully."""
    correction = Correction(variances=(25.0,), time_constants=(1e4,), noise=1e-4, limit=50.0, drift=30.0)
    input = input or plain_input("y", ride_through=ride_through)
    return Reference(input=input, every=every, delay=delay, **{"correction": correction, **fields})


def linear_graph(weights, offset=0.0, fallback_weights=None, **fields):
    """The bytes of `y = offset + sum(weight * feature)`. A key of `weights` is a tag's name or a Feature."""
    features = tuple(key if isinstance(key, Feature) else Feature(input=key) for key in weights)
    given = {input.name: input for input in fields.pop("inputs", ())}
    inputs = tuple({**{f.input: plain_input(f.input) for f in features}, **given}.values())
    switches = [running_input(fields["running"])] if fields.get("running") else []
    references = [fields["reference"].input] if fields.get("reference") else []
    defaults = {
        "format": FORMAT,
        "target": "y",
        "period": 1.0,
        "half_width": 1.0,
        "tags": tuple(Tag(name=tag) for tag in tags_of([*inputs, *switches])),
        "reference_tags": tuple(Tag(name=tag) for tag in tags_of(references)),
        "self_test": SelfTest(
            features=((1.0,) * len(features),),
            values=(float(offset + sum(weights.values())),),
            tolerance=1e-9,
        ),
    }
    spec = Sensor(inputs=inputs, features=features, **{**defaults, **fields})

    heads = {"value": weights, **({"fallback": fallback_weights} if fallback_weights else {})}
    nodes, constants = [], {"offset": np.array(float(offset))}
    for head, own in heads.items():
        constants[f"{head}_columns"] = np.array([list(weights).index(key) for key in own], dtype=np.int64)
        constants[f"{head}_weights"] = np.array(list(own.values()), dtype=float)
        nodes += [
            helper.make_node("Gather", ["features", f"{head}_columns"], [f"{head}_x"], axis=1),
            helper.make_node("MatMul", [f"{head}_x", f"{head}_weights"], [f"{head}_sum"]),
            helper.make_node("Add", [f"{head}_sum", "offset"], [head]),
        ]
    graph = helper.make_graph(
        nodes,
        "linear",
        [helper.make_tensor_value_info("features", TensorProto.DOUBLE, ["N", len(features)])],
        [helper.make_tensor_value_info(head, TensorProto.DOUBLE, ["N"]) for head in heads],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    helper.set_model_props(model, {METADATA_KEY: msgspec.json.encode(spec).decode()})
    return model.SerializeToString()


def linear_sensor(path, weights, **fields):
    path.write_bytes(linear_graph(weights, **fields))
    return path
