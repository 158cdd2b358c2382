"""The configuration file, its page in the manual, and the log."""

import hashlib
import logging
import re
import tomllib
from pathlib import Path

import msgspec
import pytest
from click.testing import CliRunner

from softgauge_edge import config
from softgauge_edge.cli import main
from softgauge_edge.errors import InputError
from softgauge_edge.service import logs
from softgauge_edge.service.deployment import SensorFiles
from softgauge_edge.settings.durations import parse_duration
from softgauge_edge.settings.tomlfile import Duration
from tests.sensors import linear_sensor

PAGE = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
TABLES = {
    "`[opcua]`": config.OpcuaSettings,
    "`[mqtt]`": config.MqttSettings,
    "`[tags]`": config.TagMapping,
    "`[[sensors]]`": config.SensorSettings,
}
SMALL_TABLES = {
    "opcua_server": config.OpcuaServerSettings,
    "modbus": config.ModbusSettings,
    "status": config.StatusSettings,
    "record": config.RecordSettings,
}
SOUND = """
state_dir = "state"
[opcua]
endpoint = "opc.tcp://127.0.0.1:4840"
[mqtt]
url = "mqtt://127.0.0.1:1883"
[tags]
load = "nsu=urn:plant;s=Load"
[[sensors]]
name = "nox"
model = "nox.onnx"
"""


def deploy(folder, text, **fields):
    linear_sensor(folder / "nox.onnx", {"load": 1}, **fields)
    path = folder / "gateway.toml"
    path.write_text(text)
    return SensorFiles().deploy(config.load_config(path), path)


def test_two_servers_cannot_share_a_port(tmp_path):
    with pytest.raises(InputError, match=r"\[opcua_server\] and \[status\] both listen on port 9464"):
        deploy(tmp_path, SOUND + '[opcua_server]\nlisten = "127.0.0.1:9464"')
    assert deploy(tmp_path, SOUND + '[opcua_server]\nlisten = "127.0.0.2:9464"')


def fields_of(table, prefix=""):
    return {prefix + field.name: field for field in msgspec.structs.fields(table)}


def fields_under(heading):
    if heading in TABLES:
        return fields_of(TABLES[heading])
    fields = fields_of(config.Config)
    for name, table in SMALL_TABLES.items():
        del fields[name]
        fields |= fields_of(table, f"{name}.")
    for name in ("opcua", "sources", "mqtt", "tags", "sensors"):
        del fields[name]
    return fields


@pytest.mark.parametrize("heading", ["Keys", *TABLES])
def test_the_manual_lists_every_key_with_its_real_default(heading):
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = re.findall(r"^\| (`.*?`) \| (.*?) \|", section, re.MULTILINE)
    documented = {key: text for keys, text in rows for key in re.findall("`(.*?)`", keys)}
    fields = fields_under(heading)
    assert set(documented) == set(fields)
    for key, text in documented.items():
        default = fields[key].default
        assert (text == "required") == fields[key].required, key
        if text.startswith("`"):
            value = tomllib.loads(f"value = {text.strip('`')}")["value"]
            assert (parse_duration(value) if isinstance(default, Duration) else value) == default, key
        else:
            assert default in (None, (), msgspec.NODEFAULT), key


def test_the_manual_names_the_keys_that_a_reference_adds_to_a_tags():
    assert fields_of(config.ReferenceNodes).keys() - fields_of(config.TagMapping).keys() == {"time_node"}
    assert "`time_node`" in PAGE


def test_the_manual_opens_with_a_sound_file(tmp_path):
    (tmp_path / "gateway.toml").write_text(
        re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1], encoding="utf-8"
    )
    loaded = config.load_config(tmp_path / "gateway.toml")
    assert loaded.opcua.security == "encrypt"
    assert loaded.sensors[0].model.parent == tmp_path


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("endpoint", "endpiont", "opcua: unknown key 'endpiont'. Did you mean 'endpoint'"),
        ("[mqtt]", 'password = "hunter2"\n[mqtt]', "Did you mean 'password_file'"),
        ("tcp://", "tcp://me:hunter2@", "must hold no user or password"),
        (":4840", "", "should look like opc.tcp://"),
        ("[mqtt]", "sampling = 100\n[mqtt]", "opcua.sampling: '100' is not a duration"),
        ("[mqtt]", 'sampling = "0s"\n[mqtt]', "sampling must be from"),
        ("nsu=urn:plant;s=Load", "Boiler.Load", "tag 'load': 'Boiler.Load' is not a node"),
        ("s=Load", "i=-1", "is not a node"),
        ('"nsu=urn:plant;s=Load"', '{ node = "i=1", scale = 0 }', "scale not zero"),
        ('"nsu=urn:plant;s=Load"', '{ node = "i=1", source = "cems" }', "'load': there is no [sources.cems]"),
        ("[opcua]", "[sources.dcs]", "tag 'load' names no source, and there is no [opcua]"),
        ("[opcua]", '[sources."../x"]', "a source's name is"),
        ('"opc.tcp://127.0.0.1:4840"', "[]", "the two different ones of a redundant pair"),
        ("load =", "Load =", "needs a node under [tags] for 'load'. Did you mean 'Load'"),
        ('name = "nox"', 'name = "nox/a"', "goes into MQTT topics"),
        ('"nox.onnx"', '"nox.onnx"\n[[sensors]]\nname = "nox"\nmodel = "x"', "2 sensors are named 'nox'"),
        ('"nox.onnx"', '"missing.onnx"', "Cannot read the sensor file"),
        ('"nox.onnx"', '"nox.onnx"\nperiod = "5s"', "was trained at a period of 1s"),
        ('"nox.onnx"', '"nox.onnx"\ntags = { laod = "i=1" }', "has no tag 'laod'. Did you mean 'load'"),
        ('"nox.onnx"', '"nox.onnx"\nreference = { node = "i=1", time_node = "i=2" }', "without a reference"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_remedy(tmp_path, old, new, message):
    with pytest.raises(InputError) as refusal:
        deploy(tmp_path, SOUND.replace(old, new))
    assert message in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_a_sensor_of_independent_samples_runs_at_the_period_given(tmp_path):
    [sensor] = deploy(tmp_path, SOUND + 'period = "5s"', timed=False)
    assert sensor.channel.period == 5


def test_a_tag_of_the_default_source_names_saved_state_as_release_0_1_did(tmp_path):
    [sensor] = deploy(tmp_path, SOUND)
    parts = f'["{sensor.file.id}",1.0,[["load",{{"node":"nsu=urn:plant;s=Load","scale":1.0,"offset":0.0}}]]]'
    assert sensor.identity == hashlib.sha256(parts.encode()).hexdigest()[:16]


def test_correction_says_when_no_sensor_has_one(tmp_path):
    deploy(tmp_path, SOUND)
    assert "No sensor has" in CliRunner().invoke(main, ["correction", str(tmp_path / "gateway.toml")]).output


def test_a_repeating_fault_is_counted_and_foreign_text_stays_on_its_line(monkeypatch):
    limit, lines = logs.RateLimit(), logs.Lines(journal=True)

    def written(count):
        records = [
            logging.LogRecord("", logging.WARNING, "f", 1, "%s", ("a\n<0>b",), None) for _ in range(count)
        ]
        return [lines.format(record) for record in records if limit.filter(record)]

    assert written(100) == ["<4>a <0>b"] * logs.BURST
    monkeypatch.setattr(logs, "REFILL", 1e-12)
    assert written(1) == ["<4>a <0>b (90 more like this were left out.)"]
