"""The demo from start to end. Training and the gateway are the real commands, each in its own process."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import click

from softgauge_edge.sensor.file import load_sensor
from softgauge_trainer.plant.demo.broker import free_port, subscribed_broker
from softgauge_trainer.plant.demo.display import Display
from softgauge_trainer.plant.demo.workspace import TOPIC_PREFIX, write_configuration, write_recipes
from softgauge_trainer.plant.exports import write_exports
from softgauge_trainer.plant.instruments import UNITS
from softgauge_trainer.plant.playback import SAMPLE_TIME, Row, as_datetime, unit_rows
from softgauge_trainer.plant.server import next_slot, serve
from softgauge_trainer.plant.timeline import DAY, HOUR, MINUTE
from softgauge_trainer.plant.unit import Run, simulate_unit

PERIOD = 5.0
# The history ends two minutes before a purge of the outlet analyser.
HISTORY, LIVE = 2 * DAY + 28 * MINUTE, 6 * HOUR
LAB_EVERY = HOUR
HISTORY_ROWS = round(HISTORY / PERIOD)


async def run_demo(folder: Path, seconds: float | None) -> None:
    click.echo(f"1. Simulating two days of a 1000 MW coal unit, into {folder}")
    write_exports(simulate_unit(HISTORY, PERIOD, lab_every=LAB_EVERY), folder)
    try:
        recipes = write_recipes(folder)
        click.echo(f"2. Training {len(recipes)} sensors: softgauge train {folder / '*.toml'}")
        async with _command("softgauge_trainer", "train", *recipes) as training:
            if await training.wait():
                raise click.ClickException("Training failed. The reason is above.")
        click.echo("3. Starting an OPC UA server, an MQTT broker and the gateway. Ctrl-C stops.")
        await _run_live(folder, simulate_unit(HISTORY + LIVE, PERIOD, lab_every=LAB_EVERY), recipes, seconds)
    finally:
        click.echo(f"\nStopped. The history, recipes, sensors, reports and gateway.toml are in {folder}")


async def _run_live(folder: Path, run: Run, recipes: list[Path], seconds: float | None) -> None:
    sensors = {recipe.stem: load_sensor(recipe.with_suffix(".onnx")).spec for recipe in recipes}
    status, log = f"127.0.0.1:{free_port()}", folder / "gateway.log"
    display = Display({name: spec.target for name, spec in sensors.items()}, f"http://{status}/")
    index = HISTORY_ROWS - 1
    latest: Row = {}

    def served(instant: int, row: Row) -> None:
        nonlocal index, latest
        if row is not latest:
            index, latest = index + 1, row
        display.served(instant, {spec.target: run.truth[spec.target][index] for spec in sensors.values()})

    async def watch() -> None:
        await display.flowing.wait()
        await asyncio.sleep(LIVE if seconds is None else seconds)

    async with (
        serve(UNITS | {SAMPLE_TIME: ""}, 0) as player,
        subscribed_broker(f"{TOPIC_PREFIX}/value/#", display.received) as broker,
    ):
        configuration = write_configuration(folder, sensors, player.endpoint, broker, status)
        click.echo(f"   OPC UA {player.endpoint}, MQTT {broker}: softgauge-edge run {configuration}")
        # A purge flag that has no value yet would start the analysers' settling times.
        now = time.time_ns()
        await player.write(next(unit_rows(run, HISTORY_ROWS - 1, now)), as_datetime(now))
        with log.open("wb") as errors:
            async with _command("softgauge_edge", "run", configuration, errors=errors) as gateway:
                rows = unit_rows(run, HISTORY_ROWS, next_slot(PERIOD))
                works = (player.play(rows, PERIOD, served), watch(), gateway.wait())
                tasks = [asyncio.create_task(work) for work in works]
                try:
                    done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for task in tasks:
                        task.cancel()
                if done.pop().result():
                    raise click.ClickException(f"The gateway failed:\n{log.read_text(errors='replace')}")


@asynccontextmanager
async def _command(
    package: str, *arguments: str | Path, errors: BinaryIO | None = None
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Runs with this interpreter, since its scripts need not be on the PATH."""
    program = f"from {package}.cli import main; main()"
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", program, *arguments, stderr=errors)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
