"""The systemd unit, and the sample configuration that the installer puts beside it."""

import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from softgauge_edge.config import Config, SensorSettings, load_config
from softgauge_edge.sinks.modbus.settings import ModbusSettings
from softgauge_edge.sinks.mqtt.settings import MqttSettings
from softgauge_edge.sinks.opcua_server.settings import OpcuaServerSettings
from softgauge_edge.sources.opcua.settings import OpcuaSettings
from softgauge_edge.status.settings import StatusSettings
from tests.peers import require

DEPLOY = Path(__file__).parents[2] / "deploy"
SAMPLE = (DEPLOY / "gateway.toml").read_text(encoding="utf-8")


def analyze(folder, *arguments):
    require(shutil.which("systemd-analyze"), "systemd")
    # systemd wants the program to exist, and softgauge is not installed on this machine.
    text = (DEPLOY / "softgauge.service").read_text()
    unit = folder / "softgauge.service"
    unit.write_text(text.replace("/opt/softgauge/current/bin/softgauge-edge", "/bin/true"))
    return subprocess.run(["systemd-analyze", *arguments, unit], capture_output=True, text=True)


def test_unit_verifies_without_a_remark(tmp_path):
    result = analyze(tmp_path, "verify", "--recursive-errors=no")
    assert result.returncode == 0 and "softgauge" not in result.stderr, result.stderr


def test_unit_has_an_exposure_of_at_most_two(tmp_path):
    report = analyze(tmp_path, "security", "--offline=true").stdout
    assert float(re.search(r"exposure level for softgauge.service: ([\d.]+)", report)[1]) <= 2.0


def test_defaults_in_the_sample_are_the_real_ones(tmp_path):
    spelt_out, count = re.subn(r"(?m)^#(?=\w+ = )", "", SAMPLE)
    (tmp_path / "as-is.toml").write_text(SAMPLE, encoding="utf-8")
    (tmp_path / "spelt-out.toml").write_text(spelt_out, encoding="utf-8")
    assert count > 10
    assert load_config(tmp_path / "spelt-out.toml") == load_config(tmp_path / "as-is.toml")


@pytest.mark.parametrize(
    ("table", "shape"),
    [
        (lambda keys: keys, Config),
        (lambda keys: keys["opcua"], OpcuaSettings),
        (lambda keys: keys["mqtt"], MqttSettings),
        (lambda keys: keys["opcua_server"], OpcuaServerSettings),
        (lambda keys: keys["modbus"], ModbusSettings),
        (lambda keys: keys["status"], StatusSettings),
        (lambda keys: keys["sensors"][0], SensorSettings),
    ],
)
def test_sample_shows_every_key_and_no_other(table, shape):
    everything = tomllib.loads(re.sub(r'(?m)^# ?(?=(\w+|"[^"]+") = |\[\w+\]$)', "", SAMPLE))
    assert set(table(everything)) == set(shape.__struct_fields__)
