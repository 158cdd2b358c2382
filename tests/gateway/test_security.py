"""Certificates and passwords, against a node-opcua server that asks for both."""

import asyncio
import shutil
from datetime import timedelta

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from softgauge_edge.cli import main
from softgauge_edge.errors import InputError
from softgauge_edge.sources.opcua import certificates, nodes
from softgauge_edge.sources.opcua.connection import LinkError, certificate_of, connect, discover
from softgauge_edge.sources.opcua.settings import OpcuaSettings, Server
from softgauge_edge.sources.opcua.values import reading
from tests.peers.opcua import OpcuaServer, node
from tests.peers.proxy import Proxy

PASSWORD = "correct horse"


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    options = {"modes": ["Sign", "SignAndEncrypt"], "users": {"gauge": PASSWORD}, "channel_lifetime": 4}
    with OpcuaServer(tmp_path_factory.mktemp("secure"), {"a": 7, "b": 0}, **options) as server:
        server.drive({"b": "t"}, every=0.05)
        yield server


@pytest.fixture(scope="module")
def lax(tmp_path_factory):
    """It takes passwords in clear, and trusts no client's certificate."""
    options = {"users": {"gauge": PASSWORD}, "clear_passwords": True, "trust_clients": False}
    folder = tmp_path_factory.mktemp("lax")
    with OpcuaServer(folder, {"a": 7}, modes=["None", "SignAndEncrypt"], **options) as server:
        yield server


@pytest.fixture
def password_file(tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    return tmp_path / "password"


def read_a(settings, state_dir, trust=True):
    server = Server(settings)

    async def read():
        if trust and settings.security != "none":
            certificates.pin(server, state_dir, certificate_of(await discover(server), server))
        async with connect(server, state_dir) as client:
            [value] = await nodes.read(client, await nodes.resolve(client, [node("a")]))
            return reading(value)[0]

    return asyncio.run(read())


def trust(running, *arguments, input=None):
    return CliRunner().invoke(main, ["trust", str(running.path), *arguments], input=input)


def test_by_default_only_a_pinned_server_is_read_and_nothing_crosses_in_clear(
    secure, gateway, scada, sensor, password_file
):
    login = {"username": "gauge", "password_file": str(password_file)}
    with Proxy(secure.port, record=True) as link:
        running = gateway(link.port, {"s": sensor({"a": 1, "b": 0})}, "ab", opcua=login)
        del running.config["opcua"]["security"]
        running.write()
        server = Server(OpcuaSettings(endpoint=secure.endpoint))
        with running:
            running.logged("is not trusted yet")
            assert trust(running, input="n\n").exit_code == 1
            assert trust(running, "--fingerprint", "00:11").exit_code == 2
            assert certificates.pinned_certificate(server, running.state_dir) is None
            shown = trust(running, input="y\n").output
            pinned = certificates.pinned_certificate(server, running.state_dir)
            assert certificates.fingerprint(pinned) in shown
            scada.expect("s", quality="good", value=7)
            # Longer than the channel's keys live.
            for _ in range(20):
                scada.expect("s", quality="good")
            assert running.log.count("Receiving") == 1
            assert "SignAndEncrypt" in running.log

            secure.kill()
            shutil.rmtree(secure.folder / "pki")
            secure.start()
            running.logged("is not the trusted one")
            scada.expect("s", quality="bad")
            assert secure.counts()["sessions_ever"] == 0
            offered = certificate_of(asyncio.run(discover(server)), server)
            assert trust(running, "--fingerprint", certificates.fingerprint(offered).lower()).exit_code == 0
            scada.expect("s", quality="good")
    assert PASSWORD.encode() not in link.sent
    assert PASSWORD not in running.log
    assert (running.state_dir / "opcua" / "client-key.pem").stat().st_mode & 0o077 == 0


def test_a_wrong_password_is_named_and_not_tried_again_at_once(secure, tmp_path, password_file, monkeypatch):
    settings = OpcuaSettings(
        endpoint=secure.endpoint, security="sign", username="gauge", password_file=password_file
    )
    assert read_a(settings, tmp_path) == 7
    sessions = secure.counts()["sessions"]
    password_file.write_text("wrong")
    with pytest.raises(LinkError, match=r"refused the login.*then reload") as refusal:
        read_a(settings, tmp_path)
    assert refusal.value.pause >= 30
    assert secure.counts()["sessions"] <= sessions
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    with pytest.raises(LinkError, match="then restart"):
        read_a(replace(settings, password_file=None, password_credential="password"), tmp_path)


def test_no_other_security_is_used_than_the_file_says(lax, secure, tmp_path):
    with pytest.raises(LinkError, match="has no Sign endpoint"):
        read_a(OpcuaSettings(endpoint=lax.endpoint, security="sign"), tmp_path)
    with pytest.raises(LinkError, match="`security`"):
        read_a(OpcuaSettings(endpoint=secure.endpoint, security="none"), tmp_path)


def test_a_password_goes_in_clear_only_where_the_file_allows_it(lax, tmp_path, password_file):
    with Proxy(lax.port, record=True) as link:
        login = {"security": "none", "username": "gauge", "password_file": password_file}
        endpoint = f"opc.tcp://127.0.0.1:{link.port}"
        with pytest.raises(LinkError, match="allow_clear_password"):
            read_a(OpcuaSettings(endpoint=endpoint, **login), tmp_path)
        assert PASSWORD.encode() not in link.sent
        assert lax.counts()["sessions"] == 0
        assert read_a(OpcuaSettings(endpoint=endpoint, allow_clear_password=True, **login), tmp_path) == 7
        assert PASSWORD.encode() in link.sent


def test_a_server_that_does_not_trust_the_gateway_is_told_apart(lax, tmp_path):
    with pytest.raises(LinkError, match=r"Have the server trust .*client\.der"):
        read_a(OpcuaSettings(endpoint=lax.endpoint), tmp_path)


def test_a_certificate_near_its_end_is_warned_of_until_it_is_renewed(tmp_path, monkeypatch):
    settings = OpcuaSettings(endpoint="opc.tcp://127.0.0.1:4840")
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "LIFETIME", timedelta(days=60))
        [warning] = certificates.expiry_warnings([Server(settings)], tmp_path)
    assert "trust --renew" in warning
    certificates.client_identity(settings, tmp_path, renew=True)
    assert certificates.expiry_warnings([Server(settings)], tmp_path) == []


def test_a_password_comes_from_a_systemd_credential(tmp_path, password_file, monkeypatch):
    settings = OpcuaSettings(
        endpoint="opc.tcp://127.0.0.1:4840", username="u", password_credential="password"
    )
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    with pytest.raises(InputError, match="LoadCredential=password"):
        settings.read_password()
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert settings.read_password() == PASSWORD
    assert PASSWORD not in repr(settings)


def test_a_server_without_discovery_is_trusted_from_a_file(tmp_path, gateway, scada, sensor, password_file):
    options = {"modes": ["SignAndEncrypt"], "policies": ["Basic256Sha256"], "users": {"gauge": PASSWORD}}
    with OpcuaServer(tmp_path, {"a": 7}, no_discovery=True, **options) as server:
        login = {"security": "encrypt", "username": "gauge", "password_file": str(password_file)}
        running = gateway(server.port, {"s": sensor({"a": 1})}, "a", opcua=login)
        refused = trust(running, "--yes")
        assert refused.exit_code == 2 and "--server FILE" in refused.output
        its_own = str(server.folder / "pki/own/certs/certificate.pem")
        assert trust(running, "--server", its_own, "--fingerprint", "00").exit_code == 2
        assert trust(running, "--server", its_own, "--server", its_own).exit_code == 2
        assert not (running.state_dir / "opcua/server.der").exists()

        another = certificates.own_identity(tmp_path, "server", False).path
        assert trust(running, "--server", str(another)).exit_code == 0
        with running:
            running.logged("present certificate")
            assert trust(running, "--server", its_own).exit_code == 0
            scada.expect("s", quality="good", value=7)
        assert "Basic256Sha256" in (running.state_dir / "opcua/server.json").read_text()
