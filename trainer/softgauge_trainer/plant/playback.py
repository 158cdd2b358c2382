"""Rows to serve, from the simulated unit or from a history, and the log of what was served."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import TextIO

import numpy as np

from softgauge_trainer.history import History
from softgauge_trainer.plant.lab import LAB_TAG
from softgauge_trainer.plant.unit import UnitRun

Row = Mapping[str, float | datetime]
"""The tags that have a new sample. NaN is an invalid one, and a tag that is left out keeps its value."""

SAMPLE_TIME = f"{LAB_TAG} sample time"
CHUNK = 1000


def as_datetime(instant: int) -> datetime:
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=instant // 1000)


def unit_rows(run: UnitRun, first: int, now: int) -> Iterator[Row]:
    """The run from row `first`, which plays at the instant `now`. Each lab result comes when reported."""
    shift = now - int(run.times[first])
    due = np.searchsorted(run.times, run.lab.reported).clip(min=first)
    results = {int(row): result for result, row in enumerate(due)}
    for index in range(first, len(run.times)):
        row: dict[str, float | datetime] = {tag: float(values[index]) for tag, values in run.readings.items()}
        if (result := results.get(index)) is not None:
            row[LAB_TAG] = float(run.lab.values[result])
            row[SAMPLE_TIME] = as_datetime(int(run.lab.times[result]) + shift)
        yield row


def history_rows(history: History) -> Iterator[Row]:
    """One row for each time at which any tag has a sample, or stops being valid."""
    signals = {tag: history.signal(tag) for tag in history.tags}
    times = np.empty(0, dtype=np.int64)
    for signal in signals.values():
        if not np.array_equal(times, signal.times):
            times = np.union1d(times, signal.times)
    times = times[times <= history.end]
    for start in range(0, len(times), CHUNK):
        chunk = times[start : start + CHUNK]
        rows: list[dict[str, float | datetime]] = [{} for _ in chunk]
        for tag, signal in signals.items():
            inside = slice(*np.searchsorted(signal.times, [chunk[0], chunk[-1] + 1]))
            places = np.searchsorted(chunk, signal.times[inside])
            for place, value in zip(places.tolist(), signal.values[inside].tolist(), strict=True):
                rows[place][tag] = value
        yield from rows


class CsvLog:
    """A CSV file that `softgauge predict` reads. It is whole after every row."""

    def __init__(self, file: TextIO, tags: Iterable[str]) -> None:
        self._file, self._writer = file, csv.writer(file)
        self._tags = [tag for tag in tags if tag != SAMPLE_TIME]
        self._writer.writerow(["time", *self._tags])

    def write(self, instant: int, row: Row) -> None:
        cells = (row.get(tag) for tag in self._tags)
        self._writer.writerow(
            [
                as_datetime(instant).isoformat(timespec="microseconds"),
                *("Bad Input" if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells),
            ]
        )
        self._file.flush()
