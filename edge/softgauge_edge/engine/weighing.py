"""Does a doubt matter now? The model is run at this tick with that input at the ends of its doubt.

The doubt first passes through the input's own lags and filters, so it counts for as long as the reading
does. None of this runs while nothing is in doubt. Slow filters keep a trace of a doubt for hours, so it is
*spent* once it has passed its longest lag, and has gone unnoticed for as long as it had lingered before.
Until then such a trace fades smoothly, so it is weighed ever less often, and held in between.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.buffers import LONG_AGO, Hold, Since, carry_forward
from softgauge_edge.engine.channels import Channels
from softgauge_edge.engine.doubts import Symptom, Symptoms
from softgauge_edge.engine.filters import Dynamics, clip_limits
from softgauge_edge.engine.memory import Memory, indices, ranges
from softgauge_edge.engine.quality import CODES
from softgauge_edge.sensor.inference import Model

GONE_AFTER_TAUS = 30
NOTICEABLE = 0.03
"""Of the model's half-width, or of a fault whose effect is unknown. What lingers below this is dropped."""
FAINT = 0.003
"""Of a doubt. Less than this counts as gone from a feature."""
WEIGHINGS = 8
"""How often a trace is weighed while its age doubles."""
_ESTIMATES = ("value", "fallback")

Cells = tuple[Ints, Ints]
"""Rows, and the channels that are in doubt at them."""


class Passed(NamedTuple):
    shifts: Floats
    """Ticks x features: how far off each may be."""
    size: Floats
    codes: Ints
    since: Ints
    """Ticks x channels: the latest finding's size and code, and the ticks since it."""


class Lingering(NamedTuple):
    """Ticks x channels."""

    doubt: Floats
    """The half-width that each adds."""
    codes: Ints
    unknown: Bools
    """A fault whose effect is unknown is still in the buffers."""
    lapsed: Bools | bool = False


class InputDoubts(NamedTuple):
    """Ticks x sensors, but for the last two."""

    fault: Floats
    """The half-width that faults add. Infinite where one has an unknown effect."""
    excursion: Floats
    lasted: Ints
    """Ticks since nothing doubtful was in the buffers."""
    excursions: Lingering | None
    channels: Channels

    def culprits(self, least: Floats) -> Ints:
        """The number of the tag whose excursion adds most, or zero if that is under `least`."""
        if not self.excursions:
            return np.zeros(self.fault.shape, dtype=np.int64)
        doubt, channels = self.excursions.doubt, self.channels
        most = np.maximum(np.maximum.reduceat(doubt, channels.starts, axis=1), least)[:, channels.owners]
        return np.maximum.reduceat(channels.tags * (doubt >= most) * (doubt > 0), channels.starts, axis=1)


class _Line:
    """Doubts on their way through the lags and filters. It does no work while they are empty."""

    def __init__(self, memory: Memory, name: str, channels: Channels) -> None:
        self._medians = channels.medians
        self._tapped = tapped = indices([at for at, _, _ in channels.features])
        self._dynamics = Dynamics(memory, channels.owners, channels.features, f"{name} ")
        self._reach, self._longest = channels.medians.copy(), channels.medians.copy()
        lags = indices([lag for _, lag, _ in channels.features])
        np.maximum.at(self._longest, tapped, lags + self._medians[tapped])
        reaches = indices([lag + GONE_AFTER_TAUS * tau for _, lag, tau in channels.features])
        np.maximum.at(self._reach, tapped, reaches + self._medians[tapped])
        self._since = Since(memory, f"last {name}", channels.owners, LONG_AGO)
        self._size = memory.keep(f"{name} size", channels.owners, 0.0)
        self._code = memory.keep(f"{name} code", channels.owners, 0)
        self._noticed = Hold(memory, f"{name} noticed", channels.owners, float(LONG_AGO))
        self.effects = Hold(memory, f"{name} effect", channels.owners)

    def __call__(self, findings: Sequence[Symptom], age: Ints) -> Passed | None:
        if not findings and not np.count_nonzero(self._since.ticks <= self._reach):
            return None
        size, codes = np.zeros(age.shape), np.zeros(age.shape, dtype=np.int64)
        for finding in findings:
            own = np.where(finding.where, finding.size, 0)
            codes[own > size] = CODES[finding.code]
            size = np.fmax(size, own)
        since = self._since(size > 0)
        size, codes = carry_forward(size, since, self._size), carry_forward(codes, since, self._code)
        self._size[:], self._code[:] = size[-1], codes[-1]
        # A median filter may give out a doubtful reading until its window has passed.
        shifts = self._dynamics(np.where(since < np.minimum(self._medians, age + 1), size, 0), age)
        spent = since[0] > 2 * self._noticed.value + self._longest
        faint = np.where(spent & (since >= since[0] + _rows(since)), np.inf, FAINT * size)
        shifts *= shifts > faint.take(self._tapped, axis=1)
        return Passed(shifts, size, codes, since) if findings or np.count_nonzero(shifts) else None

    def is_due(self, since: Ints) -> Bools:
        """Whether a doubt of this age is to be weighed."""
        strides = np.int64(1) << np.frexp(since // (2 * WEIGHINGS))[1]
        return (since <= self._longest + 1) | (since % strides == 0)

    def spent(self, since: Ints, noticed: Bools) -> Bools:
        """Takes note of where a doubt was `noticed`. Returns where it has been spent within this block."""
        ages, spent = np.where(noticed | (since == 0), since, np.nan), np.zeros(since.shape, dtype=bool)
        if len(since) > 1:
            before, rows = self._noticed.value.copy(), _rows(since)
            ends = np.where(since > 2 * self._noticed.before(ages) + self._longest, rows, -LONG_AGO)
            spent = np.maximum.accumulate(ends) > np.maximum(rows - since, -1)
            ages[spent], self._noticed.value[:] = np.nan, before
        self._noticed(ages)
        return spent


def _rows(table: Ints) -> Ints:
    return np.arange(len(table))[:, None]


class Weighing:
    def __init__(self, memory: Memory, channels: Channels, models: Sequence[Model]) -> None:
        self._channels, self._models, inputs, owners = channels, models, channels.inputs, channels.owners
        self._faults, self._excursions = (_Line(memory, name, channels) for name in ("fault", "excursion"))
        self._since_calm = Since(memory, "calm", np.arange(len(channels.specs)))
        self._behind = behind = indices([at for at, _, _ in channels.features])
        self._first_features = indices([span.start for span in channels.spans])
        self._widths = indices([span.stop - span.start for span in channels.spans])
        self._counts = np.maximum(np.bincount(behind, minlength=len(inputs)), 1)
        self._order = np.argsort(behind, kind="stable")
        self._tapped, self._starts = np.unique(behind[self._order], return_index=True)
        self._low, self._high = clip_limits(inputs)[:, behind]
        delays = np.array([lag + tau for _, lag, tau in channels.features])
        self._unseen = channels.wander.at(delays, behind)
        # How far the input may move between each feature's time and the middle of its features' times.
        middles = np.bincount(behind, delays)[behind] / np.bincount(behind)[behind]
        self._swings = np.sign(middles - delays) * channels.wander.at(np.abs(middles - delays), behind)
        self._least_gains = np.array([input.doubt.least_gain if input.doubt else 0.0 for input in inputs])
        self._most_unknown = np.array([spec.budget.unknown for spec in channels.specs])[owners]
        self._floor = NOTICEABLE * np.array([spec.half_width for spec in channels.specs])[owners]

    def __call__(
        self, findings: Symptoms, features: Floats, age: Ints, riding: Bools, ledger: Ledger
    ) -> InputDoubts:
        """Enters all but the excursions' doubts, which wait for what references make of them."""
        fault, excursion, excursions = np.zeros(riding.shape), np.zeros(riding.shape), None
        if passed := self._faults(findings.faults, age):
            faults = self._weigh(self._faults, passed, features, riding, ledger.bad)
            self._enter(faults, faults.doubt > 0, ledger)
            fault = self._total(np.where(faults.unknown, np.inf, faults.doubt))
        if passed := self._excursions(findings.excursions, age):
            refilling = (passed.codes == CODES["refilling"])[:, self._behind]
            np.minimum(passed.shifts, self._unseen, out=passed.shifts, where=refilling)
            excursions = self._weigh(self._excursions, passed, features, riding, ledger.bad)
            self._share_blame(excursions)
            if findings.excess is not None:
                self._add_unlearned(excursions, findings.excess)
            if findings.lapsed is not None:
                excursions = excursions._replace(lapsed=findings.lapsed)
            excursion = self._total(excursions.doubt)
        lasted = self._since_calm(fault + excursion + riding == 0)
        return InputDoubts(fault, excursion, lasted, excursions, self._channels)

    def enter_excursions(
        self, excursions: Lingering, unsettled: Floats, checked: Bools, ledger: Ledger
    ) -> None:
        """`unsettled` is the share of each sensor's that counts. Buffers that fill always count in full.

        While an analyser has `checked` the estimate all along, what witnesses say only widens the interval.
        """
        owners, (doubt, codes, unknown, lapsed) = self._channels.owners, excursions
        overruled = checked[:, owners] & (codes == CODES["outside_envelope"])
        # Until they are full, nothing can show that the references are right.
        left = doubt * np.where(codes == CODES["refilling"], 1, unsettled[:, owners])
        self._enter(Lingering(left, codes, unknown, lapsed | overruled), doubt > 0, ledger)

    def _enter(self, lingering: Lingering, where: Bools, ledger: Ledger) -> None:
        channels, (doubt, codes, unknown, lapsed) = self._channels, lingering
        ledger.enter(codes, where | unknown, channels.owners, channels.tags, doubt, unknown, lapsed)

    def _weigh(self, line: _Line, passed: Passed, features: Floats, riding: Bools, bad: Bools) -> Lingering:
        channels, shift = self._channels, np.zeros(passed.size.shape)
        shift[:, self._tapped] = np.add.reduceat(passed.shifts[:, self._order], self._starts, axis=1)
        doubt = np.minimum(self._least_gains * shift / self._counts, self._most_unknown)
        open_ = (shift > 0) & ~channels.unknown & ~bad[:, channels.owners]
        effects = np.full(shift.shape, np.nan)
        if np.count_nonzero(due := open_ & line.is_due(passed.since)):
            rows, doubted = due.nonzero()
            by_owner = np.argsort(channels.owners[doubted], kind="stable")
            cells = rows[by_owner], doubted[by_owner]
            points = self._points(cells, features, passed.shifts, swinging=line is self._faults)
            effects[cells] = self._effects(cells, points, riding)
        doubt = np.fmax(doubt, line.effects(effects) * open_)
        doubt[doubt <= self._floor] = 0
        unknown = channels.unknown & (shift > NOTICEABLE * passed.size)
        unweighed = (shift > 0) & (bad | riding)[:, channels.owners]
        spent = line.spent(passed.since, (doubt > 0) | unknown | unweighed)
        doubt[spent], unknown[spent] = 0, False
        return Lingering(doubt, passed.codes, unknown)

    def _points(self, cells: Cells, features: Floats, shifts: Floats, swinging: bool) -> Floats:
        """Each cell's features, end to end: a row as they are, and a row for each end of its doubt.

        A `swinging` input may also have taken another course, which moves its early and late features apart.
        """
        owners = self._channels.owners[cells[1]]
        columns = ranges(self._first_features[owners], self._widths[owners])
        rows, doubted = (each.repeat(self._widths[owners]) for each in cells)
        shift = shifts[rows, columns] * (self._behind[columns] == doubted)
        moves = [0 * shift, shift, -shift]
        if swinging:
            moves.append(self._swings[columns].clip(-shift, shift))
        points = features[rows, columns] + np.array(moves)
        return np.minimum(np.maximum(points, self._low[columns]), self._high[columns])

    def _effects(self, cells: Cells, points: Floats, riding: Bools) -> Floats:
        """For each cell, the most that the estimate moves. Each sensor's model is run once for all of its."""
        owners = self._channels.owners[cells[1]]
        estimates = np.full((len(owners), len(points)), np.nan)
        fallbacks = estimates.copy()
        first = column = 0
        for owner, count in Counter(owners.tolist()).items():
            mine, stop = slice(first, first + count), column + count * self._widths[owner]
            # In the order of time, so that later ticks do not change how an earlier one is rounded.
            table = points[:, column:stop].reshape(len(points), count, -1).swapaxes(0, 1)
            first, column = mine.stop, stop
            try:
                outputs = self._models[owner].untaught(table.reshape(count * len(points), -1), _ESTIMATES)
            except Exception:  # ONNX Runtime's errors share no narrower base.
                continue
            estimates[mine].flat[:] = outputs["value"]
            fallbacks[mine].flat[:] = outputs.get("fallback", outputs["value"])
        used = np.where(riding[cells[0], owners, None], fallbacks, estimates)
        effects = np.abs(used[:, 1:] - used[:, :1]).max(axis=1)
        return np.where(np.isfinite(effects), effects, self._most_unknown[cells[1]])

    def _share_blame(self, excursions: Lingering) -> None:
        """Inputs that contradict each other have one fault between them, so together they add the largest."""
        owners, doubt = self._channels.owners, excursions.doubt
        contradicted = np.where(excursions.codes == CODES["outside_envelope"], doubt, 0)
        if np.count_nonzero(contradicted) > 1:
            share = np.maximum.reduceat(contradicted, self._channels.starts, axis=1) / self._total(
                contradicted
            )
            np.multiply(doubt, share[:, owners], out=doubt, where=contradicted > 0)

    def _add_unlearned(self, excursions: Lingering, excess: Floats) -> None:
        """Beyond an input's range the model is no guide to its effect."""
        gains = np.where(self._channels.unknown, np.inf, self._least_gains)
        unlearned = np.where(excess > 0, np.minimum(gains * excess, self._most_unknown), 0)
        larger = unlearned > np.maximum(excursions.doubt, self._floor)
        excursions.doubt[larger], excursions.codes[larger] = unlearned[larger], CODES["out_of_range"]

    def _total(self, doubt: Floats) -> Floats:
        return np.sqrt(np.add.reduceat(doubt**2, self._channels.starts, axis=1))
