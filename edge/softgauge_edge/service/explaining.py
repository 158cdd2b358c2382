"""`explain` for a sensor on the gateway: from the estimates that it published and the tags that it read."""

from collections.abc import Iterator
from contextlib import suppress

from softgauge_edge.config import Config
from softgauge_edge.durations import iso, to_ns
from softgauge_edge.engine.grid import Block
from softgauge_edge.errors import InputError
from softgauge_edge.explanation import Explanation, Point, explain
from softgauge_edge.record.reader import Record
from softgauge_edge.record.tables import FIELDS, Series
from softgauge_edge.sensor.file import MAX_BYTES, file_id, load_sensor
from softgauge_edge.service.deployment import Deployment, deploy_file


def explain_recorded(
    record: Record, config: Config, sensor: Deployment, at: int, since: int | None
) -> Explanation:
    """Each time means the estimate that then stood."""
    after = _point(record, sensor, at, sensor.period)
    then = sensor if after.model == sensor.file.id else _with_model(config, sensor, after.model)
    if then is None:
        raise InputError(
            f"At {after.time} sensor {sensor.name!r} ran model {after.model}, and no sensor file beside "
            f"{sensor.settings.model} is that one. Put a copy of it there."
        )
    step = to_ns(then.period)
    before = _point(record, sensor, (at // step - 1) * step if since is None else since, then.period)
    # A tag that no longer has a node is found by its name.
    tags = {tag.name: then.series.get(tag.name, Series("")) for tag in then.file.spec.tags}

    def blocks(span: range) -> Iterator[Block]:
        return record.blocks(tags, then.period, span.start, span.stop, sensor.lineage)

    return explain(then.file, {tag: column for column, tag in enumerate(tags)}, blocks, before, after)


def _with_model(config: Config, sensor: Deployment, model: str) -> Deployment | None:
    """The sensor as it was with an earlier model, if that file is still kept beside the present one."""
    settings = sensor.settings
    for path in [*filter(None, [settings.candidate]), *settings.model.parent.glob("*.onnx*")]:
        with suppress(OSError):
            if path.stat().st_size <= MAX_BYTES and file_id(path.read_bytes()) == model:
                return deploy_file(config, settings, load_sensor(path))
    return None


def _point(record: Record, sensor: Deployment, time: int, period: float) -> Point:
    found = list(record.of_sensor("ticks", sensor.lineage, time - to_ns(max(period, 60)), time))
    if not found or found[-1][1].times[-1] + to_ns(found[-1][0].period) <= time:
        raise InputError(
            f"The record has no estimate of {sensor.name!r} at {iso(time)}. {coverage(record, sensor)}"
        )
    layout, table = found[-1]
    made = int(table.times[-1])
    table = table.between(made, made)
    value, uncorrected = (float(table.values[FIELDS.index(name), 0]) for name in ("value", "uncorrected"))
    quality, reason = (table.words(FIELDS.index(name))[0] for name in ("quality", "reason"))
    model = layout.members[layout.published[sensor.lineage]].model
    return Point(
        made // to_ns(period), iso(made), value, uncorrected, quality, reason if quality else "skipped", model
    )


def coverage(record: Record, sensor: Deployment) -> str:
    if span := record.span(sensor.lineage):
        return f"It runs from {iso(span[0])} to {iso(span[1])}."
    return (
        f"It has nothing of that sensor: see `size_mb` in [record], and that {record.folder} can be written."
    )
