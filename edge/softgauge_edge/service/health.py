"""Each tag's state for the status page. This runs on the page's threads, and only reads."""

import math
from collections import defaultdict

from softgauge_edge.scheduling.clock import steady
from softgauge_edge.service.deployment import candidate_name
from softgauge_edge.service.sensors import Sensors
from softgauge_edge.service.sources import Sources
from softgauge_edge.sources.tags import BAD, UNCERTAIN, TagTable
from softgauge_edge.status.snapshot import CorrectionReport, TagReport


def tag_reports(sensors: Sensors, table: TagTable, sources: Sources) -> list[TagReport]:
    users = defaultdict(list)
    for group in sensors.groups.values():
        for binding in group.engine.bindings:
            for tag_and_column in {**binding.columns, **binding.reference_columns}.items():
                users[tag_and_column].append(binding.name)
    rows, now, reports = table.rows[["value", "status", "arrived"]].tolist(), steady(), []
    for (tag, column), names in users.items():
        (raw, status, arrived), mapping = rows[column], table.mappings[column]
        value = raw * mapping.scale + mapping.offset
        if not table.feed(mapping.source).live:
            state, detail = "bad", "no link"
        elif status & (BAD | UNCERTAIN):
            state, detail = (
                "bad" if status & BAD else "uncertain",
                sources.status_name(mapping.source, status),
            )
        else:
            state, detail = ("good", "") if math.isfinite(value) else ("bad", "not a number")
        shown = value if state != "bad" and math.isfinite(value) else None
        age = None if status & BAD and math.isnan(raw) else now - arrived
        candidates = set(map(candidate_name, names))
        names = [name for name in names if name not in candidates]
        reports.append(TagReport(tag, mapping.node, shown, state, detail, age, tuple(names), mapping.source))
    return reports


def correction_reports(sensors: Sensors) -> dict[str, CorrectionReport]:
    return {
        name: CorrectionReport(corrector.standing().correction, corrector.frozen)
        for group in sensors.groups.values()
        for name, corrector in group.engine.correctors.items()
        if corrector.in_use and not group.sensors[name].candidate
    }


def short_record(sensors: Sensors) -> str:
    """A warning if the record would have dropped the sample of a result that takes twice the usual time."""
    reach = sensors.record_reach
    for sensor in sensors.deployments if 0 < reach < math.inf else ():
        spec = sensor.file.spec
        if spec.reference and not sensor.frequent:
            needed = (spec.lead + spec.reference.window + 2 * spec.reference.delay) * sensor.period
            if needed > reach:
                return (
                    f"The record is full after {reach / 3600:.1f} h, and a late result for {sensor.name!r} "
                    f"can need {needed / 3600:.1f} h of it. Raise size_mb in [record]."
                )
    return ""
