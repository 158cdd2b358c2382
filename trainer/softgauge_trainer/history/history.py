"""Plant history as the rest of the trainer sees it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history.cuts import Cut, interrupted, outside, resumed, within
from softgauge_trainer.history.holds import TagGroup
from softgauge_trainer.history.lookup import Lookup, absent
from softgauge_trainer.history.names import fold, split_unit
from softgauge_trainer.history.source import Source
from softgauge_trainer.history.track import Samples, Track, distinct


@dataclass(frozen=True, eq=False)
class History:
    """Tags with their samples. Instants are UTC nanoseconds, and durations are seconds.

    `zone` is the IANA name of plant time. Where it is None, times were taken as UTC and are shown as written.
    `notes` say what was understood and what was dropped. Do not write to the arrays: they are shared.
    """

    tracks: Mapping[str, Track] = field(repr=False)
    recorded: Mapping[str, tuple[TagGroup, Track]] = field(repr=False)
    """Each tag before `between` shortened it, since how long a value holds is told from all of it."""
    timed: bool
    start: int
    end: int
    rows: int
    zone: str | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    """What every command says first, such as that most of a tag's values were dropped."""
    sources: tuple[Source, ...] = ()
    """The declaration that each table was read by, with all that was worked out filled in."""
    cuts: tuple[Cut, ...] = ()
    recovered: Mapping[str, str] = field(default_factory=dict)
    """A sentence on each column of lab results that had been filled in."""
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The file's name of each tag that a map has renamed."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Known from elsewhere, for tags whose file gives none."""

    @property
    def tags(self) -> tuple[str, ...]:
        return tuple(self.tracks)

    @cached_property
    def period(self) -> float | None:
        """The usual spacing of rows, which is that of the tag with the most samples."""
        return self.spacing(max(self.tracks, key=lambda tag: self.tracks[tag].count)) if self.timed else None

    def find(self, name: str) -> str | None:
        """The one tag that `name` means, whatever its case, spaces, description and unit."""
        matches = self._lookup.matches(name)
        return matches[0] if len(matches) == 1 else None

    def resolve(self, name: str) -> str:
        if (tag := self._lookup.one(name)) is None:
            raise absent(name, self.tracks)
        return tag

    def unit(self, tag: str) -> str | None:
        tag = self.resolve(tag)
        return self.tracks[tag].unit or self.units.get(tag)

    def window(self, tag: str) -> float | None:
        """For values given by shift or interval: the time over which each is the mean, up to its own."""
        return self.tracks[self.resolve(tag)].window

    def description(self, tag: str) -> str:
        """What the header says of the tag, other than its name and unit."""
        track = self.tracks[self.resolve(tag)]
        name, unit = fold(track.name), fold(track.unit or "")
        texts = (split_unit(alias)[0] for alias in track.aliases)
        return next((text for text in texts if name not in fold(text) not in f"{name} {unit}"), "")

    def samples(self, tag: str) -> Samples:
        """For targets and references: one sample for each cell. A value repeated at one time counts once."""
        tag = self.resolve(tag)
        samples = self._uncut(tag)
        for stretch in self._stretches(tag, self.cuts):
            samples = outside(samples, *stretch)
        return samples

    def removed(self, tag: str, cut: Cut) -> Samples:
        """The samples that a cut takes from the tag."""
        tag = self.resolve(tag)
        return within(self._uncut(tag), *next(iter(self._stretches(tag, [cut])), (0, 0)))

    def signal(self, tag: str) -> Samples:
        """For inputs: each value holds until the next sample, and a NaN stands wherever a hold ends.

        The last NaN may lie after `end`.
        """
        tag = self.resolve(tag)
        recorder, track = self.recorded[tag]
        signal = recorder.signal(track)
        if track is not self.tracks[tag]:
            signal = resumed(signal, self.start)
            if len(later := track.rows[track.rows.searchsorted(self.end, "right") :]):
                signal = interrupted(signal, int(later[0]), None)
        for stretch in self._stretches(tag, self.cuts):
            signal = interrupted(signal, *stretch)
        return signal

    def on_change(self, tag: str) -> bool:
        """Whether the tag was written only when it changed, so that it holds until an outage."""
        return TagGroup.on_change(*self.recorded[self.resolve(tag)])

    def spacing(self, tag: str) -> float | None:
        """The median time between the tag's samples."""
        cadence = TagGroup.cadence(*self.recorded[self.resolve(tag)])
        return cadence.usual / 1e9 if cadence else None

    def instant(self, text: str) -> int:
        """Of a time that a user typed, which is plant time unless it has an offset."""
        from softgauge_trainer.history.zones import read_instant

        if not self.timed:
            raise InputError(f"The data has no times, so {text} is nowhere in it. Give data with times.")
        return read_instant(text, self.zone)

    def clock(self, instant: int) -> str:
        """Plant time, as `instant` reads it."""
        from softgauge_trainer.history.zones import write_instant

        return write_instant(instant, self.zone)

    def stamp(self, instant: int) -> str:
        """Plant time with its offset, where that is known, so that it means the same under any zone."""
        from softgauge_trainer.history.zones import write_instant

        return write_instant(instant, self.zone, with_offset=self.zone is not None)

    def omit_lines(self, start: int, end: int, tags: Sequence[str] = (), why: str = "") -> str:
        """The table to copy into a recipe."""
        import tomli_w

        def quoted(text: str) -> str:
            return tomli_w.dumps({"k": text}).removeprefix("k = ").strip()

        lines = ["[[omit]]", f'from = "{self.stamp(start)}"', f'to = "{self.stamp(end)}"']
        if tags:
            lines.append(f"tags = [{', '.join(map(quoted, tags))}]")
        if why:
            lines.append(f"why = {quoted(why)}")
        return "\n".join(lines)

    def between(self, start: str | None, end: str | None) -> "History":
        """From one typed time up to another, which is left out."""
        if start is None and end is None:
            return self
        limits = [
            self.start if start is None else self.instant(start),
            self.end + 1 if end is None else self.instant(end),
        ]
        parts = {id(track.rows): slice(*track.rows.searchsorted(limits)) for track in self.tracks.values()}
        rows = {id(track.rows): track.rows[parts[id(track.rows)]] for track in self.tracks.values()}
        times = distinct(np.concatenate(list(rows.values())))
        asked = " ".join(f"{word} {text}" for word, text in (("from", start), ("up to", end)) if text)
        if not len(times):
            span = f"{self.clock(self.start)} to {self.clock(self.end)}"
            raise InputError(f"The data has no rows {asked}. It runs from {span}.")
        tracks = {}
        for tag, track in self.tracks.items():
            own = parts[id(track.rows)]
            blank = None if track.blank is None else track.blank[own]
            tracks[tag] = replace(track, rows=rows[id(track.rows)], cells=track.cells[own], blank=blank)
        count = max(len(times), *map(len, rows.values()))
        notes = (*self.notes, f"Only the rows {asked} are used: {count:,} of {self.rows:,}.")
        return replace(self, tracks=tracks, start=int(times[0]), end=int(times[-1]), rows=count, notes=notes)

    def without(self, cuts: Iterable[Cut]) -> "History":
        cuts, notes = tuple(cuts), list(self.notes)
        for start, end, tags, why, _ in cuts:
            stretch = f"from {self.clock(start)} to {self.clock(end)}" + (f" ({why})" if why else "")
            idle = " The data has no rows then." if end <= self.start or start > self.end else ""
            notes.append(f"Omitted: {', '.join(tags) or 'every tag'}, {stretch}.{idle}")
        return replace(self, cuts=self.cuts + cuts, notes=tuple(notes)) if cuts else self

    def with_results(self, tag: str, results: Samples, note: str) -> "History":
        """With the lab results that a tag's column was filled in from, in place of that column."""
        track = replace(self.tracks[tag], rows=results.times, cells=results.values, blank=None)
        return replace(
            self,
            tracks={**self.tracks, tag: track},
            recorded={**self.recorded, tag: (TagGroup([track], results.times[:0], None), track)},
            recovered={**self.recovered, tag: note},
            notes=(*self.notes, note),
        )

    def _uncut(self, tag: str) -> Samples:
        times, values = self.tracks[tag].samples()
        again = np.flatnonzero((times[1:] == times[:-1]) & (values[1:] == values[:-1])) + 1
        return (
            Samples(np.delete(times, again), np.delete(values, again))
            if len(again)
            else Samples(times, values)
        )

    def _stretches(self, tag: str, cuts: Iterable[Cut]) -> list[tuple[int, int]]:
        """A mean goes if any of its window does."""
        window = to_ns(self.tracks[tag].window or 0)
        return [(cut.start + bool(window), cut.end + window) for cut in cuts if cut.covers(tag)]

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.tracks.values())
