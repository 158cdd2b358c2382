"""Who is let in, where files may lie, and what an edit keeps. Without a browser."""

import html
import io
import json
import os
import re
import tomllib
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from softgauge_edge.cli import main
from softgauge_edge.commands.reference import _REMEDIES
from softgauge_edge.sensor.file import file_id
from softgauge_edge.sensor.spec import Tag
from softgauge_edge.sensor.verdict import Check, Verdict
from softgauge_edge.status.remedies import BY_REASON
from softgauge_trainer.history import Source, read_history
from softgauge_trainer.jobs.products import Products
from softgauge_trainer.preparation.tailoring import with_omissions
from softgauge_trainer.recipes.file import read_recipes
from softgauge_trainer.workbench.bench import Bench
from softgauge_trainer.workbench.conditions import Condition
from softgauge_trainer.workbench.documents import digest
from softgauge_trainer.workbench.jobs import Jobs
from softgauge_trainer.workbench.pages.messages import in_form_words
from softgauge_trainer.workbench.server import application
from tests.docs.manual import CHECKOUT
from tests.report.boiler import readings
from tests.sensors import bias_reference, linear_sensor

HOME = "http://127.0.0.1:8123"
EXPORT = b"time,A load,A NOx,B load,B NOx,Purge\n" + b"".join(
    b"2026-01-05 00:%02d,%d,%d,5,6,0\n" % (minute, minute, 2 * minute) for minute in range(30)
)
RECIPE = """# Side A.
target = "A NOx"
running = 'Purge < 1 and "A load" > 3'  # as agreed
data = [{ path = "dcs.csv" }]

[tags]
"A load" = { median = 3, valid_when = "not Purge" }
"""


class Browser:
    def __init__(self, folder):
        self.client = application(Bench(folder), "secret").test_client()
        self.get("/?token=secret")

    def get(self, path, **headers):
        return self.client.get(path, base_url=HOME, headers=headers)

    def post(self, path, form, origin=HOME):
        return self.client.post(path, base_url=HOME, data=form, headers={"Origin": origin})


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "work"
    folder.mkdir()
    (folder / "dcs.csv").write_bytes(EXPORT)
    (folder / "nox-A.toml").write_text(RECIPE)
    return folder


def test_only_the_browser_with_the_token_is_let_in_and_only_from_its_own_pages(folder):
    browser = Browser(folder)
    assert browser.get("/data").status_code == 200
    assert browser.get("/data", Host="plant.example:8123").status_code == 403
    assert browser.post("/data/zone", {"zone": "UTC"}, origin="http://127.0.0.1:9").status_code == 403
    browser.client.delete_cookie("softgauge-8123", domain="127.0.0.1")
    assert [browser.get(path).status_code for path in ("/data", "/?token=wrong", "/static/forms.js")] == [
        403
    ] * 3
    assert not (folder / "workbench.toml").exists()


def test_no_path_leads_out_of_the_folder(folder):
    browser, outside = Browser(folder), folder.parent / "private.html"
    outside.write_text("kept from the workbench")
    (folder / "link.html").symlink_to(outside)
    for name in ("../private.html", outside, "link.html"):
        assert "is outside the workbench" in browser.get(f"/page?file={name}").text
    edit = {"text": f'output = "../nox.onnx"\n{RECIPE}', "was": digest(RECIPE)}
    assert "is outside" in browser.post("/sensors/settings?sensor=nox-A", edit).json["problem"]
    browser.post("/data", {"files": (io.BytesIO(b"a,b\n"), "../up.csv")})
    assert (folder / "up.csv").exists() and sorted(folder.parent.iterdir()) == [outside, folder]


def test_a_file_of_the_same_name_replaces_none(folder):
    browser = Browser(folder)
    for content in (EXPORT, b"other"):
        browser.post("/data", {"files": (io.BytesIO(content), "dcs.csv")})
    assert {path.name: path.read_bytes() for path in folder.glob("*.csv")} == {
        "dcs.csv": EXPORT,
        "dcs-2.csv": b"other",
    }


def form(**changes):
    """As the page has it for `RECIPE`."""
    running = Condition.of(tomllib.loads(RECIPE)["running"])
    conditions = {"running": running, "valid": Condition("Purge", "off"), "automatic": Condition()}
    fields = {
        f"{name}.{key}": value for name, own in conditions.items() for key, value in own._asdict().items()
    }
    moved = {"tag": "", "sign": "-", "setpoint": "", "gain": ""}
    return (
        fields
        | {"was": digest(RECIPE), "data": "dcs.csv", "purged": "A load", "settle": ""}
        | moved
        | changes
    )


def test_the_form_changes_only_what_was_changed_in_it(folder):
    browser, path = Browser(folder), folder / "nox-A.toml"
    assert "go" in browser.post("/sensors/settings?sensor=nox-A", form()).json
    assert path.read_text() == RECIPE
    assert "1,5" in browser.post("/sensors/settings?sensor=nox-A", form(tolerance="1,5")).json["problem"]
    changed = form(
        tolerance="1.5",
        settle="70s",
        tag="B load",
        sign="+",
        gain="0.25",
        inputs=["A load", "B load"],
        **{"reference.every": "8h"},
    )
    browser.post("/sensors/settings?sensor=nox-A", changed)
    assert tomllib.loads(path.read_text()) == tomllib.loads(RECIPE) | {
        "tolerance": 1.5,
        "inputs": ["A load", "B load"],
        "reference": {"every": "8h"},
        "tags": {
            "A load": {"median": 3, "valid_when": "not Purge", "settle": "70s"},
            "B load": {"sign": "+", "gain": 0.25},
        },
    }
    assert "# Side A." in path.read_text() and "# as agreed" in path.read_text()


def test_a_linear_model_is_chosen_in_place_of_another_kind_and_given_up(folder):
    browser, path = Browser(folder), folder / "nox-A.toml"
    path.write_text('model = { kind = "svr", C = 3 }\n' + RECIPE)
    for chosen, model in [
        ("svr", {"kind": "svr", "C": 3}),
        ("linear", {"kind": "linear"}),
        ("", None),
    ]:
        edit = form(was=digest(path.read_text()), **{"model.kind": chosen})
        assert "go" in browser.post("/sensors/settings?sensor=nox-A", edit).json
        assert tomllib.loads(path.read_text()).get("model") == model


def test_a_reading_and_an_omission_reach_the_recipes_of_that_file_and_can_be_taken_back(folder):
    browser, path = Browser(folder), folder / "nox-A.toml"
    assert "problem" in browser.post("/data/reading?file=dcs.csv", {"time_column": "When"}).json
    browser.post("/data/reading?file=dcs.csv", {"timezone": "europe/berlin"})
    stretch = {"stretch": '{"from": "2026-01-05 00:05+01:00", "to": "2026-01-05 00:09+01:00"}'}
    browser.post("/data/omit?file=dcs.csv", stretch)
    recipe = tomllib.loads(path.read_text())
    assert recipe["data"] == [{"path": "dcs.csv", "timezone": "Europe/Berlin"}] and len(recipe["omit"]) == 1
    assert browser.get("/data/trends?file=dcs.csv").text.count("Put it back") == 1
    browser.post("/data/restore?file=dcs.csv", stretch)
    assert not any(tomllib.loads(own.read_text()).get("omit") for own in folder.glob("*.toml"))


def test_a_trend_is_thinned_until_it_is_zoomed_into(folder):
    readings(20_000).write_csv(folder / "long.csv")
    browser, start = Browser(folder), read_history([Source(folder / "long.csv")]).start // 10**6
    whole = browser.get("/data/trend?file=long.csv&tag=Load").json
    hour = browser.get(f"/data/trend?file=long.csv&tag=Load&from={start}&to={start + 3_600_000}").json
    assert whole["stretch"] > 1 and hour["stretch"] == 1 and 60 <= hour["rows"] < 70


def omitted_loads(folder, name="nox-A", tag="A load"):
    """The readings that its recipe keeps from training."""
    [recipe] = read_recipes(folder / f"{name}.toml").values()
    history = read_history(recipe.data)
    kept = with_omissions(history, recipe, []).samples(tag).values
    return sorted(set(history.samples(tag).values) - set(kept))


def marked(browser, file="dcs.csv", day="2026-01-05"):
    stretch = {"from": f"{day} 00:05+08:00", "to": f"{day} 00:08+08:00"}
    assert "go" in browser.post(f"/data/omit?file={file}", {"stretch": json.dumps(stretch)}).json


@pytest.mark.parametrize(
    ("address", "change"),
    [("/data/reading?file=dcs.csv", {"timezone": "UTC"}), ("/data/zone", {"zone": "Asia/Bangkok"})],
)
def test_an_omitted_stretch_stays_on_its_rows_when_their_zone_is_corrected(folder, address, change):
    browser = Browser(folder)
    browser.post("/data/zone", {"zone": "Asia/Shanghai", "agreed": "yes"})
    marked(browser)
    assert omitted_loads(folder) == [5, 6, 7]
    assert "stays on its rows" in browser.post(address, change | {"agreed": "yes"}).json["said"]
    browser.post("/sensors/new", {"target": "B NOx", "name": "later", "data": "dcs.csv"})
    assert omitted_loads(folder) == omitted_loads(folder, "later") == [5, 6, 7]
    assert read_recipes(folder / "nox-A.toml").popitem()[1].data[0].timezone in change.values()


def test_a_stretch_that_cannot_follow_its_rows_is_named_before_a_reading_is_saved(folder):
    days = (
        b"%s/2026 00:%02d,%d\n" % (day, n, n + 9 * k)
        for k, day in enumerate([b"01/02", b"02/01"])
        for n in range(9)
    )
    (folder / "dcs.csv").write_bytes(b"time,A load\n" + b"".join(days))
    browser, address = Browser(folder), "/data/reading?file=dcs.csv"
    browser.post(address, {"timezone": "Asia/Shanghai", "date_order": "dmy"})
    marked(browser, day="2026-02-01")
    assert "go" in browser.post(address, {"missing": "6"}).json
    assert "cannot go with them" in browser.post(address, {"date_order": "mdy"}).json["ask"]


def test_files_in_plant_time_follow_its_correction_and_all_are_shown_in_it(folder):
    for name in ("lab.csv", "utc.csv"):
        (folder / name).write_bytes(EXPORT)
    browser = Browser(folder)
    browser.post("/data/zone", {"zone": "Asia/Shanghai", "agreed": "yes"})
    browser.post("/data/reading?file=dcs.csv", {"timezone": "Asia/Shanghai", "date_order": "ymd"})
    browser.post("/data/reading?file=utc.csv", {"timezone": "UTC"})
    assert "utc.csv has a zone of its own" in browser.post("/data/zone", {"zone": "Asia/Bangkok"}).json["ask"]
    browser.post("/data/zone", {"zone": "Asia/Bangkok", "agreed": "yes"})
    exports = Bench(folder).exports
    assert [exports.source(path).timezone for path in exports.paths()] == ["Asia/Bangkok"] * 2 + ["UTC"]
    for page in ("overview", "trends"):
        assert "07:29 Asia/Bangkok, written in UTC" in browser.get(f"/data/{page}?file=utc.csv").text


@pytest.mark.parametrize(("old", "new"), [("1", "2"), ("U1", "U2")])
def test_another_units_file_is_found_by_name_or_by_tags_and_keeps_its_own_reading(
    folder, monkeypatch, old, new
):
    for unit in "12":
        (folder / f"unit{unit}.csv").write_bytes(EXPORT.replace(b"A ", f"U{unit}_".encode()))
    browser = Browser(folder)
    monkeypatch.setattr(Jobs, "start", lambda *_: None)
    browser.post("/data/zone", {"zone": "Asia/Shanghai", "agreed": "yes"})
    browser.post("/data/reading?file=unit1.csv", {"timezone": "UTC", "missing": "9"})
    browser.post("/sensors/new", {"target": "U1_NOx", "name": "nox-U1", "data": "unit1.csv"})
    marked(browser, "unit2.csv")
    address, typed = "/sensors/repeat?sensor=nox-U1", {"old": old, "new": new}
    assert "U3_NOx" in browser.post(address, typed | {"new": new.replace("2", "3")}).json["problem"]
    question = browser.post(address, typed).json["ask"]
    assert "estimates U2_NOx from unit2.csv" in question and "“Time zone” is Asia/Shanghai" in question
    browser.post(address, typed | {"agreed": "yes"})
    recipe = tomllib.loads((folder / "nox-U2.toml").read_text())
    assert recipe["data"] == [{"path": "unit2.csv", "timezone": "Asia/Shanghai"}]
    assert omitted_loads(folder, "nox-U2", "U2_load") == [5, 6, 7]


def test_a_stretch_that_the_verdict_doubts_is_omitted_by_a_button(folder):
    lines = '[[omit]]\nfrom = "2026-01-05 00:05"\nto = "2026-01-05 00:09"'
    verdict = Verdict("caution", "Passes.", checks=(Check("caution", "It differs then.", lines=lines),))
    linear_sensor(folder / "nox-A.onnx", {"A load": 2.0}, verdict=verdict)
    browser = Browser(folder)
    assert "omit it" in browser.get("/sensors/result?sensor=nox-A").text
    browser.post("/sensors/omit?sensor=nox-A", {"finding": "It differs then."})
    assert tomllib.loads((folder / "nox-A.toml").read_text()) == tomllib.loads(RECIPE) | tomllib.loads(lines)
    assert "omit it" not in browser.get("/sensors/result?sensor=nox-A").text


def test_a_fresh_gateway_on_this_computer_takes_its_first_sensor_in_place_of_the_samples(folder):
    sample = (CHECKOUT / "deploy/gateway.toml").read_text().replace("/var/lib/softgauge", "state")
    (folder / "gateway.toml").write_text(sample)
    model = file_id(linear_sensor(folder / "nox-A.onnx", {"A load": 2.0}).read_bytes())
    browser = Browser(folder)
    browser.post("/gateways", {"where": "here", "name": "g", "local_config": "gateway.toml"})
    mapped = {"was": digest(sample), "id": model, "node.0": "ns=2;s=Load", "source.0": "opcua"}
    address = "/gateways/map?gateway=g&sensor=nox-A&name="
    assert "cannot run until nox is removed" in browser.post(f"{address}other", mapped).json["ask"]
    assert (folder / "gateway.toml").read_text() == sample
    assert "not running" in browser.post(f"{address}nox", mapped | {"agreed": "yes"}).json["said"]
    text = (folder / "gateway.toml").read_text()
    [sensor] = tomllib.loads(text)["sensors"]
    assert sensor == {"name": "nox", "model": f"models/nox-{model}.onnx", "tags": {"A load": "ns=2;s=Load"}}
    assert text.count("#") == sample.count("#")


def train(folder, weight, minute):
    """Leaves what a training would at that minute of 1970. Returns the model's id."""
    onnx = linear_sensor(folder.parent / "made.onnx", {"A load": weight}).read_bytes()
    [recipe] = read_recipes(folder / "nox-A.toml").values()
    Products(onnx, b"", recipe, "").write(folder / "nox-A.onnx")
    os.utime(folder / "nox-A.onnx", (60 * minute, 60 * minute))
    return file_id(onnx)


def test_versions_are_dated_when_they_were_trained(folder):
    for minute in (35, 37, 40):
        train(folder, float(minute), minute)
    page = Browser(folder).get("/sensors/versions?sensor=nox-A").text
    assert re.findall(r"<td>1970-01-01 (.*)</td>", page) == ["00:40", "00:37", "00:35"]


def with_gateway(folder, sensors=""):
    (folder / "gateway.toml").write_text(
        'state_dir = "state"\nopcua = { endpoint = "opc.tcp://127.0.0.1:1" }\n'
        f'mqtt = {{ url = "mqtt://127.0.0.1:1" }}\n{sensors}'
    )
    browser = Browser(folder)
    browser.post("/gateways", {"where": "here", "name": "g", "local_config": "gateway.toml"})
    return browser


def test_an_earlier_version_is_put_on_a_gateway(folder):
    earlier, latest = train(folder, 2.0, 1), train(folder, 3.0, 2)
    browser = with_gateway(folder)

    def follow(page, pattern):
        return browser.get(html.unescape(re.search(pattern, page)[1])).text

    for address in ("/gateways/choose?gateway=g&target=y", "/gateways/choose/role?gateway=g&sensor=nox-A"):
        assert f"version={earlier}" in browser.get(address).text
    page = browser.get("/sensors/versions?sensor=nox-A").text
    page = follow(follow(page, f'href="([^"]*version={earlier})"'), 'data-part="([^"]*role[^"]*)"')
    assert f'name="version" value="{earlier}"' in page and f"version={latest}" in page
    page = browser.get(f"/gateways/map/form?gateway=g&sensor=nox-A&version={earlier}&name=nox").text
    address = html.unescape(re.search(r'method="post" action="(/gateways/map\?[^"]*)"', page)[1])
    mapped = {"id": earlier, "node.0": "ns=2;s=Load", "source.0": "opcua", "agreed": "yes"}
    browser.post(address, mapped | {"was": digest((folder / "gateway.toml").read_text())})
    [sensor] = tomllib.loads((folder / "gateway.toml").read_text())["sensors"]
    assert file_id((folder / sensor["model"]).read_bytes()) == earlier


@pytest.mark.parametrize(
    ("method", "address", "message", "words"),
    [
        ("POST", "/gateways/sensor/result", _REMEDIES["implausible"], "“Sampled at”, or withdraw it in"),
        ("POST", "/data/reading", "Give --sampled.", "Give “An empty cell is”."),
        ("GET", "/gateways/sensor/now", BY_REASON["reference_overdue"], "enter one with the form below."),
        ("GET", "/gateways/sensor/now", "Mend `encoding` or `limit`.", "Mend `encoding` or `limit`."),
    ],
)
def test_an_option_is_named_only_by_a_field_of_its_own_form(folder, method, address, message, words):
    with application(Bench(folder), "secret").test_request_context(address, method=method):
        assert words in in_form_words(message)


def test_a_model_gets_back_the_mapping_that_a_trial_changed(folder):
    old, new, config = train(folder, 2.0, 1), train(folder, 3.0, 2), folder / "gateway.toml"
    linear_sensor(folder / "first.onnx", {"A load": 2.0})
    table = 'name = "nox"\nmodel = "first.onnx"\ntags = { "A load" = "ns=2;s=Load" }\n'
    browser = with_gateway(folder, f"[[sensors]]\n{table}")

    def post(address, **form):
        return browser.post(
            f"/gateways/{address}gateway=g&name=nox", form | {"was": digest(config.read_text())}
        )

    def run(command, *options, name="nox"):
        return CliRunner().invoke(main, [command, str(config), name, *options])

    def state():
        [sensor] = tomllib.loads(config.read_text())["sensors"]
        return file_id((folder / sensor["model"]).read_bytes()), sensor["tags"]["A load"]

    def start_trial():
        mapped = {"node.0": "ns=2;s=Load", "source.0": "opcua", "offset.0": "10"}
        post("map?sensor=nox-A&", id=new, agreed="yes", **mapped)
        assert state() == (old, {"node": "ns=2;s=Load", "offset": 10})

    start_trial()
    assert "go" in post("sensor/remove?what=candidate&", agreed="yes").json
    assert state() == (old, "ns=2;s=Load")

    start_trial()
    assert run("promote", "--despite", "it is stopped").exit_code == 0
    swap = {"time": "2026-01-05T00:00:00Z", "event": "model", "sensor": "nox", "model": new, "previous": old}
    (folder / "state/audit").mkdir(parents=True, exist_ok=True)
    (folder / "state/audit/2026-01.jsonl").write_text(json.dumps(swap))
    difference = "A load from ns=2;s=Load in place of ns=2;s=Load plus 10"
    assert difference in run("rollback").output and state()[0] == new

    browser = Browser(folder)
    question = post("sensor/rollback?").json
    assert difference in question["ask"]
    post("sensor/rollback?", agreed="yes", **question["carried"])
    assert state() == (old, "ns=2;s=Load")
    assert "Load plus 10 in place of" in run("rollback").output
    assert "in place of" not in post("sensor/rollback?", keep="yes").json["ask"]

    config.write_text(config.read_text().replace('name = "nox"', 'name = "stack"'))
    rename = {"time": "2026-01-05T00:01:00Z", "event": "renamed", "sensor": "stack", "previous": "nox"}
    (folder / "state/audit/2026-02.jsonl").write_text(json.dumps(rename))
    assert "Load plus 10 in place of" in run("rollback", name="stack").output
    assert run("rollback", "--keep-tags", name="stack").exit_code == 0 and state() == (new, "ns=2;s=Load")


def test_a_gateway_that_runs_the_very_file_gets_a_copy_before_training_replaces_it(folder, monkeypatch):
    model = train(folder, 2.0, 1)
    table = 'name = "nox"\nmodel = "nox-A.onnx"\ntags = { "A load" = "ns=2;s=Load" }\n'
    browser, started = with_gateway(folder, f"[[sensors]]\n{table}"), []
    monkeypatch.setattr(Jobs, "start", lambda *job: started.append(job))
    assert "would take the new one untried" in browser.post("/sensors/train?sensor=nox-A", {}).json["ask"]
    assert not started
    browser.post("/sensors/train?sensor=nox-A", {"agreed": "yes"})
    [sensor] = tomllib.loads((folder / "gateway.toml").read_text())["sensors"]
    assert started and sensor["model"] == f"models/nox-{model}.onnx"


def test_a_change_during_a_training_is_not_taken_for_trained(folder, monkeypatch):
    def while_training(change):
        def apart(*_):
            change()
            os.utime(path, (0, 0))
            train(folder, 2.0, 1)

        monkeypatch.setattr(Jobs, "start", lambda *job: job[-1](SimpleNamespace(apart=apart)))
        Browser(folder).post("/sensors/train?sensor=nox-A", {})
        return Bench(folder).catalogue.entry("nox-A").outdated

    path = folder / "nox-A.toml"
    assert not while_training(lambda: None)
    assert while_training(lambda: path.write_text(f"tolerance = 2\n{RECIPE}"))


def test_a_gateway_is_described_again_only_if_one_of_its_files_has_changed(folder):
    train(folder, 2.0, 1)
    with_gateway(folder, '[[sensors]]\nname = "nox"\nmodel = "nox-A.onnx"\n')
    gateway, config = Bench(folder).gateways.named("g"), folder / "gateway.toml"
    assert gateway.inventory(0) is gateway.inventory(0)
    model = train(folder, 3.0, 2)
    assert gateway.sensor("nox", 0).model.id == model
    config.write_text(f"{config.read_text()}register = 7\n")
    assert gateway.sensor("nox", 0).register == 7


def test_a_password_goes_to_a_private_file_which_a_refused_change_does_not_replace(folder):
    browser, config = with_gateway(folder), folder / "gateway.toml"

    def change(**typed):
        edit = {"opcua.endpoint": "opc.tcp://127.0.0.1:1", "mqtt.url": "mqtts://127.0.0.1:1", "part": "mqtt"}
        edit |= {"was": digest(config.read_text()), "mqtt.username": "gauge", "agreed": "yes"}
        answer = browser.post("/gateways/connections?gateway=g", edit | typed).json
        [kept] = (folder / "state/uploads").iterdir()
        assert folder / tomllib.loads(config.read_text())["mqtt"]["password_file"] == kept
        assert kept.stat().st_mode & 0o077 == 0 and kept.read_text() not in config.read_text()
        return "go" in answer, kept.read_text()

    assert change(**{"mqtt.password_file": "first secret"}) == (True, "first secret")
    assert change(**{"mqtt.password_file": "second secret", "mqtt.format": "xml"}) == (False, "first secret")
    assert change(**{"mqtt.password_file": "third secret"}) == (True, "third secret")
    assert change(**{"mqtt.topic_prefix": "plant"}) == (True, "third secret")


def test_a_promotion_that_would_be_refused_is_not_promised_and_each_versions_range_is_named(folder):
    for name, high in ("first", 500), ("nox-A", 600):
        tags = (Tag(name="A load", low=300, high=high),)
        model = file_id(linear_sensor(folder / f"{name}.onnx", {"A load": 2.0}, tags=tags).read_bytes())
    table = 'name = "nox"\nmodel = "first.onnx"\ncandidate = "nox-A.onnx"\ntags = { "A load" = "ns=2;s=L" }\n'
    browser = with_gateway(folder, f"[[sensors]]\n{table}")
    address = f"/gateways/sensor/promote?gateway=g&name=nox&candidate={model}"
    assert "the gateway is not running" in browser.post(address, {}).json["problem"]
    assert "SCADA gets nox" in browser.post(address, {"despite": "it is stopped"}).json["ask"]
    assert "candidate" in (folder / "gateway.toml").read_text()
    page = browser.get("/gateways/map/form?gateway=g&name=nox").text
    assert re.findall(r"(\w+): 300 to (\d+)", page) == [("Running", "500"), ("Candidate", "600")]


def test_a_gateway_that_is_not_reached_is_given_no_count_of_sensors(folder):
    browser = with_gateway(folder)
    assert "0 sensors" in browser.get("/fleet/rows?gateway=g").text
    (folder / "gateway.toml").unlink()
    assert "0 sensors" not in Browser(folder).get("/fleet/rows?gateway=g").text


def test_a_lab_result_is_mapped_with_its_sampling_time(folder):
    model = linear_sensor(folder / "nox-A.onnx", {"A load": 2.0}, reference=bias_reference(every=28800))
    browser, config = with_gateway(folder), folder / "gateway.toml"
    mapped = {"id": file_id(model.read_bytes()), "was": digest(config.read_text()), "agreed": "yes"}
    for row, node in {"0": "ns=2;s=Load", "lab": "ns=2;s=Lab", "sampled": ""}.items():
        mapped |= {f"node.{row}": node, f"source.{row}": "opcua"}
    address = "/gateways/map?gateway=g&sensor=nox-A&name=nox"
    assert "its sampling time" in browser.post(address, mapped).json["problem"]
    browser.post(address, mapped | {"node.sampled": "ns=2;s=When"})
    [sensor] = tomllib.loads(config.read_text())["sensors"]
    assert sensor["reference"] == {"node": "ns=2;s=Lab", "time_node": "ns=2;s=When"}
