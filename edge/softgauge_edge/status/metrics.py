"""A snapshot in Prometheus's text format."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.sinks.sink import SinkReport
from softgauge_edge.sources.source import SourceReport
from softgauge_edge.status.snapshot import SensorReport, Snapshot


class _SnapshotCollector(Collector):
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def collect(self) -> Iterator[Metric]:
        yield from _gateway(self._snapshot)
        yield from _sources(self._snapshot.plant.sources)
        yield from _sensors(self._snapshot)
        yield from _health(self._snapshot.sensors)


def exposition(snapshot: Snapshot) -> bytes:
    registry = CollectorRegistry()
    registry.register(_SnapshotCollector(snapshot))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


def _gateway(snapshot: Snapshot) -> Iterator[Metric]:
    plant = snapshot.plant
    table = [
        ("healthy", not snapshot.problems, "1 while ticks advance and every link and output works."),
        ("warnings", len(snapshot.warnings), "Warnings on the status page."),
        ("ticks_total", plant.ticks, "Ticks run."),
        ("missed_ticks_total", plant.missed_ticks, "Ticks that did not run on time."),
        ("tick_seconds", plant.tick_seconds, "How long the last tick took."),
        ("opcua_connected", plant.connected, "1 while every source is live."),
        ("opcua_reconnects_total", plant.reconnects, "Reconnections to OPC UA servers."),
        ("opcua_samples_total", plant.samples, "Samples received."),
        *(row for name, output in snapshot.outputs.items() for row in _output(name, output)),
    ]
    for name, value, meaning in table:
        family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        yield family(f"softgauge_{name}", meaning, value=float(value))
    yield _gauge("build_info", "The running version.", ["version"], [(snapshot.version, 1)])
    tags = Counter(tag.state for tag in plant.tags)
    yield _gauge("tags", "Tags in each state.", ["state"], [(state, tags[state]) for state in QUALITIES])


def _sources(sources: list[SourceReport]) -> Iterator[Metric]:
    for name, meaning in [
        ("connected", "1 while the source is live."),
        ("delay_seconds", "How late the values of its slowest tag are."),
        ("reconnects_total", "Reconnections to its servers."),
        ("failovers_total", "Changes from one server of its pair to the other."),
        ("samples_total", "Samples received from it."),
    ]:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"softgauge_source_{name}", meaning, labels=["source"])
        for source in sources:
            field = name.removesuffix("_total").replace("_seconds", "_s")
            family.add_metric([source.name], float(getattr(source, field)))
        yield family
    labels, servers = ["source", "endpoint"], [(s.name, server) for s in sources for server in s.servers]
    up = [(name, server.endpoint, server.state != "down") for name, server in servers]
    yield _gauge("source_server_up", "1 while the server is read, or stands by.", labels, up)
    levels = [(name, s.endpoint, s.service_level) for name, s in servers if s.service_level is not None]
    yield _gauge("source_service_level", "The ServiceLevel of each server of a pair.", labels, levels)


def _output(name: str, output: SinkReport) -> list[tuple[str, float, str]]:
    table = [
        (f"{name}_connected", output.connected, "1 while estimates can go out."),
        (f"{name}_clients", output.clients, "Clients that are connected."),
        (f"{name}_requests_total", output.requests, "Requests answered."),
        (f"{name}_reconnects_total", output.reconnects, "Reconnections."),
        (f"{name}_delivered_total", output.delivered, "Estimates that were acknowledged."),
        (f"{name}_refused_total", output.refused, "Refusals, counting each attempt."),
    ]
    if outbox := output.outbox:
        table += [
            ("outbox_backlog", output.backlog, "Stored estimates waiting to go as history."),
            ("outbox_bytes", outbox.size, "The outbox's size."),
            ("outbox_capacity_bytes", outbox.capacity, "The outbox's cap."),
            ("outbox_dropped_total", outbox.dropped, "Estimates lost from the outbox."),
            ("outbox_writable", not outbox.problem, "1 while the disk takes the outbox's writes."),
        ]
    return [(metric, value, meaning) for metric, value, meaning in table if value is not None]


def _sensors(snapshot: Snapshot) -> Iterator[Metric]:
    sensors = snapshot.sensors
    for field, meaning in [
        ("value", "The latest estimate. Absent while there is none."),
        ("lower", "The lower end of its 90 % interval."),
        ("upper", "The upper end of its 90 % interval."),
    ]:
        rows = [(s.name, s.unit, getattr(s, field)) for s in sensors if getattr(s, field) is not None]
        yield _gauge(f"sensor_{field}", meaning, ["sensor", "unit"], rows)
    states = [
        (s.name, quality, quality == (s.quality if s.quality in QUALITIES else "bad"))
        for s in sensors
        for quality in QUALITIES
    ]
    yield _gauge("sensor_quality", "1 for the present quality.", ["sensor", "quality"], states)
    times = [(s.name, s.time / 1000) for s in sensors if s.time is not None]
    yield _gauge("sensor_time_seconds", "The latest estimate's tick, in Unix time.", ["sensor"], times)
    corrections = [(name, correction.value) for name, correction in snapshot.plant.corrections.items()]
    yield _gauge("sensor_correction", "What references have added to the model.", ["sensor"], corrections)


def _health(sensors: list[SensorReport]) -> Iterator[Metric]:
    spans = [(s.name, span, health) for s in sensors for span, health in s.health.items()]
    for name, field, meaning in [
        ("references", "references", "How many references the figures of the span rest on."),
        ("rmse", "rmse_after", "The published estimate's error against references."),
        ("uncorrected_rmse", "rmse_before", "The model's error against references, before correction."),
        ("inside_ratio", "inside", "The share of references inside the 90 % interval."),
        ("good_ratio", "good", "The share of good estimates while the unit ran."),
    ]:
        rows = [
            (sensor, span, value) for sensor, span, own in spans if (value := getattr(own, field)) is not None
        ]
        yield _gauge(f"sensor_{name}", meaning, ["sensor", "span"], rows)
    due = [(s.name, bool(s.retrain)) for s in sensors if s.health]
    yield _gauge("sensor_retrain", "1 when the sensor should be trained again.", ["sensor"], due)
    leads = [(s.name, s.candidate.ahead == "candidate") for s in sensors if s.candidate]
    yield _gauge("sensor_candidate_ahead", "1 while its candidate is the more accurate.", ["sensor"], leads)


def _gauge(name: str, meaning: str, labels: list[str], rows: Iterable[tuple[str | float, ...]]) -> Metric:
    """Each row holds the labels' values, then the number."""
    family = GaugeMetricFamily(f"softgauge_{name}", meaning, labels=labels)
    for *names, value in rows:
        family.add_metric([str(name) for name in names], float(value))
    return family
