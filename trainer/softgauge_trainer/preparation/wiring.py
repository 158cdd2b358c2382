"""The names in a recipe become the engine's inputs: tags, derived tags and probes with their rules."""

from msgspec.structs import replace

from softgauge_edge.errors import InputError
from softgauge_edge.sensor.expression import Expression
from softgauge_edge.sensor.spec import Input, Probe
from softgauge_edge.sensor.tags import source_tags, tags_of
from softgauge_trainer.history import History
from softgauge_trainer.preparation.timing import Timing
from softgauge_trainer.recipes.recipe import Recipe, TagRules

RIDE_THROUGH_SECONDS, RIDE_THROUGH_TICKS = 1800, 24


def resolve_names(recipe: Recipe, history: History) -> Recipe:
    """The same recipe, with every tag spelled as the history spells it."""
    made = {name for name, rules in recipe.tags.items() if rules.expression or rules.probes}

    def tag(name: str) -> str:
        return name if name in made else history.resolve(name)

    def tags(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(tag, names)))

    def formula(text: str | None) -> str | None:
        return text and Expression(text).renamed(history.resolve)

    def condition(text: str | None) -> str | None:
        """A flag's name needs no quotes when it stands alone."""
        return formula(repr(text) if text and history.find(text) else text)

    rules = {}
    for name, given in recipe.tags.items():
        if given.expression and given.probes:
            raise InputError(f"The tag {name!r} has both an expression and probes. Keep one.")
        if any(recipe.tags[probe].probes for probe in given.probes if probe in recipe.tags):
            raise InputError(f"A probe of {name!r} has probes of its own. List them all in one place.")
        if tag(name) in rules:
            raise InputError(f"Two [tags] tables are about {tag(name)!r}. Join them.")
        rules[tag(name)] = replace(
            given,
            expression=formula(given.expression),
            valid_when=formula(given.valid_when),
            probes=tags(given.probes),
            setpoint=given.setpoint and history.resolve(given.setpoint),
            automatic=condition(given.automatic),
        )
    return replace(
        recipe,
        target=tag(recipe.target),
        inputs=None if recipe.inputs is None else tags(recipe.inputs),
        exclude=tags(recipe.exclude),
        watch=None if recipe.watch is None else tags(recipe.watch),
        secondary=recipe.secondary and history.resolve(recipe.secondary),
        states=tags(recipe.states),
        running=formula(recipe.running),
        steady=recipe.steady and replace(recipe.steady, tag=tag(recipe.steady.tag)),
        tags=rules,
    )


class Wiring:
    """Of a recipe whose names are resolved."""

    def __init__(self, recipe: Recipe, timing: Timing) -> None:
        self._recipe, self._timing = recipe, timing

    def rules(self, name: str) -> TagRules:
        return self._recipe.tags.get(name, TagRules())

    def input(self, name: str) -> Input:
        rules, timing = self.rules(name), self._timing
        probes = tuple(self._probe(self.rules(member), member, rules) for member in rules.probes or [name])
        purged = len(probes) == 1 and probes[0].valid_when is not None
        analyser = purged or rules.ride_through is not None if rules.analyser is None else rules.analyser
        return Input(
            name=name,
            probes=probes,
            disagreement=rules.disagreement,
            median=rules.median or self._recipe.median or 1,
            ride_through=self._ride_through(rules) if analyser and timing.hold else None,
        )

    def target(self) -> Input:
        """As a reference: it rides through only if it is an online analyser."""
        rules, timing = self.rules(self._recipe.target), self._timing
        online = timing.online or rules.ride_through is not None if rules.analyser is None else rules.analyser
        limit = max(self._ride_through(rules), 2 * (timing.every or 0)) if online else None
        return replace(self.input(self._recipe.target), median=1, ride_through=limit)

    def past_target(self, target: Input) -> Input:
        rules = self.rules(target.name)
        return replace(target, median=rules.median or 1, ride_through=self._ride_through(rules))

    def candidates(self, history: History) -> list[str]:
        """The inputs named, or else every tag that has no other role."""
        recipe, target = self._recipe, self.target()
        own = {tag for probe in target.probes for tag in source_tags(probe)}
        if recipe.inputs is None:
            names = list(dict.fromkeys([*history.tags, *recipe.tags]))
            parts = {member for rules in recipe.tags.values() for member in rules.probes}
            flags = [rules.valid_when for rules in recipe.tags.values() if rules.valid_when]
            taken = {*parts, recipe.secondary, *(tag for text in flags for tag in Expression(text).tags)}
            names = [name for name in names if name not in taken and not own & self._sources(name)]
        else:
            names = list(recipe.inputs)
            if twins := [name for name in names if name != target.name and own & self._sources(name)]:
                raise InputError(
                    f"The input {twins[0]!r} reads the target {target.name!r} itself. Remove it, or feed "
                    "the target's past values with `target_lags`."
                )
        excluded = set(recipe.exclude)
        return [
            name
            for name in names
            if name != target.name
            and name not in excluded
            and (recipe.inputs is not None or not excluded & set(tags_of([self.input(name)])))
        ]

    def _sources(self, name: str) -> set[str]:
        return {tag for probe in self.input(name).probes for tag in source_tags(probe)}

    def _ride_through(self, rules: TagRules) -> int:
        ticks = self._timing.ticks
        usual = max(ticks(RIDE_THROUGH_SECONDS), RIDE_THROUGH_TICKS)
        return usual if rules.ride_through is None else ticks(rules.ride_through)

    def _probe(self, own: TagRules, name: str, shared: TagRules) -> Probe:
        """A probe's own rules come before those given for all the probes of its input."""
        valid_when, settle, floor, ceiling, frozen = (
            getattr(shared if getattr(own, field) is None else own, field)
            for field in ("valid_when", "settle", "floor", "ceiling", "frozen")
        )
        if settle and not valid_when:
            raise InputError(f"The tag {name!r} has `settle` but no `valid_when` to settle after. Add one.")
        return Probe(
            source=own.expression or name,
            derived=own.expression is not None,
            valid_when=valid_when,
            settle=self._timing.ticks(settle),
            floor=floor,
            ceiling=ceiling,
            frozen=None if frozen is None else self._timing.ticks(frozen),
        )
