"""A node-opcua server that a test can script, stop, freeze and restart."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

from tests.peers import free_port, require

PEERS = Path(__file__).parent
NAMESPACE = "urn:plant"


def node_program(package):
    """The path of `node`, for a script in this folder that needs the npm package."""
    require(shutil.which("node") and (PEERS / "node_modules" / package).is_dir(), package)
    return shutil.which("node")


def node(tag):
    return f"nsu={NAMESPACE};s={tag}"


class PeerError(Exception):
    pass


class Scripted:
    """A node-opcua program that takes a JSON command on each line, and keeps its log in `folder`."""

    process = None
    launcher = ()
    """Words that go before the program's, as to run it in another network namespace."""

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def _launch(self, script, argument):
        with (self.folder / "log").open("a") as log:
            command, pipe = (
                [*self.launcher, node_program("node-opcua"), PEERS / script, argument],
                subprocess.PIPE,
            )
            self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, encoding="utf-8")

    def _ask(self, command, **arguments):
        print(json.dumps({"do": command, **arguments}), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("@"):
                reply = json.loads(line[1:])
                if "error" in reply:
                    raise PeerError(reply["error"])
                return reply.get("result")
        raise RuntimeError(f"node-opcua ended: {(self.folder / 'log').read_text()}")


class OpcuaServer(Scripted):
    """`tags` maps a name to a number, or to a dict with any of: value, type ("Double"), status, unit,
    folder ("A/B"), browse_name, description, fastest (sampling, in ms) and history ([[epoch seconds,
    value, status if not Good], ...]). Write "NaN" for NaN, and a DateTime in ISO 8601.

    Options: modes (["None"], "Sign", "SignAndEncrypt"), policies, users ({name: password}), trust_clients,
    clear_passwords, limits ({"maxMonitoredItemsPerCall": 2, ...}), skew (seconds),
    namespaces_before (URIs), channel_lifetime (seconds), service_level, message_size (bytes),
    hide_message_size (enforce it without stating it), path ("/unit1"), no_discovery.
    """

    def __init__(self, folder, tags=(), **options):
        self.folder = Path(folder) / "opcua-server"
        self.tags = _described(dict(tags))
        self.options = options
        self.port = free_port()
        self.endpoint = f"opc.tcp://127.0.0.1:{self.port}"
        self._drives = []

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def start(self, **options):
        """Start on the same port with the tags as last set. Options replace the earlier ones by name."""
        self.options |= options
        self.folder.mkdir(parents=True, exist_ok=True)
        settings = {"port": self.port, "folder": str(self.folder), "namespace": NAMESPACE, **self.options}
        settings["names"] = list(self.tags) if settings.get("namespaces_before") else []
        self._launch("opcua_server.js", json.dumps(settings))
        self._ask("add", tags=self.tags)
        for drive in self._drives:
            self._ask("drive", **drive)
        self._ask("start")
        return self

    def set(self, values, status="Good", age=0):
        """Write several tags at one instant, as sampled so many seconds ago."""
        for name, value in values.items():
            self.tags[name] |= {"value": value, "status": status}
        self._ask("set", values=values, status=status, age=age)

    def add(self, tags):
        self.tags |= _described(tags)
        self._ask("add", tags=_described(tags))

    def remove(self, name):
        del self.tags[name]
        self._ask("remove", name=name)

    def drive(self, formulas, every):
        """Rewrite tags every so many seconds, also after a restart: {tag: JavaScript in t, epoch seconds}."""
        self._drives.append({"formulas": formulas, "every": every})
        self._ask("drive", **self._drives[-1])

    def pause_history(self, node):
        self._ask("pause_history", name=node.partition(";s=")[2])

    def set_service_level(self, level):
        self._ask("service_level", level=level)

    def set_fastest_publishing(self, seconds):
        """Of subscriptions made from now on. It starts at 50 ms."""
        self._ask("fastest_publishing", seconds=seconds)

    def end_subscriptions(self):
        """Delete subscriptions and keep their sessions."""
        self._ask("end_subscriptions")

    def mute_items(self):
        """Stop the present monitored items from reporting, while keep-alives go on."""
        self._ask("mute_items")

    def mute_last_subscription(self):
        """It sends nothing more, not even keep-alives, while the others go on."""
        self._ask("mute_last_subscription")

    def set_capabilities(self, **capabilities):
        """Such as maxMonitoredItemsPerSubscription."""
        self._ask("set_capabilities", capabilities=capabilities)

    def counts(self):
        """sessions, sessions_ever, subscriptions, subscriptions_ever, items, and each item's sampling."""
        return self._ask("counts")

    def made_since(self, before):
        """How many sessions and subscriptions have been made since those `counts`."""
        now = self.counts()
        return tuple(now[key] - before[key] for key in ("sessions_ever", "subscriptions_ever"))


def _described(tags):
    return {name: dict(tag) if isinstance(tag, dict) else {"value": tag} for name, tag in tags.items()}
