"""How long the workbench's pages take, with 100 tags of a month and 200 sensors.

    python -m benchmarks.workbench

It gives the server's CPU time for each address, at the first request and at a later one.
"""

import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from click.testing import CliRunner

import softgauge_trainer
from softgauge_edge.cli import main as edge
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.server import application

TAGS, ROWS, SENSORS = 100, 30 * 1440, 200
ADDRESSES = [
    "/sensors",
    "/data",
    "/data/overview?file=month.csv",
    "/data/trends?file=month.csv",
    "/data/trend?file=month.csv&tag=t7",
    "/data/preview?file=month.csv",
    "/sensors/new/form",
    "/sensors/settings/form?sensor=s7",
    "/sensors/result?sensor=s7",
    "/sensors/versions?sensor=s7",
]


def fill(folder: Path) -> None:
    walks = np.random.default_rng(0).normal(size=(TAGS, ROWS)).cumsum(axis=1)
    times = np.datetime64("2026-01-01", "ms") + 60_000 * np.arange(ROWS)
    month = pl.DataFrame({"time": times} | {f"t{n}": walk for n, walk in enumerate(walks)})
    month.write_csv(folder / "month.csv", float_precision=3)
    sensor = softgauge_trainer.train(
        month[:3000], "t0", model="linear", inputs=[f"t{n}" for n in range(1, 9)]
    )
    (folder / "s0.onnx").write_bytes(sensor.training.onnx)
    for n in range(SENSORS):
        (folder / f"s{n}.toml").write_text('target = "t0"\ndata = [{ path = "month.csv" }]\n')
        if n:
            shutil.copy(folder / "s0.onnx", folder / f"s{n}.onnx")
    tables = [{"name": f"s{n}", "model": f"s{n}.onnx"} for n in range(SENSORS)]
    links = {"opcua": {"endpoint": "opc.tcp://127.0.0.1:1"}, "mqtt": {"url": "mqtt://127.0.0.1:1"}}
    (folder / "gateway.toml").write_text(tomli_w.dumps({"state_dir": "state", "sensors": tables} | links))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        fill(Path(name))
        client = application(Bench(Path(name)), "token").test_client()
        client.get("/?token=token", base_url="http://127.0.0.1:8000")
        print(f"{'':40}{'first':>8}{'later':>8}")
        for address in ADDRESSES:
            seconds = []
            for _ in range(2):
                began = time.process_time()
                answer = client.get(address, base_url="http://127.0.0.1:8000")
                seconds.append(time.process_time() - began)
                assert answer.status_code == 200 and 'class="problem"' not in answer.text, answer.text
            print(f"{address:40}{seconds[0]:8.2f}{seconds[1]:8.2f}")
        began = time.process_time()
        described = CliRunner().invoke(edge, ["workbench", "describe", str(Path(name, "gateway.toml"))])
        assert described.exit_code == 0, described.output
        print(f"{'On the gateway, describing its sensors':40}{time.process_time() - began:8.2f}")


if __name__ == "__main__":
    main()
