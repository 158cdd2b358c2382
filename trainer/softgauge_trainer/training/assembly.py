"""A fitted model, and everything that the gateway needs around it, put into one sensor file."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats
from softgauge_edge.durations import to_ns
from softgauge_edge.engine.inputs import running_input
from softgauge_edge.engine.readings import tags_of
from softgauge_edge.sensor.spec import FORMAT, Input, Reference, Sensor, Tag
from softgauge_export import export_sensor
from softgauge_trainer.numerics.figures import bound_90, rmse
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.ranges import usual_range
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.recipe import Recipe
from softgauge_trainer.recipe_file import as_table
from softgauge_trainer.training.correction import correction_basis, tune_correction
from softgauge_trainer.training.envelope import learn_envelope
from softgauge_trainer.training.refilling import with_refill
from softgauge_trainer.training.riding import fit_standby, without_analysers

REJOIN_SECONDS, REJOIN_TICKS = 20, 3


class Assembly:
    """`estimates` are held-out ones for `rows`: they size the interval and tune the correction."""

    def __init__(
        self, dataset: Dataset, recipe: Recipe, signals: Signals, rows: Rows, model: Any, estimates: Floats
    ) -> None:
        timing, history = dataset.timing, dataset.history
        self._rows, self._errors = rows, rows.y - estimates
        self.heads: dict[str, Any] = {"value": model}
        standby = fit_standby(rows, estimates, signals, recipe)
        if standby:
            self.heads["fallback"] = standby.model
        reference = self._reference(dataset, recipe, signals) if timing.every else None

        names = list(dict.fromkeys([*rows.inputs, *(recipe.watch or ()), *recipe.states]))
        inputs = tuple(with_refill(signals.input(name), model, rows, rmse(self._errors)) for name in names)
        if not standby:
            # With nothing to fall back on, an analyser is held like any other input.
            inputs = tuple(replace(input, ride_through=None) for input in inputs)
        switch = [running_input(recipe.running)] if recipe.running else []
        riding = standby or (reference and reference.input.ride_through is not None)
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
            envelope=learn_envelope(signals, [name for name in names if name != recipe.target], rows, model),
            half_width=bound_90(self._errors),
            minimum=recipe.minimum,
            maximum=recipe.maximum,
            fallback=standby.settings if standby else None,
            rejoin=max(REJOIN_TICKS, REJOIN_SECONDS / timing.period) if riding else 0.0,
            reference=reference,
            recipe=as_table(replace(recipe, output=None), lambda path: Path(path).name),
        )

    def export(self, figures: dict[str, float | None]) -> bytes:
        error = figures.get("test_rmse") or rmse(self._errors)
        spec = replace(self.spec, figures=figures)
        return export_sensor(spec, self.heads, self._rows.X, float(self._rows.y.std()), error)

    def _reference(self, dataset: Dataset, recipe: Recipe, signals: Signals) -> Reference:
        timing, rows, known = dataset.timing, self._rows, np.isfinite(self._errors)
        usable = without_analysers(rows, signals)
        directions = np.empty((known.sum(), 0))
        if len(usable):
            self.heads["basis"] = correction_basis(rows, usable)
            directions = self.heads["basis"].predict(rows.X[known])
        spread = float(rows.y.std())
        correction = tune_correction(
            rows.ticks[known], self._errors[known], directions, timing, spread, recipe.seed
        )
        given = {name: getattr(recipe.reference, name) for name in ("limit", "drift")}
        every, target = timing.every or 1, dataset.target.input
        # Between occasional results nothing changes, which is no sign of a frozen instrument.
        probes = tuple(
            replace(probe, frozen=max(probe.frozen, 3 * every))
            if probe.frozen is not None and every > 1
            else probe
            for probe in target.probes
        )
        return Reference(
            input=replace(target, probes=probes),
            every=every,
            delay=timing.delay,
            window=timing.window,
            on_change=dataset.target.lively,
            correction=replace(
                correction, **{name: value for name, value in given.items() if value is not None}
            ),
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
