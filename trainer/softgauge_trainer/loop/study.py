"""From a sensor, a history and today's settings to the study."""

import dataclasses
import math

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from softgauge_edge.arrays import Floats
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.spec import Sensor
from softgauge_edge.sensor.tags import tags_of
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.settings.tomlfile import Duration
from softgauge_trainer.gains.again import identify_again
from softgauge_trainer.gains.instruments import loop_tags
from softgauge_trainer.gains.record import UNTIMED, Gain, Gains
from softgauge_trainer.history import History
from softgauge_trainer.loop.changeover import compare
from softgauge_trainer.loop.controller import PI, fit_controller
from softgauge_trainer.loop.document import LoopStudy
from softgauge_trainer.loop.outcome import Limit, Reagent
from softgauge_trainer.loop.proposal import Proposal, propose, reproduce
from softgauge_trainer.loop.recorded import Recorded, as_read, record
from softgauge_trainer.loop.simulation import Plant
from softgauge_trainer.loop.valve import coarse_step
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.new_data import coarse_spacing, for_testing, misfits, recipe_of
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.preparation.timing import LAG_SHARE
from softgauge_trainer.progress import Progress, quiet
from softgauge_trainer.replaying.replay import Replay
from softgauge_trainer.report.words import listed, number, percent, span

LEAST_USED, OFTEN = 0.5, 0.01
LOADED = 0.5
"""The least correlation with the moved input by which a tag can stand for the load."""
OFFSET = 0.5
"""Of the spread: a mean error beyond this is no chance."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class LoopSettings:
    """What the engineer says of the loop."""

    limit: float
    kp: float | None = None
    ti: Duration | None = None
    price: float | None = None
    changeover: str | None = None
    input: str | None = None
    setpoint: str | float | None = None
    load: str | None = None
    analyser_lag: Duration | None = None

    def __post_init__(self) -> None:
        if self.kp is None and (self.changeover is None or self.ti is not None):
            raise InputError("Give today's tuning with --kp and --ti, or the date of a --changeover.")
        for name, value in {"kp": self.kp, "ti": self.ti, "price": self.price}.items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{name} must be a number above 0, and is {value:g}.")
        if not math.isfinite(self.limit):
            raise InputError("--limit must be a finite number.")


def study_loop(
    sensor: SensorFile, history: History, settings: LoopSettings, progress: Progress = quiet
) -> LoopStudy:
    """With a changeover, the tuning is that before it, and is studied on that part alone."""
    spec, history = sensor.spec, for_testing(sensor.spec, history)[0]
    if not (spec.timed and history.timed) or spec.horizon:
        raise InputError("A loop study needs data with times, and a sensor that has a period and no horizon.")
    if settings.kp is not None and (spacing := coarse_spacing(spec, history)):
        raise InputError(
            f"These rows are {span(spacing)} apart, which is too coarse to show the loop. Export one for "
            f"each {span(spec.period)}, the sensor's period."
        )
    gain, notes = _moved_input(spec, settings), list(misfits(spec, history))
    if spec.verdict.outcome == "fail":
        notes.insert(0, "The sensor failed its verdict in training. Close no loop on it.")
    unit = history.unit(gain.input) if history.find(gain.input) else None
    reagent = Reagent.of(gain.input, unit or "", settings.price is not None)
    if not unit:
        notes.append(f"The data gives no unit for {gain.input}, so it is taken to be kg/h.")
    changed = history.instant(settings.changeover) if settings.changeover else None

    with threadpool_limits(1):
        progress("Estimating", 0)
        replay = Replay(sensor, history)
        load = _load(replay, gain, settings) if changed is not None else ""
        recorded, setpoint = _recorded(replay, gain, settings, notes)
        end = int(np.sum(recorded.ticks * to_ns(replay.period) < (math.inf if changed is None else changed)))
        first, second = _with_setpoint(recorded[:end]), _with_setpoint(recorded[end:])
        _check(first, settings, "The data" if changed is None else "The data before the changeover", notes)
        limit, proposal, changeover = _limit(first, settings.limit), None, None
        notes += _leaps(first, limit, replay, "" if changed is None else " before the changeover")
        if changed is not None:
            _check(second, settings, "The data after the changeover", notes)
            notes += _leaps(second, limit, replay, " after the changeover")
            loads = np.split(as_read(replay, [load]).values[:, 0], [end])
            changeover = compare((first, second), loads, limit, gain, load, history.clock(changed))
            notes.append(
                "Whatever else changed at the changeover, such as the fuel, is in the difference too."
            )
        if settings.kp is not None:
            proposal, process = _proposal(replay, first, gain, setpoint, settings, limit, notes, progress)
            if not changeover:
                second = dataclasses.replace(first, process=process)
    return LoopStudy(
        sensor, history, gain, limit, (first, second), proposal, changeover, reagent, settings.price, notes
    )


def _proposal(
    replay: Replay,
    recorded: Recorded,
    gain: Gain,
    setpoint: str,
    settings: LoopSettings,
    limit: Limit,
    notes: list[str],
    progress: Progress,
) -> tuple[Proposal, Floats]:
    assert settings.kp is not None
    progress("Reproducing the history", 0)
    spec, history, period = replay.sensor.spec, replay.history, replay.period
    _check_gain(spec, history, gain, notes)
    _check_used(recorded, gain.input, notes)
    today = PI(settings.kp, (settings.ti or math.inf) / period)
    guessed = not setpoint and settings.setpoint is None
    forward = _fed_forward(replay, gain, setpoint)
    fit = fit_controller(recorded, today, math.copysign(1, gain.value), forward, guessed)
    reproduction = reproduce(fit, today, period, gain.input)
    if fit.sticks:
        notes.append(
            f"The valve of {gain.input} sticks a little, or has backlash. The study keeps the error that "
            "this makes today, so a repair would gain more."
        )
    progress("Tuning", 0)
    plant = Plant(fit.valve, gain, spec.analyser_delay, spec.secondary is not None)
    proposal, process, episode = propose(recorded, plant, today, limit, period, reproduction)
    if episode:
        notes.append(
            f"Rare upsets, the worst at {history.clock(episode.tick * to_ns(period))}, would pass the limit, "
            f"and hold the set point back. The rest of the history would allow {number(episode.setpoint)}."
        )
    return proposal, process


def _check_used(recorded: Recorded, name: str, notes: list[str]) -> None:
    misjudged, cause = float(recorded.misjudged[recorded.counted].mean()), ""
    if misjudged > OFTEN and (step := coarse_step(recorded.moved)):
        cause = (
            f"{name} reads in steps of {step:.3g}, so the sensor takes it for stuck for {percent(misjudged)} "
            "of the time, and the loop falls back. Export it more finely, or train on this data."
        )
        notes.append(cause)
    if recorded.used < LEAST_USED:
        raise InputError(
            f"On this data the sensor is fit to control for only {recorded.used:.0%} of the time. "
            + (cause or "See why with `softgauge evaluate`.")
        )


def _moved_input(spec: Sensor, settings: LoopSettings) -> Gain:
    """A comparison of before and after needs no gain."""
    read = {input.name for input in spec.inputs}
    moved = {gain.input: gain for gain in Gains.of(spec).inputs if gain.features and gain.input in read}
    if not moved:
        raise InputError(
            "The sensor has no moved input. Give the one that the controller moves a `sign`, and train again."
        )
    if settings.input and settings.input not in moved:
        hint = suggest(settings.input, list(moved)) or f" It has {listed(list(moved))}."
        raise InputError(f"{settings.input!r} is no input with a `sign` in this sensor.{hint}")
    names = [settings.input] if settings.input else [n for n in moved if moved[n].identified] or list(moved)
    if len(names) > 1:
        raise InputError(f"Say with --input which the controller moves, of {listed(names)}.")
    gain = moved[names[0]]
    if settings.kp is not None and gain.doubt == "sign" and gain.source == "moves":
        raise InputError(f"{gain.input} acts against its declared `sign`. Correct that, and train again.")
    if settings.kp is not None and not gain.identified:
        raise InputError(
            f"The gain for {gain.input} is not identified, so no tuning can be trusted. Train again on a "
            "history with set-point moves or a step test, or give the `gain` in the recipe."
        )
    if settings.kp is not None and gain.untimed:
        raise InputError(f"The gain for {gain.input} is given, but no tuning can be trusted. {UNTIMED}")
    if settings.kp is not None and not gain.held:
        raise InputError(
            f"The sensor is not held to the plant's gain for {gain.input}. Train the default model, without "
            "`target_lags`."
        )
    return gain


def _recorded(replay: Replay, gain: Gain, settings: LoopSettings, notes: list[str]) -> tuple[Recorded, str]:
    """Also the set point's tag, if it has one."""
    spec, history, given = replay.sensor.spec, replay.history, settings.setpoint
    tag = history.resolve(given) if isinstance(given, str) else gain.setpoint if given is None else ""
    if tag and not history.find(tag):
        raise InputError(
            f"The data lacks the set point {tag!r}. Export it, or give its value with --setpoint."
        )
    if not all(map(history.find, loop_tags("", gain.automatic))):
        notes.append(f"The data lacks the tag of {gain.automatic}, so the loop is taken to be in automatic.")
        gain = replace(gain, automatic="")
    lag = LAG_SHARE * spec.analyser_delay * replay.period
    if settings.analyser_lag is not None:
        lag = settings.analyser_lag
    elif lag:
        notes.append(
            f"{span(lag)} of the analyser's delay is taken to be a lag that smooths its reading. Give "
            "--analyser-lag if its data sheet says otherwise."
        )
    if lag > spec.analyser_delay * replay.period:
        raise InputError("--analyser-lag is a part of the sensor's `analyser_delay`, and cannot be longer.")
    recorded = record(replay, gain, tag, lag / replay.period, notes)
    if not tag and given is None:
        notes.append(
            "No set point is known, so it is taken to be the target's mean. Give --setpoint if it moves."
        )
    elif not tag:
        recorded = dataclasses.replace(recorded, setpoint=np.full(len(recorded.ticks), given))
    return recorded, tag


def _check(recorded: Recorded, settings: LoopSettings, where: str, notes: list[str]) -> None:
    """Only a loop without integral action keeps to one side of its set point."""
    recorded.check_length(where)
    errors = (recorded.process - recorded.setpoint)[recorded.counted & recorded.acting]
    if settings.setpoint is None or abs(errors.mean()) <= OFFSET * errors.std():
        return
    gap = f"{number(abs(errors.mean()))} {'above' if errors.mean() > 0 else 'below'}"
    told = f"{where} keeps {gap} that set point. Check --setpoint, or leave it out."
    if settings.kp is None or settings.ti:
        raise InputError(told)
    notes.append(told)


def _with_setpoint(recorded: Recorded) -> Recorded:
    """Integral action holds the mean at the set point."""
    readings = recorded.reading[recorded.closed & np.isfinite(recorded.reading)]
    if np.isfinite(recorded.setpoint).any() or not len(readings):
        return recorded
    return dataclasses.replace(recorded, setpoint=np.full(len(recorded.ticks), readings.mean()))


def _limit(recorded: Recorded, value: float) -> Limit:
    """It is an upper limit if it is above the set point."""
    wanted = recorded.setpoint[recorded.counted]
    if wanted.min() <= value <= wanted.max():
        raise InputError(
            f"The limit must lie to one side of the set point, which goes from {number(wanted.min())} to "
            f"{number(wanted.max())}."
        )
    return Limit(value, math.copysign(1, value - wanted.mean()))


def _leaps(recorded: Recorded, limit: Limit, replay: Replay, when: str) -> list[str]:
    """No history proves whether a leap was real, so the figures are given both ways."""
    leapt = np.isfinite(recorded.leaps + recorded.setpoint) & recorded.closed
    if not leapt.any():
        return []
    values, ways = np.where(leapt, recorded.leaps, recorded.process), []
    for rows in (recorded.counted | leapt, recorded.counted & ~leapt):
        found = limit.outcome(values[rows], recorded.setpoint[rows], math.nan)
        ways.append(f"{number(found.sd)}, with {percent(found.over)} of the time past the limit")
    target, time = replay.sensor.spec.target, span(int(leapt.sum()) * replay.period)
    return [
        f"For {time}{when}, {target} leapt out of its range by itself. If all of that was real, the spread "
        f"was {ways[0]}. If none was, it was {ways[1]}."
    ]


def _load(replay: Replay, gain: Gain, settings: LoopSettings) -> str:
    """The tag that schedules the gain, or else the one that most of the moved input's use goes with."""
    history = replay.history
    if settings.load:
        return history.resolve(settings.load)
    if gain.schedule and history.find(gain.schedule.feature.input):
        return gain.schedule.feature.input
    forward = _fed_forward(replay, gain, "")
    # A sensor that is not held may read a result of the input, and matching on that would hide the saving.
    if gain.held and forward.inputs and history.find(gain.input):
        use = standardised(as_read(replay, [gain.input]).values)
        correlations = np.abs(np.mean(standardised(forward.values) * use, axis=0))
        if correlations.max() >= LOADED:
            return forward.inputs[int(correlations.argmax())].name
    raise InputError("Say with --load by which tag to match before and after, such as the unit's load.")


def _fed_forward(replay: Replay, gain: Gain, setpoint: str) -> Signals:
    """What a feed-forward may follow. A held sensor reads none of the moved input's results."""
    spec = replay.sensor.spec
    read = {feature.input for feature in spec.features} - {gain.input, spec.target}
    tags = dict.fromkeys([setpoint, *tags_of([input for input in spec.inputs if input.name in read])])
    return as_read(replay, [tag for tag in tags if tag and replay.history.find(tag)])


def _check_gain(spec: Sensor, history: History, trained: Gain, notes: list[str]) -> None:
    """On data that is mostly new to the sensor, the gain is identified again."""
    first, last = (1e9 * (spec.figures.get(key) or 0) for key in ("trained_from", "trained_until"))
    if min(last, history.end) - max(first, history.start) > (history.end - history.start) / 2:
        notes.append("The sensor was trained on this data, so later it will err a little more.")
    elif (again := identify_again(history, recipe_of(spec), trained)) is None:
        origin = "the one that the recipe gave" if trained.source == "given" else "that of the training data"
        notes.append(f"The gain is {origin}. This data cannot confirm it.")
    elif not again.agrees:
        raise InputError(
            f"The sensor does not reproduce this history, in which the gain for {trained.input} is "
            f"{number(again.found.value)} and not {number(again.trained)}. Train it on this data."
        )
