"""The engine: all the sensors of one period, advanced together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.inputs import Inputs
from softgauge_edge.engine.memory import Memory, indices, lasting
from softgauge_edge.engine.outputs import Models
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.readings import numbers
from softgauge_edge.engine.references import Corrector, Outcome, saving
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.engine.references.stage import References
from softgauge_edge.engine.riding import BumplessTransfer, Fallback, Ramp
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.inference import Model

STATE_FORMAT = 2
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
    """True if the caller can find the `Match` of a late reference, so that little past need be kept."""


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
    """The model's value, before references."""
    flags: NDArray[Any]
    """A tuple in each cell: every `code` or `code:tag` that applies, whether it matters or not."""
    reasons: Reasons

    def part(self, start: int) -> "Estimates":
        arrays = {name: getattr(self, name)[start:] for name in _ARRAYS}
        return Estimates(first=self.first + start, reasons=self.reasons, **arrays)

    @staticmethod
    def join(parts: Sequence["Estimates"]) -> "Estimates":
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS}
        return Estimates(first=parts[0].first, reasons=parts[0].reasons, **arrays)


_ARRAYS = ("value", "lower", "upper", "quality", "reason", "uncorrected", "flags")


class _State(msgspec.Struct):
    format: int
    model: str
    tick: int
    buffers: dict[str, bytes]
    correction: dict[str, Any] | None
    library: bytes | None
    intake: dict[str, bytes] | None = None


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
            Referenced(
                owner, b.name, b.sensor.spec, model, span, b.reference_columns, b.reference_held, b.recorded
            )
            for owner, (b, model, span) in enumerate(zip(bindings, self._models, channels.spans, strict=True))
        ]
        self._references = References(self._reasons, referenced, first)
        self._fallback, self._transfer = (
            Fallback(self._memory, self._reasons, specs),
            BumplessTransfer(self._memory, specs),
        )
        self._ramp = Ramp(self._transfers, specs)
        # A library that learns from a reference changes the very next estimate.
        deferred = np.array([bool(spec.library and not spec.fallback) for spec in specs])
        self._outputs = Models(self._models, channels.spans, self._references.sizes, deferred)
        self._row_by_row = any(spec.library and spec.fallback for spec in specs)
        self._sensors = np.arange(len(specs))
        self._negligible, self._accuracy = np.array(
            [(spec.budget.negligible, spec.budget.accuracy) for spec in specs]
        ).T
        self._tolerances = numbers([spec.budget.tolerance for spec in specs], np.inf)
        self._minimum = numbers([spec.minimum for spec in specs], -np.inf)
        self._maximum = numbers([spec.maximum for spec in specs], np.inf)
        self._hold = max(spec.hold for spec in specs)
        used = [column for b in bindings for column in (*b.columns.values(), *b.reference_columns.values())]
        self._width = max(used, default=0) + 1

    @property
    def correctors(self) -> Mapping[str, Corrector]:
        """By name, for every sensor: `offer`, `withdraw`, `standing`, `freeze`, `accept` and `reset`."""
        return self._references.correctors

    def outcomes(self) -> list[Outcome]:
        """What became of each reference since the last call."""
        outcomes = list(self._references.outcomes)
        self._references.outcomes.clear()
        return outcomes

    def run(self, block: Block) -> Estimates:
        """Ticks between the last block and this one count as a gap in every tag."""
        self._skip_to(block.first)
        if self._row_by_row and len(block) > 1:
            return Estimates.join([self._step(block.part(row, row + 1)) for row in range(len(block))])
        return self._step(block)

    @np.errstate(all="ignore")
    def features(self, block: Block) -> Floats:
        """As `run`, but only as far as the models' inputs. The engine is of no other use afterwards."""
        self._skip_to(block.first)
        self.tick = block.first + len(block)
        return self._inputs.features(block)

    def accept(self, name: str) -> None:
        """Ends the standing doubts about the sensor's inputs: the engineer says that they read true."""
        self._inputs.accept(self._index[name])

    def ramp(self, name: str, value: float, own: float = np.nan) -> None:
        """The sensor's next estimates go from this value over to its own.

        `own` is what the sensor gave at that value's tick. It keeps the process's next move out of the step.
        """
        self._ramp.start(self._index[name], value, own)

    def shift(self, ticks: int) -> None:
        """The clock has stepped by this many ticks while no time passed."""
        self.tick += ticks
        for bank in self._references.banks:
            bank.tick += ticks
        for corrector in self.correctors.values() if ticks else ():
            saving.load(corrector, saving.save(corrector), ticks)

    def snapshot(self, name: str) -> bytes:
        owner = self._index[name]
        jit = self._models[owner].jit
        state = _State(
            STATE_FORMAT,
            self.bindings[owner].sensor.id,
            self.tick,
            self._memory.save(owner),
            saving.save(self.correctors[name]),
            jit.snapshot() if jit else None,
            self._references.memory.save(owner),
        )
        return msgspec.msgpack.encode(state)

    def restore(self, name: str, snapshot: bytes) -> bool:
        """Take up a sensor's state, aged to `tick`. True if that leaves no gap in its buffers.

        Buffers that are older than `hold`, or of another layout, restart. The correction stays.
        Raises ValueError if the state is damaged or is another model's.
        """
        owner = self._index[name]
        try:
            state = msgspec.msgpack.decode(snapshot, type=_State)
            if not 1 <= state.format <= STATE_FORMAT or state.model != self.bindings[owner].sensor.id:
                raise ValueError("it belongs to another sensor file")
            if state.format == 1:
                state.intake = state.buffers
                state.correction = state.correction and saving.from_format_1(
                    state.correction, self.correctors[name]
                )
            gap = self.tick - state.tick
            if gap == 0:
                return self._load(owner, state)
            if not 0 < gap <= self.bindings[owner].sensor.spec.hold:
                # No buffer outlives a long gap. And if the clock is behind the one that saved this, the gap
                # is unknown, so the past cannot be matched either.
                state.buffers, state.intake = lasting(state.buffers), lasting(state.intake or {})
                self._load(owner, state, min(gap, 0))
                return False
            alone = Engine([self.bindings[owner]], state.tick)
            alone._load(0, state)
            alone._skip_to(self.tick)
        except (msgspec.MsgspecError, KeyError, IndexError, TypeError) as error:
            raise ValueError("it is damaged") from error
        self.take_over([name], alone)
        return False

    def take_over(self, names: Sequence[str], other: "Engine") -> None:
        """Go on with these sensors where another engine, which must not run them again, has left them."""
        self.take_buffers(names, other)
        ours, theirs = self._places(names, other)
        self._references.memory.copy(ours, other._references.memory, theirs)
        self._transfers.copy(ours, other._transfers, theirs)
        for name in names:
            self._models[self._index[name]].jit = other._models[other._index[name]].jit
            saving.hand_over(other.correctors[name], self.correctors[name])
        taken = set(names)
        self._references.outcomes += (each for each in other._references.outcomes if each.sensor in taken)

    def take_buffers(self, names: Sequence[str], other: "Engine") -> None:
        """Take sensors' input buffers, and nothing of their references, from a replay of their past."""
        if other.tick != self.tick:
            raise ValueError("the two engines are at different ticks")
        ours, theirs = self._places(names, other)
        self._memory.copy(ours, other._memory, theirs)

    def _places(self, names: Sequence[str], other: "Engine") -> tuple[Ints, Ints]:
        return indices([self._index[name] for name in names]), indices([other._index[name] for name in names])

    def _load(self, owner: int, state: _State, shift: int = 0) -> bool:
        if state.correction:
            saved = state.correction | {"past": {"tick": b""}} if shift else state.correction
            saving.load(self.correctors[self.bindings[owner].name], saved, shift)
        if (jit := self._models[owner].jit) and state.library:
            jit.restore(state.library)
        self._references.memory.load(owner, state.intake or {})
        return self._memory.load(owner, state.buffers)

    def _skip_to(self, tick: int) -> None:
        if tick < self.tick:
            raise ValueError(f"tick {tick} has already run")
        if tick - self.tick > self._hold:
            self._memory.forget()
            self._references.skip_to(tick)
            self.tick = tick
        while self.tick < tick:
            shape = (1 if self._row_by_row else min(tick - self.tick, _BLANK_ROWS), self._width)
            self._step(Block(self.tick, np.full(shape, np.nan), np.zeros(shape, dtype=bool)))

    @np.errstate(all="ignore")
    def _step(self, block: Block) -> Estimates:
        ledger = Ledger(len(block), len(self.bindings))
        prepared = self._inputs(block, ledger)
        outputs = self._outputs(prepared.features, ledger.bad.copy())
        unaided = self._fallback.cross(outputs.value, outputs.fallback, prepared.riding, ledger)
        correction, own, unsettled, riding = self._references.correct(
            block, prepared, outputs, unaided, ledger
        )
        uncorrected, value = outputs.value, outputs.value + correction
        if excursions := prepared.doubts.excursions:
            self._inputs.weighing.enter(excursions, unsettled, ledger)
        own = np.hypot(own, self._accuracy)
        ledger.enter("model_failed", ~(np.isfinite(value + own) | ledger.bad), self._sensors)
        ledger.enter("imprecise", own > self._tolerances, self._sensors)
        value[ledger.bad] = uncorrected[ledger.bad] = np.nan
        ramp = self._ramp.offset(value, ledger)
        half_width, quality, reason, flags = ledger.settle(
            own, np.maximum(own, self._negligible), self._tolerances, self._reasons
        )
        if unaided is not None:
            half_width = np.hypot(half_width, unaided)
        self._transfer.smooth(value, riding | prepared.riding, half_width)
        if ramp is not None:
            value, half_width = value + ramp, half_width + np.abs(ramp)
        value = np.minimum(np.maximum(value, self._minimum), self._maximum)
        self._references.close(value, half_width)
        lower = np.maximum(value - half_width, self._minimum)
        upper = np.minimum(value + half_width, self._maximum)
        self.tick = block.first + len(block)
        return Estimates(block.first, value, lower, upper, quality, reason, uncorrected, flags, self._reasons)
