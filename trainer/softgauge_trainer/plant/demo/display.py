"""Each estimate that the subscriber receives, printed beside the true value."""

import asyncio
import json
from collections.abc import Mapping
from datetime import datetime

import click

from softgauge_trainer.plant.playback import Row

COLOURS = {"good": "green", "uncertain": "yellow", "bad": "red"}
LINES_PER_HEADING = 20


class Display:
    def __init__(self, targets: Mapping[str, str], status_url: str) -> None:
        """`targets` names the tag that each sensor estimates."""
        self._targets, self._status_url = targets, status_url
        self._truths: list[tuple[float, Row]] = []
        self._lines = 0
        self.flowing = asyncio.Event()

    def served(self, instant: int, truth: Row) -> None:
        self._truths = [*self._truths[-60:], (instant / 1e9, truth)]

    def received(self, topic: str, payload: bytes) -> None:
        estimate = json.loads(payload)
        tick = datetime.fromisoformat(estimate["time"])
        truths = [truth for time, truth in self._truths if time <= tick.timestamp()]
        if estimate["value"] is not None:
            self.flowing.set()
        if not truths or not self.flowing.is_set():
            return
        if self._lines % LINES_PER_HEADING == 0:
            click.echo(f"\nStatus page: {self._status_url}")
            heading = f"{'UTC':8}  {'topic':34}{'estimate':>8}{'true':>8}  {'90 % interval':24}quality"
            click.secho(heading, bold=True)
        self._lines += 1
        value, lower, upper = (estimate[key] for key in ("value", "lower", "upper"))
        shown = "-" if value is None else f"{value:.2f}"
        interval = "" if value is None else f"{lower:.2f} to {upper:.2f} {estimate['unit']}"
        true = truths[-1][self._targets[estimate["sensor"]]]
        quality = click.style(estimate["quality"], fg=COLOURS[estimate["quality"]])
        line = f"{tick:%H:%M:%S}  {topic:34}{shown:>8}{true:8.2f}  {interval:24}{quality}"
        click.echo(f"{line} {estimate['reason'] or ''}".rstrip())
