"""The journal of default sensors: python -m benchmarks.journal [--sensors N]

The real gateway runs on a simulated clock, with the sensors of `benchmarks.gateway default`. Its disk writes
are counted over two rounds of checkpoints, after the first, which alone are whole. It is killed just before
more are due, which is the worst time, and started again.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from benchmarks.gateway_units import ROWS, write_units
from softgauge_edge.service import gateway, keeper
from tests.life.bench import Bench
from tests.peers.opcua import node


def run_until_checkpoints_are_due(bench, ticks, sensors):
    between = ticks / math.ceil(len(sensors) / keeper.PER_ROUND)
    bench.run(math.floor(between - bench.machine.steady() % between))


def measure(folder, units, sensors):
    with pytest.MonkeyPatch.context() as patch:
        bench = Bench(folder, patch, period=1, on_publish=id, syncing=True)
        patch.setattr(gateway, "HEARTBEAT", 1.0)
        bench.config["tags"] = {}
        for tag, readings in units.readings.items():
            for unit, rows in enumerate(readings.tolist()):
                # Forth and back, so that no tag leaps at the end of its rows.
                bench.values[f"{unit} {tag}"] = lambda tick, rows=rows + rows[::-1]: rows[tick % (2 * ROWS)]
        tables = {
            sensor.name: {
                "model": sensor.ours,
                "tags": {tag: node(own) for tag, own in units.tags_of(sensor).items()},
            }
            for sensor in sensors
        }
        process = psutil.Process()
        bench.start(**tables)
        bench.settle()
        ticks = keeper.usual_ticks(bench.lookback.sensor(sensors[0].name), len(sensors))
        bench.run(round(1.1 * ticks))
        before = process.io_counters().write_bytes
        bench.run(2 * ticks)
        written = (process.io_counters().write_bytes - before) / (2 * ticks)
        run_until_checkpoints_are_due(bench, ticks, sensors)
        bench.kill()
        began = time.process_time()
        bench.start()
        bench.run(1)
        seconds = time.process_time() - began
        print(f"| {len(sensors)} | {written * 86400 / 1e6:.0f} | {seconds:.1f} |", flush=True)
        bench.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sensors", type=int, default=200)
    with tempfile.TemporaryDirectory() as temporary:
        units = write_units(Path(temporary), parser.parse_args().sensors)
        print("| Sensors | MB written a day | CPU seconds to the first estimates |\n|---|---|---|")
        for count in (1, len(units.sensors)):
            (folder := Path(temporary) / str(count)).mkdir()
            measure(folder, units, units.sensors[:count])


if __name__ == "__main__":
    main()
