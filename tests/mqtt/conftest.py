import pytest

from tests.peers.mosquitto import Mosquitto, Subscriber


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path, persistent=True) as running:
        yield running


@pytest.fixture
def subscriber(broker):
    with Subscriber(broker) as listening:
        yield listening
