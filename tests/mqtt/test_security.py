import ipaddress
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from softgauge_edge.errors import InputError
from softgauge_edge.sinks.mqtt.publisher import Publisher
from softgauge_edge.terminal.findings import Level
from tests.mqtt.ticks import many, probe, publishing, settings, tick, wait_for_problem
from tests.peers import wait_for
from tests.peers.mosquitto import Mosquitto, Subscriber, program

PASSWORD = "pässword-7c1e"


def issue(folder, name, authority=None, passphrase=None):
    """Writes <name>.crt and <name>.key, for 127.0.0.1. Without an authority, it makes one."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    issuer, signer = authority or (subject, key)
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.BasicConstraints(authority is None, None), critical=True)
        .add_extension(x509.KeyUsage(True, *[False] * 4, authority is None, *[False] * 3), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(
            x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), critical=False
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    lock = serialization.BestAvailableEncryption(passphrase) if passphrase else serialization.NoEncryption()
    (folder / f"{name}.crt").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
    return subject, key


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    authority = issue(folder, "ca")
    issue(folder, "broker", authority)
    issue(folder, "client", authority)
    issue(folder, "locked", authority, passphrase=b"secret")
    issue(folder, "other")
    (folder / "password").write_text(PASSWORD + "\n")
    (folder / "wrong").write_text(PASSWORD[::-1])
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", folder / "users", "edge", PASSWORD], check=True)
    return folder


@pytest.fixture(scope="module")
def broker(folder):
    files = {"cafile": "ca.crt", "certfile": "broker.crt", "keyfile": "broker.key", "password_file": "users"}
    options = [f"{option} {folder / name}" for option, name in files.items()]
    with Mosquitto(folder, *options, "require_certificate true", "allow_anonymous false") as running:
        running.url = running.url.replace("mqtt:", "mqtts:")
        yield running


def login(folder, **changes):
    files = {"ca_file": "ca.crt", "certificate_file": "client.crt", "key_file": "client.key"}
    files |= {"password_file": "password", **changes}
    return {"username": "edge", **{key: folder / name for key, name in files.items() if name}}


def test_tls_with_a_client_certificate_and_systemd_credentials(broker, folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(folder))
    keys = login(folder, key_file=None, password_file=None)
    keys |= {"key_credential": "client.key", "password_credential": "password", "format": "json-batch"}
    with Subscriber(broker) as subscriber, publishing(broker.url, tmp_path, **keys) as publisher:
        publisher.publish(tick(1, many(2000)))
        assert len(wait_for(lambda: subscriber.json("plant/values"))[0]) == 2000
    assert probe(settings(broker.url, **keys)).text.endswith("verified TLS, as edge.")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ca_file": "other.crt"}, "other.crt is the authority that issued it"),
        ({"ca_file": None}, "Set mqtt.ca_file"),
        ({"certificate_file": None, "key_file": None}, "certificate_file"),
        ({"certificate_file": "other.crt", "key_file": "other.key"}, "certificate_file"),
        ({"password_file": "wrong"}, "refused the connection: Not authorized. Check mqtt.username"),
    ],
)
def test_failed_handshake_names_its_remedy(broker, folder, changes, words):
    finding = probe(settings(broker.url, **login(folder, **changes)))
    assert finding.level == Level.FAIL and words in finding.text


def test_certificate_of_another_host_is_refused(broker, folder):
    finding = probe(settings(broker.url.replace("127.0.0.1", "localhost"), **login(folder)))
    assert finding.level == Level.FAIL and "Hostname mismatch" in finding.text and "mqtt.url" in finding.text


def test_certificates_made_as_mosquittos_manual_says_are_accepted(tmp_path):
    """They have no extensions, which Python refuses from 3.13 on unless it is told otherwise."""
    for command in (
        "req -new -x509 -days 1 -extensions v3_ca -keyout ca.key -out ca.crt -nodes -subj /CN=plant",
        "genrsa -out server.key 2048",
        "req -out server.csr -key server.key -new -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 1",
    ):
        subprocess.run([program("openssl"), *command.split()], cwd=tmp_path, check=True, capture_output=True)
    with Mosquitto(tmp_path, f"certfile {tmp_path}/server.crt", f"keyfile {tmp_path}/server.key") as broker:
        finding = probe(settings(f"mqtts://localhost:{broker.port}", ca_file=tmp_path / "ca.crt"))
    assert finding.level == Level.OK, finding.text


def test_password_reaches_no_log_and_no_report(broker, folder, tmp_path, caplog):
    caplog.set_level("DEBUG")
    with publishing(
        broker.url, tmp_path, connected=False, **login(folder, password_file="wrong")
    ) as publisher:
        wait_for_problem(publisher, "Not authorized")
        assert PASSWORD[::-1] not in caplog.text + repr(publisher.report())


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ca_file": "absent"}, "ca_file: cannot load"),
        ({"ca_file": "password"}, "ca_file: cannot load"),
        ({"key_file": "other.key"}, "belong together"),
        ({"certificate_file": "locked.crt", "key_file": "locked.key"}, "no passphrase"),
        ({"password_file": "absent"}, "Cannot read the password"),
    ],
)
def test_unusable_file_is_refused_at_the_start(folder, tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        Publisher(settings("mqtts://127.0.0.1", **login(folder, **changes)), tmp_path)
