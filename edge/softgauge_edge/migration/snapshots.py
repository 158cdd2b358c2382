"""An engine's snapshot of format 1 or 2, as today's `State`."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from softgauge_edge.engine.core import Binding, Engine, State
from softgauge_edge.engine.grid import tick_of
from softgauge_edge.engine.memory import SavedCells
from softgauge_edge.engine.references.bias_filter import NEVER
from softgauge_edge.engine.references.filters import NOT_DUE
from softgauge_edge.engine.references.saving import Fields, SavedCorrection, SavedResult
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.sensor.schedule import schedule_of
from softgauge_edge.settings.durations import to_ns

_NO_ROWS = {"tick": b""}


def convert(snapshot: dict[str, Any], period: float, library_features: int | None) -> State:
    """`library_features` is how many features a just-in-time model has, 0 for another, and None if unknown.

    The results are not folded yet: the filter stands as it was saved, or in format 1 at its base.
    """
    old, buffers = snapshot["correction"], snapshot["buffers"]
    if old and snapshot["format"] == 1:
        old = _as_format_2(old, library_features)
    correction = _correction(old, period) if old else blank_correction()
    memories = {
        "inputs": SavedCells(buffers, {}),
        "intake": SavedCells(snapshot.get("intake") or buffers, {}),
    }
    return State(snapshot["model"], period, snapshot["tick"], memories, correction, snapshot["library"])


def completed(state: State, file: SensorFile, warmed: State | None = None) -> State:
    """With its results folded, and its memories as today's engine lays them out.

    `warmed` is of that engine after the same ticks, where the record had them.
    """
    engine = Engine([Binding("", file, {})], state.tick)
    memories = (warmed or engine.snapshot("")).memories
    for part, old in state.memories.items():
        for name, cells in old.cells.items():
            wanted = not warmed or part == "intake" or name.startswith("lasting ")
            name = name.removeprefix("lasting ")
            if wanted and len(cells) == len(memories[part].cells.get(name, b"")):
                memories[part].cells[name] = cells
    engine.restore("", replace(state, memories=memories))
    engine.correctors[""].relearn()
    state = engine.snapshot("")
    schedule = schedule_of(file.spec)
    if schedule.kind == "analyser" and schedule.window == 1 and not file.spec.library:
        _as_stream(state.correction)
    return state


def _as_stream(saved: SavedCorrection) -> None:
    """Format 1 booked an analyser's readings as results, and queued those that were not due yet."""
    saved.absorbed = max([saved.absorbed, *(result.tick for result in saved.results if result.sample)])
    saved.base, saved.base_accepted = saved.state, saved.accepted
    queued = {result.tick: result.value for result in saved.waiting if result.user is None}
    ticks, readings = (
        np.frombuffer(saved.past[name], kind) for name, kind in (("tick", "<i8"), ("reading", "<f8"))
    )
    saved.past |= _floats(reading=list(map(queued.get, ticks.tolist(), readings.tolist())))
    saved.results = [result for result in saved.results if not result.sample and result.tick not in queued]
    saved.waiting = [result for result in saved.waiting if result.tick not in queued]


def blank_correction() -> SavedCorrection:
    return SavedCorrection(state={}, base={}, results=[], past=_NO_ROWS)


def integer(fields: Fields, name: str, absent: int = 0) -> int:
    return int(np.frombuffer(fields[name], "<i8")[0]) if name in fields else absent


def _correction(old: dict[str, Any], period: float) -> SavedCorrection:
    log, times, base = old["log"], old["times"], _renamed(old["base"])
    results = [
        SavedResult(
            tick_of(time, period), time, value, "", verdict="applied", in_library=True, sample=_row(log, at)
        )
        for at, (time, value) in enumerate(
            zip(times, np.frombuffer(log.get("reading", b"")).tolist(), strict=True)
        )
    ]
    absorbed = max(old["since"] - 1, NEVER)
    if integer(base, "taken"):
        latest = integer(base, "time", NEVER)
        absorbed = max(absorbed, integer(base, "tick") if latest == NEVER else tick_of(latest, period))
    state = _renamed(old.get("state", base))
    if integer(state, "tick") > max(np.frombuffer(log["tick"], "<i8"), default=integer(base, "tick")):
        # An analyser's readings have moved the filter on since.
        base, results, absorbed = state, [], integer(state, "tick")
    waiting = [
        SavedResult(tick, time, value, None if time == tick * to_ns(period) else "", due=due)
        for due, tick, time, value, _ in old["waiting"]
        if value is not None
    ]
    return SavedCorrection(
        state=state,
        base=base,
        results=results,
        waiting=waiting,
        past=old["past"],
        accepted=old["accepted"],
        base_accepted=old["accepted"],
        absorbed=min([absorbed, *(result.tick - 1 for result in results)]),
        frozen_at=old["frozen_at"],
        correction=old["correction"],
    )


def _renamed(state: Fields) -> Fields:
    return {"ewma" if name == "lean" else name: data for name, data in state.items()}


def _row(fields: Fields, at: int) -> Fields:
    """The result's value is no longer kept in its sample."""
    rows = len(fields["tick"]) // 8
    return {
        name: data[at * len(data) // rows : (at + 1) * len(data) // rows]
        for name, data in fields.items()
        if name != "reading"
    }


def _as_format_2(old: dict[str, Any], library_features: int | None) -> dict[str, Any]:
    """Its filter had no weight for excursions. Its past was a ring of estimate, allowed, h and features."""
    tick, weights, covariance, scale, innovation, strikes, _, lean = old["base"]
    size, taken = len(weights), max(old["applied"] - len(old["log"]), 0)
    base = {
        **_integers(tick=tick, strikes=strikes, taken=taken, heard=tick if taken else NEVER),
        **_floats(weights=np.pad(weights, (0, 1)), scale=scale, innovation=innovation, lean=lean),
        **_floats(covariance=np.pad(np.reshape(covariance, (size, size)), (0, 1))),
    }

    def samples(ticks: Any, estimates: Any, h: Any) -> Fields:
        h = np.pad(np.reshape(h, (-1, size)), ((0, 0), (0, 1)), constant_values=1)
        return {**_integers(tick=ticks), **_floats(estimate=estimates), "h": h.astype("<f4").tobytes()}

    ticks, times, values, estimates, h = zip(*old["log"], strict=True) if old["log"] else [()] * 5
    now, origin, data = old["past"]
    past, width = _NO_ROWS, 2 + size + (library_features or 0)
    if library_features is not None and len(data) and len(data) % (8 * width) == 0:
        rows = np.frombuffer(data, "<f8").reshape(-1, width)
        kept = np.arange(now - len(rows), now)
        rows = rows[(kept - origin) % len(rows)]
        past = samples(kept, rows[:, 0], np.nan_to_num(rows[:, 2 : 2 + size]))
        past |= {
            "allowed": (rows[:, 1] != 0).astype("<i4").tobytes(),
            **_floats(features=rows[:, 2 + size :]),
        }
    return {
        "base": base,
        "since": tick,
        "times": times,
        "log": samples(ticks, estimates, h) | _floats(reading=values),
        "waiting": [[*waiting, None] for waiting in old["waiting"]],
        "past": past,
        "accepted": 0.0,
        "correction": old["correction"],
        "frozen_at": NOT_DUE if old["frozen_at"] is None else old["frozen_at"],
    }


def _integers(**fields: Any) -> Fields:
    return {name: np.asarray(values, "<i8").tobytes() for name, values in fields.items()}


def _floats(**fields: Any) -> Fields:
    return {name: np.asarray(values, "<f8").tobytes() for name, values in fields.items()}
