"""The running process: reloads, restarts, the clock and systemd."""

import math
import os
import signal
import socket
import subprocess
import sys
import time
from datetime import datetime
from itertools import pairwise

from pytest import approx

from softgauge_edge.sensor.spec import Feature
from softgauge_edge.status.settings import StatusSettings
from softgauge_edge.status.terminal import fetch
from tests.peers import free_port, wait_for
from tests.peers.gateway import PROGRAM, sensor_table


def milliseconds(estimates):
    return [round(datetime.fromisoformat(e["time"]).timestamp() * 1000) for e in estimates]


def lagged(tag, lag):
    return {Feature(input=tag, lag=lag): 1}


def test_a_reload_swaps_sensors_refuses_bad_ones_and_leaves_the_rest_alone(
    server, tags, gateway, scada, sensor
):
    before, nodes = server.counts(), tags.add(a=1, b=10, c=100)
    sensors = {"kept": sensor(lagged("a", 2), period=0.5), "changed": sensor({"a": 2}, period=0.5)}
    listen = f"127.0.0.1:{free_port()}"
    with gateway(
        server.port, {**sensors, "gone": sensor({"c": 1})}, nodes, status={"listen": listen}
    ) as running:
        first = scada.expect("kept", quality="good")
        sensors["changed"].write_bytes(sensor({"a": 3}, period=0.5).read_bytes())
        running.config["sensors"][2] = sensor_table("new", sensor({"b": 1}))
        assert running.reload()
        scada.expect("new", quality="good", value=10)
        model = scada.expect("changed", uncorrected=3)["model"]
        gone = len(scada.estimates("gone"))

        sensors["changed"].write_bytes(b"half a file")
        assert not running.reload()
        scada.expect("changed", uncorrected=3, model=model)
        plant = fetch(StatusSettings(listen=listen)).plant
        assert "not a usable sensor file" in plant.warnings[0]
        assert {(tag.name, tag.value, tag.state) for tag in plant.tags} == {
            ("a", 1, "good"),
            ("b", 10, "good"),
        }

        del running.config["sensors"][1]
        running.config["mqtt"]["topic_prefix"] = "moved"
        assert running.reload()
        wait_for(lambda: len(scada.json("moved/value/kept")) > 1)
        counts = server.counts()
        assert (counts["sessions_ever"] - before["sessions_ever"], counts["items"] - before["items"]) == (
            1,
            2,
        )

    kept = [
        e
        for e in scada.json("plant/value/kept") + scada.json("moved/value/kept")
        if e["time"] >= first["time"]
    ]
    assert {b - a for a, b in pairwise(milliseconds(kept))} == {500}
    assert {e["quality"] for e in kept} == {"good"}
    assert len(scada.estimates("gone")) == gone


def test_clock_steps_and_a_long_stall_give_no_burst_no_duplicate_and_no_stop(
    server, tags, gateway, scada, sensor
):
    def follows(shift):
        wait_for(lambda: abs(milliseconds(scada.estimates("s")[-1:])[0] / 1000 - time.time() - shift) < 60)
        return scada.expect("s")

    sensors = {"s": sensor(lagged("a", 4)), "slow": sensor({"a": 1}, period=20)}
    began = time.monotonic()
    with gateway(server.port, sensors, tags.add(a=1), settable_clock=True) as running:
        scada.expect("s", quality="good")
        for shift in (3600, 0, -7200, 3600):
            running.set_clock(shift)
            assert follows(shift)["reason"] != "refilling:a"
        assert running.log.count("The clock was set") == 4

        running.process.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        seen = len(scada.estimates("s"))
        tags.set(a=2)
        time.sleep(1.7)
        running.process.send_signal(signal.SIGCONT)
        scada.expect("s", quality="good", value=2)
        running.logged("skipped")

    times = milliseconds(scada.estimates("s"))
    assert len(set(times)) == len(times) < (time.monotonic() - began - 1) / 0.2
    stall = max(range(seen, len(times)), key=lambda at: times[at] - times[at - 1])
    assert times[stall] - times[stall - 1] >= 1600
    assert scada.estimates("s")[stall]["quality"] != "good"


def test_a_tick_on_values_that_lay_unread_is_not_good(server, tags, gateway, scada, sensor):
    with gateway(server.port, {"s": sensor({"a": 1}, period=2)}, tags.add(a=0)) as running:
        scada.expect("s", quality="good")
        running.process.send_signal(signal.SIGSTOP)
        tick = math.ceil(time.time() / 2) * 2
        while time.time() < tick:
            tags.set(a=time.time())
            time.sleep(0.1)
        seen = len(scada.estimates("s"))
        running.process.send_signal(signal.SIGCONT)
        first = wait_for(lambda: scada.estimates("s")[seen:])[0]
        assert first["quality"] != "good" or first["value"] > tick - 0.6
        scada.expect("s", quality="good")


def test_buffers_survive_a_restart_unless_they_are_stale(server, tags, gateway, scada, sensor):
    sensors = {"s": sensor(lagged("a", 1000), hold=1000)}
    with gateway(server.port, sensors, tags.add(a=1), settable_clock=True) as running:

        def first_after_restart():
            seen = len(scada.estimates("s"))
            running.start()
            return wait_for(lambda: scada.estimates("s")[seen:])[0]

        scada.expect("s", value=1)
        running.stop()
        tags.set(a=2)
        assert first_after_restart()["value"] == 1

        # The clock had stood still while the machine was off, and is now put right.
        running.set_clock(86400)
        scada.expect("s", value=2, reason="refilling:a")

        running.stop()
        tags.set(a=3)
        running.set_clock(2 * 86400)
        assert first_after_restart().items() >= {"value": 3, "reason": "refilling:a"}.items()

        running.stop()
        state = running.state_dir / "checkpoints.sqlite"
        state.write_bytes(state.read_bytes()[::-1])
        tags.set(a=4)
        assert first_after_restart().items() >= {"value": 3, "reason": "refilling:a"}.items()
        assert "cannot be read" in running.log


def test_buffers_refill_from_the_history_of_a_server_whose_clock_is_wrong(
    server, tags, gateway, scada, sensor
):
    now = round(time.time())
    ramp = [[now - age, 1000 - age] for age in range(900, -1, -1)]
    nodes = tags.add(a={"history": ramp}, plain=1, stopped={"history": ramp[:100]})
    # The historian of this tag gave up long ago, and the tag has moved since.
    tags.server.pause_history(nodes["stopped"])
    tags.set(stopped=5)
    running = gateway(server.port, {tag: sensor(lagged(tag, 600), period=0.5) for tag in nodes}, nodes)
    running.config["sources"] = {"cems": running.config["opcua"]}
    running.config["tags"]["a"] = {"source": "cems", "node": nodes["a"]}
    running.write()
    with running:
        estimate = scada.expect("a", quality="good")
        [tick] = milliseconds([estimate])
        assert estimate["value"] == approx(1000 + tick / 1000 - 300 - now, abs=3)
        running.logged("no usable history for 'plain', 'stopped'")
        assert scada.expect("stopped").items() >= {"value": 5, "reason": "refilling:stopped"}.items()


def test_buffers_refill_by_the_clock_of_a_device_that_is_behind_its_server(
    server, tags, gateway, scada, sensor
):
    now = round(time.time())
    nodes = tags.add(a={"history": [[now - age - 30, 1000 - age] for age in range(300, -1, -1)]})
    with gateway(server.port, {"a": sensor(lagged("a", 200), period=0.5)}, nodes):

        def refilled():
            tags.set(age=30, a=1000 + time.time() - now)
            time.sleep(0.2)
            return next((each for each in scada.estimates("a") if each["quality"] == "good"), None)

        estimate = wait_for(refilled, "a refill")
    [tick] = milliseconds([estimate])
    assert estimate["value"] == approx(1000 + tick / 1000 - 100 - now, abs=3)


def test_systemd_hears_of_each_stage_and_a_second_gateway_is_refused(tmp_path_factory, gateway, sensor):
    address = tmp_path_factory.mktemp("s") / "notify"
    env = {**os.environ, "NOTIFY_SOCKET": str(address), "WATCHDOG_USEC": "1000000"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(address))
        systemd.settimeout(60)

        def hear(start):
            while not (message := systemd.recv(4096).decode()).startswith(start):
                pass
            return message

        with gateway(free_port(), {"s": sensor({"a": 1}, period=3600)}, ["a"], env=env) as running:
            assert systemd.recv(4096) == b"READY=1"
            assert "Cannot reach" in hear("STATUS=")
            hear("WATCHDOG=1")
            second = subprocess.run(
                [sys.executable, "-c", PROGRAM, "run", running.path],
                capture_output=True,
                text=True,
                timeout=60,
            )
            assert second.returncode == 2
            assert "Another gateway is running" in second.stderr
            running.process.send_signal(signal.SIGHUP)
            assert "MONOTONIC_USEC=" in hear("RELOADING=1")
            hear("READY=1")
            hear("WATCHDOG=1")
            running.stop()
            hear("STOPPING=1")
