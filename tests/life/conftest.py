import itertools

import pytest

from tests.life.bench import Bench
from tests.sensors import linear_sensor


@pytest.fixture
def bench(tmp_path, monkeypatch):
    bench = Bench(tmp_path, monkeypatch)
    yield bench
    bench.kill()


@pytest.fixture
def model(tmp_path):
    numbers = itertools.count()

    def write(weights, period=10.0, **fields):
        return linear_sensor(tmp_path / f"{next(numbers)}.onnx", weights, period=period, **fields)

    return write
