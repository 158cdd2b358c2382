"""OpenSSH's server on loopback, which lets this user in with one key and nothing else."""

import getpass
import os
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from tests.peers import free_port, require, wait_for
from tests.peers.gateway import PROGRAM


class Sshd:
    """`program` is `softgauge-edge` as this Python runs it."""

    def __init__(self, folder):
        require(shutil.which("sshd"), "sshd")
        self.folder, self.port, self.user = Path(folder) / "sshd", free_port(), getpass.getuser()
        self.folder.mkdir()
        self.key, self.program = self._new_key("user"), self.folder / "softgauge-edge"
        environment = f"PYTHONPATH={shlex.quote(os.environ.get('PYTHONPATH', ''))}"
        self.program.write_text(
            f'#!/bin/sh\n{environment} exec {shlex.join([sys.executable, "-c", PROGRAM])} "$@"\n'
        )
        self.program.chmod(0o755)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        """With a new host key."""
        self.host_key = self._new_key("host")
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        options = {
            "ListenAddress": f"127.0.0.1:{self.port}",
            "HostKey": self.host_key,
            "AuthorizedKeysFile": self.key.with_suffix(".pub"),
            "AuthenticationMethods": "publickey",
            "StrictModes": "no",
            "PidFile": "none",
        }
        words = [f"-o{name}={value}" for name, value in options.items()]
        self.process = subprocess.Popen(
            [shutil.which("sshd"), "-D", "-f/dev/null", f"-E{self.folder / 'log'}", *words]
        )
        wait_for(self._listening, "sshd")
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()

    @property
    def fingerprint(self):
        return subprocess.check_output(["ssh-keygen", "-lf", self.host_key], text=True).split()[1]

    def _new_key(self, name):
        path = self.folder / name
        path.unlink(missing_ok=True)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
        return path

    def _listening(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
