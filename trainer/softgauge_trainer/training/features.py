"""Which inputs a sensor has, and through which lags and filters. What the recipe gives is obeyed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import MAX_LAG, Feature
from softgauge_edge.settings.tomlfile import Duration
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.dead_time import dead_times
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.progress import Progress
from softgauge_trainer.recipes.recipe import Filter, Recipe, Scope, TagRules
from softgauge_trainer.selection import select
from softgauge_trainer.selection.search import search_inputs
from softgauge_trainer.selection.taps import bank

SHORTEST_SEQUENCE = 8
"""In ticks."""


@dataclass(frozen=True)
class FeatureSet:
    recipe: Recipe
    """With the inputs and their dynamics filled in."""
    signals: Signals
    features: tuple[Feature, ...]
    scopes: tuple[Scope, ...]
    """For `auto` to blend. The first is the best."""
    views: dict[str, Any]

    def only(self, dataset: Dataset, names: Collection[str]) -> "FeatureSet":
        features = tuple(feature for feature in self.features if feature.input in names)
        own = [feature for feature in features if feature.input != self.recipe.target]
        recipe = _filled(dataset.recipe, dataset, self.signals, own)
        return FeatureSet(recipe, self.signals, features, self.scopes, self.views)


def choose_features(dataset: Dataset, progress: Progress) -> FeatureSet:
    recipe, signals, names = dataset.recipe, dataset.signals, list(dataset.candidates)
    delays, views = _dead_times(dataset, progress), {}
    if recipe.selection:
        progress("Selecting inputs", 0)
        shifted = [Feature(input=name, lag=delays[name]) for name in names]
        X = signals.features(shifted, dataset.train.ticks, dataset.timing.window)
        views["selection"] = selection = select(X, dataset.train.values, names, recipe.selection, recipe.seed)
        if not (names := list(selection.selected)):
            raise InputError(
                f"No candidate tells anything about {recipe.target!r}. Try other tags, or dead times."
            )

    given = {name: given_features(dataset, name, delays[name]) for name in names}
    _check_lags(dataset, given)
    features = [feature for own in given.values() for feature in own or ()]
    scopes: tuple[Scope, ...] = (Scope(),)
    if recipe.finds_inputs or None in given.values():
        signals, features, scopes = search_inputs(dataset, given, delays, progress)
    if recipe.model.facts.sequential:
        features = _as_sequences(features, given)
    chosen = _filled(recipe, dataset, signals, features)
    past = _past_target(dataset, features)
    return FeatureSet(chosen, signals, (*features, *past), (Scope(),) if past else scopes, views)


def _dead_times(dataset: Dataset, progress: Progress) -> dict[str, int]:
    recipe, timing, names = dataset.recipe, dataset.timing, dataset.candidates
    given = {name: recipe.tags.get(name, TagRules()).dead_time for name in names}
    delays = {name: timing.ticks(seconds) for name, seconds in given.items()}
    if recipe.longest_dead_time and (open_ := [name for name in names if given[name] is None]):
        progress("Finding dead times", 0)
        target = np.full(dataset.train.ticks[-1] + 1, np.nan)
        target[dataset.train.ticks] = dataset.train.values
        X = dataset.signals.values[: len(target), [dataset.signals.column(name) for name in open_]]
        delays |= zip(
            open_, dead_times(X, target, timing.ticks(recipe.longest_dead_time)).tolist(), strict=True
        )
    return delays


def given_features(dataset: Dataset, name: str, delay: int) -> list[Feature] | None:
    recipe, timing = dataset.recipe, dataset.timing
    rules = recipe.tags.get(name, TagRules())
    lags = recipe.lags if rules.lags is None and rules.filters is None else rules.lags
    if not dataset.history.timed:
        if delay or rules.filters or any(lags or ()):
            raise InputError(
                f"The data has no times, so {name!r} can have no lags or filters. Give its --period."
            )
        lags = (0,)
    if lags is None and rules.filters is None:
        return None
    taps = {(lag, 0.0) for lag in lags or ()}
    taps |= {(f.lag, round(f.time_constant / timing.period, 6)) for f in rules.filters or ()}
    if not taps or delay + max(taps)[0] > MAX_LAG:
        raise InputError(f"The input {name!r} needs a lag or a filter, of at most {MAX_LAG:,} periods.")
    return [Feature(input=name, lag=delay + lag, tau=tau) for lag, tau in sorted(taps)]


def _check_lags(dataset: Dataset, given: dict[str, list[Feature] | None]) -> None:
    recipe = dataset.recipe
    rules = [recipe.tags.get(name, TagRules()) for name in given]
    unheeded = all(own.filters is not None or own.lags not in (None, recipe.lags) for own in rules)
    if (
        recipe.lags is not None
        and unheeded
        and (recipe.target_lags or recipe.target not in (recipe.inputs or ()))
    ):
        raise InputError(
            "`lags` would change nothing, since every input has its own `lags` or `filters` under [tags]. "
            "Edit those, or remove them."
        )
    for name, features in given.items():
        if (reach := max((feature.lag for feature in features or ()), default=0)) >= dataset.train.ticks[-1]:
            raise InputError(
                f"The input {name!r} looks {reach:,} periods back, and the training data lasts only "
                f"{dataset.train.ticks[-1]:,}. Shorten its lags, or export a longer history."
            )


def _as_sequences(features: Sequence[Feature], given: dict[str, list[Feature] | None]) -> list[Feature]:
    """An LSTM takes the same number of steps of every input. Those not given span what the search found."""
    counts = {len(own) for own in given.values() if own}
    if len(counts) > 1:
        raise InputError("An LSTM needs the same number of lags for every input. Give them once, as `lags`.")
    reach = max(feature.lag + feature.tau for feature in features)
    steps = counts.pop() if counts else 0

    def spanning(name: str) -> list[Feature]:
        if not steps:
            return bank(name, max(int(reach), SHORTEST_SEQUENCE))
        stride = max(int(np.ceil(reach / max(steps - 1, 1))), 1)
        return [Feature(input=name, lag=step * stride) for step in range(steps)]

    names = dict.fromkeys(feature.input for feature in features)
    return [feature for name in names for feature in given[name] or spanning(name)]


def _past_target(dataset: Dataset, features: Sequence[Feature]) -> list[Feature]:
    recipe, timing = dataset.recipe, dataset.timing
    if not recipe.target_lags and recipe.target not in (recipe.inputs or ()):
        return []
    if not dataset.history.timed:
        raise InputError("The data has no times, so the target cannot be an input. Give its --period.")
    soonest = max(timing.delay, 0 if timing.lead else 1)
    if min(recipe.target_lags, default=soonest) < soonest:
        raise InputError(f"The target is not yet known at lags under {soonest}. Raise `target_lags`.")
    lags = sorted({*recipe.target_lags} or {max(lag, soonest) for lag in recipe.lags or (0, 1, 2)})
    if recipe.model.facts.sequential:
        steps = len(features) // len({feature.input for feature in features})
        lags = lags if len(lags) == steps else list(range(lags[0], lags[0] + steps))
    return [Feature(input=recipe.target, lag=lag) for lag in lags]


def _filled(recipe: Recipe, dataset: Dataset, signals: Signals, features: Sequence[Feature]) -> Recipe:
    """The recipe that gives these features with no search."""
    period, tags = dataset.timing.period, dict(recipe.tags)
    names = list(dict.fromkeys(feature.input for feature in features))
    for name in names if dataset.history.timed else ():
        own = [feature for feature in features if feature.input == name]
        delay, median = min(feature.lag for feature in own), signals.input(name).median
        # Lags that were given stay as they were written, so that editing them has its effect.
        if recipe.lags and len(own) == len({*recipe.lags}) and delay >= min(recipe.lags):
            delay -= min(recipe.lags)
        lags = tuple(feature.lag - delay for feature in own if not feature.tau)
        filters = tuple(
            Filter(time_constant=Duration(f.tau * period), lag=f.lag - delay) for f in own if f.tau
        )
        given = tags.get(name, TagRules())
        tags[name] = replace(
            given,
            median=None if median == (recipe.median or 1) else median,
            dead_time=Duration(delay * period) if delay or given.dead_time is not None else None,
            lags=None if {*lags} == {*(recipe.lags or ())} and not filters else lags,
            filters=filters or None,
        )
    overruled = dataset.history.timed and all(tags[name].lags is not None for name in names)
    return replace(
        recipe,
        inputs=tuple(names),
        lags=None if overruled else recipe.lags,
        exclude=(),
        target_lags=tuple(feature.lag for feature in _past_target(dataset, features)),
        selection=None,
        longest_dead_time=None,
        tags={name: rules for name, rules in tags.items() if rules != TagRules()},
    )
