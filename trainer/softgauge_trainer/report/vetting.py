"""The verdict's lines on data that could fool the trainer: leaks, repeated rows and bad stretches."""

from collections.abc import Iterator

from softgauge_edge.sensor.verdict import Check
from softgauge_trainer.numerics.noise import noise_floor
from softgauge_trainer.preparation.dataset import MISTYPED, REPEATED, Dataset
from softgauge_trainer.preparation.labels import FROZEN, PINNED
from softgauge_trainer.preparation.leaks import SAME_SAMPLE
from softgauge_trainer.preparation.stretches import Stretch
from softgauge_trainer.report.evidence import Evidence
from softgauge_trainer.report.removals import removal
from softgauge_trainer.report.words import amount, counted, listed

BELOW_NOISE = 0.7
MOST_NAMED = 5
MOST_UNJUDGED = 0.2
ECHO = "it echoes the target's own reading"


def leaks(evidence: Evidence) -> Iterator[Check]:
    floor = noise_floor(evidence.trial.measured) if evidence.history.timed else 0.0
    if (evidence.figures["rmse"] or 0) < BELOW_NOISE * floor:
        yield Check(
            "fail",
            f"Its error is below the noise of the target's own reading, {amount(floor, evidence.spec.unit)}, "
            "which no process tag can know. An input is copied or computed from the target: leave it out.",
            ECHO,
        )
    inputs = {feature.input for feature in evidence.spec.features}
    for name, why in evidence.leaks.items():
        if name in inputs and why == SAME_SAMPLE:
            text = f"{name} is an input, but {why}. A gateway has it no sooner than the target."
            remedy = "Take it out of `inputs`, or give as its `dead_time` how long it takes to be known."
            yield Check("fail", f"{text} {remedy}", "it reads another result of the target's own sample")
        elif name in inputs:
            text = f"{name} is an input, but {why}. When the instrument fails, the estimate will follow it."
            yield Check("fail", f"{text} Take it out of `inputs`.", ECHO)
        else:
            yield Check("note", f"{name} was left out: {why}.")


def cleaning(evidence: Evidence) -> Iterator[Check]:
    if evidence.removed.get(MISTYPED):
        cells = [f"{value} ({when})" for when, value in removal(evidence, MISTYPED).entries]
        named = listed(cells if len(cells) <= MOST_NAMED else [*cells[:MOST_NAMED], "others"])
        text = f"Set aside, as far beyond the range of {evidence.spec.target}: {named}."
        yield Check("caution", f"{text} If that was real, set `find_faults = false` for the target.")
    if not evidence.training:
        yield from _unjudged(evidence)
        return
    dataset = evidence.training.dataset
    if copies := len(dataset.removed.get(REPEATED, ())):
        yield Check("note", f"Copies of earlier rows were left out: {counted(copies, 'row')}.")
    yield from (_stretch(dataset, stretch) for stretch in dataset.stretches)
    yield from _idle_omissions(dataset)


def _unjudged(evidence: Evidence) -> Iterator[Check]:
    for cause in (PINNED, FROZEN):
        count = len(evidence.removed.get(cause, ()))
        if count > MOST_UNJUDGED * (count + len(evidence.errors)):
            yield Check("caution", f"It was not judged on {counted(count, 'more measurement')}, as {cause}.")


def _idle_omissions(dataset: Dataset) -> Iterator[Check]:
    """The recipe's `from` and `to` may leave one out on purpose."""
    history, recipe = dataset.history, dataset.recipe
    for cut in history.cuts:
        if (cut.end <= history.start and not recipe.start) or (cut.start > history.end and not recipe.end):
            stretch = f"from {history.clock(cut.start)} to {history.clock(cut.end)}"
            text = f"The stretch that is omitted {stretch} lies outside the data, so it omits nothing."
            yield Check("caution", f"{text} Check its dates, and the data's time zone.")


def _stretch(dataset: Dataset, stretch: Stretch) -> Check:
    history, target, (start, end) = dataset.history, dataset.recipe.target, dataset.ends(stretch)
    differs = f"{target} follows the inputs differently, with {stretch.excess:.0f} times the usual error."
    if stretch.lasting:
        return Check(
            "caution",
            f"Since {history.clock(start)}, {differs} It lasts, so it was kept as the plant's new state. If "
            "it is one, train with --from that time. If it is a fault, train with --to.",
        )
    why = f"{stretch.culprit} leaps" if stretch.culprit else "the relation differs"
    text = f"From {history.clock(start)} to {history.clock(end)}, {differs}"
    if stretch.culprit:
        text += f" {stretch.culprit} leaps as it begins and ends."
    text += " The model did not learn from that time"
    text += ", but the test includes it." if stretch.last >= dataset.test.ticks[0] else "."
    text += " If it was real, set `find_faults = false` for the target. If not, add to the recipe:"
    return Check("caution", text, lines=history.omit_lines(start, end, why=why))
