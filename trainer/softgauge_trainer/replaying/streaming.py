"""A sensor run a tick at a time, on values that the caller supplies."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.grid import Block, tick_of
from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.tags import source_tags, tags_of
from softgauge_edge.settings.durations import format_duration, instant, moment, to_ns
from softgauge_trainer.numerics.schedule import SPARSE


class Estimate(NamedTuple):
    """The numbers are NaN where the quality is `bad`, and the reason is empty where it is `good`."""

    time: datetime
    value: float
    lower: float
    upper: float
    quality: str
    reason: str
    flags: tuple[str, ...]
    uncorrected: float


class Stream:
    """It starts with empty buffers and no correction, as a gateway does the first time."""

    def __init__(self, sensor: SensorFile) -> None:
        spec = self._spec = sensor.spec
        reference = [spec.reference.input] if spec.reference else []
        measured = {tag for one in reference for probe in one.probes for tag in source_tags(probe)}
        self._measured = sorted(measured)
        self._held = list(
            dict.fromkeys([*(tag.name for tag in (*spec.tags, *spec.witnesses)), *tags_of(reference)])
        )
        read = {feature.input for feature in spec.features} - {spec.target}
        self._needed = tags_of([input for input in spec.inputs if input.name in read])
        # The target is held like any tag where it is an input, but is a reference only when it is given.
        columns = {tag: column for column, tag in enumerate(self._held)}
        references = columns | {tag: column for column, tag in enumerate(self._measured, len(columns))}
        self._binding = Binding(spec.target, sensor, columns, references, False)
        self._last = dict.fromkeys(self._held, math.nan)
        self._engine: Engine | None = None
        self._every = spec.reference.every if spec.reference else 1
        self._measured_at: tuple[int, int] | None = None
        """The ticks of the target's first value and of its last."""

    def step(self, time: datetime, values: Mapping[str, Any]) -> Estimate:
        """The estimate at the first tick at or after `time`. Ticks that were skipped are a gap in every tag.

        A tag that is left out keeps its last value, and None or NaN makes it unavailable.
        """
        spec, tick = self._spec, self._tick(time)
        given = {tag: _number(tag, values[tag]) for tag in self._held if tag in values}
        if self._engine is None:
            if missing := [tag for tag in self._needed if tag not in values]:
                hint = suggest(missing[0], list(map(str, values)))
                raise InputError(f"The sensor reads {missing[0]!r}, and the first step lacks it.{hint}")
            self._engine = Engine([self._binding], tick)
        self._last |= given
        measured = [given.get(tag, math.nan) for tag in self._measured]
        if not all(map(math.isnan, measured)) and not self._is_due(tick):
            measured = [math.nan] * len(measured)
        row = np.array([[*self._last.values(), *measured]])
        means = row.copy() if spec.aggregate == "mean" else None
        found = self._engine.run(Block(tick, row, np.zeros(row.shape, dtype=bool), means))
        return Estimate(
            moment(tick * to_ns(spec.period)) if spec.timed else time,
            found.value.item(),
            found.lower.item(),
            found.upper.item(),
            QUALITIES[found.quality.item()],
            found.reasons[found.reason.item()],
            found.flags[0, 0],
            found.uncorrected.item(),
        )

    def _is_due(self, tick: int) -> bool:
        """As in `predict`, a dense target is thinned to as many references as the sensor was trained for."""
        first, last = self._measured_at or (tick, tick - self._every)
        self._measured_at = first, tick
        return (
            tick - last > SPARSE * self._every
            or (tick - first) // self._every > (last - first) // self._every
        )

    def _tick(self, time: datetime) -> int:
        if not isinstance(time, datetime) or time.utcoffset() is None:
            raise InputError(
                f"A step needs a datetime with a time zone, such as `tzinfo=UTC`, and got {time!r}."
            )
        if not self._spec.timed:
            return self._engine.tick if self._engine else 0
        tick = tick_of(instant(time), self._spec.period)
        if self._engine and tick < self._engine.tick:
            raise InputError(
                f"The tick of {time.isoformat()} has already run. Step once in each period of "
                f"{format_duration(self._spec.period)}, in order of time."
            )
        return tick


def _number(tag: str, value: Any) -> float:
    try:
        number = math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise InputError(f"The value of {tag!r} must be a number or None, and is {value!r}.") from None
    return number if math.isfinite(number) else math.nan
