"""Faults of the outbox's file, and of the process that writes it."""

import json
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from random import Random

import pytest

from softgauge_edge.sinks.mqtt.outbox import FILE_NAME, Outbox
from tests.mqtt.ticks import many, publishing, store, tick, values, wait_until_empty
from tests.peers import free_port, wait_for


@contextmanager
def process(url, folder, file_limit=0):
    command = [sys.executable, "-m", "tests.mqtt.ticks", url, folder, str(file_limit)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as child:

        def ask(line=""):
            print(line, file=child.stdin)
            return json.loads(child.stdout.readline())

        child.ask = ask
        try:
            yield child
        finally:
            child.kill()


def stored(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        return database.execute("SELECT total(estimates) FROM batches").fetchone()[0]


def on_disk(folder, suffixes="*"):
    with suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in folder.glob(FILE_NAME + suffixes))
    return 0


@pytest.mark.parametrize("keys", [{}, {"format": "sparkplug", "group": "plant", "node": "unit1"}])
def test_what_the_broker_acknowledges_never_reaches_the_disk(broker, tmp_path, keys):
    def files():
        return {path.name: path.read_bytes() for path in tmp_path.glob(FILE_NAME + "*")}

    with publishing(broker.url, tmp_path, **keys) as publisher:
        before = files()
        for number in range(5):
            publisher.publish(tick(number))
            wait_until_empty(publisher, number + 1)
        assert before and files() == before


def test_kill_loses_nothing_committed_and_shows_the_will(broker, subscriber, tmp_path):
    with process(broker.url, tmp_path) as child:
        wait_for(lambda: child.ask()["connected"] and subscriber.on("plant/status"))
        broker.freeze()
        for number in range(10):
            child.ask(number)
        wait_for(lambda: stored(tmp_path) == 200)
    broker.thaw()
    wait_for(lambda: subscriber.json("plant/status")[-1] == {"online": False})
    with publishing(broker.url, tmp_path):
        wait_for(lambda: len(set(values(subscriber, "plant/history/"))) == 200)
        wait_for(lambda: stored(tmp_path) == 0)


@pytest.mark.parametrize("from_the_start", [True, False])
def test_full_disk_stops_neither_live_values_nor_history(broker, subscriber, tmp_path, from_the_start):
    with process(broker.url, tmp_path, file_limit=int(from_the_start)) as child:
        wait_for(lambda: child.ask()["connected"])
        resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        numbers = iter(range(10_000))
        broker.freeze()
        wait_for(lambda: "Cannot write" in child.ask(next(numbers))["outbox"]["problem"])
        broker.thaw()
        child.ask(20_000)
        wait_for(lambda: 20_000 in values(subscriber, "plant/value/s0"))
        broker.stop()
        child.ask(20_001)
        wait_for(lambda: (report := child.ask())["backlog"] and not report["connected"])
        broker.start()
        wait_for(lambda: 20_001 in values(subscriber, "plant/history/s0"))
        resource.prlimit(child.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_for(lambda: not child.ask(next(numbers))["outbox"]["problem"])
        assert child.ask()["outbox"]["dropped"] == 0


def test_backlog_on_a_full_disk_is_delivered_and_frees_it(broker, subscriber, tmp_path):
    store(tmp_path, (tick(n, reason=Random(n).randbytes(4000).hex()) for n in range(200)))
    full = on_disk(tmp_path, "")
    with process(broker.url, tmp_path, file_limit=33_000):
        wait_for(lambda: len(set(values(subscriber, "plant/history/"))) == 200)
        wait_for(lambda: on_disk(tmp_path, "") < full / 2, "the file to shrink")


def test_memory_is_bounded_while_the_disk_takes_nothing(tmp_path):
    outbox = Outbox(tmp_path / "absent" / FILE_NAME, 100_000)
    for number in range(1000):
        outbox.put(outbox.new_key(), tick(number))
        outbox.commit()
    report = outbox.report()
    assert report.size <= 100_000
    assert report.estimates + report.dropped == 1000
    assert outbox.after(0)[1].value == [report.dropped]


@pytest.mark.parametrize("offset", [0, 40_960], ids=["header", "middle"])
def test_corrupt_file_is_set_aside(broker, subscriber, tmp_path, offset):
    store(tmp_path, map(tick, range(1000)))
    with (tmp_path / FILE_NAME).open("r+b") as file:
        file.seek(offset)
        file.write(b"\xaa" * 8192)
    with publishing(broker.url, tmp_path) as publisher:
        publisher.publish(tick(5000))
        assert wait_for(lambda: values(subscriber, "plant/value/nox")) == [5000]
        wait_for(lambda: not publisher.report().outbox.estimates)
    assert (tmp_path / "outbox.corrupt").exists()
    assert stored(tmp_path) == 0


def test_damaged_row_is_dropped_and_not_sent_wrong(broker, subscriber, tmp_path):
    store(tmp_path, map(tick, range(3)))
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database, database:
        key, body = database.execute("SELECT key, body FROM batches LIMIT 1 OFFSET 1").fetchone()
        database.execute("UPDATE batches SET body = ? WHERE key = ?", (body[:30] + b"?" + body[31:], key))
    with publishing(broker.url, tmp_path) as publisher:
        wait_until_empty(publisher, 2)
        assert publisher.report().outbox.dropped == 1
    wait_for(lambda: values(subscriber, "plant/history/nox") == [0, 2])


def test_cap_drops_the_oldest_counts_them_and_gives_space_back(broker, subscriber, tmp_path):
    sensors, keys = many(100, period=0.05), {"outbox_mb": 0.2, "backlog_rate": 10**6}
    with publishing(f"mqtt://127.0.0.1:{free_port()}", tmp_path, connected=False, **keys) as publisher:
        for number in range(100):
            publisher.publish(tick(number, sensors))
    outbox, full = publisher.report().outbox, on_disk(tmp_path)
    assert outbox.dropped > 0
    assert outbox.estimates + outbox.dropped == 10_000
    assert 100_000 < full <= 200_000
    with publishing(broker.url, tmp_path, **keys) as publisher:
        wait_until_empty(publisher, outbox.estimates)
        wait_for(lambda: on_disk(tmp_path, "") < full / 2, "the file to shrink")
    wait_for(lambda: values(subscriber, "plant/history/s0") == list(range(outbox.dropped // 100, 100)))
