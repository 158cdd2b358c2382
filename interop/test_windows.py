"""The workstation under Windows' own Python, which Wine runs. Linux then runs what it trained."""

import os
import shutil
import subprocess
import sys

import polars as pl
import pytest

from interop import PINS, STORE, output

WINE = "/usr/lib/wine"
TARGET = "Flue gas O2"


@pytest.fixture(scope="module")
def softgauge(wheel, tmp_path_factory):
    """Runs the `softgauge` command of Windows in a folder, and gives what it printed."""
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

    def run(where, *arguments):
        return output(f"{WINE}/wine64", home / "python.exe", "-c", program, *arguments, cwd=where, env=env)

    yield run
    subprocess.run([f"{WINE}/wineserver", "--wait"], env=env, timeout=300)


def test_a_sensor_is_inspected_trained_and_tried_and_gives_the_same_on_linux(softgauge, tmp_path):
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

    here = [sys.executable, "-c", "from softgauge_trainer.cli import main; main()"]
    settings = {"cwd": folder, "env": os.environ}
    output(*here, "predict", "氧量.onnx", history.replace("\\", "/"), "-o", "linux.csv", **settings)
    windows, linux = (pl.read_csv(folder / f"{system}.csv") for system in ("windows", "linux"))
    assert (windows["quality"] == "good").mean() > 0.8
    assert windows["quality"].equals(linux["quality"])
    assert (windows["value"] - linux["value"]).abs().max() < 1e-3
    output(*here, "train", recipe.name, "-o", "again.onnx", **settings)
