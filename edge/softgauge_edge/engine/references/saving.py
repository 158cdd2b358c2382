"""A sensor's correction as plain data: for a restart, another engine, or a clock that has stepped."""

from typing import Any

import numpy as np

from softgauge_edge.engine.references.bias_filter import NEVER, Records
from softgauge_edge.engine.references.corrector import NOT_DUE, Corrector, Entry, Waiting

Saved = dict[str, Any]


def save(corrector: Corrector) -> Saved:
    bank, member = corrector.bank, corrector.member
    return {
        "state": _fields(corrector.state),
        "base": _fields(corrector.base),
        "since": corrector.since,
        "times": [entry.time for entry in corrector.log],
        "log": _fields(np.concatenate([np.empty(0, bank.kind), *(entry.sample for entry in corrector.log)])),
        "waiting": [
            [*each[:4], None if each.match is None else _fields(each.match)] for each in corrector.waiting
        ],
        "past": _fields(bank.past.of(member)),
        "accepted": float(corrector.settings["accepted"][0]),
        "correction": float(bank.corrections[member]),
        "frozen_at": int(bank.frozen_at[member]),
    }


def load(corrector: Corrector, saved: Saved, shift: int = 0) -> None:
    """`shift` is added to every tick. A past of another layout is forgotten."""
    bank, member, blank = corrector.bank, corrector.member, corrector.bank.past.blank

    def later(tick: Any) -> Any:
        return tick + shift * ((tick != NEVER) & (tick != NOT_DUE))

    def samples(fields: dict[str, bytes]) -> Records:
        found = _records(fields, blank)
        found["tick"] = later(found["tick"])
        return found

    def state(fields: dict[str, bytes]) -> Records:
        found = _records(fields, corrector.untaught()[0, ...])
        # Training ended on a date, which no step of the clock moves.
        if found["tick"][0] != corrector.schedule.ageing.checked:
            found["tick"], found["heard"] = later(found["tick"]), later(found["heard"])
        return found

    corrector.settings["accepted"] = saved["accepted"]
    corrector.base, corrector.since, logged = (
        state(saved["base"]),
        later(saved["since"]),
        samples(saved["log"]),
    )
    entries = enumerate(saved["times"])
    corrector.relearn(
        [Entry(int(logged["tick"][at]), time, logged[at : at + 1], logged) for at, time in entries], 0
    )
    if "state" in saved:
        corrector.state[:] = state(saved["state"])
    corrector.waiting, bank.due[member] = [], NOT_DUE
    for due, tick, time, value, match in saved["waiting"]:
        corrector.wait(Waiting(due + shift, tick + shift, time, value, samples(match) if match else None))
    try:
        bank.past.replace(member, samples(saved["past"]))
    except ValueError:
        bank.past.replace(member, logged[:0])
    bank.corrections[member], bank.frozen_at[member] = saved["correction"], later(saved["frozen_at"])


def hand_over(giver: Corrector, taker: Corrector) -> None:
    """As `load` after `save`, but with nothing to learn again."""
    taker.log, taker.base, taker.since, taker.waiting = giver.log, giver.base, giver.since, giver.waiting
    taker.state[:], taker.settings["accepted"] = giver.state, giver.settings["accepted"]
    for array in ("due", "frozen_at", "corrections"):
        getattr(taker.bank, array)[taker.member] = getattr(giver.bank, array)[giver.member]
    taker.bank.past.replace(taker.member, giver.bank.past.of(giver.member))


def from_format_1(old: Saved, corrector: Corrector) -> Saved:
    """Its filter had no weight for excursions. Its past was a ring of estimate, allowed, h and features."""
    bank = corrector.bank
    size, base = bank.size - 1, corrector.untaught()
    tick, weights, covariance, scale, innovation, strikes, _, ewma = old["base"]
    base["weights"][0, :size], base["covariance"][0, :size, :size] = weights, covariance
    base["tick"], base["scale"], base["ewma"], base["innovation"] = tick, scale, ewma, innovation
    base["strikes"] = strikes
    base["taken"] = max(old["applied"] - len(old["log"]), 0)
    base["heard"] = tick if base["taken"][0] else NEVER

    def samples(ticks: Any, estimates: Any, h: Any) -> Records:
        made = bank.past.blank.reshape(1).repeat(len(ticks))
        made["tick"], made["estimate"], made["h"], made["features"] = ticks, estimates, 1, np.nan
        made["h"][:, :size] = np.reshape(h, (-1, size))
        return made

    ticks, times, values, estimates, h = zip(*old["log"], strict=True) if old["log"] else [()] * 5
    log = samples(ticks, estimates, h)
    log["reading"] = values
    now, origin, data = old["past"]
    cells, width = np.frombuffer(data, "<f8"), 2 + size + bank.kind["features"].shape[0]
    rows = cells.reshape(-1, width) if len(cells) % width == 0 else np.empty((0, width))
    kept = np.arange(now - len(rows), now)
    rows = rows[(kept - origin) % max(len(rows), 1)]
    past = samples(kept, rows[:, 0], np.nan_to_num(rows[:, 2 : 2 + size]))
    past["allowed"], past["features"] = rows[:, 1] != 0, rows[:, 2 + size :]
    return {
        "base": _fields(base),
        "since": tick,
        "times": times,
        "log": _fields(log),
        "waiting": [[*waiting, None] for waiting in old["waiting"]],
        "past": _fields(past),
        "accepted": 0.0,
        "correction": old["correction"],
        "frozen_at": NOT_DUE if old["frozen_at"] is None else old["frozen_at"],
    }


def _fields(records: Records) -> dict[str, bytes]:
    return {name: records[name].tobytes() for name in records.dtype.names or ()}


def _records(fields: dict[str, bytes], blank: Records) -> Records:
    """A field that was not saved is as in `blank`."""
    records = blank.reshape(1).repeat(len(fields["tick"]) // 8)
    for name in fields.keys() & set(records.dtype.names or ()):
        column = records[name]
        column[...] = np.frombuffer(fields[name], column.dtype).reshape(column.shape)
    return records
