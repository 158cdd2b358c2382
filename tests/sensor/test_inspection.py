"""Graphs built with the onnx package, read by our own small schema."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.inspection import MAX_NODES, inspect_graph

COPY = helper.make_node("Identity", ["features"], ["value"])
CUSTOM = helper.make_node("Run", ["features"], ["value"], domain="com.example")


def graph(nodes=(COPY,), initializers=(), inputs=("features",), **more):
    values = [helper.make_tensor_value_info(name, TensorProto.DOUBLE, None) for name in inputs]
    return helper.make_graph(nodes, "g", values, [], initializers, **more)


def file(main, **more):
    model = helper.make_model(main, **more)
    helper.set_model_props(model, {"softgauge": '{"target": "氮氧化物"}'})
    return model.SerializeToString()


def count(value):
    return numpy_helper.from_array(np.array(value, dtype=np.int64), "count")


def loop(body=None, trips="count"):
    return helper.make_node("Loop", [trips, ""], ["out"], body=body or graph())


def constant(tensor, name="count", key="value"):
    return helper.make_node("Constant", [], [name], **{key: tensor})


def external():
    tensor = TensorProto(name="weights", data_type=TensorProto.DOUBLE, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor


def sparse():
    return helper.make_sparse_tensor(numpy_helper.from_array(np.ones(1), "s"), count([0]), [10**10])


def branch(inner):
    return helper.make_node("If", ["flag"], ["out"], then_branch=graph(), else_branch=inner)


@pytest.mark.parametrize(
    "main",
    [
        graph(initializers=[numpy_helper.from_array(np.ones((300, 8)), "weights")]),
        graph([helper.make_node("TreeEnsembleRegressor", ["features"], ["value"], domain="ai.onnx.ml")]),
        graph([loop()], [count(500)]),
        graph([constant(helper.make_tensor("c", TensorProto.INT64, [], [500])), loop()]),
        graph([branch(graph())]),
    ],
)
def test_standard_graph_gives_its_metadata(main):
    assert inspect_graph(file(main)) == {"softgauge": '{"target": "氮氧化物"}'}


@pytest.mark.parametrize(
    ("main", "cause"),
    [
        (graph(initializers=[external()]), "another file"),
        (graph([constant(external())]), "another file"),
        (graph([branch(graph(initializers=[external()]))]), "another file"),
        (graph([CUSTOM]), "custom operator 'Run' of 'com.example'"),
        (graph([loop(graph([CUSTOM]))], [count(2)]), "custom operator"),
        (graph([loop(trips="")]), "loop"),
        (graph([loop()], [count(10**12)]), "loop"),
        (graph([loop()], [count(2), count(10**12)]), "loop"),
        (graph([loop()], [count(2)], inputs=["count"]), "loop"),
        (graph([helper.make_node("Size", ["features"], ["count"]), loop()]), "loop"),
        (graph([constant(10**12, key="value_int"), loop()]), "loop"),
        (graph([loop(graph([loop()], [count(1000)]))], [count(1000)]), "loop"),
        (graph([helper.make_node("Scan", ["count"], ["out"], body=graph())], [count(2)]), "loop"),
        (graph(sparse_initializer=[sparse()]), "sparse"),
        (graph([constant(sparse(), key="sparse_value")]), "sparse"),
        (graph(initializers=[TensorProto(name="w", dims=[10**6, 10**6])]), "larger than the file"),
        (graph([COPY] * (MAX_NODES + 1)), "nodes"),
    ],
)
def test_graph_that_could_do_more_than_compute_is_refused(main, cause):
    with pytest.raises(InputError, match=cause):
        inspect_graph(file(main))


def test_functions_are_refused():
    function = helper.make_function("", "Identity", ["features"], ["value"], [CUSTOM], [])
    with pytest.raises(InputError, match="functions"):
        inspect_graph(file(graph(), functions=[function]))


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"time,value\n1,2\n",
        file(graph())[:-9],
        file(graph()).replace(b"target", b"\xff" * 6),
        file(graph(), producer_name="ORTM"),
    ],
    ids=["empty", "text", "cut short", "not UTF-8", "marked as ONNX Runtime's format"],
)
def test_other_bytes_are_refused(data):
    with pytest.raises(InputError, match="not an ONNX file"):
        inspect_graph(data)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.data())
def test_damaged_file_is_read_or_refused_without_another_error(data):
    damaged = bytearray(file(graph([branch(graph()), loop()], [count(5)])))
    for _ in range(3):
        damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(InputError):
        assert all(isinstance(value, str) for value in inspect_graph(bytes(damaged)).values())
