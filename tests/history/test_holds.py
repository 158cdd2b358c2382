import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from softgauge_edge.errors import InputError
from softgauge_trainer.history import from_frame, read_history
from tests.history.exports import COLUMNS, assert_is_the_table, clean, load, noted, rows, source, text

START = 1_700_000_000


def held(history, tag, seconds):
    times, values = history.signal(tag)
    return values[np.searchsorted(times, (START + np.asarray(seconds)) * 10**9, side="right") - 1]


def wide(seconds, **columns):
    return from_frame(pl.DataFrame({"time": START + np.asarray(seconds), **columns}).fill_nan(None))


def long_text(**tags):
    table = [[tag, START + second, second] for tag, seconds in tags.items() for second in seconds]
    return text([["tag", "time", "value"], *table])


def test_a_gap_in_the_rows_ends_the_hold():
    seconds = [*range(0, 200, 10), *range(300, 400, 10)]
    history = wide(seconds, a=np.array(seconds, float), b=np.ones(30))
    np.testing.assert_array_equal(
        held(history, "a", [195, 210, 299, 300, 420]), [190, np.nan, np.nan, 300, np.nan]
    )


def test_a_blank_ends_the_hold_of_a_full_column_however_long_it_lasts():
    a = np.arange(100.0)
    a[20:90] = np.nan
    history = wide(range(100), a=a, b=np.ones(100))
    np.testing.assert_array_equal(held(history, "a", [19, 20, 89, 90]), [19, np.nan, np.nan, 90])
    assert not np.isnan(held(history, "b", range(100))).any()


def test_a_slow_tag_holds_for_its_own_spacing():
    slow = np.where((np.arange(300) % 10 == 0) & (np.arange(300) < 200), 5.0, np.nan)
    history = wide(range(300), fast=np.ones(300), slow=slow)
    np.testing.assert_array_equal(held(history, "slow", [9, 199, 210]), [5, 5, np.nan])
    assert (history.period, history.spacing("slow")) == (1, 10)


def test_a_slower_schedule_is_not_a_run_of_gaps():
    seconds = [*range(100), *range(100, 700, 10)]
    assert not np.isnan(held(wide(seconds, a=np.ones(160), b=np.ones(160)), "a", range(140, 690))).any()


def test_changes_hold_until_an_outage(tmp_path):
    busy = np.cumsum(np.random.default_rng(0).integers(1, 9, 400))
    busy = np.where(busy > 1000, busy + 5000, busy)
    history = load(tmp_path, long_text(flow=busy, pump=[0, 30, 6500]))
    np.testing.assert_array_equal(
        held(history, "pump", [29, 990, 3000, 6400, 6600]), [0, 30, np.nan, np.nan, 6500]
    )
    assert history.on_change("pump")
    assert not np.isnan(held(history, "flow", range(busy[0], 1000))).any()


def test_a_scheduled_tag_that_falls_silent_is_missing_unless_declared(tmp_path):
    content = long_text(a=range(100), b=range(50))
    assert np.isnan(held(load(tmp_path, content), "b", 80))
    assert held(load(tmp_path, content, change_only=True), "b", 80) == 49


def test_tags_a_moment_apart_are_no_outage(tmp_path):
    tags = {f"t{tag}": np.arange(20) * 60 + tag / 1000 for tag in range(30)}
    history = load(tmp_path, long_text(**tags))
    assert history.period == 60
    assert not np.isnan(held(history, "t7", range(1, 1140))).any()


def test_a_runtime_marker_ends_every_hold(tmp_path):
    history = load(tmp_path, long_text(a=range(0, 200, 10), pump=[0], **{"$RT_OFF$": [52]}))
    assert history.tags == ("a", "pump")
    np.testing.assert_array_equal(held(history, "a", [51, 52, 60]), [50, np.nan, 60])
    assert np.isnan(held(history, "pump", 100))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 200), min_size=5, max_size=40), st.integers(0, 1000))
def test_later_values_change_no_earlier_hold(steps, seed):
    random, seconds = np.random.default_rng(seed), np.cumsum(steps)
    a = np.where(random.random(len(steps)) < 0.4, np.nan, random.integers(0, 3, len(steps)))
    a[0], cut = 1, len(steps) // 2
    changed = np.where(np.arange(len(steps)) > cut, a * 0 + 7, a)
    before = range(seconds[0], seconds[cut + 1])
    signals = [held(wide(seconds, a=column, b=np.ones(len(steps))), "a", before) for column in (a, changed)]
    np.testing.assert_array_equal(*signals)


def test_months_join_in_any_order_and_an_overlap_counts_once(tmp_path):
    first = source(tmp_path, text([["time", *COLUMNS], *rows()[5:]]), "b.csv")
    second = source(
        tmp_path, text([["flow", "NOX ", "Load", "time"], *(row[::-1] for row in rows()[:7])]), "a.csv"
    )
    history = read_history([first, second])
    assert_is_the_table(history)
    assert noted(history, "6 values stand at a time that an earlier file has too, and 0 of them differ")


def test_a_hold_runs_on_into_the_next_file(tmp_path):
    months = [long_text(a=range(100), pump=[3]), long_text(a=range(100, 200), pump=[190])]
    history = read_history([source(tmp_path, month, f"{index}.csv") for index, month in enumerate(months)])
    assert held(history, "pump", 150) == 3


def test_lab_results_join_at_their_own_times(tmp_path):
    lab = source(tmp_path, "采样时间,ash\n2024-03-12 22:10,3.5\n2024-03-13 02:10,4\n", "lab.csv")
    history = read_history([lab, source(tmp_path, clean())])
    assert (history.period, history.spacing("ash"), len(history.samples("Load").times)) == (1800, 14_400, 12)


def test_zoned_and_bare_times_join_only_with_a_zone(tmp_path):
    dcs = source(tmp_path, clean(lambda moment: f"{moment}Z"))
    lab = "time,ash\n2024-03-13 05:30,3.5\n"
    with pytest.raises(InputError, match=r"lab\.csv.*--timezone"):
        read_history([dcs, source(tmp_path, lab, "lab.csv")])
    history = read_history([dcs, source(tmp_path, lab, "lab.csv", timezone="Asia/Shanghai")])
    assert (history.samples("ash").times[0], history.zone) == (history.start, "Asia/Shanghai")


@pytest.mark.parametrize(
    ("one", "other", "complaint"),
    [
        (clean(), "a,b\n1,2\n", "no time column"),
        ("a,b\n1,2\n", "c,d\n1,2\n", "no tag in common"),
        ("time,a\n,MW\n2024-01-01,1\n", "time,a\n,kW\n2024-01-02,1\n", "one unit"),
    ],
)
def test_files_that_do_not_match_are_refused(tmp_path, one, other, complaint):
    with pytest.raises(InputError, match=complaint):
        read_history([source(tmp_path, one, "one.csv"), source(tmp_path, other, "other.csv")])


def test_files_without_times_follow_one_another(tmp_path):
    files = [source(tmp_path, f"a,b\n{n},5\n{n + 1},6\n", f"{n}.csv") for n in (1, 3)]
    assert list(read_history(files, period=10).samples("a").values) == [1, 2, 3, 4]
