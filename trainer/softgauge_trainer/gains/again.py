"""A gain identified again on later data, since a catalyst ages."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_trainer.gains.record import Gain, Gains
from softgauge_trainer.gains.study import identify_moved
from softgauge_trainer.history import History
from softgauge_trainer.preparation.dataset import prepare
from softgauge_trainer.recipes.recipe import Recipe


class Again(NamedTuple):
    found: Gain
    trained: float
    """The training's gain at the later data's average load."""
    agrees: bool


def identify_again(history: History, recipe: Recipe, trained: Gain) -> Again | None:
    """None unless the data has the moves for it."""
    loop = {"setpoint": trained.setpoint or None, "automatic": trained.automatic or None, "gain": None}
    tags = recipe.tags | {trained.input: replace(recipe.tags[trained.input], **loop)}
    try:
        dataset = prepare(history, replace(recipe, tags=tags, refit=True, train_rows=None))
    except InputError:
        return None
    found = Gains(inputs=tuple(identify_moved(dataset))).find(trained.input)
    if not found or found.source != "moves" or found.doubt not in ("", "sign") or trained.doubt:
        return None
    factor, old, new = 1.0, trained.schedule, found.schedule
    if old and new and old.feature.input == new.feature.input:
        factor = float(old.factor(np.array(new.centre)))
    agrees = found.lower <= factor * trained.upper and factor * trained.lower <= found.upper
    return Again(found, factor * trained.value, agrees)
