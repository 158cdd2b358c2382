"""The record's size, and what it costs to keep and use: python -m benchmarks.record [--days N] [--only PART]

The tags are simulated: a random walk with white noise on top, at full precision or to two decimals. A past
is written by the gateway's own engine and recorder, as fast as they go. `late` and `wear` then run a real
gateway against node-opcua and Mosquitto.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from softgauge_edge.config import load_config
from softgauge_edge.engine.grid import Block
from softgauge_edge.journal.journal import Journal
from softgauge_edge.scheduling.clock import utc_offset
from softgauge_edge.sensor.spec import Feature
from softgauge_edge.service import clockwork, keeper
from softgauge_edge.service.deployment import SensorFiles
from softgauge_edge.service.lookback import Lookback
from softgauge_edge.service.orders import Order, send
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.service.succession import commit
from softgauge_edge.settings.durations import iso, to_ns
from softgauge_edge.sources.tags import TagTable
from tests.peers import wait_for
from tests.peers.gateway import PROGRAM, Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer
from tests.sensors import bias_reference, linear_sensor

DAY, SHIFT = 86400, 8 * 3600
PEAK = """
import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
"""


def site(
    folder, sensors, tags, period, endpoint="opc.tcp://127.0.0.1:1", broker="mqtt://127.0.0.1:1", **fields
):
    """Each sensor reads ten tags, now and through a filter of 30 ticks."""
    files = {}
    for n in range(sensors):
        own = [f"t{(n * tags // sensors + k) % tags}" for k in range(10)]
        weights = {Feature(input=tag, tau=tau): 0.05 for tag in own for tau in (0, 30)}
        files[f"s{n}"] = linear_sensor(folder / f"s{n}.onnx", weights, period=float(period), **fields)
    return Gateway(folder, endpoint, broker, files, [f"t{n}" for n in range(tags)])


def fill(gateway, seconds, decimals=None, lot=300):
    """Writes a past that ends now, in batches of `lot` seconds. Also returns the recorder's CPU."""
    config, table, random = load_config(gateway.path), TagTable(), np.random.default_rng(0)
    files, journal = SensorFiles(), Journal(config.state_dir, config.record.size)
    deployments, began = files.deploy(config, gateway.path), utc_offset() - to_ns(seconds)
    with patch.object(clockwork, "utc_offset", lambda: began):
        sensors = Sensors(table, journal)
        groups = sensors.build(sensors.plan(deployments))
        sensors.swap(groups, config.record.size)
        commit(sensors, {}, "", "")
    files.keep(deployments, config.state_dir)
    [group], recorder = groups.values(), journal.recorder
    first, rows = sensors.next_tick(group.period), round(lot / group.period)
    stop = first + round(seconds / lot) * rows
    firsts, engine = range(first, stop, rows), group.engine
    level, own, saved = np.full(len(table.rows), 100.0), 0.0, first
    for first in firsts[::10]:
        shape = min(10 * rows, stop - first), len(level)
        walk = level + random.normal(0, 0.01, shape).cumsum(axis=0)
        level, values = walk[-1], walk + random.normal(0, 0.5, shape)
        block = Block(first, values if decimals is None else values.round(decimals), np.zeros(shape, bool))
        estimates = engine.run(block)
        batches = [group._batch(estimates, row, 0) for row in range(len(block))]
        began = time.process_time()
        with patch("os.fsync"):
            for row in range(0, len(block), rows):
                recorder.add(group.tape, block.part(row, row + rows), batches[row : row + rows])
                recorder.once_written(int).result()
        own += time.process_time() - began
        engine.outcomes()
        if engine.tick - saved >= keeper.MOST_TICKS:
            saved = engine.tick
            sensors.save(sensors.deployments)
            journal.once_written(str).result()
    sensors._clock.offset, sensors._samplers[group.period].tick = utc_offset(), stop
    assert not recorder.problem, recorder.problem
    return sensors, Lookback(sensors), own


def megabytes(gateway):
    files = [*gateway.state_dir.glob("record/*"), *gateway.state_dir.glob("*.sqlite")]
    return sum(path.stat().st_blocks for path in files) * 512 / 1e6


def timed(what, call):
    began = time.process_time()
    call()
    print(f"  {what}: {time.process_time() - began:.3f} s of CPU")


def command(gateway, what, name, *options):
    began, asked = sum(psutil.Process().cpu_times()[2:4]), time.monotonic()
    line = [sys.executable, "-c", PEAK + PROGRAM, name, gateway.path, "s0", *options]
    peak = int(subprocess.check_output(line).split()[-1]) / 1000
    cpu = sum(psutil.Process().cpu_times()[2:4]) - began
    print(f"  {what}: {cpu:.2f} s of CPU in {time.monotonic() - asked:.1f} s, {peak:.0f} MB")


def size(folder, days, decimals=None):
    gateway = site(folder, 5, 50, 10)
    sensors, lookback, _ = fill(gateway, days * DAY, decimals)
    spans, output = sensors.journal.record.spans("s0"), folder / "out.csv"
    first, now = spans[0][0], spans[-1][1]
    print(
        f"50 tags and 5 sensors at 10 s, to {decimals or 'all'} decimals: {megabytes(gateway):.0f} MB",
        end=" ",
    )
    print(f"hold {(now - first) / to_ns(DAY):.0f} days")
    for span, name in [(3600, "an hour"), (DAY, "a day"), (30 * DAY, "a month")]:
        timed(f"trend of {name}", lambda span=span: lookback.trend("s0", now - to_ns(span), now))
    command(gateway, "explain", "explain", "--at", iso(now), "--since", iso(now - to_ns(DAY / 2)))
    command(gateway, "export of a tenth", "export", "-o", output, "--from", iso(now - to_ns(days * DAY / 10)))
    command(gateway, "export of all", "export", "-o", output)
    command(gateway, "export --estimates", "export", "-o", folder / "sent.csv", "--estimates")


def plant(folder, _):
    gateway = site(folder, 200, 1000, 1)
    sensors, lookback, cpu = fill(gateway, 3600, lot=50)
    print(
        f"1,000 tags and 200 sensors at 1 s: {cpu / 36:.3f} % of a core, {megabytes(gateway):.0f} MB an hour"
    )
    timed("every sensor's health", lambda: [lookback.tally(name, 30 * DAY) for name in sensors.group_of])
    timed("trend of an hour", lambda: lookback.trend("s0", sensors.now - to_ns(3600), sensors.now))


def swap(folder, _):
    reference = bias_reference(every=1, ride_through=600)
    gateway = site(folder, 200, 1000, 1, reference=reference)
    gateway.config["tags"]["y"] = gateway.config["tags"]["t0"]
    gateway.write()
    sensors, _, _ = fill(gateway, 1500, lot=50)
    site(folder, 200, 1000, 1, reference=reference, offset=2)
    gateway.write()
    config = load_config(gateway.path)
    plan, groups = sensors.plan(SensorFiles().deploy(config, gateway.path)), {}
    print("200 models with analysers, all replaced in one reload:")
    timed("learning from the record, on a thread", lambda: groups.update(sensors.build(plan)))
    timed("the swap, between two ticks", lambda: sensors.swap(groups, config.record.size))
    sensors.journal.close()


def commands(folder, _):
    for count in (20, 200):
        (place := folder / str(count)).mkdir()
        tags = {f"t{n}": 100 for n in range(5 * count)}
        with OpcuaServer(place, tags) as server, Mosquitto(place) as broker:
            reference = bias_reference(every=2880, delay=720, window=360)
            gateway = site(place, count, len(tags), 10, server.endpoint, broker.url, reference=reference)
            gateway.config["mqtt"]["references"] = True
            gateway.write()
            sensors, _, _ = fill(gateway, DAY, 2, lot=50)
            sensors.journal.close()
            print(f"{count} sensors at 10 s, with a day of record")
            for hours, running in enumerate([nullcontext(), gateway], 3):
                with running:
                    state = "running" if running is gateway else "stopped"
                    if running is gateway:
                        gateway.logged("Receiving")
                    then = iso(sensors.now - to_ns(3600 * hours))
                    command(gateway, f"correction, {state}", "correction", "--freeze")
                    command(gateway, f"correction, {state}", "correction", "--unfreeze")
                    command(gateway, f"reference, {state}", "reference", "100", "--sampled", then)
                    command(gateway, f"explain, {state}", "explain", "--at", then)
                    command(gateway, f"export, {state}", "export", "-o", place / f"{state}.csv")


def late(folder, _):
    tags = {f"t{n}": 100 for n in range(200)}
    with OpcuaServer(folder, tags) as server, Mosquitto(folder) as broker:
        reference = bias_reference(every=SHIFT, delay=SHIFT // 4, window=SHIFT)
        gateway = site(folder, 100, 200, 1, server.endpoint, broker.url, reference=reference)
        sensors, _, _ = fill(gateway, 1.3 * SHIFT, lot=50)
        sensors.journal.close()
        sampled = sensors.now - to_ns(SHIFT // 4)
        gateway.config["mqtt"]["references"] = True
        gateway.write()
        with gateway:
            gateway.logged("Started")
            process, began = psutil.Process(gateway.process.pid), time.monotonic()
            cpu = sum(process.cpu_times()[:2])
            orders = [
                Order("reference", (name,), "benchmark", "", sampled, 101.0) for name in sensors.group_of
            ]
            with ThreadPoolExecutor(20) as pool:
                replies = list(pool.map(lambda order: send(gateway.state_dir, order), orders))
            assert {reply.receipt.verdict for reply in replies} == {"applied"}
            peak = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            print(
                f"100 sensors at 1 s with late 8 h composites: {int(peak) / 1000:.0f} MB at the peak, "
                f"{sum(process.cpu_times()[:2]) - cpu:.0f} s of CPU in {time.monotonic() - began:.0f} s, "
                f"{gateway.log.count('skipped')} skips"
            )


def wear(folder, _, seconds=310):
    tags = {f"t{n}": 100 for n in range(10)} | {"y": 100}
    with OpcuaServer(folder, tags) as server, Mosquitto(folder) as broker, Subscriber(broker) as scada:
        server.drive(dict.fromkeys(tags, "100 + Math.random()"), 0.5)
        reference = bias_reference(every=1, ride_through=600)
        gateway = site(folder, 1, 10, 1, server.endpoint, broker.url, reference=reference)
        gateway.config["tags"]["y"] = gateway.config["tags"]["t0"].replace("t0", "y")
        gateway.write()
        with gateway:
            wait_for(lambda: len(scada.json("plant/value/s0")) > 5)
            process = psutil.Process(gateway.process.pid)
            before = process.io_counters().write_bytes
            time.sleep(seconds)
            written = process.io_counters().write_bytes - before
            print(f"One 1 s sensor with an analyser: {written / seconds * DAY / 1e6:.0f} MB of writes a day")


PARTS = {
    "noise": size,
    "decimals": lambda folder, days: size(folder, days, 2),
    "plant": plant,
    "swap": swap,
    "commands": commands,
    "late": late,
    "wear": wear,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=183)
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    for name in [options.only] if options.only else PARTS:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name](Path(folder), options.days)


if __name__ == "__main__":
    main()
