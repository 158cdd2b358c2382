import pytest

from softgauge_edge.errors import InputError
from tests.mqtt.ticks import settings

CLEAR = "mqtt://127.0.0.1"


@pytest.mark.parametrize(
    ("url", "address"),
    [
        (CLEAR, ("127.0.0.1", 1883)),
        ("mqtts://localhost/", ("localhost", 8883)),
        ("mqtt://[::1]:9", ("::1", 9)),
    ],
)
def test_url_gives_the_address(url, address):
    assert settings(url).address == address


@pytest.mark.parametrize(
    ("url", "keys", "words"),
    [
        *[
            (url, {}, "must look like")
            for url in ["localhost", "http://x", "mqtt://", "mqtt://x:y", "mqtt://a..b"]
        ],
        (CLEAR, {"username": "edge", "password_file": "p"}, "in clear"),
        (CLEAR, {"ca_file": "ca.crt"}, "no effect"),
        ("mqtts://localhost", {"key_file": "k"}, "needs its certificate_file"),
        *[(CLEAR, {"topic_prefix": prefix}, "topic_prefix") for prefix in ["", "a/#", "a/", "$SYS", "a\0"]],
        (CLEAR, {"format": "sparkplug", "group": "g"}, "needs group and node"),
        (CLEAR, {"format": "sparkplug", "group": "g", "node": "a/b"}, "node must be"),
        (CLEAR, {"primary_host": "scada"}, "only for"),
        (CLEAR, {"keepalive": "0s"}, "keepalive"),
        (CLEAR, {"outbox": 5}, "Did you mean 'outbox_mb'"),
    ],
)
def test_unsound_setting_is_refused(url, keys, words):
    with pytest.raises(InputError, match=words):
        settings(url, **keys)


def test_password_in_the_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="password_file") as refusal:
        settings("mqtts://edge:hunter2@localhost")
    assert "hunter2" not in str(refusal.value)


def test_clear_password_can_be_allowed():
    assert settings(CLEAR, username="edge", password_file="p", allow_clear_password=True).has_password
