import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softgauge_edge.errors import InputError
from softgauge_trainer.history import Source, delimited, read_history, table
from softgauge_trainer.inspection.summary import summarise
from tests.history.exports import (
    COLUMNS,
    assert_is_the_table,
    clean,
    load,
    noted,
    refusal,
    rows,
    text,
)

HEADER = ["time", *COLUMNS]


def comma(value):
    return str(value).replace(".", ",")


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "clean": clean(),
    "tabs": clean(separator="\t"),
    "bars": clean(separator="|"),
    "spaces": clean(separator="   "),
    "spaces, with date and time named": clean(separator=" ").replace("time", "Date Time"),
    "padded": clean(separator=" , "),
    "quoted": text([[f'"{cell}"' for cell in row] for row in [HEADER, *rows()]], ", "),
    "tab before each time": clean(time=lambda moment: f"\t{moment}"),
    "windows line ends": clean().replace("\n", "\r\n"),
    "mac line ends": clean().replace("\n", "\r"),
    "no last line end": clean().rstrip(),
    "decimal comma": clean(number=comma, separator=";"),
    "decimal comma in quotes": clean(number=lambda value: f'"{comma(value)}"'),
    "thousands points": clean(number=german, separator=";"),
    "thousands commas": clean(number=lambda value: f'"{value:,}"'),
    "thousands spaces": clean(number=lambda value: comma(f"{value:_}").replace("_", " "), separator=";"),
    "exponents": clean(number=lambda value: f"{value:.8E}"),
    "trailing minus": clean(number=lambda value: f"{-value}-" if value < 0 else value),
    "units in cells": clean(number=lambda value: f"{value} t/h"),
    "titles": "Unit 3 report\nExported,2024-04-01 08:00\nInterval,30\n\n" + clean(),
    "long preamble": "".join(f"Pen {pen},TAG{pen}\n" for pen in range(300)) + clean(),
    "times in Uhr": clean(time=lambda moment: f"{moment:%d.%m.%Y %H:%M} Uhr"),
    "separator line": "sep=;\n" + clean(separator=";"),
    "group row": ",Boiler,,Stack\n" + clean(),
    "descriptions below": text([HEADER, ["", "Gross load", "Stack NOx", "Air flow"], *rows()]),
    "descriptions above": text([["", "Gross load", "Stack NOx", "Air flow"], HEADER, *rows()]),
    "labelled header rows": text(
        [["Tag", *COLUMNS], ["Time", "a b", "c d", "e f"], ["Max", 1, 2, 3], *rows()]
    ),
    "empty rows and columns": text([["", row[0], "", *row[1:], ""] for row in [HEADER, *rows()]]).replace(
        "\n", "\n,,,\n\n"
    ),
    "summary rows": text(
        [HEADER, *rows()[:5], ["2024-03-12 Average", 1, 2, 3], *rows()[5:], ["合计", 4, 5, 6]]
    ),
    "summary row with a time": text([[*HEADER, "kind"], *rows(), ["2024-03-13 04:00:00", 1, 2, 3, "Max"]]),
    "repeated header": text([HEADER, *rows()[:5], HEADER, *rows()[5:]]),
    "newest first": text([HEADER, *rows()[::-1]]),
    "time last": text([row[::-1] for row in [HEADER, *rows()]]),
    "row numbers": text([["", *HEADER], *([number, *row] for number, row in enumerate(rows()))]),
    "remarks": text([[*HEADER, "remark"], *([*row, '"ok, but\nlate"'] for row in rows())]),
    "inch marks": text([[*HEADER, "line"], *([*row, '6" pipe'] for row in rows()[:11]), rows()[11]]),
    "sampled and reported times": text(
        [
            ["sampled", "reported", *COLUMNS],
            *([row[0], row[0].replace(":00", ":59"), *row[1:]] for row in rows()),
        ]
    ),
    "cut short": clean() + "2024-03-13 03:30:00,31",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_table(tmp_path, form):
    assert_is_the_table(load(tmp_path, FORMS[form]))


@pytest.mark.parametrize("form", ["clean", "decimal comma", "remarks", "summary rows", "repeated header"])
def test_block_boundaries_change_nothing(tmp_path, monkeypatch, form):
    monkeypatch.setattr(delimited, "BLOCK", 170)
    assert_is_the_table(load(tmp_path, FORMS[form]))


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        *((encoding, ["机组负荷", "出口氮氧化物", "总风量"]) for encoding in ("utf-8-sig", "utf-16", "gbk")),
        ("utf-16-le", ["Load", "NOx", "Flow"]),
        ("cp1252", ["Kühlwasser", "Température", "Größe"]),
    ],
)
def test_encodings_are_recognised(tmp_path, encoding, names):
    assert_is_the_table(load(tmp_path, text([["time", *names], *rows()]).encode(encoding)), names)


def test_a_given_encoding_is_obeyed_or_refused(tmp_path):
    names = ["Нагрузка", "Азот", "Расход"]
    content = text([["Время", *names], *rows()]).encode("cp1251")
    assert_is_the_table(load(tmp_path, content, encoding="cp1251"), names)
    assert "--encoding" in refusal(tmp_path, content, encoding="utf-8")
    assert "not an encoding" in refusal(tmp_path, content, encoding="russian")


def test_garbled_minus_signs_are_refused(tmp_path):
    content = clean(number=lambda value: str(value).replace("-", "−"))
    assert_is_the_table(load(tmp_path, content, encoding="utf-8"))
    assert "--encoding" in refusal(tmp_path, content, encoding="cp1252")


def test_a_units_row_gives_units(tmp_path):
    history = load(tmp_path, text([HEADER, ["", "MW", "[mg/Nm3]", "-"], *rows()]))
    assert_is_the_table(history)
    assert [history.unit(tag) for tag in COLUMNS] == ["MW", "mg/Nm3", None]


def test_names_that_look_like_units_stay_names(tmp_path):
    names = ["T", "pH", "F"]
    assert_is_the_table(
        load(tmp_path, text([["", "Inlet", "Tank", "Outlet"], ["time", *names], *rows()])), names
    )


def test_plant_codes_that_begin_like_dates_are_names(tmp_path):
    names = ["10MAG10CP001", "10MAY20 CT002", "11MAR30"]
    assert_is_the_table(load(tmp_path, text([["time", *names], *rows()])), names)
    long = [[name, row[0], row[column]] for row in rows() for column, name in enumerate(names, 1)]
    assert_is_the_table(load(tmp_path, text(long)), names)


def test_merged_header_cells_name_each_column_below_them(tmp_path):
    history = load(tmp_path, text([["time", "SO2", "", "Dust"], ["", "raw", "dry", ""], *rows()]))
    assert_is_the_table(history, ["SO2 raw", "SO2 dry", "Dust"])


def test_a_tag_that_begins_with_an_unknown_word_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK", 3000)
    table = [[1_700_000_000 + row, "North", 1, "Unit Down" if row < 290 else 5] for row in range(300)]
    history = load(tmp_path, text([["time", "site", "a", "b"], *table]))
    assert history.tags == ("a", "b")
    assert np.nansum(history.samples("b").values) == 50


def test_numbers_can_be_names(tmp_path):
    assert_is_the_table(load(tmp_path, text([["time", 1, 2, 3], *rows()])), ["1", "2", "3"])


def test_without_a_header_columns_are_numbered(tmp_path):
    assert_is_the_table(load(tmp_path, text(rows())), ["column_2", "column_3", "column_4"])


def test_without_times_rows_are_numbered_or_take_the_period(tmp_path):
    history = load(tmp_path, "Two title\nlines of text here\n\n" + text([row[1:] for row in rows()], "  "))
    assert (history.timed, history.period, history.rows, history.start) == (False, None, 12, 10**9)
    np.testing.assert_array_equal(history.samples("column_1").values, COLUMNS["Load"])
    timed = read_history([Source(tmp_path / "export.csv")], period=0.2)
    assert (timed.timed, timed.period, timed.end) == (True, 0.2, 2_400_000_000)


def test_without_times_a_bad_first_row_is_kept_and_a_summary_is_not(tmp_path):
    history = load(tmp_path, "a,b\nBad Input,1\n2,junk\n3,4\n5,6\nTotal,11\n")
    assert history.rows == 4
    np.testing.assert_array_equal(history.samples("a").values, [np.nan, 2, 3, 5])


def test_described_tags_go_by_their_code(tmp_path):
    names = ["AI_MW:负荷(MW)", "AI_NOX: 出口NOX(净烟气)(mg/Nm3)", "UNIT1:FLOW"]
    history = load(tmp_path, text([["日期时间", *names], *rows()]))
    assert_is_the_table(history, ["AI_MW", "AI_NOX", "UNIT1:FLOW"])
    assert [history.resolve(name) for name in (*names[:2], " ai_mw", "负荷(MW)")] == [
        "AI_MW",
        "AI_NOX",
        "AI_MW",
        "AI_MW",
    ]
    assert history.unit("AI_NOX") == "mg/Nm3"


def test_a_repeated_described_tag_still_goes_by_its_code(tmp_path):
    names = ["AI_MW:负荷(MW)", "AI_MW:负荷(MW)__dup2", "Flow"]
    assert_is_the_table(load(tmp_path, text([["time", *names], *rows()])), ["AI_MW", "AI_MW_2", "Flow"])


def test_names_are_found_loosely_but_never_guessed(tmp_path):
    history = load(tmp_path, text([["time", "Gross Load [MW]", "CO (ppm)", "CO (mg/m3)"], *rows()]))
    assert history.find("gross_load") == "Gross Load [MW]"
    assert history.find("CO") is None
    with pytest.raises(InputError, match="could be"):
        history.resolve("CO")
    with pytest.raises(InputError, match="Did you mean 'Gross Load"):
        history.resolve("Gros Lod")


def test_repeated_names_keep_both_columns(tmp_path):
    history = load(tmp_path, text([["time", "T", "T", "T_2"], *rows()]))
    assert_is_the_table(history, ["T", "T_3", "T_2"])
    assert noted(history, "repeated")


def test_words_are_invalid_and_counted_and_blanks_are_absent(tmp_path):
    cells = [
        "1",
        "Bad Input",
        "",
        "I/O Timeout",
        "#N/A",
        "1.2 _",
        "inf",
        "-200",
        "OFF",
        "2.5",
        "Bad Input",
        "3",
    ]
    content = text(
        [["time", "a", "b"], *([row[0], cell, 7] for row, cell in zip(rows(), cells, strict=True))]
    )
    history = load(tmp_path, content, missing=("-200",))
    np.testing.assert_array_equal(history.samples("a").values, [1, *[np.nan] * 7, 2.5, np.nan, 3])
    assert len(history.samples("b").values) == 12
    assert noted(history, "'Bad Input' (2)")


def test_states_become_ones_and_zeros(tmp_path):
    history = load(tmp_path, "pump,load\nON,1.5\noff,2\nShutdown,3\n 运行,4\n")
    np.testing.assert_array_equal(history.samples("pump").values, [1, 0, np.nan, 1])


def test_a_target_with_one_value_or_none(tmp_path):
    history = load(tmp_path, text([[*HEADER, "ash", "unused"], *rows()[:11], [*rows()[11], "3.5"]]))
    assert list(history.samples("ash").values) == [3.5]
    assert history.find("unused") is None
    assert (history.period, history.on_change("Load")) == (1800, False)


def test_an_ambiguous_mark_needs_the_option(tmp_path):
    content = "a\tb\n1,234\t5\n2,345\t6\n"
    assert "--decimal" in refusal(tmp_path, content)
    assert list(load(tmp_path, content, decimal="comma").samples("a").values) == [1.234, 2.345]
    assert list(load(tmp_path, content, decimal="point").samples("a").values) == [1234, 2345]
    assert "--decimal" in refusal(tmp_path, "a;b\n1,5;2.345\n2,5;3.456\n")
    assert "--decimal" in refusal(tmp_path, "ash;b\n3.25;1\n3,125;2\n3.5;3\n")


def test_a_row_with_a_cell_too_many_is_dropped(tmp_path):
    history = load(tmp_path, clean() + "2024-03-13 03:30:00,1,234.5,2,3\n")
    assert_is_the_table(history)
    assert noted(history, "line 14")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "empty"),
        ("time,a,b\n", "no rows"),
        (bytes(range(256)) * 20, "--encoding"),
        (clean(number=comma), "4 cells"),
        (text([HEADER, *rows()[:4], ['"' + rows()[4][0], 1, 2, 3], *rows()[5:]]), "line 6"),
        (text([HEADER, *rows()[:5], ["time", "NOx", "Load", "Flow"], *rows()[5:]]), "Line 7 is a new header"),
        (text(zip(HEADER, *rows(), strict=True)), "Transpose"),
        (clean() + "Unit 2\n" + clean(number=lambda value: value + 1), "several tables"),
    ],
    ids=[
        "empty",
        "header only",
        "binary",
        "bare decimal commas",
        "open quote",
        "new header",
        "transposed",
        "stacked",
    ],
)
def test_what_cannot_be_read_is_refused(tmp_path, content, complaint):
    assert complaint in refusal(tmp_path, content)


def test_a_missing_file_and_one_past_the_limit_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="Cannot read"):
        read_history([Source(tmp_path / "absent.csv")])
    monkeypatch.setattr(table, "MOST_CELLS", 40)
    assert "limits" in refusal(tmp_path, clean())


CELLS = ["", " ", "1", "-2.5", "1,5", "1e400", "ON", "Bad", "Good", "time", "tag", "value",
         "quality", "Total", "MW", '"', "date", "192", "45000.5", "1700000000", "2024-01-31",
         "01/02/24 10:00", "13:00", "2024-01-31T10:00:00Z", "时"]  # fmt: skip


@settings(max_examples=120, derandomize=True, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=6),
    st.sampled_from(",;\t "),
    st.integers(1, 4),
)
def test_any_table_is_read_or_refused(tmp_path_factory, cells, separator, copies):
    try:
        history = load(tmp_path_factory.getbasetemp(), text(cells[:1] + cells[1:] * copies, separator))
    except InputError:
        return
    assert summarise(history)["rows"] > 0
    for tag in history.tags:
        assert (np.diff(history.signal(tag).times) > 0).all()


def test_excels_separator_line_is_no_header_of_two_columns(tmp_path):
    assert load(tmp_path, "sep=;\n" + text([["t", "Load"], *(row[:2] for row in rows())], ";")).tags == (
        "Load",
    )


def test_times_of_day_beside_dates_without_a_year_are_refused(tmp_path):
    table = [["日期", "时间", "飞灰"], *([f"3月{day}日", "8:00", day / 4] for day in (1, 2, 4, 5, 9))]
    assert "'3月1日', which is not a date" in refusal(tmp_path, text(table))


@pytest.mark.parametrize(("unit", "encoding"), [("°C", "cp1252"), ("℃", "gbk")])
def test_a_unit_that_is_the_only_sign_of_the_encoding_is_read(tmp_path, unit, encoding):
    assert load(tmp_path, clean().replace("Load", f"Load ({unit})").encode(encoding)).unit("Load") == unit
