"""Designing a sensor with the kind of model that the engineer named."""

from collections.abc import Callable

from msgspec.structs import replace

from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.progress import Progress
from softgauge_trainer.training.design import Candidate, Design, held_out
from softgauge_trainer.training.figures import rmse
from softgauge_trainer.training.rows import FOLDS, Rows, gather
from softgauge_trainer.training.structure import Structure
from softgauge_trainer.tuning import fit_model
from softgauge_trainer.tuning.fitting import Fitted
from softgauge_trainer.tuning.settings import ModelSettings

SLOW_KINDS = ("lstm", "bp", "jit")
"""These validate on one fold, and not on all."""


def design_named(dataset: Dataset, structure: Structure, progress: Progress) -> Design:
    recipe = structure.recipe
    rows = gather(dataset, structure.signals, structure.features, dataset.train)
    steps = len(rows.features) // len(rows.inputs)

    def fitted(settings: ModelSettings, part: Rows, report: Callable[[float], None] | None = None) -> Fitted:
        return fit_model(
            settings,
            part.X,
            part.y,
            gap=part.gap,
            steps=steps,
            seed=recipe.seed,
            progress=report,
        )

    tuned = fitted(recipe.model, rows, lambda share: progress(f"Fitting {recipe.model.kind}", share))

    def fit(part: Rows) -> object:
        return fitted(tuned.settings, part).model

    progress("Validating", 0)
    estimates = held_out(fit, rows, 1 if recipe.model.kind in SLOW_KINDS else FOLDS)
    return Design(
        replace(recipe, model=tuned.settings),
        structure.signals,
        rows,
        fit,
        tuned.model,
        estimates,
        (Candidate(recipe.model.kind, rmse(estimates - rows.y), 1.0),),
        structure.views | tuned.views,
    )
