"""A lab result under [tags] would be taken for a sample drawn at the moment when it was typed in."""

from softgauge_edge.sensor.spec import Sensor

MARGIN = 2
"""Half-widths of the 90 % interval, past which a measurement disagrees. One alone would at every tenth."""
ADVICE = "Give the sensor a `reference` with a `node` and a `time_node`, or send results by MQTT."


def takes_lab_results(spec: Sensor) -> bool:
    """Whether its references are occasional, and known only some time after their sampling."""
    reference = spec.reference
    return reference is not None and reference.kind == "laboratory" and reference.delay > 1
