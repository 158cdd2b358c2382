"""Checks that the parts of a sensor's description fit together, and that its buffers fit a gateway."""

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.schedule import past_depth, schedule_of
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.sensor.tags import running_input, tags_of

MAX_FEATURES = 20_000
MAX_BUFFER_CELLS = 20_000_000


def check_consistency(spec: Sensor) -> None:
    def require(condition: bool, fault: str) -> None:
        if not condition:
            raise InputError(fault)

    names = [input.name for input in spec.inputs]
    features = (*spec.features, *(spec.envelope.features if spec.envelope else ()))
    require(len(features) + len(names) <= MAX_FEATURES, f"it has over {MAX_FEATURES} features")
    require(len(set(names)) == len(names), "two inputs share a name")
    require({feature.input for feature in features} <= set(names), "a feature names no input")
    read = tags_of([*spec.inputs, *([running_input(spec.running)] if spec.running else [])])
    require(set(read) <= {tag.name for tag in spec.tags}, "an input reads a tag that is not listed")
    require(
        spec.minimum is None or spec.maximum is None or spec.minimum < spec.maximum,
        "its minimum is not below its maximum",
    )
    if envelope := spec.envelope:
        rows = (envelope.mean, envelope.scale, envelope.precision, *envelope.precision)
        require(len(envelope.tolerances) in (0, len(envelope.mean)), "the envelope's sizes differ")
        require({len(row) for row in rows} == {len(envelope.features)} != {0}, "the envelope's sizes differ")

    depths: dict[tuple[str, float], int] = {}
    for feature in features:
        depths[feature.input, feature.tau] = max(depths.get((feature.input, feature.tau), 0), feature.lag)
    cells = sum(depths.values()) + sum(input.median for input in spec.inputs)
    ageing = schedule_of(spec).ageing
    weights = len(ageing.correction.variances)
    fits = len(ageing.correction.time_constants) == weights > max(ageing.weights, default=0)
    require(fits, "the correction's sizes differ")
    cells += past_depth(spec) * (2 + weights + len(spec.features) * bool(spec.library))
    if reference := spec.reference:
        listed = {tag.name for tag in spec.reference_tags}
        require(set(tags_of([reference.input])) <= listed, "the reference reads a tag that is not listed")
    if budget := spec.budget:
        riding = (spec.fallback and spec.fallback.weights) or budget.weights
        require(len(budget.weights) == len(riding) == len(spec.features), "the budget's sizes differ")
    require(
        cells <= MAX_BUFFER_CELLS, f"its buffers need over {MAX_BUFFER_CELLS:,} values: use a longer period"
    )
