"""Models that are not running yet, rebuilt from the journal and made ready to join a group."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from softgauge_edge.engine.core import Estimates
from softgauge_edge.engine.quality import GOOD
from softgauge_edge.errors import InputError
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.rebuild import Origin, Rebuild, Subject, find_origin, warm_up_ticks
from softgauge_edge.journal.recall import recall
from softgauge_edge.journal.timeline import tick_at
from softgauge_edge.record.published import Published, last_published
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.settings.durations import to_ns

log = logging.getLogger(__name__)

TOGETHER = 8192
"""Ticks. Models that begin about as far back share an engine, which is many times quicker."""
SMALLEST_TEAM, MOST_TEAMS = 50, 4
LONGEST_REPLAY = 20_000
"""Ticks, for a sensor whose checkpoints are lost or very old."""
MATCHING, MATCHED_AT_LEAST = 5.0, 2
"""Seconds for matching inherited results, newest first, and how many a model gets in any case.

The rest are matched once it runs."""


class Given(NamedTuple):
    """A model's estimate at the last tick that it has been through."""

    time: int
    value: float
    good: bool


class Admission:
    """Of the newcomers of one period. All but `finish` may run on another thread."""

    def __init__(self, journal: Journal, subjects: Sequence[Subject], tick: int, stop: int) -> None:
        """A model with no state of its own learns from the ticks before `tick`."""
        self._journal = journal
        self.origins = {subject.name: self._origin(subject, tick) for subject in subjects}
        self.lost: list[str] = []
        """Those whose state the journal does not lead to."""
        self._places: dict[str, tuple[Rebuild, int]] = {}
        teams = _teams(self.origins.values(), tick)
        self.rebuilds = [each for origins in teams for each in self._rebuilt(origins, stop)]
        for name in self.lost:
            log.warning(
                "Sensor %r has lost its state, and is uncertain until a reference or an order comes.", name
            )
            self._places[name][0].engine.correctors[name].lose(stop)

    def advance(self, stop: int) -> None:
        """Goes on to this tick, and matches the results that the models have inherited."""
        deadline, wanted = steady() + MATCHING, []
        for rebuild in self.rebuilds:
            rebuild.run_to(stop)
            for subject in rebuild.subjects:
                if results := rebuild.engine.correctors[subject.name].wanted:
                    judged = {each.sampled for each in self._journal.results.of(subject.lineage)}
                    inherited = [result for result in reversed(results) if result.time in judged]
                    wanted += [(age, rebuild, subject, result) for age, result in enumerate(inherited)]
        for age, rebuild, subject, result in sorted(wanted, key=lambda each: each[0]):
            if age < MATCHED_AT_LEAST or steady() < deadline:
                match = recall(self._journal, subject, result.tick)
                rebuild.engine.correctors[subject.name].supply(result.time, match)

    def finish(self, stop: int) -> None:
        for rebuild in self.rebuilds:
            rebuild.catch_up(stop)

    def given(self, name: str) -> Given | None:
        rebuild, at = self._places[name]
        if not (last := self._last(name)):
            return None
        period = rebuild.subjects[at].file.spec.period
        # Inherited results have been matched since.
        value = float(last.uncorrected[-1, at]) + rebuild.engine.adjustment(name)
        tick = last.first + len(last.value) - 1 - rebuild.skew
        return Given(tick * to_ns(period), value, last.quality[-1, at] == GOOD)

    def has_past(self, name: str) -> bool:
        return bool(self.origins[name].own or self.given(name))

    def is_filled(self, name: str, tick: int) -> bool:
        """Whether its buffers have no gap before this tick."""
        rebuild, at = self._places[name]
        if not (last := self._last(name)):
            return self.origins[name].tick == tick and self.has_past(name)
        refilling = any(flag.startswith("refilling") for flag in last.flags[-1, at])
        return rebuild.engine.tick == tick and math.isfinite(last.value[-1, at]) and not refilling

    def _last(self, name: str) -> Estimates | None:
        """Those of its engine, unless they are from before its own beginning."""
        last = self._places[name][0].last
        return last if last and last.first >= self.origins[name].tick else None

    def _origin(self, subject: Subject, tick: int) -> Origin:
        origin = find_origin(self._journal, subject, tick, latest=True)
        if not subject.recorded:
            return origin
        earliest = tick - warm_up_ticks(subject) - LONGEST_REPLAY
        if not (origin.own or origin.predecessors):
            return origin._replace(tick=earliest) if subject.lineage in self._journal.roles else origin
        if origin.tick >= earliest or not self._is_much_recorded(origin, earliest):
            return origin
        if origin.own and not origin.predecessors:
            # It has been away for long, and inherits from itself.
            return Origin(subject, earliest, origin.own, [origin.own])
        return origin._replace(tick=earliest)

    def _is_much_recorded(self, origin: Origin, stop: int) -> bool:
        """A stop of the gateway takes no time to replay, however long it was."""
        try:
            count = self._journal.record.count(origin.subject.file.spec.period, origin.tick, stop)
        except InputError:
            return True
        return count > LONGEST_REPLAY

    def _rebuilt(self, origins: list[Origin], stop: int) -> list[Rebuild]:
        """Whatever is wrong with the journal, every sensor runs."""
        try:
            rebuild = self._place(Rebuild(self._journal, origins))
            lost = [origin.subject.name for origin in origins if self._has_lost_state(origin, stop)]
            rebuild.run_to(stop)
        except Exception as error:
            if len(origins) > 1:
                return [each for origin in origins for each in self._rebuilt([origin], stop)]
            subject, last_id = origins[0].subject, self._journal.log.last_id
            log.warning("Sensor %r cannot be rebuilt from the journal (%r).", subject.name, error)
            rebuild = self._place(Rebuild(self._journal, [Origin(subject, stop, None)], after=last_id))
            rebuild.catch_up(stop)
            lost = [subject.name]
        self.lost += lost
        return [rebuild]

    def _place(self, rebuild: Rebuild) -> Rebuild:
        self._places |= {subject.name: (rebuild, at) for at, subject in enumerate(rebuild.subjects)}
        return rebuild

    def _has_lost_state(self, origin: Origin, stop: int) -> bool:
        """Whether some of its past is gone, or without a checkpoint it does not give what it last did."""
        subject, journal = origin.subject, self._journal
        known = [checkpoint for checkpoint in (origin.own, *origin.predecessors) if checkpoint]
        if journal.losses.lack_entries(subject.lineage, known):
            return True
        if known:
            newest = max(known, key=lambda checkpoint: (checkpoint.position, not checkpoint.light))
            return subject.recorded and journal.losses.lack_ticks(newest)
        try:
            published = last_published(journal.record, subject.lineage)
        except InputError:
            published = None
        if published is None:
            return subject.lineage in journal.roles or journal.damaged
        tick = tick_at(published.time, published.skew * to_ns(published.period), subject.file.spec.period)
        self._places[subject.name][0].run_to(min(tick + 1, stop))
        return not _agrees(self.given(subject.name), published)


def _teams(origins: Iterable[Origin], tick: int) -> Iterator[list[Origin]]:
    """Those that share an engine. It runs all of them from where the earliest begins."""
    alike = defaultdict(list)
    for origin in sorted(origins, key=attrgetter("tick")):
        distance = (max(tick - origin.tick, 0) // TOGETHER).bit_length()
        alike[distance, bool(origin.predecessors)].append(origin)
    for own in alike.values():
        size = max(SMALLEST_TEAM, math.ceil(len(own) / MOST_TEAMS))
        yield from (own[start : start + size] for start in range(0, len(own), size))


def _agrees(given: Given | None, published: Published) -> bool:
    if not given or given.time != published.time or (given.good and published.quality != "good"):
        return False
    return abs(given.value - published.value) <= (published.upper - published.lower) / 20
