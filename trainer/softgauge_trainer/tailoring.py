"""A history as a recipe wants it: the target's own results, and without the stretches that it omits."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace as changed
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.file import open_sensor
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.tomlfile import Duration
from softgauge_trainer.history import Cut, History
from softgauge_trainer.preparation.filled import FEWEST_RESULTS, FEWEST_ROWS, QUICKEST_LABORATORY, recover
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.recipe import Recipe, TagRules, sources_of
from softgauge_trainer.recipe_file import as_table

if TYPE_CHECKING:
    from softgauge_trainer.training.pipeline import Training

_OFFSET = re.compile(r":\d\d(\.\d+)? ?[+-](?!00:?00$)\d\d(:?\d\d)?$")
MOST_SPOILED = 0.8
"""A tag that is omitted for more of the measurements than this is no candidate for an input."""


def train_tailored(
    history: History, recipe: Recipe, progress: Progress = quiet, asked: dict[str, Any] | None = None
) -> "Training":
    """The sensor keeps its verdict, and what was `asked` for (by default the recipe) for retraining."""
    from softgauge_export import redescribe
    from softgauge_trainer.report.document import Report

    training = _train(history, recipe, progress)
    spec = replace(training.sensor.spec, asked=asked or lasting(recipe), verdict=Report.of(training).verdict)
    onnx = redescribe(training.onnx, spec)
    return changed(training, onnx=onnx, sensor=open_sensor(onnx, "The new sensor"))


def lasting(recipe: Recipe) -> dict[str, Any]:
    """What a recipe says that holds for other data too."""
    return as_table(replace(recipe, data=(), output=None, start=None, end=None, train_rows=None), str)


def _train(history: History, recipe: Recipe, progress: Progress) -> "Training":
    """An omitted input takes the target with it, so that the tag is not passed over for its gap.

    If the sensor then does without the tag, it is trained again with those measurements.
    """
    from softgauge_trainer.training.pipeline import train_sensor

    history = with_results(history.between(recipe.start, recipe.end), recipe)
    recipe = with_window(recipe, history)
    for omission in recipe.omit:
        for name in omission.tags:
            for tag in sources_of(recipe, name):
                history.resolve(tag)
    cut = with_omissions(history, recipe, _may_read(history, recipe))
    training = train_sensor(cut, recipe, progress)
    read = tags_read(training.sensor.spec)
    idle = [tag for one in cut.cuts if one.spoils and not read & set(one.tags) for tag in one.tags]
    if not idle:
        return training
    recipe = replace(recipe, exclude=(*recipe.exclude, *idle))
    again = train_sensor(with_omissions(history, recipe, read), recipe, progress)
    return changed(again, seconds=training.seconds + again.seconds)


def with_window(recipe: Recipe, history: History) -> Recipe:
    """A target that is given by shift or interval is the mean over it."""
    windows = [history.window(tag) or 0 for tag in _found(history, sources_of(recipe, recipe.target))]
    if recipe.reference.window is not None or not any(windows):
        return recipe
    return replace(recipe, reference=replace(recipe.reference, window=Duration(max(windows))))


def with_results(history: History, recipe: Recipe) -> History:
    """A column of the target that was filled in between lab results is cut back to those results."""
    if not history.timed or not recipe.tags.get(recipe.target, TagRules()).find_faults:
        return history
    every = recipe.reference.every
    for tag in _found(history, sources_of(recipe, recipe.target)):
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
    cuts, target = [], _found(history, sources_of(recipe, recipe.target))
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
        tags = _found(history, (tag for name in omission.tags for tag in sources_of(recipe, name)))
        spoiled = set(tags) & set(_found(history, read)) and not set(tags) & set(target)
        if tags or not omission.tags:
            cuts.append(Cut(start, end, tags, omission.why, target if spoiled else ()))
    return history.without(cuts)


def tags_read(spec: Sensor) -> set[str]:
    return {tag.name for tag in (*spec.tags, *spec.reference_tags)}


def _may_read(history: History, recipe: Recipe) -> set[str]:
    names = [*(recipe.inputs or ()), *(recipe.watch or ()), *recipe.states]
    names += [recipe.steady.tag] if recipe.steady else []
    conditions = filter(None, [recipe.running, *(rules.valid_when for rules in recipe.tags.values())])
    tags = {tag for name in names for tag in sources_of(recipe, name)}
    tags |= {tag for condition in conditions for tag in Expression(condition).tags}
    if recipe.inputs is None:
        named = (tag for one in recipe.omit for name in one.tags for tag in sources_of(recipe, name))
        for tag in set(_found(history, named)) - set(_found(history, recipe.exclude)):
            cuts = with_omissions(history, recipe, [tag]).cuts
            lost = [
                sum(len(history.removed(target, cut).times) for cut in cuts if target in cut.spoils)
                / max(history.tracks[target].count, 1)
                for target in _found(history, sources_of(recipe, recipe.target))
            ]
            if max(lost, default=0) <= MOST_SPOILED:
                tags.add(tag)
    return tags


def _found(history: History, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(history.find, names))))
