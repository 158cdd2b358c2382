"""A sensor's correction as plain data, for a checkpoint, and what one model inherits of another's."""

from typing import Any

import numpy as np
from msgspec import Struct

from softgauge_edge.engine.references.bias_filter import NEVER, Records
from softgauge_edge.engine.references.book import Booked, Result
from softgauge_edge.engine.references.corrector import Corrector
from softgauge_edge.engine.references.filters import NOT_DUE

Fields = dict[str, bytes]
"""Records by the names of their fields, so that a field can come or go."""


class SavedResult(Booked):
    sample: Fields | None = None


class SavedCorrection(Struct, kw_only=True):
    state: Fields
    base: Fields
    results: list[SavedResult]
    past: Fields
    waiting: list[SavedResult] = []
    accepted: float = 0.0
    base_accepted: float = 0.0
    absorbed: int = NEVER
    reset_at: int = NEVER
    frozen_at: int = NOT_DUE
    lost_at: int = NEVER
    correction: float = 0.0
    dispute: float = 0.0
    interim: bool = False
    void: tuple[int, int] = (0, 0)


_INHERITED = {"tick", "heard", "alarm", "leapt", "scale"}
_CELLS = {
    "frozen_at": "frozen_at",
    "lost_at": "lost_at",
    "correction": "corrections",
    "dispute": "disputes",
    "interim": "interim",
}
"""The fields that are a cell of an array of `Filters`."""


def save(corrector: Corrector) -> SavedCorrection:
    filters, member = corrector.filters, corrector.member
    return SavedCorrection(
        state=fields_of(corrector.state),
        base=fields_of(corrector.base),
        results=list(map(_saved, corrector.book)),
        waiting=list(map(_saved, corrector.waiting)),
        past=fields_of(filters.past.of(member)),
        accepted=float(corrector.settings["accepted"][0]),
        base_accepted=corrector.base_accepted,
        absorbed=corrector.absorbed,
        reset_at=corrector.reset_at,
        void=tuple(corrector.settings["void"][0].tolist()),
        **{field: getattr(filters, array)[member].item() for field, array in _CELLS.items()},
    )


def load(corrector: Corrector, saved: SavedCorrection) -> None:
    """Takes up the state of the same model."""
    corrector.settings["void"] = saved.void
    filters, member, blank = corrector.filters, corrector.member, corrector.untaught()[0, ...]
    corrector.state[:], corrector.base = (records_of(each, blank) for each in (saved.state, saved.base))
    corrector.settings["accepted"], corrector.base_accepted = saved.accepted, saved.base_accepted
    corrector.absorbed, corrector.reset_at = saved.absorbed, saved.reset_at
    for field, array in _CELLS.items():
        getattr(filters, array)[member] = getattr(saved, field)
    corrector.book = [_loaded(each, filters.past.blank) for each in saved.results]
    corrector.waiting, filters.due[member] = [], NOT_DUE
    for each in saved.waiting:
        corrector.wait(_loaded(each, filters.past.blank))
    filters.past.replace(member, records_of(saved.past, filters.past.blank))
    corrector.redate()


def hand_over(giver: Corrector, taker: Corrector) -> None:
    """As `load` after `save`, and quick enough for thousands between two ticks."""
    for name in ("book", "waiting", "base", "base_accepted", "absorbed", "reset_at"):
        setattr(taker, name, getattr(giver, name))
    taker.state[:], taker.settings[:] = giver.state, giver.settings
    for array in (*_CELLS.values(), "due"):
        getattr(taker.filters, array)[taker.member] = getattr(giver.filters, array)[giver.member]
    taker.filters.past.replace(taker.member, giver.filters.past.of(giver.member))


def inherit(corrector: Corrector, saved: SavedCorrection, ratio: float, first: bool) -> None:
    """Adds what is the target's, from another model whose period is `ratio` times as long.

    That is the results, the orders, and an alarm that this model has not seen the evidence for. In the
    `first` state that it inherits, an analyser's alarm may be older than every tick that it has replayed.
    """
    filters, member = corrector.filters, corrector.member

    def own(tick: int) -> int:
        return tick if tick in (NEVER, NOT_DUE) else int(np.ceil(tick * ratio))

    corrector.void(*map(own, saved.void))
    if own(saved.reset_at) > corrector.reset_at:
        corrector.forget(own(saved.reset_at))
    filters.frozen_at[member], filters.lost_at[member] = own(saved.frozen_at), own(saved.lost_at)
    for each in (*saved.results, *saved.waiting):
        # A model learns frequent readings from the ticks that it replays.
        if each.user is not None or not corrector.schedule.frequent:
            told = each.time, each.value, each.user, each.frozen, each.accepted, each.gap
            corrector.adopt(Result(own(each.tick), *told))
    latches = {name: saved.state[name] for name in saved.state.keys() & _INHERITED}
    theirs = records_of(latches, corrector.untaught()[0, ...])[0]
    unseen = corrector.state["heard"][0] < own(theirs["heard"]) or theirs["heard"] == NEVER
    unseen |= first and corrector.sensor.streamed
    if unseen and theirs["alarm"]:
        for field in ("alarm", "leapt"):
            corrector.base[field] = corrector.state[field] = theirs[field]
    if unseen and corrector.sensor.streamed:
        corrector.state["scale"] = np.maximum(corrector.state["scale"], theirs["scale"])
    corrector.relearn()


def fields_of(records: Records) -> Fields:
    return {name: records[name].tobytes() for name in records.dtype.names or ()}


def records_of(fields: Fields, blank: Records) -> Records:
    """A field that was not saved is as in `blank`."""
    records = blank.reshape(1).repeat(len(fields["tick"]) // 8 if fields else 1)
    for name in fields.keys() & set(records.dtype.names or ()):
        column = records[name]
        column[...] = np.frombuffer(fields[name], column.dtype).reshape(column.shape)
    return records


def _saved(result: Result) -> SavedResult:
    sample = None if result.sample is None else fields_of(result.sample)
    return SavedResult(**_but_sample(result), sample=sample)


def _loaded(saved: SavedResult, blank: Records) -> Result:
    sample = records_of(saved.sample, blank) if saved.sample else None
    return Result(**_but_sample(saved), sample=sample)


def _but_sample(result: Booked) -> dict[str, Any]:
    return {name: getattr(result, name) for name in Booked.__struct_fields__}
