"""Shift sheets, and other tables whose values are means over an interval."""

import io
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import softgauge_trainer as api
from softgauge_trainer.history import Cut
from tests.data.unit import QUICK, QUICKLY, error_of, softgauge, unit
from tests.history.exports import assert_samples, load, noted, ns, refusal, text

SMALL = Path(__file__).parent / "small"
HOURS = ["00:00-08:00", "08:00-16:00", "16:00-24:00"]
SIDE_A = [1.92, 2.22, 2.19, 1.93, 2.75, 2.76]
ENDS = [ns("2026-01-05") + 8 * 3600 * 10**9 * number for number in range(1, 7)]
ENGLISH = ["Date", "Shift", "Night", "Day", "Evening"]
SHIFTS = dict(zip(ENGLISH[2:], HOURS, strict=True))
LANGUAGES = [
    ENGLISH,
    ["日期", "班次", "夜班", "白班", "中班"],
    ["Datum", "Schicht", "Nacht", "Früh", "Spät"],
    ["Dátum", "Műszak", "Éjszakai", "Délelőtti", "Délutáni"],
    ["Tanggal", "Giliran", "Dini hari", "Pagi", "Sore"],
]


def sheet(form, language=ENGLISH):
    content = (SMALL / f"shifts-{form}.csv").read_text()
    for english, word in zip(ENGLISH, language, strict=True):
        content = content.replace(english, word)
    return content


def assert_is_side_a(history, tag="Side A"):
    assert_samples(history.samples(tag), ENDS, SIDE_A)
    assert history.window(tag) == 8 * 3600


@pytest.mark.parametrize("language", LANGUAGES, ids=lambda words: words[1])
@pytest.mark.parametrize("form", ["named", "numbered", "merged-dates", "long", "columns", "intervals"])
def test_each_result_stands_at_the_end_of_its_shift(tmp_path, form, language):
    names = "123" if form == "numbered" else language[2:]
    shifts = None if form == "intervals" else dict(zip(names, HOURS, strict=True))
    history = load(tmp_path, sheet(form, language), shifts=shifts)
    assert history.tags == (("Value",) if form == "columns" else ("Side A", "Side B"))
    assert_is_side_a(history, history.tags[0])
    if shifts and language in LANGUAGES[:3]:
        assert f'--shift "{names[0]}=' in refusal(tmp_path, sheet(form, language))
    elif shifts:  # nothing shows that these words tile the day, so each is a series
        unsure = load(tmp_path, sheet(form, language))
        assert [len(unsure.samples(tag).values) for tag in unsure.tags] == [2] * 3 * len(history.tags)
        assert noted(unsure, "--shift")


@pytest.mark.parametrize(
    "hours",
    [
        ["0-8", "8-16", "16-24"],
        ["0点-8点", "8点-16点", "16点-24点"],
        ["12am to 8am", "8am to 4pm", "4pm to 12am"],
    ],
)
def test_hours_as_people_write_them(tmp_path, hours):
    assert_is_side_a(load(tmp_path, sheet("named", ["Date", "Period", *hours])))
    assert_is_side_a(load(tmp_path, sheet("columns", ["Date", "", *hours])), "Value")


@pytest.mark.parametrize("header", ["Side A {}", "{} shift Side A (%)", "Side A_{}"])
def test_a_header_may_name_both_the_tag_and_the_shift(tmp_path, header):
    content = sheet("columns", ["Date", "", *map(header.format, SHIFTS)])
    assert_is_side_a(load(tmp_path, content, shifts=SHIFTS))
    assert_is_side_a(load(tmp_path, sheet("columns", ["Date", "", *map(header.format, HOURS)])))


def test_a_workbook_with_merged_cells_and_a_total(tmp_path):
    book, content = openpyxl.Workbook(), io.BytesIO()
    rows = [[date(2026, 1, 5 + n), *SIDE_A[3 * n : 3 * n + 3], 1, 2, 3] for n in range(2)]
    for row in [
        ["Date", "Side A", None, None, "Side B"],
        [None, *SHIFTS, *SHIFTS],
        *rows,
        ["Average", 2, 2, 2],
    ]:
        book.active.append(row)
    book.save(content)
    assert_is_side_a(load(tmp_path, content.getvalue(), shifts=SHIFTS))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        (["time"], lambda start, end: [f"{start:%Y-%m-%d %H:%M}-{end:%H:%M}"]),
        (["time"], lambda start, end: [f"{start:%d.%m.%Y %H:%M} – {end - timedelta(minutes=1):%H:%M}"]),
        (["time"], lambda start, end: [f"{start} ~ {end}"]),
        (["Start time", "End time"], lambda start, end: [start, end]),
        (["Od", "Do"], lambda start, end: [start, end]),
        (["Data", "Dalle", "Alle"], lambda start, end: [start.date(), f"{start:%H:%M}", f"{end:%H:%M}"]),
        (["Date", "From", "To"], lambda start, end: [start.date(), f"{start:%H:%M}", f"{end:%H:%M}"]),
    ],
)
def test_intervals_stand_at_their_end(tmp_path, header, cells):
    times = [datetime(2026, 1, 5) + timedelta(hours=8 * n) for n in range(7)]
    rows = [[*cells(times[n], times[n + 1]), value] for n, value in enumerate(SIDE_A)]
    assert_is_side_a(load(tmp_path, text([[*header, "Side A"], *rows])))


def test_times_of_day_with_an_offset_are_no_intervals(tmp_path):
    rows = [["2026-01-05", f"0{hour}:00-05:00", hour] for hour in range(4)]
    history = load(tmp_path, text([["date", "time", "load"], *rows]))
    assert (history.start, history.window("load")) == (ns("2026-01-05 05:00"), None)


def test_a_shift_belongs_to_the_date_on_which_it_starts(tmp_path):
    shifts = {"night": "22:00-06:00", "DAY": "06:00-14:00", "Evening": "14:00-22:00"}
    times, values = load(tmp_path, sheet("named"), shifts=shifts, timezone="UTC+8").samples("Side A")
    assert times[list(values).index(1.92)] == ns("2026-01-06 06:00+08:00")


def test_shifts_without_hours_are_named_and_other_series_can_be_declared(tmp_path):
    assert "'Nite'" in refusal(tmp_path, sheet("named").replace("06,Night", "06,Nite"), shifts=SHIFTS)
    assert "like 22:00-06:00" in refusal(tmp_path, sheet("named"), shifts=SHIFTS | {"Day": "8 o'clock"})
    assert load(tmp_path, sheet("named", ["Date", "Mahlwerk", "M1", "M2", "M3"])).tags[0] == "M1.Side A"
    mills = sheet("named", ["Date", "Tank", "Night", "Day", "Spare"])
    assert "--shift none" in refusal(tmp_path, mills)
    assert load(tmp_path, mills, shifts={}).tags[0] == "Night.Side A"


def test_a_daily_table_beside_a_shift_sheet_stays_as_it_is(tmp_path):
    daily = sheet("columns", ["Date", "", "Mill 1", "Mill 2", "Day tank"])
    assert len(load(tmp_path, daily, shifts=dict(zip("123", HOURS, strict=True))).tags) == 3


def test_a_shift_goes_if_any_of_it_is_omitted(tmp_path):
    cut = Cut(ns("2026-01-05 08:00"), ns("2026-01-05 17:00"))
    assert list(load(tmp_path, sheet("intervals")).removed("Side A", cut).values) == [2.22, 2.19]


def test_a_sensor_learns_shift_means_without_being_told_the_window(tmp_path):
    table = unit(8 * 45 + 1, period="1h")
    means = table.y.resample("8h", closed="right", label="left").mean()[1:]
    lab = pd.DataFrame({"Date": means.index.date, "Shift": np.tile(list(SHIFTS), 15), "y": means.to_numpy()})
    lab.to_csv(tmp_path / "lab.csv", index=False)
    table.drop(columns="y").to_csv(tmp_path / "dcs.csv")
    data, sensor = [tmp_path / "dcs.csv", tmp_path / "lab.csv"], tmp_path / "y.onnx"
    shifts = [f"--shift={name}={hours}" for name, hours in SHIFTS.items()]
    softgauge("train", *data, "--target", "y", "-o", sensor, *QUICKLY, *shifts)
    assert error_of(api.load(sensor), unit(100, period="1h", seed=1)) < 0.2
    assert api.load(sensor).evaluate(data).figures["rmse"] < 0.1
    assert api.train(data, "y", shifts=SHIFTS, **QUICK).spec.recipe["reference"] == {"window": "8h"}


@pytest.mark.parametrize(
    "spelling",
    ["{:02}.00-{:02}.00", "{:02}00-{:02}00", "{}h - {}h", "{}時～{}時", "с {} до {}", "{}：００－{}：００"],
)
def test_any_word_may_stand_between_the_hours(tmp_path, spelling):
    hours = [spelling.format(hour, hour + 8) for hour in (0, 8, 16)]
    assert_is_side_a(load(tmp_path, sheet("named", ["Date", "Periodo", *hours])))
    history = load(tmp_path, sheet("columns", ["Date", "", *hours]))
    assert_is_side_a(history, *history.tags)


def test_hours_on_a_twelve_hour_clock_must_be_given(tmp_path):
    names = ["12-8", "8-4", "4-12"]
    content = sheet("named", ["Date", "Shift", *names])
    assert '--shift "12-8=' in refusal(tmp_path, content)
    assert_is_side_a(load(tmp_path, content, shifts=dict(zip(names, HOURS, strict=True))))


@pytest.mark.parametrize("names", [["0-8 mm", "8-16 mm", "16-24 mm"], ["T1-2", "T2-3", "T3-1"]])
def test_sizes_and_codes_are_no_hours(tmp_path, names):
    assert load(tmp_path, sheet("columns", ["Date", "", *names])).tags == tuple(names)


def test_a_shift_may_share_its_cell_with_the_date(tmp_path):
    def joined(*names):
        lines = sheet("named", ["Sample", "taken", *names]).splitlines(keepends=True)
        return "".join(line.replace(",", " ", 1) for line in lines)

    assert '--shift "Night=' in refusal(tmp_path, joined(*SHIFTS))
    assert_is_side_a(load(tmp_path, joined(*SHIFTS), shifts=SHIFTS))
    assert_is_side_a(load(tmp_path, joined("00.00-08.00", "08.00-16.00", "16.00-24.00")))


def test_a_mistyped_shift_loses_no_column(tmp_path):
    shifts = dict(zip(["Night", "Day", "Evenng"], HOURS, strict=True))
    assert "'Evenng'" in refusal(tmp_path, sheet("columns"), shifts=shifts)


def test_times_in_two_zones_are_no_intervals(tmp_path):
    rows = [[f"2026-01-05 0{hour}:00", f"2026-01-05 0{hour + 1}:00", hour] for hour in range(6)]
    history = load(tmp_path, text([["UTC", "Berlin", "load"], *rows]))
    assert (history.start, history.window("load")) == (ns("2026-01-05"), None)


def test_a_remark_beside_the_shifts_names_no_tag(tmp_path):
    lines = zip(sheet("columns").splitlines(), ["Remarks", "checked", "checked"], strict=True)
    assert_is_side_a(load(tmp_path, text(lines), shifts=SHIFTS), "Value")


@pytest.mark.parametrize(
    ("day", "hours"),
    [
        ("2026-03-29", [(0, 1), (1, 2), (3, 4), (4, 5)]),
        ("2026-03-29", [(0, 1), (1, 3), (3, 4), (4, 5)]),
        ("2026-10-25", [(0, 1), (1, 2), (2, 3), (2, 3), (3, 4)]),
    ],
)
def test_intervals_run_on_through_a_clock_change(tmp_path, day, hours):
    rows = [[day, f"{start:02}:00-{end:02}:00", n + 0.5] for n, (start, end) in enumerate(hours)]
    history = load(tmp_path, text([["date", "hour", "load"], *rows]), timezone="Europe/Berlin")
    ends = history.instant(day) + 3600 * 10**9 * np.arange(1, len(hours) + 1)
    assert_samples(history.samples("load"), ends, np.arange(len(hours)) + 0.5)
