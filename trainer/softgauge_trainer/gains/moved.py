"""The three sources of a moved input's gain: its instruments, direct fits that agree, and the engineer."""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace
from scipy.ndimage import distance_transform_cdt

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.spec import NORMAL_90, Feature
from softgauge_trainer.gains.causality import Causality
from softgauge_trainer.gains.identification import MODEL_ERROR, ResponseFit
from softgauge_trainer.gains.instruments import following
from softgauge_trainer.gains.measurements import Measurements
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.preparation.dataset import Dataset, Labels
from softgauge_trainer.selection.taps import longest_reach

FEWEST_ROWS, MOST_ROWS = 30, 24_000
LEAST_FREEDOM = 0.02
EVIDENT, CONFIRMED = 3.5, 2.5
"""Standard deviations by which a result follows the instruments: any tag, and one that is suspected."""
OLDER = (0.5, 1.0)
"""In mean delays of the response."""
AGREED = 0.35
"""A gain is stated only if its interval lies within this share of it."""
UNSETTLED = 0.25
"""A response outlasts the moves if its mean delay is over this share of the longest that is tried."""


class MovedInput:
    """`others` are the disturbances, the most relevant first, and `inputs` what the sensor may read."""

    def __init__(self, dataset: Dataset, name: str, others: Sequence[str], inputs: Collection[str]) -> None:
        self._dataset, self._name, self._others, self._inputs = dataset, name, list(others), inputs
        self.results: list[str] = []
        """The tags that the instruments showed to follow the input."""

    def from_moves(self, labels: Labels, moves: Floats, suspects: Sequence[str]) -> Gain | None:
        """On the rows that are nearest to the moves of the instruments, which are ticks x instruments.

        The instruments also tell which of the `suspects` are results.
        """
        resting = np.r_[True, ~np.diff(moves, axis=0).any(axis=1)]
        nearest = np.argsort(distance_transform_cdt(resting)[labels.ticks], kind="stable")[:MOST_ROWS]
        if (data := self._measurements(labels[np.sort(nearest)])) is None:
            return None
        unsigned = [tag for tag in (*self._others, *suspects) if tag not in self._dataset.recipe.signs]
        self.results = [
            tag
            for tag, evidence in following(data, moves, unsigned).items()
            if evidence > (CONFIRMED if tag in suspects else EVIDENT)
        ]
        self._others = [other for other in self._others if other not in self.results]
        fit = self._fit(data, moves, 0)
        gain = replace(fit.gain(), source="moves")
        if _is_close(gain) and fit.delay < UNSETTLED * data.reach:
            return gain
        value, error = fit.rescaled(0)
        known = NORMAL_90 * error < AGREED * abs(value) and fit.delay >= UNSETTLED * data.reach
        return replace(gain, doubt="unsettled" if known else "still")

    def from_fits(self, labels: Labels, causality: Causality, column: int) -> Gain | None:
        """The direct fit, with an interval that takes in fits of other forms, which go wrong in other ways.

        Fits to the input's older moves are less fooled by its meter's noise. A fit without the other tags is
        not fooled by a result among them, nor by what they leave of a feed-forward.
        """
        dataset, sign = self._dataset, self._dataset.recipe.signs[self._name]
        if (data := self._measurements(labels)) is None:
            return None
        # At shorter lags the input may be a controller's answer to the very error that is to be explained.
        spacing = int(np.median(np.diff(data.ticks)))
        prompt = max(spacing - dataset.timing.analyser_delay, 0) if causality.fed_back(column) else 0
        own = dataset.signals.values[:, [dataset.signals.column(self._name)]]
        fit = self._fit(data, own, prompt)
        gain, forms = fit.gain(), [fit.rescaled(prompt + share * fit.delay) for share in OLDER]
        if causality.led(column):
            forms.append(ResponseFit(data, self._name, own, prompt, (), ()).rescaled(0))
        lower = min(gain.lower, *(value - error for value, error in forms))
        upper = max(gain.upper, *(value + error for value, error in forms))
        gain = replace(gain, lower=lower, upper=upper, source="fits")
        free = causality.freedom(column, sign) >= LEAST_FREEDOM
        return gain if _is_close(gain) and free else replace(gain, doubt="still")

    def _fit(self, data: Measurements, moves: Floats, prompt: int) -> ResponseFit:
        """The sensor must know its gain even while its analysers are out."""
        inputs = [other for other in self._others if other in self._inputs]
        schedulers = [name for name in inputs if data.signals.input(name).kind == "tag"]
        return ResponseFit(data, self._name, moves, prompt, self._others, schedulers)

    def _measurements(self, labels: Labels) -> Measurements | None:
        signals, timing = self._dataset.signals, self._dataset.timing
        present = [Feature(input=tag) for tag in (self._name, *self._others)]
        # The plant's response is to the input as it was when the gas was measured, whatever the horizon.
        ticks = labels.ticks + timing.horizon
        usable = signals.sound(present, ticks)
        usable = usable if usable.mean() > 0.5 else signals.sound(present[:1], ticks)
        if usable.sum() < FEWEST_ROWS:
            return None
        reach = longest_reach(int(np.ptp(ticks)), timing.period) * self._dataset.history.timed
        return Measurements(signals, ticks[usable], labels.values[usable], timing.window, reach)


def _is_close(gain: Gain) -> bool:
    return max(gain.upper - gain.value, gain.value - gain.lower) < AGREED * abs(gain.value)


def as_given(found: Gain, value: float) -> Gain:
    """The response keeps the shape that the history suggests."""
    half = NORMAL_90 * MODEL_ERROR * abs(value)
    denied = not found.doubt and not found.lower - half <= value <= found.upper + half
    shares = np.abs(found.weights) + 1e-300
    return replace(
        found,
        value=value,
        lower=value - half,
        upper=value + half,
        weights=tuple((value * shares / shares.sum()).tolist()),
        source="given",
        contradiction=(found.lower, found.upper) if denied else None,
        doubt="",
    )
