"""An estimate of each sensor from the plant's present values, held against the analyser."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from softgauge_edge.commissioning.laboratory import MARGIN
from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.memory import Memory
from softgauge_edge.engine.quality import BAD, GOOD, meaning
from softgauge_edge.engine.readings import Readings, Wire
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.spec import Input, Probe
from softgauge_edge.status.remedies import BY_REASON
from softgauge_edge.terminal.findings import Finding, Level


class TrialRun(NamedTuple):
    name: str
    file: SensorFile
    live: Mapping[str, tuple[float, bool]]
    """Each mapped tag's value, and whether it is Uncertain. They are taken as steady."""


def check_estimates(trials: Sequence[TrialRun]) -> list[Finding]:
    """In their order. Sensors of one period share an engine, as they do in the gateway."""
    numbers = itertools.count()
    columns = {trial.name: {tag: next(numbers) for tag in trial.live} for trial in trials}
    readings = [reading for trial in trials for reading in trial.live.values()]
    values, doubtful = zip(*readings, (math.nan, False), strict=True)
    block, findings = Block(1, np.array([values]), np.array([doubtful])), {}
    for period in {trial.file.spec.period for trial in trials}:
        own = [trial for trial in trials if trial.file.spec.period == period]
        bindings = [Binding(trial.name, _uncorrected(trial.file), columns[trial.name]) for trial in own]
        estimates = Engine(bindings, block.first).run(block)
        for at, trial in enumerate(own):
            value, quality = float(estimates.value[0, at]), int(estimates.quality[0, at])
            reason = estimates.reasons[estimates.reason[0, at]]
            findings[trial.name] = _judge(trial, value, quality, reason, block, columns[trial.name])
    return [findings[trial.name] for trial in trials]


def _uncorrected(file: SensorFile) -> SensorFile:
    """A correction would pull the estimate to the analyser, and hide a wrong mapping."""
    return dataclasses.replace(file, spec=structs.replace(file.spec, reference=None))


def _judge(
    trial: TrialRun, value: float, quality: int, reason: str, block: Block, columns: Mapping[str, int]
) -> Finding:
    spec, subject = trial.file.spec, f"estimate {trial.name}"
    if reason == "not_running":
        return Finding(Level.WARN, subject, f"None, since {spec.running} is false. Check again under load.")
    if quality == BAD:
        return Finding(Level.FAIL, subject, f"None. {meaning(reason)} Check it and its validity rules.")
    text = f"{value:.5g} {spec.unit}".rstrip() + f" ± {spec.half_width:.2g}"
    advice = []
    if spec.target in trial.live or (spec.reference and spec.reference.kind == "analyser"):
        analyser = (
            spec.reference.input if spec.reference else Input(name="", probes=(Probe(source=spec.target),))
        )
        measured = Readings(Memory(), "analyser", [Wire(0, analyser, columns)])(block).values.item()
        if math.isnan(measured):
            text += "; the analyser has no valid reading to compare"
        else:
            text += f"; the analyser reads {measured:.5g}"
        if abs(value - measured) > MARGIN * spec.half_width:
            advice.append(
                "They disagree. Check again at steady load; if the gap stays, look for tags that are "
                "swapped or from the other side, calibrate the analyser, or train on recent data."
            )
    # Buffers always refill at a start, and any graver reason would be given in its place.
    if quality != GOOD and not reason.startswith("refilling"):
        remedy = BY_REASON[reason.partition(":")[0]]
        advice.append(f"It would be uncertain. {meaning(reason)} {remedy}")
    return Finding(Level.WARN if advice else Level.OK, subject, " ".join([f"{text}.", *advice]))
