"""The record's way in. A tick only puts its rows aside, and a thread packs and writes them in batches."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.references import HEEDED, Outcome
from softgauge_edge.errors import InputError
from softgauge_edge.record import drafts
from softgauge_edge.record.reader import Record
from softgauge_edge.record.segments import Frame, Stream
from softgauge_edge.record.store import LONGEST_GAP, Store
from softgauge_edge.record.summaries import INTERVAL, SCORES, Summary, merge, score, summarise
from softgauge_edge.record.tables import FIELDS, TEXTS, Layout, TickTable, code_of
from softgauge_edge.scheduling.clock import steady
from softgauge_edge.scheduling.turns import short_turns
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.sinks.batch import Batch

log = logging.getLogger(__name__)

AT_RISK = 50.0
"""Seconds that a tick waits for its batch. With the writing itself, a power cut loses under a minute."""
RETRY = 5.0
AFTER_TICK = 0.25
"""Seconds for which the packing lets a tick's estimates go out first."""
MOST_CELLS, BYTES_OF_ROOM = 200_000, 64
"""A batch is written sooner if it has so many cells, or one for so many bytes of a small record."""
OWN_SHARE = 3 / 4
"""Of the size, which the ticks have however much the rest of the journal takes."""
MOST_WAITING = 16
"""Batches. While a disk hangs or is full, further ones are lost rather than fill the memory."""

Ticks = list[tuple[Block, Sequence[Batch]]]


class _Codes(dict[str | tuple[str, ...], int]):
    def __init__(self) -> None:
        self.texts: dict[int, str] = {}

    def __missing__(self, entry: str | tuple[str, ...]) -> int:
        text = entry if isinstance(entry, str) else ";".join(entry)
        self[entry] = code = code_of(text)
        self.texts[code] = text
        return code


class _Lot:
    """Ticks of one period that will be written together."""

    def __init__(self, tape: "Tape") -> None:
        self.tape, self.layout, self.began, self.summed = tape, tape.layout, steady(), False
        self.ticks: Ticks = []
        self.drafted = 0
        """How many of them are in the draft."""
        self.outcomes: list[Outcome] = []
        self._table: tuple[int, TickTable] | None = None

    def table(self) -> TickTable:
        ticks, made = self.ticks[:], self._table
        if not made or made[0] != len(ticks):
            self._table = made = len(ticks), self._tabulate(ticks)
        return made[1]

    def stretch(self) -> "_Stretch":
        tape, table = self.tape, self.table()
        summary = merge(summarise(table, len(tape.layout.series)))
        if scored := [o for o in self.outcomes[:] if o.published is not None and o.verdict in HEEDED]:
            names, _, values, _, *estimates, _, _ = zip(*scored, strict=True)
            members = list(map(tape.places.__getitem__, names))
            uncorrected, value, half_width = np.array(estimates, float)
            scores = score(np.array(values), uncorrected, value, value - half_width, value + half_width)
            summary[SCORES, :, 0] = [np.bincount(members, row, len(tape.places)) for row in scores]
        return _Stretch(tape, int(table.times[0]), int(table.times[-1]), summary)

    def readings(self, ticks: Ticks) -> TickTable:
        layout, columns, blocks = self.layout, self.tape.columns, [block for block, _ in ticks]
        numbers = np.array(
            [tick for block in blocks for tick in range(block.first, block.first + len(block))]
        )
        values = np.concatenate([block.values.take(columns, axis=1) for block in blocks]).T
        doubtful = np.concatenate([block.doubtful.take(columns, axis=1) for block in blocks]).T
        if averaged := self.tape.averaged:
            means = [block.values if block.means is None else block.means for block in blocks]
            values[averaged] = np.concatenate([table.take(columns[averaged], axis=1) for table in means]).T
        return TickTable((numbers - layout.skew) * to_ns(layout.period), values, doubtful)

    def _tabulate(self, ticks: Ticks) -> TickTable:
        layout, readings, tags = self.layout, self.readings(ticks), len(self.layout.series)
        values = np.full((layout.width, len(readings)), np.nan)
        doubtful = np.zeros(values.shape, bool)
        values[:tags], doubtful[:tags] = readings.values, readings.doubtful

        # After a delay, only a block's last ticks are published.
        ends = np.cumsum([len(block) for block, _ in ticks]).tolist()
        rows = [row for end, (_, of) in zip(ends, ticks, strict=True) for row in range(end - len(of), end)]
        batches, codes = [batch for _, of in ticks for batch in of], _Codes()
        for at, name in enumerate(FIELDS):
            cells = chain.from_iterable(getattr(batch, name) for batch in batches)
            flat = np.fromiter(map(codes.__getitem__, cells) if name in TEXTS else cells, float)
            values[tags + at :: len(FIELDS), rows] = flat.reshape(len(rows), len(layout.members)).T
        return TickTable(readings.times, values, doubtful, codes.texts)


class Tape:
    """The recording of one group of sensors. `columns` says where each series is in the group's blocks."""

    def __init__(self, layout: Layout, columns: Ints, names: Sequence[str]) -> None:
        self.layout, self.columns = layout, columns
        self.averaged = [at for at, series in enumerate(layout.series) if series.averaged]
        self.places = {name: place for place, name in enumerate(names)}
        """Of each sensor among the members."""
        self.summary_layout = Layout(layout.period, (), layout.members, Summary._fields)
        self.lot = _Lot(self)
        self.unrecorded: _Lot | None = None
        """Where no record is kept: the lot before, which a rebuild may yet need."""
        self.next_tick = 0


@dataclass
class _Stretch:
    """The summary of written ticks, until it has five minutes and is written too."""

    tape: Tape
    first: int
    last: int
    summary: Floats

    @np.errstate(over="ignore")
    def table(self) -> TickTable:
        # Single floats pack into two thirds of the room.
        values = self.summary.transpose(1, 0, 2).reshape(-1, 1).astype(np.float32).astype(float)
        return TickTable(np.array([self.last]), values, np.zeros(values.shape, bool))


class Recorder:
    """Nothing here raises, and only `recover` and `close` wait for the disk."""

    def __init__(
        self, folder: Path, size: int, skews: Callable[[], Collection[int]], taken: Callable[[], int]
    ) -> None:
        """`skews` are the timeline's, and `taken` is how much of the `size` the rest of the journal has."""
        self.record, self.size, self.problem = Record(folder, self._unwritten, skews), size, ""
        self._store, self._writer, self._taken = Store(folder, size), ThreadPoolExecutor(1, "record"), taken
        self._tapes: tuple[Tape, ...] = ()
        # These three are replaced and never changed, so that readers need no lock.
        self._waiting: tuple[tuple[_Lot, Future[None]], ...] = ()
        self._stretches: dict[float, _Stretch] = {}
        self._refused: tuple[tuple[Layout, Frame], ...] = ()
        """Batches that a full disk has refused are tried again."""
        self._retried, self._drafting = 0.0, False

    @property
    def dropped_until(self) -> int:
        return self._store.dropped_until

    def recover(self) -> None:
        """For the folder's holder, before any tick: takes up the drafts that a kill has left."""
        if self.size:
            self._attempt(self._recover)

    def use(self, tapes: Sequence[Tape], size: int) -> None:
        """Record these from now on. A size of 0 adds nothing to the record, and takes nothing from it."""
        for tape in self._tapes:
            if tape not in tapes or not size:
                self._hand_over(tape, final=True)
        self._tapes, self.size = tuple(tapes), size

    def add(self, tape: Tape, block: Block, batches: Sequence[Batch]) -> None:
        gap = (block.first - tape.next_tick) * to_ns(tape.layout.period)
        if gap >= LONGEST_GAP or block.skew != tape.layout.skew:
            self._hand_over(tape, final=True)
            tape.lot.layout = tape.layout = replace(tape.layout, skew=block.skew)
        if not tape.lot.ticks:
            # The first tick after a gap is due at once. A start can then tell the gap from a lost record.
            tape.lot.began = steady() - min(gap / to_ns(1), AT_RISK)
        tape.lot.ticks.append((block, batches))
        tape.next_tick = block.first + len(block)

    def add_outcomes(self, tape: Tape, outcomes: Iterable[Outcome]) -> None:
        """Of references that are only scored, and not kept one by one."""
        tape.lot.outcomes += outcomes

    def write_due(self) -> None:
        now, most = steady(), min(MOST_CELLS, self.size // BYTES_OF_ROOM or MOST_CELLS)
        if self.problem and self._refused and now - self._retried > RETRY:
            self._retried = now
            self._writer.submit(self._attempt, self._append_refused)
        for tape in self._tapes:
            size = len(tape.lot.ticks) * tape.layout.width
            if size and (now - tape.lot.began >= AT_RISK or size >= most):
                self._writer.submit(time.sleep, min(tape.layout.period / 3, AFTER_TICK))
                self._hand_over(tape)
        lots = [tape.lot for tape in self._tapes if tape.lot.drafted < len(tape.lot.ticks)]
        if lots and self.size and not self._drafting:
            self._drafting = True
            self._writer.submit(self._draft, lots)

    def flush(self) -> None:
        for tape in self._tapes if self.size else ():
            self._hand_over(tape)

    def once_written(self, call: Callable[[], object]) -> Future[object]:
        """Calls it on the writing thread, when every tick so far is on the disk."""
        self.flush()
        return self._writer.submit(call)

    def close(self) -> None:
        self.use((), self.size)
        self._writer.shutdown()

    def _unwritten(self, stream: Stream) -> list[tuple[Layout, TickTable]]:
        """The rows that a reader might not find on the disk yet, oldest first."""
        current = [lot for tape in self._tapes for lot in (tape.unrecorded, tape.lot) if lot]
        lots = [lot for lot in dict.fromkeys([*(lot for lot, _ in self._waiting), *current]) if lot.ticks]
        if stream == "ticks":
            refused = [
                (layout, TickTable.of(frame, np.arange(layout.width))) for layout, frame in self._refused
            ]
            return [*refused, *((lot.layout, lot.table()) for lot in lots)]
        parts = [*self._stretches.values(), *(lot.stretch() for lot in lots if not lot.summed)]
        return [(part.tape.summary_layout, part.table()) for part in parts]

    def _hand_over(self, tape: Tape, final: bool = False) -> None:
        lot, waiting = tape.lot, tuple(entry for entry in self._waiting if not entry[1].done())
        if not self.size:
            tape.unrecorded = lot if lot.ticks else tape.unrecorded
        elif len(waiting) >= MOST_WAITING:
            self._complain("the disk does not answer")
        elif lot.ticks:
            waiting += ((lot, self._writer.submit(self._attempt, self._write, lot, self.size)),)
        if final:
            self._writer.submit(self._attempt, self._end_stretch, tape.layout.period)
        self._waiting = waiting
        tape.lot = _Lot(tape) if lot.ticks else lot

    def _draft(self, lots: list[_Lot]) -> None:
        self._drafting = False
        for lot in lots:
            with suppress(OSError, InputError):  # The batch reports a full disk.
                if not lot.drafted:
                    drafts.begin(self.record.folder, lot.layout)
                if ticks := lot.ticks[lot.drafted :]:
                    drafts.extend(self.record.folder, lot.layout, lot.readings(ticks))
                    lot.drafted += len(ticks)

    def _recover(self) -> None:
        left = list(drafts.left_in(self.record.folder))
        self._refused = tuple((layout, table.frame()) for layout, table in left)
        self._append_refused()
        for layout, _ in left:
            drafts.remove(self.record.folder, layout)

    def _write(self, lot: _Lot, size: int) -> None:
        period, stretch = lot.layout.period, lot.stretch()
        self._store.size = max(size - self._taken(), round(OWN_SHARE * size))
        if earlier := self._stretches.get(period):
            stretch.first = earlier.first
            stretch.summary = merge(np.concatenate([earlier.summary, stretch.summary], axis=-1))
        self._stretches = self._stretches | {period: stretch}
        lot.summed = True
        try:
            self._refused = (*self._refused, (lot.layout, lot.table().frame()))[-MOST_WAITING:]
            self._append_refused()
            drafts.remove(self.record.folder, lot.layout)
        finally:
            if stretch.last - stretch.first >= to_ns(INTERVAL - max(period, 10)):
                self._end_stretch(period)

    def _append_refused(self) -> None:
        while self._refused:
            self._store.append("ticks", *self._refused[0])
            self._refused = self._refused[1:]
        self.problem = ""

    def _end_stretch(self, period: float) -> None:
        if stretch := self._stretches.get(period):
            try:
                self._store.append("summaries", stretch.tape.summary_layout, stretch.table().frame())
            finally:
                self._stretches = {key: kept for key, kept in self._stretches.items() if key != period}

    @short_turns()
    def _attempt(self, write: Callable[..., None], *arguments: object) -> None:
        try:
            write(*arguments)
        except OSError as error:
            self._complain(error.strerror or str(error))
        except Exception as error:  # Whatever is wrong with the record, estimates go on.
            self._complain(str(error).rstrip(".") if isinstance(error, InputError) else repr(error))

    def _complain(self, cause: str) -> None:
        problem = f"The record in {self.record.folder} is not being written: {cause}. Estimates go on."
        if not self.problem:
            log.warning("%s", problem)
        self.problem = problem
