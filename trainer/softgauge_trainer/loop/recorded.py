"""A control loop as its history recorded it, tick by tick."""

import math
from dataclasses import dataclass, fields

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft, rfftfreq
from scipy.ndimage import minimum_filter1d
from scipy.signal import welch

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.core import Estimates
from softgauge_edge.engine.quality import GOOD
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Input, Probe
from softgauge_edge.sensor.tags import running_input, tags_of
from softgauge_trainer.gains.instruments import loop_signals
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.loop import faults, valve
from softgauge_trainer.numerics.noise import noise_floor
from softgauge_trainer.preparation.dataset import running_ticks
from softgauge_trainer.preparation.new_data import recipe_of
from softgauge_trainer.preparation.signals import Signals, read
from softgauge_trainer.preparation.timing import plan_timing
from softgauge_trainer.preparation.wiring import Wiring
from softgauge_trainer.replaying.feed import HistoryFeed
from softgauge_trainer.replaying.replay import Replay
from softgauge_trainer.report.words import span

FEWEST_TICKS, MOST_TICKS = 500, 1_000_000
PROVING_SECONDS = 60
"""The manual's watchdog returns to the sensor once it has been sound for this long."""
SPECTRUM_TICKS = 64


@dataclass(frozen=True)
class Recorded:
    ticks: Ints
    reading: Floats
    """The analyser's, at the tick at which it came. NaN while it is out."""
    estimate: Floats
    """The sensor's. NaN while the watchdog would fall back."""
    uncorrected: Floats
    """The model's value, before references."""
    process: Floats
    """What the target really was, as well as the two tell."""
    setpoint: Floats
    closed: Bools
    """The unit ran, and the loop was in automatic."""
    moved: Floats
    """NaN while it reads about zero or is stuck, whether the meter or the valve is at fault."""
    room: Floats
    """Ticks x 2: how far it could have gone down and up, within the limits that the history shows."""
    leaps: Floats
    """The readings that may be no process's, at the time of `process`. NaN elsewhere."""
    factor: Floats
    """Of the gain's schedule."""
    misjudged: Bools
    """The sensor took the moved input for stuck, and it was not."""

    def __getitem__(self, rows: slice) -> "Recorded":
        return Recorded(*(getattr(self, field.name)[rows] for field in fields(self)))

    @property
    def counted(self) -> Bools:
        """The ticks on which a loop is judged."""
        return self.closed & np.isfinite(self.process + self.setpoint)

    @property
    def metered(self) -> Bools:
        """Those on which its use of the moved input counts too."""
        return self.counted & np.isfinite(self.moved)

    @property
    def acting(self) -> Bools:
        """The ticks on which the trim is seen to move its input."""
        return self.closed & np.isfinite(self.moved) & self.room.all(axis=1)

    @property
    def used(self) -> float:
        """The share of the counted ticks on which the watchdog lets the sensor control."""
        return float(np.isfinite(self.estimate[self.counted]).mean())

    def check_length(self, where: str) -> None:
        if (count := int(np.sum(self.counted & self.acting))) < FEWEST_TICKS:
            raise InputError(
                f"{where} has {count:,} ticks with the loop in automatic and its instruments working, and a "
                f"study needs {FEWEST_TICKS}. Give a longer history."
            )


def record(replay: Replay, gain: Gain, setpoint: str, lag: float, notes: list[str]) -> Recorded:
    """Without the tag of a `setpoint` that is NaN. `lag` is the analyser's time constant in ticks."""
    spec, history, recipe = replay.sensor.spec, replay.history, recipe_of(replay.sensor.spec)
    if len(replay.feed.span) > MOST_TICKS:
        raise InputError(f"A study takes up to {MOST_TICKS:,} periods. Give a shorter stretch with --from.")
    timing = plan_timing(recipe, history, replay.period)
    target = spec.reference.input if spec.reference else Wiring(recipe, timing).target()
    switch = [running_input(spec.running)] if spec.running else []
    needed = [gain.input, *([gain.schedule.feature.input] if gain.schedule else [])]
    own = [input for input in spec.inputs if input.name in needed]
    inputs = [*own, *switch, target]
    feed = HistoryFeed(history, replay.period, tags_of(inputs), None, False)
    blocks = list(feed.blocks())
    running = running_ticks(switch, feed, blocks, timing)
    reading = np.where(running, read(blocks, [target], feed.columns, strict=True)[:, 0], np.nan)
    signals = Signals.clean(own, read(blocks, own, feed.columns), timing.hold, running)
    factor, every = np.ones(len(reading)), np.arange(len(reading))
    if schedule := gain.schedule:
        factor = np.nan_to_num(schedule.factor(signals.features([schedule.feature], every)[:, 0]), nan=1.0)
    wanted, closed = loop_signals(history, replay.period, setpoint, gain.automatic)
    estimates = Estimates.join(list(replay.run()))
    sound, closed, proving = _sound(estimates), closed & running, timing.ticks(PROVING_SECONDS)
    value, late = np.where(sound, estimates.value[:, 0], np.nan), spec.analyser_delay
    moved = signals.values[:, signals.column(gain.input)]
    off = ~sound & faults.is_off(spec, gain.input, moved)
    doubted = ~sound & estimates.flagged({f"frozen:{gain.input}"})
    in_use = np.where(closed & ~off, moved, np.nan)
    room = valve.valve_room(in_use, ~doubted)
    idle = off | valve.is_stuck(in_use, doubted, ~np.all(room, axis=1))
    down = idle & faults.is_down(spec, as_read(replay, faults.flows(spec, history, gain.input)))
    leaping, calibrating = faults.leaps(spec, estimates, reading, idle)
    for where, note in (
        (down, "The study leaves out {} in which the unit seems to have been down."),
        (
            calibrating,
            "The study leaves out {} in which {target} stood still out of its range, as on span gas.",
        ),
        (
            idle & ~down,
            "For {}, {input} read about zero, or was stuck. That time counts for {target}, but not for the "
            "use of {input}, and no tuning is taken to help in it.",
        ),
        (~room.all(axis=1), "For {}, {input} was at a limit. No tuning is taken to move it beyond that."),
    ):
        if count := np.count_nonzero(where & closed):
            notes.append(note.format(span(count * replay.period), target=spec.target, input=gain.input))

    def undelayed(readings: Floats) -> Floats:
        return np.r_[readings[late:], np.full(late, np.nan)]

    leaps = undelayed(np.where(leaping, reading, np.nan))
    reading[calibrating | down] = np.nan
    shown = undelayed(reading)
    proven = minimum_filter1d(sound, proving + 1, mode="constant", origin=proving // 2)
    return Recorded(
        ticks=feed.span.start + every,
        reading=reading,
        estimate=np.where(proven, value, np.nan),
        uncorrected=estimates.uncorrected[:, 0],
        process=_sharpened(np.where(np.isfinite(shown), shown, value), lag),
        setpoint=wanted,
        closed=closed & ~down,
        moved=np.where(idle, np.nan, moved),
        room=room,
        leaps=leaps,
        factor=factor,
        misjudged=doubted & ~idle & room.all(axis=1),
    )


def as_read(replay: Replay, tags: list[str]) -> Signals:
    """The tags as the control system sees them: through no rule of the sensor's."""
    inputs = [Input(name=tag, probes=(Probe(source=tag),)) for tag in tags]
    feed = HistoryFeed(replay.history, replay.period, tags, None, False)
    readings = read(feed.blocks(), inputs, feed.columns)
    return Signals.clean(inputs, readings, replay.sensor.spec.hold, np.ones(len(readings), dtype=bool))


def _sound(estimates: Estimates) -> Bools:
    """Where the manual's watchdog accepts the estimate."""
    numbers, places = np.unique(estimates.reason[:, 0], return_inverse=True)
    riding = np.array([estimates.reasons[number].startswith("riding_through") for number in numbers])
    return np.asarray((estimates.quality[:, 0] == GOOD) | riding[places])


def _sharpened(shown: Floats, lag: float) -> Floats:
    """Wiener deconvolution of a first-order lag, whose mean delay has been taken out already."""
    known, every = np.isfinite(shown), np.arange(len(shown))
    if known.sum() < FEWEST_TICKS:
        return shown
    filled = np.pad(np.interp(every, every[known], shown[known]), SPECTRUM_TICKS, mode="edge")
    size, keep = next_fast_len(len(filled), real=True), math.exp(-1 / lag) if lag else 0.0
    cycles, mean = rfftfreq(size), filled.mean()
    # The spectrum of the steps is far flatter, so little leaks from the slow moves to the quick ones.
    coarse, power = welch(np.diff(filled), nperseg=SPECTRUM_TICKS, detrend=False)
    noise = 2 * noise_floor(shown) ** 2 * (2 * np.sin(np.pi * coarse)) ** 2
    signal_share = np.interp(cycles, coarse, 1 - noise / (power + 1e-300)).clip(0, 1)
    delay = np.exp(-2j * np.pi * cycles)
    inverse = (1 - keep * delay) / (1 - keep) * delay ** (keep / (1 - keep))
    sharp = irfft(rfft(filled - mean, size) * signal_share * inverse, size) + mean
    return np.where(known, sharp[SPECTRUM_TICKS:][: len(shown)], np.nan)
