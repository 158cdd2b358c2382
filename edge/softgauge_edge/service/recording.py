"""What the record keeps of a group of sensors."""

from collections.abc import Sequence

from softgauge_edge.engine.memory import indices
from softgauge_edge.record.recorder import Tape
from softgauge_edge.record.scoring import DEEPEST, Timing
from softgauge_edge.record.tables import FIELDS, Layout, Member, Series
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.tags import TagTable

SLACK = 3.0
"""Seconds by which a reference's outcome may follow its tick."""


def tape_for(sensors: Sequence[Deployment], table: TagTable) -> Tape:
    """A tag that several sensors read is kept once."""
    period, places, mappings = sensors[0].period, dict[Series, int](), []
    for sensor in sensors:
        for tag, series in sensor.series.items():
            if series not in places:
                places[series] = len(places)
                mappings.append(sensor.nodes[tag])
    members = tuple(
        Member(s.lineage, s.file.id, s.candidate, {tag: places[series] for tag, series in s.series.items()})
        for s in sensors
    )
    reaches = [
        sensor.lead + sensor.window + reference.delay + reference.every + round(SLACK / period)
        for sensor in sensors
        if sensor.often_measured and (reference := sensor.file.spec.reference)
    ]
    leads, windows = indices([(sensor.lead, sensor.window) for sensor in sensors]).T
    timing = Timing(leads, windows, min(max(reaches, default=0), DEEPEST))
    return Tape(Layout(period, tuple(places), members, FIELDS), indices(table.columns(mappings)), timing)
