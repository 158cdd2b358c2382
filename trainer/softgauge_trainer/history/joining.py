"""Several tables joined by time into one history."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from softgauge_edge.arrays import Ints
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history.history import History
from softgauge_trainer.history.holds import TagGroup
from softgauge_trainer.history.names import fold, split_unit
from softgauge_trainer.history.namesakes import Parts, keep_apart
from softgauge_trainer.history.track import Recording, Track, distinct


def plant_zone(zones: Sequence[str | None]) -> str | None:
    """Of files that are joined. One in UTC, such as a gateway's record, does not tell where the plant is."""
    return next((zone for zone in zones if zone != "UTC"), "UTC")


def join(recordings: Sequence[Recording], period: float | None) -> History:
    if not recordings:
        raise InputError("No data file was given.")
    _check_clocks(recordings)
    timed = recordings[0].timed
    if not timed:
        recordings = _end_to_end(recordings, period)
    notes = [f"{recording.name}: {note}" for recording in recordings for note in recording.notes]
    warnings = [f"{recording.name}: {warning}" for recording in recordings for warning in recording.warnings]
    warnings += keep_apart(_by_tag(recordings))

    merged_rows: dict[tuple[int, ...], tuple[Ints, Ints]] = {}
    tracks: dict[str, Track] = {}
    homes: dict[str, frozenset[Recording]] = {}
    overlaps = np.zeros(2, np.int64)
    for parts in _by_tag(recordings):
        units = {fold(track.unit): f"in {track.unit} in {home.name}" for home, track in parts if track.unit}
        track = parts[0][1]
        if len(units) > 1:
            found = " and ".join(units.values())
            raise InputError(f"{split_unit(track.name)[0]!r} is {found}. Export it in one unit.")
        if len(parts) > 1:
            track, replaced = merge([track for _, track in parts], merged_rows)
            overlaps += replaced
        tracks[track.name], homes[track.name] = track, frozenset(recording for recording, _ in parts)
    if overlaps[0]:
        notes.append(
            f"The files overlap: {overlaps[0]:,} values stand at a time that an earlier file has too, and "
            f"{overlaps[1]:,} of them differ from it. The later file's value is used."
        )

    recorders = {home: _recorder(home, tracks, homes) for home in set(homes.values())}
    times = distinct(np.concatenate([recording.times for recording in recordings]))
    zones = [recording.zone for recording in recordings]
    return History(
        tracks=tracks,
        recorded={tag: (recorders[home], tracks[tag]) for tag, home in homes.items()},
        timed=timed or period is not None,
        start=int(times[0]),
        end=int(times[-1]),
        rows=len(times) + sum(recording.repeats for recording in recordings),
        zone=plant_zone(zones),
        notes=tuple(notes),
        warnings=tuple(warnings),
        sources=tuple(recording.source for recording in recordings),
    )


def _check_clocks(recordings: Sequence[Recording]) -> None:
    timed = {recording.timed: recording.name for recording in recordings}
    if len(timed) > 1:
        raise InputError(
            f"{timed[False]} has no time column, so it cannot be joined to {timed[True]}. "
            "Add one, or name it with --time-column."
        )
    zoned = {recording.zone is not None: recording.name for recording in recordings}
    if len(zoned) > 1:
        raise InputError(
            f"The times in {zoned[True]} have a time zone and those in {zoned[False]} have none, "
            "so they could be hours apart. Give their zone with --timezone, such as Asia/Shanghai or UTC."
        )


def _end_to_end(recordings: Sequence[Recording], period: float | None) -> list[Recording]:
    """Tables without times follow one another, in the order given."""
    step, done, placed = to_ns(1.0 if period is None else period), 0, []
    if not 0 < step * sum(len(recording.times) for recording in recordings) < 2**62:
        raise InputError(
            "The period must be above zero, and the rows must span under 100 years. Change --period."
        )
    first = {fold(track.name) for track in recordings[0].tracks}
    for recording in recordings:
        if not first & {fold(track.name) for track in recording.tracks}:
            raise InputError(
                f"{recordings[0].name} and {recording.name} have no times and no tag in common, "
                "so their rows cannot be matched. Add a time column to each."
            )
        rows = {id(track.rows): track.rows for track in recording.tracks}
        moved = {key: (numbers + done) * step for key, numbers in rows.items()}
        tracks = [replace(track, rows=moved[id(track.rows)]) for track in recording.tracks]
        placed.append(replace(recording, tracks=tracks, times=(recording.times + done) * step))
        done += int(recording.times[-1])
    return placed


def _by_tag(recordings: Sequence[Recording]) -> list[Parts]:
    """Names that differ in case or spaces are one tag, unless one table has both."""
    spellings = [[fold(track.name) for track in recording.tracks] for recording in recordings]
    exact = {
        name for names in spellings if len(set(names)) < len(names) for name in names if names.count(name) > 1
    }
    tags: dict[str, Parts] = {}
    for recording, names in zip(recordings, spellings, strict=True):
        for track, name in zip(recording.tracks, names, strict=True):
            tags.setdefault(track.name if name in exact else name, []).append((recording, track))
    return list(tags.values())


def merge(
    tracks: Sequence[Track], merged_rows: dict[tuple[int, ...], tuple[Ints, Ints]]
) -> tuple[Track, Ints]:
    """One track from several, and the counts of the values that were replaced and of those that differed."""
    overlaps = np.zeros(2, np.int64)
    key = tuple(id(track.rows) for track in tracks)
    if key not in merged_rows:
        rows = np.concatenate([track.rows for track in tracks])
        order = np.argsort(rows, kind="stable")
        merged_rows[key] = rows[order], order
    rows, order = merged_rows[key]
    cells = np.concatenate([track.cells for track in tracks])[order]
    blank = np.concatenate([np.zeros(len(t.rows), bool) if t.blank is None else t.blank for t in tracks])[
        order
    ]

    if (rows[1:] == rows[:-1]).any():
        filled = np.flatnonzero(~blank)
        origin = np.searchsorted(np.cumsum([len(track.rows) for track in tracks]), order, side="right")
        latest = filled[np.searchsorted(rows[filled], rows[filled], side="right") - 1]
        replaced = origin[filled] != origin[latest]
        old, new = filled[replaced], latest[replaced]
        overlaps += np.array([len(old), np.sum(~np.isclose(cells[old], cells[new], equal_nan=True))])
        # A file's invalid sample does not displace another's valid one.
        cells[new] = np.where(np.isnan(cells[new]), cells[old], cells[new])
        if len(old):
            rows, cells, blank = (np.delete(array, old) for array in (rows, cells, blank))
    for track in tracks:
        track.cells = np.empty(0)  # or the whole history would be in memory twice
    aliases = tuple(dict.fromkeys(alias for track in tracks for alias in track.aliases))
    unit = next((track.unit for track in tracks if track.unit), None)
    window = max(tracks, key=lambda track: len(track.rows)).window
    return Track(
        tracks[0].name, rows, cells, blank if blank.any() else None, unit, aliases, window, tracks[0].labels
    ), overlaps


def _recorder(
    home: frozenset[Recording], tracks: dict[str, Track], homes: dict[str, frozenset[Recording]]
) -> TagGroup:
    """For the tags found in these tables: they stand beside all other tags of the same tables."""
    declared = {recording.source.change_only for recording in home} - {None}
    return TagGroup(
        [track for tag, track in tracks.items() if homes[tag] & home],
        np.concatenate([recording.stops for recording in home]),
        declared.pop() if len(declared) == 1 else None,
    )
