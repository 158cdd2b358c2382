"""How long the workbench's pages take, with 100 tags of a month and 200 sensors.

    python -m benchmarks.workbench

A real gateway on this machine runs the sensors, each second. For the first request of each address, and for
a later one, it gives the CPU time of the workbench, of the gateway's commands and of the gateway together,
less what the gateway would have spent on its ticks meanwhile.
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

import softgauge_trainer
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.server import application
from tests.peers import free_port, wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer

TAGS, ROWS, SENSORS = 100, 30 * 1440, 200
IDLE = 10
"""Seconds for which the gateway is timed alone."""
HOME = "http://127.0.0.1:8000"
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
    "/fleet",
    "/fleet/rows?gateway=g",
    "/gateways/overview/now?gateway=g",
    "/gateways/sensor/now?gateway=g&name=s7",
    "/gateways/sensor/versions?gateway=g&name=s7",
    "/gateways/sensor/results?gateway=g&name=s7",
    "/gateways/choose?gateway=g",
    "/gateways/map/form?gateway=g&name=s7",
    "/gateways/connections/form?gateway=g",
]


def fill(folder: Path) -> None:
    walks = np.random.default_rng(0).normal(size=(TAGS, ROWS)).cumsum(axis=1)
    times = np.datetime64("2026-01-01", "ms") + 60_000 * np.arange(ROWS)
    month = pl.DataFrame({"time": times} | {f"t{n}": walk for n, walk in enumerate(walks)})
    month.write_csv(folder / "month.csv", float_precision=3)
    seconds = month[:3000].with_columns(time=times[0] + 1000 * np.arange(3000))
    sensor = softgauge_trainer.train(seconds, "t0", model="linear", inputs=[f"t{n}" for n in range(1, 9)])
    (folder / "s0.onnx").write_bytes(sensor.training.onnx)
    for n in range(SENSORS):
        (folder / f"s{n}.toml").write_text('target = "t0"\ndata = [{ path = "month.csv" }]\n')
        if n:
            shutil.copy(folder / "s0.onnx", folder / f"s{n}.onnx")
    (folder / "workbench.toml").write_text('gateways = [{ name = "g", config = "gateway.toml" }]\n')


def time_pages(folder: Path, gateway: psutil.Process) -> None:
    def spent() -> float:
        return sum(os.times()[:4]) + sum(gateway.cpu_times()[:2]) - ticking * time.monotonic()

    before = sum(gateway.cpu_times()[:2])
    time.sleep(IDLE)
    ticking = (sum(gateway.cpu_times()[:2]) - before) / IDLE

    client = application(Bench(folder), "token").test_client()
    client.get("/?token=token", base_url=HOME)
    print(f"{'':46}{'first':>8}{'later':>8}")
    for address in ADDRESSES:
        seconds = []
        for pause in (0, 3 if "gateway=" in address else 0):
            # The gateway would otherwise give its last answer again.
            time.sleep(pause)
            began = spent()
            answer = client.get(address, base_url=HOME)
            seconds.append(spent() - began)
            assert answer.status_code == 200 and 'class="problem"' not in answer.text, answer.text
        print(f"{address:46}{seconds[0]:8.2f}{seconds[1]:8.2f}")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        fill(folder := Path(name))
        tags, sensors = {f"t{n}": 1.0 for n in range(TAGS)}, {f"s{n}": f"s{n}.onnx" for n in range(SENSORS)}
        status = {"listen": f"127.0.0.1:{free_port()}"}
        with (
            OpcuaServer(folder, tags) as server,
            Mosquitto(folder) as broker,
            Subscriber(broker) as scada,
            Gateway(folder, server.endpoint, broker.url, sensors, list(tags), status=status) as gateway,
        ):
            wait_for(lambda: any(e["value"] for e in scada.json("plant/value/s7")), "an estimate")
            time_pages(folder, psutil.Process(gateway.process.pid))


if __name__ == "__main__":
    main()
