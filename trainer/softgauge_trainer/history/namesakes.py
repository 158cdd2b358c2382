"""Tags of one name in several files or sheets: parts of one series, or different series."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.history.names import fold, listed
from softgauge_trainer.history.track import Recording, Track

Parts = list[tuple[Recording, Track]]
_JOINING = 'If they are one series, give --suffix "", and the later file\'s values are used.'


def keep_apart(tags: Sequence[Parts]) -> list[str]:
    """Gives different series different names, and says so. A declared `suffix` is taken at its word."""
    tags = [[(home, track) for home, track in parts if home.source.suffix is None] for parts in tags]
    before = {track: track.name for parts in tags for _, track in parts}
    alike = [group for parts in tags for group in _by_labels(parts)]
    # Two units' pumps may well be off together, so one tag that differs speaks for its whole file.
    rivals: set[Recording] = set()
    for (one, ours), (other, theirs) in (pair for parts in alike for pair in combinations(parts, 2)):
        if not {one, other} <= rivals and _disagree(ours, theirs):
            if one.crew and other.crew and one.crew.isdisjoint(other.crew) and _interleave(ours, theirs):
                continue
            if abs(one.times[0]) < to_ns(86_400):  # 1970-01-01
                raise InputError(
                    f"{one.name} and {other.name} both have {ours.name!r}, at times without a date. Add a "
                    "column of dates, or if they are different series, give each a `suffix` in [[data]]."
                )
            if not one.overlaps(other) or one.name == other.name:
                raise InputError(
                    f"{one.name} and {other.name} give {ours.name!r} other values at the same time. "
                    f"If they are different series, give each file a `suffix` in [[data]]. {_JOINING}"
                )
            rivals |= {one, other}
    for parts in alike:
        contested = [(home.source, track) for home, track in parts if home in rivals]
        files = {source.path.stem for source, _ in contested}
        for source, track in contested if len(contested) > 1 else ():
            file = source.path.stem if len(files) > 1 else ""
            sheet = source.sheet if len(files) < len(contested) else ""
            track.add_to_name(f"{file} {sheet or ''}".strip() or source.path.name)
    if renamed := list(dict.fromkeys(track.name for track, name in before.items() if track.name != name)):
        return [f"Different series have one name in the files, and are now {listed(renamed)}. {_JOINING}"]
    return []


def _by_labels(parts: Parts) -> list[Parts]:
    """Groups whose labels agree. The first label in which they differ is added to their names."""
    for place in dict.fromkeys(place for _, track in parts for place in track.labels):
        groups: dict[str, Parts] = {}
        for home, track in parts:
            groups.setdefault(fold(track.labels.get(place, "")), []).append((home, track))
        if len(groups.keys() - {""}) > 1:
            for _, track in parts:
                if place in track.labels:
                    track.add_to_name(track.labels[place])
            return [finer for group in groups.values() for finer in _by_labels(group)]
    return [parts]


def _disagree(one: Track, other: Track) -> bool:
    """Whether, in the time that both cover, more values differ than a few corrections or rounding explain."""
    if min(one.rows[-1], other.rows[-1]) <= max(one.rows[0], other.rows[0]):
        return False
    sparser, denser = sorted((one.samples(), other.samples()), key=lambda samples: len(samples.times))
    known = ~np.isnan(denser.values)
    if known.sum() < 2:
        return False
    # A file may fill a gap in the other, so only values near to one of the other's samples are compared.
    away = np.abs(_nearest(sparser.times, denser.times, denser.times) - sparser.times)
    near = (away <= np.median(np.diff(denser.times))) & ~np.isnan(sparser.values)
    near &= (denser.times[0] <= sparser.times) & (sparser.times <= denser.times[-1])
    theirs = _nearest(sparser.times[near], denser.times[known], denser.values[known])
    differing = ~np.isclose(sparser.values[near], theirs, 1e-3, np.std(denser.values[known]) / 20)
    return bool(differing.sum() > max(2, near.sum() / 5))


def _interleave(one: Track, other: Track) -> bool:
    """Whether they are at one level, and hardly ever at the same time."""
    ours, theirs = one.samples(), other.samples()
    shared = np.isin(ours.times, theirs.times).sum() > min(len(ours.times), len(theirs.times)) / 5
    apart = abs(np.nanmedian(ours.values) - np.nanmedian(theirs.values))
    return bool(not shared and apart <= max(np.nanstd(ours.values), np.nanstd(theirs.values)))


def _nearest(wanted: Ints, times: Ints, values: Ints | Floats) -> Ints | Floats:
    return values[np.rint(np.interp(wanted, times, np.arange(len(times)))).astype(int)]
