"""What every estimator promises."""

import importlib
import pkgutil

import numpy as np
import onnx
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from softgauge_edge.sensor.file import open_sensor
from softgauge_edge.sensor.inference import Model
from softgauge_trainer import models
from softgauge_trainer.models.regressor import Regressor
from tests.models.plants import plant_rows, rmse, sensor_file

for module in pkgutil.iter_modules(models.__path__):
    if module.name != "lstm_network":  # It needs torch.
        importlib.import_module(f"{models.__name__}.{module.name}")


def estimators_under(base):
    for kind in base.__subclasses__():
        if kind._fit is not Regressor._fit and kind.__module__.startswith(models.__name__):
            yield kind
        yield from estimators_under(kind)


CHEAPER = {
    "SVR": {"C": 10},
    "BackPropagation": {"hidden": 8, "epochs": 60},
    "BoostedTrees": {"trees": 40, "learning_rate": 0.25},
    "LSTM": {"hidden": 8, "epochs": 5},
    "MetricKernel": {"centres": 40, "widths": (1.0,)},
    "JustInTimeSVR": {"distance_weight": 0.5, "C": 10, "width": 3, "epsilon": 0.05},
}
IN_PLANT_UNITS = {"PLS", "BoostedTrees", "ARDRidge", "MetricKernel", "JustInTimeSVR"}
# `Scaled` is around the others, and `Mean` learns nothing from its inputs.
KINDS = {
    kind.__name__: kind for kind in estimators_under(Regressor) if kind.__name__ not in ("Scaled", "Mean")
}
ESTIMATORS = {name: kind(**CHEAPER.get(name, {})) for name, kind in KINDS.items()}
ESTIMATORS = {name: own if name in IN_PLANT_UNITS else models.Scaled(own) for name, own in ESTIMATORS.items()}
ESTIMATORS["low-rank KELM"] = models.Scaled(models.KELM(centres=80), "minmax")
X, y = plant_rows(300)
X_NEW, Y_NEW = plant_rows(100, seed=1)


@pytest.fixture(scope="module", params=ESTIMATORS)
def estimator(request):
    if request.param == "LSTM":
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
