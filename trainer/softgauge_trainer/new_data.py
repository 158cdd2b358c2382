"""Data for a sensor that is already trained: read as its training data was, and checked against that."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from softgauge_edge.durations import format_duration
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.tomlfile import convert
from softgauge_trainer.history import History, Source

COARSE = 1.5
"""Periods between samples."""


def row_period(spec: Sensor) -> float | None:
    """The spacing to assume for a table with no time column."""
    return spec.period if spec.timed else None


def as_trained(spec: Sensor, sources: Sequence[Source]) -> list[Source]:
    """Next month's export has the same clock and the same code for no value, unless it is said otherwise."""
    trained = [convert(table, Source, Path()) for table in spec.recipe.get("data", ())]
    shared = {}
    for option in ("timezone", "missing"):
        if len(values := {getattr(source, option) for source in trained}) == 1:
            shared[option] = values.pop()
    return [
        replace(source, **{option: getattr(source, option) or value for option, value in shared.items()})
        for source in sources
    ]


def misfits(spec: Sensor, history: History) -> Iterator[str]:
    """Ways in which the data does not suit the sensor, and that no estimate's quality need show."""
    for name, trained in ({tag.name: tag.unit for tag in spec.tags} | {spec.target: spec.unit}).items():
        if trained and history.find(name) and (unit := history.unit(name)) and unit != trained:
            yield f"{name} is in {unit} here, and was in {trained} in training. No unit is converted."
    tags = [tag.name for tag in spec.tags if history.find(tag.name)] if spec.timed else []
    spacing = min((0 if history.on_change(tag) else history.spacing(tag) or 0 for tag in tags), default=0)
    if spacing > COARSE * spec.period:
        yield (
            f"These rows are {format_duration(spacing)} apart, and the sensor's period is "
            f"{format_duration(spec.period)}. Inputs are held between rows, so a gateway with live tags "
            "would give other estimates."
        )
