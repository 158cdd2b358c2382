"""All that the journal holds besides the ticks."""

from typing import Any, Literal, get_args

from msgspec import Struct

from softgauge_edge.engine.memory import SavedCells
from softgauge_edge.engine.references import HEEDED
from softgauge_edge.engine.references.saving import Fields

Action = Literal["freeze", "unfreeze", "reset", "accept"]
ACTIONS: dict[str, Action] = {action: action for action in get_args(Action)}


class Run(Struct, frozen=True):
    """A model on its nodes."""

    model: str
    identity: str
    """The same for as long as its buffers and correction keep their meaning."""
    origins: dict[str, str] = {}
    """Where each tag is read."""
    since: int = 0

    def remapped_from(self, earlier: "Run") -> set[str]:
        """The tags that both read, at another node, scale or offset."""
        return {tag for tag, origin in self.origins.items() if earlier.origins.get(tag, origin) != origin}


class Role(Struct, frozen=True, kw_only=True):
    """A sensor as it is configured."""

    name: str
    target: str
    unit: str
    model: Run
    candidate: Run | None = None
    wiring: str = ""
    """A hash of the nodes that its model and its references read."""
    lab: str = ""
    """A hash of the pair of nodes that gives its results, if any."""
    retired: bool = False

    @property
    def runs(self) -> dict[str, Run]:
        """By their identities."""
        return {run.identity: run for run in (self.model, self.candidate) if run and not self.retired}


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True, tag=True):
    """The journal fills in all but the `lineage`."""

    lineage: str = ""
    """The sensor: its first name, which outlasts any renaming."""
    id: int = 0
    time: int = 0
    skew: int = 0
    """The clock then, and how far the timeline was ahead of it."""
    ticks: dict[float, int] = {}
    """For each period, the tick before which it took effect."""


class Reported(Entry, frozen=True, kw_only=True):
    """From a person, a pair of nodes or a broker. One that is read from the target's tag is in the ticks."""

    sampled: int
    sampled_skew: int = 0
    value: float | None
    """None withdraws the result of that time."""
    user: str = ""


class Ruling(Entry, frozen=True, kw_only=True):
    """What one model made of a result."""

    name: str = ""
    model: str
    identity: str = ""
    candidate: bool = False
    inherited: bool = False
    """The result came before the model did, and its predecessor's verdict stands."""
    sampled: int
    value: float
    verdict: str
    user: str | None = None
    """Empty for a node or a broker, and None for the target's tag."""
    origin: str = ""
    """A hash of the nodes that it was read from, if any."""
    match: Fields | None = None
    estimate: float | None = None
    """The model's own value for the sampling time."""
    published: tuple[float, float, float] | None = None
    """The value and the interval that it gave for that time, if it was running then."""
    correction: float = 0.0
    step: float | None = None

    @property
    def trial(self) -> tuple[float, float, float, float, float] | None:
        """The result, the model's own value, and what it published, if that tells how good the model is."""
        if self.verdict not in HEEDED or self.estimate is None or not self.published:
            return None
        return self.value, self.estimate, *self.published


class Ordered(Entry, frozen=True, kw_only=True):
    action: Action
    user: str = ""
    note: str = ""
    name: str = ""
    model: str = ""
    correction: float = 0.0
    step: float = 0.0


class Remapped(Ordered, frozen=True, kw_only=True):
    """The target is read elsewhere, or by another scale. That may mend a mistake, so it orders a reset."""

    action: Action = "reset"


class Change(Entry, frozen=True, kw_only=True):
    role: Role
    before: Role | None = None
    step: float | None = None
    """What a new model would have done to the published value."""
    user: str = ""
    note: str = ""


class Ramped(Entry, frozen=True, kw_only=True):
    identity: str
    value: float
    own: float
    """As in `Engine.ramp`."""


class Refilled(Entry, frozen=True, kw_only=True):
    """Buffers that the server's history has filled."""

    identity: str
    buffers: SavedCells


class ClockSet(Entry, frozen=True, kw_only=True):
    left: int
    """The clock just before."""
    at_start: bool = False


class Voided(Entry, frozen=True, kw_only=True):
    """A stop was shorter than it had seemed: the clock was ahead at the start, and has been put right."""

    start: int
    stop: int
    """The span of the timeline in which no time passed."""


class Note(Entry, frozen=True, kw_only=True):
    """For the audit log alone."""

    event: str
    facts: dict[str, Any] = {}


AnyEntry = Reported | Ruling | Ordered | Remapped | Change | Ramped | Refilled | ClockSet | Voided | Note
