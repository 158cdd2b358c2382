"""The front half of the engine: tags become every sensor's features, and their faults are flagged."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.budget import Tally
from softgauge_edge.engine.buffers import LONG_AGO, Since
from softgauge_edge.engine.envelope import Envelopes
from softgauge_edge.engine.expression import Expression
from softgauge_edge.engine.filters import Cleaner, Dynamics
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.readings import Readings, Wire, numbers
from softgauge_edge.sensor.spec import Feature, Input, Probe, Sensor

SETTLED_AFTER_TAUS = 2


def refill_ticks(feature: Feature, median: int) -> int:
    """How long after a restart the feature still depends on the guess that the input had been steady."""
    return median - 1 + feature.lag + math.ceil(SETTLED_AFTER_TAUS * feature.tau)


def running_input(condition: str) -> Input:
    return Input(name=Expression(condition).tags[0], probes=(Probe(source=condition, derived=True),))


def clip_limits(inputs: Sequence[Input]) -> Floats:
    """The lower limits, then the upper."""
    return np.array([input.clip or (-np.inf, np.inf) for input in inputs]).T


def hold_ticks(input: Input, hold: int) -> int:
    return max(hold, input.ride_through or 0)


class Inputs:
    def __init__(
        self, memory: Memory, reasons: Reasons, sensors: Sequence[tuple[Sensor, Mapping[str, int]]]
    ) -> None:
        wires: list[Wire] = []
        features: list[tuple[int, int, float]] = []
        envelopes, switches = [], []
        holds: list[int] = []
        self.spans: list[slice] = []
        """Where each sensor's features are."""
        refill: dict[int, int] = {}
        reach: dict[int, int] = {}
        for owner, (spec, columns) in enumerate(sensors):
            channel = {input.name: len(wires) + at for at, input in enumerate(spec.inputs)}
            wires += [Wire(owner, input, columns, spec.aggregate == "mean") for input in spec.inputs]
            if spec.running:
                switches.append(len(wires))
                wires.append(Wire(owner, running_input(spec.running), columns))
            holds += [hold_ticks(wire.input, spec.hold) for wire in wires[len(holds) :]]
            self.spans.append(slice(len(features), len(features) + len(spec.features)))
            watched = spec.envelope.features if spec.envelope else ()
            if spec.envelope:
                envelopes.append((owner, self.spans[-1].stop, spec.envelope))
            features += [(channel[f.input], f.lag, f.tau) for f in (*spec.features, *watched)]
            for feature in spec.features:
                at = channel[feature.input]
                refill[at] = max(refill.get(at, 0), refill_ticks(feature, wires[at].input.median))
                # A filter slower than any hold smooths a few held readings away.
                lag = feature.lag if feature.tau <= holds[at] else 0
                reach[at] = max(reach.get(at, 0), lag + wires[at].input.median - 1)

        inputs, every = [wire.input for wire in wires], range(len(wires))
        self._sensors = len(sensors)
        self._owners = indices([wire.owner for wire in wires])
        self._tags = reasons.tags([input.name for input in inputs])
        self._readings = Readings(memory, "input", wires)
        self._cleaner = Cleaner(memory, self._owners, indices(holds), indices([i.median for i in inputs]))
        self._dynamics = Dynamics(memory, self._owners, features)
        self._envelopes = Envelopes(envelopes, reasons)
        self._low = numbers([input.low for input in inputs], -np.inf)
        self._high = numbers([input.high for input in inputs], np.inf)
        self._clips = clip_limits(inputs)
        tapped = indices([channel for channel, _, _ in features])
        self._features = (self._low[tapped], self._high[tapped], self._owners[tapped], self._tags[tapped])
        self._refill = indices([input.refill or refill.get(at, 0) for at, input in enumerate(inputs)])
        self._switches = indices(switches)

        used = np.isin(every, list(refill))
        analyser = used & np.array([input.ride_through is not None for input in inputs])
        self._needed = (used & ~analyser) | np.isin(every, switches)
        self._watched = ~self._needed & ~analyser
        self._analysers = np.flatnonzero(analyser)
        self._limits = indices([inputs[at].ride_through or 0 for at in self._analysers])
        self._reach = np.minimum(indices([reach.get(at, 0) for at in every]), self._refill)
        self._since_held = Since(memory, "last held", self._owners, LONG_AGO)
        self._since_doubt = Since(memory, "last doubtful", self._owners, LONG_AGO)

    def __call__(self, block: Block, tally: Tally) -> tuple[Floats, Bools]:
        """The features, and for each tick and sensor whether an analyser among its inputs is out."""
        reading = self._readings(block)
        signals = self._cleaner(reading.values)
        features = self._dynamics(signals.values.clip(*self._clips), signals.age)
        missing = np.isnan(signals.values)
        # A held or doubtful reading counts until it has passed its longest lag, or the buffers restart.
        reach = np.minimum(self._reach, signals.age)
        held = self._since_held(signals.silent > 0) <= reach
        for code, where in {
            "unavailable": missing & self._needed,
            "held": held & self._needed,
            "input_uncertain": self._since_doubt(reading.doubtful) <= reach,
            "frozen": reading.frozen,
            "probes_disagree": reading.disagreeing,
            "out_of_range": (signals.values < self._low) | (signals.values > self._high),
            "unverified": missing & self._watched,
            "refilling": signals.age < self._refill,
        }.items():
            tally.enter(code, where, self._owners, self._tags)
        if len(self._switches):
            tally.enter("not_running", signals.values[:, self._switches] == 0, self._owners[self._switches])
        low, high, owners, tags = self._features
        tally.enter("out_of_range", (features < low) | (features > high), owners, tags)
        self._envelopes.check(features, tally)

        riding = np.zeros((len(block), self._sensors), dtype=bool)
        if len(self._analysers):
            owners, tags = self._owners[self._analysers], self._tags[self._analysers]
            silent, out = signals.silent[:, self._analysers], held[:, self._analysers]
            tally.enter("riding_through", out, owners, tags)
            tally.enter("analyser_lost", silent > self._limits, owners, tags)
            rows, channels = np.nonzero(out)
            riding[rows, owners[channels]] = True
        return features, riding
