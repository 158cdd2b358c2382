"""Each sensor's buffers and correction, kept on disk across restarts."""

import hashlib
import logging
import re
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import msgspec

from softgauge_edge.clock import steady
from softgauge_edge.errors import InputError
from softgauge_edge.service.group import Group
from softgauge_edge.statedir import write_private

log = logging.getLogger(__name__)

INTERVAL = 30.0
"""Seconds between saves of a sensor that has changed."""
BYTES_PER_SECOND = 2000
"""A large state is saved less often, to spare flash storage."""
SLOW_PERIOD = 10.0
"""Faster sensors' buffers would be too old by the end of a crash, so they are saved only at a stop."""
PER_ROUND = 20


class _Record(msgspec.Struct, array_like=True):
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
        self._saved: dict[str, tuple[int, float]] = {}
        """The tick of each sensor's last save, and when the next may be."""

    def restore(self, group: Group, name: str) -> None:
        path = self._path(name)
        try:
            record = msgspec.msgpack.decode(zlib.decompress(path.read_bytes()), type=_Record)
            group.newest = max(group.newest, record.newest)
            group.laps = max(group.laps, record.laps + (record.tick > group.engine.tick))
            if record.identity != group.sensors[name].identity:
                log.info("Sensor %r has a new file or new tags, and starts afresh.", name)
                return
            unbroken = group.engine.restore(name, record.snapshot)
        except FileNotFoundError:
            return
        except (OSError, ValueError, InputError, zlib.error, msgspec.DecodeError) as error:
            log.warning("Sensor %r starts afresh: its state in %s cannot be used (%s).", name, path, error)
            return
        group.restored_until = max(group.restored_until, record.tick + group.sensors[name].reach)
        if unbroken:
            group.cold.discard(name)

    def save(self, group: Group, name: str) -> None:
        sensor, engine = group.sensors[name], group.engine
        record = _Record(sensor.identity, engine.tick, group.newest, group.laps, engine.snapshot(name))
        self._saved[name] = engine.tick, steady() + max(INTERVAL, len(record.snapshot) / BYTES_PER_SECOND)
        self.later(self._write, name, record)

    def later(self, write: Callable[..., None], *arguments: object) -> None:
        """Do some writing on the thread, after what is already waiting."""
        self._writing = self._writer.submit(write, *arguments)

    def save_some(self, groups: Iterable[Group]) -> None:
        """Save a few of the sensors that are due."""
        if self._writing and not self._writing.done():
            return
        now, left = steady(), PER_ROUND
        for group in groups:
            for name in group.sensors if group.period >= SLOW_PERIOD else group.engine.correctors:
                tick, due = self._saved.get(name, (None, now))
                if left and due <= now and tick != group.engine.tick:
                    self.save(group, name)
                    left -= 1

    def close(self) -> None:
        """Wait for what is being written."""
        self._writer.shutdown()

    def _write(self, name: str, record: _Record) -> None:
        try:
            # zlib is here for its checksum too: a damaged buffer must not become a wrong number.
            write_private(self._path(name), zlib.compress(msgspec.msgpack.encode(record), level=1))
            self.problem = ""
        except InputError as error:
            if not self.problem:
                log.warning("%s Estimates go on, but corrections would not survive a restart.", error)
            self.problem = str(error)

    def _path(self, name: str) -> Path:
        readable = re.sub(r"[^\w-]", "_", name)[:40]
        return self._folder / f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}.state"
