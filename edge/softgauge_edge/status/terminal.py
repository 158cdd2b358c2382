"""A running gateway's snapshot, fetched and written for a terminal."""

import http.client
from collections.abc import Iterator, Sequence

import msgspec

from softgauge_edge.settings.durations import format_duration
from softgauge_edge.sinks.sink import SinkReport
from softgauge_edge.sources.source import SourceReport
from softgauge_edge.status.settings import StatusSettings
from softgauge_edge.status.snapshot import Health, SensorReport, Snapshot, TagReport
from softgauge_edge.terminal.printing import printable

TIMEOUT = 10.0
MOST_TAGS = 20


def fetch(settings: StatusSettings) -> Snapshot:
    """Raises OSError if no gateway answers."""
    # Not urllib, which would send this through a proxy named in the environment.
    connection = http.client.HTTPConnection(settings.local_host, settings.address[1], timeout=TIMEOUT)
    try:
        connection.request("GET", "/status.json")
        return msgspec.json.decode(connection.getresponse().read(), type=Snapshot)
    except http.client.RemoteDisconnected as error:
        raise OSError("it hung up, and a gateway that runs there has the cause in its log") from error
    except (http.client.HTTPException, msgspec.DecodeError) as error:
        raise OSError("another program has that port") from error
    finally:
        connection.close()


def describe(snapshot: Snapshot) -> str:
    return "\n".join(map(printable, _lines(snapshot)))


def _lines(snapshot: Snapshot) -> Iterator[str]:
    plant = snapshot.plant
    health = "NOT HEALTHY" if snapshot.problems else "healthy"
    yield f"softgauge {snapshot.version}: {health}, up {_rough(snapshot.uptime_s)}"
    yield from (f"  problem: {problem}" for problem in snapshot.problems)
    yield from (f"  warning: {warning}" for warning in snapshot.warnings)
    yield from (f"  retrain {s.name}: {s.retrain}" for s in snapshot.sensors if s.retrain)
    yield ""
    troubled = sorted((tag for tag in plant.tags if tag.state != "good"), key=lambda tag: tag.state)
    ticks = f"{plant.ticks} run, {plant.missed_ticks} missed"
    yield from _table([
        *(row for source in plant.sources for row in _source(source, plant.tags)),
        ("Ticks", "running" if plant.ticking else "STOPPED", ticks),
        *(row for output in snapshot.outputs.values() for row in _output(output)),
    ])  # fmt: skip
    yield ""
    heading = ("Sensor", "Value", "90 % interval", "Quality", "Age", "Reason")
    yield from _table([heading, *(_sensor(sensor, snapshot.time) for sensor in snapshot.sensors)])
    if healths := [row for sensor in snapshot.sensors for row in _health(sensor)]:
        yield ""
        yield from _table(
            [("Health", "", "References", "RMSE", "Uncorrected", "Inside", "Good", ""), *healths]
        )
    if troubled:
        yield ""
        rows = [(tag.name, tag.state, tag.node, tag.detail) for tag in troubled[:MOST_TAGS]]
        yield from _table([("Tag", "State", "Node", "Detail"), *rows])
        if len(troubled) > MOST_TAGS:
            yield f"and {len(troubled) - MOST_TAGS} more; --json lists them all"


def _source(source: SourceReport, tags: Sequence[TagReport]) -> Iterator[tuple[str, ...]]:
    states = [tag.state for tag in tags if tag.source == source.name]
    good = f"{states.count('good')} of {len(states)} tags good"
    yield source.title, "connected" if source.connected else "DOWN", f"{source.endpoint}, {good}"
    for twin in (server for server in source.servers if server.endpoint != source.endpoint):
        level = "" if twin.service_level is None else f", ServiceLevel {twin.service_level}"
        yield "", "DOWN" if twin.state == "down" else twin.state, twin.endpoint + level


def _output(output: SinkReport) -> Iterator[tuple[str, ...]]:
    if output.clients is None:
        state, count = "connected", f"{output.delivered} delivered"
    else:
        state, count = "listening", f"{output.clients} connected"
    yield output.title, state if output.connected else "DOWN", f"{output.url}, {count}"
    if outbox := output.outbox:
        fill = f"{outbox.size / 1e6:.1f} of {outbox.capacity / 1e6:g} MB"
        yield "Outbox", f"{output.backlog} waiting", f"{fill}, {outbox.dropped} dropped"


def _sensor(sensor: SensorReport, now_ms: int) -> tuple[str, ...]:
    value = "-" if sensor.value is None else f"{sensor.value:.6g} {sensor.unit}"
    interval = (
        "-" if sensor.lower is None or sensor.upper is None else f"{sensor.lower:.6g} to {sensor.upper:.6g}"
    )
    age = "-" if sensor.time is None else _rough((now_ms - sensor.time) / 1000)
    return sensor.name, value, interval, sensor.quality, age, sensor.reason


def _health(sensor: SensorReport) -> Iterator[tuple[str, ...]]:
    def cells(health: Health) -> tuple[str, ...]:
        errors = ("-" if rmse is None else f"{rmse:.3g}" for rmse in (health.rmse_after, health.rmse_before))
        shares = ("-" if share is None else f"{100 * share:.0f} %" for share in (health.inside, health.good))
        return str(health.references), *errors, *shares

    for place, (span, health) in enumerate(sensor.health.items()):
        yield "" if place else sensor.name, span.replace("_", " "), *cells(health), ""
    if rival := sensor.candidate:
        for who, health in ("model", rival.model_health), ("candidate", rival.health):
            yield "", f"trial: {who}", *cells(health), "ahead" if rival.ahead == who else ""


def _rough(seconds: float) -> str:
    """
    >>> _rough(3.4), _rough(200), _rough(90_000)
    ('3s', '3min', '25h')
    """
    unit = next((unit for unit in (86400, 3600, 60) if seconds >= 2 * unit), 1)
    return format_duration(max(0, seconds) // unit * unit)


def _table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()
