"""Data for a sensor that is already trained: read as its training data was, and checked against that."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from softgauge_edge.errors import InputError, suggest
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.sensor.vouching import cost_of_absence
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.settings.tomlfile import convert
from softgauge_trainer.history import History, Omission, Source, read_history
from softgauge_trainer.history.names import fold, split_unit
from softgauge_trainer.history.source import LAYOUT_KEYS
from softgauge_trainer.preparation.tailoring import tags_read, with_omissions, with_results, with_window
from softgauge_trainer.recipes.recipe import Recipe, sources_of

COARSE = 1.5
"""Periods between samples."""


def recipe_of(spec: Sensor) -> Recipe:
    """With every choice filled in."""
    try:
        return convert(spec.recipe | {"target": spec.target}, Recipe, Path())
    except InputError as error:
        raise InputError(f"The sensor's recipe cannot be read: {error} Upgrade softgauge.") from error


def read_for_each(
    specs: Sequence[Sensor],
    sources: Sequence[Source],
    start: str | None = None,
    end: str | None = None,
    frame: Any = None,
) -> list[History]:
    """A DataFrame or a History as `frame` stands in for the one source's file."""
    check_map(specs, sources)
    read: dict[str, History] = {}
    histories = []
    for spec in specs:
        recipe = recipe_of(spec)
        how = as_trained(recipe, sources, frame), spec.period if spec.timed else None, usual_map(spec)
        if repr(how) not in read:
            read[repr(how)] = frame if isinstance(frame, History) else read_history(*how, frame)
        histories.append(with_results(read[repr(how)].between(start, end), recipe))
    return histories


def read_new(
    spec: Sensor,
    sources: Sequence[Source],
    start: str | None = None,
    end: str | None = None,
    frame: Any = None,
) -> History:
    return read_for_each([spec], sources, start, end, frame)[0]


def for_testing(spec: Sensor, history: History) -> tuple[History, Recipe]:
    """What the sensor's recipe omits is not tested on later either."""
    recipe = with_window(recipe_of(spec), history)
    omitting = replace(recipe, omit=relevant_omissions(recipe, history))
    return with_omissions(history, omitting, tags_read(spec)), recipe


def relevant_omissions(recipe: Recipe, history: History) -> tuple[Omission, ...]:
    return tuple(one for one in recipe.omit if history.timed and history.instant(one.end) > history.start)


def as_trained(recipe: Recipe, sources: Sequence[Source], frame: Any = None) -> list[Source]:
    """Next month's export has the same clock, shifts and code for no value, unless it is said otherwise."""
    shared = {}
    for option in ("timezone", "missing", "shifts"):
        values = [getattr(source, option) for source in recipe.data]
        values = [value for value in values if value is not None or option != "shifts"]
        if values and values.count(values[0]) == len(values):
            shared[option] = values[0]
    sources = [
        replace(source, **{key: value for key, value in shared.items() if getattr(source, key) in (None, ())})
        for source in sources
    ]
    return [_laid_out(source, recipe, frame) for source in sources]


def _laid_out(source: Source, recipe: Recipe, frame: Any) -> Source:
    """With the layout that was declared for a training file, if under that it gives a tag of the recipe's."""
    layouts = {}
    for trained in recipe.data:
        unsaid = [
            key for key in LAYOUT_KEYS if getattr(source, key) is None and getattr(trained, key) is not None
        ]
        if layout := {key: getattr(trained, key) for key in unsaid}:
            layouts[repr(layout)] = layout, trained.map
    for layout, names in () if isinstance(frame, History) else layouts.values():
        with suppress(InputError):
            history = read_history([replace(source, **layout)], usual_map=names, frame=frame)
            if set(map(fold, history.tags)) & set(map(fold, (recipe.target, *(recipe.inputs or ())))):
                return replace(source, **layout)
    return source


def usual_map(spec: Sensor) -> dict[str, str]:
    """That of its trainings. Without it, a sensor of side B would read side A from the next export."""
    latest = {ours: theirs for source in recipe_of(spec).data for ours, theirs in source.map.items()}
    return spec.asked.get("map", {}) | latest


def check_map(specs: Sequence[Sensor], sources: Sequence[Source]) -> None:
    """A mistyped name would leave the sensor on the tag that the map was to replace."""
    known = {tag for spec in specs for tag in (*tags_read(spec), *sources_of(recipe_of(spec), spec.target))}
    known |= {ours for spec in specs for ours in usual_map(spec)}
    known |= {tag.name for spec in specs for tag in spec.witnesses}
    spellings = {fold(split_unit(tag)[0]) for tag in known}
    for name in (name for source in sources for name in source.map):
        if fold(split_unit(name)[0]) not in spellings:
            raise InputError(
                f"The sensor reads no tag {name!r}.{suggest(name, known)} In a map, its name comes first."
            )


def misfits(spec: Sensor, history: History) -> Iterator[str]:
    """Ways in which the data does not suit the sensor, and that no estimate's quality need show."""
    yield from history.warnings
    absent = [tag.name for tag in spec.witnesses if not history.find(tag.name)]
    if cost := cost_of_absence(spec, absent):
        yield f"The data lacks the witnesses {', '.join(absent)}. {cost}"
    yield from history.recovered.values()
    for name, trained in ({tag.name: tag.unit for tag in spec.tags} | {spec.target: spec.unit}).items():
        if trained and history.find(name) and (unit := history.unit(name)) and unit != trained:
            yield f"{name} is in {unit} here, and was in {trained} in training. No unit is converted."
    if spacing := coarse_spacing(spec, history):
        yield (
            f"These rows are {format_duration(spacing)} apart, and the sensor's period is "
            f"{format_duration(spec.period)}. Inputs are held between rows, so a gateway with live tags "
            "would give other estimates."
        )


def coarse_spacing(spec: Sensor, history: History) -> float | None:
    """The time between rows, if that is too long for the sensor's period."""
    tags = [tag.name for tag in spec.tags if history.find(tag.name)] if spec.timed else []
    spacing = min((0 if history.on_change(tag) else history.spacing(tag) or 0 for tag in tags), default=0)
    return spacing if spacing > COARSE * spec.period else None
