"""Descriptions of older formats, rewritten at load as today's. The file itself, and so its id, stays."""

from collections.abc import Callable
from typing import Any

from softgauge_edge.sensor.spec import FORMAT

Description = dict[str, Any]
"""Decoded JSON, which nothing has checked yet."""

_STEPS: dict[int, Callable[[Description], None]] = {}
"""By the format that each takes to the next, in place. A format that only gained optional keys has none."""


def migrate(description: Description) -> Description:
    """`format` goes on saying what the file is."""
    for version in range(description["format"], FORMAT):
        if step := _STEPS.get(version):
            step(description)
    return description
