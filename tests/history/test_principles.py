"""What holds for any file."""

import numpy as np
import pytest

from softgauge_edge.errors import InputError
from softgauge_trainer.history import read_history
from softgauge_trainer.recipe_file import read_sources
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
    printed.write_text("\n".join(source.as_toml() for source in history.sources), encoding="utf-8")
    again = read_history(read_sources(printed))
    assert (again.tags, series_in(again)) == (history.tags, truth)
