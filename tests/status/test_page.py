"""The page in headless Chromium."""

import time

import pytest
from msgspec.structs import replace

from softgauge_edge.engine.quality import REASONS
from softgauge_edge.engine.references import VERDICTS
from softgauge_edge.sensor.signed_off import SPANS
from softgauge_edge.sensor.verdict import Verdict
from softgauge_edge.sinks.batch import Channel
from softgauge_edge.status.past import Review
from softgauge_edge.status.snapshot import CandidateReport, Health, ReferenceReport, TagReport
from tests.mqtt.ticks import NOX, O2, many, tick
from tests.peers.browser import open_page
from tests.status.scene import TAGS, ramp, serving

MARKUP = '<img src=x onerror="alert(1)">&'


@pytest.fixture(scope="module")
def scene():
    with serving() as running, open_page(running.url, has_touch=True) as running.page:
        yield running


def shows(scene, selector, text):
    scene.page.locator(selector, has_text=text).first.wait_for()


def stage(scene, channels, *batches, tags=TAGS, **past):
    """Puts the page on a fresh state."""
    scene.past.reviews, scene.past.trends = past.get("reviews", {}), past.get("trends", {})
    scene.plant = replace(scene.plant, tags=tags, warnings=[])
    scene.overview.announce(channels)
    for batch in batches:
        scene.overview.record(batch)
    scene.page.goto(scene.url)


def minutes_ago(minutes):
    return (time.time_ns() // 60_000_000_000 - minutes) * 60_000


def test_sensor_shows_its_value_trend_references_and_reason(scene):
    wild = ReferenceReport(minutes_ago(25), 1e9, "implausible")
    early = ReferenceReport(minutes_ago(-481), 21.5, "future", VERDICTS["future"])
    trend = ramp(
        30, [wild, ReferenceReport(minutes_ago(10), 21.5, "applied", "applied"), early], [10, 11, 12]
    )
    batches = tick(29, (NOX,)), tick(29, (O2,), "uncertain", "frozen:Unit load")
    stage(scene, [NOX, O2], *batches, trends={"nox": trend}, reviews={"nox": Review(reference=early)})
    shows(scene, ".sensor.good", "21.5, sampled 8 h in the future: ignored, since its time is in the future")
    shows(scene, ".sensor.good", "90 % interval 28.0 to 31.0")
    shows(scene, ".sensor.uncertain", f"Unit load: {REASONS['frozen'].meaning} Check the transmitter")
    assert scene.page.locator(".sensor .badge").all_inner_texts() == ["Use", "Use with care"]
    assert "frozen" not in scene.page.inner_text(".sensor.uncertain")
    shows(scene, "tr", "给煤量Bad BadSensorFailure")
    nox = scene.page.locator(".sensor.good")
    nox.locator(".shade.bad").wait_for()
    assert [nox.locator(part).count() for part in ("polyline", ".reference", ".rejected")] == [2, 2, 1]
    assert "20" in nox.locator("text").all_text_contents()

    nox.locator(".trend").tap(position={"x": 20, "y": 60})
    shows(scene, ".readout", "0.0 mg/m³ (-1.0 to 2.0) · good")
    for _ in range(4):
        nox.locator(".trend").press("ArrowRight")
    shows(scene, ".readout", "1.0 mg/m³ (0.0 to 3.0) · good")
    with scene.page.expect_request(f"**/trends.json?sensor=nox&seconds={30 * 86400}*"):
        scene.page.select_option("#span", label="Month")


def test_a_vanished_node_shows_before_the_next_tick_and_links_to_its_tag(scene):
    gone = TagReport("Air", "nsu=urn:plant;s=Air", None, "bad", "BadNodeIdUnknown", None, ("nox",))
    stage(scene, [NOX], tick(5), tags=[TAGS[0], gone])
    shows(scene, "#health", "1 tag not good")
    shows(scene, "#notices", "The server has no node for Air.")
    shows(scene, ".sensor .why", "Air is bad now (BadNodeIdUnknown).")
    shows(scene, ".sensor .remedy", "softgauge-edge browse")
    scene.page.click(".why a")
    shows(scene, "#tags .count", "1 shown")
    assert "none" in scene.page.inner_text("#tags .items")


def test_a_selection_outlives_a_refresh(scene):
    stage(scene, [NOX], tick(5))
    for text, number in [(TAGS[0].node, 6), ("nox", 7), ("8.0", 8)]:
        scene.page.get_by_text(text.replace("8", "7"), exact=True).first.select_text()
        scene.overview.record(tick(number))
        shows(scene, ".value", f"{number}.0")
        assert scene.page.evaluate("getSelection().toString()").strip() == text


def test_a_sensors_own_view_has_its_health_its_candidate_and_why_it_changed(scene):
    worn, new = (Health(references=9, rmse_before=rmse, rmse_after=rmse / 2) for rmse in (6.0, 1.0))
    health = dict.fromkeys(SPANS, worn) | {"signed_off": new}
    trial = CandidateReport("beef", minutes_ago(90), "candidate", worn, new, "The candidate is ahead.")
    review = Review(health, "It has aged.", trial, verdict=Verdict("fail", "Fails: it echoes the target."))
    stage(scene, [NOX], tick(29), tags=TAGS[:1], reviews={"nox": review}, trends={"nox": ramp(30)})
    shows(scene, "#health", "1 sensor to retrain")
    shows(scene, ".sensor", "The candidate is ahead.")
    shows(scene, ".sensor", "Fails: it echoes the target.")
    scene.page.click("#notices a")
    shows(scene, "#panels", "Last week936")
    box = scene.page.locator(".alone .trend:has(polyline)").bounding_box()
    scene.page.mouse.move(box["x"] + 10, box["y"] + 50)
    scene.page.mouse.down()
    scene.page.mouse.move(box["x"] + box["width"] - 2, box["y"] + 50)
    scene.page.mouse.up()
    shows(scene, "#explained tr", "Unit load500 → 510+29.0")


def test_a_tap_on_a_mean_fetches_its_ticks_and_explains_nothing(scene):
    stage(scene, [NOX], tick(29), trends={"nox": replace(ramp(600), step=600_000)})
    scene.page.select_option("#span", label="Day")
    scene.page.click(".sensor h3 a")
    with scene.page.expect_request("**/trends.json?*until=*") as asked:
        scene.page.locator(".alone .trend:has(polyline)").tap()
    assert f"seconds={60 * NOX.period:.0f}&" in asked.value.url and scene.page.inner_text("#explained") == ""


def test_a_gateway_with_no_estimate_is_not_called_healthy(scene):
    stage(scene, many(1), tags=TAGS[:1])
    shows(scene, "#health", "No estimate yet")


def test_a_late_explanation_is_not_shown_under_another_sensor(scene):
    stage(scene, [NOX, O2], tick(29, (NOX, O2)))
    held = []
    scene.page.route("**/explain.json*", lambda route: held.append(route))
    scene.page.click(".sensor h3 a >> text=nox")
    with scene.page.expect_request("**/explain.json*"):
        scene.page.click("#explain button")
    scene.page.evaluate("location.hash = 'sensor=o2'")
    shows(scene, ".alone .sensor h3", "o2")
    with scene.page.expect_response("**/explain.json*"):
        held[0].fulfill(
            status=201, json={"before": 1, "after": 2, "change": 1, "parts": {}, "readings": {}, "notes": []}
        )
    scene.page.unroute_all()
    scene.page.wait_for_timeout(200)
    assert scene.page.inner_text("#explained") == ""


def test_names_from_the_plant_stay_text(scene):
    channel = Channel(MARKUP, MARKUP, MARKUP, 60.0)
    batch = tick(1, (channel,), "uncertain", f"held:{MARKUP}")
    stage(scene, [channel], batch, trends={MARKUP: ramp(1)}, reviews={MARKUP: Review(retrain=MARKUP)})
    scene.plant = replace(
        scene.plant, tags=[TagReport(MARKUP, MARKUP, 1.0, "bad", MARKUP)], warnings=[MARKUP]
    )
    for place in (".sensor .why", "td", "#notices"):
        shows(scene, place, MARKUP)
    assert scene.page.locator("img").count() == 0
    scene.page.locator(".sensor polyline").wait_for(state="attached")


def test_many_sensors_are_paged_with_the_troubled_first_and_fit_a_slow_link(scene):
    sensors = many(200)
    tags = [
        TagReport(f"t{n}", f"ns=2;s=t{n}", n / 7, "good", "", n / 9, (f"s{n // 10}",)) for n in range(2000)
    ]
    stage(scene, sensors, tick(1, sensors[:-1]), tick(1, sensors[-1:], "bad", "not_running"), tags=tags)
    with scene.page.expect_response("**/page.json*") as answer:
        pass
    assert int(answer.value.headers["content-length"]) < 128_000 / 8 / 4
    shows(scene, "#sensors .count", "199 good, 1 bad")
    assert scene.page.locator(".sensor h3").all_text_contents()[:2] == ["s199", "s0"]
    scene.page.click("#sensors button:has-text('Next')")
    shows(scene, "#sensors nav", "Page 2 of 17")
    scene.page.fill("#tags [type=search]", "t19 s19")
    shows(scene, "#tags .count", "110 shown")
    scene.page.locator(".sensor h3 a").last.click()
    shows(scene, ".alone #tags .count", "10 good")
    scene.page.go_back()
    shows(scene, "#sensors nav", "Page 2 of 17")
    shows(scene, "#tags .count", "110 shown")
    scene.page.wait_for_function("() => scrollY > 500")
    scene.page.fill("#sensors [type=search]", "S77")
    shows(scene, "#sensors .count", "1 shown")


@pytest.mark.parametrize("hanging", [False, True])
def test_nothing_of_a_lost_gateway_reads_as_live(scene, hanging):
    stage(scene, [NOX], tick(55), tags=TAGS * 12)
    shows(scene, ".value", "55.0")
    scene.page.mouse.wheel(0, 5000)
    held = []
    scene.page.route(
        "**/page.json*", lambda route: held.append(route) if hanging else route.fulfill(body="another")
    )
    scene.page.clock.set_system_time(time.time() + 60 * hanging)
    shows(scene, "#health", "No contact")
    words = scene.page.inner_text("main")
    assert [
        w
        for w in ("55.0", "512.5", "Good", "12 good", "Connected", "Running", "just now", " ago")
        if w in words
    ] == []
    assert 0 <= scene.page.locator("#lost").bounding_box()["y"] < 100
    scene.page.unroute_all(behavior="ignoreErrors")
    shows(scene, ".value", "55.0")


def test_an_outputs_problem_is_shown(scene):
    stage(scene, [NOX], tick(55))
    scene.broker = replace(
        scene.broker, connected=False, problem="The broker closed the connection.", backlog=9
    )
    shows(scene, "#notices", "MQTT: The broker closed the connection.")
    shows(scene, "#chain .uncertain", "Storing")
