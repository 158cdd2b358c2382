"""The default model's members, fused into one graph."""

import numpy as np
import onnxruntime
import pytest
from scipy.spatial.distance import cdist

from softgauge_export import build_graph
from softgauge_trainer.models import ARDRidge, BoostedTrees, MetricKernel
from softgauge_trainer.models.ridge import Mean
from softgauge_trainer.models.stack import Stack, Stacked
from tests.models.plants import plant_rows

X, y = plant_rows(300)
LATER = X.mean(axis=0) + (plant_rows(50, seed=1)[0] - X.mean(axis=0)) * np.linspace(1, 4, 50)[:, None]


@pytest.fixture(scope="module")
def members():
    parts = [
        (MetricKernel(centres=30), [3, 0, 1]),
        (BoostedTrees(10), [1, 2]),
        (ARDRidge(), [2, 0]),
        (MetricKernel(centres=50), [1]),
        (BoostedTrees(5), [3, 1, 0]),
        (Mean(), [0]),
    ]
    return [Stacked(model.fit(X[:, own], y), np.array(own), 0.1 * len(own)) for model, own in parts]


def graph_of(members):
    weights = np.arange(1.0, len(members) + 1)
    stack = Stack(members, weights / weights.sum(), X.shape[1], *np.quantile(y, [0.1, 0.9]))
    return stack, build_graph({"value": stack, "spread": stack.disagreement}, X.shape[1], np.float64).model()


@pytest.mark.parametrize("chosen", [slice(None), slice(1), slice(1, 3), slice(5, 6)])
@pytest.mark.parametrize("count", [0, 1, 50])
def test_the_graph_gives_the_weighted_mean_and_spread_of_the_members(members, chosen, count):
    stack, graph = graph_of(members[chosen])
    each = np.array([m.model.predict(LATER[:, m.columns]) + m.offset for m in stack.members])
    each = each.clip(stack.low, stack.high)[:, :count]
    mean = stack.weights @ each
    far = np.zeros(len(LATER))
    for member, weight in zip(stack.members, stack.weights, strict=True):
        if isinstance(kernel := member.model, MetricKernel):
            points = (LATER[:, member.columns] - kernel.mean_) @ kernel.projection_
            nearest = cdist(points, kernel.process_.centres_, "sqeuclidean").min(axis=1)
            far += weight * kernel.bend_ * (nearest - kernel.reach_)
    far = far.clip(0, stack.high - stack.low)[:count]
    expected = [mean, np.sqrt(stack.weights @ (each - mean) ** 2 + far**2)]
    found = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"features": LATER[:count]})
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-7)
    fitted = [head.predict(LATER[:count]) for head in (stack, stack.disagreement)]
    np.testing.assert_allclose(fitted, expected, rtol=0, atol=1e-7)


def test_more_members_take_no_more_nodes(members):
    few, many = (graph_of(part)[1].graph.node for part in (members[:3], members))
    assert len(few) == len(many) < 25
