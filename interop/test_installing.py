"""The distribution as a user gets it: installed by pip or from its archive, and run outside the checkout."""

import hashlib
import json
import os
import re
import subprocess
import sys

import polars as pl
import pytest

from interop import CHECKOUT, PINS, environment, output
from tests.deploy.test_offline_install import DEPLOY, HERE, build, running, succeed
from tests.peers.browser import open_page
from tests.report.boiler import readings
from tests.sensors import linear_sensor
from tests.workbench.running import Hand, workbench

README = (CHECKOUT / "README.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def plain(wheel, tmp_path_factory):
    return environment(sys.executable, tmp_path_factory.mktemp("plain"), *PINS, wheel).parent


@pytest.fixture(scope="module")
def workstation(tmp_path_factory):
    """What its activation sets. Nothing is pinned, as the README pins nothing."""
    output(sys.executable, "-m", "venv", folder := tmp_path_factory.mktemp("workstation"))
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return inherited | {"PATH": f"{folder}/bin:/usr/bin:/bin", "VIRTUAL_ENV": str(folder)}


def test_a_plain_install_is_a_working_gateway_alone(plain, tmp_path):
    listed = json.loads(output(plain / "pip", "list", "--format=json"))
    names = {package["name"].lower() for package in listed}
    assert {"softgauge", "onnxruntime", "asyncua"} <= names
    assert not names & {"scikit-learn", "pandas", "polars", "onnx", "torch", "flask", "paramiko"}

    linear_sensor(tmp_path / "nox.onnx", {"Load": 2.0})
    load = (
        "import pathlib, softgauge_edge.sensor.file as file;"
        "print(file.__file__, file.load_sensor(pathlib.Path('nox.onnx')).spec.tags[0].name)"
    )
    printed = output(plain / "python", "-c", load, cwd=tmp_path)
    assert printed.startswith(str(plain.parent)) and printed.endswith(" Load\n")
    assert "browse" in output(plain / "softgauge-edge", "--help", cwd=tmp_path)
    assert "train" in output(plain / "softgauge", "--help", cwd=tmp_path)


def test_a_plain_install_names_the_extra_that_training_needs(plain, tmp_path):
    (tmp_path / "unit.csv").write_text("load,nox\n1,2\n")
    command = [plain / "softgauge", "train", "unit.csv", "--target", "nox", "-o", "x.onnx"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env={})
    assert result.returncode == 2
    assert 'pip install ".[train]"' in result.stderr


@pytest.mark.parametrize("source", ["clone", "wheel", "git"])
def test_the_readmes_commands_work_as_typed(source, wheel, workstation, tmp_path):
    def typed(script, folder):
        return output("sh", "-ec", script, cwd=folder, env=workstation)

    _, installing, commands = re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
    install, opening = installing.splitlines()
    wanted = {"clone": ".[train]", "wheel": f"{wheel}[train]"}
    wanted["git"] = f"softgauge[train] @ git+file://localhost{CHECKOUT}"
    typed("pip uninstall --yes softgauge", tmp_path)
    typed(install.replace(".[train]", wanted[source]), CHECKOUT if source == "clone" else tmp_path)

    for name, seed in [("history", 0), ("new", 1)]:
        readings(1500, seed=seed).rename({"NOx": "Outlet NOx"}).write_csv(tmp_path / f"{name}.csv")
    typed(commands, tmp_path)
    assert {"look.html", "nox.html", "nox.onnx"} <= {path.name for path in tmp_path.iterdir()}
    estimates, truth = pl.read_csv(tmp_path / "estimates.csv"), readings(1500, seed=1)["NOx"]
    assert (estimates["quality"] == "good").mean() > 0.8
    assert (estimates["value"] - truth).abs().mean() < truth.std() / 2

    program, _, folder = opening.partition("#")[0].split()
    with workbench(folder, [program], cwd=tmp_path, env=workstation) as address, open_page(address) as page:
        Hand(page).sees("Which time zone is the plant in?")


def test_real_archive_installs_a_working_gateway_without_pip(tmp_path):
    root = tmp_path / "root"
    built = build("--arch", HERE.arch, "--python", HERE.python, "--output", tmp_path)
    assert built.returncode == 0, built.stderr
    (archive,) = tmp_path.glob("*.pyz")
    assert hashlib.sha256(archive.read_bytes()).hexdigest() in built.stdout

    assert "systemctl enable --now softgauge" in succeed(archive, root)
    assert "browse" in running(root, "--help")
    assert "softgauge-edge, version" in running(root, "--version")
    assert (root / "etc/softgauge/gateway.toml").read_text() == (DEPLOY / "gateway.toml").read_text()
    assert (root / "usr/local/bin/softgauge-edge").readlink().parts[-3:] == (
        "current",
        "bin",
        "softgauge-edge",
    )
    assert list(root.glob("opt/softgauge/current/lib/asyncua/__pycache__/*.pyc"))
    (user,) = (root / "etc/passwd").read_text().splitlines()
    assert (root / "var/lib/softgauge").stat().st_uid == int(user.split(":")[2]) != 0
    assert (root / "etc/softgauge").stat().st_mode & 0o777 == 0o770
    assert "softgauge-engineers:" in (root / "etc/group").read_text()
    assert (root / "etc/sudoers.d/softgauge").read_text().startswith("%softgauge-engineers ALL=(softgauge) ")
