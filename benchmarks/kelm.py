"""KELM at the paper's size, tuned by ACO + PSO, against the exact solution at the same C and width.

python benchmarks/kelm.py [--quick]

The rows are simulated: three taps of the paper's seven inputs and two of the measured outlet NOx. The second
line leaves the measured NOx out, which makes the function harder to learn.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from msgspec.structs import replace
from sklearn.metrics import root_mean_squared_error
from threadpoolctl import threadpool_limits

from softgauge_edge.arrays import Floats
from softgauge_trainer.plant.unit import simulate_unit
from softgauge_trainer.tuning import ModelSettings, fit_model

INPUTS = ("Unit load", "Inlet NOx", "Inlet temperature", "Ammonia flow", "Ammonia slip", "Gas flow")
PERIOD = 30.0
PAPER = ModelSettings(
    kind="kelm", scaling="minmax", tuner="aco-pso", bounds={"C": (0.01, 100), "width": (0.01, 100)}
)


def simulated_rows(count: int) -> tuple[Floats, Floats]:
    tags = simulate_unit((count + 2) * PERIOD, period=PERIOD, spikes=False).readings
    inputs = [*(tags[name] for name in INPUTS), (tags["Inlet O2"] + tags["Outlet O2"]) / 2]
    taps = [(tag, lag) for tag in inputs for lag in (0, 1, 2)] + [(tags["Outlet NOx"], lag) for lag in (1, 2)]
    return np.column_stack([tag[2 - lag :][:count] for tag, lag in taps]), tags["Outlet NOx"][2:][:count]


def measure(settings: ModelSettings, X: Floats, y: Floats, train: int) -> tuple[ModelSettings, float, str]:
    start = time.process_time()
    with threadpool_limits(1):
        fitted = fit_model(settings, X[:train], y[:train], gap=2)
    seconds = time.process_time() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    rmse = root_mean_squared_error(y[train:], fitted.model.predict(X[train:]))
    centres = len(fitted.model.model_.centres_)
    return fitted.settings, rmse, f"{centres:,} | {seconds:.1f} | {gigabytes:.2f} | {rmse:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="3,000 training rows in place of 11,000")
    train = 3000 if parser.parse_args().quick else 11_000
    X, y = simulated_rows(train * 14_900 // 11_000)
    print("| Rows × features | Solution | C | Width | Centres | CPU s | Peak GB | Test RMSE | Over exact |")
    print("|---" * 9 + "|")
    # A fresh process for each fit gives each its own peak memory.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for columns in (X, X[:, :-2]):
            chosen, rmse, tuned = pool.submit(measure, PAPER, columns, y, train).result()
            _, exact_rmse, exact = pool.submit(
                measure, replace(chosen, centres=train), columns, y, train
            ).result()
            size, parameters = f"{train:,} × {columns.shape[1]}", f"{chosen.C:g} | {chosen.width:g}"
            print(f"| {size} | tuned and fitted | {parameters} | {tuned} | {rmse / exact_rmse - 1:+.2%} |")
            print(f"| {size} | one exact fit | {parameters} | {exact} | |", flush=True)


if __name__ == "__main__":
    main()
