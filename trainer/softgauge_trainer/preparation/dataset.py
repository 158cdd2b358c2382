"""From a history and a recipe to what training starts from: cleaned candidate inputs, and labelled ticks."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.grid import Block
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.spec import Input
from softgauge_edge.sensor.tags import running_input, tags_of
from softgauge_edge.settings.durations import format_duration, to_ns
from softgauge_edge.settings.tomlfile import Duration
from softgauge_trainer.history import History
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation import ranges
from softgauge_trainer.preparation.faults import still_limit
from softgauge_trainer.preparation.labels import Measured, measure
from softgauge_trainer.preparation.leaks import SAME_SAMPLE, find_leaks, of_the_same_sample
from softgauge_trainer.preparation.purges import with_found_flags
from softgauge_trainer.preparation.repeats import first_of_each
from softgauge_trainer.preparation.screening import OF_THE_TARGET, gaps, screen
from softgauge_trainer.preparation.signals import Signals, read
from softgauge_trainer.preparation.steady_recipe import steady_ticks
from softgauge_trainer.preparation.stretches import Stretch, find_stretches, in_faulty
from softgauge_trainer.preparation.timing import MAX_CELLS, Timing, choose_period, plan_timing
from softgauge_trainer.preparation.wide import MOST_CANDIDATES, PASSED_OVER, most_telling
from softgauge_trainer.preparation.wiring import Wiring, resolve_names
from softgauge_trainer.recipes.recipe import Recipe, TagRules, sources_of
from softgauge_trainer.replaying.feed import HistoryFeed, tick_span

FEWEST_LABELS = 20
UNSTEADY = "the load was not steady"
REPEATED = "the row repeats an earlier one"
MISTYPED = "the target was a lone value, many times its range away"
_MORE_TAGS = " Add an export of the plant's other tags, or check --inputs and --exclude."
SCREENED_ROWS, LEAK_ROWS, OTHER_TAGS = 20_000, 30_000, 200


@dataclass(frozen=True)
class Labels:
    """Each value is what the estimate at its tick should have been."""

    ticks: Ints
    values: Floats

    def __len__(self) -> int:
        return len(self.ticks)

    def __getitem__(self, rows: slice | Bools | Ints) -> "Labels":
        return Labels(self.ticks[rows], self.values[rows])


@dataclass(frozen=True)
class Dataset:
    recipe: Recipe
    """With names resolved, and the period chosen."""
    history: History
    timing: Timing
    first: int
    """The tick that `signals` and the labels count from."""
    target: Measured
    signals: Signals
    candidates: tuple[str, ...]
    unfit: dict[str, str]
    """Why each other tag is no candidate."""
    gappy: dict[str, float]
    """The share of the time that a candidate is missing, where that is more than usual."""
    train: Labels
    test: Labels
    removed: dict[str, Labels]
    """Labels left out, by cause."""
    notes: list[str]
    """What was assumed about the data, for the engineer to check."""
    leaks: dict[str, str]
    """How each tag that comes from the target does so. Those that the recipe names are still candidates."""
    stretches: list[Stretch]
    """Where the relation differs. `signals` are blank in those that are faults."""
    unvetted: Signals
    """With nothing blank."""

    @property
    def labels(self) -> Labels:
        return Labels(np.r_[self.train.ticks, self.test.ticks], np.r_[self.train.values, self.test.values])

    def ends(self, stretch: Stretch) -> tuple[int, int]:
        """The instants that would omit it. A label's reading comes `lead` ticks after its own."""
        period, first = to_ns(self.timing.period), self.first
        return (first + stretch.first) * period, (first + stretch.last + self.timing.lead + 1) * period


def prepare(history: History, recipe: Recipe) -> Dataset:
    """A leak explains the target away, so the first cut of a wide export is made again without it."""
    misleading: set[str] = set()
    while True:
        dataset = _unvetted(history, recipe, misleading)
        found = {*dataset.leaks, *(name for name, why in dataset.unfit.items() if why in OF_THE_TARGET)}
        if found <= misleading or PASSED_OVER not in dataset.unfit.values():
            return vetted(dataset, recipe.refit)
        misleading |= found


def _unvetted(history: History, recipe: Recipe, misleading: Collection[str]) -> Dataset:
    low, high = recipe.minimum, recipe.maximum
    if low is not None and high is not None and not low < high:
        raise InputError(f"The minimum must be below the maximum, and they are {low:g} and {high:g}.")
    recipe, notes = with_found_flags(resolve_names(recipe, history), history)
    width = len(recipe.inputs or history.tags)
    period = choose_period(history, width) if recipe.period is None else float(recipe.period)
    timing = plan_timing(recipe, history, period)
    if len(tick_span(history, period)) * width > MAX_CELLS:
        raise InputError(
            f"{width} tags at a period of {format_duration(period)} make over {MAX_CELLS:,} values to "
            "train on. Use a longer --period, fewer --inputs or a shorter history."
        )
    recipe = replace(recipe, period=Duration(period) if history.timed else None)
    wiring, averaged = Wiring(recipe, timing), recipe.aggregate == "mean"
    switch = [running_input(recipe.running)] if recipe.running else []
    target = wiring.target()
    feed = HistoryFeed(history, period, tags_of([*switch, target]), target, averaged)
    blocks = list(feed.blocks())
    measured = measure(target, feed, blocks, averaged, wiring.rules(recipe.target).find_faults)
    running = running_ticks(switch, feed, blocks, timing)
    labels, removed = label(measured, running, timing, recipe)

    candidates, passed_over = wiring.candidates(history), []
    if recipe.inputs is None and len(candidates) > MOST_CANDIDATES:
        kept = {*recipe.tags, *misleading}
        unjudged = [wiring.input(name) for name in candidates if name not in kept]
        train = labels[: _training_rows(labels, recipe, removed)]
        kept.update(most_telling(history, timing, unjudged, running, train.ticks, train.values))
        candidates, passed_over = ([n for n in candidates if (n in kept) == keep] for keep in (True, False))
    others = [*recipe.states, *(recipe.watch or ()), *([recipe.steady.tag] if recipe.steady else [])]
    inputs = [wiring.input(name) for name in dict.fromkeys([*candidates, *others]) if name != recipe.target]
    if recipe.target_lags or recipe.target in (recipe.inputs or ()):
        inputs.append(wiring.past_target(measured.input))
    if not inputs:
        raise InputError(f"No tag is left to use as an input.{_MORE_TAGS}")

    feed = HistoryFeed(history, period, tags_of(inputs), None, averaged)
    blocks = list(feed.blocks())
    readings = read(blocks, inputs, feed.columns, averaged)
    table = np.column_stack([readings[labels.ticks, : len(candidates)], labels.values])
    labels = sift(labels, removed, REPEATED, first_of_each(table, history.timed))
    if recipe.steady:
        load = readings[:, [input.name for input in inputs].index(recipe.steady.tag)]
        learned = labels.ticks[_training_rows(labels, recipe, removed) - 1]
        steady, settings = steady_ticks(load, recipe.steady, timing, feed.span.start, learned, history.zone)
        labels = sift(labels, removed, UNSTEADY, steady[labels.ticks])
        recipe = replace(recipe, steady=settings)
    split = _training_rows(labels, recipe, removed)
    train = labels[:split]

    seen = np.flatnonzero(running[: train.ticks[-1] + 1])
    if history.timed:
        inputs = [
            _with_found_rules(input, readings[seen, column], recipe, wiring, timing)
            for column, input in enumerate(inputs)
        ]
        if any(input.kind == "analyser" or len(input.probes) > 1 for input in inputs):
            readings = read(blocks, inputs, feed.columns, averaged)
    del blocks
    signals = Signals.clean(inputs, readings, timing.hold, running)

    seen = np.flatnonzero((running & np.isfinite(measured.bare))[: train.ticks[-1] + timing.lead + 1])
    seen = (seen if history.timed else train.ticks)[-LEAK_ROWS:]
    tags = dict(zip(candidates, readings[seen].T, strict=False))
    leaks = leaks_among(history, recipe, tags, measured.bare[seen], (feed.span.start + seen) * to_ns(period))
    unfit: dict[str, str] = {}
    gappy: dict[str, float] = {}
    if recipe.inputs is None and candidates:
        rows = train[evenly(len(train), SCREENED_ROWS)]
        values = signals.values[rows.ticks + timing.lead, : len(candidates)]
        unfit, gappy = (
            screen(values, rows.values, candidates, recipe.target) | leaks,
            gaps(values, candidates),
        )
    candidates = [name for name in candidates if name not in unfit]
    if not candidates:
        reasons = "".join(f" {name}: {why}." for name, why in list(unfit.items())[:5])
        raise InputError(f"No tag is left to use as an input.{reasons or _MORE_TAGS}")

    signals = with_ranges(signals, train)
    return Dataset(
        recipe,
        history,
        timing,
        feed.span.start,
        measured,
        signals,
        tuple(candidates),
        unfit | dict.fromkeys(passed_over, PASSED_OVER),
        {name: share for name, share in gappy.items() if name in candidates},
        train,
        labels[split:],
        removed,
        notes,
        leaks,
        [],
        signals,
    )


def vetted(dataset: Dataset, with_test: bool) -> Dataset:
    """Without its bad stretches. The test part helps to find them only for a model that learns from it."""
    recipe, signals, labels = dataset.recipe, dataset.unvetted, dataset.labels if with_test else dataset.train
    stretches = []
    if dataset.history.timed and recipe.tags.get(recipe.target, TagRules()).find_faults:
        stretches = find_stretches(
            signals, dataset.candidates, labels.ticks, labels.values, recipe.target, dataset.timing.window
        )
    return with_stretches(dataclasses.replace(dataset, recipe=replace(recipe, refit=with_test)), stretches)


def with_stretches(dataset: Dataset, stretches: list[Stretch]) -> Dataset:
    """With these as its bad stretches, in place of any others."""
    signals = dataset.unvetted
    if (faulty := in_faulty(stretches, np.arange(len(signals.values)))).any():
        signals = with_ranges(signals.without(faulty), dataset.train)
    return dataclasses.replace(dataset, signals=signals, stretches=stretches)


def leaks_among(
    history: History, recipe: Recipe, candidates: dict[str, Floats], target: Floats, instants: Ints
) -> dict[str, str]:
    """Of the candidates, which are read beside `target`. Any other tag may be an operand of their formulas.

    A tag with a `sign` is one that the plant moves. Its controller reads the analyser, and it is no leak.
    """
    tags = dict(candidates)
    for name in [tag for tag in history.tags if tag not in (*candidates, recipe.target)][:OTHER_TAGS]:
        times, values = history.signal(name)
        tags[name] = np.r_[np.nan, values][times.searchsorted(instants, "right")]
    if not candidates:
        return {}
    found = find_leaks(np.column_stack([*tags.values()]), target, [*tags], recipe.target, history.timed)
    found |= dict.fromkeys(_sampled_with_target(history, recipe, [*candidates]), SAME_SAMPLE)
    return {name: why for name, why in found.items() if name in candidates and name not in recipe.signs}


def _sampled_with_target(history: History, recipe: Recipe, names: Sequence[str]) -> list[str]:
    """With a `dead_time`, the engineer has said when a result is known."""

    def tags(name: str) -> list[str]:
        return list(filter(None, map(history.find, sources_of(recipe, name))))

    unsaid = {name: tags(name) for name in names if recipe.tags.get(name, TagRules()).dead_time is None}
    every = list(dict.fromkeys(tag for own in unsaid.values() for tag in own))
    late = {tag for target in tags(recipe.target)[:1] for tag in of_the_same_sample(history, target, every)}
    return [name for name, own in unsaid.items() if late.intersection(own)]


def running_ticks(
    switch: Sequence[Input], feed: HistoryFeed, blocks: Sequence[Block], timing: Timing
) -> Bools:
    """`switch` is the input that says whether the unit runs, or empty if it always does."""
    always = np.ones(len(feed.span), dtype=bool)
    if not switch:
        return always
    state = Signals.clean(switch, read(blocks, switch, feed.columns), timing.hold, always)
    return np.abs(state.values[:, 0]) > 0


def label(
    measured: Measured, running: Bools, timing: Timing, recipe: Recipe
) -> tuple[Labels, dict[str, Labels]]:
    """The measurements that a sensor is trained and judged on, and the others by cause."""
    readings = np.where(np.isfinite(measured.values), measured.values, measured.bare)[timing.lead :]
    ticks = np.flatnonzero(np.isfinite(readings))
    labels = Labels(ticks, readings[ticks])
    removed: dict[str, Labels] = {}
    usable = np.isfinite(measured.values)
    for cause, valid in measured.valid.items():
        labels = sift(labels, removed, cause, (valid | usable)[labels.ticks + timing.lead])
    ran = running[labels.ticks] & running[labels.ticks + timing.lead]
    labels = sift(labels, removed, "the unit was not running", ran)
    low = -np.inf if recipe.minimum is None else recipe.minimum
    high = np.inf if recipe.maximum is None else recipe.maximum
    possible = (labels.values >= low) & (labels.values <= high)
    labels = sift(labels, removed, "the target was beyond its physical limits", possible)
    if recipe.tags.get(recipe.target, TagRules()).find_faults:
        labels = sift(labels, removed, MISTYPED, ~ranges.mistyped(labels.values))
    return labels, removed


def sift(labels: Labels, removed: dict[str, Labels], cause: str, kept: Bools) -> Labels:
    """Those that are `kept`. The rest go into `removed`, under their cause."""
    removed[cause] = labels[~kept]
    return labels[kept]


def tally(removed: dict[str, Labels]) -> str:
    """Sentences to follow a complaint that too few labels are left."""
    return "".join(f" {len(out):,} were left out because {why}." for why, out in removed.items() if out)


def with_ranges(signals: Signals, labels: Labels) -> Signals:
    """Each input's envelope and clip, from its values while the unit ran, up to the last label."""
    seen = np.flatnonzero(signals.running[: labels.ticks[-1] + 1])
    ranged = []
    for column, input in enumerate(signals.inputs):
        values = signals.values[seen, column]
        if len(values := values[np.isfinite(values)]):
            usual = ranges.usual_range(values)
            low, high = ranges.widened(*usual, ranges.envelope_margin(values.clip(*usual)))
            ranged.append(replace(input, low=low, high=high, clip=ranges.widened(*usual, ranges.CLIP_MARGIN)))
    return signals.with_inputs(ranged)


def _training_rows(labels: Labels, recipe: Recipe, removed: dict[str, Labels]) -> int:
    if len(labels) < FEWEST_LABELS:
        raise InputError(
            f"The target {recipe.target!r} has {len(labels)} usable values, and training needs at least "
            f"{FEWEST_LABELS}.{tally(removed)} Export a longer history."
        )
    if np.ptp(labels.values) == 0:
        raise InputError(f"The target {recipe.target!r} never changes, so there is nothing to learn.")
    split = recipe.train_rows or len(labels) - math.ceil(recipe.test_share * len(labels))
    if not FEWEST_LABELS // 2 <= split < len(labels):
        raise InputError(
            f"Of the target's {len(labels):,} usable values, at least {FEWEST_LABELS // 2} must train and "
            "one must test. Change `train_rows` or `test_share`."
        )
    return split


def _with_found_rules(
    input: Input, readings: Floats, recipe: Recipe, wiring: Wiring, timing: Timing
) -> Input:
    """A limit on standing still, unless the recipe speaks."""
    rules, readings = wiring.rules(input.name), readings[np.isfinite(readings)]
    if input.name == recipe.target or input.name in recipe.states or len(readings) < 3:
        return input
    if not rules.find_faults or (limit := still_limit(readings, timing.period)) is None:
        return input
    probes = [p if p.frozen is not None else replace(p, frozen=limit) for p in input.probes]
    return replace(input, probes=tuple(probes))
