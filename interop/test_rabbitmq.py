"""The three formats through RabbitMQ, which takes each dot in a topic for a slash."""

import pytest

from interop.rabbitmq import rabbitmq
from tests.mqtt.ticks import NOX, O2, publishing, tick, wait_for_problem, wait_until_empty
from tests.peers import tahu, wait_for
from tests.peers.mosquitto import Subscriber

VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])


@pytest.fixture(scope="module", params=["spBv1/0", "spBv1.0"], ids=["as installed", "for sparkplug"])
def broker(request, tmp_path_factory):
    options = ["mqtt.sparkplug = true"] if request.param == "spBv1.0" else []
    with rabbitmq(tmp_path_factory.mktemp("rabbitmq"), *options) as running:
        running.namespace = request.param
        yield running


@pytest.fixture
def subscriber(broker):
    with Subscriber(broker) as listening:
        yield listening


@VERSIONS
def test_sparkplug_follows_its_primary_host_and_names_the_rewriting(broker, subscriber, tmp_path, version):
    def heard(kind):
        return [message.payload for message in subscriber.on(f"{broker.namespace}/plant/{kind}/unit1")]

    def host(online, timestamp):
        subscriber.publish("spBv1.0/STATE/scada", {"online": online, "timestamp": timestamp}, retain=True)

    host(True, 1)
    keys = {"format": "sparkplug", "group": "plant", "node": "unit1", "primary_host": "scada"}
    with publishing(broker.url, tmp_path, version=version, **keys) as publisher:
        publisher.publish(tick(41))
        wait_until_empty(publisher, 1)
        [data] = tahu.decode(wait_for(lambda: heard("NDATA")))
        assert {metric["name"]: metric["value"] for metric in data["metrics"]}["nox/value"] == 41
        assert len(heard("NBIRTH")) == 1
        assert ("mqtt.sparkplug = true" in publisher.report().warning) == (broker.namespace != "spBv1.0")
        host(False, 2)
        wait_for_problem(publisher, "primary host")
        host(True, 3)
        wait_for(lambda: len(heard("NBIRTH")) == 2)


@VERSIONS
@pytest.mark.parametrize(("format", "topic"), [("json", "value/nox"), ("json-batch", "values")])
def test_json_goes_out_and_references_come_in(broker, subscriber, tmp_path, version, format, topic):
    references = []
    keys = {"format": format, "version": version, "topic_prefix": "plant.1", "references": True}
    with publishing(
        broker.url, tmp_path, (NOX, O2), True, lambda *r: references.append(r), **keys
    ) as gateway:
        gateway.publish(tick(41, (NOX, O2)))
        wait_until_empty(gateway, 2)
        [estimate] = wait_for(lambda: subscriber.json(f"plant/1/{topic}"))
        assert (estimate[0] if format == "json-batch" else estimate)["value"] == 41
        subscriber.publish("plant.1/reference/nox", {"value": 3, "time": "1970-01-01T00:00:01Z"})
        assert wait_for(lambda: references) == [("nox", 10**9, 3, False)]


@VERSIONS
def test_a_shared_client_id_is_named(broker, tmp_path, caplog, version):
    keys = {"client_id": "unit1", "version": version, "connected": False}
    with publishing(broker.url, tmp_path / "a", **keys), publishing(broker.url, tmp_path / "b", **keys):
        wait_for(lambda: "mqtt.client_id" in caplog.text, "the hint")
