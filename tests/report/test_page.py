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
from tests.report.pointing import drag, point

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

        *_, direction, gain, _, dead_time, _ = row(page, "inputs", HOSTILE)
        assert (direction, float(gain), dead_time) == ("lowers it", pytest.approx(-0.5, abs=0.02), "2 min")
        assert "AI_MW 机组负荷 MW" in page.inner_text("#inputs")

        # Zoomed in, the trend has every row, at the times of the export.
        drag(page, ".trend", 0.5, 0.57)
        drawn = page.evaluate(f"name => {{ const {{x, y}} = ({TRACE})(name); return {{x, y}}; }}", "Measured")
        wall = np.array(drawn["x"], "datetime64[ms]") + np.timedelta64(8, "h")
        shown = data.filter(pl.col("time").is_between(wall[0], wall[-1]))
        assert 60 < len(shown) < 75
        assert page.locator("#trend .end").first.input_value().startswith("2026-01-07 23:59")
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


def test_the_repeated_hour_has_its_own_place_and_the_readout_tells_all(sensor, tmp_path):
    data = readings(300, "2026-10-24T22:30", seed=1).with_columns(pl.col("time").dt.replace_time_zone("UTC"))
    data = data.with_columns(pl.col("time").dt.convert_time_zone("Europe/Berlin"))
    path = sensor.evaluate(data).save(tmp_path / "autumn.html")
    expected = sensor.predict(data)
    with open_page(path.as_uri(), offline=True) as page:
        page.wait_for_selector("body.drawn")
        assert (np.diff(page.evaluate(f"({TRACE})('Measured').x")) == 60_000).all()
        for row, clock in [(120, "02:30:00+02:00"), (180, "02:30:00+01:00")]:
            point(page, ".trend", row / 299)
            words = page.inner_text("#trend .readout")
            assert f"2026-10-25 {clock}" in words and "good" in words
            interval = map(float, re.search(r"interval (\S+) to (\S+)", words).groups())
            assert list(interval) == pytest.approx(expected["lower", "upper"].row(row), abs=0.02)


def test_long_names_fit_a_phone_and_then_paper(tmp_path):
    long = "PLANT1.UNIT2.BOILER.SCR.SIDE_A.REAGENT_SKID.10HSK20CF001.XQ01.PV.SCALED_VALUE_" * 2
    settings = SETTINGS | {"inputs": ["Load", long]}
    sensor = softgauge_trainer.train(readings(300).rename({"Ammonia": long}), "NOx", **settings)
    path = sensor.report.save(tmp_path / "nox.html")
    overflowing = "all => all.filter(own => own.scrollWidth > own.clientWidth + 1).length"
    paper = "getComputedStyle(document.body).backgroundColor"
    with open_page(path.as_uri(), 380, 700, color_scheme="dark", has_touch=True, is_mobile=True) as page:
        page.wait_for_selector("body.drawn")
        assert page.evaluate(paper) == "rgb(20, 25, 31)"
        assert page.eval_on_selector_all("html", overflowing) == 0
        assert page.eval_on_selector_all(".scroller", overflowing) == page.locator(".cue:visible").count() > 0
        touch = page.context.new_cdp_session(page)
        for chart in (".trend", ".chart"):
            page.eval_on_selector(chart, "chart => chart.scrollIntoView()")
            before = page.evaluate("scrollY")
            for kind, y in [("Start", 220), ("Move", 170), ("Move", 100), ("End", None)]:
                points = [{"x": 200, "y": y}] if y else []
                touch.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
            page.wait_for_function(f"() => scrollY > {before + 50}")

        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.emulate_media(media="print")
        assert page.evaluate(paper) == "rgb(255, 255, 255)"
        assert page.eval_on_selector_all(".scroller, .chart, .trend, section", overflowing) == 0
        assert page.get_by_text('target = "NOx"').is_visible()


def test_a_million_rows_stay_under_10_mb_and_keep_their_one_spike(sensor, tmp_path):
    data = readings(1_000_000, "2026-02-01", seed=2)
    data[654_321, "NOx"] += 30
    path = sensor.evaluate(data).save(tmp_path / "long.html")
    assert path.stat().st_size < 10_000_000
    with open_page(path.as_uri(), offline=True) as page:
        page.wait_for_selector("body.drawn")
        errors = page.evaluate(f"({TRACE})('Error').y")
        assert len(errors) < 3000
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


def test_each_omission_and_each_removed_lab_result_is_listed():
    row = pl.int_range(4800)
    data = readings().with_columns(
        pl.when(row == 1207).then(-3.25).when(row % 60 == 7).then(pl.col("NOx").round(2)).alias("NOx")
    )
    omit = [{"from": "2026-01-06 10:00", "to": "2026-01-06 12:00", "why": "sampler <blocked>"}]
    settings = SETTINGS | {"period": "5min", "lags": [0], "minimum": 0, "omit": omit}
    page = softgauge_trainer.train(data, "NOx", "Asia/Shanghai", **settings).report.html
    words = " ".join(re.sub("<[^>]*>", " ", re.search('id="data"(.*?)</section>', page, re.S)[1]).split())
    first, second = data["NOx"][[2047, 2107]]
    assert (
        "sampler &lt;blocked&gt; 2026-01-06 10:00 to 2026-01-06 12:00, every tag 2 "
        f"2026-01-06 10:07 {first:g} 2026-01-06 11:07 {second:g}"
    ) in words
    assert "1 2026-01-05 20:07 -3.25" in words
