"""Sensors' states at past ticks, so that a rebuild need not begin at the journal's start."""

from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from softgauge_edge.engine.core import State
from softgauge_edge.journal.entries import Role
from softgauge_edge.journal.shelf import Key, Shelf
from softgauge_edge.settings.durations import to_ns

_CANDIDATE = " as candidate"


class Checkpoint(Struct, frozen=True, kw_only=True):
    lineage: str
    identity: str
    role: Role
    """With this and `skew`, a sensor is found again if the journal is lost."""
    skew: int
    entry: int
    """The last entry that is in the state."""
    state: State
    light: bool = False
    """It lacks the delay lines, which the ticks since an earlier checkpoint fill."""

    @property
    def position(self) -> int:
        """On the timeline."""
        return self.state.tick * to_ns(self.state.period)


class Checkpoints:
    """A search skips the damaged. Without an `identity`, it is for whichever model was published."""

    def __init__(self, state_dir: Path) -> None:
        self.shelf = Shelf[Checkpoint](state_dir / "checkpoints.sqlite", Checkpoint, bulky=True)
        self._last_id = self.shelf.last_id()

    def add(self, checkpoint: Checkpoint) -> None:
        identity = checkpoint.identity
        kind = identity if identity == checkpoint.role.model.identity else identity + _CANDIDATE
        if self.shelf.problem:
            self.shelf.forget_unwritten(checkpoint.lineage, kind)
        self._last_id = max(self._last_id + 1, checkpoint.entry)
        self.shelf.add(Key(self._last_id, checkpoint.lineage, kind, checkpoint.position), checkpoint)

    def latest(self, lineage: str, until: float, identity: str | None = None) -> Checkpoint | None:
        return self._first(key for key in reversed(self._keys(lineage, identity)) if key.place <= until)

    def earliest(self, lineage: str, since: float, identity: str | None = None) -> Checkpoint | None:
        return self._first(key for key in self._keys(lineage, identity) if key.place >= since)

    def between(self, earlier: Checkpoint, later: Checkpoint) -> list[Checkpoint]:
        """Of the published models, with other entries in them than these two have."""
        keys = self._keys(earlier.lineage, None)
        inside = (key for key in keys if earlier.position <= key.place <= later.position)
        found = filter(None, map(self.shelf.read, inside))
        return [each for each in found if earlier.entry < each.entry < later.entry]

    def last(self) -> Checkpoint | None:
        """Of any sensor."""
        return self._first(reversed(self.shelf.find(after=self._last_id - 1)))

    def end(self) -> int:
        """The last tick that is in that one, on the timeline."""
        return last.position - to_ns(last.state.period) if (last := self.last()) else 0

    def newest(self, but_for: Iterable[str] = ()) -> list[Checkpoint]:
        """Each sensor's, oldest first."""
        keys = {key.lineage: key for key in self.shelf.find()}
        for lineage in but_for:
            keys.pop(lineage, None)
        return [found for key in sorted(keys.values()) if (found := self.shelf.read(key))]

    def _keys(self, lineage: str, identity: str | None) -> list[Key]:
        keys = self.shelf.find(lineage=lineage)
        if identity is None:
            return [key for key in keys if not key.kind.endswith(_CANDIDATE)]
        return [key for key in keys if key.kind.removesuffix(_CANDIDATE) == identity]

    def _first(self, keys: Iterable[Key]) -> Checkpoint | None:
        return next(filter(None, map(self.shelf.read, keys)), None)
