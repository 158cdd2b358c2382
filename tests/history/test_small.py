"""Made-up files in `small/`, each with the form of a real export, and tables with several series."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from softgauge_trainer.history import Source, read_history
from tests.history.exports import TIMES, load, ns, refusal, text

SMALL = Path(__file__).parent / "small"


@pytest.mark.parametrize(
    ("file", "tag", "others", "start"),
    [
        ("influx-two-series.csv", "level.east", ["level.west"], "2024-03-14 08:00"),
        ("stacks-long.csv", "NOX.North", ["NOX.South"], "2024-03-14 08:00"),
        ("ip-column.txt", "Load", ["Temp"], "2024-03-14 08:00"),
        ("shift-log.xlsx", "细度", ["喂料 t/h", "电流 A", "F1 压力 kPa", "F1 温度 ℃"], "2024-03-14 20:00"),
        ("labview-no-x.lvm", "Drum", ["Jacket"], None),
        ("labview.lvm", "Drum", ["Jacket", "Probe"], None),
        ("quoted-list.csv", "nox", ["unit", "load"], "2024-03-14"),
        ("codepage1252.xls", "油压", ["水温"], "2024-03-14 08:00"),
        ("record-number.csv", "Flow", ["Temp"], "2024-03-14 08:00"),
    ],
)
def test_each_form_gives_its_values(file, tag, others, start):
    history = read_history([Source(SMALL / file)])
    assert list(history.samples(tag).values) == [3.1, 3.3, 3.2, 3.6, 3.4, 3.8]
    assert set(history.tags) == {history.resolve(tag), *others}
    assert history.start == ns(start) if start else not history.timed


@pytest.mark.parametrize(
    ("files", "tags", "tag", "count", "mean", "unit"),
    [
        ("valid-y-n.csv", 1, "NOx", 27, 41.4, None),
        ("lims-two-points.csv", 4, "Chloride.Absorber inlet", 30, 1010.0767, "mg/L"),
        ("home-assistant-two-entities.csv", 2, "sensor.ret", 59, 35.2542, None),
        ("ledger-oxygen.xlsx ledger-load.xlsx", 4, "Unit A.Oxygen", 30, 3.446, None),
        ("ledger-oxygen.xlsx", 2, "Unit A.Oxygen", 30, 3.446, None),
        ("lab-boiler-down.xlsx", 3, "Carbon in ash Boiler B", 9, 2.5078, None),
        ("datalink-start-stop.xlsx", 2, "Slurry pH", 40, 5.59525, None),
        ("plants-daily.csv", 8, "Northfield.1.NOX_RATE", 30, 0.3059, None),
        ("value-and-state.csv", 2, "pump_a", 30, 0.5, None),
        ("grafana-prefixes.csv", 2, "Fan power", 60, 1113.8333, "kW"),
        ("datalink-units.xlsx", 2, "Slurry flow", 40, 5.59525, "t/h"),
        ("entry-id.csv", 1, "field1", 60, 5.59683, None),
    ],
)
def test_each_form_gives_its_count_and_mean(files, tags, tag, count, mean, unit):
    history = read_history([Source(SMALL / file) for file in files.split()])
    values = history.samples(tag).values
    assert (len(history.tags), np.isfinite(values).sum(), history.unit(tag)) == (tags, count, unit)
    assert np.nanmean(values) == pytest.approx(mean, rel=2e-5)


@pytest.mark.parametrize(("old", "new", "times"), [("Standby", "Maintenance", 1), (",", ", ", -1)])
def test_a_state_that_spells_the_value_is_no_series_and_no_quality(tmp_path, old, new, times):
    text = (SMALL / "value-and-state.csv").read_text().replace(old, new, times)
    (tmp_path / "states.csv").write_text(text)
    history = read_history([Source(tmp_path / "states.csv")])
    assert [history.samples(tag).values.mean() for tag in history.tags] == [0.5, 0.5]


@pytest.mark.parametrize("name", ["RECORD", "Scan No"])
def test_row_numbers_are_no_tag(tmp_path, name):
    assert load(tmp_path, (SMALL / "record-number.csv").read_text().replace("#", name)).tags == (
        "Flow",
        "Temp",
    )


def test_points_in_threes_elsewhere_do_not_make_a_decimal_point_thousands(tmp_path):
    assert "--decimal" in refusal(tmp_path, (SMALL / "ip-column.txt").read_text().replace(".133", ".999"))


def minute(row, second=0):
    return f"2024-03-14 {row // 60:02}:{row % 60:02}:{second:02}"


def means(history):
    return {tag: round(float(np.mean(history.samples(tag).values))) for tag in history.tags}


@pytest.mark.parametrize(("header", "names"), [(["tag", "value"], "NOx.{}.{}"), (["NOx"], "{}.{}")])
def test_two_columns_tell_series_apart(tmp_path, header, names):
    places = {("North", 1): 10, ("North", 2): 20, ("North", 3): 30, ("South", 1): 40, ("South", 2): 50}
    tag = ["NOx"] * ("tag" in header)
    rows = [[minute(n), *place, *tag, value] for place, value in places.items() for n in range(8)]
    history = load(tmp_path, text([["time", "werk", "stack", *header], *rows]))
    assert means(history) == {names.format(*place): value for place, value in places.items()}


def test_series_that_share_no_time_are_told_apart_by_their_levels(tmp_path):
    rows = [
        [minute(n, 30 * k), "level", 10 * k + n % 3, tank] for k, tank in enumerate("EW") for n in range(9)
    ]
    assert means(load(tmp_path, text([["time", "tag", "value", "tank"], *rows]))) == {
        "level.E": 1,
        "level.W": 11,
    }


def test_a_label_that_changes_does_not_split_a_series(tmp_path):
    random = np.random.default_rng(0)
    rows = [
        [minute(n), "ash", 20 * (n < 30) + random.normal(), random.choice(["Li", "Wu"]), "ab"[n < 30]]
        for n in range(60)
    ]
    assert load(tmp_path, text([["time", "tag", "value", "by", "coal"], *rows])).tags == ("ash",)


def test_a_series_beyond_the_first_rows_is_still_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr("softgauge_trainer.history.delimited.BLOCK", 2000)
    rows = [[minute(n), unit, 10 * unit, unit] for unit in (1, 2) for n in range(200)]
    history = load(tmp_path, text([["time", "unit", "load", "NOx"], *rows]))
    assert means(history) == {"1.load": 10, "1.NOx": 1, "2.load": 20, "2.NOx": 2}


def test_a_stray_cell_far_out_in_a_sheet_is_named(tmp_path):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in [["time", "load"], *([minute(n), n] for n in range(5))]:
        book.active.append(row)
    book.active["XFD1048576"].number_format = "0.0"
    book.save(content)
    assert load(tmp_path, content.getvalue()).rows == 5
    book.active["XFD1048576"] = "x"
    book.save(content := io.BytesIO())
    assert "as far as XFD1048576" in refusal(tmp_path, content.getvalue())


@pytest.mark.parametrize(
    ("header", "keys", "tags"),
    [
        ("czas,gaz,kocioł,wartość", ["NOX,1", "NOX,2", "O2,1", "O2,2"], ("NOX.1", "NOX.2")),
        ("time,Generator,NOX", ["101", "102"], ("101", "102")),
        ("time,tag,unit,value", ["NOX,U1", "NOX,U2"], ("NOX.U1", "NOX.U2")),
        ("time,tag,stage,value", ["NOX,", "NOX,inlet"], ("NOX", "NOX.inlet")),
        ("time,tag,side,value", ["NOX,A", "NOX,B", "O2,", "Air,", "Load,"], ("NOX.A", "NOX.B")),
    ],
)
def test_numbers_and_blanks_tell_series_apart_too(tmp_path, header, keys, tags):
    rows = [[time, key, 0.5 + row + 20 * n] for n, key in enumerate(keys) for row, time in enumerate(TIMES)]
    history = load(tmp_path, text([[header], *rows]))
    for n, tag in enumerate(tags):
        assert list(history.samples(tag).values) == [0.5 + row + 20 * n for row in range(len(TIMES))]
        assert history.unit(tag) is None


def test_a_coarse_tag_numbers_no_series_where_seconds_were_cut_off(tmp_path):
    mills = np.random.default_rng(0).integers(3, 5, (len(TIMES), 5))
    rows = [[time, count, 0.5] for time, counts in zip(TIMES, mills, strict=True) for count in counts]
    assert load(tmp_path, text([["time", "mills", "NOX"], *rows])).tags == ("mills", "NOX")


def test_odd_words_in_utf_8_and_a_trailing_separator_change_no_name(tmp_path):
    sides = ["Vaë Mögô-Diçbîlä", "South"]
    rows = [[time, side, 1.5, ""] for time in TIMES for side in sides]
    assert list(load(tmp_path, text([["time", "side", "NOX", ""], *rows])).tags) == sides
