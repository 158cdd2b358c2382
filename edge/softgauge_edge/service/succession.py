"""How a model that is not running takes its place in a new group, from its saved state and the record."""

import logging
import math
from contextlib import suppress

import numpy as np

from softgauge_edge.durations import to_ns
from softgauge_edge.engine.grid import Block
from softgauge_edge.errors import InputError
from softgauge_edge.record.reader import Record
from softgauge_edge.record.tables import FIELDS
from softgauge_edge.service.deployment import Deployment
from softgauge_edge.service.group import Group
from softgauge_edge.service.saved import Saved
from softgauge_edge.service.stores import Stores
from softgauge_edge.service.teaching import teach

log = logging.getLogger(__name__)

RECENT = 120.0
"""Seconds."""


def admit(group: Group, newcomers: list[Deployment], stores: Stores) -> None:
    """It may run on another thread."""
    record, stop, step = stores.recorder.record, group.engine.tick, to_ns(group.period)
    recorded = None
    if newcomers and newcomers[0].recorded:
        with suppress(InputError):  # The recorder reports a folder that cannot be read.
            recorded = record.last_time(stop * step)
    for sensor in newcomers:
        saved = stores.saved.restore(group, sensor.name)
        if recorded is None or not _has_missed(sensor, saved, stores, stop, recorded // step):
            continue
        try:
            events = stores.recorder.results.events(sensor.lineage)
            rerun = teach(record, sensor, saved, events, stop, len(newcomers))
        except Exception as error:  # Whatever is wrong with the record, the sensor runs.
            log.warning("Sensor %r cannot catch up from the record (%r).", sensor.name, error)
            continue
        group.engine.take_over([sensor.name], rerun.engine)
        group.taught[sensor.name] = value = float(rerun.last.value[-1, 0]) if rerun.last else math.nan
        flags = rerun.last.flags[-1, 0] if rerun.last else ()
        if math.isfinite(value) and not any(flag.startswith("refilling") for flag in flags):
            group.cold.discard(sensor.name)
        if (standing := rerun.corrector.standing()).applied:
            log.info(
                "Sensor %r has caught up from the record. The correction is %+.4g.",
                sensor.name,
                standing.correction,
            )


def _has_missed(sensor: Deployment, saved: Saved | None, stores: Stores, stop: int, recorded: int) -> bool:
    """Whether the record knows more than its state. After a usual restart it does not."""
    if not stores.lineages.was_running(sensor):
        return True
    if saved is None and (sensor.file.spec.reference or stores.recorder.results.events(sensor.lineage)):
        return True
    return stop - recorded <= sensor.file.spec.hold and (saved is None or saved.tick < recorded)


def value_before_restart(sensor: Deployment, stores: Stores) -> float:
    """What another model published a moment ago, if it was replaced by a restart. Otherwise NaN."""
    entry, now = stores.lineages.entries.get(sensor.lineage), stores.now()
    if entry and not entry.retired and entry.identity != sensor.identity:
        start = now - to_ns(max(RECENT, 2 * sensor.period))
        with suppress(InputError):
            if found := list(stores.recorder.record.of_sensor("ticks", sensor.lineage, start, now)):
                return float(found[-1][1].values[FIELDS.index("value"), -1])
    return math.nan


def catch_up(group: Group, record: Record, stop: int, width: int) -> None:
    """Run a new group over the ticks that passed while it was being built."""
    series, columns = group.tape.layout.series, group.tape.columns
    averaged = np.array([each.averaged for each in series])
    tags = {str(at): each for at, each in enumerate(series)}
    with suppress(InputError):
        for block in record.blocks(tags, group.period, group.engine.tick, stop):
            values, means = np.full((2, len(block), width), np.nan)
            doubtful = np.zeros(values.shape, bool)
            for table, preferred in ((values, ~averaged), (means, averaged)):
                table[:, columns] = block.values
                table[:, columns[preferred]] = block.values[:, preferred]
            doubtful[:, columns] = block.doubtful
            last = group.engine.run(Block(block.first, values, doubtful, means)).value[-1]
            group.taught = {name: float(last[group.tape.places[name]]) for name in group.taught}
    group.engine.outcomes()
