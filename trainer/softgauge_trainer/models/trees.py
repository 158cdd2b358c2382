"""Gradient-boosted regression trees, exported as ONNX's standard TreeEnsemble."""

import numpy as np
from onnx import numpy_helper
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import ThreadpoolController

from softgauge_edge.arrays import Floats
from softgauge_export import Graph, Value
from softgauge_trainer.models.regressor import Regressor

_OPENMP = ThreadpoolController().select(user_api="openmp")
"""Kept to one thread. On a busy machine, a second spins at every split, and a fit takes minutes."""


class BoostedTrees(Regressor):
    """Each of `trees` trees, of up to `leaves` leaves, fits what those before it left. Needs no scaling."""

    def __init__(
        self, trees: int = 300, leaves: int = 16, learning_rate: float = 0.05, seed: int = 0
    ) -> None:
        self.trees = trees
        self.leaves = leaves
        self.learning_rate = learning_rate
        self.seed = seed

    def _fit(self, X: Floats, y: Floats) -> None:
        self.booster_ = HistGradientBoostingRegressor(
            max_iter=self.trees,
            max_leaf_nodes=self.leaves,
            learning_rate=self.learning_rate,
            min_samples_leaf=int(np.clip(len(y) // 15, 2, 20)),
            # Lags of one tag are near copies. Offering each split only some spreads the trees over them.
            max_features=0.5,
            max_bins=127,
            # Its own early stopping validates on shuffled rows, whose neighbours in time it has seen.
            early_stopping=False,
            random_state=self.seed,
        )
        with _OPENMP.limit(limits=1):
            self.booster_.fit(X, y)
        # scikit-learn has no public view of these trees.
        self._trees = [stage[0].nodes for stage in self.booster_._predictors]
        # A threshold is often one of a tag's own values, which rounding could then send either way.
        margins = 1e-8 * X.std(axis=0)
        for tree in self._trees:
            tree["num_threshold"] += margins[tree["feature_idx"]]

    def _predict(self, X: Floats) -> Floats:
        with _OPENMP.limit(limits=1):
            return self.booster_.predict(X)

    def stages(self, X: Floats) -> Floats:
        """Estimates [trees, N] after each tree."""
        with _OPENMP.limit(limits=1):
            return np.array([*self.booster_.staged_predict(X)])

    def to_graph(self, graph: Graph, x: Value) -> Value:
        start = float(self.booster_._baseline_prediction.item())
        # An ONNX tree starts with a split. A lone leaf is a constant, and is added to the start.
        start += sum(float(tree["value"][0]) for tree in self._trees if len(tree) == 1)
        trees = [tree for tree in self._trees if len(tree) > 1]
        if not trees:
            return x.times(np.zeros(self.n_features_in_)).scaled(1.0, start)
        sizes = [len(tree) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        nodes = np.concatenate(trees)
        leaf = nodes["is_leaf"].astype(bool)
        # ONNX numbers the splits and the leaves separately, across all trees.
        number = np.where(leaf, np.cumsum(leaf), np.cumsum(~leaf)) - 1
        left, right = ((nodes[side] + np.repeat(roots, sizes))[~leaf] for side in ("left", "right"))
        total = graph.op(
            "TreeEnsemble",
            graph.exact(x),
            domain="ai.onnx.ml",
            n_targets=1,
            tree_roots=number[roots].tolist(),
            nodes_featureids=nodes["feature_idx"][~leaf].tolist(),
            nodes_splits=numpy_helper.from_array(nodes["num_threshold"][~leaf]),
            nodes_modes=numpy_helper.from_array(np.zeros(len(left), dtype=np.uint8)),  # "<=" goes left
            nodes_truenodeids=number[left].tolist(),
            nodes_trueleafs=leaf[left].astype(int).tolist(),
            nodes_falsenodeids=number[right].tolist(),
            nodes_falseleafs=leaf[right].astype(int).tolist(),
            leaf_targetids=[0] * int(leaf.sum()),
            leaf_weights=numpy_helper.from_array(nodes["value"][leaf]),
        )
        return Value(total, matrix=np.ones(1), offset=start)
