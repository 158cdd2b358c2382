"""A real Mosquitto broker that a test can stop, kill and freeze, and a client that listens to it."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

from paho.mqtt.client import CallbackAPIVersion, Client

from tests.peers import free_port, require, wait_for


def program(name):
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", "/usr/local/sbin"]))
    require(path, name)
    return path


class Mosquitto:
    """`options` are lines of mosquitto.conf. They apply to `port`; subscribers use `side_port`, always open.

    With `persistent`, a subscriber's session outlives `stop()`, so it misses nothing while it reconnects.
    """

    def __init__(self, folder, *options, persistent=False):
        self.folder = Path(folder) / "mosquitto"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port, self.side_port = free_port(), free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.options, self.persistent = options, persistent
        self.process = None

    def start(self):
        lines = [
            "per_listener_settings true",
            f"user {getpass.getuser()}",
            f"persistence {str(self.persistent).lower()}",
            f"persistence_location {self.folder}/",
            "max_queued_messages 1000000",
            f"listener {self.side_port} 127.0.0.1",
            "allow_anonymous true",
            f"listener {self.port} 127.0.0.1",
            "allow_anonymous true",
            *self.options,
        ]
        configuration = self.folder / "mosquitto.conf"
        configuration.write_text("\n".join(lines) + "\n")
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [program("mosquitto"), "-c", configuration], stdout=log, stderr=log
            )
        wait_for(self._listening, "Mosquitto to listen")
        return self

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def reload(self):
        """Read the access list and the passwords again."""
        self.process.send_signal(signal.SIGHUP)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def _end(self, how):
        self.process.send_signal(how)
        self.thaw()
        self.process.wait()

    def _listening(self):
        assert self.process.poll() is None, self.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Subscriber:
    """Collects `messages` at QoS 1, and reconnects by itself. Entering waits until it is subscribed."""

    def __init__(self, broker, *topics):
        self.messages = []
        self.subscribed = False
        self._broker, self._topics = broker, topics or ("#",)
        self._client = Client(
            CallbackAPIVersion.VERSION2, f"listener{os.urandom(6).hex()}", clean_session=False
        )
        self._client.on_connect = lambda client, *_: client.subscribe([(topic, 1) for topic in self._topics])
        self._client.on_subscribe = lambda *_: setattr(self, "subscribed", True)
        self._client.on_disconnect = lambda *_: setattr(self, "subscribed", False)
        self._client.on_message = lambda _client, _data, message: self.messages.append(message)
        self._client.reconnect_delay_set(0.05, 0.2)

    def on(self, topic):
        """The messages on one topic, or under it if it ends with a slash."""
        under = topic.endswith("/")
        return [m for m in list(self.messages) if m.topic == topic or (under and m.topic.startswith(topic))]

    def json(self, topic):
        return [json.loads(message.payload) for message in self.on(topic)]

    def publish(self, topic, payload, retain=False):
        payload = json.dumps(payload) if isinstance(payload, dict) else payload
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(60)

    def __enter__(self):
        self._client.connect("127.0.0.1", self._broker.side_port)
        self._client.loop_start()
        wait_for(lambda: self.subscribed, "the subscription")
        return self

    def __exit__(self, *_):
        self._client.disconnect()
        self._client.loop_stop()
