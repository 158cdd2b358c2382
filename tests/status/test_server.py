import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from softgauge_edge.cli import main
from softgauge_edge.errors import InputError
from softgauge_edge.status import overview, reviews
from softgauge_edge.status.past import Review
from softgauge_edge.status.server import MOST_CLIENTS, MOST_THREADS, StatusServer
from softgauge_edge.status.settings import StatusSettings
from tests.mqtt.ticks import NOX, O2, tick
from tests.peers import free_port, wait_for
from tests.status.scene import DCS, get, serving


@pytest.fixture
def scene():
    with serving() as running:
        running.overview.record(tick(41, (NOX,)))
        running.overview.record(tick(41, (O2,), "bad", "unavailable:给煤量"))
        yield running


def status_command(folder, listen, *options):
    path = folder / "gateway.toml"
    path.write_text(
        f'state_dir = "state"\nopcua.endpoint = "opc.tcp://127.0.0.1:4840"\nmqtt.url = "mqtt://127.0.0.1"\n'
        f'status.listen = "{listen}"\nsensors = [{{name = "nox", model = "nox.onnx"}}]\n'
    )
    return CliRunner().invoke(main, ["status", str(path), *options])


def test_health_follows_ticks_and_both_links_but_not_sensors(scene):
    assert get(scene, "/healthz") == (200, "ok\n")
    scene.plant = scene.plant.of([replace(DCS, connected=False, problem="No answer.")], ticking=False)
    scene.broker = replace(scene.broker, problem="Refused.")
    wait_for(
        lambda: get(scene, "/healthz") == (503, "Ticks have stopped.\nOPC UA: No answer.\nMQTT: Refused.\n")
    )


def test_metrics_parse_and_give_no_value_for_a_bad_sensor(scene):
    families = text_string_to_metric_families(get(scene, "/metrics")[1])
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert [key for key in samples if key[0] == "softgauge_sensor_value"] == [
        ("softgauge_sensor_value", "nox", "mg/m³")
    ]
    assert samples["softgauge_sensor_value", "nox", "mg/m³"] == 41
    assert [samples["softgauge_sensor_quality", quality, "o2"] for quality in ("good", "bad")] == [0, 1]
    assert samples["softgauge_mqtt_delivered_total",] == 12
    assert samples["softgauge_tags", "bad"] == 1


def test_overdue_estimate_is_stale_and_has_no_value(scene, monkeypatch):
    monkeypatch.setattr(overview, "GRACE", -NOX.period - 1)
    nox = scene.overview.snapshot().sensors[0]
    assert (nox.quality, nox.value) == ("stale", None)


def test_a_slow_record_keeps_nobody_from_the_present(scene, monkeypatch):
    monkeypatch.setattr(reviews, "PATIENCE", 0.01)
    begun, done = threading.Event(), threading.Event()
    scene.past.trend = scene.past.review = lambda *_: (begun.set(), done.wait(60), Review())[-1]
    with ThreadPoolExecutor() as pool:
        pool.submit(get, scene, "/trends.json?sensor=nox")
        assert begun.wait(60)
        assert json.loads(get(scene, "/status.json")[1])["sensors"][0]["value"] == 41
        done.set()


@pytest.mark.parametrize("query", ["trends.json?seconds=-1", "explain.json?at=1e99", "page.json?tags_page=²"])
def test_an_unsound_number_is_refused(scene, query):
    status, text = get(scene, "/" + quote(query, "?="))
    assert status == 422 and "must be a whole number" in text


def test_only_reading_known_addresses_by_a_local_name_is_served(scene):
    assert get(scene, "/", "POST")[0] == 501
    assert get(scene, "/../settings.py")[0] == 404
    assert get(scene, "/status.json", Host="elsewhere.example")[0] == 421
    assert get(scene, "/healthz", "HEAD", Host="localhost:8080") == (200, "")


def test_idle_clients_block_neither_ticks_nor_the_health_check(scene):
    with ExitStack() as stack:
        for _ in range(MOST_CLIENTS + 4):
            client = stack.enter_context(
                socket.create_connection(StatusSettings(listen=scene.listen).address)
            )
            client.sendall(b"GET /status.json HT")
        scene.overview.record(tick(42))
        assert get(scene, "/healthz")[0] == 200
        assert json.loads(get(scene, "/status.json")[1])["sensors"][0]["value"] == 42


def test_abandoned_requests_for_the_past_cost_few_threads_and_no_work(scene):
    begun, done, explain = [], threading.Event(), scene.past.explain
    scene.past.explain = lambda *asked: (begun.append(asked), done.wait(60), explain(*asked))[-1]
    before = most = threading.active_count()
    for _ in range(300):
        with socket.create_connection(StatusSettings(listen=scene.listen).address) as client:
            client.sendall(b"GET /explain.json?sensor=nox&since=1 HTTP/1.0\r\n\r\n")
        most = max(most, threading.active_count())
    assert get(scene, "/healthz")[0] == 200
    assert get(scene, "/explain.json?sensor=nox&since=1")[0] == 503
    assert most - before <= MOST_THREADS + 1
    done.set()
    wait_for(lambda: threading.active_count() <= before)
    assert len(begun) == 1
    assert get(scene, "/explain.json?sensor=nox&since=1")[0] == 200


def test_taken_port_is_refused(scene):
    with pytest.raises(InputError, match="Choose a free port"):
        StatusServer(StatusSettings(listen=scene.listen), scene.overview)


@pytest.mark.parametrize("listen", ["9464", ":9464", "localhost", "localhost:99999", "http://localhost:1"])
def test_unsound_address_is_refused(listen):
    with pytest.raises(ValueError, match="must look like"):
        StatusSettings(listen=listen)


def test_status_command_shows_sensors_and_troubled_tags(scene, tmp_path):
    done = status_command(tmp_path, scene.listen)
    lines = [" ".join(line.split()) for line in done.output.splitlines()]
    assert done.exit_code == 0
    assert any(line.startswith("nox 41 mg/m³ 40 to 43 good") for line in lines)
    assert "给煤量 bad nsu=urn:plant;s=Coal BadSensorFailure" in lines
    assert json.loads(status_command(tmp_path, scene.listen, "--json").output)["broker"]["delivered"] == 12


def test_status_command_fails_for_a_gateway_in_trouble_or_absent(scene, tmp_path):
    scene.broker = replace(scene.broker, connected=False, problem="Refused.")
    done = status_command(tmp_path, scene.listen)
    assert (done.exit_code, "problem: MQTT: Refused." in done.output) == (1, True)
    done = status_command(tmp_path, f"127.0.0.1:{free_port()}")
    assert (done.exit_code, "No gateway answers" in done.output) == (1, True)
    assert status_command(tmp_path, "off").exit_code == 2
