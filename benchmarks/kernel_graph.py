"""Our graph of an RBF SVR against skl2onnx's and scikit-learn's `predict`, for one row and for many.

python benchmarks/kernel_graph.py [--quick]
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
from skl2onnx import to_onnx
from sklearn import svm
from threadpoolctl import threadpool_limits

from softgauge_edge.sensor.inference import BATCH, open_session
from softgauge_export import build_graph
from softgauge_export.sensor import parity_bound
from softgauge_trainer.models import SVR

ROUNDS = 9


def fastest(contenders: list[Callable[[], object]], calls: int) -> list[float]:
    """Each one's CPU µs per call. They take turns, so that a busy machine slows them alike."""
    times = np.empty((ROUNDS, len(contenders)))
    for turn, index in np.ndindex(times.shape):
        start = time.process_time()
        for _ in range(calls):
            contenders[index]()
        times[turn, index] = time.process_time() - start
    return (times.min(axis=0) / calls * 1e6).tolist()


def compare(vectors: int, width: int) -> str:
    random = np.random.default_rng(0)
    X = random.normal(size=(vectors + BATCH, width))
    y = np.tanh(X @ random.normal(size=width) / 4) + 0.1 * random.normal(size=len(X))
    X, y, batch = X[:vectors], y[:vectors], X[vectors:]
    # With no ε, every row is a support vector.
    reference = svm.SVR(C=0.3, epsilon=0.0, gamma=0.5 / width).fit(X, y)
    model = SVR(C=0.3, width=width**0.5, epsilon=0.0).fit(X, y)
    graph = build_graph({"value": model}, width, np.float32).model()
    ours = open_session(graph.SerializeToString())
    theirs = open_session(to_onnx(reference, batch[:1].astype(np.float32)).SerializeToString())

    expected = reference.predict(batch)
    difference = np.abs(ours.run(None, {"features": batch})[0] - expected).max()
    their_difference = np.abs(theirs.run(None, {"X": batch.astype(np.float32)})[0][:, 0] - expected).max()
    if max(difference, their_difference) > parity_bound(y.std(), 0.1):
        raise SystemExit(
            f"The graphs differ from scikit-learn by {difference:.2g} and {their_difference:.2g}."
        )

    our_row, their_row = {"features": batch[:1]}, {"X": batch[:1].astype(np.float32)}
    one, their_one = fastest([lambda: ours.run(None, our_row), lambda: theirs.run(None, their_row)], 200)
    many, their_many = fastest(
        [lambda: ours.run(None, {"features": batch}), lambda: reference.predict(batch)], 2
    )
    return (
        f"| {len(model.centres_):,} × {width} | {one:.1f} | {their_one:.1f} | {their_one / one:.1f}× "
        f"| {many / BATCH:.2f} | {their_many / BATCH:.1f} | {their_many / many:.0f}× "
        f"| {difference / y.std():.0e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="only the smaller model")
    quick = parser.parse_args().quick
    print(
        "| Support vectors × features | One row, µs | skl2onnx, µs | Faster "
        "| A row of a batch, µs | scikit-learn, µs | Faster | Largest difference / σ |"
    )
    print("|---" * 8 + "|")
    with threadpool_limits(1):
        for vectors, width in [(1000, 24)] if quick else [(1000, 24), (10_000, 23)]:
            print(compare(vectors, width), flush=True)


if __name__ == "__main__":
    main()
