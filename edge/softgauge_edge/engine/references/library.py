"""What a just-in-time model's library learns from the book.

Each result changes the estimates after it, and so the errors that the filter learns from later results. Those
are therefore taken against the library as it would have stood, had every earlier result come on time.
"""

from collections.abc import Iterable, Sequence

from softgauge_edge.engine.references.book import Result
from softgauge_edge.sensor.jit.model import JustInTimeModel


def teach(jit: JustInTimeModel, result: Result, alarmed: bool) -> None:
    """What a library has learned from a lying analyser, no alarm could tell from the truth."""
    if result.sample is None or result.value is None or not _has_features(result):
        return
    if result.verdict != "applied" or alarmed or result.sample["fault"][0]:
        take_back(jit, [result])
    elif not result.in_library:
        jit.learn(result.sample["features"][0], result.value, result.time)
        result.in_library = True


def take_back(jit: JustInTimeModel, results: Iterable[Result]) -> None:
    for result in results:
        if result.in_library:
            jit.unlearn(result.time)
            result.in_library = False


def estimate_again(jit: JustInTimeModel, book: Sequence[Result], result: Result, delay: int) -> None:
    """`delay` is the usual ticks until a result comes. This one and the later ones are left to `teach`."""
    if result.sample is None or not _has_features(result):
        return
    sample = result.sample = result.sample.copy()
    taught = [each for each in book if each.in_library and _has_features(each)]
    unseen = [each for each in taught if each.tick + delay >= sample["tick"][0]]
    take_back(jit, reversed(unseen))
    sample["estimate"] = jit.run(sample["features"])
    for each in unseen:
        if each.place < result.place:
            teach(jit, each, alarmed=False)


def _has_features(result: Result) -> bool:
    """States of format 1 kept none."""
    return result.sample is not None and bool(result.sample["features"].any())
