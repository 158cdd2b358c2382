"""What every estimator promises."""

import numpy as np
import onnx
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from softgauge_edge.engine.inference import Model
from softgauge_edge.sensor.file import open_sensor
from softgauge_trainer import models
from tests.models.plants import plant_rows, rmse, sensor_file

ESTIMATORS = {
    "linear": models.Scaled(models.Ridge()),
    "pls": models.PLS(),
    "svr": models.Scaled(models.SVR(C=10)),
    "kelm": models.Scaled(models.KELM(), "minmax"),
    "low-rank kelm": models.Scaled(models.KELM(centres=80)),
    "lssvm": models.Scaled(models.LSSVM()),
    "elm": models.Scaled(models.ELM()),
    "bp": models.Scaled(models.BackPropagation(hidden=8, epochs=60)),
    "trees": models.BoostedTrees(trees=30, learning_rate=0.2),
    "lstm": models.Scaled(models.LSTM(hidden=8, layers=1, epochs=15, learning_rate=0.05)),
    "jit": models.JustInTimeSVR(clusters=1, distance_weight=0.5, C=10, width=3, epsilon=0.05),
}
X, y = plant_rows(300)
X_NEW, Y_NEW = plant_rows(100, seed=1)


@pytest.fixture(scope="module", params=ESTIMATORS)
def estimator(request):
    if request.param == "lstm":
        pytest.importorskip("torch")
    return ESTIMATORS[request.param]


@pytest.fixture(scope="module")
def fitted(estimator):
    return clone(estimator).fit(X, y)


def test_passes_scikit_learns_own_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_learns_from_plant_units(fitted):
    assert rmse(fitted.predict(X_NEW), Y_NEW) < 0.4 * Y_NEW.std()


def test_fitting_again_gives_the_same_model(estimator, fitted):
    np.testing.assert_array_equal(clone(estimator).fit(X, y).predict(X_NEW), fitted.predict(X_NEW))


def test_gateway_agrees_on_unseen_rows_in_any_batch(fitted):
    data = sensor_file({"value": fitted}, X)
    onnx.checker.check_model(onnx.load_from_string(data), full_check=True)
    sensor = open_sensor(data, "sensor")
    gateway = Model(sensor.session, sensor.spec)
    for rows in (X_NEW, X_NEW[:1]):
        estimates = gateway(rows)["value"]
        assert (estimates.shape, estimates.dtype) == ((len(rows),), np.float64)
        np.testing.assert_allclose(estimates, fitted.predict(rows), rtol=0, atol=1e-3)


def test_dead_and_duplicate_tags_do_no_harm(estimator):
    def widened(rows):
        return np.column_stack([rows, rows[:, 0], np.full(len(rows), 0.1)])

    assert rmse(clone(estimator).fit(widened(X), y).predict(widened(X_NEW)), Y_NEW) < 0.4 * Y_NEW.std()


def test_constant_target_is_repeated(estimator):
    model = clone(estimator).fit(X[:60], np.full(60, 7.3))
    np.testing.assert_allclose(model.predict(X_NEW), 7.3, atol=0.15)
