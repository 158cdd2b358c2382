"""A sensor's inputs, with all that the engine needs to doubt them, and the tags that witness them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from softgauge_edge.arrays import Floats, Ints
from softgauge_edge.engine.filters import clip_limits
from softgauge_edge.sensor.spec import MEMORIES, Input, Secondary, Witness
from softgauge_edge.sensor.tags import tags_of
from softgauge_trainer.gains.instruments import loop_tags
from softgauge_trainer.gains.record import Gain
from softgauge_trainer.models.regressor import evenly
from softgauge_trainer.preparation.dataset import Dataset
from softgauge_trainer.preparation.faults import frozen_stretches
from softgauge_trainer.preparation.ranges import usual_range
from softgauge_trainer.preparation.signals import Signals
from softgauge_trainer.recipes.recipe import Recipe, TagRules
from softgauge_trainer.training.doubts import learn_doubt, memory_of
from softgauge_trainer.training.following import learn_lead
from softgauge_trainer.training.further_tags import further_tags
from softgauge_trainer.training.regressors import RegressorTable
from softgauge_trainer.training.witnesses import learn_relations

MOST_ROWS, MOST_CELLS = 20_000, 2_000_000
RECENT_SECONDS, RECENT_TICKS = 600, 2
"""The longest and the shortest slow filter."""
UNSEEN_EFFECT = 0.5
"""Of the half-width: an effect that could have hidden in the model's error, over an input's whole range."""
RESTING_TICKS = 30
"""A tag that may repeat for longer than this rests, as a set point does."""


class Watch:
    """Of the ticks up to `last`. `inputs` are as the sensor will read them."""

    def __init__(
        self,
        dataset: Dataset,
        recipe: Recipe,
        signals: Signals,
        inputs: Sequence[Input],
        last: int,
        moved: Sequence[Gain],
    ) -> None:
        self._in_loops = set(recipe.signs)
        """How these tags go with others is a controller's habit, which changes with its tuning."""
        for gain in moved:
            self._in_loops.update(gain.results, loop_tags(gain.setpoint, gain.automatic))
        self._dataset, self._recipe, self._inputs, self._stop = dataset, recipe, inputs, last + 1
        self._running, self._timed = signals.running[: last + 1], dataset.history.timed
        columns = [signals.column(input.name) for input in inputs]
        self._values = signals.values[: last + 1, columns].clip(*clip_limits(inputs))
        self._age, self._live = signals.age[: last + 1, columns], signals.live[: last + 1, columns]
        self.further = further_tags(dataset, [input.name for input in inputs], self._running)
        self.recent = 0.0
        if self._timed:
            usual = np.median([memory_of(self._sound(at)) for at in range(len(inputs))]) / MEMORIES
            self.recent = round(
                max(min(float(usual), RECENT_SECONDS / dataset.timing.period), RECENT_TICKS), 2
            )

    def table(self, ticks: Ints) -> RegressorTable:
        """Of the inputs, but for the target's own past."""
        own = [at for at, input in enumerate(self._inputs) if input.name != self._recipe.target]
        names = [self._inputs[at].name for at in own]
        return RegressorTable.of(names, self._values[:, own], self._age[:, own], self.recent, ticks)

    @property
    def reaches(self) -> dict[str, tuple[float, float]]:
        """Each input's usual range, over all the ticks."""
        sound = {input.name: self._sound(at) for at, input in enumerate(self._inputs)}
        return {
            name: usual_range(own[np.isfinite(own)]) for name, own in sound.items() if np.isfinite(own).any()
        }

    def witnesses(self, inputs: Sequence[Input], secondary: Secondary | None) -> tuple[Witness, ...]:
        """The further tags that these read."""
        heard = {term.input for input in inputs for relation in input.relations for term in relation.terms}
        heard |= {secondary.input} if secondary else set()
        return tuple(witness for witness in self.further.tags if witness.name in heard)

    def learn(
        self, sensitivities: Mapping[str, float], effect: Callable[[str, float], float], half_width: float
    ) -> tuple[Input, ...]:
        """`effect` is how far the estimate usually moves if that input is off by so much."""
        inputs, (others, readings) = self._inputs, self.further
        names = [*(input.name for input in inputs), *(witness.name for witness in others)]
        values = np.column_stack(
            [*map(self._sound, range(len(inputs))), np.where(readings.live, readings.values, np.nan)]
        )
        ticks = np.flatnonzero(self._running)
        ticks = ticks[evenly(len(ticks), min(MOST_ROWS, MOST_CELLS // len(names)))]
        table = RegressorTable.of(
            names, np.c_[self._values, readings.values], np.c_[self._age, readings.age], self.recent, ticks
        )
        table.columns[np.isnan(values[ticks])] = np.nan
        found = []
        for at, input in enumerate(inputs):
            if input.name not in self._recipe.states:
                input = self._doubted(input, values[:, at], sensitivities.get(input.name, 0.0), half_width)
            # What implies a moved input is its controller's habit. An analyser shows a bias of it anyway.
            steered = input.name in self._recipe.signs and self._dataset.timing.online
            if input.name in sensitivities and input.name != self._recipe.target and not steered:
                unfit = self._in_loops.union(tags_of([input]))
                offered = [*self._peers(input), *(w.name for w in others if w.name not in unfit)]
                relations = learn_relations(table, input.name, offered, names[: len(inputs)])
                relations = [replace(each, effect=effect(input.name, each.limit)) for each in relations]
                input = replace(input, relations=tuple(relations))
                if self._needs_lead(input, table):
                    lead = learn_lead(table, input.name, self._peers(input), self._unthinned)
                    input = replace(input, lead=lead)
            found.append(input)
        return tuple(found)

    def _needs_lead(self, input: Input, table: RegressorTable) -> bool:
        """Whether it may be tested, and could lag far behind the process before its witnesses say so."""
        spread = table.scales[table.names.index(input.name)]
        witnessed = any(relation.limit < spread for relation in input.relations)
        return self._is_tested(input) and input.name not in self._recipe.signs and not witnessed

    def _is_tested(self, input: Input) -> bool:
        rules = self._recipe.tags.get(input.name, TagRules())
        return self._timed and rules.find_faults and rules.frozen is None

    def _unthinned(self, names: list[str]) -> RegressorTable:
        own = [[input.name for input in self._inputs].index(name) for name in names]
        ticks = np.arange(self._stop)
        table = RegressorTable.of(names, self._values[:, own], self._age[:, own], self.recent, ticks)
        table.columns[np.isnan(np.column_stack([self._sound(at) for at in own]))] = np.nan
        return table

    def _sound(self, at: int) -> Floats:
        """An input's values while the unit ran, and it was neither held nor frozen."""
        values = self._values[:, at]
        sound = np.where(self._running & self._live[:, at], values, np.nan)
        if (limit := self._inputs[at].probes[0].frozen) is not None:
            sound[frozen_stretches(values, limit)] = np.nan
        return sound

    def _doubted(self, input: Input, values: Floats, sensitivity: float, half_width: float) -> Input:
        rules, tested = self._recipe.tags.get(input.name, TagRules()), self._is_tested(input)
        # A controller may be retuned, or an operator step the input by hand.
        doubt = learn_doubt(values, sensitivity, tested, tested and input.name not in self._recipe.signs)
        if not doubt or input.low is None or input.high is None:
            return replace(input, doubt=doubt)
        rests = rules.frozen is None and not doubt.scales and (input.probes[0].frozen or 0) > RESTING_TICKS
        least_gain = UNSEEN_EFFECT * half_width / (input.high - input.low)
        return replace(input, doubt=replace(doubt, rests=rests, least_gain=least_gain))

    def _peers(self, input: Input) -> list[str]:
        """The inputs that may witness it: none that is read from its tags, or that is part of a loop."""
        own, unfit = set(tags_of([input])), {self._recipe.target, *self._in_loops}
        return [
            each.name for each in self._inputs if each.name not in unfit and own.isdisjoint(tags_of([each]))
        ]
