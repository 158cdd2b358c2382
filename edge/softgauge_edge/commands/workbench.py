"""`softgauge-edge workbench`: what the workbench runs on a gateway, beside the ordinary commands.

Files pass through standard input and output, so the SSH user needs no access of their own to any.
"""

import shutil
import sys
from pathlib import Path

import click
import msgspec

from softgauge_edge.commands.changing import config_argument, put_in_force
from softgauge_edge.errors import InputError


@click.group("workbench")
def command() -> None:
    """What the workbench asks of a gateway, in JSON."""


def _answer(content: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(content))


@command.command()
@config_argument
@click.option("--unless", default="", metavar="STAMP", help="Print null if nothing has changed since.")
def describe(config: Path, unless: str) -> None:
    """Print the configuration, and what its sensor files say of themselves."""
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.commissioning.inventory import inventory

    present = Configuration(config)
    _answer(inventory(present.config, present.text, present.digest, unless))


@command.command()
@config_argument
@click.argument("name", metavar="SENSOR")
def store(config: Path, name: str) -> None:
    """Keep the sensor file on standard input, and print its path."""
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.sensor.file import MAX_BYTES

    _answer(Configuration(config).keep_copy(name, sys.stdin.buffer.read(MAX_BYTES + 1), "That")[0])


@command.command()
@config_argument
@click.argument("name", metavar="SENSOR")
def earlier(config: Path, name: str) -> None:
    """Keep a copy of the model that a sensor ran before, and print what going back to it takes."""
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.commissioning.earlier import earlier_model, rollback_to

    present = Configuration(config)
    found = earlier_model(present, name)
    present.keep_copy(name, found.file.read_bytes(), str(found.file))
    _answer(rollback_to(present, name, found))


@command.command()
@config_argument
@click.argument("name", metavar="SENSOR")
def displaced(config: Path, name: str) -> None:
    """Print the mappings that a sensor's model had until a trial changed them."""
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.sensor.file import load_sensor

    present = Configuration(config)
    _answer(present.displaced(name, load_sensor(present.sensor(name).model)))


@command.command()
@config_argument
@click.option("--was", required=True, metavar="SHA-256", help="Of the configuration that was edited.")
@click.option("--note", default="", help="For the audit log.")
def configure(config: Path, was: str, note: str) -> None:
    """Put the configuration on standard input in force, with the files that come with it."""
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.commissioning.uploads import Revision, uploading

    present = Configuration(config)
    if present.digest != was:
        raise InputError(f"{config} was edited meanwhile, so nothing has changed. Look at it again.")
    revision = msgspec.json.decode(sys.stdin.buffer.read(), type=Revision)
    with uploading(revision.files, present.config.state_dir, config):
        put_in_force(present, revision.text, note, "The configuration is changed.")


@command.command()
@config_argument
@click.argument("name", metavar="SENSOR")
@click.argument("tags", nargs=-1)
def match(config: Path, name: str, tags: tuple[str, ...]) -> None:
    """Print the variables that each tag of a sensor of this name could be."""
    import asyncio

    from softgauge_edge.commissioning.offers import offers
    from softgauge_edge.config import load_config

    _answer(asyncio.run(offers(load_config(config), name, tags)))


@command.command()
@config_argument
@click.argument("words")
def search(config: Path, words: str) -> None:
    """Print the first variables that have all these words."""
    import asyncio

    from softgauge_edge.commissioning.offers import found
    from softgauge_edge.config import load_config

    _answer(asyncio.run(found(load_config(config), words)))


@command.command()
@config_argument
def observe(config: Path) -> None:
    """Print what `check` says of each mapping on standard input, which comes with its tag as trained."""
    import asyncio

    from softgauge_edge.commissioning.inventory import Proposed
    from softgauge_edge.commissioning.offers import findings
    from softgauge_edge.config import load_config

    proposed = msgspec.json.decode(sys.stdin.buffer.read(), type=list[Proposed])
    _answer(asyncio.run(findings(load_config(config), proposed)))


@command.command()
@config_argument
@click.argument("name", metavar="SENSOR")
def results(config: Path, name: str) -> None:
    """Print a sensor's latest lab results and spot checks, the newest first."""
    from softgauge_edge.commands.recorded import reading_journal
    from softgauge_edge.commissioning.inventory import latest_results

    with reading_journal(config, name) as (journal, _, lineage):
        _answer(latest_results(journal.results.of(lineage)))


@command.command()
@config_argument
def certificates(config: Path) -> None:
    """Print the certificates of the servers, of the clients and of the gateway."""
    from softgauge_edge.commissioning.trusting import list_certificates
    from softgauge_edge.config import load_config

    _answer(list_certificates(load_config(config)))


@command.command()
@config_argument
@click.argument("endpoint")
def pin(config: Path, endpoint: str) -> None:
    """Trust the certificate on standard input for a server whose discovery is off."""
    from softgauge_edge.config import load_config
    from softgauge_edge.sources.opcua import certificates

    settings, given = load_config(config), certificates.parse_certificate(sys.stdin.buffer.read(), "That")
    servers = [server for name, each in settings.inputs.items() for server in each.servers(name)]
    if not (own := [server for server in servers if server.endpoint == endpoint]):
        raise InputError(f"The gateway reads no server at {endpoint}.")
    for server in own:
        certificates.pin(server, settings.state_dir, given)


@command.command()
@config_argument
@click.argument("name", metavar="SENSOR")
def model(config: Path, name: str) -> None:
    """Write a sensor's file to standard output."""
    from softgauge_edge.commissioning.configuration import Configuration
    from softgauge_edge.sensor.file import load_sensor

    path = Configuration(config).sensor(name).model
    load_sensor(path)
    sys.stdout.buffer.write(path.read_bytes())


@command.command()
@config_argument
@click.argument("name", metavar="SENSOR")
@click.option("--all-mappings", is_flag=True, help="As for `export`.")
@click.pass_context
def record(context: click.Context, config: Path, name: str, all_mappings: bool) -> None:
    """Write what `export` gives to standard output."""
    import io
    import tempfile
    from contextlib import redirect_stdout

    from softgauge_edge.commands import export

    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "record.csv")
        with redirect_stdout(io.StringIO()):
            context.invoke(export.command, config=config, name=name, output=output, all_mappings=all_mappings)
        with output.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
