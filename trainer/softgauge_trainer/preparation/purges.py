"""Flags that mark a purge or flush of the target's instrument, where the recipe does not declare them.

Left alone, such a flag is a fine input: the sensor learns to read rinse water whenever the probe does.
"""

import math
import re

import numpy as np
from msgspec.structs import replace

from softgauge_edge.settings.tomlfile import Duration
from softgauge_trainer.history import History
from softgauge_trainer.preparation.ranges import widened
from softgauge_trainer.recipes.recipe import Recipe, TagRules

SERVICE = re.compile(
    r"purg|flush|rins|wash|calib|blow.?back|back.?blow|maint|spül|kalibr|"
    r"吹扫|反吹|冲洗|标定|校准|维护|продув|промыв",
    re.IGNORECASE,
)
"""Data alone cannot tell a rinse from soot blowing that really raises the dust, so the name must agree."""
FEWEST_EPISODES = 3
MOST_RAISED = 0.25
DISPLACED = 0.8
"""The share of a flag's episodes in which the reading must leave its usual range."""
TAIL = 2.5
"""A reading is back in its range well before it is right."""


def recovery(history: History, tag: str, flag: str) -> float | None:
    """Seconds that `tag` needs after `flag` has dropped, or None if the flag does not throw it off."""
    changes, levels = history.signal(flag)
    times, values = history.samples(tag)
    times, values = times[np.isfinite(values)], values[np.isfinite(values)]
    if not history.timed or len(np.unique(levels[np.isfinite(levels)])) != 2:
        return None
    raised = np.abs(levels[np.maximum(changes.searchsorted(times, "right") - 1, 0)]) > 0
    drops = np.flatnonzero(raised[:-1] & ~raised[1:]) + 1
    if len(drops) < FEWEST_EPISODES or raised.mean() > MOST_RAISED:
        return None
    low, high = np.quantile(values[~raised], [0.05, 0.95])
    low, high = widened(low, high, 0.5)
    usual = (values >= low) & (values <= high)
    if np.mean(~usual[drops - 1]) < DISPLACED:
        return None
    back = times[usual][np.minimum(times[usual].searchsorted(times[drops]), usual.sum() - 1)]
    return max(math.ceil(TAIL * np.quantile(back - times[drops], 0.75) / 1e9), history.spacing(tag) or 0)


def with_found_flags(recipe: Recipe, history: History) -> tuple[Recipe, list[str]]:
    """The recipe with `valid_when` and `settle` for the target's probes, and a sentence on each one found."""
    shared, tags = recipe.tags.get(recipe.target, TagRules()), dict(recipe.tags)
    notes: list[str] = []
    if shared.valid_when or not shared.find_faults:
        return recipe, notes
    flags = [
        tag
        for tag in history.tags
        if SERVICE.search(f"{tag} {history.description(tag)}") and tag not in (recipe.inputs or ())
    ]
    for probe in shared.probes or [recipe.target]:
        rules = tags.get(probe, TagRules())
        if rules.valid_when or rules.expression:
            continue
        found = {flag: seconds for flag in flags if (seconds := recovery(history, probe, flag)) is not None}
        if found:
            condition = " and ".join(f"not {flag!r}" for flag in found)
            tags[probe] = replace(
                rules, valid_when=condition, settle=rules.settle or Duration(max(found.values()))
            )
            notes.append(
                f"{probe} leaves its range whenever {' or '.join(found)} is set, so those readings were left "
                "out. If they are real, set `find_faults = false` for the target."
            )
    return replace(recipe, tags=tags), notes
