"""Selection among a history's tags, as they stand at the target's own times."""

from collections.abc import Iterable

import numpy as np

from softgauge_edge.errors import InputError
from softgauge_trainer.history import History
from softgauge_trainer.numerics.information import spread_rows
from softgauge_trainer.selection.candidates import most_rows, run_selection
from softgauge_trainer.settings.selection import Selection, SelectionSettings


def select_tags(
    history: History,
    target: str,
    settings: SelectionSettings,
    inputs: Iterable[str] = (),
    exclude: Iterable[str] = (),
) -> Selection:
    """Each item of `inputs` and `exclude` is a tag, or several with commas between them."""
    target = history.resolve(target)
    barred = {target, *_named(history, exclude)}
    names = [tag for tag in _named(history, inputs) or history.tags if tag not in barred]
    if not names:
        raise InputError(
            f"There is no candidate for {target!r}. Give data with other tags, or exclude fewer."
        )
    times, y = history.samples(target)
    rows = spread_rows(np.flatnonzero(np.isfinite(y)), most_rows(settings))
    X = np.empty((len(rows), len(names)))
    for column, name in enumerate(names):
        signal = history.signal(name)
        X[:, column] = np.append(np.nan, signal.values)[np.searchsorted(signal.times, times[rows], "right")]
    return run_selection(X, y[rows], names, settings, seed=0)


def _named(history: History, items: Iterable[str]) -> list[str]:
    names = (name for item in items for name in ([item] if history.find(item) else item.split(",")))
    return list(dict.fromkeys(history.resolve(name.strip()) for name in names if name.strip()))
