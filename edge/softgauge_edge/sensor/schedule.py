"""How references reach a sensor. One that was trained without any still takes spot checks."""

from typing import NamedTuple

from softgauge_edge.sensor.spec import NORMAL_90, Ageing, Correction, Sensor

PROMPT_TICKS = 16
"""The past that is kept in any case."""
SMALL_PAST = 2048
"""Up to so many more are kept for frequent results, which would be slow to match from the record."""
FREQUENT_SECONDS = 3600
CHECK_TICKS = 256
"""How late a spot check may come, unless the engine's user can recall the past."""
UNAGED_SECONDS = 90 * 86400
"""For a sensor that knows nothing of its ageing: half of its error is taken to last this long."""
UNAGED_LIMIT, UNAGED_DRIFT = 20.0, 4.0
"""Standard deviations of the model's error."""


class Schedule(NamedTuple):
    kind: str
    """analyser, laboratory or check."""
    ageing: Ageing
    every: int = CHECK_TICKS
    delay: int = 0
    window: int = 1
    frequent: bool = False
    """Readings of its tag are too many to keep one by one."""


def schedule_of(spec: Sensor) -> Schedule:
    if reference := spec.reference:
        ageing = Ageing(correction=reference.correction)
        frequent = reference.every * spec.period < FREQUENT_SECONDS
        return Schedule(reference.kind, ageing, reference.every, reference.delay, reference.window, frequent)
    if spec.budget.ageing:
        return Schedule("check", spec.budget.ageing)
    error = max(spec.half_width / NORMAL_90, 1e-12)
    unaged = Correction(
        variances=(error**2 / 2,),
        time_constants=(UNAGED_SECONDS / spec.period,),
        noise=error**2 / 2,
        limit=UNAGED_LIMIT * error,
        drift=UNAGED_DRIFT * error,
    )
    return Schedule("check", Ageing(correction=unaged))


def past_depth(spec: Sensor, recorded: bool = False) -> int:
    """Ticks of samples to keep, so that a result can come well after it was expected."""
    kind, _, every, delay, window, frequent = schedule_of(spec)
    if recorded:
        prompt = kind == "analyser" or (frequent and delay + window <= SMALL_PAST)
        return spec.lead + PROMPT_TICKS + (delay + window if prompt else 0)
    return spec.lead + window + (every if kind == "check" else 3 * delay + 3 * every + 8)
