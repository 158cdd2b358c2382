"""`--map` and `for_each`."""

import numpy as np
import pytest

import softgauge_trainer as api
from softgauge_trainer.history import Source, read_history
from softgauge_trainer.recipes.file import read_recipes
from tests.data.unit import QUICK, QUICKLY, error_of, softgauge, unit


def both_sides(seed):
    """`a` and `y` are side A's."""
    return unit(seed=seed + 10).assign(**{f"{tag} B": column for tag, column in unit(seed=seed).items()})


def test_a_sensor_runs_on_the_other_side():
    sensor, table = api.train(unit(), "y", inputs=["a", "b"], **QUICK), both_sides(1)
    assert error_of(sensor, table.assign(y=table["y B"]), map={"a": "a B", "b": "b B"}) < 0.15
    swapped = table.rename(columns={"a": "b", "b": "a"})
    assert error_of(sensor, swapped, map={"a": "b", "b": "a"}) < 0.15
    with pytest.raises(api.InputError, match="reads no tag 'aa'"):
        sensor.predict(table, map={"aa": "a B"})
    with pytest.raises(api.InputError, match="no tag 'a C'"):
        sensor.predict(table, map={"a": "a C"})


def test_the_trainings_map_holds_for_later_data_that_it_fits(tmp_path):
    both_sides(0).to_csv(data := tmp_path / "unit.csv")
    names = [part for tag in "aby" for part in ("--map", f"{tag}={tag} B")]
    softgauge("train", data, "--target", "y", "--inputs", "a,b", "-o", tmp_path / "b.onnx", *QUICKLY, *names)
    sensor, table = api.load(tmp_path / "b.onnx"), both_sides(1)
    assert error_of(sensor, table.assign(y=table["y B"])) < 0.15
    assert error_of(sensor, table, map={"a": "a", "b": "b"}) < 0.15
    assert error_of(sensor, unit(seed=2)) < 0.15


@pytest.mark.parametrize(("start", "count"), [("2026-01-05", 600), ("2026-02-05", 1200)])
def test_a_name_gives_way_in_a_file_of_the_same_time_and_joins_in_one_of_another(tmp_path, start, count):
    (new := unit(seed=1, start=start).rename(columns={"a": "a B"})).to_csv(tmp_path / "1.csv")
    unit().to_csv(tmp_path / "2.csv")
    history = read_history([Source(tmp_path / f"{n}.csv", map={"a": "a B"}) for n in (1, 2)])
    assert len(history.samples("a").values) == count
    np.testing.assert_allclose(history.samples("a").values[-600:], new["a B"])


RECIPE = """
for_each = { unit = [1, 2], side = ["A", "B"] }
target = "y {side}"
inputs = ["a", "b"]
lags = [0]
model.kind = "linear"
data = [{ path = "unit-{unit}.csv" }]
tags."y {side}".ceiling = 1000
"""


def test_for_each_fills_in_every_combination(tmp_path):
    (path := tmp_path / "nox.toml").write_text(RECIPE)
    found = [(r.output.name, r.target, r.data[0].path.name, *r.tags) for r in read_recipes(path).values()]
    assert found == [(f"nox-{n}-{s}.onnx", f"y {s}", f"unit-{n}.csv", f"y {s}") for n in "12" for s in "AB"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('output = "nox-{side}.onnx"' + RECIPE, "share an `output`"),
        (RECIPE.replace("y {side}", "y {sied}"), "Did you mean 'side'"),
        (RECIPE.replace("[1, 2]", "[]"), "length >= 1"),
        (RECIPE.replace("[1, 2]", str(list(range(600)))), "the limit is 1,000"),
    ],
)
def test_a_faulty_for_each_is_refused(tmp_path, text, cause):
    (recipe := tmp_path / "nox.toml").write_text(text)
    assert cause in softgauge("train", recipe, code=2)
