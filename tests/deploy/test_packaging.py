"""What the distribution holds, needs and imports. interop/test_installing.py installs it."""

import os
import subprocess
import sys
import zipfile

import pytest

from scripts import pins
from tests.sensors import linear_sensor

PACKAGES = {"softgauge_edge": "edge", "softgauge_export": "export", "softgauge_trainer": "trainer"}
HEAVY = {"asyncua", "cryptography", "numpy", "onnx", "onnxruntime", "paho", "polars", "sklearn", "torch"}


def output(*command, **settings):
    result = subprocess.run(command, capture_output=True, text=True, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_wheel_holds_every_source_file_and_asset(tmp_path):
    output(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=pins.ROOT)
    [wheel] = tmp_path.glob("*.whl")
    expected = {
        path.relative_to(pins.ROOT / folder).as_posix()
        for package, folder in PACKAGES.items()
        for path in (pins.ROOT / folder / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def test_every_dependency_is_pinned():
    def pinned(file):
        return {line.partition("==")[0] for line in (pins.ROOT / "pins" / file).read_text().splitlines()[1:]}

    assert pinned("gateway.txt") == pins.needed(pins.PROJECT["dependencies"]), "run `make pins`"
    development = pins.needed(pins.PROJECT["optional-dependencies"]["dev"])
    assert development <= pinned("gateway.txt") | pinned("workstation.txt"), "run `make pins`"


@pytest.mark.parametrize("package", ["softgauge_edge", "softgauge_trainer"])
def test_help_imports_nothing_heavy(package):
    code = (
        f"import sys, {package}.cli as cli; cli.main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    *text, modules = output(sys.executable, "-c", code).splitlines()
    assert "Commands:" in text
    assert not HEAVY & set(modules.split())


@pytest.mark.parametrize("module", [*PACKAGES, "softgauge_edge.cli", "softgauge_trainer.cli"])
def test_telemetry_is_off_before_onnx_runtime_loads(module, tmp_path):
    code = f"""
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ.get("ORT_DISABLE_TELEMETRY") == "1"
sys.addaudithook(watch)
import {module}, onnxruntime
onnxruntime.InferenceSession("nox.onnx")
"""
    linear_sensor(tmp_path / "nox.onnx", {"Load": 2.0})
    home = tmp_path / "home"
    home.mkdir()
    output(sys.executable, "-c", code, cwd=tmp_path, env={"HOME": str(home), "PATH": os.environ["PATH"]})
    assert not list(home.iterdir())  # Telemetry writes a device id there.
