from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlwt

from softgauge_edge.errors import InputError
from softgauge_trainer.history import Source, from_frame, read_history
from tests.history.exports import (
    COLUMNS,
    TIMES,
    assert_is_the_table,
    clean,
    load,
    noted,
    ns,
    refusal,
    rows,
    source,
    text,
)

LONG = [[tag, row[0], row[column]] for row in rows() for column, tag in enumerate(COLUMNS, 1)]
BLOCKS = [[cell for value in row[1:] for cell in (row[0], value)] for row in rows()]
FORMS = {
    "long": [["Tag", "Time", "Value"], *LONG],
    "long, tag by tag": [["测点名称", "时间", "数值"], *sorted(LONG)],
    "long, without a header": LONG,
    "long, with odd names": [["what", "when", "how much"], *LONG],
    "long, with more columns": [
        ["id", "Site", "TagName", "Time", "Value", "Status"],
        *([number, "North", *row, "Good"] for number, row in enumerate(LONG)),
    ],
    "long, with mixed case": [["Tag", "Time", "Value"], *LONG[:-1], [" FLOW", *LONG[-1][1:]]],
    "long, padded to a width": [["Tag", "Time", "Value"], *LONG[:-1], ["Flow\0\0", *LONG[-1][1:]]],
    "blocks": [["Time", "Load", "Time", "NOx", "Time", "Flow"], *BLOCKS],
    "blocks under their tags": [["Load", "", "NOx", "", "Flow", ""], ["Timestamp", "Value"] * 3, *BLOCKS],
    "blocks named above their times": [["Load", "", "NOx", "", "Flow", ""], *BLOCKS],
    "blocks with times last": [
        ["Flow", "Time", "NOx", "Time", "Load", "Time"],
        *(row[::-1] for row in BLOCKS),
    ],
    "blocks with a tag column each": [
        ["Tag", "Time", "Value"] * 3,
        *(LONG[row] + LONG[row + 1] + LONG[row + 2] for row in range(0, 36, 3)),
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_layout_gives_the_clean_table(tmp_path, form):
    assert_is_the_table(load(tmp_path, text(FORMS[form])))


def test_blocks_keep_their_own_times_and_lengths(tmp_path):
    table = [
        [*row[:2], "", f"{day + 13}-Mar-24" * (day < 3), str(day) * (day < 3)]
        for day, row in enumerate(rows())
    ]
    history = load(
        tmp_path, text([["Flow Tag", "", "", "Daily", ""], ["Date", "a", "", "Date", "b"], *table])
    )
    assert (history.spacing("a"), history.spacing("b"), history.period) == (1800, 86_400, 1800)
    assert list(history.samples("b").values) == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "Good", "Uncertain"), ("Quality", 192, 0), ("Quality", 216, 64),
        ("StatusCode", 0, 0x80340000),
        ("Status", "0x00000000", "0x40000000"), ("Validity", 1, 0), ("Questionable", "False", "True"),
        ("质量", "好", "坏"), ("Quality", 0, 1), ("Status", "", "E"), ("Quality", "Buono", "Cattivo"),
    ],
)  # fmt: skip
def test_quality_in_a_long_table(tmp_path, name, good, bad):
    table = [[*row, bad if number == 3 else good] for number, row in enumerate(LONG)]
    history = load(tmp_path, text([["Tag", "Time", "Value", name], *table]))
    assert history.tags == tuple(COLUMNS)
    assert list(np.flatnonzero(np.isnan(history.samples("Load").values))) == [1]
    assert noted(history, "1 values count as invalid")


@pytest.mark.parametrize(
    ("names", "good", "bad"),
    [
        (["a.Quality", "b.Quality"], 192, 0),
        (["Quality"] * 2, "Good", "Bad"),
        (["a_Q", "b_Q"], 1, 0),
        (["a status", "b status"], "OK", "Bad"),
    ],
)
def test_quality_in_a_wide_table(tmp_path, names, good, bad):
    table = [[row[0], 1.5, good, 2.5, bad if number == 3 else good] for number, row in enumerate(rows())]
    history = load(tmp_path, text([["time", "a", names[0], "b", names[1]], *table]))
    assert history.tags == ("a", "b")
    assert [np.isnan(history.samples(tag).values).sum() for tag in "ab"] == [0, 1]


def test_tags_with_quality_in_their_names_stay_tags(tmp_path):
    names = ["Pump", "Pump status", "Steam quality", "quality", "Pump_Q"]
    table = [[row[0], row[1], number % 2, row[2], number % 4, row[3]] for number, row in enumerate(rows())]
    assert load(tmp_path, text([["time", *names], *table])).tags == tuple(names)


def test_a_long_table_gives_units_and_refuses_two_for_one_tag(tmp_path):
    table = [["Tag", "Time", "Value", "Unit"], *([*row, "MW" * (row[0] == "Load")] for row in LONG)]
    assert [load(tmp_path, text(table)).unit(tag) for tag in COLUMNS] == ["MW", None, None]
    assert "one unit" in refusal(tmp_path, text([*table, ["Load", TIMES[0], 1, "kW"]]))


def test_units_stacked_in_one_table_are_kept_apart(tmp_path):
    table = [
        [row[0], unit, row[1] + offset, row[2]]
        for row in rows(number=float)
        for offset, unit in enumerate(["U1", "U2"])
    ]
    history = load(tmp_path, text([["time", "boiler", "Load", "NOx"], *table]))
    assert history.tags == ("U1.Load", "U1.NOx", "U2.Load", "U2.NOx")
    assert history.samples("U2.Load").values[0] == COLUMNS["Load"][0] + 1


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in table:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_with_a_cover_and_a_sheet_for_each_day(tmp_path):
    table = rows(time=lambda moment: moment, number=float)
    days = {
        "day1": [["Report"], [], ["time", *COLUMNS], *table[:5]],
        "day2": [["time", *COLUMNS], *table[5:]],
    }
    path = workbook(tmp_path / "a.xlsx", cover=[["Plant", "North"], ["Units", 2]], **days)
    history = read_history([Source(path)])
    assert_is_the_table(history)
    assert noted(history, "'cover' is left out")
    assert read_history([Source(path, sheet="DAY2")]).rows == 7
    with pytest.raises(InputError, match="cover, day1, day2"):
        read_history([Source(path, sheet="March")])


def test_sheets_with_other_values_of_the_same_tags_are_kept_apart(tmp_path):
    ours, theirs = ([["time", *COLUMNS], *rows(number=lambda value: value * k)] for k in (1, 2))  # noqa: B023
    history = read_history([Source(workbook(tmp_path / "a.xlsx", U1=ours, U2=theirs))])
    assert [history.samples(tag).values[0] for tag in ("Load.U1", "Load.U2")] == [300.5, 601]
    assert_is_the_table(read_history([Source(workbook(tmp_path / "a.xlsx", data=ours, some=ours[::4]))]))


def test_shifts_and_sample_names_are_not_tags(tmp_path):
    shifts = [[f"2024-01-1{row // 3}", "ABC"[row % 3], row] for row in range(12)]
    assert load(tmp_path, text([["date", "shift", "ash"], *shifts]), shifts={}).tags == ("ash",)
    samples = [[f"Sample {number}", *row[:2]] for number, row in enumerate(rows())]
    assert load(tmp_path, text([["Name", "Time", "Result"], *samples])).tags == ("Result",)


def test_a_workbook_keeps_every_digit_and_joins_date_and_time(tmp_path):
    cells = [1.0376e-12, 1.234, "2,5", "#N/A", "Bad Input"]
    table = [[moment.date(), moment.time(), cell] for moment, cell in zip(TIMES[3:], cells, strict=False)]
    history = read_history([Source(workbook(tmp_path / "a.xlsx", data=[["Date", "Time", "a"], *table]))])
    np.testing.assert_array_equal(history.samples("a").values, [1.0376e-12, 1.234, 2.5, np.nan])
    assert history.samples("a").times[2] == ns(TIMES[5])


def test_an_old_workbook_and_text_that_is_named_as_one(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate([["time", *COLUMNS], *rows(time=lambda moment: moment, number=float)]):
        for column, cell in enumerate(cells):
            style = xlwt.easyxf(num_format_str="D/M/YY h:mm" if isinstance(cell, datetime) else "General")
            sheet.write(row, column, cell, style)
    book.save(tmp_path / "old.xls")
    assert_is_the_table(read_history([Source(tmp_path / "old.xls")]))
    assert_is_the_table(read_history([source(tmp_path, clean(separator="\t"), "text.xls")]))


@pytest.mark.parametrize("content", [b"PK\x03\x04 and no more", b"PAR1 and no more"])
def test_damaged_binary_files_are_refused(tmp_path, content):
    assert "damaged" in refusal(tmp_path, content)


def test_parquet_and_polars(tmp_path):
    frame = pl.DataFrame({"when": TIMES, **COLUMNS, "shift": ["A"] * 12})
    frame.write_parquet(tmp_path / "a[1].parquet")
    assert_is_the_table(read_history([Source(tmp_path / "a[1].parquet")]))
    assert_is_the_table(from_frame(frame))
    assert_is_the_table(from_frame(frame.drop("shift").unpivot(index="when")))


def test_pandas_with_times_in_the_index_or_as_text():
    frame = pd.DataFrame(COLUMNS, index=pd.DatetimeIndex(TIMES))
    assert_is_the_table(from_frame(frame))
    assert_is_the_table(from_frame(frame.reset_index(names="time").astype(str)))
    zoned = from_frame(frame.tz_localize("UTC").tz_convert("Asia/Shanghai"))
    assert_is_the_table(zoned)
    assert zoned.zone == "Asia/Shanghai"
    assert from_frame(frame, timezone="UTC+8").start == ns(TIMES[0]) - 8 * 3600 * 10**9


def test_pandas_nan_is_blank_and_the_frame_is_left_alone():
    frame = pd.DataFrame({"a": [1.0, np.inf, 3.0], "lab": [np.nan, 2.0, np.nan], "on": [True, False, True]})
    before = frame.copy()
    history = from_frame(frame, period=60)
    assert list(history.samples("lab").times) == [120 * 10**9]
    assert list(history.samples("on").values) == [1, 0, 1]
    pd.testing.assert_frame_equal(frame, before)
