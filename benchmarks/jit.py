"""A just-in-time query against NumPy and scikit-learn, and what tuning by cluster costs in accuracy.

python benchmarks/jit.py [--quick]

The rows are flue-gas O2 and its nine inputs from the simulated unit.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from sklearn.metrics import root_mean_squared_error
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.file import open_sensor
from softgauge_edge.sensor.jit.model import JustInTimeModel
from softgauge_edge.sensor.spec import FORMAT, Feature, Input, Probe, Sensor, Tag
from softgauge_export import export_sensor
from softgauge_trainer.models.jit import JustInTimeSVR
from softgauge_trainer.plant.unit import simulate_unit

INPUTS = (
    "Total coal",
    "Main feedwater flow",
    "Main steam flow",
    "Exhaust temperature",
    "Feedwater flow",
    "Main steam pressure",
    "FD fan flow",
    "FD fan blade position",
    "ID fan flow",
)
TARGET = "Flue gas O2"


def simulated_rows(count: int, period: float, seed: int = 0) -> tuple[Floats, Floats]:
    tags = simulate_unit(count * period, period=period, seed=seed, spikes=False).readings
    return np.column_stack([tags[name] for name in INPUTS]), tags[TARGET]


def on_gateway(model: JustInTimeSVR, X: Floats, y: Floats) -> JustInTimeModel:
    spec = Sensor(
        format=FORMAT,
        target=TARGET,
        period=60.0,
        half_width=1.0,
        tags=tuple(Tag(name=name) for name in INPUTS),
        inputs=tuple(Input(name=name, probes=(Probe(source=name),)) for name in INPUTS),
        features=tuple(Feature(input=name) for name in INPUTS),
    )
    sensor = open_sensor(export_sensor(spec, {"value": model}, X, y.std(), np.nan), "benchmark")
    return JustInTimeModel(sensor.session, sensor.spec)


def script(model: JustInTimeSVR, tolerance: float = 1e-3) -> Callable[[Floats], float]:
    """The same two-step search and SVR as an engineer would write them, with all that can be kept ready."""
    library, scaler, weight = model.library_, model.scaler_, model.distance_weight_
    members = [row[row >= 0] for row in library.members]
    clusters = [(library.samples[own], library.lengths[own], library.targets[own]) for own in members]

    def estimate(row: Floats) -> float:
        query = scaler.inputs(row)
        nearest = ((library.centres - query) ** 2 @ library.weights).argmin()
        (samples, lengths, targets), own = clusters[nearest], library.settings.clusters[nearest]
        products, length = samples @ query, np.linalg.norm(query)
        similarity = weight * np.exp(products - (lengths**2 + length**2) / 2)
        similarity += (1 - weight) * products / (lengths * length)
        similarity[products < 0] = -np.inf
        best = np.argpartition(-similarity, model.neighbours - 1)[: model.neighbours]
        best = best[products[best] >= 0]
        svr = SVR(C=own.C, gamma=0.5 / own.width**2, epsilon=own.epsilon, tol=tolerance)
        value = svr.fit(samples[best], targets[best]).predict(query[None])[0]
        return value * scaler.target_spread + scaler.target_mean

    return estimate


def milliseconds(estimate: Callable[[Floats], object], queries: Floats) -> float:
    start = time.process_time()
    for query in queries:
        estimate(query)
    return 1000 * (time.process_time() - start) / len(queries)


def query_time(count: int) -> None:
    X, y = simulated_rows(12_000, 60.0)
    model = JustInTimeSVR(similarity="paper").fit(X[:10_000], y[:10_000])
    local, queries = on_gateway(model, X[:10_000], y[:10_000]), X[10_000 :: 2000 // count]
    difference = np.abs(local.run(queries) - list(map(script(model, 1e-9), queries))).max() / y.std()
    contenders = (lambda row: local.run(row[None]), script(model))
    ours, theirs = np.median([[milliseconds(each, queries) for each in contenders] for _ in range(5)], axis=0)
    print("| Library | Gateway, ms | NumPy + scikit-learn, ms | Ratio | Off SVR(tol=1e-9) by, σ |")
    print(
        f"{'|---' * 5}|\n| 10,000 × 9 | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} | {difference:.0e} |"
    )


def shortcut(seeds: range, tests: int, tuners: list[str]) -> None:
    """At the paper's size: a library of 400 rows, and up to 100 later ones as queries."""
    runs = [simulated_rows(500, 600.0, seed) for seed in seeds]
    print(f"\n| Tuned ({len(runs)} runs) | Tuner | Fit, CPU s | Query, ms | Test RMSE |\n{'|---' * 5}|")
    for tuner in tuners:
        results: dict[str, list[tuple[float, float, float]]] = {"cluster": [], "query": []}
        for X, y in runs:
            start, later = time.process_time(), slice(400, None, 100 // tests)
            model = JustInTimeSVR(similarity="paper", tuner=tuner).fit(X[:400], y[:400])
            fit = time.process_time() - start
            for tune, rows in results.items():
                start = time.process_time()
                error = root_mean_squared_error(y[later], model.set_params(tune=tune).predict(X[later]))
                rows.append((fit, 1000 * (time.process_time() - start) / tests, error))
        for tune, rows in results.items():
            fit, query, error = np.mean(rows, axis=0)
            print(f"| for each {tune} | {tuner} | {fit:.1f} | {query:.1f} | {error:.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="fewer queries, one run, and no swarm")
    quick = parser.parse_args().quick
    with threadpool_limits(1):
        query_time(200 if quick else 1000)
        shortcut(range(1 if quick else 5), 25 if quick else 100, ["pattern"])
        if not quick:
            shortcut(range(1), 100, ["pso-cg"])


if __name__ == "__main__":
    main()
