"""The real service on a simulated clock, with its tags set directly, so that hours take a moment."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import tomli_w
from click.testing import CliRunner

from softgauge_edge import clock
from softgauge_edge.cli import main
from softgauge_edge.config import load_config
from softgauge_edge.durations import iso
from softgauge_edge.service.gateway import Gateway
from softgauge_edge.statedir import holding
from softgauge_edge.tags import BAD, Changes
from tests.peers.gateway import sensor_table
from tests.peers.opcua import node

START = 1_767_571_200
SECOND = 10**9


class Bench:
    def __init__(self, folder, monkeypatch, period=10):
        self.folder, self.path, self.period = folder, folder / "gateway.toml", period
        self.seconds, self.values, self.published, self.gateway = START - period / 2, {}, [], None
        self.config = {
            "state_dir": "state",
            "opcua": {"endpoint": "opc.tcp://127.0.0.1:1", "security": "none", "history": False},
            "mqtt": {"url": "mqtt://127.0.0.1:1"},
            "status": {"listen": "off"},
            "tags": {tag: node(tag) for tag in "abc"},
        }
        simulated = SimpleNamespace(
            CLOCK_BOOTTIME=0,
            clock_gettime=lambda _: self.seconds - START + 10**5,
            monotonic=lambda: self.seconds - START + 10**5,
            time_ns=lambda: round(self.seconds * 1000) * 10**6,
        )
        monkeypatch.setattr(clock, "time", simulated)
        self._held = ExitStack()

    @property
    def lookback(self):
        return self.gateway._lookback

    @property
    def audit(self):
        self.settle()
        [path] = (self.folder / "state" / "audit").iterdir()
        return [json.loads(line) for line in path.read_text().splitlines()]

    def configure(self, sensors):
        if sensors:
            self.config["sensors"] = [sensor_table(name, sensor) for name, sensor in sensors.items()]
        self.path.write_text(tomli_w.dumps(self.config))

    def start(self, **sensors):
        async def construct():
            return Gateway(self.path, load_config(self.path))

        self.configure(sensors)
        self.gateway = asyncio.run(construct())
        self._held.enter_context(holding(self.folder / "state"))
        self.gateway._table.feed("opcua").set_live(True, clock.steady())

    def reload(self, ticks_meanwhile=0, **sensors):
        self.configure(sensors)
        change = asyncio.run(self.gateway._prepare())
        self.run(ticks_meanwhile)
        self.gateway._corrections.review()
        self.gateway._swap(change.groups, change.config, "reload", change.digest)

    def kill(self):
        """What has been handed to a thread is written, and nothing else."""
        if self.gateway:
            self.gateway._corrections._recaller.shutdown()
            self.gateway._stores.recorder._writer.shutdown()
            self.gateway._stores.saved.close()
            self._held.close()
            self.gateway = None

    def stop(self):
        self.gateway._save()
        self.gateway._stores.close()
        self.kill()

    def run(self, ticks, **values):
        """A tag's value is a number, None for a fault, or a function of the tick's number since the start."""
        self.values |= values
        table = self.gateway._table
        for _ in range(ticks):
            tick = round((self.seconds - START) / self.period + 0.5)
            shown = [self.values.get(mapping.node.rpartition("=")[2]) for mapping in table.mappings]
            shown = np.array([each(tick) if callable(each) else each for each in shown], float)
            changes = Changes(np.arange(len(shown)), shown, np.where(np.isnan(shown), BAD, 0))
            table.feed("opcua").receive(changes, clock.steady())
            self.seconds += self.period
            self.gateway._sensors.tick(None, self.published.append)
            self.gateway._chores()
            self.gateway._stores.recorder._writer.submit(int).result()
        return self.estimates()[-ticks:]

    def settle(self):
        self.gateway._corrections.finish()
        self.gateway._stores.recorder._writer.submit(int).result()
        self.gateway._stores.saved._writer.submit(int).result()

    def offer(self, name, sampled, value):
        self.gateway._corrections.offer(name, sampled, value)
        self.settle()

    def estimates(self, place=0):
        fields = ("value", "lower", "upper", "quality", "reason", "uncorrected", "channels")
        return [
            SimpleNamespace(time=batch.time, **{field: getattr(batch, field)[place] for field in fields})
            for batch in self.published
        ]

    def command(self, name, *arguments):
        """Runs `softgauge-edge`, while a gateway that is running takes its orders."""
        arguments = [name, str(self.path), *map(str, arguments)]
        with ThreadPoolExecutor(1) as terminal:
            result = terminal.submit(CliRunner().invoke, main, arguments, catch_exceptions=False)
            while self.gateway and not result.done():
                self.gateway._chores()
                time.sleep(0.005)
        return result.result()

    def enter(self, name, value, sampled, *options):
        return self.command("reference", name, value, "--sampled", iso(sampled), *options)


def at(tick, period=10):
    return (START + tick * period) * SECOND
