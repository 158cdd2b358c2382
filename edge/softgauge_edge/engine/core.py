"""The engine: all the sensors of one period, advanced together.

They share its arrays, so a tick costs about as many NumPy calls for one sensor as for a thousand.

Ticks fall on UTC multiples of the period. Medians and lags run over ticks, never over rows. The target is
never held forward: each of its values is one label or one reference, at its own time.

`Engine.run` takes a block of ticks x tags, and carries its state to the next. The gateway passes one row and
`predict` thousands, and any chunking gives the same estimates. The stages clean the readings, build the
features, doubt each reading and weigh that doubt with the model, run the graph, ride through purges, apply
the references, and add all of it up into the interval and the quality.
"""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import Hysteresis
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.extrapolation import Extrapolation
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.hindsight import Hindsight
from softgauge_edge.engine.inputs import Inputs
from softgauge_edge.engine.memory import Memory, SavedCells, indices
from softgauge_edge.engine.outputs import Models
from softgauge_edge.engine.punctuality.stage import PunctualityStage
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.ramp import Ramp
from softgauge_edge.engine.readings import numbers
from softgauge_edge.engine.references import Corrector, Outcome, saving
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.engine.references.stage import References
from softgauge_edge.engine.riding import BumplessTransfer, RideThrough
from softgauge_edge.engine.secondary.stage import SecondaryStage
from softgauge_edge.engine.timing import AnalyserTiming
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.inference import Model

LONG_GAP = 256
"""Ticks. A shorter gap is run as ticks without readings. After a longer one, all buffers restart."""
_BLANK_ROWS = 64


@dataclass(frozen=True)
class Binding:
    """A sensor, and the block's column for each of its tags. A tag without a column is unavailable."""

    name: str
    sensor: SensorFile
    columns: Mapping[str, int]
    """For `spec.tags`, and for those of `spec.witnesses` that are to be had."""
    reference_columns: Mapping[str, int] = field(default_factory=dict)
    """For `spec.reference_tags`. Leave the target out if its values come through `Corrector.offer`."""
    reference_held: bool = True
    """False if the target's column is blank between samples, as in a file."""
    recorded: bool = False
    """True if the caller will `supply` the match of a late result, so that little past need be kept."""
    matching: bool = False
    """True for an engine that is run to find such a match."""


@dataclass(frozen=True)
class Estimates:
    """Ticks x sensors. The numbers are NaN exactly where the quality is bad."""

    first: int
    value: Floats
    lower: Floats
    upper: Floats
    quality: Ints
    """Indexes `quality.QUALITIES`."""
    reason: Ints
    """Indexes `reasons`."""
    uncorrected: Floats
    """The model's value, before references and any secondary measurement."""
    flags: NDArray[Any]
    """A tuple in each cell: every `code` or `code:tag` that applies, whether it matters or not."""
    reasons: Reasons

    def part(self, start: int) -> "Estimates":
        arrays = {name: getattr(self, name)[start:] for name in _ARRAYS}
        return Estimates(first=self.first + start, reasons=self.reasons, **arrays)

    def flagged(self, flags: Set[str]) -> Bools:
        """The ticks at which the first sensor has any of these."""
        return np.array([not flags.isdisjoint(own) for own in self.flags[:, 0]], dtype=bool)

    @staticmethod
    def join(parts: Sequence["Estimates"]) -> "Estimates":
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
        return Estimates(first=parts[0].first, reasons=parts[0].reasons, **arrays)


_ARRAYS = ("value", "lower", "upper", "quality", "reason", "uncorrected", "flags")


class State(msgspec.Struct):
    """All that an engine remembers of one sensor before a tick."""

    model: str
    period: float
    tick: int
    memories: dict[str, SavedCells]
    correction: saving.SavedCorrection
    library: bytes | None = None


class Engine:
    """`first` is the first tick that it will run. Sensors keep the order of `bindings` in its results."""

    def __init__(self, bindings: Sequence[Binding], first: int) -> None:
        self.bindings, self.tick = tuple(bindings), first
        self._index = {binding.name: owner for owner, binding in enumerate(bindings)}
        specs = [binding.sensor.spec for binding in bindings]
        self._memory, self._transfers, self._reasons = Memory(), Memory(), Reasons()
        channels = Channels(self._reasons, [(b.sensor.spec, b.columns) for b in bindings])
        self._models = [Model(binding.sensor.session, binding.sensor.spec) for binding in bindings]
        self._inputs = Inputs(self._memory, channels, self._models)
        referenced = [
            _referenced(owner, *parts)
            for owner, parts in enumerate(zip(bindings, self._models, channels.spans, strict=True))
        ]
        self._references = References(self._reasons, referenced, first)
        self._punctuality = PunctualityStage(self._references.memory, self._reasons, specs)
        self._fallback, self._transfer = (
            RideThrough(self._memory, self._reasons, specs),
            BumplessTransfer(self._memory, specs),
        )
        self._ramp, self._timing = Ramp(self._transfers, specs), AnalyserTiming(self._memory, specs)
        self._extrapolation = Extrapolation(self._memory, specs)
        self._secondaries, self._hindsight = (
            SecondaryStage(self._memory, channels),
            Hindsight(self._memory, specs),
        )
        # A library that learns from a reference changes the very next estimate.
        deferred = np.array([bool(spec.library and not spec.fallback) for spec in specs])
        self._outputs = Models(self._models, channels.spans, self._references.sizes, deferred)
        self._row_by_row = any(spec.library and spec.fallback for spec in specs)
        self._sensors = np.arange(len(specs))
        self._is_material = Hysteresis(self._memory, "material", self._sensors)
        self._negligible, self._accuracy = np.array(
            [(spec.budget.negligible, spec.budget.accuracy) for spec in specs]
        ).T
        self._tolerances = numbers([spec.budget.tolerance for spec in specs], np.inf)
        self._half_widths = np.array([spec.half_width for spec in specs])
        self._minimum = numbers([spec.minimum for spec in specs], -np.inf)
        self._maximum = numbers([spec.maximum for spec in specs], np.inf)
        self._memories = {"inputs": self._memory, "intake": self._references.memory, "ramp": self._transfers}
        self._skew = 0
        used = [column for b in bindings for column in (*b.columns.values(), *b.reference_columns.values())]
        self._width = max(used, default=0) + 1

    @property
    def correctors(self) -> Mapping[str, Corrector]:
        """By name, for every sensor: `offer`, `supply`, `standing`, `freeze`, `accept` and `reset`."""
        return self._references.correctors

    def outcomes(self) -> list[Outcome]:
        """What became of each reference since the last call."""
        outcomes = list(self._references.outcomes)
        self._references.outcomes.clear()
        return outcomes

    def run(self, block: Block) -> Estimates:
        """Ticks between the last block and this one count as a gap in every tag."""
        self.skip_to(block.first)
        self.set_skew(block.skew)
        if self._row_by_row and len(block) > 1:
            return Estimates.join([self._step(block.part(row, row + 1)) for row in range(len(block))])
        return self._step(block)

    @np.errstate(all="ignore")
    def features(self, block: Block) -> Floats:
        """As `run`, but only as far as the models' inputs. The engine is of no other use afterwards."""
        self.skip_to(block.first)
        self._move_to(block.first + len(block))
        return self._inputs.features(block)

    @np.errstate(all="ignore")
    def fill(self, block: Block) -> None:
        """As `run`, but only to fill the delay lines. A snapshot must then bring all the rest."""
        self.skip_to(block.first)
        self._move_to(block.first + len(block))
        ledger = Ledger(len(block), len(self.bindings))
        ledger.bad[:] = True  # So no model is run.
        self._inputs(block, ledger)

    def ramp(self, name: str, value: float, own: float = np.nan) -> None:
        """The sensor's next estimates go from this value over to its own. See `Ramp.start`."""
        self._ramp.start(self._index[name], value, own)

    def adjustment(self, name: str) -> float:
        """What now stands between the sensor's model and its estimate, but for any ramp."""
        owner, correction = self._index[name], self.correctors[name].standing().correction
        return correction + self._transfer.left(owner) + self._secondaries.last_shift(owner)

    def accept(self, name: str) -> None:
        """The engineer says that the references and the readings are right."""
        self._inputs.accept(self._index[name])
        self._secondaries.accept(self._index[name])
        self._punctuality.accept(self._index[name])
        self.correctors[name].accept()

    def set_skew(self, skew: int) -> None:
        """As each block does."""
        if skew != self._skew:
            self._skew = skew
            for bank in self._references.banks:
                bank.set_skew(skew)

    def skip_to(self, tick: int) -> None:
        if tick < self.tick:
            raise ValueError(f"tick {tick} has already run")
        if tick - self.tick > LONG_GAP:
            for memory in self._memories.values():
                memory.skip(tick - self.tick)
            self._move_to(tick)
        while self.tick < tick:
            shape = (1 if self._row_by_row else min(tick - self.tick, _BLANK_ROWS), self._width)
            self._step(Block(self.tick, np.full(shape, np.nan), np.zeros(shape, dtype=bool)))

    def snapshot(self, name: str, delay_lines: bool = True) -> State:
        owner = self._index[name]
        sensor, jit = self.bindings[owner].sensor, self._models[owner].jit
        memories = {part: memory.save(owner, delay_lines) for part, memory in self._memories.items()}
        correction = saving.save(self.correctors[name])
        return State(
            sensor.id, sensor.spec.period, self.tick, memories, correction, jit.snapshot() if jit else None
        )

    def restore(self, name: str, state: State, delay_lines: bool = True) -> None:
        """Takes up a snapshot of the same model and tick. Without `delay_lines`, they stay as they are."""
        owner = self._index[name]
        if (state.model, state.tick) != (self.bindings[owner].sensor.id, self.tick):
            raise ValueError("the snapshot is of another model or another tick")
        saving.load(self.correctors[name], state.correction)
        if (jit := self._models[owner].jit) and state.library:
            jit.restore(state.library)
        for part, memory in self._memories.items():
            memory.load(owner, state.memories.get(part, SavedCells({}, {})), delay_lines)

    def restart_buffers(self, name: str) -> None:
        self._memory.forget(self._index[name])

    def forget_target(self, name: str) -> None:
        """Drops all that is known of its readings, so that the next is no leap and no new result."""
        self._references.memory.load(self._index[name], SavedCells({}, {}))

    def inherit(self, name: str, state: State, void: Collection[str] | None) -> None:
        """Takes up what another model knew of the target, and of the tags that are not in `void`.

        None leaves out all the tags, and is for each state after the first.
        """
        owner = self._index[name]
        ratio = state.period / self.bindings[owner].sensor.spec.period
        saving.inherit(self.correctors[name], state.correction, ratio, first=void is not None)
        if void is not None:
            ago = max(self.tick - round(state.tick * ratio), 0)
            for part, saved in state.memories.items():
                self._memories[part].inherit(owner, saved, void, ago)

    def refill(self, name: str, buffers: SavedCells) -> None:
        """Takes the `inputs` of a snapshot of this tick, from an engine that has run without the gap."""
        self._memory.refill(self._index[name], buffers)

    def take_over(self, names: Mapping[str, str], other: "Engine") -> None:
        """As `restore` from another engine, which has the sensors under the values of `names`.

        This engine moves to that one's tick, and that one must not run these sensors again.
        """
        self._move_to(other.tick)
        self.set_skew(other._skew)
        ours = indices([self._index[name] for name in names])
        theirs = indices([other._index[name] for name in names.values()])
        for part, memory in self._memories.items():
            memory.copy(ours, other._memories[part], theirs)
        for name, was in names.items():
            self._models[self._index[name]].jit = other._models[other._index[was]].jit
            saving.hand_over(other.correctors[was], self.correctors[name])

    def _move_to(self, tick: int) -> None:
        self.tick = tick
        for bank in self._references.banks:
            bank.tick = tick

    @np.errstate(all="ignore")
    def _step(self, block: Block) -> Estimates:
        ledger = Ledger(len(block), len(self.bindings))
        prepared = self._inputs(block, ledger)
        outputs = self._outputs(prepared.features, ledger.bad.copy())
        unaided = self._fallback.cross(outputs.value, outputs.fallback, prepared.riding, ledger)
        if unaided is not None:
            prepared = prepared.with_fault(unaided)
        in_doubt = prepared.doubts.fault + prepared.doubts.excursion > self._half_widths
        sound = np.where(in_doubt, np.nan, outputs.value)
        taken = self._references.take(block, sound)
        mistimed = self._punctuality.find(taken.readings, sound) if taken else None
        unproven, prepared = self._secondaries.shift(outputs.value, prepared, taken, mistimed, ledger)
        correction, own, unsettled, riding, checked = self._references.correct(
            block, prepared, outputs, taken, ledger
        )
        uncorrected, value = self._secondaries.unshifted(outputs.value), outputs.value + correction
        if excursions := prepared.doubts.excursions:
            self._inputs.weighing.enter_excursions(excursions, unsettled, checked, ledger)
        own = np.hypot(own, np.hypot(self._accuracy, unproven))
        self._timing.widen(own, outputs.value)
        material = np.maximum(own, self._negligible)
        if taken:
            if mistimed:
                self._punctuality.enter(mistimed, taken.stuck, own, material, ledger)
            own = self._hindsight.widened(own, taken.readings, value, prepared)
        ledger.enter("model_failed", ~(np.isfinite(value + own) | ledger.bad), self._sensors)
        ledger.enter("imprecise", own > self._tolerances, self._sensors)
        if (far := self._extrapolation(outputs.spread)) is not None:
            ledger.enter("extrapolating", far, self._sensors)
            # A false reading may be what has led the model so far, and is then the better reason to give.
            material = np.where(far, self._half_widths, material)
        value[ledger.bad] = uncorrected[ledger.bad] = np.nan
        # The ramp comes second, so that it hides only what the transfer has left of a step.
        if (transfer := self._transfer.offset(value, riding | prepared.riding)) is not None:
            value += transfer
        ramp = self._ramp.offset(value, ledger)
        half_width, quality, reason, flags = ledger.settle(
            own, material, self._tolerances, self._is_material, self._reasons
        )
        if unaided is not None:
            half_width = np.hypot(half_width, unaided)
        if transfer is not None:
            half_width = half_width + np.abs(transfer)
        if ramp is not None:
            value, half_width = value + ramp, half_width + np.abs(ramp)
        value = np.minimum(np.maximum(value, self._minimum), self._maximum)
        self._references.close(value, half_width)
        lower = np.maximum(value - half_width, self._minimum)
        upper = np.minimum(value + half_width, self._maximum)
        self.tick = block.first + len(block)
        return Estimates(block.first, value, lower, upper, quality, reason, uncorrected, flags, self._reasons)


def _referenced(owner: int, binding: Binding, model: Model, span: slice) -> Referenced:
    return Referenced(
        owner,
        binding.name,
        binding.sensor.spec,
        model,
        span,
        binding.reference_columns,
        binding.reference_held,
        binding.recorded,
        binding.matching,
    )
