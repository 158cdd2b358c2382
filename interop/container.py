"""Debian with systemd as process 1, in a container whose only network is its own loopback."""

import subprocess
from contextlib import contextmanager, suppress

import psutil

from interop import STORE, output
from tests.peers import wait_for

PATH = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"}


class Container:
    def __init__(self, root, pid):
        self.root = root
        self.on_its_network = ["nsenter", f"--target={pid}", "--net"]
        """Goes before a program of this machine."""
        self._inside = ["nsenter", f"--target={pid}", "--all", "sh", "-ec"]

    def run(self, script):
        """As root. It must succeed."""
        return output(*self._inside, script, env=PATH)

    def attempt(self, script):
        return subprocess.run([*self._inside, script], capture_output=True, text=True, env=PATH, timeout=900)


@contextmanager
def booted(folder):
    root = folder / "root"
    output("cp", "--archive", STORE / "debian", root)
    options = ["--boot", "--private-network", "--register=no", "--keep-unit", "--console=passive", "--quiet"]
    command = ["systemd-nspawn", f"--directory={root}", "--link-journal=no", *options]
    with (folder / "console").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as nspawn:

        def init():
            assert nspawn.poll() is None, (folder / "console").read_text()
            with suppress(psutil.NoSuchProcess):  # Its first child only sets the container up.
                return next(
                    (p.pid for p in psutil.Process(nspawn.pid).children() if p.name() == "systemd"), None
                )

        try:
            container = Container(root, wait_for(init, "systemd", seconds=300))
            up = ("running", "degraded")
            wait_for(
                lambda: container.attempt("systemctl is-system-running").stdout.strip() in up, seconds=600
            )
            yield container
        finally:
            nspawn.terminate()  # It shuts the container down in good order.
            with suppress(subprocess.TimeoutExpired):
                nspawn.wait(120)
            nspawn.terminate()  # A second time, it ends it at once.
