"""The journal's entries, in the order in which they took effect."""

from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from softgauge_edge.journal.entries import AnyEntry, Entry
from softgauge_edge.journal.shelf import Key, Shelf

MOST_UNWRITTEN = 100_000
"""While the disk takes nothing, further entries are lost rather than fill the memory."""

Kind = TypeVar("Kind", bound=Entry)


class Log:
    def __init__(self, state_dir: Path) -> None:
        self.shelf = Shelf[Any](state_dir / "journal.sqlite", AnyEntry)
        self.last_id = self.shelf.last_id()
        self.versions = Counter[str]()
        """Counts each sensor's new entries, for those who keep what they have read."""

    def append(self, entry: Kind) -> Kind:
        # From the clock, so that numbers also follow those that a checkpoint knows, if the file was lost.
        entry = replace(entry, id=max(self.last_id + 1, (entry.time + entry.skew) // 1000))
        if self.shelf.behind < MOST_UNWRITTEN:
            self.shelf.add(
                Key(entry.id, entry.lineage, type(entry).__name__, getattr(entry, "sampled", 0)), entry
            )
        self.last_id = entry.id
        self.versions[entry.lineage] += 1
        return entry

    def holds(self, id: int) -> bool:
        return bool(self.shelf.find(id=id))

    def last(self) -> list[Entry]:
        """One, unless the log is empty."""
        return self._read(self.shelf.find(self.last_id - 1))

    def after(self, id: int, lineage: str) -> list[Entry]:
        return self._read(self.shelf.find(id, lineage=lineage))

    def of(self, kind: type[Kind], **equal: object) -> list[Kind]:
        """`equal` may give the `lineage`, and the sampling time as `place`."""
        return self._read(self.shelf.find(0, kind=kind.__name__, **equal))

    def latest(self, kind: type[Kind]) -> list[Kind]:
        """Each sensor's, oldest first."""
        keys = {key.lineage: key for key in self.shelf.find(kind=kind.__name__)}
        return self._read(sorted(keys.values()))

    def _read(self, keys: list[Key]) -> list[Any]:
        return [entry for key in keys if (entry := self.shelf.read(key))]
