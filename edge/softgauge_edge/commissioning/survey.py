"""The variables of several sources at once, for `browse`."""

import asyncio
from collections.abc import Iterable, Sequence

from softgauge_edge.commissioning.address_space import NoSuchFolder, find_variables
from softgauge_edge.commissioning.matching import Variable
from softgauge_edge.commissioning.observation import Observation, observe
from softgauge_edge.config import Config
from softgauge_edge.errors import InputError
from softgauge_edge.sources.opcua.redundancy import connect_best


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
    shown = list(variables)
    seen: dict[Variable, Observation] = {}
    for source in dict.fromkeys(variable.source for variable in shown):
        own = [variable for variable in shown if variable.source == source]
        async with connect_best(config.inputs[source].servers(source), config.state_dir) as client:
            by_node = await observe(client, [variable.node for variable in own])
        seen |= {variable: by_node[variable.node] for variable in own}
    return seen
