"""A recipe's `[steady]` table applied to the load."""

from datetime import UTC
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from softgauge_edge.arrays import Bools, Floats
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.preparation.steady import steady_rows
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.recipes.recipe import SteadySettings


def steady_ticks(
    load: Floats, settings: SteadySettings, timing: Timing, first: int, last_learned: int, zone: str | None
) -> tuple[Bools, SteadySettings]:
    """The steady ticks, and the settings with their limit, which is learned up to `last_learned`."""
    window, stretch = timing.ticks(settings.window), None
    if settings.stretch:
        plant = ZoneInfo(zone) if zone else UTC
        start, stop = (
            tick_of(to_ns(moment.replace(tzinfo=moment.tzinfo or plant).timestamp()), timing.period) - first
            for moment in settings.stretch
        )
        stretch = (start, stop + 1)
    _, limit = steady_rows(load[: last_learned + 1], window, settings.limit, stretch)
    return steady_rows(load, window, limit)[0], replace(settings, limit=limit)
