import pytest

import softgauge_trainer
from tests.report.boiler import SETTINGS, readings


@pytest.fixture(scope="session")
def sensor():
    return softgauge_trainer.train(readings(), "NOx", **SETTINGS)
