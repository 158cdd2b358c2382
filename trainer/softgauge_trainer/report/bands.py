"""Errors across the operating range: in bands of load, and of the target itself."""

import re
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import Tag
from softgauge_trainer.numerics.figures import accuracy
from softgauge_trainer.preparation.ranges import CLIP_MARGIN, widened
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.words import number

FEWEST = 10
"""Measurements in a band, for it to be judged."""
MANY = 200
REQUIRED_SHARE = 0.9
"""Of errors, within the tolerance."""
_LOAD = re.compile(r"(?<![a-z])(load|mw)(?![a-z])|负荷|功率", re.IGNORECASE)


@dataclass(frozen=True)
class Band:
    low: str
    high: str
    """As they are written. An open end is empty."""
    rows: int
    figures: dict[str, float | None]
    met_at: float = 0.0
    """The least tolerance that it meets."""

    @property
    def limits(self) -> str:
        if self.low and self.high:
            return f"{self.low} to {self.high}"
        return f"at least {self.low}" if self.low else f"under {self.high}"

    @property
    def judged(self) -> bool:
        return self.rows >= FEWEST


@dataclass(frozen=True)
class Banding:
    name: str
    unit: str
    bands: list[Band]

    def where(self, band: Band) -> str:
        return f"{self.name} is {band.limits} {self.unit}".strip()

    def untested(self) -> list[str]:
        """Where there are too few measurements, with neighbouring bands as one."""
        runs = [list(run) for judged, run in groupby(self.bands, lambda band: band.judged) if not judged]
        return [self.where(replace(run[0], high=run[-1].high)) for run in runs]


def least_tolerance(errors: Floats) -> float:
    sizes = np.abs(errors[np.isfinite(errors)])
    return float(np.quantile(sizes, REQUIRED_SHARE, method="inverted_cdf")) if len(sizes) else 0.0


def operating_range(evidence: Evidence) -> list[Banding]:
    spec, measured = evidence.spec, evidence.trial.measured
    known = measured if evidence.training is None else evidence.training.dataset.labels.values
    bandings = [_banding(evidence, spec.target, spec.unit, measured, *np.quantile(known, [0.01, 0.99]))]
    if tag := _load(evidence):
        times, values = evidence.history.signal(tag.name)
        load = np.append(np.nan, values)[times.searchsorted(evidence.instants(evidence.ticks), "right")]
        if np.isfinite(load).any():
            # The training range, so that a band which the test never visited shows as empty.
            low, high = np.nanquantile(load, [0.01, 0.99])
            input = next((input for input in spec.inputs if input.name == tag.name), None)
            if input and input.clip:
                low, high = widened(*input.clip, -CLIP_MARGIN / (1 + 2 * CLIP_MARGIN))
            bandings.insert(0, _banding(evidence, tag.name, tag.unit, load, low, high))
    return [banding for banding in bandings if banding.bands]


def _load(evidence: Evidence) -> Tag | None:
    """The unit's load if the sensor reads it, or else its most important tag."""
    importance = {effect.input: effect.importance for effect in evidence.effects}
    steady, spec = evidence.recipe.steady, evidence.spec

    def rank(tag: Tag) -> tuple[bool, bool, float]:
        named = bool(_LOAD.search(f"{tag.name} {tag.unit}"))
        return bool(steady and steady.tag == tag.name), named, importance.get(tag.name, 0)

    tags = [tag for tag in spec.tags if tag.name != spec.target and evidence.history.find(tag.name)]
    return max(tags, key=rank, default=None)


def _banding(evidence: Evidence, name: str, unit: str, values: Floats, low: float, high: float) -> Banding:
    """Bands of equal width, the outer ones open-ended."""
    if not high > low:
        return Banding(name, unit, [])
    count = 4 if len(values) >= MANY else 3 if len(values) >= 6 * FEWEST else 2
    decimals = 1 - int(np.floor(np.log10((high - low) / count)))
    edges = np.linspace(low, high, count + 1)[1:-1].round(decimals)
    texts = [f"{edge:,.{max(decimals, 0)}f}" if abs(decimals) < 9 else number(edge) for edge in edges]
    places, trial, bands = np.where(np.isfinite(values), np.digitize(values, edges), -1), evidence.trial, []
    for place, ends in enumerate(pairwise(["", *texts, ""])):
        own = places == place
        figures = accuracy(trial.estimated[own], trial.measured[own], evidence.recipe.tolerance)
        bands.append(Band(*ends, int(figures["rows"] or 0), figures, least_tolerance(evidence.errors[own])))
    return Banding(name, unit, bands)
