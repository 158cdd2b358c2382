"""How long a recorded value stands. Only the pattern of times and blanks decides, never a value."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_trainer.history.track import Cadence, Samples, Track, cadence_of, distinct

# A tag sampled on a schedule is overdue after this many of its spacings.
OVERDUE = 1.5
# The recorder is out when all tags are silent for this many long spacings of the busiest.
OUTAGE = 10


class TagGroup:
    """The tags that were recorded together. While any of them reports, a silent one is unchanged."""

    def __init__(self, tracks: Sequence[Track], stops: Ints, change_only: bool | None) -> None:
        self._tracks, self._stops, self._declared = tracks, stops, change_only
        self._cadences: dict[int, Cadence | None] = {}

    def cadence(self, track: Track) -> Cadence | None:
        key = id(track.rows if track.blank is None else track)
        if key not in self._cadences:
            self._cadences[key] = cadence_of(track.samples().times)
        return self._cadences[key]

    def on_change(self, track: Track) -> bool:
        """Whether the tag is written when it changes, and not on a schedule."""
        if self._declared is not None:
            return self._declared
        return self._mostly_on_change or not (self._scheduled(track) or self._fills_rows(track))

    def signal(self, track: Track) -> Samples:
        """The tag's samples, one for each time, with a NaN wherever a hold ends."""
        times, values = track.samples()
        if not len(times):
            return Samples(times, values)
        if not (last := np.append(np.diff(times) > 0, True)).all():
            times, values = times[last], values[last]
        ends = [self._outages]
        if not self.on_change(track):
            if track.blank is not None and track.on_every_row:
                ends.append(track.rows[track.blank])
            if (cadence := self.cadence(track)) and (self._declared is False or self._scheduled(track)):
                ends.append(_overdue(times, cadence.usual))
        return _ended(Samples(times, values), distinct(np.concatenate(ends)))

    def _fills_rows(self, track: Track) -> bool:
        """A column of a wide table that has a cell in nearly every row, as others beside it do."""
        return track.on_every_row and (track.blank is not None or self._sharing[id(track.rows)] > 1)

    def _scheduled(self, track: Track) -> bool:
        cadence = self.cadence(track)
        if cadence is None:
            return False
        if self._fills_rows(track):
            return cadence.regularity >= 0.5
        return cadence.regularity >= 0.8 and cadence.steps >= 8

    @cached_property
    def _sharing(self) -> Counter[int]:
        return Counter(id(track.rows) for track in self._tracks)

    @cached_property
    def _mostly_on_change(self) -> bool:
        """Then the busy tags are written on change too, however regular they look.

        Tags with a small share of the rows have no vote beside full columns: they may be lab results.
        """
        full = {track for track in self._tracks if self._fills_rows(track) or self._scheduled(track)}
        least = max((track.count for track in full), default=0) / 20
        return sum(track.count > least for track in self._tracks if track not in full) > len(full)

    @cached_property
    def _outages(self) -> Ints:
        cadence = self.cadence(max(self._tracks, key=lambda track: track.count))
        if cadence is None:
            return self._stops
        silent: dict[int, tuple[Ints, np.ndarray]] = {}
        for track in self._tracks:
            rows, blank = silent.get(id(track.rows), (track.rows, np.ones(len(track.rows), bool)))
            silent[id(rows)] = rows, blank & (False if track.blank is None else track.blank)
        heard = distinct(np.concatenate([rows[~blank] for rows, blank in silent.values()]))
        return np.concatenate([self._stops, _silences(heard, OUTAGE * float(cadence.long))])


def _overdue(times: Ints, usual: int) -> Ints:
    """Three longer spacings in a row are a slower schedule, as where two exports were pasted together."""
    steps = np.concatenate([[usual] * 3, np.diff(times)])
    recent = np.minimum(np.minimum(steps[:-2], steps[1:-1]), steps[2:])
    return _silences(times, OVERDUE * np.maximum(recent, usual))


def _silences(times: Ints, patience: float | np.ndarray) -> Ints:
    """The instants at which `patience` has run out after a time, the last included."""
    ten_years = 3.2e17  # keeps the sum inside 64 bits
    deadlines = times + np.minimum(patience, ten_years).astype(np.int64)
    return deadlines[np.append(deadlines[:-1] < times[1:], True)]


def _ended(samples: Samples, ends: Ints) -> Samples:
    """Adds the first end after each valid sample, if it comes before the next sample."""
    times, values = samples
    before = np.searchsorted(times, ends, side="right") - 1
    useful = (before >= 0) & (times[before] < ends) & ~np.isnan(values[before])
    before, first = np.unique(before[useful], return_index=True)
    return Samples(np.insert(times, before + 1, ends[useful][first]), np.insert(values, before + 1, np.nan))
