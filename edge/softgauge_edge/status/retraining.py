"""When a sensor is due to be trained again: its health against the figures that it was signed off with."""

import math
from collections.abc import Mapping, Sequence

from softgauge_edge.sensor.signed_off import (
    FAILED_INSIDE,
    FEWEST,
    LASTING,
    READINGS_AS_ONE,
    SPANS,
    Figures,
    growth,
)
from softgauge_edge.status.snapshot import Health, ReferenceReport


def signed_off(figures: Figures) -> Health:
    return Health(
        references=int(figures.get("test_rows") or 0),
        rmse_before=figures.get("unaided_rmse") or figures.get("test_rmse"),
        rmse_after=figures.get("test_rmse"),
        inside=figures.get("test_inside"),
        good=figures.get("test_good"),
    )


def advice(
    figures: Figures,
    period: float,
    health: Mapping[str, Health],
    results: Sequence[ReferenceReport],
    now: int,
) -> str:
    """Why to retrain, or nothing. `results` are the references in `health` that are no analyser's."""
    for span, seconds in SPANS.items():
        own = [result for result in results if result.time >= now - 1000 * seconds]
        readings = max(health[span].references - len(own), 0) // READINGS_AS_ONE
        count, own = len(own) + readings, [] if readings else own
        if count >= FEWEST and (
            sign := _sign(figures, health[span], own, count, health[span].ticks * period)
        ):
            return f"Over the last {span}, {sign}. If the references are right, train it again."
    return ""


def _sign(
    figures: Figures, health: Health, results: Sequence[ReferenceReport], count: int, seconds: float
) -> str:
    after = [r.value - r.corrected for r in results if r.corrected is not None]
    before = [r.value - r.uncorrected for r in results if r.uncorrected is not None]
    for corrected, rmse, errors in (True, health.rmse_after, after), (False, health.rmse_before, before):
        if (grown := growth(figures, corrected, rmse, errors, count, seconds)) and grown.aged:
            return str(grown)
    power = 1 if seconds >= LASTING else 2
    chance = 4 * math.sqrt(0.9 * 0.1 / count)
    if health.inside is not None and health.inside < min(FAILED_INSIDE**power, 0.9 - chance):
        return f"its 90 % interval held only {100 * health.inside:.0f} % of the references"
    return ""
