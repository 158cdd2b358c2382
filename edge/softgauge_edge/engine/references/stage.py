"""Every sensor's correction and own half-width, and what references add to the error budget."""

from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from softgauge_edge.arrays import Bools, Floats, Ints
from softgauge_edge.engine.budget import Ledger
from softgauge_edge.engine.grid import Block
from softgauge_edge.engine.inputs import Prepared
from softgauge_edge.engine.memory import Memory, indices
from softgauge_edge.engine.outputs import Outputs
from softgauge_edge.engine.quality import CODES, Reasons
from softgauge_edge.engine.readings import numbers
from softgauge_edge.engine.references.bank import Bank
from softgauge_edge.engine.references.bias_filter import Records, beyond_accepted, forecast, ticks_between
from softgauge_edge.engine.references.filters import NOT_DUE
from softgauge_edge.engine.references.intake import Intake, Taken
from softgauge_edge.engine.references.outcomes import Outcome
from softgauge_edge.engine.references.referenced import Referenced
from softgauge_edge.sensor.schedule import schedule_of
from softgauge_edge.sensor.spec import NORMAL_90

KEPT_OUTCOMES = 10_000


class Corrected(NamedTuple):
    """Ticks x sensors."""

    correction: Floats
    half_width: Floats
    """With no input or reference in doubt."""
    unsettled: Floats
    """The share of the excursions' doubt that references have not settled."""
    riding: Bools
    """The sensor rides through the loss of its analyser."""
    checked: Bools
    """Its analyser works, and corrects it."""


class References:
    def __init__(self, reasons: Reasons, sensors: Sequence[Referenced], first: int) -> None:
        self.memory = Memory()
        """Of the intake. It is no part of the inputs' buffers, which a replay of history may replace."""
        self.outcomes: deque[Outcome] = deque(maxlen=KEPT_OUTCOMES)
        specs, schedules = [s.spec for s in sensors], [schedule_of(s.spec) for s in sensors]
        self.sizes = [len(schedule.ageing.correction.variances) for schedule in schedules]
        shapes = defaultdict(list)
        for sensor, size in zip(sensors, self.sizes, strict=True):
            shapes[size, sensor.streamed, sensor.model.jit and sensor.owner + 1].append(sensor)
        self.banks = [Bank(members, first, self.outcomes) for members in shapes.values()]
        self.correctors = {c.sensor.name: c for bank in self.banks for c in bank.correctors}
        self._intake = Intake(self.memory, sensors)
        self._samples: list[Records] = []

        budgets = [spec.budget for spec in specs]
        self._tags = reasons.tags(
            [spec.reference.input.name if spec.reference else spec.target for spec in specs]
        )
        self._half_widths = np.array([spec.half_width for spec in specs])
        self._disagreement = np.array([budget.disagreement for budget in budgets])
        self._tolerances = numbers([budget.tolerance for budget in budgets], np.inf)
        self._patient = np.array([budget.patient for budget in budgets])
        self._analyser = np.array([schedule.kind == "analyser" for schedule in schedules])
        self._scheduled = np.array([schedule.kind != "check" for schedule in schedules])
        self._patience = indices(
            [
                2 * (s.every + s.delay) + spec.lead + spec.hold
                for s, spec in zip(schedules, specs, strict=True)
            ]
        )

    def correct(
        self, block: Block, prepared: Prepared, outputs: Outputs, taken: Taken | None, ledger: Ledger
    ) -> Corrected:
        """Call `take` before, and `close` afterwards."""
        shape, doubts = ledger.bad.shape, prepared.doubts
        fault, excursion = doubts.fault / NORMAL_90, doubts.excursion / NORMAL_90
        if taken and np.count_nonzero(fault):
            # An analyser keeps up with a fault's error, so it may learn that as it does an excursion's.
            followed = self._analyser & np.isfinite(fault)
            excursion, fault = np.where(followed, np.hypot(excursion, fault), excursion), fault * ~followed
        ticks = np.arange(block.first, block.first + len(block))[:, None]
        fields: dict[str, NDArray[Any]] = {
            "noise": self._disagreement * outputs.spread**2 + prepared.difficulty,
            "fault": fault,
            "excursion": excursion,
            "lasted": np.minimum(doubts.lasted, 2**30),
        }
        if taken:
            fields |= {"reading": taken.readings, "allowed": taken.allowed}
        corrected = Corrected(
            np.zeros(shape), np.empty(shape), np.ones(shape), *np.zeros((2, *shape), dtype=bool)
        )
        self._samples = []
        for bank in self.banks:
            samples = np.zeros((len(block), len(bank.owners)), bank.kind)
            samples["tick"], samples["reading"], samples["allowed"] = ticks, np.nan, True
            for name, values in fields.items():
                samples[name] = values if len(self.banks) == 1 else values.take(bank.owners, axis=1)
            if bank.learner:
                samples["features"][:, 0] = prepared.features[:, bank.learner.span]
            else:
                _describe(samples, bank, outputs, slice(None))
            states = bank.advance(samples, bool(taken), partial(_estimate_until, samples, bank, outputs))
            beyond = _fill(corrected, bank, states, samples)
            stuck = self._enter_silence(bank, states, samples, taken, corrected, ledger)
            self._enter_disagreement(bank, states, beyond, stuck, prepared, corrected, ledger)
            bank.enter_standing(states, ledger)
            self._samples.append(samples)
        return corrected

    def close(self, published: Floats, half_width: Floats) -> None:
        for bank, samples in zip(self.banks, self._samples, strict=True):
            samples["published"] = published.take(bank.owners, axis=1)
            samples["half_width"] = half_width.take(bank.owners, axis=1)
            bank.close()

    def take(self, block: Block, sound: Floats) -> Taken | None:
        """The block's readings of the targets, with a column for every sensor. None if none has any.

        `sound` has the models' values, or NaN while their inputs are in doubt.
        """
        if not len(self._intake.owners):
            return None
        owners, taken = self._intake.owners, self._intake(block, sound)
        if len(owners) == sound.shape[1]:
            return taken
        whole = Taken(
            np.full(sound.shape, np.nan), ~np.zeros(sound.shape, bool), *np.zeros((4, *sound.shape), bool)
        )
        for table, part in zip(whole, taken, strict=True):
            table[:, owners] = part
        return whole

    def _enter_silence(
        self,
        bank: Bank,
        states: Records,
        samples: Records,
        taken: Taken | None,
        corrected: Corrected,
        ledger: Ledger,
    ) -> Bools | bool:
        """What follows from references that do not come. Returns where an analyser has stuck."""
        owners, scheduled = bank.owners, self._scheduled[bank.owners]
        if np.count_nonzero(aged := corrected.half_width[:, owners] > self._tolerances[owners]):
            aged &= self._aged(bank, states, samples)
            ledger.enter("aged", aged & ~scheduled, owners)
        if not taken:
            return False
        silence = ticks_between(bank.settings, states["heard"], samples["tick"])
        overdue = scheduled & (silence > self._patience[owners])
        decisive = aged | (states["taken"] == 0) | ~self._patient[owners]
        ledger.enter("reference_overdue", overdue, owners, decisive=decisive)
        following = bank.frozen_at == NOT_DUE
        online, out, lost, stuck = (table.take(owners, axis=1) & following for table in taken[2:])
        corrected.riding[:, owners] = out = out | (online & (states["strikes"] > 0))
        corrected.checked[:, owners] = online & ~out & ~stuck
        ledger.enter("riding_through", out, owners, self._tags[owners])
        ledger.enter("analyser_lost", lost, owners, self._tags[owners])
        return stuck

    def _enter_disagreement(
        self,
        bank: Bank,
        states: Records,
        beyond: Floats,
        stuck: Bools | bool,
        prepared: Prepared,
        corrected: Corrected,
        ledger: Ledger,
    ) -> None:
        """Either side may be right, so the interval reaches over the reference's and the model's own."""
        settings, owners = bank.settings, bank.owners
        strikes, unexplained = states["strikes"], states["unexplained"]
        erratic = strikes > np.maximum(settings["confirmations"], 1)
        alarmed = (states["alarm"] > 0) | (beyond != 0) | erratic | stuck
        correction, half_width = corrected.correction[:, owners], corrected.half_width[:, owners]
        # A leap too small for the alarm is followed, and stays in the interval.
        leap = np.minimum(np.abs(states["leapt"]), settings["limit"])
        if np.count_nonzero(leap):
            doubt = np.sqrt((leap + half_width) ** 2 - half_width**2)
            ledger.enter(
                "jumped", (doubt > 0) & ~alarmed, owners, self._tags[owners], doubt, False, lapsed=True
            )
        if np.count_nonzero(parted := states["parted"]):
            doubt = np.minimum(np.abs(parted), np.abs(correction))
            ledger.enter("reference_disagrees", (doubt > 0) & ~alarmed, owners, 0, doubt, False, lapsed=True)
        if not np.count_nonzero(alarmed) and not np.count_nonzero(unexplained):
            return
        occasional = ~self._analyser[owners]
        held = np.broadcast_to(strikes > 0, alarmed.shape)
        disputed = held | ((unexplained > 0) & occasional)
        to_model = np.maximum(
            beyond_accepted(settings, correction) + self._half_widths[owners], leap + half_width
        )
        # A reference that is held back may be a slip of any size, so it does not size the interval.
        reach = np.where(held & occasional, settings["drift"], settings["limit"])
        to_reference = half_width + np.maximum(np.minimum(unexplained * disputed, reach), beyond)
        doubt = np.nan_to_num(np.sqrt(np.maximum(to_model * alarmed, to_reference) ** 2 - half_width**2))
        ledger.enter("reference_disagrees", disputed & ~alarmed, owners, 0, doubt, held)
        culprits = CODES["drift"] + self._culprits(owners, states, prepared, corrected)
        codes = np.where(stuck, CODES["frozen"] + self._tags[owners], culprits)
        ledger.enter(codes, alarmed, owners, 0, doubt)

    def _aged(self, bank: Bank, states: Records, samples: Records) -> Bools:
        """Whether time has taken the interval past the tolerance at a usual operating point."""
        usual = samples.copy()
        usual["noise"], usual["excursion"], usual["h"] = 0, 0, samples["h"] == 1
        _, variance, _, gained = forecast(bank.settings, states, usual)
        half_width = bank.settings["quantile"] * states["scale"] * np.sqrt(variance)
        tolerances = self._tolerances[bank.owners]
        return (half_width > tolerances) & (half_width * np.sqrt(1 - gained / variance) <= tolerances)

    def _culprits(self, owners: Ints, states: Records, prepared: Prepared, corrected: Corrected) -> Ints:
        """The reference, if the gap opened with a leap of its own. Or an input that could explain it."""
        inputs = prepared.doubts.culprits(np.abs(corrected.correction) / 2).take(owners, axis=1)
        return np.where(states["leapt"] != 0, self._tags[owners], inputs)


def _fill(corrected: Corrected, bank: Bank, states: Records, samples: Records) -> Floats:
    """With the filters' forecasts. Returns how far each correction would be beyond its limit."""
    settings, owners = bank.settings, bank.owners
    wanted, variance, unsettled, _ = forecast(settings, states, samples)
    if np.count_nonzero(frozen := bank.frozen_at != NOT_DUE):
        then = samples.copy()
        then["tick"], then["excursion"] = np.minimum(then["tick"], bank.frozen_at), 0
        wanted = np.where(frozen, forecast(settings, states, then).correction, wanted)
    correction = np.minimum(np.maximum(wanted, -settings["limit"]), settings["limit"])
    corrected.correction[:, owners], bank.corrections[:] = correction, correction[-1]
    corrected.half_width[:, owners] = bank.quantiles(states, samples["tick"]) * np.sqrt(variance)
    if np.count_nonzero(excursion := samples["excursion"]):
        corrected.unsettled[:, owners] = unsettled / np.maximum(excursion, 1e-30)
    return np.abs(wanted - correction)


def _describe(samples: Records, bank: Bank, outputs: Outputs, rows: slice) -> None:
    samples["estimate"][rows] = outputs.value[rows].take(bank.owners, axis=1)
    samples["h"][rows] = outputs.h[rows, :, : bank.size].take(bank.owners, axis=1)


def _estimate_until(samples: Records, bank: Bank, outputs: Outputs, stop: int) -> None:
    _describe(samples, bank, outputs, outputs.until(int(bank.owners[0]), stop))
