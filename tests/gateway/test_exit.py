"""A signal that reaches a program as it ends."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, threading, time
from softgauge_edge.cli import main

def worker():
    threading.main_thread().join()
    os.kill(os.getpid(), {number})
    time.sleep(0.05)
    print("cleared away")

threading.Thread(target=worker).start()
main(["--version"])
"""


@pytest.mark.parametrize("number", [2, 15])
def test_workers_are_still_waited_for_without_a_traceback(number):
    ended = subprocess.run(
        [sys.executable, "-c", PROGRAM.format(number=number)], capture_output=True, text=True, timeout=60
    )
    assert (ended.returncode, ended.stderr, ended.stdout.splitlines()[-1]) == (0, "", "cleared away")
