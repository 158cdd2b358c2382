import itertools

import pytest

from tests.peers import wait_for
from tests.peers.gateway import Gateway
from tests.peers.mosquitto import Mosquitto, Subscriber
from tests.peers.opcua import OpcuaServer, node
from tests.sensors import linear_sensor

PERIOD = 0.2
_numbers = itertools.count()


class Scada(Subscriber):
    def estimates(self, sensor):
        return self.json(f"plant/value/{sensor}")

    def expect(self, sensor, **fields):
        """Wait for a new estimate that has these fields."""
        seen = len(self.estimates(sensor))

        def found():
            newer = self.estimates(sensor)[seen:]
            return next((e for e in newer if all(e[key] == value for key, value in fields.items())), None)

        try:
            return wait_for(found)
        except TimeoutError:
            pytest.fail(f"no estimate of {sensor} with {fields}; the last were {self.estimates(sensor)[-3:]}")

    def good_values(self, sensor):
        return {estimate["value"] for estimate in self.estimates(sensor) if estimate["quality"] == "good"}


class Tags:
    """Tags of one test's own, on a server that tests share."""

    def __init__(self, server):
        self.server, self._prefix = server, f"t{next(_numbers)}."

    def nodes(self, *names):
        return {name: node(self._prefix + name) for name in names}

    def add(self, **tags):
        self.server.add({self._prefix + name: tag for name, tag in tags.items()})
        return self.nodes(*tags)

    def set(self, status="Good", age=0, **values):
        self.server.set({self._prefix + name: value for name, value in values.items()}, status, age)

    def remove(self, name):
        self.server.remove(self._prefix + name)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Its clock is three hours wrong, it takes few operations in a call, and it changes keys often."""
    limits = {"maxMonitoredItemsPerCall": 4, "maxNodesPerRead": 3}
    folder = tmp_path_factory.mktemp("plant")
    with OpcuaServer(folder, skew=-3 * 3600, limits=limits, channel_lifetime=8) as server:
        yield server


@pytest.fixture
def tags(server):
    server.end_subscriptions()  # Those of a gateway that an earlier test killed.
    return Tags(server)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def scada(broker):
    with Scada(broker) as scada:
        yield scada


@pytest.fixture
def sensor(tmp_path):
    def write(weights, period=PERIOD, **fields):
        return linear_sensor(tmp_path / f"{next(_numbers)}.onnx", weights, period=period, **fields)

    return write


@pytest.fixture
def gateway(tmp_path, broker, scada):
    def make(port, sensors, tags, **options):
        return Gateway(tmp_path, f"opc.tcp://127.0.0.1:{port}", broker.url, sensors, tags, **options)

    return make
