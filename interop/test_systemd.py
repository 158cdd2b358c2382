"""A gateway's life under systemd, as docs/install.md tells it: installed, upgraded and rolled back."""

import json
import os
import re
import subprocess
import sys
import time

import polars as pl
import pytest

from interop import CHECKOUT, output
from interop.container import booted
from tests.peers import wait_for
from tests.peers.mosquitto import program
from tests.peers.opcua import OpcuaServer, node

RELEASED = "96c70a1"
CONFIG = """state_dir = "/var/lib/softgauge"
[opcua]
endpoint = "{endpoint}"
username = "gauge"
password_credential = "opcua-password"
[modbus]
listen = "127.0.0.1:502"
[opcua_server]
listen = "0.0.0.0:4841"
[tags]
Load = "{load}"
[[sensors]]
name = "ash"
model = "ash.onnx"
register = 100
"""
SENSOR = """import pathlib, sys
from tests.sensors import bias_reference, linear_sensor
linear_sensor(pathlib.Path(sys.argv[1]), {"Load": 2.0}, reference=bias_reference(every=10_000))
"""
PASSWORD = "[Service]\nLoadCredential=opcua-password:/etc/credstore/opcua-password\n"
PATIENCE = 300


class Site:
    """The container, with both releases' archives in /root, and the plant on its loopback."""

    def __init__(self, container, plant, released):
        self.container, self.plant, self.run = container, plant, container.run
        self._released = released

    def configure(self):
        root = self.container.root
        (root / "etc/softgauge/gateway.toml").write_text(
            CONFIG.format(endpoint=self.plant.endpoint, load=node("Load"))
        )
        packages = os.pathsep.join(str(self._released / name) for name in ("edge", "export", "trainer"))
        env = os.environ | {"PYTHONPATH": packages}
        output(sys.executable, "-c", SENSOR, root / "etc/softgauge/ash.onnx", cwd=self._released, env=env)
        self.run("mkdir -p /etc/credstore; echo secret >/etc/credstore/opcua-password")
        self.drop_in("password", PASSWORD)
        self.edge("trust --yes")

    def drop_in(self, name, text):
        folder = self.container.root / "etc/systemd/system/softgauge.service.d"
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.conf").write_text(text)
        self.run("systemctl daemon-reload")

    def allow_port_502(self):
        manual = (CHECKOUT / "docs/install.md").read_text(encoding="utf-8")
        self.drop_in("port", re.search(r"```ini\n(.*?CAP_NET_BIND_SERVICE.*?)```", manual, re.DOTALL)[1])

    def edge(self, arguments):
        command, _, rest = arguments.partition(" ")
        return self.run(
            f"cd /tmp; sudo -u softgauge softgauge-edge {command} /etc/softgauge/gateway.toml {rest}"
        )

    def check(self):
        """As the manual says to run it with a credential."""
        handing = "systemd-run --pipe --wait --quiet --uid=softgauge -p " + PASSWORD.split()[1]
        return self.container.attempt(f"{handing} softgauge-edge check /etc/softgauge/gateway.toml").stdout

    def unit(self, name):
        return self.run(f"systemctl show softgauge --value --property={name}").strip()

    def value(self, register=100):
        """What a controller reads, unless it gets no answer."""
        asking = [program("mbpoll"), "-1", "-0", "-o", "10", "-t", "3:float", "-B", f"-r{register}"]
        asking.append("127.0.0.1")
        done = subprocess.run([*self.container.on_its_network, *asking], capture_output=True, text=True)
        found = re.search(r"^\[\d+\]:\s+(\S+)", done.stdout, re.MULTILINE)
        time.sleep(0.3)
        return float(found[1]) if found else None

    def shows(self, value):
        wait_for(lambda: self.value() == pytest.approx(value, abs=0.1), f"the value {value}", PATIENCE)

    def first_value(self):
        """The first number after a start. A lost correction would show here, even if it came back later."""
        return wait_for(lambda: (value := self.value()) == value and value, "a value", PATIENCE)

    def enter_result(self, value):
        time.sleep(3)
        self.edge(f"reference ash {value} --sampled {time.strftime('%FT%TZ', time.gmtime(time.time() - 1))}")
        self.shows(value)

    def published(self):
        self.edge("export ash --estimates --force -o /var/lib/softgauge/ash.csv")
        return pl.read_csv(self.container.root / "var/lib/softgauge/ash.csv").select(
            "time", "value", "quality"
        )

    def correction(self):
        return json.loads(self.edge("correction ash --json"))[0]


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archives")
    (folder / "released").mkdir()
    output("git", "archive", f"--output={folder}/released.tar", RELEASED, cwd=CHECKOUT)
    output("tar", "-xf", folder / "released.tar", cwd=folder / "released")
    for name, tree in [("old", folder / "released"), ("new", CHECKOUT)]:
        options = ["--arch=x86_64", "--python=3.11", f"--output={folder / name}"]
        output(sys.executable, tree / "deploy/build_archive.py", *options)
        next((folder / name).glob("*.pyz")).rename(folder / f"{name}.pyz")
    return folder


@pytest.fixture
def site(archives, tmp_path):
    options = {"modes": ["SignAndEncrypt"], "policies": ["Basic256Sha256"], "users": {"gauge": "secret"}}
    with booted(tmp_path) as container:
        output("cp", archives / "old.pyz", archives / "new.pyz", container.root / "root")
        plant = OpcuaServer(tmp_path, {"Load": 300}, **options)
        plant.launcher = container.on_its_network
        try:
            with plant:
                yield Site(container, plant, archives / "released")
        finally:
            print(log := container.run("journalctl -u softgauge --no-pager"))
        assert "Traceback" not in log


def test_a_first_installation_serves_port_502_and_outlives_a_reload_a_kill_and_a_hang(site):
    site.run("python3 /root/new.pyz")
    site.configure()
    assert "FAIL  Modbus server" in site.check()
    site.allow_port_502()
    assert "ok    Modbus server: 127.0.0.1:502 is free" in (checked := site.check()), checked
    assert " 0 failed." in checked, checked

    site.run("rm -r /var/lib/softgauge/opcua-server; systemctl enable --now softgauge")
    site.shows(600)
    checked = site.check()
    assert "127.0.0.1:502 is in use, and the gateway is running" in checked, checked
    assert "ok    opcua_server certificate" in checked, "the one made inside the unit names its addresses"
    site.enter_result(604)

    first = site.unit("MainPID")
    with (site.container.root / "etc/softgauge/gateway.toml").open("a") as config:
        config.write('[[sensors]]\nname = "second"\nmodel = "ash.onnx"\nregister = 120\n')
    site.run("systemctl reload softgauge")
    wait_for(lambda: site.value(120) == 600, "the second sensor", PATIENCE)
    assert site.unit("MainPID") == first
    for restarts, signal in enumerate(["KILL", "STOP"], 1):
        site.run(f"kill -{signal} {site.unit('MainPID')}")
        wait_for(lambda n=restarts: site.unit("NRestarts") == str(n), "the restart", PATIENCE)
        assert site.first_value() == pytest.approx(604, abs=0.1)
    site.run("systemctl stop softgauge")
    assert site.unit("Result") == "success"


def test_an_upgrade_and_a_rollback_keep_the_correction_the_orders_and_the_record(site):
    site.run("python3 /root/old.pyz")
    site.configure()
    site.allow_port_502()
    site.run("systemctl enable --now softgauge")
    site.shows(600)
    site.enter_result(604)
    site.edge("correction ash --freeze")
    site.run("systemctl restart softgauge")
    old, recorded = site.run("readlink /opt/softgauge/current"), site.published()
    assert {600, 604} <= set(recorded["value"].round(1))

    for step in ("/root/new.pyz", *2 * ["/opt/softgauge/current/install.py --roll-back"]):
        before = site.run("readlink /opt/softgauge/current")
        site.run(f"python3 {step}")
        assert site.run("readlink /opt/softgauge/current") != before
        assert site.first_value() == pytest.approx(604, abs=0.1), step
        assert site.correction()["frozen"], step
        assert site.published().head(len(recorded)).equals(recorded), step
        assert " 0 failed." in site.check() or site.run("readlink /opt/softgauge/current") == old
    site.edge("correction ash --unfreeze")
    site.plant.set({"Load": 301})
    site.shows(606)
