"""The just-in-time model's clusters and its two-step search, in NumPy and as a graph.

The paper's similarity is `s = λ sqrt(exp(−d²)) + (1 − λ) cos θ`, on standardised inputs. Where λ, the
`distance_weight`, is None, the inputs are a learned projection, and `s = 1 / (1 + d²)`.
"""

import numpy as np
from sklearn.cluster import kmeans_plusplus

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.sensor.jit.library import (
    LARGEST,
    OPPOSED,
    PADDING,
    Library,
    centre_distances,
    centre_pulls,
    usable,
)
from softgauge_edge.sensor.jit.model import SEARCH
from softgauge_export import Graph
from softgauge_trainer.numerics.information import mutual_information

# Ties go to the later sample and the earlier cluster, and not to whichever way a processor rounds.
_SAMPLE_TIE = 1e-13
_CLUSTER_TIE = 1e-10
_TINY = 1e-12


def input_weights(samples: Floats, targets: Floats) -> Floats:
    """With a mean of 1, in proportion to each input's mutual information with the target."""
    information = np.array([mutual_information(column, targets) for column in samples.T]) + 1e-6
    return information / information.mean()


def fuzzy_c_means(samples: Floats, weights: Floats, count: int, seed: int) -> tuple[Floats, Floats]:
    """The centres [count, inputs] and their masses."""
    centres = samples[kmeans_plusplus(samples * np.sqrt(weights), count, random_state=seed)[1]]
    for _ in range(100):
        pulls = centre_pulls(centre_distances(samples, centres, weights))
        masses = pulls.sum(axis=0) + _TINY
        before, centres = centres, pulls.T @ samples / masses[:, None]
        if np.abs(centres - before).max() < 1e-3:
            break
    return centres, masses


def nearest_clusters(library: Library, queries: Floats) -> Ints:
    distances = centre_distances(queries, library.centres, library.weights)
    return (distances + _CLUSTER_TIE * np.arange(len(library.centres))).argmin(axis=1)


def most_similar(library: Library, query: Floats, among: Ints, distance_weight: float | None) -> Ints:
    """The samples to fit for a query, best first."""
    among = among[among != PADDING]
    products, lengths, length = library.samples[among] @ query, library.lengths[among], np.sqrt(query @ query)
    squares = lengths**2 + length**2 - 2 * products
    if distance_weight is None:
        similarity = 1 / (1 + squares)
    else:
        cosine = products / (lengths * length + _TINY)
        similarity = distance_weight * np.exp(-squares / 2) + (1 - distance_weight) * cosine
        similarity -= OPPOSED * (products < 0)
    similarity += _SAMPLE_TIE * among
    count = min(library.settings.neighbours, len(among))
    best = np.argpartition(-similarity, count - 1)[:count]
    best = best[np.argsort(-similarity[best])]
    return among[best[: usable(similarity[best])]]


def add_search(graph: Graph, query: str, library: Library, distance_weight: float | None) -> None:
    """The same search for the standardised tensor `query`, with the library as inputs, and the kernels."""
    op, inputs, k = graph.op, len(library.weights), library.settings.neighbours
    samples = graph.add_input("samples", np.float64, ["M", inputs])
    lengths = graph.add_input("lengths", np.float64, [len(library.centres), "W"])
    centres = graph.add_input("centres", np.float64, [len(library.centres), inputs])
    members = graph.add_input("members", np.int64, [len(library.centres), "W"])
    sizes = graph.add_input("sizes", np.int64, [len(library.centres)])
    number, first, last = np.array, np.array([1]), np.array([-1])

    # NaN has no place in a ranking. The engine sees it in the `query` output, and gives no estimate.
    safe = op("Where", op("LessOrEqual", op("Abs", query), number(LARGEST)), query, number(0.0))
    row = op("Unsqueeze", safe, first)
    apart = op("Sub", row, centres)
    distances = op("MatMul", op("Mul", apart, apart), library.weights)
    distances = op("Add", distances, _CLUSTER_TIE * np.arange(len(library.centres)))
    cluster = op("ArgMin", distances, axis=1, keepdims=0)

    # Padding that no row of the batch needs is cut off. For one row, that is all of it.
    span = (np.array([0]), op("ReduceMax", op("Gather", sizes, cluster)), first)
    among, own = (op("Slice", op("Gather", table, cluster), *span) for table in (members, lengths))
    products = op("Squeeze", op("MatMul", op("Gather", samples, among), op("Unsqueeze", safe, last)), last)
    square = op("ReduceSumSquare", safe, first)
    squares = op("Sub", op("Add", op("Mul", own, own), square), op("Add", products, products))
    if distance_weight is None:
        terms = [op("Reciprocal", op("Add", squares, number(1.0)))]
    else:
        cosine = op("Div", products, op("Add", op("Mul", own, op("Sqrt", square)), number(_TINY)))
        terms = [
            op("Mul", op("Exp", op("Mul", squares, number(-0.5))), number(float(distance_weight))),
            op("Mul", cosine, number(1.0 - distance_weight)),
            op("Mul", graph.cast(op("Less", products, number(0.0)), np.float64), number(-OPPOSED)),
        ]
    similarity = op(
        "Sum",
        *terms,
        op("Mul", graph.cast(among, np.float64), number(_SAMPLE_TIE)),
        op("Mul", graph.cast(op("Equal", among, number(PADDING)), np.float64), number(-2 * OPPOSED)),
    )
    similarity, places = graph.ops("TopK", 2, similarity, np.array([k]))
    neighbours = op("GatherElements", among, places, axis=1)

    # Taken from the query and in widths, the kernel is exp(a·b − |a|²/2 − |b|²/2).
    widths = np.array([each.width for each in library.settings.clusters])[:, None, None]
    offsets = op("Div", op("Sub", op("Gather", samples, neighbours), row), op("Gather", widths, cluster))
    exponents = op("Mul", op("ReduceSumSquare", offsets, last, keepdims=0), number(-0.5))
    crossed = op("MatMul", offsets, op("Transpose", offsets, perm=[0, 2, 1]))
    both = op("Add", op("Unsqueeze", exponents, first), op("Unsqueeze", exponents, last))
    kernel = op("Exp", op("Min", op("Add", crossed, both), number(0.0)))

    outputs = [
        (query, np.float64, [inputs]),
        (cluster, np.int64, []),
        (neighbours, np.int64, [k]),
        (similarity, np.float64, [k]),
        (kernel, np.float64, [k, k]),
        (op("Exp", exponents), np.float64, [k]),
    ]
    for name, (tensor, dtype, shape) in zip(SEARCH, outputs, strict=True):
        graph.add_output(name, tensor, dtype, ["N", *shape])
