"""Columns beside the values: remarks, labels, qualities, and the parts of a time."""

from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest

from softgauge_edge.errors import InputError
from softgauge_trainer.history import Source, read_history
from tests.history.exports import load, ns, refusal, source, text

START = datetime(2024, 3, 13)
NOISE = np.random.default_rng(0).normal(size=(200, 2)).round(2)


def at(minutes):
    return START + timedelta(minutes=minutes)


def table(header, cells, step=60):
    return text([header.split(","), *([at(n * step), *cells(n, *NOISE[n])] for n in range(200))])


def counts(history):
    return {tag: int(np.isfinite(history.samples(tag).values).sum()) for tag in history.tags}


def assert_times(folder, content, moments, **options):
    """Also by the declaration that was printed."""
    history = load(folder, content, **options)
    for read in (history, read_history(history.sources)):
        assert read.tags == ("Ash",)
        assert list(read.samples("Ash").times) == sorted(map(ns, moments))


def timed(header, form, moments):
    return text([[header, "Ash"], *([form(moment), 20 + NOISE[n, 0]] for n, moment in enumerate(moments))])


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Time,Alarm,Load,NOx", lambda n, a, b: ["High" if b > 0 else "Normal", 300 + a, a + 30 * (b > 0)]),
        ("Time,Mode,NOx", lambda n, a, b: ["Run", 30 + a] if n % 20 else ["Purge", a]),
        ("Time,Class,Ash", lambda n, a, b: ["ABC"[int(a > -0.4) + int(a > 0.6)], 20 + a]),
        ("Time,Tariff,Power", lambda n, a, b: ["Peak", 100 + a] if 8 <= n % 24 < 20 else ["Low", 40 + a]),
    ],
)
def test_a_remark_on_one_schedule_splits_nothing(tmp_path, header, cells):
    assert counts(load(tmp_path, table(header, cells))) == dict.fromkeys(header.split(",")[2:], 200)


@pytest.mark.parametrize("second", [lambda n, b: n % 10 < 5, lambda n, b: b > 0])
def test_streams_through_one_analyser_are_asked_about(tmp_path, second):
    content = table("Time,Weg,NOx", lambda n, a, b: ["b", 90 + a] if second(n, b) else ["a", 30 + a], step=1)
    assert '--series "Weg"' in refusal(tmp_path, content)


@pytest.mark.parametrize("apart", [0, 2])
def test_fractions_may_name_series(tmp_path, apart):
    rows = [
        [at(480 * n + apart * k), size, 30 * k + NOISE[3 * n + k, 0]]
        for n in range(60)
        for k, size in enumerate([0.075, 0.15, 0.3])
    ]
    history = load(tmp_path, text([["Time", "Sieve mm", "Passing"], *rows]))
    assert counts(history) == {"0.075": 60, "0.15": 60, "0.3": 60}


@pytest.mark.parametrize(("level", "expected"), [(0, {"Ash": 200}), (9, {"Ash.Li": 100, "Ash.Wu": 100})])
def test_two_analysts_files_are_joined_if_at_one_level(tmp_path, level, expected):
    files = []
    for k, name in enumerate(["Li", "Wu"]):
        rows = [[at(240 * n), name, 20 + level * k + NOISE[n, 0]] for n in range(k, 200, 2)]
        files.append(source(tmp_path, text([["Time", "Analyst", "Ash"], *rows]), f"{name}.csv"))
    assert counts(read_history(files)) == expected


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        (
            "Time,Status,Load,Status,NOx",
            lambda n, a, b: ["Good" if n % 10 else "Bad", a, "Good" if n % 7 else "Bad", b],
            {"Load": 180, "NOx": 171},
        ),
        (
            "时间,CO实测值,CO折算值,CO2实测值,CO标记",
            lambda n, a, b: [a, a, b, "N" if n % 20 else "C"],
            {"CO实测值": 190, "CO折算值": 190, "CO2实测值": 200},
        ),
        ("Time,NOx,NOx标记,Load", lambda n, a, b: [a, "NC"[80 < n < 90], b], {"NOx": 191, "Load": 200}),
        ("Time,NOx,Flag", lambda n, a, b: [a, "NC"[80 < n < 90]], {"NOx": 191}),
        ("Time,Ash,Sign,S", lambda n, a, b: [a, "=" if n % 10 else "<", b], {"Ash": 200, "S": 180}),
        ("Time,Tag,Result,Qualifier", lambda n, a, b: ["S", a, "" if n % 10 else "<"], {"S": 180}),
    ],
)
def test_a_quality_judges_its_own_values(tmp_path, header, cells, expected):
    history = load(tmp_path, table(header, cells))
    assert counts(history) == counts(read_history(history.sources)) == expected


@pytest.mark.parametrize(
    ("step", "hours"),
    [
        (30, lambda t: f"{t:%H.%M}"),
        (30, lambda t: t.hour + t.minute / 100),
        (1, lambda t: f"{t:%H.%M}"),
        (30, lambda t: t.hour + t.minute / 60),
        (6, lambda t: round(t.hour + t.minute / 60, 1)),
        (360, lambda t: t.hour / 24),
    ],
)
def test_hours_with_a_point(tmp_path, step, hours):
    moments = [at(step * n) for n in range(50)]
    assert_times(tmp_path, timed("Date,Time", lambda t: f"{t:%F},{hours(t)}", moments), moments)


@pytest.mark.parametrize(
    ("header", "form"), [("Date,Time,AM/PM", "%m/%d/%Y,%I:%M,%p"), ("Time,Half", "%F %I:%M:%S,%p")]
)
def test_am_and_pm_in_a_column_of_their_own(tmp_path, header, form):
    moments = [at(50 * n) for n in range(100)]
    assert_times(tmp_path, timed(header, lambda t: t.strftime(form), moments), moments)


def test_a_column_of_zones(tmp_path):
    moments = [at(60 * n) for n in range(30)]

    def zoned(zone):
        return timed("Time,UTC offset", lambda t: f"{t + timedelta(hours=8)},{zone}", moments)

    for offset in ("+08:00", "8", "UTC+8"):
        assert_times(tmp_path, zoned(offset), moments)
    assert_times(tmp_path, zoned("+01:00"), moments, skip_columns=("UTC offset",), timezone="UTC+8")
    for unclear in ("480", "Asia/Shanghai"):
        assert "'UTC offset'" in refusal(tmp_path, zoned(unclear))
    assert_times(tmp_path, zoned("Asia/Shanghai"), moments, timezone="Asia/Shanghai")
    assert_times(tmp_path, timed("Time (UTC),UTC offset", lambda t: f"{t},+08:00", moments), moments)


def test_a_declared_time_column_is_never_ignored(tmp_path):
    content = table("Time,Note,Ash", lambda n, a, b: ["fine", a])
    assert "'Note'" in refusal(tmp_path, content, time_column=("Time", "Note"))


def test_fractions_do_not_number_rows(tmp_path):
    assert load(tmp_path, text([["Load", "Time"], *([n + 0.5, at(n)] for n in range(9))])).tags == ("Load",)


def production_days(start, moments):
    return timed("Date,Time", lambda t: f"{t - timedelta(hours=start):%F},{t:%H:%M}", moments)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("start", [0, 1, 6, 8])
def test_a_production_day_runs_on_past_midnight(tmp_path, start, order):
    moments = [at(60 * (start + n)) for n in range(5, 100)][::order]
    assert_times(tmp_path, production_days(start, moments), moments)


def test_a_day_that_begins_in_the_evening_is_asked_about(tmp_path):
    moments = [at(120 * n - 120) for n in range(48)]
    assert "day_start" in refusal(tmp_path, production_days(-2, moments))
    assert_times(tmp_path, production_days(-2, moments), moments, day_start="-02:00")


def test_the_time_of_sampling_is_taken_or_asked_for(tmp_path):
    moments = [at(480 * n) for n in range(50)]

    def both(moment):
        return f"{moment + timedelta(minutes=100 + moment.day)},{moment}"

    assert_times(tmp_path, timed("Report date,Sample date", both, moments), moments)
    assert_times(tmp_path, timed("Time,Sample date", lambda t: f"{t},{t:%F}", moments), moments)
    assert '--time-column "Wzięto"' in refusal(tmp_path, timed("Raport,Wzięto", both, moments))


def test_a_sheet_for_each_day_is_dated_by_its_name_or_refused(tmp_path):
    def read(names):
        book = openpyxl.Workbook()
        for day, name in enumerate(names):
            sheet = book.create_sheet(name)
            for row in [["Time", "Load"], *([f"{h:02}:00", 24 * day + h + 0.5] for h in range(24))]:
                sheet.append(row)
        book.save(tmp_path / "days.xlsx")
        return read_history([Source(tmp_path / "days.xlsx")])

    assert list(read(["2024-03-13", "14.03.2024"]).samples("Load").times) == [
        ns(at(60 * n)) for n in range(48)
    ]
    with pytest.raises(InputError, match="without a date"):
        read(["Mon", "Tue"])
