"""One model to tune: its rows, what the recipe fixed, and the search over the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.models import ARDRidge
from softgauge_trainer.numerics.minimising import minimise
from softgauge_trainer.settings.model import ModelSettings
from softgauge_trainer.tuning.validation import Sample

WIDTHS_PER_DECADE = 16
SMALL_SWARM = 10
"""Particles and generations where every trial is a fit, unless the recipe gives them."""

Ranges = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Choice:
    parameters: dict[str, Any]
    rmse: float | None = None
    curves: dict[str, list[float]] = field(default_factory=dict)
    """Validation errors for the report. Like `rmse`, they are of the scaled target."""


@dataclass(frozen=True)
class TuningJob:
    settings: ModelSettings
    X: Floats
    y: Floats
    gap: int
    steps: int
    seed: int
    progress: Callable[[float], None]
    linear: ARDRidge
    """Not fitted. It knows each column's input and delay."""

    def sample(self, rows: int, cells: int = 10**7) -> Sample:
        """At most this many rows, and fewer of a wide table."""
        return Sample.of(self.X, self.y, self.gap, min(rows, max(cells // self.X.shape[1], 500)))

    def search(
        self, error: Callable[..., float], ranges: Ranges, start: dict[str, float] | None = None
    ) -> Choice:
        """Minimises `error(**parameters)` over those not given, on a log scale.

        `start` marks an error that takes a whole fit to learn: the search then begins there, or with a
        smaller swarm.
        """
        settings = self.settings
        given = {name: value for name, value in settings.given().items() if name in ranges}
        free = {name: settings.bounds.get(name, ranges[name]) for name in ranges if name not in given}
        remembered = cache(error)

        def parameters(point: Floats) -> dict[str, float]:
            return {name: _rounded(name, at, *free[name]) for name, at in zip(free, point, strict=True)}

        found = minimise(
            lambda point: remembered(**given, **parameters(point)),
            [(np.log10(low), np.log10(high)) for low, high in free.values()],
            settings.tuner,
            self.seed,
            particles=settings.particles or (SMALL_SWARM if start else None),
            generations=settings.generations or (SMALL_SWARM if start else None),
            start=[np.log10(start[name]) for name in free] if start else None,
            progress=self.progress,
        )
        return Choice(given | parameters(found.x), found.value, {"convergence": list(found.trace)})


def _rounded(name: str, exponent: float, low: float, high: float) -> float:
    """Two digits suit a recipe, and let a search meet points that it knows. Each new width costs most."""
    if name == "width":
        exponent = round(exponent * WIDTHS_PER_DECADE) / WIDTHS_PER_DECADE
    return float(np.clip(float(f"{10**exponent:.2g}"), low, high))
