"""The whole simulated unit: one seeded run, with the true values kept apart from the readings."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import format_duration, to_ns
from softgauge_trainer.plant.absorber import run_absorber
from softgauge_trainer.plant.boiler import run_boiler
from softgauge_trainer.plant.dispatch import load_demand, mills_running
from softgauge_trainer.plant.instruments import INSTRUMENTS, measure
from softgauge_trainer.plant.lab import LAB_TAG, LabResults, analyse
from softgauge_trainer.plant.scr import run_scr
from softgauge_trainer.plant.timeline import HOUR, Instants, Spans

START = 1_767_571_200 * 10**9
"""2026-01-05 00:00 UTC."""
LONGEST_STEP = 5.0
MAX_STEPS = 2_000_000


@dataclass(frozen=True)
class UnitRun:
    times: Ints
    readings: dict[str, Floats]
    """What the control system shows, by tag."""
    truth: dict[str, Floats]
    """What each tag would show with a perfect instrument, and the momentary carbon in fly ash."""
    lab: LabResults

    def frame(self) -> pl.DataFrame:
        """The readings, after a `time` column."""
        return table(self.times, self.readings)


def table(times: Ints, columns: dict[str, Floats]) -> pl.DataFrame:
    return pl.DataFrame({"time": pl.Series(times).cast(pl.Datetime("ns", "UTC")), **columns})


def simulate_unit(
    duration: float,
    period: float = 5.0,
    *,
    seed: int = 0,
    start: int = START,
    closed_loop: bool = True,
    spikes: bool = True,
    lab_every: float = 8 * HOUR,
    catalyst_age: float = 0.0,
    shutdowns: Spans = (),
    mill_overhauls: Spans = (),
    analyser_outages: Spans = (),
    manual_ammonia: tuple[float, float] | None = None,
) -> UnitRun:
    """One row every `period` seconds for `duration` seconds. A span is (from, to) in seconds of the run.

    `manual_ammonia` is a second of the run, and the flow in kg/h at which the ammonia is held from then on.
    """
    if not 0.001 <= period <= duration:
        raise InputError("The period must be at least 1ms, and no longer than the duration.")
    if any(
        not 0 <= begin < min(end, duration) for begin, end in (*shutdowns, *mill_overhauls, *analyser_outages)
    ):
        raise InputError("A shutdown, overhaul or outage must begin within the run, and before it ends.")
    stride = math.ceil(period / LONGEST_STEP)
    clock = Instants(int(duration / period + 1e-9) * stride, period / stride, seed)
    if clock.count > MAX_STEPS:
        longest = format_duration(math.floor(MAX_STEPS * clock.step))
        raise InputError(f"At this period a run lasts at most {longest}. Shorten it, or lengthen the period.")

    demand = load_demand(clock, shutdowns)
    gas, boiler = run_boiler(clock, demand, mills_running(clock, demand, mill_overhauls))
    scr, analysers = run_scr(
        clock,
        gas,
        closed_loop=closed_loop,
        outage=clock.during(analyser_outages),
        manual=manual_ammonia,
        catalyst_age=catalyst_age,
    )
    absorber, probes = run_absorber(clock, gas, scr["Outlet O2"])
    truth = boiler | scr | absorber
    sensed = truth | analysers | probes
    return UnitRun(
        times=start + to_ns(period) * np.arange(clock.count // stride),
        readings={
            tag: measure(clock, tag, sensed[tag], spikes=spikes)[::stride].copy() for tag in INSTRUMENTS
        },
        truth={tag: values[::stride].copy() for tag, values in truth.items()},
        lab=analyse(clock, start, truth[LAB_TAG], truth["Total coal"], lab_every),
    )
