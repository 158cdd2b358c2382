"""What `browse` prints: a `[tags]` table for the configured sensors, or the variables that a search finds."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from softgauge_edge.commissioning import laboratory
from softgauge_edge.commissioning.editing import quoted
from softgauge_edge.commissioning.matching import Match, Matcher, Variable, search, words
from softgauge_edge.commissioning.observation import Observation
from softgauge_edge.commissioning.survey import observe_variables, survey
from softgauge_edge.commissioning.twins import twins
from softgauge_edge.config import Config, TagMapping
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import load_sensor
from softgauge_edge.sensor.spec import Tag, Witness
from softgauge_edge.service.deployment import Deployment, deploy_sensor
from softgauge_edge.sources.source import DEFAULT_SOURCE


async def list_variables(
    config: Config, sources: Sequence[str], under: str, text: str, limit: int
) -> list[str]:
    variables, problems = await survey(config, sources, under)
    found = search(variables, text)
    seen = await observe_variables(config, found[:limit])
    lines = [f"{_place(variable)}  # {describe(variable, seen)}" for variable in found[:limit]]
    lines += [f"# Left out: {problem}" for problem in problems]
    more = f" These are the first {limit}: add a word, or raise --limit." if len(found) > limit else ""
    return [*lines, f"# {len(found)} of {len(variables)} variables match.{more}"]


async def propose_tags(config: Config, sources: Sequence[str], under: str) -> list[str]:
    """The whole table, as TOML, then those of sensors that need their own. Entries that are there stay."""
    load = functools.cache(load_sensor)
    sensors = [each for settings in config.sensors for each in deploy_sensor(config, settings, load)]
    match = functools.cache((await matcher_of(config, sources, under)).match)
    own = _own_tags(sensors, match)
    wanted, optional, labs = _unmapped_tags(config, sensors, own)
    places = _places(sensors)
    picks = {(sensor, tag): match(tag).for_place(places[sensor]) for sensor in own for tag in own[sensor]}
    shown = [each for tag in {*wanted, *(tag for _, tag in picks)} for each in match(tag).candidates]
    seen = await observe_variables(config, dict.fromkeys([*shown, *filter(None, picks.values())]))

    def mapped(name: str, variable: Variable) -> str:
        return f"{quoted(name)} = {_place(variable)}  # {describe(variable, seen)}"

    lines = ["[tags]", *_entries(config.tags)]
    chosen = [name for name in wanted if len(match(name).same) == 1 and name not in labs]
    lines += [mapped(name, match(name).same[0]) for name in chosen]
    for name, tag in wanted.items():
        if name not in chosen:
            choice = _choice(tag, name in optional, match(name), seen)
            lines += ["", *(_lab_nodes(name, match(name), seen) if name in labs else choice)]
    for settings in config.sensors:
        if settings.name not in own:
            continue
        lines += ["", "# Other sensors have the same tags. Add this [sensors.tags] to the sensor's table."]
        lines += ["[[sensors]]", f"name = {quoted(settings.name)}", "[sensors.tags]"]
        lines += _entries(settings.tags)
        for name, tag in own[settings.name].items():
            pick = picks[settings.name, name]
            lines += (
                [mapped(name, pick)] if pick else _choice(tag, isinstance(tag, Witness), match(name), seen)
            )
    matched = len(chosen) + sum(pick is not None for pick in picks.values())
    left = len(wanted) + len(picks) - matched
    return [*lines, "", f"# {len(config.tags)} kept, {matched} matched by name, {left} left to choose."]


async def matcher_of(config: Config, sources: Sequence[str], under: str) -> Matcher:
    variables, problems = await survey(config, sources, under)
    if problems:
        # A name would look unique when its twin on that server has not been seen.
        raise InputError(f"{' '.join(problems)} To do without it, name another with --source.")
    return Matcher(variables)


def _places(sensors: Sequence[Deployment]) -> dict[str, set[str]]:
    """The words by which each twin's name differs from the others', such as the 2 of nox_u2."""
    places: dict[str, set[str]] = {}
    for group in twins(sensors):
        names = {sensor.name: set(words(sensor.name)) for sensor in group}
        common = set.intersection(*names.values())
        places |= {name: own - common for name, own in names.items()}
    return places


def _own_tags(sensors: Sequence[Deployment], match: Callable[[str], Match]) -> dict[str, dict[str, Tag]]:
    """What each twin's own table lacks: all but the tags of which the plant has one, such as the weather."""
    own: dict[str, dict[str, Tag]] = {}
    for sensor in (sensor for group in twins(sensors) for sensor in group):
        spec = sensor.file.spec
        from_lab = sensor.settings.reference or laboratory.takes_lab_results(spec)
        for tag in (*spec.tags, *spec.witnesses, *(() if from_lab else spec.reference_tags)):
            if tag.name not in sensor.settings.tags and len(match(tag.name).same) != 1:
                own.setdefault(sensor.name, {})[tag.name] = tag
    return own


def _unmapped_tags(
    config: Config, sensors: Sequence[Deployment], own: Mapping[str, Mapping[str, Tag]]
) -> tuple[dict[str, Tag], set[str], set[str]]:
    """The tags that `[tags]` lacks, the names of those that no sensor must have, and of lab results."""
    wanted, needed, labs = {}, set[str](), set[str]()
    for sensor in sensors:
        settings, spec = sensor.settings, sensor.file.spec
        needed.update(sensor.unmapped)
        if laboratory.takes_lab_results(spec):
            labs.add(spec.target)
        for tag in (*spec.witnesses, *spec.tags, *spec.reference_tags):
            from_lab = settings.reference and tag.name == spec.target and tag.name not in sensor.unmapped
            if not (config.mapping(settings, tag.name) or from_lab or tag.name in own.get(settings.name, ())):
                wanted[tag.name] = tag
    return wanted, set(wanted) - needed, labs - needed


def _entries(table: Mapping[str, str | TagMapping]) -> list[str]:
    return [f"{quoted(name)} = {_entry(entry)}" for name, entry in table.items()]


def _lab_nodes(name: str, match: Match, seen: Mapping[Variable, Observation]) -> Iterator[str]:
    yield f"# {name} is a lab result, which needs its sampling time. {laboratory.ADVICE}"
    for variable in match.candidates:
        yield f"#   {_place(variable)}  # {describe(variable, seen)}"


def _choice(tag: Tag, optional: bool, match: Match, seen: Mapping[Variable, Observation]) -> Iterator[str]:
    facts = [f"{tag.low:.6g} to {tag.high:.6g}"] if tag.low is not None and tag.high is not None else []
    trained = f", trained on {' '.join([*facts, tag.unit]).strip()}" if facts or tag.unit else ""
    if match.same:
        advice = f"{match.found} variables have this name. Choose one."
    elif match.near:
        advice = "No variable has this name. Choose one of these, if it is the same signal."
    else:
        advice = "Nothing is like it. Search with `softgauge-edge browse CONFIG WORD`."
    role = ", a witness" if isinstance(tag, Witness) else ", for the reference"
    yield f"# {tag.name}{trained}{role if optional else ''}: {advice}"
    for variable in match.candidates:
        yield f"# {quoted(tag.name)} = {_place(variable)}  # {describe(variable, seen)}"
    if (more := match.found - len(match.candidates)) > 0:
        yield f"# and {more} more."


def describe(variable: Variable, seen: Mapping[Variable, Observation]) -> str:
    described = variable.description not in ("", *variable.path)
    description = f" ({variable.description[:80]})" if described else ""
    return f"{'/'.join(variable.path)}{description}: {seen[variable]}"


def _place(variable: Variable) -> str:
    elsewhere = variable.source != DEFAULT_SOURCE
    return _entry(TagMapping(node=variable.node, source=variable.source) if elsewhere else variable.node)


def _entry(entry: str | TagMapping) -> str:
    if isinstance(entry, str):
        return quoted(entry)
    keys = {"source": quoted(entry.source)} if entry.source != DEFAULT_SOURCE else {}
    keys["node"] = quoted(entry.node)
    if (entry.scale, entry.offset) != (1, 0):
        keys |= {"scale": str(entry.scale), "offset": str(entry.offset)}
    return f"{{ {', '.join(f'{key} = {value}' for key, value in keys.items())} }}"
