"""One estimate of a sensor, as it went out."""

from typing import NamedTuple

from softgauge_edge.record.reader import Record
from softgauge_edge.record.tables import FIELDS, NUMBERS, TEXTS, Series
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.sinks.batch import GRACE

REACHES = (60, 3600, 86400)
"""Seconds to look back, in turn."""


class Published(NamedTuple):
    time: int
    period: float
    skew: int
    """As `Block.skew`."""
    model: str
    tags: dict[str, Series]
    """Where each tag was read."""
    value: float
    lower: float
    upper: float
    uncorrected: float
    quality: str
    """Empty at a tick that was skipped."""
    reason: str
    flags: str


def published_at(record: Record, lineage: str, time: int) -> Published | None:
    """The estimate that then stood: until the next, which a new period can put off, or until it expired."""
    for reach in REACHES:
        if found := list(record.of_sensor("ticks", lineage, time - to_ns(reach), time)):
            break
    else:
        return None
    layout, table = found[-1]
    made = int(table.times[-1])
    if made + to_ns(layout.period + GRACE) <= time:
        return None
    table = table.between(made, made)
    member = layout.members[layout.published[lineage]]
    tags = {tag: layout.series[column] for tag, column in member.tags.items()}
    value, lower, upper, uncorrected = (float(table.values[FIELDS.index(name), 0]) for name in NUMBERS)
    quality, reason, flags = (table.words(FIELDS.index(name))[0] for name in TEXTS)
    numbers = value, lower, upper, uncorrected
    return Published(made, layout.period, layout.skew, member.model, tags, *numbers, quality, reason, flags)


def last_published(record: Record, lineage: str) -> Published | None:
    """As they were written, whatever the clock said."""
    spans = record.spans(lineage)
    return published_at(record, lineage, spans[-1][1]) if spans else None
