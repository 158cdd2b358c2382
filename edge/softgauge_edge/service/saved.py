"""The buffers and correction of each sensor with each of its models, kept on disk."""

import hashlib
import logging
import os
import re
import zlib
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from softgauge_edge.clock import steady
from softgauge_edge.errors import InputError
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group
from softgauge_edge.statedir import write_private

log = logging.getLogger(__name__)

INTERVAL, RECORDED_INTERVAL = 30.0, 300.0
"""Seconds between saves of a sensor that has changed. After a crash, the record makes up for the longer."""
BYTES_PER_SECOND = 2000
"""A large state is saved less often, to spare flash storage."""
SLOW_PERIOD = 10.0
"""Faster sensors' buffers would be too old by the end of a crash, so they are saved only at a stop."""
PER_ROUND = 20
LOOK = 5.0
"""Seconds between rounds while no save is due, to find sensors that are new."""
MODELS_KEPT = 10
"""For each sensor, the states of so many of its latest models wait for their return."""


class Saved(msgspec.Struct, array_like=True):
    identity: str
    tick: int
    newest: int
    laps: int
    snapshot: bytes


class SavedStates:
    """Snapshots are taken between ticks, and written by a thread so that a slow disk delays none."""

    def __init__(self, state_dir: Path) -> None:
        self.problem = ""
        self._folder = state_dir / "sensors"
        self._writer = ThreadPoolExecutor(1, "state")
        self._writing: Future[None] | None = None
        self._saved: dict[tuple[str, str], tuple[int, float]] = {}
        """The tick of each sensor's last save, and when the next may be."""
        self._look_at = 0.0
        self._refused: dict[Hashable, Callable[[], None]] = {}
        """The latest write of each file that the disk has refused."""

    def load(self, sensor: Deployment) -> Saved | None:
        """That of this sensor with this model and these tags."""
        path = self._path(sensor)
        return self._read(sensor, path) if os.path.lexists(path) else self.format_1(sensor)

    def format_1(self, sensor: Deployment) -> Saved | None:
        """Format 1 kept one state for a name. It is left in place: it has the estimates for late results."""
        return self._read(sensor, self._folder / f"{_stem(sensor.lineage)}.state")

    def restore(self, group: Group, name: str) -> Saved | None:
        sensor = group.sensors[name]
        if not (saved := self.load(sensor)):
            return None
        group.newest = max(group.newest, saved.newest)
        group.laps = max(group.laps, saved.laps + (saved.tick > group.engine.tick))
        try:
            unbroken = group.engine.restore(name, saved.snapshot)
        except (ValueError, InputError) as error:
            _warn(sensor, self._path(sensor), error)
            return None
        group.restored_until = max(group.restored_until, saved.tick + sensor.reach)
        if unbroken:
            group.cold.discard(name)
        return saved

    def save(self, group: Group, name: str) -> None:
        sensor, engine = group.sensors[name], group.engine
        saved = Saved(sensor.identity, engine.tick, group.newest, group.laps, engine.snapshot(name))
        interval = RECORDED_INTERVAL if sensor.recorded else INTERVAL
        self._saved[sensor.key] = (
            engine.tick,
            steady() + max(interval, len(saved.snapshot) / BYTES_PER_SECOND),
        )
        self.attempt(sensor.key, partial(self._write, sensor, saved))

    def attempt(self, file: Hashable, write: Callable[[], None]) -> None:
        """As `later`. A failure becomes the `problem`, and is tried again."""
        self.later(self._attempt, file, write)

    def later(self, write: Callable[..., None], *arguments: object) -> None:
        """Do some writing on the thread, after what is already waiting."""
        self._writing = self._writer.submit(write, *arguments)

    def save_some(self, groups: Iterable[Group]) -> None:
        """Save a few of the sensors that are due."""
        if self._writing and not self._writing.done():
            return
        if self._refused:
            self.later(self._retry, PER_ROUND)
        now, left = steady(), PER_ROUND
        if now < self._look_at:
            return
        self._look_at = now + LOOK
        for group in groups:
            slow = group.period >= SLOW_PERIOD
            for name in (name for name, each in group.engine.correctors.items() if slow or each.in_use):
                tick, due = self._saved.get(group.sensors[name].key, (None, now))
                self._look_at = min(self._look_at, due)
                if left and due <= now and tick != group.engine.tick:
                    self.save(group, name)
                    left -= 1

    def close(self) -> None:
        """Wait for what is being written."""
        self._writer.shutdown()
        self._retry(len(self._refused))

    def _retry(self, most: int) -> None:
        for file, write in list(self._refused.items())[:most]:
            self._attempt(file, write)

    def _attempt(self, file: Hashable, write: Callable[[], None]) -> None:
        self._refused.pop(file, None)
        try:
            write()
            self.problem = self.problem if self._refused else ""
        except InputError as error:
            self._refused[file] = write
            if not self.problem:
                log.warning("%s Estimates go on, but corrections would not survive a restart.", error)
            self.problem = str(error)

    def _write(self, sensor: Deployment, saved: Saved) -> None:
        new = not os.path.lexists(path := self._path(sensor))
        # zlib is here for its checksum too: a damaged buffer must not become a wrong number.
        # Floats hardly repeat, so a search for more than runs would only double the time.
        deflate = zlib.compressobj(strategy=zlib.Z_RLE)
        write_private(path, deflate.compress(msgspec.msgpack.encode(saved)) + deflate.flush())
        with suppress(OSError):
            models = self._folder.glob(f"{_stem(sensor.lineage)}-*.state") if new else ()
            for old in sorted(models, key=lambda old: (old == path, old.stat().st_mtime))[:-MODELS_KEPT]:
                old.unlink()

    def _read(self, sensor: Deployment, path: Path) -> Saved | None:
        try:
            saved = msgspec.msgpack.decode(zlib.decompress(path.read_bytes()), type=Saved)
        except FileNotFoundError:
            return None
        except (OSError, zlib.error, msgspec.DecodeError) as error:
            _warn(sensor, path, error)
            return None
        return saved if saved.identity == sensor.identity else None

    def _path(self, sensor: Deployment) -> Path:
        return self._folder / f"{_stem(sensor.lineage)}-{sensor.identity}.state"


def _stem(lineage: str) -> str:
    readable = re.sub(r"[^\w-]", "_", lineage)[:40]
    return f"{readable}-{hashlib.sha256(lineage.encode()).hexdigest()[:8]}"


def _warn(sensor: Deployment, path: Path, error: Exception) -> None:
    log.warning("Sensor %r starts afresh: its state in %s cannot be used (%s).", sensor.name, path, error)
