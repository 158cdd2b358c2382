"""The variables of several sources at once, for `browse`."""

import asyncio
from collections.abc import Iterable, Sequence

from softgauge_edge.commissioning.address_space import NoSuchFolder, find_variables
from softgauge_edge.commissioning.matching import Variable
from softgauge_edge.commissioning.observation import Observation, observe
from softgauge_edge.config import Config
from softgauge_edge.errors import InputError
from softgauge_edge.sources.opcua.redundancy import connect_best

Place = tuple[str, str]
"""A source, and a node of it."""


async def survey(config: Config, sources: Sequence[str], under: str) -> tuple[list[Variable], list[str]]:
    """The variables below a node, and why any source was left out. Raises InputError if all were."""

    async def variables_of(source: str) -> list[Variable] | InputError:
        try:
            async with connect_best(config.inputs[source].servers(source), config.state_dir) as client:
                return await find_variables(client, under, source)
        except InputError as error:
            return error

    answers = await asyncio.gather(*map(variables_of, sources))
    errors = [answer for answer in answers if isinstance(answer, InputError)]
    if len(errors) == len(answers):
        raise InputError(" ".join(dict.fromkeys(map(str, errors))))
    variables = [variable for answer in answers if isinstance(answer, list) for variable in answer]
    return variables, [str(error) for error in errors if not isinstance(error, NoSuchFolder)]


async def observe_variables(config: Config, variables: Iterable[Variable]) -> dict[Variable, Observation]:
    places = {variable: (variable.source, variable.node) for variable in variables}
    seen = await observe_nodes(config, list(places.values()))
    return {variable: seen[place] for variable, place in places.items()}


async def observe_nodes(config: Config, places: Sequence[Place]) -> dict[Place, Observation]:
    seen: dict[Place, Observation] = {}
    for source in dict.fromkeys(source for source, _ in places):
        if source not in config.inputs:
            raise InputError(f"The gateway has no source {source!r}.")
        async with connect_best(config.inputs[source].servers(source), config.state_dir) as client:
            by_node = await observe(client, [node for own, node in places if own == source])
        seen |= {(source, node): observation for node, observation in by_node.items()}
    return seen
