"""`browse` and `check` against node-opcua and Mosquitto."""

import socket
import tomllib

import pytest
import tomli_w
from asyncua.client.ua_client import UaClient
from click.testing import CliRunner

from softgauge_edge.cli import main
from softgauge_edge.commissioning import address_space
from softgauge_edge.sensor.spec import Feature, Tag, Witness
from tests.peers import free_port, wait_for
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer, node
from tests.sensors import bias_reference, budgeted, equal_to, linear_sensor, plain_input, sized_input

ODD = 'odd "name"\\\x1b[2J'
TAGS = {
    "Boiler.Load": {
        "value": 300,
        "type": "Int16",
        "unit": "MW",
        "folder": "Boiler",
        "browse_name": "UnitLoad",
    },
    "ScrA.InletNox": {"value": 410.0, "folder": "Boiler/ScrA", "browse_name": "InletNox"},
    "ScrB.InletNox": {"value": 395.0, "folder": "Boiler/ScrB", "browse_name": "InletNox"},
    "10HHL10CF001": {"value": 900.0, "unit": "t/h", "description": "总风量"},
    "SLURRY_PH_A": 5.6,
    "LoadKw": {"value": 300_000.0, "unit": "kW"},
    "Analyser": 601.0,
    "Purge": {"value": True, "type": "Boolean"},
    "Text": {"value": "12.5", "type": "String"},
    "Array": {"value": [1.0, 2.0]},
    "Broken": {"value": 300.0, "status": "BadSensorFailure"},
    "Doubtful": {"value": 300.0, "status": "UncertainLastUsableValue"},
    "NotANumber": {"value": "NaN"},
    "Sampled": {"value": "2024-05-01T06:30:00Z", "type": "DateTime"},
    ODD: {"value": 1.0, "description": "two\nlines"},
    **{f"Spare{n}": {"value": 0.0, "folder": f"Spares/Rack{n % 3}"} for n in range(30)},
}
LOAD = Tag(name="Unit load", unit="MW", low=200, high=600)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {"maxNodesPerBrowse": 7, "maxNodesPerRead": 9, "maxNodesPerTranslateBrowsePathsToNodeIds": 4}
    modes = ["None", "SignAndEncrypt"]
    with OpcuaServer(tmp_path_factory.mktemp("plant"), TAGS, modes=modes, limits=limits) as server:
        yield server


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("scada")) as broker:
        yield broker


@pytest.fixture
def edge(server, broker, tmp_path):
    """Runs a command on a sound configuration, with some tables replaced. The sensor is y = 2 × load."""
    linear_sensor(tmp_path / "y.onnx", {"Unit load": 2.0}, tags=(LOAD,))

    def run(command, *arguments, **tables):
        sound = {
            "state_dir": "state",
            "opcua": {"endpoint": server.endpoint, "security": "none"},
            "mqtt": {"url": broker.url},
            "status": {"listen": "off"},
            "tags": {"Unit load": node("Boiler.Load")},
            "sensors": [{"name": "y", "model": "y.onnx"}],
        }
        (tmp_path / "gateway.toml").write_text(tomli_w.dumps(sound | tables), encoding="utf-8")
        return CliRunner().invoke(
            main, [command, str(tmp_path / "gateway.toml"), *arguments], catch_exceptions=False
        )

    return run


def line(result, subject):
    [found] = [text for text in result.output.splitlines() if text[6:].startswith(f"{subject}: ")]
    return found


def test_browse_maps_unique_names_and_leaves_the_rest_to_choose(edge, tmp_path):
    names = ["Unit load", "总风量", ODD, "Inlet NOx", "Slurry pH B", "Vacuum", "Mapped", "Own"]
    linear_sensor(tmp_path / "y.onnx", dict.fromkeys(names, 1.0), reference=bias_reference())
    kept = {"Mapped": {"node": node("LoadKw"), "scale": 0.001, "offset": 0.0}}
    sensors = [{"name": "y", "model": "y.onnx", "tags": {"Own": node("Analyser")}}]
    result = edge("browse", tags=kept, sensors=sensors)

    matched = {"Unit load": node("Boiler.Load"), "总风量": node("10HHL10CF001"), ODD: node(ODD)}
    assert tomllib.loads(result.output) == {"tags": kept | matched}
    assert "\x1b" not in result.output
    assert "Boiler/UnitLoad: Int16, 300 MW" in result.output
    for tag, name in [
        ("Inlet NOx", "ScrA.InletNox"),
        ("Inlet NOx", "ScrB.InletNox"),
        ("Slurry pH B", "SLURRY_PH_A"),
    ]:
        assert f'\n# "{tag}" = "{node(name)}"' in result.output
    assert "# Vacuum: Nothing is like it" in result.output
    assert "# y, for the reference" in result.output


def test_sensors_of_two_sides_on_one_sides_tags_fail_until_they_have_the_tables_that_browse_proposes(
    edge, tmp_path
):
    linear_sensor(tmp_path / "y.onnx", {"Unit load": 2.0, "Inlet NOx": 1.0})
    tags = {"Unit load": node("Boiler.Load"), "Inlet NOx": node("ScrA.InletNox")}
    sensors = [{"name": f"nox_{side}", "model": "y.onnx"} for side in "ab"]
    result = edge("check", tags=tags, sensors=sensors)
    assert result.exit_code == 1
    assert line(result, "mapping of nox_b").startswith("FAIL") and "same nodes as nox_a" in result.output

    proposed = tomllib.loads(edge("browse", tags=tags, sensors=sensors).output)["sensors"]
    assert proposed == [
        {"name": "nox_a", "tags": {"Inlet NOx": node("ScrA.InletNox")}},
        {"name": "nox_b", "tags": {"Inlet NOx": node("ScrB.InletNox")}},
    ]
    result = edge("check", tags=tags, sensors=[own | {"model": "y.onnx"} for own in proposed])
    assert result.exit_code == 0 and "mapping of" not in result.output


def test_check_names_a_node_that_stands_for_two_tags(edge, tmp_path):
    for side in "AB":
        linear_sensor(tmp_path / f"{side}.onnx", {f"Inlet {side}": 1.0}, target=f"NOx {side}")
    tags = dict.fromkeys(["Inlet A", "Inlet B"], node("ScrA.InletNox"))
    result = edge("check", tags=tags, sensors=[{"name": side, "model": f"{side}.onnx"} for side in "AB"])
    assert "is read as Inlet A by A and as Inlet B by B" in " ".join(result.output.split())


def test_browse_proposes_witnesses_and_check_says_what_an_unmapped_one_costs(edge, tmp_path):
    relations = [equal_to("Unit load", "Analyser", limit=2.0), equal_to("Unit load", "Steam", limit=1.0)]
    fields = budgeted({"Unit load": 2.0}, inputs=[sized_input("Unit load", relations=relations)])
    witnesses = (Witness(name="Analyser"), Witness(name="Steam"))
    linear_sensor(tmp_path / "y.onnx", {"Unit load": 2.0}, tags=(LOAD,), witnesses=witnesses, **fields)

    proposal = edge("browse").output
    assert tomllib.loads(proposal)["tags"]["Analyser"] == node("Analyser")
    assert "# Steam, a witness" in proposal
    said = line(edge("check", **tomllib.loads(proposal)), "witnesses of y")
    assert "without 'Steam'. A bias of Unit load is seen from 2, and not from 1." in said


def test_a_lab_result_is_not_taken_for_an_analyser(edge, tmp_path):
    reference = bias_reference(every=480, delay=120, input=plain_input("Analyser"))
    linear_sensor(tmp_path / "y.onnx", {"Unit load": 2.0}, target="Analyser", reference=reference)
    proposal = edge("browse").output
    assert list(tomllib.loads(proposal)["tags"]) == ["Unit load"]
    assert "needs its sampling time" in proposal and node("Analyser") in proposal

    result = edge("check", tags={"Unit load": node("Boiler.Load"), "Analyser": node("Analyser")})
    assert line(result, "sensor y").startswith("WARN") and "time_node" in line(result, "sensor y")


def test_browse_searches_and_counts_what_it_leaves_out(edge):
    *found, count = edge("browse", "nox", "inlet").output.splitlines()
    assert [text.split('"')[1] for text in found] == [node("ScrA.InletNox"), node("ScrB.InletNox")]
    assert count == f"# 2 of {len(TAGS)} variables match."
    *found, count = edge("browse", "--limit", "5", sensors=[]).output.splitlines()
    assert len(found) == 5 and count.startswith(f"# {len(TAGS)} of {len(TAGS)}")


def test_browse_follows_a_server_that_pages_long_folders(edge, monkeypatch):
    browse, pages = UaClient.browse, []

    async def in_pages_of_two(client, parameters):
        parameters.RequestedMaxReferencesPerNode = 2
        pages.extend(results := await browse(client, parameters))
        return results

    monkeypatch.setattr(UaClient, "browse", in_pages_of_two)
    assert f"# 30 of {len(TAGS)} variables" in edge("browse", "spare").output
    assert any(page.ContinuationPoint for page in pages)


def test_browse_refuses_a_server_too_large_to_see_whole(edge, monkeypatch):
    monkeypatch.setattr(address_space, "MAX_NODES", 20)
    result = edge("browse")
    assert result.exit_code == 2 and "--under" in result.output
    assert "# 0 of 0 variables" in edge("browse", "load", "--under", node("Analyser")).output


@pytest.mark.parametrize(("under", "cause"), [("Boiler", "is not a node"), (node("Nowhere"), "has no node")])
def test_browse_refuses_a_wrong_folder(edge, under, cause):
    result = edge("browse", "--under", under)
    assert result.exit_code == 2 and cause in result.output


def test_check_passes_once_the_server_is_trusted_and_publishes_nothing(edge, server, broker):
    secure = {"opcua": {"endpoint": server.endpoint}, "status": {"listen": f"127.0.0.1:{free_port()}"}}
    with Subscriber(broker) as subscriber:
        before = edge("check", **secure)
        edge("trust", "--yes", **secure)
        after = edge("check", **secure)
        subscriber.publish("marker", "")
        wait_for(lambda: subscriber.messages)
    assert before.exit_code == 1 and "softgauge-edge trust" in line(before, "OPC UA server")
    assert after.exit_code == 0 and after.output.endswith("11 ok, 0 to look at, 0 failed.\n")
    assert "signed and encrypted" in line(after, "OPC UA server")
    assert line(after, "estimate y") == "ok    estimate y: 600 ± 1."
    assert [message.topic for message in subscriber.messages] == ["marker"]
    assert server.counts()["sessions"] == 0


@pytest.mark.parametrize(
    ("mapping", "level", "says"),
    [
        (node("Boiler.Load"), "ok", "Int16, 300 MW; trained on 200 to 600 MW"),
        (node("LoadKw"), "FAIL", "scale = 0.001 }"),
        ({"node": node("LoadKw"), "scale": 0.001}, "ok", "scaled to 300;"),
        ({"node": node("LoadKw"), "scale": 0.01}, "WARN", "scale = 0.001 }"),
        ({"node": node("SLURRY_PH_A"), "scale": 10, "offset": 200}, "ok", "scaled to 256;"),
        (node("10HHL10CF001"), "WARN", "gives t/h and training had MW"),
        (node("SLURRY_PH_A"), "WARN", "outside that range"),
        (node("Doubtful"), "WARN", "UncertainLastUsableValue"),
        (node("Broken"), "FAIL", "BadSensorFailure"),
        (node("NotANumber"), "FAIL", "no usable value"),
        (node("Text"), "FAIL", "not a number (String"),
        (node("Array"), "FAIL", "not a number (Double array"),
        (node("Nowhere"), "FAIL", "softgauge-edge browse"),
        ("nsu=urn:other;s=Boiler.Load", "FAIL", "has no variable"),
    ],
)
def test_check_judges_a_tag_by_type_unit_and_value(edge, mapping, level, says):
    result = edge("check", tags={"Unit load": mapping})
    assert line(result, "tag Unit load").startswith(level) and says in line(result, "tag Unit load")
    assert result.exit_code == (level == "FAIL")


@pytest.mark.parametrize(
    ("analyser", "fields", "level", "says"),
    [
        ("Analyser", {}, "ok", "600 ± 1; the analyser reads 601."),
        ("ScrA.InletNox", {}, "WARN", "600 ± 1; the analyser reads 410. They disagree"),
        ("ScrA.InletNox", {"reference": bias_reference(every=1, ride_through=9)}, "WARN", "600 ± 1; the"),
        (
            "ScrA.InletNox",
            {"reference": bias_reference(input=plain_input("y", ride_through=9, valid_when="Purge == 0"))},
            "ok",
            "no valid reading",
        ),
        (
            "Analyser",
            {"inputs": [plain_input("Unit load", high=250)]},
            "WARN",
            "Unit load: The tag is, or just was, outside its range",
        ),
        ("Analyser", {"running": '"Unit load" > 350'}, "WARN", "Check again under load"),
    ],
)
def test_check_holds_the_uncorrected_estimate_against_the_analyser(
    edge, tmp_path, analyser, fields, level, says
):
    linear_sensor(tmp_path / "y.onnx", {Feature(input="Unit load", lag=20): 2.0}, **fields)
    tags = {"Unit load": node("Boiler.Load"), "y": node(analyser), "Purge": node("Purge")}
    found = line(edge("check", tags=tags), "estimate y")
    assert found.startswith(level) and says in found


@pytest.mark.parametrize(
    ("result", "time", "level", "says"),
    [
        ("SLURRY_PH_A", "Sampled", "ok", "5.6, sampled 2024-05-01 06:30 UTC"),
        ("SLURRY_PH_A", "Text", "FAIL", "should hold a DateTime"),
        ("SLURRY_PH_A", "Nowhere", "FAIL", "has no variable"),
        ("Broken", "Sampled", "WARN", "No result is entered"),
    ],
)
def test_check_reads_the_nodes_of_a_lab_result(edge, tmp_path, result, time, level, says):
    linear_sensor(tmp_path / "y.onnx", {"Unit load": 2.0}, reference=bias_reference())
    reference = {"node": node(result), "time_node": node(time)}
    sensors = [{"name": "y", "model": "y.onnx", "reference": reference}]
    found = line(edge("check", sensors=sensors), "lab result for y")
    assert found.startswith(level) and says in found


def test_check_reports_every_fault_in_one_run(edge, tmp_path):
    (tmp_path / "damaged.onnx").write_bytes((tmp_path / "y.onnx").read_bytes()[:-20])
    sensors = [{"name": name, "model": f"{name}.onnx"} for name in ("y", "damaged", "absent")]
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{taken.getsockname()[1]}"
        result = edge(
            "check",
            "--quiet",
            state_dir="y.onnx/state",
            opcua={"endpoint": f"opc.tcp://{closed}", "security": "none"},
            mqtt={"url": f"mqtt://{closed}"},
            status={"listen": closed},
            tags={"Unit laod": node("Boiler.Load")},
            sensors=sensors,
        )
    assert result.exit_code == 1 and result.output.endswith("1 ok, 1 to look at, 7 failed.\n")
    assert "configuration:" not in result.output
    assert "Did you mean 'Unit laod'?" in line(result, "sensor y")
    assert "tags and their estimates were not checked" in line(result, "OPC UA server")


def test_check_warns_of_a_clock_far_from_the_servers(edge, tmp_path):
    with OpcuaServer(tmp_path, {"Boiler.Load": 300.0}, skew=-7200) as skewed:
        found = line(edge("check", opcua={"endpoint": skewed.endpoint, "security": "none"}), "clock")
    assert found.startswith("WARN") and "s ahead of the server's" in found


def test_check_refuses_an_unknown_key_with_a_suggestion(edge, server):
    result = edge("check", opcua={"endpiont": server.endpoint})
    assert result.exit_code == 2 and "Did you mean 'endpoint'?" in result.output
