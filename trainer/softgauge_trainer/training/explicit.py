"""Fitting the kind of model that the engineer named."""

from collections.abc import Callable

from msgspec.structs import replace

from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.rows import FOLDS, Rows, gather
from softgauge_trainer.progress import Progress
from softgauge_trainer.settings.model import ModelSettings
from softgauge_trainer.training.features import FeatureSet
from softgauge_trainer.training.fitted import Candidate, FittedModel, held_out
from softgauge_trainer.tuning import fit_model
from softgauge_trainer.tuning.fitting import Fitted


def fit_named(dataset: Dataset, feature_set: FeatureSet, progress: Progress) -> FittedModel:
    recipe = feature_set.recipe
    rows = gather(dataset, feature_set.signals, feature_set.features, dataset.train)
    steps = len(rows.features) // len(rows.inputs)

    def fitted(settings: ModelSettings, part: Rows, report: Callable[[float], None] | None = None) -> Fitted:
        return fit_model(
            settings,
            part.X,
            part.y,
            gap=part.gap,
            steps=steps,
            groups=rows.groups,
            delays=rows.delays,
            seed=recipe.seed,
            progress=report,
        )

    tuned = fitted(recipe.model, rows, lambda share: progress(f"Fitting {recipe.model.kind}", share))

    def fit(part: Rows) -> object:
        return fitted(tuned.settings, part).model

    progress("Validating", 0)
    estimates = held_out(fit, rows, 1 if recipe.model.facts.slow else FOLDS)
    return FittedModel(
        replace(recipe, model=tuned.settings),
        feature_set.signals,
        rows,
        fit,
        tuned.model,
        estimates,
        (Candidate(recipe.model.kind, rmse(estimates - rows.y), 1.0),),
        feature_set.views | tuned.views,
    )
