"""A sensor's whole life in Chromium, on a real gateway behind sshd. Each test goes on from the last."""

import json
import subprocess
import sys
import tomllib
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

from softgauge_edge.sensor.file import load_sensor
from tests.peers import free_port, wait_for
from tests.peers.browser import open_page
from tests.peers.gateway import PROGRAM
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer, node
from tests.peers.sshd import Sshd
from tests.report.boiler import readings
from tests.report.pointing import drag
from tests.workbench.running import Hand, workbench

ZONE = "Asia/Shanghai"
NAME = "-nox U1; $(touch x) <i>"
"""On the gateway. It is to stay text in the page, the shell and the options."""
UNITS = {"U1": (600, 100), "U2": (680, 90)}
WAVE = "(40 * Math.sin(2 * ({t})) + 25 * Math.sin(7.3 * ({t})) + 20 * Math.sin(13.1 * ({t})))"
"""It moves about as much from row to row as the load of the exports."""
LOAD, AMMONIA = "{0} + " + WAVE.format(t="t"), "{1} + " + WAVE.format(t="1.1 * t") + " / 7"
SIGNALS = {
    "Load": LOAD,
    "Ammonia": AMMONIA,
    "NOx": f"40 + ({LOAD}) / 10 - ({AMMONIA.replace('* t', '* (t - 0.4)')}) / 2 + Math.random()",
}
TAGS = {
    f"{unit}.{tag}": {"value": 0.0, "folder": unit, "browse_name": tag} for unit in UNITS for tag in SIGNALS
}
FORMULAS = {f"{unit}.{tag}": text.format(*UNITS[unit]) for unit in UNITS for tag, text in SIGNALS.items()}
CONFIGURATION = """# The plant's own words.
state_dir = "state"
opcua = {{ endpoint = "opc.tcp://127.0.0.1:1" }}
mqtt = {{ url = "mqtt://127.0.0.1:1" }}

[status]
listen = "127.0.0.1:{port}"
"""


def export(path, seed):
    """Five rows a second, with a code for no value."""
    rows = readings(1500, seed=seed).with_columns(
        time=np.datetime64("2026-01-05", "ms") + 200 * np.arange(1500),
        Load=pl.when(pl.int_range(1500) % 100 == 50).then(-9999).otherwise("Load"),
    )
    rows.write_csv(path, float_precision=2, datetime_format="%Y-%m-%d %H:%M:%S%.3f")
    return path


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    root = tmp_path_factory.mktemp("life")
    life = SimpleNamespace(root=root, folder=root / "work", config=root / "gateway.toml", gateway=None)
    life.config.write_text(CONFIGURATION.format(port=free_port()))
    with (
        OpcuaServer(root, TAGS, modes=["SignAndEncrypt"]) as life.plant,
        Mosquitto(root) as life.broker,
        Subscriber(life.broker) as life.scada,
        Sshd(root) as life.sshd,
        workbench(life.folder) as address,
        open_page(address, timezone_id="America/Chicago") as life.page,
    ):
        life.plant.drive(FORMULAS, 0.1)
        life.hand = Hand(life.page)
        try:
            yield life
        finally:
            if life.gateway:
                life.gateway.terminate()
                life.gateway.wait()


def recipe(life, name):
    return tomllib.loads((life.folder / f"{name}.toml").read_text())


def sensors(life):
    return {table["name"]: table for table in tomllib.loads(life.config.read_text())["sensors"]}


def published(life, name):
    estimates = life.scada.json(f"softgauge/value/{name}")
    return estimates[-1] if estimates else {}


def test_exports_are_dropped_in_corrected_and_cut(life):
    hand = life.hand
    hand.sees("Which time zone is the plant in?")
    hand.field("The plant's time zone").fill(ZONE)
    hand.press("Use this zone")
    hand.field("Drop historian exports").set_input_files(
        [export(life.root / f"{unit}.csv", n) for n, unit in enumerate(UNITS)]
    )
    hand.sees(f"from 2026-01-05 00:00 to 2026-01-05 00:04 {ZONE}")
    for unit in reversed(UNITS):
        hand.press("Data")
        life.page.locator("tr", has_text=unit).get_by_text("How it was read").click()
        hand.sees("-9999 looks like a stand-in for no value")
        hand.press("Correct how it is read")
        hand.fill(Stands_for_no_value=-9999)
        hand.press("Preview")
        life.page.locator("#preview .notice").wait_for(state="detached")
        hand.press("Save")
        hand.sees("Saved.")
    hand.press("Trends")
    life.page.wait_for_selector("body.drawn")
    drag(life.page, ".tag .trend", 0.2, 0.3)
    hand.fill(
        Omit_from="2026-01-05 00:01", Omit_up_to="2026-01-05 00:02", Why_it_is_omitted="<b>tube</b> leak"
    )
    hand.sees("Omit this stretch")
    hand.press("Omit this stretch")
    hand.sees(f"Omitted: every tag, from 2026-01-05 00:01 to 2026-01-05 00:02 {ZONE} (<b>tube</b> leak)")


def test_a_sensor_is_described_in_plant_words_and_a_draft_outlasts_its_page(life):
    hand = life.hand
    hand.press("Make a sensor")
    hand.field("The tag to estimate").select_option("NOx")
    hand.fill(Its_name="nox-U1")
    hand.sees("What is it called?")
    hand.press("Continue")
    hand.fill(The_error_that_you_accept=2, The_tag_that_shows_running="Lod")
    hand.field("The tag that shows running: limit").fill("300")
    life.page.reload()
    hand.sees("These are your unsaved changes.")
    hand.press("Save")
    hand.sees("The data has no tag 'Lod'. Did you mean 'Load'?")
    hand.fill(The_tag_that_shows_running="Load")
    hand.press("Save")
    hand.sees("Saved.")
    assert recipe(life, "nox-U1") == {
        "target": "NOx",
        "tolerance": 2,
        "running": '"Load" > 300',
        "data": [{"path": "U1.csv", "timezone": ZONE, "missing": ["-9999"]}],
        "omit": [
            {
                "from": "2026-01-05 00:01:00+08:00",
                "to": "2026-01-05 00:02:00+08:00",
                "why": "<b>tube</b> leak",
            }
        ],
    }


def test_a_hand_edit_is_not_overwritten_and_training_can_be_cancelled(life):
    hand, path = life.hand, life.folder / "nox-U1.toml"
    hand.field("The error that you accept").wait_for()
    by_hand = '# By hand.\nlags = [0, 2]\ninputs = ["Load", "Ammonia"]\nmodel = { kind = "linear" }\n'
    path.write_text(by_hand + path.read_text())
    hand.fill(The_error_that_you_accept=3)
    hand.press("Save and train")
    hand.sees("nox-U1.toml was changed elsewhere")
    life.page.reload()
    hand.fill(The_error_that_you_accept=3)
    hand.press("Save and train")
    hand.press("Cancel")
    hand.sees("was cancelled")
    assert path.read_text().startswith(by_hand) and not path.with_suffix(".onnx").exists()
    hand.press("Train")
    life.page.frame_locator("iframe").locator("#verdict", has_text="it meets the tolerance").wait_for()
    hand.sees("Train again")


def test_it_answers_what_if_and_is_repeated_for_another_unit(life):
    hand = life.hand
    hand.press("What if")
    hand.field("The input to move").select_option("Load")
    hand.fill(The_amount=10)
    hand.press("Work it out")
    hand.sees(f"{ZONE}, taking Load from")
    hand.press("Other units")
    hand.fill(This_one_is_named_by="U1", The_others_by="U2")
    hand.sees("Make and train them")
    hand.press("Make and train them")
    hand.agrees("nox-U2 estimates NOx from U2.csv.")
    life.page.locator("tr", has_text="nox-U2").get_by_text("it meets the tolerance").wait_for()
    hand.sees("nox-U2")
    assert recipe(life, "nox-U2")["data"][0]["path"] == "U2.csv" and "omit" not in recipe(life, "nox-U2")


def test_a_gateway_is_added_by_ssh_and_given_its_server_and_output(life):
    hand, sshd = life.hand, life.sshd
    hand.press("Gateways")
    hand.press("Port, key and paths")
    hand.fill(A_name_for_it="Boiler house", Its_address="127.0.0.1", Your_user=sshd.user, SSH_port=sshd.port)
    hand.fill(Your_private_key=sshd.key, Configuration_on=life.config, Program_on=sshd.program)
    hand.press("Connect")
    hand.agrees(sshd.fingerprint)
    hand.sees("It has no sensor yet.")
    hand.press("Servers and outputs")
    hand.fill(Address=life.plant.endpoint, Broker=life.broker.url)
    hand.sees("Where do the estimates go?")
    hand.press("Review the change")
    hand.agrees("server is connected afresh")
    hand.sees("The configuration is changed.")
    hand.press("Certificates")
    hand.press("Trust it")
    hand.agrees("take that server's values")
    life.page.locator(".mark", has_text="Trusted").wait_for()
    hand.sees("The gateway's own")


def test_the_sensors_are_mapped_by_name_and_by_copying_and_reach_scada(life):
    hand = life.hand
    hand.press("Add a sensor")
    hand.press("nox-U1")
    hand.fill(Its_name_on_the_gateway=NAME)
    hand.sees("SCADA will know it by this name.")
    hand.press("Map its tags")
    hand.sees("Matched by name · U1/Load")
    hand.field("Node of Ammonia").fill(node("U1.Load"))
    hand.field("Node of Ammonia").blur()
    hand.sees("It is outside that range.")
    hand.press("Review the change")
    hand.sees(f"is read as Load by {NAME} and as Ammonia by")
    life.page.click("dialog [value=no]")
    hand.field("Node of Ammonia").fill(node("U1.Ammonia"))
    hand.press("Review the change")
    hand.agrees(f"starts to publish NOx as {NAME}")
    hand.sees("The gateway is not running")
    life.gateway = subprocess.Popen([sys.executable, "-c", PROGRAM, "run", life.config])
    wait_for(lambda: published(life, NAME).get("value"), "an estimate")

    for words in ["Sensors", "nox-U2", "Put it on a gateway", "Map its tags", "Copy another unit's nodes"]:
        hand.press(words)
    hand.fill(Replace="U1", With="U2")
    hand.press("Copy")
    hand.sees(f"Copied from {NAME}")
    hand.press("Review the change")
    hand.agrees("starts to publish NOx as nox-U2")
    wait_for(lambda: published(life, "nox-U2").get("value"), "an estimate")
    assert sensors(life)[NAME]["tags"] == {tag: node(f"U1.{tag}") for tag in SIGNALS}
    assert sensors(life)["nox-U2"]["tags"] == {tag: node(f"U2.{tag}") for tag in SIGNALS}
    hand.press("Check")
    hand.sees("Nothing failed")


def test_a_failed_version_is_tried_promoted_only_with_a_reason_and_rolled_back(life):
    hand, first = life.hand, published(life, NAME)["model"]
    for words in ["Sensors", "nox-U1", "Settings"]:
        hand.press(words)
    hand.fill(The_error_that_you_accept=0.1)
    hand.press("Save and train")
    life.page.frame_locator("iframe").locator("#verdict.fail").wait_for()
    hand.press("Versions")
    hand.press("Compare the ticked versions")
    hand.sees("Open its page")
    for words in ["Put it on a gateway", f"Try it beside {NAME}", "Review the change"]:
        hand.press(words)
    hand.agrees("Nothing that is published changes.")
    hand.press("Promote it")
    hand.sees("It failed its verdict.")
    hand.fill(Why_it_is_promoted="the old probe is gone")
    hand.press("Promote it")
    hand.agrees(f"in place of {first}")
    wait_for(lambda: published(life, NAME)["model"] != first, "the new model")
    hand.sees("has the model")
    hand.press("Roll back")
    hand.agrees(f"goes back to the model {first}")
    hand.sees(f"has the model {first} again")
    wait_for(lambda: published(life, NAME)["model"] == first, "the old model")

    [log] = (life.root / "state" / "audit").iterdir()
    promoted, _ = [line for line in map(json.loads, log.read_text().splitlines()) if line["event"] == "model"]
    assert promoted["user"] == life.sshd.user and "the old probe is gone" in promoted["note"]
    assert life.config.read_text().startswith("# The plant's own words.\n")


def test_a_result_is_entered_and_an_estimate_explained_in_plant_time(life):
    estimates = {
        datetime.fromisoformat(e["time"]): e["value"] for e in life.scada.json(f"softgauge/value/{NAME}")
    }
    tick = max(time for time in estimates if not time.microsecond)
    hand, then = life.hand, tick.astimezone(ZoneInfo(ZONE))
    typed = f"{then:%Y-%m-%dT%H:%M:%S}".removesuffix(":00")
    hand.fill(The_result=round(10 * estimates[tick]), Sampled_at=typed)
    hand.press("Enter it")
    hand.sees(f"a slip? For that time the sensor gave {estimates[tick]:.4g}")
    life.page.keyboard.press("Enter")
    hand.fill(The_result=round(estimates[tick] + 0.2, 1))
    hand.press("Enter it")
    hand.agrees(f"as sampled at {then:%Y-%m-%d %H:%M:%S} {ZONE}")
    hand.sees(f"sampled at {then:%Y-%m-%d %H:%M:%S} {ZONE}: ")
    hand.sees("The model gave")
    hand.press("Withdraw")
    hand.agrees(f"unlearn the result of {then:%Y-%m-%d %H:%M:%S} {ZONE}")
    hand.sees(": withdrawn.")
    hand.field("At, ").fill(typed)
    hand.press("Look it up")
    hand.sees("Because of")
    hand.sees(f"At {then:%Y-%m-%d %H:%M:%S} {ZONE} it gave {estimates[tick]:.3f}")


def test_the_fleet_gives_advice_and_retrains_from_a_record(life):
    hand = life.hand
    life.plant.remove("U2.Ammonia")
    wait_for(lambda: published(life, "nox-U2")["quality"] == "bad", "a bad estimate")
    hand.press("Fleet")
    hand.sees("Ammonia: The tag has been unavailable")
    first, second = life.page.locator("tr.sensor .now .mark").all_inner_texts()
    assert first.startswith("Use") and second == "Fall back"
    hand.field(f"{NAME} of").check()
    hand.press("Train the ticked ones again")
    hand.sees("Read the report")
    hand.press("Try it on Boiler house")
    hand.sees(f"Where {NAME} reads its tags")
    [new] = life.folder.glob("Boiler-house-*.onnx")
    assert load_sensor(new).spec.recipe["tolerance"] == 3
    assert life.page.locator("main i").count() == 0
