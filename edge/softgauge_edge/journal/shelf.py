"""Numbered items in an SQLite file, which any thread can read whether or not they are on the disk yet."""

import logging
import os
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from softgauge_edge.disk.statedir import append_private, make_folder
from softgauge_edge.errors import InputError

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_SETUP = """
PRAGMA page_size = {page};
PRAGMA journal_mode = {mode};
PRAGMA synchronous = FULL;
PRAGMA secure_delete = OFF;
PRAGMA journal_size_limit = 2000000;
CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, lineage TEXT, kind TEXT, place INTEGER, body BLOB);
CREATE INDEX IF NOT EXISTS keys ON items (lineage, place, kind);
"""
_DROP_OLDEST = """
DELETE FROM items WHERE id IN (
    SELECT id
    FROM (SELECT id, row_number() OVER (PARTITION BY lineage, kind ORDER BY id DESC) AS age FROM items)
    WHERE age > ? ORDER BY id LIMIT 500
)
"""


class Key(NamedTuple):
    id: int
    lineage: str
    kind: str
    place: int


class Shelf(Generic[Item]):
    """No fault of the disk is raised. One thread adds, and one commits and prunes."""

    def __init__(self, path: Path, kind: Any, bulky: bool = False) -> None:
        """Small items write least with a write-ahead log and small pages, and `bulky` ones without."""
        self._setup = _SETUP.format(mode="TRUNCATE" if bulky else "WAL", page=4096 if bulky else 1024)
        self.path, self.problem = path, ""
        self.damaged = False
        """Something that was stored could not be read."""
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._unwritten: dict[Key, Item] = {}
        self._reader: sqlite3.Connection | None = None
        self._writer: sqlite3.Connection | None = None
        self._reading, self._corrupt = threading.Lock(), False

    @property
    def size(self) -> int:
        return self.path.stat().st_size if self._is_there() else 0

    @property
    def behind(self) -> int:
        return len(self._unwritten)

    def add(self, key: Key, item: Item) -> None:
        self._unwritten[key] = item

    def forget_unwritten(self, lineage: str, kind: str) -> None:
        for key in [key for key in list(self._unwritten) if key[1:3] == (lineage, kind)]:
            self._unwritten.pop(key, None)

    def find(self, after: int = 0, **equal: object) -> list[Key]:
        """Oldest first."""
        # An item that is committed between these two steps is found twice, which does no harm.
        waiting = [
            key for key in list(self._unwritten) if all(getattr(key, k) == v for k, v in equal.items())
        ]
        where = " AND ".join(["id > ?", *(f"{column} = ?" for column in equal)])
        stored = self._query(
            f"SELECT id, lineage, kind, place FROM items WHERE {where}", after, *equal.values()
        )
        return sorted(
            {*(key for key in waiting if key.id > after), *map(Key._make, stored)}, key=lambda k: k.id
        )

    def last_id(self) -> int:
        return max((id or 0 for (id,) in self._query("SELECT max(id) FROM items")), default=0)

    def read(self, key: Key) -> Item | None:
        if (item := self._unwritten.get(key)) is not None:
            return item
        for (body,) in self._query("SELECT body FROM items WHERE id = ?", key.id):
            try:
                # zlib is here for its checksum too: a damaged buffer must not become a wrong number.
                return self._decode(zlib.decompress(body))
            except (zlib.error, msgspec.DecodeError, TypeError) as error:
                self._note_damage(error)
        return None

    def commit(self) -> None:
        """What the disk refuses stays in memory for the next call, and is the `problem`."""
        items = self._unwritten.copy()
        rows = [(*key, zlib.compress(msgspec.msgpack.encode(item), 1)) for key, item in items.items()]
        try:
            if self._corrupt:
                self._salvage()
            if rows:
                self._insert(rows)
        except (sqlite3.Error, OSError, InputError) as error:
            self._corrupt |= _is_corruption(error)
            problem = f"{self.path} is not being written ({str(error).rstrip('.')})."
            if not self.problem:
                log.warning("%s Estimates go on, but what is learned would not survive a restart.", problem)
            self.problem = problem
        else:
            self.problem = ""
            for key in items:
                self._unwritten.pop(key, None)

    def prune(self, size: int, fewest: int) -> None:
        """Drops the oldest items to keep within `size`, but for the `fewest` of each sensor and kind."""
        with suppress(sqlite3.Error):
            while (writer := self._writer) and _used(writer) > size:
                with writer:
                    if not writer.execute(_DROP_OLDEST, [fewest]).rowcount:
                        return

    def check(self) -> None:
        """Looks for damage, which the next `commit` mends."""
        if (found := self._query("PRAGMA quick_check(1)")) and found != [("ok",)]:
            self._corrupt = True
            self._note_damage(found[0][0])

    def close(self) -> None:
        with self._reading:
            self._disconnect()

    def _is_there(self) -> bool:
        """False also for a user who may not look, where `Path.exists` would raise."""
        return os.access(self.path, os.F_OK)

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._reading:
            if not self._reader and not self._is_there():
                return []
            try:
                self._reader = self._reader or self._connect_reader()
                return self._reader.execute(statement, values).fetchall()
            except (sqlite3.Error, UnicodeError) as error:
                if _is_corruption(error):
                    self._corrupt = True
                    self._note_damage(error)
                elif "no such table" not in str(error):
                    self._note_damage(error)
                return []

    def _connect_reader(self) -> sqlite3.Connection:
        address = self.path.resolve().as_uri()
        reader = sqlite3.connect(f"{address}?mode=rw", uri=True, check_same_thread=False)
        try:
            reader.execute("PRAGMA schema_version")
        except sqlite3.OperationalError:
            # A full disk has no room for the log's index. Then nothing is writing, and the file stands alone.
            reader.close()
            return sqlite3.connect(f"{address}?immutable=1", uri=True, check_same_thread=False)
        return reader

    def _insert(self, rows: list[Any]) -> None:
        if not self._writer:
            make_folder(self.path.parent)
            with self._reading:
                self._disconnect()
                append_private(self.path, b"")
                writer = sqlite3.connect(self.path, check_same_thread=False)
                writer.executescript(self._setup)
                self._writer = writer
        with self._writer:
            self._writer.executemany("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?)", rows)

    def _salvage(self) -> None:
        """Starts a new file with what can still be read. The old one is kept beside it."""
        with self._reading:
            self._disconnect()
            rows = list(self._readable())
            self.path.replace(self.path.with_suffix(".damaged"))
            for ending in ("-wal", "-shm", "-journal"):
                Path(f"{self.path}{ending}").unlink(missing_ok=True)
            self._corrupt = False
        self._insert(rows)

    def _readable(self) -> Iterator[Any]:
        for order in ("ASC", "DESC"):
            with suppress(sqlite3.Error, UnicodeError), closing(sqlite3.connect(self.path)) as old:
                rows = old.execute(f"SELECT * FROM items ORDER BY id {order}")
                yield from (row for row in rows if list(map(type, row)) == [int, str, str, int, bytes])

    def _disconnect(self) -> None:
        for connection in (self._reader, self._writer):
            if connection:
                connection.close()
        self._reader = self._writer = None

    def _note_damage(self, cause: object) -> None:
        if not self.damaged:
            log.warning("Some of %s cannot be read (%s).", self.path, cause)
        self.damaged = True


def _is_corruption(error: Exception) -> bool:
    """As against a full or failing disk, or a lock."""
    code = getattr(error, "sqlite_errorname", "")
    return code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")) or isinstance(error, UnicodeError)


def _used(database: sqlite3.Connection) -> int:
    count, free, size = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((count - free) * size)
