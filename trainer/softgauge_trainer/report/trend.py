"""Long series packed into the page. The browser thins them afresh for each zoom."""

import base64
import zlib
from typing import Any

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_trainer.numerics.figures import rmse
from softgauge_trainer.report.evidence import Evidence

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
        "time": evidence.clock(estimates.first + np.arange(count)).astype(float),
        "estimate": value,
        "below": value - lower,
        "above": upper - value,
        "measured": measured,
        "error": error,
        "reason": reason.astype(float),
    }
    reasons = [
        {"text": estimates.reasons[number], "quality": int(estimates.quality[row, 0])}
        for number, row in zip(numbers, first, strict=True)
    ]
    # A line cannot show a measurement that has no neighbour.
    scattered = len(trial.rows) < FEW_POINTS or np.mean(np.diff(trial.rows) > 1) > 0.1
    dots = ["measured", "error"] if scattered else []
    return _trend(evidence, columns, dots, TEST_BYTES) | {"reasons": reasons}


def training_trend(evidence: Evidence, ticks: Ints, fitted: Floats, measured: Floats) -> dict[str, Any]:
    steps = np.diff(ticks)
    gaps = np.flatnonzero(steps > 3 * np.median(steps)) + 1
    columns = {
        "time": evidence.clock(np.insert(ticks, gaps, (ticks[gaps - 1] + ticks[gaps]) // 2)).astype(float),
        "estimate": np.insert(fitted, gaps, np.nan),
        "measured": np.insert(measured, gaps, np.nan),
    }
    return _trend(evidence, columns, ["measured", "estimate"] * (len(ticks) < FEW_POINTS), TRAINING_BYTES)


def _trend(evidence: Evidence, columns: dict[str, Floats], dots: list[str], budget: int) -> dict[str, Any]:
    """Every row if they fit the budget. Otherwise the extremes of stretches just long enough to fit."""
    sizes = np.abs(evidence.errors[np.isfinite(evidence.errors)])
    scale = (np.median(sizes) if len(sizes) else 0) or rmse(evidence.trial.measured) / 100 or 1.0
    decimals = int(np.ceil(-np.log10(scale / 20)))
    count = len(columns["time"])
    stretch = 1 if count <= MOST_ROWS else 32 * count // MOST_ROWS
    while True:
        rows = extremes([columns[name] for name in _EXTREMES if name in columns], stretch)
        packed = {
            name: pack(values[rows], 0 if name in ("time", "reason") else decimals)
            for name, values in columns.items()
        }
        size = sum(len(column["data"]) for column in packed.values())
        if size <= budget:
            break
        stretch = max(int(1.3 * stretch * size / budget), 16)
    timed, tolerance = evidence.history.timed, evidence.recipe.tolerance
    return {
        "columns": packed,
        "rows": len(rows),
        "stretch": stretch,
        "dots": dots,
        "timed": timed,
        "tolerance": tolerance,
    }


def extremes(columns: list[Floats], stretch: int) -> Ints:
    """The first and last rows, and those where any column is least or greatest in each stretch of rows."""
    count = len(columns[0])
    if stretch == 1:
        return np.arange(count)
    starts, found = np.arange(0, count, stretch), [np.array([0, count - 1])]
    for values in columns:
        table = np.pad(values, (0, -count % stretch), constant_values=np.nan).reshape(-1, stretch)
        found += [
            starts + np.where(np.isnan(table), -np.inf, side * table).argmax(axis=1) for side in (1, -1)
        ]
    return np.unique(np.concatenate(found))


def pack(values: Floats, decimals: int) -> dict[str, Any]:
    """Rounded values as steps from each to the next, which compress well. `trend.js` reverses this.

    Code 0 is NaN, and the steps 0, -1, 1, -2 ... are 1, 2, 3, 4 ... All the lowest bytes come first.
    """
    known = np.isfinite(values)
    whole = np.rint(values[known] * 10.0**decimals).clip(-(2**50), 2**50).astype(np.int64)
    steps, codes = np.diff(whole, prepend=0), np.zeros(len(values), dtype="<u8")
    codes[known] = 2 * np.abs(steps) + (steps >= 0)
    width = (int(codes.max()).bit_length() + 7) // 8
    planes = codes.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
    packer = zlib.compressobj(strategy=zlib.Z_RLE)
    return {"decimals": decimals, "data": base64.b64encode(packer.compress(planes) + packer.flush()).decode()}
