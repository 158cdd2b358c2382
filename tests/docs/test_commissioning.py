"""The commands of the page on commissioning, in order, with only their ports changed."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.manual import blocks
from tests.peers import free_port, wait_for
from tests.peers.mosquitto import program

LISTENS_ON = {"softgauge": "4840", "mosquitto": "11883", "softgauge-edge": "9464"}


@pytest.fixture
def shell(tmp_path):
    """Runs commands and gives their output, or starts one that ends in & and waits until it listens."""
    folders = [
        Path(sys.executable).parent,
        *(Path(program(name)).parent for name in ("mosquitto", "mosquitto_sub")),
    ]
    place = {"cwd": tmp_path, "env": os.environ | {"PATH": os.pathsep.join(map(str, [*folders, os.defpath]))}}
    ports, servers = {port: free_port() for port in LISTENS_ON.values()}, []

    def listening(port):
        assert servers[-1].poll() is None, servers[-1].args
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def run(block):
        block = re.sub("|".join(ports), lambda found: str(ports[found[0]]), block)
        if not block.endswith(" &\n"):
            done = subprocess.run(["sh", "-ec", block], capture_output=True, text=True, timeout=300, **place)
            assert done.returncode == 0, block + done.stdout + done.stderr
            return done.stdout
        *command, _ = block.split()
        servers.append(subprocess.Popen(command, **place))
        wait_for(lambda: listening(ports[LISTENS_ON[command[0]]]), command[0])
        return ""

    yield run
    for server in servers:
        server.kill()
        server.wait()


def test_the_commands_take_an_export_to_a_subscriber(shell):
    script = "".join(blocks("commissioning.md", "sh"))
    output = "".join(map(shell, re.split(r"(?m)^(.* &\n)", script)))
    for promised in ["Flue gas O2. Passes", "0 failed", "healthy"]:
        assert promised in output

    estimates = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    [example] = map(json.loads, blocks("payloads.md", "json"))
    good = [estimate for estimate in estimates if estimate["quality"] == "good"]
    assert good, estimates
    assert good[0].keys() == example.keys()
    assert 2 < good[0]["lower"] < good[0]["value"] < good[0]["upper"] < 6
