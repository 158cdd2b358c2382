"""What the record keeps of a group of sensors."""

from collections.abc import Sequence

from softgauge_edge.engine.memory import indices
from softgauge_edge.record.recorder import Tape
from softgauge_edge.record.tables import FIELDS, Layout, RecordedModel, Series
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.sources.tags import TagTable


def tape_for(sensors: Sequence[Deployment], table: TagTable) -> Tape:
    """A tag that several sensors read is kept once."""
    period, places, mappings = sensors[0].period, dict[Series, int](), []
    for sensor in sensors:
        for tag, series in sensor.series.items():
            if series not in places:
                places[series] = len(places)
                mappings.append(sensor.nodes[tag])
    members = tuple(
        RecordedModel(
            s.lineage, s.file.id, s.candidate, {t: places[own] for t, own in s.series.items()}, s.mapping
        )
        for s in sensors
    )
    layout = Layout(period, tuple(places), members, FIELDS)
    return Tape(layout, indices(table.columns(mappings)), [sensor.name for sensor in sensors])
