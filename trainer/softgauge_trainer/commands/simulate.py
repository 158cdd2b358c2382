"""`softgauge simulate`: a plant to try sensors on."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from softgauge_edge.disk.files import OutputKind, check_output, write_receipt
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import format_duration
from softgauge_edge.terminal.commandline import duration_option, force_option
from softgauge_trainer.commands.reading import Command, read_data, reading_options

if TYPE_CHECKING:
    from softgauge_trainer.plant.playback import Row

DAY = 86400.0


def _span_option(name: str, destination: str, help: str) -> Callable[[Command], Command]:
    return duration_option(name, destination, nargs=2, multiple=True, help=f"From and to: {help}")


@click.command("simulate")
@click.argument("data", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--port", type=click.IntRange(0, 65535), default=4840, show_default=True, help="0 takes a free one."
)
@duration_option("--period", help="The time between rows.  [default: 1s; 30s with --history]")
@click.option("--log", type=click.Path(path_type=Path), help="Write what is served to this CSV file.")
@click.option("--wait", is_flag=True, help="Start playing when a client subscribes.")
@click.option("--loop", is_flag=True, help="Start again after the last row.")
@click.option("--history", type=click.Path(path_type=Path), help="Serve nothing: write files to this folder.")
@duration_option("--duration", help="Of the simulated run.  [default: 1d; 20d with --history]")
@click.option("--seed", type=click.IntRange(0), help="Of the simulated run.  [default: 1; 0 with --history]")
@click.option("--open-loop", is_flag=True, help="Trim the ammonia by hand, without feedback.")
@duration_option("--catalyst-age", help="At the start of the run, such as 400d.  [default: 0s]")
@_span_option("--shutdown", "shutdowns", "the unit is off.")
@_span_option("--mill-overhaul", "mill_overhauls", "the spare mill runs.")
@_span_option("--analyser-outage", "analyser_outages", "outlet NOx reads zero.")
@force_option
@reading_options
def command(
    data: tuple[Path, ...],
    port: int,
    period: float | None,
    log: Path | None,
    wait: bool,
    loop: bool,
    history: Path | None,
    duration: float | None,
    seed: int | None,
    open_loop: bool,
    force: bool,
    **options: Any,
) -> None:
    """Serve a simulated coal unit, or the rows of DATA, over OPC UA.

    The server listens on loopback, without security, and each tag is the node nsu=urn:softgauge;s=<tag>.
    With --history, write the simulated unit's historian export, lab workbook and true values instead.
    """
    upsets = {name: options.pop(name) for name in ("shutdowns", "mill_overhauls", "analyser_outages")}
    upsets["catalyst_age"] = options.pop("catalyst_age") or 0.0
    if data and (history or duration or seed is not None or open_loop or any(upsets.values())):
        raise InputError("DATA is served as it is. Leave out DATA, or the options of the simulated unit.")
    if history and (log or wait or loop):
        raise InputError("--history serves nothing. Leave out --history, or --log, --wait and --loop.")
    if log and log.resolve() in {path.resolve() for path in data}:
        raise InputError(f"--log would overwrite {log}, which is being served. Name another file.")
    if log:
        check_output(log, OutputKind("a log", (log.suffix.lower(),)), force=force)
    if period is None:
        period = 30.0 if history else 1.0
    if period < 0.01:
        raise InputError("--period must be at least 10ms.")

    from softgauge_trainer.plant.playback import SAMPLE_TIME, history_rows, unit_rows
    from softgauge_trainer.plant.server import next_slot

    if data:
        table = read_data(data, **options)
        units = {tag: table.unit(tag) or "" for tag in table.tags}
        _serve(units, lambda: history_rows(table), port, period, log, wait, loop)
        return

    from softgauge_trainer.plant.instruments import UNITS
    from softgauge_trainer.plant.unit import simulate_unit

    if duration is None:
        duration = 20 * DAY if history else DAY
    if seed is None:
        # So that a sensor trained on the history is not then shown its own training data.
        seed = 0 if history else 1
    run = simulate_unit(duration, period, seed=seed, closed_loop=not open_loop, **upsets)
    if history:
        from softgauge_trainer.plant.exports import write_exports

        readings, workbook, truth = write_exports(run, history)
        click.echo(f"{readings}: {len(run.times):,} simulated rows of {len(run.readings)} tags")
        click.echo(f"{workbook}: {len(run.lab.values)} simulated lab results")
        click.echo(f"{truth}: the true values, to judge estimates by")
    else:
        units = UNITS | {SAMPLE_TIME: ""}
        _serve(units, lambda: unit_rows(run, 0, next_slot(period)), port, period, log, wait, loop)


def _serve(
    units: Mapping[str, str],
    rows: Callable[[], Iterable["Row"]],
    port: int,
    period: float,
    log: Path | None,
    wait: bool,
    loop: bool,
) -> None:
    from itertools import chain, repeat

    from softgauge_trainer.plant.playback import CsvLog
    from softgauge_trainer.plant.server import node_of, serve
    from softgauge_trainer.plant.stopping import run_until_stopped

    async def play(files: ExitStack) -> None:
        async with serve(units, port) as player:
            if log:
                files.callback(write_receipt, log)
            try:
                file = files.enter_context(log.open("w", encoding="utf-8", newline="")) if log else None
            except OSError as error:
                raise InputError(f"Cannot write {log}: {error.strerror}.") from error
            click.echo(f"Serving {len(units)} tags at {player.endpoint} as {node_of('<tag>')}")
            click.echo(f"One row every {format_duration(period)}. Ctrl-C stops.")
            if wait:
                await player.wait_for_subscriber()
            passes = (again() for again in (repeat(rows) if loop else [rows]))
            served = CsvLog(file, units).write if file else lambda *_: None
            await player.play(chain.from_iterable(passes), period, served)
            click.echo("The last row has been served.")

    with ExitStack() as files:
        run_until_stopped(play(files))
