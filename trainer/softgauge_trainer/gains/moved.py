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
EVIDENT, CONFIRMED = 3.5, 3.0
"""Standard deviations by which a result follows the instruments: any tag, and one that is suspected."""
STRONG = 10.0
"""The usual least first-stage F. Weaker instruments give a biased gain with a narrow interval."""
OLDER = (0.5, 1.0)
"""In mean delays of the response."""
AGREED = 0.35
"""A gain is stated only if its interval lies within this share of it."""
TUNED_DELAYS = 3
"""So many of its mean delays are the part of a response on which a tuning rests."""
TURNDOWN = 1.5
"""The factor by which a gain is taken to vary about its average with the load, where nothing shows it."""
UNSETTLED = 0.5
"""A response outlasts the moves if its mean delay is over this share of the longest that is tried."""


class MovedInput:
    """`tags` are the others, the most relevant first, and `inputs` what the sensor may read.

    `suspects` seem to be results of the input, and are no disturbances unless the instruments clear them.
    """

    def __init__(
        self,
        dataset: Dataset,
        name: str,
        tags: Sequence[str],
        suspects: Sequence[str],
        inputs: Collection[str],
    ) -> None:
        self._dataset, self._name, self._tags, self._inputs = dataset, name, tags, inputs
        self._suspects = suspects

    def from_moves(self, labels: Labels, moves: Floats) -> Gain | None:
        """On the rows that are nearest to the moves of the instruments, which are ticks x instruments."""
        resting = np.r_[True, ~np.diff(moves, axis=0).any(axis=1)]
        nearest = np.argsort(distance_transform_cdt(resting)[labels.ticks], kind="stable")[:MOST_ROWS]
        if (data := self._measurements(labels[np.sort(nearest)])) is None:
            return None
        unsigned = [tag for tag in self._tags if tag not in self._dataset.recipe.signs]
        results = tuple(
            tag
            for tag, evidence in following(data, moves, unsigned).items()
            if evidence > (CONFIRMED if tag in self._suspects else EVIDENT)
        )
        fit = self._fit(data, moves, 0, results)
        horizon = round(min(TUNED_DELAYS * fit.delay, UNSETTLED * data.reach / 2))
        early, settled = (replace(fit.gain(h), source="moves", results=results) for h in (horizon, np.inf))
        if fit.strength < STRONG or not (_is_close(settled) or _is_close(early)):
            return replace(settled, doubt="still")
        if settled.vague or fit.delay > max(UNSETTLED * data.reach, 1):
            return replace(early, doubt="unsettled" if _is_close(early) else "still", known_for=horizon)
        return settled

    def from_fits(self, labels: Labels, causality: Causality, names: Sequence[str]) -> Gain | None:
        """The direct fit, with an interval that takes in fits of other forms, which go wrong in other ways.

        Fits to the input's older moves are less fooled by its meter's noise. A fit without the other tags is
        not fooled by a result among them, nor by what they leave of a feed-forward. A fit with the doubtful
        suspects is not fooled by a cause among those. `names` are the columns of `causality`.
        """
        dataset, sign = self._dataset, self._dataset.recipe.signs[self._name]
        column = names.index(self._name)
        if (data := self._measurements(labels)) is None:
            return None
        # At shorter lags the input may be a controller's answer to the very error that is to be explained.
        spacing = int(np.median(np.diff(data.ticks)))
        prompt = max(spacing - dataset.timing.analyser_delay, 0) if causality.fed_back(column) else 0
        own = dataset.signals.values[:, [dataset.signals.column(self._name)]]
        fit = self._fit(data, own, prompt, self._suspects)
        gain, forms = fit.gain(), [fit.rescaled(prompt + share * fit.delay) for share in OLDER]
        if causality.led(column):
            forms.append(ResponseFit(data, self._name, own, prompt, (), ()).rescaled(0))
        results = [tag for tag in self._suspects if causality.follows(column, names.index(tag))]
        if len(results) < len(self._suspects):
            forms.append(self._fit(data, own, prompt, results).rescaled(0))
        lower = min(gain.lower, *(value - error for value, error in forms))
        upper = max(gain.upper, *(value + error for value, error in forms))
        gain = replace(gain, lower=lower, upper=upper, source="fits", results=tuple(results))
        free = causality.freedom(column, sign) >= LEAST_FREEDOM
        return gain if _is_close(gain) and free else replace(gain, doubt="still")

    def _fit(self, data: Measurements, moves: Floats, prompt: int, results: Collection[str]) -> ResponseFit:
        """The sensor must know its gain even while its analysers are out."""
        others = [tag for tag in self._tags if tag not in results]
        inputs = [other for other in others if other in self._inputs]
        schedulers = [name for name in inputs if data.signals.input(name).kind == "tag"]
        return ResponseFit(data, self._name, moves, prompt, others, schedulers)

    def _measurements(self, labels: Labels) -> Measurements | None:
        signals, timing = self._dataset.signals, self._dataset.timing
        present = [Feature(input=tag) for tag in (self._name, *self._tags) if tag not in self._suspects]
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


def as_given(found: Gain, value: float, tap: Feature | None) -> Gain:
    """Without the engineer's `tap`, the response keeps the shape that the history suggests."""
    half = NORMAL_90 * MODEL_ERROR * abs(value)
    denied = not found.doubt and not found.lower - half <= value <= found.upper + half
    if tap:
        found = replace(found, features=(tap,), weights=(value,), others=())
    shares = np.abs(found.weights) + 1e-300
    ends = (value - half, value + half) if found.responds else (value / TURNDOWN, value * TURNDOWN)
    return replace(
        found,
        value=value,
        lower=min(ends),
        upper=max(ends),
        schedule=found.schedule if found.responds else None,
        assumed=not found.responds,
        untimed=not found.responds and not tap,
        weights=tuple((value * shares / shares.sum()).tolist()),
        others=tuple(
            replace(other, weights=tuple(weight * value / found.value for weight in other.weights))
            for other in (found.others if found.responds else ())
        ),
        source="given",
        known_for=0,
        contradiction=(found.lower, found.upper) if denied else None,
        doubt="",
    )
