"""The one way by which a sensor gets its state: from a checkpoint, and the journal after it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from softgauge_edge.engine.core import Binding, Engine, Estimates
from softgauge_edge.engine.grid import Block, tick_of
from softgauge_edge.engine.settling import longest_lag, settling_ticks, watching_ticks
from softgauge_edge.journal.checkpoints import Checkpoint
from softgauge_edge.journal.effects import apply, tick_for
from softgauge_edge.journal.entries import Run
from softgauge_edge.journal.journal import Journal
from softgauge_edge.record.tables import Series
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.schedule import schedule_of
from softgauge_edge.sensor.tags import source_tags
from softgauge_edge.settings.durations import to_ns

FREQUENT_TICKS, FREQUENT_REFERENCES = 1000, 20
"""Of frequent references, a new model learns from whichever is the longer."""
LONGEST_WARM_UP = 250_000
LONGEST_LEAD_IN = 20_000
MOST_CELLS = 1_000_000
"""Ticks times features that are run at once, which bounds the memory."""


class Subject(NamedTuple):
    """One model of one sensor, and where the record has its tags."""

    name: str
    lineage: str
    run: Run
    file: SensorFile
    inputs: Mapping[str, Series]
    references: Mapping[str, Series]
    recorded: bool


class Origin(NamedTuple):
    """Where a subject's replay begins."""

    subject: Subject
    tick: int
    own: Checkpoint | None
    """Of this model. If it is from before `tick`, its correction alone is taken."""
    predecessors: Sequence[Checkpoint] = ()
    """Of the models that were published meanwhile, oldest first."""


class _Step(NamedTuple):
    tick: int
    entry: int
    take: Callable[[], None]


def warm_up_ticks(subject: Subject) -> int:
    """How much of the record a model needs to fill its buffers and learn from an analyser."""
    spec, schedule = subject.file.spec, schedule_of(subject.file.spec)
    if not subject.recorded:
        return 0
    ticks = settling_ticks(spec) + watching_ticks(spec)
    if schedule.frequent:
        ticks += max(FREQUENT_TICKS, FREQUENT_REFERENCES * schedule.every + schedule.delay + spec.lead)
    return min(ticks, LONGEST_WARM_UP)


def find_origin(journal: Journal, subject: Subject, tick: int, latest: bool = False) -> Origin:
    """For a state that is sound from `tick` on, or with `latest` from the newest checkpoint on."""
    lineage, identity, period = subject.lineage, subject.run.identity, subject.file.spec.period
    checkpoints, until = journal.checkpoints, math.inf if latest else tick * to_ns(period)
    own, published = checkpoints.latest(lineage, until, identity), checkpoints.latest(lineage, until)
    if own and (not published or identity in published.role.runs):
        return Origin(subject, own.state.tick, own)
    start = tick - warm_up_ticks(subject)
    if not published:
        return Origin(subject, start, None)
    if not subject.recorded:
        return Origin(subject, tick_of(published.position, period), own, [published])
    earlier = (
        checkpoints.latest(lineage, start * to_ns(period)) or checkpoints.earliest(lineage, 0) or published
    )
    start = min(start, tick_of(earlier.position, period))
    # Where the log has lost an order, only the checkpoints know of it.
    unlogged = [each for each in checkpoints.between(earlier, published) if not journal.log.holds(each.entry)]
    if own and own.state.tick >= start:
        return Origin(subject, own.state.tick, own, [*unlogged, published])
    return Origin(subject, start, own, [earlier, *unlogged, published])


class Rebuild:
    """Subjects of one period, in an engine of their own. It is slow work, for a thread."""

    def __init__(
        self, journal: Journal, origins: Sequence[Origin], matching: bool = False, after: int = 0
    ) -> None:
        """Entries up to the id `after` are left out."""
        self._journal, self.subjects = journal, [origin.subject for origin in origins]
        self._period = self.subjects[0].file.spec.period
        self.columns: dict[Series, int] = {}
        bindings = [self._bind(subject, matching) for subject in self.subjects]
        lead_ins = [lead_in for origin in origins if (lead_in := _lead_in(journal, origin))]
        self._led_in_from = {lead_in.subject.name: lead_in.tick for lead_in in lead_ins}
        self._begins = min(origin.tick for origin in origins)
        self.engine = Engine(bindings, min([self._begins, *(lead_in.tick for lead_in in lead_ins)]))
        self._unbroken_since = self.engine.tick
        self._rows = max(MOST_CELLS // sum(len(subject.file.spec.features) for subject in self.subjects), 1)
        self.last: Estimates | None = None
        self.skew = 0
        """These two are of the latest ticks that have been run."""
        self._seen = {origin.subject.name: after for origin in origins}
        self._reached = {origin.subject.name: origin.tick for origin in origins}
        """For each subject, its latest entry and the tick of that."""
        self._steps = [step for origin in origins for step in self._beginning(origin)]
        self._steps += [_Step(each.tick, 0, partial(self._lead_in, each)) for each in lead_ins]

    def replay(self, stop: int) -> Iterator[Estimates]:
        """Goes through the journal as far as it reaches before this tick."""
        self._read_entries()
        for block in self.blocks(stop):
            while len(block):
                self._take_steps(block.first)
                rows = self._steps[0].tick - block.first if self._steps else len(block)
                part, block = (
                    block.part(0, min(rows, self._rows)),
                    block.part(min(rows, self._rows), len(block)),
                )
                if part.first > self.engine.tick:
                    self._unbroken_since = part.first
                if part.first < self._begins:
                    self.engine.fill(part)
                else:
                    self.last, self.skew = self.engine.run(part), part.skew
                    yield self.last
        self._take_steps(stop)
        self.engine.outcomes()

    def run_to(self, stop: int) -> "Rebuild":
        for _ in self.replay(stop):
            self.engine.outcomes()
        return self

    def catch_up(self, stop: int) -> None:
        """Between two ticks: takes the rest, with any entry whose ticks were lost in a kill."""
        self.run_to(stop)._take_steps(math.inf)
        self.engine.outcomes()

    def blocks(self, stop: int) -> Iterator[Block]:
        return self._journal.record.blocks(list(self.columns), self._period, self.engine.tick, stop)

    def _bind(self, subject: Subject, matching: bool) -> Binding:
        inputs, references = (
            {tag: self.columns.setdefault(series, len(self.columns)) for tag, series in tags.items()}
            for tags in (subject.inputs, subject.references)
        )
        return Binding(subject.name, subject.file, inputs, references, True, subject.recorded, matching)

    def _beginning(self, origin: Origin) -> Iterator[_Step]:
        subject, own = origin.subject, origin.own
        whole = own is not None and own.state.tick == origin.tick
        first = own if whole or not origin.predecessors else origin.predecessors[0]
        if first:
            self._seen[subject.name] = first.entry
        yield _Step(origin.tick, 0, partial(self._begin, origin))
        for checkpoint in origin.predecessors:
            tick = tick_of(checkpoint.position, self._period)
            if tick >= origin.tick or checkpoint is first:
                void = _remapped(subject, checkpoint) if checkpoint is first else None
                inherit = partial(self.engine.inherit, subject.name, checkpoint.state, void)
                # It comes after the last entry that it holds, and before the next.
                yield _Step(max(tick, origin.tick), checkpoint.entry + 1, inherit)

    def _begin(self, origin: Origin) -> None:
        """Other subjects may have begun sooner, and what this one has made of those ticks is dropped."""
        name, own = origin.subject.name, origin.own
        self._skip_to(origin.tick)
        if not own:
            self.engine.correctors[name].forget()
            return
        state = own.state
        if state.tick != self.engine.tick:
            state = replace(state, tick=self.engine.tick, memories={})
        self.engine.restore(name, state, delay_lines=not own.light)
        needed_from = self.engine.tick - longest_lag(origin.subject.file.spec)
        if own.light and self._unbroken_since > max(needed_from, self._led_in_from.get(name, needed_from)):
            self.engine.restart_buffers(name)

    def _lead_in(self, lead_in: Origin) -> None:
        self._skip_to(lead_in.tick)
        if lead_in.own:
            self.engine.restore(lead_in.subject.name, lead_in.own.state)

    def _skip_to(self, tick: int) -> None:
        if tick > self.engine.tick:
            self.engine.skip_to(tick)
            self._unbroken_since = tick

    def _read_entries(self) -> None:
        """A subject takes its entries in their order, and none before its beginning."""
        for subject in self.subjects:
            name, tick = subject.name, self._reached[subject.name]
            for entry in self._journal.log.after(self._seen[name], subject.lineage):
                tick, self._seen[name] = max(tick, tick_for(entry, self._period)), entry.id
                self._steps.append(
                    _Step(tick, entry.id, partial(apply, entry, self.engine, name, subject.run.identity))
                )
            self._reached[name] = tick
        self._steps.sort(key=lambda step: step[:2])

    def _take_steps(self, until: float) -> None:
        while self._steps and self._steps[0].tick <= until:
            self._steps.pop(0).take()


def _lead_in(journal: Journal, origin: Origin) -> Origin | None:
    """Where to begin, in order to fill the delay lines that a light checkpoint lacks."""
    subject, own = origin.subject, origin.own
    if not own or not own.light or own.state.tick != origin.tick:
        return None
    before, lag = own, longest_lag(subject.file.spec)
    while earlier := journal.checkpoints.latest(subject.lineage, before.position - 1, subject.run.identity):
        before, distance = earlier, origin.tick - earlier.state.tick
        if distance > LONGEST_LEAD_IN:
            break
        if distance >= lag or not before.light:
            return Origin(subject, before.state.tick, before)
    return Origin(subject, origin.tick - settling_ticks(subject.file.spec), None)


def _remapped(subject: Subject, checkpoint: Checkpoint) -> set[str]:
    """The tags and inputs that were read elsewhere then. What was known of them is of another transmitter."""
    tags, spec = subject.run.remapped_from(checkpoint.role.runs[checkpoint.identity]), subject.file.spec
    inputs = [*spec.inputs, *([spec.reference.input] if spec.reference else [])]
    return tags | {
        each.name for each in inputs for probe in each.probes if not tags.isdisjoint(source_tags(probe))
    }
