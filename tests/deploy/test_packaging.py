"""The distribution as a user gets it: installed by pip, and run outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile

import pytest

from scripts import pins
from tests.peers import require
from tests.sensors import linear_sensor

PACKAGES = {"softgauge_edge": "edge", "softgauge_export": "export", "softgauge_trainer": "trainer"}
HEAVY = {"asyncua", "cryptography", "numpy", "onnx", "onnxruntime", "paho", "polars", "sklearn", "torch"}


def run(*command, **settings):
    """An installed program does not get this one's PYTHONPATH, which may lead to the checkout."""
    if command[0] != sys.executable:
        settings["env"] = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.run(command, capture_output=True, text=True, **settings)


def output(*command, **settings):
    result = run(*command, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout


def pip(environment, *arguments):
    return output(sys.executable, "-m", "pip", "--python", environment / "bin/python", *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    output(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=pins.ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def plain(wheel, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    venv.create(folder, symlinks=True)
    pip(folder, "install", "--no-compile", "--constraint", pins.ROOT / "pins/gateway.txt", wheel)
    return folder


def assert_works(environment, folder):
    linear_sensor(folder / "nox.onnx", {"Load": 2.0})
    load = (
        "import pathlib, softgauge_edge.sensor.file as file;"
        "print(file.__file__, file.load_sensor(pathlib.Path('nox.onnx')).spec.tags[0].name)"
    )
    printed = output(environment / "bin/python", "-c", load, cwd=folder)
    assert printed.startswith(str(environment)) and printed.endswith(" Load\n")
    assert "browse" in output(environment / "bin/softgauge-edge", "--help", cwd=folder)
    assert "train" in output(environment / "bin/softgauge", "--help", cwd=folder)


def test_wheel_holds_every_source_file_and_asset(wheel):
    expected = {
        path.relative_to(pins.ROOT / folder).as_posix()
        for package, folder in PACKAGES.items()
        for path in (pins.ROOT / folder / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def test_wheel_works_outside_the_checkout(plain, tmp_path):
    assert_works(plain, tmp_path)


def test_plain_install_is_the_gateway_alone(plain):
    names = {package["name"].lower() for package in json.loads(pip(plain, "list", "--format=json"))}
    assert {"softgauge", "onnxruntime", "asyncua"} <= names
    assert not names & {"scikit-learn", "pandas", "polars", "onnx", "torch"}


def test_plain_install_names_the_extra_that_training_needs(plain, tmp_path):
    (tmp_path / "unit.csv").write_text("load,nox\n1,2\n")
    result = run(
        plain / "bin/softgauge", "train", "unit.csv", "--target", "nox", "-o", "x.onnx", cwd=tmp_path
    )
    assert result.returncode == 2
    assert 'pip install ".[train]"' in result.stderr


def test_git_url_works_outside_the_checkout(plain, tmp_path):
    require(shutil.which("git") and (pins.ROOT / ".git").exists(), "a git checkout")
    pip(plain, "install", "--no-compile", "--no-deps", "--force-reinstall", f"git+{pins.ROOT.as_uri()}")
    assert "git+file://" in pip(plain, "freeze")
    assert_works(plain, tmp_path)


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
