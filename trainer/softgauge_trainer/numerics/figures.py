"""Measures of error. Rows without an estimate or a measurement are left out."""

import math

import numpy as np

from softgauge_edge.arrays import Floats


def rmse(errors: Floats) -> float:
    known = errors[np.isfinite(errors)]
    return float(np.sqrt(np.mean(known**2))) if len(known) else math.nan


def conformal_quantile(errors: Floats) -> float:
    """The size that nine in ten new errors stay within. With few errors to go by, it errs wide."""
    sizes = np.abs(errors[np.isfinite(errors)])
    return float(np.quantile(sizes, min(0.9 * (1 + 1 / len(sizes)), 1.0)))


def accuracy(estimated: Floats, measured: Floats, tolerance: float | None = None) -> dict[str, float | None]:
    """`mape` is in per cent, and None if a measurement is zero. `within` is the share within `tolerance`."""
    known = np.isfinite(estimated) & np.isfinite(measured)
    errors, measured = (estimated - measured)[known], measured[known]
    if not len(errors):
        return {
            "rows": 0,
            **dict.fromkeys(["rmse", "mae", "median", "mape", "r2", "largest", "bias", "within"]),
        }
    return {
        "rows": len(errors),
        "rmse": rmse(errors),
        "mae": float(np.abs(errors).mean()),
        "median": float(np.median(np.abs(errors))),
        "mape": float(100 * np.abs(errors / measured).mean()) if measured.all() else None,
        "r2": float(1 - np.mean(errors**2) / measured.var()) if measured.var() else None,
        "largest": float(np.abs(errors).max()),
        "bias": float(errors.mean()),
        "within": float((np.abs(errors) <= tolerance).mean()) if tolerance else None,
    }
