"""A sensor's recipe on new data: the engineer's choices again, and the trainer's own afresh."""

from collections.abc import Sequence
from dataclasses import replace as changed
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.settings.tomlfile import convert
from softgauge_trainer.history import History, Source, read_history
from softgauge_trainer.jobs.making import lasting
from softgauge_trainer.preparation.new_data import (
    COARSE,
    as_trained,
    recipe_of,
    relevant_omissions,
    usual_map,
)
from softgauge_trainer.recipes.recipe import Recipe, TagRules, sources_of


class Retraining(NamedTuple):
    history: History
    recipe: Recipe
    """Fitted to the tags that this history has."""
    asked: dict[str, Any]
    """For the new sensor to keep. It is whole, since its next data may have more tags again."""
    notes: list[str]


def read_again(
    spec: Sensor, sources: Sequence[Source], changes: dict[str, Any], frame: Any = None
) -> History:
    """A DataFrame or a History as `frame` stands in for the one source's file."""
    old = recipe_of(spec)
    period = convert({"target": "", "period": changes.get("period")}, Recipe, Path()).period or old.period
    if not isinstance(frame, History):
        frame = read_history(as_trained(old, sources, frame), period, usual_map(spec), frame)
    # A gateway's export has no units.
    units = {spec.target: spec.unit} | {tag.name: tag.unit for tag in (*spec.tags, *spec.reference_tags)}
    return changed(
        frame, units={tag: unit for name, unit in units.items() if unit and (tag := frame.find(name))}
    )


def plan_retraining(
    spec: Sensor, history: History, files: Sequence[Source], changes: dict[str, Any]
) -> Retraining:
    """`changes` are keys of a recipe. Tags to exclude and stretches to omit are added to the earlier ones."""
    old, notes = recipe_of(spec), []
    table = {key: value for key, value in (spec.asked or _probably_asked(old)).items() if key != "map"}
    if not spec.asked and "inputs" not in changes:
        notes.append(
            "The old sensor does not record which choices were the engineer's, so its inputs are kept, "
            "and their dynamics and the model's parameters are chosen afresh. To choose the inputs too, "
            "give --inputs auto, with any --exclude that it had."
        )
    if changes.keys() & {"model", "inputs", "exclude"}:
        table.pop("blend", None)
    excluded = set(map(history.resolve, changes.get("exclude", ())))
    if "inputs" in changes and not spec.asked:
        table.pop("watch", None)
    for key in table.keys() & {"inputs", "watch"}:
        table[key] = [name for name in table[key] if history.find(name) not in excluded]
    if "secondary" in table and history.find(table["secondary"]) in {None, *excluded}:
        notes.append(f"It does without the secondary measurement {table.pop('secondary')}.")
    added = {key: [*table.get(key, ()), *changes[key]] for key in ("exclude", "omit") if key in changes}
    recipe = convert(_merged(table, changes | added), Recipe, Path())
    asked = lasting(recipe) | ({"map": names} if (names := usual_map(spec)) else {})
    data = tuple(replace(file, map={**history.renamed, **file.map}) for file in as_trained(old, files))
    recipe = _fitted(_with_plant_facts(replace(recipe, data=data), old, history), history)
    return Retraining(history, recipe, asked, notes)


def _merged(table: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Another kind of model has other parameters, so that table alone is replaced whole."""
    inner = {
        key: _merged(table[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(table.get(key), dict) and key != "model"
    }
    return table | changes | inner


def _probably_asked(recipe: Recipe) -> dict[str, Any]:
    """From a recipe with every choice filled in. Its inputs stay, since what was excluded is not known."""
    tags = {}
    for name, rules in recipe.tags.items():
        # Beside lags that were given, a dead time is never searched for.
        given = recipe.lags is not None and rules.lags is None
        dead_time = rules.dead_time if given else None
        tags[name] = replace(rules, lags=None, filters=None, median=None, dead_time=dead_time)
    model = replace(recipe.model, **dict.fromkeys(recipe.model.facts.tuned))
    tags = {name: rules for name, rules in tags.items() if rules != TagRules()}
    return lasting(replace(recipe, blend=(), model=model, tags=tags))


def _with_plant_facts(recipe: Recipe, old: Recipe, history: History) -> Recipe:
    """What the first training found out about the plant, and a gateway's export no longer shows."""
    tags = dict(recipe.tags)
    for name, found in old.tags.items():
        rules = tags.get(name, TagRules())
        if (
            found.valid_when
            and not rules.valid_when
            and all(map(history.find, Expression(found.valid_when).tags))
        ):
            tags[name] = replace(rules, valid_when=found.valid_when, settle=found.settle)
    target = [tag for tag in sources_of(recipe, recipe.target) if history.find(tag)]
    window = None if any(map(history.window, target)) else old.reference.window
    coarser = old.period and (history.period or 0) > COARSE * old.period
    counted = recipe.lags or recipe.target_lags or any(rules.lags for rules in tags.values())
    steady = recipe.steady
    if steady and old.steady and steady.stretch:
        steady = replace(steady, limit=old.steady.limit, stretch=None)
    return replace(
        recipe,
        period=recipe.period or (None if coarser and not counted else old.period),
        reference=replace(recipe.reference, window=recipe.reference.window or window),
        steady=steady,
        tags=tags,
    )


def _fitted(recipe: Recipe, history: History) -> Recipe:
    """Without what it says of tags that the data lacks and the sensor can do without."""

    def present(name: str) -> bool:
        return all(map(history.find, sources_of(recipe, name)))

    inputs = recipe.inputs
    if inputs and recipe.selection:  # then they are only candidates
        inputs = tuple(filter(present, inputs)) or inputs
    needed = {recipe.target, *(inputs or ())}
    omissions = [(one, tuple(filter(present, one.tags))) for one in relevant_omissions(recipe, history)]
    return replace(
        recipe,
        inputs=inputs,
        exclude=tuple(filter(present, recipe.exclude)),
        omit=tuple(replace(one, tags=tags) for one, tags in omissions if tags or not one.tags),
        tags={name: rules for name, rules in recipe.tags.items() if name in needed or present(name)},
    )
