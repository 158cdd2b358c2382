"""Holding a sensor to the plant's gains.

The identified responses are taken off the labels. The default model is then chosen and fitted as usual, on
what is left and without those inputs or their results, so that nothing can cancel or stand in for them.
"""

import copy
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import Feature
from softgauge_trainer.gains.held import Held, Response
from softgauge_trainer.gains.instruments import loop_tags
from softgauge_trainer.gains.record import Gain, Gains
from softgauge_trainer.gains.study import check_fitted, identify_moved
from softgauge_trainer.preparation.dataset import Dataset, Labels
from softgauge_trainer.preparation.ranges import usual_range
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.recipes.recipe import Member, Recipe, sources_of
from softgauge_trainer.training.effects import Effect
from softgauge_trainer.training.features import given_features
from softgauge_trainer.training.fitted import FittedModel

ALIKE = 0.05


def find_gains(dataset: Dataset) -> list[Gain]:
    """A named method stays as it was published, and a model of the target's past has no settled gain."""
    recipe = dataset.recipe
    holds = (
        recipe.model.kind == "auto" and not recipe.target_lags and recipe.target not in (recipe.inputs or ())
    )
    return [replace(gain, held=holds and gain.responds) for gain in identify_moved(dataset)]


def fit_held(dataset: Dataset, gains: Sequence[Gain], fit: Callable[[Dataset], FittedModel]) -> FittedModel:
    if not any(gain.held for gain in gains):
        return fit(dataset)
    holding = _Holding(dataset, [gain for gain in gains if gain.held])
    return holding.around(fit(holding.remainder()))


def hold_alike(first: Sequence[Gain], second: Sequence[Gain]) -> bool:
    """Whether the second gains only confirm the first, so that a model that is held to those may stay."""

    def form(gain: Gain) -> tuple[object, ...]:
        scheduler = gain.schedule and (gain.schedule.feature.input, gain.schedule.is_ratio)
        return gain.input, gain.source, gain.doubt, gain.results, scheduler, gain.contradiction is None

    old, new = ([gain for gain in gains if gain.held] for gains in (first, second))
    if list(map(form, old)) != list(map(form, new)):
        return False
    return all(
        math.isclose(one.value, other.value, rel_tol=ALIKE) for one, other in zip(old, new, strict=True)
    )


def gains_to_test(early: Sequence[Gain], whole: Sequence[Gain]) -> list[Gain]:
    """Those of the training part, but for one that only the test part's moves show, or show the results of.

    A step test is often the last thing in a history. A model that knew nothing of it would read other tags
    than the saved one, and its errors would say nothing of that one's.
    """
    gains = {gain.input: gain for gain in early}
    for gain in whole:
        first = gains.get(gain.input)
        known = first is not None and first.identified and first.held and first.results == gain.results
        if gain.held and gain.source == "moves" and not known:
            gains[gain.input] = gain
    return list(gains.values())


def record_gains(
    dataset: Dataset, model: FittedModel, rows: Rows, identified: Sequence[Gain], effects: Sequence[Effect]
) -> dict[str, Any]:
    """For the sensor file."""
    found = {effect.input: effect.gain for effect in effects}
    gains = {gain.input: gain for gain in check_fitted(dataset, model.signals, rows.features, found)}
    for gain in identified:
        if gain.schedule and gain.schedule.feature.input not in found:
            # The sensor cannot see where on the schedule it is, so the interval covers it all.
            factors = gain.schedule.factor(np.array([gain.schedule.low, gain.schedule.high]))
            ends = np.outer(factors, [gain.lower, gain.upper])
            gain = replace(gain, schedule=None, lower=float(ends.min()), upper=float(ends.max()))
        gains[gain.input] = gain
    low, high = usual_range(rows.y)
    return msgspec.to_builtins(Gains(low=low, high=high, inputs=tuple(gains.values())))


class _Holding:
    def __init__(self, dataset: Dataset, gains: Sequence[Gain]) -> None:
        self._dataset, self._gains = dataset, gains
        self._taps = [self._as_seen(gain) for gain in gains]
        schedules = [self._ahead(gain.schedule.feature) for gain in gains if gain.schedule]
        self._features = tuple(dict.fromkeys([*(f for taps in self._taps for f in taps), *schedules]))
        self._X = dataset.signals.features(self._features, dataset.train.ticks, dataset.timing.window)
        self._means = dict(zip(self._features, np.nanmean(self._X, axis=0).tolist(), strict=True))

    def remainder(self) -> Dataset:
        dataset, recipe = self._dataset, self._dataset.recipe
        gone = {name for gain in self._gains for name in (gain.input, *gain.results)}
        gone |= {tag for gain in self._gains for tag in loop_tags(gain.setpoint, gain.automatic)}
        # A derived tag, such as ammonia over gas, would bring a moved input back in.
        names = tuple(
            name for name in dataset.candidates if gone.isdisjoint([name, *sources_of(recipe, name)])
        )
        if not names:
            names, mean = (self._gains[0].input,), (Member(kind="mean", weight=1),)
            recipe = replace(recipe, inputs=names, blend=mean, selection=None, lags=(0,), tags={})
        recipe = replace(recipe, inputs=recipe.inputs and names)
        later = dataset.signals.features(self._features, dataset.test.ticks, dataset.timing.window)
        train, test = self._left_of(dataset.train, self._X), self._left_of(dataset.test, later)
        return dataclasses.replace(dataset, recipe=recipe, candidates=names, train=train, test=test)

    def _left_of(self, labels: Labels, X: Floats) -> Labels:
        values = labels.values - sum(one.predict(X) for one in self._responses(self._features))
        usable = np.isfinite(values)
        if (sound := self._dataset.signals.sound(self._features, labels.ticks)).mean() > 0.8:
            usable &= sound
        return Labels(labels.ticks, values)[usable]

    def around(self, rest: FittedModel) -> FittedModel:
        """The whole model, from that of the remainder. The held features come after its own."""
        train, own = self._dataset.train, rest.rows.features
        added = [column for column, feature in enumerate(self._features) if feature not in own]
        features = (*own, *(self._features[column] for column in added))
        responses, places = self._responses(features), train.ticks.searchsorted(rest.rows.ticks)
        removed = {why: train[train.ticks.searchsorted(out.ticks)] for why, out in rest.rows.removed.items()}
        X = np.column_stack([rest.rows.X, self._X[places][:, added]])
        rows = Rows(features, rest.rows.ticks, X, train.values[places], removed)

        def remainder(whole: Rows) -> Rows:
            y = whole.y - sum(response.predict(whole.X) for response in responses)
            return dataclasses.replace(whole.columns(range(len(own))), y=y)

        def held(stack: Any) -> Held:
            wider = copy.copy(stack)
            wider.width = len(features)
            return Held(wider, responses)

        reweigh = rest.reweigh
        return dataclasses.replace(
            rest,
            recipe=self._recipe(rest.recipe, rows.inputs),
            rows=rows,
            fit=lambda whole: held(rest.fit(remainder(whole))),
            estimator=held(rest.estimator),
            held_out=rest.held_out + rows.y - rest.rows.y,
            reweigh=(lambda whole: self.around(reweigh(remainder(whole)))) if reweigh else None,
        )

    def _recipe(self, filled: Recipe, inputs: list[str]) -> Recipe:
        """A response is identified anew at each training, so it is written as it was given."""
        given, tags = self._dataset.recipe, dict(filled.tags)
        for gain in self._gains:
            rules = given.tags[gain.input]
            tags[gain.input] = rules if rules.filters or rules.lags else replace(rules, lags=given.lags)
        return replace(filled, inputs=tuple(inputs), tags=given.tags | tags, lags=given.lags and filled.lags)

    def _as_seen(self, gain: Gain) -> dict[Feature, float]:
        """The response's weights by feature: on the nearest of those that the recipe gives, if it does."""
        dead_time = self._dataset.timing.ticks(self._dataset.recipe.tags[gain.input].dead_time)
        given, taps = given_features(self._dataset, gain.input, dead_time), dict[Feature, float]()
        for feature, weight in zip(map(self._ahead, gain.features), gain.weights, strict=True):
            if given:
                gaps = [abs(other.lag + other.tau - feature.lag - feature.tau) for other in given]
                feature = given[int(np.argmin(gaps))]
            taps[feature] = taps.get(feature, 0.0) + weight
        return taps

    def _ahead(self, feature: Feature) -> Feature:
        """Over a horizon, an input is taken to stay as it is."""
        return replace(feature, lag=max(feature.lag - self._dataset.timing.horizon, 0))

    def _responses(self, features: Sequence[Feature]) -> list[Response]:
        responses = []
        for gain, taps in zip(self._gains, self._taps, strict=True):
            weights = np.array([taps.get(feature, 0.0) for feature in features])
            offset = -sum(weight * self._means[feature] for feature, weight in taps.items())
            if gain.schedule and gain.schedule.is_ratio:
                offset = 0.0
            column = features.index(self._ahead(gain.schedule.feature)) if gain.schedule else 0
            responses.append(Response(weights, offset, gain.schedule, column))
        return responses
