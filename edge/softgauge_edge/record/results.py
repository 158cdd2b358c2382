"""Occasional references, such as lab results, and what became of them."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from softgauge_edge.record.segments import EARLIEST, LATEST, Frame, frames, list_segments

VOID = ("withdrawn", "invalid", "future", "frozen")
"""The verdicts on values that are not to be learned from."""
WAITING = "waiting"
"""In place of a verdict, while its sampling time is being recalled."""
_REFUSALS = (WAITING, "invalid", "future", "frozen", "superseded", "unmatched")
ORDERS = ("freeze", "unfreeze", "reset", "accept")
"""An operator's orders are kept among the results, since a model that learns from those must obey them."""
KEPT = 2000


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One event in a reference's life with one model. Its sampling time identifies a reference."""

    lineage: str
    model: str
    candidate: bool = False
    sampled: int
    received: int
    value: float
    verdict: str
    offered: bool = True
    """False for one that was read from the target's tag, and so is among the ticks too."""
    user: str = ""
    """Who entered it by hand."""
    uncorrected: float | None = None
    corrected: float | None = None
    lower: float | None = None
    upper: float | None = None
    """These four are of the estimate that was made for its sampling time."""

    def frame(self) -> Frame:
        return Frame(self.sampled, self.sampled, msgspec.msgpack.encode(self))

    def supersedes(self, earlier: "Result | None") -> bool:
        """An amendment that was refused leaves the result as it was."""
        return not earlier or earlier.verdict in (*_REFUSALS, "withdrawn") or self.verdict not in _REFUSALS


def read_results(folder: Path, start: int = EARLIEST, end: int = LATEST) -> Iterator[Result]:
    """Those sampled in this span, in the order in which they happened."""
    decode = msgspec.msgpack.Decoder(Result).decode
    for segment in list_segments(folder, "references"):
        if not segment.span or (start <= segment.span[1] and segment.span[0] <= end):
            yield from (decode(frame.body) for frame in frames(segment.read(), start, end))


class RecentResults:
    """Each sensor's latest results, for any thread. Those of earlier runs are read when first asked for."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._loading = folder, threading.Lock()
        self._added: dict[str, deque[Result]] = {}
        self._versions: dict[str, int] = {}
        self._latest: dict[tuple[str, str | None], tuple[int, list[Result]]] = {}
        self._stored: dict[str, deque[Result]] | None = None

    def add(self, result: Result) -> None:
        self.load()  # Before this one is on the disk too.
        _keep(self._added, result)
        self._versions[result.lineage] = self._versions.get(result.lineage, 0) + 1

    def load(self) -> dict[str, deque[Result]]:
        with self._loading:
            if self._stored is None:
                self._stored = {}
                with suppress(OSError):
                    for result in read_results(self._folder):
                        _keep(self._stored, result)
        return self._stored

    def events(self, lineage: str, model: str | None = None) -> list[Result]:
        """As they happened to one model, or to whichever was published."""
        events = [*self.load().get(lineage, ()), *self._added.get(lineage, deque()).copy()]
        return [event for event in events if (event.model == model if model else not event.candidate)]

    def of(self, lineage: str, model: str | None = None) -> list[Result]:
        version, found = self._versions.get(lineage, 0), self._latest.get((lineage, model))
        if not found or found[0] != version:
            self._latest[lineage, model] = found = version, latest(self.events(lineage, model))
        return found[1]

    def overruled(self, lineage: str, sampled: int, value: float) -> bool:
        """Whether someone has since amended or withdrawn this result, which its sender goes on showing."""
        own = [e for e in self.events(lineage) if e.sampled == sampled and e.verdict not in _REFUSALS]
        return bool(own and own[-1].user) and any(e.value == value and not e.user for e in own)


def _keep(results: dict[str, deque[Result]], result: Result) -> None:
    if result.lineage not in results:
        results[result.lineage] = deque(maxlen=KEPT)
    results[result.lineage].append(result)


def latest(events: Iterable[Result]) -> list[Result]:
    """Each reference as it now stands, by sampling time."""
    found: dict[int, Result] = {}
    for event in events:
        if event.verdict not in ORDERS and event.supersedes(found.get(event.sampled)):
            found[event.sampled] = event
    return [result for _, result in sorted(found.items())]


def standing(results: Iterable[Result], lineage: str) -> list[Result]:
    """The results that were offered to a sensor and still stand, as last amended, by sampling time."""
    own = (r for r in results if r.offered and r.lineage == lineage and not r.candidate)
    return [result for result in latest(own) if result.verdict not in VOID]
