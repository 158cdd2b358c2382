"""The model that a sensor falls back on while an analyser among its inputs is out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.spec import Fallback
from softgauge_trainer.auto.members import fit_blend
from softgauge_trainer.models import Columns
from softgauge_trainer.numerics.figures import bound_90
from softgauge_trainer.preparation.ranges import memory
from softgauge_trainer.preparation.rows import Rows
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.recipe import Member, Recipe
from softgauge_trainer.training.effects import wrong_signs
from softgauge_trainer.training.fitted import held_out

MEMBERS: tuple[Member, ...] = (
    Member(kind="dynamic", weight=0.5, drift=30),
    Member(kind="kernel", weight=0.5, drift=30),
)
SIGNED = (Member(kind="signed", weight=1, drift=30),)


@dataclass(frozen=True)
class Standby:
    model: Any
    settings: Fallback


def without_analysers(rows: Rows, signals: Signals) -> Ints:
    """The columns whose inputs are no analysers."""
    return np.flatnonzero([signals.input(feature.input).ride_through is None for feature in rows.features])


def fit_standby(rows: Rows, estimates: Floats, signals: Signals, recipe: Recipe) -> Standby | None:
    """`estimates` are the main model's held-out ones."""
    columns = without_analysers(rows, signals)
    if len(columns) in (0, len(rows.features)):
        return None

    own, signs, members = rows.columns(columns), recipe.signs, MEMBERS

    def fit(part: Rows) -> Any:
        return fit_blend(members, part, signs, recipe.seed)

    # Without the analyser that a controller acts on, its valve stands in for it, and its gain can reverse.
    if wrong_signs(model := fit(own), own, signs):
        members = SIGNED
        model = fit(own)
    gaps = estimates - held_out(fit, own)
    gaps = gaps[np.isfinite(gaps)]
    half_width = max(bound_90(gaps), 0.5 * bound_90(estimates - rows.y))
    settings = Fallback(half_width=half_width, memory=memory(gaps) * rows.spacing)
    return Standby(Columns(model, columns), settings)
