"""The gateway's OPC UA server, as node-opcua's client finds it."""

import asyncio
import math
import socket
import struct
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest
from asyncua import Client, ua
from click.testing import CliRunner

from softgauge_edge.adapters import check_sink, open_sink
from softgauge_edge.cli import main
from softgauge_edge.config import load_config
from softgauge_edge.errors import InputError
from softgauge_edge.sinks import latest
from softgauge_edge.sinks.batch import Batch, Channel
from softgauge_edge.sinks.opcua_server import admission, trust
from softgauge_edge.sinks.sink import SinkContext
from softgauge_edge.sources.opcua import certificates
from tests.peers import free_port, wait_for
from tests.peers.mosquitto import program
from tests.peers.opcua import PeerError
from tests.peers.opcua_client import OpcuaClient

NOX, ODD = Channel("nox", "mg/m³", "m1", 60), Channel("nox.Value", "%", "m2", 60)
NOON = 1_750_000_000


def tick(value, quality="good", reason="", channels=(NOX, ODD), second=0):
    numbers = [[value + step + 100 * n for n in range(len(channels))] for step in (0, -1, 1, 0.5)]
    words = [[word] * len(channels) for word in (quality, reason, ("held:a", "aged"))]
    return Batch(channels, (NOON + second) * 10**9, *numbers[:3], *words[:2], numbers[3], words[2])


class Edge:
    def __init__(self, folder, **keys):
        self.path, self.port = folder / "gateway.toml", free_port()
        self.path.write_text(
            'state_dir = "state"\nopcua = { endpoint = "opc.tcp://127.0.0.1:1", security = "none" }\n'
            f'[opcua_server]\nlisten = "127.0.0.1:{self.port}"\n'
            + "".join(f'{key} = "{value}"\n' for key, value in keys.items())
        )
        self.config = load_config(self.path)
        self.url = self.config.opcua_server.url

    @contextmanager
    def serving(self, channels=(NOX, ODD)):
        self.server = open_sink(self.config.opcua_server, SinkContext(self.config.state_dir))
        self.server.start(channels)
        try:
            wait_for(lambda: self.server.report().connected)
            yield self
        finally:
            self.server.close()

    def trust(self, *arguments, input=None):
        return CliRunner().invoke(main, ["trust", str(self.path), *arguments], input=input)

    def checked(self):
        return " ".join(
            each.text for each in check_sink(self.config.opcua_server, self.config.state_dir, [NOX])
        )


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with OpcuaClient(tmp_path_factory.mktemp("scada")) as client:
        yield client


@pytest.fixture
def open_edge(tmp_path, client):
    with Edge(tmp_path, security="none").serving() as edge:
        client.connect(edge.url, "None")
        yield edge
        client.disconnect()


def shown(client, *names):
    return [(each["value"], each["status"]) for each in client.read(*names)]


def arrives(client, name, **fields):
    def fits(each):
        return each["name"] == name and all(each[key] == value for key, value in fields.items())

    wait_for(lambda: any(map(fits, client.seen())), f"{name} with {fields}", 20)


def test_each_quality_has_its_status_and_a_bad_or_expired_estimate_has_no_value(
    open_edge, client, monkeypatch
):
    server, names = open_edge.server, [f"nox.{field}" for field in ("Value", "Lower", "Quality", "Reason")]
    assert shown(client, *names)[::2] == [(None, "BadWaitingForInitialData"), ("bad", "Good")]
    client.monitor("nox.Value", deadband=50)
    server.publish(tick(40.0))
    arrives(client, "nox.Value", value=40, status="Good", type="Double", time=1000 * NOON)
    others = ["nox.Upper", "nox.Uncorrected", "nox.Flags", "nox.Beat", "nox.Value.EngineeringUnits"]
    assert [value for value, _ in shown(client, *others)] == [41, 40.5, "held:a;aged", 1, "mg/m³"]
    assert shown(client, "nox.Value.Value") == [(140, "Good")]

    server.publish(tick(40.0, "uncertain", "held:a"))
    arrives(client, "nox.Value", value=40, status="Uncertain")
    assert shown(client, *names)[1:] == [(39, "Uncertain"), ("uncertain", "Good"), ("held:a", "Good")]
    server.publish(tick(math.nan, "bad", "unavailable:a"))
    arrives(client, "nox.Value", value=None, status="Bad")
    server.publish(tick(41.0))
    arrives(client, "nox.Value", value=41, status="Good")
    monkeypatch.setattr(latest, "GRACE", -60)
    assert shown(client, *names, "nox.Beat") == [
        *2 * [(None, "BadNoCommunication")],
        *[(value, "Good") for value in ("bad", "expired", 4)],
    ]
    arrives(client, "nox.Value", value=None, status="BadNoCommunication")

    assert client.write("nox.Value", 1) == "BadNotWritable"
    sensors = client.browse(client.browse()["Sensors"])
    assert list(sensors) == ["nox", "nox.Value"]
    assert client.browse(sensors["nox"])["Beat"] == "nox.Beat"


def test_a_monitored_item_outlives_reloads_and_a_restart(tmp_path, client):
    edge = Edge(tmp_path, security="none")
    with edge.serving():
        index = client.connect(edge.url, "None", reconnect=True)
        client.monitor("nox.Value")
        edge.server.publish(tick(1.0))
        arrives(client, "nox.Value", value=1)
        edge.server.announce([ODD])
        arrives(client, "nox.Value", value=None, status="BadNodeIdUnknown")
        assert list(client.browse("Sensors/")) == ["nox.Value"]
        channels = (Channel("nox", "ppm", "m3", 30), Channel("new", "", "m4", 30))
        edge.server.announce(channels)
        edge.server.publish(tick(2.0, channels=channels))
        arrives(client, "nox.Value", value=2, status="Good")
        assert shown(client, "new.Value", "nox.Value.EngineeringUnits") == [(102, "Good"), ("ppm", "Good")]
    with edge.serving((ODD, NOX)):
        edge.server.publish(tick(3.0))
        arrives(client, "nox.Value", value=3, status="Good")
        assert client.connect(edge.url, "None") == index
        client.disconnect()


def test_by_default_only_a_pinned_client_reads_and_only_encrypted(tmp_path, client):
    with Edge(tmp_path).serving() as edge:
        edge.server.publish(tick(7.0))
        assert "No client has tried" in edge.trust().output
        assert "0 trusted" in edge.checked()
        with pytest.raises(PeerError):
            client.connect(edge.url)
        assert "turned away" in edge.server.report().warning
        fingerprint = certificates.fingerprint(trust.Clients(edge.config.state_dir).refused()[0])
        assert "turned away: 1" in edge.trust("--yes").output
        assert edge.trust(input="n\n").exit_code == 1
        with pytest.raises(PeerError):
            client.connect(edge.url)
        assert fingerprint in edge.trust(input="y\n").output
        for policy in ("Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"):
            client.connect(edge.url, policy=policy)
            assert shown(client, "nox.Value") == [(7, "Good")]
        assert edge.server.report().clients == 1

        assert edge.trust("--withdraw", "00").exit_code == 2
        assert edge.trust("--withdraw", fingerprint).exit_code == 0
        wait_for(lambda: edge.server.report().clients == 0)
        assert edge.trust("--client", client.certificate()).exit_code == 0
        assert edge.trust("--client", str(edge.path)).exit_code == 2
        for mode in ("Sign", "None"):
            with pytest.raises(PeerError):
                client.connect(edge.url, mode)
        client.connect(edge.url)
        client.disconnect()

        async def without_security():
            """node-opcua asks only for what is offered. A client that is set up by hand may not."""
            careless = Client(edge.url)
            await careless.connect_sessionless()
            try:
                await careless.create_session()
            finally:
                careless.disconnect_socket()

        with pytest.raises(ua.uaerrors.BadSecurityModeRejected):
            asyncio.run(without_security())
    assert (edge.config.state_dir / "opcua-server" / "server-key.pem").stat().st_mode & 0o077 == 0


def test_nothing_but_reading_is_served_and_other_protocols_are_dropped(open_edge, client):
    async def change():
        async with Client(open_edge.url) as other:
            with pytest.raises(ua.uaerrors.BadServiceUnsupported):
                await other.nodes.objects.add_variable(2, "mine", 1.0)
            with pytest.raises(ua.uaerrors.BadServiceUnsupported):
                await other.delete_nodes([other.get_node("ns=2;s=nox.Value")])

    asyncio.run(change())
    with socket.create_connection(("127.0.0.1", open_edge.port), timeout=20) as web, pytest.raises(OSError):
        for _ in range(2000):
            web.sendall(b"GET / HTTP/1.1\r\n" * 1000)
    assert shown(client, "nox.Quality") == [("bad", "Good")]
    with pytest.raises(InputError, match=r"opcua_server\.listen"):
        open_sink(open_edge.config.opcua_server, SinkContext(open_edge.config.state_dir))


def test_check_says_when_the_certificate_does_not_name_the_address(tmp_path):
    edge = Edge(tmp_path)
    assert "does not name" not in edge.checked()
    edge.path.write_text(edge.path.read_text().replace('listen = "127.0.0.1', 'listen = "localhost'))
    edge.config = load_config(edge.path)
    assert "does not name" in edge.checked()
    assert edge.trust("--clients", "--renew").exit_code == 0
    assert "does not name" not in edge.checked()


def test_a_certificate_for_every_address_names_each_of_them(tmp_path):
    edge = Edge(tmp_path)
    edge.path.write_text(edge.path.read_text().replace('listen = "127.0.0.1', 'listen = "0.0.0.0'))
    settings, state_dir = load_config(edge.path).opcua_server, edge.config.state_dir
    nameless = certificates.own_identity(state_dir / trust.FOLDER, "server", False)
    assert "does not name" in " ".join(trust.identity_warnings(settings, nameless))
    assert edge.trust("--clients", "--renew").exit_code == 0
    own = trust.server_identity(settings, state_dir)
    assert not trust.identity_warnings(settings, own)
    entries = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
    addresses = {each.address for each in entries if each.family == socket.AF_INET}
    assert "127.0.0.1" in addresses
    for address in (each for each in addresses if not each.startswith("169.254.")):
        asking = [
            program("openssl"),
            "x509",
            "-inform",
            "DER",
            "-in",
            own.path,
            "-noout",
            "-checkip",
            address,
        ]
        assert "does match" in subprocess.check_output(asking, text=True)


def test_a_subscription_that_timed_out_says_so_while_another_client_is_served(open_edge, client, tmp_path):
    client.monitor("nox.Value")
    with OpcuaClient(tmp_path) as cut_off:
        cut_off.connect(open_edge.url, "None")
        with pytest.raises(PeerError, match="BadNoSubscription"):
            cut_off.publish()
        lost = cut_off.subscribe_by_hand("nox.Value")
        time.sleep(1.5)
        assert cut_off.publish() == [lost, ["BadTimeout"]]
        with pytest.raises(PeerError, match="BadNoSubscription"):
            cut_off.publish()
    open_edge.server.publish(tick(40.0))
    arrives(client, "nox.Value", value=40, status="Good")


def test_every_notification_has_both_times_and_an_expiry_comes_after_its_estimate(
    open_edge, client, monkeypatch
):
    client.seen()
    client.monitor("nox.Value", "nox.Quality")
    seen = []

    def last(status):
        seen.extend(client.seen())
        return next((each for each in seen if (each["name"], each["status"]) == ("nox.Value", status)), None)

    wait_for(lambda: last("BadWaitingForInitialData"))
    open_edge.server.publish(tick(40.0))
    wait_for(lambda: last("Good"))
    monkeypatch.setattr(latest, "GRACE", -60)
    assert wait_for(lambda: last("BadNoCommunication"))["time"] == 1000 * (NOON + 65)
    assert all(each["time"] and abs(each["server_time"] - each["arrived"]) < 30_000 for each in seen)


def test_no_variable_of_the_server_object_is_null(open_edge, client):
    names = {number: name for number, name in ua.ObjectIdNames.items() if name.startswith("Server_")}
    answers = dict(zip(names.values(), client.read(*names), strict=True))
    assert not [name for name, each in answers.items() if (each["status"], each["type"]) == ("Good", "Null")]
    mandatory = "Auditing ServerCapabilities_LocaleIdArray ServerRedundancy_RedundancySupport"
    mandatory += " ServerDiagnostics_EnabledFlag ServerStatus_SecondsTillShutdown"
    assert [answers[f"Server_{name}"]["value"] for name in mandatory.split()] == [False, ["en"], 0, False, 0]


@pytest.mark.parametrize(("security", "most"), [("encrypt", admission.BEFORE_SESSION), ("none", 4 * 10**6)])
def test_requests_that_are_never_finished_hold_little_memory(tmp_path, client, security, most):
    async def begin_request(each):
        """Send all but the last chunk of four megabytes, with a session where anyone may have one."""
        await each.connect_sessionless()
        if security == "none":
            await each.create_session()
            await each.activate_session()
        protocol = each.uaclient.protocol
        message = protocol._connection.message_to_binary(bytes(4 * 10**6), request_id=99)
        (size,) = struct.unpack("<I", message[4:8])
        protocol.transport.write(message[: len(message) // size * size])
        while protocol.transport and protocol.transport.get_write_buffer_size():
            await asyncio.sleep(0.01)

    async def held(edge):
        with ExitStack() as stack:
            for _ in range(6):
                stack.callback((each := Client(edge.url, timeout=30)).disconnect_socket)
                with suppress(OSError):
                    await begin_request(each)
            await asyncio.sleep(1)
            return [each.unfinished for each in edge.server._admission.connections.copy()]

    with Edge(tmp_path, security=security).serving() as edge:
        sizes = asyncio.run(held(edge))
        assert (
            max(sizes, default=0) <= most
            and sum(sizes) <= admission.MOST_UNFINISHED + admission.LARGEST_CHUNK
        )
        if security == "none":
            assert max(sizes) > 3 * 10**6
            client.connect(edge.url, "None")
            assert shown(client, "nox.Quality") == [("bad", "Good")]
            client.disconnect()
