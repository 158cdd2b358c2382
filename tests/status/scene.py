"""A status server that shows a made-up plant."""

import math
from contextlib import contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

from softgauge_edge.sink import OutboxReport, SinkReport
from softgauge_edge.source import SourceReport
from softgauge_edge.status.overview import Overview
from softgauge_edge.status.server import StatusServer
from softgauge_edge.status.settings import StatusSettings
from softgauge_edge.status.snapshot import CorrectionReport, PlantReport, TagReport
from tests.mqtt.ticks import NOX, O2

TAGS = [
    TagReport("Unit load", "nsu=urn:plant;s=Load", 512.5, "good", age_s=0.2, sensors=("nox", "o2")),
    TagReport("给煤量", "nsu=urn:plant;s=Coal", math.nan, "bad", "BadSensorFailure", 75.0, ("o2",)),
]

DCS = SourceReport(name="opcua", title="OPC UA", endpoint="opc.tcp://127.0.0.1:4840", connected=True)


@contextmanager
def serving(channels=(NOX, O2)):
    """The scene's `plant` and `broker` can be replaced at any time."""
    scene = SimpleNamespace(
        plant=PlantReport.of([DCS], tags=TAGS, ticks=7, corrections={"nox": CorrectionReport(0.5)}),
        broker=SinkReport(
            title="MQTT",
            refused=0,
            reconnects=0,
            url="mqtt://127.0.0.1",
            connected=True,
            delivered=12,
            outbox=OutboxReport(capacity=10**6),
        ),
    )
    scene.overview = Overview(lambda: scene.plant, lambda: {"mqtt": scene.broker})
    scene.overview.announce(channels)
    scene.server = StatusServer(StatusSettings(listen="127.0.0.1:0"), scene.overview)
    scene.server.start()
    scene.url, scene.listen = scene.server.url, urlsplit(scene.server.url).netloc
    try:
        yield scene
    finally:
        scene.server.close()


def get(scene, path, method="GET", **headers):
    connection = HTTPConnection(scene.listen, timeout=60)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()
