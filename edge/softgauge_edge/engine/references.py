"""References read from tags, every sensor's correction, and the flags that follow from them."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.budget import Tally
from softgauge_edge.engine.buffers import LONG_AGO, Latch, Previous, Since
from softgauge_edge.engine.correction import Corrector, Outcome
from softgauge_edge.engine.forecast import Corrected, Forecast
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.inference import Model
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.readings import Changes, Readings, Wire, numbers
from softgauge_edge.sensor.spec import Reference, Sensor

KEPT_OUTCOMES = 10_000


class Referenced(NamedTuple):
    owner: int
    name: str
    spec: Sensor
    reference: Reference
    columns: Mapping[str, int]
    held: bool
    model: Model
    span: slice


class References:
    def __init__(self, memory: Memory, reasons: Reasons, sensors: Sequence[Referenced], first: int) -> None:
        self.outcomes: deque[Outcome] = deque(maxlen=KEPT_OUTCOMES)
        self.correctors = {
            s.name: Corrector(s.name, s.spec, s.reference, first, self.outcomes, s.model) for s in sensors
        }
        self._sensors = sensors
        by_size = defaultdict(list)
        for at, sensor in enumerate(sensors):
            by_size[len(sensor.reference.correction.variances)].append(at)
        self._forecasts = [
            (each, Forecast([sensors[at].reference for at in each], [sensors[at].spec.hold for at in each]))
            for each in by_size.values()
        ]
        self._owners = owners = indices([s.owner for s in sensors])
        self._tags = reasons.tags([s.reference.input.name for s in sensors])
        wires = [Wire(s.owner, s.reference.input, s.columns, s.spec.aggregate == "mean") for s in sensors]
        self._readings = Readings(memory, "reference", wires, strict=True)
        self._changes = Changes(memory, "reference", owners)
        # A live tag shows a slow analyser's last result until the next one replaces it.
        self._stepped = np.array([s.held and s.reference.every > 1 for s in sensors], dtype=bool)
        self._on_change = self._stepped | np.array([s.reference.on_change for s in sensors], dtype=bool)
        self._previous = Previous(memory, "estimate", owners)
        self._last = Latch(memory, "reference heard", owners)
        self._since_out = Since(memory, "reference out", owners, LONG_AGO)
        self._patience = indices([2 * s.reference.every - 1 for s in sensors])
        self._delays = indices([s.reference.delay for s in sensors])
        self._limits = numbers([s.reference.input.ride_through for s in sensors], np.nan)

    def take_over(self, names: Sequence[str], other: "References") -> None:
        taken = self.correctors.keys() & names
        for name in taken:
            self.correctors[name] = other.correctors[name]
            self.correctors[name].outcomes = self.outcomes
        self.outcomes += (outcome for outcome in other.outcomes if outcome.sensor in taken)

    def correct(
        self,
        block: Block,
        features: Floats,
        bases: Mapping[int, Floats],
        value: Floats,
        half_width: Floats,
        tally: Tally,
    ) -> Bools:
        """Changes `value` and `half_width`. Returns where a sensor rides through the loss of its analyser."""
        riding = np.zeros(value.shape, dtype=bool)
        if not self._sensors:
            return riding
        reading = self._readings(block)
        trusted = np.where(reading.doubtful | reading.disagreeing, np.nan, reading.values)
        fresh = np.where(self._changes(trusted) | ~self._on_change, trusted, np.nan)
        # A result that is already showing when the sensor starts is of unknown age.
        fresh[self._stepped & np.isnan(self._previous(value[:, self._owners]))] = np.nan
        drifting, suspicious, overdue = np.empty((3, *fresh.shape), dtype=bool)
        for members, forecast in self._forecasts:
            owners = self._owners[members]
            rows = np.ones((len(block), len(members), 2 + forecast.size))
            rows[..., 0], rows[..., 1] = value[:, owners], reading.allowed[:, members]
            correction, half_width[:, owners], *alarms = self._forecast(
                members, forecast, block.first, rows, features, bases, fresh
            )
            drifting[:, members], suspicious[:, members], overdue[:, members] = alarms
            value[:, owners] += correction

        last, silent = self._last(trusted)
        following = np.array([not corrector.frozen for corrector in self.correctors.values()])
        online = ~np.isnan(last) & ~np.isnan(self._limits) & following
        out = (self._since_out(online & (silent >= self._patience)) <= self._delays) | (online & suspicious)
        tally.enter("drift", drifting, self._owners)
        tally.enter("reference_overdue", overdue, self._owners)
        tally.enter("riding_through", out, self._owners, self._tags)
        tally.enter("analyser_lost", online & (silent > self._limits), self._owners, self._tags)
        riding[:, self._owners] = out
        return riding

    def _forecast(
        self,
        members: list[int],
        forecast: Forecast,
        first: int,
        rows: Floats,
        features: Floats,
        bases: Mapping[int, Floats],
        fresh: Floats,
    ) -> Corrected:
        """`rows` is ticks x members x what `Corrector.advance` takes, with h still all ones."""
        sensors = [self._sensors[at] for at in members]
        h = rows[..., 2:]
        for place, sensor in enumerate(sensors):
            if (basis := bases.get(sensor.owner)) is not None:
                h[:, place, forecast.size - basis.shape[1] :] = basis
        h[~np.isfinite(h)] = 0
        believed = np.empty((*rows.shape[:2], forecast.columns))
        heard = (fresh == fresh).any(axis=0).tolist()
        for place, (at, sensor) in enumerate(zip(members, sensors, strict=True)):
            believed[:, place] = self.correctors[sensor.name].advance(
                rows[:, place], features[:, sensor.span], fresh[:, at] if heard[at] else None
            )
        corrected = forecast(first, believed, h)
        for sensor, correction in zip(sensors, corrected.correction[-1].tolist(), strict=True):
            self.correctors[sensor.name].correction = correction
        return corrected
