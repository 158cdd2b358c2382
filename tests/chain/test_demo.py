"""`softgauge demo`, as a user runs it."""

import re
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest
from asyncua.sync import Client

from tests.peers.mbpoll import mbpoll
from tests.plant.examples import softgauge

SENSORS = {"fly-ash", "nox-steady", "nox-transient", "o2", "ph", "scr-inlet"}
WITHOUT_TORCH = """
from softgauge_trainer.cli import main
from softgauge_trainer.plant.demo import workspace
workspace.find_spec = lambda name: None
main()
"""
ESTIMATE = re.compile(r"softgauge/demo/value/(\S+) +([\d.]+) +([\d.]+) ")


def test_the_demo_runs_six_sensors_stops_cleanly_and_leaves_its_files(tmp_path):
    command = [sys.executable, "-c", WITHOUT_TORCH, "demo", "--seconds", "120"]
    output, estimates = "", {}
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as demo:
        try:
            for line in demo.stdout:
                output += line
                if found := ESTIMATE.search(line):
                    estimates[found[1]] = float(found[2]), float(found[3])
                if set(estimates) == SENSORS:
                    break
            assert set(estimates) == SENSORS, output
            with urlopen(
                re.search(r"Status page: (http://127\.0\.0\.1:\d+/)", output)[1], timeout=30
            ) as page:
                assert b"softgauge" in page.read()
            modbus = int(re.search(r"Modbus +tcp://127\.0\.0\.1:(\d+)", output)[1])
            assert mbpoll(modbus, 140, 1, "3:float", "-B") == [pytest.approx(estimates["ph"][0], rel=0.1)]
            with Client(re.search(r"OPC UA +(opc\.tcp://[\d.:]+)", output)[1], timeout=30) as client:
                value = client.get_node(f"ns={client.get_namespace_index('urn:softgauge')};s=ph.Value")
                shown = value.read_data_value(raise_on_bad_status=False).Value.Value
            assert shown == pytest.approx(estimates["ph"][0], rel=0.1)
        finally:
            demo.send_signal(signal.SIGTERM)
            output += demo.stdout.read()
    assert demo.returncode == 0 and "Traceback" not in output, output
    assert all(value == pytest.approx(true, rel=0.3) for value, true in estimates.values())

    for address in set(re.findall(r"\w+://127\.0\.0\.1:\d+", output)):
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", urlsplit(address).port)), f"{address} is still served"
    left = {path.name for path in (tmp_path / "softgauge-demo").iterdir()}
    assert {f"{name}.{kind}" for name in SENSORS for kind in ("toml", "onnx", "html")} <= left
    assert {"dcs.csv", "lab.xlsx", "gateway.toml"} <= left
    assert 'kind = "kelm"' in (tmp_path / "softgauge-demo/ph.toml").read_text()


def test_the_demo_keeps_out_of_a_folder_that_holds_files(tmp_path):
    (tmp_path / "ph.toml").write_text("mine")
    with pytest.raises(AssertionError, match="is not an empty folder"):
        softgauge("demo", "--folder", tmp_path)
    assert (tmp_path / "ph.toml").read_text() == "mine"
