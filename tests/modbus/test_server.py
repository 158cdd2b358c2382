"""The Modbus server, read by mbpoll."""

import math
import socket
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from softgauge_edge.adapters import check_sink, open_sink
from softgauge_edge.config import Config
from softgauge_edge.engine.quality import REASONS
from softgauge_edge.errors import InputError
from softgauge_edge.settings.tomlfile import convert
from softgauge_edge.sinks.modbus import registers, server
from softgauge_edge.sinks.modbus.settings import ModbusSettings
from softgauge_edge.sinks.sink import SinkContext
from softgauge_edge.terminal.findings import Level
from tests.docs.manual import page
from tests.mqtt.ticks import NOX, O2, many, tick
from tests.peers import free_port, wait_for
from tests.peers.mbpoll import Refused, mbpoll

SENSORS = replace(NOX, register=100), replace(O2, register=110)
TWELVE = tuple(replace(channel, register=10 * row) for row, channel in enumerate(many(12)))


@contextmanager
def serving(channels=SENSORS, **keys):
    port = free_port()
    sink = open_sink(ModbusSettings(listen=f"127.0.0.1:{port}", **keys), SinkContext(Path()))
    sink.start(channels)
    try:
        wait_for(lambda: sink.report().connected)
        yield sink, port
    finally:
        sink.close()


def block(port, first):
    return [*mbpoll(port, first, 3, "3:float", "-B"), *mbpoll(port, first + 6, 4)]


def is_bad(found, reason):
    return all(map(math.isnan, found[:3])) and found[3:5] == [0, reason]


def request(address, count, function=4, number=1):
    return struct.pack(">HHHBBHH", number, 0, 6, 1, function, address, count)


def dial(port):
    return socket.create_connection(("127.0.0.1", port), 60)


def configuration(registers, **modbus):
    sensors = [{"name": f"s{n}", "model": "m.onnx", "register": at} for n, at in enumerate(registers)]
    table = {"state_dir": "state", "opcua": {"endpoint": "opc.tcp://127.0.0.1:4840"}, "sensors": sensors}
    return convert({**table, "modbus": {"listen": "127.0.0.1:5020", **modbus}}, Config, Path())


def test_each_sensor_has_ten_registers_under_both_functions():
    with serving() as (sink, port):
        assert is_bad(block(port, 100), registers.NO_ESTIMATE)
        sink.publish(tick(41, SENSORS))
        assert block(port, 100) == [41, 40, 43, 2, 0, 1, pytest.approx(0, abs=30)]
        sink.publish(tick(42, SENSORS, "uncertain", "held:Load"))
        assert block(port, 110)[:6] == [42.001, 41.001, 44.001, 1, REASONS["held"].number, 2]
        assert mbpoll(port, 104, 5, "4", "-a", 247) == mbpoll(port, 104, 5, "3")
        sink.publish(tick(43, SENSORS, "bad", "not_running"))
        assert is_bad(block(port, 100), REASONS["not_running"].number)


def test_low_word_comes_first_on_request():
    with serving(word_order="low-first") as (sink, port):
        sink.publish(tick(41, SENSORS))
        assert mbpoll(port, 110, 3, "4:float") == [41.001, 40.001, 43.001]


def test_expired_estimate_is_bad_and_shows_its_age():
    image = registers.Registers(high_first=True)
    image.announce(SENSORS)
    image.write(tick(1, SENSORS), now=1000)
    assert image.read(106, 4, now=1065) == [2, 0, 1, 65]
    assert image.read(100, 10, now=1065.1) == [*[0x7FC0, 0] * 3, 0, registers.EXPIRED, 1, 65]
    assert image.read(109, 1, now=10**6) == [65535]
    image.write(replace(tick(2, SENSORS), value=[1e39, 1.0]), now=2000)
    assert image.read(106, 2, now=2000) == [0, REASONS["model_failed"].number]


def test_the_manual_lists_every_reason_number_once():
    numbers = {code or "none": reason.number for code, reason in REASONS.items()}
    numbers |= {"no estimate yet": registers.NO_ESTIMATE, "expired": registers.EXPIRED}
    text = page("scada.md").replace("`", "")
    assert len(set(numbers.values())) == len(numbers)
    assert [code for code, number in numbers.items() if f"| {number} | {code} |" not in text] == []


@pytest.mark.parametrize(("kind", "written"), [("4", [7]), ("4", [7, 8]), ("0", [1])])
def test_write_is_refused(kind, written):
    with serving() as (sink, port):
        sink.publish(tick(41, SENSORS))
        with pytest.raises(Refused, match="Illegal function"):
            mbpoll(port, 100, 1, kind, write=written)
        assert block(port, 100)[0] == 41


def test_a_gap_reads_as_a_bad_sensor_and_a_reload_moves_a_block():
    with serving() as (sink, port):
        sink.publish(tick(41, SENSORS))
        sink.announce([replace(NOX, register=100), replace(O2, register=120)])
        for address, count in [(99, 2), (121, 10), (100, 31), (130, 1), (65535, 1)]:
            with pytest.raises(Refused, match="Illegal data address"):
                mbpoll(port, address, count)
        assert block(port, 120)[0] == 41.001
        assert is_bad(block(port, 110), 202)
        across = mbpoll(port, 100, 15, "3:float", "-B")
        assert (across[0], across[10]) == (41, 41.001) and math.isnan(across[5])


@pytest.mark.parametrize("order", [["-B"], []])
def test_a_gap_of_any_other_length_is_nan_wherever_it_is_read(order):
    with serving([replace(NOX, register=100), replace(O2, register=117)]) as (sink, port):
        sink.publish(tick(41, SENSORS))
        assert mbpoll(port, 100, 27)[6::17] == [2, 2]
        for first in (110, 111):
            assert all(map(math.isnan, mbpoll(port, first, 3, "3:float", *order)))


def test_host_that_is_not_listed_is_refused():
    with serving(allow=("127.0.0.2", "127.0.1.0/24")) as (sink, port):
        with pytest.raises(Refused):
            mbpoll(port, 100)
        with socket.create_connection(("127.0.0.1", port), 60, ("127.0.1.9", 0)) as listed:
            listed.sendall(request(106, 1))
            assert listed.recv(99) == bytes.fromhex("0001 0000 0005 01 04 02 0000")
        assert (sink.report().refused, sink.report().requests) == (1, 1)


def test_one_read_never_mixes_two_ticks():
    done, seen = threading.Event(), set()
    with serving(TWELVE) as (sink, port), dial(port) as client, client.makefile("rb") as answers:

        def ticks():
            while not done.wait(0.0001):
                sink.publish(tick(len(seen), TWELVE))

        sink.publish(tick(0, TWELVE))
        threading.Thread(target=ticks).start()
        try:
            while len(seen) < 200:
                client.sendall(request(0, 120))
                blocks = list(struct.iter_unpack(">3f4H", answers.read(249)[9:]))
                assert len({(int(b[0]), round(b[1] + 1), b[5]) for b in blocks}) == 1
                seen.add(blocks[0][5])
        finally:
            done.set()


def test_stuck_idle_and_garbled_clients_keep_nobody_out(caplog):
    with serving(TWELVE) as (sink, port), ExitStack() as stack:
        for _ in range(server.MOST_CLIENTS + 2):
            stack.enter_context(dial(port)).sendall(b"\0\1\0")
        deaf = stack.enter_context(dial(port))
        deaf.setblocking(False)
        with suppress(BlockingIOError):
            deaf.send(request(0, 120) * 2000)
        random = Random(1)
        for _ in range(200):
            body = bytes([1, random.choice([3, 4, random.randrange(256)])]) + random.randbytes(
                random.randrange(7)
            )
            with dial(port) as client:
                client.sendall(struct.pack(">HHH", 7, 0, len(body)) + body)
                assert client.recv(300)[:2] == b"\0\7"
        with dial(port) as client:
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        sink.publish(tick(41, TWELVE))
        assert block(port, 0)[0] == 41
        assert sink.report().clients <= server.MOST_CLIENTS
    assert not [record for record in caplog.records if record.exc_info]


@pytest.mark.parametrize(
    ("registers", "keys", "words"),
    [
        ([100, 109], {}, "'s0' (100 to 109) and 's1' (from 109) overlap"),
        ([65527], {}, "at most 65526"),
        ([None], {}, "would serve nothing"),
        ([0], {"listen": "0.0.0.0:5020"}, "name its clients"),
        ([0], {"listen": "5020"}, "must look like"),
        ([0], {"allow": ["plc"]}, "got 'plc'"),
    ],
)
def test_mistake_is_a_configuration_error(registers, keys, words):
    with pytest.raises(InputError) as refusal:
        configuration(registers, **keys)
    assert words in str(refusal.value)


def test_check_prints_the_map_and_fails_a_taken_port(tmp_path):
    free = ModbusSettings(listen=f"127.0.0.1:{free_port()}")
    port, nox, absent = check_sink(free, tmp_path, [SENSORS[0], O2])
    assert nox.text == (
        "value 100-101, lower 102-103, upper 104-105, quality 106, reason 107, beat 108, age 109. In mg/m³."
    )
    assert (port.level, absent.level, "not serve o2" in absent.text) == (Level.OK, Level.WARN, True)
    with serving() as (_, port):
        taken = ModbusSettings(listen=f"127.0.0.1:{port}")
        assert next(check_sink(taken, tmp_path, SENSORS)).level == Level.FAIL
        with pytest.raises(InputError, match="Choose a free port"):
            open_sink(taken, SinkContext(tmp_path))


def test_service_loads_no_output_that_is_not_configured():
    program = "import sys, softgauge_edge.service.gateway; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"paho", "pymodbus", "softgauge_edge.sinks.mqtt.publisher"} & set(loaded)
