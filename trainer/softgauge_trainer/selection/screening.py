"""Screening: each candidate is judged alone, by its mutual information with the target."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.numerics.information import normal_scores, score_information
from softgauge_trainer.settings.selection import SelectionSettings, Step

_SHUFFLES = 30
_DEVIATIONS = 3.5


def screen(
    X: Floats, y: Floats, names: list[str], settings: SelectionSettings, seed: int
) -> tuple[list[str], list[Step]]:
    """Keep what stands out from chance, by at least `min_share` of what the best candidate does.

    Chance is the information with the target shuffled, since the estimate is above zero even then.
    """
    target, random = normal_scores(y), np.random.default_rng(seed)
    shuffled = [random.permutation(target) for _ in range(_SHUFFLES)]
    information, chance, spread = np.empty((3, len(names)))
    for column, values in enumerate(X.T):
        scores = normal_scores(values)
        unrelated = [score_information(scores, other) for other in shuffled]
        information[column] = score_information(scores, target)
        chance[column], spread[column] = np.mean(unrelated), np.std(unrelated)
    limits = chance + np.maximum(_DEVIATIONS * spread, settings.min_share * (information - chance).max())
    selected: list[str] = []
    trace = []
    for column in np.argsort(-information, kind="stable"):
        value, limit = float(information[column]), float(limits[column])
        keep = value > limit * (1 - 1e-9) and len(selected) < (settings.max_inputs or len(names))
        trace.append(Step("add" if keep else "reject", names[column], value, value, limit))
        if keep:
            selected.append(names[column])
    return selected, trace
