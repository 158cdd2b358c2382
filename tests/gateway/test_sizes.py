"""A node-opcua server that takes small messages only, whether it says so or not, or few items."""

import asyncio
import time

import pytest
from click.testing import CliRunner

from softgauge_edge.cli import main
from softgauge_edge.sources.opcua import nodes
from softgauge_edge.sources.opcua.connection import connect
from softgauge_edge.sources.opcua.history import read_pages
from softgauge_edge.sources.opcua.settings import OpcuaSettings, Server
from tests.peers.opcua import OpcuaServer, node
from tests.peers.proxy import Proxy

NAMES = [f"Unit1.Boiler.Mills.OutletTemperature.{n}" for n in range(400)]
PAST = [[round(time.time()) - 3000 + n, n] for n in range(1500)]


@pytest.fixture(scope="module", params=["stated", "hidden"])
def narrow(request, tmp_path_factory):
    tags = {name: {"value": 1, "description": 100 * "x"} for name in NAMES} | {"old": {"history": PAST}}
    options = {"message_size": 16384, "hide_message_size": request.param == "hidden", "policies": []}
    with OpcuaServer(tmp_path_factory.mktemp("narrow"), tags, **options) as server:
        yield server


def test_tags_are_browsed_checked_and_subscribed_to(narrow, gateway, scada, sensor):
    sensors = {f"s{n}": sensor(dict.fromkeys(NAMES[n::2], 1), period=0.5) for n in range(2)}
    running = gateway(narrow.port, sensors, NAMES)
    browsed = CliRunner().invoke(main, ["browse", str(running.path), "mills", "--limit", "1"])
    assert "# 400 of 401 variables match." in browsed.output
    checked = CliRunner().invoke(main, ["check", "--quiet", str(running.path)])
    assert checked.exit_code == 0, checked.output
    with running:
        for name in sensors:
            scada.expect(name, quality="good", value=200)


def test_history_comes_whole_in_smaller_pages_whose_size_is_kept(narrow, tmp_path):
    async def read():
        async with connect(
            Server(OpcuaSettings(endpoint=narrow.endpoint, security="none")), tmp_path
        ) as client:
            [old] = await nodes.resolve(client, [node("old")])
            pages = read_pages(client, old, PAST[0][0] * 10**9, time.time_ns())
            return [value async for page in pages for value in page.values], client.sizes["history"]

    values, size = asyncio.run(read())
    assert values == list(range(1500))
    assert 100 < size < 1500


def test_a_cap_on_a_subscriptions_items_is_met_with_more_subscriptions(tmp_path, gateway, scada, sensor):
    names = NAMES[:60]
    with OpcuaServer(tmp_path, dict.fromkeys(names, 1), policies=[]) as server, Proxy(server.port) as link:
        server.set_capabilities(maxMonitoredItemsPerSubscription=24, maxMonitoredItems=50)
        running = gateway(link.port, {"s": sensor(dict.fromkeys(names, 1))}, names)
        checked = CliRunner().invoke(main, ["check", "--quiet", str(running.path)])
        assert "and 7 more (BadTooManyMonitoredItems)" in checked.output
        with running:
            running.logged("BadTooManyMonitoredItems")
            server.set_capabilities(maxMonitoredItems=1000)
            scada.expect("s", quality="good", value=60)
            # The fourth showed that the cap was the server's.
            assert (server.counts()["subscriptions"], server.counts()["items"]) == (4, 60)

            before = server.counts()
            link.cut()
            scada.expect("s", quality="bad")
            server.set({names[0]: 2, names[-1]: 3})
            link.mend()
            scada.expect("s", quality="good", value=63)
            assert server.made_since(before) == (0, 0)
            assert scada.good_values("s") == {60, 63}

            server.mute_last_subscription()
            server.set({names[-1]: 4})
            running.logged("has gone silent")
            scada.expect("s", quality="good", value=64)
