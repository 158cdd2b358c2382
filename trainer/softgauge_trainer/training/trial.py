"""A sensor replayed through the engine and held against what was measured."""

from dataclasses import dataclass

import numpy as np

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.channels import refill_ticks
from softgauge_edge.engine.core import Estimates
from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.sensor.spec import Sensor
from softgauge_trainer.numerics.figures import accuracy
from softgauge_trainer.preparation.dataset import Labels
from softgauge_trainer.preparation.signals import window_means
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.replaying.replay import Replay


@dataclass(frozen=True)
class Trial:
    spec: Sensor
    timing: Timing
    estimates: Estimates
    """Of every tick from the first measurement on, for one sensor."""
    rows: Ints
    """The row of `estimates` that each measurement measures."""
    measured: Floats
    estimated: Floats
    """For each measurement: the estimate, or its mean over a composite sample's window. NaN if bad."""
    known: Floats
    """The measurements that a running sensor would have been told, in order."""
    latest: Ints
    """For each measurement: the last of `known` that had come when the estimate was made, or -1."""

    def last_known(self, series: Floats) -> Floats:
        """For each measurement, from a series that has a number for each of `known`."""
        return np.where(self.latest >= 0, series[self.latest], np.nan)

    def figures(self, tolerance: float | None = None) -> dict[str, float | None]:
        rows, answered = self.rows, np.isfinite(self.estimated)
        estimates = self.estimates
        half_width = window_means((estimates.upper - estimates.lower)[:, 0] / 2, rows, self.timing.window)
        centre = window_means((estimates.upper + estimates.lower)[:, 0] / 2, rows, self.timing.window)
        inside = (np.abs(self.measured - centre) <= half_width)[answered]
        return accuracy(self.estimated, self.measured, tolerance) | {
            "answered": float(answered.mean()),
            "good": float(np.mean(estimates.quality[rows, 0] == QUALITIES.index("good"))),
            "inside": float(inside.mean()) if len(inside) else None,
        }


def run_trial(replay: Replay, timing: Timing, labels: Labels, judged: int = 0) -> Trial:
    """Judges the labels from number `judged` on. References come as seldom and late as the sensor expects.

    Earlier labels are never references, since the model may have learned from them.
    """
    spec, whole, tested = replay.sensor.spec, replay.feed.span, labels[judged:]
    medians = {input.name: input.median for input in spec.inputs}
    start = max(int(tested.ticks[0]) - timing.window + 1, 0)
    first = max(start - 3 * max(refill_ticks(f, medians[f.input]) for f in spec.features) - timing.hold, 0)
    span = whole[first:]
    references = np.arange(first, len(whole)) >= tested.ticks[0] + timing.lead
    if (timing.every or 1) > 1:
        references[:] = False
        references[tested.ticks[timing.on_schedule(tested.ticks)] + timing.lead - first] = True
    estimates = Estimates.join(list(replay.run(span, references))).part(start - first)

    known = labels[np.r_[np.ones(judged, dtype=bool), timing.on_schedule(tested.ticks)]]
    latest = np.searchsorted(known.ticks + max(timing.lead + timing.delay, 1), tested.ticks, "right") - 1
    rows = tested.ticks - start
    estimated = window_means(estimates.value[:, 0], rows, timing.window)
    return Trial(spec, timing, estimates, rows, tested.values, estimated, known.values, latest)
