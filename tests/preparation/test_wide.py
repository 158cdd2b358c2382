"""Exports with far more tags than a sensor needs."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

import softgauge_trainer
from softgauge_trainer.history import from_frame
from softgauge_trainer.preparation import dataset, wide
from softgauge_trainer.recipes.recipe import Recipe


def export(tags, rows=900):
    """`y` follows t3, t11 six rows late, and the square of t20."""
    random = np.random.default_rng(0)
    X = lfilter([0.6], [1, -0.8], random.normal(size=(tags, rows)))
    y = 50 + 3 * X[3] - np.roll(X[11], 6) + 0.6 * X[20] ** 2 + random.normal(0, 0.2, rows)
    times = np.datetime64("2026-01-05", "ms") + 60_000 * np.arange(rows)
    return pl.DataFrame({"time": times, "y": y, **{f"t{at}": 9 + tag for at, tag in enumerate(X)}})


def test_the_first_cut_keeps_every_true_input_though_a_leak_explains_all(monkeypatch):
    for module in dataset, wide:
        monkeypatch.setattr(module, "MOST_CANDIDATES", 25)
    table = export(220).with_columns(ppm=pl.col("y") / 2.05)
    prepared = dataset.prepare(from_frame(table), Recipe(target="y"))
    assert {"t3", "t11", "t20"} <= set(prepared.candidates) and len(prepared.candidates) == 25
    assert list(prepared.leaks) == ["ppm"] and len(prepared.unfit) == 221 - 25


def test_the_shortlist_keeps_an_input_whose_effect_has_no_slope():
    sensor = softgauge_trainer.train(export(110, 600), "y", lags=[0, 6], refit=False)
    assert {"t3", "t11", "t20"} <= set(sensor.describe()["inputs"])
