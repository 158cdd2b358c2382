"""OPC UA in and out: python -m benchmarks.opcua [failover] [server] [commands]

All peers are node-opcua's, on loopback, with simulated tags and linear sensors. CPU is each process's own
time, so other load matters little to it; latency needs a quiet machine. Linux only.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median

import psutil

from benchmarks.outputs import cpu_seconds
from softgauge_edge.sinks.opcua_server.trust import Clients
from softgauge_edge.sources.opcua.certificates import read_certificate
from tests.peers import free_port, wait_for
from tests.peers.gateway import PROGRAM, Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer, PeerError, node
from tests.peers.opcua_client import OpcuaClient
from tests.peers.proxy import Proxy
from tests.sensors import linear_sensor

INPUTS = list("abcde")


def sensor_tables(folder, sensors, tags, period=1):
    """Each sensor adds up five tags, which are its own for as long as there are enough."""
    tables, nodes = {}, [node(tag) for tag in tags]
    for n in range(sensors):
        # Files that differ are run one by one, and each run lets another thread take Python's lock.
        path = folder / f"{n % 200}.onnx"
        if not path.exists():
            linear_sensor(path, dict.fromkeys(INPUTS, 1), period=period, target=f"y{n}")
        own = {x: nodes[(5 * n + k) % len(nodes)] for k, x in enumerate(INPUTS)}
        tables[f"s{n}"] = {"model": path, "tags": own}
    return tables


def seconds_of(estimate):
    return datetime.fromisoformat(estimate["time"]).timestamp()


def failover(folder, broker, options):
    """From the fault to the first tick at which every sensor is good on the other server's values."""
    tags = [f"t{n}" for n in range(5 * options.sensors)]
    with ExitStack() as stack:
        servers = [stack.enter_context(OpcuaServer(folder / f"{n}", dict.fromkeys(tags, n))) for n in (1, 2)]
        links = [stack.enter_context(Proxy(server.port)) for server in servers]
        scada = stack.enter_context(Subscriber(broker))
        endpoints = [f"opc.tcp://127.0.0.1:{link.port}" for link in links]
        tables = sensor_tables(folder, options.sensors, tags, period=0.25)
        gateway = Gateway(folder, endpoints, broker.url, tables, {}, mqtt={"format": "json-batch"})
        stack.callback(gateway.start().kill)

        def on(place):
            def all_good():
                tick = json.loads(ticks[-1].payload) if (ticks := scada.on("plant/values")) else []
                good = all(e["quality"] == "good" and e["value"] == 5 * (place + 1) for e in tick)
                return tick and good and seconds_of(tick[0])

            return wait_for(all_good)

        faults = {
            "The connection is reset": lambda place: links[place].cut(),
            "The server falls silent": lambda place: links[place].stall(),
            "ServiceLevel falls to 100": lambda place: servers[place].set_service_level(100),
            "ServiceLevel falls to 1": lambda place: servers[place].set_service_level(1),
        }
        print(f"| {len(tags):,} tags, {options.times} times each | Median s | Longest |\n|---|--:|--:|")
        place = 0
        on(place)
        for name, fault in faults.items():
            took = []
            for _ in range(options.times):
                time.sleep(3 + random.random())
                began = time.time()
                fault(place)
                took.append(on(1 - place) - began)
                links[place].mend()
                servers[place].set_service_level(255)
                place = 1 - place
            print(f"| {name} | {median(took):.1f} | {max(took):.1f} |", flush=True)


def server(folder, broker, options):
    names = [f"s{n}" for n in range(options.sensors)]
    values = [f"{name}.Value" for name in names]
    every = [
        f"{name}.{field}"
        for name in names
        for field in ("Value", "Lower", "Upper", "Quality", "Reason", "Beat")
    ]
    uses = {
        "MQTT alone": None,
        "With the OPC UA server, and no client": lambda client: client.disconnect(),
        "Each `.Value` monitored": lambda client: client.monitor(*values, keep=1),
        "Six nodes of each monitored": lambda client: client.monitor(*every, keep=1),
        "A client that is frozen": lambda client: (client.monitor(*every, keep=1), client.freeze()),
        "Each `.Value` read without a pause": lambda client: client.poll(values, options.seconds + 3),
    }
    print(f"| {len(names)} sensors | CPU, % of a core | MB | Median ms from tick to MQTT | Most |")
    print("|---|--:|--:|--:|--:|")
    with OpcuaServer(folder, {"a": 1.0}) as plant:
        plant.drive({"a": "100 + 20 * Math.sin(t)"}, 1)
        for name, use in uses.items():
            place = Path(tempfile.mkdtemp(dir=folder))
            tables = sensor_tables(folder, options.sensors, ["a"])
            gateway = Gateway(place, plant.endpoint, broker.url, tables, {}, mqtt={"format": "json-batch"})
            if use:
                gateway.config["opcua_server"] = {"listen": (listen := f"127.0.0.1:{free_port()}")}
                gateway.write()
            with ExitStack() as stack:
                stack.callback(gateway.start().kill)
                gateway.logged("Receiving from")
                if use:
                    gateway.logged("server listens")
                    use(_trusted(stack.enter_context(OpcuaClient(place)), gateway, f"opc.tcp://{listen}"))
                time.sleep(2)
                scada, process = stack.enter_context(Subscriber(broker)), psutil.Process(gateway.process.pid)
                cpu, began, offset = cpu_seconds(process), time.time(), time.time() - time.monotonic()
                time.sleep(options.seconds)
                share = 100 * (cpu_seconds(process) - cpu) / options.seconds
                ticks = [
                    (m.timestamp + offset, seconds_of(json.loads(m.payload)[0]))
                    for m in scada.on("plant/values")
                ]
                lags = [1000 * (arrived - tick) for arrived, tick in ticks if tick > began]
                memory = process.memory_info().rss / 1e6
                print(
                    f"| {name} | {share:.2f} | {memory:.0f} | {median(lags):.0f} | {max(lags):.0f} |",
                    flush=True,
                )


def _trusted(client, gateway, url):
    try:
        client.connect(url)
    except PeerError:
        Clients(gateway.state_dir).trust(read_certificate(Path(client.certificate())))
        client.connect(url)
    return client


def commands(folder, broker, options):
    """Each is one new process, imports included, on an encrypted session."""
    for scale in options.scales:
        place, sensors, variables = folder / f"x{scale}", options.sensors * scale, 4000 * scale
        tags = {
            f"Unit1.Area{n // 200}.Signal{n}": {"value": 1, "folder": f"Unit1/Area{n // 200}"}
            for n in range(variables)
        }
        with OpcuaServer(place, tags, modes=["SignAndEncrypt"], message_size=2**22) as plant:
            tables = sensor_tables(place, sensors, list(tags))
            status = {"listen": f"127.0.0.1:{free_port()}"}
            gateway = Gateway(
                place, plant.endpoint, broker.url, tables, {}, opcua={"security": "encrypt"}, status=status
            )
            print(f"| {sensors:,} sensors, {variables:,} variables | CPU s | Wall s |")
            print("|---|--:|--:|")
            for arguments in (["trust", "--yes"], ["check"], ["browse", "signal", "77"]):
                _time(gateway, *arguments)
            with ExitStack() as stack:
                stack.callback(gateway.start().kill)
                gateway.logged("Receiving from")
                _time(gateway, "status")
                gateway.stop()
            unmapped = dict.fromkeys(
                (f"Area {n // 200} signal no. {n}" for n in range(0, 1000 * scale, 5)), 1
            )
            names = list(unmapped)
            gateway.config["sensors"] = [
                {
                    "name": f"s{n}",
                    "model": str(linear_sensor(place / f"{n}.onnx", dict.fromkeys(names[n : n + 50], 1))),
                }
                for n in range(0, len(names), 50)
            ]
            gateway.write()
            _time(gateway, "browse")


def _time(gateway, command, *arguments):
    began = time.monotonic()
    line = [sys.executable, "-c", PROGRAM, command, gateway.path, *arguments]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    name = f"`{' '.join([command, *arguments])}`{' (failed)' if status else ''}"
    print(
        f"| {name} | {usage.ru_utime + usage.ru_stime:.2f} | {time.monotonic() - began:.2f} |",
        flush=True,
    )


def main():
    parts = {part.__name__: part for part in (failover, server, commands)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sensors", type=int, default=200)
    parser.add_argument("--seconds", type=int, default=30, help="of each of the server's windows")
    parser.add_argument("--times", type=int, default=4, help="that each fault of a pair is made")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10], help="of the commands' plant")
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch)) as broker:
            parts[name](Path(scratch), broker, options)
            print()


if __name__ == "__main__":
    main()
