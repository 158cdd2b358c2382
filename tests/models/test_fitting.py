"""From a recipe's `[model]` table to a fitted model."""

import json
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from softgauge_edge.errors import InputError
from softgauge_edge.settings.tomlfile import convert
from softgauge_trainer.settings.kinds import KINDS
from softgauge_trainer.tuning import ModelSettings, fit_model, forward_folds
from tests.models.plants import plant_rows, rmse

X, y = plant_rows(160)
X_NEW, Y_NEW = plant_rows(300, seed=1)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "auto"])
def test_forty_rows_tune_and_the_filled_recipe_repeats_the_model(kind):
    if kind == "lstm":
        pytest.importorskip("torch")
    shares = []
    fitted = fit_model(ModelSettings(kind=kind), X[:40], y[:40], progress=shares.append)
    assert rmse(fitted.model.predict(X_NEW), Y_NEW) < 0.6 * Y_NEW.std()
    assert 0.05 < fitted.validation_rmse < 1
    assert shares == sorted(shares) and shares[-1] == 1
    assert json.loads(json.dumps(fitted.views, allow_nan=False))

    again = fit_model(convert(msgspec.to_builtins(fitted.settings), ModelSettings, Path()), X[:40], y[:40])
    np.testing.assert_array_equal(again.model.predict(X_NEW), fitted.model.predict(X_NEW))
    assert again.validation_rmse is None or kind == "jit"


@pytest.mark.parametrize("kind", ["linear", "pls", "svr", "kelm", "elm"])
def test_more_inputs_than_rows(kind):
    wide = np.hstack([X[:12]] * 6)
    assert np.isfinite(fit_model(ModelSettings(kind=kind), wide, y[:12], gap=9).model.predict(wide)).all()


@pytest.mark.parametrize("tuner", ["pattern", "aco-pso", "pso-cg", "pso"])
@pytest.mark.parametrize("kind", ["kelm", "svr"])
def test_tuned_kernel_model_beats_a_line(kind, tuner):
    bent, bent_new = (target + ((rows[:, 1] - 600) / 80) ** 2 for rows, target in [(X, y), (X_NEW, Y_NEW)])
    line = fit_model(ModelSettings(kind="linear"), X, bent)
    fitted = fit_model(ModelSettings(kind=kind, tuner=tuner, particles=8, generations=8), X, bent)
    assert rmse(fitted.model.predict(X_NEW), bent_new) < 0.25 * rmse(line.model.predict(X_NEW), bent_new)
    assert fitted.views["convergence"][-1] == pytest.approx(fitted.validation_rmse)


@pytest.mark.parametrize("kind", ["linear", "kelm"])
def test_validation_error_is_that_of_refitting_each_fold(kind):
    fitted = fit_model(ModelSettings(kind=kind), X, y, gap=5)
    chosen = fitted.settings
    peer = Ridge(chosen.alpha)
    if kind == "kelm":
        peer = KernelRidge(1 / chosen.C, kernel="rbf", gamma=0.5 / chosen.width**2)
    rows, target = scale(X), y - y.mean()
    errors = [
        peer.fit(rows[train], target[train]).predict(rows[later]) - target[later]
        for train, later in forward_folds(len(y), gap=5)
    ]
    assert fitted.validation_rmse == pytest.approx(rmse(np.concatenate(errors), 0), rel=2e-3)


def test_given_parameters_and_bounds_are_obeyed():
    fitted = fit_model(ModelSettings(kind="svr", C=0.123456, bounds={"width": (0.555, 0.666)}, rows=50), X, y)
    model = fitted.model.model_
    assert model.C == fitted.settings.C == 0.123456
    assert 0.555 <= model.width <= 0.666
    assert len(model.centres_) <= 50


@pytest.mark.parametrize("kind", ["linear", "pls"])
def test_equation_in_plant_units_gives_the_estimates(kind):
    fitted = fit_model(ModelSettings(kind=kind), X, y)
    equation = fitted.views["equation"]
    np.testing.assert_allclose(
        X_NEW @ equation["coefficients"] + equation["intercept"], fitted.model.predict(X_NEW)
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"kind": "pls", "C": 3}, "'C' is not a parameter of the model 'pls'"),
        ({"components": 3}, "set kind to pls"),
        ({"kind": "svr", "widht": 1}, "Did you mean 'width'"),
        ({"kind": "svr", "C": float("nan")}, "C: Expected"),
        ({"kind": "kelm", "bounds": {"epsilon": [1, 2]}}, "takes bounds for C, width"),
        ({"kind": "kelm", "bounds": {"C": [2, 1]}}, "low below high"),
    ],
)
def test_bad_table_is_refused_with_the_remedy(table, message):
    with pytest.raises(InputError, match=message):
        convert(table, ModelSettings, Path())


def test_settings_import_without_scikit_learn():
    code = "import sys, softgauge_trainer.settings.model; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
