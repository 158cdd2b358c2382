"""Tunes a just-in-time model offline: library rows are the queries, answered from earlier rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.jit.library import Library
from softgauge_trainer.models.jit_search import most_similar, nearest_clusters
from softgauge_trainer.models.jit_tuning import LocalProblem, Parameters, Search, Trial, rmse
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.numerics.folds import FEWEST_ROWS, forward_folds

DISTANCE_WEIGHTS = (0.7, 0.3, 0.95)
CAPACITIES = (300, 900, 2700, 10_000)
SHARED_QUERIES = 150
CLUSTER_QUERIES = 80
FEWEST_QUERIES = 20
COMPARED_QUERIES = 60
CLEAR_GAIN = 0.97
"""A larger library, or a cluster's own parameters, must cut the error to this share."""


@dataclass(frozen=True)
class Tuned:
    """Errors are in standard deviations of the target."""

    parameters: list[Parameters]
    distance_weight: float | None
    rmse: float | None = None
    convergence: tuple[float, ...] = ()
    per_query: dict[str, float] | None = None


def tune_capacity(samples: Floats, targets: Floats, neighbours: int, usual: Parameters, gap: int) -> int:
    """The smallest library that does as well as any.

    In a dense one, a query's neighbours are all one moment in time, and share that moment's error.
    """
    sizes = [size for size in CAPACITIES[:-1] if 4 * neighbours <= size < len(targets) / 1.5]
    if not sizes:
        return CAPACITIES[-1]
    sizes.append(CAPACITIES[-1])

    def error(size: int) -> float:
        kept, trials = evenly(len(targets), size), []
        for train, later in forward_folds(len(targets), gap=gap):
            earlier, rows = kept[kept < len(train)], later[evenly(len(later), SHARED_QUERIES)]
            nearest = np.argsort(cdist(samples[rows], samples[earlier]), axis=1)[:, :neighbours]
            for row, near in zip(rows, earlier[nearest], strict=True):
                trials.append((LocalProblem.of(samples[near], targets[near], samples[[row]]), targets[[row]]))
        return rmse(trials, usual)

    errors = np.array([error(size) for size in sizes])
    return sizes[np.argmax(CLEAR_GAIN * errors <= errors.min())]


def tune_clusters(
    library: Library, search: Search, options: Sequence[float | None], gap: int, tune: str
) -> Tuned:
    """Parameters for all clusters together, then λ among `options`, then each cluster's own."""
    settled = len(search.given) == len(Parameters._fields) and len(options) == 1
    if settled or len(library.targets) < FEWEST_ROWS:
        return Tuned([search.usual] * len(library.centres), options[0])
    queries = _Queries(library, gap)
    rows = queries.rows(SHARED_QUERIES)
    shared, convergence = search.quick().best(queries.trials(rows, options[0]), search.usual)
    weight = min(options, key=lambda weight: rmse(queries.trials(rows, weight), shared))
    parameters, most = [], 0
    for cluster in range(len(library.centres)):
        trials, own = queries.trials(queries.rows(CLUSTER_QUERIES, cluster), weight), shared
        if len(trials) >= FEWEST_QUERIES:
            found, curve = search.best(trials, shared)
            own = found if rmse(trials, found) < CLEAR_GAIN * rmse(trials, shared) else shared
            if len(trials) > most:
                most, convergence = len(trials), curve
        parameters.append(own)

    def error(count: int, for_query: bool = False) -> float:
        squares = []
        for row in queries.rows(count):
            own = parameters[queries.labels[row]]
            if for_query:
                near = queries.neighbours(row, weight)
                own = search.for_query(library.samples[near], library.targets[near], own)
            squares.append(rmse(queries.trials(np.array([row]), weight), own) ** 2)
        return float(np.sqrt(np.mean(squares)))

    compared = None
    if tune == "query":
        compared = {"rmse": error(COMPARED_QUERIES, True), "cluster_rmse": error(COMPARED_QUERIES)}
    return Tuned(parameters, weight, error(4 * SHARED_QUERIES), convergence, compared)


class _Queries:
    def __init__(self, library: Library, gap: int) -> None:
        self._library, self.labels = library, nearest_clusters(library, library.samples)
        self._earlier = np.zeros(len(self.labels), dtype=np.int64)
        for train, rows in forward_folds(len(self.labels), gap=gap):
            self._earlier[rows] = len(train)

    def rows(self, most: int, cluster: int | None = None) -> Ints:
        rows = np.flatnonzero((self._earlier > 0) & (cluster is None or self.labels == cluster))
        return rows[evenly(len(rows), most)]

    def neighbours(self, row: int, distance_weight: float | None) -> Ints:
        among = np.flatnonzero(self.labels[: self._earlier[row]] == self.labels[row])
        if len(among) < self._library.settings.neighbours:
            among = np.arange(self._earlier[row])
        return most_similar(self._library, self._library.samples[row], among, distance_weight)

    def trials(self, rows: Ints, distance_weight: float | None) -> list[Trial]:
        samples, targets, trials = self._library.samples, self._library.targets, []
        for row in rows:
            near = self.neighbours(row, distance_weight)
            trials.append((LocalProblem.of(samples[near], targets[near], samples[[row]]), targets[[row]]))
        return trials
