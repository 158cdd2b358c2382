"""One contender on one workload: its process, what a subscriber heard of it, and whether that was right."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import gateway_plant as plant
from benchmarks import gateway_script
from benchmarks.gateway_units import Units
from softgauge_edge.arrays import Floats
from tests.peers import free_port, tahu, wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, program
from tests.peers.opcua import NAMESPACE, OpcuaServer, node

PUBLISHING_MS = 200
"""The gateway's own choice for a tick each second."""
CHECKED = 20
"""Sensors whose estimates are compared with scikit-learn's."""


@dataclass(frozen=True)
class Workload:
    tags: int
    rate: int
    sensors: list[plant.Sensor]
    settle = plant.WARM_UP + 2
    """Ticks for the buffers to fill."""

    @contextmanager
    def served(self, folder: Path) -> Iterator[OpcuaServer]:
        formulas = plant.formulas(self.tags)
        with OpcuaServer(folder, dict.fromkeys(formulas, plant.LEVEL)) as server:
            server.drive(formulas, every=1 / self.rate)
            yield server

    def tags_of(self, sensor: plant.Sensor) -> dict[str, str]:
        return {name: f"t{tag}" for name, tag in zip(plant.INPUTS, sensor.tags(self.tags), strict=True)}


class Heard(NamedTuple):
    sensor: str
    tick: float
    arrived: float
    value: float | None
    quality: str


class Delivered(NamedTuple):
    missing: int
    """Estimates of the window's ticks that did not arrive."""
    good: float
    """The share of those that did."""
    p50: float
    p99: float
    """Seconds from the tick to the subscriber."""
    difference: float
    """From scikit-learn on the true signals: the 95th percentile, in standard deviations of the target."""


class Trial:
    """`contender` is "script", or one of the gateway's formats. Each has a broker and a subscriber."""

    def __init__(self, folder: Path, server: OpcuaServer, workload: Workload | Units, contender: str) -> None:
        self._folder, self._server, self.workload, self.contender = folder, server, workload, contender
        self._capture, self._running = folder / "heard", ExitStack()

    def __enter__(self) -> "Trial":
        with ExitStack() as stack:
            broker = stack.enter_context(Mosquitto(self._folder, "set_tcp_nodelay true"))
            form = "%U %t %x" if self.contender == "sparkplug" else "%U %t %p"
            listen = ["-h", "127.0.0.1", "-p", str(broker.side_port), "-t", "#", "-F", form]
            capture = stack.enter_context(self._capture.open("w"))
            listener = stack.enter_context(
                subprocess.Popen([program("mosquitto_sub"), *listen], stdout=capture)
            )
            stack.callback(listener.kill)
            if self.contender == "script":
                process = stack.enter_context(self._script(broker))
                stack.callback(process.kill)
            else:
                self.gateway = self._gateway(broker).start()
                stack.callback(self.gateway.kill)
                process = self.gateway.process
            self.pid = process.pid

            def heard() -> bool:
                if process.poll() is not None:
                    raise SystemExit("The script ended." if self.contender == "script" else self.gateway.log)
                return any(word in self._capture.read_text() for word in ("/value", "/NDATA"))

            wait_for(heard, f"the first estimate of {self.contender}", seconds=180)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    @property
    def spent(self) -> Floats:
        """Seconds of all its threads, by Linux's CPU clock of the process, and bytes written to disk."""
        written = Path(f"/proc/{self.pid}/io").read_text().partition("write_bytes:")[2].split()[0]
        return np.array([time.clock_gettime(~self.pid << 3 | 2), int(written)])

    @property
    def peak_mb(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    def delivered(self, ticks: range) -> Delivered:
        names = {sensor.name for sensor in self.workload.sensors}
        heard = {
            (each.sensor, each.tick): each
            for each in self._heard()
            if each.tick in ticks and each.sensor in names
        }
        p50, p99 = np.quantile([each.arrived - each.tick for each in heard.values()], [0.5, 0.99])
        good = sum(each.quality == "good" for each in heard.values()) / len(heard)
        missing = len(ticks) * len(names) - len(heard)
        return Delivered(missing, good, p50, p99, self._difference(heard, ticks))

    def _difference(self, heard: dict[tuple[str, float], Heard], ticks: range) -> float:
        """A sensor's values are behind the true signals by a time that depends on when it subscribed."""
        workload, differences = self.workload, []
        if isinstance(workload, Units):
            return math.nan
        times = np.arange(ticks.start - plant.WARM_UP, ticks.stop)
        delays = np.arange(0, 2 / workload.rate + 0.5, 0.05)
        for sensor in workload.sensors[:: math.ceil(len(workload.sensors) / CHECKED)]:
            found = [heard.get((sensor.name, tick)) for tick in ticks]
            values: Floats = np.array([each and each.value for each in found], dtype=float)
            truths = (plant.signals(sensor.tags(workload.tags), times - delay) for delay in delays)
            gaps = [abs(sensor.pipeline.predict(plant.features(truth)) - values) for truth in truths]
            differences.append(min(gaps, key=np.nanmean) / sensor.spread)
        return float(np.nanquantile(differences, 0.95))

    def _heard(self) -> Iterator[Heard]:
        lines = [line.split(" ", 2) for line in self._capture.read_text().split("\n")[:-1]]
        messages = [(float(at), text) for at, topic, text in lines if _has_estimates(topic)]
        if self.contender == "sparkplug":
            decoded = tahu.decode([bytes.fromhex(payload) for _, payload in messages])
            for (arrived, _), payload in zip(messages, decoded, strict=True):
                values = {metric["name"]: metric["value"] for metric in payload["metrics"]}
                tick = payload["metrics"][0]["timestamp"] / 1000
                for name in {name.partition("/")[0] for name in values}:
                    yield Heard(name, tick, arrived, values[f"{name}/value"], values[f"{name}/quality"])
            return
        for arrived, payload in messages:
            for each in json.loads(payload) if self.contender == "json-batch" else [json.loads(payload)]:
                tick = datetime.fromisoformat(each["time"]).timestamp()
                yield Heard(each["sensor"], tick, arrived, each["value"], each.get("quality", "good"))

    def _script(self, broker: Mosquitto) -> subprocess.Popen[bytes]:
        workload, path = self.workload, self._folder / "script.json"
        sensors = [
            {"name": sensor.name, "model": str(sensor.theirs), "tags": [*workload.tags_of(sensor).values()]}
            for sensor in workload.sensors
        ]
        config = {
            "endpoint": self._server.endpoint,
            "namespace": NAMESPACE,
            "sampling_ms": 1000 / workload.rate,
            "publishing_ms": PUBLISHING_MS,
            "queue": math.ceil(PUBLISHING_MS * workload.rate / 1000) + 2,
            "broker_port": broker.port,
            "tags": sorted({tag for sensor in sensors for tag in sensor["tags"]}),
            "sensors": sensors,
        }
        path.write_text(json.dumps(config))
        return subprocess.Popen([sys.executable, gateway_script.__file__, path], stderr=subprocess.DEVNULL)

    def _gateway(self, broker: Mosquitto) -> Gateway:
        workload = self.workload
        sensors = {
            sensor.name: {
                "model": sensor.ours,
                "tags": {name: node(tag) for name, tag in workload.tags_of(sensor).items()},
            }
            for sensor in workload.sensors
        }
        names = {"group": "plant", "node": "bench"} if self.contender == "sparkplug" else {}
        return Gateway(
            self._folder,
            self._server.endpoint,
            broker.url,
            sensors,
            {},
            opcua={"sampling": f"{1000 // workload.rate}ms", "publishing": f"{PUBLISHING_MS}ms"},
            mqtt={"format": self.contender, **names},
            status={"listen": f"127.0.0.1:{free_port()}"},
        )


def watch(trials: list[Trial], seconds: int) -> tuple[range, list[Floats]]:
    """The ticks of a steady window, and what each contender spent in a second of it."""
    first = math.ceil(time.time()) + trials[0].workload.settle
    time.sleep(first - 0.3 - time.time())
    before = [trial.spent for trial in trials]
    time.sleep(seconds)
    costs = [(trial.spent - spent) / seconds for trial, spent in zip(trials, before, strict=True)]
    return range(first, first + seconds), costs


def _has_estimates(topic: str) -> bool:
    return topic.startswith("plant/value") or "/NDATA/" in topic
