"""The study as text, as JSON and as a page."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from softgauge_edge.arrays import Floats
from softgauge_edge.sensor.file import SensorFile
from softgauge_edge.settings.durations import to_ns
from softgauge_edge.terminal.printing import printable
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.history import History
from softgauge_trainer.loop.changeover import Changeover
from softgauge_trainer.loop.outcome import Limit, LoopOutcome, Reagent
from softgauge_trainer.loop.proposal import Proposal
from softgauge_trainer.loop.recorded import Recorded
from softgauge_trainer.report.charts import BINS, Chart, chart, series, titled
from softgauge_trainer.report.document import Page
from softgauge_trainer.report.templates import fill
from softgauge_trainer.report.trend import TRAINING_BYTES, packed_columns
from softgauge_trainer.report.words import ABSENT, amount, number, percent

Table = list[tuple[str, ...]]
"""Rows of text. The first is the heading."""


@dataclass(repr=False)
class LoopStudy(Page):
    """Printed, it is the findings. A notebook shows the whole page."""

    sensor: SensorFile
    history: History
    gain: Gain
    limit: Limit
    sides: tuple[Recorded, Recorded]
    """Today's loop and that on the sensor; or before and after a changeover."""
    proposal: Proposal | None
    changeover: Changeover | None
    reagent: Reagent | None
    price: float | None
    notes: list[str]

    @cached_property
    def figures(self) -> dict[str, Any]:
        """What `--json` prints."""
        gain, spec = self.gain, self.sensor.spec
        figures = {"target": spec.target, "unit": spec.unit, "input": gain.input, "limit": self.limit.value}
        figures |= {"reagent_unit": self.reagent and self.reagent.unit, "notes": self.notes}
        if proposal := self.proposal:
            figures["gain"] = {"value": gain.value, "lower": gain.lower, "upper": gain.upper}
            figures |= msgspec.to_builtins(proposal) | self._yearly(proposal.now, proposal.sensor)
            if proposal.saving is None:
                figures |= dict.fromkeys(["gain", "reagent_per_year", "money_per_year"])
        if changeover := self.changeover:
            yearly = self._yearly(changeover.before, changeover.after)
            figures["changeover"] = msgspec.to_builtins(changeover) | yearly
        return figures

    def json(self) -> str:
        return json.dumps(self.figures, indent=2)

    @property
    def headline(self) -> str:
        unit = self.sensor.spec.unit
        if found := self.changeover:
            spreads = f"{number(found.before.sd)} to {amount(found.after.sd, unit)}"
            least, most = found.spread_interval
            chance = ", which could be chance" if least <= 1 <= most else ""
            return f"At the changeover, the spread went from {spreads}{chance}."
        assert self.proposal
        spreads = f"{number(self.proposal.now.sd)} to {amount(self.proposal.sensor.sd, unit)}"
        if self.proposal.sensor.sd >= self.proposal.now.sd and (self.proposal.saving or 0) <= 0:
            return f"Keep today's loop: on the sensor, the spread would go from {spreads}."
        return f"On the sensor, the spread would go from {spreads}."

    @property
    def lead(self) -> str:
        return self._observed(self.changeover) if self.changeover else self.promise

    @property
    def promise(self) -> str:
        assert self.proposal
        proposal, name = self.proposal, self.gain.input
        now, new, unit = proposal.now, proposal.sensor, self.sensor.spec.unit
        if np.isclose(new.setpoint, now.setpoint):
            return (
                f"A set point nearer to the limit would take more {name}, so it stays, and nothing is saved."
            )
        text = f"A mean set point of {amount(new.setpoint, unit)} in place of {number(now.setpoint)} keeps "
        text += "today's risk of passing the limit"
        if proposal.saving is None:
            most = _share(max(map(abs, proposal.saving_interval)))
            return (
                f"{text}. The settled gain is unknown, and with it the change of {name}: it is under {most}."
            )
        return f"{text}, and takes {self._worth(now, new, proposal.saving, proposal.saving_interval)}."

    @property
    def reproduction(self) -> str:
        assert self.proposal
        found, name = self.proposal.reproduction, self.gain.input
        if not found.kp and not found.ti_s:
            return f"Today's trim is too faint to show in {name}, so its settings could not be checked."
        terms = [f"a kp of {number(found.kp, 2)}"] if found.kp else []
        terms += [f"a ti of {number(found.ti_s, 2)} s"] if found.ti_s else []
        shows = f"{name} shows {' and '.join(terms)}"
        if found.close:
            return f"Today's settings reproduce the history, in which {shows}."
        advice = "Check --ti, unless the trim is often at a limit."
        return f"Today's settings reproduce the history only roughly: {shows}. {advice}"

    @property
    def tables(self) -> dict[str, Table]:
        tables = {}
        if found := self.changeover:
            rows = self._rows(found.before, found.after)
            tables["changeover"] = [(f"At matched {found.load}", "Before", "After"), *rows]
        if proposal := self.proposal:
            loops = proposal.now, proposal.sensor
            tables["proposal"] = [
                ("Played on the history", "Today", "On the sensor"),
                *self._rows(*loops),
                ("kp", *(f"{loop.kp:g}" for loop in loops)),
                ("ti (s)", *(f"{loop.ti_s:g}" if loop.ti_s else "none" for loop in loops)),
                ("Least gain margin", *(number(loop.gain_margin, 2) for loop in loops)),
                ("Least phase margin (°)", *(number(loop.phase_margin, 2) for loop in loops)),
                (
                    "Greatest sensitivity, Ms",
                    *(number(loop.sensitivity) if loop.sensitivity else "unstable" for loop in loops),
                ),
                ("Time on the sensor", ABSENT, percent(proposal.used)),
            ]
        return tables

    @cached_property
    def html(self) -> str:
        names = ["Before", "After"] if self.changeover else ["Today", "On the sensor"]
        period, ticks = to_ns(self.sensor.spec.period), np.union1d(*(side.ticks for side in self.sides))
        columns: dict[str, Any] = {"time": ticks * period // 10**6}
        for place, side in enumerate(self.sides):
            columns[f"process{place}"] = np.full(len(ticks), np.nan)
            columns[f"process{place}"][side.ticks[side.counted] - ticks[0]] = side.process[side.counted]
        values = [side.process[side.counted] for side in self.sides]
        trend = packed_columns(self.history, columns, values[0].std() / 5, 2 * TRAINING_BYTES, [*columns][1:])
        return fill(
            "loop.html",
            study=self,
            spec=self.sensor.spec,
            history=self.history,
            span=" to ".join(self.history.clock(int(tick) * period) for tick in ticks[[0, -1]]),
            trend=trend | {"names": names, "limit": self.limit.value, "apart": not self.changeover},
            histograms=dict(zip(names, self._histograms(values), strict=True)),
        )

    def __repr__(self) -> str:
        lines = [f"{self.sensor.spec.target}. {self.headline}", self.lead]
        for kind, table in self.tables.items():
            width = max(len(row[0]) for row in table)
            if kind == "proposal":
                lines += ["", self.reproduction, *([self.promise] if self.changeover else [])]
            lines += ["", *(f"  {name:<{width}}{old:>12}{new:>16}" for name, old, new in table)]
        if self.notes:
            lines += ["", *self.notes]
        return "\n".join(map(printable, lines))

    def _observed(self, found: Changeover) -> str:
        worth = self._worth(found.before, found.after, found.saving, found.saving_interval)
        least, most = (number(end, 2) for end in found.spread_interval)
        spread = f"With 90 % confidence, its spread is {least} to {most} of what it was."
        low, high = found.saving_interval
        chance = " That could be chance." if low <= 0 <= high else ""
        text = f"Since {found.at}, at the same {found.load}, the plant has taken {worth}.{chance}"
        if found.explained:
            way = "less" if found.explained > 0 else "more"
            text += f" The set point's move accounts for {_share(abs(found.explained))} {way}."
        elif found.explained == 0:
            text += " The set point is the same, and so accounts for none of it."
        return f"{text} {spread}"

    def _worth(self, old: LoopOutcome, new: LoopOutcome, saving: float, interval: tuple[float, float]) -> str:
        side = 1 if saving >= 0 else -1
        low, high = sorted(side * end for end in interval)
        text = f"{_share(abs(saving))} {'less' if side > 0 else 'more'} {self.gain.input}"
        text += f" ({_share(low)} to {_share(high)})"
        yearly = self._yearly(old, new)
        if self.reagent:
            text += f": {amount(abs(yearly['reagent_per_year']), self.reagent.unit)} a year"
        if self.price:
            text += f", {'worth' if side > 0 else 'costing'} {number(abs(yearly['money_per_year']))}"
        return text

    def _yearly(self, old: LoopOutcome, new: LoopOutcome) -> dict[str, Any]:
        """In a year that runs for the same share of its time as this history."""
        if not self.reagent:
            return {"reagent_per_year": None, "money_per_year": None}
        saved = (old.use - new.use) * self.reagent.per_year * float(self.sides[0].counted.mean())
        return {"reagent_per_year": saved, "money_per_year": saved * self.price if self.price else None}

    def _rows(self, *loops: LoopOutcome) -> Table:
        unit, name = self.sensor.spec.unit, self.gain.input
        side = "above" if self.limit.side > 0 else "below"
        return [
            (titled("Spread about the set point", unit), *(number(loop.sd) for loop in loops)),
            (f"Time {side} {self.limit.value:g}", *(percent(loop.over) for loop in loops)),
            (titled("Mean set point", unit), *(number(loop.setpoint) for loop in loops)),
            (titled(f"Mean {name}", self.history.unit(name) or ""), *(number(loop.use, 4) for loop in loops)),
        ]

    def _histograms(self, values: list[Floats]) -> list[Chart]:
        """On the same axes. The outermost bars take in everything beyond them."""
        low, high = np.quantile(np.concatenate(values), [0.002, 0.998]).tolist()
        margin = (high - low) / BINS
        low, high = min(low, self.limit.value - margin), max(high, self.limit.value + margin)
        edges = np.linspace(low, high, BINS + 1)
        shares = [100 * np.histogram(own.clip(low, high), edges)[0] / len(own) for own in values]
        limit = series("limit", [self.limit.value] * 2, [0, np.max(shares)])
        spec, centres = self.sensor.spec, (edges[1:] + edges[:-1]) / 2
        titles = titled(spec.target, spec.unit), "Share of the time (%)"
        return [chart(*titles, series("bars", centres, own), limit) for own in shares]


def _share(share: float) -> str:
    return f"{number(100 * share, 2)} %"
