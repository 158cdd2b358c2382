"""The report in headless Chromium, with every request to anywhere else refused."""

import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

import softgauge_trainer
from softgauge_trainer.report import trend
from tests.peers.browser import open_page
from tests.report.boiler import SETTINGS, readings

HOSTILE = "</script><img src=x onerror=document.title=1>{{7*7}}"
UNIT = '"><a href=//x>u</a>'
TRACE = "name => document.querySelector('.trend').data.find(trace => trace.name === name)"


def row(page, section, name):
    return page.locator(f"#{section} tr", has_text=name).first.locator("td").all_inner_texts()


def test_a_training_report_shows_plant_time_and_keeps_names_as_text(tmp_path):
    target = f"氮氧化物{HOSTILE}"
    data = readings().rename({"Load": "AI_MW:机组负荷(MW)", "Ammonia": HOSTILE, "NOx": target})
    settings = SETTINGS | {"inputs": ["机组负荷", HOSTILE], "unit": UNIT, "refit": False}
    sensor = softgauge_trainer.train(data, target, "Asia/Shanghai", **settings)
    path = sensor.report.save(tmp_path / "nox.html")
    with open_page(path.as_uri(), timezone_id="America/Chicago", offline=True) as page:
        page.wait_for_selector("body.drawn")
        assert page.title() == f"{target}: soft sensor report"
        assert page.locator("img, a[href*='//']").count() == 0
        assert page.locator(".trend .ytitle").first.text_content() == UNIT
        assert page.locator(".chart, .trend").count() == page.locator(".js-plotly-plot").count() > 5
        assert "PRESS" in page.inner_text("#model") and "VIP" in page.inner_text("#model")

        *_, direction, gain, dead_time, _ = row(page, "inputs", HOSTILE)
        assert (direction, float(gain), dead_time) == ("lowers it", pytest.approx(-0.5, abs=0.02), "2 min")
        assert "AI_MW 机组负荷 MW" in page.inner_text("#inputs")

        # Zoomed in, the trend has every row, at the times of the export.
        zoom = {"xaxis.range": ["2026-01-08 02:00", "2026-01-08 03:00"]}
        page.evaluate("zoom => Plotly.relayout(document.querySelector('.trend'), zoom)", zoom)
        page.wait_for_function(f"({TRACE})('Measured').x.length < 70")
        drawn = page.evaluate(f"name => {{ const {{x, y}} = ({TRACE})(name); return {{x, y}}; }}", "Measured")
        shown = data.filter(pl.col("time").is_in(pl.Series(np.array(drawn["x"], "datetime64[ms]")).implode()))
        assert len(shown) >= 61
        np.testing.assert_allclose(drawn["y"], shown[target], atol=0.02)

        hours = (
            data.with_columns(sensor.predict(data, "Asia/Shanghai")["value"])
            .tail(960)
            .group_by(pl.col("time").dt.truncate("1h"))
            .mean()
        )
        reference, estimated = hours[target].to_numpy(), hours["value"].to_numpy()
        interval = stats.ttest_rel(reference, estimated).confidence_interval(0.95)
        expected = {
            "Hours, n": 16,
            "Relative accuracy": 100 * max(map(abs, interval)) / reference.mean(),
            "F-test": stats.tvar(estimated) / stats.tvar(reference),
            "Correlation": stats.pearsonr(estimated, reference).statistic,
        }
        figures = {name: float(row(page, "emissions", name)[0].split()[0]) for name in expected}
        assert figures == pytest.approx(expected, rel=0.01)
        assert "no certification" in page.inner_text("#emissions")

        assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 6


def test_a_million_rows_stay_under_10_mb_and_keep_their_one_spike(sensor, tmp_path):
    data = readings(1_000_000, "2026-02-01", seed=2)
    data[654_321, "NOx"] += 30
    path = sensor.evaluate(data).save(tmp_path / "long.html")
    assert path.stat().st_size < 10_000_000
    with open_page(path.as_uri(), offline=True) as page:
        page.wait_for_selector("body.drawn")
        errors = page.evaluate(f"({TRACE})('Error').y")
        assert len(errors) < 2000
        assert min(errors) == pytest.approx(-30, abs=2)


def test_the_largest_trends_fit_beside_the_plotting_library(sensor):
    assert len(sensor.report.html.encode()) + trend.TEST_BYTES + trend.TRAINING_BYTES < 9_500_000


@pytest.mark.parametrize(
    ("settings", "views"),
    [
        (
            {"model": {"kind": "svr", "rows": 100}, "selection": {"method": "ipmi"}},
            ["Selection trace", "Tuning"],
        ),
        ({"model": {"kind": "jit", "C": 10, "width": 5, "epsilon": 0.1}}, ["library's clusters"]),
        ({"horizon": "2min", "reference": {"every": "10min"}}, ["horizon assumes", "With no references"]),
    ],
)
def test_each_method_has_its_own_view(settings, views):
    page = softgauge_trainer.train(readings(300), "NOx", **SETTINGS | {"lags": [2]} | settings).report.html
    assert [view for view in views if view not in page] == []
