"""What an engineer should know about the data before trusting the sensor."""

import numpy as np

from softgauge_edge.settings.durations import format_duration
from softgauge_trainer.preparation.compression import resolution_of
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.purges import as_flag
from softgauge_trainer.preparation.screening import OF_THE_TARGET, resembles
from softgauge_trainer.training.effects import Effect
from softgauge_trainer.training.fitted import FittedModel

IMPORTANT = 0.05


def findings(dataset: Dataset, model: FittedModel, effects: list[Effect]) -> list[str]:
    history, timing, rows, target = dataset.history, dataset.timing, model.rows, dataset.recipe.target
    twins = [f"{name} was left out: {why}." for name, why in dataset.unfit.items() if why in OF_THE_TARGET]
    found = [*dataset.notes, *twins]
    if dataset.recipe.secondary and not model.recipe.secondary:
        found.append(
            f"{dataset.recipe.secondary} is not used as a secondary measurement. It does not mirror the "
            "target, tells too little before the analyser does, or has too few valid readings."
        )
    for effect in effects:
        name = effect.input
        if name == target or name in dataset.leaks:
            continue
        values = model.signals.values[rows.ticks + timing.lead, model.signals.column(name)]
        if resembles(values[np.isfinite(values)], rows.y[np.isfinite(values)]):
            found.append(
                f"{name} looks like a twin of the target. If it measures the same thing, or is computed from "
                "it, it will fail along with it: leave it out with --exclude."
            )
        if history.find(name) and history.find(target) and as_flag(history, target, name) is not None:
            found.append(
                f"{target} leaves its range whenever {name} is set, and the estimate does too. If that "
                "flag marks a purge or flush of the instrument, give the target a `valid_when` in the recipe."
            )
        resolution = resolution_of(history, name) if history.timed and history.find(name) else None
        response = max(effect.dead_time + effect.time_constant, 1) * timing.period
        if (
            resolution
            and effect.importance > IMPORTANT
            and resolution > 1.5 * response
            and not history.on_change(name)
        ):
            found.append(
                f"The history of {name} has a real point only every {format_duration(resolution)}, "
                f"coarser than its effect, which takes {format_duration(response)}. Compression or "
                "interpolation hides faster moves that the gateway will see: export it finer."
            )
    return found
