"""`softgauge-edge browse`."""

from pathlib import Path

import click


@click.command("browse")
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("words", nargs=-1)
@click.option("--source", metavar="NAME", help="Look only at this source. `opcua` is the [opcua] table.")
@click.option("--under", default="i=85", metavar="NODE", help="Look only below this folder of the server.")
@click.option(
    "--limit", type=click.IntRange(min=1), default=100, show_default=True, help="Variables to list."
)
def command(config: Path, words: tuple[str, ...], source: str | None, under: str, limit: int) -> None:
    """Propose the [tags] table, or search the OPC UA servers.

    With WORDS, or with no sensors configured, it lists the variables that have all the words in their name,
    path or description. Otherwise it prints a [tags] table to paste into CONFIG. A tag gets a node only if
    exactly one variable has its name; other candidates are commented out, for you to choose from.
    """
    import asyncio

    from softgauge_edge.commissioning.proposal import list_variables, propose_tags
    from softgauge_edge.config import load_config
    from softgauge_edge.sources.opcua.settings import parse_node
    from softgauge_edge.terminal.printing import printable

    try:
        parse_node(under)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--under") from error
    settings = load_config(config)
    sources = list(settings.chosen_inputs(source))
    if words or not settings.sensors:
        lines = asyncio.run(list_variables(settings, sources, under, " ".join(words), limit))
    else:
        lines = asyncio.run(propose_tags(settings, sources, under))
    click.echo("\n".join(map(printable, lines)))
