"""The model that a sensor falls back on while an analyser among its inputs is out."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.spec import NORMAL_90, Fallback
from softgauge_trainer.auto.members import MOST_ROWS, fit_blend
from softgauge_trainer.gains.held import Held
from softgauge_trainer.models import Columns
from softgauge_trainer.numerics.figures import conformal_quantile
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.preparation.rows import FOLDS, Rows
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.recipes.recipe import Member, Recipe
from softgauge_trainer.training.correction import DRIFT_ERRORS
from softgauge_trainer.training.doubts import sensitivities
from softgauge_trainer.training.effects import wrong_signs
from softgauge_trainer.training.fitted import held_out

MEMBERS: tuple[Member, ...] = (
    Member(kind="dynamic", weight=0.5, drift=30),
    Member(kind="kernel", weight=0.5, drift=30),
)
SIGNED = (Member(kind="signed", weight=1, drift=30),)
GAP_FOLDS = 2
"""Of a long history, these show the gap between the two models well enough."""


@dataclass(frozen=True)
class FallbackModel:
    model: Any
    settings: Fallback
    sensitivities: dict[str, float]


def without_analysers(rows: Rows, signals: Signals) -> Ints:
    """The columns whose inputs are no analysers."""
    return np.flatnonzero([signals.input(feature.input).kind == "tag" for feature in rows.features])


def fit_fallback(
    main: Any, rows: Rows, estimates: Floats, signals: Signals, recipe: Recipe
) -> FallbackModel | None:
    """`estimates` are the `main` model's held-out ones. It keeps the gains to which that one is held."""
    columns = without_analysers(rows, signals)
    if len(columns) in (0, len(rows.features)):
        return None

    own, signs, members = rows.columns(columns), recipe.signs, MEMBERS

    def fit(part: Rows) -> Any:
        blend = partial(fit_blend, members, signs=signs, seed=recipe.seed)
        return main.refitted(part, columns, blend) if isinstance(main, Held) else blend(part)

    # Without the analyser that a controller acts on, its valve stands in for it, and its gain can reverse.
    if wrong_signs(model := fit(own), own, signs):
        members = SIGNED
        model = fit(own)
    gaps = estimates - held_out(fit, own, GAP_FOLDS if len(own) > MOST_ROWS else FOLDS)
    gaps = gaps[np.isfinite(gaps)]
    half_width = max(conformal_quantile(gaps), 0.5 * conformal_quantile(estimates - rows.y))
    echoes = recipe.target in rows.inputs
    drift = max(DRIFT_ERRORS[True] * half_width / NORMAL_90, 0.25 * float(rows.y.std())) if echoes else None
    settings = Fallback(
        drift=drift,
        half_width=half_width,
        memory=memory(gaps) * rows.spacing,
    )
    return FallbackModel(Columns(model, columns), settings, sensitivities(model, own))
