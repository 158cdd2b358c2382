"""One small table, and ways to write it and to check that it was read."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from softgauge_edge.errors import InputError
from softgauge_trainer.history import Source, read_history

TIMES = [datetime(2024, 3, 12, 21, 30) + timedelta(minutes=30 * row) for row in range(12)]
COLUMNS = {
    "Load": [300.5 + 1.25 * row for row in range(12)],
    "NOx": [-4.75 + row for row in range(12)],
    "Flow": [12000.5 + 111 * row for row in range(12)],
}


def ns(moment):
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000) * 10**6


def rows(time=str, number=str):
    return [
        [time(moment), *map(number, values)] for moment, *values in zip(TIMES, *COLUMNS.values(), strict=True)
    ]


def text(table, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in table)


def clean(time=str, number=str, separator=","):
    return text([["time", *COLUMNS], *rows(time, number)], separator)


def source(folder, content, name="export.csv", **options):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Source(path, **options)


def load(folder, content, **options):
    return read_history([source(folder, content, **options)])


def refusal(folder, content, **options):
    with pytest.raises(InputError) as caught:
        load(folder, content, **options)
    assert "export.csv" in str(caught.value)
    return str(caught.value)


def assert_is_the_table(history, names=tuple(COLUMNS)):
    assert sorted(history.tags) == sorted(names)
    assert (history.rows, history.period) == (len(TIMES), 1800)
    for name, values in zip(names, COLUMNS.values(), strict=True):
        assert_samples(history.samples(name), [ns(moment) for moment in TIMES], values)


def assert_samples(samples, times, values):
    np.testing.assert_array_equal(samples.times, times)
    np.testing.assert_array_equal(samples.values, values)


def noted(history, fragment):
    return any(fragment in note for note in history.notes)
