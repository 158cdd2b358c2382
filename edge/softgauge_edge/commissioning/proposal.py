"""What `browse` prints: a `[tags]` table for the configured sensors, or the variables that a search finds."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence

from softgauge_edge.commissioning import laboratory
from softgauge_edge.commissioning.matching import Match, Matcher, Variable, search
from softgauge_edge.commissioning.observation import Observation
from softgauge_edge.commissioning.survey import observe_variables, survey
from softgauge_edge.config import Config, TagMapping
from softgauge_edge.errors import InputError
from softgauge_edge.sensor.file import load_sensor
from softgauge_edge.sensor.spec import Tag
from softgauge_edge.service.deployment import deploy_sensor
from softgauge_edge.source import DEFAULT_SOURCE


async def list_variables(
    config: Config, sources: Sequence[str], under: str, text: str, limit: int
) -> list[str]:
    variables, problems = await survey(config, sources, under)
    found = search(variables, text)
    seen = await observe_variables(config, found[:limit])
    lines = [f"{_place(variable)}  # {_describe(variable, seen)}" for variable in found[:limit]]
    lines += [f"# Left out: {problem}" for problem in problems]
    more = f" These are the first {limit}: add a word, or raise --limit." if len(found) > limit else ""
    return [*lines, f"# {len(found)} of {len(variables)} variables match.{more}"]


async def propose_tags(config: Config, sources: Sequence[str], under: str) -> list[str]:
    """The whole table, as TOML. Entries that the configuration already has stay as they are."""
    wanted, optional, labs = _unmapped_tags(config)
    variables, problems = await survey(config, sources, under)
    if problems:
        # A name would look unique when its twin on that server has not been seen.
        raise InputError(f"{' '.join(problems)} To do without it, name another with --source.")
    matcher = Matcher(variables)
    matches = {name: matcher.match(name) for name in wanted}
    seen = await observe_variables(
        config, (each for match in matches.values() for each in _candidates(match))
    )
    lines = ["[tags]", *(f"{_quoted(name)} = {_entry(entry)}" for name, entry in config.tags.items())]
    chosen = {
        name: match.same[0] for name, match in matches.items() if len(match.same) == 1 and name not in labs
    }
    for name, variable in chosen.items():
        lines.append(f"{_quoted(name)} = {_place(variable)}  # {_describe(variable, seen)}")
    for name, match in matches.items():
        if name not in chosen:
            choice = _choice(wanted[name], name in optional, match, seen)
            lines += ["", *(_lab_nodes(name, match, seen) if name in labs else choice)]
    left = len(wanted) - len(chosen)
    return [*lines, "", f"# {len(config.tags)} kept, {len(chosen)} matched by name, {left} left to choose."]


def _unmapped_tags(config: Config) -> tuple[dict[str, Tag], set[str], set[str]]:
    """The tags without a node, the names of those that only a reference needs, and of the lab results."""
    wanted, needed, labs, load = {}, set[str](), set[str](), functools.cache(load_sensor)
    for sensor in (each for settings in config.sensors for each in deploy_sensor(config, settings, load)):
        settings, spec = sensor.settings, sensor.file.spec
        needed.update(sensor.unmapped)
        if laboratory.takes_lab_results(spec):
            labs.add(spec.target)
        for tag in (*spec.tags, *spec.reference_tags):
            from_lab = settings.reference and tag.name == spec.target and tag.name not in sensor.unmapped
            if not config.mapping(settings, tag.name) and not from_lab:
                wanted[tag.name] = tag
    return wanted, set(wanted) - needed, labs - needed


def _lab_nodes(name: str, match: Match, seen: Mapping[Variable, Observation]) -> Iterator[str]:
    yield f"# {name} is a lab result, which needs its sampling time. {laboratory.ADVICE}"
    for variable in _candidates(match):
        yield f"#   {_place(variable)}  # {_describe(variable, seen)}"


def _choice(tag: Tag, optional: bool, match: Match, seen: Mapping[Variable, Observation]) -> Iterator[str]:
    facts = [f"{tag.low:.6g} to {tag.high:.6g}"] if tag.low is not None and tag.high is not None else []
    trained = f", trained on {' '.join([*facts, tag.unit]).strip()}" if facts or tag.unit else ""
    if match.same:
        advice = f"{match.found} variables have this name. Choose one."
    elif match.near:
        advice = "No variable has this name. Choose one of these, if it is the same signal."
    else:
        advice = "Nothing is like it. Search with `softgauge-edge browse CONFIG WORD`."
    yield f"# {tag.name}{trained}{', for the reference' if optional else ''}: {advice}"
    for variable in _candidates(match):
        yield f"# {_quoted(tag.name)} = {_place(variable)}  # {_describe(variable, seen)}"
    if (more := match.found - len(_candidates(match))) > 0:
        yield f"# and {more} more."


def _candidates(match: Match) -> list[Variable]:
    return match.same or match.near


def _describe(variable: Variable, seen: Mapping[Variable, Observation]) -> str:
    described = variable.description not in ("", *variable.path)
    description = f" ({variable.description[:80]})" if described else ""
    return f"{'/'.join(variable.path)}{description}: {seen[variable]}"


def _place(variable: Variable) -> str:
    elsewhere = variable.source != DEFAULT_SOURCE
    return _entry(TagMapping(node=variable.node, source=variable.source) if elsewhere else variable.node)


def _entry(entry: str | TagMapping) -> str:
    if isinstance(entry, str):
        return _quoted(entry)
    keys = {"source": _quoted(entry.source)} if entry.source != DEFAULT_SOURCE else {}
    keys["node"] = _quoted(entry.node)
    if (entry.scale, entry.offset) != (1, 0):
        keys |= {"scale": str(entry.scale), "offset": str(entry.offset)}
    return f"{{ {', '.join(f'{key} = {value}' for key, value in keys.items())} }}"


def _quoted(text: str) -> str:
    """A TOML string that is safe to print."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08X}" for c in quoted)
