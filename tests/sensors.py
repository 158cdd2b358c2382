"""Small sensor files whose right answers are easy to work out."""

import msgspec
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from softgauge_edge.sensor.spec import (
    FORMAT,
    METADATA_KEY,
    Budget,
    Correction,
    Doubt,
    Feature,
    Input,
    Probe,
    Reference,
    Relation,
    Scale,
    SelfTest,
    Sensor,
    Tag,
    Term,
)
from softgauge_edge.sensor.tags import running_input, tags_of


def plain_input(name, median=1, ride_through=None, low=None, high=None, **probe):
    probes = (Probe(source=name, **probe),)
    return Input(name=name, probes=probes, median=median, ride_through=ride_through, low=low, high=high)


def sized_input(
    name, loss=100.0, floor=None, leap=None, relations=(), least_gain=0.0, noise=None, dwell=None, **fields
):
    """An input about 0 with a range of ±10, which moves by 0.1 in a tick and by 8 in the end."""
    wander = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 8.0)
    doubt = Doubt(
        wander=wander,
        mean=0.0,
        loss=loss,
        scales=(Scale(lag=2, floor=floor),) if floor else (),
        leaps=tuple(leap + 2 * (size - wander[0]) for size in wander) if leap else (),
        least_gain=least_gain,
        noise=noise,
        dwell=dwell,
    )
    input = plain_input(name, **{"low": -10.0, "high": 10.0, **fields})
    return msgspec.structs.replace(input, doubt=doubt, clip=(-20.0, 20.0), relations=tuple(relations))


def equal_to(name, *witnesses, limit=1.0, **fields):
    """The relation in which the input `name` is the mean of its witnesses."""
    terms = [Term(input=witness, weights=(-1 / len(witnesses), 0, 0, 0)) for witness in witnesses]
    return Relation(terms=(Term(input=name, weights=(1, 0, 0, 0)), *terms), limit=limit, **fields)


def budgeted(weights, floor=None, inputs=(), **budget):
    """The fields that give `linear_graph(weights)` an error budget. An input with under 0.25 is minor."""
    totals = {}
    for key, weight in weights.items():
        name = key.input if isinstance(key, Feature) else key
        totals[name] = totals.get(name, 0) + abs(weight)
    made = [sized_input(name, 8 * total, floor) for name, total in totals.items()]
    return {"inputs": [*made, *inputs], "budget": Budget(**{"worthless": 2.0, "patient": True, **budget})}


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
