"""Moves of an input that no disturbance caused: its controller's set point, and steps made by hand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.spec import Feature, Input, Probe
from softgauge_edge.sensor.tags import running_input, tags_of
from softgauge_trainer.gains.measurements import Measurements
from softgauge_trainer.gains.noise_model import NoiseModel, solve, standard_errors
from softgauge_trainer.history import History
from softgauge_trainer.numerics.scaling import standardised
from softgauge_trainer.preparation.dataset import Dataset, Labels
from softgauge_trainer.preparation.signals import Signals, read
from softgauge_trainer.replaying.feed import HistoryFeed, tick_span

FEWEST_MOVES = 4
RESTING = 0.8
"""The share of the time for which a set point that nobody declared must stand still."""
TRACKING, OFF_TRACK = 3.5, 0.4
"""The t statistic with which the target follows such a set point, and by what share it may be off."""
STEP_TICKS, STEP_SIGMAS = 3, 5.0
"""A step is a change between the means of so many ticks, of so many times the usual change."""
SUSPECT_SIGMAS, ROWS_PER_CAUSE = 2.5, 5
LEAST_STEP = 0.3
"""Of the large steps."""
BY_HAND = 0.8
"""The share of an input's own steps that fall in the state of a flag that nobody declared."""
FED_FORWARD = ((0, 0.0), (1, 0.0), (2, 1.0), (3, 4.0))
MOST_FED_FORWARD = 12
TWIN, LATER = 0.9, 0.25
"""A squared correlation, and the share by which a correlation is greater afterwards than before."""
SOON = 27
"""Ticks. A result shows within these, or within a third of the usual rest between moves."""
FLAG_VALUES = 3
"""Two states, and no value."""
NORMAL_80, LEAST_SHARE = 1.28, 0.2
FLATTERED = 1.5
"""The factor by which evidence may grow once the noise is fitted beside the very effect that is tested."""


@dataclass(frozen=True)
class Instruments:
    setpoint: str
    automatic: str
    moves: Floats
    """Ticks x instruments, of which there may be none."""
    used: tuple[str, ...] = ()
    """The set point or the rule behind each of `moves`."""

    @property
    def tags(self) -> set[str]:
        return loop_tags(self.setpoint, self.automatic)


def loop_tags(setpoint: str, automatic: str) -> set[str]:
    """They reach the target only through the moved input, and so are no inputs beside it."""
    return {setpoint, *(Expression(automatic).tags if automatic else ())} - {""}


def find_instruments(
    dataset: Dataset, labels: Labels, name: str, others: Sequence[str], suspects: Sequence[str]
) -> Instruments:
    """Those that the recipe declares for the input, or else those that the history shows.

    A feed-forward may follow the `others` even in manual. Some of those are `suspects`, which may instead
    follow the input.
    """
    rules, history, period = dataset.recipe.tags[name], dataset.history, dataset.timing.period
    setpoint, automatic = rules.setpoint or "", rules.automatic or ""
    if not history.timed:
        return Instruments(setpoint, automatic, np.zeros((len(dataset.signals.values), 0)))

    def steps_during(ticks: Bools) -> Floats:
        """A result among the causes hides the steps, and so does a cause that is left out."""
        causes = dict.fromkeys([tuple(tag for tag in others if tag not in suspects), tuple(others)])
        return max((own_steps(dataset.unvetted, name, own, ticks) for own in causes), key=np.count_nonzero)

    if not setpoint and not automatic:
        tags = [tag for tag in dataset.candidates if tag != name]
        setpoint = _tracked(dataset.signals, [*tags, *dataset.unfit], labels)
        automatic = _mode(dataset.unvetted, tags, labels.ticks[-1], steps_during)
    wanted, closed = loop_signals(history, period, setpoint, automatic)
    changes = np.nan_to_num(np.diff(wanted, prepend=np.nan)) * closed
    steps = steps_during(~closed)
    # In manual a set point does nothing, and often tracks the reading.
    changes[1:] *= closed[:-1]
    offered = {setpoint: changes, automatic: steps}
    used = {own: moves for own, moves in offered.items() if np.count_nonzero(moves[: labels.ticks[-1]]) > 1}
    levels = np.reshape([*used.values()], (-1, len(closed))).T.cumsum(axis=0)
    return Instruments(setpoint, automatic, levels, tuple(used))


def loop_signals(history: History, period: float, setpoint: str, automatic: str) -> tuple[Floats, Bools]:
    """At each tick: the set point, or NaN if there is none, and whether the loop is closed."""
    inputs = {}
    if setpoint:
        inputs["setpoint"] = Input(name=setpoint, probes=(Probe(source=setpoint),))
    if automatic:
        inputs["automatic"] = running_input(automatic)
    unknown = np.full(len(tick_span(history, period)), np.nan)
    if not inputs:
        return unknown, np.ones(len(unknown), dtype=bool)
    feed = HistoryFeed(history, period, tags_of([*inputs.values()]), None, False)
    blocks = list(feed.blocks())
    signals = {role: read(blocks, [input], feed.columns)[:, 0] for role, input in inputs.items()}
    return signals.get("setpoint", unknown), signals.get("automatic", unknown) != 0


def following(data: Measurements, moves: Floats, names: Sequence[str]) -> dict[str, float]:
    """How plainly the instruments move each tag, in standard deviations. Flags switch too seldom to tell.

    A tag's prewhitened cross-correlation with an instrument is set against that at every circular shift. The
    half of the moves that shows less limits it, since one move may fall on a change of load by chance.
    """
    moved = np.flatnonzero(np.diff(moves, axis=0).any(axis=1))
    rest = int(np.median(np.diff(moved)))
    soon = replace(data, reach=min(data.reach, max(rest // 3, SOON)))
    lagged = np.column_stack([soon.lagged(moves, 0, growth=3)[0], _as_the_target_follows(data, moves, rest)])
    early = (data.ticks < np.median(moved))[:, None]
    size, found = next_fast_len(len(lagged)), {}

    def evidence(values: Floats, errors: Floats) -> float:
        noise = NoiseModel(data.ticks, timed=True)
        noise.fit(errors)
        causes, effect = np.hsplit(noise.whiten(np.column_stack([lagged, values])), [-1])
        correlations = irfft(rfft(causes, size, 0).conj() * rfft(effect, size, 0), size, 0)
        chance = np.quantile(np.abs(correlations), 0.8, axis=0) / NORMAL_80 + 1e-300
        first = (causes * effect * early).sum(axis=0) * np.sign(correlations[0])
        lesser = np.minimum(first, np.abs(correlations[0]) - first)
        return float(np.max(np.minimum(np.abs(correlations[0]), lesser / LEAST_SHARE) / chance))

    plain = NoiseModel(data.ticks, timed=True)
    for name, values in zip(
        names, standardised(data.table([Feature(input=n) for n in names])).T, strict=True
    ):
        if len(np.unique(values)) > FLAG_VALUES:
            # A model of the tag's own noise would take a few large steps for outliers.
            left = values - lagged @ solve(plain.whiten(lagged), plain.whiten(values[:, None])[:, 0])
            found[name] = max(evidence(values, values), evidence(values, left) / FLATTERED)
    return found


def _as_the_target_follows(data: Measurements, moves: Floats, rest: int) -> Floats:
    """The moves through the one tap that best explains the target, since a result may be just as late."""
    lagged = replace(data, reach=min(data.reach, max(rest // 2, SOON))).lagged(moves, 0, growth=1.2)[0]
    noise = NoiseModel(data.ticks, timed=True)
    causes, effect = noise.whiten(lagged), noise.whiten(data.y[:, None] - data.y.mean())[:, 0]
    return lagged[:, np.argmax((effect @ causes) ** 2 / ((causes**2).sum(axis=0) + 1e-300))]


def own_steps(signals: Signals, name: str, others: Sequence[str], during: Bools) -> Floats:
    """At each tick, the step of the input that the `others` do not explain, or 0.

    The steps alone make an instrument. The reading would not, since its noise never reaches the plant.
    """
    steps = np.zeros(len(during))
    inside = minimum_filter1d(during & signals.running, 4 * STEP_TICKS + 1, mode="constant")
    if not inside.any():
        return steps
    names = [name, *others[:MOST_FED_FORWARD]]
    taps = [Feature(input=tag, lag=lag, tau=tau) for tag in names for lag, tau in FED_FORWARD]
    table = signals.features(taps, np.arange(len(during)))
    changes = np.nan_to_num(np.diff(table, axis=0, prepend=np.nan))
    # The mean of the next few ticks, less that of the last few.
    changes = STEP_TICKS * uniform_filter1d(uniform_filter1d(changes, STEP_TICKS, axis=0), STEP_TICKS, axis=0)
    upstream = np.repeat(_upstream(changes[:, :: len(FED_FORWARD)], inside), len(FED_FORWARD))
    moved, causes = changes[inside, 0], standardised(changes[inside][:, upstream])
    quiet = np.ones(len(moved), dtype=bool)
    # Where rows are coarse, the steps fill many of them. So the second round learns from the others alone.
    for sigmas in (SUSPECT_SIGMAS, STEP_SIGMAS):
        steps[inside] = moved
        if quiet.sum() > ROWS_PER_CAUSE * causes.shape[1] > 0:
            steps[inside] -= causes @ solve(causes[quiet], moved[quiet])
        sizes = np.abs(steps)
        usual = np.median(sizes[inside][quiet]) / 0.6745
        peaks = (sizes > sigmas * usual) & (sizes == maximum_filter1d(sizes, 2 * STEP_TICKS + 1))
        quiet = ~maximum_filter1d(peaks, 2 * STEP_TICKS - 1)[inside]
    if peaks.any():
        peaks &= sizes > LEAST_STEP * np.quantile(sizes[peaks], 0.9)
    # A valve takes a while, so the step began before its steepest part.
    return np.roll(steps * peaks, -1)


def _upstream(changes: Floats, during: Bools) -> Bools:
    """Which columns of ticks x tags a feed-forward could follow: no view of the first, nor later."""
    own = standardised(changes[during])
    twins = (own[:, 0] @ own / len(own)) ** 2 > TWIN
    later, earlier = (np.abs(own[:, 0] @ np.roll(own, shift, axis=0)) for shift in (-STEP_TICKS, STEP_TICKS))
    chance = 2 * np.sqrt(STEP_TICKS * len(own))
    return ~twins & (later - earlier < LATER * np.abs(own[:, 0] @ own) + chance)


def _tracked(signals: Signals, names: Sequence[str], labels: Labels) -> str:
    """The tag that moves in steps, to each of which the target then settles."""
    table = signals.values[labels.ticks]
    evidence = {name: _tracking(table[:, signals.column(name)], labels.values) for name in names}
    return max((name for name in names if evidence[name] > TRACKING), key=evidence.__getitem__, default="")


def _tracking(wanted: Floats, y: Floats) -> float:
    """The t statistic of the target's settling at each level of a tag, or 0 if that is not one for one.

    Where a tag only samples the target and holds it, the target is by then nearer to the next level.
    """
    wanted, y = wanted[np.isfinite(wanted)], y[np.isfinite(wanted)]
    starts = np.flatnonzero(np.diff(wanted, prepend=np.nan))
    if not 0 < len(starts) <= (1 - RESTING) * len(wanted) or abs(np.mean(y - wanted)) > y.std():
        return 0.0
    # The ticks of a ramp between two levels are no rests.
    lengths = np.diff(starts, append=len(wanted))
    rests = lengths >= np.sum(lengths**2) / np.sum(lengths) / 8
    starts, ends = starts[rests], (starts + lengths)[rests]
    if len(starts) <= FEWEST_MOVES + 1:
        return 0.0
    settled = np.array([y[(start + end) // 2 : end].mean() for start, end in zip(starts, ends, strict=True)])
    levels = wanted[starts] - wanted.mean()
    X = np.column_stack([levels[:-1], levels[1:], np.ones(len(levels) - 1)])
    weights = solve(X, settled[:-1])
    error = standard_errors(X, settled[:-1] - X @ weights, np.eye(3)[:, :1])[0]
    tracks = abs(weights[0] - 1) < OFF_TRACK and abs(weights[1]) < OFF_TRACK
    return float(weights[0] / (error + 1e-300)) if tracks else 0.0


def _mode(signals: Signals, names: Sequence[str], last: int, steps_during: Callable[[Bools], Floats]) -> str:
    """The rule that is false in the rarer state of a flag, if the input makes its own steps just then."""
    flags = {tag: state for tag in names if (state := _rarer_state(signals, tag, last)) is not None}
    if not flags:
        return ""
    steps: Ints = np.flatnonzero(steps_during(np.arange(len(signals.values)) <= last))
    for tag, state in flags.items():
        during = signals.values[:, signals.column(tag)] == state
        within = minimum_filter1d(during, 4 * STEP_TICKS + 1)[steps]
        if within.sum() >= max(FEWEST_MOVES, BY_HAND * len(steps)):
            return f"{tag!r} != {state:g}"
    return ""


def _rarer_state(signals: Signals, name: str, last: int) -> float | None:
    values = signals.values[: last + 1, signals.column(name)]
    states, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    return float(states[counts.argmin()]) if len(states) == 2 and 2 * counts.min() < counts.max() else None
