"""The engine on a million rows, against scikit-learn's `predict` for the same SVR.

python -m benchmarks.engine [--quick]

The engine starts from the tags, and also filters, lags, checks quality and gives intervals. scikit-learn is
handed the finished features. Both have one thread, and the times are CPU times.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import gateway_plant as plant
from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.sensor.file import load_sensor

CHUNK = 8192


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows")
    rows = 100_000 if parser.parse_args().quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        [sensor] = plant.write_sensors(Path(folder), 1, for_script=0)
        binding = Binding("s", load_sensor(sensor.ours), {tag: at for at, tag in enumerate(plant.INPUTS)})
    readings = plant.signals(np.arange(len(plant.INPUTS)), 1e6 + np.arange(rows))
    block, features = Block(0, readings, np.zeros(readings.shape, dtype=bool)), plant.features(readings)

    with threadpool_limits(1):
        began, engine = time.process_time(), Engine([binding], 0)
        values = [engine.run(block.part(at, at + CHUNK)).value[:, 0] for at in range(0, rows, CHUNK)]
        ours, began = time.process_time() - began, time.process_time()
        expected = sensor.pipeline.predict(features)
        theirs = time.process_time() - began

    difference = np.abs(np.concatenate(values)[plant.WARM_UP :] - expected).max() / sensor.spread
    if not difference <= 0.01:
        raise SystemExit(f"The engine differs from scikit-learn by {difference:.2g} σ.")
    print("| Rows | Support vectors × features | Engine, s | scikit-learn, s | Faster | Difference / σ |")
    print("|---" * 6 + "|")
    vectors, width = sensor.pipeline[-1].support_vectors_.shape
    print(
        f"| {rows:,} | {vectors:,} × {width} | {ours:.2f} | {theirs:.1f} | {theirs / ours:.1f}× "
        f"| {difference:.0e} |"
    )


if __name__ == "__main__":
    main()
