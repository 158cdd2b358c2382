"""softgauge with other people's software, too slow for `make test`. `make interop` gets it and runs these."""

import os
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
STORE = CHECKOUT / "build/interop"
"""What scripts/get-interop has fetched."""
PINS = [f"--constraint={CHECKOUT}/pins/{name}.txt" for name in ("gateway", "workstation")]


def output(*command, **settings):
    """What a command prints. It must succeed, and sees the checkout's code only if `env` says so."""
    settings.setdefault("env", {key: value for key, value in os.environ.items() if key != "PYTHONPATH"})
    done = subprocess.run(
        list(map(str, command)), capture_output=True, encoding="utf-8", input="", timeout=3000, **settings
    )
    assert done.returncode == 0, f"{done.args}\n{done.stdout}{done.stderr}"
    return done.stdout


def environment(python, folder, *requirements):
    """A new one's Python."""
    output(python, "-m", "venv", folder)
    output(folder / "bin/pip", "install", "--no-compile", *requirements)
    return folder / "bin/python"
