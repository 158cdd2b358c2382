"""Just-in-time SVR: a fresh ε-SVR for each query, fitted to the most similar samples in a library."""

from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.local_library import (
    MAX_CLUSTERS,
    MAX_NEIGHBOURS,
    Cluster,
    Library,
    LibrarySettings,
    most_samples,
    pack,
)
from softgauge_edge.errors import InputError
from softgauge_export import Graph, Value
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
from softgauge_trainer.models.jit_validation import tune_clusters
from softgauge_trainer.models.regressor import Regressor, evenly
from softgauge_trainer.models.scaled import Scaler
from softgauge_trainer.numerics.minimising import Tuner

USUAL_CAPACITY = 10_000


class JustInTimeSVR(Regressor):
    """It standardises inputs and target itself; `C`, `width` and `epsilon` are on that scale.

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

    def learn(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Adds measured rows to the library, as a gateway does with references."""
        rows, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True, reset=False)
        for sample, value in zip(self.scaler_.inputs(rows), self.scaler_.target(target), strict=True):
            self.library_.add(sample, value)
        return self

    def search(self, X: ArrayLike) -> list[tuple[Ints, Parameters]]:
        """For each row, its neighbours in `library_` and the parameters of its SVR."""
        queries = self.scaler_.inputs(np.asarray(X, dtype=np.float64))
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
        add_search(graph, query, self.library_, self.distance_weight_)
        graph.library = msgspec.to_builtins(self.library_.current())

    def _fit(self, X: Floats, y: Floats) -> None:
        most = most_samples(X.shape[1], self.clusters or 1)
        capacity = self.capacity or min(USUAL_CAPACITY, most)
        self._check(capacity, most)
        self.scaler_ = Scaler(X, y, "standard")
        kept = evenly(len(y), capacity)
        samples, targets = self.scaler_.inputs(X[kept]), self.scaler_.target(y[kept])
        weights = input_weights(samples, targets)
        count = min(self.clusters or max(round(np.sqrt(len(kept) / 150)), 1), len(kept))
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

        search, unit = self._search(), self.scaler_.target_spread
        gap = int(np.ceil(self.gap * len(kept) / len(y)))
        tuned = tune_clusters(library([search.usual] * count), search, self.distance_weight, gap, self.tune)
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
        }

    def _predict(self, X: Floats) -> Floats:
        library, estimates = self.library_, np.empty(len(X))
        for row, (query, (near, own)) in enumerate(zip(self.scaler_.inputs(X), self.search(X), strict=True)):
            problem = LocalProblem.of(library.samples[near], library.targets[near], query[None])
            estimates[row] = problem.estimates(own)[0]
        return estimates * self.scaler_.target_spread + self.scaler_.target_mean

    def _search(self) -> Search:
        given = {
            name: float(value) for name in Parameters._fields if (value := getattr(self, name)) is not None
        }
        return Search(given, self.n_features_in_, self.tuner, self.particles, self.generations, self.seed)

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
        if self.tune not in ("cluster", "query"):
            raise InputError(f'The just-in-time model\'s tune is {self.tune!r}. Use "cluster" or "query".')
