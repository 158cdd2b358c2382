"""The page of `inspect`, in headless Chromium."""

import re
import tomllib

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

import softgauge_trainer
from softgauge_edge.errors import InputError
from softgauge_trainer.cli import main
from softgauge_trainer.history import from_frame
from softgauge_trainer.report import look
from softgauge_trainer.report.tag_trend import TagTrend
from tests.peers.browser import open_page
from tests.report.boiler import SETTINGS, readings
from tests.report.pointing import drag, point

HOSTILE = 'Air "A" </script><img src=x>'
ROW = pl.int_range(4321)
DATA = readings(4321).with_columns(
    pl.when(ROW == 1234).then(3e38).when(~ROW.is_between(2880, 3239)).then("Load").alias("Load"),
    pl.when(ROW.is_between(720, 1079)).then(101.5).otherwise("Ammonia").alias("Ammonia"),
    pl.when(ROW % 480 == 120).then(ROW / 1000).alias("Ash"),
    pl.when(ROW % 240 == 0).then("NOx").forward_fill().round(2).alias("Sulfur"),
    pl.when(ROW == 3000).then(0.0814).otherwise(pl.col("Load") * 100).alias("Wide"),
    pl.col("NOx").alias(HOSTILE),
)


def strip(name):
    return f".tag[data-name={name}]"


def drawn(page, selector):
    page.wait_for_selector("body.drawn")
    return page.eval_on_selector(f"{selector} .trend", "trend => trend.data.filter(trace => trace.name)")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("look")
    DATA.write_csv(folder / "unit.csv")
    arguments = ["inspect", folder / "unit.csv", "--timezone", "Asia/Shanghai", "-o", folder / "look.html"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(look, "MOST_POINTS", 1000)
        assert "Wrote" in CliRunner().invoke(main, list(map(str, arguments))).stdout
    with open_page((folder / "look.html").as_uri(), 1280, 1500, offline=True, timezone_id="UTC") as opened:
        yield opened


def test_scales_are_shared_by_unit_a_scroll_shows_no_old_value_and_a_long_name_fits_a_phone(tmp_path):
    """It comes before the shared page is open, since a thread can run only one Playwright."""
    names = ["In [MW]", "Out [MW]", "Flow [t/h]", "Unit1.Boiler.Scr." * 9, *(f"Tag{n}" for n in range(8))]
    data = readings(300).select("time", **{name: pl.col("Load") + n for n, name in enumerate(names)})
    data.write_csv(tmp_path / "unit.csv")
    CliRunner().invoke(main, ["inspect", str(tmp_path / "unit.csv"), "-o", str(tmp_path / "look.html")])
    with open_page((tmp_path / "look.html").as_uri(), 390, 800, offline=True) as page:
        for box in page.locator(".tag input").all()[:3]:
            box.check()
        assert [trace["yaxis"] for trace in drawn(page, "#overlay")] == ["y2", "y2", "y4"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.locator(last := strip("Tag7")).scroll_into_view_if_needed()
        page.wait_for_function("strip => document.querySelector(`${strip} .trend`).data", arg=last)
        point(page, f"{last} .trend", 0.2)
        earlier = page.inner_text(f"{last} output")
        point(page, "#overlay .trend", 0.8)
        page.locator(last).scroll_into_view_if_needed()
        assert earlier and page.inner_text(f"{last} output") != earlier


def test_a_thinned_trend_keeps_its_spike_and_its_gap(page):
    [load] = drawn(page, strip("Load"))
    minutes, values = (np.array(load["x"]) - load["x"][0]) / 60_000, np.array(load["y"], dtype=float)
    assert len(values) < 1100 and (minutes[np.nanargmax(values)], np.nanmax(values)) == (1234, 3e38)
    assert np.isnan(values[(minutes >= 2880) & (minutes < 3240)]).all() and 2880 in minutes
    assert "gap 8.3 %" in page.inner_text(strip("Load")) and "no-value code" in page.inner_text(strip("Load"))
    point(page, f"{strip('Load')} .trend", 900 / 4320)
    assert re.fullmatch(
        r"101.5( at 2026-01-05 1[45]:..:00)?, frozen", page.inner_text(f"{strip('Ammonia')} output")
    )
    assert page.inner_text("#pointed") == "2026-01-05 15:00:00"
    assert page.locator(f"{strip('NOx')} .mark, img").count() == 0


def test_lab_results_are_points_even_where_their_column_was_filled(page):
    [ash], [_, sulfur] = drawn(page, strip("Ash")), drawn(page, strip("Sulfur"))
    assert ash["mode"] == sulfur["mode"] == "markers"
    assert [value for value in ash["y"] if np.isfinite(value)] == DATA["Ash"].drop_nulls().to_list()
    assert sulfur["y"] == DATA["Sulfur"][::240].to_list()


def test_a_target_has_its_leaks_and_bad_stretches_marked(tmp_path):
    data = readings(2000).with_columns(
        pl.col("Load") + 300 * pl.int_range(2000).is_between(800, 1099), Mass=pl.col("NOx") * 2.05
    )
    data.write_csv(tmp_path / "unit.csv")
    arguments = ["inspect", tmp_path / "unit.csv", "--target", "nox", "-o", tmp_path / "look.html"]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    page = (tmp_path / "look.html").read_text(encoding="utf-8")
    headings = dict(re.findall('data-name="(\\w+)"(.*?)</figcaption>', page, re.S))
    assert list(headings) == ["NOx", "Load", "Mass", "Ammonia"]
    assert "cannot be its inputs: Mass." in page.partition("</header>")[0]
    assert [name for name, text in headings.items() if "relation differs 15" in text] == ["NOx", "Load"]
    assert [name for name, text in headings.items() if "from the target" in text] == ["Mass"]


def test_tags_are_searched_and_overlaid(page):
    for words in ("LOAD", "air script"):
        page.fill("#search", words)
        page.locator(".tag:visible input").check()
    assert len(drawn(page, "#overlay")) == 2 and HOSTILE in page.inner_text("#overlaid")
    page.fill("#search", "")


def test_a_drag_zooms_every_trend_and_gives_lines_that_training_takes(page):
    drag(page, ".tag:last-of-type .trend", 1 / 6 + 0.001, 1 / 4 - 0.001)
    assert 20 < len(drawn(page, strip("NOx"))[0]["x"]) < 200
    page.check("#only")
    page.fill("#why", 'the "A" probe')
    [omit] = tomllib.loads(page.inner_text("#lines"))["omit"]
    stretch = {"from": "2026-01-05 12:00:00+08:00", "to": "2026-01-05 18:00:00+08:00"}
    assert omit == stretch | {"tags": [HOSTILE], "why": 'the "A" probe'}
    sensor = softgauge_trainer.train(DATA, "NOx", "Asia/Shanghai", **SETTINGS, omit=[omit])
    [cut] = sensor.training.dataset.history.cuts
    assert (cut.tags, cut.end - cut.start) == ((HOSTILE,), 6 * 3600 * 10**9)
    with pytest.raises(InputError, match="name no zone"):
        softgauge_trainer.train(DATA, "NOx", **SETTINGS, omit=[omit])


def test_the_keys_choose_a_fresh_stretch_with_the_last_row_and_its_ends_can_be_typed(page):
    for key in ["Escape", "End", "Shift+ArrowLeft", "Space", "End", "Space"]:
        page.locator(f"{strip('NOx')} .trend").press(key)
    [omit] = tomllib.loads(page.inner_text("#lines"))["omit"]
    assert (omit["why"], "tags" in omit) == ("", False) and omit["to"] > "2026-01-08 00:00:00+08:00"
    page.fill("#from", "2026-01-06 7:30")
    page.press("#from", "Enter")
    assert 'from = "2026-01-06 07:30:00+08:00"' in page.inner_text("#lines")


def test_a_small_value_of_a_wide_tag_keeps_its_digits(page):
    page.get_by_label("Show all").click()
    for label, time in [("Show from", "2026-01-07 01:50"), ("Show up to", "2026-01-07 02:10")]:
        page.get_by_label(label).fill(time)
        page.get_by_label(label).press("Enter")
    drawn(page, strip("Wide"))
    point(page, f"{strip('Wide')} .trend", 0.5)
    assert page.inner_text(f"{strip('Wide')} output").startswith("0.0814")


def test_many_short_gaps_cover_no_good_data():
    rows = pl.int_range(40_000)
    data = readings(40_000).with_columns(pl.when(rows % 10 > 0).then("Load").otherwise(np.nan).alias("Load"))
    [gaps] = [m for m in TagTrend(from_frame(data), "Load").drawn(4000)["marks"] if m["kind"] == "gap"]
    assert set(np.diff(gaps["spans"]).ravel()) == {60_000} and gaps["scattered"]
