"""The workstation under Windows' own Python, which Wine runs. Linux then runs what it trained."""

import os
import shutil
import subprocess
import sys
import tomllib

import polars as pl
import pytest

from interop import PINS, STORE, output
from softgauge_edge.sensor.file import file_id
from tests.peers.browser import open_page
from tests.peers.sshd import Sshd
from tests.report.boiler import readings
from tests.workbench.running import PROGRAM, Hand, workbench

WINE = "/usr/lib/wine"
TARGET = "Flue gas O2"
PIPES = {"stdin": subprocess.PIPE, "stderr": subprocess.STDOUT}
"""Under Wine, Python does not start with a file for a standard stream."""


@pytest.fixture(scope="module")
def windows(wheel, tmp_path_factory):
    """The `softgauge` command of Windows, and its environment."""
    folder = tmp_path_factory.mktemp("windows")
    home = shutil.copytree(STORE / "windows", folder / "python")
    platform = ["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:", "--no-compile"]
    # pip judges markers by this machine, so click's need of colorama on Windows is named here.
    wanted = [f"--target={home}/Lib/site-packages", f"{wheel}[train]", "colorama"]
    output(sys.executable, "-m", "pip", "install", *platform, *PINS, *wanted)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "LANG": "C.UTF-8",
        "PYTHONIOENCODING": "utf-8",
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=",
        "WINEPATH": f"Z:{home};Z:{home}/Library/bin",
    }
    program = "import sys, softgauge_trainer.cli as cli; assert sys.platform == 'win32'; cli.main()"
    yield [f"{WINE}/wine64", home / "python.exe", "-c", program], env
    subprocess.run([f"{WINE}/wineserver", "--wait"], env=env, timeout=300)


def test_a_sensor_is_inspected_trained_and_tried_and_gives_the_same_on_linux(windows, tmp_path):
    def softgauge(where, *arguments):
        return output(*program, *arguments, cwd=where, env=env)

    program, env = windows
    folder = tmp_path / "1号机组 März"
    folder.mkdir()
    softgauge(folder, "simulate", "--history", "plant", "--duration", "2d", "--period", "60s")
    history = "plant\\dcs.csv"
    assert TARGET in softgauge(folder, "inspect", history, "-o", "look.html")
    softgauge(folder, "train", history, "--target", TARGET, "-o", "氧量.onnx")
    for page in ("look.html", *(path.name for path in folder.glob("氧量*.html"))):
        assert TARGET in (folder / page).read_text(encoding="utf-8")
    [recipe] = folder.glob("氧量*.toml")
    softgauge(folder, "predict", "氧量.onnx", history, "-o", "windows.csv")

    settings = {"cwd": folder, "env": os.environ}
    output(*PROGRAM, "predict", "氧量.onnx", history.replace("\\", "/"), "-o", "linux.csv", **settings)
    there, here = (pl.read_csv(folder / f"{system}.csv") for system in ("windows", "linux"))
    assert (there["quality"] == "good").mean() > 0.8
    assert there["quality"].equals(here["quality"])
    assert (there["value"] - here["value"]).abs().max() < 1e-3
    output(*PROGRAM, "train", recipe.name, "-o", "again.onnx", **settings)


def test_the_workbench_trains_a_sensor_and_puts_it_on_a_linux_gateway(windows, tmp_path):
    (program, env), config, export = windows, tmp_path / "gateway.toml", tmp_path / "历史.csv"
    readings(1500).write_csv(export)
    config.write_text(
        'state_dir = "state"\nopcua.endpoint = "opc.tcp://127.0.0.1:1"\nmqtt.url = "mqtt://127.0.0.1:1"\n'
    )
    with (
        Sshd(tmp_path) as sshd,
        workbench("1号机组 März", program, cwd=tmp_path, env=env, **PIPES) as address,
        open_page(address) as page,
    ):
        hand = Hand(page)
        hand.field("The plant's time zone").fill("Asia/Shanghai")
        hand.press("Use this zone")
        hand.field("Drop historian exports").set_input_files(export)
        hand.sees("1,500 rows")
        hand.press("Make a sensor")
        hand.field("The tag to estimate").select_option("NOx")
        hand.fill(Its_name="氮氧化物")
        hand.press("Continue")
        hand.fill(The_error_that_you_accept=3)
        for words in ["Save and train", "Cancel"]:
            hand.press(words)
        hand.sees("was cancelled")
        hand.press("Train")
        page.frame_locator("iframe").locator("#verdict", has_text="meets the tolerance").wait_for(
            timeout=600_000
        )

        for words in ["Gateways", "Port, key and paths"]:
            hand.press(words)
        hand.fill(A_name_for_it="g", Its_address="127.0.0.1", Your_user=sshd.user, SSH_port=sshd.port)
        hand.fill(Your_private_key=f"Z:{sshd.key}", Configuration_on=config, Program_on=sshd.program)
        hand.press("Connect")
        hand.agrees(sshd.fingerprint)
        for words in ["Add a sensor", "氮氧化物", "Map its tags"]:
            hand.press(words)
        hand.sees("No nodes can be proposed")
        for number, node in enumerate(page.locator("input.node").all()):
            node.fill(f"ns=2;i={number}")
        hand.press("Review the change")
        hand.agrees("starts to publish NOx as 氮氧化物")
        hand.sees("The gateway is not running")

    [sensor] = tomllib.loads(config.read_text())["sensors"]
    trained = tmp_path / "1号机组 März" / "氮氧化物.onnx"
    assert file_id((tmp_path / sensor["model"]).read_bytes()) == file_id(trained.read_bytes())
