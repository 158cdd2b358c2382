"""What users will run: default sensors of the simulated unit, each corrected by its NOx analyser.

The sensor is trained with no option but its references, on a day at 10 s. It then ticks each second, and the
server plays the unit's following days ten times as fast, so each tick sees what it would in the plant. The
copies of the unit are at different hours, so at any time some are in a transient or a purge.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

import softgauge_trainer
from softgauge_edge.arrays import Floats
from softgauge_export.sensor import redescribe
from softgauge_trainer.plant.timeline import DAY
from softgauge_trainer.plant.unit import simulate_unit, table
from tests.peers.opcua import OpcuaServer

TARGET, PERIOD = "Outlet NOx", 10
SENSORS_TO_A_UNIT = 4
ROWS = 1200
"""That each unit plays, before it starts again."""


class Sensor(NamedTuple):
    name: str
    ours: Path
    unit: int


@dataclass(frozen=True)
class Units:
    sensors: list[Sensor]
    readings: dict[str, Floats]
    """Units x rows, for each tag that the sensor reads."""
    settle: int
    rate = 1

    @property
    def tags(self) -> int:
        return sum(map(len, self.readings.values()))

    @contextmanager
    def served(self, folder: Path) -> Iterator[OpcuaServer]:
        row = f"Math.floor(t - {int(time.time())}) % {ROWS}"
        formulas = {
            # The list is made once, and kept in a global.
            f"{unit} {tag}": f"(globalThis['{unit} {tag}'] ??= {msgspec.json.encode(rows).decode()})[{row}]"
            for tag, units in self.readings.items()
            for unit, rows in enumerate(units.tolist())
        }
        with OpcuaServer(folder, dict.fromkeys(formulas, 0.0)) as server:
            server.drive(formulas, every=0.5)
            yield server

    def tags_of(self, sensor: Sensor) -> dict[str, str]:
        return {tag: f"{sensor.unit} {tag}" for tag in self.readings}


def write_units(folder: Path, count: int) -> Units:
    run, day = simulate_unit(3 * DAY, PERIOD, seed=5), int(DAY // PERIOD)
    past = table(run.times[:day], {tag: values[:day] for tag, values in run.readings.items()})
    trained = softgauge_trainer.train(past, TARGET, reference={"every": f"{PERIOD}s"})
    trained.save(folder / "trained.onnx")
    graph, spec = (folder / "trained.onnx").read_bytes(), trained.spec
    sensors = [Sensor(f"s{n}", folder / f"nox{n}.onnx", n // SENSORS_TO_A_UNIT) for n in range(count)]
    for sensor in sensors:
        # No two files are alike, so nothing is shared that different sensors could not share.
        sensor.ours.write_bytes(
            redescribe(graph, msgspec.structs.replace(spec, period=1.0, unit=sensor.name))
        )
    firsts = np.linspace(day, len(run.times) - ROWS, sensors[-1].unit + 1, dtype=int)
    rows = firsts[:, None] + np.arange(ROWS)
    readings = {tag.name: run.readings[tag.name][rows] for tag in (*spec.tags, *spec.reference_tags)}
    return Units(sensors, readings, settle=max(feature.lag for feature in spec.features))
