"""The demo from start to end. Training and the gateway are the real commands, each in its own process."""

import asyncio
import signal
import sys
import time
from asyncio.subprocess import Process
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import click

from softgauge_edge.sensor.file import load_sensor
from softgauge_edge.sensor.spec import Sensor
from softgauge_trainer.plant.demo.broker import free_ports, subscribed_broker
from softgauge_trainer.plant.demo.display import Display
from softgauge_trainer.plant.demo.workspace import (
    TOPIC_PREFIX,
    Servers,
    describe_outputs,
    write_configuration,
    write_recipes,
    write_site,
)
from softgauge_trainer.plant.exports import write_exports
from softgauge_trainer.plant.instruments import UNITS
from softgauge_trainer.plant.playback import SAMPLE_TIME, Row, as_datetime, unit_rows
from softgauge_trainer.plant.server import next_slot, serve
from softgauge_trainer.plant.timeline import DAY, HOUR, MINUTE
from softgauge_trainer.plant.unit import simulate_unit

PERIOD = 5.0
# The history ends two minutes before a purge of the outlet analyser.
HISTORY, LIVE = 2 * DAY + 28 * MINUTE, 6 * HOUR
LAB_EVERY = HOUR
HISTORY_ROWS = round(HISTORY / PERIOD)


async def run_demo(folder: Path, seconds: float | None, workbench: bool) -> None:
    click.echo(f"1. Simulating two days of a 1000 MW coal unit, into {folder}")
    write_exports(simulate_unit(HISTORY, PERIOD, lab_every=LAB_EVERY), folder)
    try:
        recipes = write_recipes(folder)
        click.echo(f"2. Training {len(recipes)} sensors: softgauge train {folder / '*.toml'}")
        async with _command("softgauge_trainer", "train", *recipes) as training:
            await _run_live(folder, recipes, training, seconds, workbench)
    finally:
        click.echo(f"\nStopped. The history, recipes, sensors, reports and gateway.toml are in {folder}")


async def _run_live(
    folder: Path, recipes: list[Path], training: Process, seconds: float | None, workbench: bool
) -> None:
    """The gateway starts with the first sensors that are trained, and reloads bring in the rest."""
    run = simulate_unit(HISTORY + LIVE, PERIOD, lab_every=LAB_EVERY)
    servers, log = Servers(*(f"127.0.0.1:{port}" for port in free_ports(3))), folder / "gateway.log"
    display = Display(f"http://{servers.status}/")
    index = HISTORY_ROWS - 1
    latest: Row = {}

    def served(instant: int, row: Row) -> None:
        nonlocal index, latest
        if row is not latest:
            index, latest = index + 1, row
        display.served(instant, {tag: values[index] for tag, values in run.truth.items()})

    async def configure(count: int) -> Path:
        sensors = await _trained(recipes, training, count)
        display.show({name: spec.target for name, spec in sensors.items()})
        return write_configuration(folder, recipes, sensors, player.endpoint, broker, servers)

    async def watch(gateway: Process) -> None:
        await display.heard_from_all()
        while len(display.targets) < len(recipes):
            await configure(len(display.targets) + 1)
            click.echo(f"   Reloading the running gateway with {len(display.targets)} sensors.")
            gateway.send_signal(signal.SIGHUP)
            await display.heard_from_all()
        await training.wait()
        async with AsyncExitStack() as stack:
            if workbench:
                display.silent = True
                click.echo("\n4. Opening the workbench.")
                write_site(folder)
                await stack.enter_async_context(_command("softgauge_trainer", "workbench", folder))
            await asyncio.sleep(LIVE if seconds is None else seconds)

    async with (
        serve(UNITS | {SAMPLE_TIME: ""}, 0) as player,
        subscribed_broker(f"{TOPIC_PREFIX}/value/#", display.received) as broker,
    ):
        configuration = await configure(1 if hasattr(signal, "SIGHUP") else len(recipes))
        click.echo(f"3. Starting the gateway. Ctrl-C stops.\n   softgauge-edge run {configuration}")
        click.echo(f"   It reads the unit at {player.endpoint}, and gives its estimates to:")
        click.echo(describe_outputs(recipes, broker, servers))
        # A purge flag that has no value yet would start the analysers' settling times.
        now = time.time_ns()
        before = next(unit_rows(run, HISTORY_ROWS - 1, now))
        await player.write(before, as_datetime(now))
        latest = before
        served(now, before)
        with log.open("wb") as errors:
            async with _command("softgauge_edge", "run", configuration, errors=errors) as gateway:
                rows = unit_rows(run, HISTORY_ROWS, next_slot(PERIOD))
                works = (player.play(rows, PERIOD, served), watch(gateway), gateway.wait())
                tasks = [asyncio.create_task(work) for work in works]
                try:
                    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for task in tasks:
                        task.cancel()
                if done.pop().result():
                    raise click.ClickException(f"The gateway failed:\n{log.read_text(errors='replace')}")


async def _trained(recipes: list[Path], training: Process, count: int) -> dict[str, Sensor]:
    """The sensors by name, once there are that many. Each file appears whole."""
    files = [recipe.with_suffix(".onnx") for recipe in recipes]
    while sum(file.exists() for file in files) < count and training.returncode is None:
        await asyncio.sleep(0.1)
    if training.returncode:
        raise click.ClickException("Training failed. The reason is above.")
    return {file.stem: load_sensor(file).spec for file in files if file.exists()}


@asynccontextmanager
async def _command(
    package: str, *arguments: str | Path, errors: BinaryIO | None = None
) -> AsyncIterator[Process]:
    """Runs with this interpreter, since its scripts need not be on the PATH."""
    program = f"from {package}.cli import main; main()"
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", program, *arguments, stderr=errors)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
