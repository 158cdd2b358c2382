"""The first cut of a very wide export, by iterative sure independence screening (Fan and Lv).

Every later step holds all its candidates in memory, and the search for leaks sets each against the others.
So the tags are first read a few at a time, and only a sample of each is kept.
"""

from collections.abc import Sequence

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.spec import Feature, Input
from softgauge_edge.sensor.tags import tags_of
from softgauge_trainer.history import History
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.scaling import standardised, with_squares
from softgauge_trainer.numerics.series import USUAL_DRIFT, changes
from softgauge_trainer.preparation.signals import Signals, read
from softgauge_trainer.preparation.stretches import TAPS
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.replaying.feed import HistoryFeed

MOST_CANDIDATES = 250
PASSED_OVER = f"it is not among the {MOST_CANDIDATES} tags that tell most of the target"
ROWS, BATCH, ROUNDS = 2000, 100, 25


def most_telling(
    history: History, timing: Timing, inputs: Sequence[Input], running: Bools, ticks: Ints, y: Floats
) -> list[str]:
    """Each round takes the tags that go best with what the best of the earlier rounds leave of `y`."""
    rows = evenly(len(y), ROWS)
    drift = USUAL_DRIFT if history.timed else 0
    batches = (inputs[start : start + BATCH] for start in range(0, len(inputs), BATCH))
    tables = [_views(history, timing, batch, running, ticks[rows], drift) for batch in batches]
    target = changes(standardised(y[rows]).clip(-5, 5), drift)
    rest, explaining, kept = target, [], np.zeros(len(inputs), dtype=bool)
    for _ in range(ROUNDS):
        likeness = np.concatenate([np.abs(table @ rest.astype(table.dtype)) for table in tables])
        ranked = np.argsort(np.where(kept, 1, -likeness.max(axis=1)), kind="stable")
        kept[ranked[: MOST_CANDIDATES // ROUNDS]] = True
        tag, view = divmod(int(likeness.argmax()), likeness.shape[1])
        explaining.append(tables[tag // BATCH][tag % BATCH, view])
        X = np.column_stack([*explaining, np.ones(len(target))])
        rest = target - X @ np.linalg.lstsq(X, target)[0]
    return [input.name for input, keep in zip(inputs, kept, strict=True) if keep]


def _views(
    history: History, timing: Timing, inputs: Sequence[Input], running: Bools, ticks: Ints, drift: float
) -> np.ndarray:
    """Tags x views x rows: each tag through a few windows, and the squares of those."""
    feed = HistoryFeed(history, timing.period, tags_of(inputs), None, False)
    signals = Signals.clean(inputs, read(feed.blocks(), inputs, feed.columns), timing.hold, running)
    taps = TAPS if history.timed else TAPS[:1]
    features = [Feature(input=input.name, lag=lag, tau=tau) for lag, tau in taps for input in inputs]
    views = standardised(changes(with_squares(signals.features(features, ticks, timing.window)), drift))
    return views.reshape(len(ticks), -1, len(inputs)).T.astype(np.float32, order="C")
