"""The record on disk: what comes back, what it costs, and what damage, a full disk and a wrong clock do."""

import errno
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from softgauge_edge.record import store
from softgauge_edge.record.packing import pack, unpack
from softgauge_edge.record.reader import Record
from softgauge_edge.record.segments import EARLIEST, LATEST, list_segments
from softgauge_edge.record.store import Store
from softgauge_edge.record.tables import Layout, Series, TickTable

SECOND = 10**9


def layout(tags):
    return Layout(1.0, tuple(Series(f"t{n}") for n in range(tags)), (), ())


def write(disk, first, values):
    times = (first + np.arange(values.shape[1])) * SECOND
    disk.append("ticks", layout(len(values)), TickTable(times, values, np.zeros(values.shape, bool)).frame())


def read(folder, column=0, start=EARLIEST, end=LATEST):
    tables = [table for _, table in Record(folder).tables("ticks", lambda _: (0, [column]), start, end)]
    table = TickTable.join(tables)
    return table.times // SECOND, table.values[0]


def size(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(arrays(float, st.tuples(st.sampled_from([1, 3, 70]), st.integers(1, 5))), st.integers(0, 99))
def test_any_numbers_come_back_to_ten_digits_with_their_marks(values, seed):
    random = np.random.default_rng(seed)
    doubtful, columns = random.random(values.shape) < 0.2, random.permutation(len(values))[:5]
    found, doubts = unpack(pack(values, doubtful), values.shape[1], columns)
    known = np.isfinite(values)
    assert_allclose(found, np.where(known, values, np.nan)[columns], rtol=6e-10, atol=1e-300)
    assert_array_equal(doubts, (doubtful & known)[columns])


def test_decimals_single_floats_and_counters_come_back_exactly():
    noise = np.random.default_rng(0).normal(20, 30, 200)
    mixed = np.append(noise[:-1].round(2), np.pi)
    values = np.array([noise.round(3), noise.astype("f4"), 1.7e12 + np.arange(200), mixed])
    found, _ = unpack(pack(values, np.zeros(values.shape, bool)), 200, np.arange(4))
    assert_array_equal(found[:, :-1], values[:, :-1])


def test_half_a_year_of_50_tags_of_pure_noise_at_10_s_fits_with_room_for_estimates(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_FRAMES", 100)
    disk, values = Store(tmp_path, 512 * 10**6), np.random.default_rng(0).normal(100, 1, (50, 606))
    for first in range(0, 606, 6):
        write(disk, first, values[:, first : first + 6])
    sealed = list_segments(tmp_path)[0].path.stat().st_size
    assert sealed / 600 * 183 * 8640 < 350 * 10**6
    assert_allclose(read(tmp_path, 49)[1], values[49])


def test_the_oldest_ticks_go_first_and_summaries_outlast_them(tmp_path):
    disk, random = Store(tmp_path, 200_000), np.random.default_rng(0)
    disk.append(
        "summaries", layout(1), TickTable(np.array([5]), np.array([[1.5]]), np.array([[False]])).frame()
    )
    for first in range(0, 6000, 50):
        disk = Store(tmp_path, 200_000) if first == 500 else disk
        write(disk, first, random.normal(size=(20, 50)))
        assert size(tmp_path) <= 200_000
    times, _ = read(tmp_path)
    assert_array_equal(times, np.arange(times[0], 6000))
    assert 1000 < len(times) < 3000
    [(_, summary)] = Record(tmp_path).tables("summaries", lambda _: (0, [0]))
    assert summary.values.tolist() == [[1.5]]


@pytest.mark.parametrize("seed", range(20))
def test_damage_costs_only_the_frames_that_it_touches(tmp_path, seed):
    disk, random = Store(tmp_path, 10**7), np.random.default_rng(seed)
    values = random.normal(size=(3, 100)).round(4)
    for first in range(0, 100, 10):
        write(disk, first, values[:, first : first + 10])
    [path] = tmp_path.iterdir()
    data = bytearray(path.read_bytes()[:-5])
    at = random.integers(100, len(data) - 8)
    data[at : at + 8] = random.bytes(8)
    path.write_bytes(data)
    write(Store(tmp_path, 10**7), 100, np.ones((3, 1)))
    times, found = read(tmp_path, 2)
    assert len(times) >= 71
    assert_array_equal(found, np.append(values[2], 1)[times])


def test_writing_goes_on_after_a_full_disk_and_after_the_files_are_removed(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    disk = Store(tmp_path, 10**7)
    write(disk, 0, np.zeros((1, 2)))
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "fsync", full)
        write(disk, 2, np.zeros((1, 2)))
    write(disk, 4, np.zeros((1, 2)))
    assert {0, 1, 4, 5} <= set(read(tmp_path)[0])
    for path in tmp_path.iterdir():
        path.unlink()
    for first in (6, 8):
        write(disk, first, np.zeros((1, 2)))
    assert read(tmp_path)[0].tolist() == [6, 7, 8, 9]


def test_on_a_disk_that_is_nearly_full_the_record_stops_growing_and_keeps_what_it_has(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MOST_BYTES", 10_000)
    disk, random = Store(tmp_path, 400_000), np.random.default_rng(0)
    for first in range(0, 4000, 50):
        if first == 1500:
            before = size(tmp_path)
            monkeypatch.setattr(store, "RESERVE", 10**18)
        write(disk, first, random.normal(size=(20, 50)))
    assert 0.8 * before < size(tmp_path) < 1.2 * before
    assert read(tmp_path)[0][-1] == 3999


def test_after_the_clock_is_set_back_the_later_rows_stand_and_the_rest_are_kept(tmp_path):
    disk = Store(tmp_path, 10**7)
    for first, rows, value in [(100_000, 6, 1.0), (100_002, 2, 2.0), (5, 1, 3.0), (100_006, 1, 4.0)]:
        write(disk, first, np.full((1, rows), value))
    times, values = read(tmp_path)
    assert times.tolist() == [5, *range(100_000, 100_007)]
    assert values.tolist() == [3, 1, 1, 2, 2, 1, 1, 4]
    assert read(tmp_path, 0, 100_003 * SECOND, 100_004 * SECOND)[1].tolist() == [2, 1]
