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

    features = spec.features
    names = [*(input.name for input in spec.inputs), *(witness.name for witness in spec.witnesses)]
    doubts = [input.doubt for input in spec.inputs if input.doubt]
    sums = [*spec.budget.difficulties, *(relation for input in spec.inputs for relation in input.relations)]
    sums += [input.lead for input in spec.inputs if input.lead]
    terms = [term for each in sums for term in each.terms]
    size = len(features) + len(names) + len(terms)
    require(size <= MAX_FEATURES, f"it has over {MAX_FEATURES} features")
    require(len(set(names)) == len(names), "two inputs share a name")
    inputs = {input.name for input in spec.inputs}
    require({feature.input for feature in features} <= inputs, "a feature names no input")
    require({term.input for term in terms} <= set(names), "a regression names no input or witness")
    if secondary := spec.secondary:
        require(secondary.input in set(names) - inputs, "its secondary measurement is no witness")
        checked = spec.reference is not None and spec.lead + spec.reference.delay > 0
        require(checked and not spec.library, "a secondary measurement needs late references, and no library")
    read = tags_of([*spec.inputs, *([running_input(spec.running)] if spec.running else [])])
    require(set(read) <= {tag.name for tag in spec.tags}, "an input reads a tag that is not listed")
    require(
        spec.minimum is None or spec.maximum is None or spec.minimum < spec.maximum,
        "its minimum is not below its maximum",
    )

    depths: dict[tuple[str, float], int] = {}
    for feature in features:
        depths[feature.input, feature.tau] = max(depths.get((feature.input, feature.tau), 0), feature.lag)
    cells = sum(depths.values()) + sum(input.median for input in spec.inputs)
    cells += sum(scale.lag for doubt in doubts for scale in doubt.scales)
    ageing = schedule_of(spec).ageing
    weights = len(ageing.correction.variances)
    fits = len(ageing.correction.time_constants) == weights > max(ageing.weights, default=0)
    require(fits, "the correction's sizes differ")
    kept_features = len(spec.features) if spec.library else 0
    cells += past_depth(spec) * (2 + weights + kept_features)
    if reference := spec.reference:
        cells += (spec.lead + reference.delay) * (1 + 5 * bool(spec.secondary))
        if test := reference.punctuality:
            require(not spec.library, "a sensor with a library cannot time its analyser")
            cells += sum(response.delay for response in (test.usual, *test.rivals))
        listed = {tag.name for tag in spec.reference_tags}
        require(set(tags_of([reference.input])) <= listed, "the reference reads a tag that is not listed")
    require(
        cells <= MAX_BUFFER_CELLS, f"its buffers need over {MAX_BUFFER_CELLS:,} values: use a longer period"
    )
