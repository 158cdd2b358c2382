"""Made-up ticks, and a publisher to give them to. As a program, it publishes until its input ends."""

import logging
import math
import sys
from contextlib import contextmanager
from pathlib import Path

import msgspec

from softgauge_edge.adapters import check_sink
from softgauge_edge.settings.tomlfile import convert
from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sinks.mqtt.outbox import FILE_NAME, Outbox
from softgauge_edge.sinks.mqtt.publisher import Publisher
from softgauge_edge.sinks.mqtt.settings import MqttSettings
from tests.peers import wait_for

START = 1_700_000_000 * 10**9
NOX = Channel("nox", "mg/m³", "0a1b", period=60.0)
O2 = Channel("o2", "%", "2c3d", period=60.0, horizon=120.0)


def many(count, period=60.0):
    return tuple(Channel(f"s{number}", "t/h", f"m{number}", period) for number in range(count))


def tick(number, channels=(NOX,), quality="good", reason="", flags=()):
    """Each value is the tick's number plus a thousandth of the sensor's."""
    values = [math.nan if quality == "bad" else number + row / 1000 for row in range(len(channels))]
    lower, upper = [value - 1 for value in values], [value + 2 for value in values]
    time = START + number * round(channels[0].period * 1e9)
    qualities, reasons, flags = ([each] * len(values) for each in (quality, reason, flags))
    return Batch(channels, time, values, lower, upper, qualities, reasons, [v + 0.5 for v in values], flags)


def store(folder, batches):
    """Leave a backlog in the outbox, as an earlier run would."""
    outbox = Outbox(folder / FILE_NAME, 10**8)
    for batch in batches:
        outbox.put(outbox.new_key(), batch)
    outbox.commit()
    outbox.close()


def settings(url, **keys):
    return convert({"url": url, "topic_prefix": "plant", **keys}, MqttSettings, Path())


@contextmanager
def publishing(url, folder, channels=(NOX,), connected=True, on_reference=None, **keys):
    publisher = Publisher(settings(url, **keys), folder, on_reference)
    publisher.start(channels)
    try:
        if connected:
            wait_for(lambda: publisher.report().connected, "the connection")
        yield publisher
    finally:
        publisher.close()


def probe(keys, folder=Path(), channels=(NOX,)):
    """The line of `check` about the broker."""
    return list(check_sink(keys, folder, channels))[-1]


def wait_for_problem(publisher, words):
    wait_for(lambda: words in publisher.report().problem, f"a problem that says {words!r}")


def wait_until_empty(publisher, delivered):
    def done():
        report = publisher.report()
        return report.delivered >= delivered and not report.outbox.estimates

    wait_for(done, "the outbox to empty")


def values(subscriber, topic):
    return [estimate["value"] for estimate in subscriber.json(topic)]


def main(url, folder, file_limit):
    """Publishes tick N for a line `N`, and answers every line with the report."""
    if int(file_limit):
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (int(file_limit), resource.RLIM_INFINITY))
    logging.disable()
    with publishing(url, Path(folder), many(20, period=0.05), connected=False) as publisher:
        for words in map(str.split, sys.stdin):
            if words:
                publisher.publish(tick(int(words[0]), many(20, period=0.05)))
            print(msgspec.json.encode(publisher.report()).decode(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
