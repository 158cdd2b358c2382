"""Batches that the broker has not yet acknowledged, in SQLite.

Changes gather in memory until `commit`. If the disk takes nothing they stay there, within a limit, and are
served from there, so that no fault of the disk reaches the caller.
"""

import contextlib
import logging
import math
import sqlite3
import time
import zlib
from pathlib import Path

import msgspec

from softgauge_edge.sinks.batch import Batch
from softgauge_edge.sinks.sink import OutboxReport

log = logging.getLogger(__name__)

FILE_NAME = "outbox.sqlite"
PAGE = 4096
LARGEST_LOG = 1 << 20
LARGEST_UNSAVED = 8 << 20
ROW_OVERHEAD = 200
"""What Python adds to a row that is held in memory, in bytes."""
RETRY = 2.0
FORMAT_1_FIELDS = 7


class Outbox:
    """The first `commit` opens the file. A second thread may only `report` and `count_dropped`."""

    def __init__(self, path: Path, capacity: int) -> None:
        self._path, self._capacity = path, capacity
        self._log_size = min(LARGEST_LOG, capacity // 4)
        self._database: sqlite3.Connection | None = None
        self._unsaved: dict[int, tuple[int, bytes]] = {}
        self._unsaved_size = self._unsaved_estimates = 0
        self._removed: dict[int, int] = {}
        self._saved_estimates = self._saved_size = self._dropped = self._last_key = 0
        self._problem, self._retry_at = "", 0.0

    @property
    def changed(self) -> bool:
        return bool(self._unsaved or self._removed)

    @property
    def adding(self) -> bool:
        return bool(self._unsaved)

    def new_key(self) -> int:
        # From the clock, so that keys also follow those in a file that could not be opened at first.
        self._last_key = max(self._last_key + 1, time.time_ns() // 1000)
        return self._last_key

    def put(self, key: int, batch: Batch) -> None:
        body = pack(batch)
        self._unsaved[key] = len(batch), body
        self._unsaved_size += len(body) + ROW_OVERHEAD
        self._unsaved_estimates += len(batch)
        while self._unsaved_size > min(LARGEST_UNSAVED, self._capacity) and len(self._unsaved) > 1:
            self.count_dropped(self._forget(next(iter(self._unsaved))), "the disk does not take them")

    def remove(self, key: int, estimates: int) -> None:
        if not self._forget(key):
            self._removed[key] = estimates
            self._saved_estimates -= estimates

    def after(self, key: int) -> tuple[int, Batch] | None:
        """The oldest batch with a higher key."""
        while True:
            rows = [(k, *row) for k, row in self._unsaved.items() if k > key] + self._saved_after(key)
            if not rows:
                return None
            key, estimates, body = min(rows, key=lambda row: row[0])
            if key in self._removed and key not in self._unsaved:
                continue
            if batch := unpack(self._unsaved[key][1] if key in self._unsaved else body):
                return key, batch
            self.remove(key, estimates)
            self.count_dropped(estimates, "their row is damaged")

    def commit(self, insist: bool = False) -> None:
        """One transaction for all changes. After a failure, wait a while unless told to insist."""
        if time.monotonic() < self._retry_at and not insist:
            return
        try:
            self._write(self._database or self._open())
        except sqlite3.DatabaseError as error:
            self._fail(error)
        else:
            if self._problem:
                log.info("The outbox is on disk again.")
            self._problem = ""

    def count_dropped(self, estimates: int, why: str) -> None:
        self._dropped += estimates
        log.warning("The outbox is dropping estimates: %s.", why)

    def report(self) -> OutboxReport:
        return OutboxReport(
            estimates=max(0, self._saved_estimates + self._unsaved_estimates),
            size=self._saved_size + self._unsaved_size,
            capacity=self._capacity,
            dropped=self._dropped,
            problem=self._problem,
        )

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _forget(self, key: int) -> int:
        if key not in self._unsaved:
            return 0
        estimates, body = self._unsaved.pop(key)
        self._unsaved_size -= len(body) + ROW_OVERHEAD
        self._unsaved_estimates -= estimates
        return estimates

    def _open(self) -> sqlite3.Connection:
        database = self._database = sqlite3.connect(self._path, timeout=0.1, check_same_thread=False)
        try:
            if not _size(database):
                database.executescript(f"PRAGMA page_size = {PAGE}; PRAGMA auto_vacuum = FULL;")
            database.executescript(f"""
                PRAGMA journal_mode = WAL;
                PRAGMA synchronous = FULL;
                PRAGMA secure_delete = OFF;
                PRAGMA cache_size = 64;
                PRAGMA wal_autocheckpoint = {self._log_size // PAGE // 2};
                PRAGMA journal_size_limit = {self._log_size};
                CREATE TABLE IF NOT EXISTS batches (key INTEGER PRIMARY KEY, estimates INTEGER, body BLOB);
            """)
            estimates, last = database.execute("SELECT total(estimates), max(key) FROM batches").fetchone()
        except sqlite3.DatabaseError:
            self.close()
            raise
        self._saved_estimates, self._last_key = int(estimates), max(self._last_key, last or 0)
        return database

    def _write(self, database: sqlite3.Connection) -> None:
        # The removals are already counted off, but a row may have been dropped while it was on its way.
        gone = dropped = 0
        room = self._capacity - self._log_size
        with database:
            for key, estimates in self._removed.items():
                if not database.execute("DELETE FROM batches WHERE key = ?", (key,)).rowcount:
                    gone += estimates
            rows = [(key, *row) for key, row in self._unsaved.items()]
            database.executemany("INSERT OR REPLACE INTO batches VALUES (?, ?, ?)", rows)
            while (size := _size(database)) > room and (oldest := _oldest(database)):
                database.execute("DELETE FROM batches WHERE key = ?", oldest[:1])
                dropped += oldest[1]
        self._saved_estimates += self._unsaved_estimates + gone - dropped
        self._dropped -= min(gone, self._dropped)
        shrunk, self._saved_size = size < self._saved_size - self._log_size // 4, size
        self._unsaved, self._removed = {}, {}
        self._unsaved_size = self._unsaved_estimates = 0
        if dropped:
            self.count_dropped(dropped, "it has reached mqtt.outbox_mb, so the oldest go")
        if shrunk:
            database.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _saved_after(self, key: int) -> list[tuple[int, int, bytes]]:
        if self._database is None:
            return []
        query = "SELECT key, estimates, body FROM batches WHERE key > ? ORDER BY key LIMIT 1"
        try:
            return self._database.execute(query, (key,)).fetchall()
        except sqlite3.DatabaseError as error:
            self._fail(error)
            return []

    def _fail(self, error: sqlite3.DatabaseError) -> None:
        self._retry_at = time.monotonic() + RETRY
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            aside = self._path.with_suffix(".corrupt")
            log.error("%s is corrupt: %s. It is now %s; a new outbox starts.", self._path, error, aside.name)
            self._dropped += max(0, self._saved_estimates)
            self._start_anew(aside)
        elif self._removed and self._saved_estimates <= 0:
            # Even deleting rows needs free space. All are delivered, so the whole file can go.
            self._start_anew()
        elif not self._problem:
            self._problem = (
                f"Cannot write {self._path}: {error}. Live values go on, and the backlog waits in memory. "
                "Free some disk space, and check the folder's permissions."
            )
            log.error("%s", self._problem)

    def _start_anew(self, aside: Path | None = None) -> None:
        self.close()
        self._saved_estimates = self._saved_size = 0
        self._removed = {}
        with contextlib.suppress(OSError):
            if aside:
                self._path.replace(aside)
            for suffix in ("", "-wal", "-shm"):
                Path(f"{self._path}{suffix}").unlink(missing_ok=True)
            self._retry_at = 0.0


def pack(batch: Batch) -> bytes:
    # zlib also adds the checksum that SQLite lacks, so a damaged row is never read as a wrong number.
    return zlib.compress(msgspec.msgpack.encode(batch), level=1)


def unpack(body: bytes) -> Batch | None:
    """None for a damaged row."""
    try:
        fields = msgspec.msgpack.decode(zlib.decompress(body), type=list)
        if len(fields) == FORMAT_1_FIELDS:
            # Format 1 kept no value before references, and of the flags only the gravest.
            reasons = fields[-1]
            fields += [math.nan] * len(reasons), [[reason] if reason else [] for reason in reasons]
        return msgspec.convert(fields, Batch)
    except (zlib.error, msgspec.DecodeError, TypeError):
        return None


def _size(database: sqlite3.Connection) -> int:
    pages, free = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count")
    )
    return (pages - free) * PAGE


def _oldest(database: sqlite3.Connection) -> tuple[int, int] | None:
    return database.execute("SELECT key, estimates FROM batches ORDER BY key LIMIT 1").fetchone()
