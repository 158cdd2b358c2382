"""What the Modbus server costs a gateway, and what one sensor writes to disk: python -m benchmarks.outputs

The gateways run side by side on node-opcua and Mosquitto, with linear sensors that tick each second. CPU is
each process's own time, so other load matters little to it; latency needs a quiet machine. Linux only.
"""

import argparse
import json
import socket
import struct
import tempfile
import threading
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median

import psutil

from tests.peers import free_port, wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer
from tests.sensors import linear_sensor

PER_READ = 12


def poll(port, sensors, pause, done, counts):
    """Read every sensor in as few requests as there can be, all sent at once."""
    sizes = [10 * min(PER_READ, sensors - first) for first in range(0, sensors, PER_READ)]
    requests = b"".join(
        struct.pack(">HHHBBHH", n, 0, 6, 1, 4, 10 * PER_READ * n, size) for n, size in enumerate(sizes)
    )
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as answers:
        while not done.wait(pause):
            client.sendall(requests)
            assert answers.read(sum(9 + 2 * size for size in sizes))[7] == 4
            counts.append(len(sizes))


def start(stack, folder, server, broker, sensors, port=None):
    folder.mkdir()
    file = linear_sensor(folder / "sensor.onnx", {"a": 2})
    tables = {f"s{n}": {"model": file, "register": 10 * n} for n in range(sensors)}
    mqtt = {"topic_prefix": folder.name, "format": "json-batch"}
    gateway = Gateway(folder, f"opc.tcp://127.0.0.1:{server.port}", broker.url, tables, ["a"], mqtt=mqtt)
    if port:
        gateway.config["modbus"] = {"listen": f"127.0.0.1:{port}"}
        gateway.write()
    stack.callback(gateway.start().kill)
    gateway.logged("Receiving from")
    return psutil.Process(gateway.process.pid)


def cpu_seconds(process):
    return (
        sum(
            int(path.read_text().split()[0]) for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat")
        )
        / 1e9
    )


def costs(folder, server, broker, sensors, seconds, clients):
    """`clients` gives each gateway's name, and the pause of its client if it has the server."""
    done, rows = threading.Event(), []
    with ExitStack() as stack:
        subscriber = stack.enter_context(Subscriber(broker))
        for name, (serves, pause) in clients.items():
            place, port, counts = Path(tempfile.mkdtemp(dir=folder)) / f"g{len(rows)}", free_port(), []
            process = start(stack, place, server, broker, sensors, port if serves else None)
            wait_for(lambda place=place: subscriber.on(f"{place.name}/values"))
            if pause is not None:
                client = threading.Thread(target=poll, args=(port, sensors, pause, done, counts))
                stack.callback(client.join)
                stack.callback(done.set)
                client.start()
            rows.append((name, place.name, process, counts))
        before = [(cpu_seconds(process), sum(counts)) for _, _, process, counts in rows]
        began = time.monotonic()
        time.sleep(seconds)
        offset = time.time() - time.monotonic()
        for (name, prefix, process, counts), (cpu, reads) in zip(rows, before, strict=True):
            lags = [
                m.timestamp + offset - datetime.fromisoformat(json.loads(m.payload)[0]["time"]).timestamp()
                for m in subscriber.on(f"{prefix}/values")
                if m.timestamp > began
            ]
            print(
                f"| {name} | {(sum(counts) - reads) / seconds:.0f} "
                f"| {100 * (cpu_seconds(process) - cpu) / seconds:.2f} "
                f"| {process.memory_info().rss / 1e6:.1f} "
                f"| {1000 * median(lags):.0f} | {1000 * max(lags):.0f} |",
                flush=True,
            )


def disk(folder, server, broker, seconds):
    with ExitStack() as stack:
        process = start(stack, folder / "disk", server, broker, 1)
        time.sleep(5)
        before = process.io_counters().write_bytes
        time.sleep(seconds)
        return (process.io_counters().write_bytes - before) / seconds * 86400 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sensors", type=int, default=200)
    parser.add_argument(
        "--seconds", type=int, default=60, help="of each window; five times that for the disk"
    )
    options = parser.parse_args()
    # Not under /tmp, which is often in memory and then counts no writes.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        folder = Path(scratch)
        with OpcuaServer(folder, {"a": 1.0}) as server, Mosquitto(folder) as broker:
            server.drive({"a": "100 + 20 * Math.sin(t)"}, 1)
            print(
                f"| {options.sensors} sensors | Reads a second | CPU, % of a core | MB "
                "| Median ms from tick to MQTT | Most |"
            )
            print("|---|--:|--:|--:|--:|--:|")
            calm = {
                "MQTT alone": (False, None),
                "With Modbus": (True, None),
                "All read each second": (True, 1),
            }
            costs(folder, server, broker, options.sensors, options.seconds, calm)
            costs(
                folder,
                server,
                broker,
                options.sensors,
                options.seconds / 3,
                {"Read without a pause": (True, 0)},
            )
            print(f"\nOne sensor writes {disk(folder, server, broker, 5 * options.seconds):.0f} MB a day.")


if __name__ == "__main__":
    main()
