"""The front half of the engine: tags become every sensor's features, and their faults enter the budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import LONG_AGO, Since
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.difficulty import Difficulties
from softgauge_edge.engine.doubts import Doubts
from softgauge_edge.engine.filters import Cleaned, Cleaner, Dynamics, clip_limits
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.readings import Reading, Readings
from softgauge_edge.engine.terms import Regressors
from softgauge_edge.engine.weighing import InputDoubts, Weighing
from softgauge_edge.sensor.inference import Model
from softgauge_edge.sensor.spec import NORMAL_90


class Prepared(NamedTuple):
    """Ticks x features, then ticks x sensors."""

    features: Floats
    riding: Bools
    """An analyser among the inputs is out."""
    difficulty: Floats
    """The variance that the operating point, movement and strain add to the model's error."""
    doubts: InputDoubts
    secondaries: Floats
    """Ticks x the sensors that have a secondary measurement: its reading, or NaN if that is unfit."""

    def with_fault(self, half_width: Floats) -> "Prepared":
        """A further error, which references may learn as they do a faulty input's."""
        doubts = self.doubts
        # A ride's length is counted already. Any other such error is taken to have stood all along.
        lasted = np.where((half_width > 0) & ~self.riding, LONG_AGO, doubts.lasted)
        return self._replace(doubts=doubts._replace(fault=np.hypot(doubts.fault, half_width), lasted=lasted))


class Inputs:
    def __init__(self, memory: Memory, channels: Channels, models: Sequence[Model]) -> None:
        self._channels, inputs, owners = channels, channels.inputs, channels.owners
        means, self._losses = np.array(
            [(i.doubt.mean, i.doubt.loss) if i.doubt else (0, 0) for i in inputs]
        ).T
        standins = np.where(channels.minor, means, np.nan) if channels.minor.any() else None
        self._worthless = np.array([spec.budget.worthless for spec in channels.specs])
        self._readings = Readings(memory, "input", channels.wires)
        self._cleaner = Cleaner(memory, owners, channels.longest_holds, channels.medians, standins)
        self._low, self._high = clip_limits(inputs)
        self._dynamics = Dynamics(memory, owners, channels.features)
        self._regressors, self._difficulties = (
            Regressors(memory, owners, channels.recent),
            Difficulties(channels),
        )
        self._doubts, self.weighing = Doubts(memory, channels), Weighing(memory, channels, models)
        self._analysers = np.flatnonzero(channels.analyser)
        self._limits = indices([inputs[at].ride_through or 0 for at in self._analysers])
        self._reaches = np.minimum(channels.reaches, channels.refills)[self._analysers]
        self._since_out = Since(memory, "analyser out", owners[self._analysers], LONG_AGO)

    def __call__(self, block: Block, ledger: Ledger) -> Prepared:
        channels, (reading, cleaned, seen, features) = self._channels, self._read(block)
        if np.count_nonzero(cleaned.silent) or np.count_nonzero(reading.doubtful):
            self._losing(reading, cleaned, ledger)
        if len(switches := channels.switches):
            ledger.enter("not_running", cleaned.values[:, switches] == 0, channels.owners[switches])
        riding, regressors = self._riding(cleaned, ledger), self._regressors(seen, cleaned.age)
        findings = self._doubts(reading, cleaned, regressors, ledger)
        doubts = self.weighing(findings, features, cleaned.age, riding, ledger)
        difficulty = self._difficulties(regressors) + findings.strain
        if findings.onset is not None:
            not_yet_doubted = findings.onset**2 - doubts.fault**2 - doubts.excursion**2
            difficulty += np.maximum(not_yet_doubted, 0) / NORMAL_90**2
        secondaries = np.where(findings.sound, seen, np.nan).take(channels.secondaries, axis=1)
        return Prepared(features, riding, difficulty, doubts, secondaries)

    def features(self, block: Block) -> Floats:
        """With no thought for faults."""
        return self._read(block)[-1]

    def accept(self, owner: int) -> None:
        """The engineer says that this sensor's inputs read true."""
        self._doubts.accept(owner)

    def _read(self, block: Block) -> tuple[Reading, Cleaned, Floats, Floats]:
        """The last two are the values as the model sees them, and its features."""
        reading = self._readings(block)
        cleaned = self._cleaner(reading.values)
        seen = np.minimum(np.maximum(cleaned.values, self._low), self._high)
        return reading, cleaned, seen, self._dynamics(seen, cleaned.age)

    def _losing(self, reading: Reading, cleaned: Cleaned, ledger: Ledger) -> None:
        """Enters what missing inputs do to the quality."""
        channels = self._channels
        owners, tags, used = channels.owners, channels.tags, channels.used & channels.needed

        def throughout(where: Bools) -> Bools:
            return np.logical_and.reduceat(where | ~used, channels.starts, axis=1)[:, owners] & used

        silent = cleaned.silent > 0
        lost = np.isnan(cleaned.values) | (cleaned.silent > channels.holds)
        costs = np.add.reduceat(lost * channels.minor * self._losses**2, channels.starts, axis=1)
        too_many = (costs > self._worthless**2)[:, owners] | throughout(lost)
        ledger.enter("unavailable", lost & channels.needed & (too_many | ~channels.minor), owners, tags)
        ledger.enter("unverified", lost & channels.watched, owners, tags, decisive=channels.unknown)
        # With no input live the link is down or late, and nothing can tell whether the plant has tripped.
        cut_off = throughout(silent | reading.doubtful)
        ledger.enter("held", cut_off & silent, owners, tags)
        ledger.enter("input_uncertain", cut_off & reading.doubtful, owners, tags)

    def _riding(self, cleaned: Cleaned, ledger: Ledger) -> Bools:
        riding = np.zeros(ledger.bad.shape, dtype=bool)
        if len(analysers := self._analysers):
            owners, tags = self._channels.owners[analysers], self._channels.tags[analysers]
            silent = cleaned.silent[:, analysers]
            # It counts as out until the gap has passed its longest lag, or its buffers restart.
            out = self._since_out(silent > 0) <= np.minimum(self._reaches, cleaned.age[:, analysers])
            ledger.enter("riding_through", out, owners, tags)
            ledger.enter("analyser_lost", silent > self._limits, owners, tags)
            rows, channels = np.nonzero(out)
            riding[rows, owners[channels]] = True
        return riding
