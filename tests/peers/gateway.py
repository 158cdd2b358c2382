"""A real `softgauge-edge run` process, and its configuration file."""

import signal
import subprocess
import sys
from pathlib import Path

import tomli_w

from tests.peers import wait_for
from tests.peers.opcua import node

PROGRAM = "from softgauge_edge.cli import main; main()"

# The process's idea of UTC is moved by the seconds in a file. The machine's clock is left alone.
SETTABLE_CLOCK = """
import pathlib, time
real, shift = time.time_ns, pathlib.Path({path!r})
time.time_ns = lambda: real() + round(1e9 * float(shift.read_text()))
"""


class Gateway:
    """`sensors` maps a name to a sensor file, or to the rest of its table. Each of `tags` is mapped to the
    test server's node of that name. `tables` add to `config`, which `write` and `reload` save again.
    """

    def __init__(self, folder, endpoint, broker_url, sensors, tags, env=None, settable_clock=False, **tables):
        self.folder = Path(folder)
        self.path, self.state_dir = self.folder / "gateway.toml", self.folder / "state"
        self.config = {
            "state_dir": "state",
            "opcua": {"endpoint": endpoint, "security": "none"},
            "mqtt": {"url": broker_url, "topic_prefix": "plant"},
            "status": {"listen": "off"},
            "tags": tags if isinstance(tags, dict) else {tag: node(tag) for tag in tags},
            "sensors": [sensor_table(name, sensor) for name, sensor in sensors.items()],
        }
        for name, table in tables.items():
            self.config[name] |= table
        self.process, self._env, self._prelude = None, env, ""
        if settable_clock:
            self.set_clock(0)
            self._prelude = SETTABLE_CLOCK.format(path=str(self.folder / "clock"))
        self.write()

    def __enter__(self):
        return self.start()

    def __exit__(self, failure, *_):
        try:
            if not failure and self.process.poll() is None:
                self.stop()
        finally:
            self.kill()
            print(self.log)
        if not failure:
            assert "Traceback" not in self.log, self.log

    @property
    def log(self):
        return (self.folder / "gateway.log").read_text()

    def write(self):
        self.path.write_text(tomli_w.dumps(self.config), encoding="utf-8")

    def start(self):
        with (self.folder / "gateway.log").open("a") as log:
            command = [sys.executable, "-c", self._prelude + PROGRAM, "run", self.path]
            self.process = subprocess.Popen(command, stderr=log, env=self._env)
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def reload(self):
        """Whether the gateway took the configuration as it now is."""
        self.write()
        seen = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        wait_for(
            lambda: any(word in self.log[seen:] for word in ("Reloaded", "reload was refused")), "a reload"
        )
        return "Reloaded" in self.log[seen:]

    def set_clock(self, seconds):
        (self.folder / "clock.new").write_text(str(seconds))
        (self.folder / "clock.new").replace(self.folder / "clock")

    def logged(self, text):
        wait_for(lambda: text in self.log, f"{text!r} in the log")


def sensor_table(name, sensor):
    table = sensor if isinstance(sensor, dict) else {"model": sensor}
    return {"name": name, **table, "model": str(table["model"])}
