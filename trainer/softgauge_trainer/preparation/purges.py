"""Flags that mark a purge or flush of the target's instrument, where the recipe does not declare them.

Left alone, such a flag is a fine input: the sensor learns to read rinse water whenever the probe does.
"""

import math
import re
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from softgauge_edge.settings.tomlfile import Duration
from softgauge_trainer.history import History
from softgauge_trainer.history.names import begins_with, fold
from softgauge_trainer.history.series import leaping
from softgauge_trainer.preparation.ranges import widened
from softgauge_trainer.recipes.recipe import Recipe, TagRules

SERVICE = re.compile(
    r"purg|flush|rins|wash|calib|blow.?back|back.?blow|maint|spül|kalibr|"
    r"吹扫|反吹|冲洗|标定|校准|维护|продув|промыв",
    re.IGNORECASE,
)
"""Data alone cannot tell a rinse from soot blowing that really raises the dust, so the name must agree."""
HEALTH = re.compile(r"valid|error|fault|fail|stat(?:us|e)|good|bad|stör|故障|状态|[无有]效", re.IGNORECASE)
"""After the instrument's own name, these say as much. An alarm on its reading does not."""
FEWEST_EPISODES = 3
MOST_RAISED = 0.25
DISPLACED = 0.8
"""The share of a flag's episodes in which the reading must leave its usual range."""
TAIL = 2.5
"""A reading is back in its range well before it is right."""


class Flag(NamedTuple):
    lowered: str
    """The condition under which it is."""
    recovery: float
    """Seconds that the reading needs after it has dropped."""


def _tells_health(flag: str, tag: str) -> bool:
    return begins_with(flag, fold(tag)) and bool(HEALTH.search(flag[len(tag) :]))


def as_flag(history: History, tag: str, flag: str) -> Flag | None:
    """None if it does not throw `tag` off."""
    changes, levels = history.signal(flag)
    times, values = history.samples(tag)
    times, values = times[np.isfinite(values)], values[np.isfinite(values)]
    if not history.timed or len(np.unique(levels[np.isfinite(levels)])) != 2:
        return None
    states, own = levels[np.maximum(changes.searchsorted(times, "right") - 1, 0)], _tells_health(flag, tag)
    at_rest = float(np.nanmedian(states)) if own else 0.0
    raised = np.abs(states - at_rest) > 0
    drops = np.flatnonzero(raised[:-1] & ~raised[1:]) + 1
    if len(drops) < FEWEST_EPISODES or raised.mean() > MOST_RAISED:
        return None
    low, high = np.quantile(values[~raised], [0.05, 0.95])
    low, high = widened(low, high, 0.5)
    usual = (values >= low) & (values <= high)
    leaps = own and leaping([np.abs(np.diff(values))], np.diff(raised)).any()
    if np.mean(~usual[drops - 1]) < DISPLACED and not leaps:
        return None
    back = times[usual][np.minimum(times[usual].searchsorted(times[drops]), usual.sum() - 1)]
    seconds = math.ceil(TAIL * np.quantile(back - times[drops], 0.75) / 1e9)
    lowered = f"{flag!r} == {at_rest:g}" if at_rest else f"not {flag!r}"
    return Flag(lowered, max(seconds, history.spacing(tag) or 0))


def with_found_flags(recipe: Recipe, history: History) -> tuple[Recipe, list[str]]:
    """The recipe with `valid_when` and `settle` for the target's probes, and a sentence on each one found."""
    shared, tags = recipe.tags.get(recipe.target, TagRules()), dict(recipe.tags)
    notes: list[str] = []
    if shared.valid_when or not shared.find_faults:
        return recipe, notes
    others = [tag for tag in history.tags if tag not in (recipe.inputs or ())]
    services = {tag for tag in others if SERVICE.search(f"{tag} {history.description(tag)}")}
    for probe in shared.probes or [recipe.target]:
        rules = tags.get(probe, TagRules())
        if rules.valid_when or rules.expression:
            continue
        named = [tag for tag in others if tag in services or _tells_health(tag, probe)]
        found = {tag: flag for tag in named if (flag := as_flag(history, probe, tag))}
        if found:
            condition = " and ".join(flag.lowered for flag in found.values())
            settle = rules.settle or Duration(max(flag.recovery for flag in found.values()))
            tags[probe] = replace(rules, valid_when=condition, settle=settle)
            notes.append(
                f"{probe} leaves its range whenever {' or '.join(found)} is set, so those readings were left "
                "out. If they are real, set `find_faults = false` for the target."
            )
    return replace(recipe, tags=tags), notes
