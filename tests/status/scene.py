"""A status server that shows a made-up plant."""

import math
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np

from softgauge_edge.engine.explanation import Explanation
from softgauge_edge.sinks.sink import OutboxReport, SinkReport
from softgauge_edge.sources.source import SourceReport
from softgauge_edge.status.overview import Overview
from softgauge_edge.status.past import TrendView
from softgauge_edge.status.server import StatusServer
from softgauge_edge.status.settings import StatusSettings
from softgauge_edge.status.snapshot import CorrectionReport, PlantReport, TagReport
from tests.mqtt.ticks import NOX, O2

TAGS = [
    TagReport("Unit load", "nsu=urn:plant;s=Load", 512.5, "good", age_s=0.2, sensors=("nox", "o2")),
    TagReport("给煤量", "nsu=urn:plant;s=Coal", math.nan, "bad", "BadSensorFailure", 75.0, ("o2",)),
]

DCS = SourceReport(name="opcua", title="OPC UA", endpoint="opc.tcp://127.0.0.1:4840", connected=True)


class Past:
    """Gives what a test has put in it."""

    def __init__(self):
        self.reviews, self.trends = {}, {}

    def review(self, name):
        return self.reviews[name]

    def trend(self, name, seconds, points, until):
        return self.trends[name]

    def explain(self, name, at, since):
        parts = {"Unit load": (at - since) / 60e9, "correction": -0.5}
        ends = {"since": "", "at": "", "before": 1.0, "after": 1.0 + sum(parts.values())}
        readings = {"Unit load": (500.0, 510.0)}
        return Explanation(
            **ends, unit="", change=sum(parts.values()), parts=parts, readings=readings, notes=[]
        )


def ramp(minutes, references=(), bad=()):
    """The trend of a sensor whose estimate has risen by one each minute until now."""
    value = np.where(np.isin(np.arange(minutes), bad), np.nan, np.arange(minutes))
    columns = dict.fromkeys(["value", "uncorrected", "lowest", "highest"], value) | {
        "time": (time.time_ns() // 60_000_000_000 + 1 + np.arange(-minutes, 0)) * 60_000,
        "lower": value - 1,
        "upper": value + 2,
        "good": 1.0 * np.isfinite(value),
        "uncertain": np.zeros(minutes),
        "measured": np.full(minutes, np.nan),
    }
    return TrendView(60_000, {name: values.tolist() for name, values in columns.items()}, list(references))


@contextmanager
def serving(channels=(NOX, O2)):
    """The scene's `plant` and `broker` can be replaced at any time."""
    scene = SimpleNamespace(
        past=Past(),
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
    scene.overview = Overview(lambda: scene.plant, lambda: {"mqtt": scene.broker}, scene.past)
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
