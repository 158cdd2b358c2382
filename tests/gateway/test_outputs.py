"""Outputs that come, change and go while the gateway runs."""

import socket

import pytest

from tests.peers import free_port, wait_for
from tests.peers.mbpoll import Refused, mbpoll


def test_reload_adds_changes_and_removes_outputs(server, tags, sensor, gateway, scada):
    port = free_port()
    made = gateway(server.port, {"nox": {"model": sensor({"load": 2}), "register": 100}}, tags.add(load=21.0))
    mqtt = made.config.pop("mqtt")
    made.config["modbus"] = {"listen": f"127.0.0.1:{port}"}
    made.write()
    with made as running:
        running.logged("The Modbus server listens")
        wait_for(lambda: mbpoll(port, 100, 1, "3:float", "-B") == [42])

        running.config["modbus"]["word_order"] = "low-first"
        running.config["mqtt"] = mqtt
        assert running.reload()
        assert scada.expect("nox", quality="good")["uncorrected"] == 42
        wait_for(lambda: running.log.count("The Modbus server listens") == 2)
        wait_for(lambda: mbpoll(port, 100, 1, "3:float") == [42])

        with socket.create_server(("127.0.0.1", 0)) as taken:
            running.config["modbus"]["listen"] = f"127.0.0.1:{taken.getsockname()[1]}"
            assert not running.reload()
        assert mbpoll(port, 106) == [2]

        del running.config["modbus"]
        assert running.reload()
        scada.expect("nox", quality="good")
        with pytest.raises(Refused):
            mbpoll(port, 106)
