"""A sensor's occasional results as they now stand: a view of the journal's rulings."""

from msgspec.structs import replace

from softgauge_edge.engine.references import HEEDED
from softgauge_edge.journal.entries import Reported, Ruling
from softgauge_edge.journal.log import Log

KEPT = 2000
"""The latest rulings of each sensor that the status page goes by."""
_REFUSALS = ("invalid", "future", "frozen", "superseded", "unknown")
"""An amendment or a withdrawal that meets one of these leaves the result as it was."""


def standing(rulings: list[Ruling], model: str | None = None) -> list[Ruling]:
    """The last word on each result, by sampling time: of one model, or of whichever was published."""
    found: dict[int, Ruling] = {}
    for each in rulings:
        if each.inherited or (each.model != model if model else each.candidate):
            continue
        earlier = found.get(each.sampled)
        if not earlier or earlier.verdict in _REFUSALS or each.verdict not in _REFUSALS:
            found[each.sampled] = each
    return [ruling for _, ruling in sorted(found.items())]


def is_repeated(log: Log, lineage: str, sampled: int, value: float, left_over: bool) -> bool:
    """Whether a node or a broker has sent this before, so that it must not undo an amendment.

    One that is sent anew does undo an amendment that was sent likewise.
    """
    earlier = log.of(Reported, lineage=lineage, place=sampled)
    sent = [result.value for result in earlier if not result.user]
    if value not in sent:
        return False
    return left_over or sent[-1] == value or bool(earlier[-1].user)


class Results:
    """For any thread."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._read: dict[str, tuple[int, int, list[Ruling]]] = {}

    def of(self, lineage: str, model: str | None = None) -> list[Ruling]:
        version = self._log.versions[lineage]
        read, last, rulings = self._read.get(lineage, (-1, 0, []))
        if read != version:
            keys = self._log.shelf.find(last, lineage=lineage, kind=Ruling.__name__)[-KEPT:]
            new = (replace(ruling, match=None) for ruling in map(self._log.shelf.read, keys) if ruling)
            rulings = [*rulings, *new][-KEPT:]
            self._read[lineage] = version, keys[-1].id if keys else last, rulings
        return standing(rulings, model)

    def heeded(self, lineage: str, model: str | None = None) -> list[Ruling]:
        return [result for result in self.of(lineage, model) if result.verdict in HEEDED]
