import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from softgauge_trainer.cli import main
from softgauge_trainer.history import from_frame
from softgauge_trainer.preparation.compression import likely_sentinels, resolution_of
from tests.history.exports import COLUMNS, clean, rows, source, text


def inspect(folder, content, *options):
    return CliRunner().invoke(main, ["inspect", str(source(folder, content).path), *options])


def test_json_gives_the_span_and_each_tag(tmp_path):
    content = text([["time", *COLUMNS], ["", "MW", "ppm", "t/h"], *rows()]).replace("300.5", "Shutdown")
    summary = json.loads(inspect(tmp_path, content, "--json", "--timezone", "Asia/Shanghai").output)
    assert [summary[key] for key in ("rows", "start", "end", "period_s")] == [
        12,
        "2024-03-12T13:30:00Z",
        "2024-03-12T19:00:00Z",
        1800,
    ]
    load = summary["tags"]["Load"]
    assert [load[key] for key in ("count", "invalid", "min", "max", "unit")] == [11, 1, 301.75, 314.25, "MW"]
    assert load["mean"] == pytest.approx(308)


def test_text_shows_plant_time_what_was_dropped_and_sentinels(tmp_path):
    content = clean().replace("300.5", "-9999") + "Total,1,2,3\n"
    output = inspect(tmp_path, content, "--timezone", "Asia/Shanghai").output
    assert "2024-03-12 21:30:00 to 2024-03-13 03:00:00 (Asia/Shanghai)" in output
    assert "Dropped line 14" in output
    assert "--missing -9999" in output
    assert "--missing" not in inspect(tmp_path, content, "--missing", "-9999").output


def test_bad_input_exits_with_two(tmp_path):
    result = inspect(tmp_path, "time,a\n01/02/2024,1\n")
    assert result.exit_code == 2
    assert "--date-order" in result.output


def test_an_ordinary_extreme_is_no_sentinel():
    assert likely_sentinels(np.arange(900.0, 1000.0)) == {}
    assert likely_sentinels(np.array([-200, -200, 1, 2, 3.0])) == {-200: 2}


@pytest.mark.parametrize("decimals", [2, 3, 4, 12])
def test_interpolation_is_told_from_smooth_and_from_coarse_signals(decimals):
    random, seconds = np.random.default_rng(0), np.arange(6000)
    columns = {
        "interpolated": np.interp(seconds, seconds[::20], random.normal(300, 10, 300)),
        "smooth": 300 + 50 * np.sin(seconds / 200),
        "slow": 300 + 50 * np.sin(seconds / 500) + 9 * (seconds // 1700 % 2),
        "noisy": random.normal(300, 10, 6000),
        "stepped": np.cumsum(random.normal(0, 3, 6000)).round() * 1.1,
    }
    history = from_frame(pl.DataFrame({name: values.round(decimals) for name, values in columns.items()}), 5)
    assert resolution_of(history, "interpolated") == pytest.approx(100, rel=0.25)
    assert [resolution_of(history, name) for name in ("smooth", "slow", "noisy", "stepped")] == [5] * 4


def test_a_source_can_be_named_without_loading_polars():
    code = "import sys; from softgauge_trainer.history import Source; sys.exit('polars' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
