"""When a sensor is due to be trained again: its health against the figures that it was signed off with."""

import math
from collections.abc import Mapping, Sequence

from softgauge_edge.sensor.signed_off import AGED, FAILED_INSIDE, Figures, could_be_chance, usual_rmses
from softgauge_edge.status.past import SPANS
from softgauge_edge.status.snapshot import Health, ReferenceReport

FEWEST = 5
"""Independent references."""
READINGS_AS_ONE = 30
"""An analyser's neighbouring readings err alike."""
LASTING = 3 * 86400
"""Over less running time than this, only the square of a limit counts, since plants have odd days."""
LEANING = 2.0
"""How much the error before correction may grow. A correction is there to take up some ageing."""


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
        power = 1 if health[span].ticks * period >= LASTING else 2
        if count >= FEWEST and (sign := _sign(figures, health[span], own, count, power)):
            return f"Over the last {span}, {sign}. If the references are right, train it again."
    return ""


def _sign(
    figures: Figures, health: Health, results: Sequence[ReferenceReport], count: int, power: int
) -> str:
    before, after = usual_rmses(figures)
    corrected, uncorrected = [r.corrected for r in results], [r.uncorrected for r in results]
    for when, rmse, usual, limit, estimates in [
        ("", health.rmse_after, after, AGED, corrected),
        (" before correction", health.rmse_before, before, LEANING, uncorrected),
    ]:
        if not (rmse and usual):
            continue
        # One mistyped result must not decide, so the worst tenth, and at least one, are set aside.
        squares = sorted((r.value - e) ** 2 for r, e in zip(results, estimates, strict=True) if e is not None)
        kept = squares[: -math.ceil(len(squares) / 10)]
        ratio = (math.sqrt(sum(kept) / len(kept)) if kept else rmse) / usual
        if ratio > limit**power and not could_be_chance(ratio, count, figures):
            times = rmse / usual
            return f"its error{when} was {rmse:.3g}, or {times:.1f} times what it was signed off with"
    chance = 4 * math.sqrt(0.9 * 0.1 / count)
    if health.inside is not None and health.inside < min(FAILED_INSIDE**power, 0.9 - chance):
        return f"its 90 % interval held only {100 * health.inside:.0f} % of the references"
    return ""
