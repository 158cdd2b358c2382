"""The soak's faults, and the random timetable on which they strike."""

import signal
import time
from collections.abc import Callable
from typing import NamedTuple

KILLS = 20
"""Of the gateway, and of the broker, in a run of 20 minutes."""
REST = 11.0
"""Seconds after a server's fault before its next, so that each recovery can be timed."""


class Fault(NamedTuple):
    name: str
    begin: Callable[[], object]
    end: Callable[[], object]
    longest: float = 14.0
    silent: bool = False
    """Nothing announces it, so the gateway has to notice."""


class Spell(NamedTuple):
    """A fault as it happened."""

    fault: Fault
    began: float
    ended: float


def _each(links, action):
    return lambda: [getattr(link, action)() for link in links]


def plant_faults(server, links):
    def slow_down():
        for link in links:
            link.delay = 1.5

    def restart_renumbered():
        server.start(namespaces_before=[f"urn:other{n}" for n in range(int(time.time()) % 3)])

    return [
        Fault("OPC UA server killed", server.kill, server.start, 6),
        Fault("OPC UA namespaces renumbered", server.kill, restart_renumbered, 6),
        Fault("OPC UA server frozen", server.freeze, server.thaw, silent=True),
        Fault("OPC UA link cut", _each(links, "cut"), _each(links, "mend")),
        Fault("OPC UA link silent", _each(links, "stall"), _each(links, "mend"), silent=True),
        Fault("OPC UA link slow", slow_down, _each(links, "mend"), silent=True),
        Fault("OPC UA subscription deleted", server.end_subscriptions, lambda: None, 1, silent=True),
    ]


def bad_tag(server, tag, value):
    return Fault(
        "OPC UA tag Bad",
        lambda: server.set({tag: -999}, "BadSensorFailure"),
        lambda: server.set({tag: value}),
    )


def broker_faults(broker, links):
    def freeze_and_kill():
        # Whatever was sent in these seconds is written to the socket and never acknowledged.
        broker.freeze()
        time.sleep(2)
        broker.kill()

    kills = [
        Fault("broker kill -9", broker.kill, broker.start, 8),
        Fault("broker kill -9", freeze_and_kill, broker.start, 8),
    ]
    others = [
        Fault("broker frozen", broker.freeze, broker.thaw),
        Fault("MQTT link cut", _each(links, "cut"), _each(links, "mend")),
        Fault("MQTT link silent", _each(links, "stall"), _each(links, "mend")),
    ]
    return kills, others


def gateway_faults(killed, lasting):
    def send(gateway, number):
        return lambda: gateway.process.send_signal(number)

    def promote():
        [sensor] = (sensor for sensor in lasting.config["sensors"] if "candidate" in sensor)
        sensor["model"], sensor["candidate"] = sensor["candidate"], sensor["model"]
        assert lasting.reload(), lasting.log

    kills = [Fault("gateway kill -9", killed.kill, killed.start, 5)]
    others = [
        Fault("gateway frozen", send(killed, signal.SIGSTOP), send(killed, signal.SIGCONT), 8),
        Fault("gateway reloaded", send(lasting, signal.SIGHUP), lambda: None, 1),
        Fault("model and candidate swapped", promote, lambda: None, 1),
    ]
    return kills, others


def cycled(faults, count):
    return [faults[number % len(faults)] for number in range(count)]


def strike(faults, seconds, random):
    """Let the faults happen one after another, in random order, over about that long."""
    faults = random.sample(faults, len(faults))
    start, slot, spells = time.time(), seconds / len(faults), []
    for number, fault in enumerate(faults):
        length = random.uniform(0.2, fault.longest)
        time.sleep(
            max(0, start + number * slot - time.time()) + random.uniform(0, max(1, slot - length - REST))
        )
        began = time.time()
        fault.begin()
        time.sleep(length)
        fault.end()
        spells.append(Spell(fault, began, time.time()))
        time.sleep(REST)
    return spells
