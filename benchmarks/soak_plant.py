"""The soak's simulated tags and its sensors, and a replay of them that does not use the engine.

The tags step once a second, ahead of the tick by one sampling and one publishing interval, the server's
writing interval and 50 ms for the way. A fault or a busy machine can make a step late, so the replay goes by
when each passed on the wire. A good estimate must equal it exactly.
"""

import math
import struct
from bisect import bisect_left
from itertools import product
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
    server.drive(steps, WRITING_MS / 1000)


class Wire:
    """When each step of a source's tags reached one gateway, by the bytes that its proxy passed on."""

    OLDEST = 30
    """Seconds for which a step can be on its way."""

    def __init__(self, link, source):
        self._given, self._taken = {}, {}
        asked = [when for when, _ in link.requests]
        for when, data in link.answers:
            for step in range(int(when) - self.OLDEST, int(when) + 2):
                # The last bits of a sine differ between languages.
                if struct.pack("<d", _true_value(SOURCES[source][0], step))[2:] in data:
                    self._given.setdefault(step, when)
                    # A gateway that has read a report asks for the next.
                    following = bisect_left(asked, when)
                    self._taken.setdefault(step, asked[following] if following < len(asked) else math.inf)

    def steps_at(self, tick):
        """Those that the gateway can have had: one, unless a step came about as the tick fell."""
        steps = []
        for step in range(tick + 1, tick - self.OLDEST, -1):
            if self._given.get(step, math.inf) < tick + WAY_MS / 1000:
                steps.append(step)
                if self._taken[step] < tick:
                    break
        return steps


def lateness(estimate, wires):
    """By how many steps its newest reading is late, or None if no replay of the wires gives its value."""
    window, weights = SENSORS[estimate["sensor"]]
    tick, reach = estimate["time"] // 1000, window + max(lag for _, lag in weights)
    parts = []
    for source in sources_of(estimate["sensor"]):
        own = {(tag, lag): weight for (tag, lag), weight in weights.items() if tag in SOURCES[source]}
        choices = [wires[source].steps_at(past) for past in range(tick, tick - reach, -1)]
        parts.append({(_replay(window, own, steps), tick - steps[0]) for steps in product(*choices)})
    replays = (zip(*each, strict=True) for each in product(*parts))
    fitting = (max(late) for values, late in replays if abs(estimate["value"] - sum(values)) < 1e-4)
    return min(fitting, default=None)


def _replay(window, weights, steps):
    return sum(
        weight * median(_true_value(tag, step) for step in steps[lag : lag + window])
        for (tag, lag), weight in weights.items()
    )


def _true_value(tag, step):
    return SETPOINT if tag == "setpoint" else WAVES[tag][0] + 20 * math.sin(WAVES[tag][1] * step)
