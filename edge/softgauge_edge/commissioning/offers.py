"""What `browse` finds, as data for the workbench."""

from collections.abc import Iterable, Sequence

from softgauge_edge.commissioning.inventory import Node, Offer, Proposed
from softgauge_edge.commissioning.matching import Variable, search, words
from softgauge_edge.commissioning.proposal import describe, matcher_of
from softgauge_edge.commissioning.survey import observe_nodes, observe_variables, survey
from softgauge_edge.commissioning.tag_checks import check_tag
from softgauge_edge.config import Config
from softgauge_edge.terminal.findings import Finding

OBJECTS = "i=85"
MOST_FOUND = 30


async def offers(config: Config, sensor: str, tags: Sequence[str]) -> dict[str, Offer]:
    matcher = await matcher_of(config, list(config.inputs), OBJECTS)
    matches = {tag: matcher.match(tag) for tag in tags}
    picks = {tag: match.for_place(words(sensor)) for tag, match in matches.items()}
    candidates = [variable for match in matches.values() for variable in match.candidates]
    nodes = await _nodes(config, [*candidates, *filter(None, picks.values())])
    return {
        tag: Offer(nodes[pick] if pick else None, [nodes[variable] for variable in matches[tag].candidates])
        for tag, pick in picks.items()
    }


async def found(config: Config, text: str) -> list[Node]:
    variables, _ = await survey(config, list(config.inputs), OBJECTS)
    return list((await _nodes(config, search(variables, text)[:MOST_FOUND])).values())


async def findings(config: Config, proposed: Sequence[Proposed]) -> list[Finding]:
    places = [(one.mapping.source, one.mapping.node) for one in proposed]
    seen = await observe_nodes(config, places)
    return [check_tag(one.trainings, one.mapping, seen[at]) for one, at in zip(proposed, places, strict=True)]


async def _nodes(config: Config, variables: Iterable[Variable]) -> dict[Variable, Node]:
    seen = await observe_variables(config, dict.fromkeys(variables))
    return {variable: Node(variable.node, variable.source, describe(variable, seen)) for variable in seen}
