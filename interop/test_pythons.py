"""The wheel on Python 3.13, with the lowest versions that it names, and on ARM under emulation."""

import os
import sys

from benchmarks.arm import run_gateway
from interop import CHECKOUT, PINS, STORE, environment, output
from scripts.pins import PROJECT

NEAREST_TO_PYTHON = [
    "tests/chain/test_chain.py",
    "tests/gateway/test_exit.py",
    "tests/gateway/test_security.py",
    "tests/modbus",
    "tests/mqtt/test_security.py",
    "tests/opcua_server",
    "tests/status/test_server.py",
]
"""The tests of what leans most on the standard library: TLS, asyncio, sockets, threads and signals."""


def test_python_3_13(wheel, tmp_path):
    python = environment(
        STORE / "python313/bin/python", tmp_path / "venv", *PINS, f"{wheel}[train]", "pytest"
    )
    assert output(python, "--version").startswith("Python 3.13")
    assert str(tmp_path) in output(python, "-c", "import softgauge_edge; print(softgauge_edge.__file__)")
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/tests"]
    options += ["-k", "not lstm"]  # The `train` extra has no torch.
    print(output(python, "-m", "pytest", *options, *NEAREST_TO_PYTHON, cwd=CHECKOUT))


def test_the_gateway_on_the_lowest_versions_that_it_names(wheel, tmp_path, monkeypatch):
    """Each at the last patch of that release."""
    lowest = [f"{each.partition(',')[0].replace('>=', '==')}.*" for each in PROJECT["dependencies"]]
    environment(sys.executable, tmp_path / "venv", wheel, *lowest)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert run_gateway(tmp_path / "venv", tmp_path)


def test_the_aarch64_archive_agrees_with_this_machine_and_runs_a_gateway():
    print(output(sys.executable, "-m", "benchmarks.arm", "--quick", cwd=CHECKOUT, env=os.environ))
