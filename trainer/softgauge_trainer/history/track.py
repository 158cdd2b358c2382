"""What a file recorded: a track for each tag, and the recorder that they share."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_trainer.history.source import Source


class Samples(NamedTuple):
    """UTC nanoseconds in rising order, and a value for each. NaN is an invalid sample."""

    times: Ints
    values: Floats


class Cadence(NamedTuple):
    """How samples are spaced, in nanoseconds: median, 90th percentile, and the share near the median."""

    usual: int
    long: int
    regularity: float
    steps: int


def cadence_of(times: Ints) -> Cadence | None:
    steps = np.diff(times)
    steps = steps[steps > 0]
    if not len(steps):
        return None
    usual, long = np.quantile(steps, [0.5, 0.9], method="lower")
    return Cadence(int(usual), int(long), float(np.mean(np.abs(steps - usual) <= usual // 4)), len(steps))


def distinct(times: Ints) -> Ints:
    """Sorted, each once. A stable sort is linear on the sorted stretches that times come in."""
    times = np.sort(times, kind="stable")
    return times[np.diff(times, prepend=times[:1] - 1) > 0]


@dataclass(eq=False)
class Track:
    """One tag. The tags of a wide table share one `rows` array, and `blank` marks the rows without a cell."""

    name: str
    rows: Ints
    cells: Floats
    blank: Bools | None = None
    unit: str | None = None
    aliases: tuple[str, ...] = ()
    window: float | None = None
    """The seconds over which each value is the mean, up to its time."""
    labels: dict[str, str] = field(default_factory=dict)
    """What its file says of the series, other than its name: by where it says so."""

    def add_to_name(self, label: str) -> None:
        self.name, self.aliases = f"{self.name}.{label}", (*self.aliases, self.name)

    def samples(self) -> Samples:
        if self.blank is None:
            return Samples(self.rows, self.cells)
        return Samples(self.rows[~self.blank], self.cells[~self.blank])

    @property
    def count(self) -> int:
        return len(self.rows) - (0 if self.blank is None else int(np.count_nonzero(self.blank)))

    @cached_property
    def on_every_row(self) -> bool:
        """Judged by what follows a cell, so that one long blank stretch does not make a tag sparse."""
        if self.blank is None:
            return True
        followed = np.count_nonzero(~self.blank[:-1] & ~self.blank[1:])
        return bool(followed > 0 and followed >= 0.8 * (self.count - 1))


@dataclass(eq=False)
class Recording:
    """One table. `zone` is None where its times name none; without times, rows are numbered from 1."""

    name: str
    source: Source
    """The declaration that it was read by."""
    tracks: list[Track]
    times: Ints
    timed: bool = True
    zone: str | None = None
    repeats: int = 0
    stops: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    crew: frozenset[str] = frozenset()
    """The analysts or shifts that its rows name."""

    def overlaps(self, other: "Recording") -> bool:
        """Whether over half of the shorter one is of the same time as the other."""
        shared = min(self.times[-1], other.times[-1]) - max(self.times[0], other.times[0])
        return self.timed and bool(shared > min(np.ptp(self.times), np.ptp(other.times)) / 2)
