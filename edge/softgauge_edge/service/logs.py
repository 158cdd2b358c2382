"""One line for each event, on standard error, and not too many of a kind."""

import logging
import os
import time
from dataclasses import dataclass

BURST = 10
REFILL = 30.0
"""After a burst from one place in the code, it may write a line every so many seconds."""

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


@dataclass
class _Allowance:
    time: float
    lines: float = BURST
    withheld: int = 0


class RateLimit(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._allowances: dict[tuple[str, int], _Allowance] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        now = time.monotonic()
        allowance = self._allowances.setdefault((record.pathname, record.lineno), _Allowance(now))
        allowance.lines = min(BURST, allowance.lines + (now - allowance.time) / REFILL)
        allowance.time = now
        if allowance.lines < 1:
            allowance.withheld += 1
            return False
        record.withheld, allowance.withheld = allowance.withheld, 0
        allowance.lines -= 1
        return True


class Lines(logging.Formatter):
    """The journal adds the time, and takes the level from a prefix."""

    def __init__(self, journal: bool) -> None:
        super().__init__()
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        # Text from a server or a broker must not start a line of its own.
        text = "".join(c if c.isprintable() else " " for c in record.getMessage())
        if withheld := getattr(record, "withheld", 0):
            text += f" ({withheld} more like this were left out.)"
        lines = [text, *(self.formatException(record.exc_info).splitlines() if record.exc_info else ())]
        if self._journal:
            prefix = f"<{_PRIORITIES.get(record.levelno, 2)}>"
        else:
            when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
            prefix = f"{when} {record.levelname.lower():7} "
        return "\n".join(prefix + line for line in lines)


def start_logging() -> None:
    stream = os.fstat(2)
    handler = logging.StreamHandler()
    handler.addFilter(RateLimit())
    handler.setFormatter(Lines(os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("softgauge_edge").setLevel(logging.INFO)
