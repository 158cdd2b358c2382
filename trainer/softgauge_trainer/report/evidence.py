"""What a report is made from, whether a training left it or a later evaluation."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history import History
from softgauge_trainer.preparation.dataset import Labels
from softgauge_trainer.recipes.recipe import Recipe
from softgauge_trainer.report.overlap import key_values, seen_before, seen_in_any_order
from softgauge_trainer.report.timeline import wall_clock
from softgauge_trainer.training.baselines import reads_target
from softgauge_trainer.training.effects import Effect
from softgauge_trainer.training.trial import Trial

if TYPE_CHECKING:
    from softgauge_trainer.training.pipeline import Training


def dated(history: History) -> bool:
    """False for rows that came without times, and were given some that count from 1970."""
    return history.timed and not 0 <= history.start <= to_ns(history.period or 0)


@dataclass(frozen=True)
class Evidence:
    sensor: SensorFile
    recipe: Recipe
    history: History
    trial: Trial
    baselines: dict[str, Floats]
    """What simpler means would have said, for each of the trial's measurements."""
    effects: list[Effect]
    removed: dict[str, Labels]
    """Measurements left out, by cause."""
    warnings: list[str]
    leaks: dict[str, str]
    """How each tag that is known to come from the target does so."""
    missing: dict[str, float]
    """The share of the measurements at which each input had no value."""
    training: "Training | None" = None

    @property
    def spec(self) -> Sensor:
        return self.sensor.spec

    @cached_property
    def figures(self) -> dict[str, float | None]:
        return self.trial.figures(self.recipe.tolerance)

    @cached_property
    def errors(self) -> Floats:
        """Estimate minus measurement. NaN where the estimate was bad."""
        return self.trial.estimated - self.trial.measured

    @cached_property
    def ticks(self) -> Ints:
        """Those of the estimates that were measured."""
        return self.trial.estimates.first + self.trial.rows

    @cached_property
    def seen(self) -> Bools:
        """The measurements that the sensor was trained on."""
        if self.training:
            return np.zeros(len(self.ticks), dtype=bool)
        spec, measured = self.spec, self.trial.measured
        seen = seen_before(spec, self.ticks, measured, dated(self.history))
        if spec.landmark_rows and len(seen) and not seen.any():
            return seen_in_any_order(spec, key_values(spec, self.history, self.ticks, measured))
        return seen

    @cached_property
    def spacing(self) -> float:
        """The usual ticks between measurements."""
        return float(np.median(np.diff(self.ticks))) if len(self.ticks) > 1 else np.inf

    @property
    def declared_signs(self) -> dict[str, str]:
        return {name: rules.sign for name, rules in self.recipe.tags.items() if rules.sign}

    @property
    def wrong_signs(self) -> list[str]:
        return [e.input for e in self.effects if {e.sign, self.declared_signs.get(e.input)} == {"+", "-"}]

    @property
    def reads_target(self) -> bool:
        return reads_target(self.spec)

    @property
    def dynamic(self) -> bool:
        """Whether any input acts through a lag or a filter."""
        return any(feature.lag or feature.tau for feature in self.spec.features)

    def instants(self, ticks: Ints) -> Ints:
        return ticks * to_ns(self.trial.timing.period)

    def times(self, ticks: Ints) -> Ints:
        """The UTC milliseconds that these ticks' estimates are for. Independent samples have row numbers."""
        return self.instants(ticks + self.spec.horizon) // 10**6 if self.history.timed else ticks

    def clock(self, ticks: Ints) -> Ints:
        """The same, on the plant's wall clock."""
        return wall_clock(self.history, self.times(ticks))

    def stretch(self, ticks: Ints) -> str:
        """From the first to the last of them, in words."""
        first, last = self.clock(ticks[[0, -1]])
        if not self.history.timed:
            return f"rows {first:,} to {last:,}"
        return " to ".join(str(np.datetime64(int(end), "ms"))[:16].replace("T", " ") for end in (first, last))
