"""What a sensor's engine saw at the sampling time of a late result."""

import logging

import numpy as np

from softgauge_edge.engine.references.bias_filter import Records
from softgauge_edge.journal.journal import Journal
from softgauge_edge.journal.rebuild import Origin, Rebuild, Subject, find_origin
from softgauge_edge.scheduling.turns import short_turns
from softgauge_edge.sensor.schedule import schedule_of
from softgauge_edge.settings.durations import to_ns

log = logging.getLogger(__name__)


@short_turns()
def recall(journal: Journal, subject: Subject, tick: int) -> Records | None:
    try:
        return _recall(journal, subject, tick)
    except Exception as error:  # Whatever is wrong with the journal, estimates go on.
        log.warning("Sensor %r: cannot read the journal for a result (%r).", subject.name, error)
        return None


def _recall(journal: Journal, subject: Subject, tick: int) -> Records | None:
    spec = subject.file.spec
    first = tick - spec.lead - schedule_of(spec).window
    origin = find_origin(journal, subject, first + 1)
    match = _match(Rebuild(journal, [origin], matching=True).run_to(tick + 1), tick)
    if match is not None:
        return match
    # Where no record was being kept, the engine held that past itself.
    later = journal.checkpoints.earliest(
        subject.lineage, (tick + 1) * to_ns(spec.period), subject.run.identity
    )
    if not later or not (np.frombuffer(later.state.correction.past["tick"], "<i8") <= first).any():
        return None
    origin = Origin(subject._replace(recorded=False), later.state.tick, later)
    return _match(Rebuild(journal, [origin]).run_to(origin.tick), tick)


def _match(rebuilt: Rebuild, tick: int) -> Records | None:
    [corrector] = rebuilt.engine.correctors.values()
    match = corrector.match(tick)
    # The two refer to each other, and would hold their megabytes until the collector came by.
    del corrector.filters
    return match
