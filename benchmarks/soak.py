"""Two gateways under random faults, against node-opcua and Mosquitto: python -m benchmarks.soak

Each reads two servers, and gives its estimates over MQTT, OPC UA and Modbus.

One is killed and frozen again and again. The other lives through all the faults of servers and links, so its
memory and recovery times can be read. Exits with 1 if a target is missed.
"""

import argparse
import math
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path
from random import Random
from statistics import median

import psutil

from benchmarks.soak_clients import ModbusClient, OpcuaClient
from benchmarks.soak_faults import KILLS, bad_tag, broker_faults, cycled, gateway_faults, plant_faults, strike
from benchmarks.soak_plant import (
    PUBLISHING_MS,
    READS_ONLY,
    SAMPLING_MS,
    SETPOINT,
    SOURCES,
    Wire,
    drive,
    lateness,
    write_sensors,
)
from benchmarks.soak_witness import Tap, in_outbox
from softgauge_edge.sinks.batch import GRACE
from tests.peers import free_port, wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto
from tests.peers.opcua import OpcuaServer, node
from tests.peers.proxy import Proxy

DETECTION, RECOVERY = 5.0, 10.0
MOST_GROWTH_MB = 2.0


class Subject:
    """A gateway, with its own way to the broker and all that is known of it."""

    def __init__(self, stack, folder, servers, broker, format):
        folder.mkdir()
        self.plant_links = {
            source: stack.enter_context(Proxy(server.port, record=True)) for source, server in servers.items()
        }
        self.tap = stack.enter_context(Tap(broker.port))
        self.link = stack.enter_context(Proxy(self.tap.port))
        rates = {"sampling": f"{SAMPLING_MS}ms", "publishing": f"{PUBLISHING_MS}ms"}
        self.gateway = Gateway(
            folder,
            f"opc.tcp://127.0.0.1:{self.plant_links['opcua'].port}",
            f"mqtt://127.0.0.1:{self.link.port}",
            {
                name: {"model": file, "register": 10 * n}
                for n, (name, file) in enumerate(write_sensors(folder).items())
            },
            {tag: {"source": source, "node": node(tag)} for source, tags in SOURCES.items() for tag in tags},
            opcua=rates,
            mqtt={"topic_prefix": folder.name, "format": format},
        )
        config, opcua, modbus = self.gateway.config, free_port(), free_port()
        cems = f"opc.tcp://127.0.0.1:{self.plant_links['cems'].port}"
        config["sources"] = {"cems": {**config["opcua"], "endpoint": cems}}
        config["opcua_server"] = {"listen": f"127.0.0.1:{opcua}", "security": "none"}
        config["modbus"] = {"listen": f"127.0.0.1:{modbus}"}
        # A twin that gives the same values, so that the replay holds whichever of the two is published.
        (folder / "twins").mkdir()
        config["sensors"][1]["candidate"] = str(write_sensors(folder / "twins", hold=7)["lagged"])
        self.gateway.write()
        stack.callback(self.gateway.start().kill)
        self.clients = {
            "OPC UA": stack.enter_context(OpcuaClient(opcua)),
            "Modbus": stack.enter_context(ModbusClient(modbus)),
        }
        self.committed = set()

    def look_into_outbox(self):
        with suppress(sqlite3.OperationalError):  # The gateway is recovering the file, or frozen inside it.
            self.committed |= in_outbox(self.gateway.state_dir)

    @cached_property
    def wires(self):
        """Once the run is over."""
        return {source: Wire(link, source) for source, link in self.plant_links.items()}

    @property
    def estimates(self):
        return {(estimate["sensor"], estimate["time"]): estimate for _, _, estimate in self.tap.acknowledged}


def run(folder, minutes, seed):
    with ExitStack() as stack:
        servers = {}
        for source, tags in SOURCES.items():
            (folder / source).mkdir(parents=True)
            servers[source] = stack.enter_context(OpcuaServer(folder / source, dict.fromkeys(tags, SETPOINT)))
            drive(servers[source], tags)
        broker = stack.enter_context(Mosquitto(folder))
        killed = Subject(stack, folder / "killed", servers, broker, "json")
        lasting = Subject(stack, folder / "lasting", servers, broker, "json-batch")
        wait_for(lambda: killed.tap.acknowledged and lasting.tap.acknowledged, "the first estimates")

        count = math.ceil(KILLS * minutes / 20)
        plant = {
            source: plant_faults(server, [killed.plant_links[source], lasting.plant_links[source]])
            for source, server in servers.items()
        }
        plant["cems"].append(bad_tag(servers["cems"], "setpoint", SETPOINT))
        lanes = [cycled(faults, round(1.5 * count)) for faults in plant.values()]
        for kills, others in (
            broker_faults(broker, [killed.link, lasting.link]),
            gateway_faults(killed.gateway, lasting.gateway),
        ):
            lanes.append(cycled(kills, count) + cycled(others, count))
        process, usage = psutil.Process(lasting.gateway.process.pid), []
        with ThreadPoolExecutor() as pool:
            striking = [
                pool.submit(strike, lane, 60 * minutes, Random(f"{seed}/{n}")) for n, lane in enumerate(lanes)
            ]
            while not all(lane.done() for lane in striking):
                # A row stays for at least two seconds, so few escape this.
                time.sleep(0.3)
                usage.append((process.memory_info().rss / 1e6, process.num_fds()))
                killed.look_into_outbox()
                lasting.look_into_outbox()
        for subject in (killed, lasting):
            subject.gateway.process.terminate()
            subject.gateway.process.wait(60)
            subject.look_into_outbox()
        return killed, lasting, [lane.result() for lane in striking], usage


def check_values(subjects):
    good = [(e, s) for s in subjects for e in s.estimates.values() if e["quality"] == "good"]
    total = sum(len(subject.estimates) for subject in subjects)
    steps_late = [lateness(estimate, subject.wires) for estimate, subject in good]
    wrong = [estimate for (estimate, _), late in zip(good, steps_late, strict=True) if late is None]
    for estimate in wrong[:20]:
        print(f"Wrong: {estimate['sensor']} at {estimate['time'] / 1000}: {estimate['value']}")
    late = list(filter(None, steps_late))
    yield "Good estimates checked", f"{len(good)} of {total}", len(good) > total / 4
    yield "Good and unlike the replay", len(wrong), not wrong
    yield "Good, on a step that came late", len(late), None
    yield "Oldest reading in a good estimate", f"{(oldest := max(late, default=0))} s", oldest <= DETECTION


def check_isolation(lasting, plant):
    """A sensor stays good while only a server that it does not read is in trouble."""

    def troubled(source, second, after=0.0):
        return any(spell.began <= second <= spell.ended + after for spell in plant[source])

    bystanders = [
        estimate["quality"] == "good"
        for source, sensor in READS_ONLY.items()
        for (name, time), estimate in lasting.estimates.items()
        if name == sensor
        and not troubled(source, time / 1000, RECOVERY)
        and any(troubled(other, time / 1000) for other in plant)
    ]
    yield "Good while the other source fails", f"{sum(bystanders)} of {len(bystanders)}", all(bystanders)


def check_servers(killed, lasting):
    """A good reading must be an unexpired estimate: as MQTT gave it, or else as the replay does."""

    def is_current(reading, estimates, wires):
        for tick in range(math.floor(reading.asked - 1 - GRACE), math.ceil(reading.answered)):
            twin = estimates.get((reading.sensor, 1000 * tick))
            if twin and twin["quality"] == "good" and abs(twin["value"] - reading.value) < 1e-4:
                return True
            unsent = {"sensor": reading.sensor, "time": 1000 * tick, "value": reading.value}
            if not twin and lateness(unsent, wires) in range(int(DETECTION) + 1):
                return True
        return False

    for what, steady in lasting.clients.items():
        verdicts = []
        for subject in killed, lasting:
            estimates = subject.estimates
            good = [each for each in subject.clients[what].readings if each.good]
            verdicts += [is_current(each, estimates, subject.wires) for each in good]
        wrong = verdicts.count(False)
        yield (
            f"{what}: good readings that are wrong or expired",
            f"{wrong} of {len(verdicts)}",
            verdicts and not wrong,
        )
        yield f"{what}: connections to the lasting gateway", steady.connections, steady.connections == 1
        restarted = killed.clients[what].connections
        yield f"{what}: connections to the other", restarted, restarted > 1


def check_delivery(killed, lasting):
    subjects = killed, lasting
    lost = sum(len(subject.committed - subject.estimates.keys()) for subject in subjects)
    committed = sum(len(subject.committed) for subject in subjects)
    yield "Committed and never acknowledged", f"{lost} of {committed}", committed and not lost
    yield "Acknowledged again", sum(len(s.tap.acknowledged) - len(s.estimates) for s in subjects), None
    ticks = {time // 1000 for _, time in lasting.estimates}
    yield (
        "Ticks missing from the lasting gateway",
        (gaps := max(ticks) - min(ticks) + 1 - len(ticks)),
        not gaps,
    )
    crashes = sum(s.gateway.log.count("Traceback") + bool(s.gateway.process.returncode) for s in subjects)
    yield "Tracebacks and crashes", crashes, not crashes


def check_recovery(lasting, plant, broker):
    def good_times(sensor):
        estimates = lasting.estimates.items()
        return [time / 1000 for (name, time), e in estimates if name == sensor and e["quality"] == "good"]

    sent = [when for when, topic, _ in lasting.tap.acknowledged if topic.endswith("/values")]
    links = [(f"source {source}", spells, good_times(READS_ONLY[source])) for source, spells in plant.items()]
    for what, spells, times in [*links, ("MQTT", broker, sent)]:
        delay, name = max(
            (
                min((time for time in times if time > spell.ended), default=math.inf) - spell.ended,
                spell.fault.name,
            )
            for spell in spells
        )
        yield f"Slowest recovery, {what}", f"{delay:.1f} s ({name})", delay <= RECOVERY


def check_growth(usage):
    """The second quarter against the last, since the first holds the start and each fault's first time."""
    quarter = len(usage) // 4
    early, late = (list(zip(*part, strict=True)) for part in (usage[quarter : 2 * quarter], usage[-quarter:]))
    before, after = median(early[0]), median(late[0])
    yield "Memory", f"{before:.1f} MB, then {after:.1f} MB", after - before <= MOST_GROWTH_MB
    yield "File handles", f"at most {max(early[1])}, then {max(late[1])}", max(late[1]) <= max(early[1]) + 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--quick", action="store_const", const=2, dest="minutes", help="two minutes")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        killed, lasting, lanes, usage = run(folder, options.minutes, options.seed)
        plant, broker = dict(zip(SOURCES, lanes, strict=False)), lanes[len(SOURCES)]
        spells = sorted((spell for lane in lanes for spell in lane), key=lambda spell: spell.began)
        (folder / "faults.log").write_text(
            "".join(f"{s.began:.2f} {s.ended:.2f} {s.fault.name}\n" for s in spells)
        )
        rows = [
            *((name, count, None) for name, count in sorted(Counter(s.fault.name for s in spells).items())),
            *check_values([killed, lasting]),
            *check_isolation(lasting, plant),
            *check_servers(killed, lasting),
            *check_delivery(killed, lasting),
            *check_recovery(lasting, plant, broker),
            *check_growth(usage),
        ]
    print("| | Result | Target |\n|---|---|---|")
    for name, result, met in rows:
        print(f"| {name} | {result} | {'' if met is None else 'met' if met else 'MISSED'} |")
    sys.exit(any(met is not None and not met for _, _, met in rows))


if __name__ == "__main__":
    main()
