"""Each estimate that the subscriber receives, printed beside the true value."""

import asyncio
import json
from datetime import datetime

import click

from softgauge_trainer.plant.playback import Row

COLOURS = {"good": "green", "uncertain": "yellow", "bad": "red"}
LINES_PER_HEADING = 20


class Display:
    def __init__(self, status_url: str) -> None:
        self.targets: dict[str, str] = {}
        """The tag that each sensor estimates."""
        self.silent = False
        self._status_url = status_url
        self._truths: list[tuple[float, Row]] = []
        self._lines = 0
        self._heard: set[str] = set()
        self._flowing = False

    def show(self, targets: dict[str, str]) -> None:
        """These sensors from now on, under a new heading."""
        self.targets, self._lines = targets, 0

    async def heard_from_all(self) -> None:
        while not self._heard >= self.targets.keys():
            await asyncio.sleep(0.1)

    def served(self, instant: int, truth: Row) -> None:
        self._truths = [*self._truths[-60:], (instant / 1e9, truth)]

    def received(self, topic: str, payload: bytes) -> None:
        estimate = json.loads(payload)
        tick = datetime.fromisoformat(estimate["time"])
        truths = [truth for time, truth in self._truths if time <= tick.timestamp()]
        self._flowing |= estimate["value"] is not None
        if self.silent or not truths or not self._flowing:
            return
        self._heard.add(estimate["sensor"])
        if self._lines % LINES_PER_HEADING == 0:
            click.echo(f"\nStatus page: {self._status_url}")
            heading = f"{'UTC':8}  {'topic':34}{'estimate':>8}{'true':>8}  {'90 % interval':24}quality"
            click.secho(heading, bold=True)
        self._lines += 1
        value, lower, upper = (estimate[key] for key in ("value", "lower", "upper"))
        shown = "-" if value is None else f"{value:.2f}"
        interval = "" if value is None else f"{lower:.2f} to {upper:.2f} {estimate['unit']}"
        true = truths[-1][self.targets[estimate["sensor"]]]
        quality = click.style(estimate["quality"], fg=COLOURS[estimate["quality"]])
        line = f"{tick:%H:%M:%S}  {topic:34}{shown:>8}{true:8.2f}  {interval:24}{quality}"
        click.echo(f"{line} {estimate['reason'] or ''}".rstrip())
