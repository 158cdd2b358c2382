"""The real `Gateway` on a simulated machine, with its tags set directly, so that hours take a moment."""

import json
import math
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import tomli_w
from click.testing import CliRunner

from softgauge_edge.cli import main
from softgauge_edge.config import load_config
from softgauge_edge.disk.statedir import holding
from softgauge_edge.errors import InputError
from softgauge_edge.migration import open_journal
from softgauge_edge.service import gateway, orders, sinks, sources
from softgauge_edge.settings.durations import iso
from softgauge_edge.sinks.sink import SinkReport
from softgauge_edge.sources.source import Delay, SourceReport
from softgauge_edge.sources.tags import BAD, Changes
from tests.life.machine import SECOND, START, Machine
from tests.peers.gateway import sensor_table
from tests.peers.opcua import node


class Plant:
    """A source that shows the bench's values from the middle of each period on."""

    failed = True

    def __init__(self, bench):
        self.bench, self.shown = bench, None

    def start(self, feed):
        self.feed = feed
        feed.set_live(True, self.bench.machine.steady())

    async def delay(self):
        bench, tick = self.bench, math.floor((self.bench.seconds - START) / self.bench.period)
        if tick != self.shown:
            tags = [mapping.node.rpartition("=")[2] for mapping in self.feed.table.mappings]
            values = np.array([bench.reading(tag, tick) for tag in tags], float)
            since = bench.machine.steady() - (bench.seconds - START - (tick - 0.5) * bench.period)
            self.feed.receive(
                Changes(
                    np.arange(len(tags)), values, np.where(np.isnan(values), BAD, 0), np.zeros(len(tags))
                ),
                since,
            )
            self.shown = tick
        return Delay()

    async def history(self, node, start, end, period):
        return self.bench.history(node, start, end, period)

    async def close(self):
        pass

    def want(self, *_):
        pass

    def same_as(self, _):
        return True

    def status_name(self, _):
        return "Bad"

    def report(self):
        return SourceReport(name="opcua", title="Plant", endpoint="", connected=True)


class Bench:
    def __init__(self, folder, monkeypatch, period=10, on_publish=None, syncing=False):
        self.folder, self.path, self.period = folder, folder / "gateway.toml", period
        self.machine = Machine(monkeypatch, START - period / 2, syncing)
        self.values, self.published, self.gateway, self.history = {}, [], None, None
        self.config = {
            "state_dir": "state",
            "opcua": {"endpoint": "opc.tcp://127.0.0.1:1", "security": "none", "history": False},
            "mqtt": {"url": "mqtt://127.0.0.1:1"},
            "status": {"listen": "off"},
            "tags": {tag: node(tag) for tag in "abc"},
        }
        idle = dict.fromkeys(("start", "announce", "close"), lambda *_: None)
        scada = SimpleNamespace(
            publish=on_publish or self.published.append, report=lambda: SinkReport(title="", url=""), **idle
        )
        monkeypatch.setattr(sources, "open_source", lambda *_: Plant(self))
        monkeypatch.setattr(sinks, "open_sink", lambda *_: scada)
        monkeypatch.setattr(gateway, "gc", SimpleNamespace(collect=int, freeze=int))
        monkeypatch.setattr(gateway, "HEARTBEAT", period / 10 if period < 10 else period / 3)
        monkeypatch.setattr(gateway.Gateway, "_on_signal", lambda *_: None)
        monkeypatch.setattr(orders, "time", self.machine.waiting(self.turn))
        self._held = ExitStack()

    @property
    def seconds(self):
        return self.machine.seconds

    @seconds.setter
    def seconds(self, seconds):
        self.machine.seconds = seconds

    @property
    def tick(self):
        """The next, counted from the start."""
        return math.ceil((self.seconds - START) / self.period)

    @property
    def lookback(self):
        return self.gateway._lookback

    @property
    def journal(self):
        return self.gateway._journal

    @property
    def audit(self):
        self.settle()
        paths = sorted((self.folder / "state" / "audit").iterdir())
        return [json.loads(line) for path in paths for line in path.read_text().splitlines()]

    def status(self, place=0):
        self.gateway._sinks.overview._reviews.forget()
        return self.gateway._sinks.overview.snapshot().sensors[place]

    def reading(self, tag, tick):
        value = self.values.get(tag)
        return value(tick) if callable(value) else value

    def configure(self, sensors):
        if sensors:
            self.config["sensors"] = [sensor_table(name, sensor) for name, sensor in sensors.items()]
        self.path.write_text(tomli_w.dumps(self.config))

    def start(self, **sensors):
        async def construct():
            return gateway.Gateway(self.path, load_config(self.path), open_journal)

        self.configure(sensors)
        self.machine.boot()
        self._held.enter_context(holding(self.folder / "state"))
        try:
            self.gateway = self.machine.loop.run_until_complete(construct())
        except InputError:
            self.kill()
            raise
        self._running = self.machine.loop.create_task(self.gateway.run())
        self._pass(0.02)

    def reload(self, ticks_meanwhile=0, **sensors):
        """Raises InputError if it is refused."""
        reloading = self.begin_reload(ticks_meanwhile, **sensors)
        self.run(ticks_meanwhile)
        self.machine.loop.run_until_complete(reloading)
        self.settle()
        if refusal := self.gateway._refusal:
            raise InputError(refusal)

    def begin_reload(self, ticks, **sensors):
        self.configure(sensors)
        self.machine.slow["build"] = ticks * self.period
        reloading = self.machine.loop.create_task(self.gateway.reload())
        self._pass(0.001)
        return reloading

    def kill(self):
        if self.machine.loop:
            self.machine.kill()
        self._held.close()
        self.gateway = None

    def cut_power(self):
        """As a kill, and what was never synced is gone."""
        self.kill()
        for path in self.folder.glob("state/record/draft-*"):
            path.unlink()

    def stop(self):
        self.gateway._stop.set()
        self.machine.loop.run_until_complete(self._running)
        self.kill()

    def run(self, ticks, **values):
        """A tag's value is a number, None for a fault, or a function of the tick's number since the start."""
        self.values |= values
        if ticks:
            self._pass(START + (self.tick + ticks - 0.5) * self.period - self.seconds)
        return self.estimates(last=ticks)

    def turn(self):
        """Lets the gateway do all that waits, but for the next tick."""
        self.gateway._chores()
        self._pass(0)
        self.settle()

    def settle(self):
        self.machine.settle()
        self.gateway._desk.finish(inherited=True)
        self.machine.settle()

    def offer(self, name, sampled, value):
        self.gateway._desk.offer(name, sampled, float(value))
        self.settle()

    def estimates(self, place=0, last=None):
        fields = ("value", "lower", "upper", "quality", "reason", "uncorrected", "flags", "channels")
        return [
            SimpleNamespace(time=batch.time, **{field: getattr(batch, field)[place] for field in fields})
            for batch in self.published[0 if last is None else max(len(self.published) - last, 0) :]
        ]

    def command(self, name, *arguments):
        """Runs `softgauge-edge`, while a gateway that is running takes its orders."""
        arguments = [name, str(self.path), *map(str, arguments)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def enter(self, name, value, sampled, *options):
        return self.command("reference", name, value, "--sampled", iso(sampled), *options)

    def _pass(self, seconds):
        self.machine.run(seconds)
        if self._running.done():
            self._running.result()


def at(tick, period=10):
    return (START + tick * period) * SECOND
