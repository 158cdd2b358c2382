"""FUXA, an open-source SCADA, showing and storing a running gateway's estimates."""

import json
import os
import subprocess
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest

from interop import CHECKOUT, STORE
from tests.peers import free_port, wait_for
from tests.peers.gateway import Gateway
from tests.peers.opcua import OpcuaServer, node_program
from tests.sensors import linear_sensor

MODULES = STORE / "fuxa/node_modules"
INPUT_REGISTERS = 300000


class Fuxa:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, path, content=None, **query):
        address = f"{self.url}/api/{path}?{urlencode({key: json.dumps(v) for key, v in query.items()})}"
        request = Request(
            address, content and json.dumps(content).encode(), {"Content-Type": "application/json"}
        )
        with urlopen(request, timeout=120) as answer:
            return json.loads(answer.read() or "null")

    def answers(self):
        with suppress(OSError):
            return self.ask("project")

    def shown(self, *tags):
        time.sleep(1)  # It allows a thousand requests in five minutes.
        return [each.get("value") for each in self.ask("getTagValue", ids=tags)]

    def stored(self, tag):
        time.sleep(1)
        [rows] = self.ask("daq", query={"sids": [tag], "from": 1, "to": 1000 * round(time.time() + 60)})
        return {row["value"] for row in rows}


@contextmanager
def running_fuxa(folder, devices):
    fuxa = Fuxa(port := free_port())
    (folder / "_appdata").mkdir(parents=True)
    (folder / "_appdata/settings.js").write_text('module.exports = { uiHost: "127.0.0.1" };\n')
    command = [
        node_program("node-opcua"),
        MODULES / "@frangoteam/fuxa/main.js",
        "-p",
        str(port),
        "-u",
        folder,
    ]
    drivers = os.pathsep.join(map(str, [MODULES, CHECKOUT / "tests/peers/node_modules"]))
    env = os.environ | {"NODE_PATH": drivers, "HOME": str(folder)}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            project = wait_for(fuxa.answers, "FUXA", seconds=600)
            fuxa.ask("project", project | {"devices": {each["id"]: each for each in devices}})
            yield fuxa
        finally:
            process.kill()
            print((folder / "log").read_text())


def device(kind, address, tags):
    storing = {"enabled": True, "changed": True, "interval": 60}
    return {
        "id": kind,
        "name": kind,
        "type": kind,
        "enabled": True,
        "polling": 500,
        "property": {"address": address, "slaveid": "1"},
        "tags": {name: {"id": name, "name": name, "daq": storing, **tag} for name, tag in tags.items()},
    }


def register(address, kind):
    """FUXA counts from 1."""
    return {"memaddress": INPUT_REGISTERS, "address": str(address + 1), "type": kind}


@pytest.fixture(scope="module")
def plant(tmp_path_factory):
    with OpcuaServer(tmp_path_factory.mktemp("plant"), {"Load": 300}, policies=[]) as server:
        yield server


@pytest.fixture(scope="module")
def fuxa(plant, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    sensors = {
        name: {"model": linear_sensor(folder / f"{name}.onnx", {"Load": weight}), "register": first}
        for name, weight, first in [("nox", 2.0, 100), ("o2", 0.5, 130)]
    }
    gateway = Gateway(folder, plant.endpoint, "", sensors, ["Load"])
    opcua, modbus = (f"127.0.0.1:{free_port()}" for _ in range(2))
    del gateway.config["mqtt"]
    gateway.config |= {"opcua_server": {"listen": opcua, "security": "none"}, "modbus": {"listen": modbus}}
    gateway.write()
    nodes = {
        "OPCUA nox": {"address": "ns=2;s=nox.Value", "type": "Double"},
        "OPCUA o2": {"address": "ns=2;s=o2.Value", "type": "Double"},
        "OPCUA quality": {"address": "ns=2;s=nox.Quality", "type": "String"},
    }
    registers = {
        "ModbusTCP nox": register(100, "Float32"),
        "ModbusTCP o2": register(130, "Float32"),
        "ModbusTCP quality": register(106, "UInt16"),
    }
    devices = [device("OPCUA", f"opc.tcp://{opcua}", nodes), device("ModbusTCP", modbus, registers)]
    with gateway, running_fuxa(folder / "fuxa", devices) as running:
        yield running


@pytest.mark.parametrize(("kind", "good", "bad"), [("OPCUA", "good", "bad"), ("ModbusTCP", 2, 0)])
def test_estimates_are_shown_and_stored_and_a_bad_one_shows_no_value(plant, fuxa, kind, good, bad):
    tags = [f"{kind} {name}" for name in ("nox", "o2", "quality")]
    # FUXA does not store a tag's first values, while it makes the tag's entry in its database.
    for load in (280, 290, 300, 310):
        plant.set({"Load": load})
        wait_for(lambda load=load: fuxa.shown(*tags) == [2 * load, load / 2, good], "the estimates", 300)
    wait_for(lambda: {600, 620} <= {float(value) for value in fuxa.stored(tags[0]) if value}, "the history")
    plant.set({"Load": 0}, "BadSensorFailure")
    wait_for(lambda: fuxa.shown(*tags) == [None, None, bad], "bad estimates")
