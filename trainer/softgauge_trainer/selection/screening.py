"""Screening: each candidate is judged alone, by its mutual information with the target."""

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.selection.information import normal_scores, score_information
from softgauge_trainer.selection.settings import SelectionSettings, Step

_SHIFTS = 24


def screen(
    X: Floats, y: Floats, names: list[str], settings: SelectionSettings, seed: int
) -> tuple[list[str], list[Step]]:
    """Keep what stands out from chance and has `min_share` of the best candidate's information.

    Chance is the information with the target rotated in time, which keeps how slowly both signals move.
    """
    target = normal_scores(y)
    shifts = np.random.default_rng(seed).permutation(np.arange(len(y) // 10 + 1, len(y) * 9 // 10))[:_SHIFTS]
    rotated = [np.roll(target, shift) for shift in shifts]
    information, chance = np.empty(len(names)), np.empty(len(names))
    for column, values in enumerate(X.T):
        scores = normal_scores(values)
        information[column] = score_information(scores, target)
        unrelated = [score_information(scores, other) for other in rotated]
        # Medians, because a rotation by whole days realigns a daily load cycle.
        middle = np.median(unrelated)
        chance[column] = middle + 6 * 1.4826 * np.median(np.abs(unrelated - middle))
    limits = np.maximum(chance, settings.min_share * information.max())
    selected: list[str] = []
    trace = []
    for column in np.argsort(-information, kind="stable"):
        value, limit = float(information[column]), float(limits[column])
        keep = value >= limit and value > 0 and len(selected) < (settings.max_inputs or len(names))
        trace.append(Step("add" if keep else "reject", names[column], value, value, limit))
        if keep:
            selected.append(names[column])
    return selected, trace
