"""The service: one event loop reads the plant, ticks the sensors, and takes reloads between ticks.

Publishing, saving, preparing a reload and the servers have other threads, so a slow broker, client, disk or
browser delays no tick. A live sample counts from its arrival, since a PLC's clock may be wrong by hours, and
never revises a tick.
"""

import asyncio
import gc
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from softgauge_edge.config import Config, load_config
from softgauge_edge.disk.files import file_hash
from softgauge_edge.errors import InputError
from softgauge_edge.journal.entries import Note
from softgauge_edge.journal.journal import Journal
from softgauge_edge.scheduling.clock import pause, steady
from softgauge_edge.scheduling.tasks import end, race
from softgauge_edge.scheduling.turns import short_turns
from softgauge_edge.service import health, orders, succession
from softgauge_edge.service.deployment import SensorFiles
from softgauge_edge.service.desk import Desk
from softgauge_edge.service.group import Group
from softgauge_edge.service.lab import LabNodes
from softgauge_edge.service.lookback import Lookback
from softgauge_edge.service.refill import refill, refillable
from softgauge_edge.service.reviewing import RecordedPast
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.service.sinks import Outputs, Sinks
from softgauge_edge.service.sources import Inputs, Sources, prepare
from softgauge_edge.service.systemd import Notifier
from softgauge_edge.sources.tags import TagTable
from softgauge_edge.status.snapshot import PlantReport

log = logging.getLogger(__name__)

FIRST_VALUES = 5.0
"""Seconds that the first tick waits for the plant, so that a healthy start publishes nothing bad."""
HEARTBEAT = 1.0
"""The loop wakes at least this often, however long the periods."""
AFTER_TICK = 0.02
"""Seconds in which a tick is usually over."""
ACKNOWLEDGING = 2.0
"""Seconds for which a broker's reference is left unacknowledged while it goes to the disk."""
_UNSIGNED = orders.Order("reload")


class _Change(NamedTuple):
    config: Config
    digest: str
    groups: dict[float, Group]
    inputs: Inputs
    outputs: Outputs


class Gateway:
    """Construct it inside the event loop. Bad input is refused there, before anything is contacted."""

    def __init__(self, path: Path, config: Config, open_journal: Callable[[Config], Journal]) -> None:
        self._path, self._config = path, config
        self._files, self._table = SensorFiles(), TagTable()
        deployments = self._files.deploy(config, path)
        self._sources = Sources(config, self._table)
        self._journal = open_journal(config)
        self._sensors = Sensors(self._table, self._journal)
        self._lookback = Lookback(self._sensors)
        self._desk = Desk(self._sensors, lambda *shown: self._sinks.overview.reference(*shown))
        self._lab, self._notifier = LabNodes(self._desk.offer), Notifier()
        self._loop = asyncio.get_running_loop()
        self._sinks = Sinks(config, self._report, RecordedPast(self._lookback), self._on_reference)
        groups = self._sensors.build(self._sensors.plan(deployments))
        self._files.keep(deployments, config.state_dir)
        self._swap(groups, config, "start", file_hash(path), _UNSIGNED)
        self._desk.finish()
        self._journal.drop_unused_models()
        self._follow()
        self._wake, self._reload_now, self._stop = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._refill_task: asyncio.Task[None] | None = None
        self._ticked = self._chored = steady()
        self._tick_seconds = 0.0
        self._refusal = ""
        self._reloads: list[tuple[orders.Order, orders.Answer]] = []
        """The commands that wait for the next reload."""

    async def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        self._on_signal(["SIGTERM", "SIGINT"], self._stop.set)
        self._on_signal(["SIGHUP"], self._reload_now.set)
        # What is loaded now stays, and the collector need not walk it during a tick.
        gc.collect()
        gc.freeze()
        try:
            # The sources first, since the status server may be asked about them at once.
            self._sources.start(self._sensors.rates)
            self._sinks.start(self._sensors.channels)
            log.info("Started. Sensors: %d. Tags: %d.", len(self._config.sensors), len(self._table.rows))
            async with asyncio.TaskGroup() as running:
                jobs = [self._tick(), self._reload(), race(self._lab.run(self._sources.live))]
                tasks = [running.create_task(job) for job in jobs]
                self._notifier.ready()
                await self._stop.wait()
                self._notifier.stopping()
                for task in tasks:
                    task.cancel()
            await end([self._refill_task] if self._refill_task else [])
            await self._sources.close()
        finally:
            try:
                # Results may come until the outputs have closed, and each is taken by this loop.
                await asyncio.to_thread(self._sinks.close)
                if self._stop.is_set():
                    self._save()
            finally:
                self._journal.close()
        log.info("Stopped.")

    async def _tick(self) -> None:
        deadline = steady() + FIRST_VALUES
        while steady() < deadline and not self._sources.settled:
            await asyncio.sleep(0.02)
        self._sensors.skip_to_now()
        while True:
            planned = min(self._sensors.due, steady() + HEARTBEAT + AFTER_TICK)
            self._wake.clear()
            await pause(self._wake, planned - steady())
            began, ticks = steady(), self._sensors.ticks
            stale_below = await self._sources.stale_below(
                began - max(planned, self._ticked), lambda: self._sensors.deployments
            )
            self._sensors.tick(stale_below, self._sinks.publish)
            self._ticked = steady()
            if self._sensors.ticks > ticks:
                self._tick_seconds = self._ticked - began
            self._notifier.feed_watchdog()
            if began - self._chored > 0.9 * HEARTBEAT:
                self._chored = began
                self._chores()

    def _chores(self) -> None:
        groups = self._sensors.groups.values()
        self._desk.review()
        orders.serve(self._config.state_dir, self._carry_out)
        self._sensors.keeper.save_due(groups)
        self._journal.recorder.write_due()
        self._journal.write()
        self._notifier.status(self._sources.problem or f"Running. Sensors: {len(self._config.sensors)}.")
        idle = not self._refill_task or self._refill_task.done()
        if idle and (cold := next((group for group in groups if refillable(group, self._sources)), None)):
            self._refill_task = asyncio.create_task(refill(cold, self._sources, self._sensors))

    async def _reload(self) -> None:
        while await self._reload_now.wait():
            self._reload_now.clear()
            asked, self._reloads = self._reloads, []
            self._notifier.reloading()
            await self.reload(asked[-1][0] if asked else _UNSIGNED)
            self._notifier.ready()
            for _, answer in asked:
                self._desk.acknowledge(answer, orders.Reply(refusal=self._refusal))

    async def reload(self, order: orders.Order = _UNSIGNED) -> None:
        try:
            with short_turns():
                change = await self._prepare()
        except Exception as error:  # No file, however it is wrong, may stop the sensors that run.
            self._refusal = f"The reload was refused, and nothing has changed. {error}"
            log.error("%s", self._refusal, exc_info=not isinstance(error, InputError))
            self._note("refused", order, configuration=file_hash(self._path), cause=str(error))
        else:
            await self._apply(change, order)
            self._refusal = ""
            log.info("Reloaded %s. Sensors: %d.", self._path, len(self._config.sensors))

    async def _prepare(self) -> _Change:
        """All that can be refused, on another thread while ticks go on."""
        old, config = self._config, await asyncio.to_thread(load_config, self._path)
        digest = await asyncio.to_thread(file_hash, self._path)
        if (config.state_dir, config.status) != (old.state_dir, old.status):
            raise InputError(f"{self._path}: a change of state_dir or [status] needs a restart.")
        deployments = await asyncio.to_thread(self._files.deploy, config, self._path)
        inputs = await asyncio.to_thread(prepare, config)
        groups = await asyncio.to_thread(self._sensors.build, self._sensors.plan(deployments))
        outputs = await asyncio.to_thread(self._sinks.prepare, config)
        await asyncio.to_thread(self._files.keep, deployments, config.state_dir)
        return _Change(config, digest, groups, inputs, outputs)

    async def _apply(self, change: _Change, order: orders.Order) -> None:
        config, digest, groups, inputs, outputs = change
        await asyncio.to_thread(self._sensors.advance, groups)
        # Moving thousands of sensors takes tens of milliseconds, so it starts just after a tick.
        if (wait := self._sensors.due - steady()) < HEARTBEAT:
            await asyncio.sleep(wait + AFTER_TICK)
        self._swap(groups, config, "reload", digest, order)
        self._wake.set()
        self._sinks.announce(self._sensors.channels)
        self._follow()
        await self._sources.switch(inputs, self._sensors.rates)
        await self._sinks.switch(outputs, self._sensors.channels)

    def _swap(
        self, groups: dict[float, Group], config: Config, event: str, digest: str, by: orders.Order
    ) -> None:
        self._desk.review()
        before, self._config = self._sensors.group_of, config
        self._sensors.swap(groups, config.record.size)
        self._note(event, by, configuration=digest)
        succession.commit(self._sensors, before, by.user, by.note)
        self._desk.resume()
        self._journal.write()

    def _save(self) -> None:
        self._desk.close()
        self._note("stop", _UNSIGNED)
        self._sensors.save(self._sensors.deployments)

    def _note(self, event: str, by: orders.Order, **facts: str) -> None:
        note = Note(event=event, facts={**facts, "user": by.user or None, "note": by.note or None})
        self._journal.append(self._sensors.stamp(note))

    def _carry_out(self, order: orders.Order, answer: orders.Answer) -> None:
        if order.action == "flush":
            self._journal.recorder.once_written(
                lambda: self._journal.once_written(lambda _: answer(orders.Reply()))
            )
        elif order.action == "trial":
            answer(orders.Reply(trial=self._lookback.trial(order.sensors[0])))
        elif order.action == "reload":
            self._reloads.append((order, answer))
            self._reload_now.set()
        else:
            self._desk.carry_out(order, answer)

    def _follow(self) -> None:
        """Watch the nodes of lab results, and say which sensors would get none."""
        deployments = [sensor for sensor in self._sensors.deployments if not sensor.candidate]
        self._lab.watch({d.name: d.settings.reference for d in deployments if d.settings.reference})
        for sensor in deployments:
            if warning := sensor.reference_warning(self._config):
                log.warning("%s", warning)

    def _on_reference(self, name: str, time: int, value: float, left_over: bool) -> None:
        """On an output's thread, which acknowledges the reference when this returns."""
        kept = threading.Event()

        def offer() -> None:
            self._desk.offer(name, time, value, left_over)
            self._journal.once_written(lambda _: kept.set())

        self._loop.call_soon_threadsafe(offer)
        kept.wait(ACKNOWLEDGING)

    def _on_signal(self, names: list[str], action: Callable[[], None]) -> None:
        def handle(*_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(action)

        for name in names:
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), handle)

    def _report(self) -> PlantReport:
        sources = self._sources.reports()
        warnings = [
            *self._sources.delay_warnings(sources, min(self._sensors.groups)),
            *dict.fromkeys(warning for source in sources for warning in source.warnings),
            self._refusal,
            self._journal.losses.warning,
            *self._journal.problems,
            health.short_record(self._sensors),
            *self._lab.problems.values(),
        ]
        return PlantReport.of(
            sources,
            tags=health.tag_reports(self._sensors, self._table, self._sources),
            ticks=self._sensors.ticks,
            missed_ticks=self._sensors.missed,
            tick_seconds=self._tick_seconds,
            ticking=steady() - self._ticked < FIRST_VALUES + 2 * HEARTBEAT,
            corrections=health.correction_reports(self._sensors),
            warnings=list(filter(None, warnings)),
        )
