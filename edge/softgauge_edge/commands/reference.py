"""`softgauge-edge reference`."""

import math
import time
from pathlib import Path

import click

from softgauge_edge.commands.recorded import time_option
from softgauge_edge.errors import InputError
from softgauge_edge.settings.durations import iso

_RETRIES = 5
_REMEDIES = {
    "implausible": "If it is a slip, enter the right value with the same --sampled, or --withdraw it.",
    "unmatched": "Check the time and its zone. The sensor must have been running, and not bad, at that time. "
    "A change of an input's node takes all before it, and a power cut the last minute.",
    "future": "Check the time and its zone.",
    "invalid": "It lies beyond the sensor's limits, or was sampled when its `valid_when` did not hold.",
    "frozen": "Run `softgauge-edge correction` with --unfreeze first.",
    "superseded": "It was sampled before a reset or an accept, or before newer references that stand.",
    "disputed": "Check the analyser. The sensor is uncertain until a check agrees, or you give --accept.",
    "unknown": "A reset or an accept closes the results before it. Otherwise give --sampled exactly as it "
    "was entered: corrections.jsonl in the state folder has it.",
}


# An unknown option is passed on as an argument, so that a value can be negative.
@click.command("reference", context_settings={"ignore_unknown_options": True})
@click.argument("config", type=click.Path(path_type=Path))
@click.argument("name", metavar="SENSOR")
@click.argument("value", type=float, required=False)
@time_option(
    "--sampled",
    required=True,
    help="When the sample was taken, or a composite closed: such as 2026-01-31T08:00+08:00, or now.",
)
@click.option("--withdraw", is_flag=True, help="Take back the result that was sampled then.")
def command(config: Path, name: str, value: float | None, sampled: int, withdraw: bool) -> None:
    """Enter a lab result or a spot check, and print what became of it.

    Another value for the same time amends it. Exits with 1 unless it took effect. It works whether or not
    the gateway is running.
    """
    from softgauge_edge.commands.ordering import give
    from softgauge_edge.service.orders import Order

    if not withdraw and (value is None or not math.isfinite(value)):
        raise InputError("Give the result as a number, after the sensor's name.")
    order = Order("reference", (name,), sampled=sampled, value=None if withdraw else value)
    reply, running = give(config, order)
    for _ in range(_RETRIES if running else 0):
        if reply.receipt:
            break
        if (wait := reply.again_at / 1e9 - time.time()) > 2:
            click.echo(f"Waiting for the sensor's tick at {iso(reply.again_at)}.", err=True)
        time.sleep(max(wait, 0) + 0.05)
        reply, _ = give(config, order)
    if not (receipt := reply.receipt):
        click.echo(f"{name}: not entered, since the gateway has made no estimate for {iso(sampled)}.")
        raise SystemExit(1)
    [standing] = reply.standings
    result = f"{receipt.value:.6g} {standing.unit}".strip() if receipt.value is not None else "the result"
    click.echo(f"{name}: {result}, sampled at {iso(sampled)}: {receipt.meaning}.")
    if receipt.estimate is not None:
        click.echo(
            f"The model gave {receipt.estimate:.6g} for that time. The correction is "
            + f"{standing.correction:+.4g} {standing.unit}".strip()
            + f", a step of {receipt.step:+.4g}."
        )
    if remedy := _REMEDIES.get(receipt.verdict):
        click.echo(remedy)
    raise SystemExit(0 if receipt.effective else 1)
