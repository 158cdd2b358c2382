"""The whole chain on real gas-turbine data: what a Mosquitto subscriber receives against `softgauge predict`.

python -m benchmarks.chain CASES [--quick] [--model svr]

CASES is a folder with turbine-nox.csv (Kaya, Tüfekci and Uzun 2019, UCI repository) and cases.json. The time
column is dropped, a sensor is trained at a period of 200 ms, and `softgauge simulate` serves 600 test rows to
the gateway. Exits with 1 if any tick after the first row is missing, or differs in its flag or by over
0.1 % of the target's standard deviation. A float32 graph rounds one row and a batch differently.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import polars as pl

from softgauge_edge.sensor.file import load_sensor
from softgauge_trainer.plant.server import node_of
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.plant.examples import agreement, predict, received, softgauge
from tests.plant.serving import serving


def main(cases, rows, model, folder):
    case = json.loads((cases / "cases.json").read_text())["turbine-nox"]
    table = pl.read_csv(cases / "turbine-nox.csv", infer_schema_length=None).drop("time")
    history, test, log, sensor = (folder / name for name in ("train.csv", "test.csv", "log.csv", "nox.onnx"))
    table.head(case["train_rows"]).write_csv(history)
    table.slice(case["train_rows"], rows).write_csv(test)
    softgauge(
        "train", history, "--target", case["target"], "--period", "200ms", "--model", model, "-o", sensor
    )
    spec = load_sensor(sensor).spec
    tags = {tag.name: node_of(tag.name) for tag in (*spec.tags, *spec.witnesses)}
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker, "plant/#") as subscriber,
        serving(test, "--period", "200ms", "--log", log, "--wait") as (server, endpoint),
        Gateway(folder, endpoint, broker.url, {"nox": sensor}, tags),
    ):
        server.wait(rows * 0.2 + 120)
    replayed = predict(sensor, log)
    ticks = agreement(received(subscriber, "nox"), replayed)
    spread = table[case["target"]].std()
    equal = ticks.filter(pl.col("same_flag") & (pl.col("difference").fill_null(0) <= 1e-3 * spread))
    print(
        f"{rows} rows served; predict gives {len(replayed)} ticks, and the subscriber received {len(ticks)}"
    )
    print(f"{len(equal)} agree in value, interval and flag: {dict(ticks['quality'].value_counts().rows())}")
    print(
        f"Largest difference {ticks['difference'].max():.2g}; the target's standard deviation is {spread:.3g}"
    )
    return len(equal) != len(replayed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--quick", action="store_true", help="100 rows")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(arguments.cases, 100 if arguments.quick else 600, arguments.model, Path(scratch)))
