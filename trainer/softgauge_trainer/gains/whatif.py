"""What the target would do if one input were changed, and the setting that would meet an aim.

Editing an export cannot tell, since the correction takes the change for an error and cancels it. Here the
correction stays as it was, and every other input stays where it is.
"""

import math
from collections.abc import Callable

import msgspec
import numpy as np
from msgspec import Struct
from scipy.optimize import brentq

from softgauge_edge.arrays import Floats
from softgauge_edge.engine.explanation import Point
from softgauge_edge.engine.quality import meaning
from softgauge_edge.engine.settling import settling_ticks
from softgauge_edge.errors import InputError, suggest
from softgauge_edge.sensor.inference import Model
from softgauge_edge.sensor.spec import Feature, Sensor
from softgauge_edge.sensor.tags import tags_of
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.terminal.printing import printable
from softgauge_trainer.gains.record import UNTIMED, Gain, Gains
from softgauge_trainer.gains.steps import step_band, step_shapes
from softgauge_trainer.preparation.ranges import widened
from softgauge_trainer.preparation.signals import Signals, read
from softgauge_trainer.replaying.explaining import points_at, tick_at
from softgauge_trainer.replaying.replay import Replay

SMOOTHED_SECONDS = 60
"""An input's present value is its median over this long, so that noise does not set the advice."""
MARGIN = 0.15
"""The share of the target's range in training by which an answer may pass it."""
UNFAMILIAR = ("out_of_range", "outside_envelope", "frozen", "probes_disagree")
UNTOLD = {
    "still": ", which moves too little by itself. Make a step test, and train again with that data included.",
    "sign": ": its effect there is the opposite of its declared `sign`. Correct that, or make a step test.",
    "unsettled": " once it has settled, which may take longer than the moves last. Hold some for longer.",
}
SHARES = (0.1, 0.3, 0.63, 0.9)
"""Of the change: the points of the response that are printed."""


class WhatIf(Struct, frozen=True, kw_only=True):
    at: str
    target: str
    unit: str
    input: str
    present: float
    setting: float
    """The input, before and after."""
    before: float
    value: float
    """Where the target would settle, without the change and with it."""
    change: float
    lower: float
    upper: float
    """The change's 90 % interval."""
    seconds: list[float]
    response: list[float]
    """The change so many seconds after the step."""
    band: list[tuple[float, float]]
    """Its interval at each of those times. Empty unless the history has shown the response."""
    notes: list[str]

    def json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()

    def __str__(self) -> str:
        lines = [
            f"At {self.at}, taking {self.input} from {self.present:.5g} to {self.setting:.5g} takes "
            + f"{self.target} from {self.before:.4g} to {self.value:.4g} {self.unit}".rstrip()
            + ".",
            f"That is a change of {self.change:+.3g}, and between {self.lower:+.3g} and {self.upper:+.3g} "
            "with 90 % confidence.",
        ]
        if self.change and not math.isclose(self.response[0], self.change):
            lines += ["", *self._table()]
        if self.notes:
            lines += ["", *self.notes]
        return "\n".join(map(printable, lines))

    def _table(self) -> list[str]:
        done, lines = np.array(self.response) / self.change, [f"{'After':>10}  {'Change':>9}"]
        for row in dict.fromkeys(int(np.argmax(done >= share)) for share in SHARES):
            lines.append(f"{format_duration(self.seconds[row]):>10}  {self.response[row]:+9.3g}")
            if self.band:
                lines[-1] += "  ({:+.2g} to {:+.2g})".format(*self.band[row])
        return [*lines, f"{'settled':>10}  {self.change:+9.3g}"]


def what_if(
    replay: Replay, at: str, tag: str, change: float | None = None, aim: float | None = None
) -> WhatIf:
    """Give either the `change` of the input, or the `aim` for the target."""
    spec, gains = replay.sensor.spec, Gains.of(replay.sensor.spec)
    if [math.isfinite(number) for number in (change, aim) if number is not None] != [True]:
        raise InputError("Give either a change or an aim, as a finite number.")
    gain = _known_gain(spec, gains, replay.history.find(tag) or tag)
    state = _State(replay, tick_at(replay, at, "--at"))
    name, present = gain.input, state.inputs[gain.input]
    respond, features, factor = state.responder(gain)
    input = next(input for input in spec.inputs if input.name == name)
    least, most = (
        (-math.inf if input.low is None else input.low),
        (math.inf if input.high is None else input.high),
    )
    low, high = widened(gains.low, gains.high, MARGIN)
    low = low if spec.minimum is None else max(low, spec.minimum)
    high = high if spec.maximum is None else min(high, spec.maximum)

    def settled(step: float) -> float:
        return float(respond(np.full((1, len(features)), step))[0])

    def within(what: str, value: float, low: float, high: float) -> None:
        if not low <= value <= high:
            raise InputError(
                f"{what} would be {value:.4g}, and the history supports only {low:.4g} to {high:.4g}. "
                "Ask for less, or train on data that goes that far."
            )

    if aim is not None:
        within(spec.target, aim, low, high)
        change = _solve(lambda step: state.value + settled(step) - aim, least - present, most - present)
        if change is None:
            raise InputError(
                f"No {name} from {least:.4g} to {most:.4g}, which the history supports, brings {spec.target} "
                f"to {aim:g}."
            )
    step = float(change or 0.0)
    within(name, present + step, least, most)
    moved = settled(step)
    within(spec.target, state.value + moved, low, high)
    ticks, shapes = step_shapes(features)
    ends = moved + step * factor * (np.array([gain.lower, gain.upper]) - gain.value)
    notes = (
        [f"The estimate was {state.point.quality}. {meaning(state.point.reason)}"]
        if state.point.reason
        else []
    )
    if not gain.features and input.kind == "tag":
        notes.append(
            f"This is the model's response. If {name} is moved to control the target, give it a `sign`."
        )
    if gain.features and not gain.identified:
        why = "the history contradicts" if gain.contradiction else "no set-point move or step test confirms"
        notes.append(f"This rests on a gain that {why}. Tune no controller on it.")
    if gain.untimed:
        notes.append(f"The gain is given, and the times of this response are a guess. {UNTIMED}")
    return WhatIf(
        at=state.point.time,
        target=spec.target,
        unit=spec.unit,
        input=name,
        present=present,
        setting=present + step,
        before=state.value,
        value=state.value + moved,
        change=moved,
        lower=float(ends.min()),
        upper=float(ends.max()),
        seconds=(ticks * replay.period).tolist(),
        response=respond(step * shapes).tolist(),
        band=_band(gain, ticks, step * factor),
        notes=notes,
    )


class _State:
    """The plant at a tick, as it would settle if every input stayed there."""

    def __init__(self, replay: Replay, tick: int) -> None:
        spec = self._spec = replay.sensor.spec
        self.point: Point = points_at(replay, [tick])[tick]
        time, reason = self.point.time, self.point.reason
        if math.isnan(self.point.value) or reason.partition(":")[0] in UNFAMILIAR:
            raise InputError(
                f"At {time} the estimate was {self.point.quality}. {meaning(reason)} Try another time."
            )
        self.inputs = _present(replay, tick)
        if lost := [name for name, value in self.inputs.items() if math.isnan(value)]:
            raise InputError(f"At {time}, {lost[0]} had no valid reading. Try another time.")
        self._model = Model(replay.sensor.session, spec)
        self._row = np.array([self.inputs[feature.input] for feature in spec.features])
        self._own = float(self._model(self._row[None])["value"][0])
        self.value = self._own + self.point.value - self.point.uncorrected

    def responder(self, gain: Gain) -> tuple[Callable[[Floats], Floats], list[Feature], float]:
        """From rows of changes in the input's features to the target's. Then those, and the gain's factor."""
        if gain.features:
            schedule, factor = gain.schedule, 1.0
            if schedule:
                factor = float(schedule.factor(np.array(self.inputs[schedule.feature.input])))
            return (lambda moves: factor * moves @ np.array(gain.weights)), list(gain.features), factor
        mine = [column for column, feature in enumerate(self._spec.features) if feature.input == gain.input]

        def respond(moves: Floats) -> Floats:
            rows = np.tile(self._row, (len(moves), 1))
            rows[:, mine] += moves
            return self._model(rows)["value"] - self._own

        return respond, [self._spec.features[column] for column in mine], 1.0


def _present(replay: Replay, tick: int) -> dict[str, float]:
    """Each input that the model reads, through the sensor's own rules."""
    spec = replay.sensor.spec
    names = {feature.input for feature in spec.features}
    inputs = [input for input in spec.inputs if input.name in names]
    count = max(int(SMOOTHED_SECONDS / replay.period), 1) if spec.timed else 1
    span = range(max(tick - settling_ticks(spec) - count, replay.feed.span.start), tick + 1)
    readings = read(replay.feed.blocks(span), inputs, replay.feed.columns, spec.aggregate == "mean")
    values = Signals.clean(inputs, readings, spec.hold, np.ones(len(readings), dtype=bool)).values[-count:]
    usable = [column[np.isfinite(column)] for column in values.T]
    return {
        i.name: float(np.median(own)) if len(own) else math.nan for i, own in zip(inputs, usable, strict=True)
    }


def _known_gain(spec: Sensor, gains: Gains, name: str) -> Gain:
    names = list(dict.fromkeys(feature.input for feature in spec.features if feature.input != spec.target))
    if name not in names:
        hint = suggest(name, names) or f" Its inputs are {', '.join(names)}."
        raise InputError(f"{name!r} is not an input of this sensor.{hint}")
    if (gain := gains.find(name)) is None:
        raise InputError(
            f"The sensor records no gain for {name}. Train it again, with a `sign` for {name} in its recipe."
        )
    derived = [i.name for i in spec.inputs if i.name in names and i.name != name and name in tags_of([i])]
    if derived and not gain.features:
        raise InputError(f"{name} also acts through {derived[0]}, so it cannot be changed alone.")
    if gain.doubt == "feedback":
        why = (
            f"{gain.results[0]} follows it" if gain.results else "it answers the target, as in a closed loop"
        )
        raise InputError(
            f"The model's gain for {name} is not the plant's, since {why}. Train again with a `sign` for it."
        )
    if gain.features and not gain.source:
        raise InputError(
            f"The gain for {name} was found by an older softgauge, which could put it at a third of the "
            "plant's. Train the sensor again, on a history with set-point moves or a step test."
        )
    if gain.doubt:
        raise InputError(f"The history does not tell the gain for {name}{UNTOLD[gain.doubt]}")
    return gain


def _band(gain: Gain, ticks: Floats, size: float) -> list[tuple[float, float]]:
    if not gain.others:
        return []
    ends = size * step_band(gain, ticks) + 0.0  # Adding zero turns -0 into 0, which prints better.
    lower, upper = np.sort(ends, axis=0).tolist()
    return list(zip(lower, upper, strict=True))


def _solve(gap: Callable[[float], float], low: float, high: float) -> float | None:
    """The root that is nearest to 0."""
    steps = np.union1d(np.linspace(low, high, 41), [0.0])
    gaps = np.array([gap(step) for step in steps])
    crossings = np.flatnonzero(gaps[:-1] * gaps[1:] <= 0)
    return min((float(brentq(gap, steps[at], steps[at + 1])) for at in crossings), key=abs, default=None)
