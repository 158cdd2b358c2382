"""Stretches of a history that are left out."""

from typing import NamedTuple

import msgspec
import numpy as np

from softgauge_edge.settings.tomlfile import Moment
from softgauge_trainer.history.track import Samples


class Omission(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A recipe's `[[omit]]` table, in plant time."""

    start: Moment = msgspec.field(name="from")
    end: Moment = msgspec.field(name="to")
    tags: tuple[str, ...] = ()
    why: str = ""


class Cut(NamedTuple):
    """An omission placed in a history: from `start` up to `end`, which is kept. No `tags` is every tag."""

    start: int
    end: int
    tags: tuple[str, ...] = ()
    why: str = ""
    spoils: tuple[str, ...] = ()
    """Further tags that go with them: the target, which cannot be learned without its inputs."""

    def covers(self, tag: str) -> bool:
        return not self.tags or tag in self.tags or tag in self.spoils


def within(samples: Samples, start: int, end: int) -> Samples:
    own = slice(*samples.times.searchsorted([start, end]))
    return Samples(samples.times[own], samples.values[own])


def outside(samples: Samples, start: int, end: int) -> Samples:
    own = slice(*samples.times.searchsorted([start, end]))
    return Samples(np.delete(samples.times, own), np.delete(samples.values, own))


def resumed(signal: Samples, start: int) -> Samples:
    """From `start` on, beginning with the value that was then being held."""
    last = int(signal.times.searchsorted(start, "right")) - 1
    if last < 0:
        return signal
    return Samples(np.maximum(signal.times[last:], start), signal.values[last:])


def interrupted(signal: Samples, start: int, end: int | None) -> Samples:
    """With no value from `start` until `end`, or for good."""
    first = int(signal.times.searchsorted(start))
    parts = [Samples(np.append(signal.times[:first], start), np.append(signal.values[:first], np.nan))]
    parts += [] if end is None else [resumed(signal, end)]
    return Samples(*map(np.concatenate, zip(*parts, strict=True)))
