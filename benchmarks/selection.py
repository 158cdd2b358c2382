"""How often each selection method finds exactly the true inputs, and what a large table costs.

python benchmarks/selection.py [--quick] [--runs N] [--first-seed N]

The three generated sets are those of the IPMI paper, each with 15 candidates.
"""

import argparse
import resource
import time
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from softgauge_edge.arrays import Floats
from softgauge_trainer.selection import SelectionSettings, select

Problem = tuple[Floats, Floats, set[int]]

BURN_IN = 500
METHODS = {
    "IPMI, default": SelectionSettings(),
    "IPMI, the paper's settings": SelectionSettings(slope="distant", stop="aic"),
    "PMI, default stop": SelectionSettings(method="pmi"),
    "PMI, AIC": SelectionSettings(method="pmi", stop="aic"),
}


def lagged(rule: Callable[[Floats], float], rows: int, random: Generator) -> tuple[Floats, Floats]:
    """Lags 1 to 10 of a series and five noise columns. `rule` gets the past, with lag k at index -k."""
    x = 0.1 * random.normal(size=BURN_IN + rows)
    for t in range(10, len(x)):
        x[t] += rule(x[:t])
    lags = [x[BURN_IN - lag : -lag] for lag in range(1, 11)]
    return np.column_stack([*lags, random.normal(size=(rows, 5))]), x[BURN_IN:]


def ar4(rows: int, random: Generator) -> Problem:
    return *lagged(lambda x: 0.6 * x[-1] - 0.4 * x[-4], rows, random), {0, 3}


def tar2(rows: int, random: Generator) -> Problem:
    return *lagged(lambda x: -0.5 * x[-6] + 0.5 * x[-10] if x[-6] <= 0 else 0.8 * x[-10], rows, random), {
        5,
        9,
    }


def mexican_hat(rows: int, random: Generator) -> Problem:
    X = random.normal(size=(rows, 15))
    radius = np.hypot(X[:, 0], X[:, 1])
    return X, np.sin(radius) / radius + 0.05 * random.normal(size=rows), {0, 1}


def slow_plant(rows: int, random: Generator, tags: int = 100) -> Problem:
    """Slow tags that all follow one load in part. Eight of them drive the target."""
    slow = lfilter([np.sqrt(1 - 0.98**2)], [1, -0.98], random.normal(size=(rows, tags + 1)), axis=0)
    X = 0.6 * slow[:, -1:] + 0.8 * slow[:, :-1]
    a, b, c, d, e, f, g, h = X[:, :8].T
    y = a + 2 * np.tanh(b) + 0.5 * c**2 + 0.6 * d * e - 0.7 * f + np.maximum(g, 0) + 0.4 * h
    return X, y + 0.3 * random.normal(size=rows), set(range(8))


def chosen(problem: Problem, settings: SelectionSettings | None = None) -> set[int]:
    X, y, _ = problem
    return {int(name) for name in select(X, y, [str(i) for i in range(X.shape[1])], settings).selected}


def hit_rates(sizes: list[int], seeds: range) -> None:
    print(f"| Exactly the true set, of {len(seeds)} runs | Rows | AR4 | TAR2 | Mexican hat |\n{'|---' * 5}|")
    for rows in sizes:
        sets = [
            [make(rows, np.random.default_rng(seed)) for seed in seeds] for make in (ar4, tar2, mexican_hat)
        ]
        for name, settings in METHODS.items():
            rates = [np.mean([chosen(run, settings) == run[2] for run in runs]) for runs in sets]
            print(f"| {name} | {rows} | {' | '.join(f'{100 * rate:.0f} %' for rate in rates)} |", flush=True)


def large_table(rows: int) -> None:
    problem = slow_plant(rows, np.random.default_rng(0))
    print(f"\n| {rows:,} rows × 100 tags | CPU s | Peak GB so far | True, of 8 | Others |\n{'|---' * 5}|")
    for method in ("ipmi", "pmi", "mi"):
        start = time.process_time()
        found = chosen(problem, SelectionSettings(method=method))
        seconds = time.process_time() - start
        gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        true = len(found & problem[2])
        print(f"| {method} | {seconds:.1f} | {gigabytes:.2f} | {true} | {len(found) - true} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="5 runs at 300 rows, and a table of 10,000 rows")
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + (5 if options.quick else options.runs))
    hit_rates([300] if options.quick else [100, 300, 500], seeds)
    large_table(10_000 if options.quick else 100_000)


if __name__ == "__main__":
    main()
