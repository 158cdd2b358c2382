"""A RabbitMQ node that speaks MQTT on loopback, and nothing else."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

from interop import STORE
from tests.peers import free_port, wait_for

HOME = STORE / "rabbitmq"


@contextmanager
def rabbitmq(folder, *options):
    """`options` are lines of rabbitmq.conf. What it gives can stand in for a Mosquitto."""
    port = free_port()
    lines = ["listeners.tcp = none", f"mqtt.listeners.tcp.1 = 127.0.0.1:{port}", *options]
    (folder / "rabbitmq.conf").write_text(
        "\n".join([*lines, "distribution.listener.interface = 127.0.0.1\n"])
    )
    (folder / "plugins").write_text("[rabbitmq_mqtt].\n")
    settings = {
        "PATH": f"{HOME}/bin:{os.environ['PATH']}",
        "HOME": folder,
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": free_port(),
        "RABBITMQ_NODENAME": "rabbit@localhost",
        "RABBITMQ_DIST_PORT": free_port(),
        "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "plugins",
        "RABBITMQ_MNESIA_BASE": folder / "data",
        "RABBITMQ_LOG_BASE": folder,
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1 +sbwt none +sbwtdcpu none +sbwtdio none",
    }
    env = {key: str(value) for key, value in settings.items()}

    def listening():
        assert node.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        # Erlang would start its port mapper as a daemon, and leave it behind.
        for program in ("bin/epmd", "lib/rabbitmq/sbin/rabbitmq-server"):
            node = subprocess.Popen([HOME / program], env=env, cwd=folder, stdout=log, stderr=log)
            stack.enter_context(node)
            stack.callback(node.terminate)
        wait_for(listening, "RabbitMQ to listen", seconds=600)
        yield SimpleNamespace(url=f"mqtt://127.0.0.1:{port}", port=port, side_port=port)
