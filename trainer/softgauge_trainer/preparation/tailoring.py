"""A history as a recipe wants it: the target's own results, and without the stretches that it omits."""

import re
from collections.abc import Collection, Iterable

import numpy as np
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.settings.tomlfile import Duration
from softgauge_trainer.history import Cut, History
from softgauge_trainer.preparation.filled import FEWEST_RESULTS, FEWEST_ROWS, QUICKEST_LABORATORY, recover
from softgauge_trainer.recipes.recipe import Recipe, TagRules, sources_of

_OFFSET = re.compile(r":\d\d(\.\d+)? ?[+-](?!00:?00$)\d\d(:?\d\d)?$")


def with_window(recipe: Recipe, history: History) -> Recipe:
    """A target that is given by shift or interval is the mean over it."""
    windows = [history.window(tag) or 0 for tag in held_by(history, sources_of(recipe, recipe.target))]
    if recipe.reference.window is not None or not any(windows):
        return recipe
    return replace(recipe, reference=replace(recipe.reference, window=Duration(max(windows))))


def with_results(history: History, recipe: Recipe) -> History:
    """A column of the target that was filled in between lab results is cut back to those results."""
    if not history.timed or not recipe.tags.get(recipe.target, TagRules()).find_faults:
        return history
    every = recipe.reference.every
    for tag in held_by(history, sources_of(recipe, recipe.target)):
        rows = every / (history.spacing(tag) or np.inf) if every else None
        found = recover(history.samples(tag), 3 if rows and rows >= FEWEST_ROWS else FEWEST_RESULTS)
        if found is None:
            continue
        # The gateway is to read an online analyser as it is, though that holds each reading for a while.
        if rows and rows < FEWEST_ROWS and found.spacing < QUICKEST_LABORATORY:
            continue
        history = history.with_results(tag, found.results, f"{tag} {found.how}, and only those are used.")
    return history


def with_omissions(history: History, recipe: Recipe, read: Collection[str]) -> History:
    """`read` are the tags that the sensor needs. Omitted tags that the history lacks are passed over."""
    cuts, target = [], held_by(history, sources_of(recipe, recipe.target))
    for omission in recipe.omit:
        try:
            start, end = history.instant(omission.start), history.instant(omission.end)
        except InputError as error:
            raise InputError(f"[[omit]]: {error}") from error
        if history.zone is None and _OFFSET.search(omission.start.strip()):
            raise InputError(
                f"[[omit]] from {omission.start} has an offset, and the data's times name no zone, so it "
                "cannot be placed among them. Give the plant's `timezone` in [[data]]."
            )
        if end <= start:
            raise InputError(
                f"[[omit]] from {omission.start} to {omission.end} omits nothing. `to` must be later, "
                "and is itself kept."
            )
        tags = held_by(history, (tag for name in omission.tags for tag in sources_of(recipe, name)))
        spoiled = set(tags) & set(held_by(history, read)) and not set(tags) & set(target)
        if tags or not omission.tags:
            cuts.append(Cut(start, end, tags, omission.why, target if spoiled else ()))
    return history.without(cuts)


def tags_read(spec: Sensor) -> set[str]:
    return {tag.name for tag in (*spec.tags, *spec.reference_tags)}


def held_by(history: History, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(history.find, names))))
