"""The search for inputs and their dynamics."""

from collections.abc import Mapping

import numpy as np

from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.auto.members import Members
from softgauge_trainer.auto.taps import bank, longest_reach
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.progress import Progress
from softgauge_trainer.training.rows import gather

MOST_INPUTS = 16


def search_inputs(
    dataset: Dataset,
    given: Mapping[str, list[Feature] | None],
    delays: Mapping[str, int],
    free: bool,
    progress: Progress,
) -> tuple[Signals, list[Feature]]:
    """`given` holds each candidate's features, or None where they are to be found. `free` lets inputs go."""
    progress("Finding inputs and dynamics", 0)
    signals, names = dataset.signals, list(given)
    reach = longest_reach(int(np.ptp(dataset.train.ticks)), dataset.timing.period)
    reach = reach if len(dataset.train) > 100 else 0

    def offered(names: list[str], reach: int) -> list[Feature]:
        return [feature for name in names for feature in given[name] or bank(name, reach, delays[name])]

    if free and len(names) > MOST_INPUTS:
        rows = gather(dataset, signals, offered(names, min(reach, 1)), dataset.train)
        fitter = Members(rows, {}, dataset.recipe.seed)
        sizes = sum(np.abs(fitter.fit("dynamic", drift).coef_) for drift in (0, 10)) * rows.X.std(axis=0)
        names = [
            names[place] for place in np.sort(np.argsort(-np.bincount(rows.groups, sizes))[:MOST_INPUTS])
        ]
    return signals, offered(names, reach)
