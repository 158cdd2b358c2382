"""The report's trends, as data for `report.js`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.quality import QUALITIES
from softgauge_trainer.history import History
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.packing import extremes, pack, pack_times
from softgauge_trainer.report.timeline import timeline

TEST_BYTES, TRAINING_BYTES = 3_200_000, 900_000
"""With the plotting library and the other charts, the page stays under 10 MB."""
MOST_ROWS = 1_200_000
FEW_POINTS = 150
_EXTREMES = ("estimate", "measured", "error", "reason")


def tested_trend(evidence: Evidence) -> dict[str, Any]:
    trial, estimates = evidence.trial, evidence.trial.estimates
    count = trial.rows[-1] + 1
    value, lower, upper = (part[:count, 0] for part in (estimates.value, estimates.lower, estimates.upper))
    measured, error = np.full((2, count), np.nan)
    measured[trial.rows], error[trial.rows] = trial.measured, evidence.errors
    # Reasons are numbered by gravity, so the largest in a stretch is the one to show.
    numbers, first, reason = np.unique(estimates.reason[:count, 0], return_index=True, return_inverse=True)
    columns = {
        "time": evidence.times(estimates.first + np.arange(count)),
        "estimate": value,
        "below": value - lower,
        "above": upper - value,
        "measured": measured,
        "error": error,
        "reason": reason.astype(float),
    }
    reasons = [
        {"text": estimates.reasons[number], "quality": QUALITIES[estimates.quality[row, 0]]}
        for number, row in zip(numbers, first, strict=True)
    ]
    # A line cannot show a measurement that has no neighbour.
    scattered = len(trial.rows) < FEW_POINTS or np.mean(np.diff(trial.rows) > 1) > 0.1
    dots = ["measured", "error"] if scattered else []
    window = trial.timing.window * trial.timing.period if trial.timing.window > 1 else 0
    if window:
        columns["scored"] = measured + error
    return packed_trend(evidence, columns, dots, TEST_BYTES) | {"reasons": reasons, "window": 1000 * window}


def training_trend(evidence: Evidence, ticks: Ints, fitted: Floats, measured: Floats) -> dict[str, Any]:
    steps = np.diff(ticks)
    gaps = np.flatnonzero(steps > 3 * np.median(steps)) + 1
    columns = {
        "time": evidence.times(np.insert(ticks, gaps, (ticks[gaps - 1] + ticks[gaps]) // 2)),
        "estimate": np.insert(fitted, gaps, np.nan),
        "measured": np.insert(measured, gaps, np.nan),
    }
    return packed_trend(
        evidence, columns, ["measured", "estimate"] * (len(ticks) < FEW_POINTS), TRAINING_BYTES
    )


def packed_trend(
    evidence: Evidence, columns: dict[str, Any], dots: list[str], budget: int, kept: Sequence[str] = _EXTREMES
) -> dict[str, Any]:
    sizes = np.abs(evidence.errors[np.isfinite(evidence.errors)])
    scale = (np.median(sizes) if len(sizes) else 0) or rmse(evidence.trial.measured) / 100 or 1.0
    packed = packed_columns(evidence.history, columns, scale, budget, kept)
    return packed | {"dots": dots, "tolerance": evidence.recipe.tolerance}


def packed_columns(
    history: History, columns: dict[str, Any], scale: float, budget: int, kept: Sequence[str]
) -> dict[str, Any]:
    """Every row if they fit the budget. Otherwise the extremes of stretches just long enough to fit.

    Values are rounded to a twentieth of `scale`.
    """
    decimals = int(np.ceil(-np.log10(scale / 20)))
    times = columns.pop("time")
    count = len(times)
    stretch = 1 if count <= MOST_ROWS else 32 * count // MOST_ROWS
    while True:
        rows = extremes([columns[name] for name in kept if name in columns], stretch)
        packed = {"time": pack_times(times[rows])} | {
            name: pack(values[rows], 0 if name == "reason" else decimals) for name, values in columns.items()
        }
        size = sum(len(column["data"]) + 32 * len(column["exact"]) for column in packed.values())
        if size <= budget:
            break
        stretch = max(int(1.3 * stretch * size / budget), 16)
    return {
        "columns": packed,
        "rows": len(rows),
        "stretch": stretch,
        "timeline": timeline(history, times[0], times[-1]),
    }
