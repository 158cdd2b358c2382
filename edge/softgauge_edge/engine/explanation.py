"""Why an estimate changed: the change between two ticks, split among the inputs and the correction.

An input's part is its Shapley value (Shapley, 1953): what the model's value gains as that input's features,
lags and filters included, go from the earlier tick's to the later one's, averaged over the orders in which
the inputs could move. The parts add up to the change, and for a linear model are weight × change.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.core import Engine
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.quality import meaning
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.inference import Model
from softgauge_edge.terminal.printing import printable

MOST_EXACT = 9
"""Inputs. With more, orders are sampled."""
ORDERS = 32
BAR = 20

Seen = tuple[Floats, dict[str, float]]
"""A model's features at a tick, and the tags that are valid there."""


class Point(NamedTuple):
    """An estimate, with its time as it is to be shown."""

    tick: int
    time: str
    value: float
    uncorrected: float
    quality: str
    reason: str
    model: str


class Explanation(Struct, frozen=True, kw_only=True):
    since: str
    at: str
    before: float
    after: float
    unit: str
    change: float
    parts: dict[str, float]
    """By input, largest first, then `correction`, and `model` if that was replaced in between."""
    readings: dict[str, tuple[float, float]]
    """Of the inputs that are tags, at the two times."""
    notes: list[str]

    def json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()

    def __str__(self) -> str:
        largest, width = max(map(abs, self.parts.values())), max(map(len, self.parts))
        lines = [
            f"From {self.since} to {self.at} the estimate went from {self.before:.6g} to {self.after:.6g}: "
            + f"{self.change:+.4g} {self.unit}".rstrip()
            + ".",
            "",
        ]
        for name, part in self.parts.items():
            bar = "#" * round(BAR * abs(part) / (largest or 1))
            moved = "{:.6g} to {:.6g}".format(*self.readings[name]) if name in self.readings else ""
            lines.append(f"{name:{width}}  {part:+10.4g}  {bar:{BAR}}  {moved}")
        if self.notes:
            lines += ["", *self.notes]
        return "\n".join(map(printable, lines))


def explain(
    sensor: SensorFile,
    inputs_at: Callable[[int], Seen],
    before: Point,
    after: Point,
) -> Explanation:
    """`sensor` is the one that gave `after`. `inputs_at` takes a tick."""
    spec = sensor.spec
    if before.tick >= after.tick:
        raise InputError(
            f"--since must be an earlier tick than --at, and they are {before.time} and {after.time}."
        )
    for point in (before, after):
        if math.isnan(point.value):
            raise InputError(
                f"The estimate at {point.time} was bad, and has no value to explain. {meaning(point.reason)}"
            )
    (start, old), (end, new) = inputs_at(before.tick), inputs_at(after.tick)
    if np.isnan(end).all():
        raise InputError(f"The inputs at {after.time} are not on record.")
    # An analyser that is out has no features, and the model then does without it.
    model, riding = Model(sensor.session, spec), bool(spec.fallback and np.isnan([start, end]).any())
    names = list(dict.fromkeys(feature.input for feature in spec.features))
    owners = np.array([names.index(feature.input) for feature in spec.features])
    unread = [names[owner] for owner in np.unique(owners[np.isnan(start)])]
    start, end = np.where(np.isnan(start), end, start), np.where(np.isnan(end), start, end)
    moved = np.unique(owners[start != end])

    def worth(coalitions: Bools) -> Floats:
        chosen = np.zeros((len(coalitions), len(names)), bool)
        chosen[:, moved] = coalitions
        return model(np.nan_to_num(np.where(chosen[:, owners], end, start)))[
            "fallback" if riding else "value"
        ]

    shares = np.zeros(len(names))
    shares[moved] = shapley_values(worth, len(moved))
    rest = after.uncorrected - before.uncorrected - shares.sum()
    analysers = [names.index(i.name) for i in spec.inputs if i.name in names and i.kind == "analyser"]
    swapped = before.model != after.model
    # What the features do not account for: another model, an analyser's loss or return, a library that has
    # learned from references, or else rounding.
    if not swapped and analysers and spec.fallback:
        shares[analysers] += rest / len(analysers)
    elif not swapped and spec.library is None and shares.any():
        shares += rest * np.abs(shares) / np.abs(shares).sum()
    parts = dict(sorted(zip(names, shares.tolist(), strict=True), key=lambda part: -abs(part[1])))
    others = {"model": float(rest)} if swapped else {}
    change = after.value - before.value
    correction = change - sum(parts.values()) - sum(others.values())
    others["correction"] = correction if abs(correction) > 1e-9 * (abs(after.value) + abs(change)) else 0.0
    for name, part in others.items():
        parts[name] = parts.get(name, 0.0) + part
    notes = [
        f"At {p.time} the estimate was {p.quality}. {meaning(p.reason)}" for p in (before, after) if p.reason
    ]
    if swapped:
        notes.append(f"Model {before.model} was replaced by {after.model} in between.")
        if unread:
            notes.append(f"{', '.join(unread)} was not read before, so its part is counted under `model`.")
    return Explanation(
        since=before.time,
        at=after.time,
        before=before.value,
        after=after.value,
        unit=spec.unit,
        change=change,
        parts=parts,
        readings={tag: (old[tag], new[tag]) for tag in names if tag in old and tag in new},
        notes=notes,
    )


def shapley_values(worth: Callable[[Bools], Floats], players: int) -> Floats:
    """`worth` takes coalitions x players. With many players, each sampled order is also taken in reverse.

    >>> shapley_values(lambda joined: joined[:, 0] * (4 + 2.0 * joined[:, 1]), 2)
    array([5., 1.])
    """
    if players > MOST_EXACT:
        places = np.random.default_rng(0).permuted(np.tile(np.arange(players), (ORDERS, 1)), axis=1)
        places = np.vstack([places, players - 1 - places])
        steps = [np.diff(worth(order < np.arange(players + 1)[:, None]))[order] for order in places]
        return np.mean(steps, axis=0)
    joined = (np.arange(2**players)[:, None] >> np.arange(players)) % 2 == 1
    worths, values = worth(joined), np.zeros(players)
    for player in range(players):
        without = np.flatnonzero(~joined[:, player])
        weights = [1 / players / math.comb(players - 1, size) for size in joined[without].sum(axis=1)]
        values[player] = (worths[without + (1 << player)] - worths[without]) @ weights
    return values


def seen_at(tick: int, engine: Engine, blocks: Iterable[Block]) -> Seen:
    """Runs an engine of one sensor through blocks that should end at this tick."""
    [binding] = engine.bindings
    width = len(binding.sensor.spec.features)
    for block in blocks:
        features = engine.features(block)
        if engine.tick == tick + 1:
            row = block.values[-1].tolist()
            return features[-1, :width], {
                tag: row[at] for tag, at in binding.columns.items() if not math.isnan(row[at])
            }
    return np.full(width, np.nan), {}
