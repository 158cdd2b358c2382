"""Just-in-time SVR: a fresh ε-SVR for each query, fitted to the most similar samples in a library."""

from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.jit.library import (
    MAX_CLUSTERS,
    MAX_NEIGHBOURS,
    Cluster,
    Library,
    LibrarySettings,
    most_samples,
    pack,
)
from softgauge_export import Graph, Value
from softgauge_trainer.models.ard import ARDRidge
from softgauge_trainer.models.jit_search import (
    add_search,
    fuzzy_c_means,
    input_weights,
    most_similar,
    nearest_clusters,
)
from softgauge_trainer.models.jit_tuning import (
    LocalProblem,
    Parameters,
    Search,
)
from softgauge_trainer.models.jit_validation import CAPACITIES, DISTANCE_WEIGHTS, tune_capacity, tune_clusters
from softgauge_trainer.models.metric_kernel import MetricKernel
from softgauge_trainer.models.regressor import Regressor, evenly
from softgauge_trainer.models.scaled import Scaler
from softgauge_trainer.numerics.minimising import Tuner

CLUSTER_ROWS = 2000
"""In a few directions a search is cheap, and a cluster's edge only hides neighbours."""


class JustInTimeSVR(Regressor):
    """It standardises inputs and target itself; `C`, `width` and `epsilon` are on that scale.

    With `similarity="learned"`, distance is measured along the few directions in which the target changes,
    as a `MetricKernel` on `linear` finds them. `"paper"` gives every column the same weight, and adds the
    cosine. It is the default only where `distance_weight` is given.

    What is None is chosen on time-ordered validation, the SVR's parameters for each cluster. With
    `tune="query"` they are searched again for every query, which only this estimator can do: a gateway
    uses the clusters'. `gap` rows lie between a validation query and the samples that it may use.
    """

    def __init__(
        self,
        neighbours: int = 35,
        clusters: int | None = None,
        distance_weight: float | None = None,
        C: float | None = None,
        width: float | None = None,
        epsilon: float | None = None,
        capacity: int | None = None,
        tune: Literal["cluster", "query"] = "cluster",
        tuner: Tuner = "pattern",
        particles: int | None = None,
        generations: int | None = None,
        gap: int = 0,
        seed: int = 0,
        similarity: Literal["learned", "paper"] | None = None,
        linear: ARDRidge | None = None,
    ) -> None:
        self.neighbours = neighbours
        self.clusters = clusters
        self.distance_weight = distance_weight
        self.C = C
        self.width = width
        self.epsilon = epsilon
        self.capacity = capacity
        self.tune = tune
        self.tuner = tuner
        self.particles = particles
        self.generations = generations
        self.gap = gap
        self.seed = seed
        self.similarity = similarity
        self.linear = linear

    def learn(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Adds measured rows to the library, as a gateway does with references."""
        rows, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True, reset=False)
        for sample, value in zip(self.queries(rows), self.scaler_.target(target), strict=True):
            self.library_.add(sample, value)
        return self

    def queries(self, X: ArrayLike) -> Floats:
        """The rows as `library_` holds its samples."""
        scaled = self.scaler_.inputs(np.asarray(X, dtype=np.float64))
        return scaled if self.projection_ is None else scaled @ self.projection_

    def search(self, X: ArrayLike) -> list[tuple[Ints, Parameters]]:
        """For each row, its neighbours in `library_` and the parameters of its SVR."""
        queries = self.queries(X)
        library, found = self.library_, []
        for query, cluster in zip(queries, nearest_clusters(library, queries), strict=True):
            near = most_similar(library, query, library.members[cluster], self.distance_weight_)
            own = library.settings.clusters[cluster]
            parameters = Parameters(own.C, own.width, own.epsilon)
            if self.tune == "query":
                parameters = self._search().for_query(
                    library.samples[near], library.targets[near], parameters
                )
            found.append((near, parameters))
        return found

    def to_graph(self, graph: Graph, x: Value) -> None:  # type: ignore[override]
        if self.tune == "query":
            raise InputError('A gateway does not tune for each query. Set tune to "cluster" to export.')
        if graph.library is not None:
            raise InputError("A sensor can hold one just-in-time model. Use another kind for its fallback.")
        scaler = self.scaler_
        query = graph.op("Div", graph.op("Sub", graph.exact(x), scaler.origin), scaler.spread)
        if self.projection_ is not None:
            query = graph.op("MatMul", query, self.projection_)
        add_search(graph, query, self.library_, self.distance_weight_)
        graph.library = msgspec.to_builtins(self.library_.current())

    def _fit(self, X: Floats, y: Floats) -> None:
        similarity = self.similarity or ("learned" if self.distance_weight is None else "paper")
        learned, most = similarity == "learned", most_samples(X.shape[1], self.clusters or 1)
        capacity = self.capacity or min(CAPACITIES[-1], most)
        self._check(capacity, most)
        self.scaler_ = Scaler(X, y, "standard")
        self.projection_ = self._projection(X, y) if learned else None
        samples, targets, search = self.queries(X), self.scaler_.target(y), self._search()
        if learned and self.capacity is None:
            capacity = min(tune_capacity(samples, targets, self.neighbours, search.usual, self.gap), most)
        kept = evenly(len(y), capacity)
        samples, targets = samples[kept], targets[kept]
        weights = np.ones(samples.shape[1]) if learned else input_weights(samples, targets)
        usual = len(kept) / CLUSTER_ROWS if learned else np.sqrt(len(kept) / 150)
        count = min(self.clusters or max(round(usual), 1), len(kept))
        centres, masses = fuzzy_c_means(samples, weights, count, self.seed)

        def library(parameters: list[Parameters]) -> Library:
            clusters = tuple(
                Cluster(centre=tuple(centre), mass=mass, **own._asdict())
                for centre, mass, own in zip(centres.tolist(), masses.tolist(), parameters, strict=True)
            )
            settings = LibrarySettings(
                neighbours=min(self.neighbours, len(kept)),
                capacity=capacity,
                target_mean=self.scaler_.target_mean,
                target_spread=self.scaler_.target_spread,
                weights=tuple(weights.tolist()),
                clusters=clusters,
                table=pack(np.column_stack([samples, targets])),
            )
            return Library(settings)

        unit = self.scaler_.target_spread
        options = (self.distance_weight,) if learned or self.distance_weight is not None else DISTANCE_WEIGHTS
        gap = int(np.ceil(self.gap * len(kept) / len(y)))
        tuned = tune_clusters(library([search.usual] * count), search, options, gap, self.tune)
        self.library_, self.distance_weight_ = library(tuned.parameters), tuned.distance_weight
        self.validation_rmse_ = None if tuned.rmse is None else unit * tuned.rmse
        sizes = np.bincount(nearest_clusters(self.library_, samples), minlength=count).tolist()
        self.views_: dict[str, Any] = {
            "clusters": [{"rows": n, **own._asdict()} for n, own in zip(sizes, tuned.parameters, strict=True)]
        }
        if tuned.convergence:
            self.views_["convergence"] = [unit * error for error in tuned.convergence]
        if tuned.per_query:
            self.views_["per_query"] = {name: unit * error for name, error in tuned.per_query.items()}
        self.chosen_ = {
            "neighbours": self.neighbours,
            "clusters": count,
            "distance_weight": self.distance_weight_,
            "capacity": capacity,
            "similarity": similarity,
        }

    def _projection(self, X: Floats, y: Floats) -> Floats:
        """From standardised inputs, to directions whose variances average 1."""
        kernel = MetricKernel(self.linear, 4000, 120, widths=(1.0,), seed=self.seed).fit(X, y)
        return kernel.projection_ * self.scaler_.spread[:, None] * np.sqrt(kernel.projection_.shape[1])

    def _predict(self, X: Floats) -> Floats:
        library, estimates = self.library_, np.empty(len(X))
        for row, (query, (near, own)) in enumerate(zip(self.queries(X), self.search(X), strict=True)):
            problem = LocalProblem.of(library.samples[near], library.targets[near], query[None])
            estimates[row] = problem.estimates(own)[0]
        return estimates * self.scaler_.target_spread + self.scaler_.target_mean

    def _search(self) -> Search:
        given = {
            name: float(value) for name in Parameters._fields if (value := getattr(self, name)) is not None
        }
        inputs = self.n_features_in_ if self.projection_ is None else self.projection_.shape[1]
        return Search(given, inputs, self.tuner, self.particles, self.generations, self.seed)

    def _check(self, capacity: int, most: int) -> None:
        limits = {
            "neighbours": (self.neighbours, 1, MAX_NEIGHBOURS),
            "clusters": (self.clusters, 1, MAX_CLUSTERS),
            "capacity": (capacity, self.neighbours, most),
            "distance_weight": (self.distance_weight, 0, 1),
            "C": (self.C, 1e-12, 1e12),
            "width": (self.width, 1e-12, 1e12),
            "epsilon": (self.epsilon, 0, 1e12),
        }
        for name, (value, low, high) in limits.items():
            if value is not None and not low <= value <= high:
                raise InputError(f"The just-in-time model's {name} is {value}. Set it from {low} to {high}.")
        if self.similarity == "learned" and self.distance_weight is not None:
            raise InputError('`distance_weight` belongs to the similarity "paper". Remove one of the two.')
        if self.similarity not in (None, "learned", "paper"):
            raise InputError(f'There is no similarity {self.similarity!r}. Use "learned" or "paper".')
        if self.tune not in ("cluster", "query"):
            raise InputError(f'The just-in-time model\'s tune is {self.tune!r}. Use "cluster" or "query".')
