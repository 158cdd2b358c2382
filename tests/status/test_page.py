"""The page in headless Chromium."""

import time

import pytest
from msgspec.structs import replace

from softgauge_edge.batch import Channel
from softgauge_edge.engine.quality import REASONS
from softgauge_edge.status.snapshot import TagReport
from tests.mqtt.ticks import NOX, O2, many, tick
from tests.peers.browser import open_page
from tests.status.scene import serving

MARKUP = '<img src=x onerror="alert(1)">&'


@pytest.fixture(scope="module")
def scene():
    with serving() as running, open_page(running.url) as running.page:
        yield running


def shows(scene, selector, text):
    scene.page.locator(selector, has_text=text).first.wait_for()


def test_sensor_shows_its_value_trend_references_and_reason(scene):
    scene.overview.announce([NOX, O2])
    start = time.time_ns() - 30 * 60 * 10**9
    for number in range(30):
        state = ("bad", "unavailable:给煤量") if 10 <= number < 13 else ("good", "")
        for batch in tick(number, (NOX,), *state), tick(number, (O2,), "uncertain", "frozen:Unit load"):
            scene.overview.record(replace(batch, time=start + number * 60 * 10**9))
    scene.overview.reference("nox", start + 5 * 60 * 10**9, 1e9, "implausible")
    scene.overview.reference("nox", start + 20 * 60 * 10**9, 21.5, "applied")
    shows(scene, ".sensor.good", "Last reference 21.5")
    shows(scene, ".sensor.good", "90 % interval 28.0 to 31.0")
    shows(scene, ".sensor.uncertain", f"frozen:Unit load{REASONS['frozen'].meaning}")
    shows(scene, "tr", "给煤量BadBadSensorFailure")
    nox = scene.page.locator(".sensor.good")
    assert [nox.locator(part).count() for part in ("polyline", ".shade.bad", ".reference", ".rejected")] == [
        2,
        1,
        2,
        1,
    ]
    assert "20" in nox.locator("text").all_text_contents()
    box = nox.bounding_box()
    scene.page.mouse.move(box["x"] + 20, box["y"] + box["height"] * 0.6)
    shows(scene, ".readout", "0.0 mg/m³ (-1.0 to 2.0) · good")


def test_names_from_the_plant_stay_text(scene):
    channel = Channel(MARKUP, MARKUP, MARKUP, 60.0)
    scene.overview.announce([channel])
    scene.overview.record(tick(1, (channel,), "uncertain", f"held:{MARKUP}"))
    scene.plant = replace(
        scene.plant, tags=[TagReport(MARKUP, MARKUP, 1.0, "bad", MARKUP)], warnings=[MARKUP]
    )
    for place in (".sensor .why", "td", "#notices"):
        shows(scene, place, MARKUP)
    assert scene.page.locator("img").count() == 0
    assert scene.page.locator(".sensor polyline").count() == 1


def test_many_sensors_are_paged_with_the_troubled_first(scene):
    sensors = many(200)
    scene.overview.announce(sensors)
    scene.overview.record(tick(1, sensors[:-1]))
    scene.overview.record(tick(1, sensors[-1:], "bad", "not_running"))
    shows(scene, "#sensors .count", "199 good, 1 bad")
    assert scene.page.locator(".sensor h3").all_text_contents()[:2] == ["s199", "s0"]
    scene.page.click("#sensors button:has-text('Next')")
    shows(scene, "#sensors nav", "Page 2 of 17")
    scene.page.fill("#sensors [type=search]", "S77")
    shows(scene, "#sensors .count", "1 shown")
    scene.page.fill("#sensors [type=search]", "")


def test_lost_contact_blanks_the_values(scene):
    scene.overview.announce([NOX])
    scene.overview.record(tick(55))
    shows(scene, ".value", "55.0")
    scene.page.route("**/status.json", lambda route: route.fulfill(body="not the gateway"))
    shows(scene, "#health", "No contact")
    assert scene.page.locator(".value").all_text_contents() == ["—"]
    scene.page.unroute("**/status.json")
    scene.broker = replace(
        scene.broker, connected=False, problem="The broker closed the connection.", backlog=9
    )
    shows(scene, "#notices", "MQTT: The broker closed the connection.")
    shows(scene, "#chain .uncertain", "Storing")
