"""`softgauge train` on several recipes: on local cores, and on a real Dask scheduler with two workers."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from click.testing import CliRunner
from distributed import Client

import softgauge_trainer
from softgauge_trainer.cli import main
from softgauge_trainer.jobs import fleet
from tests.peers import free_port, wait_for

PROGRAMS = Path(sys.executable).parent
GAINS = {"double": 2, "triple": 3}


def train(*arguments):
    return CliRunner().invoke(main, ["train", *map(str, arguments)], catch_exceptions=False)


def recipe(folder, name, target, data="unit.csv", more=""):
    path = folder / f"{name}.toml"
    settings = f'inputs = ["load"]\nlags = [0]\nmodel = {{ kind = "pls" }}\ndata = [{{ path = "{data}" }}]'
    path.write_text(f'target = "{target}"\n{settings}\n{more}')
    return path


@pytest.fixture
def sound(tmp_path):
    random = np.random.default_rng(0)
    load = random.uniform(50, 150, 300)
    times = (60_000 * np.arange(300)).astype("timedelta64[ms]") + np.datetime64("2026-01-05")
    targets = {name: gain * load + random.normal(0, 0.1, 300) for name, gain in GAINS.items()}
    pl.DataFrame({"time": times, "load": load, **targets}).write_csv(tmp_path / "unit.csv")
    return [recipe(tmp_path, name, name) for name in GAINS]


@pytest.fixture
def faulty(tmp_path):
    return [
        recipe(tmp_path, "mistyped", "doubel"),
        recipe(tmp_path, "no-data", "double", data="absent.csv"),
        recipe(tmp_path, "bad-key", "double", more="tolerence = 1"),
        recipe(tmp_path, "rival", "triple", more='output = "double.onnx"'),
    ]


def assert_trained(folder):
    data = pl.read_csv(folder / "unit.csv", try_parse_dates=True)
    for name, gain in GAINS.items():
        estimates = softgauge_trainer.load(folder / f"{name}.onnx").predict(data)
        np.testing.assert_allclose(estimates["value"], gain * data["load"], atol=0.1)
        assert (folder / f"{name}.html").exists()


def assert_only_the_faulty_failed(result, folder):
    assert result.exit_code == 2
    assert "4 of 6 recipes failed" in result.stderr
    for cause in ["Did you mean 'double'", "absent.csv", "Did you mean 'tolerance'", "its own `output`"]:
        assert cause in result.stderr
    assert_trained(folder)
    assert {path.stem for path in folder.glob("*.onnx")} == set(GAINS)


def test_failed_recipes_do_not_stop_the_rest(tmp_path, sound, faulty):
    assert_only_the_faulty_failed(train(faulty[0], *sound, *faulty[1:], "--jobs", 2), tmp_path)


def test_one_recipe_trains_each_and_a_second_run_passes_over_what_the_first_wrote(tmp_path, sound):
    for path in sound:
        path.unlink()
    each = recipe(tmp_path, "each", "{name}", more=f'output = "{{name}}.onnx"\nfor_each.name = {list(GAINS)}')
    assert train(each, "--jobs", 1).exit_code == 0
    assert_trained(tmp_path)
    again = train(*sorted(tmp_path.glob("*.toml")), "--jobs", 2)
    assert len(list(tmp_path.glob("*.toml"))) == 3
    assert (again.exit_code, again.stdout.count("Wrote")) == (0, 2)


def test_a_killed_process_costs_no_recipe(tmp_path, sound):
    command = [PROGRAMS / "softgauge", "train", *sound, "--jobs", "2"]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:

        def workers():
            return [child for child in process.children() if "LokyProcess" in " ".join(child.cmdline())]

        wait_for(workers, "a worker")[0].kill()
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 0, output
    assert_trained(tmp_path)


@pytest.fixture
def dask(tmp_path_factory):
    """Starts a `dask` command, in a folder that has none of the data."""
    folder, processes = tmp_path_factory.mktemp("dask"), []

    def start(*arguments):
        command = [PROGRAMS / "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command, cwd=folder))

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_a_cluster_shares_the_work_and_failed_recipes_do_not_stop_it(
    tmp_path, sound, faulty, dask, monkeypatch
):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    dask("scheduler", "--port", str(port))
    with Client(address, timeout=60, set_as_default=False) as client:
        with monkeypatch.context() as patch:
            patch.setattr(fleet, "CONNECT_SECONDS", 2)
            assert "has no workers" in train(*sound, "--cluster", address).stderr
        for _ in range(2):
            dask("worker", address, "--nthreads", "1", "--no-nanny")
        client.wait_for_workers(2, timeout=60)
        monkeypatch.chdir(tmp_path)
        result = train(*(path.name for path in [*sound, *faulty]), "--cluster", address)
        tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert_only_the_faulty_failed(result, tmp_path)
    assert len(tasks) == 2 and all(tasks.values())


def test_an_absent_scheduler_is_named(sound, monkeypatch):
    monkeypatch.setattr(fleet, "CONNECT_SECONDS", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    result = train(*sound, "--cluster", address)
    assert result.exit_code == 2
    assert f"Cannot reach a Dask scheduler at {address}" in result.stderr


def test_options_beside_recipes_are_refused(sound):
    result = train(*sound, "--median", 5)
    assert result.exit_code == 2
    assert "put --median in the recipe" in result.stderr
