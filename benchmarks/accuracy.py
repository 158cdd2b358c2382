"""The default model against a notebook's peers, on development cases.

python -m benchmarks.accuracy [--cases FOLDER] [--track blind|lab] [--peers FILE] [WORD...]

Each case trains on its first 65 % and replays the rest. The peers are PLS, RBF SVR and boosted trees, each
with and without nine lags, and on the lab track with a bias update. The best is chosen with hindsight.
"""

import argparse
import json
import time
import warnings
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

import softgauge_trainer
from benchmarks.accuracy_cases import Case, recut, simulated, synthetic
from softgauge_trainer.numerics.figures import rmse

LAGS = (0, 1, 2, 3, 5, 8, 12, 18, 27)
SVR_ROWS = 1500


def peer_errors(case: Case) -> dict[str, dict[str, float]]:
    y, split = case.table["y"].to_numpy(), case.split
    tags = case.table.drop("y").fill_nan(None).fill_null(strategy="forward").fill_null(0).to_numpy()
    known = np.flatnonzero(np.isfinite(y[:split]))
    mean, spread = y[known].mean(), y[known].std()
    found: dict[str, dict[str, float]] = {"blind": {}, "lab": {}}
    for suffix, lags in {"": (0,), "+lags": LAGS}.items():
        X = np.hstack([tags[np.maximum(np.arange(len(y)) - lag, 0)] for lag in lags])
        X = StandardScaler().fit(X[:split]).transform(X)
        gammas = [share / X.shape[1] for share in (0.03, 0.2, 1)]
        for name, model, grid in [
            ("pls", PLSRegression(), {"n_components": [n for n in (1, 2, 3, 5, 8, 14) if n <= X.shape[1]]}),
            ("svr", SVR(), {"C": [1, 10], "gamma": gammas}),
            ("trees", HistGradientBoostingRegressor(max_iter=100, max_bins=63), None),
        ]:
            rows = known[:: len(known) // SVR_ROWS + 1] if name == "svr" else known
            if grid:
                model = GridSearchCV(model, grid, cv=TimeSeriesSplit(3), scoring="neg_mean_squared_error")
            model.fit(X[rows], (y[rows] - mean) / spread)
            errors = y[split:] - model.predict(X[split:]) * spread - mean
            found["blind"][name + suffix] = rmse(errors)
            found["lab"][name + suffix] = min(rmse(updated(errors, case, gain)) for gain in (0, 0.3, 1))
    return found


def updated(errors: np.ndarray, case: Case, gain: float) -> np.ndarray:
    left, bias = errors.copy(), 0.0
    for row in range(0, len(errors), case.every):
        if np.isfinite(errors[row]):
            bias += gain * (errors[row] - bias)
        later = slice(row + case.delay, row + case.delay + case.every)
        left[later] -= bias
    return left


def replayed(case: Case, track: str) -> tuple[float, float, float, float, softgauge_trainer.SoftSensor]:
    """RMSE, the shares answered, good and inside the interval, and the sensor."""
    start, split, y = datetime(2026, 1, 1, tzinfo=UTC), case.split, case.table["y"].to_numpy()
    times = [start + timedelta(minutes=row) for row in range(len(y))]
    table, shown = case.table.with_columns(time=pl.Series(times)), np.full(len(y), np.nan)
    reference = {"every": f"{case.every}min", "delay": f"{case.delay}min"} if track == "lab" else {}
    sensor = softgauge_trainer.train(table[:split], "y", reference=reference)
    shown[split :: case.every] = y[split :: case.every]
    table = table.with_columns(y=pl.Series(shown, nan_to_null=True))[max(split - 300, 0) :]
    estimates = pl.DataFrame({"time": times[split:]}).join(
        sensor.predict(table).with_columns(pl.col("time").dt.cast_time_unit("us")), "time", "left"
    )
    values = estimates["value"].fill_null(strategy="forward").fill_null(np.nanmean(y[:split])).to_numpy()
    known = estimates.with_columns(y=y[split:]).drop_nans("y")
    inside = known["y"].is_between(known["lower"], known["upper"]).mean()
    answered, good = known["value"].is_not_null().mean(), (known["quality"] == "good").mean()
    return rmse(values - y[split:]), answered, good, inside, sensor


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="run only the cases with one of these in their name")
    parser.add_argument("--cases", type=Path, help="a folder of real cases, with cases.json")
    parser.add_argument("--track", choices=["blind", "lab"], default="blind")
    parser.add_argument("--peers", type=Path, help="a file that keeps the peers' errors between runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    peers = json.loads(arguments.peers.read_text()) if arguments.peers and arguments.peers.exists() else {}
    print("case                   rows  /best  answered  good  inside  tags  features  CPU s  best peer")
    ratios = []
    for case in [*synthetic(), *simulated(), *(recut(arguments.cases) if arguments.cases else ())]:
        if arguments.words and not any(word in case.name for word in arguments.words):
            continue
        if case.name not in peers:
            peers[case.name] = peer_errors(case)
            if arguments.peers:
                arguments.peers.write_text(json.dumps(peers))
        errors, started = peers[case.name][arguments.track], time.process_time()
        error, answered, good, inside, sensor = replayed(case, arguments.track)
        ratios.append(error / min(errors.values()))
        print(
            f"{case.name:21}{len(case.table):6}{ratios[-1]:7.2f}{answered:10.0%}{good:6.0%}{inside:8.0%}"
            f"{len(sensor.spec.tags):6}{len(sensor.spec.features):10}{time.process_time() - started:7.0f}"
            f"  {min(errors, key=errors.get)}",
            flush=True,
        )
    print(f"geometric mean {np.exp(np.log(ratios).mean()):.3f}, worst {max(ratios):.2f}")
