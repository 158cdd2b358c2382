"""The page's small charts, as data. `charts.js` gives each role its look."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.packing import extremes
from softgauge_trainer.report.words import time_unit
from softgauge_trainer.training.effects import Effect

Chart = dict[str, Any]
Values = Floats | Sequence[float]

MOST_DOTS = 1500
FARTHEST_DOTS = 100
BINS = 41
SETTLED = 0.1


def series(role: str, x: Values, y: Values) -> dict[str, Any]:
    def rounded(values: Values) -> list[float]:
        return [float(f"{value:.6g}") for value in values]

    return {"role": role, "x": rounded(x), "y": rounded(y)}


def chart(x: str, y: str, *drawn: dict[str, Any], **options: Any) -> Chart:
    return {"x": x, "y": y, "series": drawn, **options}


def titled(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def parity(estimated: Floats, measured: Floats, unit: str, tolerance: float | None) -> Chart:
    estimated, measured = _dots(estimated, measured)
    ends = np.array([min(estimated.min(), measured.min()), max(estimated.max(), measured.max())])
    limits = [series("limit", ends, ends + side * tolerance) for side in (-1, 1) if tolerance]
    drawn = series("dots", measured, estimated), series("guide", ends, ends), *limits
    return chart(titled("Measured", unit), titled("Estimate", unit), *drawn)


def residuals(estimated: Floats, measured: Floats, unit: str, tolerance: float | None) -> Chart:
    estimated, measured = _dots(estimated, measured)
    ends = [estimated.min(), estimated.max()]
    limits = [series("limit", ends, [side * tolerance] * 2) for side in (-1, 1) if tolerance]
    drawn = series("dots", estimated, estimated - measured), series("guide", ends, [0, 0]), *limits
    return chart(titled("Estimate", unit), titled("Error", unit), *drawn)


def histogram(errors: Floats, unit: str, tolerance: float | None) -> Chart:
    """The outermost bars take in everything beyond them, so that one spike does not flatten the rest."""
    errors = errors[np.isfinite(errors)]
    reach = np.quantile(np.abs(errors), 0.995, method="higher") or 1.0
    bins = min(BINS, 2 * int(np.sqrt(len(errors))) + 1)
    counts, edges = np.histogram(errors.clip(-reach, reach), bins, (-reach, reach))
    shares = 100 * counts / len(errors)
    shown = [side * tolerance for side in (-1, 1) if tolerance and tolerance < 2 * reach]
    limits = [series("limit", [limit] * 2, [0, shares.max()]) for limit in shown]
    bars = series("bars", (edges[1:] + edges[:-1]) / 2, shares)
    return chart(titled("Error", unit), "Share of errors (%)", bars, *limits)


def step_response(effect: Effect, period: float, wrong: bool) -> Chart:
    """It opens on the part that moves, since a slow tail would squeeze the dead time out of sight."""
    response = effect.response
    # Beside a large overshoot, what is left of a small gain must still be in sight.
    size = max(abs(effect.gain), SETTLED * np.abs(response).max())
    moving = np.abs(response[:-1] - effect.gain) > SETTLED * size
    end = max(2 * effect.ticks[np.flatnonzero(moving)[-1] + 1] if moving.any() else 0, 4)
    unit, seconds = time_unit(end * period / 2)
    times = np.r_[-0.06 * end, 0, effect.ticks, max(end, effect.ticks[-1])] * period / seconds
    drawn = series("wrong" if wrong else "line", times, np.r_[0, 0, response, response[-1]])
    gain = series("limit", times[[0, -1]], [effect.gain] * 2)
    return chart(
        f"After the step ({unit})", "", gain, drawn, zero=True, range=[times[0], end * period / seconds]
    )


def method_charts(views: dict[str, Any], evidence: Evidence) -> dict[str, Chart]:
    """A chart for each curve that the method left, by the view's name."""
    unit, kind = evidence.spec.unit, evidence.recipe.model.kind
    axes = {
        "convergence": ("Generation", titled("Least validation RMSE", unit)),
        "stages": ("Trees" if kind == "trees" else "Epoch", titled("Validation RMSE", unit)),
        "loss": ("Epoch", titled("Training RMSE", unit)),
        "press": ("Components", "PRESS"),
    }
    charts = {}
    for name, titles in axes.items():
        if len(curve := np.array(views.get(name, ()), dtype=float)) and np.isfinite(curve).any():
            rows = extremes([curve], len(curve) // 500 + 1)
            drawn = [series("line" if len(rows) > 30 else "marked", (rows + 1).tolist(), curve[rows])]
            if name in ("press", "stages"):
                drawn.append(series("chosen", [int(np.nanargmin(curve)) + 1], [np.nanmin(curve)]))
            steep = bool(np.nanmax(curve) > 20 * np.nanmin(curve) > 0)
            charts[name] = chart(*titles, *drawn, log=steep, whole=len(curve) < 10)
    return charts


def _dots(estimated: Floats, measured: Floats) -> tuple[Floats, Floats]:
    """An even sample of the pairs, with the largest errors and the ends of the range."""
    known = np.isfinite(estimated)
    estimated, measured = estimated[known], measured[known]
    if len(measured) <= MOST_DOTS:
        return estimated, measured
    farthest = np.argpartition(-np.abs(estimated - measured), FARTHEST_DOTS)[:FARTHEST_DOTS]
    ends = extremes([estimated, measured], len(measured))
    rows = np.unique(np.r_[np.linspace(0, len(measured) - 1, MOST_DOTS).astype(int), farthest, ends])
    return estimated[rows], measured[rows]
