"""Faults of the network, between node-opcua and Mosquitto."""

import time

from softgauge_edge.sensor.spec import Feature
from tests.peers.proxy import Proxy


def test_a_cut_keeps_the_session_and_recovers_a_change_that_was_lost_on_the_wire(
    server, tags, gateway, scada, sensor
):
    before = server.counts()
    with Proxy(server.port) as link, gateway(link.port, {"s": sensor({"a": 1})}, tags.add(a=1)):
        scada.expect("s", quality="good", value=1)
        link.stall()
        tags.set(a=2)
        assert scada.expect("s", quality="uncertain")["reason"] == "held:a"
        link.cut()
        scada.expect("s", quality="bad", reason="unavailable:a")
        seen = len(scada.estimates("s"))
        link.mend()
        scada.expect("s", quality="good")
        assert {e["value"] for e in scada.estimates("s")[seen:] if e["quality"] == "good"} == {2}
        assert server.made_since(before) == (1, 1)


def test_a_frozen_server_is_noticed_within_five_seconds_of_ticks(server, tags, gateway, scada, sensor):
    with gateway(server.port, {"s": sensor({"a": 1})}, tags.add(a=1)) as running:
        scada.expect("s", quality="good")
        server.freeze()
        try:
            seen = len(scada.estimates("s"))
            scada.expect("s", quality="bad")
            assert [e["quality"] for e in scada.estimates("s")[seen:]].count("good") < 5 / 0.2
            running.logged("no answer in time")
        finally:
            server.thaw()
        tags.set(a=3)
        scada.expect("s", quality="good", value=3)


def test_a_slow_link_stays_up_and_is_uncertain_only_for_sensors_faster_than_it(
    server, tags, gateway, scada, sensor
):
    before = server.counts()
    sensors = {"fast": sensor({"a": 1}), "slow": sensor({"a": 1}, period=1.5)}
    with (
        Proxy(server.port) as link,
        gateway(link.port, sensors, tags.add(a=1), opcua={"max_delay": "400ms"}) as running,
    ):
        scada.expect("fast", quality="good")
        link.delay = 0.6
        scada.expect("fast", reason="input_uncertain:a")
        tags.set(a=2)
        scada.expect("slow", quality="good", value=2)
        link.mend()
        scada.expect("fast", quality="good", value=2)
        assert server.made_since(before) == (1, 1)
        assert "Cannot reach" not in running.log


def test_a_server_that_falls_behind_one_device_is_late_for_that_devices_sensors(
    server, tags, gateway, scada, sensor
):
    sensors = {"y": sensor({"a": 1}), "z": sensor({"b": 1})}
    running = gateway(server.port, sensors, tags.add(a=1, b=1), opcua={"max_delay": "400ms"})
    with running:
        scada.expect("y", quality="good", value=1)
        for value in (2, 3):
            tags.set(age=3600, a=value)
            assert scada.expect("y", value=value)["quality"] == "good"
        began = time.monotonic()
        for value in range(4, 20):
            time.sleep(0.2)
            tags.set(age=3600 + 0.8 * (time.monotonic() - began), a=value)
            tags.set(b=value)
        scada.expect("y", reason="input_uncertain:a", value=19)
        assert scada.expect("z", value=19)["quality"] == "good"
    tags.set(age=3604, a=20)
    with running:
        assert scada.expect("y", value=20)["reason"] == "input_uncertain:a"
        tags.set(age=3600, a=21)
        scada.expect("y", quality="good", value=21)


def test_a_stall_too_short_to_count_as_silence_is_flagged_while_lags_hold_its_stale_values(
    server, tags, gateway, scada, sensor
):
    sensors = {"s": sensor({"a": 1, Feature(input="a", lag=10): 10})}
    with (
        Proxy(server.port) as link,
        gateway(link.port, sensors, tags.add(a=1), opcua={"max_delay": "800ms"}),
    ):
        scada.expect("s", quality="good", value=11)
        tags.set(a=2)
        scada.expect("s", value=12)
        link.stall()
        tags.set(a=3)
        time.sleep(1.9)
        link.mend()
        scada.expect("s", quality="good", value=33)
        assert not scada.good_values("s") & {13, 23}
