"""The tags of an export that a sensor may read beside its inputs, and can do without."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.filters import clip_limits
from softgauge_edge.sensor.spec import Input, Probe, Witness
from softgauge_edge.sensor.tags import tags_of, witness_input
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.faults import frozen_stretches, still_limit
from softgauge_trainer.preparation.ranges import usual_range
from softgauge_trainer.preparation.screening import OF_THE_TARGET
from softgauge_trainer.preparation.signals import Signals, read
from softgauge_trainer.preparation.timing import MAX_CELLS
from softgauge_trainer.replaying.feed import HistoryFeed

MOST_TAGS = 200
AVAILABLE = 0.9
"""The share of the time that one must be there."""


class FurtherTags(NamedTuple):
    tags: list[Witness]
    signals: Signals
    """As the engine has them."""

    def fresh(self, name: str) -> Floats | None:
        """Its reading at each tick, or NaN. None if it is not among them."""
        if all(tag.name != name for tag in self.tags):
            return None
        column = self.signals.column(name)
        return np.where(self.signals.live[:, column], self.signals.values[:, column], np.nan)


def further_tags(dataset: Dataset, inputs: Collection[str], running: Bools) -> FurtherTags:
    """Over the first ticks, for each of which `running` has a cell."""
    recipe, timing, history = dataset.recipe, dataset.timing, dataset.history
    unfit = {
        *tags_of([dataset.target.input]),
        *inputs,
        *recipe.exclude,
        *dataset.leaks,
        *recipe.signs,
        *(name for name, why in dataset.unfit.items() if why in OF_THE_TARGET),
        # Without its flag, an analyser's purge would be taken for a reading.
        *(name for name, rules in recipe.tags.items() if rules.valid_when),
    }
    names = [tag for tag in history.tags if tag not in unfit][: min(MOST_TAGS, MAX_CELLS // len(running))]
    averaged, readings = recipe.aggregate == "mean", np.empty((len(running), 0))
    if names:
        feed = HistoryFeed(history, timing.period, names, None, averaged)
        plain = [Input(name=name, probes=(Probe(source=name),)) for name in names]
        readings = read(feed.blocks(feed.span[: len(running)]), plain, feed.columns, averaged)
    tags, kept = [], []
    for name, column in zip(names, readings.T, strict=True):
        known = column[running & np.isfinite(column)]
        if len(known) < AVAILABLE * running.sum() or not np.ptp(known):
            continue
        low, high = usual_range(known)
        frozen = still_limit(known, timing.period) if history.timed else None
        unit, mean = history.unit(name) or "", float(known.clip(low, high).mean())
        tags.append(Witness(name=name, unit=unit, low=low, high=high, mean=mean, frozen=frozen))
        column = column.clip(*clip_limits([witness_input(tags[-1])]))
        kept.append(column if frozen is None else np.where(frozen_stretches(column, frozen), np.nan, column))
    if not tags:
        none = readings[:, :0]
        return FurtherTags([], Signals((), none, none.astype(np.int64), none.astype(bool), running))
    cleaned = Signals.clean([witness_input(tag) for tag in tags], np.column_stack(kept), timing.hold, running)
    return FurtherTags(tags, cleaned)
