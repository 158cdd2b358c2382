"""The engine: all the sensors of one period, advanced together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.budget import Tally
from softgauge_edge.engine.correction import Corrector, Outcome
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.inference import Model
from softgauge_edge.engine.inputs import Inputs
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.quality import Reasons
from softgauge_edge.engine.readings import numbers
from softgauge_edge.engine.references import Referenced, References
from softgauge_edge.engine.riding import Bridge, Rejoin
from softgauge_edge.sensor.file import SensorFile

STATE_FORMAT = 1
_BLANK_ROWS = 64


@dataclass(frozen=True)
class Binding:
    """A sensor, and the block's column for each of its tags. A tag without a column is unavailable."""

    name: str
    sensor: SensorFile
    columns: Mapping[str, int]
    """For `spec.tags`."""
    reference_columns: Mapping[str, int] = field(default_factory=dict)
    """For `spec.reference_tags`. Leave the target out if its values come through `Corrector.offer`."""
    reference_held: bool = True
    """False if the target's column is blank between samples, as in a file."""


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


class Engine:
    """`first` is the first tick that it will run. Sensors keep the order of `bindings` in its results."""

    def __init__(self, bindings: Sequence[Binding], first: int) -> None:
        self.bindings, self.tick = tuple(bindings), first
        self._index = {binding.name: owner for owner, binding in enumerate(bindings)}
        specs = [binding.sensor.spec for binding in bindings]
        self._memory, self._reasons = Memory(), Reasons()
        self._inputs = Inputs(self._memory, self._reasons, [(b.sensor.spec, b.columns) for b in bindings])
        self._models = [Model(binding.sensor.session, binding.sensor.spec) for binding in bindings]
        referenced = [
            Referenced(
                owner, b.name, spec, spec.reference, b.reference_columns, b.reference_held, model, span
            )
            for owner, (b, spec, model, span) in enumerate(
                zip(bindings, specs, self._models, self._inputs.spans, strict=True)
            )
            if spec.reference
        ]
        self._references = References(self._memory, self._reasons, referenced, first)
        self._bridge, self._rejoin = Bridge(self._memory, specs), Rejoin(self._memory, specs)
        self._learning = any(sensor.model.local for sensor in referenced)
        self._sensors = np.arange(len(specs))
        self._half_width = np.array([spec.half_width for spec in specs])
        self._minimum = numbers([spec.minimum for spec in specs], -np.inf)
        self._maximum = numbers([spec.maximum for spec in specs], np.inf)
        self._hold = max(spec.hold for spec in specs)
        used = [column for b in bindings for column in (*b.columns.values(), *b.reference_columns.values())]
        self._width = max(used, default=0) + 1

    @property
    def correctors(self) -> Mapping[str, Corrector]:
        """By name, for the sensors that have a reference: `offer`, `standing`, `freeze` and `reset`."""
        return self._references.correctors

    def outcomes(self) -> list[Outcome]:
        """What became of each reference since the last call."""
        outcomes = list(self._references.outcomes)
        self._references.outcomes.clear()
        return outcomes

    def run(self, block: Block) -> Estimates:
        """Ticks between the last block and this one count as a gap in every tag."""
        self._skip_to(block.first)
        # A library that learns from a reference changes the very next estimate.
        if self._learning and len(block) > 1:
            return Estimates.join([self._step(block.part(row, row + 1)) for row in range(len(block))])
        return self._step(block)

    @np.errstate(all="ignore")
    def features(self, block: Block) -> Floats:
        """As `run`, but only as far as the models' inputs. The engine is of no other use afterwards."""
        self._skip_to(block.first)
        self.tick = block.first + len(block)
        return self._inputs(block, Tally(len(block), len(self.bindings)))[0]

    def shift(self, ticks: int) -> None:
        """The clock has stepped by this many ticks while no time passed."""
        self.tick += ticks
        for corrector in self.correctors.values():
            corrector.shift(ticks)

    def snapshot(self, name: str) -> bytes:
        owner = self._index[name]
        corrector, local = self.correctors.get(name), self._models[owner].local
        state = _State(
            STATE_FORMAT,
            self.bindings[owner].sensor.id,
            self.tick,
            self._memory.save(owner),
            corrector.save() if corrector else None,
            local.snapshot() if local else None,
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
            if (state.format, state.model) != (STATE_FORMAT, self.bindings[owner].sensor.id):
                raise ValueError("it belongs to another sensor file")
            if state.tick == self.tick:
                return self._load(owner, state)
            if self.tick - state.tick > self.bindings[owner].sensor.spec.hold:
                # No buffer outlives such a gap, which spares the usual restart an engine for each sensor.
                self._load(owner, msgspec.structs.replace(state, buffers={}))
                if corrector := self.correctors.get(name):
                    corrector.skip_to(self.tick)
                return False
            alone = Engine([self.bindings[owner]], state.tick)
            alone._load(0, state)
            if state.tick > self.tick:
                # The clock is behind the one that saved this, so its age is unknown.
                alone._memory.forget()
                for corrector in alone.correctors.values():
                    corrector.forget_estimates()
                alone.shift(self.tick - state.tick)
            alone._skip_to(self.tick)
        except (msgspec.MsgspecError, KeyError, IndexError, TypeError) as error:
            raise ValueError("it is damaged") from error
        self.take_over([name], alone)
        return False

    def take_over(self, names: Sequence[str], other: "Engine") -> None:
        """Go on with these sensors where another engine, which must not run them again, has left them."""
        self.take_buffers(names, other)
        for name in names:
            self._models[self._index[name]] = other._models[other._index[name]]
        self._references.take_over(names, other._references)

    def take_buffers(self, names: Sequence[str], other: "Engine") -> None:
        """Take sensors' buffers, and not their corrections, from an engine that has replayed their past."""
        if other.tick != self.tick:
            raise ValueError("the two engines are at different ticks")
        ours, theirs = (indices([engine._index[name] for name in names]) for engine in (self, other))
        self._memory.copy(ours, other._memory, theirs)

    def _load(self, owner: int, state: _State) -> bool:
        if (corrector := self.correctors.get(self.bindings[owner].name)) and state.correction:
            corrector.load(state.correction)
        if (local := self._models[owner].local) and state.library:
            local.restore(state.library)
        return self._memory.load(owner, state.buffers)

    def _skip_to(self, tick: int) -> None:
        if tick < self.tick:
            raise ValueError(f"tick {tick} has already run")
        if tick - self.tick > self._hold:
            self._memory.forget()
            self.tick = tick
            for corrector in self.correctors.values():
                corrector.skip_to(tick)
        while self.tick < tick:
            shape = (1 if self._learning else min(tick - self.tick, _BLANK_ROWS), self._width)
            self._step(Block(self.tick, np.full(shape, np.nan), np.zeros(shape, dtype=bool)))

    @np.errstate(all="ignore")
    def _step(self, block: Block) -> Estimates:
        tally = Tally(len(block), len(self.bindings))
        features, riding = self._inputs(block, tally)
        value, fallback, bases = self._infer(features, tally.bad)
        doubt = np.zeros(value.shape)
        half_width = doubt + self._half_width
        self._bridge.cross(value, fallback, riding, doubt)
        uncorrected = value.copy()
        riding |= self._references.correct(block, features, bases, value, half_width, tally)
        half_width = np.hypot(half_width, doubt)
        tally.enter("model_failed", ~np.isfinite(value + half_width), self._sensors)
        half_width, quality, reason, flags = tally.settle(half_width, half_width, self._reasons)
        value[tally.bad] = uncorrected[tally.bad] = np.nan
        self._rejoin.smooth(value, riding, half_width)
        value = np.minimum(np.maximum(value, self._minimum), self._maximum)
        lower = np.maximum(value - half_width, self._minimum)
        upper = np.minimum(value + half_width, self._maximum)
        self.tick = block.first + len(block)
        return Estimates(block.first, value, lower, upper, quality, reason, uncorrected, flags, self._reasons)

    def _infer(self, features: Floats, bad: Any) -> tuple[Floats, Floats, dict[int, Floats]]:
        outputs = np.full((2, *bad.shape), np.nan)
        value, fallback = outputs
        bases = {}
        models, spans = self._models, self._inputs.spans
        for owner in np.flatnonzero(~bad.all(axis=0)).tolist():
            try:
                results = models[owner].transient(features[:, spans[owner]])
            except Exception:  # ONNX Runtime's errors share no narrower base. The estimate is `model_failed`.
                continue
            value[:, owner] = results["value"]
            if "fallback" in results:
                fallback[:, owner] = results["fallback"]
            if "basis" in results:
                bases[owner] = results["basis"]
        outputs[bad | ~np.isfinite(outputs)] = np.nan
        return value, fallback, bases
