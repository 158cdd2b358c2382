"""Which tag a typed name means, and tags given other names by `--map`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from softgauge_edge.errors import InputError, suggest
from softgauge_trainer.history.names import fold, short_forms, split_unit
from softgauge_trainer.history.track import Recording, Track


class Lookup:
    """Case, spaces, descriptions and units do not matter."""

    def __init__(self, tracks: Iterable[Track]) -> None:
        self._units: dict[str, str | None] = {}
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._other: dict[str, list[str]] = defaultdict(list)
        for track in tracks:
            self._units[track.name] = track.unit
            self._whole[fold(track.name)].append(track.name)
            described = (fold(text) for alias in track.aliases for text in (alias, split_unit(alias)[0]))
            for spelling in {*short_forms(track.name), *described}:
                self._other[spelling].append(track.name)

    def matches(self, name: str) -> list[str]:
        if name in self._units:
            return [name]
        if matches := self._whole.get(fold(name)) or self._other.get(fold(name)):
            return matches
        # A name with a unit also means the bare tag, unless that is in another unit.
        bare, unit = split_unit(name)
        return [tag for tag in self._whole.get(fold(bare), []) if self._units[tag] in (None, unit)]

    def one(self, name: str) -> str | None:
        """None if no tag fits. That several do is an error."""
        matches = self.matches(name)
        if len(matches) > 1:
            raise InputError(f"{name!r} could be {' or '.join(map(repr, matches[:5]))}. Give the whole name.")
        return next(iter(matches), None)


def absent(name: str, tags: Iterable[str]) -> InputError:
    hint = suggest(name, tags) or " `softgauge inspect` lists the tags, and the columns left out."
    return InputError(f"The data has no tag {name!r}.{hint}")


def rename(tables: Sequence[tuple[Recording, Mapping[str, str]]], usual: Mapping[str, str]) -> dict[str, str]:
    """Each table comes with its map, from the sensor's names to the file's. All apply at once, as in a swap.

    `usual` is a map that applies where it fits. A tag that had the name before gives way, also in another
    file of the same time: it is the other side's. In a file of another time it is the same tag, renamed.
    Returns the entries that applied.
    """
    applied: dict[str, str] = {}
    known = [track.name for recording, _ in tables for track in recording.tracks]
    unmet = {theirs for _, names in tables for theirs in names.values()}
    given: list[tuple[Recording, Track]] = []
    for recording, names in tables:
        tracks, lookup = {track.name: track for track in recording.tracks}, Lookup(recording.tracks)
        said = set(map(fold, names))
        wanted = {ours: theirs for ours, theirs in usual.items() if fold(ours) not in said} | dict(names)
        found = {ours: tracks[tag] for ours, theirs in wanted.items() if (tag := lookup.one(theirs))}
        applied |= {ours: wanted[ours] for ours in found}
        unmet -= {wanted[ours] for ours in found}
        recording.tracks = [track for track in recording.tracks if track not in found.values()]
        for ours, track in found.items():
            given.append((recording, replace(track, name=ours)))
            recording.notes.append(f"{ours!r} is the file's {track.name!r}.")
    if unmet:
        raise InputError(f"{absent(min(unmet), known)} In a map, the file's name comes second.")
    for recording, _ in tables:
        new = [t.name for home, t in given if home is recording or home.overlaps(recording)]
        taken = {spelling for name in new for spelling in (fold(name), fold(split_unit(name)[0]))}
        recording.tracks = [t for t in recording.tracks if fold(split_unit(t.name)[0]) not in taken]
    for recording, track in given:
        recording.tracks.append(track)
    return applied
