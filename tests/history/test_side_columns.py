"""Columns beside the values: remarks, labels, qualities, and the parts of a time."""

from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pytest

from softgauge_edge.errors import InputError
from softgauge_trainer.history import Source, read_history
from tests.history.exports import load, noted, ns, refusal, source, text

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
        ("Time,Tariff,Power,Air", lambda n, a, b: ["Peak", 99 + a, b] if n % 24 < 12 else ["Low", a, b]),
        ("Time,Mill,Load,NOx", lambda n, a, b: ["AB"[n // 30 % 2], 300 + a, b]),
    ],
)
def test_a_remark_on_one_schedule_splits_nothing(tmp_path, header, cells):
    assert counts(load(tmp_path, table(header, cells))) == dict.fromkeys(header.split(",")[2:], 200)


@pytest.mark.parametrize("seed", range(24))
def test_streams_on_one_schedule_are_never_merged(tmp_path, seed):
    random = np.random.default_rng(seed)
    header, names = [("Weg", "abc"), ("Stack", "AB"), ("Weg", "12"), ("Stream", "123")][seed % 4]
    run, step = random.choice([3, 12, 30, 40]), int(random.choice([1, 10, 60, 480]))
    lengths = random.integers(run, run + random.choice([1, 4]), 200)
    streams = np.repeat(np.arange(200), lengths) % len(names)
    drift = np.cumsum(NOISE[:, 1]) * random.choice([0, 1])
    content = table(
        f"Time,{header},NOx", lambda n, a, b: [names[streams[n]], 15 * streams[n] + drift[n] + a], step
    )
    try:
        history = load(tmp_path, content)
    except InputError as error:
        assert f'--series "{header}"' in str(error)
        history = load(tmp_path, content, series_columns=(header,))
    assert counts(history) == dict(zip(names, np.bincount(streams[:200]), strict=True))


@pytest.mark.parametrize(("header", "first"), [("Mill", 0), ("Mill", 3), ("Unit", 1), ("Line no", 3)])
def test_a_number_that_changes_once_splits_nothing_in_silence(tmp_path, header, first):
    def content(jump):
        def cells(n, a, b):
            return [first, a, b] if n < 80 else [first + 1, a + jump, b + jump]

        return table(f"Time,{header},Load,NOx", cells)

    assert counts(load(tmp_path, content(0))) == {header: 200, "Load": 200, "NOx": 200}
    assert f'--series "{header}"' in refusal(tmp_path, content(30))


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


def production_days(form, start, hours, moments):
    """A table whose dates change `start` hours after midnight. Each value is the hours since START."""
    days = {}
    for moment in moments:
        clock = f"{moment:%H:%M}" + (f"-{moment + timedelta(hours=hours):%H:%M}" if "shift" in form else "")
        date = f"{moment - timedelta(hours=start):%F}"
        days.setdefault(date, {})[clock] = (moment - START).total_seconds() / 3600 + 0.5
    if "across" in form:
        clocks = list(max(days.values(), key=len))
        return text([["Date", *clocks], *([d, *(day.get(c, "") for c in clocks)] for d, day in days.items())])
    between = " " if "cell" in form else ","
    rows = [[f"{date}{between}{clock}", value] for date, day in days.items() for clock, value in day.items()]
    if "tags" in form:
        by_day = ([tag, *row] for date in days for tag in ("Value", "S") for row in rows if date in row[0])
        return text([["Tag", "Date,Time", "Result"], *by_day])
    return text([[f"Date{between}Time", "Value"], *rows])


@pytest.mark.parametrize(("start", "order"), [(0, -1), (1, 1), (8, 1), (8, -1), (-2, 1), (-2, -1)])
@pytest.mark.parametrize(
    ("form", "hours"),
    [("rows", 1), ("one cell", 4), ("across", 2), ("tags", 2), ("shifts", 8), ("shifts in one cell", 8),
     ("shifts across", 8)],
)  # fmt: skip
def test_a_production_day_stands_at_its_true_times_or_is_asked_about(tmp_path, form, hours, start, order):
    moments = [at(60 * (start + hours * n)) for n in range(1, 130 // hours)][::order]
    content, declared = production_days(form, start, hours, moments), f"{'-' * (start < 0)}{abs(start):02}:00"
    try:
        history = load(tmp_path, content)
        question = "".join(history.warnings)
    except InputError as error:
        question = str(error)
    assert not question or start < 0 or (start == 8 and "shift" in form)
    if question:
        assert f"--day-start{'=' if start < 0 else ' '}{declared}" in question
        history = load(tmp_path, content, day_start=declared)
    for read in (history, read_history(history.sources)):
        times, values = read.samples("Value")
        assert len(times) == len(moments)
        np.testing.assert_array_equal((times - ns(START)) / 3.6e12, values - 0.5 + hours * ("shift" in form))


@pytest.mark.parametrize("seed", range(12))
def test_rows_that_are_merely_out_of_order_keep_their_dates(tmp_path, seed):
    random = np.random.default_rng(seed)
    moments = [at([20, 180, 480][seed % 3] * n) for n in range(18, 60)]
    written = list(moments)
    for _ in range(random.choice([1, 2, 100])):
        written.append(written.pop(random.integers(len(written))))
    assert_times(tmp_path, timed("Time", str, written), moments)


@pytest.mark.parametrize(
    "spelled",
    [lambda t: (t - datetime(1899, 12, 30)).days, lambda t: ns(t) / 864e11 + 25569, lambda t: f"{t:%Y%m%d}",
     lambda t: ns(t) // 10**6],
)  # fmt: skip
def test_another_time_written_as_a_number_is_no_tag(tmp_path, spelled):
    def content(days):
        def cells(n, a, b):
            return [spelled(at(480 * n + 1440 * days + n % 7)), 45_390 + a]

        return table("Time,Rapport,Flow", cells, step=480)

    assert load(tmp_path, content(2)).tags == ("Flow",)
    assert '--time-column "Rapport"' in refusal(tmp_path, content(-2))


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


@pytest.mark.parametrize("header", ["Sampling point", "Tag"])
def test_codes_that_are_one_number_name_two_series(tmp_path, header):
    content = table(
        f"Time,{header},Value", lambda n, a, b: [["1.1", "1.2", "1.10", "01"][n % 4], n % 4 * 20 + a]
    )
    assert counts(load(tmp_path, content)) == dict.fromkeys(["1.1", "1.2", "1.10", "01"], 50)


@pytest.mark.parametrize(
    ("heading", "leap"), [("Boiler 2", 0), ("Tag: NOx", 0), ("Südseite", 30), ("Page 2", 0)]
)
def test_a_heading_among_the_rows_is_asked_about_if_it_may_begin_a_series(tmp_path, heading, leap):
    lines = table("Time,Ash", lambda n, a, b: [a + leap * (n >= 100)]).splitlines(keepends=True)
    content = "".join([*lines[:101], f"{heading},\n", *lines[101:]])
    if heading == "Page 2":
        assert noted(load(tmp_path, content), heading)
    else:
        assert heading in refusal(tmp_path, content)
    assert counts(load(tmp_path, content, series_columns=())) == {"Ash": 200}


@pytest.mark.parametrize(
    ("top", "zone"),
    [
        ("Time,Ash\nUTC,%", "UTC"),
        ("Time (CET),Ash", "Europe/Berlin"),
        ("All times in UTC\nTime,Ash", "UTC"),
        ("Time zone: UTC-05:00\nTime,Ash", "America/New_York"),
    ],
)
def test_a_zone_that_the_file_states_is_not_overridden(tmp_path, top, zone):
    content = table("Time,Ash", lambda n, a, b: [a]).replace("Time,Ash", f"WEST plant\n{top}")
    assert "Asia/Shanghai" in refusal(tmp_path, content, timezone="Asia/Shanghai")
    assert load(tmp_path, content, timezone=zone).zone == zone


def test_milliseconds_name_no_series_and_short_lines_are_counted(tmp_path):
    rows = [[START + timedelta(seconds=n // 4), n % 4 * 250, *NOISE[n]] for n in range(200)]
    rows[7].pop()
    history = load(tmp_path, text([["Time", "Millitm", "O2", "NOx"], *rows]))
    assert counts(history)["O2"] == 200 and noted(history, "fewer than 4 cells, the first at line 9")


@pytest.mark.parametrize(
    "changed", [None, (0, "Time (UTC)"), (2, "P2"), (5, "Stack NOx"), (7, "kW"), (8, "MPa")]
)
def test_a_heading_that_comes_again_must_be_the_same_in_every_row(tmp_path, changed):
    cells = ["Time", "Pen1", "Pen2", "", "Unit load", "Drum pressure", "", "MW", "bar"]
    lines, first = table("-", lambda n, a, b: [a, b]).splitlines(keepends=True)[1:], list(cells)
    if changed:
        cells[changed[0]] = changed[1]
    top, again = (text([own[:3], own[3:6], own[6:]]) for own in (first, cells))
    content = "".join([top, *lines[:100], again, *lines[100:]])
    if changed:
        assert f"new header, with {changed[1]!r}" in refusal(tmp_path, content)
    else:
        assert counts(load(tmp_path, content)) == {"Pen1": 200, "Pen2": 200}


@pytest.mark.parametrize(
    ("header", "form", "step"),
    [("Time", "%Y%m%d%H", 60), ("Time", "%y%m%d%H%M", 60), ("Time", "%y%m%d%H%M%S", 1),
     ("Date", "%y%m%d", 1440), ("Date", "%d%m%Y", 1440), ("Date", "%m%d%y", 1440),
     ("Time", "%d%m%Y%H%M", 600)],
)  # fmt: skip
def test_dates_packed_into_a_number(tmp_path, header, form, step):
    moments = [at(step * n) for n in range(-20, 180)]
    assert_times(tmp_path, timed(header, lambda t: int(t.strftime(form)), moments), moments)


@pytest.mark.parametrize("seconds", [1, 10, 100, 3600])
def test_unix_times_that_begin_like_a_packed_date_stay(tmp_path, seconds):
    moments = [datetime(2023, 12, 21, 3, 40) + timedelta(seconds=seconds * n) for n in range(70)]
    assert_times(tmp_path, timed("Time", lambda t: ns(t) // 10**9, moments), moments)


@pytest.mark.parametrize(
    ("header", "usual", "other"),
    [("Status", "N", "C"), ("Quality", "N", "C"), ("CEMS Status", "OK", "Maint"), ("NOx flag", "", "CAL"),
     ("Analyser state", "Sampling", "Span check")],
)  # fmt: skip
def test_flagged_values_never_count_in_silence(tmp_path, header, usual, other):
    content = table(f"Time,NOx,{header}", lambda n, a, b: [a, usual] if n % 20 else [300 + a, other])
    try:
        history = load(tmp_path, content)
    except InputError as error:
        assert f'--quality "{header}=' in str(error)
        history = load(tmp_path, content, quality={header: (usual,)})
    assert counts(history) == {"NOx": 190}


@pytest.mark.parametrize(
    ("header", "usual", "other"),
    [("NOx Status", "Measuring", "Calibration"), ("Status", "gültig", "ungültig"),
     ("Substituted", "False", "True"), ("数据状态", "有效", "无效"),
     ("NOx Measure Indicator", "Measured", "Substitute")],
)  # fmt: skip
def test_a_values_own_rare_status_is_heeded_or_asked_about_though_nothing_leaps(
    tmp_path, header, usual, other
):
    content = table(f"Time,NOx,{header}", lambda n, a, b: [a, usual if n % 20 else other])
    try:
        assert counts(load(tmp_path, content)) == {"NOx": 190}
    except InputError as error:
        assert f'--quality "{header}=' in str(error)


def test_a_status_that_moves_no_value_is_left_out(tmp_path):
    content = table("Time,NOx,Mill status", lambda n, a, b: [a, "Grinding" if n % 20 else "Idle"])
    assert counts(load(tmp_path, content)) == {"NOx": 200}


@pytest.mark.parametrize("every", [7, 30, 70])
def test_a_stream_that_is_seldom_sampled_is_not_merged(tmp_path, every):
    def content(apart):
        return table(
            "Time,Description,LOI", lambda n, a, b: ["Fly", a] if n % every else ["Bottom", apart + a], 1440
        )

    assert '--series "Description"' in refusal(tmp_path, content(12))
    assert counts(load(tmp_path, content(0))) == {"LOI": 200}


def test_an_offset_in_a_title_counts(tmp_path):
    moments = [at(60 * n) for n in range(30)]
    content = timed("Time zone: UTC+08:00\nTime", lambda t: t + timedelta(hours=8), moments)
    assert_times(tmp_path, content, moments)


def test_a_year_and_its_day_are_a_date(tmp_path):
    moments = [datetime(2024, 12, 28) + timedelta(hours=5 * n) for n in range(60)]
    rows = [[t.year, t.timetuple().tm_yday, t.hour, 20 + NOISE[n, 0]] for n, t in enumerate(moments)]
    assert_times(tmp_path, text([["Year", "DOY", "Hour", "Ash"], *rows]), moments)
