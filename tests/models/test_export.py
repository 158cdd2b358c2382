"""Graphs of several parts, and the parity check."""

import numpy as np
import onnx
import onnxruntime
import pytest
from sklearn.base import clone

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import open_sensor
from softgauge_trainer.models import (
    KELM,
    LSTM,
    PLS,
    SVR,
    Affine,
    Blend,
    BoostedTrees,
    Bounded,
    Columns,
    Ridge,
    Scaled,
)
from tests.models.plants import plant_rows, sensor_file

X, y = plant_rows(200)


def run(data, rows, output="value"):
    return onnxruntime.InferenceSession(data).run([output], {"features": rows})[0]


def operators(data):
    return [node.op_type for node in onnx.load_from_string(data).graph.node if node.op_type != "Identity"]


def test_fitted_parts_combine_into_three_heads():
    kernel, line = Scaled(SVR()).fit(X, y), PLS(2).fit(X[:, [2, 0]], y)
    trees = Scaled(BoostedTrees(20)).fit(X.round(3), y)
    blend = Blend([kernel, Columns(line, [2, 0]), trees], [0.5, 0.2, 0.3])
    low, high = np.quantile(y, [0.05, 0.95])
    basis = Affine(np.diag(1 / X.std(axis=0))[:, :2], -(X.mean(axis=0) / X.std(axis=0))[:2])
    data = sensor_file(
        {"value": Bounded(blend, low, high), "fallback": Columns(line, [2, 0]), "basis": basis}, X
    )

    expected = 0.5 * kernel.predict(X) + 0.2 * line.predict(X[:, [2, 0]]) + 0.3 * trees.predict(X)
    np.testing.assert_allclose(run(data, X), expected.clip(low, high), rtol=0, atol=1e-4)
    np.testing.assert_allclose(
        run(data, X, "basis"), ((X - X.mean(axis=0)) / X.std(axis=0))[:, :2], atol=1e-9
    )
    without_analyser = np.where([False, True, False, False], np.nan, X)
    np.testing.assert_allclose(run(data, without_analyser, "fallback"), line.predict(X[:, [2, 0]]))


def test_composites_clone_and_fit():
    model = clone(Bounded(Blend([Columns(PLS(1), [0]), PLS(2)], [0.5, 0.5]), -np.inf, np.inf))
    expected = PLS(1).fit(X[:, :1], y).predict(X[:, :1]) + PLS(2).fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(X, y).predict(X), expected / 2)


def test_scaling_costs_no_nodes():
    assert operators(sensor_file({"value": Scaled(Ridge()).fit(X, y)}, X)) == ["MatMul", "Add"]
    assert len(operators(sensor_file({"value": Scaled(KELM()).fit(X, y)}, X))) <= 10


def test_kernel_model_of_many_features_agrees():
    wide = np.hstack([plant_rows(200, seed)[0] for seed in range(20)])
    model = Scaled(KELM()).fit(wide, y)
    np.testing.assert_allclose(
        run(sensor_file({"value": model}, wide), wide), model.predict(wide), atol=1e-3, rtol=0
    )


def test_trees_agree_on_values_that_are_their_thresholds():
    rows, target = plant_rows(2000)
    rows = rows.round(2)
    model = Scaled(BoostedTrees(30)).fit(rows, target)
    np.testing.assert_allclose(
        run(sensor_file({"value": model}, rows), rows), model.predict(rows), rtol=1e-12
    )


@pytest.mark.parametrize("model", [BoostedTrees(3), Scaled(SVR()), PLS()])
def test_model_of_a_constant_exports(model):
    data = sensor_file({"value": model.fit(X, np.full(len(X), 2.5))}, X, target_std=0.0, test_rmse=0.0)
    np.testing.assert_allclose(run(data, X), 2.5)


def test_lstm_over_steps_agrees_and_names_no_files():
    pytest.importorskip("torch")
    model = Scaled(LSTM(steps=2, layers=3, epochs=3)).fit(X, y)
    data = sensor_file({"value": model}, X)
    np.testing.assert_allclose(run(data, X[:7]), model.predict(X[:7]), rtol=0, atol=1e-5)
    assert operators(data).count("LSTM") == 3
    assert b".py" not in data


def test_float64_is_used_only_where_float32_misses_the_bound():
    assert "Cast" in operators(sensor_file({"value": Scaled(KELM(10)).fit(X, y)}, X))
    sharp = Scaled(KELM(1e8, width=10)).fit(X, y)
    data = sensor_file({"value": sharp}, X)
    assert "Cast" not in operators(data)
    np.testing.assert_allclose(run(data, X), sharp.predict(X), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("fault", "test_rmse"), [(0.011, 1.0), (0.006, 0.05), (np.nan, 1.0)])
def test_graph_that_differs_from_its_model_is_refused(fault, test_rmse):
    class Faulty(Affine):
        def predict(self, X):
            return super().predict(X) + np.where(X[:, 1] == X[:, 1].max(), fault, 0)

    with pytest.raises(InputError, match="even in float64"):
        sensor_file({"value": Faulty(np.ones(4), 0.0)}, plant_rows(9000)[0], test_rmse=test_rmse)


def test_self_test_holds_complete_rows_and_the_models_values():
    model, rows = PLS(2).fit(X, y), np.vstack([np.full(4, np.nan), X])
    test = open_sensor(sensor_file({"value": model}, rows, test_rmse=np.nan), "sensor").spec.self_test
    np.testing.assert_allclose(test.values, model.predict(np.array(test.features)))
