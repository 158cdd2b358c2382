"""A real `softgauge simulate` process."""

import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def serving(*arguments):
    """The process and its endpoint."""
    program = "from softgauge_trainer.cli import main; main()"
    command = [sys.executable, "-c", program, "simulate", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"opc\.tcp://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.kill()
