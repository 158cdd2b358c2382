"""Gradient-boosted regression trees, exported as ONNX's standard TreeEnsemble."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from onnx import numpy_helper
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from softgauge_edge.arrays import Floats, Ints
from softgauge_export import Graph, Value
from softgauge_trainer.models.regressor import Regressor
from softgauge_trainer.models.scaled import Scaler


class BoostedTrees(Regressor):
    """Stochastic gradient boosting of extremely randomised trees. Needs no scaling.

    Each of `trees` trees, of up to `leaves` leaves, fits what those before it left in a random half of the
    rows, or `batch` of them if that is fewer. Random thresholds give a smoother sum than the best ones, which
    would single out stretches of time by the level of some slow tag.
    """

    def __init__(
        self,
        trees: int = 300,
        leaves: int = 16,
        learning_rate: float = 0.05,
        batch: int = 4000,
        seed: int = 0,
    ) -> None:
        self.trees = trees
        self.leaves = leaves
        self.learning_rate = learning_rate
        self.batch = batch
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        self.scaler_, self.trees_ = Scaler(X, y, "standard"), []
        Z, left, random = self._rounded(X), self.scaler_.target(y), np.random.RandomState(self.seed)
        count = min((len(y) + 1) // 2, self.batch)
        for _ in range(self.trees):
            rows = random.choice(len(y), count, replace=False)
            # Lags of one tag are near copies. Offering each split only some spreads the trees over them.
            tree = ExtraTreeRegressor(
                max_leaf_nodes=self.leaves,
                min_samples_leaf=int(np.clip(count // 15, 2, 10)),
                max_features=0.5,
                random_state=random,
            )
            with config_context(skip_parameter_validation=True):
                nodes = tree.fit(Z[rows], left[rows], check_input=False).tree_
            # An ONNX tree starts with a split.
            if nodes.node_count > 1:
                self.trees_.append(nodes)
                left -= self.learning_rate * nodes.predict(Z).ravel()
        self.intercept_ = self.scaler_.target_mean

    def _predict(self, X: Floats) -> Floats:
        Z = self._rounded(X)
        return self._in_units(sum((tree.predict(Z).ravel() for tree in self.trees_), np.zeros(len(X))))

    def stages(self, X: Floats) -> Floats:
        """Estimates [trees, N] after each tree."""
        Z, steps = self._rounded(X), np.zeros((self.trees, len(X)))
        for step, tree in zip(steps, self.trees_, strict=False):
            step[:] = tree.predict(Z).ravel()
        return self._in_units(steps.cumsum(axis=0))

    def _rounded(self, X: Floats) -> NDArray[np.float32]:
        """scikit-learn's trees compare in float32."""
        return np.ascontiguousarray(self.scaler_.inputs(X).clip(-1e30, 1e30), dtype=np.float32)

    def _in_units(self, total: Floats) -> Floats:
        return total * self.learning_rate * self.scaler_.target_spread + self.intercept_

    def to_graph(self, graph: Graph, x: Value) -> Value:
        total = add_trees(graph, graph.exact(x), [(0, self, np.arange(self.n_features_in_))], 1)
        value = x.times(np.zeros(self.n_features_in_)) if total is None else Value(total, matrix=np.ones(1))
        return value.scaled(1.0, self.intercept_)


def add_trees(
    graph: Graph, rows: str, models: Sequence[tuple[int, BoostedTrees, Ints]], outputs: int
) -> str | None:
    """One node for all the trees of `models`, each with its output and its columns of the tensor `rows`.

    The result is [N, outputs], without the intercepts. It is None if no model has a tree.
    """
    trees = [(tree, model, output, columns) for output, model, columns in models for tree in model.trees_]
    if not trees:
        return None
    sizes = [tree.node_count for tree, *_ in trees]
    roots, parts = np.cumsum([0, *sizes[:-1]]), []
    for root, (tree, model, output, columns) in zip(roots, trees, strict=True):
        feature, scaler = tree.feature.clip(min=0), model.scaler_
        # A value goes left if it rounds to the float32 at or below the threshold, so the edge lies midway.
        below = tree.threshold.astype(np.float32)
        below = np.where(below > tree.threshold, np.nextafter(below, -np.inf), below)
        edge = (below.astype(np.float64) + np.nextafter(below, np.inf)) / 2
        parts.append(
            (
                tree.children_left < 0,
                tree.children_left + root,
                tree.children_right + root,
                columns[feature],
                edge * scaler.spread[feature] + scaler.origin[feature],
                tree.value.ravel() * model.learning_rate * scaler.target_spread,
                np.full(tree.node_count, output),
            )
        )
    leaf, left, right, features, splits, values, targets = map(np.concatenate, zip(*parts, strict=True))
    # ONNX numbers the splits and the leaves separately, across all trees.
    number = np.where(leaf, np.cumsum(leaf), np.cumsum(~leaf)) - 1
    left, right = left[~leaf], right[~leaf]
    return graph.op(
        "TreeEnsemble",
        rows,
        domain="ai.onnx.ml",
        n_targets=outputs,
        tree_roots=number[roots].tolist(),
        nodes_featureids=features[~leaf].tolist(),
        nodes_splits=numpy_helper.from_array(splits[~leaf]),
        nodes_modes=numpy_helper.from_array(np.zeros(len(left), dtype=np.uint8)),  # "<=" goes left
        nodes_truenodeids=number[left].tolist(),
        nodes_trueleafs=leaf[left].astype(int).tolist(),
        nodes_falsenodeids=number[right].tolist(),
        nodes_falseleafs=leaf[right].astype(int).tolist(),
        leaf_targetids=targets[leaf].tolist(),
        leaf_weights=numpy_helper.from_array(values[leaf]),
    )
