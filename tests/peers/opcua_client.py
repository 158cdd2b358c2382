"""A node-opcua client of the gateway's server. Nodes are named by their identifiers in `urn:softgauge`.

The standard's own go by their numbers.
"""

from pathlib import Path

from tests.peers.opcua import Scripted


class OpcuaClient(Scripted):
    """A value comes as a dict of value, type, status, time and server_time (epoch ms), or as PeerError."""

    def __init__(self, folder):
        self.folder = Path(folder) / "opcua-client"

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        self._launch("opcua_client.js", self.folder)
        return self

    def __exit__(self, *_):
        self.kill()

    def connect(self, url, mode="SignAndEncrypt", policy="Basic256Sha256", reconnect=False):
        """Returns the namespace's index. With `reconnect` it waits for the server, now and later."""
        return self._ask("connect", url=url, mode=mode, policy=policy, reconnect=reconnect)

    def disconnect(self):
        self._ask("disconnect")

    def certificate(self):
        """Its file, after a first attempt to connect."""
        return self._ask("certificate")

    def read(self, *names):
        return self._ask("read", names=names)

    def write(self, name, value):
        return self._ask("write", name=name, value=value)

    def browse(self, name=None):
        return self._ask("browse", name=name)

    def monitor(self, *names, deadband=0, keep=100_000):
        self._ask("monitor", names=names, deadband=deadband, keep=keep)

    def subscribe_by_hand(self, name):
        """The id of a subscription that lasts 0.3 s without a call of `publish`."""
        return self._ask("subscribe_by_hand", name=name)

    def publish(self):
        """Who answers one Publish request, and each of its notifications: a status, or "data"."""
        return self._ask("publish")

    def seen(self):
        """The monitored values since the last call, each with its name and when it arrived."""
        return self._ask("seen")

    def poll(self, names, seconds):
        """Read as fast as the server answers, in the background."""
        self._ask("poll", names=names, seconds=seconds)
