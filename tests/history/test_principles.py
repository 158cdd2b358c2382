"""What holds for any file."""

import json
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

import softgauge_trainer as api
from softgauge_edge.errors import InputError
from softgauge_trainer.history import read_history
from softgauge_trainer.recipes.file import read_sources
from tests.data.unit import QUICK, softgauge, unit
from tests.history.exports import TIMES, load, ns, refusal, source, text
from tests.history.generated import generate

SEEDS = range(60)


def series_in(history):
    samples = (history.samples(tag).values for tag in history.tags)
    return sorted(sorted(values[~np.isnan(values)]) for values in samples)


@pytest.mark.parametrize("seed", SEEDS)
def test_each_series_is_read_whole_and_alone_or_the_column_is_named(tmp_path, seed):
    export = generate(seed)
    truth = sorted(map(sorted, export.series))
    try:
        history = read_history(export.sources(tmp_path))
    except InputError as error:
        assert any(f"olumn {column!r}" in str(error) for column in export.doubtful)
        history = read_history(export.sources(tmp_path, declared=True))
    assert series_in(history) == truth

    for tag, track in history.tracks.items():
        if np.isnan(track.cells).mean() > 0.5:
            assert any(tag.split(".")[0] in warning or "more tags" in warning for warning in history.warnings)

    printed = tmp_path / "data.toml"
    printed.write_text("\n".join(declared.as_toml() for declared in history.sources), encoding="utf-8")
    again = read_history(read_sources(printed))
    assert (again.tags, series_in(again)) == (history.tags, truth)


def table(header, cells, count=40):
    return text([header, *([datetime(2025, 3, 13) + timedelta(minutes=n), *cells(n)] for n in range(count))])


def test_a_label_that_may_name_series_is_asked_about(tmp_path):
    content = table(["time", "Strang", "O2"], lambda n: ["EW"[n % 2], 3 + n * 7 % 5 / 10])
    assert '--series "Strang"' in refusal(tmp_path, content)
    assert load(tmp_path, content, series_columns=("strang",)).tags == ("E", "W")
    assert load(tmp_path, content, series_columns=()).tags == ("O2",)


def test_a_remark_that_tells_rows_apart_gives_way_to_their_names(tmp_path):
    random = np.random.default_rng(0)
    rows = [
        [time, plant, unit, random.choice(["Measured", "Substitute"]), random.random()]
        for plant, unit in [("Barry", 1), ("Barry", 2), ("Barry", "6A"), ("Barry", "6B"), ("Oak", 1)]
        for time in TIMES
    ]
    history = load(tmp_path, text([["time", "werk", "nr", "how", "NOx"], *rows]))
    assert history.tags == ("Barry.1", "Barry.2", "Barry.6A", "Barry.6B", "Oak.1")


def test_labels_may_be_merged_over_their_rows_and_differ_in_case_alone(tmp_path):
    rows = [[gas * (time == TIMES[0]), time, len(gas) + 0.5] for gas in ("Co", "CO") for time in TIMES]
    assert load(tmp_path, text([["gas", "time", "ppm"], *rows])).tags == ("Co", "CO")


def test_tables_one_below_the_other_are_refused_and_exports_that_overlap_are_not(tmp_path):
    one = table(["time", "Value"], lambda n: [n])
    assert "several tables" in refusal(tmp_path, one + one.replace(":00,", ":30,1"))
    assert len(load(tmp_path, one + one).samples("Value").values) == 40


def test_files_that_disagree_are_joined_only_when_told_to(tmp_path):
    contents = {f"unit{k}.csv": table(["time", "Load", "Pump"], lambda n, k=k: [n * k, 0]) for k in (1, 2)}
    history = read_history([source(tmp_path, content, name) for name, content in contents.items()])
    assert set(history.tags) == {"Load.unit1", "Load.unit2", "Pump.unit1", "Pump.unit2"} and history.warnings
    joined = read_history([source(tmp_path, content, name, suffix="") for name, content in contents.items()])
    assert list(joined.samples("Load").values) == list(range(0, 80, 2))


def test_files_of_different_times_are_told_apart_by_their_unit(tmp_path):
    first, second = (table(["time", "Boiler", "Load"], lambda n, unit=unit: [unit, n]) for unit in "AB")
    files = [source(tmp_path, first, "a.csv"), source(tmp_path, second.replace("-03-", "-04-"), "b.csv")]
    assert read_history(files).tags == ("Load.A", "Load.B")


@pytest.mark.parametrize(
    "cells", [lambda n: [n + 0.5, "AB"[n % 3 == 0]], lambda n: [n + 0.5, 1] if n < 3 else [-1.5, 0]]
)
def test_a_good_quality_that_the_data_does_not_show_is_asked_for(tmp_path, cells):
    content = table(["time", "NOx", "NOx quality"], cells)
    assert "--quality" in refusal(tmp_path, content)
    history = load(tmp_path, content, quality={"NOx quality": ("A", 1)})
    assert np.isfinite(history.samples("NOx").values).sum() in (26, 3)


def test_measurements_are_no_header_and_words_alone_no_shifts(tmp_path):
    assert load(tmp_path, table(["start", 3.5, 41.2], lambda n: [3 + n / 40, 41])).tags[0] == "column_2"
    days = [[f"2025-03-{day}", "Night" if day % 2 else "Day", day / 4, 2.5] for day in range(13, 20)]
    assert (
        load(tmp_path, text([["Date", "Shift", "Day tank", "Night tariff"], *days])).window("Day tank")
        is None
    )


@pytest.mark.parametrize("periods", [24, 48])
def test_numbers_that_tile_the_day_are_its_times(tmp_path, periods):
    rows = [[f"2025-03-{day}", period + 1, 5.5] for day in (13, 14) for period in range(periods)]
    history = load(tmp_path, text([["Date", "HE", "Load"], *rows]))
    assert (history.tags, history.period, history.end) == (("Load",), 86_400 / periods, ns("2025-03-15"))


def test_inspect_says_first_what_it_dropped_and_its_declaration_can_be_edited(tmp_path):
    path = source(tmp_path, table(["time", "NOx", "NOx valid"], lambda n: [n + 0.5, "YN"[n > 9]])).path
    printed = softgauge("inspect", path)
    assert "'NOx' (30 of 40)" in printed.splitlines()[0]
    (edited := tmp_path / "data.toml").write_text(printed[printed.index("[[data]]") :].replace('"Y"', '"N"'))
    assert json.loads(softgauge("inspect", edited, "--json"))["tags"]["NOx"]["count"] == 30
    assert "Did you mean 'NOx valid'" in softgauge("inspect", path, "--quality", "NOx vald=Y", code=2)


def test_a_tag_whose_rows_are_dropped_is_named_first(tmp_path):
    rows = [[time, tag, 1.5] for time in TIMES for tag in "abc"] + [["late", "ash", 2.5]] * 4
    content = text([["time", "tag", "value"], *rows])
    assert "'ash' (4 of 4)" in load(tmp_path, content).warnings[0]
    assert "4 lines" in load(tmp_path, content.replace("late,ash,2.5", f"{TIMES[0]},ash,2,5")).warnings[0]


def test_a_table_without_times_keeps_its_tags_apart(tmp_path):
    history = load(tmp_path, text([["tag", "value"], *(["ab"[n % 2], n + 0.5] for n in range(8))]))
    assert (history.tags, history.rows, history.samples("b").values[1]) == (("a", "b"), 4, 3.5)


@pytest.mark.parametrize("header", ["machine_status", "Mode"])
def test_the_plants_state_neither_judges_nor_splits_where_seconds_were_cut_off(tmp_path, header):
    states = ["Normal" if n % 100 < 90 else "Purge" for n in range(400)]
    rows = [
        [datetime(2025, 3, 13) + timedelta(minutes=n // 6), state, n + 0.5] for n, state in enumerate(states)
    ]
    assert (
        np.isfinite(load(tmp_path, text([["time", header, "NOx"], *rows])).samples("NOx").values).sum() == 400
    )


def test_a_sensor_reads_later_files_by_its_declared_layout_where_that_fits(tmp_path):
    frame = unit()
    plain = frame.to_csv()
    header, rows = plain.split("\n", 1)
    odd = f"Time,{','.join(f'Pen {n}' for n in range(frame.shape[1]))}\n{header}\n{rows}"
    sensor = api.train(source(tmp_path, odd, header_rows=(2,)), "y", **QUICK)
    declared, bare = (sensor.predict(source(tmp_path, content).path) for content in (odd, plain))
    np.testing.assert_array_equal(declared["value"], bare["value"])


def test_a_file_too_large_for_the_memory_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=1000))
    assert "GB is free" in refusal(tmp_path, table(["time", "Load"], lambda n: [n]))
