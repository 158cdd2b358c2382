"""The soak's simulated tags and its sensors, and a replay of them that does not use the engine.

The tags step once a second, ahead of the tick by one sampling and one publishing interval, the server's
writing interval and 50 ms for the way. So a good estimate must equal the replay exactly.
"""

import math
import re
from itertools import pairwise, product
from statistics import median

from softgauge_edge.sensor.spec import Feature
from tests.sensors import linear_sensor, plain_input

SAMPLING_MS, PUBLISHING_MS, WRITING_MS, WAY_MS = 100, 200, 50, 50
LEAD = (SAMPLING_MS + PUBLISHING_MS + WRITING_MS + WAY_MS) / 1000

# Tag: (level, radians a second). The setpoint stays constant, except when it turns Bad.
WAVES = {"a": (100, 0.7), "b": (200, 1.3), "c": (300, 2.1)}
SETPOINT = 7.0
SOURCES = {"opcua": ["a", "b"], "cems": ["c", "setpoint"]}

# Sensor: (median, {(tag, lag): weight}).
SENSORS = {
    "plain": (1, {("a", 0): 1.0, ("b", 0): -0.5}),
    "lagged": (3, {("b", 0): 1.0, ("b", 2): 0.3, ("c", 1): -0.7}),
    "setpoint": (1, {("c", 0): 1.0, ("setpoint", 0): 2.0, ("setpoint", 1): 1.0}),
}
READS_ONLY = {"opcua": "plain", "cems": "setpoint"}
"""For each source, the sensor that reads no other."""


def sources_of(sensor):
    return [source for source, tags in SOURCES.items() if any(tag in tags for tag, _ in SENSORS[sensor][1])]


def write_sensors(folder, **fields):
    return {
        name: linear_sensor(
            folder / f"{name}.onnx",
            {Feature(input=tag, lag=lag): weight for (tag, lag), weight in weights.items()},
            inputs=[plain_input(tag, window) for tag, _ in weights],
            **fields,
        )
        for name, (window, weights) in SENSORS.items()
    }


def drive(server, tags):
    steps = {
        tag: f"{level} + 20 * Math.sin({rate} * Math.floor(t + {LEAD}))"
        for tag, (level, rate) in WAVES.items()
        if tag in tags
    }
    steps[tags[0]] = f"console.error(`wrote at ${{t}}`), {steps[tags[0]]}"
    server.drive(steps, WRITING_MS / 1000)


def late_ticks(server):
    """The ticks just before which the server did not run, as happens on a busy machine, by its own log."""
    writes = map(float, re.findall(r"^wrote at ([\d.]+)$", (server.folder / "log").read_text(), re.MULTILINE))
    return {
        tick
        for before, after in pairwise(writes)
        if after - before > (WRITING_MS + WAY_MS) / 1000
        for tick in range(math.ceil(before), math.floor(after + LEAD) + 1)
    }


def agrees(estimate, late=None):
    """Whether it equals the replay. Where a tag's source was `late`, the step before is true too."""
    window, weights = SENSORS[estimate["sensor"]]
    tick, reach = estimate["time"] // 1000, window + max(lag for _, lag in weights)
    parts = []
    for source in sources_of(estimate["sensor"]):
        own = {(tag, lag): weight for (tag, lag), weight in weights.items() if tag in SOURCES[source]}
        ticks = range(tick, tick - reach, -1)
        choices = [(past, past - 1) if late and past in late[source] else (past,) for past in ticks]
        parts.append({_replay(window, own, steps) for steps in product(*choices)})
    return any(abs(estimate["value"] - sum(each)) < 1e-4 for each in product(*parts))


def _replay(window, weights, steps):
    return sum(
        weight * median(_true_value(tag, step) for step in steps[lag : lag + window])
        for (tag, lag), weight in weights.items()
    )


def _true_value(tag, step):
    return SETPOINT if tag == "setpoint" else WAVES[tag][0] + 20 * math.sin(WAVES[tag][1] * step)
