"""Every sensor's inputs side by side: one channel for each, with what the stages need to know of it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from softgauge_edge.engine.buffers import LONG_AGO
from softgauge_edge.engine.curves import Curves
from softgauge_edge.engine.memory import indices
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.readings import Wire
from softgauge_edge.sensor.spec import Feature, Input, Sensor
from softgauge_edge.sensor.tags import running_input, witness_input

SETTLED_AFTER_TAUS = 2


def refill_ticks(feature: Feature, median: int) -> int:
    """How long after a restart the feature still depends on the guess that the input had been steady."""
    return median - 1 + feature.lag + math.ceil(SETTLED_AFTER_TAUS * feature.tau)


def hold_ticks(input: Input, hold: int) -> int:
    return max(hold, input.ride_through or 0)


class Channels:
    """Arrays have one cell for each channel. A sensor's channels are adjacent."""

    def __init__(self, reasons: Reasons, sensors: Sequence[tuple[Sensor, Mapping[str, int]]]) -> None:
        self.specs = [spec for spec, _ in sensors]
        self.wires: list[Wire] = []
        self.features: list[tuple[int, int, float]] = []
        """Channel, lag and time constant: each sensor's features in turn."""
        self.spans: list[slice] = []
        """Where each sensor's own features are."""
        self.places: list[dict[str, int]] = []
        """For each sensor, the channel of each input and witness."""
        starts, switches, witnesses, secondaries = [], [], [], []
        for owner, (spec, columns) in enumerate(sensors):
            starts.append(len(self.wires))
            read = [*spec.inputs, *map(witness_input, spec.witnesses)]
            channel = {input.name: at for at, input in enumerate(read, len(self.wires))}
            self.places.append(channel)
            witnesses += [channel[witness.name] for witness in spec.witnesses]
            if spec.secondary and spec.reference:
                secondaries.append(channel[spec.secondary.input])
            self.wires += [Wire(owner, input, columns, spec.aggregate == "mean") for input in read]
            if spec.running:
                switches.append(len(self.wires))
                self.wires.append(Wire(owner, running_input(spec.running), columns))
            self.spans.append(slice(len(self.features), len(self.features) + len(spec.features)))
            self.features += [(channel[f.input], f.lag, f.tau) for f in spec.features]

        self.inputs = inputs = [wire.input for wire in self.wires]
        specs = [self.specs[wire.owner] for wire in self.wires]
        self.owners, self.starts = indices([wire.owner for wire in self.wires]), indices(starts)
        self.names = [input.name for input in inputs]
        for at in switches:
            # The tag that a switch is named for may be an input too.
            self.names[at] = inputs[at].probes[0].source + "?"
        self.tags = reasons.tags([input.name for input in inputs])
        self.switches, self.secondaries = indices(switches), indices(secondaries)
        self.medians = indices([input.median for input in inputs])
        self.holds = indices([hold_ticks(i, spec.hold) for i, spec in zip(inputs, specs, strict=True)])
        self.recent = np.array([spec.recent for spec in specs])
        self.unknown = np.array([input.doubt is None for input in inputs])
        """Nothing is known of its effect, so any fault of it makes the estimate uncertain."""
        self.witness = np.isin(np.arange(len(inputs)), witnesses)
        self.wander = Curves([input.doubt.wander if input.doubt else (1.0,) for input in inputs])

        self.used = np.zeros(len(inputs), dtype=bool)
        self.refills, self.reaches = np.zeros((2, len(inputs)), dtype=np.int64)
        """Ticks for the buffers to fill, and for a few held readings to pass them."""
        for spec, span in zip(self.specs, self.spans, strict=True):
            for feature, (at, lag, tau) in zip(spec.features, self.features[span], strict=True):
                input, self.used[at] = inputs[at], True
                self.refills[at] = max(self.refills[at], refill_ticks(feature, input.median))
                # A filter slower than any hold smooths a few held readings away.
                self.reaches[at] = max(self.reaches[at], lag * (tau <= self.holds[at]) + input.median - 1)
        self.analyser = self.used & np.array([input.kind == "analyser" for input in inputs])
        self.needed = (self.used & ~self.analyser) | np.isin(np.arange(len(inputs)), switches)
        self.watched = ~self.needed & ~self.analyser & ~self.witness
        self.minor = self.used & np.array([spec.is_minor(i) for i, spec in zip(inputs, specs, strict=True)])
        self.longest_holds = np.where(self.minor, 2 * LONG_AGO, self.holds)
