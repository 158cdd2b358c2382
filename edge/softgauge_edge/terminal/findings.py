"""One line of `softgauge-edge check`."""

from enum import IntEnum
from typing import NamedTuple


class Level(IntEnum):
    OK = 0
    WARN = 1
    """The gateway would run, but someone should look."""
    FAIL = 2


class Finding(NamedTuple):
    level: Level
    subject: str
    text: str
    """What was found and, unless all is well, the remedy."""
