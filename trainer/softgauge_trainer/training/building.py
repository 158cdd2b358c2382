"""A fitted model, and everything that the gateway needs around it, put into one sensor file."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import (
    FORMAT,
    NORMAL_90,
    Budget,
    Difficulty,
    Input,
    Reference,
    Secondary,
    Sensor,
    Tag,
    reference_kind,
)
from softgauge_edge.sensor.tags import running_input, tags_of
from softgauge_edge.settings.durations import to_ns
from softgauge_export import export_sensor
from softgauge_trainer.gains.held import Held
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.figures import conformal_quantile, rmse
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.ranges import usual_range
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.preparation.timing import LAG_SHARE
from softgauge_trainer.recipes.file import as_table
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.training.ageing import REMOTE, find_trend, find_wander, learn_ageing
from softgauge_trainer.training.correction import (
    INSTRUMENT_SECONDS,
    Errors,
    bounds,
    correction_basis,
    left_by_references,
    tune_correction,
)
from softgauge_trainer.training.difficulty import learn_difficulties
from softgauge_trainer.training.doubts import sensitivities, usual_effect
from softgauge_trainer.training.liveness import learn_liveness
from softgauge_trainer.training.outages import outage_quantiles
from softgauge_trainer.training.punctuality import learn_punctuality
from softgauge_trainer.training.rarity import rare_ends
from softgauge_trainer.training.riding import fit_fallback, without_analysers
from softgauge_trainer.training.secondary import secondary_shifts
from softgauge_trainer.training.watching import Watch

REJOIN_SECONDS, REJOIN_TICKS = 20, 3
DIRECTIONS = 6
FITTED_ROWS = 1000
SLOW_ANALYSER_CALM = 12
DISAGREEMENT = 0.4
NEGLIGIBLE, WORTHLESS = 0.05, 0.25
"""Shares of the half-width that the mean would have as an estimate."""


class SensorBuilder:
    """`estimates` and the members' `disagreement` are held-out ones for `rows`: they calibrate the budget.

    `moved` are the gains of the inputs that the plant moves.
    """

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        signals: Signals,
        rows: Rows,
        model: Any,
        estimates: Floats,
        disagreement: Floats | None = None,
        moved: Sequence[Gain] = (),
        secondary: Secondary | None = None,
    ) -> None:
        timing, history = dataset.timing, dataset.history
        self._dataset, self._recipe, self._signals, self._rows = dataset, recipe, signals, rows
        self._known, self._spread = np.isfinite(estimates), float(rows.y.std())
        self.heads: dict[str, Any] = {"value": model}
        noise = np.zeros(len(rows))
        if disagreement is not None and (head := getattr(model, "disagreement", None)):
            self.heads["spread"], noise = head, DISAGREEMENT * disagreement**2
        self._errors = Errors(rows.ticks[self._known], (rows.y - estimates)[self._known], noise[self._known])
        self._own_errors = self._errors
        """Before any secondary measurement."""
        few = rows[evenly(len(rows), FITTED_ROWS)]
        self._fitted_ticks, self._fitted_errors = few.ticks, few.y - model.predict(few.X)
        often = (timing.every or np.inf) * timing.period < INSTRUMENT_SECONDS
        self._instrument = often or dataset.target.input.kind == "analyser"
        limit, drift = bounds(self._errors, self._spread, self._instrument)
        given = recipe.reference
        self._limits = limit if given.limit is None else given.limit, given.drift or drift
        if fallback := fit_fallback(model, rows, estimates, signals, recipe):
            self.heads["fallback"] = fallback.model

        names = dict.fromkeys([*rows.inputs, *(recipe.watch or ()), *recipe.states])
        # With nothing to fall back on, an analyser is held like any other input.
        plain = [
            signals.input(n) if fallback else replace(signals.input(n), ride_through=None) for n in names
        ]
        watch, half_width = (
            Watch(dataset, recipe, signals, plain, int(rows.ticks[-1]), moved),
            conformal_quantile(self._errors.values),
        )
        gains = sensitivities(model, rows)
        for name, gain in fallback.sensitivities.items() if fallback else ():
            gains[name] = max(gains[name], gain)
        inputs = watch.learn(gains, partial(usual_effect, model, rows), half_width)
        secondary = secondary and self._hear(secondary, watch)
        self.recipe = recipe = replace(recipe, secondary=secondary and secondary.input)
        difficulties = self._learn_difficulties(watch)
        reference = self._reference(moved) if timing.every else None
        switch = [running_input(recipe.running)] if recipe.running else []
        riding = fallback or (reference and reference.kind == "analyser")
        target_tags = tags_of([dataset.target.input])
        self.spec = Sensor(
            format=FORMAT,
            target=recipe.target,
            unit=recipe.unit
            or ("" if dataset.target.input.probes[0].derived else history.unit(target_tags[0]) or ""),
            period=timing.period,
            timed=history.timed,
            aggregate=recipe.aggregate,
            hold=timing.hold,
            horizon=timing.horizon,
            analyser_delay=timing.analyser_delay,
            tags=_describe(dataset, [*inputs, *switch]),
            reference_tags=_describe(dataset, [reference.input] if reference else []),
            inputs=inputs,
            features=rows.features,
            running=recipe.running,
            witnesses=watch.witnesses(inputs, secondary),
            recent=watch.recent,
            half_width=half_width,
            budget=self._budget(difficulties, half_width),
            minimum=recipe.minimum,
            maximum=recipe.maximum,
            fallback=fallback.settings if fallback else None,
            secondary=secondary,
            rejoin=max(REJOIN_TICKS, REJOIN_SECONDS / timing.period) if riding else 0.0,
            reference=reference,
            recipe=as_table(replace(recipe, output=None), lambda path: Path(path).name),
        )

    def export(self, figures: dict[str, float | None], gains: dict[str, Any] | None = None) -> bytes:
        error = figures.get("test_rmse") or rmse(self._errors.values)
        spec = replace(self.spec, figures=figures, gains=gains or {})
        return export_sensor(spec, self.heads, self._rows.X, self._spread, error)

    def _hear(self, secondary: Secondary, watch: Watch) -> Secondary | None:
        """Takes its shifts off the errors. None if this sensor cannot read its tag."""
        if (readings := watch.further.fresh(secondary.input)) is None:
            return None
        rows, timing = self._rows, self._dataset.timing
        shifts = secondary_shifts(secondary, readings, self.heads["value"], self._signals, rows, timing)
        self._errors = self._errors._replace(values=self._errors.values - shifts[self._known])
        self._fitted_errors -= shifts[rows.ticks.searchsorted(self._fitted_ticks)]
        return secondary

    def _learn_difficulties(self, watch: Watch) -> tuple[Difficulty, ...]:
        """They join the errors' noise, on which the correction and the interval are then calibrated."""
        errors, rows, table = self._errors, self._rows, watch.table(self._rows.ticks)
        judged = table[self._known]
        left = left_by_references(errors, self._dataset.timing)
        # References take out much of the error that the members' disagreement foretells.
        share = float(np.mean(left**2)) / errors.square
        self._disagreement, known = DISAGREEMENT * share * ("spread" in self.heads), errors.noise * share

        def doubt(name: str, offset: float) -> float:
            effect = usual_effect(self.heads["value"], rows, name, offset) if name in rows.inputs else 0.0
            return share * min(effect / NORMAL_90, self._spread) ** 2

        by_row = np.interp(rows.ticks, self._fitted_ticks, self._fitted_errors)
        by_row[self._known] = errors.values
        by_row = left_by_references(Errors(rows.ticks, by_row, np.zeros(len(rows))), self._dataset.timing)
        rare = rare_ends(table, watch.reaches, by_row, self._known, doubt)
        known = known + sum(variance * part.shares(judged) for part, variance in rare.items())
        difficulties, added = learn_difficulties(judged, left, known)
        self._errors = errors._replace(noise=known + added, explained=float(added.mean()))
        return *difficulties, *(part.described(table, variance) for part, variance in rare.items())

    def _budget(self, difficulties: tuple[Difficulty, ...], half_width: float) -> Budget:
        dataset, recipe, errors = self._dataset, self._recipe, self._errors
        wander = find_wander(errors, self._spread, dataset.history.timed)
        ageing, guess = None, NORMAL_90 * self._spread
        if not dataset.timing.every:
            last = dataset.first + int(self._rows.ticks[-1]) if dataset.history.timed else None
            gain = self._basis(0 if wander.reach else None)
            trend = 0.0 if last is None else find_trend(self._fitted_ticks, self._fitted_errors)
            ageing = learn_ageing(
                errors, wander, gain, self._spread, dataset.timing.period, last, self._limits, trend
            )
        return Budget(
            negligible=min(NEGLIGIBLE * guess, (recipe.tolerance or np.inf) / 2),
            worthless=max(WORTHLESS * guess, half_width),
            disagreement=self._disagreement,
            difficulties=difficulties,
            remoteness=0.0 if dataset.timing.every else REMOTE * wander.reach,
            unknown=max(guess, 2 * half_width),
            patient=True,
            accuracy=recipe.reference.accuracy or 0.0,
            timing=LAG_SHARE * dataset.timing.analyser_delay,
            tolerance=recipe.tolerance,
            ageing=ageing,
        )

    def _basis(self, directions: int | None) -> Floats:
        """Gives the graph a `basis` of the gain and so many directions. Returns its held-out rows."""
        usable = without_analysers(self._rows, self._signals)
        if isinstance(model := self.heads["value"], Held):
            # References taken in a closed loop would teach the correction to undo the plant's gain.
            usable = np.setdiff1d(usable, model.columns)
        if directions is None or not len(usable):
            return np.empty((self._known.sum(), 0))
        self.heads["basis"] = correction_basis(self._rows, usable, directions)
        return self.heads["basis"].predict(self._rows.X[self._known])

    def _reference(self, moved: Sequence[Gain]) -> Reference:
        dataset, rows, known = self._dataset, self._rows, self._known
        timing, directions = dataset.timing, self._basis(DIRECTIONS)
        every, target = timing.every or 1, dataset.target.input
        # Between occasional results nothing changes, which is no sign of a frozen instrument.
        probes = tuple(
            replace(probe, frozen=max(probe.frozen, 3 * every))
            if probe.frozen is not None and every > 1
            else probe
            for probe in target.probes
        )
        kind, errors, measured = reference_kind(target), self._errors, rows.y[known]
        correction = tune_correction(errors, directions, timing, kind, self._limits, self._recipe.seed)
        if kind == "analyser":
            correction = replace(correction, outage=outage_quantiles(errors, directions, timing, correction))
        liveness = punctuality = None
        if self._instrument and timing.window == 1 and self._recipe.target not in rows.inputs:
            reaction = min((gain.reaction for gain in moved if gain.held), default=None)
            liveness = learn_liveness(self._own_errors, measured, timing, reaction)
            if timing.online and self._recipe.model.kind != "jit":
                punctuality = learn_punctuality(self._own_errors, measured, timing)
        if self._instrument and kind == "laboratory":
            correction = replace(correction, calm=SLOW_ANALYSER_CALM)
        return Reference(
            input=replace(target, probes=probes),
            every=every,
            delay=timing.delay,
            window=timing.window,
            on_change=dataset.target.lively,
            correction=correction,
            liveness=liveness,
            punctuality=punctuality,
        )


def _describe(dataset: Dataset, inputs: Iterable[Input]) -> tuple[Tag, ...]:
    """Each tag as it was while the unit ran, since a range that reaches down to a shutdown checks nothing."""
    history, running, tags = dataset.history, dataset.signals.running, []
    for name in tags_of(list(inputs)):
        times, values = history.samples(name)
        ticks = -(-times // to_ns(dataset.timing.period)) - dataset.first
        values = values[np.isfinite(values) & running.take(ticks, mode="clip")]
        tag = Tag(name=name, unit=history.unit(name) or "")
        if len(values):
            low, high = usual_range(values)
            tag = replace(tag, low=low, high=high, mean=float(values.clip(low, high).mean()))
        tags.append(tag)
    return tuple(tags)
