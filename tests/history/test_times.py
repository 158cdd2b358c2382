from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.history.exports import (
    COLUMNS,
    TIMES,
    assert_is_the_table,
    assert_samples,
    clean,
    load,
    noted,
    ns,
    refusal,
    rows,
    text,
)

PATTERNS = [
    "%Y-%m-%dT%H:%M:%S.000Z", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M",
    "%d.%m.%y %H:%M", "%d-%b-%y %H:%M:%S", "%d %B %Y %H:%M", "%b %d, %Y %I:%M %p", "%a %b %d %H:%M:%S %Y",
    "%d%b%Y:%H:%M:%S", "%H:%M %d/%m/%Y", "%Y%m%d%H%M%S", "%Y%m%d%H%M", "%Y%m%dT%H%M%S", "%Y-%m-%d-%H.%M.%S",
    "%Y年%m月%d日 %H时%M分%S秒", "%Y年%m月%d日%H:%M", "%Y-%m-%d %H:%M:%S,000", "%Y-%m-%d %H:%M UTC",
    "%A, %d %B %Y %H:%M", "%Y-%m-%d_%H-%M-%S",
]  # fmt: skip


def serial(moment):
    return (moment - datetime(1899, 12, 30)) / timedelta(days=1)


def spelled(moment, pattern):
    return moment.strftime(pattern.encode("unicode-escape").decode()).encode().decode("unicode-escape")


def series(times):
    return text([["time", "a"], *([time, number] for number, time in enumerate(times))], ";")


@pytest.mark.parametrize("pattern", PATTERNS)
def test_spelled_dates(tmp_path, pattern):
    assert_is_the_table(load(tmp_path, clean(lambda moment: spelled(moment, pattern), separator=";")))


@pytest.mark.parametrize(
    "time",
    [
        serial,
        lambda moment: f"{serial(moment):.5f}",
        lambda moment: ns(moment) // 10**9,
        lambda moment: ns(moment) // 10**6,
        ns,
        lambda moment: f"{moment + timedelta(hours=8)}+08:00",
        lambda moment: f"{moment - timedelta(minutes=30):%F %R}-{moment:%R}",
        lambda moment: f"{moment - timedelta(hours=3.5)} -0330",
        lambda moment: f"{moment:%Y/%m/%d} {'上下'[moment.hour > 11]}午 {moment:%I:%M}",
        lambda moment: "2024-03-12 24:00" if str(moment).endswith("00:00:00") else moment,
    ],
)
def test_numbers_offsets_and_halves_of_the_day(tmp_path, time):
    assert_is_the_table(load(tmp_path, clean(time)))


@pytest.mark.parametrize(
    ("names", "time"),
    [
        ("Date,Time", lambda moment: f"{moment:%d/%m/%Y,%H.%M.%S}"),
        ("Time,Date", lambda moment: f"{moment:%I:%M %p,%Y%m%d}"),
        ("日期,时间", lambda moment: f"{serial(moment) // 1},{serial(moment) % 1}"),
        (
            "Date,Time",
            lambda moment: f"{moment:%F,%R}" if f"{moment:%R}" in "21:30 00:00" else f",{moment:%R}",
        ),
        ("year,month,day,hour,minute", lambda moment: f"{moment:%Y,%m,%d,%H,%M}"),
    ],
)
def test_times_in_several_columns(tmp_path, names, time):
    assert_is_the_table(load(tmp_path, text([[names, *COLUMNS], *rows(time)])))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.datetimes(datetime(1995, 1, 1), datetime(2050, 1, 1)),
    st.sampled_from([1, 60, 1440, 10_080]),
    st.sampled_from(
        ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d/%m/%y %H:%M", "%m-%d-%y %H:%M", "%y/%m/%d %H:%M"]
    ),
)
def test_dates_are_read_right_or_the_order_is_asked_for(tmp_path_factory, start, minutes, pattern):
    times = [start.replace(second=0, microsecond=0) + timedelta(minutes=minutes * row) for row in range(9)]
    folder, content = tmp_path_factory.getbasetemp(), series(f"{time:{pattern}}" for time in times)
    try:
        history = load(folder, content)
    except Exception as error:
        assert "--date-order" in str(error)
        history = load(folder, content, date_order={"d": "dmy", "m": "mdy", "y": "ymd"}[pattern[1]])
    assert_samples(history.samples("a"), [ns(time) for time in times], range(9))


def test_an_ambiguous_order_is_never_guessed(tmp_path):
    content = series(f"0{day}/02/2024 08:00" for day in range(1, 6))
    assert "--date-order dmy or --date-order mdy" in refusal(tmp_path, content)
    assert load(tmp_path, content, date_order="mdy").end == ns("2024-05-02 08:00")


def test_rows_that_run_through_midnight_settle_the_order(tmp_path):
    history = load(tmp_path, series(["10/11/2025 23:00", "10/11/2025 23:30", "11/11/2025 0:00"]))
    assert history.start == ns("2025-11-10 23:00")


@pytest.mark.parametrize(
    ("times", "options", "complaint"),
    [
        (["13/01/2024", "01/14/2024"], {}, "mixture"),
        (["13/01/2024", "14/01/2024"], {"date_order": "mdy"}, "--date-order"),
        (["2024-10-03", "2024-11-03", "2024-12-03", "13/03/2024"], {}, "swapped"),
        (["2024-12-03", "13/03/2024", "14/03/2024"], {}, "swapped"),
        (["37:16.0", "37:17.0", "37:18.0"], {}, "not a date"),
        (["2024-01-01 00:00Z", "2024-01-01 01:00"], {}, "--timezone"),
        (["2024-01-01"], {"timezone": "Shanghai"}, "Asia/Shanghai"),
        (["2024-03-31 01:30", "2024-03-31 02:30"], {"timezone": "Europe/Berlin"}, "went forward"),
        (["2024-01-01"], {"time_column": "tiem"}, "Did you mean 'time'"),
    ],
)
def test_times_in_doubt_are_refused(tmp_path, times, options, complaint):
    assert complaint in refusal(tmp_path, series(times), **options)


def test_a_zone_in_the_header_outranks_the_option(tmp_path):
    content = clean().replace("time", "Time (UTC)")
    assert_is_the_table(load(tmp_path, content, timezone="Asia/Shanghai"))


def test_the_zone_moves_bare_times_only(tmp_path):
    history = load(tmp_path, series(["2024-01-01 08:00", "2024-01-01 01:00Z"]), timezone="Asia/Shanghai")
    assert_samples(history.samples("a"), [ns("2024-01-01 00:00"), ns("2024-01-01 01:00")], [0, 1])
    assert history.zone == "Asia/Shanghai"


@pytest.mark.parametrize("minutes", [20, 60])
@pytest.mark.parametrize("day", ["2024-03-30", "2024-10-26"])
@pytest.mark.parametrize("form", ["wide", "newest first", "long"])
def test_daylight_saving_changes_leave_an_unbroken_run(tmp_path, day, minutes, form):
    start = datetime.fromisoformat(day).replace(hour=22, tzinfo=UTC)
    times = [start + timedelta(minutes=minutes * row) for row in range(18)]
    table = [[f"{time.astimezone(ZoneInfo('Europe/Berlin')):%F %R}", row] for row, time in enumerate(times)]
    if form == "long":
        table = [["tag", "time", "value"], *([tag, *row] for tag in "ab" for row in table)]
    else:
        table = [["time", "a"], *(table if form == "wide" else table[::-1])]
    history = load(tmp_path, text(table), timezone="Europe/Berlin")
    assert_samples(history.samples("a"), [ns(time) for time in times], range(18))


@pytest.mark.parametrize(
    "stray", ["1970-01-01 00:00:00", "2124-03-12 22:00:00", "0001-01-01 00:00:00", "2024-02-30 00:00:00"]
)
def test_a_stray_date_is_dropped_and_reported(tmp_path, stray):
    history = load(tmp_path, clean() + f"{stray},1,2,3\n")
    assert_is_the_table(history)
    assert noted(history, "line 14")


def test_repeated_times_are_kept_and_the_last_is_held(tmp_path):
    history = load(tmp_path, series([TIMES[0], TIMES[1], TIMES[1], TIMES[2]]))
    assert (history.rows, list(history.samples("a").values)) == (4, [0, 1, 2, 3])
    np.testing.assert_array_equal(history.signal("a").values[:3], [0, 2, 3])
    assert noted(history, "repeat the time")


def test_times_of_day_and_elapsed_times(tmp_path):
    assert load(tmp_path, series(["23:59:50", "00:00:00", "00:00:10"])).end == ns("1970-01-02 00:00:10")
    assert load(tmp_path, "Time (min),a\n0,1\n0.5,2\n1,3\n").period == 30
    counted = load(tmp_path, series(range(5)))
    assert (counted.timed, counted.tags) == (False, ("a",))


def test_a_tag_in_the_range_of_serial_dates_stays_a_tag(tmp_path):
    history = load(tmp_path, "Flow,Residence time\n45000.5,45001\n45001.5,45002\n45002.5,45003\n")
    assert (history.timed, len(history.tags)) == (False, 2)


def test_the_time_column_can_be_chosen(tmp_path):
    content = (
        "reported,sampled,ash\n2024-01-01 10:00,2024-01-01 08:00,3\n2024-01-02 11:00,2024-01-02 08:00,4\n"
    )
    assert load(tmp_path, content, time_column="sampled").start == ns("2024-01-01 08:00")
    assert not load(tmp_path, content, time_column="none").timed
