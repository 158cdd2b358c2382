"""Plant history as the rest of the trainer sees it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from softgauge_edge.errors import InputError, suggest
from softgauge_trainer.history.holds import Recorder
from softgauge_trainer.history.names import fold, short_forms, split_unit
from softgauge_trainer.history.texture import straight_runs
from softgauge_trainer.history.track import Samples, Track


@dataclass(frozen=True, eq=False)
class History:
    """Tags with their samples. Instants are UTC nanoseconds, and durations are seconds.

    `zone` is the IANA name of plant time. Where it is None, times were taken as UTC and are shown as written.
    `notes` say what was understood and what was dropped. Do not write to the arrays: they are shared.
    """

    tracks: Mapping[str, Track] = field(repr=False)
    recorders: Mapping[str, Recorder] = field(repr=False)
    timed: bool
    start: int
    end: int
    rows: int
    zone: str | None
    notes: tuple[str, ...]

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self.tracks)

    @cached_property
    def period(self) -> float | None:
        """The usual spacing of rows, which is that of the tag with the most samples."""
        return self.spacing(max(self.tracks, key=lambda tag: self.tracks[tag].count)) if self.timed else None

    def find(self, name: str) -> str | None:
        """The one tag that `name` means, whatever its case, spaces, description and unit."""
        matches = self._matches(name)
        return matches[0] if len(matches) == 1 else None

    def resolve(self, name: str) -> str:
        matches = self._matches(name)
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{name!r} could be {' or '.join(map(repr, matches[:5]))}. Give the whole name.")
        hint = suggest(name, self.tracks) or " `softgauge inspect` lists the tags, and the columns left out."
        raise InputError(f"The data has no tag {name!r}.{hint}")

    def unit(self, tag: str) -> str | None:
        return self.tracks[self.resolve(tag)].unit

    def description(self, tag: str) -> str:
        """What the header says of the tag, other than its name and unit."""
        track = self.tracks[self.resolve(tag)]
        name, unit = fold(track.name), fold(track.unit or "")
        texts = (split_unit(alias)[0] for alias in track.aliases)
        return next((text for text in texts if name not in fold(text) not in f"{name} {unit}"), "")

    def samples(self, tag: str) -> Samples:
        """For targets and references: one sample for each cell. A value repeated at one time counts once."""
        times, values = self.tracks[self.resolve(tag)].samples()
        again = np.flatnonzero((times[1:] == times[:-1]) & (values[1:] == values[:-1])) + 1
        return (
            Samples(np.delete(times, again), np.delete(values, again))
            if len(again)
            else Samples(times, values)
        )

    def signal(self, tag: str) -> Samples:
        """For inputs: each value holds until the next sample, and a NaN stands wherever a hold ends.

        The last NaN may lie after `end`.
        """
        tag = self.resolve(tag)
        return self.recorders[tag].signal(self.tracks[tag])

    def on_change(self, tag: str) -> bool:
        """Whether the tag was written only when it changed, so that it holds until an outage."""
        tag = self.resolve(tag)
        return self.recorders[tag].on_change(self.tracks[tag])

    def spacing(self, tag: str) -> float | None:
        """The median time between the tag's samples."""
        tag = self.resolve(tag)
        cadence = self.recorders[tag].cadence(self.tracks[tag])
        return cadence.usual / 1e9 if cadence else None

    def resolution(self, tag: str) -> float | None:
        """The time between real points: the spacing, or more where the export interpolated between them."""
        return straight_runs(self.samples(tag)).resolution or self.spacing(tag)

    def _matches(self, name: str) -> list[str]:
        if name in self.tracks:
            return [name]
        whole, other = self._spellings
        if matches := whole.get(fold(name)) or other.get(fold(name)):
            return matches
        # A name with a unit also means the bare tag, unless that is in another unit.
        bare, unit = split_unit(name)
        return [tag for tag in whole.get(fold(bare), []) if self.tracks[tag].unit in (None, unit)]

    @cached_property
    def _spellings(self) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
        whole, other = defaultdict(list), defaultdict(list)
        for tag, track in self.tracks.items():
            whole[fold(tag)].append(tag)
            described = (fold(text) for alias in track.aliases for text in (alias, split_unit(alias)[0]))
            for spelling in {*short_forms(tag), *described}:
                other[spelling].append(tag)
        return whole, other
