"""Nothing of the user's is replaced, and a command that is stopped leaves nothing behind."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import softgauge_trainer as api
from softgauge_edge.disk.files import HISTORY, check_output, write_receipt
from softgauge_edge.errors import InputError
from softgauge_trainer.jobs.products import Products
from tests.data.unit import QUICK, QUICKLY, softgauge, unit
from tests.peers import wait_for

PROGRAM = Path(sys.executable).with_name("softgauge")


@pytest.fixture(scope="module")
def trained():
    return api.train(unit(), "y", **QUICK)


@pytest.fixture
def folder(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    unit().to_csv("jan.csv")
    trained.save("y.onnx")
    return tmp_path


TRAIN = ["train", "jan.csv", "--target", "y", *QUICKLY, "-o", "x.onnx"]


@pytest.mark.parametrize(
    ("mine", "command"),
    [
        ("feb.csv", ["predict", "y.onnx", "jan.csv", "-o", "feb.csv"]),
        ("x.html", ["evaluate", "y.onnx", "jan.csv", "-o", "x.html"]),
        ("x.html", TRAIN),
        ("x.onnx", TRAIN),
    ],
)
def test_a_users_file_is_replaced_only_by_force_and_softgauges_own_freely(folder, mine, command):
    Path(mine).write_text(text := "time,value\nMy notes on softgauge")
    assert "--force" in softgauge(*command, code=2)
    assert Path(mine).read_text() == text
    softgauge(*command, "--force")
    assert Path(mine).read_bytes() != text.encode()
    softgauge(*command)


def test_force_spares_the_data_and_an_evaluation_spares_the_signed_report(folder):
    assert "to read" in softgauge("predict", "y.onnx", "jan.csv", "-o", "jan.csv", "--force", code=2)
    assert "training's report" in softgauge("evaluate", "y.onnx", "jan.csv", "-o", "y.html", code=2)
    assert "--force" in softgauge("simulate", "--log", "jan.csv", code=2)


def test_a_history_is_softgauges_until_it_is_edited_or_put_aside(tmp_path):
    (folder := tmp_path / "here").mkdir()
    (path := folder / "history.csv").write_text("time,a\n")
    write_receipt(path)
    check_output(path, HISTORY)
    check_output(
        shutil.copytree(folder, tmp_path / "there", copy_function=shutil.copyfile) / path.name, HISTORY
    )
    shutil.copy2(path, copy := folder / "january.csv")
    path.write_text("time,b\n")
    for mine in (path, copy):
        with pytest.raises(InputError, match="--force"):
            check_output(mine, HISTORY)


def test_a_report_is_kept_though_its_sensor_was_moved_away(folder, trained):
    signed = Path("y.html").read_bytes()
    Path("y.onnx").unlink()
    Products(b"sensor", b"report", trained.training.model.recipe, "").write(folder / "y.onnx")
    assert Path("y.replaced/y-1.html").read_bytes() == signed


def test_the_last_ten_replaced_sensors_are_kept_with_their_reports(folder, trained):
    kept = folder / "y.replaced"
    trained.save("y.onnx")
    assert not kept.exists()
    for number in range(1, 13):
        recipe = trained.training.model.recipe
        Products(b"sensor %d" % number, b"report %d" % number, recipe, "").write(folder / "y.onnx")
        (kept / "notes.txt").touch()
    assert [(kept / f"y-{n + 1}.onnx").read_text() for n in range(2, 12)] == [
        f"sensor {n}" for n in range(2, 12)
    ]
    assert (kept / "y-12.html").read_text() == "report 11" and len(list(kept.iterdir())) == 21


def test_a_name_outside_the_consoles_code_page_is_printed(folder):
    unit().rename(columns={"y": "SO₂"}).to_csv("so2.csv")
    command = [PROGRAM, "select", "so2.csv", "--target", "SO₂", "--method", "mi"]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert rb"Selected for SO\u2082" in printed


def test_sigterm_leaves_no_partial_file(folder):
    unit(3000, period="1D").to_csv("long.csv")
    with subprocess.Popen([PROGRAM, "predict", "y.onnx", "long.csv", "-o", "out.csv"]) as process:
        wait_for(lambda: any(path.stat().st_size for path in folder.glob(".*.partial")), "the output")
        process.terminate()
    assert process.returncode == 143 and not list(folder.glob("*out.csv*"))


def test_workers_end_with_a_command_that_is_killed(folder):
    Path("many.toml").write_text('for_each.n = [1, 2]\ntarget = "y"\ndata = [{ path = "jan.csv" }]')
    with psutil.Popen([PROGRAM, "train", "many.toml", "--jobs", "2"]) as process:
        wait_for(lambda: sum("Loky" in " ".join(c.cmdline()) for c in process.children()) == 2, "workers")
        children = process.children()
        process.kill()

    def ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(ended, children)), "the workers' end")


@pytest.mark.parametrize("text", ["a = " + "[" * 5000 + "]" * 5000, "a" + ".a" * 500 + " = 1"])
def test_toml_nested_too_deep_is_refused(tmp_path, text):
    (recipe := tmp_path / "deep.toml").write_text(text)
    assert "nested over 20 deep" in softgauge("train", recipe, code=2)
