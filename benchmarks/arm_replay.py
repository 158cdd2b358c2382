"""Runs a sensor over saved ticks with the gateway's packages alone. `arm.py` starts it on both processors.

Usage: arm_replay.py SENSOR TICKS.npz RESULT.npz [LIBRARY_FOLDER]
"""

import platform
import sys
from pathlib import Path


def replay(model: str, ticks: str, result: str) -> None:
    import numpy as np

    from softgauge_edge.engine.core import Binding, Engine
    from softgauge_edge.engine.grid import Block
    from softgauge_edge.sensor.file import load_sensor

    sensor, saved = load_sensor(Path(model)), np.load(ticks)
    columns = {str(tag): column for column, tag in enumerate(saved["tags"])}
    block = Block(1, saved["values"], np.zeros(saved["values"].shape, dtype=bool))
    estimates = Engine([Binding("sensor", sensor, columns, columns)], block.first).run(block)
    numbers = np.hstack([estimates.value, estimates.lower, estimates.upper])
    np.savez(result, numbers=numbers, reasons=estimates.reason, machine=platform.machine())


if __name__ == "__main__":
    sys.path += sys.argv[4:]
    replay(*sys.argv[1:4])
