"""One sensor made from a history and a recipe, and given its verdict."""

from dataclasses import replace as changed
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.file import open_sensor
from softgauge_trainer.history import History
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.recipes.file import as_table
from softgauge_trainer.recipes.recipe import Recipe, sources_of

if TYPE_CHECKING:
    from softgauge_trainer.training.pipeline import Training

from softgauge_trainer.preparation.tailoring import (
    held_by,
    tags_read,
    with_omissions,
    with_results,
    with_window,
)

MOST_SPOILED = 0.8
"""A tag that is omitted for more of the measurements than this is no candidate for an input."""


def train_tailored(
    history: History, recipe: Recipe, progress: Progress = quiet, asked: dict[str, Any] | None = None
) -> "Training":
    """The sensor keeps its verdict, and what was `asked` for (by default the recipe) for retraining."""
    from softgauge_export import redescribe
    from softgauge_trainer.report.document import Report
    from softgauge_trainer.report.evidence import dated
    from softgauge_trainer.report.overlap import key_values, landmark_rows, landmarks

    training = _train(history, recipe, progress)
    dataset = training.dataset
    learned = dataset.labels if recipe.refit else dataset.train
    spec = replace(
        training.sensor.spec,
        asked=asked or lasting(recipe),
        verdict=Report.of(training).verdict,
        landmarks=landmarks(dataset.first + learned.ticks, learned.values),
    )
    if not dated(dataset.history):
        table = key_values(spec, dataset.history, dataset.first + learned.ticks, learned.values)
        spec = replace(spec, landmark_rows=landmark_rows(table))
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


def _may_read(history: History, recipe: Recipe) -> set[str]:
    names = [*(recipe.inputs or ()), *(recipe.watch or ()), *recipe.states]
    names += [recipe.steady.tag] if recipe.steady else []
    conditions = filter(None, [recipe.running, *(rules.valid_when for rules in recipe.tags.values())])
    tags = {tag for name in names for tag in sources_of(recipe, name)}
    tags |= {tag for condition in conditions for tag in Expression(condition).tags}
    if recipe.inputs is None:
        named = (tag for one in recipe.omit for name in one.tags for tag in sources_of(recipe, name))
        for tag in set(held_by(history, named)) - set(held_by(history, recipe.exclude)):
            cuts = with_omissions(history, recipe, [tag]).cuts
            lost = [
                sum(len(history.removed(target, cut).times) for cut in cuts if target in cut.spoils)
                / max(history.tracks[target].count, 1)
                for target in held_by(history, sources_of(recipe, recipe.target))
            ]
            if max(lost, default=0) <= MOST_SPOILED:
                tags.add(tag)
    return tags
