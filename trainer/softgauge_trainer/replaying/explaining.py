"""`explain` on a history: the estimates are those that `predict` gives."""

from functools import partial

from softgauge_edge.engine.core import Binding, Engine
from softgauge_edge.engine.explanation import Explanation, Point, Seen, explain, seen_at
from softgauge_edge.engine.quality import QUALITIES
from softgauge_edge.engine.settling import settling_ticks
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import to_ns
from softgauge_trainer.replaying.replay import Replay


def explain_replayed(replay: Replay, at: str, since: str | None) -> Explanation:
    """The times are as typed, in plant time. Independent samples are numbered as `predict` numbers them."""
    last = tick_at(replay, at, "--at")
    first = last - 1 if since is None else tick_at(replay, since, "--since")
    if first < replay.feed.span.start:
        raise InputError(f"--at {at} is the data's first tick, so there is no change to explain.")
    points = points_at(replay, [first, last])
    return explain(replay.sensor, partial(inputs_at, replay), points[first], points[last])


def inputs_at(replay: Replay, tick: int) -> Seen:
    span = range(tick - settling_ticks(replay.sensor.spec), tick + 1)
    engine = Engine([Binding("", replay.sensor, replay.feed.columns, recorded=True)], span.start)
    return seen_at(tick, engine, replay.feed.blocks(span))


def points_at(replay: Replay, ticks: list[int]) -> dict[int, Point]:
    points = {}
    for estimates in replay.run(range(replay.feed.span.start, max(ticks) + 1)):
        for tick in ticks:
            if 0 <= (row := tick - estimates.first) < len(estimates.value):
                points[tick] = Point(
                    tick,
                    _shown(replay, tick),
                    float(estimates.value[row, 0]),
                    float(estimates.uncorrected[row, 0]),
                    QUALITIES[estimates.quality[row, 0]],
                    estimates.reasons[estimates.reason[row, 0]],
                    replay.sensor.id,
                )
    return points


def tick_at(replay: Replay, text: str, option: str) -> int:
    span = replay.feed.span
    if replay.history.timed:
        tick = replay.history.instant(text) // to_ns(replay.period)
    elif text.strip().isdecimal():
        tick = int(text)
    else:
        raise InputError(f"The data has no times, so {option} takes a row's number, from {span.start}.")
    if tick not in span:
        first, last = (_shown(replay, end) for end in (span[0], span[-1]))
        raise InputError(f"{option} {text} is outside the data, which runs from {first} to {last}.")
    return tick


def _shown(replay: Replay, tick: int) -> str:
    return replay.history.clock(tick * to_ns(replay.period)) if replay.history.timed else f"row {tick}"
